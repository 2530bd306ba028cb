"""How work on files is handed to other processes, of which this package knows nothing else."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_FILES_A_TASK = 512


class FileMap(Protocol):
    """Like ``map``: lazy, and in order. ``files_of`` gives the files that an item's task opens."""

    def __call__(
        self,
        task: Callable[[Item], Result],
        items: Iterable[Item],
        files_of: Callable[[Item], Iterable[Path]],
    ) -> Iterator[Result]: ...


def here(task: Callable[[Item], Result], items: Iterable[Item], files_of: Any) -> Iterator[Result]:
    """The ``FileMap`` that runs in this process."""
    return map(task, items)


def for_each_file(
    look: Callable[[Path], Result], paths: Iterable[Path], map_: FileMap
) -> Iterator[Result]:
    """What a quick ``look`` finds in each file, in order."""
    waiting = iter(paths)
    tasks = iter(lambda: list(islice(waiting, _FILES_A_TASK)), [])
    return chain.from_iterable(map_(partial(_each, look), tasks, iter))


def _each(look: Callable[[Path], Result], paths: list[Path]) -> list[Result]:
    return [look(path) for path in paths]
