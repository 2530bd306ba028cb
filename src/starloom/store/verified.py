"""Reading and writing Zarr stores that record their own checksums, and are verified as read.

Stores hold no times and no absolute paths.
"""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest
from zarr.codecs import BloscCodec
from zarr.storage import LocalStore, WrapperStore

from starloom import __version__
from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.schema.spectra import PER_SPECTRUM, PIXELS
from starloom.spectral.lattice import Lattice
from starloom.store.atomic import SCRATCH_PREFIX, replacing
from starloom.store.folders import sha256
from starloom.store.manifest import FILES, FORMAT_VERSION, ROOT, SEAL, Manifest, seal_of
from starloom.store.rows import BLOCK, PIXEL_BLOCK

Checksums = dict[str, str]
"""The SHA-256 of files, by their paths in the store."""


def open_store(path: Path, kind: str, load_text: bool = True) -> xr.Dataset:
    """A lazy dataset, without dask. Each chunk is verified when it is read, in any process.

    Text is read at once, as Python strings. Without ``load_text`` it stays lazy too, in NumPy's
    own string type.
    """
    manifest = Manifest.read(path, kind)
    store, attrs = _CheckedStore(path.absolute(), manifest.attrs[SEAL], manifest), manifest.attrs
    dataset = xr.open_dataset(store, engine="zarr", consolidated=False, chunks=None, cache=False)  # type: ignore[arg-type]
    dataset = _with_plain_text(dataset) if load_text else dataset.drop_encoding()
    dataset.attrs = attrs
    if attrs["format_version"] == 1:
        dataset.attrs |= _lattice_attributes(dataset)
    if kind != "spectra" or attrs["format_version"] == FORMAT_VERSION:
        return dataset
    if "library" not in dataset:
        is_miles = [source.startswith("MILES_res2.50_star_") for source in dataset["source"].values]
        names = np.where(is_miles, "MILES", "").astype(object)
        dataset["library"] = "spectrum", names, PER_SPECTRUM["library"].attrs
    return completed(dataset)


def read_arrays(path: Path, kind: str) -> tuple[dict[str, Array], dict[str, Any]]:
    """Every array of a store, by name and in memory, and the store's attributes."""
    dataset = open_store(path, kind)
    variables = dataset.variables.items()
    # One chunk at a time reuses its buffers. All at once would take three times the memory.
    with zarr.config.set({"async.concurrency": 1}):
        return {str(n): np.require(v.values, None, ["C", "W"]) for n, v in variables}, dataset.attrs


class _CheckedStore(WrapperStore[LocalStore]):
    """Serves only the files that the writer listed, and only with their listed checksums.

    The list is long, so it is not pickled: a worker reads it once for itself.
    """

    def __init__(self, folder: Path, seal: str, manifest: Manifest | None = None) -> None:
        super().__init__(LocalStore(folder, read_only=True))
        self.folder, self.seal, self.manifest = folder, seal, manifest

    def __reduce__(self) -> tuple[Any, ...]:
        return _CheckedStore, (self.folder, self.seal)

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        manifest = self.manifest or _manifest_sealed(self.folder, self.seal)
        if key != ROOT and key not in manifest.files:
            return None
        buffer = await super().get(key, prototype, byte_range)
        if key != ROOT:
            content = buffer.as_numpy_array().data if buffer else b""
            manifest.check(key, hashlib.sha256(content).hexdigest())
        return buffer


@lru_cache(maxsize=4)
def _manifest_sealed(folder: Path, seal: str) -> Manifest:
    if (manifest := Manifest.read(folder)).attrs[SEAL] != seal:
        raise StarloomError(f"{folder} has changed during the run")
    return manifest


def completed(spectra: xr.Dataset) -> xr.Dataset:
    """The spectra, with any variable of the schema that they lack as "not known", in no memory."""
    added = {}
    for name, kind in (PIXELS | PER_SPECTRUM).items():
        if name not in spectra.variables:
            dims = ("spectrum", "wavelength") if name in PIXELS else ("spectrum",)
            missing = xr.Variable((), np.array(kind.missing, kind.dtype), kind.attrs)
            added[name] = missing.set_dims({dim: spectra.sizes.get(dim, 1) for dim in dims})
    return spectra.assign(added)


def write_store(
    pieces: xr.Dataset | Iterable[xr.Dataset],
    path: Path,
    kind: str,
    params: Mapping[str, Any] | None = None,
    *,
    chunks: Mapping[str, int] | None = None,
) -> None:
    """Write a dataset, or pieces of one that follow each other along "spectrum".

    ``chunks`` splits the named dimensions; all others are stored whole. Pieces are written one
    at a time, so memory does not grow with their number.
    """
    pieces = iter([pieces] if isinstance(pieces, xr.Dataset) else pieces)
    draft, first = Draft(path, along := "spectrum"), next(pieces)
    draft.begin(first, chunks or {})
    start = first.sizes.get(along, 0)
    for piece in pieces:
        draft.resize(stop := start + piece.sizes[along])
        rows = {str(n): v.values for n, v in piece.variables.items() if along in v.dims}
        draft.write_chunks(start, rows)
        start = stop
    draft.seal(kind, params or {})


@dataclass(frozen=True)
class Draft:
    """A store that is being written, perhaps by several processes. It opens only once sealed."""

    path: Path
    along: str
    """The dimension of its rows."""

    @property
    def scratch(self) -> Path:
        """With ``drafting``, a folder whose name is unique to this run, and which goes with it."""
        return self.path.parent

    def begin(
        self, dataset: xr.Dataset, chunks: Mapping[str, int], of_pixels: Mapping[str, int] = {}
    ) -> None:
        """Write the first rows, and all that does not lie along the rows.

        Variables that lie along "wavelength" take the chunks ``of_pixels``, if any are given.
        """
        dataset = _with_plain_text(dataset).assign_attrs(_lattice_attributes(dataset))
        encoding: dict[Any, dict[str, Any]] = {}
        for name, variable in dataset.variables.items():
            own: Any = of_pixels if of_pixels and "wavelength" in variable.dims else chunks
            encoding[name] = {"chunks": [own.get(d, max(n, 1)) for d, n in variable.sizes.items()]}
            if variable.dtype.kind == "f" and variable.ndim > 1:
                encoding[name]["compressors"] = BloscCodec(cname="lz4", shuffle="shuffle")
        dataset.to_zarr(self.path, mode="w", encoding=encoding, consolidated=False, zarr_format=3)

    def lay_out(self, example: xr.Dataset, rows: int) -> None:
        """Begin a table of so many rows, like the first of ``example``, in a survey's chunks."""
        self.begin(example.head({self.along: 1}), {self.along: BLOCK}, {self.along: PIXEL_BLOCK})
        if rows != 1:
            self.resize(rows)

    def resize(self, rows: int) -> None:
        """Make room for this many rows in all."""
        for _, array in zarr.open_group(self.path, mode="r+", use_consolidated=False).arrays():
            if self.along in (array.metadata.dimension_names or ()):  # type: ignore[union-attr]
                array.resize((rows, *array.shape[1:]))

    def write_chunks(self, start: int, arrays: Mapping[str, Array]) -> Checksums:
        """Write rows from ``start`` on, and give the checksum of each array's chunk there.

        Each file appears at once, so this may be repeated.
        """
        files = []
        for name, values in arrays.items():
            array = zarr.open_array(self.path / name, mode="r+", zarr_format=3)
            array[start : start + len(values)] = values
            files.append(f"{name}/c/{start // array.chunks[0]}" + "/0" * (values.ndim - 1))
        # A chunk that holds only the fill value has no file.
        return {file: sha256(self.path / file) for file in files if (self.path / file).exists()}

    def seal(self, kind: str, params: Mapping[str, Any], written: Iterable[Checksums] = ()) -> None:
        """Record the origin and the checksums. Files that were ``written`` are not read again."""
        known = {name: checksum for part in written for name, checksum in part.items()}
        for left in list(self.path.rglob("*.partial")):  # by a worker that died in zarr's write
            left.unlink()
        files = (file for file in sorted(self.path.rglob("*")) if file.is_file())
        names = [file.relative_to(self.path).as_posix() for file in files]
        if lost := known.keys() - set(names):
            raise StarloomError(
                f"{self.path / min(lost)} was written by a worker, but is not on this disk."
            )
        checksums = {n: known.get(n) or sha256(self.path / n) for n in names if n != ROOT}
        origin = {
            "product": kind,
            "format_version": FORMAT_VERSION,
            "starloom_version": __version__,
            "parameters": json.dumps(params, sort_keys=True),
            FILES: json.dumps(checksums),
        }
        add_attributes(self.path, {}, origin)


@contextmanager
def drafting(path: Path, along: str = "spectrum") -> Iterator[Draft]:
    """A draft beside ``path``, which it replaces if the block ends well, having sealed it."""
    for left in list(path.parent.glob(f"{SCRATCH_PREFIX}*/{path.name}")):  # by a killed run
        shutil.rmtree(left.parent, ignore_errors=True)
    with replacing(path, overwrite=True) as draft:
        yield Draft(draft.resolve(), along)


def add_attributes(path: Path, more: Mapping[str, Any], instead: Mapping[str, Any] = {}) -> None:
    """Give a store those of ``more`` attributes that it lacks, and all of ``instead``; seal it."""
    group = zarr.open_group(path, mode="r+", use_consolidated=False)
    attrs = {key: value for key, value in {**more, **group.attrs, **instead}.items() if key != SEAL}
    group.attrs.put(attrs | {SEAL: seal_of(attrs)})


def _with_plain_text(dataset: xr.Dataset) -> xr.Dataset:
    texts = {n: v.astype(object) for n, v in dataset.variables.items() if v.dtype.kind in "UT"}
    return dataset.assign(texts).drop_encoding()


def _lattice_attributes(dataset: xr.Dataset) -> dict[str, Any]:
    """log10(λ / Å) = lattice_start + lattice_step × i, for i below lattice_size."""
    if "wavelength" not in dataset.dims or "wavelength" not in dataset.variables:
        return {}
    try:
        lattice = Lattice.of(dataset["wavelength"].values)
    except StarloomError:  # a prediction may lie on any wavelengths
        return {}
    return {f"lattice_{name}": value for name, value in asdict(lattice).items()}
