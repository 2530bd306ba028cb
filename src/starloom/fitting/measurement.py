"""From a state of the fit to the catalogue's quantities, with their one covariance.

An ``Estimate`` holds what the pixels say, in a few small arrays. The rest needs no pixels, and is
the same work for every spectrum. So ``measure`` also takes many estimates, along a first axis.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from starloom.fitting.continuum import Continuum
from starloom.fitting.covariance import Linearisation, Visit
from starloom.fitting.descent import Solution
from starloom.fitting.elements import elements_on
from starloom.fitting.joint import following, pooled
from starloom.fitting.method import Method, Outcome, Screened
from starloom.fitting.parameters import LN_TEFF, SHIFT, STELLAR, Layout, velocity_of
from starloom.schema import ELEMENTS, QUANTITIES, Array

AV, RV = (list(QUANTITIES).index(name) for name in ("av", "rv"))
ABUNDANCES = slice(RV + 1, RV + 1 + len(ELEMENTS))
_PROBES = np.vstack([np.zeros(4), np.diag([0.005, 0.05, 0.03, 0.03])])
"""No step, and then one in each label, by which the slopes of the calibration are found."""


class Estimate(NamedTuple):
    """What one visit's pixels say at one state."""

    state: Array
    last_step: Array
    """From there to the minimum of χ², but for the velocity: a row's is that of its model."""
    step: Array
    """To that minimum, were there no bounds or walls."""
    covariances: Array
    """(part, entry, entry): that of the stated noise, and then the method's ``contributions``."""
    av: float
    av_slopes: Array
    """With each label."""
    av_err_raw: float
    av_calibration_variance: float
    av_curve_variance: float
    chi2_lf: float
    chi2_f: float
    continuum_rms: float


@dataclass(frozen=True)
class Measurement:
    """An estimate on the catalogue's scale. Teff is ln Teff, and the velocity is in km/s."""

    estimate: Estimate
    names: tuple[str, ...]
    """``QUANTITIES``, and then the fit's other parameters."""
    values: Array
    step: Array
    noise: Array
    """The covariance that the stated noise causes."""
    contributions: dict[str, Array]
    """The parts of the systematic covariance, by name."""
    prior_gain: Array
    """(name, name): how far each value has moved, for each unit by which a prior pulled on one."""
    prior_variances: Array

    @cached_property
    def systematic(self) -> Array:
        """The sum of the contributions."""
        return np.asarray(sum(self.contributions.values()))

    @property
    def systematic_with_priors(self) -> Array:
        """What the user's priors leave of it. Their own widths count as systematic."""
        gain, kept = self.prior_gain, np.eye(len(self.names)) - self.prior_gain
        of_priors = gain * self.prior_variances[..., None, :] @ gain.mT
        return np.asarray(kept @ self.systematic @ kept.mT + of_priors)


@cache
def places(parameters: tuple[str, ...]) -> tuple[tuple[str, ...], Array]:
    """The names of a measurement, and where each of a state's entries lies among them."""
    names = (*QUANTITIES, *(name for name in parameters if name not in QUANTITIES))
    return names, np.array([names.index(name) for name in parameters])


def measure(method: Method, layout: Layout, estimate: Estimate) -> Measurement:
    """From the state's entries to the quantities, of which A_V follows from the labels."""
    (names, from_state), basis = places(layout.names), method.grid.basis
    state, step = estimate.state + estimate.last_step, estimate.step - estimate.last_step
    values = np.zeros((*state.shape[:-1], len(names)))
    response = values[..., None] + np.eye(len(names))[:, from_state]
    response[..., RV, SHIFT] = basis.lattice.pixel_speed
    response[..., AV, STELLAR] = estimate.av_slopes
    values[..., from_state] = state
    values[..., AV] = estimate.av + np.vecdot(estimate.av_slopes, estimate.last_step[..., STELLAR])
    values[..., RV] = velocity_of(state[..., SHIFT], basis.lattice)

    probes = state[..., None, STELLAR] + _PROBES
    if len(layout.elements):
        reach = elements_on(basis).reach(state[..., LN_TEFF, None, None])
        usual, response[..., ABUNDANCES, STELLAR] = _probed(method.usual_abundances(probes) * reach)
        values[..., ABUNDANCES] += usual
    of_noise, *parts = np.moveaxis(estimate.covariances, -3, 0)
    contributions = {
        name: response @ part @ response.mT
        for name, part in zip(method.contributions, parts, strict=True)
    }
    # Calibration stretches or squeezes the labels, and the noise's effect with them.
    values[..., STELLAR], response[..., STELLAR, STELLAR] = _probed(method.calibrated(probes))
    on_av = np.diag(np.array(names) == "av")
    noise = response @ of_noise @ response.mT + np.multiply.outer(estimate.av_err_raw**2, on_av)
    contributions["flux_calibration"] = np.multiply.outer(estimate.av_calibration_variance, on_av)
    contributions["extinction_curve"] = np.multiply.outer(estimate.av_curve_variance, on_av)
    step, no_priors = np.vecdot(response, step[..., None, :]), (0 * noise, 0 * values)
    return Measurement(estimate, names, values, step, noise, contributions, *no_priors)


def _probed(found: Array) -> tuple[Array, Array]:
    """From (..., probe, quantity): the values, and their slopes, (..., quantity, label)."""
    return found[..., 0, :], (found[..., 1:, :] - found[..., :1, :]).mT / _PROBES.sum(axis=0)


class Estimator:
    """Of a star's visits, or its only one, at any states. The best fit sets the weights."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self.outcomes, self.method = outcomes, outcomes[0].method
        self.screened = [screened_at(one, one.best) for one in outcomes]
        settings, extinction = self.method.settings, self.method.grid.basis.extinction
        self.continua = [
            Continuum(one.lines.observation, extinction, settings.continuum)
            for one in self.screened
        ]

    def estimate(self, solutions: Sequence[Solution]) -> list[Estimate]:
        """One for each visit, at its solution."""
        pairs = zip(self.outcomes, solutions, strict=True)
        visits = [
            Visit(one.lines, at.informing(), np.eye(len(at.state)), one.share) for one, at in pairs
        ]
        misfits = [lines.misfit(at.parts["lines"].residuals[0]) for lines, at, *_ in visits]
        if len(visits) == 1:
            every = np.ones(len(solutions[0].state), bool)
            found = [self._errors(visits, self.outcomes[0], every, misfits[0].one_sigma)]
        else:
            found = self._joint_errors(visits, pooled(misfits).one_sigma)
        return list(map(self._with_dust, self.continua, solutions, found))

    def measure(self, solutions: Sequence[Solution]) -> list[Measurement]:
        """The same, on the catalogue's scale."""
        pairs = zip(self.outcomes, self.estimate(solutions), strict=True)
        return [measure(self.method, one.model.layout, estimate) for one, estimate in pairs]

    def _errors(
        self, visits: list[Visit], outcome: Outcome, estimated: Array, one_sigma: float
    ) -> tuple[Array, Array]:
        """The step and the covariances of an estimate, for some entries of the state."""
        bounds, layout, method = outcome.problem.bounds, outcome.model.layout, self.method
        fit = Linearisation(
            visits, estimated, bounds, one_sigma, layout, method.settings.systematic
        )
        return fit.step, np.array(
            [fit.noise, *[part(fit) for part in method.contributions.values()]]
        )

    def _joint_errors(self, visits: list[Visit], one_sigma: float) -> list[tuple[Array, Array]]:
        """The star's errors, which a visit's own parameters follow, and theirs at fixed labels."""
        first, followers, found = self.outcomes[0], [], []
        for visit, one in zip(visits, self.outcomes, strict=True):
            follows = np.zeros((len(one.model.layout), len(first.model.layout)))
            follows[:, first.model.layout.star] = following(
                visit.at, one.model.layout.star, one.problem.span, one_sigma / one.share
            )
            followers.append(visit._replace(follows=follows))
        star_step, of_star = self._errors(followers, first, first.model.layout.star, one_sigma)
        for (lines, at, follows, _), one in zip(followers, self.outcomes, strict=True):
            own, alone = ~one.model.layout.star, Visit(lines, at, np.eye(len(at.state)))
            step, covariances = self._errors([alone], one, own, one_sigma / one.share)
            found.append((step + follows @ star_step, covariances + follows @ of_star @ follows.T))
        return found

    def _with_dust(
        self, continuum: Continuum, at: Solution, errors: tuple[Array, Array]
    ) -> Estimate:
        method, dust, (step, covariances) = self.method, continuum.dust, errors
        fit = continuum.fit(method.true_continuum(continuum.observation, at.state, at.model[:1]))
        av, of_curve = method.extinction(dust, fit.dust)
        if not np.isfinite(av + covariances.sum() + step.sum()):
            raise FloatingPointError("its errors are not finite")
        return Estimate(
            state=at.state,
            last_step=at.last_step * (np.arange(len(step)) != SHIFT),
            step=step,
            covariances=covariances,
            av=av,
            av_slopes=dust.av_slopes(at.model[: 1 + STELLAR.stop]),
            av_err_raw=fit.av_error,
            av_calibration_variance=method.settings.systematic.flux_calibration**2
            / dust.curve_variance,
            av_curve_variance=of_curve,
            chi2_lf=fit.chi2_lf,
            chi2_f=fit.chi2_f,
            continuum_rms=fit.rms,
        )


def screened_at(outcome: Outcome, solution: Solution) -> Screened:
    """The data as the model of this solution weighs and judges them."""
    model = outcome.model
    return outcome.method.screen(model.observation, solution.state, model.flux(solution))
