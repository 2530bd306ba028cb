"""What changed between two versions, and how a terminal shows it."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from starloom.schema import QUANTITIES, Array
from starloom.schema.catalogue import VALID_WITH, VALIDITY, flag_masks
from starloom.statistics import scatter
from starloom.versions.pull import load_table
from starloom.versions.repository import Version

_LISTED = 10


def describe_changes(old: Version, new: Version, *, every_name: bool = False) -> str:
    """A section for each kind of change. A list names the first ten, or ``every_name``.

    Parameters and inputs are those that built the products, as dvc.lock has them.
    """
    tables, most = [load_table(v, "catalogue") for v in (old, new)], None if every_name else _LISTED
    was, now = (table.attrs["starloom_version"] for table in tables)
    code = list(_differing(old.code, new.code))
    outputs = _differing(old.lock.outputs, new.lock.outputs)
    sections = {
        "Parameters": _differing(old.lock.parameters, new.lock.parameters, json.dumps).values(),
        "Inputs": _differing(old.inputs, new.inputs).values(),
        "Code": [f"starloom {was} -> {now}"] * (was != now) + [_names(code, most)] * bool(code),
        "Products": [path for path in outputs if path.startswith("data/products/")],
    } | compare_tables(tables[0], tables[1], most)
    return "\n".join(
        "\n  ".join([f"{title}:", *lines]) if lines else f"{title}: no change"
        for title, lines in sections.items()
    )


def compare_tables(
    old: xr.Dataset, new: xr.Dataset, most: int | None = None
) -> dict[str, list[str]]:
    """The lines of each section on two catalogues. A list has at ``most`` so many names.

    Spectra are matched whatever the order of the rows, and stars by name or by their spectra.
    """

    def counted(groups: Mapping[str, set[str]]) -> list[str]:
        return [f"{len(g):,} {verb}: {_names(sorted(g), most)}" for verb, g in groups.items() if g]

    links, sections = _links(old, new), {}
    pairs = links[links["is_same"]]
    for title, column, linked in (("Stars", "star_id", links), ("Spectra", "spectrum_id", pairs)):
        was, now = old[column].values, new[column].values
        # A name whose rows are linked to others has not come or gone, but changed.
        before, after = was[linked["old"]], now[linked["new"]]
        came, went = set(now) - set(was) - set(after), set(was) - set(now) - set(before)
        renamed = {f"{a} -> {b}" for a, b in zip(before, after, strict=True) if a != b}
        lines = counted({"came": came, "went": went, "renamed": renamed})
        sections[f"{title} ({len(set(now) - came):,} in both)"] = lines

    old, new = old.isel(spectrum=pairs["old"].values), new.isel(spectrum=pairs["new"].values)
    sections |= {"Labels": _shifts(old, new), "Flags": []}
    ids, unset = new["spectrum_id"].values, np.zeros(len(pairs), bool)
    had, has = ({n: t[n].values for n in VALIDITY if n in t} | flag_columns(t) for t in (old, new))
    for flag in had | has:
        before, after = had.get(flag, unset), has.get(flag, unset)
        moves = {"gained it": set(ids[after & ~before]), "lost it": set(ids[before & ~after])}
        sections["Flags"] += [f"{flag}: {line}" for line in counted(moves)]
    others = sorted(map(str, {*old, *new} - {*QUANTITIES, *VALIDITY, "flags"}))
    differ = [n for n in others if not (n in old and n in new and old[n].equals(new[n]))]
    return sections | {"Other columns": [", ".join(differ)] if differ else []}


def _links(old: xr.Dataset, new: xr.Dataset) -> pd.DataFrame:
    """The ``old`` and ``new`` rows that hold the same data; ``is_same`` if neither holds more.

    They have one id, or else they come from a file that is a single row on either side: a version
    of starloom may name a file's spectrum in another way, or join its arms.
    """
    sides = []
    for side, table in (("old", old), ("new", new)):
        ids = table["spectrum_id"]
        rows = pd.DataFrame({"id": ids.values, "file": table.get("source", ids).values})
        sides.append(rows.assign(alone=~rows["file"].duplicated(keep=False), **{side: rows.index}))
    was, now = sides
    by_id = was.merge(now, on="id").assign(is_same=True)
    was, now = was.drop(by_id["old"]), now.drop(by_id["new"])
    whole = pd.concat([was["file"][was["alone"]], now["file"][now["alone"]]])
    by_file = was[was["file"].isin(whole)].merge(now, on="file", suffixes=("_old", "_new"))
    by_file["is_same"] = by_file["alone_old"] & by_file["alone_new"]
    return pd.concat([rows[["old", "new", "is_same"]] for rows in (by_id, by_file)])


def flag_columns(table: xr.Dataset) -> dict[str, Array]:
    """Each flag as booleans, by the bits that the table itself describes."""
    masks = flag_masks(table["flags"].attrs)
    return {name: (table["flags"].values & mask) != 0 for name, mask in masks.items()}


def _differing(
    old: Mapping[str, Any], new: Mapping[str, Any], show: Callable[[Any], str] = str
) -> dict[str, str]:
    """For each name whose value has changed, a line with the old and the new."""
    was, now = ({name: show(value) for name, value in side.items()} for side in (old, new))
    return {
        name: f"{name}: {was.get(name, 'absent')} -> {now.get(name, 'absent')}"
        for name in sorted({*old, *new})
        if name not in old or name not in new or old[name] != new[name]
    }


def _names(names: list[str], most: int | None) -> str:
    more = len(names) - len(shown := names[:most])
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def _shifts(old: xr.Dataset, new: xr.Dataset) -> list[str]:
    """A table of new − old in each quantity, for the same rows; or nothing, if none has changed."""
    row, has_changed = "{:<12}{:>9}{:>9}{:>11}{:>11}{:>11}  {}".format, False
    lines = [
        "new - old; median, scatter and largest are of the spectra valid in both",
        row("", "changed", "valid", "median", "scatter", "largest", "at"),
    ]
    for name in (name for name in QUANTITIES if name in old and name in new):
        was, now = old[name].values, new[name].values
        changed = np.sum((was != now) & ~(np.isnan(was) & np.isnan(now)))
        valid = old[VALID_WITH[name]].values & new[VALID_WITH[name]].values & np.isfinite(now - was)
        shifts, figures = (now - was)[valid], ["-", "-", "-", ""]
        if valid.any():
            largest = shifts[worst := np.argmax(np.abs(shifts))]
            at = new["spectrum_id"].values[valid][worst] if largest else ""
            figures = [f"{np.median(shifts):+.4g}", f"{scatter(shifts):.4g}", f"{largest:+.4g}", at]
        label = f"{name} [{QUANTITIES[name].unit}]"
        lines.append(row(label, f"{changed:,}", f"{valid.sum():,}", *figures))
        has_changed |= changed > 0
    return [line.rstrip() for line in lines] if has_changed else []
