"""The correction stage."""

import xarray as xr
from threadpoolctl import threadpool_limits

from starloom.correction.folds import learn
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
    with threadpool_limits(1):  # the last digits must not depend on the number of cores
        correction = learn(calibrators, basis, params.correction, params.fit)
    write_store(correction, path, "correction", params.correction.model_dump())
    print(f"Learnt the correction from {correction.sizes['star']} stars.")
