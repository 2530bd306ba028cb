"""The posterior of the corrected fit, under its total covariance.

About each minimum of χ² it is a Gaussian, which the grid's limits cut off. A rival minimum adds a
second one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr

from starloom.catalogue.truncation import truncated
from starloom.schema import LABELS, QUANTITIES, Array
from starloom.schema.catalogue import VALIDITY
from starloom.schema.fits import CORRELATED

_REACH = 3.5
"""Standard deviations within which a limit or a rival changes the posterior."""
_BEYOND = 2.0
"""A minimum further past a limit than this many standard deviations is taken to lie at this."""


@dataclass(frozen=True)
class Posterior:
    """Of ``CORRELATED``: a mixture of Gaussians, cut off at ``limits``.

    For several spectra, each array has one more axis in front.
    """

    centres: Array
    """(minimum, quantity)"""
    weights: Array
    covariance: Array
    limits: Array
    """(2, quantity)"""

    @classmethod
    def of(cls, row: Mapping[str, Any], grid_limits: Array) -> "Posterior":
        """From a catalogue's row, or its columns. Those of the fit add the rival and overshoot."""
        nothing = np.zeros(np.shape(row["teff"]))

        def table(pattern: str, names: Sequence[str] = LABELS) -> Array:
            return np.stack([row.get(pattern.format(name), 0) + nothing for name in names], axis=-1)

        values = table("{}", CORRELATED)
        errors = np.nan_to_num(table("{}_err_total", CORRELATED), posinf=0)
        covariance = errors[..., None] * errors[..., None, :]
        pairs = np.nan_to_num(
            table("{}_corr", [f"{a}_{b}" for a, b in combinations(CORRELATED, 2)])
        )
        first, second = np.triu_indices(len(CORRELATED), 1)
        covariance[..., first, second] *= pairs
        covariance[..., second, first] *= pairs

        # The grid's limits are on its own scale, and move with the calibration.
        labels = slice(len(LABELS))
        limits = np.zeros_like(values)[..., None, :] + [[-np.inf], [np.inf]]
        moved = grid_limits + (values[..., labels] - table("model_{}"))[..., None, :]
        limits[..., labels] = np.where(errors[..., None, labels] > 0, moved, limits[..., labels])

        best, rival, furthest = values.copy(), values.copy(), _BEYOND * errors[..., labels]
        best[..., labels] += table("{}_beyond").clip(-furthest, furthest)
        distance = row.get("rival_distance", np.nan) + nothing
        near = distance < _REACH
        rival[..., labels] = np.where(near[..., None], table("rival_{}"), values[..., labels])
        odds = np.where(near, np.exp(-0.5 * distance**2), 0)
        weights = np.stack([1 + nothing, odds], axis=-1) / (1 + odds)[..., None]
        return cls(np.stack([best, rival], axis=-2), weights, covariance, limits)

    @cached_property
    def _factor(self) -> Array:
        """Turns standard normal draws into the covariance's, which may be singular."""
        errors = np.sqrt(self.covariance.diagonal())
        scale = np.where(errors > 0, errors, 1)
        variances, axes = np.linalg.eigh(self.covariance / scale / scale[:, None])
        return np.asarray(axes * np.sqrt(variances.clip(0)) * errors[:, None])

    def moments(self) -> tuple[Array, Array]:
        """The mean and the standard deviation of each quantity."""
        covariance = self.covariance[..., None, :, :].repeat(self.weights.shape[-1], axis=-3)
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
            centres = self.centres[random.choice(len(self.weights), count, p=self.weights)]
            draws = centres + random.standard_normal(centres.shape) @ self._factor.T
            inside = ((draws >= self.limits[0]) & (draws <= self.limits[1])).all(axis=1)
            if len(kept := np.concatenate([kept, draws[inside]])) >= count:
                return kept[:count]
        # In a corner of the grid almost every draw misses, and the rest are put on its limits.
        return np.concatenate([kept, draws.clip(*self.limits)])[:count]


def posterior_moments(rows: Mapping[str, Array], grid_limits: Array) -> dict[str, Array]:
    """The ``*_bayes`` and ``*_bayes_err`` columns, from those of the catalogue and its fits."""
    means = np.column_stack([rows[name] for name in LABELS])
    errors = np.column_stack([rows[f"{name}_err_total"] for name in LABELS])
    on_grid = np.column_stack([rows[f"model_{name}"] for name in LABELS])
    room = np.minimum(on_grid - grid_limits[0], grid_limits[1] - on_grid)
    bent = (room < 2.5 * errors).any(axis=1) | (rows["rival_distance"] < _REACH)
    if bent.any():
        posterior = Posterior.of({name: column[bent] for name, column in rows.items()}, grid_limits)
        measured = np.isfinite(errors[bent])
        for table, moment in zip((means, errors), posterior.moments(), strict=True):
            table[bent] = np.where(measured, moment[:, : len(LABELS)], table[bent])
    columns = {f"{name}_bayes": mean for name, mean in zip(LABELS, means.T, strict=True)}
    return columns | {
        f"{name}_bayes_err": error for name, error in zip(LABELS, errors.T, strict=True)
    }


def draws_of(rows: Mapping[str, Array], grid_limits: Array, count: int, seed: int) -> xr.Dataset:
    """``count`` draws for each row, which depend on no other row."""
    table = np.full((len(QUANTITIES), len(rows["teff"]), count), np.nan)
    for index in np.flatnonzero(np.isfinite(rows["teff"])):
        row = {name: column[index] for name, column in rows.items()}
        random = np.random.default_rng([seed, *row["spectrum_id"].encode()])
        velocity = row["rv"] + row["rv_err_total"] * random.standard_normal(count)
        table[:, index] = [*Posterior.of(row, grid_limits).sample(count, random).T, velocity]
    draws = {
        name: (("spectrum", "draw"), values, kind.attrs)
        for (name, kind), values in zip(QUANTITIES.items(), table, strict=True)
    }
    kept = "spectrum_id", "star_id", *VALIDITY
    return xr.Dataset(draws | {name: ("spectrum", rows[name]) for name in kept})
