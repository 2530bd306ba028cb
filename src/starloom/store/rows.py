"""The rows of a table: their chunks, reading some of them, and holding them in scratch files."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from starloom.schema import Array
from starloom.schema.fits import Columns

BLOCK = 16_384
"""Rows in a chunk of a column. DVC's time goes by the file, so chunks are few and large."""
PIXEL_BLOCK = 256
"""Spectra in a chunk of pixels."""
LONGEST_HEADER = 10**6
"""Bytes. NumPy's own limit for a file of records leaves room for only about 300 columns."""


def read_rows(dataset: xr.Dataset, names: Iterable[str], rows: slice | None = None) -> Columns:
    """Some rows, or all, of variables that may be lazy, with text as Python strings."""
    variables = {name: dataset.variables[name] for name in names}
    is_part = rows and (rows.start or rows.stop < dataset.sizes["spectrum"])
    arrays = {n: (v[rows] if is_part else v).values for n, v in variables.items()}
    return {n: a.astype(object) if a.dtype.kind == "T" else a for n, a in arrays.items()}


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


def as_records(columns: Columns) -> Array:
    """Columns of any shape as one array, which NumPy saves without pickling."""
    plain = {n: v.astype(str) if v.dtype == object else v for n, v in columns.items()}
    fields = [(name, values.dtype, values.shape[1:]) for name, values in plain.items()]
    return np.asarray(np.rec.fromarrays(list(plain.values()), np.dtype(fields)))


def as_columns(records: Array) -> Columns:
    """The reverse of ``as_records``."""
    fields = ((name, records[name]) for name in records.dtype.names or ())
    return {n: np.array(v, object if v.dtype.kind == "U" else v.dtype) for n, v in fields}


@dataclass(frozen=True)
class Spooled:
    """Rows that one task leaves in a scratch file for another. It is sliced as they would be."""

    path: Path
    rows: range

    @classmethod
    def of(cls, columns: Columns, scratch: Path) -> Self:
        """Write the columns to a new file in that folder."""
        np.save(path := scratch / f"{uuid.uuid4().hex}.npy", records := as_records(columns))
        return cls(path, range(len(records)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, rows=self.rows[rows])

    def read(self) -> Columns:
        """These rows alone."""
        records = np.load(self.path, mmap_mode="r", max_header_size=LONGEST_HEADER)
        return as_columns(records[self.rows.start : self.rows.stop])
