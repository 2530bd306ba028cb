"""The global search (Lazarz et al. 2022, §2.1): every model, and every whole-pixel velocity."""

from typing import NamedTuple

import numpy as np

from starloom.fitting.correction import Correction
from starloom.fitting.grid import Grid
from starloom.fitting.kernels.algebra import weighted_gram
from starloom.fitting.kernels.neighbours import between_nodes
from starloom.fitting.kernels.pixels import ratio, running_mean, zero_padded
from starloom.fitting.model import Model
from starloom.fitting.observation import Observation
from starloom.fitting.parameters import FEH, LN_TEFF, MAPPED, SHIFTS, make_state
from starloom.grid.basis import Basis
from starloom.grid.interpolation import to_points
from starloom.schema import Array
from starloom.spectral.abundances import usual_alpha

_MODEL_ERROR = 0.03
_VELOCITY_TEMPLATES = 400
_CELL = 0.05, 0.99, 0.49
"""In ln Teff, log g and [Fe/H]."""
_NEIGHBOURS = np.array([0.125, 1.1, 1.1])
"""How far, in the same labels, the models lie that move a start off its node."""
_LN_HOT, _POOREST_HOT_START = np.log(7400), -1.0
"""A hot model with less [Fe/H] has almost no metal lines, so χ² has no slope to lead up from it."""
_BALMER_PEAK = 9250
"""K; Balmer lines are as strong on one side as on the other (§3.6)."""


class _Vectors(NamedTuple):
    """The components of the models' flux / continuum − 1, for one exposure."""

    plane: Array
    """(component, pixel), contiguous."""
    columns: slice
    """The exposure's part of it."""

    @property
    def table(self) -> Array:
        return self.plane[:, self.columns]


class Search:
    """The paper's fit tries every model, and the corrected one just enough to find the valley."""

    def __init__(self, grid: Grid) -> None:
        self.basis = basis = grid.basis
        correction = grid.correction
        chosen = slice(None) if correction is None else _sparse(basis.labels, correction.halo_alpha)
        self.points = np.ascontiguousarray(to_points(basis.labels[chosen]))
        self.teff, self.logg, self.feh, _ = basis.labels[chosen].T.copy()
        self.coefficients = basis.search_coefficients[chosen].T.copy()
        if correction is not None and len(correction.vectors):
            self.coefficients += _regressed(correction, basis) @ grid.corrections_at(self.points).T
        order = np.random.default_rng(0).permutation(len(self.points))
        self.templates = self.coefficients.take(order[:_VELOCITY_TEMPLATES], axis=1)

    def starts(self, model: Model, emphasis: Array) -> Array:
        """States to start from: the best model, then the best of each rival family.

        ``emphasis`` multiplies the weight of each column.
        """
        observation = model.observation
        windows = np.minimum(self.basis.search_window, observation.lengths // 2)
        # The templates were divided by a mean that weighs pixels alike, as these nearly do.
        weights = observation.weight(_MODEL_ERROR**2)
        continuum = running_mean(observation.flux, weights, observation.edges, windows)[0]
        depths = np.minimum(np.maximum(ratio(observation.flux, continuum, 1.0) - 1, -1), 1)

        cost, shifts = np.zeros(len(self.points), np.float32), []
        limits = zip(observation.exposures, model.variances, model.bounds[1, SHIFTS], strict=True)
        for exposure, variance, fastest in limits:
            vectors = self._vectors(observation, exposure.columns, variance**0.5)
            weight, depth = weights[exposure.columns], depths[exposure.columns]
            shifts.append(self._shift(vectors, weight, depth, int(fastest + 0.5)))
            if shifts[-1]:
                weight, depth = np.roll(weight, -shifts[-1]), np.roll(depth, -shifts[-1])
            weight = weight * emphasis[exposure.columns]
            cost += _power(self.coefficients, vectors, weight) + weight @ depth**2
            cost -= 2 * (vectors.table @ (weight * depth)) @ self.coefficients
        points = [between_nodes(self.points, cost, k, _NEIGHBOURS) for k in self._families(cost)]
        for point in points:
            if point[LN_TEFF] > _LN_HOT:
                point[FEH] = max(point[FEH], _POOREST_HOT_START)
        states = make_state(np.array(points), np.array(shifts), np.zeros(1))
        return np.minimum(np.maximum(states, model.bounds[0]), model.bounds[1])

    def _vectors(self, observation: Observation, columns: slice, sigma: float) -> _Vectors:
        """At a line width in pixels."""
        plane = self.basis.search_vectors[self.basis.nearest_plane(sigma)]
        pixels = observation.pixels[columns]
        if len(observation.segments) == len(observation.exposures):
            return _Vectors(plane, slice(pixels[0], pixels[-1] + 1))
        return _Vectors(plane.take(pixels, axis=1), slice(0, len(pixels)))

    def _shift(self, vectors: _Vectors, weight: Array, depth: Array, reach: int) -> int:
        """The best whole-pixel shift of any of the velocity templates."""
        if not reach:
            return 0
        padded = zero_padded(weight * depth, reach)
        shifted = np.array([padded[start : start + len(depth)] for start in range(2 * reach + 1)])
        overlaps = shifted @ vectors.table.T @ self.templates
        costs = _power(self.templates, vectors, weight) - 2 * overlaps
        return int(costs.min(axis=1).argmin()) - reach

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


def across_balmer_peak(state: Array, bounds: Array) -> list[Array]:
    """For an A star, a like state on the other side of the Balmer lines' maximum."""
    teff, other = np.exp(state[LN_TEFF]), state.copy()
    other[LN_TEFF] = np.log(10_500 if teff < _BALMER_PEAK else 8200)
    return [other.clip(*bounds)] if 7500 < teff < 12_000 else []


def _power(templates: Array, vectors: _Vectors, weight: Array) -> Array:
    """The weighted sum of squares of each of the templates, (component, template)."""
    plane = vectors.plane
    starts = np.arange(vectors.columns.start, plane.size, plane.shape[1])
    mixed = weighted_gram(plane.ravel(), starts, weight) @ templates
    return np.asarray(np.einsum("ij,ij->j", mixed, templates))
