import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from starloom.fitting.kernels import algebra

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 14), st.integers(1, 200))
def test_the_weighted_gram_of_overlapping_vectors(seed, count, size):
    rng = np.random.default_rng(seed)
    values, weight = rng.normal(size=size + 50).astype("f4"), rng.random(size, "f4")
    starts = rng.integers(0, 51, count)
    vectors = values[starts[:, None] + np.arange(size)]
    found = algebra.weighted_gram(values, starts, weight)
    np.testing.assert_allclose(found, vectors * weight @ vectors.T, atol=1e-3)


@given(seeds, st.integers(1, 11), st.integers(0, 100))
def test_combine_is_a_product_with_chosen_lines(seed, count, size):
    rng = np.random.default_rng(seed)
    factors, table = rng.normal(size=(3, count)), rng.normal(size=(9, size)).astype("f4")
    chosen = rng.integers(0, 9, count)
    found = algebra.combine(factors, table, chosen)
    np.testing.assert_allclose(found, factors @ table[chosen], atol=1e-4)


@given(seeds, st.integers(1, 12))
def test_the_inverses_are_numpys(seed, size):
    rng = np.random.default_rng(seed)
    root, span = rng.normal(size=(size, size + 2)), rng.uniform(0.1, 5, size)
    matrix = root @ root.T
    expected = np.linalg.inv(matrix / 3 + np.diag(span**-2))
    np.testing.assert_allclose(algebra.inverse_curvature(matrix, 3.0, span), expected, atol=1e-9)
    expected = np.linalg.inv(np.linalg.cholesky(matrix))
    np.testing.assert_allclose(algebra.inverse_root(matrix), expected, atol=1e-7)


@given(seeds, st.integers(1, 7))
def test_the_positive_part_is_that_of_numpys_eigenvalues(seed, size):
    rng = np.random.default_rng(seed)
    matrix, scale = rng.normal(size=(size, size)), 10 ** rng.uniform(-3, 3, size)
    values, axes = np.linalg.eigh(matrix + matrix.T)
    units = np.outer(scale, scale)
    found = algebra.positive_part((matrix + matrix.T) * units, units) / units
    np.testing.assert_allclose(found, axes * values.clip(0) @ axes.T, atol=1e-5)
