import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from starloom.params.ssf import Selection, Ssf
from starloom.schema.catalogue import FLAG_BITS
from starloom.schema.spectra import PER_SPECTRUM
from starloom.ssf.models import ANY_STAR, Domain
from starloom.ssf.training.selection import select, with_labels, with_treatment

N, DWARFS = (Domain(name, getattr(Ssf(), name).model_dump()) for name in ("N", "dM"))
FITTED = {
    "abs_g": np.nan,
    "teff": 5000,
    "logg": 4.5,
    "feh": 0.0,
    "av": 0.3,
    "rv": 20.0,
    "rv_residual": np.nan,
    "snr": 50.0,
}
FITTED |= {"flags": 0, "valid": True, "feh_valid": True, "av_valid": True}
KNOWN = {"known_teff": 6000, "known_logg": 4.0, "known_feh": -0.5}


def table(*rows):
    usual = {k: v.missing for k, v in PER_SPECTRUM.items()}
    usual |= {f"fit_{name}": value for name, value in FITTED.items()}
    return pd.DataFrame([usual | {"star_id": str(i)} | row for i, row in enumerate(rows)])


def chosen(rows, domain=N, margin=0, **settings):
    return select(rows, domain, Selection(**settings), margin)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("auto", {0: 6000, 1: 5000, 2: 6000}),
        ("known", {0: 6000, 2: 6000}),
        ("catalogue", {0: 5000, 1: 5000}),
    ],
)
def test_source_of_labels(labels, expected):
    invalid = {"fit_valid": False}
    rows = table(KNOWN, {}, KNOWN | invalid, invalid, KNOWN | {"read_error": "cut short"})
    assert chosen(rows, labels=labels)["teff"].to_dict() == expected


def test_the_catalogue_fills_a_label_that_the_library_lacks():
    star = chosen(table(KNOWN | {"known_feh": np.nan})).iloc[0]
    assert star[["teff", "logg", "feh", "known"]].tolist() == [6000, 4.0, 0.0, False]


def test_a_cell_keeps_its_three_best_stars_and_a_star_its_best_visit():
    rows = table(*({"fit_snr": snr} for snr in (10, 90, 30, 40)), {"star_id": "1", "fit_snr": 99})
    assert sorted(chosen(rows).index) == [2, 3, 4]


@given(st.integers(5, 40))
def test_thinning_empties_no_cell_while_another_keeps_two(cap):
    rows = table(*({"fit_teff": 4050 + 100 * (i % 10)} for i in range(40)))
    counts = chosen(rows, max_stars=cap).groupby("teff").size()
    assert counts.sum() == min(cap, 30)
    assert len(counts) == min(cap, 10)
    assert np.ptp(counts) <= 1


def test_dwarfs_borrow_warmer_dwarfs_but_no_giants():
    labels = [(3800, 4.8), (4300, 4.6), (3800, 1.0), (6000, 4.4)]
    rows = table(*({"fit_teff": teff, "fit_logg": logg} for teff, logg in labels))
    assert (chosen(rows, DWARFS, margin=4)["outside"] > 0).to_dict() == {0: False, 1: True}


def test_fitted_labels_do_not_mix_with_known_ones_among_m_stars():
    known = [{"known_teff": teff, "known_feh": 0.0} for teff in (3500, 3600)]
    assert sorted(chosen(table(*known, {"fit_teff": 3700}), DWARFS).index) == [0, 1]
    assert len(chosen(table(known[0], {"fit_teff": 3700}, {"fit_teff": 3800}), DWARFS)) == 3


def test_the_class_of_a_star_without_gravity_can_be_stated():
    rows = table({"known_teff": 3600, "known_feh": 0.0, "fit_logg": 1.0})
    assert [len(chosen(rows, DWARFS, unknown_gravity=g)) for g in ("fitted", "dwarf")] == [0, 1]


def test_a_spectrum_at_rest_is_shifted_by_what_a_valid_fit_finds_in_it():
    left = KNOWN | {"at_rest": True, "fit_rv": np.nan, "fit_rv_residual": -9.0}
    assert chosen(table({}, left, left | {"fit_valid": False}))["rv"].to_dict() == {
        0: 20,
        1: -9,
        2: 0,
    }


def test_which_extinction_is_removed():
    rows = table(
        {},
        {"dereddened": True},
        {"known_av": 1.0},
        {"flux_calibration": "relative"},
        KNOWN | {"fit_av_valid": False},
        {"fit_teff": 3900},
    )
    treated = with_treatment(with_labels(rows, N, Selection()), Selection())
    assert treated["av"].tolist() == pytest.approx([0.3, 0, 1, 0, np.nan, np.nan], nan_ok=True)
    assert treated["model_continuum"].tolist() == [False, False, False, True, False, False]


@pytest.mark.parametrize(
    ("teff", "flagged", "expected"), [(5500, 1, False), (5500, 2, True), (3500, 3, False)]
)
def test_spectra_that_state_no_calibration_are_judged_by_their_continua(teff, flagged, expected):
    rows = table({}, {}, {}).assign(flux_calibration="unknown", fit_teff=teff)
    rows.loc[: flagged - 1, "fit_flags"] = FLAG_BITS["av_continuum"]
    treated = with_treatment(with_labels(rows, N, Selection()), Selection())
    assert treated["model_continuum"].tolist() == [expected] * 3


def miles_like(library):
    """Labels that are 1% too cool and 0.06 dex too poor, with 1% of noise; the fits are true."""
    rng = np.random.default_rng(0)
    teff = rng.uniform(5000, 6500, 400)
    rows = table(*({"fit_teff": own} for own in teff))
    known = {
        "known_teff": teff * rng.normal(0.99, 0.01, 400),
        "known_logg": 4.5,
        "known_feh": -0.06,
    }
    return rows.assign(**known, library=library)


@pytest.mark.parametrize(("weight", "noise"), [(0, 0.01), (0.7, 0.003)])
def test_miles_s_labels_move_to_the_catalogue_s_scale(weight, noise):
    rows = miles_like("MILES")
    rows.loc[:49, ["fit_valid", "fit_feh_valid"]] = False
    found = with_labels(rows, N, Selection(miles_fit_weight=weight))
    error, judged = (found[name] / found["fit_teff"] - 1 for name in ("teff", "judged_teff"))
    assert (error.mean(), error[:50].mean()) == pytest.approx((0, 0), abs=0.003)
    assert (error[50:].std(), judged.std()) == pytest.approx((noise, 0.01), rel=0.15)
    assert found["feh"].to_numpy() == pytest.approx(0, abs=0.003)


@pytest.mark.parametrize(("library", "labels"), [("", "auto"), ("MILES", "known")])
def test_other_labels_stay_as_they_are(library, labels):
    found = with_labels(miles_like(library), N, Selection(labels=labels))
    assert found["teff"].equals(found["known_teff"])


def test_m_dwarfs_of_miles_take_their_valid_fits():
    dwarf = {"known_teff": 3400, "known_logg": 4.9, "fit_teff": 3600, "fit_feh_valid": False}
    miles = dwarf | {"library": "MILES"}
    rows = table(miles, miles | {"fit_valid": False, "known_feh": 0}, dwarf | {"known_feh": 0})
    assert with_labels(rows, DWARFS, Selection())["teff"].tolist() == [3600, 3400, 3400]


def test_cool_giants_take_no_fits_and_the_m_models_keep_miles_s_scale():
    rows = miles_like("MILES").assign(known_logg=1.0, fit_logg=1.0)
    rows[["known_teff", "fit_teff"]] *= 0.6
    whole, dwarfs = (with_labels(rows, domain, Selection()) for domain in (ANY_STAR, DWARFS))
    assert whole["teff"].equals(whole["judged_teff"])
    assert (whole["teff"] / whole["known_teff"]).mean() == pytest.approx(1.01, abs=0.002)
    assert dwarfs["teff"].equals(dwarfs["known_teff"])


def test_a_miles_spectrum_of_another_star_takes_its_fit():
    giant = {"known_teff": 3600, "known_logg": 0.8, "known_feh": 0.0}
    found = with_labels(table(giant | {"library": "MILES"}, giant), N, Selection())
    assert found[["teff", "known"]].to_numpy().tolist() == [[5000, False], [3600, True]]


def test_ssf_b_takes_the_catalogue_s_absolute_magnitude_where_none_is_known():
    hot = {"fit_teff": 12000, "fit_abs_g": -0.5}
    rows = table(hot, hot | {"known_abs_g": 0.2}, hot | {"fit_abs_g": np.nan})
    assert chosen(rows, Domain("B", Ssf().B.model_dump()))["abs_g"].to_dict() == {0: -0.5, 1: 0.2}
