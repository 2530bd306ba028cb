"""Basis vectors at every line width, packed so that a model needs little memory traffic."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from starloom.fitting.kernels.synthesis import BLOCK, GROUP, expand
from starloom.schema import Array

_STEPS = np.iinfo(np.int16).max


class Widths(NamedTuple):
    """The line widths of some whole blocks of lattice pixels, as places among the cube's planes."""

    first_block: int
    below: Array
    """(block,): the plane below."""
    fraction: Array
    """(pixel,): of the way to the next plane."""
    first_plane: int
    last_plane: int


class Band:
    """``rank`` vectors on a range of lattice pixels, each rounded to 16 bits.

    ``make`` gives one of the ``planes`` of line width, as (component, pixel), when it is first
    needed.
    """

    def __init__(self, planes: int, rank: int, pixels: range, make: Callable[[int], Array]) -> None:
        self._make, self._missing = make, set(range(planes))
        self._first_block, self._lead = divmod(pixels.start, BLOCK)
        blocks, rank = -(-(self._lead + len(pixels)) // BLOCK), -(-rank // GROUP) * GROUP
        self._steps = np.empty((planes, blocks, rank * BLOCK), np.int16)
        self._unit = np.ones((planes, rank), np.float32)

    def add_to(self, out: Array, coefficients: Array, widths: Widths) -> None:
        """Add coefficients (line, component) times the vectors to ``out`` (line, pixel)."""
        offset = widths.first_block - self._first_block
        if not -len(widths.below) < offset < self._steps.shape[1]:
            return
        for plane in self._missing.intersection(range(widths.first_plane, widths.last_plane + 1)):
            self._pack(plane)
        expand(out, coefficients, self._steps, self._unit, widths.below, widths.fraction, offset)

    def _pack(self, plane: int) -> None:
        vectors, steps = self._make(plane), self._steps[plane]
        rank, size = vectors.shape
        unit = self._unit[plane, :rank] = np.abs(vectors).max(axis=1).clip(1e-12) / _STEPS
        padded = np.zeros((self._unit.shape[1], len(steps) * BLOCK), np.int16)
        padded[:rank, self._lead : self._lead + size] = np.rint(vectors / unit[:, None])
        steps[:] = padded.reshape(-1, len(steps), BLOCK).swapaxes(0, 1).reshape(steps.shape)
        self._missing.discard(plane)
