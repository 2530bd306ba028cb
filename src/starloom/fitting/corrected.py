"""The corrected method: models that real stars have corrected, weighted by their own errors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from starloom.fitting import covariance
from starloom.fitting.anchor import anchor_offsets
from starloom.fitting.continuum import Dust, DustFit, tilt
from starloom.fitting.correction import Correction
from starloom.fitting.covariance import Contribution, Gain, Linearisation
from starloom.fitting.descent import Solution, Term
from starloom.fitting.elements import ELEMENT_PARAMETERS, abundance_scale
from starloom.fitting.grid import CorrectedGrid, Zones
from starloom.fitting.kernels.pixels import ratio, running_mean
from starloom.fitting.kernels.step import inverse_curvature
from starloom.fitting.lines import Lines, line_windows
from starloom.fitting.method import Centred, Method, Outcome, Row
from starloom.fitting.observation import Observation
from starloom.fitting.parameters import (
    ALPHA,
    BROADENING,
    FEH,
    LN_TEFF,
    LOGG,
    MAPPED,
    PARAMETERS,
    SHIFT,
    STELLAR,
    Parameter,
)
from starloom.fitting.search import Search, across_balmer_peak
from starloom.fitting.tuning import (
    ARM_KMS,
    BLOCK_KMS,
    DENSEST_LOGG,
    HALPHA_CORE,
    HOT_TEFF,
    INSTRUMENT_ERROR,
    INVERSE_R_V_ERROR,
    JUMP_ERRORS,
    LEAST_SCALE_ERRORS,
    M_DWARF_ALPHA,
    ORDINARY_ABUNDANCES,
    PECULIAR_ABUNDANCES,
    REST_SLACK_KMS,
    USUAL_BROADENING_KMS,
)
from starloom.gp import matern52_at
from starloom.grid.interpolation import to_labels
from starloom.params.catalogue import CatalogueSettings, Errors
from starloom.params.fit import Fit
from starloom.schema import ELEMENTS, Array
from starloom.spectral.abundances import usual_abundances, usual_alpha

_SETTLED = 0.5
"""A step of so few standard deviations of noise and model error is the last, and is linear."""
_MUCH_BETTER, _REWEIGHINGS = 0.85, 2
"""If χ² falls below this share of the rough fit's, the data are weighed again; at most so often."""
_BALMER = np.array([6564.6, 4862.7, 4341.7, 4102.9, 3971.2, 3890.2, 3836.5, 3799.0, 3771.7, 3751.2])
"""Vacuum Å."""
_WING_KMS = 2500
_USUAL_WIDTH_ERROR = 0.3
"""Of a stated line width's square."""
_SMOOTH_SCALE = 0.15
"""The range of ln λ over which the errors of a flux calibration change."""
_FREE = 10.0
"""The prior width of a segment's ln flux scale."""


def _pedestal(observation: Observation, model: Array) -> Array:
    """The model's continuum, without its lines."""
    return running_mean(model[0], np.ones_like(model[0]), observation.edges, observation.windows)[0]


def _by_velocity(observation: Observation, model: Array) -> Array:
    return model[1 + SHIFT] / np.float32(observation.lattice.pixel_speed)


class Corrected(Method):
    """The lines and weak priors; for a hot star with calibrated flux, its continuum too."""

    parameters: tuple[Parameter, ...] = (
        *PARAMETERS,
        Parameter("stray_light", "", "exposure", 0.2, (-0.3, 1), 0.02, True, _pedestal),
        Parameter("rv", "km/s", "arm", 60, (-150, 150), ARM_KMS, True, _by_velocity),
    )
    rest_slack = REST_SLACK_KMS

    def __init__(self, zones: Zones, correction: Correction, settings: Fit) -> None:
        grid = CorrectedGrid(zones, correction)
        super().__init__(grid, Search.corrected(zones.basis, correction), settings)
        self.correction, self._stray_light = correction, max(settings.systematic.stray_light, 1e-4)
        added = [
            replace(one, prior=self._stray_light) if one.name == "stray_light" else one
            for one in self.parameters[len(PARAMETERS) :]
        ]
        self.parameters = (*PARAMETERS, *(ELEMENT_PARAMETERS if settings.elements else ()), *added)
        self._anchored = settings.anchor.library == correction.library

    @staticmethod
    def random_errors(settings: CatalogueSettings) -> Errors:
        return settings.errors

    def lines(self, observation: Observation, state: Array, flux: Array, visits: int = 1) -> Lines:
        """Each pixel is weighted by its noise and by the corrected model's own error."""
        shift, continuum = state[SHIFT], self.settings.continuum
        variance = observation.from_lattice(self.correction.variance_at(state[LN_TEFF]), shift)
        # The model's errors are the same in every visit, so they must not average out.
        weight = observation.weight(variance * visits)
        if observation.wings_lost:
            weight[observation.near(_BALMER, shift, _WING_KMS)] = 0
        slope = tilt(observation, flux, continuum.order)
        smoothing = weight * slope / observation.continuum
        windows = line_windows(observation, continuum)
        return Lines(observation, slope, smoothing, weight, windows, variance)

    def weighed(self, lines: Lines, state: Array, flux: Array | None, visits: int = 1) -> Lines:
        core = lines.observation.near(_BALMER[:1], state[SHIFT], HALPHA_CORE[0])
        extra = np.float32(INSTRUMENT_ERROR**2) + np.float32(HALPHA_CORE[1] ** 2) * core
        return lines.correlated(flux, extra, visits)

    def priors(self, outcome: Outcome, one_sigma: float) -> dict[str, Term]:
        model, scale = outcome.model, one_sigma**0.5
        terms = super().priors(outcome, one_sigma)
        teff, logg, _, _ = to_labels(outcome.best.state[STELLAR])
        *cool_teffs, narrowest = M_DWARF_ALPHA
        cool, wide = np.interp(teff, cool_teffs, (1, 0)), self.settings.alpha_prior
        width = wide * min(narrowest / wide, 1) ** (cool * np.interp(logg, (3, 3.8), (0, 1)))
        terms["alpha"] = AlphaPrior(scale / width, self.correction.halo_alpha)
        if cool:  # stray light would stand in for any error in the depth of molecular bands
            weight = cool * scale / outcome.share**0.5 / self._stray_light
            terms["stray_light"] = NearZero(model.layout.names.index("stray_light"), weight / 2)
        if len(model.layout.elements):
            terms["ordinary"] = _ordinary_abundances(outcome, one_sigma)
        terms["gravity"] = GravityWall(scale)
        if any(found.state[LN_TEFF] > np.log(HOT_TEFF) for found in outcome.minima):
            rotation = (USUAL_BROADENING_KMS / model.observation.lattice.pixel_speed) ** 2
            usual = np.hypot(_USUAL_WIDTH_ERROR * model.variance, rotation)
            # At low resolution a hot star shows little but its Balmer lines, and broadening would
            # stand in for any error in their depth.
            terms["broadening"] = NearZero(BROADENING, scale / outcome.share**0.5 / usual)
            if model.observation.calibration == "absolute":
                terms["jump"] = BalmerJump(outcome.lines, self.grid.basis.extinction, one_sigma)
        return terms

    def finish(self, rough: Outcome) -> Outcome:
        outcome = self._settled(rough)
        for _ in range(_REWEIGHINGS):
            if outcome.misfit.chi2 > _MUCH_BETTER * rough.misfit.chi2:
                break
            # The weights distrusted what the first model missed, such as a star's carbon bands.
            best, model = outcome.best, outcome.model
            lines = self.screen(model.observation, best.state, best.model[0]).lines
            lines = self.weighed(lines, best.state, best.model[0])
            problem = replace(outcome.problem, terms={"lines": lines})
            minima = [problem.at(found) for found in outcome.minima]
            rough = replace(outcome, lines=lines, problem=problem, minima=minima)
            outcome = self._settled(rough)
        return outcome

    def _settled(self, rough: Outcome) -> Outcome:
        one_sigma, bounds = rough.one_sigma, rough.problem.bounds
        terms = {"lines": rough.lines, **self.priors(rough, one_sigma)}
        starts: list[Array | Solution] = [*rough.minima]
        if "jump" in terms:
            starts += [state.clip(*bounds) for state in across_balmer_peak(rough.best.state)]
        problem = replace(rough.problem, terms=terms)
        tolerance = _SETTLED**2 * one_sigma / max(rough.best.chi2.value, one_sigma)
        return replace(rough, problem=problem, minima=problem.minima(starts, tolerance))

    @cached_property
    def contributions(self) -> dict[str, Contribution]:
        return super().contributions | {
            "calibrators": self._calibrators,
            "label_scale": self._label_scale,
            "abundance_scale": abundance_scale,
        }

    def model_errors(self, gains: Sequence[Gain]) -> Array:
        return covariance.calibrator_residuals(gains, self.correction)

    def calibrated(self, points: Array) -> Array:
        """The label map, and then the anchor."""
        points = points.copy()
        points[..., MAPPED] += self.correction.offsets(to_labels(points))
        return points + self._anchored * anchor_offsets(to_labels(points), self.settings.anchor)

    def extinction(self, dust: Dust, fit: DustFit) -> tuple[float, float]:
        change = INVERSE_R_V_ERROR * self.grid.basis.extinction_slope
        step, variance = dust.free_r_v(fit, change, self.settings.systematic.flux_calibration)
        return float(fit.av[0]) + step, variance

    def usual_abundances(self, points: Array) -> Array:
        labels = to_labels(points)
        anchor = anchor_offsets(labels, self.settings.anchor, tuple(ELEMENTS))
        return usual_abundances(labels) + self._anchored * anchor

    def true_continuum(self, observation: Observation, state: Array, flux: Array) -> Array:
        labels = to_labels(state[STELLAR])
        return np.asarray(flux * self.correction.continuum_at(labels, observation.pixels))

    def facts(self, lines: Lines, state: Array) -> Row:
        weight, observation = lines.sqrt_weight**2, lines.observation
        calibrated = observation.from_lattice(self.correction.calibrated)
        lost = observation.wings_lost
        return {
            "wings_lost": lost,
            "wings_share": lost and observation.near(_BALMER, state[SHIFT], _WING_KMS).mean(),
            "calibrated_fraction": weight @ calibrated / weight.sum(),
            "remoteness": self.correction.neighbours(to_labels(state[STELLAR])).remoteness,
        }

    def _calibrators(self, fit: Linearisation) -> Array:
        return np.asarray(fit.settings.model_factor**2 * self.model_errors(fit.gains))

    def _label_scale(self, fit: Linearisation) -> Array:
        known_errors = np.array(self.settings.anchor.label_errors) * self._anchored
        near = self.correction.neighbours(to_labels(fit.state[STELLAR]))
        matrix = np.diag([0, 0, 0, fit.settings.alpha**2])
        matrix[MAPPED, MAPPED] = covariance.label_scatter(near.misses, known_errors)
        np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), np.square([*LEAST_SCALE_ERRORS, 0])))
        return fit.on_labels(matrix)


def _ordinary_abundances(outcome: Outcome, one_sigma: float) -> Term:
    """Few stars are peculiar, and free abundances would cost all the others' labels precision.

    These narrow priors open up for a star whose lines point far from the usual mixture.
    """
    layout, best = outcome.model.layout, outcome.best
    chi2, elements = best.parts["lines"].chi2, layout.elements
    normal = chi2.normal_matrix + np.diag(one_sigma / layout.priors**2)
    step = inverse_curvature(normal, one_sigma, outcome.problem.span) @ chi2.half_gradient
    offsets = (best.state - step / one_sigma)[elements]
    oddness = np.abs(offsets / PECULIAR_ABUNDANCES).max()
    widths, scales = np.full((2, len(layout)), [[np.inf], [one_sigma**0.5]])
    widths[elements] = np.multiply(ORDINARY_ABUNDANCES, 1 + min(oddness, 5) ** 6)
    return Centred(widths, np.isfinite(widths), scales, informs=False)


def _one_residual(state: Array, value: float, slopes: dict[int, float]) -> Array:
    """A linearised residual, from its ``slopes`` with some entries of the state."""
    column = np.zeros((1 + len(state), 1), np.float32)
    column[0, 0] = value
    for entry, slope in slopes.items():
        column[1 + entry, 0] = slope
    return column


class AlphaPrior(NamedTuple):
    """[α/Fe] lies near its usual value at the star's [Fe/H]."""

    sqrt_weight: float
    halo_alpha: float
    informs: bool = True

    def residuals(self, state: Array, model: Array) -> Array:
        feh, scale = float(state[FEH]), self.sqrt_weight
        offset = state[ALPHA] - usual_alpha(feh, self.halo_alpha)
        slope = self.halo_alpha if -1 < feh < 0 else 0.0
        return _one_residual(state, scale * offset, {ALPHA: scale, FEH: scale * slope})


class GravityWall(NamedTuple):
    """No cool star is much denser than the main sequence."""

    scale: float
    """The root of the rise in χ² at one standard deviation."""
    informs: bool = False

    def residuals(self, state: Array, model: Array) -> Array:
        densest, width = DENSEST_LOGG
        # A white dwarf may be as cool as an A star, but shows no metals.
        hottest = 8500 if state[FEH] > -1 else 6500
        too_dense = state[LOGG] > densest and state[LN_TEFF] < np.log(hottest)
        scale = self.scale / width if too_dense else 0.0
        return _one_residual(state, scale * (state[LOGG] - densest), {LOGG: scale})


class NearZero(NamedTuple):
    """An entry of the state is not far above 0."""

    entry: int
    sqrt_weight: float
    informs: bool = True

    def residuals(self, state: Array, model: Array) -> Array:
        scale = self.sqrt_weight * (state[self.entry] > 0)
        return _one_residual(state, scale * state[self.entry], {self.entry: scale})


class BalmerJump:
    """The shape of a hot star's calibrated continuum: ln(model / data) in bins, whitened.

    Near A0 the lines alone barely tell a cooler, metal-poor star from a hotter one. The Balmer and
    Paschen jumps do, and so does the rule that dust cannot make a star bluer.
    """

    informs = True

    def __init__(self, lines: Lines, extinction: Array, one_sigma: float) -> None:
        observation = lines.observation
        step, bins = observation.lattice.pixels_in(BLOCK_KMS), observation.bins(BLOCK_KMS)
        self._starts, segment = bins[:-1], observation.edges.searchsorted(bins[1:])
        used, dust = lines.used.astype(np.float32), observation.from_lattice(extinction)
        noise = ratio(used, observation.normalised_ivar, 0.0)
        columns = [used, observation.flux / observation.continuum, noise, observation.pixels, dust]
        sums = np.add.reduceat(np.array(columns) * used, self._starts, axis=1)
        kept = (sums[0] > step / 3) & (sums[1] > 0)
        count, self._data, noise, pixel, dust = sums.compress(kept, axis=1)
        self._kept, self._weight = kept, used / observation.continuum

        place = pixel / count * (observation.lattice.step * np.log(10) / _SMOOTH_SCALE)
        smooth_error, bin_error = JUMP_ERRORS
        covariance = smooth_error**2 * matern52_at((place - place[:, None]) ** 2)
        covariance += np.diag(bin_error**2 + noise / count**2)
        covariance += _FREE**2 * (segment[kept] == segment[kept, None])
        whiten = dtrtri(np.linalg.cholesky(covariance), lower=True)[0]
        self._whiten, dust = whiten.T * one_sigma**0.5, whiten @ (dust / count)
        self._dust = dust / (dust @ dust) ** 0.5

    def residuals(self, state: Array, model: Array) -> Array:
        sums = np.add.reduceat(model * self._weight, self._starts, axis=1)
        sums = sums[:, self._kept].astype(float)
        linearised = sums / sums[0]
        linearised[0] = np.log(sums[0] / self._data)
        white = linearised @ self._whiten
        reddening = white @ self._dust
        if reddening[0] > 0:
            white -= reddening[:, None] * self._dust
        return white.astype(np.float32)
