"""The model of any star, on the toy sky, whose truth has a closed form."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from astropy import units
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from speclite.filters import load_filter
from support.mastar import MASTAR
from support.toy_library import (
    ALPHA_LINE,
    build,
    library,
    metrics_of,
    random_labels,
    surface_flux,
    write_toy_basis,
)

from starloom import StarloomError, load_ssf
from starloom.fitting.correction import blank
from starloom.grid.basis import Basis
from starloom.params.correction import CorrectionSettings
from starloom.spectral.lattice import Lattice
from starloom.spectral.lsf import smooth
from starloom.ssf.predictor import FarFromTrainingWarning, Predictor
from starloom.ssf.training.builder import SsfBuilder

SUN = {"teff": 5777, "logg": 4.44, "feh": 0.0}
RANGES = (5000, 6500), (4, 4.8), (-0.6, 0.3)


def luminosity_density(teff, logg, feh, wavelength=MASTAR.wavelength):
    """erg/s/Å of one solar luminosity."""
    return surface_flux(teff, logg, feh, wavelength) * 3.828e33 / (5.670374e-5 * teff**4.0)


@pytest.fixture(scope="module")
def lined(tmp_path_factory, toy_basis):
    """Sun-like stars with a line at 4800 Å, and a blue excess, that the grid lacks."""
    spectra = library(*random_labels(40, *RANGES), noise=0.002)
    line = 1 - 0.5 * np.exp(-0.5 * ((MASTAR.wavelength - 4800) / 5) ** 2)
    spectra["flux"] *= (line * np.interp(MASTAR.wavelength, (4000, 6000), (1.2, 1))).astype("f4")
    return build(tmp_path_factory.mktemp("lined"), toy_basis, spectra, ["all"])


@pytest.mark.filterwarnings("ignore:.*far from every training star")
def test_it_is_empirical_near_real_stars_and_the_grid_far_from_them(lined):
    teff, logg = np.array([5777, 28000]), np.array([4.44, 0])
    flux = load_ssf(repo=lined.root).predict(teff=teff, logg=logg, feh=[0, -2.5], luminosity=1)
    ratio = flux / (luminosity_density(5777, 4.44, 0), luminosity_density(28000, 0, -2.5))
    near, far = ratio.sel(wavelength=[3800, 4800, 6500, 9000], method="nearest").to_numpy()
    assert near == pytest.approx([1.2, 0.5 * 1.12, 1, 1], rel=0.025)
    assert far == pytest.approx(1, rel=0.06)
    assert flux["empirical"].to_numpy() == pytest.approx([1, 0], abs=0.01)
    assert flux["in_library"].sel(
        wavelength=[3700, 7200, 7500], method="nearest"
    ).values.tolist() == [1, 1, 0]
    metrics = metrics_of(lined, "all")
    assert metrics["mean_error"] < 0.5 < 5 < metrics["grid_alone"]["mean_error"]


@pytest.mark.filterwarnings("ignore:.*far from every training star")
def test_the_uncertainty_grows_where_no_real_star_reaches(lined):
    ssf, stars = load_ssf(repo=lined.root), {"teff": [5777, 9000], "logg": 4.44, "feh": 0}
    share = ssf.uncertainty(**stars) / ssf.predict(**stars)
    (near, red), (far, _) = share.sel(wavelength=[4000, 9000], method="nearest").to_numpy()
    assert near < 0.01 and red > 0.02 and far > 0.05


@pytest.mark.parametrize(("teff", "logg"), [(2200, 5.2), (2900, -0.7), (60000, 4.5), (1.5e5, 7.5)])
def test_past_the_grid_the_nearest_model_is_scaled_as_a_black_body(ssf, teff, logg):
    with pytest.warns(FarFromTrainingWarning, match="rests on the model grid"):
        flux = ssf.predict(teff=teff, logg=logg, feh=0, luminosity=1)
    expected = luminosity_density(teff, np.clip(logg, 0, 5), 0)
    assert np.percentile(np.abs(flux / expected - 1), 95) < 0.02
    assert np.isnan(ssf.predict(teff=teff, logg=logg, feh=0, uncovered="nan")).all()


@pytest.mark.parametrize(("name", "labels"), [(None, SUN), ("N", SUN), ("gM", {"teff": 3700})])
@pytest.mark.parametrize(("feh", "usual"), [(0, 0), (-1, 0.4)])
def test_alpha_is_applied_against_that_of_the_library(sky, name, labels, feh, usual):
    ssf, labels = load_ssf(name, sky.root), labels | {"feh": feh, "luminosity": 2}
    ratio = ssf.predict(**labels, alpha=[usual, 0.2]) / ssf.predict(**labels)
    assert ratio[0].to_numpy() == pytest.approx(1, abs=1e-4)
    line, continuum = ratio[1].sel(wavelength=[ALPHA_LINE, 5800], method="nearest")
    assert (line, continuum) == pytest.approx((np.exp(0.96 * (usual - 0.2)), 1), abs=0.01)


@given(st.sampled_from([6.0, 12.0]), st.integers(0, 3))
def test_fwhm_adds_in_quadrature(ssf, fwhm, form):
    grid = np.arange(6150, 6250.0)
    forms = fwhm * units.AA, np.full(100, fwhm), ([4e3, 6.1e3], [3, fwhm]), lambda w: 0 * w + fwhm
    own = 6200 / np.interp(6200, ssf.wavelength, ssf.resolving_power)
    sharp = ssf.predict(**SUN, wavelength=grid).to_numpy()
    expected = gaussian_filter1d(sharp, np.sqrt(fwhm**2 - own**2) / 2.3548)
    found = ssf.predict(**SUN, wavelength=grid, fwhm=forms[form])
    np.testing.assert_allclose(found[20:80], expected[20:80], rtol=1e-3)


@pytest.mark.parametrize("name", ["sdss2010-u", "sdss2010-z"])
def test_filters_that_reach_past_the_lattice(ssf, name):
    wide = np.geomspace(2500, 12000, 4000)
    at_10_pc = luminosity_density(7000, 4.2, 0, wide) / (4 * np.pi * 3.0857e19**2)
    found = ssf.magnitudes(name, teff=7000, logg=4.2, feh=0, luminosity=1)
    assert found.item() == pytest.approx(
        load_filter(name).get_ab_magnitude(at_10_pc, wide), abs=0.02
    )
    assert found["in_library"].item() < 0.6
    with pytest.raises(StarloomError, match="does not cover the filter twomass-J"):
        ssf.magnitudes("twomass-J", **SUN, luminosity=1)


def test_an_infrared_lattice(tmp_path):
    lattice = Lattice(4.18, 2e-5, 2400)
    basis = write_toy_basis(tmp_path, lattice)
    spectra = library(*random_labels(24, *RANGES), lattice=lattice)
    project = build(tmp_path / "project", basis, spectra, ["all", "N"])
    for name in (None, "N"):
        flux = load_ssf(name, project.root).predict(**SUN, luminosity=1, resolving_power=3000)
        assert flux.to_numpy() == pytest.approx(
            luminosity_density(5777, 4.44, 0, lattice.wavelength), rel=0.01
        )


def test_stores_as_dvc_get_delivers_them(sky, ssf, tmp_path):
    shutil.copytree(sky.product("ssf"), tmp_path / "ssf")
    shutil.copytree(sky.product("ssf/N.zarr"), tmp_path / "ssf-n")
    assert np.array_equal(load_ssf(repo=tmp_path / "ssf").predict(**SUN), ssf.predict(**SUN))
    for normal in (load_ssf(tmp_path / "ssf-n"), load_ssf("N", tmp_path / "ssf")):
        assert np.array_equal(normal.predict(**SUN), load_ssf("N", sky.root).predict(**SUN))
    with pytest.raises(StarloomError, match="holds the SSF model N, not B"):
        load_ssf("B", tmp_path / "ssf-n")


def test_a_project_never_falls_back_on_the_shipped_models(sky, tmp_path, monkeypatch):
    monkeypatch.chdir(sky.root / "data")
    assert (load_ssf().grid, load_ssf(shipped=True).grid) == ("toy", "starter")
    assert load_ssf().predict(**SUN).attrs["library"].startswith("survey.zarr ")
    monkeypatch.chdir(tmp_path)
    assert load_ssf().library == "MILES"
    (tmp_path / "dvc.yaml").write_text("stages: {ssf: {cmd: starloom stage ssf N}}")
    with pytest.raises(StarloomError, match=r"dvc repro.*--shipped"):
        load_ssf()


@pytest.mark.parametrize(("publish", "depth"), [(["calibrators"], -0.3), ([], 0)])
def test_a_public_correction_mends_the_lines_that_the_library_lacks(
    tmp_path, toy_basis, publish, depth
):
    basis = Basis.open(toy_basis)
    dips = sum(-0.3 * np.exp(-0.5 * ((MASTAR.wavelength - at) / 9) ** 2) for at in (6000, 8500))
    lines = replace(
        blank(basis, CorrectionSettings()),
        spline=np.ones((*basis.nodes.shape, 1), "f4"),
        vectors=dips[None].astype("f4"),
    )

    class Mending(SsfBuilder):
        def fit_correction(self):
            return lines

    spectra = library(*random_labels(12, *RANGES), noise=0.002)
    project = build(tmp_path, toy_basis, spectra, [], publish=publish, whole={})
    builder = (Mending if publish else SsfBuilder)(project, "all")
    model = builder.lessons(builder.libraries())[1]
    ratio = np.log(Predictor(model).predict(**SUN, luminosity=1) / luminosity_density(**SUN))
    found = ratio.sel(wavelength=[6000, 8500], method="nearest")
    assert found.to_numpy() == pytest.approx([0, depth], abs=0.01)


def with_line(spectra, at, depth):
    line = 1 - depth * np.exp(-0.5 * ((MASTAR.wavelength - at) / 5) ** 2)
    return spectra.assign(flux=spectra["flux"] * line.astype("f4"))


def depths(project, wavelengths, **star):
    flux = load_ssf(repo=project.root).predict(**star, luminosity=1)
    ratio = flux / luminosity_density(**star)
    return 1 - ratio.sel(wavelength=wavelengths, method="nearest").to_numpy()


@pytest.mark.parametrize(("few", "many"), [("survey", "calibrators"), ("calibrators", "survey")])
def test_a_few_discordant_stars_hardly_move_what_many_have_taught(tmp_path, toy_basis, few, many):
    both = {
        many: with_line(library(*random_labels(80, *RANGES), noise=0.002), 4800, 0.5),
        few: library(*random_labels(6, *RANGES, seed=4), noise=0.03, prefix="other"),
    }
    project = build(tmp_path, toy_basis, both["survey"], ["all"], calibrators=both["calibrators"])
    assert depths(project, [4800, 6000], **SUN) == pytest.approx([0.5, 0], abs=0.01)
    assert metrics_of(project, "all")["stars"] == both["survey"].sizes["spectrum"]


def test_a_survey_teaches_its_own_stars_and_wavelengths_and_no_others(tmp_path, toy_basis):
    survey = library(*random_labels(20, (3500, 3900), (4.5, 5), (-0.3, 0.3)), noise=0.002)
    survey = with_line(with_line(survey, 5000, 0.3), 8500, 0.3)
    survey["ivar"][:] = MASTAR.within((4000, 9500))
    others = library(*random_labels(40, *RANGES), noise=0.002, prefix="other")
    project = build(tmp_path, toy_basis, survey, ["all"], calibrators=with_line(others, 4800, 0.5))
    dwarf = {"teff": 3700, "logg": 4.75, "feh": 0}
    assert depths(project, [5000, 8500], **dwarf) == pytest.approx(0.3, abs=0.02)
    assert depths(project, [4800, 5000, 8500], **SUN) == pytest.approx([0.5, 0, 0], abs=0.01)
    share = load_ssf(repo=project.root).predict(**SUN)["in_library"]
    found = share.sel(wavelength=[6000, 8500, 10000], method="nearest").to_numpy()
    assert found == pytest.approx([1, 20 / 60, 0], abs=0.02)


def test_a_broad_survey_leaves_the_calibrators_resolution_and_lines(tmp_path, toy_basis):
    survey = with_line(library(*random_labels(40, *RANGES), noise=0.002), 4800, 0.5)
    survey["flux"][:], survey["lsf_sigma"][:] = smooth(survey["flux"].to_numpy(), 8**0.5), 3
    others = library(*random_labels(12, *RANGES, seed=4), noise=0.002, prefix="other")
    others = with_line(others, 4800, 0.5)
    project = build(tmp_path, toy_basis, survey, ["all"], None, others, ["calibrators"])
    assert load_ssf(repo=project.root).resolving_power == pytest.approx(1844, rel=0.01)
    assert depths(project, [4800], **SUN) == pytest.approx(0.5, abs=0.015)
