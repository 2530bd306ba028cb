"""Kernels that fit A_V: a straight line of ln(data / model) on the extinction curve.

Segment k has the columns from ``edges[k]`` to ``edges[k + 1]``, and a flux scale of its own.
"""

import numpy as np

from starloom.fitting.kernels.jit import kernel
from starloom.schema import Array

_FLOOR = np.float32(0.02**2)
"""Model error, added to each pixel's noise: pixels above S/N 50 weigh alike."""


@kernel
def dust_weights(
    flux: Array, ivar: Array, wavelength: Array, low: float, high: float, fewest: int
) -> tuple[Array, int, bool]:
    """Weights that sum to 1, the number of pixels that count, and whether those are in range.

    Only the pixels from ``low`` to ``high`` Å count, unless there are not ``fewest`` of them.
    """
    weight, usable, inside = np.empty(len(flux), np.float32), 0, 0
    for i in range(len(flux)):
        weight[i] = ivar[i] / (np.float32(1) + ivar[i] * _FLOOR) if flux[i] > 0 else np.float32(0)
        usable += weight[i] > 0
        inside += (weight[i] > 0) & (wavelength[i] >= low) & (wavelength[i] <= high)
    # A segment outside the range still needs its flux scale, but has no say in A_V.
    outside, total = np.float32(1e-9 if inside >= fewest else 1), np.float32(0)
    for i in range(len(flux)):
        weight[i] *= np.float32(1) if (wavelength[i] >= low) & (wavelength[i] <= high) else outside
        total += weight[i]
    for i in range(len(flux)):
        weight[i] /= total
    return weight, inside if inside >= fewest else usable, inside >= fewest


@kernel
def centred(values: Array, weight: Array, edges: Array) -> Array:
    """Take each segment's weighted mean out of ``values``, (line, column), and return the means."""
    means = np.empty((len(values), len(edges) - 1))
    for line in range(len(values)):
        for segment in range(len(edges) - 1):
            own, weights = (
                values[line, edges[segment] : edges[segment + 1]],
                weight[edges[segment] :],
            )
            total, weight_sum = np.float32(0), np.float32(1e-30)
            for i in range(len(own)):
                total, weight_sum = total + weights[i] * own[i], weight_sum + weights[i]
            mean = means[line, segment] = total / weight_sum
            for i in range(len(own)):
                own[i] -= mean
    return means
