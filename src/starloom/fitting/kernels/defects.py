"""Kernels that look for spikes, understated noise and emission in the data."""

import numpy as np

from starloom.fitting.kernels.jit import kernel
from starloom.schema import Array

SPIKE_BLOCK = 15
"""Good pixels whose median is the level that a spike is judged by."""
_MEDIAN_SQUARE = 0.455
"""Of a standard normal variable."""


@kernel
def spikes(flux: Array, ivar: Array, good: Array, levels: Array, limit: float) -> Array:
    """Which pixels lie further from their level than twice that level and ``limit`` σ.

    ``good`` are the places of the good pixels, and ``levels`` has a value for each block of them.
    A pixel's level is the highest of its block's and of those on each side.
    """
    out, last = np.zeros(len(flux), np.bool_), len(levels) - 1
    for block in range(len(levels) + 1):
        level = max(
            levels[max(block - 1, 0)], levels[min(block, last)], levels[min(block + 1, last)]
        )
        for i in good[block * SPIKE_BLOCK : (block + 1) * SPIKE_BLOCK]:
            beyond = abs(flux[i] - level) - 2 * level
            if beyond > 0:
                out[i] = beyond * np.sqrt(ivar[i]) > limit
    return out


@kernel
def noise_ratios(excess: Array, used: Array, model_variance: Array, ivar: Array) -> Array:
    """Values whose median is the true variance of the noise over the stated one.

    They come from second differences of the ``excess`` over two pixels, which resampling and broad
    faults barely touch.
    """
    ratios, scale = np.empty(max(len(excess) - 4, 0), np.float32), np.float32(1.5 * _MEDIAN_SQUARE)
    for i in range(len(ratios)):
        bend = excess[i + 2] - np.float32(0.5) * (excess[i] + excess[i + 4])
        ratios[i] = (bend * bend / scale - np.float32(2) * model_variance[i + 2]) * ivar[i + 2]
    count = np.uint64(0)
    for i in range(len(ratios)):
        ratios[count] = ratios[i]
        count += np.uint64(used[i] & used[i + 2] & used[i + 4])
    return ratios[:count]


@kernel
def line_excess(
    excess: Array, continuum: Array, ivar: Array, within: Array
) -> tuple[int, float, float]:
    """Over the columns ``within`` a line: their number, the sum of the excess, and its variance.

    The last two are NaN unless four fifths of the columns are measured.
    """
    count, measured, total, variance = 0, 0, 0.0, 0.0
    for i in range(len(within)):
        if within[i]:
            count += 1
            weight = np.float64(ivar[i]) * continuum[i] ** 2
            if weight > 0:
                measured, total, variance = measured + 1, total + excess[i], variance + 1 / weight
    if not count or measured < 0.8 * count:
        return count, np.nan, np.nan
    return count, total, variance
