"""The real fit and catalogue stages, on local workers and on a real dask scheduler."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import psutil
import pytest
from support.synthetic import observe

from starloom import StarloomError
from starloom.catalogue.fitters import DEFAULT_CORRECTION
from starloom.grid.default import default_basis
from starloom.pipeline import catalogue
from starloom.pipeline import fit as stage
from starloom.project import Project
from starloom.store.verified import open_store, write_store

COUNT = 800
PRIVATE = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.mark.parametrize("jobs", ["0", "-1", "two", "1.5"])
def test_jobs_must_be_a_count(tmp_path, monkeypatch, jobs):
    monkeypatch.setenv("STARLOOM_JOBS", jobs)
    with pytest.raises(StarloomError, match="STARLOOM_JOBS must be a whole number"):
        stage.run(Project(tmp_path))


@contextmanager
def running(*command, **options):
    with subprocess.Popen([sys.executable, "-m", *map(str, command)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def fitting(project, **environment):
    options = {"cwd": project.root, "env": os.environ | environment, "stderr": subprocess.PIPE}
    return running("starloom", "stage", "fit", **options, text=True)


def finish(process):
    """How many spectra the stage fitted, and how many it remembered."""
    said = process.communicate(timeout=600)[1]
    assert process.returncode == 0, said
    counts = re.search(r"([\d,]+) fitted, ([\d,]+) remembered", said).groups()
    return tuple(int(count.replace(",", "")) for count in counts)


def batches(project):
    return len(list(project.cache.rglob("*.arrow")))


def catalogue_of(project):
    catalogue.run(project)
    return open_store(project.product("catalogue.zarr"), "catalogue").load()


def make_project(root, spectra):
    (root / "params.yaml").write_text("")
    project = Project(root)
    shutil.copytree(default_basis().path, project.product("basis.zarr"))
    write_store(spectra, project.product("survey.zarr"), "spectra", chunks={"spectrum": 256})
    shutil.copytree(DEFAULT_CORRECTION, project.product("correction.zarr"))
    return project


@pytest.fixture(scope="module")
def spectra(basis):
    low, high = (4500, 2, -2, 0), (7500, 4.8, 0.3, 0.4)
    labels = np.random.default_rng(0).uniform(low, high, (COUNT + COUNT // 100, 4))
    return observe(basis, labels, av=0.3)


@pytest.fixture(scope="module")
def local(tmp_path_factory, spectra):
    """The catalogue from one process."""
    project = make_project(tmp_path_factory.mktemp("local"), spectra)
    with fitting(project, STARLOOM_JOBS="1") as process:
        assert finish(process) == (spectra.sizes["spectrum"], 0)
    found = catalogue_of(project)
    assert found["valid"].mean() > 0.9
    return found


@pytest.fixture
def project(tmp_path, spectra):
    return make_project(tmp_path, spectra)


@contextmanager
def cluster(folder):
    """The address of a `dask scheduler` on loopback, and its two `dask worker` processes."""
    from distributed import Client

    folder.mkdir()
    file = folder / "scheduler.json"
    with ExitStack() as stack:
        command = ("dask", "scheduler", *PRIVATE, "--port", 0, "--scheduler-file", file)
        stack.enter_context(running(*command, cwd=folder))
        until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        command = ("dask", "worker", address, *PRIVATE, "--no-nanny", "--nthreads", 1)
        workers = [stack.enter_context(running(*command, cwd=folder)) for _ in range(2)]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers


@pytest.mark.slow
@pytest.mark.parametrize("kill_a_worker", [False, True])
def test_a_cluster_gives_the_local_catalogue(tmp_path, project, local, kill_a_worker):
    with (
        cluster(tmp_path / "dask") as (address, workers),
        fitting(project, STARLOOM_SCHEDULER=address) as process,
    ):
        if kill_a_worker:
            until(lambda: batches(project) >= 3)
            workers[0].kill()
            assert batches(project) < 10
        assert finish(process) == (local.sizes["spectrum"], 0)
    assert catalogue_of(project).identical(local)


@pytest.mark.slow
def test_a_run_killed_with_its_cluster_resumes(tmp_path, project, local):
    with cluster(tmp_path / "first") as (address, _), fitting(project, STARLOOM_SCHEDULER=address):
        until(lambda: batches(project) >= 4)
    with (
        cluster(tmp_path / "second") as (address, _),
        fitting(project, STARLOOM_SCHEDULER=address) as process,
    ):
        fitted, remembered = finish(process)
    assert fitted > 0
    assert remembered > 100
    assert catalogue_of(project).identical(local)


@pytest.mark.slow
def test_a_killed_local_run_leaves_no_workers_and_resumes(project, local):
    with fitting(project, STARLOOM_JOBS="2") as process:
        until(lambda: batches(project) >= 3)
        workers = psutil.Process(process.pid).children()
        assert len(workers) == 2
        process.kill()
        process.communicate(timeout=60)  # the workers hold its pipe open for as long as they live
    with fitting(project, STARLOOM_JOBS="2") as process:
        assert finish(process)[1] > 0
    assert catalogue_of(project).identical(local)


@pytest.mark.slow
def test_only_the_added_hundredth_is_fitted(tmp_path, spectra, local):
    project = make_project(tmp_path, spectra.drop_isel(spectrum=np.arange(50, COUNT, 100)))
    with cluster(tmp_path / "dask") as (address, _):
        with fitting(project, STARLOOM_SCHEDULER=address) as process:
            assert finish(process) == (COUNT, 0)
        write_store(spectra, project.product("survey.zarr"), "spectra", chunks={"spectrum": 256})
        with fitting(project, STARLOOM_SCHEDULER=address) as process:
            assert finish(process) == (COUNT // 100, COUNT)
    assert catalogue_of(project).identical(local)
