"""Levenberg–Marquardt descent within bounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from starloom.fitting.kernels.step import propose, with_secant
from starloom.fitting.parameters import LN_TEFF, LOGG, longest_steps
from starloom.fitting.terms import Chi2, Term, TermValue, value_of
from starloom.schema import Array

ROUGH, FINE = 1e-3, 1.5e-5
"""Gains, relative to χ², at which to stop. FINE leaves at most a quarter of a formal error."""
_MAX_STEPS = 40
_NEAR = 0.1
"""After a step that changes χ² by less than this fraction, the next uses its measured curvature."""
_HOPELESS = 2
"""A minimum with this many times the least χ² is no rival."""
_RIVAL_PRECISION = 0.1
"""Of a rival's χ² above the least."""


class Solution(NamedTuple):
    """A state, with its model and its χ²."""

    state: Array
    model: Array
    """Linearised."""
    chi2: Chi2
    parts: list[TermValue]
    """What each term adds to it."""

    def differs_from(self, state: Array) -> bool:
        """Whether the two are different kinds of star: 4% apart in Teff, or 0.7 in log g."""
        gap = (self.state - state).tolist()
        return bool(abs(gap[LN_TEFF]) > 0.04 or abs(gap[LOGG]) > 0.7)


@dataclass(frozen=True)
class Problem:
    """A χ² to minimise."""

    model: Callable[[Array], Array]
    """From a state to the linearised model."""
    terms: tuple[Term, ...]
    bounds: Array
    """(2, state): the lowest and the highest values. Equal ones hold a parameter fixed."""

    @property
    def span(self) -> Array:
        """How far each entry of the state may move."""
        return np.asarray(self.bounds[1] - self.bounds[0])

    def at(self, start: Array | Solution) -> Solution:
        """χ² at a state. A solution of another problem saves making its model and terms again."""
        if isinstance(start, Solution):
            return self.given(start.state, start.model, start.parts)
        return self.given(start, self.model(start))

    def given(self, state: Array, model: Array, known: Sequence[TermValue] = ()) -> Solution:
        """χ² at a state whose linearised model is at hand, and perhaps some of its parts."""
        made = {id(part.term): part for part in known}
        parts = [made.get(id(term)) or value_of(term, state, model) for term in self.terms]
        matrix = parts[0].matrix
        for part in parts[1:]:
            matrix = matrix + part.matrix
        return Solution(state, model, Chi2(matrix), parts)

    def gain(self, solution: Solution) -> float:
        """The fall in χ² that a Gauss–Newton step from here promises."""
        steps = longest_steps(len(solution.state))
        return propose(solution.chi2.matrix, solution.state, self.bounds, steps, 0.0)[1]

    def descend(
        self, start: Array | Solution, tolerance: float = FINE, known: Solution | None = None
    ) -> Solution:
        """The nearest minimum, or as much of it as is needed beside a ``known``, lower one.

        A descent into the valley of the known minimum ends at that one.
        """
        best, damping = self.at(start), 1e-4
        matrix, steps = best.chi2.matrix, longest_steps(len(best.state))
        for _ in range(_MAX_STEPS):
            state, gain = propose(matrix, best.state, self.bounds, steps, damping)
            chi2 = best.chi2.value
            if not gain > tolerance * max(chi2, 0.01):
                break
            if known is not None and (lowest := known.chi2.value) < chi2:
                if not known.differs_from(state):
                    return known
                hoped = chi2 - 1.5 * gain  # a step may gain more than it promises
                if gain < _RIVAL_PRECISION * (chi2 - lowest) or hoped > _HOPELESS * lowest:
                    break
            other = self.at(state)
            fall = chi2 - other.chi2.value
            if fall > 0:
                best, other = other, best
            matrix = best.chi2.matrix
            if abs(fall) < _NEAR * chi2:
                matrix = with_secant(matrix, other.chi2.matrix, other.state - best.state)
            damping = damping / 5 if fall > 0.5 * gain else max(damping * 5, 0.01)
        return best

    def minima(self, starts: Sequence[Array | Solution], tolerance: float) -> list[Solution]:
        """The distinct minima that the starts lead to, best first, without the hopeless ones."""
        first = self.descend(starts[0], tolerance)
        others = (self.descend(start, tolerance, first) for start in starts[1:])
        kept: list[Solution] = []
        for found in sorted([first, *others], key=lambda solution: solution.chi2.value):
            hopeless = kept and found.chi2.value >= _HOPELESS * kept[0].chi2.value
            if not hopeless and all(found.differs_from(other.state) for other in kept):
                kept.append(found)
        return kept
