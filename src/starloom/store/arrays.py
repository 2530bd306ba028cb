"""A whole store as plain arrays, verified.

Importing zarr takes longer than a prediction or a fit does, so the chunks are decoded here by the
codecs that zarr itself uses (Zarr core specification 3.0). It reads what ``verified.py`` writes.
"""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numcodecs import Blosc, VLenUTF8, Zstd

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.store.manifest import ROOT, Manifest

_COMPRESSORS = {"blosc": Blosc(), "zstd": Zstd()}
_THREADS = 4
"""Hashing and decompressing leave Python free, so a few chunks are read at once."""


def read_arrays(path: Path, kind: str) -> tuple[dict[str, Array], dict[str, Any]]:
    """Every array of a store, by name, and its attributes. Text becomes Python strings."""
    manifest = Manifest.read(path, kind)
    described = sorted(name for name in manifest.files if name.endswith(f"/{ROOT}"))
    arrays = {name.removesuffix(f"/{ROOT}"): _Stored(manifest, name) for name in described}

    def read_chunk(file: str) -> None:
        name, _, *index = file.split("/")
        arrays[name].put(tuple(map(int, index)), _content(manifest, file))

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(read_chunk, sorted(manifest.files.keys() - described)))
    return {name: array.finished() for name, array in arrays.items()}, manifest.attrs


def _content(manifest: Manifest, name: str) -> Array:
    content = np.fromfile(manifest.folder / name, np.uint8)
    manifest.check(name, hashlib.sha256(content.data).hexdigest())
    return content


class _Stored:
    """One array, which is filled a chunk at a time."""

    def __init__(self, manifest: Manifest, file: str) -> None:
        self._about = about = json.loads(_content(manifest, file).tobytes())
        layout, *compressors = (codec["name"] for codec in about["codecs"])
        if layout not in ("bytes", "vlen-utf8") or compressors not in (["blosc"], ["zstd"]):
            raise StarloomError(f"{manifest.folder / file} names codecs that starloom does not use")
        self._compressor = _COMPRESSORS[compressors[0]]
        self._chunk = tuple(about["chunk_grid"]["configuration"]["chunk_shape"])
        dtype = object if layout == "vlen-utf8" else np.dtype(about["data_type"]).newbyteorder("<")
        self._values = np.empty(about["shape"], dtype)
        sizes = zip(about["shape"], self._chunk, strict=True)
        self._missing = set(np.ndindex(*(-(-size // step) for size, step in sizes)))

    def put(self, index: tuple[int, ...], content: Array) -> None:
        part = self._part(index)
        if part.dtype == object:
            chunk = VLenUTF8().decode(self._compressor.decode(content))
        elif part.shape == self._chunk and part.flags.c_contiguous:
            chunk = self._compressor.decode(content, part)
        else:
            chunk = np.frombuffer(self._compressor.decode(content), part.dtype)
        if chunk is not part:  # a chunk at the array's edge is stored whole
            part[...] = chunk.reshape(self._chunk)[(*map(slice, part.shape), ...)]
        self._missing.remove(index)

    def finished(self) -> Array:
        """A chunk that has only the fill value has no file."""
        for index in self._missing:
            self._part(index)[...] = np.array(self._about["fill_value"], self._values.dtype)
        # Older releases of xarray store booleans as int8, and note the true type in an attribute.
        is_bool = self._about.get("attributes", {}).get("dtype") == "bool"
        return self._values.astype(bool) if is_bool else self._values

    def _part(self, index: tuple[int, ...]) -> Array:
        steps = zip(index, self._chunk, strict=True)
        cuts: list[Any] = [slice(i * step, (i + 1) * step) for i, step in steps]
        return self._values[*cuts, ...]
