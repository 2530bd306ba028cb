"""A dask cluster, whose workers may join and leave at any time, and may not share the disk."""

import hashlib
import os
import pickle
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import cloudpickle
import dask
from distributed import Client, Future, KilledWorker, Worker, WorkerPlugin, get_worker

from starloom.errors import StarloomError
from starloom.execution.workers import GIVEN, Item, Result, graph, one_blas_thread

_TASKS_A_WORKER = 3
"""Under way or finished at a time, so that no worker waits."""
_LARGE_TASKS = {"distributed.admin.large-graph-warning-threshold": "1GB"}
"""A task may carry its spectra, of which dask would warn."""
_ONE_AT_A_TIME = threading.Lock()
"""A fitter fills its tables as it goes, so a worker's threads must not use it at once."""

_Stamps = dict[Path, tuple[int, int] | None]


def connect(address: str | None, stack: ExitStack) -> "Cluster | None":
    """The cluster at an address, or else that of the active client, which stays open."""
    try:
        own = address and stack.enter_context(Client(address, set_as_default=False))
    except (OSError, ValueError) as error:
        raise StarloomError(f"No dask scheduler answers at {address}: {error}") from error
    client = own or _active_client()
    return Cluster(client, stack) if client else None


def _active_client() -> Client | None:
    with suppress(ValueError):
        get_worker()
        return None  # this is itself a task, which could wait for ever for a free worker
    with suppress(ValueError):
        return None if (client := Client.current()).asynchronous else client
    return None


class Cluster:
    """The scheduler gives a lost worker's tasks to the others. Nothing outlasts the ``stack``."""

    def __init__(self, client: Client, stack: ExitStack) -> None:
        self._client, self._stack = client, stack
        self._names: list[str] = []
        self._workers, self._counted = 1, -float("inf")

    def send(self, name: str, given: object) -> None:
        """Put an object in each worker's ``GIVEN``, also in one that joins or restarts later."""
        self._client.register_plugin(_Parcel(name, cloudpickle.dumps(given)))
        self._names.append(name)
        self._stack.callback(self._withdraw, name)

    def map(
        self,
        task: Callable[[Item], Result],
        items: Iterable[Item],
        folder: Path | None,
        files_of: Callable[[Item], Iterable[Path]] | None,
        loaded: Callable[[Item], Item] | None,
    ) -> Iterator[Result]:
        """As ``Workers.map``. Once a worker has not seen the disk, no later task relies on it."""
        queue: deque[tuple[Item, Future[Any] | None]] = deque()
        is_shared = True

        def submit(item: Item) -> Future[Any] | None:
            if is_shared:
                return self._submit(task, item, folder, _stamps(files_of(item) if files_of else ()))
            return self._submit(task, loaded(item), None, {}) if loaded else None

        def first_result() -> Any:
            nonlocal is_shared
            item, future = queue.popleft()
            while future is not None:
                with suppress(_NotShared):
                    return self._result(future)
                is_shared = False
                future = submit(item)
            return task(item)

        def is_ready() -> bool:
            _, future = queue[0]
            return future is None or future.done() or len(queue) >= _TASKS_A_WORKER * self._size()

        for item in items:
            queue.append((item, submit(item)))
            while queue and is_ready():
                yield first_result()
        while queue:
            yield first_result()

    def _submit(
        self, task: Callable[[Item], Any], item: Item, folder: Path | None, files: _Stamps
    ) -> Any:
        checked = partial(_on_worker, task, _package_key(), tuple(self._names), folder, files)
        with dask.config.set(_LARGE_TASKS):
            return self._client.compute(graph(checked, [item])[0], optimize_graph=False)

    def _result(self, future: Future[Any]) -> Any:
        try:
            while not future.done():
                self._size()
                with suppress(TimeoutError):
                    future.exception(timeout=1)
            return future.result()
        except KilledWorker as error:
            raise StarloomError("Several workers died on the same spectra.") from error
        except CancelledError as error:
            raise StarloomError("The scheduler was lost, or cancelled the work.") from error

    def _size(self) -> int:
        """The number of workers as of the last second, and at least 1. None is worth a message."""
        if time.monotonic() > self._counted + 1 and self._client.status == "running":
            before, self._counted = self._workers, time.monotonic()
            with suppress(OSError):  # if the scheduler is lost, its tasks will say so
                self._workers = len(self._client.nthreads())
            if before and not self._workers:
                address = self._client.scheduler.address
                print(f"Waiting for workers to join {address}: it has none.", file=sys.stderr)
        return max(self._workers, 1)

    def _withdraw(self, name: str) -> None:
        if self._client.status == "running":
            self._client.unregister_worker_plugin(name)


class _Parcel(WorkerPlugin):
    """A pickled object. A task unpacks it, so that a failure reaches the user."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name, self.content = name, content

    def teardown(self, worker: Worker) -> None:
        GIVEN.pop(self.name, None)


class _NotShared(Exception):
    """This worker does not see the very files that its task needs."""


def _on_worker(
    task: Callable[[Item], Result],
    package_key: str,
    names: tuple[str, ...],
    folder: Path | None,
    files: _Stamps,
    item: Item,
) -> Result:
    """Run a task, if this worker has the coordinator's starloom and sees what it sees."""
    worker = get_worker()
    if package_key != _package_key():
        raise StarloomError(
            f"The worker at {worker.address} has another version of starloom, which could give "
            "other results. Install the same one everywhere; restart the workers."
        )
    if (folder and not os.access(folder, os.W_OK)) or _stamps(files) != files:
        raise _NotShared
    with _ONE_AT_A_TIME, one_blas_thread():
        for name in set(names) - set(GIVEN):
            GIVEN[name] = pickle.loads(worker.plugins[name].content)  # type: ignore[attr-defined]
        return task(item)


def _stamps(files: Iterable[Path]) -> _Stamps:
    """The size and the time of each file, as this machine sees them."""
    stamps: _Stamps = dict.fromkeys(files)
    for path in stamps:
        with suppress(OSError):
            status = path.stat()
            stamps[path] = status.st_size, status.st_mtime_ns
    return stamps


@cache
def _package_key() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
