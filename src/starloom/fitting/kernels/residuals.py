"""Kernels that compare a model's lines with the data's, pixel by pixel, in float32."""

import numpy as np

from starloom.fitting.kernels.jit import kernel
from starloom.schema import Array


@kernel
def normalised(
    flux: Array, level: Array, weight: Array, ivar: Array
) -> tuple[Array, Array, Array, Array, int]:
    """The data's side of a reduced χ², for flux over its running ``level``, whose ivar is given.

    For each pixel: that ratio, the root of its weight, whether it is used, and what its noise is
    expected to add to χ². Last, the number of pixels used.
    """
    size, count, zero = len(flux), 0, np.float32(0)
    data, root = np.empty(size, np.float32), np.empty(size, np.float32)
    used, noise = np.zeros(size, np.bool_), np.empty(size, np.float32)
    for i in range(size):
        used[i] = (weight[i] > 0) & (level[i] > 0)
        count += used[i]
    scale = np.float32(1 / max(count - 1, 1))
    for i in range(size):
        data[i] = flux[i] / level[i] if level[i] > 0 else np.float32(1)
    for i in range(size):
        root[i] = np.sqrt(weight[i] * scale) if used[i] else zero
    for i in range(size):
        noise[i] = weight[i] * scale / ivar[i] if used[i] else zero
    return data, root, used, noise, count


@kernel
def line_residuals(
    model: Array, sums: Array, weight_sum: Array, data: Array, sqrt_weight: Array
) -> Array:
    """sqrt_weight · (model / continuum − data) and its derivatives, written over ``sums``.

    ``model`` is linearised, and ``sums`` are its running sums.
    """
    flux, size = model[0], model.shape[1]
    over_sum, scale = np.empty(size, np.float32), np.empty(size, np.float32)
    for i in range(size):
        inverse = np.float32(1) / sums[0, i] if sqrt_weight[i] > 0 else np.float32(0)
        over_sum[i], scale[i] = flux[i] * inverse, sqrt_weight[i] * weight_sum[i] * inverse
    for i in range(size):
        sums[0, i] = scale[i] * flux[i] - sqrt_weight[i] * data[i]
    for line in range(1, len(model)):
        for i in range(size):
            sums[line, i] = scale[i] * (model[line, i] - over_sum[i] * sums[line, i])
    return sums


@kernel
def misfit(residuals: Array, noise_variance: Array) -> tuple[float, float]:
    """χ², and how much of it is white noise, by the stated errors and by its second differences."""
    chi2 = stated = bends = np.float32(0)
    for i in range(len(residuals)):
        chi2 += residuals[i] * residuals[i]
        stated += noise_variance[i]
    for i in range(len(residuals) - 4):
        bend = residuals[i + 2] - np.float32(0.5) * (residuals[i] + residuals[i + 4])
        bends += bend * bend
    return float(chi2), float(min(stated, bends / 1.5, chi2))


@kernel
def cross_difference(first: Array, by_first: Array, second: Array, by_second: Array) -> Array:
    """first × by_first − second × by_second, written over ``second``; both are (line, pixel)."""
    for line in range(len(first)):
        source, target = first[line], second[line]
        for i in range(len(target)):
            target[i] = source[i] * by_first[i] - target[i] * by_second[i]
    return second
