"""Kernels for what is smooth in a spectrum: polynomials, and the tilt of the flux."""

import numpy as np

from starloom.fitting.kernels.jit import kernel
from starloom.schema import Array

_BLOCKS = 120
"""A segment is summed in about this many blocks."""
_ROUNDS = 3
_TILT_FLOOR = np.float32(0.1**2)
"""Pixels above S/N 10 weigh alike."""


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
def ln_tilt(data: Array, model: Array, continuum: Array, ivar: Array, degree: int) -> Array:
    """The polynomial p for which model × exp(p) best meets one segment's data, at each pixel.

    ``ivar`` is that of data / continuum. Noisy data may be negative, so they are never put under
    a logarithm: p starts from the continuum, and takes Gauss–Newton steps.
    """
    size, one = len(data), np.float32(1)
    weight, scaled = np.empty(size, np.float32), np.empty(size, np.float32)
    for i in range(size):
        weight[i] = ivar[i] / (one + ivar[i] * _TILT_FLOOR)
        scaled[i] = weight[i] / continuum[i]
    width = size // _BLOCKS + 1
    place, total = np.empty(_BLOCKS + 1), np.empty(_BLOCKS + 1)
    observed, expected = np.empty(_BLOCKS + 1), np.empty(_BLOCKS + 1)
    count = 0
    for start in range(0, size, width):
        weights = centre = of_data = of_model = np.float32(0)
        for step in range(min(width, size - start)):
            at = np.uint64(start + step)
            weights += weight[at]
            centre += weight[at] * np.float32(step)
            of_data += scaled[at] * data[at]
            of_model += scaled[at] * model[at]
        if weights > 0:
            place[count], total[count] = start + centre / weights, weights
            observed[count], expected[count] = of_data / weights, of_model / weights
            count += 1
    out = np.zeros(size, np.float32)
    if count < 2:
        return out

    terms = orthonormal_polynomials(place[:count], total[:count], min(degree, count - 1))
    fitted, wanted = np.zeros(count), np.empty(count)
    for round_ in range(_ROUNDS + 1):
        for k in range(count):
            ratio = observed[k] / (expected[k] * np.exp(fitted[k]))
            wanted[k] = fitted[k] + min(max(ratio - 1, -1), 2) if round_ else -np.log(expected[k])
            fitted[k] = 0
        for term in terms:
            amplitude = 0.0
            for k in range(count):
                amplitude += total[k] * wanted[k] * term[k]
            for k in range(count):
                fitted[k] += amplitude * term[k]

    # Straight lines join the blocks, and run on for one block past the ends.
    lowest, highest = np.float32(place[0] - width), np.float32(place[count - 1] + width)
    for k in range(count - 1):
        start = int(place[k]) + 1 if k else 0
        stop = int(place[k + 1]) + 1 if k < count - 2 else size
        slope = np.float32((fitted[k + 1] - fitted[k]) / (place[k + 1] - place[k]))
        level, origin, target = np.float32(fitted[k]), np.float32(place[k]), out[start:stop]
        for i in range(len(target)):
            target[i] = level + slope * (min(max(np.float32(start + i), lowest), highest) - origin)
    return out
