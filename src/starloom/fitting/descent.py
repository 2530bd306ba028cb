"""χ² as a sum of terms, and its Levenberg–Marquardt descent within bounds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np

from starloom.fitting.kernels.step import gram, propose, with_secant
from starloom.fitting.parameters import LN_TEFF, LOGG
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


class Term(Protocol):
    """One sum of squares: the lines, the continuum or a prior."""

    @property
    def informs(self) -> bool:
        """Whether it narrows the errors. A wall does not: noise may have carried a star to it."""

    def residuals(self, state: Array, model: Array) -> Array:
        """Linearised and weighted, given the linearised model at this state."""


class Chi2(NamedTuple):
    """χ² about a state: after a small step z, it is [1, z] · matrix · [1, z]."""

    matrix: Array

    @property
    def value(self) -> float:
        return float(self.matrix[0, 0])

    @property
    def half_gradient(self) -> Array:
        """Jᵀ r."""
        return self.matrix[0, 1:]

    @property
    def normal_matrix(self) -> Array:
        """Jᵀ J."""
        return self.matrix[1:, 1:]


class Part(NamedTuple):
    """What one term adds to χ² at a state."""

    term: Term
    residuals: Array
    chi2: Chi2


class Solution(NamedTuple):
    """A state, with its model and its χ²."""

    state: Array
    model: Array
    """Linearised."""
    chi2: Chi2
    parts: dict[str, Part]
    """By the names of the terms."""
    visits: Sequence["Solution"] = ()
    """In a joint fit the state is the star's alone, and these have the models and the parts."""
    last_step: Array | float = 0.0
    """What is left of the way to the minimum. It is so short that it needs no model of its own."""

    def informing(self) -> "Solution":
        """With only the terms that narrow the errors."""
        parts = {name: part for name, part in self.parts.items() if part.term.informs}
        return Solution(self.state, self.model, _summed(parts), parts)

    def differs_from(self, state: Array) -> bool:
        """Whether the two are different kinds of star: 4% apart in Teff, or 0.7 in log g."""
        gap = (self.state - state).tolist()
        return bool(abs(gap[LN_TEFF]) > 0.04 or abs(gap[LOGG]) > 0.7)


class Descent(ABC):
    """A χ² to minimise."""

    bounds: Array
    """(2, entry): the lowest and the highest values. Equal ones hold an entry fixed."""
    longest_steps: Array

    @abstractmethod
    def at(self, start: Array | Solution) -> Solution:
        """χ² at a state. A solution of another problem may save making its model again."""

    @property
    def span(self) -> Array:
        """How far each entry of the state may move."""
        return np.asarray(self.bounds[1] - self.bounds[0])

    def promise(self, at: Solution) -> float:
        """The fall in χ² that a Gauss–Newton step from here promises."""
        return propose(at.chi2.matrix, at.state, self.bounds, self.longest_steps, 1e-4)[1]

    def descend(
        self, start: Array | Solution, tolerance: float = FINE, known: Solution | None = None
    ) -> Solution:
        """The nearest minimum, or as much of it as is needed beside a ``known``, lower one.

        A descent into the valley of the known minimum ends at that one.
        """
        best, damping = self.at(start), 1e-4
        matrix, steps = best.chi2.matrix, self.longest_steps
        for _ in range(_MAX_STEPS):
            state, gain = propose(matrix, best.state, self.bounds, steps, damping)
            chi2 = best.chi2.value
            settled = not gain > tolerance * max(chi2, 0.01)
            if settled and ((state == self.bounds) == (best.state == self.bounds)).all():
                return best._replace(last_step=state - best.state)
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
            if settled:
                break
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


@dataclass(frozen=True)
class Problem(Descent):
    """The χ² of one spectrum."""

    model: Callable[[Array], Array]
    """From a state to the linearised model."""
    terms: Mapping[str, Term]
    bounds: Array
    longest_steps: Array

    def at(self, start: Array | Solution) -> Solution:
        if isinstance(start, Solution):
            return self.given(start.state, start.model, start.parts)
        return self.given(start, self.model(start), {})

    def given(self, state: Array, model: Array, known: Mapping[str, Part]) -> Solution:
        """χ² at a state whose linearised model is at hand, and perhaps some of its parts."""
        parts = {}
        for name, term in self.terms.items():
            part = known.get(name)
            if part is None or part.term is not term:
                residuals = term.residuals(state, model)
                part = Part(term, residuals, Chi2(gram(residuals)))
            parts[name] = part
        return Solution(state, model, _summed(parts), parts)


def _summed(parts: dict[str, Part]) -> Chi2:
    return Chi2(reduce(np.add, [part.chi2.matrix for part in parts.values()]))
