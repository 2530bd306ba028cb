"""Every format that starloom has written still opens, and gives what was put into it."""

import shutil

import numpy as np
import pytest
from formats.make_examples import LABELS, STAR_IDS, archive
from support.toy_library import surface_flux

from starloom import StarloomError, load_ssf, open_catalogue
from starloom.schema.spectra import PER_SPECTRUM, PIXELS
from starloom.store.manifest import FORMAT_VERSION
from starloom.store.verified import open_store


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION + 1))
def example(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    shutil.unpack_archive(archive(request.param), folder)
    assert open_catalogue(folder).attrs["format_version"] == request.param
    return folder


def test_the_catalogue(example):
    catalogue = open_catalogue(example)
    assert list(catalogue.star_id.values) == STAR_IDS
    assert catalogue.teff.values == pytest.approx(np.array(LABELS)[:, 0], rel=0.01)
    assert catalogue.teff.attrs["units"] == "K"
    assert catalogue.valid.all()


def test_the_stars(example):
    stars = open_catalogue(example, stars=True)
    assert list(stars.visits.values) == [2, 1]
    assert stars.logg.values == pytest.approx([4.4, 2.5], abs=0.1)


def test_an_ssf_model(example):
    flux = load_ssf("N", example).predict(teff=5700, logg=4.4, feh=-0.1)
    ratio = flux.values / surface_flux(5700, 4.4, -0.1, flux.wavelength.values)
    assert ratio == pytest.approx(np.median(ratio), rel=0.02)


def test_an_untrained_ssf_model(example):
    with pytest.raises(StarloomError, match="SSF-B is untrained"):
        load_ssf("B", example)


def test_a_product_with_wavelengths_names_its_lattice(example):
    model = open_store(example / "data/products/ssf/N.zarr", "ssf")
    start, step, size = (model.attrs[f"lattice_{name}"] for name in ("start", "step", "size"))
    assert 10 ** (start + step * np.arange(size)) == pytest.approx(model.wavelength.values)


def test_spectra_of_format_1_gain_the_newer_variables(tmp_path):
    shutil.unpack_archive(archive(1).with_stem("format-1-spectra"), tmp_path)
    spectra = open_store(tmp_path, "spectra").load()
    assert set(spectra) == set(PIXELS | PER_SPECTRUM)
    assert list(spectra.library.values) == ["MILES", ""]
    assert not spectra.segment.any() and spectra.prior_teff.isnull().all()
    assert spectra.flux.sel(wavelength=5000, method="nearest").values == pytest.approx([1, 2])
