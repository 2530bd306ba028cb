import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from astropy.io import fits, votable
from astropy.table import Table
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.fitsverify import assert_verified

from starloom import StarloomError, __version__
from starloom.store.atomic import TABLE_SUFFIXES, check_target, replacing
from starloom.tables.export import read_product_table, write_table

IDS = ["0001", "=SUM(A1)", "α Cen, 100%41", "NaN", "'-x"]


def catalogue(ids=IDS):
    size = len(ids)
    masks = {"flag_masks": np.array([1, 2], "u4"), "flag_meanings": "edge poor_fit"}
    about = {"units": "K", "long_name": "Effective temperature"}
    return xr.Dataset(
        {
            "star_id": ("spectrum", np.array(ids, object)),
            "reason": ("spectrum", np.array([""] * size, object)),
            "teff": ("spectrum", np.r_[np.nan, 5777 + np.arange(size - 1) / 3], about),
            "logg": ("spectrum", np.full(size, 4.44), {"units": "dex", "long_name": "log g ± α"}),
            "flags": ("spectrum", np.arange(size, dtype="u4"), masks),
            "valid": ("spectrum", np.arange(size) > 0),
        },
        attrs={"method": "paper"},
    )


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_a_table_comes_back_as_it_was_and_byte_for_byte_alike(tmp_path, suffix):
    contents = []
    for folder in (tmp_path / "a", tmp_path / "b"):
        write_table(catalogue(), folder / f"out{suffix}")
        contents.append([f.read_bytes() for f in sorted(folder.rglob("*")) if f.is_file()])
        assert [path.name for path in folder.iterdir()] == [f"out{suffix}"]
    assert contents[0] == contents[1]
    back = read_product_table(tmp_path / "a" / f"out{suffix}")
    xr.testing.assert_equal(back, catalogue())
    if suffix != ".csv":
        assert back.teff.attrs == catalogue().teff.attrs
        assert list(back.flags.flag_masks) == [1, 2]
        assert (back.flags.dtype, back.method) == ("i8" if suffix == ".vot" else "u4", "paper")
        assert back.attrs["starloom_version"] == __version__


def test_files_open_in_bare_astropy_and_pandas(tmp_path):
    for suffix in (".fits", ".ecsv", ".parquet"):
        write_table(catalogue(), tmp_path / f"out{suffix}")
    for suffix in (".fits", ".ecsv"):
        table = Table.read(tmp_path / f"out{suffix}")
        assert (table["teff"].unit, table["teff"][1], table["star_id"][0]) == ("K", 5777, "0001")
        assert list(table["valid"]) == [False, True, True, True, True]
    assert list(pd.read_parquet(tmp_path / "out.parquet").star_id) == IDS


@pytest.mark.parametrize("suffix", [".fits", ".ecsv", ".parquet", ".vot"])
def test_astropy_shows_units_and_descriptions(tmp_path, suffix):
    dataset = catalogue()
    meaning = dataset.teff.attrs["long_name"] = 'A "long" one: ' + "x, " * 60 + "# end"
    write_table(dataset, tmp_path / f"out{suffix}")
    table = Table.read(tmp_path / f"out{suffix}")
    assert table["teff"].unit == "K"
    assert " ".join(table["teff"].description.split()) == meaning
    assert table["logg"].description.startswith("log g ± α")


@pytest.mark.parametrize("unit", ["Angstrom", "erg / (s cm2 Angstrom)", "solRad", "km/s", "mas"])
def test_a_votable_keeps_the_value_of_any_unit(tmp_path, unit):
    write_table(xr.Dataset({"x": ("row", [2.0], {"units": unit})}), tmp_path / "a.vot")
    assert votable.validate(str(tmp_path / "a.vot"), output=io.StringIO())
    assert Table.read(tmp_path / "a.vot")["x"].quantity.to_value(unit) == pytest.approx([2])


@pytest.mark.parametrize("suffix", [".ecsv", ".fits", ".parquet", ".vot"])
def test_a_table_without_rows_keeps_its_columns(tmp_path, suffix):
    write_table(catalogue().head(0), tmp_path / f"a{suffix}")
    assert list(read_product_table(tmp_path / f"a{suffix}")) == list(catalogue())


def test_a_csv_that_pandas_saved_again_keeps_its_types(tmp_path):
    (tmp_path / "a.csv").write_text("star_id,reason,teff\n01,,\n02,,5000\n")
    table = read_product_table(tmp_path / "a.csv")
    assert (list(table.star_id.values), list(table.reason.values)) == (["01", "02"], ["", ""])
    np.testing.assert_array_equal(table.teff, [np.nan, 5000])


def test_a_fits_header_names_what_the_table_was_made_with(tmp_path):
    write_table(catalogue().assign_attrs(grid="modèles", calibrators="miles"), tmp_path / "a.fits")
    header = Table.read(tmp_path / "a.fits").meta
    assert (header["VERSION"], header["GRID"]) == (__version__, "mod%C3%A8les")
    assert header["CALIBS"] == "miles"


AWKWARD = st.text(st.sampled_from("#\r\n\t ,\"'\\%41=<&n\x01\x0b\x85\u2028é星𝛼"), max_size=6)


@pytest.mark.parametrize("suffix", [".csv", ".ecsv", ".fits", ".parquet", ".vot"])
@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(AWKWARD | st.text(st.characters(codec="utf-8", min_codepoint=1)), min_size=1))
@example(["1.fits", "#2.fits", " # 3"])
@example(["a\rb", "c\r", "d\r\n\n#e", "", " ", "f "])
@example(['"a"', '"a\\n"', json.dumps('"a\\n"'), '"', "%0A"])
def test_any_name_keeps_its_row_and_comes_back(tmp_path_factory, suffix, ids):
    path = tmp_path_factory.mktemp("names") / f"out{suffix}"
    write_table(catalogue(ids), path)
    xr.testing.assert_equal(read_product_table(path), catalogue(ids))
    others = pd.read_csv(path, comment="#") if suffix == ".csv" else Table.read(path)
    assert list(others["flags"]) == list(range(len(ids)))
    if suffix == ".vot":
        assert votable.validate(str(path), output=io.StringIO())


@pytest.mark.parametrize("suffix", [".ecsv", ".parquet", ".vot"])
def test_astropy_sees_ordinary_names_as_they_are(tmp_path, suffix):
    ids = ["#2.fits", '"Vega"', "a, b", "100%41", "织女\u3000一", "x" * 300]
    write_table([catalogue(ids[:2]), catalogue(ids[2:])], tmp_path / f"out{suffix}")
    assert list(Table.read(tmp_path / f"out{suffix}")["star_id"]) == ids


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.text("ab'& é", max_size=200))
@example("a" * 66 + "'b'" * 30 + "&")
def test_a_fits_file_passes_fitsverify_whatever_its_attributes(tmp_path_factory, words):
    path = tmp_path_factory.mktemp("fits") / "out.fits"
    write_table(catalogue().assign_attrs(grid=words), path)
    assert read_product_table(path).grid == words
    assert_verified(path)


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_fits_keeps_every_type_and_arrays_in_cells(tmp_path, rows):
    rng = np.random.default_rng(0)
    columns = {
        kind: rng.integers(np.iinfo(kind).min, np.iinfo(kind).max, rows, kind, endpoint=True)
        for kind in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")
    }
    columns |= {kind: rng.normal(size=rows).astype(kind) for kind in ("f4", "f8")}
    columns |= {"cells": rng.normal(size=(rows, 3)), "switches": rng.random((rows, 3)) < 0.5}
    columns |= {"text": np.array(["a" * n for n in range(rows)], object)}
    table = xr.Dataset({name: (("row", "pixel")[: v.ndim], v) for name, v in columns.items()})
    write_table(table, tmp_path / "a.fits")
    back = fits.getdata(tmp_path / "a.fits", "ROW")
    for name, values in columns.items():
        assert back[name].tolist() == values.tolist(), name
    assert_verified(tmp_path / "a.fits")


@given(st.lists(st.text("=+-@'\"\t ,a0é%", min_size=1), min_size=1, max_size=4))
def test_no_csv_cell_starts_a_formula(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("csv") / "out.csv"
    write_table(catalogue(ids), path)
    with path.open(encoding="utf-8", newline="") as file:
        assert not any(row[0][0] in "=+-@\t" for row in csv.reader(file))
    assert list(read_product_table(path).star_id.values) == ids


@pytest.mark.parametrize("suffix", [".csv", ".zarr"])
def test_nothing_is_replaced_unasked_or_by_a_failed_write(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    write_table(catalogue(), path)
    with pytest.raises(StarloomError, match="exists"):
        write_table(catalogue(["x"]), path)
    with pytest.raises(KeyboardInterrupt), replacing(path, overwrite=True) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert list(read_product_table(path).star_id.values) == IDS
    write_table(catalogue(["x"]), path, overwrite=True)
    assert list(read_product_table(path).star_id.values) == ["x"]


def test_hopeless_targets_are_refused_beforehand(tmp_path):
    (tmp_path / "mine.zarr").mkdir()
    (tmp_path / "mine.zarr" / "thesis.tex").touch()
    for name, cause in [
        ("out.xlsx", "must end in"),
        ("mine.zarr", "not a Zarr store"),
        ("mine.zarr/thesis.tex/out.csv", "not a writable folder"),
    ]:
        with pytest.raises(StarloomError, match=cause):
            check_target(tmp_path / name, overwrite=True)


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_a_table_that_is_written_in_pieces_is_whole(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("starloom.tables.export._CELLS_A_BLOCK", 40)
    table = catalogue([f"𝛼 {'x' * row}y" for row in range(30)])
    pieces = (table.isel(spectrum=rows) for rows in (slice(9), slice(9, 9), slice(9, 30)))
    write_table(pieces, tmp_path / f"a{suffix}")
    xr.testing.assert_equal(read_product_table(tmp_path / f"a{suffix}"), table)
