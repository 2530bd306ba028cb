"""What a fit finds, before it is measured."""

from dataclasses import dataclass, replace

import numpy as np

from starloom.fitting.descent import FINE, Problem, Solution
from starloom.fitting.lines import Lines
from starloom.fitting.model import Model
from starloom.grid.interpolation import to_labels
from starloom.schema import Array


@dataclass(frozen=True)
class Chain:
    """The paper's Markov chain."""

    points: Array
    """The accepted steps after the burn-in, in the spline's coordinates."""
    chi2: Array
    capped: bool

    def moments(self, best: Array) -> tuple[Array, Array, Array]:
        """The error of the ``best`` labels, and the Bayesian mean and error (Eq. 9–13)."""
        excess = self.chi2 - self.chi2.min()
        near = excess <= 1
        likelihood = np.exp(-excess[near])
        likelihood /= likelihood.sum()
        labels = to_labels(self.points[near])
        mean = likelihood @ labels
        variance = likelihood @ (labels - mean) ** 2
        return np.sqrt(variance + (mean - best) ** 2), mean, np.sqrt(variance)


@dataclass(frozen=True)
class Outcome:
    """A χ² and its minima."""

    model: Model
    lines: Lines
    problem: Problem
    """Its first term is ``lines``."""
    minima: list[Solution]
    """The best first."""
    lf_ratio: float = np.nan
    """min χ²_LF / min χ²_HF, where it was found."""
    continuum_used: bool = False
    chain: Chain | None = None

    @property
    def best(self) -> Solution:
        return self.minima[0]

    @property
    def one_sigma(self) -> float:
        """The rise in χ² at one standard deviation, about the best fit."""
        return self.lines.one_sigma(self.best.parts[0].residuals[0])

    def refined(self, problem: Problem) -> "Outcome":
        """The minima of another χ², from these."""
        return replace(self, problem=problem, minima=problem.minima(self.minima, FINE))
