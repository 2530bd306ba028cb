"""Writing the cube, and the basis that factorises it."""

from collections.abc import Callable
from pathlib import Path

from threadpoolctl import threadpool_limits

from starloom.grid.cube import CHUNKS, make_cube
from starloom.grid.factorise import factorise
from starloom.grid.interpolation import Nodes
from starloom.grid.models import ModelGrid, Planes
from starloom.params import grid
from starloom.spectral.lattice import DEFAULT_LATTICE, Lattice
from starloom.store.verified import write_store


def write_cube(
    models: ModelGrid, settings: grid.Cube, path: Path, lattice: Lattice = DEFAULT_LATTICE
) -> None:
    """Store the cube of ``models`` on ``lattice``."""
    Nodes.of(models.labels)  # refuses labels that form no grid, before the long work
    cube = make_cube(models, settings, lattice)
    write_store(cube, path, "grid", settings.model_dump(), chunks=CHUNKS)


def write_basis(
    planes: Planes,
    settings: grid.BasisSettings,
    path: Path,
    progress: Callable[[float], None] = lambda fraction: None,
) -> dict[str, float]:
    """Factorise a cube, and store its basis.

    Parameters
    ----------
    planes
        Those of a stored cube, or ones that are computed on demand. Both give the same basis.
    settings, path
        How closely to factorise, and where to write.
    progress
        Called now and then with the fraction of the work that is done.

    Returns
    -------
    dict
        The rank, and the median and the largest rms error in ln flux.
    """
    with threadpool_limits(1):  # the last digits must not depend on the number of cores
        basis = factorise(planes, settings, progress)
    write_store(basis, path, "basis", settings.model_dump(), chunks={"sigma": 1})
    return {name: basis.attrs[name] for name in ("rank", "median_error", "largest_error")}
