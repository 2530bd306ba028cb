import numpy as np
import pytest
from support.synthetic import observe, real_looking

import starloom
from starloom.catalogue.errors import PLACE, Visits, recalibrate, with_errors
from starloom.catalogue.fitters import choose_fitter
from starloom.params.catalogue import Errors
from starloom.schema import QUANTITIES

DEFAULTS = Errors(factor=1, logg=0.02)


def visits(stars, factor, floor):
    """Two visits a star, whose true error is hypot(factor × stated noise, floor)."""
    rng = np.random.default_rng(0)
    noise = np.exp(rng.uniform(np.log(0.003), np.log(0.2), 2 * stars))
    truth = np.hypot(factor * noise, floor)
    logg = rng.uniform(1, 5, stars).repeat(2) + truth * rng.normal(size=2 * stars)
    rows = {"star_id": np.arange(stars).repeat(2), "logg": logg, "logg_noise": noise}
    blank = np.full(2 * stars, "", object)
    return rows | {
        "continuum_used": False,
        "duplicate_of": blank,
        "teff": noise,
        "line_width": noise,
    }, truth


def errors_of(rows):
    visits = Visits.of("logg", rows | {"valid": True}, DEFAULTS)
    found = recalibrate("logg", visits, rows["star_id"], 50)
    return visits.error(*(found or ())), found is not None


@pytest.mark.parametrize(("factor", "floor"), [(1, 0.02), (2.5, 0.01), (0.5, 0.06)])
def test_repeat_visits_recover_the_true_errors(factor, floor):
    rows, truth = visits(3000, factor, floor)
    errors, recalibrated = errors_of(rows)
    assert recalibrated
    np.testing.assert_allclose(errors, truth, rtol=0.2)


def test_few_repeats_leave_the_defaults():
    rows, _ = visits(49, 3, 0.1)
    errors, recalibrated = errors_of(rows)
    assert not recalibrated
    np.testing.assert_allclose(errors, np.hypot(rows["logg_noise"], 0.02))


def test_copies_of_a_file_are_no_repeat_visits():
    rows, _ = visits(200, 1, 0.02)
    rows["logg"][1::2] = rows["logg"][::2]
    assert not errors_of(rows)[1]


def test_understated_noise_does_not_shrink_the_errors(basis):
    spectra = observe(basis, [5777, 4.44, 0, 0], snr=5)
    honest = starloom.fit(spectra, mcmc=False)
    boastful = starloom.fit(spectra.assign(ivar=spectra["ivar"] * 4), mcmc=False)
    assert boastful["teff_err"].item() == pytest.approx(honest["teff_err"].item(), rel=0.25)


def test_the_covariance_is_the_sum_of_noise_floors_and_systematics():
    noise = np.diag([400.0, 0.01, 0.0025, 0.0004, 0, 4, 0, 0, 0, 0])
    noise[0, 1] = noise[1, 0] = 0.8 * 20 * 0.1
    rows = {name: np.array([5000.0]) for name in QUANTITIES}
    rows |= {"line_width": np.array([31.0]), "continuum_used": np.array([False])}
    rows |= {"noise_covariance": noise[None], "prior_gain": np.zeros((1, 10, 10))}
    rows["systematic_covariance"] = np.diag([3600.0] + [0] * 9)[None]
    found = with_errors(rows, Errors(factor=2, teff=0.006, logg=0, rv=6), {})
    assert found["teff_err"] == pytest.approx(50)
    assert found["teff_err_total"] == pytest.approx(np.hypot(50, 60))
    assert found["rv_err"] == pytest.approx(5)  # half of LAMOST's width, so half of its floor
    assert found["teff_logg_corr"] == pytest.approx(0.8 * 40 / np.hypot(50, 60))
    rows["prior_gain"][0, PLACE["rv"], PLACE["rv"]] = 0.5
    assert with_errors(rows, Errors(factor=2, rv=6), {})["rv_err"] == pytest.approx(2.5)


@pytest.mark.parametrize("snr", [4, 30])
def test_the_noises_covariance_is_the_scatter_of_noisy_copies(snr):
    spectra = real_looking([[5600, 4.2, -0.5, 0.15]] * 150, snr=snr)
    fits = choose_fitter(None)[0].columns(spectra)
    scatter = np.cov([fits[name] for name in ("teff", "logg", "feh")])
    stated = fits["noise_covariance"].mean(axis=0)[:3, :3]
    errors, spreads = (np.sqrt(matrix.diagonal()) for matrix in (stated, scatter))
    np.testing.assert_allclose(errors, spreads, rtol=0.2)
    correlations = stated / np.outer(errors, errors), scatter / np.outer(spreads, spreads)
    np.testing.assert_allclose(*correlations, atol=0.15)
