"""The user's Gaussian priors, weighed against the total covariance of the fit.

χ² knows the noise and each pixel's model error, but not how model errors are correlated. A prior
that was simply added to it would count for too little. So a measurement is conditioned on the
priors, and then made again at the new labels, where the model's slopes may differ.
"""

from dataclasses import dataclass, replace

import numpy as np

from starloom.fitting.descent import Solution
from starloom.fitting.measurement import AV, FROM_STATE, RV, Gauge, Measurement
from starloom.fitting.parameters import LN_TEFF, SHIFT, longest_steps, places
from starloom.schema import Array

_ROUNDS = 8
_NO_DUST_INFORMATION = 100.0
"""mag²; the variance of A_V from flux that is not calibrated."""


@dataclass(frozen=True)
class Priors:
    quantities: Array
    """The places in a measurement that have a prior."""
    means: Array
    variances: Array

    @classmethod
    def of(cls, table: Array, moving: bool) -> "Priors":
        """From ``Spectrum.priors``. A spectrum at rest has no velocity to take one."""
        means, widths = table.copy()
        given = np.isfinite(means + widths)
        given[RV] &= moving
        if given[LN_TEFF]:
            widths[LN_TEFF] /= means[LN_TEFF]
            means[LN_TEFF] = np.log(means[LN_TEFF])
        return cls(given.nonzero()[0], means[given], widths[given] ** 2)

    def tension(self, measured: Measurement) -> Array:
        """For each prior, how many combined standard deviations the spectrum lies from it."""
        variance = (measured.random + measured.systematic).diagonal()[self.quantities]
        gaps = self.means - measured.values[self.quantities]
        return np.abs(gaps) / np.sqrt(variance + self.variances + 1e-12)

    def applied(self, measured: Measurement) -> Measurement:
        """The product of the two Gaussians. The priors' widths count as systematic."""
        own, total = self.quantities, measured.random + measured.systematic
        combined = total[np.ix_(own, own)] + np.diag(self.variances + 1e-14)
        gain = np.linalg.solve(combined, total[own]).T
        kept = np.eye(len(total))
        kept[:, own] -= gain
        centre = measured.centre + gain @ (self.means - measured.centre[own])
        return replace(
            measured,
            centre=centre,
            random=kept @ measured.random @ kept.T,
            systematic=kept @ measured.systematic @ kept.T + gain * self.variances @ gain.T,
        )


def with_priors(
    gauge: Gauge, start: Solution, priors: Priors
) -> tuple[Solution, Measurement, Array]:
    """The best fit given the priors, its measurement, and each prior's tension with the data."""
    problem, own = gauge.outcome.problem, places(gauge.exposure)
    observation = gauge.lines.observation
    absolute = all(exposure.calibration == "absolute" for exposure in observation.exposures)
    longest = longest_steps(len(start.state))[own]
    solution, tension = start, None
    for round_ in range(_ROUNDS):
        measured = gauge(solution)
        measured.systematic[AV, AV] += 0 if absolute else _NO_DUST_INFORMATION
        tension = priors.tension(measured) if tension is None else tension
        measured = priors.applied(measured)
        wanted = (measured.centre - measured.values)[FROM_STATE]
        wanted[SHIFT] /= observation.lattice.pixel_speed
        state = solution.state.copy()
        # Later steps are halved, since each also changes the covariance that set it.
        state[own] += wanted.clip(-longest, longest) * (1 if round_ < 3 else 0.5)
        state = state.clip(*problem.bounds)
        if round_ == _ROUNDS - 1 or (np.abs(state - solution.state)[own] < 3e-3 * longest).all():
            break
        solution = problem.at(state)

    # The last, small step is taken linearly. A label that a bound holds stays on it.
    free = np.ones(len(measured.values), bool)
    free[FROM_STATE] = ((state > problem.bounds[0]) & (state < problem.bounds[1]))[own]
    free[priors.quantities[priors.variances == 0]] = True
    assert tension is not None
    return (
        solution,
        replace(measured, values=np.where(free, measured.centre, measured.values)),
        tension,
    )
