"""A tensor-product spline through the nodes of a grid with uneven axes and holes.

It is cubic in ln Teff, log g, [Fe/H] and [α/Fe], or of lower degree on an axis with under four
nodes. A smooth interpolant matters: fits pile up on the nodes of a linear one.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import factorial
from typing import NamedTuple

import numpy as np

from starloom.errors import StarloomError
from starloom.schema import Array

MAX_NODES = 500_000
_WIDEST_STEPS = (0.35, 2.0, 1.5, 0.8)
"""A step in ln Teff, log g, [Fe/H] or [α/Fe] past this is a gap, if it dwarfs its neighbours."""


def to_points(labels: Array) -> Array:
    """Labels in the spline's coordinates, where ln Teff replaces Teff."""
    points = np.array(labels, float)
    points[..., 0] = np.log(points[..., 0])
    return points


def to_labels(points: Array) -> Array:
    """The inverse of ``to_points``."""
    labels = np.array(points, float)
    labels[..., 0] = np.exp(labels[..., 0])
    return labels


class Pieces(NamedTuple):
    """The B-splines of the four axes, between each knot and the next."""

    knots: Array
    """(axis, knot)"""
    polynomials: Array
    """(axis, knot, spline, power): in the distance from that knot."""
    sizes: Array
    """(2, axis): the number of nodes, and the degree."""


@dataclass(frozen=True)
class Nodes:
    """The product of a grid's axes, and which of its nodes have a model."""

    axes: tuple[Array, ...]
    """In the spline's coordinates."""
    index: tuple[Array, ...]
    """Each model's place on each axis."""

    @classmethod
    def of(cls, labels: Array) -> "Nodes":
        """The nodes of models whose labels have the shape (model, 4)."""
        found = [np.unique(column, return_inverse=True) for column in to_points(labels).T]
        nodes = cls(*zip(*found, strict=True))
        if np.prod(nodes.shape, dtype=float) > MAX_NODES:
            raise StarloomError(
                f"The models' labels take {' × '.join(map(str, nodes.shape))} distinct values, "
                f"past the limit of {MAX_NODES:,} nodes. They must lie on a grid, holes allowed."
            )
        return nodes

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @cached_property
    def bounds(self) -> Array:
        """(2, 4): the lowest and the highest point."""
        return np.array([axis[[0, -1]] for axis in self.axes]).T.copy()

    @cached_property
    def degrees(self) -> tuple[int, ...]:
        return tuple(min(3, size - 1) for size in self.shape)

    @cached_property
    def knots(self) -> tuple[Array, ...]:
        """Not-a-knot B-spline knots of each axis."""
        return tuple(
            np.r_[[axis[0]] * (k + 1), axis[2:-2], [axis[-1] + (k == 0)] * (k + 1)]
            for axis, k in zip(self.axes, self.degrees, strict=True)
        )

    @cached_property
    def pieces(self) -> "Pieces":
        """SciPy's B-splines as plain polynomials, which compiled code can evaluate."""
        from scipy.interpolate import BSpline

        longest = max(map(len, self.knots))
        knots, polynomials = np.zeros((4, longest)), np.zeros((4, longest, 4, 4))
        for axis, (t, k, size) in enumerate(zip(self.knots, self.degrees, self.shape, strict=True)):
            knots[axis, : len(t)], splines = t, BSpline(t, np.eye(size), k)
            for span, power in product(range(k, size), range(k + 1)):
                slopes = splines(t[span], nu=power)[span - k : span + 1]
                polynomials[axis, span, : k + 1, power] = slopes / factorial(power)
        return Pieces(knots, polynomials, np.array([self.shape, self.degrees]))

    @cached_property
    def present(self) -> Array:
        present = np.zeros(self.shape, bool)
        present[self.index] = True
        return present

    def points(self) -> Array:
        """Every node, holes included, with shape (*shape, 4)."""
        return np.stack(np.meshgrid(*self.axes, indexing="ij"), axis=-1)

    def hole_share(self, points: Array) -> Array:
        """The weight that linear interpolation gives to missing models; 1 outside the axes.

        A wide gap in an axis counts as missing nodes, spaced like those beside it.
        """
        from scipy.ndimage import map_coordinates

        places = [
            np.interp(x, axis, np.arange(len(axis)))
            for x, axis in zip(points.T, self.axes, strict=True)
        ]
        missing = (~self.present).astype(float)
        share = map_coordinates(missing, np.nan_to_num(places), order=1, mode="nearest")
        for axis, widest, place in zip(self.axes, _WIDEST_STEPS, places, strict=True):
            steps = np.r_[0, np.diff(axis), 0]
            beside = np.maximum(steps[:-2], steps[2:])
            wide = (steps[1:-1] > np.maximum(widest, 3 * beside)) & (beside > 0)
            for gap in np.flatnonzero(wide):
                depth = np.minimum(place - gap, gap + 1 - place) * steps[gap + 1] / beside[gap]
                share = np.maximum(share, depth.clip(0, 1))
        inside = (points >= self.bounds[0] - 1e-9) & (points <= self.bounds[1] + 1e-9)
        return np.where(inside.all(axis=1), share, 1.0)

    def fill(self, values: Array) -> Array:
        """One row a model, spread over all nodes. Holes are filled only to support the spline."""
        from starloom.grid.holes import fill_holes

        table = np.zeros((*self.shape, values.shape[1]))
        table[self.index] = values
        fill_holes(self.axes, table, self.present)
        return table

    def spline(self, table: Array) -> Array:
        """B-spline coefficients through values at all nodes, with shape (*shape, component)."""
        from scipy.interpolate import BSpline

        for axis, (x, t, k) in enumerate(zip(self.axes, self.knots, self.degrees, strict=True)):
            inverse = np.linalg.inv(BSpline.design_matrix(x, t, k).toarray())
            table = np.moveaxis(np.tensordot(inverse, table, (1, axis)), 0, axis)
        return np.ascontiguousarray(table, np.float32)

    def evaluate(self, spline: Array, points: Array) -> Array:
        """The spline at points, which are moved onto the axes' ends if they lie past them."""
        from scipy.interpolate import NdBSpline

        return np.asarray(NdBSpline(self.knots, spline, self.degrees)(points.clip(*self.bounds)))
