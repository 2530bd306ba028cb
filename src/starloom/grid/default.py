"""Bases for fits outside a project's pipeline: built on first use, then kept."""

import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from starloom.errors import StarloomError
from starloom.grid.basis import Basis
from starloom.grid.models import ModelGrid, starter_grid
from starloom.params import grid
from starloom.spectral.lattice import DEFAULT_LATTICE, Lattice
from starloom.store.cache import cache_folder, remove_unused
from starloom.store.sources import code_key
from starloom.store.verified import drafting

_BUILT_BY = ("starloom.grid.build", "starloom.grid.odd_models")
_UNUSED_DAYS = 90
"""A cached basis that no fit has opened for so long goes when another is built."""


def default_basis(lattice: Lattice = DEFAULT_LATTICE) -> Basis:
    """The basis that a project builds from the starter grid, with default settings."""
    return cached_basis(starter_grid, "starter", lattice, grid.Cube(), grid.BasisSettings())


def cached_basis(
    load: Callable[[], ModelGrid],
    identity: str,
    lattice: Lattice,
    cube: grid.Cube,
    basis: grid.BasisSettings,
) -> Basis:
    """The basis of some models on a lattice, from the cache if it is there and undamaged.

    ``load`` reads the models, and ``identity`` is any text that changes when they do.
    """
    parts = identity, lattice, cube.model_dump(), basis.model_dump(), code_key(*_BUILT_BY)
    path = cache_folder() / f"basis-{hashlib.sha256(repr(parts).encode()).hexdigest()[:16]}.zarr"
    if found := _if_whole(path):
        return found
    from starloom.grid.build import write_basis
    from starloom.grid.cube import convolved
    from starloom.grid.odd_models import without_odd_models

    try:
        with FileLock(path.with_suffix(".lock")):
            if found := _if_whole(path):  # another process has built it in the meantime
                return found
            remove_unused(path.parent.glob("basis-*.zarr"), _UNUSED_DAYS)
            planes = without_odd_models(convolved(load(), cube, lattice))
            print(f"Preparing the grid for {lattice}, once, in {path.parent}", file=sys.stderr)
            shutil.rmtree(path, ignore_errors=True)  # if it is there, it is damaged
            with drafting(path) as draft:
                write_basis(planes, basis, draft.path)
    except OSError as error:
        raise StarloomError(f"{path} cannot be written: {error.strerror or error}") from error
    return Basis.open(path)


def _if_whole(path: Path) -> Basis | None:
    with suppress(OSError):
        os.utime(path)  # marks it as in use
    try:
        return Basis.open(path)
    except (StarloomError, OSError):
        return None
