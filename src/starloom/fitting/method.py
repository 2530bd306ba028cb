"""What a method of fitting consists of, and the steps that every method takes.

A method lists its parameters, its weights, its terms of χ² and its errors. ``corrected.py`` and
``paper.py`` hold the two that there are.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from starloom.fitting import covariance
from starloom.fitting.continuum import Dust, DustFit
from starloom.fitting.covariance import Contribution, Gain
from starloom.fitting.descent import FINE, ROUGH, Problem, Solution, Term
from starloom.fitting.grid import Grid
from starloom.fitting.kernels.step import inverse_curvature, prior_residuals
from starloom.fitting.lines import Lines, Misfit
from starloom.fitting.model import Model
from starloom.fitting.observation import Observation, prepare
from starloom.fitting.parameters import (
    BROADENING,
    PARAMETERS,
    SHIFT,
    STELLAR,
    Parameter,
    layout_of,
)
from starloom.fitting.screening import Verdict, judge
from starloom.fitting.search import Search
from starloom.fitting.spectrum import Spectrum
from starloom.fitting.tuning import FLOOR_SIGMA_KMS
from starloom.params.catalogue import CatalogueSettings, Errors
from starloom.params.fit import Fit
from starloom.schema import ELEMENTS, Array

_FIRST = 3e-2
"""The gain, relative to χ², at which a model is good enough to weigh and screen the data by."""
_GAUSSIAN_WINS = 1.5
"""Standard deviations by which a Gaussian must fit better for broadening not to be rotation."""

Row = dict[str, Any]
"""Values for the variables of ``schema.fits``."""


class Chain(NamedTuple):
    """A Markov chain."""

    points: Array
    """The accepted steps after the burn-in, in the spline's coordinates."""
    chi2: Array
    capped: bool


@dataclass(frozen=True)
class Outcome:
    """One spectrum's χ² and its minima. A joint fit has one for each visit, at the same labels."""

    method: "Method"
    model: Model
    lines: Lines
    problem: Problem
    minima: list[Solution]
    """The best first."""
    share: float = 1.0
    """The weight of this χ² in that of a joint fit."""
    lf_ratio: float = np.nan
    """min χ²_LF / min χ²_HF, where it was found."""
    chain: Chain | None = None

    @property
    def best(self) -> Solution:
        return self.minima[0]

    @property
    def misfit(self) -> Misfit:
        """Of the best fit's lines."""
        return self.lines.misfit(self.best.parts["lines"].residuals[0])

    @property
    def one_sigma(self) -> float:
        """The rise in χ² at one standard deviation, about the best fit."""
        return self.misfit.one_sigma

    def refined(self, terms: dict[str, Term]) -> "Outcome":
        """The minima of χ² with these terms added."""
        problem = replace(self.problem, terms={**self.problem.terms, **terms})
        return replace(self, problem=problem, minima=problem.minima(self.minima, FINE))


class Screened(NamedTuple):
    verdict: Verdict
    lines: Lines
    """Of the pixels that it left."""
    flux: Array
    """Of the model that judged them."""


class Method(ABC):
    """A way to fit, with one set of models."""

    parameters: tuple[Parameter, ...] = PARAMETERS
    runs_chain: ClassVar[bool] = False
    """Whether a chain gives the posterior. Otherwise the covariance does."""
    cool_teff: ClassVar[float] = 0
    """K; giants below this pile up in an artifact of the method."""
    meets_real_stars: ClassVar[bool] = True
    """Whether its models are close enough to them for χ² to show what is no ordinary star."""
    rest_slack: ClassVar[float] = 0
    """km/s; the velocity that is still fitted to a spectrum at rest."""

    def __init__(self, grid: Grid, search: Search, settings: Fit) -> None:
        self.grid, self.search, self.settings = grid, search, settings

    @staticmethod
    @abstractmethod
    def random_errors(settings: CatalogueSettings) -> Errors:
        """The factor and the floors that suit the method."""

    @abstractmethod
    def lines(self, observation: Observation, state: Array, flux: Array, visits: int = 1) -> Lines:
        """The lines' term of χ², for a star much like this state and its model ``flux``.

        ``visits`` is the number that are fitted together.
        """

    def weighed(self, lines: Lines, state: Array, flux: Array | None, visits: int = 1) -> Lines:
        """The same lines as they are fitted. ``flux`` is any model that can judge the data."""
        return lines

    @abstractmethod
    def finish(self, rough: Outcome) -> Outcome:
        """The minima of the method's whole χ², from those of the lines."""

    def emphasis(self, observation: Observation) -> Array | float:
        """A factor on each column's weight in the search."""
        return 1.0

    def priors(self, outcome: Outcome, one_sigma: float) -> dict[str, Term]:
        """Terms beside the lines, in a χ² that rises by ``one_sigma`` at one standard deviation."""
        layout = outcome.model.layout
        if not np.isfinite(layout.priors).any():
            return {}
        speed = outcome.model.variance**0.5 * outcome.model.observation.lattice.pixel_speed
        widths = layout.priors * np.where(layout.arms, speed / FLOOR_SIGMA_KMS, 1)
        scales = np.sqrt(one_sigma / np.where(layout.star, 1, outcome.share))
        return {"parameters": Centred(widths, layout.heavy_tails, scales)}

    def sample(self, outcomes: list[Outcome], name: str) -> list[Outcome]:
        """The outcomes of a star's visits, with any chain, which this ``name`` seeds."""
        return outcomes

    @cached_property
    def contributions(self) -> dict[str, Contribution]:
        """The parts of the systematic covariance, by name."""
        return {
            "own_residuals": covariance.own_residuals,
            "wavelength_scale": covariance.wavelength_scale,
            "unmeasured": covariance.unmeasured,
            "grid_end": covariance.grid_end,
        }

    def model_errors(self, gains: Sequence[Gain]) -> Array:
        """The covariance that the known errors of the models give to estimates with these gains."""
        return np.zeros((len(gains[0].matrix),) * 2)

    def calibrated(self, points: Array) -> Array:
        """(..., 4): the labels of stars whose best models lie at these points; ln Teff first."""
        return points

    def extinction(self, dust: Dust, fit: DustFit) -> tuple[float, float]:
        """A_V, and the variance that the shape of the extinction curve gives it."""
        return float(fit.av[0]), 0.0

    def usual_abundances(self, points: Array) -> Array:
        """(..., element): the abundances of the models at these points, with offsets of 0."""
        return np.zeros((*points.shape[:-1], len(ELEMENTS)))

    def true_continuum(self, observation: Observation, state: Array, flux: Array) -> Array:
        """A model's flux, with the continuum that such a star really has."""
        return flux

    def facts(self, lines: Lines, state: Array) -> Row:
        """The variables of a row that only this method fills."""
        return {}

    def model_of(self, spectrum: Spectrum, rotating: bool = False) -> Model:
        """The model of a spectrum, which holds its observation."""
        grid = self.grid
        observation = prepare(spectrum, grid.basis, grid.masked, self.settings, self.rest_slack)
        return Model(grid, observation, layout_of(self.parameters, len(observation.arms)), rotating)

    def screen(
        self, observation: Observation, state: Array, flux: Array, visits: int = 1
    ) -> Screened:
        """Weigh and judge the data by the model ``flux`` at this state.

        Nothing else of the fit goes in, so that a catalogue's row is enough to repeat it.
        """
        lines = self.lines(observation, state, flux, visits)
        verdict = judge(lines, state, flux, self.settings.outlier_sigma)
        if verdict.observation is not observation:
            lines = self.lines(verdict.observation, state, flux, visits)
        return Screened(verdict, lines, flux)

    @np.errstate(all="raise", under="ignore")
    def solve(self, spectrum: Spectrum) -> Outcome:
        """The minima of χ² for one spectrum."""
        outcome = self.finish(self._rough_fit(self.model_of(spectrum)))
        if not np.isfinite(outcome.best.chi2.matrix).all():
            raise FloatingPointError("χ² is not finite")
        return outcome

    def _rough_fit(self, whole: Model) -> Outcome:
        """Minimise χ²_HF roughly; then, with a model to judge by, mask outliers and weigh again.

        Parameters that need their priors stay at 0.
        """
        model = whole.with_layout(layout_of(PARAMETERS, 1))
        observation, gain = model.observation, self.settings.rotation_gain
        match = self.search.match(model, self.emphasis(observation))
        states = [model.layout.state(point, match.shift) for point in self.search.starts([match])]
        first, *rivals = np.minimum(np.maximum(states, model.bounds[0]), model.bounds[1])
        linearised = model(first)
        lines = self.lines(observation, first, linearised[0])

        problem = broadened = _of_lines(model, self.weighed(lines, first, None))
        if observation.lsf_measured:
            problem = replace(problem, bounds=problem.bounds.copy())
            problem.bounds[:, BROADENING] = 0
        minima = problem.minima([problem.given(first, linearised, {}), *rivals], _FIRST)
        may_broaden = observation.lsf_measured and gain is not None
        if may_broaden and broadened.promise(minima[0]) > (gain or 0) * minima[0].chi2.value:
            problem, minima = broadened, broadened.minima(minima, ROUGH)

        states = [found.state + found.last_step for found in minima]
        best = whole.layout.state(states[0][STELLAR], *states[0][SHIFT:])
        linearised = whole(best)
        verdict = judge(lines, best, linearised[0], self.settings.outlier_sigma)
        lines = self.lines(verdict.observation, best, linearised[0])
        lines = self.weighed(lines, best, linearised[0])
        # The first weights give the error too roughly to judge by, but well enough to sift.
        if gain is not None and _is_broadened(model, problem, minima[0], 0.25):
            rotating, found = _with_rotation(model, lines, problem.bounds, states)
            if found:
                whole, states = rotating.with_layout(whole.layout), [one.state for one in found]
                best = whole.layout.state(states[0][STELLAR], *states[0][SHIFT:])
                linearised, problem = whole(best), _of_lines(rotating, lines)
        bounds = np.concatenate([problem.bounds, whole.bounds[:, len(PARAMETERS) :]], axis=1)
        problem = _of_lines(whole, lines, bounds)
        rivals = [problem.at(whole.layout.state(one[STELLAR], *one[SHIFT:])) for one in states[1:]]
        return Outcome(self, whole, lines, problem, [problem.given(best, linearised, {}), *rivals])


class Centred(NamedTuple):
    """A prior about 0 on each entry of the state."""

    widths: Array
    heavy_tails: Array
    scales: Array
    """The root of the rise in χ² at one standard deviation."""
    informs: bool = True

    def residuals(self, state: Array, model: Array) -> Array:
        return prior_residuals(state, self.widths, self.heavy_tails, self.scales)


def _of_lines(model: Model, lines: Lines, bounds: Array | None = None) -> Problem:
    """χ²_HF alone, by default within the model's own bounds."""
    bounds = model.bounds if bounds is None else bounds
    return Problem(model, {"lines": lines}, bounds, model.layout.longest_steps)


def _is_broadened(model: Model, problem: Problem, at: Solution, share: float = 1.0) -> bool:
    """Whether a fit of the lines alone shows rotation, given this ``share`` of its variance."""
    broadening, (lines, residuals, chi2) = (at.state + at.last_step)[BROADENING], at.parts["lines"]
    if not model.shows_rotation(broadening, variance=0):
        return False
    one_sigma = cast(Lines, lines).misfit(residuals[0]).one_sigma
    variances = inverse_curvature(chi2.normal_matrix, one_sigma, problem.span).diagonal()
    return model.shows_rotation(broadening, share * variances[BROADENING])


def _with_rotation(
    model: Model, lines: Lines, bounds: Array, states: list[Array]
) -> tuple[Model, list[Solution]]:
    """Where the lines are clearly broadened: a rotating model, and its minima unless they lose."""
    problem = _of_lines(model, lines, bounds)
    if not _is_broadened(model, problem, start := problem.at(states[0])):
        return model, []
    best = problem.descend(start, ROUGH)
    one_sigma = lines.misfit(start.parts["lines"].residuals[0]).one_sigma
    model = model.with_rotation()
    minima = _of_lines(model, lines).minima([state.clip(*model.bounds) for state in states], ROUGH)
    # A stated resolution that is simply too high leaves Gaussian lines.
    loses = minima[0].chi2.value > best.chi2.value + _GAUSSIAN_WINS**2 * one_sigma
    return model, [] if loses else minima
