"""Which rows of a table belong to one spectrum, when it holds several."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.spectra.observed import Observed
from starloom.spectra.segments import FEWEST_PIXELS, are_arms
from starloom.tables.headings import NAMES, PIXELS, match_headings
from starloom.tables.labels import degrees
from starloom.tables.table import Table, as_names

ROLES = {
    "star_id": NAMES["star_id"],
    "spectrum_id": f"{NAMES['spectrum_id']} {NAMES['file']} visit exposure epoch obsid fiber fibre",
    "segment": PIXELS["segment"],
    **{name: name for name in ("mjd", "ra", "dec")},
}
"""In a table of pixels, each new value in any of these but ra and dec starts a spectrum or arm."""
_NUMERIC = {"number": f"mjd ra dec visit exposure epoch fiber fibre {PIXELS['segment']}"}
_TWICE_COVERED = 1.2
"""Pixels that cover this many times their range of wavelengths are not those of one spectrum."""


@dataclass(frozen=True)
class Member:
    """One spectrum or arm of a table."""

    rows: int | slice | Array
    star_id: str
    spectrum_id: str
    place: dict[str, float]
    """Those of ``ra`` and ``dec``, in degrees, and of ``mjd`` that the columns give."""


def members(
    table: Table, headings: list[str], chosen: Mapping[str, str], pixels: Observed
) -> Iterator[Member]:
    """The spectra of a table, in the order in which they begin.

    Parameters
    ----------
    headings
        The columns that could tell the spectra apart.
    chosen
        The heading of each of ``ROLES`` that is settled already.
    pixels
        The whole table's: a flux of shape (pixel,), or (spectrum, pixel) if its cells are arrays.
    """
    known = [h for h in headings if h in chosen.values() or match_headings([h], ROLES)]
    texts = {h: _text(table, h) for h in known if table.cells(h).ndim == 1}
    is_long = pixels.flux.ndim == 1
    if is_long:
        texts = {heading: cells for heading, cells in texts.items() if _has_few_values(cells)}
    # Of two columns that could name the star, one that tells the rows apart goes first.
    varying = [heading for heading, cells in texts.items() if len(set(cells)) > 1]
    roles = match_headings(texts, ROLES) | {r: h for r, h in chosen.items() if h in texts}
    roles |= {r: h for r, h in match_headings(varying, ROLES).items() if roles[r] not in varying}

    groups: list[int | slice | Array] = [slice(None)] if is_long else [*range(len(pixels.flux))]
    if is_long:
        texts = {heading: _filled_down(cells) for heading, cells in texts.items()}
        keys = [h for h in varying if h not in (roles.get("ra"), roles.get("dec"))]
        if not keys and (unknown := _unknown_key(table, headings, pixels)):
            keys, roles["spectrum_id"] = [unknown], unknown
            texts[unknown] = table.cells(unknown).astype(str)
        if keys:
            groups = [*_groups([texts[heading] for heading in keys])]
    for rows in groups:
        own = {role: str(np.ravel(texts[heading][rows])[0]) for role, heading in roles.items()}
        place = {
            role: degrees(own[role], role == "ra", table.unit(roles[role]))
            for role in own.keys() & {"ra", "dec", "mjd"}
        }
        yield Member(rows, own.get("star_id", ""), own.get("spectrum_id", ""), place)


def _text(table: Table, heading: str) -> Array:
    """A number such as 1.5e+02 is no id that a spreadsheet has rounded, if it is no id at all."""
    if match_headings([heading], _NUMERIC):
        with suppress(StarloomError):
            return as_names(table.numbers(heading), heading)
    return table.text(heading)


def _has_few_values(cells: Array) -> bool:
    """A column that changes every few rows describes the pixels, and not the spectra."""
    return len(pd.unique(cells)) <= max(len(cells) // FEWEST_PIXELS, 1)


def _filled_down(cells: Array) -> Array:
    """A name may be written just once, in its spectrum's first row."""
    return np.asarray(cells[np.maximum.accumulate(np.where(cells != "", range(len(cells)), 0))])


def _groups(keys: list[Array]) -> list[Array]:
    return sorted(pd.DataFrame(np.transpose(keys)).groupby(keys).indices.values(), key=min)


def _unknown_key(table: Table, headings: list[str], pixels: Observed) -> str:
    """A column of any heading that parts the rows into spectra of the same wavelengths, if any.

    Each part must be evenly sampled, so a column of quality codes parts nothing.
    """
    wavelength = pixels.wavelength
    if not headings or wavelength.shape != pixels.flux.shape:
        return ""
    span = np.fmax.reduce(wavelength) - np.fmin.reduce(wavelength)
    if span / _TWICE_COVERED < _evenly_covered(wavelength) < span * _TWICE_COVERED:
        return ""
    for heading in headings:
        cells = table.cells(heading)
        if cells.ndim == 1 and _has_few_values(cells := cells.astype(str)):
            parts = [Observed(wavelength[rows], pixels.flux[rows]) for rows in _groups([cells])]
            covered = sum(_evenly_covered(part.wavelength) for part in parts)
            if covered > span * _TWICE_COVERED and not are_arms(parts):
                return heading
    return ""


def _evenly_covered(wavelength: Array) -> float:
    """The sum, in Å, of the steps between pixels that are about as long as the step before."""
    steps = np.diff(wavelength)
    return float(np.abs(steps[1:])[np.abs(np.diff(steps)) < 0.15 * np.abs(steps[1:])].sum())
