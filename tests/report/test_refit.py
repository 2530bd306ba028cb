"""What is drawn is the fit that made the row."""

from dataclasses import replace

import numpy as np
import pytest
from support.mastar import MASTAR
from support.synthetic import observe

import starloom
from starloom.catalogue.fitters import choose_fitter
from starloom.fitting.spectrum import each
from starloom.report.refit import Refit
from starloom.schema import LABELS

STAR = [5600, 4.2, -0.3, 0.1]


def fitted(spectra, method):
    row = {name: v.values[0] for name, v in starloom.fit(spectra, method=method).items()}
    return choose_fitter(None, method)[0], list(each(spectra)), [row]


def test_a_model_spectrum_leaves_its_noise_and_shows_its_spike(basis):
    spectra = observe(basis, STAR, av=0.6, snr=50)
    spectra["flux"][0, 2000] *= 1.8
    spectra["ivar"][0, 3000:3050] = 0
    fit = Refit(*fitted(spectra, "paper"))
    spike, gap = np.searchsorted(fit.wavelength, MASTAR.wavelength[[2000, 3025]])
    assert np.std(((fit.flux - fit.model) / fit.noise)[fit.used]) == pytest.approx(1, abs=0.05)
    assert not fit.used[spike] and fit.flux[spike] / fit.model[spike] == pytest.approx(1.8, abs=0.1)
    assert np.isnan(fit.flux[gap]) and np.isfinite(fit.model).all()
    assert np.nanmedian(fit.dimming - 0.6 * fit.curve) == pytest.approx(0, abs=0.06)


@pytest.mark.parametrize("method", ["paper", "corrected"])
def test_the_av_line_and_the_chain_are_the_rows(basis, method):
    fitter, spectra, (row,) = fitted(observe(basis, STAR, av=0.6, snr=300), method)
    fit = Refit(fitter, spectra, [row])
    known = np.isfinite(fit.dimming)
    line = np.polyfit(fit.curve[known], fit.dimming[known], 1)
    assert line == pytest.approx([row["av"], 0], abs=0.002 if method == "paper" else 0.02)  # R_V
    if method == "corrected":
        errors = [row[f"{name}_bayes_err"] for name in LABELS]
        assert fit.steps.std(axis=0) == pytest.approx(errors, rel=0.1)
        return
    near = fit.excess <= 1
    mean = np.average(fit.steps[near], 0, np.exp(-fit.excess[near]))
    assert mean == pytest.approx([row[f"{name}_bayes"] for name in LABELS], rel=1e-3, abs=1e-4)


def test_another_spectrum_is_never_drawn_as_the_rows(basis):
    fitter, (spectrum,), rows = fitted(observe(basis, STAR), "paper")
    with pytest.raises(starloom.StarloomError, match="now gives"):
        Refit(fitter, list(each(observe(basis, STAR, seed=1))), rows)
    with pytest.raises(starloom.StarloomError, match="no longer be fitted"):
        Refit(fitter, [replace(spectrum, flux=0 * spectrum.flux)], rows)
