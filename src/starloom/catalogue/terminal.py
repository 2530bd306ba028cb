"""A catalogue as a short table to read at the terminal."""

import math
import textwrap
from collections import defaultdict
from itertools import chain

import numpy as np
import xarray as xr

from starloom.schema.catalogue import FLAG_BITS, FLAGS, STAR_FLAGS, VALID_WITH, has_flag
from starloom.spectra.observed import commonest_causes

_HEADINGS = {
    "teff": "Teff (K)",
    "logg": "log g",
    "feh": "[Fe/H]",
    "alpha": "[α/Fe]",
    "av": "A_V",
    "rv": "rv (km/s)",
}
_SIZE_HEADINGS = {
    "mass": "mass (M☉)",
    "radius": "radius (R☉)",
    "distance": "distance (pc)",
    "av_colour": "A_V by colour",
}
_FLAGS = FLAGS | STAR_FLAGS
_WIDTH = 100
_NAMED = 3
"""Of the rows that share a remark."""


def short_table(catalogue: xr.Dataset) -> str:
    """Spectra or stars, rounded to their total errors. Below them, each flag is explained once."""
    key = "spectrum_id" if "spectrum_id" in catalogue else "star_id"
    columns = [[key.removesuffix("_id"), *map(_printable, catalogue[key].values)]]
    for name, heading in _HEADINGS.items():
        columns += _column(catalogue, heading, name, f"{name}_err_total", VALID_WITH[name])
    columns += _column(catalogue, "v sin i (km/s)", "vsini", "vsini_err", "valid")
    notes = ["Errors are total."]
    if any("(" in cell for column in columns[1:] for cell in column[1:]):
        notes.append("A value in brackets is not valid.")
    if any(types := catalogue["spectral_type"].values):
        columns.append(["type", *types])
        notes.append("The type is derived from the labels.")
    raised = [_flags_to_show(int(flags)) for flags in catalogue["flags"].values]
    if any(raised):
        columns.append(["flags", *map(" ".join, raised)])
    remarks = _remarks(catalogue, columns[0][1:], raised)
    return "\n".join([*_aligned(columns), " ".join(notes), *remarks, *_ages(catalogue, columns[0])])


def _ages(catalogue: xr.Dataset, names: list[str]) -> list[str]:
    """The lines of a second table, if a magnitude, a colour or a parallax asked for one."""
    given = ("parallax", "v_mag", "g_mag", "b_v", "bp_rp")
    if not any(np.isfinite(catalogue[f"known_{name}"].values).any() for name in given):
        return []
    ages = (catalogue[name].values for name in ("age", "age_low", "age_high", "age_valid"))
    columns = [names, ["age (Gyr)", *map(age_text, *ages)]]
    for name, heading in _SIZE_HEADINGS.items():
        columns += _column(catalogue, heading, name, f"{name}_err", "valid")
    note = "An age has its 68% interval, and is in brackets if that is mostly the prior's."
    return ["", *_aligned(columns), note]


def age_text(age: float, low: float, high: float, valid: bool) -> str:
    """Such as "4.6, 3.1–6.2", and in brackets if it is not valid."""
    places = 1 if age >= 1 else 2 if age >= 0.1 else 3
    text = f"{age:.{places}f}, {low:.{places}f}–{high:.{places}f}"
    return "-" if math.isnan(age) else text if valid else f"({text})"


def _aligned(columns: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in columns]
    rows = zip(*columns, strict=True)
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows]


def unreadable_files(catalogue: xr.Dataset) -> list[str]:
    """Lines that give the commonest reasons why spectra could not be read."""
    rows = has_flag(catalogue["flags"].values, "unreadable")
    failures = zip(catalogue["source"].values[rows], catalogue["reason"].values[rows], strict=True)
    lines = [f"  {_printable(line)}" for line in commonest_causes(failures)]
    return ["Unreadable:", *lines] if lines else []


def with_error(value: float, error: float) -> str:
    """Such as "5770 ± 60". The error keeps one digit, or two if they are under 30."""
    if not (math.isfinite(error) and error > 0):
        return f"{value:.4g}"
    places = -math.floor(math.log10(error / 3))
    return " ± ".join(f"{round(x, places) + 0.0:.{max(places, 0)}f}" for x in (value, error))


def _column(table: xr.Dataset, heading: str, value: str, *others: str) -> list[list[str]]:
    """The column of a value, by its error and its validity; or none, if no row has one."""
    if value not in table or not np.isfinite(table[value].values).any():
        return []
    return [[heading, *map(_cell, *(table[name].values for name in (value, *others)))]]


def _cell(value: float, error: float, valid: bool) -> str:
    if not math.isfinite(value):
        return "-"
    return with_error(value, error) if valid else f"({with_error(value, error)})"


def _flags_to_show(flags: int) -> list[str]:
    """Beside what makes the whole row invalid, the lesser flags would only distract."""
    raised = [name for name in _FLAGS if flags & FLAG_BITS[name]]
    return [name for name in raised if _FLAGS[name].is_fatal] or raised


def _remarks(catalogue: xr.Dataset, names: list[str], raised: list[list[str]]) -> list[str]:
    """The meaning of each flag that is shown, then each reason or note that says more."""
    remarks = [f"{name}: {_FLAGS[name].meaning}." for name in dict.fromkeys(chain(*raised))]
    rows_of = defaultdict(list)
    texts = (np.asarray(catalogue.get(column, [""] * len(names))) for column in ("reason", "note"))
    for name, flags, reason, note in zip(names, raised, *texts, strict=True):
        is_told = any(_FLAGS[flag].meaning[1:] in reason for flag in flags)
        for text in filter(None, ("" if is_told else reason, note)):
            rows_of[_printable(text)].append(name)
    for text, rows in rows_of.items():
        more = f" and {len(rows) - _NAMED:,} more" * (len(rows) > _NAMED)
        who = "Every row" if len(rows) == len(names) > 1 else ", ".join(rows[:_NAMED]) + more
        remarks.append(f"{who}: {text}")
    return [
        textwrap.fill(r, _WIDTH, initial_indent="  ", subsequent_indent="    ") for r in remarks
    ]


def _printable(text: str) -> str:
    """A file's name or header must not send escape codes to the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
