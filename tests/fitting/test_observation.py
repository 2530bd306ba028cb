"""Arms and orders, each with a continuum and a line width of its own."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.mastar import MASTAR
from support.synthetic import real_looking

import starloom
from starloom.schema import LABELS
from starloom.schema.catalogue import has_flag

STAR = [5400, 4.2, -0.35, 0.1]
WAVELENGTH = MASTAR.wavelength


@pytest.fixture(scope="module")
def whole():
    spectra = real_looking(STAR, snr=200, flux_calibration="relative")
    return spectra, starloom.fit(spectra)


def assert_same_star(found, expected, sigmas=0.5):
    assert found["valid"].item()
    for name in LABELS:
        assert abs(found[name] - expected[name]) < sigmas * expected[f"{name}_err_total"], name


@settings(max_examples=10)
@given(st.floats(4300, 8000), st.floats(-3, 3), st.floats(-2, 2))
def test_arms_with_their_own_calibrations_give_the_labels_of_the_whole(whole, join, decades, slope):
    """The red arm also fills a masked stretch of the blue one, where they overlap."""
    spectra, expected = whole
    red = (join < WAVELENGTH) | (join - 200 < WAVELENGTH) & (join - 100 > WAVELENGTH)
    response = np.where(red, 10**decades * (WAVELENGTH / join) ** slope, 1).astype("f4")
    arms = spectra.assign(flux=spectra["flux"] * response, ivar=spectra["ivar"] / response**2)
    arms["segment"] = arms["segment"] + red.astype("i2")
    assert_same_star(starloom.fit(arms), expected)


def test_echelle_orders_keep_their_blaze(whole):
    spectra, expected = whole
    order, place = np.divmod(np.arange(MASTAR.size), 90)
    blaze = (np.sinc((place - 45) / 120) ** 2).astype("f4")
    orders = spectra.assign(flux=spectra["flux"] * blaze, ivar=spectra["ivar"] / blaze**2)
    orders["segment"] = orders["segment"] + order.astype("i2")
    assert_same_star(starloom.fit(orders), expected, sigmas=1)


def test_each_arm_has_its_own_line_width(whole):
    spectra, expected = whole
    red = spectra["wavelength"] > 5200
    pixels = ["flux", "ivar", "lsf_sigma"]
    arms = spectra.assign(
        real_looking(STAR, snr=200, sigma=2.5)[pixels].where(red, spectra[pixels])
    )
    found = starloom.fit(arms.assign(segment=arms["segment"] + red.astype("i2")))
    assert_same_star(found, expected)
    assert found["chi2_hf"] < 1.5 * expected["chi2_hf"]


def test_a_short_range_is_fitted_and_has_larger_errors(whole):
    spectra, expected = whole
    found = starloom.fit(spectra.sel(wavelength=slice(8400, 8800)))
    assert found["valid"].item() and found["pixels"].item() < 210
    for name in LABELS[:3]:
        assert found[f"{name}_err_total"] > 1.2 * expected[f"{name}_err_total"]
        assert abs(found[name] - expected[name]) < 2 * found[f"{name}_err_total"]


def test_a_spectrum_within_a_telluric_band_is_too_short(whole):
    spectra, _ = whole
    found = starloom.fit(spectra.assign(ivar=spectra["ivar"] * (abs(WAVELENGTH - 7640) < 35)))
    assert has_flag(found["flags"].values, "too_short").all()
    assert "tellurics" in found["reason"].item()
