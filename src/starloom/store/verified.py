"""Zarr stores that record their own checksums, and are verified as they are read.

Zarr reads a missing chunk as NaN and DVC delivers an altered one without complaint, so the root
attributes list the SHA-256 of every file. Stores hold no times and no absolute paths.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest
from zarr.codecs import BloscCodec
from zarr.storage import LocalStore, WrapperStore

from starloom import __version__
from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.store.migration import complete_spectra

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2
"""2 records the lattice, and gives spectra segments, priors and more facts."""
_ROOT = "zarr.json"
_FILES = "file_sha256"
_SEAL = "store_sha256"


def write_store(
    pieces: xr.Dataset | Iterable[xr.Dataset],
    path: Path,
    kind: str,
    params: Mapping[str, Any] | None = None,
    *,
    along: str | None = None,
    chunks: Mapping[str, int] | None = None,
) -> None:
    """Write a dataset, or pieces of one that follow each other ``along`` a dimension.

    ``chunks`` splits the named dimensions; all others are stored whole. Pieces are written one
    at a time, so memory does not grow with their number.
    """
    import xarray as xr

    pieces = iter([pieces] if isinstance(pieces, xr.Dataset) else pieces)
    write_unsealed(next(pieces), path, lambda _: chunks or {})
    for piece in map(_with_plain_text, pieces):
        fixed = [name for name, v in piece.variables.items() if along not in v.dims]
        piece.drop_vars(fixed).to_zarr(path, append_dim=along, consolidated=False)
    seal(path, kind, params or {})


def write_unsealed(
    dataset: xr.Dataset, path: Path, chunks_of: Callable[[xr.Variable], Mapping[str, int]]
) -> None:
    """Begin a store, which cannot be opened until it is given its ``seal``."""
    dataset = _with_plain_text(dataset).assign_attrs(_lattice_attributes(dataset))
    encoding = {name: _encoding(v, chunks_of(v)) for name, v in dataset.variables.items()}
    dataset.to_zarr(path, mode="w", encoding=encoding, consolidated=False, zarr_format=3)


def seal(path: Path, kind: str, params: Mapping[str, Any], known: Mapping[str, str] = {}) -> None:
    """Record a store's origin and checksums. Files whose checksums are ``known`` are not read."""
    names = {
        Path(folder, name).relative_to(path).as_posix()
        for folder, _, names in os.walk(path)
        for name in names
    }
    if lost := known.keys() - names:
        raise StarloomError(f"{path / min(lost)} was written by a worker, but is not on this disk.")
    files = {
        name: known.get(name) or _sha256((path / name).read_bytes())
        for name in sorted(names - {_ROOT}, key=lambda name: name.split("/"))
    }
    group = zarr.open_group(path, mode="r+", use_consolidated=False)
    attrs: dict[str, Any] = {key: value for key, value in group.attrs.items() if key != _SEAL} | {
        "product": kind,
        "format_version": FORMAT_VERSION,
        "starloom_version": __version__,
        "parameters": json.dumps(params, sort_keys=True),
        _FILES: json.dumps(files),
    }
    group.attrs.put(attrs | {_SEAL: _digest(attrs)})


def open_store(path: Path, kind: str, load_text: bool = True) -> xr.Dataset:
    """A lazy dataset, without dask. Each chunk is verified when it is read.

    Text is read at once, as Python strings. Without ``load_text`` it stays lazy too, in NumPy's
    own string type.
    """
    import xarray as xr

    store, attrs = _verified(path, kind)
    dataset = xr.open_dataset(store, engine="zarr", consolidated=False, chunks=None, cache=False)  # type: ignore[arg-type]
    dataset = _with_plain_text(dataset) if load_text else dataset.drop_encoding()
    dataset.attrs = attrs
    if attrs["format_version"] == 1:
        dataset.attrs |= _lattice_attributes(dataset)
        dataset = complete_spectra(dataset) if kind == "spectra" else dataset
    return dataset


def read_arrays(path: Path, kind: str) -> tuple[dict[str, Array], dict[str, Any]]:
    """Every array of a store, verified, and its attributes. This does not import xarray."""
    store, attrs = _verified(path, kind)
    group = zarr.open_group(store, mode="r", use_consolidated=False, zarr_format=3)
    # Older releases of xarray store booleans as int8, and note the true type in an attribute.
    arrays = {
        name: np.asarray(array[...], bool if array.attrs.get("dtype") == "bool" else None)
        for name, array in sorted(group.arrays())
    }
    return arrays, attrs


def read_attributes(path: Path) -> dict[str, Any]:
    """The verified attributes of a store, of whatever kind."""
    return _verified(path, None)[1]


def add_attributes(path: Path, more: Mapping[str, Any]) -> None:
    """Give a store those of the attributes that it lacks, and seal it again."""
    group = zarr.open_group(path, mode="r+", use_consolidated=False)
    attrs = dict(more) | {key: value for key, value in group.attrs.items() if key != _SEAL}
    group.attrs.put(attrs | {_SEAL: _digest(attrs)})


def verify_store(path: Path) -> None:
    """Check every file of a store, of whatever kind."""
    store, _ = _verified(path, None)
    for name in store.files:
        store.check(name, (path / name).read_bytes())


def _with_plain_text(dataset: xr.Dataset) -> xr.Dataset:
    texts = {n: v.astype(object) for n, v in dataset.variables.items() if v.dtype.kind in "UT"}
    return dataset.assign(texts).drop_encoding()


def _lattice_attributes(dataset: xr.Dataset) -> dict[str, Any]:
    """log10(λ / Å) = lattice_start + lattice_step × i, for i below lattice_size."""
    if "wavelength" not in dataset.dims or "wavelength" not in dataset.variables:
        return {}
    from starloom.spectral.lattice import Lattice

    try:
        lattice = Lattice.of(dataset["wavelength"].values)
    except StarloomError:  # a prediction may lie on any wavelengths
        return {}
    return {f"lattice_{name}": value for name, value in asdict(lattice).items()}


def _encoding(variable: xr.Variable, chunks: Mapping[str, int]) -> dict[str, Any]:
    sizes = variable.sizes.items()
    encoding: dict[str, Any] = {"chunks": tuple(chunks.get(str(d), max(n, 1)) for d, n in sizes)}
    if variable.dtype.kind == "f" and variable.ndim > 1:
        encoding["compressors"] = BloscCodec(cname="lz4", shuffle="shuffle")
    return encoding


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _digest(attrs: Mapping[str, Any]) -> str:
    return _sha256(json.dumps(attrs, sort_keys=True).encode())


def _verified(path: Path, kind: str | None) -> tuple[_VerifiedStore, dict[str, Any]]:
    """The store, and its attributes; their ``store_sha256`` identifies its whole content."""
    if not path.exists():
        raise StarloomError(f"{path} does not exist. Build it with `dvc repro`, or `dvc pull` it.")
    try:
        attrs = dict(json.loads((path / _ROOT).read_bytes())["attributes"])
        version, seal = int(attrs["format_version"]), attrs.pop(_SEAL)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StarloomError(
            f"{path / _ROOT} is missing or damaged, or not from starloom ({error!r})"
        ) from error
    if version > FORMAT_VERSION:
        raise StarloomError(
            f"{path} has format version {version}, and this starloom reads up to "
            f"{FORMAT_VERSION}. Upgrade starloom."
        )
    if seal != _digest(attrs):
        raise StarloomError(f"{path / _ROOT} is damaged: its checksum does not match")
    if kind not in (None, attrs["product"]):
        raise StarloomError(f"{path} holds a {attrs['product']} product, not a {kind} product")
    files = json.loads(attrs.pop(_FILES))
    for name in files:
        if not (path / name).is_file():
            raise StarloomError(f"{path / name} is missing, so the store is incomplete")
    return _VerifiedStore(path, files), attrs | {_SEAL: seal}


class _VerifiedStore(WrapperStore[LocalStore]):
    """Serves only the files that the writer listed, and only with their listed checksums."""

    def __init__(self, path: Path, files: dict[str, str]) -> None:
        super().__init__(LocalStore(path, read_only=True))
        self.folder, self.files = path, files

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        if key != _ROOT and key not in self.files:
            return None
        buffer = await super().get(key, prototype, byte_range)
        if key != _ROOT:
            self.check(key, buffer.to_bytes() if buffer else b"")
        return buffer

    def check(self, key: str, content: bytes) -> None:
        if _sha256(content) != self.files[key]:
            raise StarloomError(f"{self.folder / key} is damaged: its checksum does not match")
