"""Which of the calibrators a correction learns from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from starloom.fitting.correction import features
from starloom.fitting.spectrum import Spectrum, each
from starloom.grid.basis import Basis
from starloom.params.correction import CorrectionSettings
from starloom.schema import LABELS, Array
from starloom.spectral.abundances import usual_alpha

_CHUNK = 256
_ASSUMED_SOLAR = 4000, 9000
"""K; the [Fe/H] of cooler and hotter stars is seldom measured, and is then taken to be 0."""
_CELL = 0.05, 0.5, 0.25
"""In 5040 / Teff, log g and [Fe/H]."""


@dataclass(frozen=True)
class Calibrator:
    spectrum: Spectrum
    labels: Array
    """The four known labels; NaN for a star that has none within the grid."""
    av: float
    """The extinction that its flux is known to have, or NaN."""

    @property
    def labelled(self) -> bool:
        return bool(np.isfinite(self.labels).all())


def select(spectra: xr.Dataset, basis: Basis, settings: CorrectionSettings) -> list[Calibrator]:
    """Each star's best visit: up to ``max_stars`` with known labels, and as many without."""
    labels = _known_labels(spectra, basis, settings)
    labelled = np.isfinite(labels).all(axis=1)
    readable = spectra["read_error"].values == ""
    inside = np.array(labelled)
    inside[labelled] = basis.covers(labels[labelled])

    def read(rows: Array) -> Iterator[tuple[int, Spectrum]]:
        """Ascending rows and their spectra, of which one chunk is in memory at a time."""
        for chunk in np.unique(rows // _CHUNK):
            own = rows[rows // _CHUNK == chunk]
            yield from zip(own, each(spectra.isel(spectrum=own)), strict=True)

    signal, stars = np.zeros(len(labels)), np.empty(len(labels), object)
    for row, spectrum in read(np.arange(len(labels))):
        signal[row], stars[row] = np.nansum(spectrum.flux * np.sqrt(spectrum.ivar)), spectrum.star

    def best_visits(usable: Array) -> Array:
        ranked = np.flatnonzero(usable)[np.argsort(-signal[usable], kind="stable")]
        return ranked[np.sort(np.unique(stars[ranked], return_index=True)[1])]

    known = best_visits(readable & inside)
    kept = np.r_[
        known[_evenly(labels[known])][: settings.max_stars],
        best_visits(readable & ~labelled)[: settings.max_stars],
    ]
    labels[~labelled] = np.nan
    av = np.where(spectra["dereddened"].values, 0, spectra["known_av"].values)
    found = (Calibrator(spectrum, labels[row], av[row]) for row, spectrum in read(np.sort(kept)))
    return sorted(found, key=lambda calibrator: calibrator.spectrum.star)


def _evenly(labels: Array) -> Array:
    """An order in which each cell of label space gives a star before any gives its second."""
    cells = np.unique(np.floor(features(labels) / _CELL), axis=0, return_inverse=True)[1]
    order = np.argsort(cells, kind="stable")
    turn = np.empty(len(labels), int)
    turn[order] = np.arange(len(labels)) - np.searchsorted(cells[order], cells[order])
    return np.argsort(turn, kind="stable")


def _known_labels(spectra: xr.Dataset, basis: Basis, settings: CorrectionSettings) -> Array:
    """(spectrum, 4). A star without a known [α/Fe] has the usual one for its [Fe/H]."""
    teff, logg, feh, alpha = (spectra[f"known_{name}"].values for name in LABELS)
    feh = np.where(
        np.isnan(feh) & ((teff < _ASSUMED_SOLAR[0]) | (teff > _ASSUMED_SOLAR[1])), 0, feh
    )
    alpha = np.where(np.isnan(alpha), usual_alpha(feh, settings.halo_alpha), alpha)
    *_, alpha_limits = basis.limits.T
    return np.column_stack([np.where(teff > 0, teff, np.nan), logg, feh, alpha.clip(*alpha_limits)])
