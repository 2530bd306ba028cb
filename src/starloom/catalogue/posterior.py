"""The posterior of the corrected fit, under its total covariance.

About each minimum of χ² it is a Gaussian, which the grid's limits cut off. A rival minimum adds a
second one. A few stars are further off than their errors say, so part of each Gaussian is wider.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import erfc

from starloom.catalogue.ages import Placer
from starloom.schema import LABELS, QUANTITIES, Array
from starloom.schema.catalogue import DRAWN, VALIDITY
from starloom.schema.fits import Columns

_REACH = 3.5
"""Standard deviations within which a limit or a rival changes the posterior."""
_BEYOND = 2.0
"""A minimum further past a limit than this many standard deviations is taken to lie at this."""
_TAILS = 0.12, 3.0
"""The share of the posterior that lies in its tails, and how many times as wide they are."""
_ROUNDS = 3
_FURTHEST = 25.0
"""Standard deviations. A tail beyond this would underflow, and is taken to begin here."""


@dataclass(frozen=True)
class Posterior:
    """Of ``QUANTITIES``: a mixture of Gaussians, cut off at ``limits``.

    For several spectra, each array has one more axis in front.
    """

    centres: Array
    """(Gaussian, quantity)"""
    weights: Array
    widths: Array
    """(Gaussian,): the factor on its standard deviations."""
    covariance: Array
    limits: Array
    """(2, quantity)"""

    @classmethod
    def of(cls, row: Mapping[str, Any], grid_limits: Array) -> "Posterior":
        """From a row, or columns, with the ``covariance`` and any rival and overshoot."""
        nothing = np.zeros(np.shape(row["teff"]))

        def table(pattern: str, names: Sequence[str] = LABELS) -> Array:
            return np.stack([row.get(pattern.format(name), 0) + nothing for name in names], axis=-1)

        values = np.nan_to_num(table("{}", list(QUANTITIES)))
        variances = np.diagonal(row["covariance"], axis1=-2, axis2=-1)
        errors = np.sqrt(np.nan_to_num(variances, posinf=0).clip(0))
        covariance = np.where(errors[..., None] * errors[..., None, :] > 0, row["covariance"], 0)

        # The grid's limits are on its own scale, and move with the calibration.
        labels = slice(len(LABELS))
        limits = np.zeros_like(values)[..., None, :] + [[-np.inf], [np.inf]]
        moved = grid_limits + (values[..., labels] - table("grid_{}"))[..., None, :]
        limits[..., labels] = np.where(errors[..., None, labels] > 0, moved, limits[..., labels])

        best, rival, furthest = values.copy(), values.copy(), _BEYOND * errors[..., labels]
        best[..., labels] += table("{}_beyond").clip(-furthest, furthest)
        distance = row.get("rival_distance", np.nan) + nothing
        near = distance < _REACH
        rival[..., labels] = np.where(near[..., None], table("rival_{}"), values[..., labels])
        odds = np.where(near, np.exp(-0.5 * distance**2), 0)
        share, wider = _TAILS
        weights = np.stack([1 + nothing, odds] * 2, axis=-1) / (1 + odds)[..., None]
        weights *= np.repeat([1 - share, share], 2)
        centres = np.stack([best, rival] * 2, axis=-2)
        return cls(centres, weights, np.repeat([1, wider], 2), covariance, limits)

    @cached_property
    def _factor(self) -> Array:
        """Turns standard normal draws into the covariance's, which may be singular."""
        errors = np.sqrt(self.covariance.diagonal())
        scale = np.where(errors > 0, errors, 1)
        variances, axes = np.linalg.eigh(self.covariance / scale / scale[:, None])
        return np.asarray(axes * np.sqrt(variances.clip(0)) * errors[:, None])

    def moments(self) -> tuple[Array, Array]:
        """The mean and the standard deviation of each quantity."""
        covariance = self.covariance[..., None, :, :] * self.widths[:, None, None] ** 2
        parts = truncated(
            self.centres, covariance, self.limits[..., :1, :], self.limits[..., 1:, :]
        )
        ln_mass = np.where(self.weights > 0, parts.ln_mass, -np.inf)
        weights = self.weights * np.exp(ln_mass - ln_mass.max(axis=-1, keepdims=True))
        weights = (weights / weights.sum(axis=-1, keepdims=True))[..., None]
        mean = (weights * parts.mean).sum(axis=-2)
        squares = parts.variance + (parts.mean - mean[..., None, :]) ** 2
        return mean, np.sqrt((weights * squares).sum(axis=-2))

    def sample(self, count: int, random: np.random.Generator) -> Array:
        """(count, quantity): independent draws."""
        kept = np.zeros((0, len(self.covariance)))
        for _ in range(200):
            chosen = random.choice(len(self.weights), count, p=self.weights)
            steps = random.standard_normal((count, len(self.covariance))) @ self._factor.T
            draws = self.centres[chosen] + self.widths[chosen, None] * steps
            inside = ((draws >= self.limits[0]) & (draws <= self.limits[1])).all(axis=1)
            if len(kept := np.concatenate([kept, draws[inside]])) >= count:
                return kept[:count]
        # In a corner of the grid almost every draw misses, and the rest are put on its limits.
        return np.concatenate([kept, draws.clip(*self.limits)])[:count]


def posterior_moments(rows: Mapping[str, Array], grid_limits: Array) -> dict[str, Array]:
    """The ``*_bayes`` and ``*_bayes_err`` columns, from those of the catalogue and its fits."""
    means = np.column_stack([rows[name] for name in LABELS])
    errors = np.column_stack([rows[f"{name}_err_total"] for name in LABELS])
    errors *= (1 + _TAILS[0] * (_TAILS[1] ** 2 - 1)) ** 0.5
    on_grid = np.column_stack([rows[f"grid_{name}"] for name in LABELS])
    room = np.minimum(on_grid - grid_limits[0], grid_limits[1] - on_grid)
    bent = (room < 4 * errors).any(axis=1) | (rows["rival_distance"] < _REACH)
    if bent.any():
        posterior = Posterior.of({name: column[bent] for name, column in rows.items()}, grid_limits)
        measured = np.isfinite(errors[bent])
        for table, moment in zip((means, errors), posterior.moments(), strict=True):
            table[bent] = np.where(measured, moment[:, : len(LABELS)], table[bent])
    names = [name + kind for kind in ("_bayes", "_bayes_err") for name in LABELS]
    return dict(zip(names, [*means.T, *errors.T], strict=True))


def draws_of(
    rows: Columns, grid_limits: Array, placer: Placer, count: int, seed: int
) -> xr.Dataset:
    """``count`` draws for each row, which depend on no other row."""
    table = np.full((len(QUANTITIES), len(rows["teff"]), count), np.nan)
    for index in np.flatnonzero(np.isfinite(rows["teff"])):
        row = {name: column[index] for name, column in rows.items()}
        random = np.random.default_rng([seed, *row["spectrum_id"].encode()])
        measured = np.where([np.isnan(row[name]) for name in QUANTITIES], np.nan, 1)
        table[:, index] = (Posterior.of(row, grid_limits).sample(count, random) * measured).T
    found = dict(zip(QUANTITIES, table, strict=True)) | placer.draws(rows, count, seed)
    draws = {
        name: (("spectrum", "draw"), found[name], kind.attrs)
        for name, kind in (QUANTITIES | DRAWN).items()
    }
    kept = "spectrum_id", "star_id", *VALIDITY
    return xr.Dataset(draws | {name: ("spectrum", rows[name]) for name in kept})


class Truncated(NamedTuple):
    mean: Array
    variance: Array
    ln_mass: Array
    """Of the part that is kept."""


def truncated(centres: Array, covariance: Array, low: Array, high: Array) -> Truncated:
    """The moments of Gaussians that are cut off at the sides of a box.

    ``centres`` is (..., quantity), as are ``low`` and ``high``, which may be infinite. This is
    expectation propagation (Cunningham, Hennig & Lacoste-Julien 2011). It is exact where one
    quantity meets its limits, and within a few percent of a standard deviation where several do.
    """
    mean, covariance = np.zeros_like(centres), covariance.copy()  # counted from the centres
    low, high, ln_mass = low - centres, high - centres, np.zeros(centres.shape[:-1])
    # Each pair of limits is stood in for by a factor exp(height + pull x − precision x² / 2).
    height, pull, precision = np.zeros((3, *centres.shape))
    limited = [
        k for k in range(centres.shape[-1]) if np.isfinite([low[..., k], high[..., k]]).any()
    ]
    for k in limited * _ROUNDS:
        column, now = covariance[..., k].copy(), mean[..., k].copy()
        variance = np.maximum(column[..., k], 1e-30)
        without = 1 / np.maximum(1 / variance - precision[..., k], 1e-9 / variance)
        centre = (now / variance - pull[..., k]) * without
        cut = _on_interval(centre, without**0.5, low[..., k], high[..., k])

        before = _ln_integral(centre, without, now, variance) + height[..., k]
        ln_mass += cut.ln_mass - before
        height[..., k] = cut.ln_mass - _ln_integral(centre, without, cut.mean, cut.variance)
        pull[..., k] = cut.mean / cut.variance - centre / without
        precision[..., k] = 1 / cut.variance - 1 / without

        slopes = column / variance[..., None]
        mean += slopes * (cut.mean - now)[..., None]
        change = (cut.variance - variance)[..., None, None]
        covariance += change * slopes[..., None] * slopes[..., None, :]
    variances = np.maximum(covariance.diagonal(0, -2, -1), 0)
    return Truncated(centres + mean.clip(low, high), variances, ln_mass)


def _ln_integral(centre: Array, variance: Array, new_centre: Array, new_variance: Array) -> Array:
    """Of a Gaussian times the factor, of height 0, that gives it a new centre and variance."""
    squares = new_centre**2 / new_variance - centre**2 / variance
    return np.asarray(np.log(new_variance / variance) + squares) / 2


def _on_interval(centre: Array, sigma: Array, low: Array, high: Array) -> Truncated:
    """In one dimension."""
    below, above = (low - centre) / sigma, (high - centre) / sigma
    side = np.where(above < -below, -1, 1)  # mirrored, so that the kept part is in the upper tail
    start = np.where(side > 0, below, -above).clip(-_FURTHEST, _FURTHEST)
    stop = np.where(side > 0, above, -below).clip(start + 1e-3, _FURTHEST + 1)
    mass = (erfc(start / 2**0.5) - erfc(stop / 2**0.5)) / 2
    first, last = (np.exp(-(end**2) / 2) / (2 * np.pi) ** 0.5 / mass for end in (start, stop))
    variance = np.maximum(1 + start * first - stop * last - (first - last) ** 2, 1e-9)
    return Truncated(centre + side * sigma * (first - last), variance * sigma**2, np.log(mass))
