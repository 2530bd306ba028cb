import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from starloom.params.ssf import Comparison
from starloom.ssf.training.ratios import flux_ratios

WAVELENGTH = np.arange(3800, 7400, 10.0)


@given(st.floats(1e-10, 1e10))
def test_equation_3_in_any_flux_units(scale):
    counted = (WAVELENGTH >= 5500) & (WAVELENGTH <= 7000)
    predicted = np.where(counted, np.linspace(0.92, 1.12, 101)[:, None], 1.0)
    predicted[:, np.abs(WAVELENGTH - 6564.6) < 10] = 50
    observed, good = np.full_like(predicted, scale), np.ones(predicted.shape, bool)
    ratios = flux_ratios(
        WAVELENGTH, predicted, observed, good, Comparison(wavelengths=(5500, 7000))
    )
    spread = 100 * 0.07 / 1.02
    expected = {"stars": 101, "df_15_50": spread, "df_50_85": spread, "bias": 2, "abs_bias": 2}
    expected["mean_error"] = 100 * np.abs(np.linspace(-0.08, 0.12, 101)).mean()
    assert ratios.figures == pytest.approx(expected)


def test_masked_pixels_and_stars_without_the_window_stay_out():
    good = np.ones((5, len(WAVELENGTH)), bool)
    good[0, WAVELENGTH < 5100] = good[1, WAVELENGTH > 6000] = False
    ratios = flux_ratios(WAVELENGTH, good * 1.0, np.where(good, 1, 7.0), good, Comparison())
    assert (ratios.figures["stars"], ratios.loss) == (4, 0)


def test_pixels_that_noise_takes_below_zero_stay_out():
    observed = np.ones((5, len(WAVELENGTH)))
    observed[:2, 50:60] = -0.01
    ratios = flux_ratios(WAVELENGTH, np.ones_like(observed), observed, observed < 9, Comparison())
    assert (ratios.figures["stars"], ratios.loss) == (5, 0)
