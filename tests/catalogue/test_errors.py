import numpy as np
import pytest
from support.synthetic import observe

import starloom
from starloom.catalogue.errors import random_error
from starloom.params.catalogue import Errors

DEFAULTS = Errors(factor=1, logg=0.02)


def visits(stars, factor, floor):
    """Two visits a star, whose true error is hypot(factor × stated noise, floor)."""
    rng = np.random.default_rng(0)
    noise = np.exp(rng.uniform(np.log(0.003), np.log(0.2), 2 * stars))
    truth = np.hypot(factor * noise, floor)
    logg = rng.uniform(1, 5, stars).repeat(2) + truth * rng.normal(size=2 * stars)
    rows = {"star_id": np.arange(stars).repeat(2), "logg": logg, "logg_noise": noise}
    blank = np.full(2 * stars, "", object)
    return rows | {"continuum_used": False, "priors": blank, "duplicate_of": blank}, truth


def errors_of(rows):
    return random_error("logg", rows, np.ones(len(rows["logg"]), bool), DEFAULTS, 50)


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
