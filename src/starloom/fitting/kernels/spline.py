"""Kernels that evaluate the grid's B-spline at one point.

``knots`` has a line for each label, and ``sizes`` is (2, 4): each axis's number of nodes, and
its degree.
"""

import numpy as np

from starloom.fitting.kernels.jit import inlined, kernel
from starloom.schema import Array


@inlined
def raise_degree(knots: Array, axis: int, span: int, x: float, degree: int, weights: Array) -> None:
    """One step of de Boor's recursion: ``weights[axis]`` from degree − 1 to ``degree``."""
    carry = 0.0
    for i in range(degree):
        low, high = knots[axis, span + i + 1 - degree], knots[axis, span + i + 1]
        fraction = weights[axis, i] / (high - low)
        weights[axis, i] = carry + (high - x) * fraction
        carry = (x - low) * fraction
    weights[axis, degree] = carry


@inlined
def find_span(knots: Array, sizes: Array, axis: int, x: float, span: int) -> int:
    """The knot interval that holds x, searched from ``span``."""
    while span > sizes[1, axis] and x < knots[axis, span]:
        span -= 1
    while span < sizes[0, axis] - 1 and x >= knots[axis, span + 1]:
        span += 1
    return span


@kernel
def stencil(knots: Array, sizes: Array, point: Array) -> tuple[Array, Array]:
    """The nodes that bear on a point, and (5, node): their weights, then those of its 4 slopes."""
    weights, rates, first = np.empty((4, 4)), np.empty((4, 4)), np.empty(4, np.int64)
    count = 1
    for axis in range(4):
        degree, x = sizes[1, axis], point[axis]
        span = find_span(knots, sizes, axis, x, degree)
        first[axis], weights[axis, 0], rates[axis, 0] = span - degree, 1.0, 0.0
        count *= degree + 1
        for step in range(1, degree + 1):
            carry = 0.0
            for i in range(step):
                width = knots[axis, span + i + 1] - knots[axis, span + i + 1 - step]
                rate = step * weights[axis, i] / width
                rates[axis, i], carry = carry - rate, rate
            rates[axis, step] = carry
            raise_degree(knots, axis, span, x, step, weights)

    nodes, factors, n = np.empty(count, np.int64), np.empty((5, count)), 0
    for i in range(sizes[1, 0] + 1):
        for j in range(sizes[1, 1] + 1):
            for k in range(sizes[1, 2] + 1):
                start = ((first[0] + i) * sizes[0, 1] + first[1] + j) * sizes[0, 2]
                start = (start + first[2] + k) * sizes[0, 3] + first[3]
                for m in range(sizes[1, 3] + 1):
                    a, b, c, d = weights[0, i], weights[1, j], weights[2, k], weights[3, m]
                    nodes[n], factors[0, n] = start + m, a * b * c * d
                    factors[1, n], factors[2, n] = rates[0, i] * b * c * d, a * rates[1, j] * c * d
                    factors[3, n], factors[4, n] = a * b * rates[2, k] * d, a * b * c * rates[3, m]
                    n += 1
    return nodes, factors
