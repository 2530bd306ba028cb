"""Kernels that compare a model's lines with the data's: running means, and residuals.

Their arrays are float32. The pixels of all segments stand side by side: segment k has the columns
from ``edges[k]`` to ``edges[k + 1]``, and a running mean over ``windows[k]`` of them.
"""

import numpy as np

from starloom.fitting.kernels.jit import kernel
from starloom.schema import Array


def zero_padded(values: Array, zeros: int) -> Array:
    """With this many zeros at each end. ``np.pad`` is far slower."""
    ends = np.zeros(zeros, np.float32)
    return np.concatenate([ends, values, ends])


@kernel
def running_sums(spectra: Array, weight: Array, edges: Array, windows: Array) -> Array:
    """``spectral.continuum.running_sum`` of each spectrum times ``weight``, within each segment."""
    out = np.empty(spectra.shape, np.float32)
    for segment in range(len(windows)):
        start, stop = edges[segment], edges[segment + 1]
        half, size = windows[segment] // 2, stop - start
        totals, weights = np.empty((4, size + 2 * half + 1)), weight[start:stop]
        totals[:, : half + 1] = 0
        ahead, last = half + 1, len(spectra) - 1
        a, b, c, d = totals[0, ahead:], totals[1, ahead:], totals[2, ahead:], totals[3, ahead:]
        # One cumulative sum must wait for each addition, so four are run side by side.
        for line in range(0, len(spectra), 4):
            p, q = spectra[line, start:], spectra[min(line + 1, last), start:]
            r, s = spectra[min(line + 2, last), start:], spectra[min(line + 3, last), start:]
            first = second = third = fourth = 0.0
            for i in range(size):
                a[i] = first = first + p[i] * weights[i]
                b[i] = second = second + q[i] * weights[i]
                c[i] = third = third + r[i] * weights[i]
                d[i] = fourth = fourth + s[i] * weights[i]
            a[size:], b[size:], c[size:], d[size:] = first, second, third, fourth
            for k in range(min(4, len(spectra) - line)):
                target, lower, upper = out[line + k, start:], totals[k], totals[k, half + ahead :]
                for i in range(size):
                    target[i] = upper[i] - lower[i]
    return out


@kernel
def running_mean(values: Array, weight: Array, edges: Array, windows: Array) -> tuple[Array, Array]:
    """The weighted running mean within each segment, or 0 without weight; and the weights' sums."""
    mean, weight_sum = np.empty_like(values), np.empty_like(values)
    for segment in range(len(windows)):
        start, stop = edges[segment], edges[segment + 1]
        half, size = windows[segment] // 2, stop - start
        totals, own, weights = np.empty((2, size + 2 * half + 1)), values[start:], weight[start:]
        a, b, first, second = totals[0, half + 1 :], totals[1, half + 1 :], 0.0, 0.0
        for i in range(size):
            a[i] = first = first + own[i] * weights[i]
            b[i] = second = second + weights[i]
        for i in range(half):
            a[size + i], b[size + i] = first, second
        for i in range(half + 1):
            totals[0, i] = totals[1, i] = 0
        a, b, means, sums = a[half:], b[half:], mean[start:], weight_sum[start:]
        for i in range(size):
            means[i], sums[i] = a[i] - totals[0, i], b[i] - totals[1, i]
        for i in range(size):
            means[i] = means[i] / sums[i] if sums[i] > 0 else 0
    return mean, weight_sum


@kernel
def ratio(above: Array, below: Array, otherwise: float) -> Array:
    """``above / below``, or ``otherwise`` where ``below`` is not positive."""
    out = np.empty_like(above)
    for i in range(len(out)):
        out[i] = above[i] / below[i] if below[i] > 0 else np.float32(otherwise)
    return out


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
def moves(
    gain: Array, edges: Array, firsts: Array, steps: Array, unit: Array, stars: Array, span: Array
) -> Array:
    """(star, estimate): ``gain``, (estimate, column), times the residuals of the chosen ``stars``.

    Their residuals are int8 ``steps`` on the lattice, times a ``unit``, and are 0 outside the
    pixels of ``span``. ``firsts`` has the lattice pixel of each segment's first column.
    """
    out, last = np.zeros((len(stars), len(gain))), len(gain) - 1
    for segment in range(len(firsts)):
        offset = edges[segment] - firsts[segment]
        start, stop = max(firsts[segment], span[0]), min(edges[segment + 1] - offset, span[1])
        for line in range(0, len(gain) if start < stop else 0, 3):
            p, q = gain[line, start + offset :], gain[min(line + 1, last), start + offset :]
            r = gain[min(line + 2, last), start + offset :]
            for row in range(len(stars)):
                residual, scale = steps[stars[row], start:stop], unit[stars[row]]
                a = b = c = np.float32(0)
                for i in range(len(residual)):
                    value = np.float32(residual[i])
                    a, b, c = a + p[i] * value, b + q[i] * value, c + r[i] * value
                out[row, line] += a * scale
                if line + 1 <= last:
                    out[row, line + 1] += b * scale
                if line + 2 <= last:
                    out[row, line + 2] += c * scale
    return out


@kernel
def whiten(residuals: Array, sqrt_weight: Array, bins: Array, shares: Array) -> Array:
    """Take a share of each bin's weighted mean out of each line of ``residuals``, in place.

    Bin k has the columns from ``bins[k]`` to ``bins[k + 1]``.
    """
    for k in range(len(bins) - 1):
        root, total = sqrt_weight[bins[k] : bins[k + 1]], np.float32(1e-30)
        for i in range(len(root)):
            total += root[i] * root[i]
        for line in range(len(residuals)):
            own, mean = residuals[line, bins[k] : bins[k + 1]], np.float32(0)
            for i in range(len(root)):
                mean += root[i] * own[i]
            mean *= shares[k] / total
            for i in range(len(root)):
                own[i] -= mean * root[i]
    return residuals


@kernel
def correlated_weights(
    sqrt_weight: Array, own_variance: Array, shared_variance: float, bins: Array
) -> tuple[Array, Array]:
    """With more variance in each pixel, and an error that each bin shares.

    Returns the roots of the new weights, and the shares that ``whiten`` takes.
    """
    root, shares = np.empty_like(sqrt_weight), np.empty(len(bins) - 1, np.float32)
    for i in range(len(root)):
        root[i] = sqrt_weight[i] / np.sqrt(np.float32(1) + sqrt_weight[i] ** 2 * own_variance[i])
    for k in range(len(shares)):
        total = np.float32(0)
        for value in root[bins[k] : bins[k + 1]]:
            total += value * value
        shares[k] = 1 - 1 / np.sqrt(1 + total * shared_variance)
    return root, shares


@kernel
def trust(residuals: Array, used: Array, bins: Array, width: int, most: float) -> Array:
    """A factor on the root of each pixel's weight: its range's rms residual, into the median one.

    A range is ``width`` of the ``bins``. No weight rises by more than the factor ``most``.
    """
    squares, counts = np.zeros(len(bins) - 1), np.zeros(len(bins) - 1)
    for k in range(len(counts)):
        square, count = 0.0, 0
        for i in range(bins[k], bins[k + 1]):
            square, count = square + residuals[i] ** 2, count + used[i]
        for near in range(max(k - width // 2, 0), min(k + width // 2 + 1, len(counts))):
            squares[near], counts[near] = squares[near] + square, counts[near] + count
    # Where there is no noise, as in a model, rounding errors must not set the weights.
    misfits = squares / np.maximum(counts, 1) + 0.01 / np.count_nonzero(used)
    usual, out = np.median(misfits[counts > 0]), np.empty_like(residuals)
    for k in range(len(counts)):
        out[bins[k] : bins[k + 1]] = max(misfits[k] / usual, 1 / most) ** -0.5
    return out
