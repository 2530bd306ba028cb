"""χ² as a list of terms.

A *linearised* spectrum is a float32 array of shape (1 + parameter, pixel): its values, and below
them its Jacobian. Models and residuals both have that form. In each exposure's pixels, the
derivatives by shift and broadening are by that exposure's own.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from starloom.fitting.kernels.algebra import gram
from starloom.fitting.parameters import places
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


def chi2_of(terms: Sequence[Term], state: Array, model: Array) -> Chi2:
    """The sum of the terms."""
    first, *others = (squared(t.residuals(state, model), t.exposures, len(state)) for t in terms)
    return Chi2(sum(others, first))


def squared(residuals: Array, exposures: Sequence[slice], size: int) -> Array:
    """The matrix of one term's ``Chi2``, for a state with ``size`` entries."""
    if len(exposures) == 1 and len(residuals) == size + 1:
        return gram(residuals, 0, residuals.shape[1])
    matrix = np.zeros((size + 1, size + 1))
    for exposure, columns in enumerate(exposures):
        own = np.r_[0, places(exposure) + 1]
        matrix[np.ix_(own, own)] += gram(residuals, columns.start, columns.stop)
    return matrix
