from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from starloom import StarloomError
from starloom.fitting.kernels import spline
from starloom.grid.interpolation import Nodes, to_points

AXES = ([3500, 4000, 5000, 5500, 7000, 9000, 15000], [0, 1, 2.5, 3, 4, 5], [-2, -1, -0.5, 0, 0.5])
LABELS = np.array(list(product(*AXES, [-0.25, 0, 0.5])), float)


def cubic(points):
    t, g, z, a = (points - (8.5, 3, 0, 0)).T
    return np.c_[t**3 - 0.1 * g**3 + t * g * z + z**3 + a**2 * t, t + g + z + a]


def inside(nodes, seed, count=20):
    return np.random.default_rng(seed).uniform(*nodes.bounds, (count, 4))


@given(st.integers(0, 1000))
def test_a_cubic_is_reproduced_on_uneven_axes_around_a_hole(seed):
    inner = np.flatnonzero((LABELS[:, 0] > 3500) & (LABELS[:, 0] < 15000))
    labels = np.delete(LABELS, inner[seed % len(inner)], axis=0)
    nodes = Nodes.of(labels)
    table = nodes.spline(nodes.fill(cubic(to_points(labels))))
    points = inside(nodes, seed)
    np.testing.assert_allclose(nodes.evaluate(table, points), cubic(points), atol=1e-4)


@given(st.tuples(*[st.integers(1, 6)] * 4), st.integers(0, 1000))
def test_the_kernel_equals_scipy_with_its_derivatives(shape, seed):
    random = np.random.default_rng(seed)
    axes = [1 + np.cumsum(random.uniform(0.5, 2, size)) for size in shape]
    nodes = Nodes.of(np.array(list(product(*axes))))
    table = nodes.spline(random.normal(size=(*shape, 3)))
    point = inside(nodes, seed, 1)
    found = spline.spline_at(*nodes.pieces, table.reshape(-1, 3), point[0])
    steps = 1e-6 * np.eye(4)
    slopes = (nodes.evaluate(table, point + steps) - nodes.evaluate(table, point - steps)) / 2e-6
    np.testing.assert_allclose(found, np.r_[nodes.evaluate(table, point), slopes], atol=2e-3)


def test_a_missing_corner_is_filled_in_straight_lines_and_not_covered():
    labels = LABELS[(LABELS[:, 0] < 9000) | (LABELS[:, 1] > 1)]
    nodes = Nodes.of(labels)
    table = nodes.fill(cubic(to_points(labels)))
    np.testing.assert_allclose(table[..., 1].ravel(), cubic(to_points(LABELS))[:, 1], atol=1e-9)
    places = [[15000, 0.5, 0, 0], [15000, 1.75, 0, 0], [15000, 3, 0, 0], [20000, 3, 0, 0]]
    np.testing.assert_allclose(nodes.hole_share(to_points(np.array(places))), [1, 0.5, 0, 1])


def test_scattered_labels_are_refused():
    with pytest.raises(StarloomError, match="must lie on a grid"):
        Nodes.of(np.random.default_rng(0).uniform(1, 2, (100, 4)))


def test_a_wide_gap_in_an_axis_is_not_covered():
    teff = [4000, 4500, 5000, 5500, 15_000, 17_000, 19_000]
    nodes = Nodes.of(np.array(list(product(teff, [4, 5], [0], [0])), float))
    places = np.array([[value, 4.5, 0, 0] for value in (5250, 5500, 9000, 15_000)], float)
    np.testing.assert_allclose(nodes.hole_share(to_points(places)), [0, 0, 1, 0], atol=1e-9)
