"""The method of Lazarz et al. 2022, §2, as published."""

import hashlib
from dataclasses import replace
from functools import cached_property

import numpy as np

from starloom.fitting.continuum import Continuum, ContinuumTerm, tilt
from starloom.fitting.covariance import Contribution, Linearisation, stray_light
from starloom.fitting.descent import ROUGH, Chi2
from starloom.fitting.grid import Grid, Zones
from starloom.fitting.kernels.metropolis import RANK, walk
from starloom.fitting.kernels.step import gram, inverse_curvature
from starloom.fitting.lines import Lines, line_windows
from starloom.fitting.method import Chain, Method, Outcome
from starloom.fitting.observation import Observation
from starloom.fitting.parameters import SHIFT, STELLAR
from starloom.fitting.search import Search
from starloom.fitting.tuning import UNCORRECTED_ERROR
from starloom.params.catalogue import CatalogueSettings, Errors
from starloom.params.fit import Fit
from starloom.schema import Array
from starloom.spectral.continuum import running_mean

_METRIC_WINDOW_KMS = 20_700
_PROBES = np.random.default_rng(0).normal(size=(20, 4))
_PROBES *= np.linspace(0.6, 1.5, 20)[:, None] / np.linalg.norm(_PROBES, axis=1, keepdims=True)
_PROBES = np.r_[_PROBES, -_PROBES]
"""Points at which the chain's reach is sampled, in units where χ² rises by 1."""


class Paper(Method):
    """χ²_HF, plus scaled χ²_LF and χ²_F where the continuum can be met; then a Markov chain."""

    runs_chain, cool_teff, meets_real_stars = True, 3540, False

    def __init__(self, zones: Zones, settings: Fit) -> None:
        basis = zones.basis
        search = Search(basis, basis.labels, basis.search_coefficients)
        super().__init__(Grid(zones), search, settings)

    @staticmethod
    def random_errors(settings: CatalogueSettings) -> Errors:
        return settings.paper_errors

    def emphasis(self, observation: Observation) -> Array:
        """Eq. 8: the blue counts for less."""
        paper = self.settings.paper
        blue = observation.wavelength < paper.blue_limit
        return np.where(blue, paper.blue_weight, 1).astype(np.float32)

    def lines(self, observation: Observation, state: Array, flux: Array, visits: int = 1) -> Lines:
        """Eq. 2: the weights know the noise alone."""
        weight = observation.normalised_ivar * self.emphasis(observation)
        ivar, variance = observation.ivar, np.full_like(weight, UNCORRECTED_ERROR**2)
        if observation.calibrated:
            return Lines(observation, 1, ivar, weight, observation.windows, variance)
        slope = tilt(observation, flux, self.settings.continuum.order)
        windows = line_windows(observation, self.settings.continuum)
        return Lines(observation, slope, ivar * slope, weight, windows, variance)

    def finish(self, rough: Outcome) -> Outcome:
        outcome, settings = rough.refined({}), self.settings
        observation, best = outcome.lines.observation, outcome.best
        if not observation.calibrated:
            return outcome
        continuum = Continuum(observation, self.grid.basis.extinction, settings.continuum)
        if not continuum.fit(best.model[:1]).rms < settings.continuum.max_continuum_rms:
            return outcome

        labels_only = outcome.problem.bounds.copy()
        labels_only[:, SHIFT:] = best.state[SHIFT:]
        low_frequency = {"continuum": ContinuumTerm(continuum, 1, f_weight=0)}
        lowest = replace(outcome.problem, terms=low_frequency, bounds=labels_only).descend(
            best, ROUGH
        )
        ratio = max(lowest.chi2.value, 1e-30) / max(best.chi2.value, 1e-30)
        outcome = replace(outcome, lf_ratio=ratio)
        if settings.paper.max_lf_ratio is not None and ratio > settings.paper.max_lf_ratio:
            return outcome
        return outcome.refined({"continuum": ContinuumTerm(continuum, 1 / ratio)})  # Eq. 4

    @cached_property
    def contributions(self) -> dict[str, Contribution]:
        return super().contributions | {"stray_light": stray_light, "uncorrected": _uncorrected}

    def sample(self, outcomes: list[Outcome], name: str) -> list[Outcome]:
        """§2.9. Where one spectrum's chain finds a lower valley, move there and sample again."""
        if not self.settings.mcmc:
            return outcomes
        seed = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8])
        chain, first = self._chain(outcomes, seed), outcomes[0]
        if len(outcomes) == 1 and chain.chi2.min(initial=np.inf) <= 0.998 * first.best.chi2.value:
            start = first.best.state.copy()
            start[STELLAR] = chain.points[chain.chi2.argmin()]
            polished = first.problem.descend(start)
            if polished.chi2.value <= 0.999 * first.best.chi2.value:
                others = [found for found in first.minima if found.differs_from(polished.state)]
                outcomes = [replace(first, minima=[polished, *others])]
                chain = self._chain(outcomes, seed)
        return [replace(outcome, chain=chain) for outcome in outcomes]

    def _chain(self, outcomes: list[Outcome], seed: int) -> Chain:
        """Sample exp(−χ²) over the labels, at the best velocity and broadening.

        Near a best fit the model's coefficients move in few directions. χ² is linearised along
        those, A_V and the calibration polynomial included, so that a step is one short
        interpolation and one small quadratic form. The labels themselves are not linearised.
        """
        zones, settings, nodes = self.grid.zones, self.settings.chain, self.grid.basis.nodes
        centre, bounds = outcomes[0].best.state[STELLAR], nodes.bounds
        normal = np.sum([one.share * one.best.chi2.normal_matrix for one in outcomes], axis=0)
        covariance = inverse_curvature(normal[STELLAR, STELLAR], 0.5, bounds[1] - bounds[0])
        variances, axes = np.linalg.eigh(covariance)
        proposal = axes * np.sqrt(variances.clip(0)) * (bounds[1] > bounds[0])[:, None]
        probes = np.vstack([centre, (centre + _PROBES @ proposal.T * 2**0.5).clip(*bounds)])
        coefficients = zones.coefficients(probes)
        moves = (coefficients[1:] - coefficients[0]).astype(float)
        measured = moves @ self._metric
        power, mix = np.linalg.eigh(measured @ moves.T)
        power, mix = power[-RANK:], mix[:, -RANK:]
        mix = mix.T * np.where(power > 1e-9 * power[-1], power.clip(1e-300) ** -0.5, 0)[:, None]
        matrix = np.zeros((1 + RANK, 1 + RANK))
        for one in outcomes:
            linearised = one.model.along(one.best.state, mix @ moves)
            for term in one.problem.terms.values():
                matrix += one.share * gram(term.residuals(one.best.state, linearised))
        chi2 = Chi2(matrix)

        # Rotate to where χ² is a plain sum of squares about its own minimum.
        weights, turn = np.linalg.eigh(chi2.normal_matrix)
        live = weights > 1e-9 * weights[-1]
        length = np.sqrt(np.where(live, weights, 1))
        projector = (measured.T @ mix.T @ (turn * length * live)).astype(np.float32)
        points, rise, capped = walk(
            (zones.whole.spline - coefficients[0]) @ projector,
            *nodes.pieces,
            (chi2.half_gradient @ turn / length * live).astype(np.float32),
            centre.copy(),
            np.ascontiguousarray(proposal),
            bounds,
            np.array(
                [settings.burn_in, settings.accepted, settings.near_minimum, settings.max_steps]
            ),
            settings.acceptance,
            np.random.default_rng(seed),
        )
        return Chain(points, chi2.value + rise, capped)

    @cached_property
    def _metric(self) -> Array:
        """How much each mix of the whole basis changes the lines, and a little the continuum."""
        basis = self.grid.basis
        vectors = basis.vectors[len(basis.sigma) // 4]
        window = basis.lattice.pixels_in(_METRIC_WINDOW_KMS)
        lines = vectors - 0.9 * running_mean(vectors, np.ones(basis.lattice.size), window)
        return np.asarray(lines @ lines.T)


def _uncorrected(fit: Linearisation) -> Array:
    """How far uncorrected models put real stars from their labels."""
    return fit.on_labels(np.diag(np.square(fit.settings.uncorrected)))
