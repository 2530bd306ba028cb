"""Tell which visits are of one star, from their positions and their targets' names."""

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

RADIUS = math.radians(1 / 3600)
_Point = tuple[float, float, float]


@dataclass(slots=True)
class _Star:
    star_id: str
    target: str


class _Visit(NamedTuple):
    point: _Point
    star: _Star


class Sky:
    """The visits seen so far, in cells of the unit sphere, so that a look-up takes fixed time."""

    def __init__(self) -> None:
        # A survey has millions of stars, so a cell is filed under its hash, which is smaller.
        self._cells: dict[int, tuple[_Visit, ...]] = {}
        self._unplaced: dict[str, str] = {}
        self._ids: set[str] = set()

    def star_at(
        self, ra: float, dec: float, name: str, target: str = "", proposed: str = ""
    ) -> str:
        """The star of the nearest earlier visit within 1″, unless that had another ``target``.

        A new star is called ``proposed``, or ``name`` if there is none or another star has it.
        """
        target = "".join(target.split())
        new = _Star(proposed if proposed and proposed not in self._ids else name, target)
        # Headers without a position often hold (0, 0).
        if not math.isfinite(ra + dec) or abs(dec) > 90 or ra == dec == 0:
            self._ids.add(proposed)
            return self._unplaced.setdefault(target, new.star_id) if target else new.star_id
        ra, dec = math.radians(ra), math.radians(dec)
        point = (math.cos(dec) * math.cos(ra), math.cos(dec) * math.sin(ra), math.sin(dec))
        reach = [{self._cell(x - RADIUS), self._cell(x + RADIUS)} for x in point]
        # Each visit is filed under its target and under None, so a crowded pointing stays quick.
        cells = product([target, ""] if target else [None], *reach)
        near = (
            (math.dist(point, place), star)
            for cell in cells
            for place, star in self._cells.get(hash(cell), ())
            if not target or star.target in ("", target)
        )
        distance, star = min(near, key=lambda pair: pair[0], default=(1, new))
        star = star if distance <= RADIUS else new
        star.target = star.target or target
        self._ids.add(star.star_id)
        visit = _Visit(point, star)
        for key in (None, target) if distance > RADIUS / 5 else ():
            filed = self._cells.get(own := hash((key, *map(self._cell, point))), ())
            if key is not None or all(math.dist(point, place) > RADIUS / 5 for place, _ in filed):
                self._cells[own] = (*filed, visit)
        return star.star_id

    @staticmethod
    def _cell(coordinate: float) -> int:
        return math.floor(coordinate / (8 * RADIUS))
