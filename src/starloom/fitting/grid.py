"""The basis and any correction, laid out so that a model needs little memory traffic."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from starloom.fitting.correction import Correction
from starloom.fitting.kernels.spline import spline_at
from starloom.fitting.kernels.synthesis import BLOCK, GROUP, expand
from starloom.fitting.parameters import LN_TEFF, STELLAR
from starloom.grid.basis import Basis
from starloom.schema import Array
from starloom.spectral.lsf import smooth

_STEPS = np.iinfo(np.int16).max
_BORDERS = np.log([3500, 4100, 4700, 5400, 6300, 7600, 10_500]).tolist()
"""In ln Teff."""
_OVERLAP = 0.04
"""A descent keeps its zone this far past a border, so that χ² has no step where it settles."""
_SAMPLES = 600
_TOLERANCE = 1e-3
"""The rms in ln flux that a zone may lose, for 95% of its models; a third of the basis's own."""


class Widths(NamedTuple):
    """The line widths of some whole blocks of lattice pixels, as places among the cube's planes."""

    first_block: int
    below: Array
    """(block,): the plane below."""
    fraction: Array
    """(pixel,): of the way to the next plane."""
    planes: set[int]
    """All that they draw on."""


class Band:
    """``rank`` vectors on a range of lattice pixels, each rounded to 16 bits.

    ``make`` gives one of the ``planes`` of line width, as (component, pixel), when it is first
    needed.
    """

    def __init__(self, planes: int, rank: int, pixels: range, make: Callable[[int], Array]) -> None:
        self._make, self._packed = make, set[int]()
        self._first_block, self._lead = divmod(pixels.start, BLOCK)
        blocks, rank = -(-(self._lead + len(pixels)) // BLOCK), -(-rank // GROUP) * GROUP
        self._steps = np.empty((planes, blocks, rank * BLOCK), np.int16)
        self._unit = np.ones((planes, rank), np.float32)

    def add_to(self, out: Array, lines: Array, coefficients: Array, widths: Widths) -> None:
        """Add coefficients (line, component) times the vectors to these ``lines`` of ``out``."""
        first_block, below, fraction, planes = widths
        for plane in planes - self._packed:
            self._pack(plane)
        offset = first_block - self._first_block
        expand(out, lines, coefficients, self._steps, self._unit, below, fraction, offset)

    def _pack(self, plane: int) -> None:
        vectors, steps = self._make(plane), self._steps[plane]
        rank, size = vectors.shape
        unit = self._unit[plane, :rank] = np.abs(vectors).max(axis=1).clip(1e-12) / _STEPS
        padded = np.zeros((self._unit.shape[1], len(steps) * BLOCK), np.int16)
        padded[:rank, self._lead : self._lead + size] = np.rint(vectors / unit[:, None])
        steps[:] = padded.reshape(-1, len(steps), BLOCK).swapaxes(0, 1).reshape(steps.shape)
        self._packed.add(plane)


@dataclass(frozen=True)
class Zone:
    """The basis, reduced for models between two values of ln Teff."""

    low: float
    high: float
    spline: Array
    """(node, component)"""
    band: Band


class Zones:
    """Local bases: a range of Teff needs far fewer components than the whole grid does."""

    def __init__(self, basis: Basis) -> None:
        self.basis = basis
        table = basis.spline.reshape(-1, basis.spline.shape[-1])
        self.whole = Zone(-np.inf, np.inf, table, self._band(table, basis.vectors.__getitem__))
        self._made: dict[int, Zone] = {}

    def at(self, ln_teff: float) -> Zone:
        """The zone of this ln Teff, which is made on first use."""
        index = bisect(_BORDERS, ln_teff)
        if index not in self._made:
            low, high = [-np.inf, *_BORDERS, np.inf][index : index + 2]
            self._made[index] = self._reduced(low - _OVERLAP, high + _OVERLAP)
        return self._made[index]

    def coefficients(self, points: Array) -> Array:
        """(point, component): of the whole basis, at points in the spline's coordinates."""
        return self.basis.nodes.evaluate(self.basis.spline, points).astype(np.float32)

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


Mixture = list[tuple[Band, Array, Array]]
"""ln flux and its derivatives, as a sum of bands: each with the lines of a linearised model that it
adds to, and its coefficients (line, component)."""
_LABEL_LINES = np.arange(1 + STELLAR.stop)


class Grid:
    """The models as they were computed, on the whole basis."""

    def __init__(self, zones: Zones) -> None:
        self.zones, self.basis = zones, zones.basis
        self.masked = np.zeros(self.basis.lattice.size, bool)
        """The lattice pixels that the models are not meant to match."""
        self._added: list[tuple[Array, Band]] = []
        """The splines, (node, component), and the vectors of what is added to ln flux."""

    def zone_at(self, ln_teff: float) -> Zone:
        """The basis in which to make a model of this ln Teff."""
        return self.zones.whole

    def mixture(self, zone: Zone, point: Array) -> Mixture:
        """The model at a point in the spline's coordinates, and its slope with each label."""
        pieces, parts = self.basis.nodes.pieces, ((zone.spline, zone.band), *self._added)
        return [(band, _LABEL_LINES, spline_at(*pieces, spline, point)) for spline, band in parts]


class CorrectedGrid(Grid):
    """ln flux is a zone's coefficients times its vectors, plus the correction's times its own."""

    def __init__(self, zones: Zones, correction: Correction) -> None:
        super().__init__(zones)
        self.masked = correction.masked
        spline = correction.spline.reshape(len(zones.whole.spline), len(correction.vectors))
        for components, (first, end) in correction.bands():
            vectors, sigma = correction.vectors[components, first:end], correction.sigma[first:end]
            make = partial(self._smoothed, vectors, sigma)
            band = Band(len(self.basis.sigma), len(vectors), range(first, end), make)
            self._added.append((np.ascontiguousarray(spline[:, components], np.float32), band))

    def zone_at(self, ln_teff: float) -> Zone:
        return self.zones.at(ln_teff)

    def _smoothed(self, vectors: Array, sigma: Array, plane: int) -> Array:
        """A correction at the line width of one plane of the cube. It cannot be made sharper."""
        return smooth(vectors, np.sqrt(np.maximum(self.basis.sigma[plane] ** 2 - sigma**2, 0)))
