"""From the minima of χ² to one row of raw estimates for each exposure."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from starloom.fitting import measurement
from starloom.fitting.chain import Chain
from starloom.fitting.continuum import Continuum
from starloom.fitting.descent import Solution
from starloom.fitting.kernels.algebra import inverse_curvature
from starloom.fitting.measurement import RV, Gauge, Measurement
from starloom.fitting.model import Model
from starloom.fitting.oddities import Templates, find_oddities
from starloom.fitting.parameters import BROADENING, LN_TEFF, MAPPED, SHIFT, STELLAR, places
from starloom.fitting.priors import Priors, with_priors
from starloom.fitting.rotation import rotation_of
from starloom.fitting.screening import Screened, screen
from starloom.fitting.solve import Outcome
from starloom.fitting.spectrum import Spectrum
from starloom.fitting.weights import Weights, wings_are_lost
from starloom.grid.interpolation import to_labels
from starloom.schema import LABELS, QUANTITIES
from starloom.schema.fits import CORRELATED

Row = dict[str, Any]
"""Values for the variables of ``schema.fits``."""

_OVERESTIMATE = 2.5
"""Of the chain's errors with the continuum terms, on repeat visits (Lazarz et al. 2022, §3.2)."""
_CHAIN_VARIANCE = 0.136
"""Eq. 12 over inverse curvature, for a quadratic χ²: ∫ x² exp(−2x) / 4 ∫ x exp(−2x) on [0, 1]."""
_DISAGREEMENT = 5
"""Standard deviations."""
_PAIRS = np.triu_indices(len(CORRELATED), 1)
_ERRORS = {part: [f"{name}_{part}" for name in QUANTITIES] for part in ("noise", "err_sys")}
_CORRELATIONS = {
    part: [f"{a}_{b}_{part}_corr" for a, b in combinations(CORRELATED, 2)] for part in _ERRORS
}


class _Candidate(NamedTuple):
    cost: float
    """−2 ln of its probability, but for a constant."""
    solution: Solution
    measured: Measurement
    tension: float


@np.errstate(all="raise", under="ignore")
def estimate(
    spectra: Sequence[Spectrum],
    outcome: Outcome,
    chain: Chain | None,
    weights: Weights,
    templates: Templates,
) -> list[Row]:
    """A row for each of the spectra that were fitted together."""
    model, settings = outcome.model, weights.settings
    screened = _screened_at(outcome.best, model, weights)
    observation = screened.lines.observation
    continuum = Continuum(observation, model.grid.basis.extinction, settings.continuum)

    rows = []
    for exposure, spectrum in enumerate(spectra):
        gauge = Gauge(outcome, screened.lines, continuum, exposure, settings)
        priors = Priors.of(spectrum.priors, observation.exposures[exposure].moving)
        best, *rivals = _candidates(gauge, priors)
        row = _quantities(best, gauge) | _raw_errors(outcome, chain, best.measured)
        moved = best.solution is not outcome.best
        own = _screened_at(best.solution, model, weights) if moved else screened
        row |= _quality(own, best.measured, gauge)
        if rivals:
            row["rival_distance"] = max(rivals[0].cost - best.cost, 0) ** 0.5
            labels = to_labels(rivals[0].measured.values[STELLAR])
            row |= {f"rival_{name}": value for name, value in zip(LABELS, labels, strict=True)}
        row["priors"] = " ".join(list(QUANTITIES)[place] for place in priors.quantities)
        row["prior_tension"] = best.tension
        row["joint_visits"] = len(spectra)
        rows.append(row)
    if len(spectra) == 1:
        rows[0] |= find_oddities(outcome, screened.lines, templates)._asdict()
    return rows


def _screened_at(solution: Solution, model: Model, weights: Weights) -> Screened:
    flux = model.flux_afresh(solution.state, solution.model[0])
    return screen(weights, model.observation, solution.state, flux)


def agrees(alone: Row, joint: Row) -> bool:
    """Whether a visit can be of the star that a joint fit found. One without clear lines can."""
    if "failure" in joint:
        return False
    if alone["chi2_featureless"] < 1.5 * alone["chi2_noise"]:
        return True
    return all(
        abs(alone[name] - joint[name])
        < _DISAGREEMENT * np.hypot(alone[f"{name}_noise"], alone[f"{name}_err_sys"])
        for name in LABELS[MAPPED]
    )


def _candidates(gauge: Gauge, priors: Priors) -> list[_Candidate]:
    """Each minimum that has a chance, measured; the most probable first."""
    lowest, found = gauge.outcome.best.chi2.value, []
    one_sigma = gauge.outcome.one_sigma
    for solution in gauge.outcome.minima:
        cost = (solution.chi2.value - lowest) / one_sigma
        if len(priors.quantities):
            solution, measured, tension = with_priors(gauge, solution, priors)
            found.append(_Candidate(cost + tension @ tension, solution, measured, tension.max()))
        elif len(found) < 2:
            found.append(_Candidate(cost, solution, gauge(solution), np.nan))
    best, *others = sorted(found, key=lambda candidate: candidate.cost)
    return [best, *(other for other in others if other.solution.differs_from(best.solution.state))]


def _quantities(best: _Candidate, gauge: Gauge) -> Row:
    measured, model, own = best.measured, gauge.outcome.model, places(gauge.exposure)
    exposure, speed = (
        model.observation.exposures[gauge.exposure],
        model.observation.lattice.pixel_speed,
    )
    state, (low, high) = best.solution.state[own], gauge.outcome.problem.bounds[:, own]
    at_edge = (state < low + 1e-3 * (high - low)) | (state > high - 1e-3 * (high - low))

    values, unit = measured.values.copy(), np.ones(len(measured.values))
    values[LN_TEFF] = unit[LN_TEFF] = np.exp(values[LN_TEFF])
    if not exposure.moving:
        values[RV] = unit[RV] = np.nan
    row: Row = dict(zip(QUANTITIES, values.tolist(), strict=False))
    for suffix, covariance in (("noise", measured.random), ("err_sys", measured.systematic)):
        errors = np.sqrt(np.maximum(covariance.diagonal(), 0))
        correlation = covariance / (errors * errors[:, None] + 1e-30)
        row.update(zip(_ERRORS[suffix], (errors * unit).tolist(), strict=False))
        row.update(zip(_CORRELATIONS[suffix], correlation[_PAIRS].tolist(), strict=True))

    beyond = ((measured.centre - measured.values) * unit)[STELLAR] * at_edge[STELLAR]
    for place, (name, label) in enumerate(zip(LABELS, to_labels(state[STELLAR]), strict=True)):
        row[f"model_{name}"], row[f"{name}_at_edge"] = label, at_edge[place]
        row[f"{name}_beyond"] = beyond[place]
        if low[place] == high[place]:  # the grid has one value of this label
            row[f"{name}_err_sys"] = np.inf

    extra, stated = state[BROADENING], model.variances[gauge.exposure]
    total = measured.random + measured.systematic
    variance = max(total[measurement.BROADENING, measurement.BROADENING], 0)
    return (
        row
        | rotation_of(model, gauge.exposure, extra, variance)._asdict()
        | {
            "rv_at_edge": at_edge[SHIFT],
            "broadening": np.sign(extra) * abs(extra) ** 0.5 * speed,
            "line_width": stated**0.5 * speed,
            "too_broad": stated + extra > 0.995 * model.grid.basis.sigma[-1] ** 2,
        }
    )


def _raw_errors(outcome: Outcome, chain: Chain | None, measured: Measurement) -> Row:
    """The paper's errors: from its chain, or else as its chain would give them."""
    best = outcome.best
    fitted, labels = to_labels(best.state[STELLAR]), to_labels(measured.values[STELLAR])
    row: Row = {"chain_capped": chain is not None and chain.capped}
    if chain is not None and len(chain.chi2):
        raw, mean, spread = chain.moments(fitted)
        for name, value, error in zip(LABELS, mean + labels - fitted, spread, strict=True):
            row |= {f"{name}_bayes": value, f"{name}_bayes_err": error}
    else:
        covariance = inverse_curvature(best.chi2.normal_matrix, 1.0, outcome.problem.span[STELLAR])
        raw = np.sqrt(_CHAIN_VARIANCE * covariance.diagonal())
        raw[LN_TEFF] *= labels[LN_TEFF]
    for name, error in zip(LABELS, raw, strict=True):
        row[f"{name}_err_raw"] = error
        if outcome.continuum_used and best.state is measured.linearisation.state:
            row[f"{name}_noise"] = error / _OVERESTIMATE
    return row


def _quality(screened: Screened, measured: Measurement, gauge: Gauge) -> Row:
    """How well the model fits. With several exposures, all of them count."""
    lines, dust, outcome = screened.lines, measured.continuum, gauge.outcome
    observation, correction = lines.observation, outcome.model.grid.correction
    verdict, chi2 = screened.verdict, screened.residuals @ screened.residuals
    columns = lines.exposures[gauge.exposure]
    ivar = observation.normalised_ivar[columns][lines.used[columns]]
    row = {
        "av_err_raw": dust.av_error,
        "av_in_range": gauge.continuum.dust.in_range,
        "chi2_hf": chi2,
        "chi2_lines": chi2,
        "chi2_pixels": lines.count,
        "chi2_lf": dust.chi2_lf,
        "chi2_f": dust.chi2_f,
        "chi2_noise": lines.chi2_noise,
        "chi2_featureless": lines.chi2_featureless,
        "lf_ratio": outcome.lf_ratio,
        "continuum_used": outcome.continuum_used,
        "continuum_rms": dust.rms,
        "snr": np.sqrt(np.partition(ivar, len(ivar) // 2)[len(ivar) // 2]) if len(ivar) else 0,
        "pixels": len(ivar),
        "noise_factor": verdict.noise_factor,
        "halpha_ew": verdict.halpha,
        "halpha_ew_err": verdict.halpha_error,
        "emission": verdict.emission,
        "remoteness": measured.remoteness,
    }
    if correction is not None:
        row["wings_lost"] = wings_are_lost(observation)
        weight = lines.sqrt_weight**2
        row["calibrated_fraction"] = (
            weight @ observation.from_lattice(correction.calibrated) / weight.sum()
        )
    return row
