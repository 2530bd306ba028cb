"""A store whose chunks several processes write at once."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import xarray as xr
import zarr
from zarr.buffer import cpu
from zarr.storage import MemoryStore

from starloom.schema import Array
from starloom.store.atomic import SCRATCH_PREFIX, replacing
from starloom.store.rows import BLOCK, PIXEL_BLOCK
from starloom.store.verified import seal, write_unsealed

Checksums = dict[str, str]
"""The SHA-256 of files, by their paths in the store."""


@dataclass(frozen=True)
class Draft:
    """A table of rows, in a folder of its own beside its target. It pickles as its path."""

    path: Path

    @property
    def scratch(self) -> Path:
        """A folder with a name unique to this run, which is removed when the run ends."""
        return self.path.parent

    def lay_out(self, example: xr.Dataset, along: str) -> None:
        """Make empty arrays with the types and attributes of ``example``, which has a row."""
        example = example.isel({along: slice(1)})
        write_unsealed(example, self.path, lambda v: {along: BLOCK if v.ndim == 1 else PIXEL_BLOCK})
        for name, variable in example.variables.items():
            if along in variable.dims:
                shutil.rmtree(self.path / str(name) / "c", ignore_errors=True)

    def write(self, start: int, arrays: Mapping[str, Array]) -> Checksums:
        """Write rows that begin a chunk, and that end one or the table. This may be repeated."""
        checksums = {}
        for name, values in arrays.items():
            for key, content in self._encoded(name, start, values).items():
                with self.whole_file(self.path / name / key) as file:
                    file.write(content)
                checksums[f"{name}/{key}"] = hashlib.sha256(content).hexdigest()
        return checksums

    @contextmanager
    def whole_file(self, target: Path) -> Iterator[IO[bytes]]:
        """A file that appears at once, since a worker given up for lost may write it again."""
        temporary = self.scratch / uuid.uuid4().hex
        with temporary.open("wb") as file:
            yield file
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.replace(target)

    def finish(
        self, along: str, rows: int, checksums: Checksums, kind: str, params: Mapping[str, Any]
    ) -> None:
        """Give the arrays their length, and seal the store with the writers' own checksums."""
        for path in self.path.glob("*/zarr.json"):
            if (metadata := json.loads(path.read_bytes()))["dimension_names"][:1] == [along]:
                path.write_bytes(_with_length(metadata, rows))
        seal(self.path, kind, params, checksums)

    def _encoded(self, name: str, start: int, values: Array) -> dict[str, bytes]:
        """The chunk files that zarr makes of these rows."""
        metadata = json.loads((self.path / name / "zarr.json").read_bytes())
        stop = start + len(values)
        buffer = cpu.Buffer.from_bytes(_with_length(metadata, stop))
        files: dict[str, Any] = {"zarr.json": buffer}
        zarr.open_array(MemoryStore(files), mode="r+", zarr_format=3)[start:stop] = values
        return {key: file.to_bytes() for key, file in files.items() if key != "zarr.json"}


@contextmanager
def drafting(path: Path) -> Iterator[Draft]:
    """A draft that replaces ``path`` if the block ends well, having finished it."""
    for left in list(path.parent.glob(f"{SCRATCH_PREFIX}*/{path.name}")):  # by a killed run
        shutil.rmtree(left.parent, ignore_errors=True)
    with replacing(path, overwrite=True) as draft:
        yield Draft(draft.resolve())


def _with_length(metadata: dict[str, Any], rows: int) -> bytes:
    return json.dumps(metadata | {"shape": [rows, *metadata["shape"][1:]]}, indent=2).encode()
