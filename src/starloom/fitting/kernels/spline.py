"""Kernels that evaluate the grid's spline at one point, from its ``interpolation.Pieces``."""

import numpy as np

from starloom.fitting.kernels.jit import inlined, kernel
from starloom.schema import Array


@inlined
def cubic(polynomial: Array, x: float) -> float:
    """The value of a polynomial with four coefficients, the constant first."""
    return float(((polynomial[3] * x + polynomial[2]) * x + polynomial[1]) * x + polynomial[0])


@inlined
def find_span(knots: Array, sizes: Array, axis: int, x: float, span: int) -> int:
    """The knot interval that holds x, searched from ``span``."""
    while span > sizes[1, axis] and x < knots[axis, span]:
        span -= 1
    while span < sizes[0, axis] - 1 and x >= knots[axis, span + 1]:
        span += 1
    return span


@kernel
def spline_at(knots: Array, polynomials: Array, sizes: Array, table: Array, point: Array) -> Array:
    """(5, component): the spline with this ``table``, (node, component), and then its 4 slopes.

    Past the end of an axis it keeps its last value.
    """
    weights = np.empty((4, 4), np.float32)
    rates = np.empty((4, 4), np.float32)
    first = np.empty(4, np.int64)
    for axis in range(4):
        x = min(max(point[axis], knots[axis, 0]), knots[axis, sizes[0, axis]])
        span = find_span(knots, sizes, axis, x, sizes[1, axis])
        first[axis], inside, x = span - sizes[1, axis], x == point[axis], x - knots[axis, span]
        for i in range(4):
            own = polynomials[axis, span, i]
            weights[axis, i] = cubic(own, x)
            rates[axis, i] = inside * ((3 * own[3] * x + 2 * own[2]) * x + own[1])

    # The nodes along the last axis lie side by side, so it is summed over last.
    rank, flat = table.shape[1], table.reshape(-1)
    run = (sizes[1, 3] + 1) * rank
    sums = np.zeros((4, run), np.float32)
    for i in range(sizes[1, 0] + 1):
        for j in range(sizes[1, 1] + 1):
            for k in range(sizes[1, 2] + 1):
                node = ((first[0] + i) * sizes[0, 1] + first[1] + j) * sizes[0, 2] + first[2] + k
                values = flat[(node * sizes[0, 3] + first[3]) * rank :]
                a, b, c = weights[0, i], weights[1, j], weights[2, k]
                value, by_first = a * b * c, rates[0, i] * b * c
                by_second, by_third = a * rates[1, j] * c, a * b * rates[2, k]
                for n in range(run):
                    sums[0, n] += value * values[n]
                    sums[1, n] += by_first * values[n]
                    sums[2, n] += by_second * values[n]
                    sums[3, n] += by_third * values[n]
    out = np.zeros((5, rank), np.float32)
    for m in range(sizes[1, 3] + 1):
        for line in range(5):
            factor, values = weights[3, m] if line < 4 else rates[3, m], sums[line % 4, m * rank :]
            for n in range(rank):
                out[line, n] += factor * values[n]
    return out
