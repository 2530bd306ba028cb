import numpy as np
import pytest
import xarray as xr
from ssf_accuracy import second_library
from support.mastar import MASTAR
from support.toy_library import (
    build,
    catalogue_of,
    library,
    metrics_of,
    random_labels,
    surface_flux,
)

import starloom
from starloom.pipeline import ssf as stage
from starloom.spectral.extinction import extinction_curve, transmission
from starloom.spectral.lattice import LIGHT_SPEED
from starloom.spectral.lsf import smooth
from starloom.ssf.training.stars import normalised
from starloom.store.verified import open_store

RANGES = (5000, 6500), (4, 4.8), (-0.6, 0.3)
LABELS = random_labels(24, *RANGES)


def error_at_the_sun(project):
    flux = starloom.load_ssf("N", project.root).predict(teff=5777, logg=4.44, feh=0)
    truth = normalised(surface_flux(5777, 4.44, 0, flux["wavelength"].to_numpy()))
    return np.abs(flux.to_numpy() / truth - 1).max()


@pytest.mark.parametrize("name", ["N", "gM", "dM", "B"])
def test_metrics_find_the_noise_that_was_put_in(sky, name):
    metrics = metrics_of(sky, name)
    assert 0.8 < metrics["df_15_50"] < 1.3
    assert 60 < metrics["within_1_sigma"] < 76


def test_the_artifact_opens_in_bare_xarray(sky):
    artifact = xr.open_zarr(sky.product("ssf/N.zarr"), consolidated=False)
    median = artifact["cross_validation_ratio"].sel(percentile=50)
    assert median.to_numpy() == pytest.approx(1, abs=0.01)


def test_unlabelled_spectra_are_shifted_dereddened_and_recalibrated(tmp_path, toy_basis):
    spectra = library(*LABELS, noise=0)
    fits = catalogue_of(spectra)
    fits["av"][:], fits["rv"][:] = np.linspace(0, 2, 24), np.linspace(100, 400, 24)
    rest = MASTAR.wavelength / (1 + fits["rv"].to_numpy()[:, None] / LIGHT_SPEED)
    dust = transmission(extinction_curve(MASTAR.wavelength, "F19", 3.1), fits["av"].to_numpy())
    spectra["flux"][:] = normalised(surface_flux(*LABELS, rest) * dust)
    spectra["flux"][:8] *= np.linspace(2, 1, MASTAR.size, dtype="f4")
    spectra["flux_calibration"][:8] = "relative"
    spectra["flux"][-2:], fits["valid"][-2:] = 1, False
    spectra["known_teff"][:], spectra["at_rest"][:], spectra["dereddened"][:] = np.nan, False, False
    project = build(tmp_path, toy_basis, spectra, ["N"], fits)
    assert error_at_the_sun(project) < 0.02
    artifact = open_store(project.product("ssf/N.zarr"), "ssf")
    assert artifact["model_continuum"].to_numpy().tolist() == [True] * 8 + [False] * 14


def test_masks_and_unequal_ranges_and_resolutions(tmp_path, toy_basis):
    spectra = library(*LABELS, noise=0)
    spectra["flux"][:6] = smooth(spectra["flux"][:6].to_numpy(), 8**0.5)
    spectra["lsf_sigma"][:6] = 3
    spectra["ivar"][3:6, 2400:] = spectra["ivar"][::3, 930:960] = spectra["ivar"][-1] = 0
    spectra["flux"] = spectra["flux"].where(spectra["ivar"] > 0)
    project = build(tmp_path, toy_basis, spectra, ["N"], selection={"min_coverage": 0.7})
    flux = starloom.load_ssf("N", tmp_path).predict(teff=5777, logg=4.44, feh=0)
    truth = smooth(surface_flux(5777, 4.44, 0, flux["wavelength"].to_numpy()), 8**0.5)
    assert flux.to_numpy() == pytest.approx(normalised(truth), rel=0.015)
    assert flux["wavelength"][-1] > 7390
    assert metrics_of(project, "N")["stars"] == 23


def test_visits_of_a_star_never_test_each_other(tmp_path, toy_basis):
    spectra = library(*LABELS, noise=0.05).isel(spectrum=np.repeat(np.arange(12), 3))
    metrics = metrics_of(build(tmp_path, toy_basis, spectra, ["N"]), "N")
    assert metrics["stars"] == 12
    assert metrics["df_15_50"] > 4


def test_a_second_library_shows_its_bias_and_shares_no_star(tmp_path, toy_basis):
    survey, other = library(*LABELS), library(*random_labels(12, *RANGES, seed=5), prefix="other")
    other["flux"] = other["flux"] / xr.where(other["wavelength"] > 5100, 1.1, 1)
    other["star_id"][0] = "star-3"
    for spectra, ra in ((survey, 359.9999), (other, 0.0001)):
        spectra["ra"][1], spectra["dec"][1] = ra, 10
    settings = {"comparison": {"wavelengths": (5200, 7000)}}
    project = build(tmp_path, toy_basis, survey, ["N"], calibrators=other, **settings)
    found = second_library(project, "N")
    assert (found["stars"], found["bias"]) == (10, pytest.approx(10, abs=0.5))


def test_thin_models_are_untrained_and_the_rest_still_serve(tmp_path, toy_basis):
    project = build(tmp_path, toy_basis, library(*LABELS), ["dM", "all"])
    assert metrics_of(project, "dM")["trained"] is False
    with pytest.raises(starloom.StarloomError, match=r"SSF-dM is untrained: it needs 5 .* found 0"):
        starloom.load_ssf("dM", tmp_path)
    model = starloom.load_ssf(repo=tmp_path)
    assert model.predict(teff=5777, logg=4.44, feh=0)["covered"]
    with pytest.raises(starloom.StarloomError, match="far from every training star"):
        model.predict(teff=15000, logg=4, feh=0, uncovered="error")


def test_an_untrained_model_names_the_label_that_its_stars_lack(tmp_path, toy_basis):
    spectra = library(*random_labels(8, (3400, 3900), (4.6, 5), (-0.5, 0)))
    fits = catalogue_of(spectra)
    fits["feh_valid"] = ~fits["valid"]
    spectra["known_feh"][:] = np.nan
    reason = metrics_of(build(tmp_path, toy_basis, spectra, ["dM"], fits), "dM")["reason"]
    assert reason.endswith("found 0; 8 more need feh from a label table")


def test_the_better_regressor_wins_on_any_number_of_cores(tmp_path, toy_basis, monkeypatch):
    spectra, svr = library(*LABELS, noise=0.002), {"c": [100], "gamma": [0.01]}
    project = build(tmp_path, toy_basis, spectra, ["N"], regressor="best", svr=svr, folds=3)
    metrics, path = metrics_of(project, "N"), project.product("ssf/N.zarr")
    spread = {k: metrics[k]["df_15_50"] + metrics[k]["df_50_85"] for k in ("gp", "svr")}
    assert metrics["regressor"] == min(spread, key=spread.get)
    before = open_store(path, "ssf").attrs["store_sha256"]
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    stage.run(project, "N")
    assert open_store(path, "ssf").attrs["store_sha256"] == before


def test_an_svr_that_wins_is_measured_on_every_pixel(tmp_path, toy_basis, monkeypatch):
    monkeypatch.setattr("starloom.ssf.training.regression._RIDGES", [100])
    settings = {"svr": {"c": [100], "gamma": [0.01]}, "regressor": "best"}
    project = build(tmp_path, toy_basis, library(*LABELS), ["N"], **settings)
    metrics = metrics_of(project, "N")
    assert metrics["regressor"] == "svr"
    assert metrics["svr"]["df_15_50"] == pytest.approx(metrics["df_15_50"], rel=0.05)
    assert (
        open_store(project.product("ssf/N.zarr"), "ssf")["cross_validation_ratio"].notnull().all()
    )


def test_a_red_library_trains_though_it_cannot_be_measured(tmp_path, toy_basis, capsys):
    spectra, svr = library(*LABELS, noise=0), {"c": [100], "gamma": [0.01]}
    spectra["ivar"] = spectra["ivar"].where(spectra["wavelength"] > 6000, 0)
    project = build(tmp_path, toy_basis, spectra, ["N"], regressor="best", svr=svr, folds=3)
    assert "not measured" in capsys.readouterr().out
    assert metrics_of(project, "N")["df_15_50"] is None
    assert error_at_the_sun(project) < 0.01


def test_the_svr_is_served_by_the_same_predictor(tmp_path, toy_basis):
    svr = {"c": [10, 100], "gamma": [0.01, 0.1]}
    spectra = library(*LABELS, noise=0)
    project = build(tmp_path, toy_basis, spectra, ["N"], regressor="svr", svr=svr, folds=3)
    assert error_at_the_sun(project) < 0.015
