"""Kernels for what the models and the calibrators near a star say about it."""

import numpy as np

from starloom.fitting.kernels.jit import inlined, kernel
from starloom.schema import Array
from starloom.statistics import MAD_TO_SIGMA


@kernel
def between_nodes(points: Array, cost: Array, best: int, reach: Array) -> Array:
    """The mean of the points near the ``best``, each weighted by how nearly it is as good.

    A point is near if its first three labels are within ``reach``.
    """
    mean, total = np.zeros(points.shape[1]), 0.0
    for i in range(len(points)):
        near = True
        for k in range(3):
            near = near and abs(points[i, k] - points[best, k]) <= reach[k]
        if near:
            weight = np.exp(min(10 * (cost[best] - cost[i]) / (abs(cost[best]) + 1e-30), 10))
            total += weight
            for k in range(len(mean)):
                mean[k] += (points[i, k] - mean[k]) * weight / max(total, 1e-300)
    return mean


@kernel
def squared_distances(others: Array, point: Array, scales: Array) -> Array:
    """From a point to each of ``others``, (other, 3), in units of the ``scales``."""
    out = np.empty(len(others))
    a, b, c = 1 / scales[0], 1 / scales[1], 1 / scales[2]
    for i in range(len(others)):
        x, y, z = others[i, 0] - point[0], others[i, 1] - point[1], others[i, 2] - point[2]
        out[i] = (x * a) ** 2 + (y * b) ** 2 + (z * c) ** 2
    return out


@inlined
def _least(values: Array, count: int) -> Array:
    order, found, limit = np.empty(count + 1, np.int64), 0, np.inf
    for i in range(len(values)):
        if values[i] < limit:
            place = found
            while place and values[order[place - 1]] > values[i]:
                order[place] = order[place - 1]
                place -= 1
            order[place], found = i, min(found + 1, count)
            if found == count:
                limit = values[order[count - 1]]
    return order[:found]


@kernel
def nearest(distances: Array, count: int) -> Array:
    """The places of up to ``count`` finite distances, the least first."""
    return _least(distances, count)


@kernel
def robust_covariance(samples: Array) -> tuple[Array, Array]:
    """The covariance about 0 of (sample, quantity), and each quantity's robust scatter.

    A sample that is far out in any quantity is pulled in to three times that scatter.
    """
    count, size = samples.shape
    scatter, sizes = np.zeros(size), np.empty(count)
    for j in range(size):
        for i in range(count):
            sizes[i] = abs(samples[i, j])
        for i in _least(sizes, count // 2 + 1):
            scatter[j] = MAD_TO_SIGMA * sizes[i]
    covariance = np.zeros((size, size))
    for i in range(count):
        excess = 1.0
        for j in range(size):
            excess = max(excess, abs(samples[i, j]) / (3 * scatter[j] + 1e-30))
        for j in range(size):
            for k in range(size):
                covariance[j, k] += samples[i, j] * samples[i, k] / (excess**2 * count)
    return covariance, scatter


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
