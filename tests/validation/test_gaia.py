import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.catalogue_rows import catalogue_rows

from starloom.validation.gaia import colour_magnitude, deredden


def main_sequence(**changes):
    """Four dwarfs at 10, 100, 1000 and 100 pc; the last parallax is too rough."""
    rows = catalogue_rows(4, teff=[7000.0, 5777, 4500, 4000], logg=[4.2, 4.4, 4.6, 4.7], **changes)
    table = {"gaia_g": [2.8, 9.67, 16.9, 13], "bp_rp": [0.45, 0.82, 1.35, 1.7]}
    table |= {"parallax": [100, 10, 1, 10], "parallax_err": [0.1, np.nan, 0.1, 3]}
    return colour_magnitude(rows, {"gaia": pd.DataFrame(table)}, 5)


def test_absolute_magnitudes_follow_from_precise_parallaxes():
    found = main_sequence()
    assert found.points["abs_g"].values == pytest.approx([2.8, 4.67, 6.9, np.nan], nan_ok=True)
    assert found.metrics["spectra"] == 3
    assert found.metrics["teff_colour_correlation"] == pytest.approx(-1)
    assert found.metrics["logg_magnitude_correlation"] == pytest.approx(1)


@pytest.mark.parametrize("changes", [{"av_valid": False}, {"dereddened": True}])
def test_only_an_av_that_measures_dust_is_removed(changes):
    assert main_sequence(av=1.0).points["abs_g"][1] < 4
    assert main_sequence(av=1.0, **changes).points["abs_g"][1] == pytest.approx(4.67)


def test_a_reddened_sun_meets_the_usual_extinction_ratios():
    """A_G is about 0.86 A_V, and twice E(BP − RP)."""
    in_g, colour = deredden(np.array([0.82 + 0.22]), np.array([0.5]))
    assert in_g[0] == pytest.approx(0.43, abs=0.025)
    assert colour[0] == pytest.approx(0.82, abs=0.025)


@given(st.floats(-0.3, 4), st.floats(0.01, 4))
def test_dust_always_dims_and_reddens(observed, av):
    in_g, colour = deredden(np.array([observed]), np.array([av]))
    assert 0 < in_g[0] < 1.2 * av and colour[0] < observed


def test_no_table_or_too_few_stars_is_not_run():
    assert "no reference table" in colour_magnitude(catalogue_rows(3), {}, 5).metrics["not_run"]
    assert "precise" in main_sequence(valid=False).metrics["not_run"]
