"""What changed between two versions."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from starloom.schema import QUANTITIES, Array
from starloom.schema.catalogue import VALID_WITH, VALIDITY
from starloom.statistics import scatter
from starloom.versions.pull import load_table
from starloom.versions.repository import Version


@dataclass(frozen=True)
class Turnover:
    """The names that only the new version has, those of the old alone, and how many both have."""

    came: list[str]
    went: list[str]
    stayed: int


@dataclass(frozen=True)
class Shift:
    """New minus old. The statistics are of the ``valid`` spectra, and NaN without any."""

    changed: int
    valid: int
    """Spectra whose value can be used in both versions."""
    median: float
    scatter: float
    largest: float
    largest_at: str


@dataclass(frozen=True)
class TableChanges:
    """How two catalogues differ."""

    stars: Turnover
    spectra: Turnover
    shifts: dict[str, Shift]
    flags: dict[str, Turnover]
    """The shared spectra that gained or lost each flag or validity, where any did."""
    other_columns: list[str]


@dataclass(frozen=True)
class Changes:
    """Old and new values, as text, of whatever differs."""

    parameters: dict[str, tuple[str, str]]
    inputs: dict[str, tuple[str, str]]
    code: list[str]
    starloom: tuple[str, str]
    products: list[str]
    catalogue: TableChanges


def compare(old: Version, new: Version) -> Changes:
    """Parameters and inputs are those that built the products, as dvc.lock has them."""
    both = (old, new)
    tables = [load_table(version, "catalogue") for version in both]
    products = _differing(old.lock.outputs, new.lock.outputs)
    return Changes(
        parameters=_differing(old.lock.parameters, new.lock.parameters, show=json.dumps),
        inputs=_differing(*(v.lock.inputs(v.code) for v in both)),
        code=list(_differing(*(v.lock.code(v.code) for v in both))),
        starloom=(tables[0].attrs["starloom_version"], tables[1].attrs["starloom_version"]),
        products=[path for path in products if path.startswith("data/products/")],
        catalogue=compare_tables(*tables),
    )


def compare_tables(old: xr.Dataset, new: xr.Dataset) -> TableChanges:
    """Spectra are matched by ``spectrum_id``, whatever the order of the rows."""
    stars, spectra = (_turnover(old[n].values, new[n].values) for n in ("star_id", "spectrum_id"))
    ids, before, after = np.intersect1d(
        old["spectrum_id"].values, new["spectrum_id"].values, return_indices=True
    )
    old, new = old.isel(spectrum=before), new.isel(spectrum=after)

    was, now = ({n: t[n].values for n in VALIDITY} | flag_columns(t) for t in (old, new))
    unset = np.zeros(len(ids), bool)
    flags = {n: _turnover(ids[was.get(n, unset)], ids[now.get(n, unset)]) for n in was | now}
    others = (set(old.data_vars) | set(new.data_vars)) - {*QUANTITIES, *VALIDITY, "flags"}
    return TableChanges(
        stars=stars,
        spectra=spectra,
        shifts={name: _shift(name, old, new) for name in QUANTITIES},
        flags={name: change for name, change in flags.items() if change.came or change.went},
        other_columns=sorted(
            str(n) for n in others if not (n in old and n in new and old[n].equals(new[n]))
        ),
    )


def flag_columns(table: xr.Dataset) -> dict[str, Array]:
    """Each flag as booleans, by the bits that the table itself describes."""
    flags = table["flags"]
    masks = zip(flags.attrs["flag_meanings"].split(), flags.attrs["flag_masks"], strict=True)
    return {name: (flags.values & mask) != 0 for name, mask in masks}


def _differing(
    old: Mapping[str, Any], new: Mapping[str, Any], *, show: Callable[[Any], str] = str
) -> dict[str, tuple[str, str]]:
    def shown(side: Mapping[str, Any], name: str) -> str:
        return show(side[name]) if name in side else "absent"

    return {
        name: (shown(old, name), shown(new, name))
        for name in sorted({*old, *new})
        if name not in old or name not in new or old[name] != new[name]
    }


def _turnover(old: Array, new: Array) -> Turnover:
    was, now = set(old), set(new)
    return Turnover(sorted(now - was), sorted(was - now), len(was & now))


def _shift(name: str, old: xr.Dataset, new: xr.Dataset) -> Shift:
    was, now = old[name].values, new[name].values
    changed = int(np.sum((was != now) & ~(np.isnan(was) & np.isnan(now))))
    usable = old[VALID_WITH[name]].values & new[VALID_WITH[name]].values & np.isfinite(now - was)
    if not usable.any():
        return Shift(changed, 0, np.nan, np.nan, np.nan, "")
    shifts = (now - was)[usable]
    worst = np.argmax(np.abs(shifts))
    where = new["spectrum_id"].values[usable][worst] if shifts[worst] else ""
    return Shift(
        changed, len(shifts), float(np.median(shifts)), float(scatter(shifts)), shifts[worst], where
    )
