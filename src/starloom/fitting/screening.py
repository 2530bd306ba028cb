"""What a first model shows to be wrong with the data: understated noise, emission and outliers."""

from dataclasses import dataclass, replace

import numpy as np

from starloom.fitting.kernels.defects import line_excess, misses, noise_ratios
from starloom.fitting.kernels.pixels import ratio, running_mean
from starloom.fitting.lines import Lines
from starloom.fitting.observation import Observation
from starloom.fitting.parameters import SHIFTS
from starloom.fitting.weights import Weights
from starloom.schema import Array
from starloom.spectral.lattice import LIGHT_SPEED

_NEIGHBOURHOOD_KMS = 6900
"""An outlier must stand out from the residuals within a window this wide."""
_NOISE_FACTORS = 1.3, 4.0
"""Errors that are too small by a factor in this range are rescaled. Less is left alone."""

_H_ALPHA = 6564.6
_EMISSION_LINES = np.array([
    3728.5, 3836.5, 3890.2, 3934.8, 3970.5, 4102.9, 4341.7, 4862.7, 4960.3, 5008.2, 5877.3, 6302.0,
    6549.9, _H_ALPHA, 6585.3, 6680.0, 6718.3, 6732.7, 8448.8, 8500.4, 8544.4, 8664.5,
])  # fmt: skip
"""Vacuum Å: hydrogen, Ca II, He I, O I, and the forbidden lines of nebulae."""
_EMISSION_REACH = 350, 2.0
"""The half-width of an emission line: km/s, plus a number of the spectrograph's sigmas."""
_LEAST_EMISSION = 0.055
"""The mean excess over Hα's core, in units of the continuum, that ordinary stars stay below."""


@dataclass(frozen=True)
class Verdict:
    """What a model shows of the data."""

    observation: Observation
    """With its errors mended, and without the bad pixels."""
    noise_factor: float = 1.0
    """By which the stated errors were multiplied."""
    halpha: float = np.nan
    """The equivalent width, in Å, of the flux above the model at Hα; NaN without data there."""
    halpha_error: float = np.nan
    emission: bool = False


@dataclass(frozen=True)
class Screened:
    verdict: Verdict
    lines: Lines
    """Of the pixels that it left."""
    residuals: Array
    """Of the model that judged them, weighted."""


def screen(weights: Weights, observation: Observation, state: Array, flux: Array) -> Screened:
    """Weigh and judge the data by the model ``flux`` at this state.

    Nothing else of the fit goes in, so that a catalogue's row is enough to repeat it.
    """
    lines = weights.lines(observation, state, flux)
    verdict = judge(lines, state, flux, weights.settings.outlier_sigma)
    if verdict.observation is not observation:
        lines = weights.lines(verdict.observation, state, flux)
    return Screened(verdict, lines, lines.residuals(state, flux[None])[0])


def judge(lines: Lines, state: Array, flux: Array, limit: float | None) -> Verdict:
    """What the model ``flux`` shows of the data, where an outlier misses by ``limit`` σ."""
    observation = lines.observation
    if limit is None:
        return Verdict(observation)
    model, continuum = lines.matched(flux)
    excess = ratio(observation.flux - model, continuum, 0.0)

    factors = [_noise_factor(lines, excess, one.columns) for one in observation.exposures]
    if max(factors) > 1:
        scale = observation.per_column(np.array(factors, np.float32) ** -2)
        observation = replace(observation, ivar=observation.ivar * scale)

    core = observation.near(np.array([_H_ALPHA]), state[SHIFTS], *_EMISSION_REACH)
    # Spikes count towards Hα, since they may be the line.
    columns, total, variance = line_excess(excess, continuum, observation.stated_ivar, core)
    error = variance**0.5 * max(factors)
    emission = total > _LEAST_EMISSION * columns and total > 4 * error

    bad = _outliers(lines, misses(excess, observation.normalised_ivar, lines.model_variance), limit)
    if emission:
        bad |= observation.near(_EMISSION_LINES, state[SHIFTS], *_EMISSION_REACH)
    # An equivalent width is a mean over the exposures.
    width = _H_ALPHA * observation.lattice.pixel_speed / LIGHT_SPEED / len(observation.exposures)
    return Verdict(observation.without(bad), max(factors), total * width, error * width, emission)


def _noise_factor(lines: Lines, excess: Array, columns: slice) -> float:
    """By which the stated errors of these columns are too small."""
    arrays = excess, lines.used, lines.model_variance, lines.observation.normalised_ivar
    ratios = noise_ratios(*[values[columns] for values in arrays])
    least, most = _NOISE_FACTORS
    if len(ratios) < 100 or 2 * np.count_nonzero(ratios > least**2) < len(ratios):
        return 1.0
    return min(float(np.partition(ratios, len(ratios) // 2)[len(ratios) // 2]) ** 0.5, most)


def _outliers(lines: Lines, miss: Array, limit: float) -> Array:
    """The columns that miss, in σ, by far more than others near them do; and those beside them."""
    observation, used = lines.observation, lines.used
    bad = (miss > limit) & used
    if np.count_nonzero(bad):
        windows = observation.windows_of(_NEIGHBOURHOOD_KMS)
        capped = np.minimum(miss, 2 * limit)
        usual = running_mean(capped, used.astype(np.float32), observation.edges, windows)[0]
        bad &= miss > 1.25 * limit * usual
        bad[1:] |= bad[:-1].copy()
        bad[:-1] |= bad[1:].copy()
    return np.asarray(bad)
