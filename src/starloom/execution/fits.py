"""Fitting many spectra. A task reads its batch, fits it, and writes the results to the memo.

A batch is a dataset of a few spectra, with the ``row`` of each in the input. For a joint fit it
also has their ``star``, and a star's visits are adjacent. The pixels of a store stay lazy in it, so
that it is the worker which reads them.
"""

import hashlib
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import xarray as xr
from tqdm import tqdm

from starloom.errors import StarloomError
from starloom.execution.memo import KEY, Memo, Results, gathered, save, spectrum_keys
from starloom.execution.workers import Workers
from starloom.fitting.fitter import as_fits
from starloom.schema import Array
from starloom.schema.fits import Columns, joined
from starloom.schema.spectra import KNOWN
from starloom.store.rows import BLOCK, PIXEL_BLOCK, read_rows
from starloom.store.verified import Checksums, Draft, drafting, open_store

SMALL_JOB = 256
"""No local workers are started for this many spectra, or fewer."""
_BATCH = 128
"""Spectra in a task, unless they come from a store."""


class BatchFitter(Protocol):
    """What is needed of a fitter."""

    @property
    def key(self) -> str:
        """Changes whenever the results would."""

    def columns(self, spectra: xr.Dataset, joint: bool = False) -> Columns:
        """Variables of ``schema.fits``. Unless it is ``joint``, a row depends on no other."""


def fit_spectra(
    spectra: xr.Dataset | Iterable[xr.Dataset],
    fitter: BatchFitter,
    *,
    stars: Array | None = None,
    memo: Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> xr.Dataset:
    """The fitter's row for each spectrum, in input order, the same however the work is shared.

    Parameters
    ----------
    spectra
        They may be lazy, or come in pieces; only a few batches a worker are in memory at a time.
    fitter
        It never sees known labels.
    stars
        For a joint fit of one dataset: the number of each spectrum's star, or −1 to fit it alone.
    memo
        A folder that keeps results as they come. Those found there are not fitted again.
    jobs, scheduler
        As for ``Workers``.
    progress
        Show a bar on standard error.
    """
    if isinstance(spectra, xr.Dataset):
        total = spectra.sizes["spectrum"]
        batches = _batches([spectra]) if stars is None else _star_batches(spectra, stars)
    else:
        total, batches = None, _batches(spectra)
    with Workers(jobs, scheduler) as workers:
        share = partial(workers.map, given=fitter, few=SMALL_JOB // _BATCH)
        results = _results(batches, _keys, share, Memo(memo, fitter.key), total, progress)
        return as_fits(gathered(results))


def fit_store(
    source: Path,
    target: Path,
    fitter: BatchFitter,
    workers: Workers,
    memo: Path,
    params: Mapping[str, Any],
) -> None:
    """Fit a store of spectra in flat memory, and write that of their fits, with these ``params``.

    Workers that share the disk read the pixels and write the chunks. The others are sent spectra.
    The target is replaced only when it is complete.
    """
    spectra = _numbered(open_store(source, "spectra", load_text=False))
    total, blocks = spectra.sizes["spectrum"], defaultdict(list)
    with drafting(target) as draft, workers:
        share = partial(workers.map, folder=draft.scratch)
        fit = partial(share, given=fitter, loaded=xr.Dataset.compute)
        keys, earlier = share(_keys, _stored_batches(spectra)), Memo(memo, fitter.key)
        for results in _results(
            _stored_batches(spectra), lambda _: next(keys), fit, earlier, total
        ):
            blocks[results.rows[0] // BLOCK].append(results)
        draft.lay_out(as_fits(gathered(blocks[0][:1])), total)
        written = share(partial(_write_block, draft), blocks.values(), files_of=_files_of)
        draft.seal("fits", params, written)


def _results(
    batches: Iterable[xr.Dataset],
    keys_of: Callable[[xr.Dataset], Array],
    share: Callable[..., Iterator[Results]],
    memo: Memo,
    total: int | None,
    progress: bool = True,
) -> list[Results]:
    """Fit what the memo lacks."""
    remembered: list[Results] = []
    fitted: list[Results] = []
    fit = partial(_fit, folder=memo.folder)

    def unfitted() -> Iterator[xr.Dataset]:
        for batch in batches:
            found, is_new = memo.find(keys_of(batch), batch["row"].values)
            remembered.extend(found)
            bar.update(_count(found))
            if is_new.any():
                yield batch.isel(spectrum=is_new) if found else batch

    # With disable=None, only a terminal shows the bar.
    with tqdm(desc="Fitting", total=total, leave=False, disable=None if progress else True) as bar:
        for results in share(fit, unfitted() if memo.size else batches):
            fitted.append(memo.keep(results))
            bar.update(len(results.rows))
    if not (fitted or remembered):
        raise StarloomError("There are no spectra to fit")
    if progress and (remembered or _count(fitted) > SMALL_JOB):
        counts = f"{_count(fitted):,} fitted, {_count(remembered):,} remembered"
        print(f"Spectra: {counts}.", file=sys.stderr)
    return remembered + fitted


def _fit(fitter: BatchFitter, batch: xr.Dataset, folder: Path | None) -> Results:
    batch = batch.load()
    stars = [fitter.columns(batch.isel(spectrum=rows), joint=True) for rows in _visits(batch)]
    columns = joined(stars) if stars else fitter.columns(batch)
    if folder:
        columns = columns | {KEY: _keys(batch)}
        with suppress(OSError):  # the coordinator will try
            return Results(batch["row"].values, save(columns, folder))
    return Results(batch["row"].values, columns)


def _keys(batch: xr.Dataset) -> Array:
    """Those of the memo. In a joint fit, a visit's key depends on its star's other visits."""
    keys = spectrum_keys(batch.drop_vars(["row", "star"], errors="ignore"))
    for rows in _visits(batch):
        star = keys[rows].tobytes()
        keys[rows] = [hashlib.sha256(own + star).digest() for own in keys[rows]]
    return keys


def _visits(batch: xr.Dataset) -> list[Array]:
    """The places of each star's visits, if the fit is joint."""
    if "star" not in batch:
        return []
    return np.split(np.arange(batch.sizes["spectrum"]), np.flatnonzero(np.diff(batch["star"])) + 1)


def _write_block(draft: Draft, block: list[Results]) -> Checksums:
    return draft.write_chunks(min(part.rows[0] for part in block), gathered(block))


def _files_of(block: list[Results]) -> list[Path]:
    return [part.batch for part in block if isinstance(part.batch, Path)]


def _count(parts: list[Results]) -> int:
    return sum(len(part.rows) for part in parts)


def _numbered(spectra: xr.Dataset, start: int = 0) -> xr.Dataset:
    """With ``row``, and without known labels, so that editing a label table refits nothing."""
    rows = start + np.arange(spectra.sizes["spectrum"])
    return spectra.drop_vars([*KNOWN, "star"], errors="ignore").assign(row=("spectrum", rows))


def _split(spectra: xr.Dataset, size: int) -> Iterator[xr.Dataset]:
    starts = range(0, spectra.sizes["spectrum"], size)
    return (spectra.isel(spectrum=slice(start, start + size)) for start in starts)


def _batches(pieces: Iterable[xr.Dataset]) -> Iterator[xr.Dataset]:
    """Batches in memory. A worker may not be able to read what a user's dataset refers to."""
    start = 0
    for piece in pieces:
        for chunk in _split(_numbered(piece, start), PIXEL_BLOCK):
            yield from _split(chunk.load(), _BATCH)
        start += piece.sizes["spectrum"]


def _star_batches(spectra: xr.Dataset, stars: Array) -> Iterator[xr.Dataset]:
    """Batches of whole stars. Each ends with the star that brings it to ``_BATCH`` spectra."""
    stars = np.where(stars < 0, -1 - np.arange(len(stars)), stars)
    order = np.argsort(stars, kind="stable")
    firsts = np.unique(stars[order], return_index=True)[1]
    cuts = firsts[np.flatnonzero(np.diff(firsts // _BATCH)) + 1]
    whole = _numbered(spectra).assign(star=("spectrum", stars))
    return (whole.isel(spectrum=rows).compute() for rows in np.split(order, cuts) if len(rows))


def _stored_batches(spectra: xr.Dataset) -> Iterator[xr.Dataset]:
    """One for each chunk of pixels. The facts are read here, since their chunks hold more rows."""
    names = [str(n) for n, variable in spectra.variables.items() if variable.dims == ("spectrum",)]
    for block in _split(spectra, BLOCK):
        facts = {name: ("spectrum", values) for name, values in read_rows(block, names).items()}
        yield from _split(block.assign(facts), PIXEL_BLOCK)
