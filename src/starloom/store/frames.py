"""A few columns of a large table, as a DataFrame."""

from collections.abc import Iterable

import pandas as pd
import xarray as xr

from starloom.schema import Array


def frame_of(table: xr.Dataset, names: Iterable[str], rows: Array | None = None) -> pd.DataFrame:
    """Some columns of a dataset. Of a lazy one, as ``open_store`` gives, no others are read.

    Parameters
    ----------
    table
        Its columns lie along one dimension.
    names
        The columns to read.
    rows
        (row,): the numbers of the rows to read, which become the index. By default, all.
    """

    def column(name: str) -> pd.Series:
        values = table.variables[name][slice(None) if rows is None else rows].values
        return pd.Series(values.astype(object) if values.dtype.kind == "T" else values, rows)

    return pd.DataFrame({name: column(name) for name in names}, copy=False)
