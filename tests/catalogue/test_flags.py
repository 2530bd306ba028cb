import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from support.mastar import MASTAR
from support.synthetic import noisy, observe, on_lattice

import starloom
from starloom.catalogue.flags import peculiar_stars
from starloom.params.catalogue import ElementSettings
from starloom.schema.catalogue import FLAGS, VALIDITY, has_flag

SUN = [5777, 4.44, 0, 0]
WAVELENGTH = MASTAR.wavelength
OF_LABELS = [name for name in VALIDITY if "_fe_" not in name]
"""The paper's method fits no elements."""


def row_of(spectra, method="paper"):
    row = starloom.fit(spectra, method=method, mcmc=False).isel(spectrum=0)
    return row, {name for name in FLAGS if has_flag(row["flags"].values, name)}


def test_a_good_star_has_no_flag(basis):
    row, flags = row_of(observe(basis, SUN, av=0.3, at_rest=False))
    assert not flags
    assert all(row[name] for name in OF_LABELS)
    assert row["reason"] == ""


def unfittable(basis):
    sun = basis.flux(np.array(SUN), 2.0)[0]
    flux, ivar = noisy(sun)
    return {
        "masked": ("too_short", on_lattice(flux, 0)),
        "short": ("too_short", on_lattice(flux, ivar * (WAVELENGTH < 3630))),
        "NaN": ("too_short", on_lattice(flux * np.nan, ivar)),
        "zero": ("no_signal", on_lattice(flux * 0, ivar)),
        "negative": ("no_signal", on_lattice(-flux, ivar)),
        "galaxy": ("poor_fit", on_lattice(*noisy(np.roll(sun, 212)), at_rest=False)),
        "too fast": ("rv_edge", on_lattice(*noisy(np.roll(sun, 10)), 2.0, at_rest=False)),
        "too broad": ("too_broad", on_lattice(*noisy(gaussian_filter1d(sun, 6), 999))),
        "hottest": ("grid_edge", observe(basis, [basis.limits[1, 0], 4.5, 0, 0])),
    }


@pytest.mark.parametrize("method", ["corrected", "paper"])
def test_what_is_no_ordinary_star_is_not_valid_and_says_why(basis, method):
    for name, (flag, spectra) in unfittable(basis).items():
        row, flags = row_of(spectra, method)
        assert flag in flags, name
        assert not any(row[column] for column in VALIDITY), name
        assert row["reason"].item(), name


@pytest.mark.parametrize("method", ["corrected", "paper"])
def test_a_featureless_spectrum_is_not_valid(method):
    row, flags = row_of(on_lattice(*noisy(np.ones(MASTAR.size)), at_rest=False), method)
    assert not any(row[column] for column in VALIDITY)
    assert "no_signal" in flags


@pytest.mark.parametrize(
    ("flag", "column", "labels", "facts"),
    [
        ("alpha_edge", "alpha_valid", [5777, 4.44, 0, 0.5], {}),
        ("feh_edge", "feh_valid", [5777, 4.44, 0.5, 0], {}),
        ("av_negative", "av_valid", SUN, {"av": -0.6}),
        ("av_uncalibrated", "av_valid", SUN, {"flux_calibration": "relative"}),
        ("rv_frame_unknown", "rv_valid", SUN, {"frame_known": False}),
    ],
)
def test_a_fault_in_one_quantity_leaves_the_star_valid(basis, flag, column, labels, facts):
    row, flags = row_of(observe(basis, labels, snr=2000, at_rest=False, **facts))
    assert flags == {flag}
    assert [name for name in OF_LABELS if not row[name]] == [column] + ["alpha_valid"] * (
        column == "feh_valid"
    )


def test_a_chain_that_wanders_off_is_flagged(basis):
    spectra = (observe(basis, SUN, snr=snr, flux_calibration="relative") for snr in (10, 200))
    found = starloom.fit(spectra, method="paper")
    assert has_flag(found["flags"], "chain_diffuse").tolist() == [True, False]
    assert found["valid"].all()


def test_an_m_dwarf_keeps_its_temperature_but_not_its_abundances(basis):
    row, flags = row_of(observe(basis, [3900, 4.6, 0, 0], snr=999))
    assert "m_star" in flags
    assert (row["valid"], row["feh_valid"], row["alpha_valid"]) == (True, False, False)
    assert row_of(observe(basis, [3900, 1.5, 0, 0], snr=999))[0]["feh_valid"]


def test_the_papers_cool_artifact(basis):
    assert "cool_artifact" in row_of(observe(basis, [3520, 2, 0, 0], snr=999))[1]
    assert "cool_artifact" not in row_of(observe(basis, [3520, 4.7, 0, 0], snr=999))[1]


def test_a_noisy_a_star_across_the_balmer_peak_is_flagged_or_has_errors_to_match(basis):
    spectra = observe(basis, [[7900, 4, -1.8, 0]] * 100, snr=4, flux_calibration="relative")
    spectra["ivar"] *= WAVELENGTH > 4200
    found = starloom.fit(spectra, method="paper", mcmc=False)
    assert has_flag(found["flags"], "two_minima").sum() > 50
    assert not (found["valid"] & (abs(found["teff"] - 7900) > 3 * found["teff_err"])).any()


ORDINARY = {"teff": 5777, "logg": 4.44, "feh": 0, "alpha": 0, "c_fe": 0, "ba_fe": 0}
ERRORS = {"c_fe_err_total": 0.1, "ba_fe_err_total": 0.1}


@pytest.mark.parametrize(
    ("changes", "flags"),
    [
        ({}, []),
        ({"c_fe": np.nan, "ba_fe": np.nan}, []),
        ({"c_fe": 0.95}, ["carbon_enhanced"]),
        ({"c_fe": 0.85}, []),
        ({"c_fe": 1.5, "c_fe_err_total": 0.5}, []),
        ({"ba_fe": 1}, ["barium_star"]),
        ({"ba_fe": 1, "logg": 1}, []),
        ({"ba_fe": 1, "logg": 1, "feh": -2}, ["barium_star"]),
        ({"ba_fe": 1, "teff": 7600, "alpha": -0.2}, ["metallic_lined"]),
        ({"teff": 7600, "alpha": -0.2}, []),
    ],
)
def test_each_kind_of_star_has_its_flag(changes, flags):
    rows = {name: np.array([value]) for name, value in (ORDINARY | ERRORS | changes).items()}
    raised = peculiar_stars(rows, ElementSettings())
    assert [name for name, where in raised.items() if where.all()] == flags
