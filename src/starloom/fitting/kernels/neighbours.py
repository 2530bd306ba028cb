"""Kernels for the calibrators that stand for a star: which they are, and how they scatter."""

import numpy as np

from starloom.fitting.kernels.jit import kernel
from starloom.fitting.tuning import WILD
from starloom.schema import Array
from starloom.statistics import MAD_TO_SIGMA


@kernel
def squared_distances(point: Array, others: Array, scales: Array) -> Array:
    """From a point to each of the ``others``, (other, 3), in these scales."""
    out, (x, y, z), (a, b, c) = np.empty(len(others)), point, 1 / scales
    for k in range(len(out)):
        out[k] = (a * (others[k, 0] - x)) ** 2 + (b * (others[k, 1] - y)) ** 2
        out[k] += (c * (others[k, 2] - z)) ** 2
    return out


@kernel
def robust_covariance(samples: Array) -> tuple[Array, Array]:
    """The covariance about 0 of (sample, quantity), and each quantity's robust scatter.

    A sample that is far out in any quantity is pulled in.
    """
    count, size = samples.shape
    scatter, covariance = np.empty(size), np.zeros((size, size))
    for i in range(size):
        scatter[i] = MAD_TO_SIGMA * np.sort(np.abs(samples[:, i]))[count // 2]
    for sample in samples:
        wildness = 1.0
        for i in range(size):
            wildness = max(wildness, abs(sample[i]) / (WILD * scatter[i] + 1e-30))
        for i, j in np.ndindex(size, size):
            covariance[i, j] += sample[i] * sample[j] / (wildness**2 * count)
    return covariance, scatter
