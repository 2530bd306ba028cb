"""Tables of results as files, in the format that a suffix names, and back."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import xarray as xr

from starloom import __version__
from starloom.errors import StarloomError
from starloom.store.atomic import TABLE_SUFFIXES, replacing
from starloom.store.verified import open_store, write_store
from starloom.tables.files import naming
from starloom.tables.formats import FORMATS, About

MAX_VALUES = {".csv": 10**7, ".ecsv": 10**7, ".parquet": 10**7, ".fits": 5 * 10**7, ".vot": 10**6}
"""Spectra times pixels, or filters, in a table."""
_CELLS_A_BLOCK = 2**21


def check_size(path: Path, values: int, limits: Mapping[str, int] = MAX_VALUES) -> None:
    """Refuse a table of spectra that is too large for its format. Call this before long work."""
    if values > (limit := limits.get(path.suffix.lower(), values)):
        raise StarloomError(f"{path} would pass the limit of {limit:,} values. Write .zarr.")


def write_table(
    table: xr.Dataset | Iterable[xr.Dataset],
    path: Path | str,
    overwrite: bool = False,
    *,
    kind: str = "catalogue",
    chunks: Mapping[str, int] | None = None,
) -> None:
    """Write a dataset in the format that the path's suffix names, whole or not at all.

    All formats but CSV keep units, descriptions, flag meanings and the dataset's attributes.

    Parameters
    ----------
    table
        A dataset, or pieces of one that follow each other. Its variables are the columns, along
        one dimension. In FITS they may have a second, and a cell then holds an array. Zarr takes
        any shapes, and pieces along "spectrum". A lazy dataset is read a few rows at a time.
        CSV, ECSV and Zarr hold one piece at a time, and the other formats all.
    kind, chunks
        For a Zarr store: the product that it records, and the chunks of the named dimensions.
    """
    path = Path(path)
    pieces = iter([table] if isinstance(table, xr.Dataset) else table)
    with replacing(path, overwrite) as draft:
        if path.suffix.lower() == ".zarr":
            write_store(pieces, draft, kind, chunks=chunks)
        else:
            first = next(pieces)
            write, _ = FORMATS[path.suffix.lower()]
            write(draft, _blocks(chain([first], pieces)), _about(first))


def read_product_table(path: Path | str) -> xr.Dataset:
    """A catalogue that ``write_table`` wrote, in memory."""
    path = Path(path)
    if path.suffix.lower() == ".zarr":
        return open_store(path, "catalogue").load()
    if path.suffix.lower() not in FORMATS:
        raise StarloomError(f"{path}: the name must end in one of {' '.join(TABLE_SUFFIXES)}")
    _, read = FORMATS[path.suffix.lower()]
    with naming(path):
        columns, about = read(path)
    dimension, described = about.get("dimension", "spectrum"), about.get("columns", {})
    variables = {name: (dimension, values, described.get(name)) for name, values in columns.items()}
    return xr.Dataset(variables, attrs=about.get("attrs"))


def _about(table: xr.Dataset) -> About:
    """In plain types, and with the version of starloom unless the table names one."""
    kept = {key: value for key, value in table.attrs.items() if key != "store_sha256"}
    about = {
        "dimension": _dimension(table),
        "columns": {name: variable.attrs for name, variable in table.variables.items()},
        "attrs": {"starloom_version": __version__} | kept,
    }
    return dict(json.loads(json.dumps(about, default=lambda array: array.tolist(), sort_keys=True)))


def _dimension(table: xr.Dataset) -> str:
    (dimension,) = {variable.dims[0] for variable in table.variables.values()}
    return str(dimension)


def _blocks(pieces: Iterable[xr.Dataset]) -> Iterator[xr.Dataset]:
    """A piece with no rows gives one empty block."""
    for piece in pieces:
        count = max(piece.sizes[dimension := _dimension(piece)], 1)
        cells = sum(variable.size for variable in piece.variables.values())
        step = max(_CELLS_A_BLOCK * count // max(cells, 1), 1)
        for start in range(0, count, step):
            yield piece.isel({dimension: slice(start, start + step)})
