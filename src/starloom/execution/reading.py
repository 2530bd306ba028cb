"""Sharing work on users' files among the workers that see the very same files."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from starloom.execution.held import NotShared
from starloom.execution.workers import Workers

Item = TypeVar("Item")
Result = TypeVar("Result")

FEW_TASKS = 3
"""So few are read sooner than workers start and share them."""


@dataclass(frozen=True)
class SharedReading:
    """A ``spectra.sharing.FileMap``. If a worker sees other files, they are read here after all."""

    workers: Workers
    scratch: Path | None = None
    """A folder of this run's, if the tasks write to one."""

    def __call__(
        self,
        task: Callable[[Item], Result],
        items: Iterable[Item],
        files_of: Callable[[Item], Iterable[Path]],
    ) -> Iterator[Result]:
        if self.workers.is_cluster:
            stamped = ((item, _stamp(files_of(item))) for item in items)
            checked = partial(_if_same, task, files_of)
            return self.workers.map(checked, stamped, folder=self.scratch)
        return self.workers.map(task, items, few=FEW_TASKS)


def _stamp(files: Iterable[Path]) -> list[tuple[int, int] | None]:
    """The size and the time of each file, as this machine sees them."""

    def of(path: Path) -> tuple[int, int] | None:
        try:
            status = path.stat()
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    return list(map(of, files))


def _if_same(
    task: Callable[[Item], Result],
    files_of: Callable[[Item], Iterable[Path]],
    stamped: tuple[Item, list[tuple[int, int] | None]],
) -> Result:
    item, stamp = stamped
    if _stamp(files_of(item)) != stamp:
        raise NotShared("A file changed while the spectra were being read. Run it again.")
    return task(item)
