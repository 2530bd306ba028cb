"""How the rows of a table are stored and read. This imports neither zarr nor xarray."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from starloom.schema.fits import Columns

if TYPE_CHECKING:
    import xarray as xr

BLOCK = 16_384
"""Rows in a chunk of a column. DVC's time goes by the file, so chunks are few and large."""
PIXEL_BLOCK = 256
"""Spectra in a chunk of pixels."""


def read_rows(dataset: xr.Dataset, names: Iterable[str], rows: slice | None = None) -> Columns:
    """Some rows, or all, of variables that may be lazy, with text as Python strings."""
    variables = dataset.variables
    arrays = {n: (variables[n][rows] if rows else variables[n]).values for n in names}
    return {n: a.astype(object) if a.dtype.kind == "T" else a for n, a in arrays.items()}
