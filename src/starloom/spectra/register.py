"""What a spectrum's row takes from the others: a unique id, its star, and its labels."""

import hashlib
import math
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from starloom.schema.fits import Columns
from starloom.schema.spectra import PER_SPECTRUM
from starloom.spectra.join import Labels
from starloom.tables.labels import without_sentinels

RADIUS = math.radians(1 / 3600)
_CELL = 8 * RADIUS
_Point = tuple[float, float, float]


class Row(NamedTuple):
    """A resampled spectrum without its pixels, before it is compared with any other.

    ``Named`` explains the first three fields, and ``Observed`` the ``target``.
    """

    spectrum_id: str
    sources: list[str]
    star: str
    target: str
    values: dict[str, Any]
    """Some of ``schema.spectra.FACTS``, and the star id and the numbers that the file gives."""
    flux_digest: bytes
    """Empty if there is no flux."""


@dataclass(slots=True)
class _Star:
    star_id: str
    target: str


class Sky:
    """The visits seen so far, in cells of the unit sphere, so that a look-up takes fixed time."""

    def __init__(self) -> None:
        # A survey has millions of stars, so a cell is filed under its hash, which is smaller.
        self._cells: dict[int, tuple[tuple[_Point, _Star], ...]] = {}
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
        reach = [{(x - RADIUS) // _CELL, (x + RADIUS) // _CELL} for x in point]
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
        for key in (None, target) if distance > RADIUS / 5 else ():
            filed = self._cells.get(own := hash((key, *(x // _CELL for x in point))), ())
            if key is not None or all(math.dist(point, place) > RADIUS / 5 for place, _ in filed):
                self._cells[own] = (*filed, (point, star))
        return star.star_id


class UniqueIds:
    """Gives out ids. One that is taken becomes "id#2", then "id#3", and so on."""

    def __init__(self) -> None:
        self._copies: dict[str, int] = {}

    def claim(self, name: str) -> str:
        unique = name
        while unique in self._copies:
            self._copies[name] += 1
            unique = f"{name}#{self._copies[name]}"
        self._copies[unique] = 1
        return unique


class Register:
    """Completes each row from those before it, so one process must see them all in order.

    Libraries that will be joined share their ``ids``.
    """

    def __init__(self, labels: Labels, ids: UniqueIds) -> None:
        self._labels, self._ids, self._sky = labels, ids, Sky()
        self._originals: dict[bytes, tuple[str, str]] = {}

    def columns(self, rows: list[Row]) -> Columns:
        """The variables of ``schema.spectra.PER_SPECTRUM`` for the next rows."""
        completed, columns = [self._completed(row) for row in rows], {}
        for name, kind in PER_SPECTRUM.items():
            key = name.removeprefix("known_")
            values = np.array([row.get(key, kind.missing) for row in completed], kind.dtype)
            is_given = key != name or name in ("ra", "dec", "mjd")
            columns[name] = without_sentinels(values, key) if is_given else values
        return columns

    def _completed(self, given: Row) -> dict[str, Any]:
        name = self._ids.claim(given.spectrum_id)
        row = given.values | self._labels.look_up(given.spectrum_id, given.sources, given.star)
        row |= {"spectrum_id": name, "source": given.sources[0]}
        ra, dec = row.get("ra", math.nan), row.get("dec", math.nan)
        if not row.get("star_id"):
            row["star_id"] = self._sky.star_at(ra, dec, name, given.target, given.star)
        if given.flux_digest and row["source"]:
            # A copy of a file that names no star is of the same star as the original.
            unnamed = row["star_id"] == name and math.isnan(ra + dec)
            star = b"" if unnamed else row["star_id"].encode(errors="replace")
            flux = hashlib.sha256(given.flux_digest + star).digest()[:14]
            first, row["star_id"] = self._originals.setdefault(flux, (name, row["star_id"]))
            row["duplicate_of"] = "" if first == name else first
        return row
