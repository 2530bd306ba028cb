"""Work as dask tasks, which run in this process, on local processes or on a cluster.

Only the scheduler differs. Results come back in order, and only a few tasks for each worker exist
at a time, so memory does not grow with a survey.
"""

import gc
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

import dask
import psutil
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController

from starloom.errors import StarloomError

Item = TypeVar("Item")
Result = TypeVar("Result")

GIVEN: dict[str, object] = {}
"""The large objects, such as the fitter, that tasks in this process refer to by name."""
CAN_FORK = sys.platform == "linux"
"""Windows cannot fork, and the system libraries of macOS do not survive it."""
_WORKER_MEMORY = 2**30
_TASKS_A_WORKER = 16
"""In one graph for local workers, which then wait for each other for about a thirtieth of it."""
_FEW_READINGS = 3
"""So few tasks read their files sooner than workers start and share them."""


class Workers:
    """A context in which tasks are shared. No worker is started without need.

    Parameters
    ----------
    jobs
        The most local processes; by default, one a core. With 1, tasks run in this process.
    scheduler
        The address of a dask cluster, which is then used instead. With neither argument, an active
        ``distributed.Client`` is used.
    """

    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        if jobs is not None and jobs < 1:
            raise StarloomError(f"The number of jobs must be 1 or more, not {jobs}")
        usual = max(min(CPU_COUNT, psutil.virtual_memory().total // _WORKER_MEMORY), 1)
        # A worker of the user's own pool may have no children.
        self._jobs = 1 if multiprocessing.current_process().daemon else jobs or usual
        self._scheduler, self._is_chosen = scheduler, jobs is not None
        self._run, self._given = uuid.uuid4().hex, dict[str, object]()
        self._pool: Executor | None = None
        self._pool_size = 0
        self._scratch: Path | None = None

    @classmethod
    def from_environment(cls) -> Self:
        """A stage's workers. They are no settings, so they never make it stale."""
        return cls(jobs_from_environment(), os.environ.get("STARLOOM_SCHEDULER", "").strip())

    def __enter__(self) -> Self:
        self._cluster, self._stack = None, ExitStack()
        # Without the module, which is slow to import, there can be no client.
        if self._scheduler or (not self._is_chosen and "distributed" in sys.modules):
            from starloom.execution.cluster import connect

            self._cluster = connect(self._scheduler, self._stack)
        self._stack.enter_context(one_blas_thread())
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with self._stack:
            if error and self._scratch:  # its removal ends the workers, whatever they are doing
                shutil.rmtree(self._scratch, ignore_errors=True)
            self._stop_pool()

    def map(
        self,
        task: Callable[..., Result],
        items: Iterable[Item],
        *,
        given: object = None,
        few: int = 1,
        folder: Path | None = None,
        files_of: Callable[[Item], Iterable[Path]] | None = None,
        loaded: Callable[[Item], Item] | None = None,
    ) -> Iterator[Result]:
        """The task's result for each item, lazily and in order. A task may be run twice.

        Parameters
        ----------
        task, items
            They are pickled. The items may come from another ``map`` of these workers.
        given
            A large object that each worker gets once. The task is then ``task(given, item)``.
        few
            No local workers are started for this many items, or fewer.
        folder, files_of
            What the task needs on the disk: a folder with a name unique to this run, and an
            item's files. If a cluster's workers do not see them, the task runs in this process.
        loaded
            Gives an item that needs no disk, which is then sent to such workers instead.
        """
        if given is not None:
            task = partial(_with_given, task, self._share(given))
        if self._cluster:
            yield from self._cluster.map(task, items, folder, files_of, loaded)
            return
        items = iter(items)
        while some := list(islice(items, _TASKS_A_WORKER * self._jobs if self._jobs > 1 else 1)):
            if self._jobs > 1 and (self._pool or len(some) > few):
                yield from map(_from_file, self._on_processes(task, some))
            else:
                yield from (one.compute(scheduler=dask.get) for one in graph(task, some))

    def map_files(
        self,
        task: Callable[..., Result],
        items: Iterable[Item],
        files_of: Callable[[Item], Iterable[Path]],
        **options: Any,
    ) -> Iterator[Result]:
        """``map`` as the readers of spectra take it."""
        return self.map(task, items, few=_FEW_READINGS, files_of=files_of, **options)

    def _share(self, given: object) -> str:
        """The name under which every worker will find the object in ``GIVEN``."""
        if (name := f"starloom-{self._run}-{id(given)}") not in self._given:
            self._given[name] = GIVEN[name] = given
            self._stack.callback(GIVEN.pop, name, None)
            self._stop_pool()  # local workers get such objects when they start
            if self._cluster:
                self._cluster.send(name, given)
        return name

    def _on_processes(self, task: Callable[[Item], Any], items: list[Item]) -> tuple[Any, ...]:
        """If a worker dies, half as many start afresh, since memory has most likely run out."""
        if self._scratch is None:
            self._scratch = Path(tempfile.mkdtemp(prefix="starloom-"))
            self._stack.callback(shutil.rmtree, self._scratch, ignore_errors=True)
        while True:
            if self._pool_size < (size := min(self._jobs, len(items))):
                self._stop_pool()
                self._pool, self._pool_size = _new_pool(size, self._scratch, self._given), size
            tasks = graph(partial(_to_file, task, self._scratch), items)
            try:
                # Python warns of any fork beside threads. Those of zarr and Arrow are made for it.
                with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                    return tuple(dask.compute(*tasks, scheduler=self._pool))
            except BrokenExecutor:
                if self._pool_size == 1:
                    raise StarloomError(
                        "Every worker process died; if memory ran out, use fewer jobs."
                    ) from None
                self._jobs = self._pool_size // 2
                self._stop_pool(wait=False)  # another pool's forks may hold its pipes open
                print(f"A worker process died. The run goes on with {self._jobs}.", file=sys.stderr)

    def _stop_pool(self, wait: bool = True) -> None:
        if self._pool:
            self._pool.shutdown(wait)
        self._pool, self._pool_size = None, 0


def graph(task: Callable[[Item], Any], items: Iterable[Item]) -> list[Delayed]:
    """A dask task for each item. Inside a partial, dask neither searches nor rebuilds the item."""
    return [
        dask.delayed(partial(task, item))(dask_key_name=f"starloom-{uuid.uuid4().hex}")
        for item in items
    ]


def jobs_from_environment() -> int | None:
    """The most local processes that a stage may use, if the user has said."""
    jobs = os.environ.get("STARLOOM_JOBS", "").strip()
    if jobs and not (jobs.isdecimal() and int(jobs)):
        raise StarloomError(f"STARLOOM_JOBS must be a whole number above 0, not {jobs!r}")
    return int(jobs) if jobs else None


def one_blas_thread() -> Any:
    """Limit the threads of linear algebra at once. As a context, this restores them on leaving.

    Threads would compete with the other workers, and change the last digits of a sum.
    """
    return _blas_libraries().limit(limits=1)


@cache
def _blas_libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be found)

    return ThreadpoolController()


def _with_given(task: Callable[..., Result], name: str, item: Any) -> Result:
    return task(GIVEN[name], item)


def _new_pool(size: int, scratch: Path, given: dict[str, object]) -> Executor:
    """Processes that open no port. Python's usual way to start them would run a script again."""
    start: dict[str, Any] = {"initializer": _begin, "initargs": (os.getpid(), scratch, given)}
    if CAN_FORK:
        return ProcessPoolExecutor(size, multiprocessing.get_context("fork"), **start)
    from joblib.externals import loky

    return loky.ProcessPoolExecutor(size, **start)


def _begin(parent: int, scratch: Path, given: dict[str, object]) -> None:
    """Prepare a local worker."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # The parent's streams may be a progress bar's or a notebook's, whose threads are not here.
    sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1, closefd=False)
    gc.freeze()  # a collection would copy all the parent's memory that it visits
    GIVEN.update(given)
    one_blas_thread()
    threading.Thread(target=_end_with, args=(parent, scratch), daemon=True).start()


def _end_with(parent: int, scratch: Path) -> None:
    """End this worker when its parent dies, or removes the run's folder."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.status() != psutil.STATUS_ZOMBIE and scratch.exists():
            time.sleep(0.1)
    shutil.rmtree(scratch, ignore_errors=True)
    psutil.Process().terminate()


def _to_file(task: Callable[[Item], Any], scratch: Path, item: Item) -> Path | bytes:
    """Results go by file: a worker killed halfway through a long message would hang the pool."""
    content, path = pickle.dumps(task(item), pickle.HIGHEST_PROTOCOL), scratch / uuid.uuid4().hex
    try:
        path.write_bytes(content)
    except OSError:  # a full disk
        return content
    return path


def _from_file(result: Path | bytes) -> Any:
    if isinstance(result, bytes):
        return pickle.loads(result)
    content = result.read_bytes()
    result.unlink()
    return pickle.loads(content)
