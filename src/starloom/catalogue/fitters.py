"""Choosing the fitter: a project's or the default one, on the lattice that the spectra need."""

from dataclasses import replace
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path

from starloom.errors import StarloomError
from starloom.fitting.correction import Corrections, blank
from starloom.fitting.fitter import Fitter, open_fitter, project_fitter
from starloom.grid.default import cached_basis, default_basis
from starloom.params import Params
from starloom.params.fit import Fit
from starloom.project import Project
from starloom.spectral.lattice import Lattice
from starloom.store.sources import files_in

DEFAULT_CORRECTION = Path(__file__).parents[1] / "data" / "correction.zarr"
_NATIVE_MODEL_ERROR = 0.03
"""Of flux / continuum about an uncorrected model with resolved lines."""

ProjectFolder = str | PathLike[str] | None


def choose_fitter(
    project: ProjectFolder, method: str | None = None, mcmc: bool | None = None
) -> tuple[Fitter, Params]:
    """The fitter of a project, or of the defaults, and the settings that go with it."""
    if method not in (None, "corrected", "paper"):
        raise StarloomError(f"The method is 'corrected' or 'paper', not {method!r}")
    place = None if project is None else Project(Path(project))
    params = place.params if place else Params()
    given = {"method": method, "mcmc": mcmc}.items()
    settings = params.fit.model_copy(update={k: v for k, v in given if v is not None})
    fitter = _kept(place, _state(place), settings)
    if not fitter.basis.path.exists():  # the user has emptied the cache
        _kept.cache_clear()
        fitter = _kept(place, _state(place), settings)
    return fitter, params


def on_finer(fitter: Fitter, project: ProjectFolder, lattice: Lattice | None) -> Fitter:
    """The same models on a finer lattice, if any, without what the calibrators taught."""
    if lattice is None:
        return fitter
    place = None if project is None else Project(Path(project))
    basis, params = fitter.basis, place.params if place else Params()
    if place is None:
        basis = default_basis(lattice)
    elif basis.lattice != lattice:
        from starloom.grid.source import load_models

        identity = basis.key + params.models.model_dump_json()  # it is made again if these change
        if basis.name == params.models.source == "starter":
            identity = "starter"  # the same as outside a project, so the two share a cache
        load = partial(load_models, place, lattice)
        basis = cached_basis(load, identity, lattice, params.grid, params.basis)
    if fitter.corrections is None:
        return replace(fitter, basis=basis)
    learning = params.correction
    nothing = Corrections(
        learning.model_dump_json(), (blank(basis, learning, _NATIVE_MODEL_ERROR),), {}
    )
    return Fitter(basis, nothing, fitter.settings.model_copy(update={"elements": False}))


def stores_of(project: Project | None) -> list[Path]:
    """Those from which a project's fitter is read."""
    return [project.product(f"{name}.zarr") for name in ("basis", "correction") if project]


def _state(project: Project | None) -> frozenset[object]:
    """Changes with the files of a project's fitter."""
    files = (file.stat() for store in stores_of(project) for file in files_in(store))
    return frozenset((file.st_dev, file.st_ino, file.st_size, file.st_ctime_ns) for file in files)


@lru_cache(maxsize=4)
def _kept(project: Project | None, state: object, settings: Fit) -> Fitter:
    """Opening a fitter takes as long as a hundred fits, so it is kept while its files stay."""
    if project:
        return project_fitter(project, settings)
    return open_fitter(default_basis(), DEFAULT_CORRECTION, settings)
