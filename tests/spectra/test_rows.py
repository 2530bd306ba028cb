"""No spectrum is lost, and no two stars are merged."""

import os
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from astropy.io import fits
from astropy.table import Table
from support import spectrum_files as files
from support.spectrum_files import LOG, Star, levels, read

from starloom import StarloomError
from starloom.io.spectra import iter_spectra
from starloom.spectra.inputs import find_inputs, here
from starloom.spectra.register import Sky

STAR = Star.toy()
WAVE, FLUX, ERROR = STAR.wave, STAR.flux, STAR.error


def image(name, pixels, version=None, **keywords):
    return fits.ImageHDU(pixels, fits.Header(keywords), name, ver=version)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    "names", [("HD1", "HD2", "HD3"), ("VEGA", "ARCTURUS", "SIRIUS"), (None,) * 3]
)
def test_each_image_extension_is_a_row(tmp_path, names, shared):
    own, primary = ({}, LOG) if shared else (LOG, {})
    images = [image(name, FLUX * n, **own) for n, name in enumerate(names, 1)]
    files.hdus(tmp_path / "a", *images, image("SKY", FLUX, **own), OBJECT="M67", **primary)
    spectra = read(tmp_path)
    assert levels(spectra) == [1, 2, 3]
    assert len(set(spectra.star_id.values)) == 3


@pytest.mark.parametrize(
    "layout",
    [
        [("SCI", 1), ("SCI", 2), ("ERR", 1), ("ERR", 2)],
        [("A_FLUX", None), ("B_FLUX", None), ("A_ERR", None), ("B_ERR", None)],
        [("HD1", None), ("HD2", None), ("HD1_ERR", None), ("HD2_ERR", None)],
    ],
)
def test_errors_go_with_their_own_flux(tmp_path, layout):
    planes = zip(layout, (FLUX, 2 * FLUX, ERROR, 4 * ERROR), strict=True)
    files.hdus(tmp_path / "a", *(image(n, pixels, v, **LOG) for (n, v), pixels in planes))
    np.testing.assert_allclose(read(tmp_path).ivar, [STAR.ivar, STAR.ivar / 16], 1e-4)


def test_tables_and_images_in_one_file_all_get_rows_even_a_bad_one(tmp_path):
    about = files.table("TARGETS", star=["x"], rv=[3.0])
    good = files.table(wave=WAVE, flux=FLUX)
    bad = files.table(wave=WAVE, flux=FLUX)
    bad.header["TUNIT2"] = "mag"
    files.hdus(tmp_path / "a", about, good, bad, image("OTHER", 2 * FLUX, **LOG))
    spectra = read(tmp_path)
    assert levels(spectra.isel(spectrum=[0, 1])) == [1, 2]
    assert "magnitudes" in spectra.read_error.values[2]


@pytest.mark.parametrize("heading", ["star", "object", "source_id", "spectrum", "mjd"])
@pytest.mark.parametrize("order", ["in turn", "interleaved"])
def test_a_long_table_has_a_row_for_each_star_or_visit(tmp_path, heading, order):
    parts = [(12.1, 1, slice(0, 3000)), ("12.10", 2, slice(500, None))]
    table = pd.concat(
        pd.DataFrame({heading: str(name), "wave": WAVE[rows], "flux": level * FLUX[rows]})
        for name, level, rows in parts
    )
    table = table.sort_values("wave", kind="stable") if order == "interleaved" else table
    table.to_csv(tmp_path / "a.csv", index=False)
    spectra = read(tmp_path)
    assert levels(spectra) == [1, 2]
    assert heading in ("spectrum", "mjd") or list(spectra.star_id.values) == ["12.1", "12.10"]


@pytest.mark.parametrize("order", ["in turn", "interleaved"])
@pytest.mark.parametrize("start", [0, 1000])
def test_a_column_of_any_heading_parts_stars_with_the_same_wavelengths(tmp_path, order, start):
    first = {"hd": 10700, "wave": WAVE[:3500], "flux": FLUX[:3500]}
    second = {"hd": 22049, "wave": WAVE[start:] * 1.00007, "flux": 2 * FLUX[start:]}
    table = pd.concat(map(pd.DataFrame, (first, second)))
    table = table.sort_values("wave") if order == "interleaved" else table
    table.to_csv(tmp_path / "a.csv", index=False)
    assert levels(read(tmp_path)) == pytest.approx([1, 2], abs=0.01)


def test_arms_and_quality_codes_under_unknown_headings_part_nothing(tmp_path):
    rows = np.r_[:2800, 2000 : WAVE.size]
    table = pd.DataFrame({"wave": WAVE[rows].round(1), "flux": FLUX[rows]})
    table["channel"] = np.where(table.index < 2800, "blue", "red")
    table["note"] = np.where(table["wave"].between(6860, 6960), "telluric", "fine")
    table["frames"] = np.random.default_rng(0).integers(1, 4, len(table))
    table.to_csv(tmp_path / "a.csv", index=False)
    assert levels(read(tmp_path)) == pytest.approx([1], abs=0.01)


def test_a_column_that_numbers_the_pixels_splits_nothing(tmp_path):
    files.text(tmp_path / "a", "id,wave,flux", np.arange(WAVE.size), WAVE, FLUX)
    assert levels(read(tmp_path)) == [1]


@pytest.mark.parametrize("headings", ["wavelength,flux_a,flux_b", "x,y,z", "wave,a,b"])
def test_a_spectrum_is_never_taken_for_a_label_table(tmp_path, headings):
    table = pd.DataFrame(np.transpose([WAVE, FLUX, ERROR]), columns=headings.split(","))
    table.assign(object="HD 1", rv=12.0).to_csv(tmp_path / "a.csv", index=False)
    x, y, z = headings.split(",")
    stack = {"name": ["a", "b"], "rv": [1.0, 2], x: [WAVE] * 2, y: [FLUX] * 2, z: [FLUX] * 2}
    Table(stack).write(tmp_path / "b.fits")
    assert ["--columns" in e for e in read(tmp_path).read_error.values] == [True, True]
    assert levels(read(tmp_path, columns={"wavelength": x, "flux": y})) == [1, 1, 1]


@pytest.mark.parametrize("heading", ["T", "temp", "Temperature", "AM", "extinction", "alpha,delta"])
def test_an_observing_log_gives_no_labels(tmp_path, heading):
    files.lamost_image(tmp_path / "a.fits", STAR)
    for value in ("1.2", "5400"):
        cells = ",".join([value] * len(heading.split(",")))
        (tmp_path / "log.csv").write_text(f"file,object,{heading}\na.fits,A,{cells}\n")
        row = read(tmp_path).squeeze()
        assert row.star_id == "A"
        assert all(row[name].isnull() for name in row if str(name).startswith("known_"))


@pytest.mark.parametrize(
    "content",
    [
        "user,password\nme,SECRET\n",
        "SECRET=1\nTOKEN=SECRET\n",
        "a,b\n1,2\n1,2\n3,4,SECRET\n",
        "SECRET,SECRET\n1,2\n3,4\n",
        "1,2\n3,4\n5,SECRET\n",
        "# %ECSV 1.0\n# ---\n# SECRET: [\na b\n1 2\n",
        '<?xml version="1.0"?><SECRET>',
        "|SECRET|b|\n|SECRET|c|\n 1 2\n",
    ],
)
def test_a_stray_file_is_never_quoted(tmp_path, content):
    (tmp_path / "notes.txt").write_text(content)
    row = read(tmp_path).squeeze()
    assert row.read_error != ""
    assert "secret" not in " ".join(str(row[name].values) for name in row).lower()


@pytest.mark.parametrize(
    ("ra", "dec"),
    [
        ("12 05 10.0", "-00 30 00"),
        ("12:05:10", "−00:30:00.0"),
        ("12h05m10.0s", "-0d30m00s"),
        ("181.291667 deg", "-0.5 / of the star"),
        ("'12 05 10.0'", "-00 30"),
    ],
)
def test_a_position_in_a_comment_is_read_whole(tmp_path, ra, dec):
    files.text(tmp_path / "a", f"# RA = {ra}\n# DEC = {dec}\nwave,flux", WAVE, FLUX)
    row = read(tmp_path).squeeze()
    assert (row.ra, row.dec) == pytest.approx((181.291667, -0.5))


def test_targets_tell_stars_apart_at_one_pointing_but_join_none_across_the_sky(tmp_path):
    visits = [("A", 10), ("B", 10), ("A", 10), ("A", 11), ("unknown", 12), ("unknown", 13)]
    for n, (name, ra) in enumerate(visits):
        files.hdus(tmp_path / str(n), data=FLUX + n, OBJECT=name, RA=ra, DEC=5.0, **LOG)
    assert list(read(tmp_path).star_id.values) == ["A", "B", "A", "3", "4", "5"]


def test_a_star_takes_the_designation_of_its_first_visit(tmp_path):
    for n in range(2):
        star = Star(FLUX + n, ERROR)
        files.lamost_image(tmp_path / str(n), star, RA=10.0, DEC=5 + n * 1e-4, DESIG=f"J00+0{n}")
    assert list(read(tmp_path).star_id.values) == ["J00+00", "J00+00"]


@pytest.mark.parametrize("named", [False, True])
def test_the_visits_kept_for_one_position_do_not_grow(named):
    sky, random = Sky(), np.random.default_rng(0)
    for n, (x, y) in enumerate(random.normal(0, 0.1 / 3600, (3000, 2))):
        star = sky.star_at(10 + x, 5 + y, str(n), f"fibre{n}" * named)
        assert star == (str(n) if named else "0")
    assert max(map(len, sky._cells.values())) < 30


def test_a_file_given_twice_counts_once(tmp_path):
    files.PLAIN["plain.csv"](tmp_path / "a.csv", STAR)
    (tmp_path / "link.csv").symlink_to("a.csv")
    os.link(tmp_path / "a.csv", tmp_path / "same.csv")
    shutil.copy(tmp_path / "a.csv", tmp_path / "copy.csv")
    spectra = read([tmp_path, tmp_path / "a.csv"])
    assert list(spectra.spectrum_id.values) == ["a.csv", "copy.csv"]
    assert list(spectra.star_id.values) == ["a.csv", "a.csv"]
    assert list(spectra.duplicate_of.values) == ["", "a.csv"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("star,teff\n3-64,5000\n3-64,6000\n", "two values of teff"),
        ("file,teff\nz.fits,5000\nz.fits,6000\n", "two values of teff"),
        ("star,teff\nnobody,5000\n", "no row has"),
        ("file,prior_logg\nz.fits,4\n", "needs prior_logg_err"),
    ],
)
def test_a_bad_label_table_is_refused_before_any_spectrum_is_given(tmp_path, content, cause):
    files.goodspec(tmp_path / "a.fits", STAR, 130)
    files.lamost_image(tmp_path / "z.fits", STAR)
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(StarloomError, match=rf"t\.csv.*{cause}"):
        iter_spectra(tmp_path, labels=tmp_path / "t.csv")


def recording(tasks, function, items, files_of, **given):
    return here(function, (tasks.append(task) or task for task in items), files_of, **given)


def test_reading_through_a_map_gives_the_same_rows(tmp_path):
    files.save_all(tmp_path, STAR, files.SURVEYS)
    files.goodspec(tmp_path / "large.fits", STAR, 30)
    (tmp_path / "notes.txt").write_text("nothing")
    tasks = []
    pieces = list(iter_spectra(find_inputs([tmp_path]), map_=partial(recording, tasks)))
    assert xr.concat(pieces, "spectrum").identical(read(tmp_path))
    read_there = [task for task in tasks if isinstance(task[0], dict)]
    assert sum(map(len, read_there)) == len(files.SURVEYS) + 1


def test_the_size_limit_holds_for_a_file_and_not_for_each_hdu(tmp_path, monkeypatch):
    monkeypatch.setattr("starloom.spectra.exposures.MAX_BYTES", 10**6)
    files.hdus(tmp_path / "a.fits.gz", *(image(None, FLUX, **LOG) for _ in range(30)))
    assert "limit of 1 MB" in read(tmp_path).read_error.item()


def test_a_surveys_files_are_handed_out_only_to_be_read(tmp_path):
    for name in "ab":
        files.lamost_image(tmp_path / name, STAR, TELESCOP="LAMOST", FIBERID=1)
    tasks = []
    (spectra,) = iter_spectra(find_inputs([tmp_path]), map_=partial(recording, tasks))
    assert (spectra.sizes["spectrum"], len(tasks)) == (2, 1)
