import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from starloom.catalogue.posterior import Posterior
from starloom.catalogue.truncation import truncated


@given(st.floats(-12, 12), st.floats(0.1, 3), st.floats(0.2, 5))
def test_one_quantity_is_scipys_truncated_normal(centre, sigma, high):
    centre *= sigma
    found = truncated(np.array([centre]), np.array([[sigma**2]]), np.zeros(1), np.array([high]))
    expected = stats.truncnorm(-centre / sigma, (high - centre) / sigma, centre, sigma)
    assert found.mean[0] == pytest.approx(expected.mean(), abs=1e-4 * expected.std())
    assert found.variance[0] == pytest.approx(expected.var(), rel=1e-3)


@settings(max_examples=20)
@given(st.integers(0, 2**32 - 1))
def test_a_mixture_in_a_corner_has_the_moments_of_its_draws(seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(4, 6))
    covariance = np.corrcoef(np.c_[root, -root])
    limits = np.array([[0, 0, -3, -np.inf], [4, np.inf, 1, np.inf]])
    posterior = Posterior(rng.uniform(-0.5, 1.5, (2, 4)), np.array([0.6, 0.4]), covariance, limits)
    draws = posterior.sample(10_000, rng)
    draws = draws[(draws != limits[:, None]).all(axis=(0, 2))]
    mean, error = posterior.moments()
    np.testing.assert_allclose((mean - draws.mean(axis=0)) / error, 0, atol=0.08)
    np.testing.assert_allclose(error, draws.std(axis=0), rtol=0.08)


def test_a_quantity_without_an_error_keeps_its_value():
    limits = np.array([[0, -np.inf], [np.inf, np.inf]])
    found = truncated(np.array([0.0, 7.0]), np.diag([1.0, 0.0]), *limits)
    np.testing.assert_allclose(found.mean, [(2 / np.pi) ** 0.5, 7])
    np.testing.assert_allclose(found.variance, [1 - 2 / np.pi, 0], atol=1e-12)
    assert found.ln_mass == pytest.approx(np.log(0.5))
