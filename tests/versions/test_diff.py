import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.mock_project import set_params, table

from starloom import StarloomError
from starloom.cli.project import diff
from starloom.versions.diff import compare_tables

TEFFS = st.dictionaries(st.text("abc", min_size=1), st.floats(3000, 30000), min_size=1, max_size=8)


def test_the_command_shows_every_kind_of_change(released, capsys):
    diff("v1", "v2", repo=released.url)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    for line in (
        "fit.chain.burn_in: 300 -> 500",
        "Code: no change",
        "Stars (3 in both):",
        "1 came: e",
        "1 went: a",
        # b moved by 10 K and c by 30 K; d moved too, but is no longer valid.
        "teff [K] 3 2 +20 14.83 +30 c-1",
        "poor_fit: 1 gained it: d-1",
        "valid: 1 lost it: d-1",
    ):
        assert line in lines
    assert lines[lines.index("Inputs:") + 1].startswith("data/inputs/survey: 1 file")


def test_a_setting_that_built_nothing_is_no_change(released, capsys):
    set_params(released.root, {"fit.mcmc": False})
    diff("v2", repo=str(released.root))
    assert all(line.endswith(": no change") for line in capsys.readouterr().out.splitlines())


def teff_row(changes):
    """Changed, valid, median, scatter, largest and where."""
    return changes["Labels"][2].split()[2:]


@given(TEFFS, st.floats(1, 100), st.randoms())
def test_a_shift_comes_back_whatever_the_row_order(teff, shift, random):
    moved = {star: teff[star] + shift for star in random.sample(list(teff), len(teff))}
    changes = compare_tables(table(teff), table(moved))
    assert changes[f"Stars ({len(teff)} in both)"] == []
    assert list(map(float, teff_row(changes)[2:4])) == pytest.approx([shift, 0], 1e-3, 1e-9)
    assert changes["Labels"][3].split()[:3] == ["logg", "[dex]", "0"]
    assert not changes["Flags"] and not changes["Other columns"]


def test_a_label_that_goes_missing_has_changed():
    changes = compare_tables(table({"a": 5000}), table({"a": np.nan}))
    assert teff_row(changes) == ["1", "0", "-", "-", "-"]


def test_catalogues_with_nothing_in_common():
    changes = compare_tables(table({"a": 5000}), table({"b": 5000}))
    assert changes["Spectra (0 in both)"] == ["1 came: b-1", "1 went: a-1"]
    assert changes["Labels"] == []


def test_stars_that_were_named_anew_are_known_by_their_spectra():
    old = table({"a.fits": 5000, "b.fits": 6000, "c.fits": 6010, "d.fits": 7000})
    new = old.isel(spectrum=[2, 1, 0]).assign(star_id=("spectrum", ["HD2", "HD2", "HD1"]))
    renamed = "3 renamed: a.fits -> HD1, b.fits -> HD2 and 1 more"
    assert compare_tables(old, new, 2)["Stars (2 in both)"] == ["1 went: d.fits", renamed]


def test_spectra_that_were_named_anew_are_known_by_their_files():
    def of_files(teff, files):
        return table(teff).assign(source=("spectrum", files))

    # File a has one spectrum, the arms of b were joined, and c lost one star and gained another.
    old = of_files({"a": 5000, "b0": 6000, "b1": 6100, "c0": 7000, "c1": 8000}, list("abbcc"))
    new = of_files({"c2": 9000, "c0": 7000, "HD2": 6050, "HD1": 5020}, list("ccba"))
    changes = compare_tables(old, new)
    renamed = "3 renamed: a -> HD1, b0 -> HD2, b1 -> HD2"
    assert changes["Stars (3 in both)"] == ["1 came: c2", "1 went: c1", renamed]
    assert changes["Spectra (2 in both)"][-1] == "1 renamed: a-1 -> HD1-1"
    assert teff_row(changes)[-2:] == ["+20", "HD1-1"]


def test_flags_are_matched_by_name_not_by_bit():
    old = table({"a": 5000}, flagged=["a"])
    new = old.assign(flags=("spectrum", [1], {"flag_masks": [1], "flag_meanings": "poor_fit"}))
    assert compare_tables(old, new)["Flags"] == []


@pytest.mark.parametrize("name", ["dvc.lock", "params.yaml"])
def test_a_file_with_a_merge_conflict_is_named(released, name):
    path = released.root / name
    path.write_text(f"<<<<<<< HEAD\n{path.read_text()}=======\n>>>>>>> other\n")
    with pytest.raises(StarloomError, match=name):
        diff("v1", repo=str(released.root))
