"""Random errors from repeat visits, and their sum with the systematic ones."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from starloom.params.catalogue import Errors
from starloom.schema import QUANTITIES, Array
from starloom.schema.fits import CORRELATED, Columns
from starloom.statistics import pair_deltas, pairs, width

_LAMOST_SIGMA = 62.0
"""km/s; the line width at which the velocity's floor, which scales with it, was measured."""
_ORBITS = 1.5
"""Velocities that scatter by more than this times their errors are taken to be truly variable."""


class Recalibration(NamedTuple):
    """The random error is scale × hypot(noise, weight × floor)."""

    scale: float = 1.0
    weight: float = 1.0

    def error(self, noise: Array, floor: Array) -> Array:
        """In the unit of ``noise`` and ``floor``."""
        return np.asarray(self.scale * np.hypot(noise, self.weight * floor))


Recalibrations = Mapping[str, Recalibration]
"""Of the quantities that repeat visits have recalibrated."""


class Visits(NamedTuple):
    """One quantity in each of some rows, with the two parts of its default random error."""

    value: Array
    noise: Array
    floor: Array
    counts: Array
    """Whether the row may serve as a repeat visit."""

    @classmethod
    def of(cls, name: str, rows: Columns, usable: Array | bool, defaults: Errors) -> "Visits":
        """From the facts and fits of rows, of which only the ``usable`` may count."""
        value = rows[name]
        noise = rows[f"{name}_noise"] * np.where(rows["continuum_used"], 1, defaults.factor)
        floor = getattr(defaults, name) * (value if name == "teff" else np.ones_like(value))
        if name == "rv":
            floor = floor * rows["line_width"] / _LAMOST_SIGMA
        # What a prior has set does not change from visit to visit.
        has_prior = np.zeros(len(value), bool)
        for text in set(rows["priors"]):
            if name in text.split():
                has_prior |= rows["priors"] == text
        floor = np.where(has_prior, 0, floor)
        counts = usable & (np.hypot(noise, floor) > 0) & ~has_prior & (rows["duplicate_of"] == "")
        return cls(value, noise, floor, counts)

    def error(self, recalibration: Recalibration | None) -> Array:
        """The random error of each row; without a recalibration, the default one."""
        return (recalibration or Recalibration()).error(self.noise, self.floor)


def recalibrate(name: str, visits: Visits, stars: Array, min_repeats: int) -> Recalibration | None:
    """What the repeat visits say of a quantity's errors, unless too few stars have them.

    ``stars`` names or numbers the star of each row.
    """
    index = np.flatnonzero(visits.counts)
    if len(index) < 2 * min_repeats:
        return None
    first, second = (index[side] for side in pairs(stars[index]))
    # Copies, and visits that were fitted jointly, are no repeats.
    distinct = visits.value[first] != visits.value[second]
    first, second = first[distinct], second[distinct]
    if len(np.unique(stars[first])) < min_repeats:
        return None

    def scaled(weight: float) -> Recalibration:
        shape = visits.error(Recalibration(1, weight))
        return Recalibration(width(pair_deltas(visits.value, shape, first, second)), weight)

    def misfit(trial: Recalibration) -> float:
        """−ln likelihood of a Student t with four degrees of freedom, which forgives outliers."""
        error = visits.error(trial)
        deltas = pair_deltas(visits.value, error, first, second)
        combined = np.hypot(error[first], error[second])
        return float(np.sum(np.log(combined) + 2.5 * np.log1p(deltas**2 / 4)))

    best = min(map(scaled, np.geomspace(1 / 16, 16, 17)), key=misfit)
    if name == "rv" and np.median(visits.error(best)[index] / visits.error(None)[index]) > _ORBITS:
        return None
    return best


def random_error(
    name: str, rows: Columns, usable: Array, defaults: Errors, min_repeats: int
) -> tuple[Array, bool]:
    """hypot(factor × noise error, floor), and whether repeat visits have set the two numbers.

    Only ``usable`` rows take part in that.
    """
    visits = Visits.of(name, rows, usable, defaults)
    found = recalibrate(name, visits, rows["star_id"], min_repeats)
    return visits.error(found), found is not None


def total_errors(rows: Columns) -> Columns:
    """The ``*_err_total`` and the correlations, from the random and the systematic errors."""
    totals = {
        f"{n}_err_total": np.hypot(rows[f"{n}_err"], rows[f"{n}_err_sys"]) for n in QUANTITIES
    }
    with np.errstate(invalid="ignore", divide="ignore"):  # a value that is held has no error
        for a, b in combinations(CORRELATED, 2):
            # The floors are independent, so only the part of each error that noise causes counts.
            noise_a, noise_b = (np.fmin(rows[f"{n}_noise"], rows[f"{n}_err"]) for n in (a, b))
            covariance = rows[f"{a}_{b}_noise_corr"] * noise_a * noise_b
            covariance += (
                rows[f"{a}_{b}_err_sys_corr"] * rows[f"{a}_err_sys"] * rows[f"{b}_err_sys"]
            )
            totals[f"{a}_{b}_corr"] = covariance / (
                totals[f"{a}_err_total"] * totals[f"{b}_err_total"]
            )
    return totals
