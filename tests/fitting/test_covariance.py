"""Each contribution to the errors, against a closed form or an injected change."""

from dataclasses import replace

import numpy as np
import pytest
from support.mastar import MASTAR
from support.synthetic import noisy, on_lattice, real_looking

from starloom.catalogue.fitters import choose_fitter
from starloom.fitting import tuning
from starloom.fitting.corrected import Corrected
from starloom.fitting.correction import Residuals, features
from starloom.fitting.covariance import label_scatter
from starloom.fitting.kernels.neighbours import robust_covariance
from starloom.fitting.measurement import AV, Estimator
from starloom.fitting.paper import Paper
from starloom.fitting.parameters import ALPHA, FEH, LN_TEFF, MAPPED, STELLAR
from starloom.fitting.spectrum import each
from starloom.params.fit import Fit
from starloom.spectral.continuum import running_mean
from starloom.spectral.extinction import LN_PER_MAG

STAR = np.array([5600, 4.2, -0.3, 0.1])


@pytest.fixture(scope="module")
def fitter():
    return choose_fitter(None)[0]


@pytest.fixture(scope="module")
def flux():
    return real_looking(STAR, snr=1e6)["flux"].values[0].astype(float)


def measure(method, flux, snr=200, add_noise=False):
    with_noise, ivar = noisy(flux, snr)
    flux = with_noise if add_noise else flux / np.median(flux)
    outcome = method.solve(*each(on_lattice(flux, ivar, flux_calibration="relative")))
    return Estimator([outcome]).measure([outcome.best])[0]


def errors(measured, name):
    return np.sqrt(measured.contributions[name].diagonal().clip(0))


def best_model(measured):
    """Its labels. Without noise the descent stops short of them."""
    return (measured.estimate.state + measured.estimate.step)[STELLAR]


def moved(method, flux, changed):
    """How far the best model's labels move."""
    return best_model(measure(method, changed)) - best_model(measure(method, flux))


def with_correction(fitter, **changes):
    settings = Fit(systematic={"stray_light": 0}, elements=False)
    return Corrected(fitter.zones, replace(fitter.corrections.folds[-1], **changes), settings)


def test_the_systematic_covariance_is_the_sum_of_these(fitter, flux):
    found = measure(fitter.method_for(""), flux)
    assert set(found.contributions) == {
        *("calibrators", "label_scale", "own_residuals", "wavelength_scale"),
        *("unmeasured", "grid_end", "flux_calibration", "extinction_curve", "abundance_scale"),
    }
    np.testing.assert_allclose(found.systematic, sum(found.contributions.values()))


def test_the_papers_stray_light_is_what_that_much_of_it_does(fitter, flux):
    method, share = Paper(fitter.zones, fitter.settings), fitter.settings.systematic.stray_light
    veiled = (1 - share) * flux + share * running_mean(flux, np.ones(len(flux)), 160)
    expected = abs(moved(method, flux, veiled)[FEH])
    assert errors(measure(method, flux), "stray_light")[FEH] == pytest.approx(expected, rel=0.3)


def test_calibrators_errors_are_what_their_residuals_do(fitter, flux):
    """All the calibrators have the same residual, with either sign."""
    pattern = np.rint(100 * (flux / running_mean(flux, np.ones(len(flux)), 9) - 1).clip(-1, 1))
    steps = np.outer(np.resize([1, -1], 40), pattern).astype("i1")
    stars = Residuals(np.tile(features(STAR), (40, 1)), steps, np.full(40, 1e-4))
    method = with_correction(fitter, residuals=(stars,))
    flux = noisy(flux, 200)[0][0]  # the priors' weights scale with the misfit
    expected = abs(moved(method, flux, flux * np.exp(1e-4 * pattern))[FEH])
    assert errors(measure(method, flux), "calibrators")[FEH] == pytest.approx(expected, rel=0.2)


def test_the_label_scale_is_the_scatter_of_the_nearest_calibrators(fitter, flux):
    misses = np.outer(np.resize([1, -1], 200), [0.02, 0.3, 0.1])
    centres = np.tile(features(STAR), (200, 1))
    changes = {"map_centres": centres, "map_residuals": misses, "map_weights": 0 * misses}
    found = errors(measure(with_correction(fitter, **changes, library="own"), flux), "label_scale")
    np.testing.assert_allclose(found[MAPPED], 1.4826 * misses[0], rtol=1e-3)
    assert found[ALPHA] == pytest.approx(fitter.settings.systematic.alpha)


def test_known_labels_errors_are_taken_out_but_a_quarter_stays():
    misses = np.random.default_rng(0).normal(0, 5, (20_000, 3))
    found = label_scatter(misses, np.array([0, 3, 9]))
    np.testing.assert_allclose(found.diagonal(), [25, 16, 25 * tuning.LEAST_KEPT], rtol=0.07)


def test_own_residuals_are_the_scatter_that_a_fringe_causes(fitter, flux):
    method, rng = fitter.method_for(""), np.random.default_rng(0)
    fringes = 0.02 * running_mean(rng.normal(size=(40, len(flux))), np.ones(len(flux)), 4)
    found = [measure(method, flux * (1 + fringe), snr=2000) for fringe in fringes]
    stated = np.mean([errors(one, "own_residuals")[FEH] ** 2 for one in found]) ** 0.5
    assert stated == pytest.approx(np.std([one.estimate.state[FEH] for one in found]), rel=0.35)
    assert errors(measure(method, flux), "own_residuals")[FEH] < 0.1 * stated


def test_what_the_lines_do_not_measure_keeps_its_prior(fitter):
    hot = real_looking([20_000, 4, -2.5, 0.3], snr=1e6)["flux"].values[0]
    found = measure(fitter.method_for(""), hot, snr=10, add_noise=True)
    usual = found.contributions["unmeasured"][ALPHA, ALPHA] ** 0.5
    span = np.ptp(fitter.basis.limits[:, ALPHA])
    assert usual == pytest.approx((fitter.settings.alpha_prior**-2 + span**-2) ** -0.5, rel=0.15)


def test_past_the_grids_end_the_error_is_the_way_to_the_true_labels(fitter, flux):
    method = fitter.method_for("")
    inner, end = (
        real_looking([*STAR[:2], feh, 0], snr=1e6)["flux"].values[0] for feh in (0.4, 0.5)
    )
    found = measure(method, end**2 / inner)  # [Fe/H] = 0.6
    assert errors(found, "grid_end")[FEH] == pytest.approx(0.1, rel=0.2)
    shift = abs(found.estimate.state[LN_TEFF] - np.log(STAR[0]))
    assert errors(found, "grid_end")[LN_TEFF] == pytest.approx(shift, rel=0.3)
    assert not measure(method, flux).contributions["grid_end"].any()


def test_the_flux_calibration_limits_av(fitter, flux):
    used = MASTAR.within(fitter.settings.continuum.av_range) & ~fitter.method_for("").grid.masked
    spread = LN_PER_MAG * fitter.basis.extinction[used].std()
    found = errors(measure(fitter.method_for(""), flux), "flux_calibration")
    assert found[AV] == pytest.approx(
        fitter.settings.systematic.flux_calibration / spread, rel=0.05
    )


def test_the_papers_method_has_its_scatter_on_real_stars(fitter, flux):
    found = errors(measure(Paper(fitter.zones, fitter.settings), flux), "uncorrected")
    np.testing.assert_allclose(found[STELLAR], fitter.settings.systematic.uncorrected)


def test_a_wild_sample_does_not_swell_a_covariance():
    truth = np.array([[4, 1.2], [1.2, 1]])
    samples = np.random.default_rng(0).multivariate_normal([0, 0], truth, 3000)
    samples[0] = 1e4
    covariance, scatter = robust_covariance(samples)
    np.testing.assert_allclose(covariance, truth, rtol=0.1)
    np.testing.assert_allclose(scatter, [2, 1], rtol=0.07)
