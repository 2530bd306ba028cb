"""A project on the starter grid whose survey is given, and whose stages run in this process."""

import shutil
from importlib import import_module

import pytest
import yaml

from starloom.catalogue.fitters import DEFAULT_CORRECTION
from starloom.grid.default import default_basis
from starloom.pipeline import catalogue
from starloom.project import Project
from starloom.ssf.models import PRODUCTS as SSF_MODELS
from starloom.store.verified import write_store


def run_stage(project, name, *item, exports=False):
    """Without ``exports``, the catalogue's copies in FITS and Parquet are empty files."""
    with pytest.MonkeyPatch.context() as patch:
        if not exports:
            patch.setattr(catalogue, "write_table", lambda _, path, overwrite: path.touch())
        import_module(f"starloom.pipeline.{name}").run(project, *item)


def fitted_project(root, spectra, exports=False, **params):
    """Built as far as the catalogue; ``params`` are sections of params.yaml."""
    project = Project(root)
    (root / "data/inputs/references").mkdir(parents=True)
    (root / "params.yaml").write_text(yaml.safe_dump({"ssf": {"regressor": "gp"}} | params))
    shutil.copytree(default_basis().path, project.product("basis.zarr"))
    shutil.copytree(DEFAULT_CORRECTION, project.product("correction.zarr"))
    for library in ("survey", "calibrators"):
        write_store(spectra, project.product(f"{library}.zarr"), "spectra")
    run_stage(project, "fit")
    run_stage(project, "catalogue", exports=exports)
    return project


def report_on(project):
    """Run the remaining stages, and return the page."""
    for model in SSF_MODELS:
        run_stage(project, "ssf", model)
    run_stage(project, "validate")
    run_stage(project, "report")
    return project.product("report/index.html").read_text(encoding="utf-8")
