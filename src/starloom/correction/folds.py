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

    def fill(self, chosen: Array, other: "_Trials") -> None:
        for field in fields(self):
            getattr(self, field.name)[chosen] = getattr(other, field.name)[chosen]


def learn(
    spectra: xr.Dataset, basis: Basis, settings: CorrectionSettings, fitting: Fit
) -> xr.Dataset:
    """The content of correction.zarr: one correction for each fold, then one from all stars."""
    calibrators, start, count = (
        select(spectra, basis, settings),
        blank(basis, settings),
        settings.folds,
    )
    fitter = Fitter(basis, None, fitting)
    labelled, stars = _measured(calibrators, fitter, settings)
    fold_of = _folds(labelled, count)
    fold_of |= _folds([star for star in calibrators if star.spectrum.star not in fold_of], count)
    fold = np.array([fold_of[star.spectrum.star] for star in labelled])

    def no_trials() -> _Trials:
        knots = len(start.continuum_pixels)
        return _Trials(
            np.full(stars.labels.shape, np.nan),
            np.full((len(stars), knots), np.nan),
            np.full_like(stars.residual, np.nan),
        )

    def held_out(*folds: int) -> tuple[Correction, _Trials]:
        unseen, found = np.isin(fold, folds), no_trials()
        correction = learn_lines(start, stars[~unseen], basis, settings)
        outcomes = fits_of(compress(labelled, unseen), fitter, correction)
        for row, outcome in zip(np.flatnonzero(unseen), outcomes, strict=True):
            if outcome is not None:
                found.labels[row] = to_labels(outcome.best.state[STELLAR])
                if len(folds) == 1:
                    found.residual[row] = compare(outcome, found.labels[row]).residual
                if np.isfinite(labelled[row].av):
                    found.continuum[row] = continuum_misfit(outcome, labelled[row].av)
        return correction, found

    # trials[k] has each star as fitted by a correction that saw neither its own fold nor fold k.
    trials = [no_trials() for _ in range(count + 1)]
    for a, b in combinations(range(count), 2):
        found = held_out(a, b)[1]
        trials[a].fill(fold == b, found)
        trials[b].fill(fold == a, found)

    corrections = []
    for k, own in enumerate(trials):
        correction, found = held_out(k)
        trials[count].fill(fold == k, found)
        fitted = np.isfinite(own.labels).all(axis=1)
        correction = learn_map(correction, stars.labels[fitted], own.labels[fitted], settings)
        correction = learn_continuum(
            correction,
            features(own.labels[fitted]),
            own.continuum[fitted],
            correction.calibrated,
            settings,
        )
        if k == count:
            residuals = packed(own.labels, own.residual * correction.calibrated)
            correction = replace(correction, residuals=(residuals,))
        others = [star for star in calibrators if fold_of[star.spectrum.star] != k]
        correction, later = extended(correction, others, fitter, settings)
        corrections.append(correction)

    # ``later`` has the stars that extended the last correction, which saw them all.
    teachers = [star.spectrum.star for group in (labelled, *later) for star in group]
    libraries = {star.spectrum.library for star in labelled}
    dataset = as_dataset(corrections, basis.lattice, teachers, fold_of)
    return dataset.assign_attrs(
        library=libraries.pop() if len(libraries) == 1 else "",
        calibrators=spectra.attrs.get("calibrators", "unrecorded"),
    )


def _measured(
    calibrators: list[Calibrator], fitter: Fitter, settings: CorrectionSettings
) -> tuple[list[Calibrator], Stars]:
    """The labelled stars that can be fitted, and how the models miss them at their known labels."""
    labelled = [star for star in calibrators if star.labelled]
    outcomes = fits_of(labelled, fitter, blank(fitter.basis, settings))
    pairs = zip(labelled, outcomes, strict=True)
    found = [(star, compare(outcome, star.labels)) for star, outcome in pairs if outcome]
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
