"""The catalogue's labels against a reference's (Lazarz et al. 2022, §3.3), and the grid's nodes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from starloom.grid.basis import Basis
from starloom.schema import LABELS, QUANTITIES, Array
from starloom.schema.catalogue import VALID_WITH, VALIDITY, has_flag
from starloom.validation.check import (
    FGK,
    Check,
    Metrics,
    by_teff,
    not_run,
    percent,
    robust_line,
    spread,
    tail,
    valid_errors,
)

KNOWN = "known_labels"
"""The name of the survey's own labels among the references."""
COLUMNS = (
    *("star_id", "flux_calibration", "dereddened", *VALIDITY),
    *(name + suffix for name in QUANTITIES for suffix in ("", "_err_total")),
)
PILE_UP_COLUMNS = ("flags", *LABELS, *(f"{name}_at_edge" for name in LABELS))
NEAR = 0.05
"""A label within this share of a cell is on the node. Its flanks reach three times as far."""
_SIGNIFICANT = 3
"""Standard deviations of the count."""
_NOTABLE = 1.25
"""A smaller excess, however significant, may be the curvature of the true distribution."""


def reference_labels(
    rows: pd.DataFrame, references: Mapping[str, pd.DataFrame], basis: Basis
) -> Check:
    """The offset, scatter and slope of each quantity against each reference, in groups of Teff.

    Each reference has a row for each of the catalogue's ``rows``, with NaN where it gives nothing.
    """
    tables = {name: _comparable(rows, table) for name, table in references.items()}
    tables = {name: table for name, table in tables.items() if table.notna().any(axis=None)}
    if not tables:
        return not_run("neither the survey nor a reference table has labels of a fitted star")
    points = {
        f"reference_{name}": (("reference", "spectrum"), [t[name] for t in tables.values()])
        for name in QUANTITIES
    }
    return Check(
        {name: _compare(rows, table, basis) for name, table in tables.items()},
        xr.Dataset(points, {"reference": list(tables)}),
    )


def _comparable(rows: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """A reference's values, where the catalogue has measured the same thing."""
    names = list(QUANTITIES)
    table = table.reindex(columns=names).where(rows[names].notna())
    shows_dust = (rows["flux_calibration"] == "absolute") & ~rows["dereddened"]
    return table.assign(av=table["av"].where(shows_dust))


def _compare(rows: pd.DataFrame, table: pd.DataFrame, basis: Basis) -> Metrics:
    teff, logg = (table[name].fillna(rows[name]) for name in ("teff", "logg"))
    fgk, hot = teff.between(*FGK), teff > FGK[1]
    inside, outside = _on_the_grid(table[["teff", "logg"]].to_numpy(), basis)
    metrics: Metrics = {}
    for name in table.columns[table.notna().any()]:
        groups = {
            "all": True,
            "valid": rows[VALID_WITH[name]],
            "4000_7000": fgk,
            "above_7000": hot,
            "above_7000_in_grid": hot & inside,
        }
        own = rows[["star_id", name, f"{name}_err_total", VALID_WITH[name]]]
        metrics[name] = {
            group: _agreement(name, own[chosen], table[name][chosen].to_numpy())
            for group, members in groups.items()
            if (chosen := table[name].notna() & members).any()
        }
        misses = (rows[name] - table[name]).where(rows[VALID_WITH[name]]).to_numpy(float)
        metrics[name]["by_teff"] = by_teff(misses, teff.to_numpy(), logg.to_numpy())
    metrics["flagging"] = {
        group: {
            "spectra": members.sum(),
            "valid_percent": percent(rows["valid"][members].sum(), members.sum()),
        }
        for group, members in {"outside_grid": outside, "4000_7000_in_grid": fgk & inside}.items()
    }
    return metrics


def _on_the_grid(places: Array, basis: Basis) -> tuple[Array, Array]:
    """Which pairs of Teff and log g are known to lie inside the grid, and which outside it.

    Its outline is ragged, and is taken at solar abundances.
    """
    low, high = basis.limits
    beyond = ((places < low[:2]) | (places > high[:2])).any(axis=1)
    within = np.isfinite(places).all(axis=1) & ~beyond
    solar = np.tile(np.zeros(2).clip(low[2:], high[2:]), (within.sum(), 1))
    inside = within.copy()
    inside[within] = basis.covers(np.column_stack([places[within], solar]))
    return inside, beyond | within & ~inside


def _agreement(name: str, rows: pd.DataFrame, reference: Array) -> Metrics:
    ours = rows[name].to_numpy()
    metrics = {"spectra": len(rows), "stars": rows["star_id"].nunique()}
    metrics |= spread(ours - reference) | {"slope": robust_line(reference, ours)[0]}
    metrics |= tail(ours - reference, valid_errors(rows, name))
    if name == "teff":
        metrics["scatter_percent"] = spread(100 * np.divide(ours, reference))["scatter"]
    return metrics


def pile_ups(rows: pd.DataFrame, axes: Sequence[Array]) -> Check:
    """On the grid's nodes and edges. Flagged spectra count, as flags remove those on an edge."""
    rows = rows[rows["teff"].notna()]
    if rows.empty:
        return not_run("no spectrum was fitted")
    metrics: Metrics = {}
    for name, axis in zip(LABELS, axes, strict=True):
        at_edge = rows[f"{name}_at_edge"] | (rows[name] <= axis[0]) | (rows[name] >= axis[-1])
        if name == "alpha":
            at_edge |= has_flag(rows["flags"].to_numpy(), "alpha_edge")
        fgk = rows["teff"].between(*FGK)
        metrics[name] = on_nodes(rows[name].to_numpy(), axis) | {
            "on_edges": at_edge.sum(),
            "on_edges_percent": percent(at_edge.sum(), len(rows)),
            "on_edges_percent_4000_7000": percent(at_edge[fgk].sum(), fgk.sum()),
        }
    return Check(metrics)


def on_nodes(values: Array, axis: Array) -> Metrics:
    """The density on the inner nodes over that on their flanks: 1 for any smooth distribution."""
    place = np.interp(values, axis, np.arange(len(axis)))  # in cells
    distance = np.abs(place - place.round())[(place.round() > 0) & (place.round() < len(axis) - 1)]
    near, around = int((distance < NEAR).sum()), int((distance < 3 * NEAR).sum())
    sigma = (near - around / 3) / np.sqrt(2 * around / 9) if around else np.nan
    return {
        "on_nodes": near,
        "node_excess": 2 * near / (around - near) if around > near else np.nan,
        "node_excess_sigma": sigma,
        "piled_up": bool(sigma > _SIGNIFICANT and 2 * near > _NOTABLE * (around - near)),
    }
