"""The moments of Gaussians that are cut off at the sides of a box.

The method is expectation propagation (Cunningham, Hennig & Lacoste-Julien 2011). It is exact where
one quantity meets its limits, and within a few percent of a standard deviation where several do.
"""

import math
from typing import NamedTuple

import numpy as np

from starloom.schema import Array

_ROUNDS = 3
_FURTHEST = 25.0
"""Standard deviations. A tail beyond this would underflow, and is taken to begin here."""
_erfc = np.vectorize(math.erfc, otypes=[float])


class Truncated(NamedTuple):
    mean: Array
    variance: Array
    ln_mass: Array
    """Of the part that is kept."""


def truncated(centres: Array, covariance: Array, low: Array, high: Array) -> Truncated:
    """Of Gaussians with ``centres`` (..., quantity) and ``covariance`` (..., quantity, quantity).

    ``low`` and ``high`` are shaped like the centres, and may be infinite.
    """
    mean, covariance = np.zeros_like(centres), covariance.copy()  # counted from the centres
    low, high, ln_mass = low - centres, high - centres, np.zeros(centres.shape[:-1])
    # Each pair of limits is stood in for by a factor exp(height + pull x − precision x² / 2).
    height, pull, precision = np.zeros((3, *centres.shape))
    limited = [
        k for k in range(centres.shape[-1]) if np.isfinite([low[..., k], high[..., k]]).any()
    ]
    for k in limited * _ROUNDS:
        column, now = covariance[..., k].copy(), mean[..., k].copy()
        variance = np.maximum(column[..., k], 1e-30)
        without = 1 / np.maximum(1 / variance - precision[..., k], 1e-9 / variance)
        centre = (now / variance - pull[..., k]) * without
        cut = _on_interval(centre, without**0.5, low[..., k], high[..., k])

        before = _ln_integral(centre, without, now, variance) + height[..., k]
        ln_mass += cut.ln_mass - before
        height[..., k] = cut.ln_mass - _ln_integral(centre, without, cut.mean, cut.variance)
        pull[..., k] = cut.mean / cut.variance - centre / without
        precision[..., k] = 1 / cut.variance - 1 / without

        slopes = column / variance[..., None]
        mean += slopes * (cut.mean - now)[..., None]
        change = (cut.variance - variance)[..., None, None]
        covariance += change * slopes[..., None] * slopes[..., None, :]
    variances = np.maximum(covariance.diagonal(0, -2, -1), 0)
    return Truncated(centres + mean.clip(low, high), variances, ln_mass)


def _ln_integral(centre: Array, variance: Array, new_centre: Array, new_variance: Array) -> Array:
    """Of a Gaussian times the factor, of height 0, that gives it a new centre and variance."""
    squares = new_centre**2 / new_variance - centre**2 / variance
    return np.asarray(np.log(new_variance / variance) + squares) / 2


def _on_interval(centre: Array, sigma: Array, low: Array, high: Array) -> Truncated:
    """In one dimension."""
    below, above = (low - centre) / sigma, (high - centre) / sigma
    side = np.where(above < -below, -1, 1)  # mirrored, so that the kept part is in the upper tail
    start = np.where(side > 0, below, -above).clip(-_FURTHEST, _FURTHEST)
    stop = np.where(side > 0, above, -below).clip(start + 1e-3, _FURTHEST + 1)
    mass = (_erfc(start / 2**0.5) - _erfc(stop / 2**0.5)) / 2
    first, last = (np.exp(-(end**2) / 2) / (2 * np.pi) ** 0.5 / mass for end in (start, stop))
    variance = np.maximum(1 + start * first - stop * last - (first - last) ** 2, 1e-9)
    return Truncated(centre + side * sigma * (first - last), variance * sigma**2, np.log(mass))
