"""Each row's one covariance: its random part, as repeat visits calibrate it, and its columns."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from starloom.fitting.covariance import RandomErrors, floors
from starloom.params.catalogue import Errors
from starloom.schema import QUANTITIES, Array
from starloom.schema.catalogue import VALID_WITH
from starloom.schema.fits import CORRELATED, Columns
from starloom.statistics import pair_deltas, pairs, width

_ORBITS = 1.5
"""Velocities that scatter by more than this times their errors are taken to be truly variable."""
_FLOOR_WEIGHTS = np.geomspace(1 / 16, 16, 17)
"""The factors on a floor that repeat visits choose among."""
PLACE = {name: place for place, name in enumerate(QUANTITIES)}
"""Of each quantity in a covariance."""


class Recalibration(NamedTuple):
    """The random error is scale × hypot(noise, weight × floor)."""

    scale: float = 1.0
    weight: float = 1.0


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
    def of(cls, name: str, rows: Columns, defaults: Errors) -> "Visits":
        """From the facts and fits of flagged rows. Only valid visits count."""
        noise = rows[f"{name}_noise"] * _factors(rows, defaults)
        floor = floors(defaults, rows["teff"], rows["line_width"])[:, PLACE[name]]
        counts = (
            rows[VALID_WITH[name]] & (np.hypot(noise, floor) > 0) & (rows["duplicate_of"] == "")
        )
        return cls(rows[name], noise, floor, counts)

    def error(self, scale: float = 1.0, weight: float = 1.0) -> Array:
        """The random error of each row, under a ``Recalibration``."""
        return np.asarray(scale * np.hypot(self.noise, weight * self.floor))


def repeat_pairs(values: Array, counts: Array, stars: Array) -> Array:
    """(2, pair): rows of one star that count. Equal values are of copies, or of a joint fit."""
    index = np.flatnonzero(counts)
    both = index[np.array(pairs(stars[index]))]
    return both[:, values[both[0]] != values[both[1]]]


def recalibrate(name: str, visits: Visits, stars: Array, min_repeats: int) -> Recalibration | None:
    """What the repeat visits say of a quantity's errors, unless too few stars have them.

    ``stars`` names or numbers the star of each row.
    """
    if (counts := visits.counts).sum() < 2 * min_repeats:
        return None
    first, second = repeat_pairs(visits.value, counts, stars)
    if len(np.unique(stars[first])) < min_repeats:
        return None

    def scaled(weight: float) -> Recalibration:
        shape = visits.error(weight=weight)
        return Recalibration(width(pair_deltas(visits.value, shape, first, second)), weight)

    def misfit(trial: Recalibration) -> float:
        """−ln likelihood of a Student t with four degrees of freedom, which forgives outliers."""
        error = visits.error(*trial)
        deltas = pair_deltas(visits.value, error, first, second)
        combined = np.hypot(error[first], error[second])
        return float(np.sum(np.log(combined) + 2.5 * np.log1p(deltas**2 / 4)))

    # A mean by likelihood, unlike the best, cannot jump when the data change a little.
    misfits = np.array([misfit(scaled(weight)) for weight in _FLOOR_WEIGHTS])
    likelihood = np.exp(misfits.min() - misfits)
    best = scaled(float(np.exp(np.average(np.log(_FLOOR_WEIGHTS), weights=likelihood))))
    if name == "rv" and np.median(visits.error(*best)[counts] / visits.error()[counts]) > _ORBITS:
        return None
    return best


def with_errors(rows: Columns, defaults: Errors, recalibrations: Recalibrations) -> Columns:
    """Rows of fits with their total ``covariance``, and the catalogue's columns of errors."""
    noise, kept = rows["noise_covariance"], np.eye(len(QUANTITIES)) - rows["prior_gain"]
    random = RandomErrors(
        noise * _factors(rows, defaults)[:, None, None] ** 2,
        floors(defaults, rows["teff"], rows["line_width"]),
    ).covariance(*np.transpose([recalibrations.get(name, Recalibration()) for name in QUANTITIES]))
    # The floors are the spectrum's, so a prior narrows them as it does the rest.
    noise, random = (kept @ matrix @ kept.swapaxes(1, 2) for matrix in (noise, random))
    total = random + rows["systematic_covariance"]

    columns = {"covariance": total}
    parts = {"err": random, "err_sys": rows["systematic_covariance"], "err_total": total}
    for name, place in PLACE.items():
        raw = {} if name in CORRELATED else {"err_raw": noise}  # the others' come from the fit
        for suffix, matrix in (parts | raw).items():
            error = np.sqrt(np.maximum(matrix[:, place, place], 0))
            columns[f"{name}_{suffix}"] = np.where(np.isnan(rows[name]), np.nan, error)
    with np.errstate(invalid="ignore", divide="ignore"):  # a value that is held has no error
        for a, b in combinations(CORRELATED, 2):
            errors = columns[f"{a}_err_total"] * columns[f"{b}_err_total"]
            columns[f"{a}_{b}_corr"] = total[:, PLACE[a], PLACE[b]] / errors
    return rows | columns


def written_covariance(row: Mapping[str, Any]) -> Array:
    """(..., quantity, quantity): the total covariance of a written catalogue's row, or rows."""
    errors = np.stack([row.get(f"{name}_err_total", 0 * row["teff"]) for name in PLACE], axis=-1)
    errors = np.nan_to_num(errors, posinf=0)
    covariance = errors[..., None] ** 2 * np.eye(len(PLACE))
    for a, b in combinations(CORRELATED, 2):
        one, other = PLACE[a], PLACE[b]
        shared = np.nan_to_num(row[f"{a}_{b}_corr"]) * errors[..., one] * errors[..., other]
        covariance[..., one, other] = covariance[..., other, one] = shared
    return np.asarray(covariance)


def _factors(rows: Columns, defaults: Errors) -> Array:
    """On the error from noise. With the paper's continuum terms, that is calibrated already."""
    return np.where(rows["continuum_used"], 1.0, defaults.factor)
