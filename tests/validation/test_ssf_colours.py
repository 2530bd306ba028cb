import shutil

import numpy as np
import pandas as pd
import pytest
from astropy import units
from dust_extinction.parameter_averages import CCM89
from speclite.filters import load_filter
from support.mastar import MASTAR
from support.toy_library import build, library, random_labels, surface_flux

from starloom.project import Project
from starloom.store.verified import open_store
from starloom.validation.ssf_colours import anchored_photometry, b_minus_v

LABELS = random_labels(20, (5000, 6500), (4, 4.8), (-0.6, 0.3), seed=9)


@pytest.fixture
def project(sky, tmp_path):
    shutil.copytree(sky.root, tmp_path, dirs_exist_ok=True)
    (tmp_path / "data/inputs/references").mkdir(parents=True)
    return Project(tmp_path)


def observed(labels, av, group):
    flux = surface_flux(*labels) * CCM89(Rv=3.1).extinguish(MASTAR.wavelength * units.AA, Av=av)
    curves = {band: load_filter(f"{group}-{band}") for band in "gri"}
    mags = {
        b: c.get_ab_magnitude(*c.pad_spectrum(flux, MASTAR.wavelength)) + 55
        for b, c in curves.items()
    }
    return pd.DataFrame(mags)


def check(project, name, table):
    table.to_csv(project.root / "data/inputs/references" / name, index=False)
    return anchored_photometry(project)


def test_stars_with_their_own_labels_and_dust(project):
    table = observed(LABELS, 1.0, "panstarrs").add_suffix("MeanPSFMag")
    table = table.assign(**dict(zip(("Teff", "log g", "[Fe/H]"), LABELS, strict=True)), Av=1.0)
    table["rMeanPSFMag"] += 0.05
    table.loc[0, "rMeanPSFMag"] = -999
    found = check(project, "stars.csv", table)["stars.csv: PS1"]["N"]
    assert (found["r"]["stars"], found["r"]["offset"]) == (19, pytest.approx(0.05, abs=0.003))
    assert found["r"]["scatter"] < 0.003
    assert "not_run" in found["i"]
    assert found["paper"]["stars"] == 484


def test_the_survey_s_stars_are_matched_by_name(project):
    stars = open_store(project.product("survey.zarr"), "spectra").isel(spectrum=slice(40))
    labels = [stars[f"known_{name}"].to_numpy() for name in ("teff", "logg", "feh")]
    table = observed(labels, 0.0, "sdss2010").assign(Star=stars["star_id"].to_numpy())
    found = check(project, "APASS dr9.csv", table)["APASS dr9.csv: APASS"]["N"]["r"]
    assert found["stars"] == (labels[0] <= 8700).sum()
    assert found["rms"] < 0.005


def test_checks_without_their_input_are_not_run(project):
    assert "not_run" in anchored_photometry(project)
    assert "not_run" in b_minus_v(project)
    found = check(project, "mags.csv", pd.DataFrame({"id": [1], "g": [12], "r": [11]}))
    assert "PS1 or APASS" in found["mags.csv: unknown system"]["not_run"]


def test_b_minus_v_is_that_of_the_held_out_prediction(tmp_path, toy_basis):
    """MILES star 3 has B−V = 0.63; a black body of 5777 K has 0.65, and one of 4000 K, 1.1."""
    teff, logg, feh = (np.r_[sun, rest] for sun, rest in zip((5777, 4.4, 0), LABELS, strict=True))
    spectra = library(teff, logg, feh)
    spectra["flux"][0] = library(np.array([4000.0]), logg[:1], feh[:1])["flux"][0]
    spectra["source"][0] = "MILES_res2.50_star_m0003V.fits"
    found = b_minus_v(build(tmp_path, toy_basis, spectra, ["N", "gM", "dM", "B"]))
    assert (found["stars"], found["offset"]) == (1, pytest.approx(0.02, abs=0.02))
