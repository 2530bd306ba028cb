"""Running a fitter over many spectra: in this process, in local workers or on a cluster."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import xarray as xr

from starloom.execution.batch import Batch, BatchFitter, Inherited, without_labels
from starloom.execution.memo import Memo
from starloom.execution.run import SMALL_JOB, Run
from starloom.execution.visits import star_batches, star_numbers
from starloom.execution.workers import Workers
from starloom.fitting.fitter import as_fits
from starloom.schema.fits import joined
from starloom.store.rows import PIXEL_BLOCK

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
