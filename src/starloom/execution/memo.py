"""Fit results, remembered by what went into them.

Resuming a run and adding spectra are this one mechanism. Each fitter has a folder, in which each
run makes one for its batch files. A file is never changed, and its name begins with its checksum,
so one cut short or damaged is known.
"""

import hashlib
import io
import os
import shutil
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from filelock import FileLock

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.schema.fits import Columns, joined
from starloom.store.cache import cache_folder, remove_unused
from starloom.store.rows import LONGEST_HEADER, as_columns, as_records

KEY = "memo_key"
"""The column of a batch that holds its spectra's keys."""
KEY_TYPE = "S16"
_ABANDONED_DAYS = 30


def spectrum_keys(spectra: xr.Dataset) -> Array:
    """(spectrum,): a hash of everything that the dataset says about each spectrum."""
    names = sorted(str(n) for n, v in spectra.variables.items() if "spectrum" in v.dims)
    hashes = [hashlib.sha256(repr(names).encode()) for _ in range(spectra.sizes["spectrum"])]
    for name in names:
        values = spectra.variables[name].transpose("spectrum", ...).values
        if values.ndim > 1:
            rows = [row.data for row in np.ascontiguousarray(values)]
        else:
            rows = [repr(value).encode() for value in values.tolist()]
        for digest, row in zip(hashes, rows, strict=True):
            digest.update(row)
            digest.update(b"\n")
    return np.array([digest.digest() for digest in hashes], KEY_TYPE)


class Results(NamedTuple):
    """Where the results of some spectra lie, for whichever process needs them."""

    rows: Array
    """The spectra's rows in the input."""
    batch: Path | Columns
    """A file in the memo, or the results themselves."""
    within: Array | slice = slice(None)
    """Their rows in that file."""


def gathered(parts: Sequence[Results]) -> Columns:
    """The results, in the order of the input."""
    batches = []
    for _, batch, within in parts:
        if isinstance(batch, Path):
            if (records := _read(batch)) is None:
                raise StarloomError(f"{batch} changed during the fit. Run it again.")
            batch = as_columns(records[within])
        batches.append({name: values for name, values in batch.items() if name != KEY})
    order = np.argsort(np.concatenate([part.rows for part in parts]))
    return {name: values[order] for name, values in joined(batches).items()}


def save(batch: Columns, folder: Path) -> Path:
    """Write a batch of results and their keys to a run's folder, or raise ``OSError``."""
    np.save(content := io.BytesIO(), as_records(batch))
    path = folder / f"{_checksum(content.getvalue())}-{uuid.uuid4().hex[:8]}.npy"
    try:
        path.write_bytes(content.getvalue())
    except OSError:
        path.unlink(missing_ok=True)
        raise
    return path


class Memo:
    """One fitter's results from earlier runs. Only their keys are held in memory.

    With no ``folder``, nothing is found and nothing is kept.
    """

    def __init__(self, folder: Path | None, fitter_key: str) -> None:
        own = folder and folder.resolve() / _checksum(fitter_key.encode())
        self._files: list[Path] = []
        keys = [np.empty(0, KEY_TYPE)]
        for path in sorted(own.glob("*/*.npy")) if own else []:
            if (records := _read(path)) is not None:
                self._files.append(path)
                keys.append(records[KEY].copy())
        self._starts = np.cumsum([len(part) for part in keys])
        self._keys = np.concatenate(keys)
        self._order, self.size = np.argsort(self._keys), len(self._keys)
        self.folder = own and own / uuid.uuid4().hex
        """For this run's batches. Its name is new, so a worker that finds it shares the disk."""
        if self.folder:
            with suppress(OSError):  # ``keep`` will say so
                self.folder.mkdir(parents=True)

    def find(self, keys: Array, rows: Array) -> tuple[list[Results], Array]:
        """The results that are remembered for these rows, and which of the rows have none."""
        places = self._order[np.searchsorted(self._keys, keys, sorter=self._order) % self.size]
        is_known = self._keys[places] == keys
        places, rows = places[is_known], rows[is_known]
        files = np.searchsorted(self._starts, places, side="right") - 1
        found = [
            Results(rows[files == file], self._files[file], places[files == file] - start)
            for file, start in zip(np.unique(files), self._starts[np.unique(files)], strict=True)
        ]
        return found, ~is_known

    def keep(self, results: Results) -> Results:
        """Save results that their worker could not. A full disk ends the keeping, not the fit."""
        try:
            if self.folder and not isinstance(results.batch, Path):
                self.folder.mkdir(parents=True, exist_ok=True)
                return Results(results.rows, save(results.batch, self.folder))
        except OSError as error:
            print(
                f"{self.folder} cannot be written: {error.strerror}. The fit goes on, but if it "
                "is stopped, it will resume from here.",
                file=sys.stderr,
            )
            self.folder = None
        return results


@contextmanager
def memo_until_done(inputs: Sequence[Path]) -> Iterator[Path | None]:
    """A folder in the user's cache for the fits of these files, removed when all goes well.

    It is None if there is no room for one, or if another run on the same files is using it.
    """
    try:
        parent = cache_folder("unfinished-fits")
        folder = parent / _checksum(b"\0".join(sorted(os.fsencode(p.resolve()) for p in inputs)))
        remove_unused(set(parent.iterdir()) - {folder}, _ABANDONED_DAYS)
        folder.mkdir(exist_ok=True)
        lock = FileLock(folder / "lock").acquire(blocking=False)
    except OSError:  # a lock that is held raises one too
        lock = None
    if lock is None:
        yield None
        return
    with lock:
        try:
            yield folder
        except BaseException:
            if any(_read(path) is not None for path in folder.rglob("*.npy")):
                print("The finished fits are kept. Run it again to resume.", file=sys.stderr)
            else:
                shutil.rmtree(folder, ignore_errors=True)
            raise
        shutil.rmtree(folder, ignore_errors=True)


def _read(path: Path) -> Array | None:
    """A batch file's records, or None if it is damaged or gone."""
    with suppress(OSError):
        if path.name.startswith(_checksum(content := path.read_bytes())):
            return np.asarray(np.load(io.BytesIO(content), max_header_size=LONGEST_HEADER))
    return None


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
