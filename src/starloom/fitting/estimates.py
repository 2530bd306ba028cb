"""From the minima of χ² to one row of raw estimates for each exposure."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from starloom.fitting.continuum import Continuum
from starloom.fitting.descent import Solution
from starloom.fitting.measurement import Gauge, Measurement
from starloom.fitting.model import Model
from starloom.fitting.oddities import Templates, find_oddities
from starloom.fitting.outcome import Outcome
from starloom.fitting.parameters import MAPPED, STELLAR
from starloom.fitting.priors import Priors, with_priors
from starloom.fitting.rows import Row, quality, quantities, raw_errors
from starloom.fitting.screening import Screened, screen
from starloom.fitting.spectrum import Spectrum
from starloom.fitting.weights import Weights
from starloom.grid.interpolation import to_labels
from starloom.schema import LABELS, QUANTITIES

_DISAGREEMENT = 5
"""Standard deviations."""


class _Candidate(NamedTuple):
    cost: float
    """−2 ln of its probability, but for a constant."""
    solution: Solution
    measured: Measurement
    tension: float


@np.errstate(all="raise", under="ignore")
def estimate(
    spectra: Sequence[Spectrum],
    outcome: Outcome,
    weights: Weights,
    templates: Templates,
) -> list[Row]:
    """A row for each of the spectra that were fitted together."""
    model, settings = outcome.model, weights.settings
    screened = _screened_at(outcome.best, model, weights)
    observation = screened.lines.observation
    continuum = Continuum(observation, model.grid.basis.extinction, settings.continuum)

    rows = []
    for exposure, spectrum in enumerate(spectra):
        gauge = Gauge(outcome, screened.lines, continuum, exposure, settings)
        priors = Priors.of(spectrum.priors, observation.exposures[exposure].moving)
        best, *rivals = _candidates(gauge, priors)
        row = quantities(best.measured, gauge) | raw_errors(best.measured, outcome)
        moved = best.solution is not outcome.best
        own = _screened_at(best.solution, model, weights) if moved else screened
        row |= quality(best.measured, gauge, own)
        if rivals:
            row["rival_distance"] = max(rivals[0].cost - best.cost, 0) ** 0.5
            labels = to_labels(rivals[0].measured.values[STELLAR])
            row |= {f"rival_{name}": value for name, value in zip(LABELS, labels, strict=True)}
        row["priors"] = " ".join(list(QUANTITIES)[place] for place in priors.quantities)
        row["prior_tension"] = best.tension
        row["joint_visits"] = len(spectra)
        rows.append(row)
    if len(spectra) == 1:
        rows[0] |= find_oddities(outcome, screened.lines, templates)._asdict()
    return rows


def _screened_at(solution: Solution, model: Model, weights: Weights) -> Screened:
    flux = model.flux_afresh(solution.state, solution.model[0])
    return screen(weights, model.observation, solution.state, flux)


def agrees(alone: Row, joint: Row) -> bool:
    """Whether a visit can be of the star that a joint fit found. One without clear lines can."""
    if "failure" in joint:
        return False
    if alone["chi2_featureless"] < 1.5 * alone["chi2_noise"]:
        return True
    return all(
        abs(alone[name] - joint[name])
        < _DISAGREEMENT * np.hypot(alone[f"{name}_noise"], alone[f"{name}_err_sys"])
        for name in LABELS[MAPPED]
    )


def _candidates(gauge: Gauge, priors: Priors) -> list[_Candidate]:
    """Each minimum that has a chance, measured; the most probable first."""
    lowest, found = gauge.outcome.best.chi2.value, []
    one_sigma = gauge.outcome.one_sigma
    for solution in gauge.outcome.minima:
        cost = (solution.chi2.value - lowest) / one_sigma
        if len(priors.quantities):
            solution, measured, tension = with_priors(gauge, solution, priors)
            found.append(_Candidate(cost + tension @ tension, solution, measured, tension.max()))
        elif len(found) < 2:
            found.append(_Candidate(cost, solution, gauge(solution), np.nan))
    best, *others = sorted(found, key=lambda candidate: candidate.cost)
    return [best, *(other for other in others if other.solution.differs_from(best.solution.state))]
