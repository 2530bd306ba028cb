"""The models that come with starloom, against what is known of real stars."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from starloom import fit, load_ssf, make_spectra
from starloom.ssf.models import read_model_file, restored, stored
from starloom.ssf.whole import WholeModel

pytestmark = pytest.mark.filterwarnings("ignore:.*far from every training star")

DWARFS = {
    "B5": (15700, 4.05, -1.34),
    "A0": (9700, 4.1, -0.21),
    "G2": (5770, 4.43, -0.085),
    "K5": (4440, 4.6, -0.63),
    "M0": (3850, 4.67, -1.15),
    "M2": (3560, 4.79, -1.62),
    "M3": (3430, 4.88, -1.93),
    "M4": (3210, 4.94, -2.51),
}
"""Teff, log g and BC_V, from Mamajek's update of Pecaut & Mamajek 2013."""


@settings(max_examples=150)
@given(st.floats(3.35, 4.8), st.floats(-1, 6.5), st.floats(-4.5, 0.8), st.floats(-0.3, 0.55))
@example(np.log10(8990), 2, 0, 0)
@example(np.log10(4200), 4, -0.6, 0)
@example(np.log10(40000), 3, 0.5, 0.5)
def test_a_small_step_in_any_label_is_a_small_step_in_flux(shipped, log_teff, logg, feh, alpha):
    steps = np.r_[np.zeros((1, 4)), np.diag([5e-4, 0.005, 0.005, 0.005])]
    log_teff, logg, feh, alpha = (steps + np.array([log_teff, logg, feh, alpha])).T
    stars = {"teff": 10**log_teff, "logg": logg, "feh": feh, "alpha": alpha, "luminosity": 1e4}
    for found in (shipped.predict(**stars), shipped.uncertainty(**stars)):
        change = np.abs(np.log(found.values[1:] / found.values[0]))
        assert change.max() < 0.1 and np.median(change) < 0.02


def test_no_seam_along_the_supergiants_or_the_main_sequence(shipped):
    """A seam would show as one step that is unlike the next."""
    teff = np.geomspace(2500, 45000, 1500)
    for logg in (2, 4.5):
        flux = shipped.predict(teff=teff, logg=logg, feh=0, luminosity=1e4).to_numpy()[:, ::7]
        assert np.abs(np.diff(np.log(flux), 2, axis=0)).max() < 0.03


@pytest.mark.parametrize("kind", DWARFS)
def test_dwarfs_are_as_bright_as_real_ones(shipped, kind):
    teff, logg, correction = DWARFS[kind]
    found = shipped.magnitudes("V", teff=teff, logg=logg, feh=0, luminosity=1)
    assert found.item() == pytest.approx(4.74 - correction, abs=0.15)
    if 3295 < teff < 4040:
        named = load_ssf("dM", shipped=True).magnitudes("V", teff=teff, feh=0, luminosity=1)
        assert named.item() == pytest.approx(4.74 - correction, abs=0.15)


def test_the_sun_in_every_listed_filter(shipped):
    """Willmer 2018 for UBVRI, and Casagrande & VandenBerg 2018 for Gaia."""
    sun = {"U": 5.61, "B": 5.44, "V": 4.81, "R": 4.43, "I": 4.10, "G": 4.67, "BP": 5.0, "RP": 4.18}
    found = shipped.magnitudes(list(sun), teff=5772, logg=4.44, feh=0, luminosity=1)
    assert found.to_numpy() == pytest.approx(list(sun.values()), abs=0.06)


def test_alpha_deepens_magnesium(shipped):
    flux = shipped.predict(teff=4500, logg=2, feh=-2, alpha=[0, 0.4])
    assert flux["covered"].all()
    poor, rich = flux.sel(wavelength=slice(5166, 5188)).mean("wavelength")
    assert rich < 0.99 * poor


def test_packing_keeps_the_spectra(sky, ssf, tmp_path):
    recipe = runpy.run_path(Path(__file__).parents[2] / "recipes" / "ship_ssf.py")
    recipe["write_shipped"](stored(ssf.model), tmp_path / "all.npz")
    packed, labels = (
        restored(WholeModel, *read_model_file(tmp_path / "all.npz")),
        np.array([[5e3, 3, -1]]),
    )
    found, expected = (m.shares(labels) for m in (packed, ssf.model))
    np.testing.assert_allclose(found, expected, rtol=3e-4)


def test_the_command_needs_no_project(tmp_path):
    command = [sys.executable, "-m", "starloom", "predict", "--teff=5777", "--logg=4.4", "--feh=0"]
    printed = subprocess.check_output([*command, "-osun.fits"], cwd=tmp_path, text=True)
    assert printed.endswith("Library: MILES. Grid: starter.\n")


@pytest.mark.slow
@pytest.mark.parametrize(("teff", "rv", "vsini"), [(5800, 30, 150), (6800, -120, 250)])
def test_the_fit_recovers_the_motion_of_a_mock(shipped, teff, rv, vsini):
    mock = shipped.predict(teff=teff, logg=4.2, feh=0, rv=rv, vsini=vsini)[100:3000]
    flux = mock.values * np.random.default_rng(0).normal(1, 0.005, mock.size)
    stated = {"fwhm": mock["fwhm"].values, "air": False, "frame": "barycentric"}
    row = fit(make_spectra(mock["wavelength"].values, flux, (200 / mock.values) ** 2, **stated))
    assert row["rv"].item() == pytest.approx(rv, abs=0.1 * 69)  # a tenth of a pixel
    assert row["vsini"].item() == pytest.approx(vsini, rel=0.1)
