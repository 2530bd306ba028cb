"""Gaussian-process regression of many outputs on the same few inputs."""

from collections.abc import Iterable

import numpy as np

from starloom.schema import Array

_NEAR_TIE = 0.002
"""A loss that is larger by this fraction has 1 / e of the weight."""


def squared_distances(a: Array, b: Array) -> Array:
    """Between each row of ``a`` and each row of ``b``."""
    return np.maximum((a**2).sum(axis=-1)[..., None] + (b**2).sum(axis=1) - 2 * a @ b.T, 0)


def matern52(a: Array, b: Array) -> Array:
    """The Matérn-5/2 covariance of points that are already divided by their scales."""
    return matern52_at(squared_distances(a, b))


def matern52_at(squared: Array) -> Array:
    """The Matérn-5/2 covariance at squared distances, in units of its length scale."""
    r = np.sqrt(5 * squared)
    return (1 + r + r**2 / 3) * np.exp(-r)


def tune(
    points: Array,
    values: Array,
    stretches: Iterable[float],
    ridges: Iterable[float],
    noise: Array | float = 1,
) -> tuple[float, float]:
    """The factor on the points' scales, and the ridge, that predict left-out points best.

    A point's loss is the root of its rms residual, so that a few wrong points decide nothing. The
    result is a mean over those that do nearly as well as the best, so a near tie cannot flip it.
    Each point's variance is the ridge times its relative ``noise``.
    """
    losses, sigma = {}, np.sqrt(np.reshape(noise, (-1, 1)))
    for stretch in stretches:
        power, axes = np.linalg.eigh(matern52(points / stretch, points / stretch) / sigma / sigma.T)
        rotated = axes.T @ (values / sigma)
        for ridge in ridges:
            scaled = axes / (power + ridge)
            left = sigma * scaled @ rotated / (scaled * axes).sum(axis=1, keepdims=True)
            losses[stretch, ridge] = np.mean(np.mean(left**2, axis=1) ** 0.25)
    excess = np.array([*losses.values()]) / (min(losses.values()) + 1e-30) - 1
    stretch, ridge = np.exp(np.average(np.log([*losses]), 0, np.exp(-excess.clip(0) / _NEAR_TIE)))
    return float(stretch), float(ridge)


def condition(covariance: Array, noise: Array, values: Array) -> tuple[Array, Array]:
    """The weights of a zero-mean process, and each point's residual when it is left out.

    Rasmussen & Williams 2006, Eq. 2.25 and 5.12.
    """
    inverse = np.linalg.inv(covariance + np.diag(noise))
    weights = inverse @ values
    return weights, weights / inverse.diagonal()[:, None]
