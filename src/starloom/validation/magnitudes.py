"""Reference tables of g, r and i magnitudes, in the systems of Pan-STARRS and APASS."""

from pathlib import Path

import pandas as pd

from starloom.tables import fits
from starloom.tables.files import read_head
from starloom.tables.headings import match_headings, split_heading
from starloom.tables.labels import as_labels
from starloom.tables.reader import parse_table

_SURVEY_NAMES = {"PS1": ("ps1", "panstarrs"), "APASS": ("apass",)}
_OWN_HEADINGS = {"PS1": "{0}meanpsfmag {0}p1", "APASS": "sloan{0} {0}pmag"}
"""Each survey's own spellings, in which {0} stands for the band."""


def read_magnitudes(path: Path) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """A table's labels, and its g, r and i in each system that it has."""
    if read_head(path).startswith(fits.MAGIC):  # other checks' tables can be too large to read
        first = next((hdu.columns for hdu in fits.read_hdus(path) if hdu.is_table), ())
        if not _bands(list(first), path):
            return pd.DataFrame(), {}
    table = parse_table(path)
    systems = {
        system: pd.DataFrame({band: pd.to_numeric(table[h], errors="coerce") for band, h in own})
        for system, own in _bands(list(table.columns), path).items()
    }
    systems = {name: values[(values > -2) & (values < 30)] for name, values in systems.items()}
    return as_labels(table) if systems else table, systems


def _bands(headings: list[str], path: Path) -> dict[str, list[tuple[str, str]]]:
    """Each system's bands and their headings. Plain headings take the file name's system."""
    stem = split_heading(path.name)[0]
    named = [s for s, names in _SURVEY_NAMES.items() if any(name in stem for name in names)]
    patterns = {
        system: _OWN_HEADINGS[system] + "".join(f" {n}{{0}} {{0}}{n} {n}{{0}}mag" for n in names)
        for system, names in _SURVEY_NAMES.items()
    }
    plain = named[0] if len(named) == 1 else "unknown system"
    patterns[plain] = patterns.get(plain, "") + " {0} {0}mag mag{0}"
    found = {
        s: match_headings(headings, {b: p.format(b) for b in "gri"}) for s, p in patterns.items()
    }
    return {s: list(bands.items()) for s, bands in found.items() if "g" in bands and len(bands) > 1}
