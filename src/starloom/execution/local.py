"""Worker processes on this machine: the standard library's pool, as in dask's process scheduler.

They are forks, so they start at once, with the code and the fitter that this process has loaded.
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
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any

from starloom.errors import StarloomError
from starloom.execution import held
from starloom.execution.threads import one_blas_thread

CAN_FORK = sys.platform == "linux"
"""Windows cannot fork, and the system libraries of macOS do not survive it."""
_WORKER_MEMORY = 2**30
_RUNNING = "running"
"""The file whose removal tells the workers to end."""


def usual_count() -> int:
    """As many workers as the cores and the memory allow."""
    import joblib
    import psutil

    return int(max(min(joblib.cpu_count(), psutil.virtual_memory().total // _WORKER_MEMORY), 1))


class LocalPool:
    """If a worker dies, half as many start afresh, since memory has most likely run out."""

    def __init__(self, size: int, objects: Mapping[str, Any]) -> None:
        self.size, self._objects = size, objects
        self._scratch = Path(tempfile.mkdtemp(prefix="starloom-"))
        (self._scratch / _RUNNING).touch()
        self._start()

    def submit(self, task: Callable[[Any], Any], item: Any) -> Future[Any]:
        """Start a task, whose future ``result`` takes."""
        try:
            # Python warns of any fork beside threads. Those of zarr and Arrow are made for it.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                return self._executor.submit(_run, task, item, self._scratch)
        except BrokenExecutor:
            self._restart()
            return self.submit(task, item)

    def result(self, future: Future[Any]) -> Any:
        """Wait for a task. If its worker was lost, this raises ``BrokenExecutor``."""
        found: Path | bytes = future.result()
        if isinstance(found, bytes):
            return pickle.loads(found)
        content = found.read_bytes()
        found.unlink()
        return pickle.loads(content)

    def close(self) -> None:
        """End the workers, whatever they are doing."""
        (self._scratch / _RUNNING).unlink(missing_ok=True)
        self._executor.shutdown()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _start(self) -> None:
        self._executor: Executor
        if CAN_FORK:
            fork = multiprocessing.get_context("fork")
            self._executor = ProcessPoolExecutor(self.size, fork, _begin, (self._scratch,))
        else:  # The standard library's own start would run the user's script again.
            from joblib.externals import loky

            given = self._scratch, held.pickled(self._objects)
            self._executor = loky.ProcessPoolExecutor(self.size, initializer=_begin, initargs=given)

    def _restart(self) -> None:
        if self.size == 1:
            raise StarloomError("Every worker process died; if memory ran out, use fewer jobs.")
        self._executor.shutdown(wait=False)  # another pool's forks may hold its pipes open
        self.size //= 2
        print(f"A worker process died. The run goes on with {self.size}.", file=sys.stderr)
        self._start()


def _begin(scratch: Path, objects: Mapping[str, bytes] | None = None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # The parent's streams may be a progress bar's or a notebook's, whose threads are not here.
    sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1, closefd=False)
    gc.freeze()  # a collection would copy all the parent's memory that it visits
    if objects is not None:  # this is no fork
        held.receive(objects)
        one_blas_thread()
    threading.Thread(target=_end_with, args=(os.getppid(), scratch), daemon=True).start()


def _end_with(parent: int, scratch: Path) -> None:
    while os.getppid() == parent and (scratch / _RUNNING).exists():
        time.sleep(0.1)
    if os.getppid() != parent:  # it was killed, and cannot clean up
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _run(task: Callable[[Any], Any], item: Any, scratch: Path) -> Path | bytes:
    """Results go by file: a worker killed halfway through a long message would hang the pool."""
    content, path = pickle.dumps(task(item), 5), scratch / uuid.uuid4().hex
    try:
        path.write_bytes(content)
    except OSError:  # a full disk
        return content
    return path
