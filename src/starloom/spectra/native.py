"""A lattice that suits a set of spectra."""

import math
from collections.abc import Iterable

import numpy as np

from starloom.errors import StarloomError
from starloom.params.lattice import MAX_PIXELS
from starloom.params.spectra import Unstated
from starloom.spectra.observed import Exposure, Unreadable
from starloom.spectra.standard import line_fwhm
from starloom.spectral.lattice import DEFAULT_LATTICE, FWHM_PER_SIGMA, Lattice
from starloom.spectral.lsf import SHARPEST

STARTER_RANGE = (3513.0, 10_580.0)
STARTER_POWER = 10_000.0
_MARGIN = 0.0025
"""In log10 λ, or 1700 km/s: room beyond the data for their velocity, and inside the models for
the wings of their lines."""
_ENDS = 0.02
"""Ends are rounded outwards to this in log10 λ, so that similar files share a cached basis."""


def suited_lattice(
    spectra: Iterable[Exposure | Unreadable],
    unstated: Unstated,
    wavelengths: tuple[float, float] = STARTER_RANGE,
    resolving_power: float = STARTER_POWER,
) -> Lattice:
    """The coarsest of a few lattices that covers the spectra and leaves their lines unsmoothed.

    Parameters
    ----------
    wavelengths, resolving_power
        The range in vacuum Å, and the λ / FWHM, of the models. The lattice stays within both.
    """
    default = DEFAULT_LATTICE
    low, high, sharpest = math.inf, -math.inf, 0.0
    for arm in (arm for item in spectra if isinstance(item, list) for arm in item):
        used = (
            np.isfinite(arm.flux)
            & (arm.wavelength > wavelengths[0])
            & (arm.wavelength < wavelengths[1])
        )
        used &= arm.ivar is None or arm.ivar > 0
        try:
            fwhm = line_fwhm(arm, unstated)
        except StarloomError:  # Its row will ask for the resolution.
            continue
        if (used := used & (fwhm > 0)).any():
            own = arm.wavelength[used]
            low, high = min(low, own.min()), max(high, own.max())
            sharpest = max(sharpest, float(np.median(own / fwhm[used])))
    if not sharpest:
        return default
    step = default.step
    while _step_for(sharpest) < step and step > _step_for(resolving_power):
        step /= 2
    # The models' own lines must be no broader than the sharpest that the lattice holds.
    finest = math.ceil(_step_for(resolving_power) * 1e6) / 1e6
    step = min(max(step, finest), default.step)
    blue, red = default.wavelength[[0, -1]]
    fits_default = wavelengths[0] < blue < 1.01 * low and 0.99 * high < red < wavelengths[1]
    if step == default.step and fits_default:
        return default
    limits = np.log10(wavelengths) + np.array([_MARGIN, -_MARGIN])
    start = max(math.floor((math.log10(low) - _MARGIN) / _ENDS) * _ENDS, limits[0])
    end = min(math.ceil((math.log10(high) + _MARGIN) / _ENDS) * _ENDS, limits[1])
    step = float(f"{max(step, (end - start) / (0.99 * MAX_PIXELS)):.3g}")
    first, last = math.ceil(start / step - 1e-6), math.floor(end / step + 1e-6)
    return Lattice(round(first * step, 10), step, last - first + 1)


def _step_for(resolving_power: float) -> float:
    """The step in log10 λ at which lines of this λ / FWHM are the sharpest that a lattice holds."""
    return 1 / (resolving_power * FWHM_PER_SIGMA * SHARPEST * math.log(10))
