"""The entries of one row of ``schema.fits``, from a measurement."""

from itertools import combinations
from typing import Any

import numpy as np

from starloom.fitting import measurement
from starloom.fitting.kernels.algebra import inverse_curvature
from starloom.fitting.measurement import RV, Gauge, Measurement
from starloom.fitting.outcome import Outcome
from starloom.fitting.parameters import BROADENING, LN_TEFF, SHIFT, STELLAR, places
from starloom.fitting.rotation import rotation_of
from starloom.fitting.screening import Screened
from starloom.fitting.weights import wings_are_lost
from starloom.grid.interpolation import to_labels
from starloom.schema import LABELS, QUANTITIES
from starloom.schema.fits import CORRELATED

Row = dict[str, Any]
"""Values for the variables of ``schema.fits``."""

_OVERESTIMATE = 2.5
"""Of the chain's errors with the continuum terms, on repeat visits (Lazarz et al. 2022, §3.2)."""
_CHAIN_VARIANCE = 0.136
"""Eq. 12 over inverse curvature, for a quadratic χ²: ∫ x² exp(−2x) / 4 ∫ x exp(−2x) on [0, 1]."""
_PAIRS = np.triu_indices(len(CORRELATED), 1)
_ERRORS = {part: [f"{name}_{part}" for name in QUANTITIES] for part in ("noise", "err_sys")}
_CORRELATIONS = {
    part: [f"{a}_{b}_{part}_corr" for a, b in combinations(CORRELATED, 2)] for part in _ERRORS
}


def quantities(measured: Measurement, gauge: Gauge) -> Row:
    """The labels, A_V, velocity and broadening, with their errors and correlations."""
    model, own = gauge.outcome.model, places(gauge.exposure)
    exposure = model.observation.exposures[gauge.exposure]
    speed = model.observation.lattice.pixel_speed
    state, (low, high) = measured.state[own], gauge.outcome.problem.bounds[:, own]
    at_edge = np.minimum(state - low, high - state) < 1e-3 * (high - low)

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
    diagonal = measurement.BROADENING, measurement.BROADENING
    variance = max(measured.random[diagonal] + measured.systematic[diagonal], 0)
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


def raw_errors(measured: Measurement, outcome: Outcome) -> Row:
    """The paper's errors: from its chain, or else as its chain would give them."""
    best, chain = outcome.best, outcome.chain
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
        if outcome.continuum_used and best.state is measured.state:
            row[f"{name}_noise"] = error / _OVERESTIMATE
    return row


def quality(measured: Measurement, gauge: Gauge, screened: Screened) -> Row:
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
