"""One pass of a fitter over batches of spectra, in which only those not in the memo are fitted."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from starloom.errors import StarloomError
from starloom.execution.batch import Batch, BatchFitter
from starloom.execution.held import Held
from starloom.execution.memo import Kept, Memo
from starloom.execution.progress import progress_bar
from starloom.execution.workers import Workers
from starloom.schema import Array
from starloom.schema.fits import Columns, joined

SMALL_JOB = 256
"""Up to this many spectra are fitted in this process."""


@dataclass(frozen=True)
class Results:
    """Where the results of a batch of spectra lie."""

    parts: list[Kept]
    order: Array
    """For each row of the parts, one after another, its row in the batch."""

    def columns(self) -> Columns:
        if len(self.parts) == 1 and (np.diff(self.order) > 0).all():
            return self.parts[0].columns()
        columns, rows = joined([part.columns() for part in self.parts]), np.argsort(self.order)
        return {name: values[rows] for name, values in columns.items()}


class _Waiting(NamedTuple):
    results: Results
    unfitted: int
    """How many of the batch's spectra are still being fitted."""


@dataclass
class Run:
    workers: Workers
    fitter: Held[BatchFitter]
    memo: Memo
    total: int | None
    """The number of spectra, if it is known."""
    progress: bool

    def results(self, batches: Iterable[Batch], size: int) -> Iterator[Results]:
        """The results of each batch, in order. A batch has about ``size`` spectra."""
        waiting: deque[_Waiting] = deque()
        fitted = remembered = 0

        def unfitted() -> Iterator[Batch]:
            nonlocal remembered
            for batch in map(self._keyed, batches):
                results, new = self._look_up(batch)
                waiting.append(_Waiting(results, len(new)))
                remembered += len(batch) - len(new)
                advance(len(batch) - len(new))
                if len(new):
                    yield batch.part(new)

        task, few = (
            partial(Batch.fit, fitter=self.fitter, for_memo=self.memo.keeps),
            SMALL_JOB // size,
        )
        with progress_bar(self.total, self.progress) as advance:
            for found in self.workers.map(task, unfitted(), few=few, whole=Batch.loaded):
                kept = self.memo.add(found) if isinstance(found, bytes) else Kept(found)
                while not waiting[0].unfitted:
                    yield waiting.popleft().results
                results, count = waiting.popleft()
                fitted += count
                advance(count)
                yield replace(results, parts=[*results.parts, kept])
            yield from (results for results, _ in waiting)
        if not fitted + remembered:
            raise StarloomError("There are no spectra to fit")
        if self.progress and (remembered or fitted > SMALL_JOB):
            print(f"Spectra: {fitted:,} fitted, {remembered:,} remembered.", file=sys.stderr)

    def _keyed(self, batch: Batch) -> Batch:
        is_needed = batch.keys is None and len(self.memo)
        return replace(batch, keys=batch.find_keys()) if is_needed else batch

    def _look_up(self, batch: Batch) -> tuple[Results, Array]:
        """The results that are remembered, to which those of the other rows will be added."""
        places = np.full(len(batch), -1) if batch.keys is None else self.memo.find(batch.keys)
        new, known = np.flatnonzero(places < 0), np.flatnonzero(places >= 0)
        known = known[np.argsort(places[known])]
        return Results(self.memo.rows(places[known]), np.concatenate([known, new])), new
