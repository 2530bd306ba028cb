"""The fit stage."""

from starloom.execution.fits import fit_store
from starloom.execution.workers import Workers
from starloom.fitting.fitter import project_fitter
from starloom.project import Project


def run(project: Project) -> None:
    """Fit the survey."""
    workers = Workers.from_environment()
    survey, fits = project.product("survey.zarr"), project.product("fits.zarr")
    fitter = project_fitter(project)
    fit_store(survey, fits, fitter, workers, project.cache / "fits", fitter.settings.model_dump())
