"""Tables of results as CSV, ECSV, FITS, Parquet, VOTable or Zarr, and back."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import numpy as np

from starloom.errors import StarloomError
from starloom.schema.catalogue import CATALOGUE
from starloom.schema.fits import Columns
from starloom.schema.stars import STARS
from starloom.store.atomic import TABLE_SUFFIXES, replacing
from starloom.tables.description import (
    ABOUT,
    Description,
    columns_of,
    in_pieces,
    is_text,
    text_widths,
    to_json,
    variables_of,
)
from starloom.tables.files import naming

if TYPE_CHECKING:
    import xarray as xr

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
"""What a spreadsheet would run. An apostrophe before it keeps it text."""
_TEXT = [name for name, variable in (CATALOGUE | STARS).items() if variable.dtype == "object"]


def write_table(
    dataset: xr.Dataset, path: Path | str, overwrite: bool = False, *, kind: str = "catalogue"
) -> None:
    """Write 1-D variables along one dimension, in the format that the path's suffix names.

    All formats but CSV keep units, descriptions, flag meanings and the dataset's attributes. In
    FITS a cell may hold an array. ``kind`` is recorded in a Zarr store. A lazy dataset goes to
    FITS and Parquet in flat memory.
    """
    path = Path(path)
    with replacing(path, overwrite) as draft:
        if path.suffix.lower() == ".zarr":
            from starloom.store.verified import write_store

            write_store(dataset, draft, kind)
            return
        about, lazy = Description.of_dataset(dataset), variables_of(dataset)
        match path.suffix.lower():
            case ".csv":
                _write_csv(draft, columns_of(dataset))
            case ".parquet":
                _write_parquet(draft, lazy, about)
            case ".ecsv":
                _write_ecsv(draft, columns_of(dataset), about)
            case ".fits":
                from starloom.tables.fits_writer import write_fits

                write_fits(draft, lazy, about.columns, about.attrs, about.dimension)
            case ".vot":
                from starloom.tables.votable import write_votable

                write_votable(draft, columns_of(dataset), about)


def read_product_table(path: Path | str) -> xr.Dataset:
    """A catalogue that ``write_table`` wrote, in memory."""
    import xarray as xr

    path = Path(path)
    if path.suffix.lower() == ".zarr":
        from starloom.store.verified import open_store

        return open_store(path, "catalogue").load()
    readers = {
        ".csv": _read_csv,
        ".parquet": _read_parquet,
        ".ecsv": _read_ecsv,
        ".fits": _read_fits,
        ".vot": _read_votable,
    }
    if path.suffix.lower() not in readers:
        raise StarloomError(f"{path}: the name must end in one of {' '.join(TABLE_SUFFIXES)}")
    with naming(path):
        columns, about = readers[path.suffix.lower()](path)
    variables = {}
    for name, values in columns.items():
        own = dict(about.columns.get(name, {}))
        if "flag_masks" in own:
            own["flag_masks"] = np.array(own["flag_masks"], values.dtype)
        variables[name] = (
            about.dimension,
            values.astype(object) if is_text(values) else values,
            own,
        )
    return xr.Dataset(variables, attrs=about.attrs)


def _write_csv(path: Path, columns: Columns) -> None:
    import pandas as pd

    safe = {
        name: [f"'{v}" if _FORMULA.match(v) else v for v in values] if is_text(values) else values
        for name, values in columns.items()
    }
    pd.DataFrame(safe).to_csv(path, index=False, na_rep="NaN", lineterminator="\n")


def _read_csv(path: Path) -> tuple[Columns, Description]:
    import pandas as pd

    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(_TEXT, str),
        keep_default_na=False,
        na_values={name: ["NaN", ""] for name in pd.read_csv(path, nrows=0) if name not in _TEXT},
        low_memory=False,
    )
    columns = {str(name): table[name].to_numpy() for name in table}
    for name, values in columns.items():
        if is_text(values):
            plain = [v.removeprefix("'") if _FORMULA.match(v) else v for v in map(str, values)]
            columns[name] = np.array(plain, object)
    return columns, Description()


def _write_parquet(path: Path, columns: Mapping[str, xr.Variable], about: Description) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    fields, for_astropy, widths = [], [], text_widths(columns)
    for name, values in columns.items():
        attrs = about.columns[name]
        kind = pa.string() if name in widths else pa.from_numpy_dtype(values.dtype)
        texts = {k: v if isinstance(v, str) else to_json(v) for k, v in attrs.items()}
        fields.append(pa.field(name, kind, metadata=texts))
        known = {"name": name, "unit": attrs.get("units"), "description": attrs.get("long_name")}
        for_astropy.append({key: value for key, value in known.items() if value})
    metadata = {ABOUT: about.json()} | {f"table::len::{n}": str(w) for n, w in widths.items()}
    # Table.read takes units and descriptions from this YAML, of which JSON is a dialect.
    metadata["table_meta_yaml"] = to_json({"datatype": for_astropy, "meta": about.attrs})
    schema = pa.schema(fields, metadata=metadata)
    # Measured values hardly repeat, so a dictionary of them would only cost time.
    with parquet.ParquetWriter(path, schema, use_dictionary=list(widths)) as writer:
        for piece in in_pieces(columns):
            cells = {n: v.astype(object) if n in widths else v for n, v in piece.items()}
            writer.write_table(pa.Table.from_pydict(cells, schema))


def _read_parquet(path: Path) -> tuple[Columns, Description]:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        table = file.read()
    about = Description(**json.loads((table.schema.metadata or {}).get(ABOUT.encode(), "{}")))
    return {name: table[name].to_numpy().copy() for name in table.column_names}, about


def _write_ecsv(path: Path, columns: Columns, about: Description) -> None:
    from astropy.table import Column, Table

    table = Table(meta={"dimension": about.dimension} | about.attrs)
    for name, values in columns.items():
        attrs = dict(about.columns[name])
        unit, meaning = attrs.pop("units", None), attrs.pop("long_name", None)
        cells = np.array(values.tolist(), str) if is_text(values) else values
        table[name] = Column(cells, unit=unit, description=meaning, meta=attrs)
    table.write(path, format="ascii.ecsv")


def _read_ecsv(path: Path) -> tuple[Columns, Description]:
    from astropy.table import Table

    table = Table.read(path, format="ascii.ecsv")
    columns, described = {}, {}
    for name, column in table.columns.items():
        columns[name] = np.asarray(
            column.filled("") if hasattr(column, "mask") and is_text(column) else column
        )
        attrs = {"long_name": column.description, "units": str(column.unit or "")}
        described[name] = {key: value for key, value in attrs.items() if value} | dict(column.meta)
    dimension = table.meta.pop("dimension", "spectrum")
    return columns, Description(dimension, described, dict(table.meta))


def _read_fits(path: Path) -> tuple[Columns, Description]:
    from astropy.io import fits

    with fits.open(path, memmap=False) as hdus:
        rows = next((hdu.data for hdu in hdus if isinstance(hdu, fits.BinTableHDU)), None)
        if rows is None:
            raise StarloomError(f"{path}: the file holds no FITS table")
        columns = {name: np.asarray(rows[name]) for name in rows.names}
        about = Description(**json.loads(hdus[0].header.get(ABOUT, "{}")))
    for name, values in columns.items():
        if is_text(values):
            columns[name] = np.array([unquote(value).rstrip(" ") for value in values], object)
        else:
            columns[name] = values.astype(values.dtype.newbyteorder("="))
    return columns, about


def _read_votable(path: Path) -> tuple[Columns, Description]:
    from starloom.tables.votable import read_votable

    return read_votable(path)
