"""C, N, Mg and barium, against changes that were synthesised between the responses' nodes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from support.mastar import MASTAR
from support.synthetic import noisy, on_lattice, real_looking

import starloom
from starloom.catalogue.build import Builder
from starloom.catalogue.fitters import choose_fitter
from starloom.catalogue.stars import combine_visits
from starloom.fitting.spectrum import each
from starloom.schema import ELEMENTS
from starloom.schema.catalogue import has_flag

DWARF, GIANT, HALO = (6000, 4.0, -0.5, 0.15), (4750, 2.5, -0.5, 0.15), (5250, 2.5, -2.0, 0.3)


def synthesised(star, element, dex):
    """The factor on a star's flux, at a line width of one pixel."""
    with np.load(Path(__file__).parents[2] / "benchmarks" / "off_node_elements.npz") as file:
        own = (file["labels"] == star[:3]).all(axis=1)
        changed = own & (file["element"] == element) & (file["dex"] == dex)
        flux = np.exp(5e-4 * file["ln_flux"][[own.argmax(), changed.argmax()]])
        wavelength = 10 ** np.linspace(*file["log_wavelength"], flux.shape[1])
    assert changed.any()
    usual, other = gaussian_filter1d(flux, 1.95)
    return np.interp(MASTAR.wavelength, wavelength, other / usual)


def star_with(star, element=None, dex=0.0, snr=100, visits=1, **facts):
    flux = real_looking(star, snr=1e6)["flux"].values[0]
    flux = flux * (synthesised(star, element, dex) if element else 1)
    return on_lattice(*noisy([flux] * visits, snr), **facts)


def row_of(spectra, **options):
    return starloom.fit(spectra, jobs=1, **options).to_dataframe().iloc[0]


@pytest.mark.parametrize(
    ("star", "element", "dex"),
    [
        (DWARF, "c_fe", -0.4),
        (GIANT, "c_fe", 0.15),
        (GIANT, "n_fe", 0.7),
        (DWARF, "mg_fe", 0.3),
        (GIANT, "ba_fe", 0.9),
    ],
)
def test_an_added_element_comes_back_and_leaves_the_labels(star, element, dex):
    plain, row = row_of(star_with(star)), row_of(star_with(star, element, dex))
    assert row[f"{element}_valid"]
    miss = abs(row[element] - plain[element] - dex)
    assert miss < min(1.5 * row[f"{element}_err_total"], abs(dex) / 2)
    assert abs(row["teff"] - plain["teff"]) < 120 and abs(row["feh"] - plain["feh"]) < 0.15


def test_a_carbon_enhanced_giant_is_flagged_and_keeps_its_labels():
    plain, row = row_of(star_with(HALO)), row_of(star_with(HALO, "c_fe", 1.1))
    assert row["valid"] and row["c_fe"] - plain["c_fe"] == pytest.approx(1.1, abs=0.2)
    assert abs(row["teff"] - plain["teff"]) < 100 and abs(row["feh"] - plain["feh"]) < 0.15
    rich = row_of(star_with(HALO, "c_fe", 1.8))
    assert has_flag(rich["flags"], "carbon_enhanced")
    assert has_flag(rich["flags"], "carbon_star") and not rich["valid"]
    assert not has_flag(plain["flags"], "carbon_enhanced")


def test_giants_are_on_the_solar_scale_with_their_dredge_up():
    dwarf, giant = row_of(star_with(DWARF)), row_of(star_with(GIANT))
    assert giant["c_fe"] < dwarf["c_fe"] - 0.1 and giant["n_fe"] > dwarf["n_fe"] + 0.2


def test_what_the_spectrum_does_not_set_is_not_valid():
    spectra = star_with(DWARF)
    red = spectra.assign(ivar=spectra["ivar"].where(spectra["wavelength"] > 5800, 0))
    assert not row_of(red)["n_fe_valid"]
    hot, paper = row_of(star_with((15_000, 4, 0, 0))), row_of(spectra, method="paper")
    for row in (hot, paper):
        assert all(np.isnan(row[name]) and not row[f"{name}_valid"] for name in ELEMENTS)


def test_a_prior_holds_an_abundance_which_is_then_not_valid():
    row = row_of(star_with(DWARF), priors={"c_fe": (0.15, 0)})
    assert row["c_fe"] == pytest.approx(0.15, abs=1e-3) and row["priors"] == "c_fe"
    assert not row["c_fe_valid"] and row["ba_fe_valid"]


def test_a_prior_on_an_element_that_is_not_fitted_changes_nothing():
    spectra = star_with((15_000, 4, 0, 0))
    row = row_of(spectra, priors={"c_fe": (2, 0.01)})
    assert row["valid"] and row["teff"] == row_of(spectra)["teff"]


def test_visits_share_their_abundances_and_give_them_to_the_star():
    spectra = star_with(GIANT, "ba_fe", 0.9, snr=30, visits=3, star_id="one")
    rows = starloom.fit(spectra, joint=True, jobs=1)
    np.testing.assert_allclose(rows["ba_fe"], rows["ba_fe"][0], rtol=1e-6)
    star = combine_visits(rows).isel(star=0)
    assert star["ba_fe_valid"] and star["ba_fe"] == pytest.approx(0.9, abs=0.25)
    assert star["ba_fe_err"] == pytest.approx(rows["ba_fe_err"][0].item(), rel=0.02)


def test_the_best_model_has_the_stars_abundances():
    spectra = star_with(HALO, "c_fe", 1.8)
    rows = starloom.fit(spectra, jobs=1)
    models = starloom.best_models(spectra, rows)
    assert models["chi2_hf"].item() == pytest.approx(rows["chi2_hf"].item(), rel=1e-3)


def test_an_anchor_moves_an_abundance_and_a_setting_turns_them_off():
    (fitter, params), spectra = choose_fitter(None), star_with(DWARF)

    def with_settings(**changes):
        own = replace(fitter, settings=fitter.settings.model_copy(update=changes))
        return Builder(spectra, own.fit(spectra), own, params.catalogue).catalogue()

    anchor = fitter.settings.anchor.model_copy(update={"n_fe": (0.1, 0, 0, 0, 0)})
    moved = with_settings(anchor=anchor)["n_fe"] - with_settings()["n_fe"]
    assert moved.item() == pytest.approx(0.1)
    assert np.isnan(with_settings(elements=False)["n_fe"].item())


@pytest.mark.parametrize("seed", range(3))
def test_the_models_slopes_are_its_finite_differences(seed):
    random = np.random.default_rng(seed)
    model = choose_fitter(None)[0].method_for("").model_of(next(each(star_with(GIANT))))
    labels = random.uniform((np.log(4300), 1.5, -2.5, 0), (np.log(6000), 4.5, 0, 0.3))
    state, elements = model.layout.state(labels, shift=0.3), model.layout.elements
    state[elements] = random.uniform(-0.3, 0.7, 4)
    linearised = model(state)
    for entry in (*range(4), *elements):
        step = np.eye(len(state))[entry] * 0.01 * model.layout.longest_steps[entry]
        slope = (model(state + step)[0] - model(state - step)[0]) / (2 * step[entry])
        assert np.std(slope - linearised[1 + entry]) < 0.02 * np.std(slope)
