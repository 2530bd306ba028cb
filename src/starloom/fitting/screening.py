"""What a first model shows to be wrong with the data: understated noise, emission and outliers."""

from dataclasses import dataclass, replace

import numpy as np

from starloom.fitting.kernels.defects import noise_ratios
from starloom.fitting.kernels.pixels import ratio, running_mean
from starloom.fitting.lines import Lines
from starloom.fitting.observation import Observation
from starloom.fitting.parameters import SHIFT
from starloom.fitting.tuning import NOISE_FACTORS
from starloom.schema import Array
from starloom.spectral.lattice import LIGHT_SPEED

_NEIGHBOURHOOD_KMS = 6900
"""An outlier must stand out from the residuals within a window this wide."""

_H_ALPHA = 6564.6
_EMISSION_LINES = np.array([
    3728.5, 3836.5, 3890.2, 3934.8, 3970.5, 4102.9, 4341.7, 4862.7, 4960.3, 5008.2, 5877.3, 6302.0,
    6549.9, _H_ALPHA, 6585.3, 6680.0, 6718.3, 6732.7, 8448.8, 8500.4, 8544.4, 8664.5,
])  # fmt: skip
"""Vacuum Å: hydrogen, Ca II, He I, O I, and the forbidden lines of nebulae."""
_EMISSION_REACH = 350, 2.0
"""The half-width of an emission line: km/s, plus a number of the spectrograph's sigmas."""
_HALPHA_MEASURED = 0.8
"""The share of its core that must have data."""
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


def judge(lines: Lines, state: Array, flux: Array, limit: float | None) -> Verdict:
    """What the model ``flux`` shows of the data, where an outlier misses by ``limit`` σ."""
    observation = lines.observation
    if limit is None:
        return Verdict(observation)
    model, continuum = lines.matched(flux)
    excess = ratio(observation.flux - model, continuum, 0.0)

    factor = _noise_factor(lines, excess)
    if factor > 1:
        observation = replace(observation, ivar=observation.ivar * np.float32(factor) ** -2)

    core = observation.near(np.array([_H_ALPHA]), state[SHIFT], *_EMISSION_REACH).nonzero()[0]
    # Spikes count towards Hα, since they may be the line.
    weight = observation.stated_ivar[core] * continuum[core].astype(float) ** 2
    measured, total, error = weight > 0, np.nan, np.nan
    if np.count_nonzero(measured) >= max(_HALPHA_MEASURED * len(core), 1):
        total = float(excess[core] @ measured)
        error = float(measured @ (1 / (weight + ~measured))) ** 0.5 * factor
    emission = total > _LEAST_EMISSION * len(core) and total > 4 * error
    emission = emission and not _is_spike(excess[core], observation.sigma[core].mean())

    miss = np.abs(excess) * np.sqrt(observation.weight(lines.model_variance))
    bad = _outliers(lines, miss, limit)
    if emission:
        bad |= observation.near(_EMISSION_LINES, state[SHIFT], *_EMISSION_REACH)
    width = _H_ALPHA * observation.lattice.pixel_speed / LIGHT_SPEED
    return Verdict(observation.without(bad), factor, total * width, error * width, emission)


def _is_spike(excess: Array, sigma: float) -> bool:
    """Whether the excess falls from its peak faster than a line of this width in pixels can."""
    peak = int(excess.argmax())
    # A line that lies between two pixels leaves the least in the peak's other neighbour.
    return bool(
        excess[max(peak - 1, 0) : peak + 2].min() < 0.5 * np.exp(-(sigma**-2)) * excess[peak]
    )


def _noise_factor(lines: Lines, excess: Array) -> float:
    """By which the stated errors are too small."""
    ivar = lines.observation.normalised_ivar
    ratios = noise_ratios(excess, lines.used, lines.model_variance, ivar)
    least, most = NOISE_FACTORS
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
