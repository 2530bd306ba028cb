import errno
import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from support.stand_in import StandInFitter, toy_spectra
from threadpoolctl import threadpool_limits

from starloom import StarloomError
from starloom.execution import fits
from starloom.execution.fits import SMALL_JOB, fit_spectra
from starloom.execution.workers import Workers
from starloom.store import verified
from starloom.store.verified import open_store, write_store


@pytest.fixture
def fitter(tmp_path):
    return StandInFitter(tmp_path / "log")


def assert_same(found, expected):
    xr.testing.assert_identical(found, expected)
    assert dict(found.dtypes) == dict(expected.dtypes)


@settings(max_examples=10)
@given(st.lists(st.integers(0, 300), max_size=4), st.integers(0, 99))
def test_rows_keep_their_order_however_the_input_is_cut(cuts, seed):
    spectra = toy_spectra(300).isel(spectrum=np.random.default_rng(seed).integers(0, 300, 300))
    pieces = (spectra.isel(spectrum=rows) for rows in np.split(np.arange(300), sorted(cuts)))
    assert_same(fit_spectra(pieces, StandInFitter()), StandInFitter().fit(spectra))


def test_a_store_and_its_dataset_share_a_memo(tmp_path, fitter):
    spectra = toy_spectra(300)
    write_store(spectra, tmp_path / "s.zarr", "spectra", chunks={"spectrum": 256})
    lazy = fit_spectra(open_store(tmp_path / "s.zarr", "spectra"), fitter, memo=tmp_path)
    assert len(fitter.logged()) == 300
    assert_same(fit_spectra(spectra, fitter, memo=tmp_path), lazy)
    assert fitter.logged() == []


def test_a_small_job_runs_here(fitter):
    fit_spectra(toy_spectra(SMALL_JOB), fitter, jobs=2)
    assert set(fitter.logged(1)) == {str(os.getpid())}


def test_blas_has_one_thread(fitter):
    with threadpool_limits(2):
        fit_spectra(toy_spectra(3), fitter)
    assert set(fitter.logged(2)) == {"1"}


def test_only_added_and_changed_spectra_are_fitted(tmp_path, fitter, capsys):
    spectra = toy_spectra(100)
    fit_spectra(spectra.drop_isel(spectrum=[0, 50]), fitter, memo=tmp_path)
    fitter.logged()
    spectra["flux"][7, 3] += 1
    spectra["at_rest"][9] = True
    spectra["known_teff"] += 100
    found = fit_spectra(spectra, fitter, memo=tmp_path, progress=True)
    assert fitter.logged() == ["é0", "é7", "é9", "é50"]
    assert "4 fitted, 96 remembered" in capsys.readouterr().err
    assert_same(found, StandInFitter().fit(spectra))


def test_another_fitter_remembers_nothing(tmp_path, fitter):
    fit_spectra(toy_spectra(5), StandInFitter(key="other"), memo=tmp_path)
    fit_spectra(toy_spectra(5), fitter, memo=tmp_path)
    assert len(fitter.logged()) == 5


def test_a_failed_run_resumes(tmp_path, fitter):
    spectra = toy_spectra(200)
    with pytest.raises(RuntimeError, match="the fit broke"):
        fit_spectra(spectra, StandInFitter(fails_at="é199"), memo=tmp_path)
    assert_same(fit_spectra(spectra, fitter, memo=tmp_path), StandInFitter().fit(spectra))
    assert 0 < len(fitter.logged()) <= 128


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:-20] + bytes([b[-20] ^ 1]) + b[-19:]],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_batch_is_fitted_again_once(tmp_path, fitter, damage):
    spectra = toy_spectra(200)
    expected = fit_spectra(spectra, StandInFitter(), memo=tmp_path)
    victim = min(tmp_path.rglob("*.npy"))
    victim.write_bytes(damage(victim.read_bytes()))
    assert_same(fit_spectra(spectra, fitter, memo=tmp_path), expected)
    assert 0 < len(fitter.logged()) <= 128
    fit_spectra(spectra, fitter, memo=tmp_path)
    assert fitter.logged() == []


def test_nothing_is_printed_unasked(tmp_path, capsys):
    fit_spectra(toy_spectra(3), StandInFitter(), memo=tmp_path)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("count", "jobs", "message"), [(0, None, "no spectra"), (1, 0, "1 or more, not 0")]
)
def test_refusals(count, jobs, message):
    with pytest.raises(StarloomError, match=message):
        fit_spectra(toy_spectra(count), StandInFitter(), jobs=jobs)


def test_a_full_disk_ends_the_keeping_but_not_the_fit(tmp_path, fitter, monkeypatch, capsys):
    def write_bytes(path, content, write=Path.write_bytes):
        full = any(tmp_path.rglob("*.npy"))
        write(path, content[:9] if full else content)
        if full:
            raise OSError(errno.ENOSPC, "No space left on device")

    spectra = toy_spectra(200)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_bytes)
        assert_same(fit_spectra(spectra, fitter, memo=tmp_path), StandInFitter().fit(spectra))
    assert capsys.readouterr().err.count("No space left") == 1
    assert len(fitter.logged()) == 200 and len(list(tmp_path.rglob("*.npy"))) == 1
    fit_spectra(spectra, fitter, memo=tmp_path)
    assert len(fitter.logged()) == 200 - 128


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_store_is_written_from_the_memo_in_any_order(tmp_path, fitter, monkeypatch, jobs):
    for module in (fits, verified):
        monkeypatch.setattr(module, "BLOCK", 512)
    spectra, source, target = toy_spectra(1300), tmp_path / "s.zarr", tmp_path / "f.zarr"
    fit_spectra(spectra.isel(spectrum=slice(900, None, -2)), fitter, memo=tmp_path)
    write_store(spectra, source, "spectra", chunks={"spectrum": 256})
    (tmp_path / ".starloom-killed" / "f.zarr").mkdir(parents=True)
    fits.fit_store(source, target, fitter, Workers(jobs), tmp_path, {})
    expected, found = StandInFitter().fit(spectra), open_store(target, "fits").load()
    assert len(list(target.glob("snr/c/*"))) == len(list(target.glob("matrix/c/*"))) == 3
    found.attrs = expected.attrs
    assert_same(found[list(expected)], expected)
    assert len(fitter.logged()) == 1300
    assert not list(tmp_path.glob(".*"))


def test_a_joint_fit_sees_all_of_a_stars_visits_and_refits_it_when_one_changes(tmp_path, fitter):
    stars = np.random.default_rng(0).integers(0, 40, 300)
    spectra, stars[[7, 8]] = toy_spectra(300), -1
    found = fit_spectra(spectra, fitter, stars=stars, memo=tmp_path)
    peaks = spectra["flux"].values.max(axis=1)
    highest = [peaks[stars == star].max() for star in stars]
    np.testing.assert_array_equal(found["snr"], np.where(stars < 0, peaks, highest))
    np.testing.assert_array_equal(found["reason"], spectra["spectrum_id"])
    fitter.logged()
    spectra["flux"][0, 0] = 2
    found = fit_spectra(spectra, fitter, stars=stars, memo=tmp_path)
    assert len(fitter.logged()) == (stars == stars[0]).sum() == (found["snr"] == 2).sum()
