"""Tables of results as CSV, ECSV, FITS, Parquet, VOTable or Zarr, and back.

Each format has a writer and a reader here. A row stays one row whatever its text holds: where a
format cannot keep a character, the writer escapes it and the reader restores it.
"""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd
import xarray as xr

from starloom import __version__
from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.schema.catalogue import CATALOGUE, STARS
from starloom.store.atomic import TABLE_SUFFIXES, replacing
from starloom.store.verified import open_store, write_store
from starloom.tables.files import naming

if TYPE_CHECKING:
    from astropy.io import fits

_UCDS = {
    "spectrum_id": "meta.id;meta.main",
    "star_id": "meta.id",
    "source": "meta.id;meta.file",
    "ra": "pos.eq.ra;meta.main",
    "dec": "pos.eq.dec;meta.main",
    "mjd": "time.epoch",
    "(rival_)?teff(_bayes)?": "phys.temperature.effective",
    "logg(_bayes)?": "phys.gravity",
    "feh(_bayes)?": "phys.abund.Fe",
    "alpha(_bayes)?|[a-z]+_fe": "phys.abund",
    "av": "phys.absorption",
    "rv": "spect.dopplerVeloc.opt",
    "vsini": "phys.veloc.rotat",
    "broadening": "spect.line.broad",
    "radius": "phys.size.radius",
    "mass": "phys.mass",
    "luminosity": "phys.luminosity",
    "angular_diameter": "phys.angSize",
    "abs_g": "phys.magAbs",
    "spectral_type": "src.spType",
    "rv_scatter": "stat.stdev;spect.dopplerVeloc.opt",
    "rv_pvalue": "stat.probability",
    r"flags|\w*valid": "meta.code.qual",
    r"\w+_corr": "stat.correlation",
    r"\w*chi2\w*": "stat.fit.chi2",
    "snr": "stat.snr",
    "wavelength": "em.wl",
    "flux": "phot.flux.density;em.wl",
}
"""Unified Content Descriptors (IVOA UCD1+), by a pattern of the column's name."""
_UCD_OF_KIND = {"b": "meta.code", "i": "meta.number", "u": "meta.number", "f": "stat.param"}
Columns = dict[str, Array]
Pieces = Iterable[xr.Dataset]

MAX_VALUES = {".csv": 10**7, ".ecsv": 10**7, ".parquet": 10**7, ".fits": 5 * 10**7, ".vot": 10**6}
"""Spectra times pixels, or filters, in a table."""
_CELLS_A_BLOCK = 2**21
_ABOUT = "starloom"
"""The key under which a file keeps its description."""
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
_VO_DATATYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}


@dataclass(frozen=True)
class Description:
    """The name of a table's rows, the CF attributes of each column, and those of the whole."""

    dimension: str = "spectrum"
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_dataset(cls, dataset: xr.Dataset) -> Description:
        """In plain types, and with the version of starloom unless the dataset names one.

        Its variables must all start with one dimension.
        """
        (dimension,) = {variable.dims[0] for variable in dataset.variables.values()}
        columns = {str(name): variable.attrs for name, variable in dataset.variables.items()}
        kept = {key: value for key, value in dataset.attrs.items() if key != "store_sha256"}
        parts = {"columns": columns, "attrs": {"starloom_version": __version__} | kept}
        return cls(str(dimension), **json.loads(to_json(parts)))

    def json(self) -> str:
        """As a file keeps it."""
        return to_json(asdict(self))

    def standard_unit(self, name: str) -> tuple[str | None, str]:
        """A column's unit and meaning, for FITS and VOTable. Neither standard knows the dex."""
        unit, meaning = self.columns[name].get("units"), self.columns[name].get("long_name", "")
        if unit and unit.startswith("dex"):
            return None, f"{meaning} [{unit}]".strip()
        return unit or None, meaning

    def flags(self, name: str) -> dict[str, int]:
        """The mask of each flag that a column holds."""
        column = self.columns[name]
        meanings = column.get("flag_meanings", "").split()
        return dict(zip(meanings, column.get("flag_masks", []), strict=True))


def ucd(name: str, values: Array) -> str:
    """The Unified Content Descriptor of one of starloom's columns."""
    error = re.fullmatch(r"(\w+?)_err(_\w+)?", name)
    quantity = error[1] if error else name
    named = next((word for pattern, word in _UCDS.items() if re.fullmatch(pattern, quantity)), "")
    if error:
        return f"stat.error;{named}".removesuffix(";")
    return named or _UCD_OF_KIND.get(values.dtype.kind, "meta.note")


def columns_of(dataset: xr.Dataset) -> dict[str, Array]:
    """The values of a dataset's variables, coordinates first."""
    names = (*dataset.coords, *dataset.data_vars)
    return {str(name): dataset.variables[name].values for name in names}


def percent_encoded(text: str, also: str = "") -> str:
    """Printable ASCII, with %XX as in a URL for any other byte of UTF-8, and for those in ``also``.

    A space at either end is encoded too, as it would be taken for padding.
    """
    safe = bytes(range(32, 127)).translate(None, f"%{also}".encode())
    return re.sub("^ | $", "%20", quote(text, safe))


def is_text(values: Array | xr.Variable) -> bool:
    """Whether a column holds strings, in any of NumPy's types."""
    return values.dtype.kind in "OUST"


def to_json(value: Any) -> str:
    """JSON with sorted keys, and with NumPy's arrays and numbers as plain ones."""
    return json.dumps(value, default=lambda array: array.tolist(), sort_keys=True)


def check_size(path: Path, values: int, limits: Mapping[str, int] = MAX_VALUES) -> None:
    """Refuse a table of spectra that is too large for its format. Call this before long work."""
    if values > (limit := limits.get(path.suffix.lower(), values)):
        raise StarloomError(f"{path} would pass the limit of {limit:,} values. Write .zarr.")


def write_table(
    table: xr.Dataset | Pieces,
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
            write_store(pieces, draft, kind, along="spectrum", chunks=chunks)
        else:
            first = next(pieces)
            write, _ = _FORMATS[path.suffix.lower()]
            write(draft, chain([first], pieces), Description.of_dataset(first))


def read_product_table(path: Path | str) -> xr.Dataset:
    """A catalogue that ``write_table`` wrote, in memory."""
    path = Path(path)
    if path.suffix.lower() == ".zarr":
        return open_store(path, "catalogue").load()
    if path.suffix.lower() not in _FORMATS:
        raise StarloomError(f"{path}: the name must end in one of {' '.join(TABLE_SUFFIXES)}")
    _, read = _FORMATS[path.suffix.lower()]
    with naming(path):
        columns, about = read(path)
    variables = {}
    for name, values in columns.items():
        attrs = dict(about.columns.get(name, {}))
        if "flag_masks" in attrs:
            attrs["flag_masks"] = np.array(attrs["flag_masks"], values.dtype)
        variables[name] = (about.dimension, values, attrs)
    return xr.Dataset(variables, attrs=about.attrs)


def _blocks(pieces: Pieces, about: Description) -> Iterator[Columns]:
    """The rows, a few at a time. A piece with no rows gives one empty block."""
    for piece in pieces:
        count = max(piece.sizes[about.dimension], 1)
        cells = sum(variable.size for variable in piece.variables.values())
        step = max(_CELLS_A_BLOCK * count // max(cells, 1), 1)
        for start in range(0, count, step):
            yield columns_of(piece.isel({about.dimension: slice(start, start + step)}))


def _no_rows(piece: xr.Dataset, about: Description) -> Columns:
    return columns_of(piece.isel({about.dimension: slice(0)}))


def _text_widths(
    pieces: list[xr.Dataset], about: Description, encode: Callable[[str], str]
) -> dict[str, int]:
    """The length of the longest cell of each text column, once encoded, and at least 1."""
    widths = {str(name): 1 for name, values in pieces[0].variables.items() if is_text(values)}
    for block in _blocks((piece[list(widths)] for piece in pieces if widths), about):
        cells = _with_text(block, encode)
        widths = {name: max([most, *map(len, cells[name])]) for name, most in widths.items()}
    return widths


def _with_text(columns: Columns, change: Callable[[str], str]) -> Columns:
    """The columns, with ``change`` applied to each cell of text."""
    changed = dict(columns)
    for name in (name for name, values in columns.items() if is_text(values)):
        cells = columns[name].tolist()
        new = {cell: change(str(cell)) for cell in set(cells)}
        changed[name] = np.array([new[cell] for cell in cells], object)
    return changed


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


def _write_csv(path: Path, pieces: Pieces, about: Description) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, block in enumerate(_blocks(pieces, about)):
            inert = _with_text(block, lambda text: f"'{text}" if _FORMULA.match(text) else text)
            _write_rows(file, inert, header=number == 0)


def _read_csv(path: Path) -> tuple[Columns, Description]:
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(_TEXT, str),
        keep_default_na=False,
        na_values={name: ["NaN", ""] for name in pd.read_csv(path, nrows=0) if name not in _TEXT},
        low_memory=False,
    )
    columns = {str(name): table[name].to_numpy() for name in table}
    plain = _with_text(columns, lambda cell: cell.removeprefix("'" * bool(_FORMULA.match(cell))))
    return plain, Description()


def _write_ecsv(path: Path, pieces: Pieces, about: Description) -> None:
    """astropy writes the header alone: it would leave a row that starts with # as a comment."""
    from astropy.table import Column, Table

    blocks = _blocks(pieces, about)
    first, header = next(blocks), Table(meta={"dimension": about.dimension} | about.attrs)
    for name, values in first.items():
        attrs = dict(about.columns[name])
        unit, meaning = attrs.pop("units", None), attrs.pop("long_name", None)
        dtype = str if is_text(values) else values.dtype
        header[name] = Column([], dtype=dtype, unit=unit, description=meaning, meta=attrs)
    with path.open("w", encoding="utf-8", newline="") as file:
        header.write(file, format="ascii.ecsv", delimiter=",")
        for block in chain([first], blocks):
            _write_rows(file, _with_text(block, _escaped), header=False)


def _read_ecsv(path: Path) -> tuple[Columns, Description]:
    from astropy.table import Table

    table = Table.read(path, format="ascii.ecsv", encoding="utf-8")
    columns, described = {}, {}
    for name, column in table.columns.items():
        columns[name] = np.asarray(np.ma.filled(column, "") if is_text(column) else column)
        attrs = {"long_name": column.description, "units": str(column.unit or "")}
        described[name] = {key: value for key, value in attrs.items() if value} | dict(column.meta)
    dimension = table.meta.pop("dimension", "spectrum")
    return _with_text(columns, _unescaped), Description(dimension, described, dict(table.meta))


def _write_parquet(path: Path, pieces: Pieces, about: Description) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    pieces, fields, for_astropy = list(pieces), [], []
    widths = _text_widths(pieces, about, str)
    for name, values in _no_rows(pieces[0], about).items():
        attrs = about.columns[name]
        kind = pa.string() if name in widths else pa.from_numpy_dtype(values.dtype)
        texts = {k: v if isinstance(v, str) else to_json(v) for k, v in attrs.items()}
        fields.append(pa.field(name, kind, metadata=texts))
        known = {"name": name, "unit": attrs.get("units"), "description": attrs.get("long_name")}
        for_astropy.append({key: value for key, value in known.items() if value})
    metadata = {_ABOUT: about.json()} | {f"table::len::{n}": str(w) for n, w in widths.items()}
    # Table.read takes units and descriptions from this YAML, of which JSON is a dialect.
    metadata["table_meta_yaml"] = to_json({"datatype": for_astropy, "meta": about.attrs})
    schema = pa.schema(fields, metadata=metadata)
    # Measured values hardly repeat, so a dictionary of them would only cost time.
    with parquet.ParquetWriter(path, schema, use_dictionary=list(widths)) as writer:
        for block in _blocks(pieces, about):
            writer.write_table(pa.Table.from_pydict(_with_text(block, str), schema))


def _read_parquet(path: Path) -> tuple[Columns, Description]:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        table = file.read()
    about = Description(**json.loads((table.schema.metadata or {}).get(_ABOUT.encode(), "{}")))
    return {name: table[name].to_numpy().copy() for name in table.column_names}, about


def _write_fits(path: Path, pieces: Pieces, about: Description) -> None:
    """astropy encodes one block at a time, as a whole table would be copied several times."""
    from astropy.io import fits

    pieces = list(pieces)  # the header gives the number of rows, and the width of their text
    widths = _text_widths(pieces, about, percent_encoded)
    header = _fits_table(_no_rows(pieces[0], about), widths, about).header
    header["NAXIS2"] = sum(piece.sizes[about.dimension] for piece in pieces)
    primary = fits.PrimaryHDU()
    # astropy may cut a doubled quote in two where it continues a card.
    primary.header[_ABOUT] = about.json().replace("'", r"\u0027")
    for own in (primary.header, header):
        own["LONGSTRN"] = "OGIP 1.0", "Long text goes on in CONTINUE cards"
    primary.writeto(path)
    with fits.StreamingHDU(str(path), header) as stream:
        for block in _blocks(pieces, about):
            if (rows := np.asarray(_fits_table(block, widths).data)).size:
                stream.write(rows.view(np.uint8))


def _fits_table(
    columns: Columns, widths: Mapping[str, int], about: Description | None = None
) -> fits.BinTableHDU:
    """The extension as astropy stores it, with a full header if ``about`` is given."""
    from astropy.io import fits
    from astropy.table import Table

    table = Table(copy=False)
    for name, values in _with_text(columns, percent_encoded).items():
        # astropy would store signed bytes as booleans.
        dtype = f"S{widths[name]}" if name in widths else "i2" if values.dtype == "i1" else None
        table[name] = np.asarray(values, dtype)
    if about:
        table.meta = {"EXTNAME": about.dimension.upper(), "CREATOR": "starloom"}
        for key in (key for key in _PROVENANCE if key in about.attrs):
            table.meta[_PROVENANCE[key]] = percent_encoded(str(about.attrs[key]), "'&")
        comments = ["In text, %XX is a byte of UTF-8, as in a URL."]
        for number, (name, column) in enumerate(table.columns.items(), 1):
            column.unit, meaning = about.standard_unit(name)
            if meaning:
                column.description, table.meta[f"TCOMM{number}"] = meaning, percent_encoded(meaning)
            comments += [f"{name} & {mask}: {flag}" for flag, mask in about.flags(name).items()]
        table.meta["comments"] = comments
    table.write(file := io.BytesIO(), format="fits")
    return fits.HDUList.fromstring(file.getvalue())[1]


def _read_fits(path: Path) -> tuple[Columns, Description]:
    from astropy.io import fits

    with fits.open(path, memmap=False) as hdus:
        rows = next((hdu.data for hdu in hdus if isinstance(hdu, fits.BinTableHDU)), None)
        if rows is None:
            raise StarloomError(f"{path}: the file holds no FITS table")
        columns = {name: np.asarray(rows[name]) for name in rows.names}
        about = Description(**json.loads(hdus[0].header.get(_ABOUT, "{}")))
    native = {name: v.astype(v.dtype.newbyteorder("=")) for name, v in columns.items()}
    return _with_text(native, lambda cell: unquote(cell.rstrip(" "))), about


def _write_votable(path: Path, pieces: Pieces, about: Description) -> None:
    """The rows are XML, since astropy holds several copies of a table that it writes as binary."""
    from astropy.io.votable.tree import Field, Info, Resource, TableElement, VOTableFile
    from astropy.units import Unit

    pieces, file = list(pieces), VOTableFile(version="1.4")
    table = TableElement(file, name=about.dimension)
    file.resources.append(Resource())
    file.resources[0].tables.append(table)
    notes = {key: _escaped(str(about.attrs[key])) for key in _PROVENANCE if key in about.attrs}
    file.infos.extend(Info(name=k, value=v) for k, v in (notes | {_ABOUT: about.json()}).items())
    for name, values in _no_rows(pieces[0], about).items():
        unit, meaning = about.standard_unit(name)
        kind = _VO_DATATYPES.get(values.dtype.kind, "unicodeChar")
        size = "*" if is_text(values) else None
        field = Field(file, name=name, datatype=kind, arraysize=size, ucd=ucd(name, values))
        # The standard deprecates these two units, so they are written as multiples of SI's.
        field.unit = Unit(unit).si if unit and re.search("Angstrom|erg", unit) else unit
        flags = ", ".join(f"{mask} {flag}" for flag, mask in about.flags(name).items())
        field.description = f"{meaning}: {flags}" if flags else meaning
        table.fields.append(field)
    table.create_arrays(sum(piece.sizes[about.dimension] for piece in pieces))
    end = 0
    for block in _blocks(pieces, about):
        start = end
        for name, values in _with_text(block, _escaped).items():
            end = start + len(values)
            table.array.data[name][start:end] = values
    file.to_xml(str(path))


def _read_votable(path: Path) -> tuple[Columns, Description]:
    from astropy.io import votable

    file = votable.parse(path)
    rows = file.get_first_table().array
    about = next((info.value for info in file.infos if info.name == _ABOUT), "{}")
    columns = {name: np.array(rows[name].data) for name in rows.dtype.names}
    return _with_text(columns, _unescaped), Description(**json.loads(about))


_FORMATS = {
    ".csv": (_write_csv, _read_csv),
    ".ecsv": (_write_ecsv, _read_ecsv),
    ".fits": (_write_fits, _read_fits),
    ".parquet": (_write_parquet, _read_parquet),
    ".vot": (_write_votable, _read_votable),
}
