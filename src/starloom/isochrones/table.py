"""A set of isochrones as one compact table of the stars that a galaxy would hold.

Stars form at an even rate, with Kroupa's IMF, and equally at every [M/H]. Those that are alike in
Teff, log g and age are merged into one point, at their mean and with their summed weight.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from starloom.errors import StarloomError
from starloom.isochrones.imf import Census
from starloom.isochrones.sets import Isochrone, Isochrones
from starloom.schema import Array

SHIPPED = Path(__file__).parents[1] / "data" / "isochrones.npz"
OLDEST = 14.0
"""Gyr"""
LN_AGE_EDGES = np.log(OLDEST) + np.linspace(-9.6, 0, 97)
"""Of the bins of age, from 1 Myr. The ages are in Gyr."""
STORED_STEP = {"ln_teff": 5e-4, "logg": 2e-3, "mh": 1e-3, "ln_mass": 1e-3, "ln_weight": 0.02}
"""The file has whole numbers of these steps, each less the one before, which compress well."""

_CELL = np.array([0.01, 0.05])
"""In ln Teff and log g: a cell's stars scatter by a third of the isochrones' own errors."""
_AGES_NEEDED = (0.1, 12.0)
"""Gyr. The prior is over all ages, so a set must span these at each metallicity."""
_ROW = 100.0
"""More than any ln Teff, so that one number sorts the points by [M/H] and then by Teff."""


@dataclass(frozen=True, eq=False)
class IsochroneTable:
    """Points in order of [M/H], and then of Teff."""

    points: Array
    """(4, point): ln Teff, log g, [M/H], and ln of the present mass in suns."""
    weight: Array
    """In proportion to the number of stars."""
    age_bin: Array
    """Each point's place among the bins of ``LN_AGE_EDGES``."""

    @classmethod
    def of(cls, isochrones: Isochrones) -> "IsochroneTable":
        """Tabulate a set, which must have two metallicities or more, and young and old ages."""
        rows = list(isochrones.by_feh.values())
        young, old = _AGES_NEEDED
        if len(rows) < 2 or any(r[0].age > 1.01 * young or r[-1].age < old / 1.01 for r in rows):
            raise StarloomError(
                f"{isochrones.name} cannot give ages. That needs two metallicities or more, each "
                f"with isochrones from {young:g} Gyr or less to {old:g} Gyr or more."
            )
        parts = map(_merged, rows, np.gradient(isochrones.mh))
        return cls(*(np.concatenate(columns, axis=-1) for columns in zip(*parts, strict=True)))

    @cached_property
    def metallicities(self) -> Array:
        """The distinct values of [M/H], rising."""
        return np.unique(self.points[2])

    @cached_property
    def _order(self) -> Array:
        return np.asarray(_ROW * self.metallicities.searchsorted(self.points[2]) + self.points[0])

    def runs(self, low: Array, high: Array) -> Array:
        """(run, 2): the starts and stops of the points between two of (ln Teff, log g, [M/H]).

        They have any log g.
        """
        rows = np.arange(*self.metallicities.searchsorted([low[2], high[2]]))
        return self._order.searchsorted(_ROW * rows[:, None] + [low[0], high[0]])

    def isochrone(self, age: float, mh: float) -> tuple[float, Array, Array]:
        """The nearest [M/H] that it has, and Teff in K and log g there at about an age in Gyr."""
        mh = self.metallicities[np.abs(self.metallicities - mh).argmin()]
        own = (self.points[2] == mh) & (self.age_bin == _age_bins(np.array(age)))
        return mh, np.exp(self.points[0, own]), self.points[1, own]


@cache
def shipped_table() -> IsochroneTable:
    """That of the solar-scaled BaSTI-IAC isochrones (Hidalgo et al. 2018)."""
    with np.load(SHIPPED) as file:
        *points, ln_weight = (file[name].cumsum() * step for name, step in STORED_STEP.items())
        weight = np.exp(ln_weight, dtype="f4")
        return IsochroneTable(np.array(points, "f4"), weight, file["age_bin"])


def _age_bins(ages: Array) -> Array:
    return np.asarray(LN_AGE_EDGES.searchsorted(np.log(ages)) - 1).clip(0, len(LN_AGE_EDGES) - 2)


def _merged(row: list[Isochrone], width: float) -> tuple[Array, Array, Array]:
    """The points, weights and age bins of one metallicity, which stands for ``width`` dex."""
    ages, census = np.array([member.age for member in row]), Census.of("kroupa", (0.08, 300))
    edges = np.r_[0, np.sqrt(ages[1:] * ages[:-1]), ages[-1]].clip(max=OLDEST)
    parts = []
    for member, duration, age_bin in zip(row, np.diff(edges), _age_bins(ages), strict=True):
        *place, number = _stars(member, census)
        parts.append([*place, number * duration * width, np.full(len(number), age_bin)])
    stars = np.hstack(parts)
    ln_teff, logg, ln_mass, weight, age_bin = stars[:, stars[3] > 0]
    cells = np.array([ln_teff // _CELL[0], logg // _CELL[1], age_bin], int)
    cells -= cells.min(axis=1, keepdims=True)
    names = np.ravel_multi_index(tuple(cells), cells.max(axis=1) + 1)
    _, first, cell = np.unique(names, return_index=True, return_inverse=True)
    total = np.bincount(cell, weight)
    means = [np.bincount(cell, weight * values) / total for values in (ln_teff, logg, ln_mass)]
    points, order = np.insert(means, 2, row[0].mh, axis=0), np.argsort(means[0], kind="stable")
    weight, age_bin = total[order].astype("f4"), age_bin[first][order].astype("u1")
    return points[:, order].astype("f4"), weight, age_bin


def _stars(member: Isochrone, census: Census) -> tuple[Array, ...]:
    """ln Teff, log g, ln mass and the number of stars, in steps of at most half a cell."""
    track = np.array([np.log(10) * member.log_teff, member.logg, np.log(member.mass, dtype=float)])
    pieces = (2 * np.abs(np.diff(track[:2]).T / _CELL).max(axis=1)).astype(int) + 1
    along = np.r_[0, pieces.cumsum()]
    ends = np.arange(along[-1] + 1)
    initial = np.interp(ends, along, member.initial_mass)
    number = np.diff(np.interp(initial, census.initial_mass, census.number))
    return *(np.interp(ends[1:] - 0.5, along, values) for values in track), number
