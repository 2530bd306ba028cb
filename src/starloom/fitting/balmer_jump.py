"""A term of χ² for the shape of a hot star's calibrated continuum.

Near A0 the lines alone barely tell a cooler, metal-poor star from a hotter one. The Balmer and
Paschen jumps do, and so does the rule that dust cannot make a star bluer.
"""

import numpy as np

from starloom.fitting.kernels.algebra import inverse_root
from starloom.fitting.kernels.pixels import bin_sums, ratio
from starloom.fitting.lines import Lines
from starloom.gp import matern52_at
from starloom.schema import Array

_BIN_KMS = 2760
_SMOOTH_ERROR, _SMOOTH_SCALE = 0.02, 0.15
"""Errors of flux calibration: their relative rms, and the range of ln λ over which they change."""
_BIN_ERROR = 0.008
"""The relative rms of what is left in each bin."""
_FREE = 10.0
"""The prior width of what the term leaves free: A_V, and each segment's ln flux scale."""


class BalmerJump:
    """ln(model / data) in broad bins, whitened by its covariance. ``one_sigma`` is the lines'."""

    exposures = (slice(None),)

    def __init__(self, lines: Lines, extinction: Array, one_sigma: float) -> None:
        observation = lines.observation
        step = observation.lattice.pixels_in(_BIN_KMS)
        bins = [
            (start, min(start + step, one.columns.stop), segment)
            for segment, one in enumerate(observation.segments)
            for start in range(one.columns.start, one.columns.stop, step)
        ]
        starts, stops, segment = np.array(bins).T.copy()
        used, dust = lines.used.astype(np.float32), observation.from_lattice(extinction)
        noise = ratio(used, observation.normalised_ivar, 0.0)
        columns = [used, observation.flux / observation.continuum, noise, observation.pixels, dust]
        sums = bin_sums(np.array(columns, np.float32), used, starts, stops)
        kept = (sums[0] > step / 3) & (sums[1] > 0)
        count, self._data, noise, pixel, dust = sums.compress(kept, axis=1)
        self._bins, self._weight = (starts[kept], stops[kept]), used / observation.continuum

        place = pixel / count * (observation.lattice.step * np.log(10) / _SMOOTH_SCALE)
        covariance = _SMOOTH_ERROR**2 * matern52_at((place - place[:, None]) ** 2)
        covariance += np.diag(_BIN_ERROR**2 + noise / count**2)
        covariance += _FREE**2 * (segment[kept] == segment[kept, None])
        whiten = inverse_root(covariance)
        self._whiten, dust = whiten.T * one_sigma**0.5, whiten @ (dust / count)
        self._dust = dust / (dust @ dust) ** 0.5

    def residuals(self, state: Array, model: Array) -> Array:
        sums = bin_sums(model, self._weight, *self._bins)
        linearised = sums / sums[0]
        linearised[0] = np.log(sums[0] / self._data)
        white = linearised @ self._whiten
        reddening = white @ self._dust
        if reddening[0] > 0:
            white -= reddening[:, None] * self._dust
        return white.astype(np.float32)
