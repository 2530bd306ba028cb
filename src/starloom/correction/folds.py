"""Nested cross-validation: every part of a fold's correction is blind to that fold's stars."""

from dataclasses import dataclass, fields, replace
from itertools import combinations, compress

import numpy as np
import xarray as xr

from starloom.correction.continuum import continuum_misfit, learn_continuum
from starloom.correction.extension import extended
from starloom.correction.flux import learn_lines, packed
from starloom.correction.labels import learn_map
from starloom.correction.selection import Calibrator, select
from starloom.correction.stars import Stars, compare, fits_of, gathered
from starloom.correction.store import as_dataset
from starloom.errors import StarloomError
from starloom.execution.workers import Workers
from starloom.fitting.correction import Correction, blank, features
from starloom.fitting.fitter import Fitter
from starloom.fitting.parameters import STELLAR
from starloom.grid.basis import Basis
from starloom.grid.interpolation import to_labels
from starloom.params.correction import CorrectionSettings
from starloom.params.fit import Fit
from starloom.schema import Array


@dataclass(frozen=True)
class _Trials:
    """Labelled stars as they are fitted by corrections that never saw them; NaN without a fit."""

    labels: Array
    continuum: Array
    residual: Array
    """About the fitted labels."""

    def take(self, chosen: Array, other: "_Trials") -> None:
        """Copy the ``chosen`` stars' entries from the ``other`` trials."""
        for field in fields(self):
            getattr(self, field.name)[chosen] = getattr(other, field.name)[chosen]


def learn(
    spectra: xr.Dataset,
    basis: Basis,
    settings: CorrectionSettings,
    fitting: Fit,
    jobs: int | None = 1,
) -> xr.Dataset:
    """The content of correction.zarr: one correction for each fold, then one from all stars.

    It is the same for any number of ``jobs``, the most processes; None means one a core.
    """
    with Workers(jobs) as workers:
        calibrators = select(spectra, basis, settings)
        calibration = _Calibration(calibrators, Fitter(basis, None, fitting), settings)
        count = settings.folds

        # trials[k] has each star as fitted by a correction that saw neither its fold nor fold k.
        trials = [calibration.no_trials() for _ in range(count + 1)]
        pairs = list(combinations(range(count), 2))
        inner = workers.map(_trials, pairs, given=calibration)
        for (a, b), found in zip(pairs, inner, strict=True):
            trials[a].take(calibration.fold == b, found)
            trials[b].take(calibration.fold == a, found)

        corrections = []
        outer = workers.map(_without_fold, list(enumerate(trials[:count])), given=calibration)
        for k, (correction, _, found) in enumerate(outer):
            corrections.append(correction)
            trials[count].take(calibration.fold == k, found)
        last, later_teachers, _ = _without_fold(calibration, (count, trials[count]))

    teachers = [star.spectrum.star for star in calibration.labelled] + later_teachers
    libraries = {star.spectrum.library for star in calibration.labelled}
    dataset = as_dataset([*corrections, last], basis.lattice, teachers, calibration.fold_of)
    return dataset.assign_attrs(
        library=libraries.pop() if len(libraries) == 1 else "",
        calibrators=spectra.attrs.get("calibrators", "unrecorded"),
    )


class _Calibration:
    """The calibrators in their folds, and what can be learnt without some of those."""

    def __init__(self, calibrators: list[Calibrator], fitter: Fitter, settings: CorrectionSettings):
        self.calibrators, self.fitter, self.settings = calibrators, fitter, settings
        self.start = blank(fitter.basis, settings)
        self.labelled, self.stars = _measured(calibrators, fitter, settings)
        self.fold_of = _folds(self.labelled, settings.folds)
        others = [star for star in calibrators if star.spectrum.star not in self.fold_of]
        self.fold_of |= _folds(others, settings.folds)
        self.fold = np.array([self.fold_of[star.spectrum.star] for star in self.labelled])

    def no_trials(self) -> _Trials:
        return _Trials(
            np.full(self.stars.labels.shape, np.nan),
            np.full((len(self.stars), len(self.start.continuum_pixels)), np.nan),
            np.full_like(self.stars.residual, np.nan),
        )

    def held_out(self, folds: tuple[int, ...]) -> tuple[Correction, _Trials]:
        """The correction of the lines without these folds, and their stars as it fits them."""
        unseen, found = np.isin(self.fold, folds), self.no_trials()
        correction = learn_lines(self.start, self.stars[~unseen], self.fitter.basis, self.settings)
        outcomes = fits_of(compress(self.labelled, unseen), self.fitter, correction)
        for row, outcome in zip(np.flatnonzero(unseen), outcomes, strict=True):
            if outcome is not None:
                found.labels[row] = to_labels(outcome.best.state[STELLAR])
                if len(folds) == 1:
                    found.residual[row] = compare(outcome, found.labels[row]).residual
                if np.isfinite(av := self.labelled[row].av):
                    found.continuum[row] = continuum_misfit(outcome, correction, av)
        return correction, found


def _trials(calibration: _Calibration, folds: tuple[int, ...]) -> _Trials:
    return calibration.held_out(folds)[1]


def _without_fold(
    calibration: _Calibration, task: tuple[int, _Trials]
) -> tuple[Correction, list[str], _Trials]:
    """The whole correction without one fold, given its number and trials that are blind to it too.

    With it come the unlabelled stars that extended it, and the trials of the fold's own stars. The
    fold after the last has no stars.
    """
    (fold, trials), settings, fold_of = task, calibration.settings, calibration.fold_of
    correction, found = calibration.held_out((fold,))
    fitted = np.isfinite(trials.labels).all(axis=1)
    labels, misfits = trials.labels[fitted], trials.continuum[fitted]
    correction = learn_map(correction, calibration.stars.labels[fitted], labels, settings)
    correction = learn_continuum(
        correction, features(labels), misfits, correction.calibrated, settings
    )
    if fold == settings.folds:
        residuals = packed(trials.labels, trials.residual * correction.calibrated)
        correction = replace(correction, residuals=(residuals,))
    others = [star for star in calibration.calibrators if fold_of[star.spectrum.star] != fold]
    return *extended(correction, others, calibration.fitter, settings), found


def _measured(
    calibrators: list[Calibrator], fitter: Fitter, settings: CorrectionSettings
) -> tuple[list[Calibrator], Stars]:
    """The labelled stars that can be fitted, and how the models miss them at their known labels."""
    labelled = [star for star in calibrators if star.labelled]
    outcomes = fits_of(labelled, fitter, blank(fitter.basis, settings))
    pairs = zip(labelled, outcomes, strict=True)
    found = [
        (star, compare(outcome, star.labels, usual=True)) for star, outcome in pairs if outcome
    ]
    if len(found) < settings.min_stars:
        raise StarloomError(
            f"The calibrators have {len(found)} fittable stars with Teff, log g and [Fe/H] inside "
            f"the grid, and a correction needs {settings.min_stars}. Add labelled stars, or set "
            "fit.method to paper."
        )
    return [star for star, _ in found], gathered([comparison for _, comparison in found])


def _folds(calibrators: list[Calibrator], count: int) -> dict[str, int]:
    folds = np.random.default_rng(0).permutation(len(calibrators)) % count
    return {star.spectrum.star: int(k) for star, k in zip(calibrators, folds, strict=True)}
