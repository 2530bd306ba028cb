import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from starloom.fitting.descent import Problem
from starloom.fitting.kernels.step import gram, inverse_curvature

BOX = np.array([[-0.5] * 6, [0.5] * 6])


class Squares:
    """A term whose residuals are the model itself."""

    def residuals(self, state, model):
        return model


def solve(design, data, bounds):
    def model(state):
        return np.array([design @ state - data, *design.T], np.float32)

    return Problem(model, {"squares": Squares()}, bounds, np.ones(6)).descend(bounds.mean(axis=0))


@given(st.integers(0, 2**32 - 1))
def test_a_bounded_minimum_is_scipys(seed):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(30, 6))
    data = design @ rng.normal(0, 0.6, 6) + rng.normal(size=30)
    found = solve(design, data, BOX)
    assert ((BOX[0] <= found.state) & (found.state <= BOX[1])).all()
    assert found.chi2.value <= 2 * lsq_linear(design, data, BOX).cost * (1 + 1e-4)


def test_equal_bounds_hold_a_number():
    bounds = BOX.copy()
    bounds[:, 4] = 0.2
    found = solve(np.eye(6), np.full(6, -0.1), bounds)
    np.testing.assert_allclose(found.state, [-0.1, -0.1, -0.1, -0.1, 0.2, -0.1], atol=1e-3)


@given(st.integers(0, 2**32 - 1), st.integers(1, 12))
def test_a_span_acts_as_a_prior_of_that_width(seed, size):
    rng = np.random.default_rng(seed)
    root, span = rng.normal(size=(size, size + 2)), rng.uniform(0.1, 5, size)
    expected = np.linalg.inv(root @ root.T / 3 + np.diag(span**-2))
    np.testing.assert_allclose(inverse_curvature(root @ root.T, 3.0, span), expected, atol=1e-9)


@given(st.integers(0, 2**32 - 1), st.integers(1, 14), st.integers(1, 300))
def test_gram_is_the_matrix_product(seed, lines, size):
    vectors = np.random.default_rng(seed).normal(size=(lines, size)).astype("f4")
    np.testing.assert_allclose(gram(vectors), vectors @ vectors.T, atol=1e-3)
