"""A table of any format. Its cells become numbers or text only when a column is asked for."""

import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.tables.headings import is_name, split_heading

_MISSING = {
    *("", "-", "--", "---", "...", "–", "—", "?", "na", "n/a", "nan", "null", "none", "<na>"),
    *("#n/a", "#div/0!", "#num!", "#ref!", "#value!"),
}
_WORDS = dict.fromkeys(_MISSING, "nan") | {"true": "1", "false": "0"}
_ROUNDED = re.compile(
    r"\d([.,]\d+)?[eE]\+\d\d+|\d[.,]\d+[eE]\d\d|[1-9]\d{9,10}0{8}|\d{17,20}[.,]0+"
)
_IN_FULL = re.compile(r"\d\.\d{15,}e\+(0\d|1[0-4])")
"""As numpy's savetxt writes a whole number, with no digit lost."""
GROUPED = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"
"""5,777 may be thousands or decimals."""


class Table:
    """Columns under their own headings, with their ``units`` and the file's keywords, ``meta``."""

    name = ""
    """A FITS extension's."""
    decimal_mark: str | None = None

    def __init__(
        self, columns: Mapping[str, Array], units: Mapping[str, str], meta: Mapping[str, Any]
    ) -> None:
        self.headings, self._columns, self.units, self.meta = list(columns), columns, units, meta

    def cells(self, heading: str) -> Array:
        """A column as stored: (rows,), or (rows, values) if its cells hold arrays."""
        return self._columns[heading]

    def find(self, *names: str) -> str:
        """The first of these upper-case headings that the table has in any case; else empty."""
        return next((self._upper[name] for name in names if name in self._upper), "")

    def has(self, *names: str) -> bool:
        """Whether the table has all these upper-case headings, in any case."""
        return all(name in self._upper for name in names)

    def flat(self, *names: str) -> list[Array]:
        """Columns by their upper-case headings, whether a row holds one pixel or them all."""
        return [self.numbers(self._upper[name]).astype(float).ravel() for name in names]

    @cached_property
    def _upper(self) -> dict[str, str]:
        return {heading.upper(): heading for heading in self.headings}

    def unit(self, heading: str) -> str:
        """The unit that the file states for a column, apart from its heading or in it."""
        return self.units.get(heading) or split_heading(heading)[1]

    def numbers(self, heading: str) -> Array:
        """A column as floats, with NaN for blanks and masked cells."""
        values = as_numbers(self.cells(heading), heading, self.decimal_mark)
        if f"{heading}.mask" in self.headings:  # astropy may keep a column's mask beside it
            return np.where(self.numbers(f"{heading}.mask") == 1, np.nan, values)
        return values

    def text(self, heading: str) -> Array:
        """A column of names as typed, empty where missing."""
        names = as_names(self.cells(heading), heading)
        if f"{heading}.mask" in self.headings:
            names[self.numbers(f"{heading}.mask") == 1] = ""
        return names

    def frame(self, headings: list[str] | None = None) -> pd.DataFrame:
        """Columns of one value a row: names as text, the rest as numbers where all cells are."""
        columns = {}
        for heading in self.headings if headings is None else headings:
            if (cells := self.cells(heading)).ndim == 1 and not heading.endswith(".mask"):
                values = self.text(heading) if is_name(heading) else cells.astype(object)
                with suppress(StarloomError):
                    values = values if is_name(heading) else self.numbers(heading)
                if values.ndim == 1:
                    columns[heading] = pd.Series(values, dtype=values.dtype.newbyteorder("="))
        frame = pd.DataFrame(columns)
        frame.attrs = {"units": {h: self.unit(h) for h in columns}, "mark": self.decimal_mark}
        return frame


def with_medium(unit: object, ucd: object) -> str:
    """A column's unit, followed by "air" if its Unified Content Descriptor says so."""
    return str(unit or "") + (" air" if "em.wl;obs.atmos" in str(ucd) else "")


@lru_cache(maxsize=256)
def conversion(unit: str, wanted: str, power: int = 1) -> float:
    """What turns values in ``unit`` into the wanted unit to a power; 1 if they do not compare."""
    if not unit or not wanted or unit == wanted:
        return 1
    from astropy.units import Unit

    try:
        own, other = (Unit(text, parse_strict="silent") for text in (unit, wanted))
        return float(own.to(other**power))
    except ValueError:
        return 1


def as_numbers(cells: Array, heading: str, mark: str | None = None) -> Array:
    """Floats from cells of any kind. ``mark`` is the decimal mark, where the table shows it."""
    if cells.dtype.kind in "fiub":
        return cells if cells.dtype.kind == "f" else cells.astype(float)
    first = next((c for c in cells if np.ndim(c) or str(c).lower() not in _MISSING), "")
    if np.ndim(first) or re.fullmatch(r"[(\[][^\])]*[\s,][^\])]*[\])]", str(first)):
        rows = [as_numbers(_items(cell), heading) for cell in cells]
        if max(map(len, rows)) * len(rows) > 10 * sum(map(len, rows)) + 10**6:
            raise StarloomError(f"the arrays in column {heading!r} differ too much in length")
        padded = np.full((len(rows), max(map(len, rows))), np.nan)
        for target, row in zip(padded, rows, strict=True):
            target[: row.size] = row
        return padded
    words = [" ".join(str(cell).lower().split()) for cell in cells]
    text = "\n".join([_WORDS.get(word, word) for word in words]).replace("−", "-")
    text = re.sub(r"(?<=\d)d(?=[-+]\d)", "e", re.sub(r"(?<=\d) (?=\d{3}\b)", "", text))
    thousands = re.search(rf"(?m)^{GROUPED}", text) and not re.search(
        rf"(?m)^(?!{GROUPED}(,\d{{3}})*(\.\d*)?$).*,", text
    )
    if "," in text and thousands and mark is None:
        example = next(word for word in words if "," in word)
        raise StarloomError(
            f"a comma is ambiguous: {example!r} in column {heading!r} could mark thousands or "
            "decimals; write the number without it"
        )
    if thousands and mark == ".":
        text = text.replace(",", "")
    text = re.sub(r"\.(?=\d{3},)", "", text).replace(",", ".")
    values = np.empty(len(words))
    try:
        for index, word in enumerate(text.splitlines()):
            values[index] = float(word.replace("_", " "))
    except ValueError:
        cell = str(cells[index])[:30]
        raise StarloomError(f"a cell is not a number: {cell!r} in column {heading!r}") from None
    return values


def _items(cell: Any) -> Array:
    """The values of a cell that holds an array, or its text, such as "(1.5, 2.5)"."""
    if np.ndim(cell):
        return np.ravel(cell)
    return np.array(str(cell).strip("()[]").replace(",", " ").split(), object)


def as_names(cells: Array, heading: str) -> Array:
    """Identifiers as text, empty where missing. Those that have lost digits are refused."""
    names = [unicodedata.normalize("NFC", str(cell).strip()) for cell in cells]
    if cells.dtype.kind == "f":  # A blank in its column makes 12.0 of 12.
        exact = ~(np.abs(cells) > 2.0 ** (np.finfo(cells.dtype).nmant + 1))
        pairs = zip(cells, names, exact, strict=True)
        names = [(f"{c:.0f}" if c.is_integer() else n) if ok else f"{c:e}" for c, n, ok in pairs]
    names = [f"{float(name):.15g}" if _IN_FULL.fullmatch(name) else name for name in names]
    rounded = list(filter(_ROUNDED.fullmatch, names))
    long = [name for name in names if len(name) > 17 and name.isdigit()]
    if len(long) > 1 and not any(name[15:].strip("0") for name in long):  # Excel keeps 15 digits.
        rounded = long
    if rounded:
        raise StarloomError(
            f"the ids have been rounded, as a spreadsheet does: {rounded[0]} in column "
            f"{heading!r}; get them again, and keep that column as text"
        )
    return np.array(["" if name.lower() in _MISSING else name for name in names], object)
