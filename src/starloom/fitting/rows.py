"""From the minima of χ² to a row of ``schema.fits`` for each visit."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import copysign
from typing import Any, NamedTuple

import numpy as np

from starloom.fitting.descent import Solution
from starloom.fitting.elements import elements_on
from starloom.fitting.joint import pooled
from starloom.fitting.kernels.step import inverse_curvature
from starloom.fitting.measurement import (
    ABUNDANCES,
    RV,
    Estimate,
    Estimator,
    Measurement,
    measure,
    screened_at,
)
from starloom.fitting.method import Chain, Method, Outcome, Row, Screened
from starloom.fitting.oddities import Templates, find_oddities
from starloom.fitting.parameters import BROADENING, LN_TEFF, SHIFT, STELLAR, Layout, velocity_of
from starloom.fitting.priors import Priors, priors_of, with_priors
from starloom.fitting.spectrum import Spectrum
from starloom.fitting.tuning import CHAIN_OVERESTIMATE
from starloom.grid.interpolation import to_labels
from starloom.schema import ELEMENTS, LABELS, QUANTITIES, Array

_CHAIN_VARIANCE = 0.136
"""Eq. 12 over inverse curvature, for a quadratic χ²: ∫ x² exp(−2x) / 4 ∫ x exp(−2x) on [0, 1]."""
_STORED = ..., slice(len(QUANTITIES)), slice(len(QUANTITIES))
"""The part of a measurement's covariance that a row keeps."""
_PRIOR_FREE = 0.01
"""A prior with less weight than this leaves a value to the spectrum."""


class _Limits(NamedTuple):
    """What a row needs of a fit, beside its measurement."""

    bounds: Array
    moving: bool
    raw_errors: Array
    """Of the labels, by the paper's recipe; ln Teff first."""


class Draft(NamedTuple):
    """A row that may still lack its quantities, which ``completed`` adds to many at once."""

    row: Row
    pending: tuple[tuple[Method, Layout], Estimate, _Limits] | None = None


class _Candidate(NamedTuple):
    """One minimum, given the user's priors."""

    cost: float
    """−2 ln of its probability, but for a constant."""
    solutions: Sequence[Solution]
    measured: Sequence[Measurement] = ()
    tensions: Sequence[Array] = ()

    def labels(self, method: Method, visit: int) -> Array:
        if self.measured:
            return to_labels(self.measured[visit].values[STELLAR])
        return to_labels(method.calibrated(self.solutions[visit].state[None, STELLAR])[0])


def drafts_of(
    spectra: Sequence[Spectrum], outcomes: Sequence[Outcome], templates: Templates
) -> list[Draft]:
    """For one spectrum, or for each of the visits that were fitted together."""
    estimator, priors = Estimator(outcomes), priors_of(spectra, outcomes)
    best, *rivals = _candidates(estimator, priors)
    estimates = [one.estimate for one in best.measured] or estimator.estimate(best.solutions)
    raw_errors, drafts = _raw_errors(outcomes), []
    for visit, (outcome, at) in enumerate(zip(outcomes, best.solutions, strict=True)):
        screened = estimator.screened[visit] if at is outcome.best else screened_at(outcome, at)
        row = _quality(outcome, at.state, screened) | _of_model(outcome, estimates[visit])
        row["av_in_range"] = estimator.continua[visit].dust.in_range
        if priors and priors[visit].names:
            row["priors"], row["prior_tension"] = priors[visit].names, best.tensions[visit].max()
        if rivals:
            row["rival_distance"] = max(rivals[0].cost - best.cost, 0) ** 0.5
            row |= _named("rival_{}", LABELS, rivals[0].labels(outcome.method, visit))

        kind = outcome.method, outcome.model.layout
        limits = _Limits(outcome.problem.bounds, outcome.model.observation.moving, raw_errors)
        if not (priors or outcome.method.runs_chain):
            drafts.append(Draft(row, (kind, estimates[visit], limits)))
            continue
        found = best.measured[visit] if priors else measure(*kind, estimates[visit])
        if row["continuum_used"] and "priors" not in row:
            found = _with_chains_noise(found, raw_errors)
        drafts.append(Draft(row | _quantities(*kind, found, limits) | _of_chain(outcome, found)))

    rows = [draft.row for draft in drafts]
    if len(rows) == 1:
        lines = estimator.screened[0].lines
        shared = find_oddities(outcomes[0], lines, rows[0]["chi2_hf"], templates)._asdict()
    else:
        pixels = [row["chi2_pixels"] for row in rows]
        shared = {"chi2_pixels": sum(pixels), "joint_visits": len(rows)} | {
            name: np.average([row[name] for row in rows], weights=pixels)
            for name in ("chi2_lines", "chi2_noise", "chi2_featureless")
        }
    return [Draft(row | shared, pending) for row, pending in drafts]


def completed(drafts: Sequence[Draft]) -> list[Row]:
    """The whole rows. None depends on the others."""
    alike = defaultdict(list)
    for row, pending in drafts:
        if pending:
            alike[pending[0]].append((row, *pending[1:]))
    for kind, members in alike.items():
        rows, estimates, limits = zip(*members, strict=True)
        measured = measure(*kind, _stacked(estimates))
        columns = _quantities(*kind, measured, _stacked(limits))
        for row, *values in zip(rows, *columns.values(), strict=True):
            row.update(zip(columns, values, strict=True))
    return [draft.row for draft in drafts]


def _stacked(tuples: Sequence[Any]) -> Any:
    """Named tuples as one, whose fields have them along a first axis."""
    return type(tuples[0])(*map(np.array, zip(*tuples, strict=True)))


def _candidates(estimator: Estimator, priors: Sequence[Priors]) -> list[_Candidate]:
    """Each minimum that has a chance; the most probable first."""
    outcomes, found = estimator.outcomes, []
    if not priors and len(outcomes[0].minima) == 1:
        return [_Candidate(0, [one.best for one in outcomes])]
    one_sigma = pooled([one.misfit for one in outcomes]).one_sigma
    for minimum in zip(*(one.minima for one in outcomes), strict=True):
        rises = (
            one.share * (at.chi2.value - one.best.chi2.value)
            for one, at in zip(outcomes, minimum, strict=True)
        )
        candidate = _Candidate(sum(rises) / one_sigma, minimum)
        if priors:
            solutions, measured, tensions = with_priors(estimator, minimum, priors)
            cost = candidate.cost + np.mean([tension @ tension for tension in tensions])
            candidate = _Candidate(cost, solutions, measured, tensions)
        found.append(candidate)
    best, *others = sorted(found, key=lambda candidate: candidate.cost)
    state = best.solutions[0].state
    return [best, *(other for other in others if other.solutions[0].differs_from(state))]


def _named(pattern: str, names: Iterable[str], values: Array) -> Row:
    """A variable for each of the first entries along the last axis."""
    return dict(zip(map(pattern.format, names), values.T, strict=False))


def _quantities(method: Method, layout: Layout, measured: Measurement, limits: _Limits) -> Row:
    """The values in their own units, their covariance, and where they meet a bound.

    For several spectra, each is an array.
    """
    estimate, basis = measured.estimate, method.grid.basis
    state, (low, high) = estimate.state, np.moveaxis(limits.bounds, -2, 0)
    values, unit = measured.values.copy(), np.ones_like(measured.values)
    values[..., LN_TEFF] = unit[..., LN_TEFF] = np.exp(values[..., LN_TEFF])
    # Without a prior, the velocity is as the best model has it, so that it can be made again.
    velocity = velocity_of(state[..., SHIFT], basis.lattice)
    fitted = np.where(limits.moving, velocity, np.nan)
    values[..., RV] = np.where(measured.prior_gain[..., RV, RV], values[..., RV], fitted)
    row: Row = _named("{}", layout.names, state) | {
        "rv_residual": np.where(limits.moving, np.nan, velocity)
    }
    del row["broadening"]

    has_elements = elements_on(basis).reach(state[..., LN_TEFF, None]) & bool(len(layout.elements))
    values[..., ABUNDANCES] += measured.step[..., ABUNDANCES]  # without the steadying prior
    values[..., ABUNDANCES] *= np.where(has_elements, 1, np.nan)
    if len(layout.elements):
        row |= _named("model_{}", ELEMENTS, state[..., layout.elements])

    units = unit[..., None] * unit[..., None, :]
    row["noise_covariance"] = (measured.noise * units)[_STORED]
    row["systematic_covariance"] = (measured.systematic_with_priors * units)[_STORED]
    for place in np.flatnonzero(np.equal(*basis.nodes.bounds)):  # the grid has one value of it
        row["systematic_covariance"][..., place, place] = np.inf
    row["prior_gain"] = (measured.prior_gain * unit[..., None] / unit[..., None, :])[_STORED]
    noise = np.sqrt(np.abs(row["noise_covariance"].diagonal(0, -2, -1)))
    noise[row["prior_gain"].diagonal(0, -2, -1) >= _PRIOR_FREE] = np.nan

    labels = to_labels(state[..., STELLAR])
    at_edge = np.minimum(state - low, high - state) < 1e-3 * (high - low)
    return (
        row
        | _named("{}", QUANTITIES, values)
        | _named("{}_noise", QUANTITIES, noise)
        | _named("model_{}", LABELS, labels)
        | _named("grid_{}", LABELS, labels)
        | _named("{}_at_edge", (*LABELS, "rv"), at_edge)
        | _named("{}_beyond", LABELS, (measured.step * unit)[..., STELLAR] * at_edge[..., STELLAR])
        | _named("{}_err_raw", LABELS, limits.raw_errors * unit[..., STELLAR])
        | {n: getattr(estimate, n) for n in ("av_err_raw", "chi2_lf", "chi2_f", "continuum_rms")}
    )


def _of_model(outcome: Outcome, estimate: Estimate) -> Row:
    """The width of the best model's lines, and the depth of its carbon bands."""
    model, extra = outcome.model, float(estimate.state[BROADENING])
    variance = max(estimate.covariances[:, BROADENING, BROADENING].sum(), 0)
    speed = model.observation.lattice.pixel_speed
    row = model.rotation(extra, variance)._asdict()
    if model.has_elements(estimate.state):
        row["carbon_dimming"] = elements_on(model.grid.basis).carbon_dimming(estimate.state)
    return row | {
        "broadening": copysign(abs(extra) ** 0.5, extra) * speed,
        "line_width": model.variance**0.5 * speed,
        "too_broad": model.variance + extra > 0.995 * model.grid.basis.sigma[-1] ** 2,
    }


def _raw_errors(outcomes: Sequence[Outcome]) -> Array:
    """The paper's errors of ln Teff and the other labels: its chain's, or as that would give."""
    first = outcomes[0]
    if first.chain is None or not len(first.chain.chi2):
        normal = sum(one.share * one.best.chi2.normal_matrix[STELLAR, STELLAR] for one in outcomes)
        covariance = inverse_curvature(np.asarray(normal), 1.0, first.problem.span[STELLAR])
        return np.sqrt(_CHAIN_VARIANCE * covariance.diagonal())
    (mean, spread), fitted = _moments(first.chain), to_labels(first.best.state[STELLAR])
    errors = np.hypot(spread, mean - fitted)
    errors[LN_TEFF] /= fitted[LN_TEFF]
    return errors


def _of_chain(outcome: Outcome, measured: Measurement) -> Row:
    """The paper's posterior, which any priors move as they move the best fit."""
    if outcome.chain is None:
        return {}
    row: Row = {"chain_capped": outcome.chain.capped}
    if len(outcome.chain.chi2):
        mean, spread = _moments(outcome.chain)
        mean += to_labels(measured.values[STELLAR]) - to_labels(outcome.best.state[STELLAR])
        row |= _named("{}_bayes", LABELS, mean) | _named("{}_bayes_err", LABELS, spread)
    return row


def _moments(chain: Chain) -> tuple[Array, Array]:
    """The Bayesian mean and error of the labels (Eq. 9–13)."""
    excess = chain.chi2 - chain.chi2.min()
    near = excess <= 1
    likelihood = np.exp(-excess[near])
    likelihood /= likelihood.sum()
    labels = to_labels(chain.points[near])
    mean = likelihood @ labels
    return mean, np.sqrt(likelihood @ (labels - mean) ** 2)


def _with_chains_noise(measured: Measurement, raw_errors: Array) -> Measurement:
    """With the paper's continuum terms, its own errors stand for those of the noise (§3.2)."""
    scale = np.ones(len(measured.names))
    scale[STELLAR] = (
        raw_errors / CHAIN_OVERESTIMATE / (np.sqrt(measured.noise.diagonal()[STELLAR]) + 1e-30)
    )
    return replace(measured, noise=measured.noise * scale * scale[:, None])


def _quality(outcome: Outcome, state: Array, screened: Screened) -> Row:
    """How well the model fits."""
    verdict, lines, flux = screened
    residuals = lines.residuals(state, flux[None])[0]
    ivar, chi2 = lines.observation.normalised_ivar[lines.used], residuals @ residuals
    ivar.partition(len(ivar) // 2)
    return outcome.method.facts(lines, state) | {
        "chi2_hf": chi2,
        "chi2_lines": chi2,
        "chi2_pixels": lines.count,
        "chi2_noise": lines.chi2_noise,
        "chi2_featureless": lines.chi2_featureless,
        "lf_ratio": outcome.lf_ratio,
        "continuum_used": "continuum" in outcome.problem.terms,
        "snr": ivar[len(ivar) // 2] ** 0.5,
        "pixels": len(ivar),
        "noise_factor": verdict.noise_factor,
        "halpha_ew": verdict.halpha,
        "halpha_ew_err": verdict.halpha_error,
        "emission": verdict.emission,
    }
