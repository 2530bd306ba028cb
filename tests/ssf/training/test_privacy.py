"""No array of any model gives away a spectrum that the release withholds."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from support.mastar import MASTAR
from support.toy_library import PIXELS, build, library, metrics_of, random_labels, surface_flux

from starloom import StarloomError, load_ssf
from starloom.spectral.lsf import smooth
from starloom.ssf.training.privacy import blurred
from starloom.ssf.training.stars import normalised

RANGES = (5000, 6500), (4, 4.8), (-0.6, 0.3)
SUN = {"teff": 5777, "logg": 4.44, "feh": 0.0}
LINE = 1 - 0.5 * np.exp(-0.5 * ((MASTAR.wavelength - 4800) / 5) ** 2)
"""Real stars have it, and the grid does not."""


def stars(count, prefix, seed, ranges=RANGES, pixels=PIXELS, sigma=1.0, level=0.03):
    """A library, and the noise in each of its spectra."""
    spectra = library(*random_labels(count, *ranges, seed=seed), noise=0, prefix=prefix)
    noise = np.random.default_rng(seed).normal(size=spectra["flux"].shape)
    extra = np.sqrt(sigma**2 - 1)
    noise = level * smooth(noise, extra / 2)  # two pixels to the FWHM
    spectra["flux"][:] = smooth(spectra["flux"].to_numpy() * LINE, extra) * (1 + noise)
    spectra["ivar"][:], spectra["lsf_sigma"][:] = pixels, sigma
    return spectra, noise


def explained(project, noise, pixels=PIXELS):
    """The largest share of a star's noise that a fit of all the stored vectors takes up."""
    rows = []
    for path in project.product("ssf").iterdir():
        store = xr.open_zarr(path, consolidated=False, chunks=None)
        for array in (own for own in store.values() if "wavelength" in own.dims):
            values = np.atleast_2d(array.reindex(wavelength=MASTAR.wavelength[pixels]).fillna(0))
            rows += [values, np.log(values.clip(1e-3))] if len(values) <= 3 else [values]
    vectors, noise = np.vstack(rows, dtype=float).T, noise[:, pixels].T
    left = noise - vectors @ np.linalg.lstsq(vectors, noise)[0]
    return (1 - left.var(axis=0) / noise.var(axis=0)).max()


def error_at_the_sun(project, name):
    flux = load_ssf(name, project.root).predict(**SUN).sel(wavelength=slice(3700, 7200))
    truth = (surface_flux(**SUN) * LINE)[MASTAR.wavelength.searchsorted(flux["wavelength"])]
    return np.log(normalised(flux.to_numpy()) / normalised(truth))


@pytest.mark.parametrize("regressor", ["gp", "svr"])
def test_twenty_private_stars_keep_their_noise_and_train_as_well(tmp_path, toy_basis, regressor):
    (survey, noise), public = stars(20, "own", 1), stars(30, "public", 2, level=0.005)[0]
    settings = {
        "calibrators": public,
        "regressor": regressor,
        "svr": {"gamma": [0.03], "c": [30]},
    }
    private = build(
        tmp_path / "a", toy_basis, survey, ["N", "all"], publish=["calibrators"], **settings
    )
    published = build(tmp_path / "b", toy_basis, survey, ["N"], folds=2, **settings)
    assert explained(private, noise) < 0.15 and explained(published, noise) > 0.5
    assert error_at_the_sun(private, "N").std() < error_at_the_sun(published, "N").std()
    assert np.abs(error_at_the_sun(private, "N")).max() < 0.08
    assert np.abs(error_at_the_sun(private, None)).max() < 0.03
    assert 60 < metrics_of(private, "N")["within_1_sigma"] < 76


@pytest.mark.parametrize(
    ("count", "names", "keywords"),
    [
        (5, ["N"], {}),
        (200, ["N"], {}),
        (8, ["N"], {"pixels": MASTAR.within((7500, 10000))}),
        (8, ["N"], {"sigma": 4.0}),
        (8, ["N", "dM"], {"ranges": ((3550, 3950), (4.6, 5), (-0.9, 0))}),
        (8, ["B"], {"ranges": ((10000, 20000), (3.9, 4.2), (-0.1, 0.1))}),
    ],
)
def test_a_private_survey_with_no_public_star(tmp_path, toy_basis, count, names, keywords):
    """``names`` are the models in whose ranges the stars lie."""
    survey, noise = stars(count, "own", 3, **keywords)
    project = build(tmp_path, toy_basis, survey, [*names, "all"], publish=[], folds=2)
    assert explained(project, noise, keywords.get("pixels", PIXELS)) < 0.2
    assert metrics_of(project, "all")["training_stars"] == count


@pytest.mark.parametrize("count", [1, 3, 12])
def test_private_calibrators(tmp_path, toy_basis, count):
    calibrators, noise = stars(count, "own", 4)
    survey = stars(12, "public", 5)[0]
    project = build(
        tmp_path, toy_basis, survey, ["N", "all"], None, calibrators, ["survey"], folds=2
    )
    assert metrics_of(project, "all")["calibrators"] == (count if count >= 5 else 0)
    assert explained(project, noise) < 0.15


@pytest.mark.parametrize("count", [1, 3])
def test_a_survey_of_a_few_stars_has_the_calibrators_model(tmp_path, toy_basis, count):
    (survey, noise), public = stars(count, "own", 6), stars(30, "public", 2, level=0.005)[0]
    project = build(tmp_path, toy_basis, survey, ["N", "all"], None, public, ["calibrators"])
    assert explained(project, noise) < 0.06
    assert np.abs(error_at_the_sun(project, None)).max() < 0.03


def test_a_project_may_train_no_model(tmp_path, toy_basis):
    project = build(tmp_path, toy_basis, stars(8, "own", 7)[0], ["N", "all"], train=False)
    for name in ("N", None):
        with pytest.raises(StarloomError, match=r"untrained: ssf\.train is false"):
            load_ssf(name, project.root)


@given(st.integers(2, 3000), st.floats(0.5, 2))
def test_blurring_keeps_a_level_and_the_gaps(size, level):
    rows = np.where(np.arange(size) % 7 == 1, np.nan, level)[None]
    np.testing.assert_allclose(blurred(rows), rows)
