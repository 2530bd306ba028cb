import numpy as np
import pytest
from astropy.io import fits
from hypothesis import example, given
from hypothesis import strategies as st

from starloom.tables.fits import Header
from starloom.tables.fits_cards import header_of
from starloom.tables.fits_writer import write_fits


@given(st.text("ab '&\",", max_size=220).map(str.rstrip))
@example("a" * 66 + "'b'" * 30)
@example("a" * 80 + "&")
def test_astropy_reads_any_text_back(text):
    header = header_of([("KEY", text), ("NEXT", True), ("LAST", -3)]).decode()
    expected = {"KEY": text, "NEXT": True, "LAST": -3}
    assert dict(fits.Header.fromstring(header)) == dict(Header(header)) == expected


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_astropy_reads_every_type_back(tmp_path, rows):
    rng = np.random.default_rng(0)
    columns = {
        kind: rng.integers(np.iinfo(kind).min, np.iinfo(kind).max, rows, kind, endpoint=True)
        for kind in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")
    }
    columns |= {kind: rng.normal(size=rows).astype(kind) for kind in ("f4", "f8", "f2")}
    columns |= {"cells": rng.normal(size=(rows, 3)), "switches": rng.random((rows, 2)) < 0.5}
    columns |= {"switch": rng.random(rows) < 0.5}
    columns |= {"text": np.array(["a" * n for n in range(rows)], object)}
    write_fits(tmp_path / "a.fits", columns, {"f8": {"units": "K", "long_name": "x" * 200}}, {})
    with fits.open(tmp_path / "a.fits") as hdus:
        hdus.verify("exception")
        table = hdus["SPECTRUM"]
        assert table.columns["f8"].unit == "K" and table.header["TCOMM10"] == "x" * 200
        for name, values in columns.items():
            assert table.data[name].tolist() == values.tolist(), name
