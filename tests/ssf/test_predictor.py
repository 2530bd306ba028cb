import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from astropy import constants, units
from astropy.modeling.models import BlackBody
from astropy.table import Column
from dust_extinction.parameter_averages import CCM89
from hypothesis import given
from hypothesis import strategies as st
from support.mastar import MASTAR
from support.toy_library import METAL_LINE, surface_flux

from starloom import StarloomError, load_ssf
from starloom.spectral.lattice import air_to_vacuum
from starloom.spectral.lsf import moved, smooth
from starloom.ssf.predictor import FarFromTrainingWarning
from starloom.ssf.training.stars import normalised
from starloom.store.verified import open_store, write_store

SUN = {"teff": 5777, "logg": 4.44, "feh": 0.0}


@pytest.mark.parametrize(
    ("name", "labels", "logg"),
    [
        ("N", SUN, 4.44),
        ("gM", {"teff": 3650, "feh": -0.3}, 1.4),
        ("dM", {"teff": 3500, "feh": -0.3}, 4.8),
        ("B", {"teff": 15000, "abs_g": -1}, 3.8),
    ],
)
def test_each_model_predicts_the_truth(sky, name, labels, logg):
    flux = load_ssf(name, sky.root).predict(**labels)
    truth = surface_flux(labels["teff"], logg, labels.get("feh", 0), flux["wavelength"].to_numpy())
    assert flux.dims == ("wavelength",)
    assert flux.to_numpy() == pytest.approx(normalised(truth), rel=0.04)
    assert flux.attrs["normalisation"].startswith("mean of 1 over 3622-")


def test_labels_broadcast_and_rows_do_not_depend_on_each_other(ssf):
    teff = np.linspace(3400, 8990, 300)
    flux = ssf.predict(teff=teff[:, None], logg=4.2, feh=[-0.2, 0])
    assert flux.shape == (300, 2, len(ssf.wavelength))
    for row in (0, 15, 190, 299):
        alone = ssf.predict(teff=teff[row], logg=4.2, feh=0)
        np.testing.assert_allclose(flux[row, 1], alone, rtol=1e-5)
    assert ssf.predict(teff=[], logg=4, feh=0).shape == (0, len(ssf.wavelength))


def test_xarray_labels_broadcast_by_name(ssf):
    teff, logg = xr.DataArray([5000, 6000], dims="t"), xr.DataArray([4.0, 4.5], dims="g")
    flux = ssf.predict(teff=teff, logg=logg, feh=0)
    np.testing.assert_allclose(flux[0, 1], ssf.predict(teff=5000, logg=4.5, feh=0), rtol=1e-5)


@pytest.mark.parametrize(
    "given",
    [
        {"logg": 2.44 * units.dex(units.m / units.s**2)},
        {"logg": 4.44 * units.dex, "feh": 0 * units.dex},
        {"av": 500 * units.mmag},
        {"teff": 5.777 * units.kK},
        {"luminosity": Column([1.0], unit="dex(solLum)")},
    ],
)
def test_astropy_units_are_converted(ssf, given):
    plain = SUN | {"av": 0.5, "luminosity": 10}
    np.testing.assert_allclose(ssf.predict(**plain | given).squeeze(), ssf.predict(**plain), 1e-6)


def test_young_a_dwarfs_leave_no_hole_in_the_main_sequence(ssf):
    teff = np.arange(8500, 10000, 50)
    assert ssf.predict(teff=teff, logg=4.3, feh=0, luminosity=15)["covered"].all()


@pytest.mark.parametrize("teff", [3700, 4000, 4040, 8700, 8850, 9000])
def test_no_step_where_models_meet(ssf, teff):
    sides = [[teff - 0.01], [teff + 0.01]]
    below, above = ssf.predict(teff=sides, logg=4.1, feh=np.linspace(-0.9, 0, 19))
    np.testing.assert_allclose(below, above, rtol=3e-4)


@pytest.mark.parametrize(
    ("teff", "logg", "luminosity"),
    [(3300, 4.9, 0.01), (3800, 1, 900), (8850, 4, 25), (2e4, 4, 3e3)],
)
def test_physical_units_are_those_of_the_black_body(ssf, teff, logg, luminosity):
    flux = ssf.predict(teff=teff, logg=logg, feh=0, luminosity=luminosity * units.solLum)
    flux = flux.sel(wavelength=slice(5600, 6000))
    intensity = BlackBody(teff * units.K)(flux.wavelength.data * units.AA)
    surface = np.pi * units.sr * intensity * constants.c / (flux.wavelength.data * units.AA) ** 2
    expected = surface * luminosity * constants.L_sun / (constants.sigma_sb * (teff * units.K) ** 4)
    assert float(flux.mean()) == pytest.approx(expected.to_value(flux.units).mean(), rel=0.015)


def test_magnitudes(sky, ssf):
    """The toy Sun is a black body, a little fainter in V than the real one's 4.81."""
    found = ssf.magnitudes(["B", "V"], **SUN, luminosity=[1, 100])
    assert found.sel(filter="V").to_numpy() == pytest.approx([4.87, -0.13], abs=0.05)
    colour = ssf.magnitudes(["V", "B"], **SUN)
    assert colour.to_numpy() == pytest.approx([0, float(found[0, 0] - found[0, 1])], abs=1e-4)
    with pytest.raises(StarloomError, match="does not cover the filter sdss2010-i"):
        load_ssf("N", sky.root).magnitudes("sdss2010-i", **SUN, luminosity=1)


@given(st.floats(-0.5, 5))
def test_reddening_is_cardelli_s(ssf, av):
    expected = CCM89(Rv=3.1).extinguish(ssf.wavelength * units.AA, Av=av)
    np.testing.assert_allclose(ssf.predict(**SUN, av=av) / ssf.predict(**SUN), expected, rtol=1e-5)


def test_lower_resolution_adds_in_quadrature(ssf):
    extra = np.sqrt(MASTAR.sigma_of(1000) ** 2 - 1)
    expected = smooth(ssf.predict(**SUN).to_numpy(), extra)
    np.testing.assert_allclose(ssf.predict(**SUN, resolving_power=1000), expected, rtol=1e-5)


def test_other_wavelengths_in_air(ssf):
    grid = np.arange(4480, 4520, 0.25)
    flux = ssf.predict(**SUN, wavelength=grid, air=True)
    depth = np.maximum(0.9 * flux.max().item() - flux.to_numpy(), 0)
    assert air_to_vacuum(depth @ grid / depth.sum()) == pytest.approx(METAL_LINE, abs=0.1)
    own = ssf.predict(**SUN, air=True)["wavelength"]
    assert air_to_vacuum(own.to_numpy()) == pytest.approx(ssf.wavelength)
    assert "air" in own.attrs["long_name"]


def test_a_pixel_beside_a_gap_does_not_span_it(ssf):
    blue, red = np.arange(4480, 4501.0), np.arange(6200, 6260, 2.0)
    apart = np.hstack([ssf.predict(**SUN, wavelength=grid) for grid in (blue, red)])
    np.testing.assert_allclose(ssf.predict(**SUN, wavelength=np.r_[blue, red]), apart, rtol=1e-4)


def test_the_uncertainty_is_the_noise_that_was_put_in(ssf):
    options = SUN | {"luminosity": 1, "av": 1}
    share = ssf.uncertainty(**options) / ssf.predict(**options)
    assert float(share.median()) == pytest.approx(0.0105, rel=0.2)


def test_labels_far_from_every_star_are_reported(ssf):
    labels = {"teff": [5777, 8000], "logg": [4.44, 0.5], "feh": 0}
    with pytest.warns(FarFromTrainingWarning, match="teff=8000.*index 1") as caught:
        flux = ssf.predict(**labels)
    assert caught[0].filename == __file__
    assert flux["covered"].to_numpy().tolist() == [True, False]
    assert np.isfinite(flux).all()
    with pytest.raises(StarloomError, match="far from every training star"):
        ssf.predict(**labels, uncovered="error")


@given(st.floats(), st.floats(), st.floats(), st.floats(-10, 1e7).filter(lambda x: abs(x) > 1e-9))
def test_any_row_is_a_spectrum_or_nan(ssf, teff, logg, feh, luminosity):
    labels = {"teff": [5777, teff, 1e4], "logg": [4.44, logg, 4], "feh": [0, feh, 0]}
    flux = ssf.predict(**labels, luminosity=[1, 1, luminosity], uncovered="nan")
    assert flux["covered"][0]
    assert (np.isfinite(flux) == flux["covered"]).all()


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("N", SUN | {"teff": 8800}, "teff=8800.* SSF-N covers teff 3700 to 8700 K"),
        ("N", SUN | {"feh": np.nan}, "feh=nan is out of range"),
        (None, SUN | {"teff": 3.76}, "The SSF covers teff 1000 to"),
        (None, SUN | {"feh": -9.99}, "feh=-9.99 is out of range"),
        (None, SUN | {"alpha": 0.9}, "alpha must be -0.1 to 0.6"),
        ("N", SUN | {"alpha": np.nan}, "alpha=nan is out of range"),
        (None, SUN | {"fwhm": 2.5}, r"FWHM of 2.50 Å\) is above the model's"),
        (None, SUN | {"fwhm": [9, 9, 9]}, "a value for each of the 4,563 pixels"),
        (None, SUN | {"fwhm": -9}, "fwhm must be positive"),
        (None, SUN | {"fwhm": 1e9}, "resolving power below 10"),
        (None, SUN | {"fwhm": 9, "resolving_power": 500}, "not both"),
        (None, SUN | {"teff": np.full((10**6, 1), 5e3), "feh": np.zeros(10**6)}, "pass the limit"),
        ("B", {"teff": 12000, "abs_g": 2}, "abs_g -5.2 to 1.5"),
        ("N", SUN | {"av": -999}, "av must be -5 to 30"),
        ("N", SUN | {"luminosity": 3.8e33}, "luminosity must be 1e-09 to 1e.12"),
        ("N", SUN | {"luminosity": 1 * units.dex}, "luminosity must be numbers"),
        ("N", SUN | {"resolving_power": [500, 600]}, "must be one number"),
        ("dM", SUN, "SSF-dM takes teff, feh; it was given teff, logg, feh"),
        ("N", {"teff": 5777}, "takes teff, logg, feh"),
        ("N", SUN | {"teff": [5e3, 6e3], "feh": [0, 0, 0]}, "do not broadcast"),
        ("N", SUN | {"teff": "hot"}, "teff must be numbers"),
        ("N", SUN | {"teff": np.full(10**6, 5e3)}, "pass the limit"),
        ("N", SUN | {"resolving_power": 5000}, "above the model's, which falls to 1844"),
        ("N", SUN | {"wavelength": [400, 500]}, "reach past the model's"),
        ("N", SUN | {"wavelength": [5000, 4000]}, "ascending"),
        ("N", SUN | {"Teff": 5000}, "no keyword 'Teff'. Did you mean 'teff'"),
        (None, SUN | {"colour": 1}, "no keyword 'colour'. They are abs_g, air"),
        (None, SUN | {"distance": 10}, "needs a luminosity"),
        (None, SUN | {"distance": -1, "luminosity": 1}, "distance must be"),
        (None, SUN | {"vsini": -1}, "vsini must be 0 to 1000"),
        ("K", SUN, "They are N, gM, dM, B"),
    ],
)
def test_bad_requests_say_why(sky, name, keywords, message):
    with pytest.raises(StarloomError, match=message):
        load_ssf(name, sky.root).predict(**keywords)


def test_an_artifact_stands_alone_and_needs_no_heavy_library(sky, tmp_path):
    shutil.copytree(sky.product("ssf"), tmp_path / "data/products/ssf")
    script = (
        "import sys, starloom; starloom.load_ssf().predict(teff=5777, logg=4.4, feh=0); "
        "print(sorted({'dvc', 'numba', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip() == b"[]"


def test_a_release_of_format_1_opens_by_name_only(sky, tmp_path, monkeypatch):
    for name in ("N", "gM", "dM", "B"):
        store = open_store(sky.product(f"ssf/{name}.zarr"), "ssf").load()
        with monkeypatch.context() as old:
            old.setattr("starloom.store.verified.FORMAT_VERSION", 1)
            write_store(store, tmp_path / f"data/products/ssf/{name}.zarr", "ssf")
    normal = load_ssf("N", tmp_path)
    assert np.array_equal(normal.predict(**SUN), load_ssf("N", sky.root).predict(**SUN))
    with pytest.raises(StarloomError, match=r"no whole model.*Name one of N, gM, dM, B"):
        load_ssf(repo=tmp_path)
    with pytest.raises(StarloomError, match="no whole model, which alpha needs"):
        normal.predict(**SUN, alpha=0.2)


def test_a_luminosity_stands_in_for_the_magnitude_of_a_b_star(sky, ssf):
    hot, star = load_ssf("B", sky.root), {"teff": 15000, "luminosity": 800}
    abs_g = ssf.magnitudes("G", **star, logg=4, feh=0).item()
    np.testing.assert_allclose(hot.predict(**star), hot.predict(**star, abs_g=abs_g), rtol=1e-3)
    flux = hot.predict(teff=[15000, 15000, -1], luminosity=[800, 1e-3, 800], uncovered="nan")
    assert flux["covered"].to_numpy().tolist() == [True, False, False]


def test_flux_and_magnitudes_fall_with_the_square_of_the_distance(ssf):
    star, distance = SUN | {"luminosity": 2, "av": 0.3}, [10, 500] * units.pc
    flux = ssf.predict(**star, distance=distance.to("kpc"))
    sphere = 4 * np.pi * distance.to_value("cm")[:, None] ** 2
    np.testing.assert_allclose(flux, ssf.predict(**star).values / sphere, rtol=1e-5)
    assert units.Unit(flux.attrs["units"]) == units.erg / units.s / units.cm**2 / units.AA
    modulus = ssf.magnitudes("V", **star, distance=distance) - ssf.magnitudes("V", **star).item()
    assert modulus.values.ravel() == pytest.approx([0, 5 * np.log10(50)], abs=1e-5)


@given(st.floats(-2000, 2000), st.floats(0, 600))
def test_a_moving_line_has_the_centre_and_the_variance_of_a_rotating_disc(rv, vsini):
    speed, pixel = 69, np.arange(-200, 201)
    line = 1 - moved(1 - 0.5 * np.exp(-0.125 * pixel[None] ** 2), [rv / speed], [vsini / speed])[0]
    centre = np.average(pixel, weights=line)
    assert (line.sum(), centre) == pytest.approx((np.sqrt(2 * np.pi), rv / speed), abs=1e-3)
    # Gray's profile, at a limb darkening of 0.6, has a variance of 0.225 (v sin i)².
    variance = np.average((pixel - centre) ** 2, weights=line)
    assert variance == pytest.approx(4 + 0.225 * (vsini / speed) ** 2, abs=0.01)


def test_a_velocity_stretches_the_wavelengths(ssf):
    grid = np.arange(4500, 6000, 2.0)
    moving = ssf.predict(**SUN, rv=[0, 250], wavelength=grid * (1 + 250 / 299_792.458))
    still = ssf.predict(**SUN, wavelength=grid)
    np.testing.assert_allclose(moving[1], still, rtol=2e-3)
    assert np.abs(moving[0].values / still.values - 1).max() > 0.01


def test_pixels_past_the_ends_are_nan(ssf):
    grid = np.arange(3600, 10400, 0.8)
    with pytest.warns(UserWarning, match="reach past the model's.* pixels are NaN"):
        flux = ssf.predict(**SUN, wavelength=grid, resolving_power=1000)
    inside = np.abs(np.log10(grid) - 3.787) < 0.22815  # the lattice's 4,563 pixels
    assert (np.isfinite(flux) == inside).all() and not flux["in_library"][~inside].any()
    alone = ssf.predict(**SUN, wavelength=grid[inside], resolving_power=1000)
    np.testing.assert_allclose(flux[inside], alone, rtol=1e-5)
