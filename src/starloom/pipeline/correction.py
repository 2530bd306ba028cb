"""The correction stage."""

import xarray as xr

from starloom.correction.folds import learn
from starloom.execution.workers import jobs_from_environment
from starloom.grid.basis import Basis
from starloom.project import Project
from starloom.store.verified import open_store, write_store


def run(project: Project) -> None:
    """Write correction.zarr, which is empty if the fit is the paper's."""
    params, path = project.params, project.product("correction.zarr")
    if params.fit.method == "paper":
        write_store(xr.Dataset(attrs={"not_run": "fit.method is paper"}), path, "correction")
        return
    basis = Basis.open(project.product("basis.zarr"))
    calibrators = open_store(project.product("calibrators.zarr"), "spectra")
    correction = learn(calibrators, basis, params.correction, params.fit, jobs_from_environment())
    write_store(correction, path, "correction", params.correction.model_dump())
    print(f"Learnt the correction from {correction.sizes['star']} stars.")
