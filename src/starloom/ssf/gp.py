"""A robust Gaussian process for ln flux, with one Matérn-5/2 kernel for all pixels.

A library's errors belong to whole stars: wrong labels, dust, a companion. So each star gets its
own noise, as under a Student-t likelihood, from how badly the other stars predict it.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from starloom.gp import condition
from starloom.params.ssf import Kernel
from starloom.schema import Array
from starloom.spectral.continuum import running_mean
from starloom.ssf.expansion import Expansion, kernel_of
from starloom.ssf.stars import TrainingStars, normalised

_TUNING_STARS = 700
_JUDGES = 20
"""The fewest stars on which settings are judged; a thin model adds its nearest neighbours."""
_REWEIGHTINGS = 3
_FILL_STRETCH, _FILL_RIDGE, _FILL_ITERATIONS = 10, 0.03, 12


def ln_flux(flux: Array) -> Array:
    """Noise takes the blue pixels of cool stars below zero, so ln flux needs a floor."""
    level = running_mean(np.abs(flux), np.ones(flux.shape[-1]), 200).astype(flux.dtype)
    return np.log(np.maximum(flux, np.maximum(0.03 * level, 1e-4)))


def _left_out_rms(kernel: Array, noise: Array, values: Array) -> Array:
    """Of each star, predicted from the others."""
    return np.sqrt((condition(kernel, noise, values)[1] ** 2).mean(axis=1)) + 1e-9


def _relative_noise(kernel: Array, values: Array, ridge: float) -> Array:
    noise = np.ones(len(values))
    for _ in range(_REWEIGHTINGS):
        rms = _left_out_rms(kernel, ridge * noise, values)
        noise = (2 + (rms / np.median(rms)) ** 2) / 3
    return noise


def _tune(points: Array, values: Array, outside: Array, settings: Kernel) -> tuple[float, float]:
    """The γ and ridge whose leave-one-out errors have the least geometric mean."""
    rows = np.random.default_rng(0).permutation(len(values))[:_TUNING_STARS]
    points, values, outside = points[rows], values[rows], outside[rows]
    judges = outside <= np.sort(outside)[:_JUDGES][-1]
    gammas = sorted(size**-2.0 for size in settings.stretch)
    kernels = {gamma: kernel_of("matern", points, points, gamma) for gamma in gammas}
    middle = kernels[gammas[len(gammas) // 2]]
    noise = _relative_noise(middle, values, float(np.median(settings.ridge)))

    def loss(trial: tuple[float, float]) -> float:
        gamma, ridge = trial
        rms = _left_out_rms(kernels[gamma], ridge * noise, values)
        return float(np.log(rms[judges]).mean())

    return min(product(kernels, settings.ridge), key=loss)


def fit_gp(points: Array, flux: Array, outside: Array, settings: Kernel) -> tuple[Expansion, Array]:
    """The regression of ln normalised flux on labels, and each star's leave-one-out flux."""
    values = ln_flux(flux)
    mean = values.mean(axis=0)
    expansion, left_out = regress(points, values - mean, outside, settings)
    return replace(expansion, offset=mean), np.exp(mean + left_out, dtype=np.float32)


def regress(
    points: Array, values: Array, outside: Array, settings: Kernel
) -> tuple[Expansion, Array]:
    """A zero-mean process through (star, pixel) logarithms, and their leave-one-out values."""
    sample = values[:, :: max(1, values.shape[1] // 200)].astype(float)
    gamma, ridge = _tune(points, sample, outside, settings)
    kernel = kernel_of("matern", points, points, gamma)
    weights, residuals = condition(kernel, ridge * _relative_noise(kernel, sample, ridge), values)
    pixels = values.shape[1]
    expansion = Expansion(
        kernel="matern",
        logarithmic=True,
        centres=points,
        scale=np.ones(points.shape[1]),
        gamma=np.full(pixels, gamma),
        weights=weights,
        vectors=np.eye(pixels, dtype=np.float32),
        offset=np.zeros(pixels, np.float32),
    )
    return expansion, values - residuals


def filled_flux(stars: TrainingStars) -> Array:
    """Normalised flux, with each masked pixel as the stars that have that pixel predict it.

    The conditional mean of a GP minimises yᵀK⁻¹y over the missing entries of y, which conjugate
    gradients do for all pixels at once.
    """
    pixels = ~stars.good.all(axis=0) & stars.good.any(axis=0)
    if not pixels.any():
        return normalised(stars.flux)
    missing = ~stars.good[:, pixels]
    values = ln_flux(stars.flux)[:, pixels]
    mean = values.mean(axis=0, where=~missing)
    values = np.where(missing, 0, values - mean)
    kernel = kernel_of("matern", stars.points, stars.points, _FILL_STRETCH**-2)
    inverse = np.linalg.inv(kernel + _FILL_RIDGE * np.eye(len(stars))).astype(np.float32)
    direction = residual = -(inverse @ values) * missing
    size = (residual**2).sum(axis=0) + 1e-20
    for _ in range(_FILL_ITERATIONS):
        image = (inverse @ direction) * missing
        step = size / ((direction * image).sum(axis=0) + 1e-12)
        values += step * direction
        residual = residual - step * image
        previous, size = size, (residual**2).sum(axis=0) + 1e-20
        direction = residual + size / previous * direction
    flux = stars.flux.copy()
    flux[:, pixels] = np.where(missing, np.exp(mean + values), flux[:, pixels])
    return normalised(flux)
