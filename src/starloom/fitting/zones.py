"""Local bases: a range of Teff needs far fewer components than the whole grid does."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from starloom.fitting.band import Band
from starloom.fitting.kernels.algebra import combine
from starloom.fitting.kernels.spline import stencil
from starloom.fitting.parameters import LN_TEFF
from starloom.grid.basis import Basis
from starloom.grid.interpolation import Nodes
from starloom.schema import Array

_BORDERS = np.log([3500, 4100, 4700, 5400, 6300, 7600, 10_500]).tolist()
"""In ln Teff."""
_OVERLAP = 0.04
"""A descent keeps its zone this far past a border, so that χ² has no step where it settles."""
_SAMPLES = 600
_TOLERANCE = 1e-3
"""The rms in ln flux that a zone may lose, for 95% of its models; a third of the basis's own."""


@dataclass(frozen=True)
class Zone:
    """The basis, reduced for models between two values of ln Teff."""

    low: float
    high: float
    spline: Array
    """(node, component)"""
    band: Band


class Zones:
    def __init__(self, basis: Basis) -> None:
        self.basis = basis
        self.knots, self.sizes = layout(basis.nodes)
        table = basis.spline.reshape(-1, basis.spline.shape[-1])
        self.whole = Zone(-np.inf, np.inf, table, self._band(table, basis.vectors.__getitem__))
        self._made: dict[int, Zone] = {}

    def at(self, ln_teff: float) -> Zone:
        index = bisect(_BORDERS, ln_teff)
        if index not in self._made:
            low, high = [-np.inf, *_BORDERS, np.inf][index : index + 2]
            self._made[index] = self._reduced(low - _OVERLAP, high + _OVERLAP)
        return self._made[index]

    def coefficients(self, points: Array) -> Array:
        """(point, component): of the whole basis, at points in the spline's coordinates."""
        return self.interpolate(self.whole.spline, points)

    def interpolate(self, spline: Array, points: Array) -> Array:
        """(point, component): of a float32 spline, (node, component), on the grid's nodes."""
        out = np.empty((len(points), spline.shape[1]), np.float32)
        for row, point in zip(out, np.ascontiguousarray(points), strict=True):
            nodes, factors = stencil(self.knots, self.sizes, point)
            row[:] = combine(factors[:1], spline, nodes)[0]
        return out

    @cached_property
    def _metric(self) -> Array:
        """(component, component): mean products of the vectors, where lines are sharp."""
        sharp = self.basis.vectors[len(self.basis.sigma) // 8].astype(float)
        return np.asarray(sharp @ sharp.T / max(self.basis.covered.sum(), 1))

    def _band(self, table: Array, make: Callable[[int], Array]) -> Band:
        pixels = range(self.basis.lattice.size)
        return Band(len(self.basis.sigma), table.shape[1], pixels, make)

    def _reduced(self, low: float, high: float) -> Zone:
        """The principal components of models drawn from the zone, by their effect on ln flux."""
        basis, box = self.basis, self.basis.nodes.bounds.copy()
        box[:, LN_TEFF] = box[:, LN_TEFF].clip(low, high)
        points = np.random.default_rng(0).uniform(box[0], box[1], (_SAMPLES, box.shape[1]))
        points = points[np.argsort(basis.nodes.hole_share(points) > 0.5, kind="stable")][
            : _SAMPLES // 2
        ]
        samples = self.coefficients(points)

        metric = self._metric
        power, mix = np.linalg.eigh(samples @ metric @ samples.T)
        power, mix = power[::-1].clip(0), mix[:, ::-1]
        lost = np.sqrt(np.cumsum((mix**2 * power)[:, ::-1], axis=1)[:, ::-1])
        # Models that were not drawn lose more than those that were, hence the half.
        rank = max(int((np.quantile(lost, 0.95, axis=0) > _TOLERANCE / 2).sum()), 1)
        if rank > 0.8 * self.whole.spline.shape[1]:
            return self.whole
        directions = (mix[:, :rank] / np.sqrt(power[:rank])).T @ samples
        table = (self.whole.spline @ (metric @ directions.T)).astype(np.float32)
        rotation = directions.astype(np.float32)
        return Zone(low, high, table, self._band(table, lambda k: rotation @ basis.vectors[k]))


def layout(nodes: Nodes) -> tuple[Array, Array]:
    """The knots and the sizes of a spline, as its kernels take them."""
    knots = np.zeros((len(nodes.knots), max(map(len, nodes.knots))))
    for padded, own in zip(knots, nodes.knots, strict=True):
        padded[: len(own)] = own
    return knots, np.array([nodes.shape, nodes.degrees])
