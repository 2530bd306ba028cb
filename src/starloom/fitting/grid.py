"""The basis and any correction, laid out for the kernels."""

from functools import cached_property, partial

import numpy as np

from starloom.fitting.band import Band
from starloom.fitting.correction import Correction
from starloom.fitting.kernels.algebra import combine
from starloom.fitting.kernels.spline import stencil
from starloom.fitting.zones import Zone, Zones
from starloom.schema import Array
from starloom.spectral.continuum import running_mean
from starloom.spectral.lsf import smooth

_METRIC_WINDOW_KMS = 20_700

Mixture = list[tuple[Array, Band]]
"""ln flux and its derivatives, as a sum of coefficients (line, component) times vectors."""


class Grid:
    """ln flux is a zone's coefficients times its vectors, plus the correction's times its own."""

    def __init__(self, zones: Zones, correction: Correction | None = None) -> None:
        self.zones, self.basis, self.correction = zones, zones.basis, correction
        self._corrections: list[tuple[Array, Band]] = []
        """The spline, (node, component), and the vectors of each range of the correction."""
        if correction is None:
            return
        spline = correction.spline.reshape(len(zones.whole.spline), len(correction.vectors))
        self._spline = np.ascontiguousarray(spline, np.float32)
        for components, (first, end) in correction.bands():
            vectors, sigma = correction.vectors[components, first:end], correction.sigma[first:end]
            make = partial(self._smoothed, vectors, sigma)
            band = Band(len(self.basis.sigma), len(vectors), range(first, end), make)
            self._corrections.append((self._spline[:, components].copy(), band))

    def zone_at(self, ln_teff: float) -> Zone:
        """The paper's fit keeps the whole basis, which its chain walks in."""
        return self.zones.whole if self.correction is None else self.zones.at(ln_teff)

    def mixture(self, zone: Zone, point: Array) -> Mixture:
        """The model at a point in the spline's coordinates, and its slope with each label."""
        nodes, factors = stencil(self.zones.knots, self.zones.sizes, point)
        parts = (zone.spline, zone.band), *self._corrections
        return [(combine(factors, spline, nodes), band) for spline, band in parts]

    def corrections_at(self, points: Array) -> Array:
        """(point, component): the coefficients of the correction's vectors."""
        return self.zones.interpolate(self._spline, points)

    @cached_property
    def metric(self) -> Array:
        """How much each mix of the whole basis changes the lines, and a little the continuum."""
        lattice, vectors = self.basis.lattice, self.basis.vectors[len(self.basis.sigma) // 4]
        window = lattice.pixels_in(_METRIC_WINDOW_KMS)
        lines = vectors - 0.9 * running_mean(vectors, np.ones(lattice.size), window)
        return np.asarray(lines @ lines.T)

    def _smoothed(self, vectors: Array, sigma: Array, plane: int) -> Array:
        """A correction at the line width of one plane of the cube. It cannot be made sharper."""
        return smooth(vectors, np.sqrt(np.maximum(self.basis.sigma[plane] ** 2 - sigma**2, 0)))
