"""The catalogue stage, block by block, against the catalogue that is built in memory."""

import shutil

import numpy as np
import xarray as xr
from support.synthetic import observe

from starloom.catalogue import build
from starloom.catalogue.build import Builder
from starloom.catalogue.fitters import DEFAULT_CORRECTION
from starloom.catalogue.stars import combine_visits
from starloom.fitting.fitter import project_fitter
from starloom.grid.default import default_basis
from starloom.pipeline import catalogue as stage
from starloom.project import Project
from starloom.store import verified
from starloom.store.verified import open_store, write_store
from starloom.tables import export
from starloom.tables.export import read_product_table


def test_blocks_give_the_tables_of_the_whole(tmp_path, basis, monkeypatch):
    random = np.random.default_rng(0)
    star = random.integers(0, 40, 70)
    labels = random.uniform((4500, 2, -1, 0), (6500, 4.5, 0, 0.3), (40, 4))[star]
    spectra = observe(basis, labels)
    spectra["star_id"].values[:] = [f"é{number}" for number in star]
    spectra["duplicate_of"].values[[0, 60]] = "another"
    spectra["read_error"].values[50] = "the file is empty"
    (tmp_path / "params.yaml").write_text("catalogue: {min_repeats: 10}")
    project = Project(tmp_path)
    shutil.copytree(default_basis().path, project.product("basis.zarr"))
    shutil.copytree(DEFAULT_CORRECTION, project.product("correction.zarr"))
    fitter = project_fitter(project)
    fits = fitter.fit(spectra)
    write_store(spectra, project.product("survey.zarr"), "spectra")
    write_store(fits, project.product("fits.zarr"), "fits")
    whole = Builder(spectra, fits, fitter, project.params.catalogue).catalogue()
    assert "teff" in whole.attrs["recalibrated_errors"]

    monkeypatch.setenv("STARLOOM_JOBS", "2")
    monkeypatch.setattr(export, "_CELLS_A_BLOCK", 7000)
    for module in (build, stage, verified):
        monkeypatch.setattr(module, "BLOCK", 25)
    in_blocks = Builder(spectra, fits, fitter, project.params.catalogue)
    assert len(in_blocks.blocks) == 3
    xr.testing.assert_identical(in_blocks.catalogue(), whole)
    stage.run(project)
    for name, expected in (("catalogue", whole), ("stars", combine_visits(whole))):
        xr.testing.assert_equal(open_store(project.product(f"{name}.zarr"), name), expected)
        for suffix in ("fits", "parquet"):
            found = read_product_table(project.product(f"{name}.{suffix}"))
            xr.testing.assert_equal(found, expected)
            assert list(found) == list(expected) and found.attrs.items() >= expected.attrs.items()
