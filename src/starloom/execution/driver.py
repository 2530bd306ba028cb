"""Running a fitter over many spectra: in this process, in local workers or on a cluster."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice, tee
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from starloom.execution.batch import Batch, BatchFitter, Inherited, Stored, without_labels
from starloom.execution.memo import Memo
from starloom.execution.run import SMALL_JOB, Results, Run
from starloom.execution.stores import Sealed
from starloom.execution.visits import star_batches, star_numbers
from starloom.execution.workers import Workers
from starloom.fitting.fitter import as_fits
from starloom.schema.fits import joined
from starloom.store.draft import BLOCK, PIXEL_BLOCK, Checksums, Draft, drafting
from starloom.store.verified import read_rows

_BATCH = 64
"""Spectra in a task, unless they come from a store."""


def fit_spectra(
    spectra: xr.Dataset | Iterable[xr.Dataset],
    fitter: BatchFitter,
    *,
    joint: bool = False,
    memo: Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> xr.Dataset:
    """The fitter's row for each spectrum, in input order, the same however the work is shared.

    Parameters
    ----------
    spectra
        They may be lazy, or come in pieces; only a few batches are in memory at a time.
    fitter
        It never sees known labels.
    joint
        Fit the visits of each star together. Pieces are then all read first.
    memo
        A folder that keeps results as they come. Those found there are not fitted again.
    jobs, scheduler
        The most local processes, by default one a core; or the address of a dask cluster.
    progress
        Show a bar on standard error.
    """
    if joint and not isinstance(spectra, xr.Dataset):
        spectra = xr.concat(pieces, "spectrum") if (pieces := list(spectra)) else []
    total = spectra.sizes["spectrum"] if isinstance(spectra, xr.Dataset) else None
    with Workers(jobs, scheduler) as workers:
        stars = None
        batches: Iterator[Batch]
        if not isinstance(spectra, xr.Dataset):
            batches = chain.from_iterable(_batches_of(piece) for piece in spectra)
        elif joint:
            batches = star_batches(spectra, stars := star_numbers(spectra))
        else:
            batches = _batches_of(spectra, None if workers.is_cluster else workers)
        run = Run(workers, workers.hold(fitter), Memo(memo, fitter.key), total, progress)
        fits = as_fits(joined([results.columns() for results in run.results(batches, _BATCH)]))
    if stars is None:
        return fits
    return fits.isel(spectrum=np.argsort(np.argsort(stars, kind="stable")))


def fit_store(
    source: Path,
    target: Path,
    fitter: BatchFitter,
    workers: Workers,
    *,
    params: Mapping[str, Any] = {},
    memo: Path | None = None,
    progress: bool = False,
) -> None:
    """Fit a store of spectra, and write the store of their fits, in flat memory.

    Workers that share the disk read the pixels and write the chunks. The others are sent spectra.

    Parameters
    ----------
    source, target
        The two stores. The target is replaced only when it is complete.
    fitter, memo, progress
        As for ``fit_spectra``.
    workers
        Not yet entered.
    params
        The settings that the target records.
    """
    store = Sealed.at(source, "spectra")
    total = store.open().sizes["spectrum"]
    with drafting(target) as draft, workers:
        run = Run(workers, workers.hold(fitter), Memo(memo, fitter.key), total, progress)
        batches = _stored_batches(store)
        if len(run.memo):
            batches, again = tee(batches)
            keys = workers.map(Batch.find_keys, again)
            batches = (replace(b, keys=k) for b, k in zip(batches, keys, strict=True))
        found = run.results(batches, PIXEL_BLOCK)
        first = next(found)
        draft.lay_out(as_fits(first.columns()), "spectrum")
        found = chain([first], found)
        blocks = iter(lambda: list(islice(found, BLOCK // PIXEL_BLOCK)), [])
        write, checksums = partial(_write_block, draft), Checksums()
        for written in workers.map(write, zip(count(0, BLOCK), blocks), folder=draft.scratch):
            checksums |= written
        draft.finish("spectrum", total, checksums, "fits", params)


def _batches_of(spectra: xr.Dataset, forks: Workers | None = None) -> Iterator[Batch]:
    """Spectra in memory need not be sent to workers that are ``forks`` of this process."""
    spectra, total = without_labels(spectra), spectra.sizes["spectrum"]
    if forks and total > SMALL_JOB and _is_in_memory(spectra):
        held = forks.hold(spectra, send=False)
        for start in range(0, total, _BATCH):
            yield Batch(Inherited(held, np.arange(start, min(start + _BATCH, total))))
        return
    for piece in _cut(spectra, PIXEL_BLOCK):
        yield from map(Batch, _cut(piece.compute(), _BATCH))


def _cut(spectra: xr.Dataset, size: int) -> Iterator[xr.Dataset]:
    total = spectra.sizes["spectrum"]
    for start in range(0, total, size):
        yield spectra if total <= size else spectra.isel(spectrum=slice(start, start + size))


def _is_in_memory(spectra: xr.Dataset) -> bool:
    """A lazy variable gives a new array each time. Its open file may not survive a fork."""
    return all(
        not variable.chunks and np.may_share_memory(variable[:1].values, variable[:1].values)
        for variable in spectra.variables.values()
        if "spectrum" in variable.dims
    )


def _stored_batches(store: Sealed) -> Iterator[Batch]:
    spectra = store.open()
    variables, total = without_labels(spectra).variables, spectra.sizes["spectrum"]
    names = [str(name) for name, variable in variables.items() if variable.dims == ("spectrum",)]
    for first in range(0, total, BLOCK):
        rows = np.arange(first, min(first + BLOCK, total))
        facts = read_rows(spectra, names, slice(first, first + BLOCK))
        block = Stored(store, rows, facts)
        for start in range(0, len(rows), PIXEL_BLOCK):
            yield Batch(block.part(rows[start : start + PIXEL_BLOCK] - first))


def _write_block(draft: Draft, block: tuple[int, list[Results]]) -> Checksums:
    start, batches = block
    return draft.write(start, joined([results.columns() for results in batches]))
