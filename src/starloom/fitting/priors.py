"""The user's Gaussian priors, weighed against the total covariance of the fit.

χ² knows the noise and each pixel's model error, but not the whole of the errors. A prior that was
simply added to it would count for too little. So a measurement is conditioned on the priors, and
then made again at the new labels, where the model's slopes may differ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from starloom.fitting.covariance import RandomErrors, floors
from starloom.fitting.descent import Solution
from starloom.fitting.measurement import ABUNDANCES, AV, RV, Estimator, Measurement, places
from starloom.fitting.method import Outcome
from starloom.fitting.parameters import LN_TEFF, SHIFT
from starloom.fitting.spectrum import Spectrum
from starloom.params.catalogue import CatalogueSettings
from starloom.schema import QUANTITIES, Array

_ROUNDS = 8
_SETTLED = 3e-3
"""Of a parameter's longest step."""
_DEFAULTS = CatalogueSettings()
"""Their factor and floors weigh the priors. The errors that result use the catalogue's own."""


@dataclass(frozen=True)
class Priors:
    """Those of one visit."""

    quantities: Array
    """The places in a measurement that have a prior."""
    means: Array
    variances: Array
    of_star: Array
    """(quantity,): which all visits share."""

    @property
    def names(self) -> str:
        """Separated by spaces."""
        return " ".join(list(QUANTITIES)[place] for place in self.quantities)


def priors_of(spectra: Sequence[Spectrum], outcomes: Sequence[Outcome]) -> list[Priors]:
    """Of each visit, if any has one. The narrowest on a quantity of the star holds for all."""
    if all(np.isnan(spectrum.priors).all() for spectrum in spectra):
        return []
    means, widths = np.array([spectrum.priors for spectrum in spectra]).transpose(1, 0, 2)
    widths[:, LN_TEFF] /= means[:, LN_TEFF]
    means[:, LN_TEFF] = np.log(means[:, LN_TEFF])
    widths[np.isnan(means + widths)] = np.inf
    widths[[not one.model.observation.moving for one in outcomes], RV] = np.inf
    widths[:, ABUNDANCES] += 0 if outcomes[0].model.has_elements(outcomes[0].best.state) else np.inf
    shared = {entry.name for entry in outcomes[0].model.layout.entries if entry.owner == "star"}
    of_star = np.array([name in shared for name in QUANTITIES])
    narrowest = widths.argmin(axis=0)[of_star], of_star
    means[:, of_star], widths[:, of_star] = means[narrowest], widths[narrowest]
    found = [
        Priors(given, mean[given], width[given] ** 2, of_star[given])
        for mean, width in zip(means, widths, strict=True)
        for given in [np.flatnonzero(np.isfinite(width))]
    ]
    return found if any(len(own.quantities) for own in found) else []


def with_priors(
    estimator: Estimator, solutions: Sequence[Solution], priors: Sequence[Priors]
) -> tuple[Sequence[Solution], list[Measurement], list[Array]]:
    """For each visit: its solution and measurement given the priors, and each prior's tension."""
    outcomes = estimator.outcomes
    measured = first = estimator.measure(solutions)
    joint = len(outcomes) > 1
    tensions = [
        _conditioned(*own, joint)[2] for own in zip(outcomes, first, first, priors, strict=True)
    ]
    for round_ in range(_ROUNDS):
        found, states, settled = [], [], True
        for outcome, now, origin, own in zip(outcomes, measured, first, priors, strict=True):
            gain, wanted, _ = _conditioned(outcome, now, origin, own, joint)
            # Later steps are halved, since each also changes the covariance that set it.
            state = _moved(outcome, now.estimate.state, wanted, 1 if round_ < 3 else 0.5)
            longest = outcome.problem.longest_steps
            settled &= bool((np.abs(state - now.estimate.state) < _SETTLED * longest).all())
            ended = _ended(outcome, now, own, wanted, state)
            beyond = now.values + wanted - ended.values + origin.step - gain @ origin.step
            found.append(replace(ended, prior_gain=gain, step=beyond))
            states.append(state)
        if settled or round_ == _ROUNDS - 1:
            break
        solutions = [one.problem.at(state) for one, state in zip(outcomes, states, strict=True)]
        measured = estimator.measure(solutions)
    return solutions, found, tensions


def _conditioned(
    outcome: Outcome, now: Measurement, origin: Measurement, priors: Priors, joint: bool
) -> tuple[Array, Array, Array]:
    """The product of two Gaussians: the gain, the move from ``now``, and each prior's tension.

    The spectrum's Gaussian is centred on its best fit, ``origin``, as the model's slopes at ``now``
    place it.
    """
    observation, own = outcome.model.observation, priors.quantities
    errors = outcome.method.random_errors(_DEFAULTS)
    line_width = outcome.model.variance**0.5 * observation.lattice.pixel_speed
    least = np.zeros(len(now.names))
    least[: len(QUANTITIES)] = floors(errors, 1.0, line_width)
    total = RandomErrors(errors.factor**2 * now.noise, least).covariance() + now.systematic
    speaks = np.ones(len(total), bool)
    # The A_V of uncalibrated flux says nothing of the labels, and contradicts no prior.
    speaks[AV] = observation.calibration == "absolute"
    total *= np.outer(speaks, speaks) | np.eye(len(total), dtype=bool)

    def gain_of(chosen: Array) -> Array:
        places_, gain = own[chosen], np.zeros_like(total)
        combined = total[np.ix_(places_, places_)] + np.diag(priors.variances[chosen] + 1e-14)
        gain[:, places_] = np.linalg.solve(combined, total[places_]).T
        return gain

    gain = gain_of(np.ones(len(own), bool))
    if joint:  # a prior on one visit's A_V or velocity must not give it labels of its own
        layout = outcome.model.layout
        star = places(layout.names)[1][layout.star]
        gain[star] = gain_of(priors.of_star)[star]
    to_centre = now.step - origin.step
    misses = priors.means - (now.values + to_centre)[own]
    tension = np.abs(misses) / np.sqrt(total.diagonal()[own] + priors.variances + 1e-12)
    return gain, to_centre + gain[:, own] @ misses, tension * speaks[own]


def _moved(outcome: Outcome, state: Array, wanted: Array, fraction: float) -> Array:
    """The state after a fraction of the move that is ``wanted`` of its measurement."""
    from_state, longest = places(outcome.model.layout.names)[1], outcome.problem.longest_steps
    step = wanted[from_state]
    step[SHIFT] /= outcome.model.observation.lattice.pixel_speed
    return np.asarray(
        (state + fraction * step.clip(-longest, longest)).clip(*outcome.problem.bounds)
    )


def _ended(
    outcome: Outcome, now: Measurement, priors: Priors, wanted: Array, state: Array
) -> Measurement:
    """The last, small step is taken linearly. A value that a bound holds stays on it."""
    from_state, (low, high) = places(outcome.model.layout.names)[1], outcome.problem.bounds
    free, variances = np.ones(len(wanted), bool), np.zeros(len(wanted))
    free[from_state] = (state > low) & (state < high)
    free[priors.quantities[priors.variances == 0]] = True
    variances[priors.quantities] = priors.variances
    return replace(now, values=now.values + wanted * free, prior_variances=variances)
