"""The posterior of one star on the isochrones.

A real star lies near a point of the table, within the isochrones' own errors. Given that point, all
is Gaussian, and the star's mass, radius and distance are linear in the point's coordinates. The
density of stars and the parallax are not Gaussian, but depend on the distance alone. So the
posterior is a sum over the points and over one grid of distances.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from starloom.catalogue.photometry import LN_SIZE_PER_MAG, Measured
from starloom.fitting.kernels.jit import kernel
from starloom.fitting.kernels.step import gram
from starloom.isochrones.table import LN_AGE_EDGES, OLDEST, IsochroneTable
from starloom.params.catalogue import Ages
from starloom.schema import Array
from starloom.spectral.photometry import SOLAR_LOGG, SOLAR_TEFF

DERIVED = ("logg_iso", "mass", "radius", "luminosity", "abs_g", "distance")
"""All but log g and abs_g are natural logarithms."""
MASS, DISTANCE = DERIVED.index("mass"), DERIVED.index("distance")

_TEFF_ERROR = ((3500, 4300, 5200, 7000, 10_000), (0.03, 0.015, 0.009, 0.009, 0.02))
"""Teff in K, and the isochrones' error there as a fraction of it."""
_LOGG_ERROR, _MH_ERROR, _MASS_ERROR, _AGE_ERROR = 0.02, 0.06, 0.02, 0.1
"""Their other errors: in dex, and as fractions of the mass and the age."""
_REACH = 4.5
"""Standard deviations, beyond which nothing is summed."""
_FREE = np.array([1.0, 10.0, 10.0, 2.0]) ** 2
"""Variances so wide that a point says nothing of a star."""


def _linear_map() -> tuple[Array, Array]:
    """``DERIVED`` from ln Teff, log g, [M/H], ln(radius / distance), apparent G and ln mass."""
    ln_teff, logg, _, size, apparent, mass, one = np.eye(7)
    radius = (mass - np.log(10) * (logg - SOLAR_LOGG * one)) / 2
    luminosity = 2 * radius + 4 * (ln_teff - np.log(SOLAR_TEFF) * one)
    abs_g = apparent - (radius - size - np.log(10) * one) / LN_SIZE_PER_MAG
    matrix = np.array([logg, mass, radius, luminosity, abs_g, radius - size])
    return matrix[:, :-1], matrix[:, -1]


class Given(NamedTuple):
    """What a point of the table implies for a star."""

    labels: Array
    """ln Teff, log g, [M/H] and 0: the origin of a point's offsets."""
    label_errors: Array
    whitening: Array
    """(3,) and (3, 3): the errors of the first three offsets, and what makes those independent."""
    centre: Array
    slopes: Array
    covariance: Array
    """``DERIVED`` is Gaussian about centre + slopes @ offsets."""
    has_magnitude: Array

    @classmethod
    def each(cls, measured: Measured, table: IsochroneTable, free: bool) -> Iterator["Given"]:
        """Of each star. If ``free``, the isochrones' errors are so wide that they say nothing."""
        values, nodes = np.nan_to_num(measured.values), table.metallicities
        # A star past the last metallicity is placed there, with the difference as an error.
        mh = values[:, 2].clip(nodes[0], nodes[-1])
        step = np.interp(mh, nodes, np.gradient(nodes))
        own = np.tile(np.square([0, _LOGG_ERROR, 0, _MASS_ERROR]), (len(mh), 1))
        own[:, 0] = np.interp(np.exp(values[:, 0]), *_TEFF_ERROR) ** 2
        own[:, 2] = np.maximum(_MH_ERROR, step / 3) ** 2 + (values[:, 2] - mh).clip(-0.3, 0.3) ** 2
        own += free * _FREE
        labels = np.column_stack([values[:, :2], mh, 0 * mh])
        label_covariance = measured.covariance[:, :3, :3] + own[:, :3, None] * np.eye(3)

        gain = measured.covariance[..., :3] @ np.linalg.inv(label_covariance)
        slopes, covariance = np.zeros((len(mh), 6, 4)), np.zeros((len(mh), 6, 6))
        slopes[:, :5, :3], slopes[:, 5, 3] = gain, 1
        covariance[:, :5, :5] = measured.covariance - gain @ measured.covariance[:, :3]
        covariance[:, 5, 5] = own[:, 3]
        matrix, constant = _linear_map()
        centre = values @ matrix[:, :5].T + constant
        derived = centre, matrix @ slopes, matrix @ covariance @ matrix.T
        errors = np.sqrt(label_covariance.diagonal(axis1=1, axis2=2))
        whitening = np.linalg.inv(np.linalg.cholesky(label_covariance))
        return map(cls, labels, errors, whitening, *derived, np.isfinite(measured.values[:, 3]))


@dataclass
class Placement:
    """The points near a star, and the posterior over them and over its distance."""

    given: Given
    offsets: Array
    """(4, point), from ``given.labels``."""
    weight: Array
    age_bin: Array
    misfit: float
    """From the labels to the nearest point, in standard deviations; infinite past ``_REACH``."""
    distances: "_Distances | None" = None

    @classmethod
    def on(cls, table: IsochroneTable, given: Given) -> "Placement":
        """From the labels alone."""
        reach, whitening = _REACH * given.label_errors, given.whitening.astype("f4")
        runs = table.runs(given.labels[:3] - reach, given.labels[:3] + reach)
        near, offsets, chi2 = _near(table.points, runs, given.labels.astype("f4"), whitening)
        weight = (table.weight[near] * np.exp(-0.5 * chi2)).astype(float)
        return cls(given, offsets, weight, table.age_bin[near], chi2.min(initial=np.inf) ** 0.5)

    @property
    def ln_mass(self) -> float:
        """The mean of the points'."""
        return float(self.offsets[3] @ self.weight / self.weight.sum())

    def locate(self, parallax: float, error: float, settings: Ages) -> float:
        """Weigh in the density of stars, and the parallax in mas unless that is NaN.

        Returns the chance, given the labels and the magnitude, of a parallax so far to one side.
        """
        given, below = self.given, 0.5
        if not given.has_magnitude:
            return below
        shifts = given.slopes[DISTANCE].astype("f4") @ self.offsets
        spread = np.sqrt(given.covariance[DISTANCE, DISTANCE])
        # Points whose distances agree to a fraction of their spread share one sum over distance.
        step, least = float(spread / 3), shifts.min()
        group = ((shifts - least) / step + 0.5).astype(int)
        weights = np.bincount(group, self.weight)
        centres = given.centre[DISTANCE] + least + step * np.arange(len(weights))
        low, high = centres[0] - _REACH * spread, centres[-1] + _REACH * spread

        def grid(low: float, high: float) -> tuple[Array, Array]:
            nodes = np.linspace(low, high, 32 + int((high - low) / spread))
            density = (1 + np.exp(nodes) / settings.density_scale) ** -settings.density_power
            gaussians = np.exp(-0.5 * ((nodes - centres[:, None]) / spread).astype("f4") ** 2)
            return nodes, gaussians * (np.exp(3 * (nodes - high)) * density)

        nodes, joint = grid(low, high)
        if np.isfinite(parallax):
            expected = weights @ joint
            below = expected @ ndtr((parallax - 1000 / np.exp(nodes)) / error) / expected.sum()
            ends = np.maximum(parallax + np.array([_REACH, -_REACH]) * error, 1e-9)
            nodes, joint = grid(*np.log(1000 / ends).clip(low, high))
            joint *= np.exp(-0.5 * ((parallax - 1000 / np.exp(nodes)) / error) ** 2)
        evidence = joint.sum(axis=1) + 1e-300
        self.distances = _Distances(group, centres, nodes, joint / evidence[:, None])
        self.weight = self.weight * evidence[group]
        return min(below, 1 - below)

    def moments(self) -> tuple[Array, Array]:
        """The mean and the standard deviation of each of ``DERIVED``."""
        given, weight = self.given, self.weight / self.weight.sum()
        slopes, terms, covariance = given.slopes, self.offsets, given.covariance
        if self.distances:
            group, centres, nodes, chances = self.distances
            shares, means = np.bincount(group, weight), chances @ nodes
            within = shares @ (chances * (nodes - means[:, None]) ** 2).sum(axis=1)
            along, covariance = self._given_distance()
            covariance = covariance + within * np.outer(along, along)
            slopes, terms = np.c_[slopes, along], np.vstack([terms, (means - centres)[group]])
        terms, weight = terms.astype("f4", copy=False), weight.astype("f4")
        mean = terms @ weight
        between = gram((terms - mean[:, None]) * np.sqrt(weight))
        values, variances = given.centre + slopes @ mean, covariance + slopes @ between @ slopes.T
        variances = variances.diagonal().copy()
        if self.distances:  # A parallax may be far more precise than the groups are narrow.
            values[DISTANCE] = shares @ means
            variances[DISTANCE] = within + shares @ (means - values[DISTANCE]) ** 2
        return values, np.sqrt(variances.clip(0))

    def ages(self, quantiles: Array) -> Array:
        """In Gyr."""
        shares = np.bincount(self.age_bin, self.weight, len(LN_AGE_EDGES) - 1) @ _younger()
        return np.asarray(np.exp(np.interp(quantiles * shares[-1], shares, LN_AGE_EDGES)))

    def sample(self, count: int, random: np.random.Generator) -> Array:
        """(3, count): draws of the age in Gyr, the mass in suns and the distance in pc."""
        given = self.given
        point = random.choice(len(self.weight), count, p=self.weight / self.weight.sum())
        mass = given.centre[MASS] + given.slopes[MASS] @ self.offsets[:, point]
        distance, covariance = np.full(count, np.nan), given.covariance
        if self.distances:
            group, centres, nodes, chances = self.distances
            step, own = nodes[1] - nodes[0], group[point]
            below = np.c_[0 * centres, chances.cumsum(axis=1)]
            distance = nodes[0] + step * (_drawn(below[own], random) - 0.5)
            along, covariance = self._given_distance()
            mass += along[MASS] * (distance - centres[own])
        mass += np.sqrt(covariance[MASS, MASS]) * random.standard_normal(count)
        place = _drawn(_younger()[self.age_bin[point]], random)
        return np.exp([np.interp(place, range(len(LN_AGE_EDGES)), LN_AGE_EDGES), mass, distance])

    def _given_distance(self) -> tuple[Array, Array]:
        """The slopes of ``DERIVED`` with ln distance at one point, and the covariance left."""
        covariance = self.given.covariance
        along = covariance[DISTANCE] / covariance[DISTANCE, DISTANCE]
        return along, covariance - np.outer(along, covariance[DISTANCE])


@kernel
def _near(points: Array, runs: Array, labels: Array, w: Array) -> tuple[Array, ...]:
    """The indices, offsets and χ² of the runs' points in reach, given the whitening ``w``."""
    room, count = 1, 0
    for start, stop in runs:
        room += stop - start
    near, chi2, own = np.empty(room, np.int64), np.empty(room, "f4"), np.empty(room, "f4")
    for start, stop in runs:
        ln_teff, logg, mh = points[0, start:stop], points[1, start:stop], points[2, start:stop]
        for i in range(stop - start):
            x, y, z = ln_teff[i] - labels[0], logg[i] - labels[1], mh[i] - labels[2]
            own[i] = (w[0, 0] * x) ** 2 + (w[1, 0] * x + w[1, 1] * y) ** 2
            own[i] += (w[2, 0] * x + w[2, 1] * y + w[2, 2] * z) ** 2
        for i in range(stop - start):
            near[count], chi2[count] = start + i, own[i]
            count += own[i] < _REACH**2
    offsets = np.empty((4, count), np.float32)
    for axis in range(4):
        for i in range(count):
            offsets[axis, i] = points[axis, near[i]] - labels[axis]
    return near[:count], offsets, chi2[:count]


class _Distances(NamedTuple):
    group: Array
    """Of each point."""
    centres: Array
    """The ln distance of each group, before the density and the parallax."""
    nodes: Array
    chances: Array
    """(group, node): the posterior of ln distance in each group."""


@cache
def _younger() -> Array:
    """(bin, edge): the chance that a star whose isochrone is in a bin is younger than an edge."""
    middles = (LN_AGE_EDGES[1:] + LN_AGE_EDGES[:-1]) / 2
    below = ndtr((LN_AGE_EDGES - middles[:, None]) / _AGE_ERROR)
    # An age past the oldest is reflected, so that the prior stays even up to there.
    below += ndtr((LN_AGE_EDGES + middles[:, None] - 2 * np.log(OLDEST)) / _AGE_ERROR)
    return np.asarray(below - below[:, :1]) / (below[:, -1:] - below[:, :1])


def _drawn(below: Array, random: np.random.Generator) -> Array:
    """A fractional index for each row of cumulative chances, which run from 0 to 1."""
    chance = random.uniform(1e-9, 1 - 1e-9, (len(below), 1))
    after = (below < chance).sum(axis=1, keepdims=True)
    low, high = (np.take_along_axis(below, index, axis=1) for index in (after - 1, after))
    return np.asarray(after - 1 + (chance - low) / (high - low))[:, 0]
