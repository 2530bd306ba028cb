"""Finding the models that do not belong among their neighbours.

Each model is predicted from the models around it in many ways: along each axis, and across each
pair of axes. A sound model is met closely by at least one of them, even beside an odd one.
"""

import sys
from collections.abc import Iterator
from itertools import combinations, product

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.sparse import csr_array

from starloom.grid.interpolation import Nodes
from starloom.grid.models import SEARCH_WINDOW_KMS, STARTER, Planes, describe
from starloom.schema import Array

_SKETCH = 192
"""Spectra are compared through this many random projections, which keep an rms to about 5%."""
_BLOCK = 256
_SMALLEST_MISS = 0.004
"""An rms in ln flux. The basis itself is no closer than this."""
_TIMES_THE_NEIGHBOURS = 4.5
"""Sound models reach about 3, in the corners of coarse grids."""
_FEWEST_NEIGHBOURS = 3
_LISTED = 20


def without_odd_models(planes: Planes) -> Planes:
    """The planes with a hole for each odd model, which is named on standard error.

    The starter grid is taken as it is shipped.
    """
    if planes.name == STARTER:
        return planes
    misses, usual = neighbour_misses(planes)
    odd = (misses > _SMALLEST_MISS) & (misses > _TIMES_THE_NEIGHBOURS * usual)
    rows = np.flatnonzero(odd.any(axis=1))
    for row in rows[:_LISTED]:
        kind = odd[row].argmax()
        print(
            f"{describe(planes, row)} is left out. It lies {misses[row, kind]:.1%} "
            f"rms from what its neighbours predict, where {usual[row, kind]:.1%} is usual. "
            "Check its file and its labels.",
            file=sys.stderr,
        )
    if len(rows) > _LISTED:
        print(f"{planes.name}: {len(rows) - _LISTED:,} more are left out.", file=sys.stderr)
    return planes.without(rows) if len(rows) else planes


def neighbour_misses(planes: Planes) -> tuple[Array, Array]:
    """How far each model lies from what its neighbours predict, and how far they usually do.

    Returns
    -------
    misses, usual : numpy.ndarray
        (model, 2): the rms in ln flux of the lines alone, and of the whole spectrum. NaN where
        the model has too few neighbours.
    """
    nodes, count = Nodes.of(planes.labels), len(planes.labels)
    row_at = np.full(np.add(nodes.shape, 4), count)  # past the grid, and in holes, a row of NaN
    places = np.array(nodes.index) + 2
    row_at[tuple(places)] = np.arange(count)

    def at(step: Array) -> Array:
        return np.asarray(row_at[tuple(places + step[:, None])])

    sketches = _sketches(planes)
    misses = np.full((count + 1, 2), np.nan)
    for terms in _predictions(nodes):
        # A sparse product makes no copy of the sketches for each term.
        steps, weights = zip(*terms, (np.zeros(4, int), -1.0), strict=True)
        columns = np.column_stack([at(step) for step in steps])
        values = np.column_stack([np.broadcast_to(weight, count) for weight in weights])
        starts = np.arange(0, columns.size + 1, len(steps))
        mix = csr_array((values.ravel().astype("f4"), columns.ravel(), starts), (count, count + 1))
        gaps = (mix @ sketches.reshape(count + 1, -1)).reshape(count, 2, -1)
        misses[:-1] = np.fmin(misses[:-1], np.sqrt(np.einsum("mkp,mkp->mk", gaps, gaps)))
    nearby = [np.array(step) for step in product((-1, 0, 1), repeat=4) if any(step)]
    around = np.sort([misses[at(step)] for step in nearby], axis=0)
    known = np.isfinite(around).sum(axis=0)
    usual = np.take_along_axis(around, (0.75 * known).astype(int)[None], axis=0)[0]
    return misses[:-1], np.where(known >= _FEWEST_NEIGHBOURS, usual, np.nan)


def _sketches(planes: Planes) -> Array:
    """(model + 1, 2, projection): the lines, and the whole of ln flux. The last row is NaN."""
    count, size = len(planes.labels), planes.lattice.size
    directions = np.random.default_rng(0).standard_normal((size, _SKETCH), np.float32)
    sketches = np.full((count + 1, 2, _SKETCH), np.nan, np.float32)
    for start in range(0, count, _BLOCK):
        rows = np.arange(start, min(start + _BLOCK, count))
        ln_flux = np.log(planes.read(rows, slice(0, 1))[0])
        if not start:
            covered = np.isfinite(ln_flux).all(axis=0)
            directions = directions[covered] / (_SKETCH * max(int(covered.sum()), 1)) ** 0.5
        ln_flux = ln_flux.compress(covered, axis=1)
        smooth = uniform_filter1d(ln_flux, planes.lattice.pixels_in(SEARCH_WINDOW_KMS))
        sketches[rows, 0], sketches[rows, 1] = (ln_flux - smooth) @ directions, ln_flux @ directions
    return sketches


def _predictions(nodes: Nodes) -> Iterator[list[tuple[Array, Array | float]]]:
    """Each way to predict a model: the steps to some neighbours, and their weights."""
    unit = np.eye(4, dtype=int)
    for step, axis, index in zip(unit, nodes.axes, nodes.index, strict=True):
        x = np.pad(axis, 2, constant_values=np.nan)
        for first, second in ((-1, 1), (-1, -2), (1, 2)):
            own, near, far = (x[index + 2 + offset] for offset in (0, first, second))
            weight = (own - near) / (far - near)
            line = [(first * step, 1 - weight), (second * step, weight)]
            yield line
            # The straight line's error is nearly the same on a parallel line, so it is taken off.
            for side in (side for side in (*unit, *-unit) if not side @ step):
                yield [*line, (side, 1.0), *((place + side, -share) for place, share in line)]
    for one, other in combinations(unit, 2):
        for a, b in product((one, -one), (other, -other)):
            yield [(a, 1.0), (b, 1.0), (a + b, -1.0)]
