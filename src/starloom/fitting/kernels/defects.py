"""Kernels that look for spikes, understated noise and emission in the data."""

import numpy as np

from starloom.fitting.kernels.jit import kernel
from starloom.schema import Array

SPIKE_BLOCK = 15
"""Good pixels whose median is the level that a spike is judged by."""
_MEDIAN_SQUARE = 0.455
"""Of a standard normal variable."""


@kernel
def cropped(values: Array, good: Array, levels: Array, unit: float, limit: float) -> Array:
    """From the first of the ``good`` pixels to the last: flux, ivar, stated ivar and line width.

    ``values`` are the flux, ivar and line width, and the flux is divided by ``unit``. Each block of
    good pixels has one of the ``levels``. A pixel gets no weight if it lies further from the
    highest level nearby than twice that level and ``limit`` σ: such a spike would spoil the
    continuum before any model is there to judge it.
    """
    out, last = np.zeros((4, good[-1] + 1 - good[0]), np.float32), len(levels) - 1
    flux, ivar, stated, sigma = out[0], out[1], out[2], out[3]
    before = np.uint64(0)
    for block in range(len(levels) + 1):
        level = (
            max(levels[max(block - 1, 0)], levels[min(block, last)], levels[min(block + 1, last)])
            / unit
        )
        for n in range(block * SPIKE_BLOCK, min((block + 1) * SPIKE_BLOCK, len(good))):
            pixel, i = np.uint64(good[n]), np.uint64(good[n] - good[0])
            flux[i], sigma[i] = values[0, pixel] / unit, values[2, pixel]
            ivar[i] = stated[i] = min(values[1, pixel] * unit**2, 1e12)
            beyond = abs(flux[i] - level) - 2 * level
            if beyond > 0 and beyond * np.sqrt(ivar[i]) > limit:
                ivar[i] = 0
            for gap in range(before + np.uint64(1), i):
                sigma[gap] = sigma[before] + (sigma[i] - sigma[before]) * (gap - before) / (
                    i - before
                )
            before = i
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
def near_lines(wavelength: Array, lines: Array, sigma: Array, reach: float, growth: float) -> Array:
    """Which wavelengths are within a fraction ``reach`` + ``growth`` × ``sigma`` of a line's."""
    out = np.zeros(len(wavelength), np.bool_)
    for line in lines:
        for i in range(len(out)):
            out[i] |= abs(wavelength[i] - line) < line * (reach + growth * sigma[i])
    return out
