"""The global search (Lazarz et al. 2022, §2.1): every model, and every whole-pixel velocity."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from starloom.fitting.correction import Correction
from starloom.fitting.kernels.pixels import ratio, running_mean, zero_padded
from starloom.fitting.kernels.step import gram
from starloom.fitting.model import Model
from starloom.fitting.parameters import FEH, LN_TEFF, MAPPED, SHIFT
from starloom.fitting.tuning import UNCORRECTED_ERROR
from starloom.grid.basis import Basis
from starloom.grid.interpolation import to_points
from starloom.schema import Array
from starloom.spectral.abundances import usual_alpha

_VELOCITY_TEMPLATES = 400
_CELL = 0.05, 0.99, 0.49
"""In ln Teff, log g and [Fe/H]."""
_NEAR = np.array([[0.125], [1.1], [1.1]])
"""How far, in the same labels, the models lie that move a start off its node."""
_LN_HOT, _POOREST_HOT_START = np.log(7400), -1.0
"""A hot model with less [Fe/H] has almost no metal lines, so χ² has no slope to lead up from it."""
_BALMER_PEAK = 9250
"""K; Balmer lines are as strong on one side as on the other (§3.6)."""


class Match(NamedTuple):
    """How one spectrum suits the models."""

    costs: Array
    """(model,): χ² of each, not reduced."""
    shift: int
    """Lattice pixels."""


class Search:
    """Tries models at these ``labels``, whose lines have these ``coefficients`` in the basis."""

    def __init__(self, basis: Basis, labels: Array, coefficients: Array) -> None:
        self.basis, self.points = basis, to_points(labels)
        self._mapped = self.points[:, MAPPED].T.copy()
        self.teff, self.logg, self.feh, _ = labels.T.copy()
        self.coefficients = np.ascontiguousarray(coefficients.T, np.float32)
        order = np.random.default_rng(0).permutation(len(labels))
        self.templates = self.coefficients.take(order[:_VELOCITY_TEMPLATES], axis=1)
        self._near: dict[int, Array] = {}

    @classmethod
    def corrected(cls, basis: Basis, correction: Correction) -> "Search":
        """Among just enough corrected models to find the valley."""
        chosen = _sparse(basis.labels, correction.halo_alpha)
        labels, coefficients = basis.labels[chosen], basis.search_coefficients[chosen]
        if len(correction.vectors):
            mix = basis.nodes.evaluate(correction.spline, to_points(labels))
            coefficients = coefficients + mix @ _regressed(correction, basis).T
        return cls(basis, labels, coefficients)

    def match(self, model: Model, emphasis: Array | float) -> Match:
        """Of a model's observation. ``emphasis`` multiplies the weight of each column."""
        observation = model.observation
        windows = np.minimum(self.basis.search_window, observation.lengths // 2)
        # The templates were divided by a mean that weighs pixels alike, as these nearly do.
        weight = observation.weight(UNCORRECTED_ERROR**2)
        continuum = running_mean(observation.flux, weight, observation.edges, windows)[0]
        depth = np.minimum(np.maximum(ratio(observation.flux, continuum, 1.0) - 1, -1), 1)
        plane = self.basis.search_vectors[self.basis.nearest_plane(model.variance**0.5)]
        vectors = observation.from_lattice(plane)

        shift = self._shift(
            vectors, weight, depth, int(model.bounds[1, SHIFT] + 0.5) * observation.moving
        )
        if shift:
            weight, depth = np.roll(weight, -shift), np.roll(depth, -shift)
        weight = weight * emphasis
        costs = _power(self.coefficients, vectors, weight) + weight @ depth**2
        return Match(costs - 2 * (vectors @ (weight * depth)) @ self.coefficients, shift)

    def starts(self, matches: Sequence[Match]) -> list[Array]:
        """Labels to start from, for the visits of one star: the best, then each rival family's."""
        cost = np.add.reduce([match.costs for match in matches])
        points = [self._between_nodes(cost, best) for best in self._families(cost)]
        for point in points:
            if point[LN_TEFF] > _LN_HOT:
                point[FEH] = max(point[FEH], _POOREST_HOT_START)
        return points

    def _shift(self, vectors: Array, weight: Array, depth: Array, reach: int) -> int:
        """The best whole-pixel shift of any of the velocity templates."""
        if not reach:
            return 0
        padded = zero_padded(weight * depth, reach)
        shifted = np.array([padded[start : start + len(depth)] for start in range(2 * reach + 1)])
        overlaps = shifted @ vectors.T @ self.templates
        costs = _power(self.templates, vectors, weight) - 2 * overlaps
        return int(costs.min(axis=1).argmin()) - reach

    def _between_nodes(self, cost: Array, best: int) -> Array:
        """The mean of the models near the ``best``, each weighted by how nearly it is as good."""
        if (near := self._near.get(best)) is None:
            gaps = np.abs(self._mapped - self._mapped[:, best, None])
            near = self._near[best] = np.flatnonzero((gaps <= _NEAR).all(axis=0))
        gains = (cost[best] - cost[near].astype(float)) / (abs(cost[best]) + 1e-30)
        weight = np.exp(10 * np.minimum(gains, 1))
        return np.asarray(weight @ self.points[near] / weight.sum())

    def _families(self, cost: Array) -> list[int]:
        """The best model, and the best of each family that can pass for it."""
        best = int(cost.argmin())
        teff, logg = self.teff[best], self.logg[best]
        rivals = [(np.abs(self.teff - teff) > 0.3 * teff) & (cost < 1.05 * cost[best])]
        if 7400 < teff < 12_500:
            rivals.append((self.teff - _BALMER_PEAK) * (teff - _BALMER_PEAK) < 0)
        if 4800 < teff < 7400 and logg < 3.5 and self.feh[best] < -1:
            # The narrow lines of an A supergiant look like those of a metal-poor giant.
            rivals.append((self.teff > 7400) & (cost < 3 * cost[best]))
        if teff < 7400:  # in M stars, and in the red of any cool star, dwarfs resemble giants
            rivals.append((np.abs(self.logg - logg) > 1.9) & (cost < 1.3 * cost[best]))
        places = [family.nonzero()[0] for family in rivals]
        chosen = [best, *(int(r[cost[r].argmin()]) for r in places if len(r))]
        return list(dict.fromkeys(chosen))


def _sparse(labels: Array, halo_alpha: float) -> Array:
    """One model in each small cell of Teff, log g and [Fe/H]: that of the most usual [α/Fe]."""
    _, _, feh, alpha = labels.T
    order = np.argsort(np.abs(alpha - usual_alpha(feh, halo_alpha)), kind="stable")
    cells = np.floor(to_points(labels)[order][:, MAPPED] / _CELL)
    return np.sort(order[np.unique(cells, axis=0, return_index=True)[1]])


def _regressed(correction: Correction, basis: Basis) -> Array:
    """(search's component, correction's): the mix that best mimics each of its vectors."""
    known = (correction.calibrated & ~correction.masked).astype(np.float32)
    layout = np.array([0, len(known)]), np.array([basis.search_window])
    lines = [vector - running_mean(vector, known, *layout)[0] for vector in correction.vectors]
    plane = basis.nearest_plane(np.median(correction.sigma[correction.calibrated]))
    vectors = basis.search_vectors[plane] * known
    normal = (vectors @ vectors.T).astype(float)
    normal += np.diag(1e-4 * normal.diagonal() + 1e-12)
    return np.linalg.solve(normal, vectors @ np.transpose(lines))


def across_balmer_peak(point: Array) -> list[Array]:
    """For an A star, like labels on the other side of the Balmer lines' maximum."""
    teff, other = np.exp(point[LN_TEFF]), point.copy()
    other[LN_TEFF] = np.log(10_500 if teff < _BALMER_PEAK else 8200)
    return [other] if 7500 < teff < 12_000 else []


def _power(templates: Array, vectors: Array, weight: Array) -> Array:
    """The weighted sum of squares of each of the templates, (component, template)."""
    products = gram(vectors * np.sqrt(weight)).astype(np.float32)
    return np.asarray(np.einsum("ij,ij->j", products @ templates, templates))
