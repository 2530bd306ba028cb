"""A FITS table with units and descriptions (FITS Standard 4.0, §7.3).

It is written without astropy, which takes longer to import than a prediction or a small fit takes.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from starloom.schema import Array
from starloom.tables.description import (
    ABOUT,
    PRINTABLE,
    Description,
    in_pieces,
    is_text,
    text_widths,
)
from starloom.tables.fits_cards import BLOCK, Card, header_of

_KEYWORDS = {
    "starloom_version": ("VERSION", "Version of starloom"),
    "grid": ("GRID", "Model grid"),
    "calibrators": ("CALIBS", "Calibrating libraries"),
    "release": ("RELEASE", "Git tag"),
    "commit": ("COMMIT", "Git commit"),
}
_COMMENT_WIDTH = 70
_FORMS = {"u1": "B", "i2": "I", "u2": "I", "i4": "J", "u4": "J", "i8": "K", "u8": "K"}
_FORMS |= {"f4": "E", "f8": "D"}


def write_fits(
    path: Path,
    columns: Mapping[str, Any],
    described: Mapping[str, Mapping[str, Any]],
    attrs: Mapping[str, Any],
    name: str = "spectrum",
) -> None:
    """Write one binary table to a new file, in flat memory.

    FITS text is ASCII, so other characters are percent-encoded, as in a URL.

    Parameters
    ----------
    columns
        Arrays of one length, which may be lazy. One of two dimensions has an array in each cell.
    described
        The CF attributes of each column, such as ``units`` and ``long_name``.
    attrs
        What is known of the whole table. The version of starloom is added.
    name
        The name of the extension, and of the dimension that the rows lie along.
    """
    about = Description.of(name, {key: described.get(key, {}) for key in columns}, attrs)
    widths = text_widths(columns, _as_ascii)
    types = {
        key: np.dtype(f"S{widths[key]}") if key in widths else values.dtype
        for key, values in columns.items()
    }
    row = np.dtype([(key, _stored(types[key]), v.shape[1:]) for key, v in columns.items()])
    primary: list[Card] = [("SIMPLE", True), ("BITPIX", 8), ("NAXIS", 0), ("EXTEND", True)]
    table: list[Card] = [("XTENSION", "BINTABLE"), ("BITPIX", 8), ("NAXIS", 2)]
    table += [("NAXIS1", row.itemsize), ("NAXIS2", max(map(len, columns.values())))]
    table += [("PCOUNT", 0), ("GCOUNT", 1), ("TFIELDS", len(columns))]
    for number, (key, values) in enumerate(columns.items(), 1):
        cards = _column_cards(key, types[key], values.shape[1:], about.standard_unit(key)[0])
        table += [(f"{keyword}{number}", value) for keyword, value in cards.items()]
    with path.open("xb") as file:
        file.write(header_of([*primary, (ABOUT.upper(), about.json())]))
        file.write(header_of([*table, ("EXTNAME", name.upper()), *_cards(columns, about)]))
        for piece in in_pieces(columns):
            rows = np.empty(max(map(len, piece.values())), row)
            for key, values in piece.items():
                rows[key] = _encoded(values)
            file.write(rows.view(np.uint8).data)
        file.write(bytes(-file.tell() % BLOCK))


def _as_ascii(text: str) -> str:
    return quote(text, PRINTABLE)


def _stored(dtype: np.dtype) -> np.dtype:
    """A column's type in the file. FITS has no signed bytes, and its booleans are letters."""
    wider = {"b1": "u1", "i1": "i2", "f2": "f4"}
    return np.dtype(wider.get(dtype.str[1:], dtype)).newbyteorder(">")


def _zero(dtype: np.dtype) -> int:
    """FITS's integers of more than a byte are signed, so unsigned ones are stored less this."""
    return 2 ** (8 * dtype.itemsize - 1) if dtype.kind == "u" and dtype.itemsize > 1 else 0


def _column_cards(
    name: str, dtype: np.dtype, cell: tuple[int, ...], unit: str | None
) -> dict[str, str | int]:
    stored = _stored(dtype)
    if dtype.kind == "S":
        form = f"{dtype.itemsize}A"
    else:
        form = "".join(map(str, cell)) + ("L" if dtype.kind == "b" else _FORMS[stored.str[1:]])
    cards = {"TTYPE": _as_ascii(name), "TFORM": form, "TUNIT": unit, "TZERO": _zero(dtype)}
    return {keyword: value for keyword, value in cards.items() if value}


def _encoded(values: Array) -> Array:
    if is_text(values):
        texts = values.tolist()
        plain = {text: _as_ascii(text) for text in set(texts)}
        return np.array([plain[text] for text in texts], "S")
    if values.dtype.kind == "b":
        return np.where(values, ord("T"), ord("F"))
    return values ^ zero if (zero := _zero(values.dtype)) else values


def _cards(names: Iterable[str], about: Description) -> list[Card]:
    cards: list[Card] = [("CREATOR", "starloom")]
    for key, (keyword, meaning) in _KEYWORDS.items():
        if key in about.attrs:
            value = quote(str(about.attrs[key]), PRINTABLE)
            cards.append((keyword, value, meaning if len(value) < 45 else ""))
    comments, meanings = [], {}
    for number, key in enumerate(names, 1):
        _, meanings[key] = about.standard_unit(key)
        if meanings[key]:
            cards.append((f"TCOMM{number}", quote(meanings[key], PRINTABLE)))
        comments += [f"{key} & {mask}: {flag}" for flag, mask in about.flags(key).items()]
    comments += ["In text columns, %XX is a byte of UTF-8, as in a URL.", *_for_astropy(meanings)]
    return [*cards, *(("COMMENT", line) for line in comments)]


def _for_astropy(meanings: Mapping[str, str]) -> Iterator[str]:
    """``Table.read`` ignores TCOMM, and takes descriptions from YAML in the comments."""
    yield "--BEGIN-ASTROPY-SERIALIZED-COLUMNS--"
    yield "meta: {__serialized_columns__: {}}"
    yield "datatype:"
    for name, meaning in meanings.items():
        line = "- " + json.dumps({"name": name, "description": meaning or None})
        while len(line) > _COMMENT_WIDTH:
            yield line[:_COMMENT_WIDTH] + "\\"
            line = line[_COMMENT_WIDTH:]
        yield line
    yield "--END-ASTROPY-SERIALIZED-COLUMNS--"
