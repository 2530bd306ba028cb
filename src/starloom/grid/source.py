"""Which model grid a project uses."""

from starloom.errors import StarloomError
from starloom.grid.bosz import holds_bosz, read_bosz
from starloom.grid.labelled import read_labelled_models
from starloom.grid.models import ModelGrid, starter_grid
from starloom.project import Project
from starloom.spectra.inputs import find_inputs
from starloom.spectral.lattice import Lattice

MAX_MODELS = 100_000
"""The cube of this many takes 31 GB."""


def load_models(project: Project, lattice: Lattice | None = None) -> ModelGrid:
    """The grid that models.source names. Missing files are an error, never another grid.

    The models must cover ``lattice``, which is the project's unless another is given.
    """
    settings = project.params.models
    name, folder = settings.folder, project.root / settings.folder
    inputs = find_inputs([folder] if folder.exists() else [])
    if settings.source != "folder" and (inputs.spectra or inputs.tables):
        raise StarloomError(
            f"{name} holds models, but models.source is {settings.source}. To use them, set "
            "models.source to folder in params.yaml."
        )
    if settings.source == "starter":
        return starter_grid()
    if settings.source == "bosz":
        name, inputs = "data/downloads/models", find_inputs([project.download("models")])
    files = list(inputs.spectra.values())
    if not files:
        raise StarloomError(
            f"{name} holds no model spectra, but models.source is {settings.source}. Git does not "
            "hold your models, so a clone needs its own copy of them."
        )
    lattice = lattice or Lattice.from_settings(project.params.lattice)
    if holds_bosz(files):
        grid = read_bosz(name, files, settings, lattice)
    else:
        grid = read_labelled_models(name, inputs, settings, lattice)
    if len(grid.labels) > MAX_MODELS:
        raise StarloomError(
            f"{name} holds {len(grid.labels):,} models, past the limit of {MAX_MODELS:,}. "
            "Keep only the range of labels that your stars need."
        )
    return grid
