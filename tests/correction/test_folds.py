"""A made-up sky, whose stars have deeper lines than the models."""

import numpy as np
import pytest
import xarray as xr
from support.mastar import MASTAR
from support.synthetic import noisy, on_lattice

from starloom import StarloomError
from starloom.catalogue.build import Builder
from starloom.correction.folds import learn
from starloom.correction.selection import select
from starloom.fitting.correction import STORED, Corrections
from starloom.fitting.fitter import Fitter
from starloom.params import fit
from starloom.params.catalogue import CatalogueSettings
from starloom.params.correction import CorrectionSettings
from starloom.schema.catalogue import has_flag
from starloom.spectral.abundances import usual_alpha
from starloom.store.verified import write_store

SETTINGS = CorrectionSettings(folds=3, rank=8, stretches=(1,), ridges=(0.03,))
FIT = fit.Fit(mcmc=False)


def sky(basis, count, seed, end=5600):
    rng = np.random.default_rng(seed)
    labels = rng.uniform([5000, 3.5, -0.9, 0], [6300, 4.6, 0, 0], (count, 4))
    labels[:, 3] = usual_alpha(labels[:, 2], SETTINGS.halo_alpha)
    deeper = (basis.flux(labels) / basis.flux(labels, 8.0)) ** 0.3
    flux, ivar = noisy(basis.flux(labels) * deeper, 200, seed)
    known = dict(zip(("known_teff", "known_logg", "known_feh"), labels.T, strict=False))
    names = [f"{seed}-{row}" for row in range(count)]
    ivar = ivar * (MASTAR.wavelength < end)
    return on_lattice(flux, ivar, star_id=names, dereddened=True, **known)


@pytest.fixture(scope="module")
def stars(basis):
    return sky(basis, 45, seed=1)


@pytest.fixture(scope="module")
def learnt(basis, stars):
    return learn(stars, basis, SETTINGS, FIT)


@pytest.fixture(scope="module")
def fitter(basis, learnt, tmp_path_factory):
    path = tmp_path_factory.mktemp("correction") / "correction.zarr"
    write_store(learnt, path, "correction")
    return Fitter(basis, Corrections.open(path), FIT)


def test_the_correction_removes_the_models_bias_on_new_stars(basis, fitter):
    new = sky(basis, 12, seed=2)
    uncorrected = Fitter(basis, None, FIT).fit(new)
    found = fitter.fit(new)
    for name, limit in (("teff", 30), ("logg", 0.06), ("feh", 0.03)):
        truth = new[f"known_{name}"]
        assert (
            np.median(abs(found[name] - truth)) < limit < np.median(abs(uncorrected[name] - truth))
        )


def test_a_stars_own_fold_knows_nothing_of_it(basis, stars, learnt, fitter):
    changed = stars.copy(deep=True)
    changed["known_teff"][0] += 300
    changed["flux"][0] = stars["flux"][1]
    again = learn(changed, basis, SETTINGS, FIT, jobs=2)
    own = {"fold": fitter.corrections.choose(stars["star_id"].values[0])}
    xr.testing.assert_identical(again[list(STORED)].isel(own), learnt[list(STORED)].isel(own))
    for name in ("vectors", "map_weights"):
        assert not again[name][-1].equals(learnt[name][-1])
    assert fitter.corrections.choose("another star") == SETTINGS.folds


def test_far_from_the_training_stars_nothing_is_valid(basis, fitter):
    hot = on_lattice(*noisy(basis.flux(np.array([[5600, 4.1, -0.4, 0.1], [14_000, 2.8, 0, 0]]))))
    catalogue = Builder(hot, fitter.fit(hot), fitter, CatalogueSettings()).catalogue()
    assert has_flag(catalogue["flags"], "uncalibrated").tolist() == [False, True]
    assert not catalogue["valid"].values[1]


def test_too_few_labelled_stars_are_refused(basis, stars):
    with pytest.raises(StarloomError, match=r"have 10 fittable stars.*needs 30"):
        learn(stars.isel(spectrum=slice(10)), basis, SETTINGS, FIT)


def test_each_star_teaches_once_by_its_best_visit(basis, stars):
    visits = stars.isel(spectrum=[0, 0, 1, 2]).copy(deep=True)
    visits["spectrum_id"][:] = ["faint", "bright", "no label", "outside"]
    visits["ivar"][0] /= 4
    visits["known_logg"][2], visits["known_teff"][3] = np.nan, 90_000
    assert [s.spectrum.spectrum_id for s in select(visits, basis, SETTINGS) if s.labelled] == [
        "bright"
    ]


def test_thinning_keeps_the_rare_stars(basis, stars):
    crowd = stars.copy(deep=True)
    crowd["known_teff"][:], crowd["known_logg"][:], crowd["known_feh"][:] = 5800, 4.4, 0
    crowd["known_teff"][-1], crowd["ivar"][-1] = 4000, crowd["ivar"][-1] / 100
    kept = select(crowd, basis, SETTINGS.model_copy(update={"max_stars": 15}))
    assert len(kept) == 15
    assert min(s.labels[0] for s in kept) == 4000


def test_unlabelled_stars_carry_the_correction_to_new_wavelengths(basis, stars, fitter, tmp_path):
    whole = sky(basis, 50, seed=3, end=8000)
    unlabelled = whole.assign(known_teff=whole["known_teff"] * np.nan)
    both = xr.concat([stars, unlabelled], "spectrum")
    write_store(learn(both, basis, SETTINGS, FIT), tmp_path / "both.zarr", "correction")
    longer = Fitter(basis, Corrections.open(tmp_path / "both.zarr"), FIT)

    new = sky(basis, 12, seed=4, end=8000)
    red = new.assign(ivar=new["ivar"].where(new["wavelength"] > 5700, 0))
    before, after = (
        Builder(red, f.fit(red), f, CatalogueSettings()).catalogue() for f in (fitter, longer)
    )
    assert not before["valid"].any() and after["valid"].all()
    misses = [np.median(abs(found["feh"] - new["known_feh"])) for found in (before, after)]
    assert misses[1] < 0.04 < misses[0]
