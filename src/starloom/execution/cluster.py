"""The workers of a dask cluster, which may join and leave at any time."""

import hashlib
import sys
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Future
from functools import cache
from typing import Any, cast

from distributed import Client, KilledWorker, Worker, WorkerPlugin, get_worker

from starloom.errors import StarloomError
from starloom.execution import held
from starloom.execution.threads import one_blas_thread
from starloom.store.sources import PACKAGE


class ClusterPool:
    """The scheduler gives a lost worker's tasks to the others."""

    def __init__(self, address: str, objects: Mapping[str, Any]) -> None:
        try:
            self._client = Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise StarloomError(f"No dask scheduler answers at {address}: {error}") from error
        self._executor = self._client.get_executor(pure=False)
        self._plugin = f"starloom-{uuid.uuid4().hex}"
        self._size, self._counted = 0, -float("inf")
        if not self._client.nthreads():
            print(f"Waiting for workers to join {address}.", file=sys.stderr)
        self._client.register_plugin(_Holder(held.pickled(objects)), name=self._plugin)

    @property
    def size(self) -> int:
        """How many tasks the cluster can run at once, as of the last second."""
        if time.monotonic() > self._counted + 1 and self._client.status == "running":
            self._size, self._counted = sum(self._client.nthreads().values()), time.monotonic()
        return max(self._size, 1)

    def submit(self, task: Callable[[Any], Any], item: Any) -> Future[Any]:
        """Start a task, whose future ``result`` takes."""
        # Wrapped like this, dask neither searches the item for its own collections nor rebuilds it.
        return cast(Future[Any], self._executor.submit(_Checked(task, item, _package_key())))

    def result(self, future: Future[Any]) -> Any:
        """Wait for a task."""
        try:
            return future.result()
        except KilledWorker as error:
            raise StarloomError("Several workers died on the same spectra.") from error
        except CancelledError as error:
            raise StarloomError("The scheduler was lost, or cancelled the work.") from error

    def close(self) -> None:
        """Leave nothing on the cluster."""
        with self._client:
            if self._client.status == "running":
                self._client.unregister_worker_plugin(self._plugin)


class _Holder(WorkerPlugin):
    """Carries the held objects to each worker once, also to one that joins or restarts later."""

    def __init__(self, objects: Mapping[str, bytes]) -> None:
        self._objects = objects

    def setup(self, worker: Worker) -> None:
        held.receive(self._objects)
        self._limits = one_blas_thread()

    def teardown(self, worker: Worker) -> None:
        self._limits.restore_original_limits()
        for name in self._objects:
            held.LOADERS.pop(name, None)


class _Checked:
    """A task with its item, which only a worker with the same starloom runs."""

    __name__ = "starloom"

    def __init__(self, task: Callable[[Any], Any], item: Any, key: str) -> None:
        self.task, self.item, self.key = task, item, key

    def __call__(self) -> Any:
        if self.key != _package_key():
            raise StarloomError(
                f"The worker at {get_worker().address} has another version of starloom, which "
                "could give other results. Install the same one everywhere; restart the workers."
            )
        return self.task(self.item)


@cache
def _package_key() -> str:
    sources = sorted(PACKAGE.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
