"""A new parameter takes a row of the table and, if it needs one, a term. This file adds one."""

from typing import NamedTuple

import numpy as np
import pytest
from support.mastar import MASTAR
from support.synthetic import noisy, on_lattice, real_looking

from starloom.catalogue.fitters import choose_fitter
from starloom.fitting.corrected import Corrected
from starloom.fitting.joint import fit_jointly
from starloom.fitting.measurement import Estimator
from starloom.fitting.parameters import Parameter
from starloom.fitting.spectrum import each

BAND = -np.exp(-0.5 * ((MASTAR.wavelength - 4430) / 6) ** 2).astype("f4")
STAR = [5600, 4.2, -0.3, 0.1]


def band_response(observation, model):
    return model[0] * observation.from_lattice(BAND)


class NoEmission(NamedTuple):
    """A wall that keeps the band in absorption."""

    entry: int
    sqrt_weight: float
    informs: bool = False

    def residuals(self, state, model):
        linearised = np.zeros((1 + len(state), 1), "f4")
        if state[self.entry] < 0:
            linearised[[0, 1 + self.entry], 0] = self.sqrt_weight * np.array([state[self.entry], 1])
        return linearised


class WithBand(Corrected):
    parameters = (
        *Corrected.parameters,
        Parameter("band", "depth", "star", 0.3, (-1, 1), prior=0.5, response=band_response),
    )

    def priors(self, outcome, one_sigma):
        wall = NoEmission(outcome.model.layout.names.index("band"), one_sigma**0.5 / 0.001)
        return super().priors(outcome, one_sigma) | {"no_emission": wall}


def measured(kind, flux, **facts):
    fitter = choose_fitter(None)[0]
    method = kind(fitter.zones, fitter.corrections.folds[-1], fitter.settings)
    outcomes = [method.solve(one) for one in each(on_lattice(*noisy(flux, 50), **facts))]
    outcomes = fit_jointly(outcomes) if len(outcomes) > 1 else outcomes
    return Estimator(outcomes).measure([one.best for one in outcomes])


def band_of(measurement):
    place = measurement.names.index("band")
    return measurement.values[place], measurement.noise[place, place] ** 0.5


@pytest.fixture(scope="module")
def flux():
    return real_looking(STAR, snr=1e6)["flux"].values[0]


def test_a_parameter_of_the_star_is_fitted_with_its_error_and_its_term(flux):
    depth, error = band_of(*measured(WithBand, flux * (1 + 0.2 * BAND)))
    assert depth == pytest.approx(0.2, abs=3 * error) and 0.002 < error < 0.01
    assert band_of(*measured(WithBand, flux * (1 - 0.05 * BAND)))[0] == pytest.approx(0, abs=0.005)


def test_visits_share_it(flux):
    alone = band_of(*measured(WithBand, flux * (1 + 0.2 * BAND)))
    visits = [band_of(one) for one in measured(WithBand, [flux * (1 + 0.2 * BAND)] * 4)]
    np.testing.assert_allclose(visits, [visits[0]] * 4, rtol=1e-6)
    assert visits[0][1] == pytest.approx(alone[1] / 2, rel=0.2)
