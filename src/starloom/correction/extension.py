"""Carrying a correction to new wavelengths, by stars that also cover calibrated ones.

Such a star needs no known labels: the calibrated part of its spectrum gives them.
"""

import numpy as np

from starloom.correction.continuum import continuum_misfit, learn_continuum
from starloom.correction.flux import learn_lines
from starloom.correction.selection import Calibrator
from starloom.correction.stars import compare, fits_of, gathered
from starloom.fitting.correction import Correction, features
from starloom.fitting.fitter import Fitter
from starloom.fitting.method import Outcome
from starloom.fitting.parameters import MAPPED, STELLAR
from starloom.grid.interpolation import to_labels
from starloom.params.correction import CorrectionSettings

_LEAST_KMS = 20_000
"""The least width of a new range, and of the calibrated one that gives a star its labels."""
_POOR_FIT = 5.0
"""A star with a larger reduced χ² is no guide."""


def extended(
    correction: Correction,
    calibrators: list[Calibrator],
    fitter: Fitter,
    settings: CorrectionSettings,
) -> tuple[Correction, list[str]]:
    """The correction with each range that enough stars reach, and the stars that taught them."""
    basis, teachers = fitter.basis, list[str]()
    least = basis.lattice.pixels_in(_LEAST_KMS)
    while True:
        wanted = basis.covered & ~correction.calibrated & ~correction.masked
        parts = np.array([wanted, correction.calibrated])
        bridging = [s for s in calibrators if (parts & (s.spectrum.ivar > 0)).sum(1).min() > least]
        if len(bridging) < settings.min_stars:
            return correction, teachers
        chosen, comparisons, misfits = [], [], []
        for star, outcome in zip(bridging, fits_of(bridging, fitter, correction), strict=True):
            if outcome is not None and _is_sound(outcome):
                chosen.append(star.spectrum.star)
                comparisons.append(compare(outcome, to_labels(outcome.best.state[STELLAR])))
                misfits.append(continuum_misfit(outcome, correction, np.nan))
        if len(chosen) < settings.min_stars:
            return correction, teachers
        stars = gathered(comparisons)
        if ((np.isfinite(stars.residual).mean(axis=0) >= 0.5) & wanted).sum() < least:
            return correction, teachers
        longer = learn_lines(correction, stars, basis, settings)
        new = longer.calibrated & ~correction.calibrated
        centres = features(stars.labels)
        correction = learn_continuum(longer, centres, np.array(misfits), new, settings)
        teachers += chosen


def _is_sound(outcome: Outcome) -> bool:
    state, (low, high) = outcome.best.state, outcome.model.bounds
    inside = ((state > low) & (state < high) | (low == high))[MAPPED].all()
    covered = outcome.model.grid.basis.covers(to_labels(state[STELLAR]))[0]
    return bool(inside and covered and outcome.best.chi2.value < _POOR_FIT)
