"""The two regressors, the uncertainty, and the nested cross-validation that measures them.

The Gaussian process is for ln flux, with one Matérn-5/2 kernel for all pixels. A library's errors
belong to whole stars: wrong labels, dust, a companion. So each star gets its own noise, as under a
Student-t likelihood, from how badly the other stars predict it.

``train`` makes every choice (gap filling, C, γ, length scale, weights, error scale) from the stars
that it is given, so a star held out of it has informed nothing.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.svm import SVR
from sklearn.utils.extmath import randomized_svd

from starloom.gp import condition, matern52, squared_distances, tune
from starloom.params.ssf import Ssf, Svr
from starloom.schema import Array
from starloom.ssf.submodel import Expansion
from starloom.ssf.training.privacy import blurred
from starloom.ssf.training.stars import TrainingStars, ln_flux, normalised
from starloom.ssf.whole import Scatter

_LENGTHS, _RIDGES = (5, 10, 20), (0.001, 0.003, 0.01, 0.03, 0.1)
"""The length scales in label steps, and ratios of noise to signal variance, that are tried."""
_TUNING_STARS = 700
_REWEIGHTINGS = 3
_FILL_STRETCH, _FILL_RIDGE, _FILL_ITERATIONS = 10, 0.03, 12
_SCATTER_RANK, _SVR_RANK = 16, 12
_ONE_SIGMA = 68.27
_MAX_THREADS = 3
"""Each holds the matrices of one fold."""


@dataclass(frozen=True)
class Process:
    """A Gaussian process of unit variance: ln flux is offset + kernel to the centres · weights."""

    centres: Array
    length: float
    noise: Array
    """(star,): the variance that each was given."""
    weights: Array
    left_out: Array
    """(star, pixel), as ``weights``: each star's ln flux, as the others predict it."""
    typical: float
    """The median rms by which the stars differ from that."""
    offset: Array | float = 0

    def _varying(self, points: Array) -> Array:
        return matern52(points / self.length, self.centres / self.length) @ self.weights

    def __call__(self, points: Array) -> Array:
        """(point, pixel): the flux."""
        return np.exp(self._varying(points) + self.offset, dtype=np.float32)

    def compressed(self, points: Array, tolerance: float) -> Expansion:
        """From the fewest vectors that give ln flux at ``points`` to this rms."""
        rows = self._varying(points)
        power, mix = np.linalg.eigh(rows @ rows.T)
        dropped = np.searchsorted(np.cumsum(power), tolerance**2 * rows.size)
        vectors = np.linalg.qr(rows.T @ mix[:, min(dropped, len(power) - 1) :])[0]
        return Expansion(
            kernel="matern",
            logarithmic=True,
            centres=self.centres,
            scale=np.ones(self.centres.shape[1]),
            gamma=np.full(vectors.shape[1], self.length**-2),
            weights=self.weights @ vectors,
            vectors=vectors.T.astype(np.float32),
            offset=np.full(len(vectors), self.offset, np.float32),
        )


Trained = tuple[Process | Expansion, Scatter]


class HeldOut(NamedTuple):
    """(star, pixel): what a model that never saw a star predicts for it, and 1 σ as a share."""

    flux: Array
    sigma: Array


def folds_of(count: int, folds: int) -> list[tuple[Array, Array]]:
    """Training and test rows of each fold."""
    return list(KFold(min(folds, count), shuffle=True, random_state=0).split(np.arange(count)))


def relative_noise(kernel: Array, values: Array, ridge: float, typical: float = 0) -> Array:
    """(star,): 1 for a star whose left-out rms is the ``typical`` one, by default the median."""
    noise = np.ones(len(values))
    for _ in range(_REWEIGHTINGS):
        rms = np.sqrt((condition(kernel, ridge * noise, values)[1] ** 2).mean(axis=1)) + 1e-9
        noise = (2 + (rms / (typical or np.median(rms))) ** 2) / 3
    return noise


def fit_gp(points: Array, flux: Array) -> tuple[Process, Array]:
    """The regression of ln normalised flux on labels, and each star's leave-one-out flux."""
    values = ln_flux(flux)
    mean = values.mean(axis=0)
    process = replace(regress(points, values - mean, _LENGTHS, _RIDGES), offset=mean)
    return process, np.exp(mean + process.left_out, dtype=np.float32)


def regress(
    points: Array, values: Array, lengths: Sequence[float], ridges: Sequence[float]
) -> Process:
    """A zero-mean process through (star, pixel) logarithms, tuned among these values."""
    sample = sample_of(values)
    rows = np.random.default_rng(0).permutation(len(values))[:_TUNING_STARS]
    middle = points[rows] / np.median(lengths)
    noise = relative_noise(matern52(middle, middle), sample[rows], float(np.median(ridges)))
    length, ridge = tune(points[rows], sample[rows], lengths, ridges, noise)
    kernel = matern52(points / length, points / length)
    noise = ridge * relative_noise(kernel, sample, ridge)
    weights, residuals = condition(kernel, noise, values)
    typical = float(np.median(np.sqrt(np.mean(residuals**2, axis=1))))
    return Process(points, length, noise, weights, values - residuals, typical)


def sample_of(values: Array) -> Array:
    """Enough of (star, pixel) values to make choices by."""
    return values[:, :: max(1, values.shape[1] // 200)].astype(float)


def fit_svr(points: Array, flux: Array, settings: Svr, folds: int) -> tuple[Expansion, Array]:
    """The SSF paper's ε-SVR (§2) of normalised flux on labels, and each star's held-out flux.

    The paper fits each pixel. Here each leading principal component of the standardised flux has
    its own C and γ, which is hundreds of times less work.
    """
    scale = np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1)
    mean, spread = flux.mean(axis=0), np.maximum(flux.std(axis=0), 1e-6)
    rank = min(_SVR_RANK, *flux.shape)
    scores, sizes, vectors = randomized_svd((flux - mean) / spread, rank, random_state=0)
    scores *= len(flux) ** 0.5
    vectors = vectors * sizes[:, None] / len(flux) ** 0.5 * spread
    grid, splits = {"C": settings.c, "gamma": settings.gamma}, folds_of(len(flux), folds)
    search = GridSearchCV(
        SVR(epsilon=settings.epsilon), grid, scoring="neg_mean_squared_error", cv=splits
    )
    weights, held_out = np.zeros((2, *scores.shape))
    gamma, intercept = np.zeros((2, rank))
    for k, values in enumerate(scores.T):
        best = search.fit(points / scale, values).best_estimator_
        weights[best.support_, k], gamma[k] = best.dual_coef_[0], best.gamma
        intercept[k] = best.intercept_[0]
        held_out[:, k] = cross_val_predict(best, points / scale, values, cv=splits)
    expansion = Expansion(
        kernel="rbf",
        logarithmic=False,
        centres=points,
        scale=scale,
        gamma=gamma,
        weights=weights,
        vectors=vectors.astype(np.float32),
        offset=(mean + intercept @ vectors).astype(np.float32),
    )
    return expansion, np.maximum(mean + held_out @ vectors, 0)


def filled_flux(points: Array, flux: Array, good: Array) -> Array:
    """Normalised flux, with each masked pixel as the stars that have that pixel predict it.

    The conditional mean of a GP minimises yᵀK⁻¹y over the missing entries of y, which conjugate
    gradients do for all pixels at once.
    """
    pixels = ~good.all(axis=0) & good.any(axis=0)
    if not pixels.any():
        return normalised(flux)
    missing = ~good[:, pixels]
    values = ln_flux(flux)[:, pixels]
    mean = values.mean(axis=0, where=~missing)
    values = np.where(missing, 0, values - mean)
    kernel = matern52(points / _FILL_STRETCH, points / _FILL_STRETCH)
    inverse = np.linalg.inv(kernel + _FILL_RIDGE * np.eye(len(flux))).astype(np.float32)
    direction = residual = -(inverse @ values) * missing
    size = (residual**2).sum(axis=0) + 1e-20
    for _ in range(_FILL_ITERATIONS):
        image = (inverse @ direction) * missing
        step = size / ((direction * image).sum(axis=0) + 1e-12)
        values += step * direction
        residual = residual - step * image
        previous, size = size, (residual**2).sum(axis=0) + 1e-20
        direction = residual + size / previous * direction
    flux = flux.copy()
    flux[:, pixels] = np.where(missing, np.exp(mean + values), flux[:, pixels])
    return normalised(flux)


def train(stars: TrainingStars, regressor: str, settings: Ssf) -> Trained:
    """The regression of flux on labels, by "gp" or "svr", and its uncertainty.

    The SVR keeps to the paper's training set; the GP also borrows the stars around it.
    """
    stars = stars[stars.inside] if regressor == "svr" else stars
    flux = filled_flux(stars.points, stars.teaching, stars.good)
    model: Process | Expansion
    if regressor == "svr":
        model, left_out = fit_svr(stars.points, flux, settings.svr, settings.folds)
    else:
        model, left_out = fit_gp(stars.points, flux)
    return model, learn_scatter(stars, at_judged_labels(stars, model, left_out))


def learn_scatter(stars: TrainingStars, held_out: Array) -> Scatter:
    """Scaled so that 68% of the pixels lie within what the other stars imply for them."""
    sizes = np.abs(stars.residuals(held_out))
    roots = np.sqrt(np.nan_to_num(sizes).clip(max=1))
    count = stars.good.sum(axis=0)
    typical = np.where(count > 0, roots.sum(axis=0) / np.maximum(count, 1), 1)
    roots = np.where(stars.good, roots, typical).astype(np.float32)
    roots = blurred(roots) if stars.private else roots
    vectors = randomized_svd(roots, min(_SCATTER_RANK, *roots.shape), random_state=0)[2]
    unscaled = Scatter(roots @ vectors.T, vectors)
    squared = squared_distances(stars.points, stars.points)
    np.fill_diagonal(squared, np.inf)
    ratios = sizes[stars.inside] / (unscaled.at(squared[stars.inside]) + 1e-12)
    factor = np.nanpercentile(ratios, _ONE_SIGMA)
    return Scatter(unscaled.scores * np.sqrt(factor), vectors)


def at_judged_labels(stars: TrainingStars, model: Process | Expansion, left_out: Array) -> Array:
    """Move left-out spectra, in place, from the labels for training to those for judging.

    Labels fitted to a star's own spectrum would make the uncertainty too small.
    """
    moved = np.flatnonzero((stars.judged_points != stars.points).any(axis=1))
    left_out[moved] *= model(stars.judged_points[moved]) / model(stars.points[moved]).clip(1e-6)
    return left_out


def cross_validate(
    stars: TrainingStars, folds: int, fit: Callable[[Array], Trained], pixels: slice = slice(None)
) -> HeldOut:
    """Predictions for the stars inside the range, in their order; the borrowed always train.

    ``fit`` trains on some rows. The stars' ``pixels`` may be only a part of its scatter's.
    """
    flux, sigma = np.zeros_like(stars.flux), np.zeros_like(stars.flux)
    inside, rows = np.flatnonzero(stars.inside), np.arange(len(stars))

    def run(test: Array) -> None:
        (model, scatter), points = fit(np.delete(rows, test)), stars.judged_points[test]
        flux[test] = model(points)
        sigma[test] = scatter.at(squared_distances(points, model.centres))[:, pixels]

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        list(pool.map(run, (inside[test] for _, test in folds_of(len(inside), folds))))
    return HeldOut(normalised(flux[inside]), sigma[inside])
