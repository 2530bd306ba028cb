"""A real dask scheduler, on the loopback. tests/pipeline/test_fit.py runs the stages on one."""

import socket
import threading
import time

import dask
import pytest
import xarray as xr
from distributed import Client, get_task_stream, get_worker
from support import spectrum_files as files
from support.stand_in import StandInFitter, toy_spectra
from support.synthetic import observe

import starloom
from starloom import StarloomError
from starloom.execution import fits
from starloom.execution.fits import fit_spectra
from starloom.execution.workers import GIVEN, Workers
from starloom.fitting.fitter import as_fits
from starloom.io.spectra import iter_spectra
from starloom.spectra.inputs import find_inputs

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}


@pytest.fixture
def client():
    with Client(n_workers=1, threads_per_worker=2, protocol="tcp://", **LOOPBACK) as client:
        yield client


def test_the_tasks_run_on_the_users_own_client_without_its_being_named(client, basis, monkeypatch):
    monkeypatch.setattr(fits, "as_fits", as_fits)
    spectra = observe(basis, [[5777, 4.44, 0, 0], [4800, 2.5, -0.5, 0.2]])
    with get_task_stream(client) as stream:
        expected = starloom.fit(spectra, jobs=1)
    assert not stream.data
    with get_task_stream(client) as stream:
        xr.testing.assert_identical(starloom.fit(spectra), expected)
    assert [task["key"].partition("-")[0] for task in stream.data] == ["starloom"]
    (plugins,) = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    assert client.status == "running" and not GIVEN and "starloom" not in str(plugins)


def test_a_workers_threads_take_turns(client):
    def overlapping(running, _):
        running.append(1)
        time.sleep(0.02)
        return running.pop() + len(running)

    with Workers() as workers:
        assert set(workers.map(overlapping, range(8), given=[])) == {1}


def test_a_fit_inside_a_task_does_not_wait_for_other_workers(client):
    found = client.submit(lambda: fit_spectra(toy_spectra(3), StandInFitter())).result(timeout=60)
    assert found.sizes["spectrum"] == 3


def test_tasks_whose_folder_the_workers_do_not_see_run_here_or_are_sent_whole(client, tmp_path):
    def is_on_a_worker(_):
        try:
            return bool(get_worker())
        except ValueError:
            return False

    with Workers() as workers:
        assert all(workers.map(is_on_a_worker, range(9), folder=tmp_path))
        assert not any(workers.map(is_on_a_worker, range(9), folder=tmp_path / "elsewhere"))
        assert all(workers.map(is_on_a_worker, range(9), folder=tmp_path / "b", loaded=abs))


def test_a_run_that_loses_all_its_workers_says_so_and_goes_on_with_the_next(client, capsys):
    said = []

    def replace_once_missed():
        for _ in range(600):
            said.append(capsys.readouterr().err)
            if "Waiting for workers" in "".join(said):
                break
            time.sleep(0.05)
        client.cluster.scale(1)

    def numbers():
        yield from range(5)
        client.cluster.scale(0)
        while client.nthreads():
            time.sleep(0.02)
        replacer.start()
        yield from range(5, 9)

    replacer = threading.Thread(target=replace_once_missed)
    with Workers() as workers:
        assert list(workers.map(pow, numbers(), given=2)) == [2**n for n in range(9)]
    replacer.join()
    assert "".join(said).count("Waiting for workers") == 1


def test_an_address_where_nothing_listens():
    with socket.socket() as held, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(StarloomError, match=f"No dask scheduler answers at {address}"):
            fit_spectra(toy_spectra(1), StandInFitter(), scheduler=address)


def test_a_label_tables_position_serves_and_is_sent_to_no_worker(client, tmp_path):
    files.hdus(tmp_path / "a.fits", data=files.Star.toy().flux, MJD=60_000.2, **files.LOG)
    (tmp_path / "labels.csv").write_text("file,ra,dec\na.fits,120,30\n")
    with Workers() as workers:
        options = {"resolving_power": files.POWER, "frame": "topocentric"}
        (spectra,) = iter_spectra(find_inputs([tmp_path]), map_=workers.map_files, **options)
        assert not GIVEN
    assert spectra.rv_frame.item() == "barycentric"
