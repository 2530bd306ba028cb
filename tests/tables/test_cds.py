import numpy as np
import pytest
import xarray as xr
from astropy.io import ascii
from hypothesis import given
from hypothesis import strategies as st

from starloom.tables.cds import to_ascii, write_cds

ATTRS = {
    "star_id": {"long_name": "Name"},
    "feh": {"long_name": "[Fe/H], " + "from 1 to 2 of 3 " * 12, "units": "dex"},
    "ra": {"long_name": "Right ascension", "units": "deg"},
    "valid": {"long_name": "[Fe/H] can be used"},
}


def read_back(folder, ids, numbers):
    numbers = np.array(numbers)
    columns = {"star_id": np.array(ids, object), "feh": numbers, "ra": numbers % 360}
    columns["valid"] = numbers > 0
    table = xr.Dataset({n: ("star", v, ATTRS[n]) for n, v in columns.items()}, attrs={"title": "A"})
    write_cds(folder, {"a.dat": table}, "Étoiles", ["Sánchez, A.", "王" * 20], "Some stars.")
    assert max(map(len, (folder / "ReadMe").read_text("ascii").splitlines())) <= 80
    return ascii.read(str(folder / "a.dat"), readme=str(folder / "ReadMe"), format="cds")


@given(st.lists(st.floats(-1e30, 1e30, allow_subnormal=False), min_size=1, max_size=5))
def test_numbers_keep_seven_digits_and_positions_a_milliarcsecond(tmp_path_factory, numbers):
    table = read_back(tmp_path_factory.mktemp("cds"), ["a"] * len(numbers), numbers)
    assert list(table["feh"]) == pytest.approx(numbers, rel=5.1e-7, abs=0)
    assert list(table["ra"]) == pytest.approx(np.array(numbers) % 360, rel=0, abs=1e-7)
    assert list(table["valid"]) == [number > 0 for number in numbers]


def test_names_stay_text_and_missing_numbers_are_masked(tmp_path):
    table = read_back(tmp_path, ["0977", "α Cen|", "# 2"], [np.nan, 1.5, 0])
    assert list(table["star_id"]) == ["0977", "%CE%B1 Cen%7C", "# 2"]
    assert list(table["feh"].mask) == [True, False, False]
    assert (table["ra"].unit, table.colnames) == ("deg", list(ATTRS))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[α/Fe], Hβ, χ² and Δλ", "[alpha/Fe], Hbeta, chi^2 and Deltalambda"),
        ("Ångström, Søren Łukasz Weiß", "Angstrom, Soren Lukasz Weiss"),
        ("−3 ± 1 Å, 10⁻³", "-3 +/- 1 Angstrom, 10^-3"),
        ("Sa\u0301nchez, 王, й", "Sanchez, %E7%8E%8B, %D0%B9"),
    ],
)
def test_the_readme_spells_what_ascii_lacks(text, expected):
    assert to_ascii(text) == expected


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Z"]), min_size=1))
def test_no_character_is_dropped(text):
    assert to_ascii(text).isascii() and all(map(to_ascii, text))
