"""Local worker processes. tests/pipeline/test_fit.py has the real fitter on a real scheduler."""

import asyncio
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import warnings
from pathlib import Path

import dask
import psutil
import pytest
import xarray as xr
from support.stand_in import StandInFitter, toy_spectra

from starloom import StarloomError
from starloom.execution.batch import Batch
from starloom.execution.driver import fit_spectra
from starloom.execution.held import NotShared
from starloom.execution.workers import Workers

SPECTRA = toy_spectra(2000)
EXPECTED = StandInFitter().fit(SPECTRA)


def test_workers_give_the_same_rows_and_read_only_a_little_ahead(tmp_path):
    fitter = StandInFitter(tmp_path / "log")
    fitter.log.touch()
    leads = []

    def pieces():
        for start in range(0, 2000, 50):
            leads.append(start - fitter.log.read_bytes().count(b"\n"))
            yield SPECTRA.isel(spectrum=slice(start, start + 50))

    before = psutil.Process().children()
    xr.testing.assert_identical(fit_spectra(pieces(), fitter, jobs=2), EXPECTED)
    assert str(os.getpid()) not in fitter.logged(1)
    assert max(leads) < 500
    assert psutil.Process().children() == before


def test_forks_are_not_sent_spectra_that_are_in_memory(tmp_path, monkeypatch):
    fitter = StandInFitter(tmp_path / "log")
    monkeypatch.setattr(xr.Dataset, "__reduce_ex__", None)
    monkeypatch.setattr(Batch, "loaded", None)
    xr.testing.assert_identical(fit_spectra(SPECTRA, fitter, jobs=2), EXPECTED)
    assert str(os.getpid()) not in fitter.logged(1)


def test_spectra_in_dask_arrays_are_read_here():
    xr.testing.assert_identical(fit_spectra(SPECTRA.chunk(500), StandInFitter(), jobs=2), EXPECTED)


def test_a_killed_worker_loses_nothing(tmp_path, capsys):
    fitter = StandInFitter(tmp_path / "log", dies_at="é900")
    xr.testing.assert_identical(fit_spectra(SPECTRA, fitter, jobs=2), EXPECTED)
    assert "A worker process died" in capsys.readouterr().err


def test_losing_every_worker_is_an_error():
    with Workers(2) as workers, pytest.raises(StarloomError, match="Every worker process died"):
        list(workers.map(signal.raise_signal, [signal.SIGKILL] * 4))


def test_an_error_in_a_worker_reaches_the_caller():
    with pytest.raises(RuntimeError, match="the fit broke"):
        fit_spectra(SPECTRA, StandInFitter(fails_at="é900"), jobs=2)


def refuse_odd(item):
    parent, number = item
    if number % 2 and os.getpid() != parent:
        raise NotShared("another disk")
    return number


def test_tasks_that_workers_cannot_do_run_here_and_keep_their_order():
    with Workers(2) as workers:
        items = ((os.getpid(), number) for number in range(30))
        assert list(workers.map(refuse_odd, items)) == list(range(30))


def test_a_worker_of_the_users_own_pool_fits_alone():
    def fit():
        xr.testing.assert_identical(fit_spectra(SPECTRA, StandInFitter(), jobs=2), EXPECTED)

    process = multiprocessing.get_context("fork").Process(target=fit, daemon=True)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        process.start()
    process.join()
    assert process.exitcode == 0


def test_inside_a_running_event_loop_as_in_a_notebook():
    async def cell():
        return fit_spectra(SPECTRA, StandInFitter(), jobs=2)

    xr.testing.assert_identical(asyncio.run(cell()), EXPECTED)


@pytest.mark.slow
@pytest.mark.parametrize("can_fork", [True, False])
def test_a_script_needs_no_main_guard(tmp_path, can_fork):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\n"
        "from support.stand_in import StandInFitter, toy_spectra\n"
        "from starloom.execution.driver import fit_spectra\n"
        "from starloom.execution import local\n"
        f"local.CAN_FORK = {can_fork}\n"
        "for count in (10, 2000):\n"
        "    fits = fit_spectra(toy_spectra(count), StandInFitter(), jobs=2)\n"
        "    print(fits.sizes['spectrum'], 'distributed' in sys.modules)\n"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    run = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("10 False\n2000 False\n", "")


def test_an_address_where_nothing_listens():
    with socket.socket() as held, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(StarloomError, match=f"No dask scheduler answers at {address}"):
            fit_spectra(toy_spectra(1), StandInFitter(), scheduler=address)
