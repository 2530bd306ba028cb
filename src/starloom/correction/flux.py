"""Learning the correction of the lines, and how far real stars still scatter about it."""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from starloom import gp
from starloom.correction.stars import Stars
from starloom.fitting.correction import Correction, Residuals, features
from starloom.fitting.parameters import SHIFT
from starloom.fitting.tuning import OPTIMISM
from starloom.grid.basis import Basis
from starloom.grid.interpolation import to_labels
from starloom.params.correction import CorrectionSettings
from starloom.schema import LABELS, Array

_NEIGHBOURS = 25
_OUTLIER = 2.5
"""A star fades out where its left-out rms is this many times its neighbours'."""
_PIECE_KMS = 20_000
"""Each piece of a calibrator that is this long has a velocity of its own."""
_LABEL_PRIOR = 30 / np.array([0.3, 3, 3, 1, 3, 2, 1, 2]) ** 2
"""A weak ridge on ln Teff, log g, [Fe/H], [α/Fe] and the elements, where lines leave one free."""
_PECULIAR = 0.25
"""dex; an abundance that is further from its neighbours' is the star's own, and is taken out."""


def learn_lines(
    start: Correction, stars: Stars, basis: Basis, settings: CorrectionSettings
) -> Correction:
    """Extend a correction to the pixels that it lacks, and that half of these stars have.

    The new part is a Gaussian process of the residuals on the labels, which fades to nothing far
    from all stars. The first part is learnt at known labels, and later ones at those that the
    earlier parts give.
    """
    first = not start.calibrated.any()
    taught = (np.isfinite(stars.residual).mean(axis=0) >= 0.5) & ~start.calibrated
    residual = stars.residual[:, taught].astype(float)
    missing = np.isnan(residual)
    residual[missing] = 0
    by_shift = stars.slopes[:, SHIFT, taught] * ~missing
    residual = _without_shifts(residual, by_shift, basis.lattice.pixels_in(_PIECE_KMS))
    points = features(stars.labels) / settings.scales
    stretch, base = gp.tune(points, residual[:, ::8], settings.stretches, settings.ridges)
    points /= stretch
    covariance = gp.matern52(points, points)

    neighbours = np.argsort(-covariance, axis=1, kind="stable")[:, :_NEIGHBOURS]
    ridge, others = np.full(len(stars), base), np.arange(stars.slopes.shape[1]) != SHIFT
    slopes = stars.slopes.compress(others, axis=1).compress(taught, axis=2)
    for _ in range(2):
        left_out = gp.condition(covariance, ridge, residual)[1]
        residual = np.where(missing, residual - left_out, residual)
        left_out[missing] = 0
        if first:
            peculiar = _peculiarities(left_out, _rms(left_out, missing), slopes) * ~missing
            residual, left_out = residual - peculiar, left_out - peculiar
        rms = _rms(left_out, missing)
        oddness = rms / np.median(rms[neighbours], axis=1) / _OUTLIER
        trust = 1 / (1 + oddness.clip(0, 3) ** 12)
        ridge = base / trust
    weights = gp.condition(covariance, ridge, residual)[0]

    if first:
        # The known labels' own errors would otherwise count as model error, and take weight from
        # the very lines that measure the labels.
        left_out -= np.einsum("sl,slp->sp", _steps(left_out, rms, slopes), slopes)
    else:
        left_out *= OPTIMISM
    theta, *_ = features(stars.labels).T
    variance = start.variance.copy()
    learnt = _variance(left_out, missing, trust, theta, start.variance_theta)
    variance[:, taught] = np.where(np.isinf(variance[:, taught]), np.inf, learnt)
    whole = np.zeros_like(stars.residual)
    whole[:, taught] = left_out
    sigma = start.sigma.copy()
    sigma[taught] = np.nanmedian(stars.sigma[:, taught], axis=0)

    directions = _leading_directions(
        covariance @ weights, settings.rank if first else max(settings.rank // 2, 1)
    )
    vectors = np.zeros((len(directions), len(taught)), np.float32)
    vectors[:, taught] = directions
    nodes = basis.nodes.points()
    at_nodes = features(to_labels(nodes[..., 0, :])).reshape(-1, 3) / settings.scales / stretch
    table = gp.matern52(at_nodes, points) @ (weights @ directions.T)
    table = np.broadcast_to(
        table.reshape(*nodes.shape[:3], 1, -1), (*nodes.shape[:4], len(vectors))
    )
    return replace(
        start,
        spline=np.concatenate([start.spline, basis.nodes.spline(table)], axis=-1),
        vectors=np.concatenate([start.vectors, vectors]),
        sigma=sigma,
        calibrated=start.calibrated | taught,
        variance=variance,
        residuals=(
            *start.residuals,
            packed(np.where(trust[:, None] > 0.5, stars.labels, np.nan), whole),
        ),
    )


def packed(labels: Array, residuals: Array) -> Residuals:
    """Residuals (star, pixel) in steps of a third of their rms. NaN labels are out of reach."""
    residuals = np.nan_to_num(residuals)
    unit = (
        np.sqrt((residuals**2).sum(axis=1) / np.count_nonzero(residuals, axis=1).clip(1)) / 3 + 1e-9
    )
    steps = np.rint(residuals / unit[:, None]).clip(-127, 127).astype(np.int8)
    return Residuals(np.nan_to_num(features(labels), nan=np.inf), steps, unit)


def _rms(left_out: Array, missing: Array) -> Array:
    return np.sqrt((left_out**2).sum(axis=1) / (~missing).sum(axis=1).clip(1))


def _without_shifts(residual: Array, by_shift: Array, step: int) -> Array:
    """Residuals (star, pixel) without what a velocity in each piece of ``step`` pixels explains.

    The calibrators' wavelength scale is a little off here and there, and the models' is not.
    """
    starts = np.arange(0, residual.shape[1], step)
    shifts = np.add.reduceat(residual * by_shift, starts, axis=1)
    shifts /= np.add.reduceat(by_shift**2, starts, axis=1) + 1e-6
    return residual - shifts.repeat(step, axis=1)[:, : residual.shape[1]] * by_shift


def _peculiarities(left_out: Array, rms: Array, slopes: Array) -> Array:
    """(star, pixel): the part of the residuals that is due to a star's odd abundances."""
    elements = slice(len(LABELS), None)
    offsets = _steps(left_out, rms, slopes)[:, elements]
    offsets *= 1 - 1 / (1 + (offsets / _PECULIAR) ** 4)
    return np.asarray(np.einsum("sl,slp->sp", offsets, slopes[:, elements]))


def _steps(left_out: Array, rms: Array, slopes: Array) -> Array:
    """(star, label): the moves of each star's labels and abundances that best fit its residuals."""
    pixel = 1 / (np.mean((left_out / rms[:, None]) ** 2, axis=0) + 1e-3)
    weighted = slopes * pixel.astype(np.float32)
    prior = np.diag(_LABEL_PRIOR[: slopes.shape[1]])
    normal = weighted @ slopes.transpose(0, 2, 1) + prior * rms[:, None, None] ** 2
    return np.linalg.solve(normal, np.einsum("slp,sp->sl", weighted, left_out)[..., None])[..., 0]


def _variance(left_out: Array, missing: Array, trust: Array, theta: Array, steps: Array) -> Array:
    """(θ, pixel): the mean square of nearby stars, each scaled to their typical rms."""
    rms = _rms(left_out, missing)
    near = (np.exp(-0.5 * ((steps[:, None] - theta) / (steps[1] - steps[0])) ** 2) + 1e-3) * trust
    level = np.exp(near @ np.log(rms) / near.sum(axis=1))
    shape = (near @ (left_out / rms[:, None]) ** 2) / (near @ ~missing).clip(1e-9)
    return (shape * level[:, None] ** 2).clip(1e-6)


def _leading_directions(rows: Array, rank: int) -> Array:
    """Orthonormal principal directions, from the small side of a wide matrix."""
    count = len(rows)
    mix = eigh(rows @ rows.T, subset_by_index=(max(count - rank, 0), count - 1))[1]
    return np.linalg.qr((mix.T @ rows).T)[0].T
