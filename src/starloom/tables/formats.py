"""A writer and a reader for each format of results: CSV, ECSV, FITS, Parquet and VOTable.

A row stays one row whatever its text holds: where a format cannot keep a character, the writer
escapes it and the reader restores it.
"""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd
import xarray as xr

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.schema.catalogue import CATALOGUE, STARS, flag_masks
from starloom.schema.fits import Columns, joined
from starloom.schema.ucd import ucd

Blocks = Iterable[xr.Dataset]
"""The rows of a table, a few at a time. They may be lazy."""
About = dict[str, Any]
"""A table's ``dimension``, the attributes of its ``columns``, and its own ``attrs``."""

_ABOUT = "starloom"
"""The key under which a file keeps its ``About``, in JSON."""
_PROVENANCE = {
    "starloom_version": "VERSION",
    "grid": "GRID",
    "calibrators": "CALIBS",
    "release": "RELEASE",
    "commit": "COMMIT",
}
"""The attributes that any viewer shows, with their FITS keywords."""
_TEXT = [name for name, variable in (CATALOGUE | STARS).items() if variable.dtype == "object"]
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
"""What a spreadsheet would run. An apostrophe before it keeps it text."""
_FRAGILE = re.compile(r"^\s|\s\Z|[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
"""What the readers of ECSV and XML strip, take for the end of a line, or refuse."""


def percent_encoded(text: str, also: str = "") -> str:
    """Printable ASCII, with %XX as in a URL for any other byte of UTF-8, and for those in ``also``.

    A space at either end is encoded too, as it would be taken for padding.
    """
    safe = bytes(range(32, 127)).translate(None, f"%{also}".encode())
    return re.sub("^ | $", "%20", quote(text, safe))


def is_text(values: Array | xr.Variable) -> bool:
    """Whether a column holds strings, in any of NumPy's types."""
    return values.dtype.kind in "OUST"


def _cells(block: xr.Dataset, encode: Callable[[str], str]) -> Columns:
    """A block's columns, coordinates first, with their text encoded."""
    names = (*block.coords, *block.data_vars)
    return _with_text({str(name): block.variables[name].values for name in names}, encode)


def _text_widths(blocks: Blocks, encode: Callable[[str], str]) -> dict[str, int]:
    """The length of the longest cell of each text column, once encoded, and at least 1."""
    widths: dict[str, int] = {}
    for block in blocks:
        texts = {str(name): v.values for name, v in block.variables.items() if is_text(v)}
        for name, cells in _with_text(texts, encode).items():
            widths[name] = max([widths.get(name, 1), *map(len, cells)])
    return widths


def _with_text(columns: Columns, change: Callable[[str], str]) -> Columns:
    """The columns, with ``change`` applied to each cell of text."""
    changed = dict(columns)
    for name in (name for name, values in columns.items() if is_text(values)):
        cells = columns[name].tolist()
        new = {cell: change(str(cell)) for cell in set(cells)}
        changed[name] = np.array([new[cell] for cell in cells], object)
    return changed


def _described(table: Any, about: About) -> Any:
    """astropy's table with units and meanings, for FITS and VOTable. Neither knows the dex."""
    for name, column in table.columns.items():
        unit, meaning = (about["columns"][name].get(key, "") for key in ("units", "long_name"))
        if unit.startswith("dex"):
            unit, meaning = "", f"{meaning} [{unit}]".strip()
        column.unit, column.description = unit or None, meaning or None
    return table


def _escaped(text: str) -> str:
    """Fragile text as a JSON string, in its quotes. So is text that would be taken for one."""
    return json.dumps(text) if _FRAGILE.search(text) or _unescaped(text) != text else text


def _unescaped(cell: str) -> str:
    if cell.startswith('"'):
        with suppress(json.JSONDecodeError):
            if _escaped(text := json.loads(cell)) == cell:
                return text
    return cell


def _write_rows(file: IO[str], columns: Columns, header: bool) -> None:
    """Left to itself, Python quotes neither a carriage return nor the sign of a comment."""
    texts = (cell for values in columns.values() if is_text(values) for cell in values)
    needs_quotes = any("\r" in text or "#" in text for text in texts)
    pd.DataFrame(columns).to_csv(
        file,
        header=header,
        index=False,
        na_rep="NaN",
        lineterminator="\n",
        quoting=csv.QUOTE_NONNUMERIC if needs_quotes else csv.QUOTE_MINIMAL,
    )


def _write_csv(path: Path, blocks: Blocks, about: About) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, block in enumerate(blocks):
            inert = _cells(block, lambda text: f"'{text}" if _FORMULA.match(text) else text)
            _write_rows(file, inert, header=number == 0)


def _read_csv(path: Path) -> tuple[Columns, About]:
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(_TEXT, str),
        keep_default_na=False,
        na_values={n: ["NaN", "nan", ""] for n in pd.read_csv(path, nrows=0) if n not in _TEXT},
        low_memory=False,
    )
    columns = {str(name): table[name].to_numpy() for name in table}
    plain = _with_text(columns, lambda cell: cell.removeprefix("'" * bool(_FORMULA.match(cell))))
    return plain, {}


def _write_ecsv(path: Path, blocks: Blocks, about: About) -> None:
    """astropy writes the header alone: it would leave a row that starts with # as a comment."""
    from astropy.table import Column, Table

    first = next(blocks := iter(blocks))
    header = Table(meta={"dimension": about["dimension"]} | about["attrs"])
    for name, values in _cells(first, str).items():
        attrs = dict(about["columns"][name])
        unit, meaning = attrs.pop("units", None), attrs.pop("long_name", None)
        dtype = str if is_text(values) else values.dtype
        header[name] = Column([], dtype=dtype, unit=unit, description=meaning, meta=attrs)
    with path.open("w", encoding="utf-8", newline="") as file:
        header.write(file, format="ascii.ecsv", delimiter=",")
        for block in chain([first], blocks):
            _write_rows(file, _cells(block, _escaped), header=False)


def _read_ecsv(path: Path) -> tuple[Columns, About]:
    from astropy.table import Table

    table = Table.read(path, format="ascii.ecsv", encoding="utf-8")
    columns, described = {}, {}
    for name, column in table.columns.items():
        columns[name] = np.asarray(np.ma.filled(column, "") if is_text(column) else column)
        attrs = {"long_name": column.description, "units": str(column.unit or "")}
        described[name] = {key: value for key, value in attrs.items() if value} | dict(column.meta)
    about = {"dimension": table.meta.pop("dimension", "spectrum"), "columns": described}
    return _with_text(columns, _unescaped), about | {"attrs": dict(table.meta)}


def _write_parquet(path: Path, blocks: Blocks, about: About) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    widths = _text_widths(blocks := list(blocks), str)
    types = {
        name: pa.string() if name in widths else pa.from_numpy_dtype(values.dtype)
        for name, values in _cells(blocks[0].head(0), str).items()
    }
    # Table.read takes units and descriptions from this YAML, of which JSON is a dialect.
    for_astropy = [
        {"name": name, "unit": attrs.get("units"), "description": attrs.get("long_name")}
        for name, attrs in about["columns"].items()
    ]
    metadata = {f"table::len::{name}": str(width) for name, width in widths.items()}
    metadata["table_meta_yaml"] = json.dumps({"datatype": for_astropy, "meta": about["attrs"]})
    schema = pa.schema(types, metadata=metadata | {_ABOUT: json.dumps(about)})
    # Measured values hardly repeat, so a dictionary of them would only cost time.
    with parquet.ParquetWriter(path, schema, use_dictionary=list(widths)) as writer:
        for block in blocks:
            writer.write_table(pa.Table.from_pydict(_cells(block, str), schema))


def _read_parquet(path: Path) -> tuple[Columns, About]:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        table = file.read()
    about = json.loads((table.schema.metadata or {}).get(_ABOUT.encode(), "{}"))
    return {name: table[name].to_numpy().copy() for name in table.column_names}, about


def _write_fits(path: Path, blocks: Blocks, about: About) -> None:
    """astropy encodes one block at a time, as a whole table would be copied several times."""
    from astropy.io import fits
    from astropy.table import Table

    # The header gives the number of rows, and the width of their text.
    widths = _text_widths(blocks := list(blocks), percent_encoded)

    def as_table(block: xr.Dataset) -> Table:
        table = Table(copy=False)
        for name, values in _cells(block, percent_encoded).items():
            # astropy would store signed bytes as booleans.
            dtype = f"S{widths[name]}" if name in widths else "i2" if values.dtype == "i1" else None
            table[name] = np.asarray(values, dtype)
        return table

    def as_stored(table: Table) -> tuple[fits.Header, Array]:
        table.write(file := io.BytesIO(), format="fits")
        hdu = fits.open(io.BytesIO(content := file.getvalue()))[1]
        return hdu.header, np.frombuffer(content, np.uint8, hdu.size, hdu.fileinfo()["datLoc"])

    first = _described(as_table(blocks[0]), about)
    first.meta = {"EXTNAME": about["dimension"].upper(), "CREATOR": "starloom"}
    for key in (key for key in _PROVENANCE if key in about["attrs"]):
        first.meta[_PROVENANCE[key]] = percent_encoded(str(about["attrs"][key]), "'&")
    comments = first.meta["comments"] = ["In text, %XX is a byte of UTF-8, as in a URL."]
    for number, (name, column) in enumerate(first.columns.items(), 1):
        if column.description:
            first.meta[f"TCOMM{number}"] = percent_encoded(column.description)
        masks = flag_masks(about["columns"][name])
        comments += [f"{name} & {mask}: {flag}" for flag, mask in masks.items()]
    primary, (header, rows) = fits.PrimaryHDU(), as_stored(first)
    header["NAXIS2"] = sum(block.sizes[about["dimension"]] for block in blocks)
    # astropy may cut a doubled quote in two where it continues a card.
    primary.header[_ABOUT] = json.dumps(about).replace("'", r"\u0027")
    for own in (primary.header, header):
        own["LONGSTRN"] = "OGIP 1.0", "Long text goes on in CONTINUE cards"
    primary.writeto(path)
    with fits.StreamingHDU(str(path), header) as stream:
        later = (as_stored(as_table(block))[1] for block in blocks[1:])
        for part in filter(len, chain([rows], later)):
            stream.write(part)


def _read_fits(path: Path) -> tuple[Columns, About]:
    from astropy.io import fits

    with fits.open(path, memmap=False) as hdus:
        rows = next((hdu.data for hdu in hdus if isinstance(hdu, fits.BinTableHDU)), None)
        if rows is None:
            raise StarloomError(f"{path}: the file holds no FITS table")
        columns = {name: np.asarray(rows[name]) for name in rows.names}
        about = json.loads(hdus[0].header.get(_ABOUT, "{}"))
    native = {name: v.astype(v.dtype.newbyteorder("=")) for name, v in columns.items()}
    return _with_text(native, lambda cell: unquote(cell.rstrip(" "))), about


def _write_votable(path: Path, blocks: Blocks, about: About) -> None:
    """The rows are XML, since astropy holds several copies of a table that it writes as binary."""
    from astropy.io import votable
    from astropy.table import Table

    columns = joined([_cells(block, _escaped) for block in blocks])
    columns |= {n: v.astype("i8") for n, v in columns.items() if v.dtype.kind in "iu"}
    columns |= {n: v.astype(str) for n, v in columns.items() if is_text(v) and not v.size}
    table = _described(Table(columns, copy=False, meta={"name": about["dimension"]}), about)
    for name, column in table.columns.items():
        column.meta["ucd"] = ucd(name, column)
        if re.search("Angstrom|erg", str(column.unit)):  # the standard deprecates these two
            column.unit = column.unit.si
        if masks := flag_masks(about["columns"][name]):
            flags = ", ".join(f"{mask} {flag}" for flag, mask in masks.items())
            column.description = f"{column.description or name}: {flags}"
    file = votable.from_table(table)
    notes = {k: _escaped(str(v)) for k, v in about["attrs"].items() if k in _PROVENANCE}
    notes[_ABOUT] = json.dumps(about)
    file.infos.extend(votable.tree.Info(name=key, value=text) for key, text in notes.items())
    file.to_xml(str(path))


def _read_votable(path: Path) -> tuple[Columns, About]:
    from astropy.io import votable

    file = votable.parse(path)
    rows = file.get_first_table().array
    about = next((info.value for info in file.infos if info.name == _ABOUT), "{}")
    columns = {name: np.array(rows[name].data) for name in rows.dtype.names}
    return _with_text(columns, _unescaped), json.loads(about)


FORMATS = {
    ".csv": (_write_csv, _read_csv),
    ".ecsv": (_write_ecsv, _read_ecsv),
    ".fits": (_write_fits, _read_fits),
    ".parquet": (_write_parquet, _read_parquet),
    ".vot": (_write_votable, _read_votable),
}
