"""The table of stars that ``starloom predict`` reads."""

import re
from collections.abc import Collection
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.spectral.photometry import SOLAR_LUMINOSITY
from starloom.tables.files import naming
from starloom.tables.headings import NAMES, match_headings, split_heading
from starloom.tables.labels import as_labels, label_headings
from starloom.tables.reader import parse_table
from starloom.tables.table import as_numbers

_SUN = "lsun lsol lsolar lo l solar sollum sun"
_LUMINOSITIES = product(("luminosity", "lum", "lbol", "lstar", "l"), ("", *_SUN.split()))
_QUANTITIES = {"teff": "teff te t teffk", "luminosity": " ".join(map("".join, _LUMINOSITIES))}
_UNITS = {
    "teff": {"": 1.0, "k": 1.0},
    "luminosity": dict.fromkeys(("", "llsun", "ll", "llo", *_SUN.split()), 1.0)
    | dict.fromkeys(("ergs", "ergs1", "cgs"), 1 / SOLAR_LUMINOSITY)
    | {"w": 1e7 / SOLAR_LUMINOSITY},
}
"""Each unit's letters and digits, and its size in kelvin or in solar luminosities."""
_LOGARITHM = re.compile(r"log(?:10)?|lg|dex")
_LATITUDE = {"b": "b glat galb bgal lat latitude galacticlatitude bii"}
_LONGITUDE = {"l": "glon gall lgal lon longitude galacticlongitude lii"}
_SI_GRAVITY = re.compile(r"(?<![a-z])(m ?/? ?s|si\b)")
_AGREEMENT = 0.03
"""Two columns that give one quantity may differ by this share, from rounding."""


def read_stars(
    path: Path, labels: tuple[str, ...], given: Collection[str]
) -> tuple[dict[str, Array], dict[str, Array], list[str]]:
    """A table's keywords for ``predict``, the columns that name its stars, and its other headings.

    The model needs the ``labels``. Options have ``given`` some keywords, which the table may not.
    """
    with naming(path):
        table = parse_table(path)
        wanted = (*NAMES, *labels, "alpha", "av")
        roles = {k: h for k, h in label_headings(table.columns).items() if k in wanted}
        if "teff" in roles and _LOGARITHM.search(_unit(table, roles["teff"]).lower()):
            del roles["teff"]
        if "logg" in roles and _SI_GRAVITY.search(_unit(table, roles["logg"]).lower()):
            raise StarloomError(f"the column {roles['logg']!r} must be log g in cm/s²")
        found, unused = as_labels(table, roles), []
        columns = {name: found[name].to_numpy() for name in roles if name not in NAMES}
        for heading in table.columns.drop(list({*roles.values()})):
            if not (read := _teff_or_luminosity(table, heading)):
                unused.append(heading)
            elif not np.allclose(columns.setdefault(*read), read[1], _AGREEMENT, 0, equal_nan=True):
                raise StarloomError(
                    f"the column {heading!r} and another give different {read[0]}: keep one"
                )
        if twice := ", ".join(sorted(columns.keys() & given)):
            raise StarloomError(f"it has {twice}, which an option gives too: leave out the option")
        have = {*columns, *given} | ({"abs_g"} if "luminosity" in {*columns, *given} else set())
        if not have.issuperset(labels) or not columns or table.empty:
            raise StarloomError(
                f"it needs rows of {', '.join(labels)}, and has the columns {', '.join(table)}"
            )
    return columns, {name: found[name].to_numpy(object) for name in NAMES if name in roles}, unused


def _unit(table: pd.DataFrame, heading: str) -> str:
    return str(table.attrs["units"].get(heading, ""))


def _teff_or_luminosity(table: pd.DataFrame, heading: str) -> tuple[str, Array] | None:
    """A luminosity in solar units, or a Teff in K from its logarithm, if the column is either."""
    name, unit = split_heading(heading)[0], _unit(table, heading)
    prefix = _LOGARITHM.match(name)
    name = name[prefix.end() :] if prefix else name
    # In VizieR's tables, a unit in square brackets stands for its logarithm.
    logarithmic = bool(prefix or _LOGARITHM.search(unit.lower()) or unit.startswith("["))
    role = next(iter(match_headings([name], _QUANTITIES)), None)
    if role is None or (role == "teff" and not logarithmic):
        return None
    if name == "l" and not logarithmic and _is_longitude(table, heading, unit):
        return None
    size = _UNITS[role].get("".join(filter(str.isalnum, _LOGARITHM.sub("", unit.lower()))))
    if size is None:
        if name == "t":  # an age
            return None
        units = "K" if role == "teff" else "solar units, erg/s or W"
        raise StarloomError(f"the column {heading!r} is in {unit!r}; give it in {units}")
    values = as_numbers(table[heading].to_numpy(), heading, table.attrs.get("mark")).astype(float)
    if name == "t" and (values > 5.7).any():  # an age in years, since no star is so hot
        return None
    return role, size * (10 ** values.clip(max=99) if logarithmic else values)


def _is_longitude(table: pd.DataFrame, heading: str, unit: str) -> bool:
    """Whether a column headed l or L is the galactic longitude; an error if nothing tells."""
    if unit:
        return unit.lower().startswith(("deg", "rad", "°"))
    others = table.columns.drop(heading)
    latitude = bool(match_headings(others, _LATITUDE))
    longitude = "l" in others or bool(match_headings(others, _LONGITUDE))
    if heading == "L" and (longitude or not latitude):
        return False
    if heading == "l" and (latitude or "L" in others):
        return True
    raise StarloomError(
        f"the column {heading!r} could be the luminosity or the galactic longitude; "
        "name it luminosity or glon"
    )
