"""One pass of a fitter over batches of spectra, in which only those not in the memo are fitted."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from starloom.errors import StarloomError
from starloom.execution.batch import Batch, BatchFitter
from starloom.execution.held import Held
from starloom.execution.memo import Kept, Memo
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


@dataclass
class Run:
    workers: Workers
    fitter: Held[BatchFitter]
    memo: Memo
    total: int | None
    """The number of spectra, if it is known."""
    progress: bool
    fitted: int = field(default=0, init=False)
    remembered: int = field(default=0, init=False)

    def results(self, batches: Iterable[Batch], size: int) -> Iterator[Results]:
        """The results of each batch, in order. A batch has about ``size`` spectra."""
        # For each batch, its results so far, and how many more are being fitted.
        waiting: deque[tuple[Results, int]] = deque()

        def unfitted() -> Iterator[Batch]:
            for batch in batches:
                if batch.keys is None and len(self.memo):
                    batch = replace(batch, keys=batch.find_keys())
                places = np.full(len(batch), -1)
                places = places if batch.keys is None else self.memo.find(batch.keys)
                new, known = np.flatnonzero(places < 0), np.flatnonzero(places >= 0)
                known = known[np.argsort(places[known])]
                waiting.append(
                    (Results(self.memo.rows(places[known]), np.r_[known, new]), len(new))
                )
                self.remembered += len(known)
                advance(len(known))
                if len(new):
                    yield batch.part(new)

        task = partial(Batch.fit, fitter=self.fitter, for_memo=self.memo.keeps)
        with _progress_bar(self.total, self.progress) as advance:
            few = SMALL_JOB // size
            for found in self.workers.map(task, unfitted(), few=few, whole=Batch.loaded):
                count = 0
                while not count:
                    results, count = waiting.popleft()
                    if count:
                        results.parts.append(
                            self.memo.add(found) if isinstance(found, bytes) else Kept(found)
                        )
                        self.fitted += count
                        advance(count)
                    yield results
            yield from (results for results, _ in waiting)
        if not self.fitted + self.remembered:
            raise StarloomError("There are no spectra to fit")
        if self.progress and (self.remembered or self.fitted > SMALL_JOB):
            counts = f"{self.fitted:,} fitted, {self.remembered:,} remembered"
            print(f"Spectra: {counts}.", file=sys.stderr)


@contextmanager
def _progress_bar(total: int | None, shown: bool) -> Iterator[Callable[[int], None]]:
    """Gives the function that advances it."""
    if not shown:
        yield lambda count: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Fitting", total=total)
        yield lambda count: bar.advance(task, count)
