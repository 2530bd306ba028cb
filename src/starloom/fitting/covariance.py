"""The covariance of a fit, random and systematic.

About its minimum a fit is linear: an error e in the weighted pixels moves the parameters by G e,
where the *gain* G is the inverse normal matrix times the Jacobian. Passing the noise through G
gives the random errors. The systematic ones come from passing through it the residuals of
similar calibrators, and the spectrum's own.
"""

from dataclasses import dataclass
from operator import add

import numpy as np

from starloom.fitting.correction import Correction, features
from starloom.fitting.descent import Solution
from starloom.fitting.kernels.algebra import combine, gram, inverse_curvature, positive_part
from starloom.fitting.kernels.neighbours import moves, nearest, robust_covariance
from starloom.fitting.kernels.pixels import running_sums
from starloom.fitting.lines import Lines
from starloom.fitting.parameters import MAPPED, PARAMETERS, SHIFTS, STELLAR, places
from starloom.fitting.terms import Chi2
from starloom.grid.interpolation import to_labels
from starloom.schema import Array

_SLOPES = np.arange(1, 1 + len(PARAMETERS))
"""The lines of linearised residuals that are their Jacobian."""
_NEIGHBOURS = 30
_BLOCK_KMS = 2760
"""A spectrum's own faults are taken to be correlated over this width."""


@dataclass(frozen=True)
class Linearisation:
    """A fit about one state, for one of its exposures. All follow the order of ``PARAMETERS``."""

    lines: Lines
    state: Array
    residuals: Array
    """Of the lines, linearised."""
    gain: Array
    """(parameter, column)"""
    step: Array
    """To the minimum of χ², were there no bounds."""
    unmeasured: Array
    """The covariance that the spectrum leaves to the method's prior and the bounds."""

    @classmethod
    def of(cls, lines: Lines, at: Solution, span: Array, exposure: int) -> "Linearisation":
        """``lines`` are the first term of the solution, and the others are priors."""
        residuals, data = at.parts[0].residuals, Chi2(at.parts[0].matrix)
        one_sigma = lines.one_sigma(residuals[0])
        covariance = inverse_curvature(at.chi2.normal_matrix, one_sigma, span)
        if len(lines.exposures) == 1:
            inverse = covariance / one_sigma
            gain = combine(inverse, residuals, _SLOPES)
        else:
            own = places(exposure)
            inverse, gain = covariance[own] / one_sigma, np.empty_like(residuals[1:])
            for other, columns in enumerate(lines.exposures):
                gain[:, columns] = inverse[:, places(other)] @ residuals[1:, columns]
            covariance = covariance[np.ix_(own, own)]
        unmeasured = covariance - one_sigma * inverse @ data.normal_matrix @ inverse.T
        return cls(lines, at.state, residuals, gain, -inverse @ at.chi2.half_gradient, unmeasured)

    def noise(self) -> Array:
        """The covariance that the stated noise causes."""
        return _products(self.gain * np.sqrt(self.lines.noise_variance))

    def stray_light(self) -> Array:
        """How far the parameters move if light that has no lines makes up all of the flux."""
        depths = self.residuals[0] + self.lines.sqrt_weight * (self.lines.data - 1)
        return np.asarray(self.gain @ depths, float)

    def own_faults(self, noise: Array) -> Array:
        """How far blocks of this spectrum disagree, beyond the ``noise`` covariance.

        This sandwich estimate sees tellurics, fringes and peculiar lines, which no calibrator has.
        """
        observation = self.lines.observation
        left = self.residuals[0] + combine(self.step[None], self.residuals, _SLOPES)[0]
        windows = observation.windows_of(_BLOCK_KMS)
        blocks = running_sums(self.gain, left, observation.edges, windows)
        width = int(windows[0]) // 2 * 2
        # Visits of one star repeat its faults, while their blocks are summed as independent.
        visits = len(observation.exposures)
        # The fit takes up one block's worth of faults for each main label, and so hides them.
        seen = max(1 - MAPPED.stop * width / self.lines.count, 0.25)
        return positive_part((_products(blocks) / (width + 1) - noise) * (visits / seen), noise)


def model_faults(gain: Array, lines: Lines, state: Array, correction: Correction) -> Array:
    """How far the residuals of the nearest calibrators would move estimates with this ``gain``."""
    observation, point = lines.observation, features(to_labels(state[STELLAR]))
    by_ln_flux, firsts = lines.by_ln_flux(gain), observation.first_pixels(state[SHIFTS])
    first, last = min(firsts), max(map(add, firsts, observation.lengths.tolist()))
    layout, covariance = (observation.edges, np.array(firsts)), np.zeros((len(gain), len(gain)))
    for stars in correction.residuals:
        if first < stars.span[1] and stars.span[0] < last:
            near = _nearest(correction.distances(point, stars.features))
            moved = moves(by_ln_flux, *layout, stars.steps, stars.unit, near, stars.span)
            covariance += robust_covariance(moved)[0]
    return covariance


def label_faults(correction: Correction, labels: Array, known_errors: Array) -> tuple[Array, float]:
    """The covariance of ln Teff, log g and [Fe/H] from a whole spectrum like the calibrators'.

    It is that of the nearest held-out calibrators about their known labels, less those labels'
    own errors; at most three quarters of a variance is taken off. Also returns the distance to the
    fifth-nearest of them, in the label map's scales.
    """
    distances = correction.distances(features(labels), correction.map_centres)
    distances[np.isnan(correction.map_residuals[:, 0])] = np.inf
    near = _nearest(distances)
    if len(near) < 10:
        return np.zeros((MAPPED.stop, MAPPED.stop)), np.inf
    covariance, scatter = robust_covariance(correction.map_residuals.take(near, axis=0))
    variances = np.maximum(scatter**2 - known_errors**2, scatter**2 / 4)
    ratio = np.sqrt(variances / (covariance.diagonal() + 1e-30))
    return covariance * ratio * ratio[:, None], float(distances[near[4]] ** 0.5)


def _nearest(distances: Array) -> Array:
    return nearest(distances, min(_NEIGHBOURS, max(len(distances) // 4, 10)))


def _products(vectors: Array) -> Array:
    return gram(vectors, 0, vectors.shape[1])
