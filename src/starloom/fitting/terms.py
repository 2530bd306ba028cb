"""χ² as a list of terms.

A *linearised* spectrum is a float32 array of shape (1 + parameter, pixel): its values, and below
them its Jacobian. Models and residuals both have that form. In each exposure's pixels, the
derivatives by shift and broadening are by that exposure's own.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from starloom.fitting.kernels.algebra import gram
from starloom.fitting.parameters import PARAMETERS, places
from starloom.schema import Array


class Term(Protocol):
    """One sum of squares: the lines, the continuum or a prior."""

    @property
    def exposures(self) -> Sequence[slice]:
        """The columns of the residuals that belong to each exposure."""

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


def single_residual(value: float, slopes: Mapping[int, float]) -> Array:
    """A linearised residual, from its ``slopes`` with some of ``PARAMETERS``."""
    column = [value] + [slopes.get(place, 0.0) for place in range(len(PARAMETERS))]
    return np.array(column, np.float32)[:, None]


class TermValue(NamedTuple):
    """What one term adds to χ² at a state."""

    term: Term
    residuals: Array
    matrix: Array
    """As that of a ``Chi2``."""


def value_of(term: Term, state: Array, model: Array) -> TermValue:
    """Given the linearised model at this state."""
    residuals = term.residuals(state, model)
    if len(state) == len(PARAMETERS):
        return TermValue(term, residuals, gram(residuals, 0, residuals.shape[1]))
    matrix = np.zeros((len(state) + 1, len(state) + 1))
    for exposure, columns in enumerate(term.exposures):
        own = np.r_[0, places(exposure) + 1]
        matrix[np.ix_(own, own)] += gram(residuals, columns.start, columns.stop)
    return TermValue(term, residuals, matrix)
