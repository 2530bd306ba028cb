import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.catalogue_rows import catalogue_rows

from starloom.params import Params
from starloom.validation.repeats import COLUMNS, av_mad, repeat_visits

DEFAULTS = Params().catalogue.errors


def visits(stars, each, sigma, stated, name="logg", seed=0):
    rng = np.random.default_rng(seed)
    star = np.repeat(np.arange(stars), each)
    values = rng.uniform(1, 4, stars)[star] + sigma * rng.normal(size=len(star))
    columns = {name: values, f"{name}_err": stated, f"{name}_err_raw": 2.5 * sigma}
    return catalogue_rows(len(star), star_id=star.astype(str), **columns)


def check(rows, recalibrated=()):
    return repeat_visits(rows[list(COLUMNS)], recalibrated, DEFAULTS, 5000)


def test_delta_is_equation_14():
    rows = catalogue_rows(2, star_id="a", teff=[5100.0, 5000.0], teff_err=[30.0, 40.0])
    found = check(rows)
    assert found.points["teff_delta"].values == pytest.approx([100 / 50])
    assert "not_run" in found.metrics["logg"]


@given(st.floats(0.3, 3), st.integers(2, 5))
def test_the_width_of_delta_is_the_true_error_over_the_stated_one(factor, each):
    found = check(visits(1000, each, 0.1, 0.1 / factor)).metrics["logg"]
    assert found["pairs"] == 1000 * each * (each - 1) // 2
    assert found["delta"] == pytest.approx(factor, rel=0.08)
    assert found["delta_raw"] == pytest.approx(0.4, rel=0.08)
    assert found["scatter"] == pytest.approx(0.1, rel=0.08)


def test_recalibrated_errors_are_judged_on_stars_that_did_not_set_them():
    """Every other star scatters four times as much, so neither half suits the other."""
    rows = visits(1000, 2, 0.1, 0.2).assign(logg_noise=0.1)
    noisy = rows["star_id"].isin(np.unique(rows["star_id"])[::2])
    rows.loc[noisy, "logg"] = visits(1000, 2, 0.4, 0.2)["logg"]
    found = check(rows, ["logg"])
    deltas = np.abs(found.points["logg_delta"].values)
    assert found.metrics["logg"]["errors"] == "recalibrated on other stars"
    assert np.mean(deltas > 4) == pytest.approx(0.5 * 0.317, abs=0.04)


def test_held_out_velocity_errors_scale_with_the_line_width():
    """At R = 500 the floor is four times LAMOST's, and velocities that scatter so are no orbits."""
    floor = 4 * DEFAULTS.rv
    rows = visits(1000, 2, floor, floor, "rv").assign(rv_noise=0.1, line_width=4 * 62.0)
    assert check(rows, ["rv"]).metrics["rv"]["delta"] == pytest.approx(1, abs=0.1)


def test_flagged_visits_and_a_file_given_twice_are_no_repeats():
    rows = visits(5, 2, 0.1, 0.1)
    assert "not_run" in check(rows.assign(valid=[True, False] * 5)).metrics
    assert "not_run" in check(pd.concat([rows[::2]] * 2, ignore_index=True)).metrics


@pytest.mark.parametrize(("each", "share"), [(2, 0.5**0.5), (41, 1)])
def test_the_mad_of_av_finds_the_scatter_of_warm_stars(each, share):
    warm = visits(2000, each, 0.049, 0.05, "av")
    cool = visits(3000, 2, 1.0, 0.05, "av").assign(teff=4000.0)
    cool["star_id"] += "cool"
    found = av_mad(pd.concat([warm, cool], ignore_index=True), 5000)
    assert found == {"stars": 2000, "sigma": pytest.approx(0.049 * share, rel=0.06)}
