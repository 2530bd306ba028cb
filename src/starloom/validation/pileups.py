"""Pile-ups of fitted labels on the grid's nodes and edges."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from starloom.schema import LABELS, Array
from starloom.schema.catalogue import has_flag
from starloom.validation.check import FGK, Check, Metrics, not_run, percent

COLUMNS = ("flags", *LABELS, *(f"{name}_at_edge" for name in LABELS))
NEAR = 0.05
"""A label within this share of a cell is on the node. Its flanks reach three times as far."""
_SIGNIFICANT = 3
"""Standard deviations of the count."""
_NOTABLE = 1.25
"""A smaller excess, however significant, may be the curvature of the true distribution."""


def pile_ups(rows: pd.DataFrame, axes: Sequence[Array]) -> Check:
    """Over every fitted spectrum, since the flags themselves remove those on an edge."""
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


def node_offsets(values: Array, axis: Array) -> Array:
    """Distances, in cells, from the nearest node, of the values whose nearest is no edge."""
    place = np.interp(values, axis, np.arange(len(axis)))
    nearest = place.round()
    return (place - nearest)[(nearest > 0) & (nearest < len(axis) - 1)]


def on_nodes(values: Array, axis: Array) -> Metrics:
    """The density on the inner nodes over that on their flanks: 1 for any smooth distribution."""
    distance = np.abs(node_offsets(values, axis))
    near, around = int((distance < NEAR).sum()), int((distance < 3 * NEAR).sum())
    sigma = (near - around / 3) / np.sqrt(2 * around / 9) if around else np.nan
    return {
        "on_nodes": near,
        "node_excess": 2 * near / (around - near) if around > near else np.nan,
        "node_excess_sigma": sigma,
        "piled_up": bool(sigma > _SIGNIFICANT and 2 * near > _NOTABLE * (around - near)),
    }
