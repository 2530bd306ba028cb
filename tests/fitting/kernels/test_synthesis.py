import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from starloom.fitting.grid import Band, Widths
from starloom.fitting.kernels import synthesis
from starloom.fitting.kernels.synthesis import BLOCK, TAPS

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 20), st.integers(1, 12), st.integers(0, 200), st.integers(-2, 6))
def test_a_band_is_a_matrix_product_at_each_pixels_width(seed, rank, lines, first, first_block):
    rng = np.random.default_rng(seed)
    planes, pixels, size = np.array([1.0, 1.5, 2.5, 4.0]), range(first, first + 150), 4 * BLOCK
    slope = rng.normal(size=(rank, len(pixels)))
    band = Band(len(planes), rank, pixels, lambda k: planes[k] * slope)  # any plane is exact
    sigma = np.linspace(*rng.uniform(1, 4, 2), size, dtype="f4")
    below, fraction, *ends = synthesis.choose_planes(
        sigma**2 - 0.5, np.ones_like(sigma), 0.5, planes
    )
    mix, out = rng.normal(size=(lines, rank)).astype("f4"), np.zeros((lines, size), "f4")
    widths = Widths(first_block, below, fraction, set(range(*ends)))
    band.add_to(out, np.arange(lines)[::-1].copy(), mix[::-1].copy(), widths)
    everywhere = np.zeros((lines, 12 * BLOCK))
    everywhere[:, 2 * BLOCK + first :][:, : len(pixels)] = mix @ slope
    expected = everywhere[:, (2 + first_block) * BLOCK :][:, :size] * sigma
    np.testing.assert_allclose(out, expected, atol=3e-4 * np.abs(mix @ slope).max() * 4)


def line(x, variance=1.5):
    return np.exp(-((x - 50) ** 2) / (2 * variance)) / variance**0.5


@given(st.floats(10, 30))
def test_a_shifted_line_is_the_line_at_its_new_place(start):
    out, spectrum = np.empty((1, 60), "f4"), line(np.arange(100))[None].astype("f4")
    synthesis.shifted(out, 0, 60, spectrum, np.arange(1), start, 0.0)
    np.testing.assert_allclose(out[0], line(np.arange(60) + start), atol=1e-3)


def test_line_derivatives_match_a_gaussians():
    x = np.arange(100.0)
    by_shift, by_variance = np.empty((2, 100), "f4")
    synthesis.line_derivatives(line(x, 4).astype("f4"), np.ones(100, "f4"), by_shift, by_variance)
    np.testing.assert_allclose(by_shift, (x - 50) / 4 * line(x, 4), atol=1e-3)
    np.testing.assert_allclose(by_variance, (line(x, 4.01) - line(x, 3.99)) / 0.02, atol=3e-4)


@given(st.floats(0.3, 20))
def test_rotation_is_the_sum_over_a_limb_darkened_disc(vsini):
    x, y = np.meshgrid(*[np.linspace(-1, 1, 201)] * 2)
    mu = np.sqrt(np.clip(1 - x**2 - y**2, 0, 1))
    light = ((0.4 + 0.6 * mu) * (mu > 0)).sum(axis=0)
    pixels = np.arange(-50, 150)
    expected = light @ line(pixels - vsini * x[0][:, None], 4) / light.sum()
    taps = synthesis.doppler_taps(0.0, vsini, TAPS + 20)
    found = np.convolve(line(pixels, 4), taps[:-1], "same")
    np.testing.assert_allclose(found, expected, atol=0.01 * expected.max())
