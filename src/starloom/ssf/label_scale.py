"""Bringing a library's own labels to the catalogue's scale, so that the two can be mixed."""

import numpy as np

from starloom.gp import squared_distances
from starloom.schema import Array
from starloom.ssf.domain import ANY_STAR
from starloom.statistics import scatter

_WIDTH = 2.5
"""Label steps; the Gaussian sigma over which the offsets are averaged."""
_CLIP = 2.5
"""Differences count for at most this many times their scatter."""
_PRIOR_STARS = 3
"""Where fewer stars than this have valid fits, the offset fades to 0."""


def on_fitted_scale(known: Array, fitted: Array) -> Array:
    """Known labels, plus the mean of fitted − known among similar stars.

    Parameters
    ----------
    known, fitted : (star, 3) arrays
        Teff, log g and [Fe/H]; NaN where a label is not known, or its fit is not valid.

    Returns
    -------
    (star, 3) array
        NaN where ``known`` is.
    """
    known, fitted = (np.c_[np.log(own[:, 0]), own[:, 1:]] for own in (known, fitted))
    # Noisy labels, compared at their own values, would show offsets that are only regression.
    between = np.where(np.isnan(fitted), known, (known + fitted) / 2)
    nearness = np.exp(-0.5 * squared_distances(_points(known), _points(between)) / _WIDTH**2)
    moved = known.copy()
    for label, difference in zip(moved.T, (fitted - known).T, strict=True):
        if (both := np.isfinite(difference)).any():
            centre, reach = np.median(difference[both]), _CLIP * scatter(difference[both])
            weights = nearness[:, both]
            clipped = difference[both].clip(centre - reach, centre + reach)
            label += weights @ clipped / (weights.sum(axis=1) + _PRIOR_STARS)
    return np.c_[np.exp(moved[:, 0]), moved[:, 1:]]


def _points(labels: Array) -> Array:
    """A label that is missing is taken to be the Sun's."""
    ln_teff, logg, feh = np.where(np.isnan(labels), (np.log(5772), 4.44, 0), labels).T
    return ANY_STAR.points({"teff": np.exp(ln_teff), "logg": logg, "feh": feh})
