"""The two methods: which terms make up χ², and in what order they are minimised."""

from dataclasses import replace

import numpy as np

from starloom.fitting.balmer_jump import BalmerJump
from starloom.fitting.continuum import Continuum, ContinuumTerm
from starloom.fitting.descent import ROUGH, Problem, Solution
from starloom.fitting.kernels.algebra import inverse_curvature
from starloom.fitting.label_priors import prior_terms
from starloom.fitting.model import Model
from starloom.fitting.outcome import Outcome
from starloom.fitting.parameters import BROADENINGS, LN_TEFF, SHIFT
from starloom.fitting.rotation import is_detected
from starloom.fitting.screening import judge
from starloom.fitting.search import Search, across_balmer_peak
from starloom.fitting.weights import CorrectedWeights, PaperWeights, Weights
from starloom.schema import Array

_HOT = np.log(7500)
"""ln K; above this the continuum helps the lines."""
_SETTLED = 0.08
"""The corrected fit stops within this many standard deviations of noise and model error."""
_FIRST = 5e-3
"""The gain, relative to χ², at which a model is good enough to weigh and screen the data by."""
_GAUSSIAN_WINS = 1.5
"""Standard deviations by which a Gaussian must fit better for broadening not to be rotation."""


def fit_corrected(model: Model, search: Search, weights: CorrectedWeights) -> Outcome:
    """The lines and the method's priors; for a hot star with calibrated flux, its continuum too."""
    rough = _rough_fit(model, search, weights)
    lines, one_sigma = rough.lines, rough.one_sigma
    starts: list[Array | Solution] = [*rough.minima]
    hot = any(found.state[LN_TEFF] > _HOT for found in rough.minima)
    terms = [lines, *prior_terms(rough.model, weights.settings, one_sigma, hot)]
    if hot and [exposure.calibration for exposure in lines.observation.exposures] == ["absolute"]:
        terms.append(BalmerJump(lines, model.grid.basis.extinction, one_sigma))
        starts += across_balmer_peak(rough.best.state, rough.problem.bounds)
    problem = Problem(rough.model, tuple(terms), rough.problem.bounds)
    tolerance = _SETTLED**2 * one_sigma / max(rough.best.chi2.value, one_sigma)
    return Outcome(rough.model, lines, problem, problem.minima(starts, tolerance))


def fit_paper(model: Model, search: Search, weights: PaperWeights) -> Outcome:
    """Lazarz et al. 2022, §2: χ²_HF, plus scaled χ²_LF and χ²_F where the continuum can be met."""
    rough = _rough_fit(model, search, weights)
    outcome, settings = rough.refined(rough.problem), weights.settings
    observation, best = outcome.lines.observation, outcome.best
    if not observation.calibrated or len(observation.exposures) > 1:
        return outcome
    continuum = Continuum(observation, model.grid.basis.extinction, settings.continuum)
    if not continuum.fit(best.model[:1]).rms < settings.continuum.max_continuum_rms:
        return outcome

    labels_only = outcome.problem.bounds.copy()
    labels_only[:, SHIFT:] = best.state[SHIFT:]
    low_frequency = Problem(model, (ContinuumTerm(continuum, 1, f_weight=0),), labels_only)
    lowest = low_frequency.descend(best, ROUGH)
    ratio = max(lowest.chi2.value, 1e-30) / max(best.chi2.value, 1e-30)
    outcome = replace(outcome, lf_ratio=ratio)
    if settings.paper.max_lf_ratio is not None and ratio > settings.paper.max_lf_ratio:
        return outcome
    terms = outcome.lines, ContinuumTerm(continuum, 1 / ratio)  # Eq. 4
    return replace(outcome, continuum_used=True).refined(replace(outcome.problem, terms=terms))


def _rough_fit(model: Model, search: Search, weights: Weights) -> Outcome:
    """Minimise χ²_HF roughly; then, with a model to judge by, mask outliers and weigh again."""
    observation, gain = model.observation, weights.settings.rotation_gain
    first, *rivals = search.starts(model, weights.emphasis(observation))
    linearised = model(first)
    lines = weights.lines(observation, first, linearised[0])

    bounds = model.bounds.copy()
    bounds[:, BROADENINGS] *= [not exposure.lsf_measured for exposure in observation.exposures]
    problem = Problem(model, (lines,), bounds)
    minima = problem.minima([problem.given(first, linearised), *rivals], _FIRST)
    if gain is not None and (bounds != model.bounds).any():
        broadened = Problem(model, (lines,), model.bounds)
        if broadened.gain(minima[0]) > gain * minima[0].chi2.value:
            problem, minima = broadened, broadened.minima(minima, ROUGH)

    state, flux = minima[0].state, minima[0].model[0]
    verdict = judge(lines, state, flux, weights.settings.outlier_sigma)
    lines = weights.lines(verdict.observation, state, flux)
    problem = Problem(model, (lines,), problem.bounds)
    outcome = Outcome(model, lines, problem, [problem.at(found) for found in minima])
    return outcome if gain is None else _with_rotation(outcome)


def _with_rotation(gaussian: Outcome) -> Outcome:
    """Where the lines are clearly broadened, try a rotation profile in place of the Gaussian."""
    model, problem, lines = gaussian.model, gaussian.problem, gaussian.lines
    broadenings = gaussian.best.state[BROADENINGS]
    if not is_detected(model, broadenings, variances=np.zeros(len(broadenings))):
        return gaussian
    best, one_sigma = problem.descend(gaussian.best, ROUGH), gaussian.one_sigma
    variances = inverse_curvature(best.chi2.normal_matrix, one_sigma, problem.span).diagonal()
    if not is_detected(model, broadenings, variances[BROADENINGS]):
        return gaussian
    model = Model(model.grid, model.observation, model.max_velocity, rotating=True)
    problem = Problem(model, (lines,), model.bounds)
    minima = problem.minima([found.state.clip(*model.bounds) for found in gaussian.minima], ROUGH)
    # A stated resolution that is simply too high leaves Gaussian lines.
    if minima[0].chi2.value > best.chi2.value + _GAUSSIAN_WINS**2 * one_sigma:
        return gaussian
    return Outcome(model, lines, problem, minima)
