"""Tables in the Virtual Observatory's format, with a UCD for each column."""

import base64
import io
import json
import re
from collections.abc import Mapping
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.io import votable
from astropy.io.votable.tree import Field, Info, Resource, TableElement, VOTableFile

from starloom.schema import Array
from starloom.tables.description import ABOUT, Description, in_pieces, is_text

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
    "alpha(_bayes)?": "phys.abund",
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
_DATATYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}
_BYTES_A_LINE = 57
"""Of base64, whose pieces can be joined if each is a whole number of lines."""
_PROVENANCE = ("starloom_version", "grid", "calibrators", "release", "commit")


def ucd(name: str, values: Array) -> str:
    """The Unified Content Descriptor of one of starloom's columns."""
    if error := re.fullmatch(r"(\w+?)_err(_\w+)?", name):
        return f"stat.error;{_named_ucd(error[1])}".removesuffix(";")
    return _named_ucd(name) or _UCD_OF_KIND.get(values.dtype.kind, "meta.note")


def write_votable(path: Path, columns: Mapping[str, Array], about: Description) -> None:
    """The data are in the binary serialisation, which keeps every digit and any text."""
    file = VOTableFile(version="1.4")
    table = TableElement(file, name=about.dimension)
    file.resources.append(Resource())
    file.resources[0].tables.append(table)
    notes = {key: str(about.attrs[key]) for key in _PROVENANCE if key in about.attrs}
    file.infos.extend(Info(name=k, value=v) for k, v in (notes | {ABOUT: about.json()}).items())
    for name, values in columns.items():
        unit, meaning = about.standard_unit(name)
        kind = _DATATYPES.get(values.dtype.kind, "unicodeChar")
        size = "*" if is_text(values) else None
        field = Field(file, name=name, datatype=kind, arraysize=size, ucd=ucd(name, values))
        # The standard deprecates these two units, so they are written as multiples of SI's.
        field.unit = units.Unit(unit).si if unit and re.search("Angstrom|erg", unit) else unit
        flags = ", ".join(f"{mask} {flag}" for flag, mask in about.flags(name).items())
        field.description = f"{meaning}: {flags}" if flags else meaning
        table.fields.append(field)
    table.create_arrays(0)
    file.to_xml(described := io.BytesIO())
    start, table_end, rest = described.getvalue().rpartition(b"</TABLE>")
    with path.open("wb") as out:
        out.write(start + b'<DATA><BINARY2><STREAM encoding="base64">\n')
        left = b""
        for piece in in_pieces(columns):
            rows = left + _binary_rows(piece)
            whole = len(rows) - len(rows) % _BYTES_A_LINE
            out.write(base64.encodebytes(rows[:whole]))
            left = rows[whole:]
        out.write(base64.encodebytes(left) + b"</STREAM></BINARY2></DATA>" + table_end + rest)


def _binary_rows(columns: Mapping[str, Array]) -> bytes:
    """Rows as BINARY2 (VOTable 1.4, §5.4), which astropy would encode a cell at a time.

    A row starts with a bit for each cell that is null, and none is.
    """
    count = len(next(iter(columns.values())))
    parts = [[bytes(-(-len(columns) // 8))] * count]
    for texts, run in groupby(columns.values(), is_text):
        if texts:
            parts += ([_binary_text(cell) for cell in values.tolist()] for values in run)
        else:
            cells = np.hstack([_binary_numbers(values) for values in run])
            parts.append([row.tobytes() for row in cells])
    return b"".join(chain.from_iterable(zip(*parts, strict=True)))


def _binary_text(text: str) -> bytes:
    encoded = text.encode("utf-16-be", "replace")
    return (len(encoded) // 2).to_bytes(4) + encoded


def _binary_numbers(values: Array) -> Array:
    """(row, byte)"""
    if values.dtype.kind == "b":
        return np.where(values, ord("T"), ord("F")).astype(np.uint8)[:, None]
    return values.astype(">f8" if values.dtype.kind == "f" else ">i8")[:, None].view(np.uint8)


def read_votable(path: Path) -> tuple[dict[str, Array], Description]:
    """The columns and the description that ``write_votable`` wrote."""
    file = votable.parse(path)
    rows = file.get_first_table().array
    about: dict[str, Any] = next(
        (json.loads(info.value) for info in file.infos if info.name == ABOUT), {}
    )
    return {name: np.array(rows[name].data) for name in rows.dtype.names}, Description(**about)


def _named_ucd(name: str) -> str:
    return next((word for pattern, word in _UCDS.items() if re.fullmatch(pattern, name)), "")
