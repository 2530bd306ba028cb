"""The random walk of the paper's chain."""

import numpy as np

from starloom.fitting.kernels.jit import kernel
from starloom.fitting.kernels.spline import cubic, find_span
from starloom.schema import Array

RANK = 16
"""The directions, among the model's coefficients, along which χ² is linearised."""


@kernel
def walk(
    table: Array,
    knots: Array,
    polynomials: Array,
    sizes: Array,
    offset: Array,
    centre: Array,
    proposal: Array,
    bounds: Array,
    limits: Array,
    acceptance: float,
    random: np.random.Generator,
) -> tuple[Array, Array, bool]:
    """The accepted points, their χ² above the centre's, and whether the cap on steps was met.

    χ² rises by z · (z + 2 offset), where z is the spline with this ``table``, (node, RANK).
    """
    burn_in, wanted, wanted_near, max_steps = limits
    points, values = np.empty((wanted, 4)), np.empty(wanted)
    # Four nodes of the last axis are always read, as a loop of fixed length is vectorised.
    flat = np.concatenate((table.ravel(), np.zeros(3 * RANK, np.float32)))
    weights, sums = np.zeros((4, 4), np.float32), np.empty(4 * RANK, np.float32)
    spans, here, there = sizes[1].copy(), centre.copy(), centre.copy()
    current, lowest, scale = 0.0, 0.0, 1.2
    grow, shrink = np.exp(0.02 * (1 - acceptance)), np.exp(-0.02 * acceptance)
    count = near = 0
    for step in range(max_steps):
        inside, corner = True, 0
        for other in range(4):
            length = scale * random.standard_normal()
            for axis in range(4):
                there[axis] = (there if other else here)[axis] + length * proposal[axis, other]
        for axis in range(4):
            inside &= bounds[0, axis] <= there[axis] <= bounds[1, axis]
            span = spans[axis] = find_span(knots, sizes, axis, there[axis], spans[axis])
            corner = corner * sizes[0, axis] + span - sizes[1, axis]
            for i in range(4):
                weights[axis, i] = cubic(
                    polynomials[axis, span, i], there[axis] - knots[axis, span]
                )
        if not inside:
            scale *= shrink
            continue

        for n in range(4 * RANK):
            sums[n] = 0
        for i in range(sizes[1, 0] + 1):
            for j in range(sizes[1, 1] + 1):
                for k in range(sizes[1, 2] + 1):
                    node = corner + ((i * sizes[0, 1] + j) * sizes[0, 2] + k) * sizes[0, 3]
                    weight = weights[0, i] * weights[1, j] * weights[2, k]
                    for n in range(4 * RANK):  # an unsigned index needs no check for a negative one
                        sums[n] += weight * flat[np.uint64(node * RANK + n)]
        chi2 = 0.0
        for n in range(RANK):
            z = np.float32(0)
            for m in range(4):
                z += weights[3, m] * sums[m * RANK + n]
            chi2 += z * (z + offset[n] + offset[n])

        # The step in ln Teff makes the prior flat in Teff itself, as the paper's is.
        if not chi2 - current - (there[0] - here[0]) < random.standard_exponential():
            scale *= shrink
            continue
        scale *= grow
        current, lowest = chi2, min(lowest, chi2)
        for axis in range(4):
            here[axis] = points[count, axis] = there[axis]
        if step >= burn_in:
            values[count] = chi2
            count += 1
            near += chi2 <= lowest + 1
            if count == wanted or near == wanted_near:
                return points[:count], values[:count], False
    return points[:count], values[:count], True
