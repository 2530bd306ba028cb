"""A real dask scheduler and its workers, as processes of this machine on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import psutil
from distributed import Client

PRIVATE = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
QUIET = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "10s",
}
"""dask's diagnostics take time by the second, which would be counted against the spectra."""


class Cluster(NamedTuple):
    address: str
    scheduler: psutil.Process
    workers: list[psutil.Process]


@contextmanager
def dask_cluster(folder, count=2):
    """Its log is kept in ``folder``. A worker that is killed is not replaced."""
    folder.mkdir(exist_ok=True)
    (file := folder / "scheduler.json").unlink(missing_ok=True)
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("a"))

        def start(*words):
            command = [sys.executable, "-m", "dask", *map(str, words), *PRIVATE]
            process = stack.enter_context(
                subprocess.Popen(command, cwd=folder, stderr=log, env=os.environ | QUIET)
            )
            stack.callback(process.kill)
            return psutil.Process(process.pid)

        scheduler = start("scheduler", "--port", 0, "--scheduler-file", file)
        while not (file.exists() and file.read_text().endswith("}")):
            if scheduler.status() == psutil.STATUS_ZOMBIE:
                raise RuntimeError(f"The scheduler did not start: {(folder / 'log').read_text()}")
            time.sleep(0.05)
        address = json.loads(file.read_text())["address"]
        workers = [start("worker", address, "--no-nanny", "--nthreads", 1) for _ in range(count)]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=120)
        yield Cluster(address, scheduler, workers)


def kill_a_busy_worker(cluster, stage, seconds=1):
    """Kill the first worker that is in a task after computing for so long, if ``stage`` lasts."""
    before = {worker.pid: sum(worker.cpu_times()[:2]) for worker in cluster.workers}
    with Client(cluster.address, set_as_default=False) as client:
        processes = {name: psutil.Process(pid) for name, pid in client.run(os.getpid).items()}
        while stage.poll() is None:
            for name, tasks in client.processing().items():
                worker = processes[name]
                if tasks and sum(worker.cpu_times()[:2]) > before[worker.pid] + seconds:
                    worker.kill()
                    return True
            time.sleep(0.05)
    return False
