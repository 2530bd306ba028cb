"""A store as plain arrays, verified.

Importing zarr takes longer than a prediction or a fit does, so the chunks are decoded here by the
codecs that zarr itself uses (Zarr core specification 3.0). It reads what ``verified.py`` writes.
"""

import hashlib
import json
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numcodecs import Blosc, VLenUTF8, Zstd

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.store.folders import sha256
from starloom.store.manifest import ROOT, Manifest

_COMPRESSORS = {"blosc": Blosc(), "zstd": Zstd()}
_THREADS = 4
"""Hashing and decompressing leave Python free, so a few chunks are read at once."""

Index = tuple[int, ...]
"""Of a chunk, along each axis."""


def read_arrays(
    path: Path, kind: str, lazy: Collection[str] = ()
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Every array of a store, by name, and its attributes. Every file is verified.

    Text becomes Python strings. The arrays that are named in ``lazy`` come as ``StoredArray``.
    """
    manifest = Manifest.read(path, kind)
    names = sorted(file.partition("/")[0] for file in manifest.files if file.endswith(f"/{ROOT}"))
    arrays = {name: StoredArray(manifest, name) for name in names}
    tasks: list[Callable[[], None]] = []
    for name, array in arrays.items():
        tasks += (partial(array.verify if name in lazy else array.load, i) for i in array.unread)
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(lambda task: task(), tasks))
    return {name: a if name in lazy else a[...] for name, a in arrays.items()}, manifest.attrs


class StoredArray:
    """An array whose chunks are read and verified when an index first reaches them.

    Only the first axis is looked at for that. Pickled, it is a plain array.
    """

    def __init__(self, manifest: Manifest, name: str) -> None:
        self._manifest, self._name, self._folder = manifest, name, manifest.folder.absolute()
        self._about = about = json.loads(self._content(f"{name}/{ROOT}").tobytes())
        layout, *compressors = (codec["name"] for codec in about["codecs"])
        if layout not in ("bytes", "vlen-utf8") or compressors not in (["blosc"], ["zstd"]):
            raise StarloomError(f"{manifest.folder / name} has codecs that starloom does not use")
        self._compressor = _COMPRESSORS[compressors[0]]
        self._chunk = tuple(about["chunk_grid"]["configuration"]["chunk_shape"])
        # Older releases of xarray store booleans as int8, and note the true type in an attribute.
        kind = about.get("attributes", {}).get("dtype", about["data_type"])
        dtype = object if layout == "vlen-utf8" else np.dtype(kind).newbyteorder("<")
        self._values = np.empty(about["shape"], dtype)
        self.shape = self._values.shape
        sizes = zip(self.shape, self._chunk, strict=True)
        self.unread: set[Index] = set(np.ndindex(*(-(-size // step) for size, step in sizes)))

    def __getitem__(self, key: Any) -> Array:
        if unread := list(self.unread):
            first = key[0] if isinstance(key, tuple) else key
            reached = np.arange(self.shape[0])[first] // self._chunk[0]
            for index in unread:
                if (reached == index[0]).any():
                    self.load(index)
        return np.asarray(self._values[key])

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self[...],)

    def verify(self, index: Index) -> None:
        """Check a chunk's file, without keeping it."""
        if file := self._file(index):
            self._manifest.check(file, sha256(self._folder / file))

    def load(self, index: Index) -> None:
        """Read a chunk. One that holds only the fill value has no file."""
        steps = zip(index, self._chunk, strict=True)
        cuts: list[Any] = [slice(i * step, (i + 1) * step) for i, step in steps]
        part, decode = self._values[*cuts, ...], self._compressor.decode
        if not (file := self._file(index)):
            part[...] = np.array(self._about["fill_value"], part.dtype)
        elif part.dtype != object and part.shape == self._chunk and part.flags.c_contiguous:
            decode(self._content(file), part)
        else:  # a chunk that passes the array's edge is stored whole
            raw = decode(self._content(file))
            chunk = (
                VLenUTF8().decode(raw) if part.dtype == object else np.frombuffer(raw, part.dtype)
            )
            corner: list[Any] = [slice(size) for size in part.shape]
            part[...] = chunk.reshape(self._chunk)[*corner, ...]
        self.unread.discard(index)

    def _file(self, index: Index) -> str | None:
        file = "/".join([self._name, "c", *map(str, index)])
        return file if file in self._manifest.files else None

    def _content(self, file: str) -> Array:
        try:
            content = np.fromfile(self._folder / file, np.uint8)
        except FileNotFoundError:
            raise StarloomError(f"{self._folder / file} was removed while in use") from None
        self._manifest.check(file, hashlib.sha256(content.data).hexdigest())
        return content
