import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import isochrone_files
from support.catalogue_rows import catalogue_dataset
from support.placed import ERRORS, SUN_AT_10_PC, placed, plain_sum, rows_of

import starloom
from starloom.catalogue import placement
from starloom.catalogue.ages import Placer
from starloom.catalogue.stars import combine_visits
from starloom.catalogue.terminal import short_table
from starloom.errors import StarloomError
from starloom.isochrones.files import read_isochrones
from starloom.isochrones.sets import named_isochrones
from starloom.params.catalogue import Ages
from starloom.schema.catalogue import PHYSICAL, has_flag

GIANT = {"teff": 4600.0, "logg": 2.3, "logg_err": 0.2, "known_v_mag": 10.0, "known_av": 0.0}
SUBGIANT = {"teff": 5600.0, "logg": 3.6}


def own_set(folder, ages):
    for feh in np.arange(-3, 4) / 10:
        (folder / f"{feh}.iso").write_text(isochrone_files.mist(ages, feh))
    return Placer(Ages(isochrones="folder", folder=folder.name), folder.parent)


def assert_as_the_plain_sum(isochrones, placer, teff, logg, feh, radius=None):
    """With a radius, the parallax is exact, and the error of the size comes from a vague A_V."""
    own = np.interp(teff, *placement._TEFF_ERROR), placement._LOGG_ERROR, placement._MH_ERROR
    step = np.interp(feh, isochrones.mh, np.gradient(isochrones.mh))
    errors = np.hypot([1 / teff, 0.1, 0.06], [*own[:2], max(own[2], step / 3)])
    star, size = {"teff": teff, "logg": logg, "feh": feh, "teff_err": 1.0}, None
    if radius:
        star |= {"known_v_mag": 5.0, "av_valid": True, "av": 2.0, "av_err": 0.12}
        seen = placed(placer=placer, **star)
        parallax = seen["angular_diameter"] / radius * 215.032 / 2
        star |= {"known_parallax": parallax, "known_parallax_err": 0.0}
        error = seen["angular_diameter_err"] / seen["angular_diameter"]
        size = np.log(radius), np.hypot(error, placement._MASS_ERROR / 2)
    found = placed(placer=placer, **star)
    expected = plain_sum(isochrones, (np.log(teff), logg, feh), errors, size)
    mean, spread = expected["ln_mass"]
    spread = np.hypot(spread, placement._MASS_ERROR)
    assert np.log(found["mass"]) == pytest.approx(mean, abs=0.15 * spread)
    assert found["mass_err"] / found["mass"] == pytest.approx(spread, rel=0.12)
    mean, spread = expected["logg"]
    assert found["logg_iso"] == pytest.approx(mean, abs=0.005 + 0.15 * spread)
    # Ours are wider by the isochrones' own error of 10%.
    low, age, high = expected["age"]
    assert found["age"] == pytest.approx(age, rel=0.06)
    assert (
        0.88 * low < found["age_low"] < 1.03 * low and 0.97 * high < found["age_high"] < 1.12 * high
    )


@pytest.mark.parametrize(
    "star", [(5772, 4.4, 0), (6500, 4.3, -0.1), (4900, 3.2, 0.1), (6200, 4.35, 0, 1.25)]
)
def test_a_projects_own_isochrones_give_what_a_plain_sum_over_them_does(tmp_path, star):
    placer = own_set(tmp_path, np.geomspace(0.05, 14, 90))
    assert_as_the_plain_sum(read_isochrones(tmp_path), placer, *star)


@pytest.mark.slow
@pytest.mark.parametrize(
    "star",
    [
        *[(5772, 4.44, 0), (4500, 4.6, -0.3), (6300, 4.0, -1.5), (8500, 4.0, 0), (15_000, 3.9, 0)],
        *[(5200, 3.6, 0.1), (4750, 2.45, -0.1), (4200, 1.5, -0.5), (5000, 2.0, -1.8)],
        *[(5772, 4.44, 0, 1), (5900, 3.9, -0.2, 1.9), (4750, 2.45, -0.1, 11)],
    ],
)
def test_the_shipped_table_gives_what_a_plain_sum_over_basti_does(star):
    assert_as_the_plain_sum(named_isochrones("basti"), Placer(), *star)


@pytest.mark.slow
def test_mist_reaches_the_o_stars():
    """An O9 dwarf has 20 M☉ (Pecaut & Mamajek 2013)."""
    star = {"teff": 33_300.0, "teff_err": 1000.0, "logg": 3.97}
    assert np.isnan(placed(**star)["mass"])
    found = placed(placer=Placer(Ages(isochrones="mist")), **star)
    assert found["mass"] == pytest.approx(20, rel=0.15)


def test_a_set_without_young_and_old_stars_is_refused(tmp_path):
    with pytest.raises(StarloomError, match=r"cannot give ages.*0\.1 Gyr or less"):
        placed(placer=own_set(tmp_path, [8, 10, 12]))
    with pytest.raises(StarloomError, match="nowhere"):
        placed(placer=Placer(Ages(isochrones="folder", folder="nowhere"), tmp_path))


@pytest.mark.parametrize("magnitude", [{}, {"known_v_mag": np.nan, "known_g_mag": 4.67}])
def test_the_sun_is_one_sun(magnitude):
    sun = placed(**SUN_AT_10_PC | magnitude)
    assert (sun["mass"], sun["luminosity"]) == pytest.approx((1, 1), abs=0.04)
    assert (sun["radius"], sun["logg_iso"]) == pytest.approx((1, 4.438), abs=0.02)
    assert (sun["distance"], sun["distance_err"]) == pytest.approx((10, 0.01), abs=2e-4)
    assert sun["abs_g"] == pytest.approx(4.67, abs=0.03)
    assert sun["age_low"] < 4.6 < sun["age_high"] and sun["spectral_type"] == "G2V"


def test_a_k_dwarf_has_its_mass_despite_a_poor_gravity():
    """A K5 dwarf has 0.70 M☉ (Pecaut & Mamajek 2013), and an age that its labels cannot tell."""
    found = placed(teff=4440.0, logg=4.9, logg_err=0.2)
    assert found["mass"] == pytest.approx(0.70, abs=0.05) and not found["age_valid"]
    assert (found["age_low"], found["age_high"]) == pytest.approx((2.2, 11.8), abs=0.7)
    assert found[["distance", "radius", "angular_diameter", "av_colour_err"]].isna().all()


def test_a_halo_star_at_the_turn_off_is_old_and_alpha_counts_as_metals():
    star = {"teff": 6100.0, "logg": 3.9, "feh": -1.6}
    found = placed(**star, alpha=0.4)
    assert 10 < found["age"] < 14 and found["age_high"] <= 14
    assert found["age"] == pytest.approx(placed(**star | {"feh": -1.6 + 0.293})["age"], rel=0.005)
    assert placed(**SUBGIANT, alpha=0.4, alpha_valid=False)["age"] == pytest.approx(
        placed(**SUBGIANT)["age"], rel=0.05
    )
    assert placed(**SUBGIANT)["age_valid"]


@pytest.mark.parametrize(("parallax", "error"), [(-0.2, 0.5), (0.0, 0.4), (1.9, 0.5), (1.2, 0.05)])
def test_a_parallax_of_any_sign_is_a_likelihood(parallax, error):
    draws = Placer().draws(rows_of(**GIANT), 100_000, 0)
    ln_distance, ln_mass = np.log(draws["distance"][0]), np.log(draws["mass"][0])
    weights = np.exp(-0.5 * ((parallax - 1000 / np.exp(ln_distance)) / error) ** 2)
    found = placed(**GIANT, known_parallax=parallax, known_parallax_err=error)
    for name, values in {"distance": ln_distance, "mass": ln_mass}.items():
        mean = np.average(values, weights=weights)
        spread = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        assert np.log(found[name]) == pytest.approx(mean, abs=0.05 * spread)
        assert found[f"{name}_err"] / found[name] == pytest.approx(spread, rel=0.05)


def test_an_even_density_moves_a_distance_by_three_times_its_variance():
    even, falling = (
        placed(placer=Placer(Ages(density_scale=1e-6, density_power=power)), known_v_mag=7.0)
        for power in (0, 3)
    )
    variance = np.mean([(one["distance_err"] / one["distance"]) ** 2 for one in (even, falling)])
    assert np.log(even["distance"] / falling["distance"]) == pytest.approx(3 * variance, rel=0.05)


def test_draws_follow_the_columns_and_depend_on_no_other_row():
    star = SUBGIANT | {"known_v_mag": 9.0, "known_parallax": 4.0, "known_parallax_err": 0.4}
    found, draws = placed(**star), Placer().draws(rows_of(2, **star, valid=[True, False]), 9000, 1)
    interval = np.quantile(draws["age"][0], [0.1587, 0.5, 0.8413])
    np.testing.assert_allclose(interval, found[["age_low", "age", "age_high"]].tolist(), rtol=0.03)
    for name in ("mass", "distance"):
        assert np.log(draws[name][0]).std() * found[name] == pytest.approx(
            found[f"{name}_err"], rel=0.04
        )
    assert np.corrcoef(draws["age"][0], draws["mass"][0])[0, 1] < -0.6
    assert np.isnan(draws["age"][1]).all()
    assert (Placer().draws(rows_of(**star), 9000, 1)["age"][0] == draws["age"][0]).all()


@pytest.mark.parametrize(
    "star",
    [
        SUN_AT_10_PC | {"known_parallax": 10.0},
        SUN_AT_10_PC | {"known_parallax": 900.0},
        SUN_AT_10_PC | {"known_parallax": -5.0},
        {"teff": 30_000.0, "logg": 5.5, "teff_err": 1000.0},  # a hot subdwarf
        # Two stars like ε Eri, which has V = 3.73 alone.
        {
            "teff": 5076.0,
            "logg": 4.6,
            "known_v_mag": 2.98,
            "known_parallax": 311.0,
            "known_parallax_err": 1.0,
        },
    ],
)
def test_what_no_single_star_can_be_is_flagged_and_gets_no_mass(star):
    found = placed(**star)
    assert found["off"] and not found["age_valid"] and found["spectral_type"][-1].isdigit()
    assert found[["age", "mass", "mass_err", "radius", "distance", "logg_iso"]].isna().all()


def test_a_halo_giant_is_a_giant_even_below_the_last_metallicity():
    found = placed(2, teff=[4300.0, 4800], logg=[0.8, 1.4], feh=[-1.6, -3.4], alpha=0.4)
    assert [name[2:] for name in found["spectral_type"]] == ["III", "III"]
    assert (found["mass"] < 1.2).all()


def test_a_star_heavier_than_the_isochrones_keeps_the_size_of_its_parallax():
    """Rigel's angular diameter is 2.6 mas (Baines et al. 2018)."""
    rigel = {"teff": 12_100.0, "logg": 1.75, "known_v_mag": 0.13, "known_av": 0.15}
    found = placed(2, **rigel, known_parallax=[3.78, np.nan], known_parallax_err=0.34)
    assert found["radius"][0] == pytest.approx(2.6 / 3.78 * 107.5, rel=0.08)
    assert np.isnan(found["radius"][1]) and found[["mass", "age"]].isna().all(axis=None)
    assert not found["off"].any() and "more massive" in found["size_note"][0]
    assert found["spectral_type"][1] == "B7I"


@pytest.mark.parametrize(
    ("star", "cause"),
    [
        ({"known_parallax": 100.0}, "beside a magnitude"),
        ({"known_v_mag": 9.0, "known_parallax": -1.0}, "with its error"),
    ],
)
def test_a_row_says_why_its_parallax_was_not_used(star, cause):
    assert cause in placed(**star)["size_note"] and not placed(**star)["off"]
    assert placed(**SUN_AT_10_PC)["size_note"] == placed(**star, valid=False)["size_note"] == ""


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    teff=st.floats(2600, 55_000),
    logg=st.floats(-0.5, 6),
    feh=st.floats(-4, 1),
    logg_err=st.sampled_from([0, 0.1, 1]),
    known_v_mag=st.just(np.nan) | st.floats(-2, 22),
    known_bp_rp=st.just(np.nan) | st.floats(-2, 9),
    known_parallax=st.just(np.nan) | st.floats(-5, 800),
    known_parallax_err=st.sampled_from([np.nan, 0, 0.02, 50]),
)
def test_any_valid_star_is_placed_or_flagged_or_has_a_note(**star):
    found = placed(**star)
    if np.isnan(found["mass"]):
        assert found["off"] or found["size_note"]
    else:
        assert 0 < found["age_low"] < found["age"] < found["age_high"] <= 14
        assert found["mass_err"] > 0 and np.isnan(found["radius"]) == np.isnan(star["known_v_mag"])


def test_a_star_with_several_visits_is_placed_by_their_mean_labels():
    known = {"known_v_mag": [np.nan, 9, 9], "teff_logg_corr": 0.5}
    visits = {"star_id": ["a", "a", "b"], "logg": [3.5, 3.7, 3.6], "teff": 5600.0, "mass": 7.0}
    stars = combine_visits(catalogue_dataset(3, **ERRORS, **known, **visits, av_valid=False))
    errors = {name: error / 2**0.5 for name, error in ERRORS.items()}
    expected = placed(**SUBGIANT, **errors, known_v_mag=9.0, teff_logg_corr=0.5)
    for name in PHYSICAL.keys() - {"spectral_type", "age_valid"}:
        assert stars[name][0] == pytest.approx(expected[name], rel=1e-4, nan_ok=True), name
    assert stars["mass"][1] == 7


def test_a_spectrum_and_gaia_give_an_age_from_arrays_and_from_the_archives_table(tmp_path):
    flux = starloom.load_ssf(shipped=True).predict(
        teff=5772, logg=4.44, feh=0, resolving_power=1400
    )
    flux.to_series().to_csv(tmp_path / "5853498713190525696.csv")
    (tmp_path / "gaia.txt").write_text(
        "source_id,parallax,parallax_error,phot_g_mean_mag,phot_bp_mean_mag,phot_rp_mean_mag\n"
        "5853498713190525696,10.0,0.02,9.67,10.0,9.18\n"
    )
    stated = {"resolving_power": 1400, "air": False}
    known = {"parallax": 10, "parallax_err": 0.02, "g_mag": 9.67, "bp_mag": 10, "rp_mag": 9.18}
    made = starloom.make_spectra(flux.wavelength, flux, **stated, **known)
    read = starloom.read_spectra(
        tmp_path / "5853498713190525696.csv", labels=tmp_path / "gaia.txt", **stated
    )
    for sun in map(starloom.fit, (made, read)):
        assert sun["mass"].item() == pytest.approx(1, abs=0.05) and abs(sun["av_colour"]) < 0.1
        assert not has_flag(sun["flags"].values, "off_isochrones").any()
        assert "100.00 ± 0.20" in short_table(sun)
    assert "age" not in short_table(
        starloom.fit(starloom.make_spectra(flux.wavelength, flux, **stated))
    )
    draws = starloom.sample_posterior(made, 300)
    assert draws["distance"].std().item() == pytest.approx(0.2, rel=0.2)
    with pytest.raises(StarloomError, match="v_mag must be a number, or one for each of 1"):
        starloom.make_spectra(flux.wavelength, flux, v_mag=[1, 2], **stated)
    with pytest.raises(TypeError, match="vmag"):
        starloom.make_spectra(flux.wavelength, flux, vmag=1, **stated)
