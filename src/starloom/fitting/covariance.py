"""The covariance of a fit, as a sum of named contributions. Each is a function that gives a matrix.

About its minimum a fit is linear: an error e in the weighted pixels moves the parameters by G e,
where the *gain* G is the inverse normal matrix times the Jacobian. Passing the noise through G
gives the random errors. The systematic ones come from passing through it the residuals of
similar calibrators, and the spectrum's own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from starloom.fitting.correction import Correction, features
from starloom.fitting.descent import Solution
from starloom.fitting.kernels.neighbours import robust_covariance
from starloom.fitting.kernels.pixels import moves, running_sums
from starloom.fitting.kernels.step import gram, inverse_curvature
from starloom.fitting.lines import Lines
from starloom.fitting.parameters import FEH, LN_TEFF, MAPPED, SHIFT, STELLAR, Layout
from starloom.fitting.tuning import (
    BLOCK_KMS,
    FLOOR_SIGMA_KMS,
    LEAST_KEPT,
    LEAST_SEEN,
    STRETCH_FACTOR,
)
from starloom.grid.interpolation import to_labels
from starloom.params.catalogue import Errors
from starloom.params.fit import SystematicSettings
from starloom.schema import QUANTITIES, Array


class Gain(NamedTuple):
    """How some estimates depend on the pixels of one spectrum, which was fitted at ``state``."""

    lines: Lines
    state: Array
    matrix: Array
    """(estimate, column): by the weighted residuals."""


class Visit(NamedTuple):
    """One spectrum's part in estimating some parameters."""

    lines: Lines
    at: Solution
    """Of the terms that inform."""
    follows: Array
    """(entry, entry): how its state moves with the first visit's."""
    share: float = 1.0
    """The weight of its χ²."""


class Linearisation:
    """The ``estimated`` entries of a state, as linear functions of the pixels of its visits.

    ``bounds`` is (2, entry). χ² rises by ``one_sigma`` at one standard deviation. Its vectors and
    matrices are 0 for the other entries.
    """

    def __init__(
        self,
        visits: Sequence[Visit],
        estimated: Array,
        bounds: Array,
        one_sigma: float,
        layout: Layout,
        settings: SystematicSettings,
    ) -> None:
        self.visits, self.estimated, self.bounds = visits, estimated, bounds
        self.one_sigma, self.layout, self.settings = one_sigma, layout, settings
        self.state = visits[0].at.state
        normal, of_lines = np.zeros((2, len(layout), len(layout)))
        gradient = np.zeros(len(layout))
        for _, at, follows, share in visits:
            normal += share * follows.T @ at.chi2.normal_matrix @ follows
            of_lines += share * follows.T @ at.parts["lines"].chi2.normal_matrix @ follows
            gradient += share * at.chi2.half_gradient @ follows
        covariance = inverse_curvature(normal, one_sigma, (bounds[1] - bounds[0]) * estimated)
        inverse = covariance / one_sigma
        self.step = -inverse @ gradient
        """To the minimum of χ², were there no bounds or walls."""
        self.unmeasured = covariance - covariance @ of_lines @ inverse.T
        self.gains, self.whitened_gains, self.residuals_left = [], [], []
        self.noise = np.zeros_like(normal)
        """The covariance that the stated noise causes."""
        for lines, at, follows, share in visits:
            by_score, step = share * inverse @ follows.T, follows @ self.step
            residuals = at.parts["lines"].residuals
            self.whitened_gains.append(by_score.astype(np.float32) @ residuals[1:])
            self.residuals_left.append(residuals[0] + step.astype(np.float32) @ residuals[1:])
            self.gains.append(Gain(lines, at.state, lines.whitened(self.whitened_gains[-1].copy())))
            self.noise += gram(self.gains[-1].matrix * np.sqrt(lines.noise_variance))

    def on_labels(self, matrix: Array) -> Array:
        """A covariance of the four labels, as one of all the entries."""
        whole = np.zeros_like(self.noise)
        whole[STELLAR, STELLAR] = matrix * self.estimated[LN_TEFF]
        return whole


Contribution = Callable[[Linearisation], Array]
"""One part of the systematic covariance of a state's entries."""


def own_residuals(fit: Linearisation) -> Array:
    """How far blocks of this spectrum disagree, beyond its noise.

    This sandwich estimate sees tellurics, fringes and peculiar lines, which no calibrator has.
    """
    excess, pixels = -fit.noise, 0
    for visit, gain, left in zip(fit.visits, fit.whitened_gains, fit.residuals_left, strict=True):
        observation = visit.lines.observation
        windows = observation.windows_of(BLOCK_KMS)
        blocks = running_sums(gain, left, observation.edges, windows)
        width, pixels = int(windows[0]) // 2 * 2, pixels + visit.lines.count
        excess = excess + gram(blocks) / (width + 1)
    # The fit takes up one block's worth of errors for each main label, and so hides them.
    seen = max(1 - MAPPED.stop * width / pixels, LEAST_SEEN)
    # Visits of one star repeat its errors, while their blocks were summed as independent.
    excess *= fit.settings.own_factor**2 * len(fit.visits) / seen
    unit = np.sqrt(fit.noise.diagonal()) + 1e-12
    variances, axes = np.linalg.eigh(excess / unit / unit[:, None])
    axes *= unit[:, None]
    return np.asarray(axes * np.maximum(variances, 0) @ axes.T)


def stray_light(fit: Linearisation) -> Array:
    """Light without lines, which a spectrograph or the sky's subtraction leaves in the flux."""
    move = np.zeros(len(fit.step))
    for (lines, at, *_), gain in zip(fit.visits, fit.gains, strict=True):
        depths = at.parts["lines"].residuals[0] + lines.sqrt_weight * (lines.data - 1)
        move += fit.settings.stray_light * (gain.matrix @ depths)
    return move * move[:, None]


def wavelength_scale(fit: Linearisation) -> Array:
    """How far the arms, and the spectrum's ends beyond their noise, disagree on the velocity."""
    matrix, (visit, *others) = np.zeros_like(fit.noise), fit.visits
    # The velocities of a joint fit come one by one.
    if others or not (fit.noise[SHIFT, SHIFT] and visit.lines.observation.moving):
        return matrix
    by_shift = visit.at.parts["lines"].residuals[1 + SHIFT]
    power, place = by_shift**2, visit.lines.observation.pixels.astype(np.float32)
    total = float(power.sum()) + 1e-30
    place -= power @ place / np.float32(total)
    stretch = place * by_shift / np.float32((power @ place**2 / total + 1) ** 0.5)
    spread = (stretch @ fit.residuals_left[0] / total) ** 2 - fit.one_sigma / total
    speed = visit.lines.observation.lattice.pixel_speed
    arms = max((abs(fit.state[entry]) for entry in fit.layout.arm_velocities), default=0) / speed
    matrix[SHIFT, SHIFT] = STRETCH_FACTOR**2 * max(spread, 0) + arms**2 / 4
    return matrix


def unmeasured(fit: Linearisation) -> Array:
    """What the spectrum leaves to the method's priors and to the bounds."""
    return np.asarray(fit.unmeasured)


def grid_end(fit: Linearisation) -> Array:
    """Held at the grid's end in [Fe/H], the other labels take up what it cannot."""
    low, high = fit.bounds[:, FEH]
    held = fit.estimated[FEH] and not low < fit.state[FEH] < high
    return np.asarray(held * fit.step * fit.step[:, None])


def calibrator_residuals(gains: Sequence[Gain], correction: Correction) -> Array:
    """How far the residuals of the nearest calibrators would move some estimates.

    Each range of wavelengths has calibrators of its own. All visits have the same errors.
    """
    point, size = features(to_labels(gains[0].state[STELLAR])), len(gains[0].matrix)
    covariance = np.zeros((size, size))
    layouts = [
        (lines.by_ln_flux(matrix), lines.observation.edges, np.array(firsts))
        for lines, state, matrix in gains
        for firsts in [lines.observation.first_pixels(state[SHIFT])]
    ]
    for stars in correction.residuals:
        near = correction.nearest(point, stars.features)[0]
        moved = sum(moves(*own, stars.steps, stars.unit, near, stars.span) for own in layouts)
        if np.count_nonzero(moved):
            covariance += robust_covariance(np.asarray(moved))[0]
    return covariance


def label_scatter(misses: Array, known_errors: Array) -> Array:
    """The covariance of held-out calibrators about their known labels, less those labels' errors.

    ``misses`` is (star, 3), in ln Teff, log g and [Fe/H].
    """
    if not len(misses):
        return np.zeros((MAPPED.stop, MAPPED.stop))
    covariance, scatter = robust_covariance(misses)
    variances = np.maximum(scatter**2 - known_errors**2, LEAST_KEPT * scatter**2)
    ratio = np.sqrt(variances / (covariance.diagonal() + 1e-30))
    return np.asarray(covariance * ratio * ratio[:, None])


def floors(errors: Errors, teff: Array | float, line_width: Array | float) -> Array:
    """(..., quantity): the least random error of each of ``QUANTITIES``, in its own unit.

    ``teff`` is in K, and ``line_width`` is a Gaussian sigma in km/s.
    """
    scales = {"teff": teff, "rv": line_width / FLOOR_SIGMA_KMS}
    each = [getattr(errors, name) * scales.get(name, 1.0) for name in QUANTITIES]
    return np.stack(np.broadcast_arrays(*each), axis=-1)


@dataclass(frozen=True)
class RandomErrors:
    """The random covariance is factor² × that of the noise, plus the floors, which are independent.

    Its arrays may have the spectra along a first axis.
    """

    noise: Array
    """(quantity, quantity): with the factor."""
    floors: Array
    """(quantity,)"""

    def covariance(self, scales: Array | float = 1.0, weights: Array | float = 1.0) -> Array:
        """With each quantity's error multiplied by a scale, and its floor by a weight too."""
        floors = (weights * self.floors)[..., None] ** 2 * np.eye(self.floors.shape[-1])
        return np.asarray((self.noise + floors) * np.outer(scales, scales))
