"""A term of χ² for the shape of a hot star's calibrated continuum.

Near A0 the lines alone barely tell a cooler, metal-poor star from a hotter one. The Balmer and
Paschen jumps do, and so does the rule that dust cannot make a star bluer.
"""

import numpy as np

from starloom.fitting.kernels.algebra import inverse_root
from starloom.fitting.lines import Lines
from starloom.gp import matern52
from starloom.schema import Array
from starloom.spectral.extinction import LN_PER_MAG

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
        columns = [
            np.arange(one.columns.start, one.columns.stop, step) for one in observation.segments
        ]
        self._starts = np.concatenate(columns)
        self._weight = lines.used / observation.continuum
        count, data = (
            self._sums(lines.used.astype(np.float32)),
            self._sums(self._weight * observation.flux),
        )
        self._kept = kept = (count > step / 3) & (data > 0)
        self._data, count = data[kept], count[kept]

        def mean(values: Array) -> Array:
            return self._sums(values * lines.used)[kept] / count

        place = mean(np.log(observation.wavelength))[:, None] / _SMOOTH_SCALE
        noise = mean(1 / (observation.normalised_ivar + ~lines.used)) / count
        segment = np.repeat(np.arange(len(columns)), list(map(len, columns)))[kept]
        dust = LN_PER_MAG * mean(extinction[observation.pixels])
        covariance = _SMOOTH_ERROR**2 * matern52(place, place) + np.diag(_BIN_ERROR**2 + noise)
        covariance += _FREE**2 * (segment == segment[:, None])
        whiten = inverse_root(covariance)
        self._whiten = whiten * one_sigma**0.5
        self._dust = whiten @ dust / np.linalg.norm(whiten @ dust)

    def residuals(self, state: Array, model: Array) -> Array:
        sums = self._sums(model * self._weight)[:, self._kept].astype(float)
        linearised = sums / sums[0]
        linearised[0] = np.log(sums[0] / self._data)
        white = linearised @ self._whiten.T
        reddening = white @ self._dust
        if reddening[0] > 0:
            white -= np.outer(reddening, self._dust)
        return white.astype(np.float32)

    def _sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self._starts, axis=-1)
