import numpy as np
import pytest
import xarray as xr
from support.synthetic import real_looking

import starloom

STARS = [[5777, 4.44, 0, 0], [4700, 2.5, -0.3, 0.1], [9300, 4, 0, 0]]


@pytest.fixture(scope="module")
def spectra():
    spectra = real_looking(STARS, snr=60, av=0.5, at_rest=False)
    spectra["flux"][0, 1500] *= 2
    spectra["segment"][1, 2000:] = 1
    spectra["flux"][1, 2000:] *= 1e3
    spectra["ivar"][1, 2000:] /= 1e6
    return spectra


@pytest.mark.parametrize("options", [{}, {"method": "paper"}, {"priors": {"feh": (-0.1, 0.05)}}])
def test_the_models_give_each_rows_chi2(spectra, options):
    catalogue = starloom.fit(spectra, **options)
    models = starloom.best_models(spectra, catalogue)
    squares = (models["weight"] * (models["flux"] - models["model"]) ** 2).where(models["used"])
    chi2 = squares.sum("wavelength") / (models["used"].sum("wavelength") - 1)
    np.testing.assert_allclose(chi2, catalogue["chi2_hf"], rtol=2e-3)
    np.testing.assert_allclose(models["chi2_hf"], catalogue["chi2_hf"], rtol=1e-4)
    assert not models["used"][0, 1500]


def test_the_model_leaves_the_noise(spectra):
    models = starloom.best_models(spectra, starloom.fit(spectra))
    sigmas = ((models["flux"] - models["model"]) * spectra["ivar"] ** 0.5).where(models["used"])
    np.testing.assert_allclose(sigmas.std("wavelength"), 1, atol=0.05)


def test_rows_are_found_by_id_and_a_cut_keeps_its_wavelengths(spectra):
    cut = spectra.sel(wavelength=slice(4000, 6000))
    catalogue = starloom.fit(cut)
    some = starloom.best_models(cut.isel(spectrum=[2, 0]), catalogue)
    xr.testing.assert_identical(some, starloom.best_models(cut, catalogue).isel(spectrum=[2, 0]))
    assert some["wavelength"].equals(cut["wavelength"])


def test_other_spectra_are_refused(spectra):
    catalogue = starloom.fit(spectra)
    with pytest.raises(starloom.StarloomError, match="no row for the spectrum s0002"):
        starloom.best_models(spectra, catalogue.isel(spectrum=[0, 1]))
    with pytest.raises(starloom.StarloomError, match="s0000 is not as it was"):
        starloom.best_models(real_looking(STARS[::-1]), catalogue)


def test_a_catalogue_from_before_the_elements_gives_its_models(spectra):
    catalogue = starloom.fit(spectra, method="paper", mcmc=False)
    earlier = catalogue.drop_vars([name for name in catalogue if name.endswith("_fe")])
    found = starloom.best_models(spectra, earlier.drop_vars(["rv_residual", "stray_light"]))
    np.testing.assert_allclose(found["chi2_hf"], catalogue["chi2_hf"], rtol=1e-4)
