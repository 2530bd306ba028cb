"""What starloom takes from a FITS file, against what was written and what astropy reads."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st

from starloom.tables.hdus import Header, read_hdus


def table(hdu):
    return {heading: hdu.cells(heading) for heading in hdu.headings}


@given(
    st.text("ab /='END", max_size=30).map(str.strip)
    | st.integers(-(10**18), 10**18)
    | st.floats(-1e30, 1e30)
    | st.booleans()
)
def test_header_values_parse_as_astropy_parses_them(value):
    text = fits.Header([("COMMENT", "KEY     = 1"), ("KEY", value, "b / c")]).tostring()
    assert Header(text.encode())["KEY"] == fits.Header.fromstring(text)["KEY"]


def test_every_kind_of_column_and_image(tmp_path):
    columns = {kind: np.array([1, 2, 100], kind) for kind in ("u1", "i2", "u2", "u4", "i8", "f4")}
    columns |= {"u8": np.array([0, 1, 2**64 - 1], "u8"), "text": ["a", "bc ", ""]}
    columns |= {"complex": [1j] * 3, "yes": [True, False, True], "rows": np.ones((3, 4))}
    columns["holes"] = MaskedColumn([1, 2, 3], mask=[0, 1, 0], dtype="i4")
    pixels = np.arange(12.0).reshape(3, 4)
    scaled = fits.ImageHDU(pixels.copy())
    scaled.scale("int16", bscale=0.5, bzero=3)
    extensions = [
        scaled,
        fits.CompImageHDU(pixels.astype("i4")),
        fits.table_to_hdu(Table(columns)),
        fits.TableHDU.from_columns([fits.Column("x", "F8.2", array=[1.5, 2.5])]),
        fits.BinTableHDU.from_columns([fits.Column("x", "PD()", array=[[1.5, 2.5]])]),
    ]
    fits.HDUList([fits.PrimaryHDU(pixels), *extensions]).writeto(tmp_path / "a.fits.gz")
    found = [table(h) if h.is_table else h.image() for h in read_hdus(tmp_path / "a.fits.gz")]
    for image in found[:3]:
        np.testing.assert_array_equal(image, pixels)
    expected = columns | {"text": ["a", "bc", ""], "holes": [1, np.nan, 3]}
    assert set(found[3]) == set(expected)
    for name, values in found[3].items():
        np.testing.assert_array_equal(values, expected[name])
    assert [list(np.hstack(each["x"])) for each in found[4:]] == [[1.5, 2.5]] * 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["sdss/spec-3764-55514-0972.fits", "lamost/dr10-3703110.fits"])
def test_real_tables(samples, name):
    with fits.open(samples / name) as reference:
        for hdu, expected in zip(read_hdus(samples / name), reference, strict=True):
            for column, values in table(hdu).items():
                if values.dtype.kind != "U":
                    np.testing.assert_array_equal(values.ravel(), expected.data[column].ravel())


def test_columns_with_one_heading_or_none_do_not_cost_the_others(tmp_path):
    stored = fits.table_to_hdu(Table({"a": [1], "b": [2], "c": [True], "d": [4]}))
    stored.writeto(path := tmp_path / "a.fits")
    content = path.read_bytes().replace(b"'b       '", b"'a       '")
    path.write_bytes(content.replace(b"'d       '", b"'        '"))
    (found,) = (table(hdu) for hdu in read_hdus(path) if hdu.is_table)
    assert (found["c"], found["col4"]) == ([True], [4])


def test_a_gzipped_table_that_is_cut_short_gives_its_first_rows(tmp_path):
    values = np.random.default_rng(0).random((400, 1000))
    fits.table_to_hdu(Table({"x": values})).writeto(path := tmp_path / "a.fits.gz")
    path.write_bytes(path.read_bytes()[:-100_000])
    hdus = read_hdus(path)
    pieces = next(hdu for hdu in hdus if hdu.is_table).pieces(200)
    np.testing.assert_array_equal(next(pieces).cells("x"), values[:200])
    with pytest.raises(EOFError):
        next(pieces)
