"""The paper's adaptive Metropolis chain (Lazarz et al. 2022, §2.9).

Near a best fit the model's coefficients move in few directions. χ² is linearised along those,
A_V and the calibration polynomial included, so that a step is one short interpolation and one
small quadratic form. The labels themselves are not linearised.
"""

from dataclasses import replace

import numpy as np

from starloom.fitting.kernels.algebra import gram, inverse_curvature
from starloom.fitting.kernels.metropolis import RANK, walk
from starloom.fitting.outcome import Chain, Outcome
from starloom.fitting.parameters import STELLAR
from starloom.fitting.terms import Chi2
from starloom.params.fit import ChainSettings

_PROBES = np.random.default_rng(0).normal(size=(20, 4))
_PROBES *= np.linspace(0.6, 1.5, 20)[:, None] / np.linalg.norm(_PROBES, axis=1, keepdims=True)
_PROBES = np.r_[_PROBES, -_PROBES]
"""Points at which the chain's reach is sampled, in units where χ² rises by 1."""


def run_chain(outcome: Outcome, settings: ChainSettings, seed: int) -> Outcome:
    """Sample about the best fit. Where the chain finds a lower valley, move there and resample."""
    for last in (False, True):
        best, chain = outcome.best, _sample(outcome, settings, seed)
        if last or chain.chi2.min(initial=np.inf) > 0.998 * best.chi2.value:
            break
        start = best.state.copy()
        start[STELLAR] = chain.points[chain.chi2.argmin()]
        polished = outcome.problem.descend(start)
        if polished.chi2.value > 0.999 * best.chi2.value:
            break
        others = [found for found in outcome.minima if found.differs_from(polished.state)]
        outcome = replace(outcome, minima=[polished, *others])
    return replace(outcome, chain=chain)


def _sample(outcome: Outcome, settings: ChainSettings, seed: int) -> Chain:
    """Sample exp(−χ²) over the labels, at the best velocity and broadening."""
    model, best = outcome.model, outcome.best
    grid, centre = model.grid, best.state[STELLAR]
    bounds = np.ascontiguousarray(model.bounds[:, STELLAR])
    covariance = inverse_curvature(best.chi2.normal_matrix, 0.5, bounds[1] - bounds[0])
    variances, axes = np.linalg.eigh(covariance)
    proposal = axes * np.sqrt(variances.clip(0)) * (bounds[1] > bounds[0])[:, None]
    probes = np.vstack([centre, (centre + _PROBES @ proposal.T * 2**0.5).clip(*bounds)])
    coefficients = grid.zones.coefficients(probes)
    moves = (coefficients[1:] - coefficients[0]).astype(float)
    measured = moves @ grid.metric
    power, mix = np.linalg.eigh(measured @ moves.T)
    power, mix = power[-RANK:], mix[:, -RANK:]
    mix = mix.T * np.where(power > 1e-9 * power[-1], power.clip(1e-300) ** -0.5, 0)[:, None]
    linearised = model.along(best.state, mix @ moves)
    terms = [term.residuals(best.state, linearised) for term in outcome.problem.terms]
    chi2 = Chi2(np.sum([gram(residuals, 0, residuals.shape[1]) for residuals in terms], axis=0))

    # Rotate to where χ² is a plain sum of squares about its own minimum.
    weights, turn = np.linalg.eigh(chi2.normal_matrix)
    live = weights > 1e-9 * weights[-1]
    length = np.sqrt(np.where(live, weights, 1))
    points, rise, capped = walk(
        grid.zones.whole.spline,
        grid.zones.knots,
        grid.zones.sizes,
        coefficients[0],
        ((turn * length * live).T @ mix @ measured).astype(np.float32),
        (chi2.half_gradient @ turn / length * live).astype(np.float32),
        centre.copy(),
        np.ascontiguousarray(proposal),
        bounds,
        np.array([settings.burn_in, settings.accepted, settings.near_minimum, settings.max_steps]),
        settings.acceptance,
        np.random.default_rng(seed),
    )
    return Chain(points, chi2.value + rise, capped)
