"""A FITS table with units and descriptions. It imports neither xarray nor astropy.table."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from astropy.io import fits

from starloom.schema import Array
from starloom.tables.description import ABOUT, PRINTABLE, Description, in_pieces, text_widths

_KEYWORDS = {
    "starloom_version": ("VERSION", "Version of starloom"),
    "grid": ("GRID", "Model grid"),
    "calibrators": ("CALIBS", "Calibrating libraries"),
    "release": ("RELEASE", "Git tag"),
    "commit": ("COMMIT", "Git commit"),
}
_COMMENT_WIDTH = 70
_BLOCK = 2880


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
    primary = fits.PrimaryHDU()
    primary.header[ABOUT] = about.json()
    with path.open("xb") as file:
        file.write(primary.header.tostring().encode())
        for index, piece in enumerate(in_pieces(columns)):
            header, rows = _encoded(piece, widths, about)
            if not index:
                header["NAXIS2"] = max(map(len, columns.values()))
                header.extend(_cards(columns, about), end=True)
                file.write(header.tostring().encode())
            file.write(rows)
        file.write(bytes(-file.tell() % _BLOCK))


def _as_ascii(text: str) -> str:
    return quote(text, PRINTABLE)


def _encoded(
    piece: Mapping[str, Array], widths: Mapping[str, int], about: Description
) -> tuple[fits.Header, memoryview]:
    """The header and the rows that astropy writes for a piece of the table."""
    cells = dict(piece)
    for key, width in widths.items():
        texts = piece[key].tolist()
        plain = {text: _as_ascii(text) for text in set(texts)}
        cells[key] = np.array([plain[text] for text in texts], f"S{width}")
    types = [(key, values.dtype, values.shape[1:]) for key, values in cells.items()]
    hdu = fits.BinTableHDU()  # Given its data here, it would import astropy.table.
    hdu.data = fits.FITS_rec.from_columns(np.rec.fromarrays(list(cells.values()), types))
    hdu.name = about.dimension
    for key in cells:
        hdu.columns[key].unit = about.standard_unit(key)[0]
    fits.HDUList([fits.PrimaryHDU(), hdu]).writeto(content := io.BytesIO())
    size = hdu.header["NAXIS1"] * hdu.header["NAXIS2"]
    end = len(content.getbuffer()) - (-size % _BLOCK)
    return hdu.header, content.getbuffer()[end - size : end]


def _cards(names: Iterable[str], about: Description) -> list[tuple[str, ...]]:
    cards: list[tuple[str, ...]] = [("CREATOR", "starloom")]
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
