"""Kernels for matrices that are small, or only a few lines high.

For those, a call to BLAS or LAPACK spends most of its time on getting ready.
"""

import numpy as np

from starloom.fitting.kernels.jit import kernel
from starloom.schema import Array


@kernel
def gram(vectors: Array, start: int, stop: int) -> Array:
    """The dot product of every pair of float32 vectors, over a range of their columns."""
    out = np.empty((len(vectors), len(vectors)))
    for a in range(len(vectors)):
        for b in range(a + 1):
            first, second, total = vectors[a, start:stop], vectors[b, start:stop], np.float32(0)
            for i in range(len(first)):
                total += first[i] * second[i]
            out[a, b] = out[b, a] = total
    return out


@kernel
def weighted_gram(values: Array, starts: Array, weight: Array) -> Array:
    """Σ weight · x · y, for every pair of the vectors that begin at ``starts`` in ``values``.

    The vectors are as long as ``weight``, and may overlap. They are taken four against three, so
    that each load serves several products.
    """
    count, last = len(starts), len(starts) - 1
    out = np.empty((count + 3, count + 6), np.float32)
    for i in range(0, count, 4):
        a, b = values[starts[i] :], values[starts[min(i + 1, last)] :]
        c, d = values[starts[min(i + 2, last)] :], values[starts[min(i + 3, last)] :]
        for j in range(0, min(i + 4, count), 3):
            p, q = values[starts[j] :], values[starts[min(j + 1, last)] :]
            r = values[starts[min(j + 2, last)] :]
            ap = bp = cp = dp = aq = bq = cq = dq = ar = br = cr = dr = np.float32(0)
            for k in range(len(weight)):
                x, y, z = p[k] * weight[k], q[k] * weight[k], r[k] * weight[k]
                ap, bp, cp, dp = ap + a[k] * x, bp + b[k] * x, cp + c[k] * x, dp + d[k] * x
                aq, bq, cq, dq = aq + a[k] * y, bq + b[k] * y, cq + c[k] * y, dq + d[k] * y
                ar, br, cr, dr = ar + a[k] * z, br + b[k] * z, cr + c[k] * z, dr + d[k] * z
            out[i, j], out[i, j + 1], out[i, j + 2] = ap, aq, ar
            out[i + 1, j], out[i + 1, j + 1], out[i + 1, j + 2] = bp, bq, br
            out[i + 2, j], out[i + 2, j + 1], out[i + 2, j + 2] = cp, cq, cr
            out[i + 3, j], out[i + 3, j + 1], out[i + 3, j + 2] = dp, dq, dr
    whole = np.empty((count, count), np.float32)
    for i in range(count):
        for j in range(i + 1):
            whole[i, j] = whole[j, i] = out[i, j]
    return whole


@kernel
def combine(factors: Array, table: Array, chosen: Array) -> Array:
    """``factors @ table[chosen]``, for a float32 table. Four of its lines are added at a time."""
    out, last = np.empty((len(factors), table.shape[1]), np.float32), len(chosen) - 1
    for line in range(len(factors)):
        target, own = out[line], factors[line]
        for i in range(len(target)):
            target[i] = 0
        for k in range(0, len(chosen), 4):
            p, q = table[chosen[k]], table[chosen[min(k + 1, last)]]
            r, s = table[chosen[min(k + 2, last)]], table[chosen[min(k + 3, last)]]
            a, b = np.float32(own[k]), np.float32(own[k + 1] if k + 1 <= last else 0)
            c = np.float32(own[k + 2] if k + 2 <= last else 0)
            d = np.float32(own[k + 3] if k + 3 <= last else 0)
            for i in range(len(target)):
                target[i] += a * p[i] + b * q[i] + c * r[i] + d * s[i]
    return out


@kernel
def inverse_curvature(normal_matrix: Array, one_sigma: float, span: Array) -> Array:
    """The covariance of parameters, where χ² rises by ``one_sigma`` at one standard deviation.

    No variance exceeds the square of the ``span`` that its parameter may move in. Parameters after
    those of ``span`` are held.
    """
    size = len(span)
    out = np.empty((size, size))
    for i in range(size):
        for j in range(size):
            out[i, j] = normal_matrix[i, j] * span[i] * span[j] / one_sigma + (i == j)
    for pivot in range(size):  # Gauss–Jordan, in place; a positive matrix needs no reordering
        scale, out[pivot, pivot] = 1 / out[pivot, pivot], 1
        for j in range(size):
            out[pivot, j] *= scale
        for i in range(size):
            if i != pivot:
                factor, out[i, pivot] = out[i, pivot], 0
                for j in range(size):
                    out[i, j] -= factor * out[pivot, j]
    for i in range(size):
        for j in range(size):
            out[i, j] *= span[i] * span[j]
    return out


@kernel
def inverse_root(covariance: Array) -> Array:
    """The inverse of the Cholesky factor, which makes errors of this covariance white."""
    size = len(covariance)
    root, out = np.zeros((size, size)), np.zeros((size, size))
    for i in range(size):
        own, target = root[i], out[i]
        target[i] = 1
        for j in range(i + 1):
            other, left = root[j], covariance[i, j]
            for k in range(j):
                left -= own[k] * other[k]
            own[j] = np.sqrt(left) if j == i else left / other[j]
        for j in range(i):
            factor, source = own[j], out[j]
            for k in range(j + 1):
                target[k] -= factor * source[k]
        for k in range(i + 1):
            target[k] /= own[i]
    return out


@kernel
def positive_part(matrix: Array, metric: Array) -> Array:
    """A symmetric matrix without its negative eigenvalues, in the units of ``metric``'s diagonal.

    The eigenvectors come from Jacobi's rotations.
    """
    size = len(matrix)
    work, axes = np.empty((size, size)), np.zeros((size, size))
    for i in range(size):
        axes[i, i] = np.sqrt(metric[i, i]) + 1e-12
        for j in range(i + 1):
            work[i, j] = work[j, i] = matrix[i, j] / (axes[i, i] * axes[j, j])
    for _ in range(8):
        for p in range(size):
            for q in range(p):
                if abs(work[p, q]) > 1e-7 * (abs(work[p, p]) + abs(work[q, q])):
                    cot = (work[q, q] - work[p, p]) / (2 * work[p, q])
                    tan = (1 if cot >= 0 else -1) / (abs(cot) + np.sqrt(1 + cot**2))
                    cos = 1 / np.sqrt(1 + tan**2)
                    for i in range(size):
                        a, b, c, d = work[i, p], work[i, q], axes[i, p], axes[i, q]
                        work[i, p], work[i, q] = cos * (a - tan * b), cos * (b + tan * a)
                        axes[i, p], axes[i, q] = cos * (c - tan * d), cos * (d + tan * c)
                    for i in range(size):
                        a, b = work[p, i], work[q, i]
                        work[p, i], work[q, i] = cos * (a - tan * b), cos * (b + tan * a)
    out = np.zeros((size, size))
    for i in range(size):
        for j in range(size):
            for k in range(size):
                out[i, j] += axes[i, k] * max(work[k, k], 0) * axes[j, k]
    return out
