"""Kernels that smooth spectra: running sums and means, and polynomials.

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
        a, b, c, d = (
            totals[0, half + 1 :],
            totals[1, half + 1 :],
            totals[2, half + 1 :],
            totals[3, half + 1 :],
        )
        # One cumulative sum must wait for each addition, so four are run side by side.
        for line in range(0, len(spectra), 4):
            last = len(spectra) - 1
            p, q = spectra[line, start:stop], spectra[min(line + 1, last), start:stop]
            r, s = (
                spectra[min(line + 2, last), start:stop],
                spectra[min(line + 3, last), start:stop],
            )
            first = second = third = fourth = 0.0
            if line == last:
                for i in range(size):
                    a[i] = first = first + p[i] * weights[i]
            else:
                for i in range(size):
                    a[i] = first = first + p[i] * weights[i]
                    b[i] = second = second + q[i] * weights[i]
                    c[i] = third = third + r[i] * weights[i]
                    d[i] = fourth = fourth + s[i] * weights[i]
            a[size:], b[size:], c[size:], d[size:] = first, second, third, fourth
            for k in range(min(4, len(spectra) - line)):
                target, lower, upper = (
                    out[line + k, start:stop],
                    totals[k],
                    totals[k, 2 * half + 1 :],
                )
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
def orthonormal_polynomials(x: Array, weight: Array, order: int) -> Array:
    """(degree, point): polynomials that are orthonormal under ``weight``, by their recurrence."""
    out = np.empty((order + 1, len(x)))
    out[0] = weight.sum() ** -0.5
    norm = 0.0
    for degree in range(order):
        before, last, new = out[max(degree - 1, 0)], out[degree], out[degree + 1]
        centre = square = 0.0
        for i in range(len(x)):
            centre += weight[i] * x[i] * last[i] ** 2
        for i in range(len(x)):
            new[i] = (x[i] - centre) * last[i] - norm * before[i]
            square += weight[i] * new[i] ** 2
        norm = square**0.5
        for i in range(len(x)):
            new[i] /= norm
    return out


@kernel
def evenly_sampled(ivar: Array, start: int, stop: int, stride: int) -> tuple[Array, Array]:
    """One good column in each ``stride``, and the last; and how many each stands for."""
    columns, count = np.empty((stop - start) // stride + 2, np.int64), 0
    shares, waiting, last = np.zeros(len(columns)), 0, start
    for i in range(start, stop):
        if ivar[i] > 0:
            last, waiting = i, waiting + 1
            if not count or waiting == stride:
                columns[count], shares[count] = i, waiting
                count, waiting = count + 1, 0
    if waiting:
        columns[count], shares[count] = last, waiting
        count += 1
    for k in range(count):  # from the gap before each sample, to half of the gap on each side
        shares[k] = (shares[k] + (shares[k + 1] if k + 1 < count else 1)) / 2
    return columns[:count], shares[:count]


@kernel
def bin_sums(spectra: Array, weight: Array, starts: Array, stops: Array) -> Array:
    """(line, bin): the weighted sum of each spectrum over each range of columns."""
    out = np.empty((len(spectra), len(starts)))
    for line in range(len(spectra)):
        for k in range(len(starts)):
            own, weights, total = (
                spectra[line, starts[k] : stops[k]],
                weight[starts[k] :],
                np.float32(0),
            )
            for i in range(len(own)):
                total += own[i] * weights[i]
            out[line, k] = total
    return out
