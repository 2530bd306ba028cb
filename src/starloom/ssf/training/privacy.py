"""What a model may learn from spectra that a release withholds.

A model of a few stars spans their spectra, noise and all. So a private star gives only its
coefficients on vectors that owe nothing to it: about one number for twenty independent pixels.
All that is stored is a function of those numbers, for one star or for thousands, so neither
several models nor several releases can be subtracted to find more.
"""

from dataclasses import dataclass, replace

import numpy as np

from starloom.gp import squared_distances
from starloom.grid.basis import Basis
from starloom.schema import Array
from starloom.spectral.continuum import running_mean
from starloom.spectral.lsf import shortfall, smooth
from starloom.ssf.grid_table import black_body, ln_ratio_to_black_body
from starloom.ssf.models import ANY_STAR, by_name
from starloom.ssf.training.stars import TrainingStars, ln_flux, normalised

_HALF_FWHM = 1.1774
"""In Gaussian sigmas. Pixels nearer than this are not independent."""
_PER_TENT, _PER_TENT_ALONE = 40, 20
"""Independent pixels for each tent function: where public stars have data, and where none has."""
_PER_STAR_VECTOR, _MAX_STAR_VECTORS = 50, 48
_PER_GRID_VECTOR, _MAX_GRID_VECTORS = 150, 16
"""The same for the vectors from public stars and from the grid, and the most of each."""
_NEAR, _NEAREST = 2.0, 60
"""Public stars give vectors if they lie within so many label steps, or are among the nearest."""
_LABEL_ERRORS, _TRIALS = (0.02, 0.3, 0.2, 0.15), 200
"""In ln Teff, log g, [Fe/H] and [α/Fe]: the grid's vectors are its response to such errors."""
_FILL_WINDOW, _FILL_ROUNDS = 100, 3
_BLUR_PIXELS = 200


@dataclass(frozen=True)
class Veil:
    """Gives the only ways in which private stars may differ from a public model."""

    public: TrainingStars | None
    basis: Basis
    halo_alpha: float

    def over(self, stars: TrainingStars, model: Array | None = None) -> TrainingStars:
        """The stars, ``shown`` as a public model plus their share of each of the veil's vectors.

        The model is (star, pixel) flux, and by default the grid's.
        """
        model = self._grid(stars, stars.labels(self.halo_alpha)) if model is None else model
        vectors = self._vectors(stars)
        own = ln_flux(normalised(stars.flux)) - np.log(normalised(model), dtype=np.float32)
        found = np.nan_to_num(running_mean(own, stars.good, _FILL_WINDOW)).astype(np.float32)
        for _ in range(_FILL_ROUNDS):  # masked pixels take the fit's value
            found = np.where(stars.good, own, found) @ vectors.T @ vectors
        return replace(stars, shown=normalised(model * np.exp(found)).astype(np.float32))

    def _vectors(self, stars: TrainingStars) -> Array:
        """Broad tents, the grid's response to the labels, and how public stars depart from it.

        They are (component, pixel), orthonormal, and in ln flux. Of ``stars`` they take the
        labels, the wavelengths and the resolution, and no flux.
        """
        labels, departures = stars.labels(self.halo_alpha), self._departures(stars)
        independent = 1 / np.maximum(_HALF_FWHM * stars.lsf_sigma, 1)
        shared = departures.any(axis=0)
        tents = _tents(independent / np.where(shared, _PER_TENT, _PER_TENT_ALONE))
        vectors = np.linalg.qr(tents.T)[0].T

        rng = np.random.default_rng(0)
        at = labels[rng.integers(len(labels), size=_TRIALS)]
        steps = rng.normal(0, _LABEL_ERRORS, at.shape)
        steps[:, 0] *= at[:, 0]
        response = np.log(self._grid(stars, at + steps) / self._grid(stars, at))
        for rows, count in (
            (response, min(independent.sum() / _PER_GRID_VECTOR, _MAX_GRID_VECTORS)),
            (departures, min(independent[shared].sum() / _PER_STAR_VECTOR, _MAX_STAR_VECTORS)),
        ):
            _, size, leading = np.linalg.svd(rows - rows @ vectors.T @ vectors, False)
            vectors = np.vstack([vectors, leading[size > 1e-4][: int(count)]])
        return vectors.astype(np.float32)

    def _grid(self, stars: TrainingStars, labels: Array) -> Array:
        """(star, pixel): the grid at (star, 4) labels, on some stars' pixels and resolution."""
        sigma = np.interp(stars.lattice.wavelength, stars.wavelength, stars.lsf_sigma)
        ratio = ln_ratio_to_black_body(self.basis, labels.clip(*self.basis.limits), sigma)
        flux = np.exp(ratio[:, stars.pixels]) * black_body(labels[:, 0], stars.wavelength)
        return normalised(flux).astype(np.float32)

    def _departures(self, private: TrainingStars) -> Array:
        """(star, private pixel): the lines of ln(star / grid), of the most alike public stars."""
        if self.public is None:
            return np.zeros((1, len(private.wavelength)))
        ours = ANY_STAR.points(by_name(private.labels(self.halo_alpha)))
        distance = np.sqrt(squared_distances(self.public.points, ours).min(axis=1))
        near = self.public[distance <= max(_NEAR, np.sort(distance)[:_NEAREST][-1])]
        ratio = ln_flux(near.flux) - np.log(self._grid(near, near.labels(self.halo_alpha)))
        ratio -= np.nan_to_num(running_mean(ratio, near.good, _BLUR_PIXELS))
        rows, sigma = np.zeros((len(near), near.lattice.size)), np.full(near.lattice.size, np.nan)
        rows[:, near.pixels], sigma[near.pixels] = ratio * near.good, near.lsf_sigma
        return smooth(rows[:, private.pixels], shortfall(sigma[private.pixels], private.lsf_sigma))


def blurred(rows: Array) -> Array:
    """(row, pixel) statistics of private stars, with one value in 200 pixels. NaN stays NaN."""
    tents, known = _tents(np.full(rows.shape[1], 1 / _BLUR_PIXELS)), np.isfinite(rows)
    means = np.where(known, rows, 0) @ tents.T / (known @ tents.T).clip(1e-9)
    return np.where(known, means @ tents, np.nan).astype(rows.dtype)


def _tents(density: Array) -> Array:
    """(tent, pixel): linear B-splines that add up to 1, so many to each pixel."""
    place = np.cumsum(density) - density[0]
    count = max(int(place[-1]), 1)
    place = place * count / max(place[-1], 1e-9)
    return (1 - np.abs(place - np.arange(count + 1)[:, None])).clip(0)
