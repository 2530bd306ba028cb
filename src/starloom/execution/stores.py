"""Finished stores that workers open by themselves."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import xarray as xr

from starloom.errors import StarloomError
from starloom.execution.held import NotShared
from starloom.store.manifest import read_attributes
from starloom.store.verified import open_store


@dataclass(frozen=True)
class Sealed:
    """A store with its checksum: another machine may have another store at the same path."""

    path: Path
    kind: str
    checksum: str

    @classmethod
    def at(cls, path: Path, kind: str) -> "Sealed":
        return cls(path.resolve(), kind, read_attributes(path)["store_sha256"])

    def open(self) -> xr.Dataset:
        """It is opened once a process, and its text stays lazy."""
        return _opened(self)


@lru_cache(maxsize=2)
def _opened(store: Sealed) -> xr.Dataset:
    try:
        dataset = open_store(store.path, store.kind, load_text=False)
    except (StarloomError, OSError) as error:
        raise NotShared(str(error)) from error
    if dataset.attrs["store_sha256"] != store.checksum:
        raise NotShared(f"{store.path} has changed during the run")
    return dataset
