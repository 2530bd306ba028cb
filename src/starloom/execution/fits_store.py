"""Fitting a store of spectra into a store of fits."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice, tee
from pathlib import Path
from typing import Any

import numpy as np

from starloom.execution.batch import Batch, BatchFitter, Stored, without_labels
from starloom.execution.memo import Memo
from starloom.execution.run import Results, Run
from starloom.execution.stores import Sealed
from starloom.execution.workers import Workers
from starloom.fitting.fitter import as_fits
from starloom.schema.fits import joined
from starloom.store.draft import Checksums, Draft, drafting
from starloom.store.rows import BLOCK, PIXEL_BLOCK, read_rows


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
        As for ``driver.fit_spectra``.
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
