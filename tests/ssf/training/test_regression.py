import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process.kernels import RBF, Matern

from starloom.params.ssf import Svr
from starloom.ssf.submodel import kernel_of
from starloom.ssf.training.regression import filled_flux, fit_gp, fit_svr
from starloom.ssf.training.stars import normalised

POINTS = np.random.default_rng(0).uniform(-4, 4, (80, 2))
X = np.linspace(-1, 1, 60)


def truth(points):
    return np.exp(0.1 * points[:, :1] * X + 0.2 * np.sin(points[:, 1:] / 3) * np.cos(9 * X))


@given(st.floats(0.01, 10))
def test_kernels_are_those_of_scikit_learn(gamma):
    matern, rbf = Matern(gamma**-0.5, nu=2.5), RBF((2 * gamma) ** -0.5)
    assert np.allclose(kernel_of("matern", POINTS, POINTS, gamma), matern(POINTS))
    assert np.allclose(kernel_of("rbf", POINTS, POINTS, gamma), rbf(POINTS))


def test_mislabelled_stars_do_not_pull_the_fit():
    flux = truth(POINTS) * np.random.default_rng(1).normal(1, 0.005, (80, 60))
    flux[:4] = truth(-POINTS[:4])
    expansion, _ = fit_gp(POINTS, flux.astype("f4"))
    assert expansion(POINTS[:4]) == pytest.approx(truth(POINTS[:4]), rel=0.02)


def test_negative_flux_gives_positive_predictions():
    flux = truth(POINTS).astype("f4")
    flux[::2, :5] = -0.1
    assert (fit_gp(POINTS, flux)[0](POINTS) > 0).all()


def test_compression_keeps_the_function():
    expansion, _ = fit_gp(POINTS, truth(POINTS).astype("f4"))
    small = expansion.compressed(POINTS, 1e-4)
    assert len(small.vectors) == 2
    assert small(POINTS / 2) == pytest.approx(expansion(POINTS / 2), rel=1e-4)


def test_masked_pixels_are_filled_from_other_stars():
    good = np.ones((80, 60), bool)
    good[::4, 30:] = False
    filled = filled_flux(POINTS, np.where(good, truth(POINTS), 9), good)
    assert filled == pytest.approx(normalised(truth(POINTS)), rel=0.04)


def test_the_stored_svr_predicts_the_truth_in_any_units_of_the_labels():
    units, settings = np.array([30, 0.2]), Svr(c=(0.01, 100), gamma=(0.1, 100))
    expansion, held_out = fit_svr(POINTS * units, truth(POINTS).astype("f4"), settings, 3)
    assert expansion(POINTS * units / 2) == pytest.approx(truth(POINTS / 2), rel=0.03)
    assert np.median(np.abs(held_out / truth(POINTS) - 1)) < 0.01


def test_constant_labels_and_pixels_are_no_trouble_to_the_svr():
    points = np.c_[np.linspace(-1, 1, 8), np.full(8, 0.1)]
    flux = np.c_[np.ones(8), 2 + points[:, 0] / 10].astype("f4")
    expansion, _ = fit_svr(points, flux, Svr(c=(100,), gamma=(0.1,)), 5)
    assert expansion(points) == pytest.approx(flux, abs=0.02)
