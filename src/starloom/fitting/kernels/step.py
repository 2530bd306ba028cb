"""One step of the descent, and the small sums around it."""

import numpy as np

from starloom.fitting.kernels.jit import kernel
from starloom.schema import Array


@kernel
def propose(
    chi2: Array, state: Array, bounds: Array, longest_steps: Array, damping: float
) -> tuple[Array, float]:
    """The damped Gauss–Newton step that stays within bounds, and the gain that it promises.

    ``chi2`` is the matrix of a ``descent.Chi2``.
    """
    size = len(state)
    step, held = np.zeros(size), np.zeros(size, np.bool_)
    for i in range(size):
        outward = (state[i] <= bounds[0, i] and chi2[0, i + 1] >= 0) or (
            state[i] >= bounds[1, i] and chi2[0, i + 1] <= 0
        )
        held[i] = outward or not chi2[i + 1, i + 1] > 0
    system, wanted = np.zeros((size, size)), np.zeros(size)
    ridge = 1e-6 * chi2[0, 0]
    for _ in range(30):
        for i in range(size):
            for j in range(size):
                system[i, j] = 0 if held[i] else chi2[i + 1, j + 1]
            system[i, i] = (
                1 if held[i] else system[i, i] * (1 + damping) + ridge / longest_steps[i] ** 2
            )
            wanted[i] = step[i] if held[i] else -chi2[0, i + 1]
        step[:] = np.linalg.solve(system, wanted)
        first, room, longest = -1, 1.0, 0.0
        for i in range(size):
            longest = max(longest, abs(step[i]) / longest_steps[i])
            limit = bounds[1 if step[i] > 0 else 0, i] - state[i]
            if not held[i] and abs(limit) < room * abs(step[i]):
                first, room = i, abs(limit / step[i])
        if longest * room > 1:
            ridge = max(ridge * 4, 1e-3 * chi2[0, 0])
        elif first >= 0:
            step[first] *= room
            held[first] = True
        else:
            break
    target, gain = np.empty(size), 0.0
    for i in range(size):
        target[i] = min(max(state[i] + step[i], bounds[0, i]), bounds[1, i])
        for side in range(2):
            if abs(target[i] - bounds[side, i]) < 1e-12:
                target[i] = bounds[side, i]
        gain -= 2 * chi2[0, i + 1] * step[i]
        for j in range(size):
            gain -= step[i] * chi2[i + 1, j + 1] * step[j]
    return target, gain


@kernel
def with_secant(chi2: Array, other: Array, step: Array) -> Array:
    """``chi2``, with the curvature that the gradient of ``other``, a ``step`` away, shows.

    Gauss–Newton neglects the residuals' own curvature, and so zigzags or creeps where the models
    miss the data. This is one BFGS update of its matrix (Fletcher & Xu 1987).
    """
    size, out = len(step), np.empty(chi2.shape)
    expected, found = np.zeros(size + 1), np.zeros(size + 1)
    along_expected = along_found = 0.0
    for i in range(size):
        for j in range(size):
            expected[i + 1] += chi2[i + 1, j + 1] * step[j]
        found[i + 1] = other[0, i + 1] - chi2[0, i + 1]
        along_expected += expected[i + 1] * step[i]
        along_found += found[i + 1] * step[i]
    for i in range(size + 1):
        for j in range(size + 1):
            out[i, j] = chi2[i, j]
            if along_found > 0.2 * along_expected > 0:
                out[i, j] += found[i] * found[j] / along_found
                out[i, j] -= expected[i] * expected[j] / along_expected
    return out


@kernel
def gram(vectors: Array) -> Array:
    """The dot product of every pair of a few long vectors, for which ``@`` is slower."""
    last = len(vectors) - 1
    out = np.empty((last + 1, last + 1))
    for i in range(0, last + 1, 3):
        for j in range(i, last + 1, 3):
            # Three with three at a time, so that each value that is read serves three products.
            rows = (i, min(i + 1, last), min(i + 2, last))
            columns = (j, min(j + 1, last), min(j + 2, last))
            ap = aq = ar = bp = bq = br = cp = cq = cr = np.float32(0)
            for n in range(vectors.shape[1]):
                a, b, c = vectors[rows[0], n], vectors[rows[1], n], vectors[rows[2], n]
                p, q, r = vectors[columns[0], n], vectors[columns[1], n], vectors[columns[2], n]
                ap, aq, ar = ap + a * p, aq + a * q, ar + a * r
                bp, bq, br = bp + b * p, bq + b * q, br + b * r
                cp, cq, cr = cp + c * p, cq + c * q, cr + c * r
            for k, total in enumerate((ap, aq, ar, bp, bq, br, cp, cq, cr)):
                out[rows[k // 3], columns[k % 3]] = out[columns[k % 3], rows[k // 3]] = total
    return out


@kernel
def inverse_curvature(normal_matrix: Array, one_sigma: float, span: Array) -> Array:
    """The covariance of parameters, where χ² rises by ``one_sigma`` at one standard deviation.

    No variance exceeds the square of the ``span`` that its parameter may move in.
    """
    scaled = np.eye(len(span))
    for i, j in np.ndindex(scaled.shape):
        scaled[i, j] += normal_matrix[i, j] * span[i] * span[j] / one_sigma
    inverse = np.linalg.inv(scaled)
    for i, j in np.ndindex(scaled.shape):
        scaled[i, j] = inverse[i, j] * span[i] * span[j]
    return scaled


@kernel
def prior_residuals(state: Array, widths: Array, heavy_tails: Array, scales: Array) -> Array:
    """The linearised residuals of priors about 0, times ``scales``.

    Each is a Gaussian or, with ``heavy_tails``, a Cauchy distribution of the same curvature at 0.
    """
    out = np.zeros((1 + len(state), len(state)), np.float32)
    for i in range(len(state)):
        pull = state[i] / widths[i]
        spread = 0.5 * pull * pull + 1e-9
        kept = (np.log1p(spread) / spread) ** 0.5 if heavy_tails[i] else 1.0
        slope = 1 / (kept * (1 + spread)) if heavy_tails[i] else 1.0
        out[0, i], out[1 + i, i] = scales[i] * pull * kept, scales[i] * slope / widths[i]
    return out
