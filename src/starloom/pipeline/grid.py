"""The stages that download the models, convolve them and factorise them."""

from starloom.grid.bosz_download import download_bosz
from starloom.grid.build import write_basis, write_cube
from starloom.grid.cube import planes_of
from starloom.grid.odd_models import without_odd_models
from starloom.grid.source import load_models
from starloom.project import Project
from starloom.spectral.lattice import Lattice
from starloom.store.folders import emptied
from starloom.store.verified import open_store


def download_models(project: Project) -> None:
    """DVC empties a stage's folder before it runs, so the files are kept in the cache too."""
    folder, settings = emptied(project.download("models")), project.params.models
    if settings.source == "bosz":
        download_bosz(settings.bosz, project.cache / "downloads" / "bosz", folder)


def build_grid(project: Project) -> None:
    """Write grid.zarr, the cube of convolved models."""
    lattice = Lattice.from_settings(project.params.lattice)
    write_cube(load_models(project), project.params.grid, project.product("grid.zarr"), lattice)


def build_basis(project: Project) -> None:
    """Write basis.zarr from the cube, with a hole in place of each odd model."""
    planes = planes_of(open_store(project.product("grid.zarr"), "grid"))
    sound = without_odd_models(planes)
    metrics = write_basis(sound, project.params.basis, project.product("basis.zarr"))
    project.write_metrics("basis", metrics | {"odd_models": len(planes.labels) - len(sound.labels)})
