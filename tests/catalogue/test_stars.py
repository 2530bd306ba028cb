import numpy as np
import pytest
from support.catalogue_rows import catalogue_dataset

from starloom.catalogue.stars import combine_visits
from starloom.schema.catalogue import FLAG_BITS, VALIDITY


def stars_of(**columns):
    return combine_visits(catalogue_dataset(len(columns["star_id"]), **columns))


def flagged(stars, name):
    return (stars["flags"].values & FLAG_BITS[name]) != 0


def test_a_star_is_the_weighted_mean_of_its_valid_visits():
    star = stars_of(
        star_id=["a"] * 3,
        teff=[5000, 5100, 9000],
        teff_err=[30, 40, 1],
        teff_err_sys=[80, 80, 500],
        valid=[True, True, False],
        flags=[0, FLAG_BITS["av_error"], FLAG_BITS["poor_fit"]],
    ).isel(star=0)
    found = [star[name].item() for name in ("teff", "teff_err", "teff_err_sys")]
    assert found == pytest.approx([5036, 24, 80])
    assert (star["visits"], star["valid_visits"], star["valid"]) == (3, 2, True)
    assert star["flags"] == FLAG_BITS["av_error"]


def test_a_star_without_a_valid_visit_keeps_its_row():
    stars = stars_of(star_id=["a", "b"], teff=[4000, np.nan], teff_err=[50, np.nan], valid=False)
    np.testing.assert_allclose(stars["teff"], [4000, np.nan])
    assert not stars["valid"].any()


def test_a_precise_visit_with_a_large_systematic_error_counts_for_little():
    errors = {"teff_err": [30, 1], "teff_err_sys": [50, 500]}
    assert stars_of(star_id=["a"] * 2, teff=[5000, 5600], **errors)["teff"] < 5005


def test_visits_that_disagree_are_no_valid_star():
    errors = {"teff_err": 10.0, "teff_err_sys": 60.0}
    stars = stars_of(star_id=list("aabbc"), teff=[5756, 4577, 5756, 5900, 5000], **errors)
    assert flagged(stars, "visits_disagree").tolist() == [True, False, False]
    assert not any(stars[name][0] for name in VALIDITY) and stars["valid"][1:].all()
    assert stars["spectral_type"].values[0] == ""


def test_a_joint_fit_is_not_counted_once_for_each_visit():
    catalogue = catalogue_dataset(4, star_id="a", teff_err=40.0, rv_err=4.0, joint_visits=4)
    star = combine_visits(catalogue).isel(star=0)
    assert (star["teff_err"], star["rv_err"]) == pytest.approx((40, 2))


def test_the_velocity_statistics_of_two_visits_have_their_closed_form():
    star = stars_of(star_id=["a"] * 2, rv=[0.0, 10.0], rv_err=[3.0, 4.0]).isel(star=0)
    found = star["rv_scatter"], star["rv_chi2"], star["rv_pvalue"]
    assert found == pytest.approx((10 / 2**0.5, 4, 0.0455), rel=1e-3)


def test_orbits_are_flagged_and_constant_stars_are_not():
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(2000), 5).astype(str)
    noise, orbit = rng.normal(0, 3, len(ids)), 30 * np.sin(rng.uniform(0, 2 * np.pi, len(ids)))
    assert flagged(stars_of(star_id=ids, rv=noise, rv_err=3.0), "rv_variable").mean() < 0.005
    assert flagged(stars_of(star_id=ids, rv=noise + orbit, rv_err=3.0), "rv_variable").mean() > 0.95


def test_a_copy_of_a_spectrum_is_no_second_visit():
    star = stars_of(star_id=["a"] * 2, teff_err=40.0, duplicate_of=["", "first"]).isel(star=0)
    assert (star["visits"], star["teff_err"]) == (1, 40)


def test_the_velocity_of_a_double_lined_night_counts_and_a_shared_error_does_not():
    valid, flags = [False, True] * 2, [FLAG_BITS["binary"], 0] * 2
    columns = {"rv": [25.0, 0, 1, 0], "rv_err": 3.0, "rv_err_sys": 20.0, "flags": flags}
    stars = stars_of(star_id=list("aabb"), valid=valid, rv_valid=valid, **columns)
    assert flagged(stars, "rv_variable").tolist() == [True, False]
    assert stars["rv"].values.tolist() == [0, 0]
