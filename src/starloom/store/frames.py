"""A few columns of a large table, as a DataFrame."""

from collections.abc import Iterable

import pandas as pd
import xarray as xr

from starloom.schema import Array
from starloom.store.rows import BLOCK, read_rows


def frame_of(table: xr.Dataset, names: Iterable[str], rows: Array | None = None) -> pd.DataFrame:
    """Some columns of a dataset. Of a lazy one, as ``open_store`` gives, no others are read.

    Parameters
    ----------
    table
        Its columns lie along "spectrum".
    names
        The columns to read.
    rows
        (row,): the numbers of the rows to read, which become the index. By default, all.
    """

    def column(name: str) -> pd.Series:
        whole = table[[name]] if rows is None else table[[name]].isel(spectrum=rows)
        # Text takes several times as much memory until pandas has packed it, so it comes in parts.
        starts = range(0, max(whole.sizes["spectrum"], 1), 4 * BLOCK)
        parts = (read_rows(whole, [name], slice(i, i + 4 * BLOCK))[name] for i in starts)
        return pd.concat(map(pd.Series, parts), ignore_index=True)

    frame = pd.DataFrame({name: column(name) for name in names}, copy=False)
    return frame if rows is None else frame.set_axis(rows)
