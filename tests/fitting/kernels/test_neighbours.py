import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from starloom.fitting.kernels import neighbours

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(0, 80), st.integers(1, 30))
def test_the_nearest_are_the_least_finite_distances(seed, size, count):
    rng = np.random.default_rng(seed)
    distances = np.where(rng.random(size) < 0.3, np.inf, rng.random(size))
    expected = np.sort(distances[np.isfinite(distances)])[:count]
    np.testing.assert_array_equal(distances[neighbours.nearest(distances, count)], expected)


def test_a_wild_sample_does_not_swell_the_covariance():
    truth = np.array([[4, 1.2], [1.2, 1]])
    samples = np.random.default_rng(0).multivariate_normal([0, 0], truth, 3000)
    samples[0] = 1e4
    covariance, scatter = neighbours.robust_covariance(samples)
    np.testing.assert_allclose(covariance, truth, rtol=0.1)
    np.testing.assert_allclose(scatter, [2, 1], rtol=0.07)


@given(seeds, st.integers(1, 7), st.integers(-30, 150), st.integers(-30, 150))
def test_moves_are_products_on_the_pixels_that_both_have(seed, lines, first, second):
    rng = np.random.default_rng(seed)
    gain, unit = rng.normal(size=(lines, 100)).astype("f4"), rng.random(8)
    steps, stars = rng.integers(-127, 128, (8, 160), "i1"), np.array([5, 0, 3])
    pixels = np.r_[first : first + 40, second : second + 60]
    residuals = steps.take(pixels, axis=1, mode="clip") * ((pixels >= 10) & (pixels < 160))
    layout = np.array([0, 40, 100]), np.array([first, second])
    found = neighbours.moves(gain, *layout, steps, unit, stars, np.array([10, 160]))
    np.testing.assert_allclose(found, (residuals * unit[:, None])[stars] @ gain.T, atol=0.01)
