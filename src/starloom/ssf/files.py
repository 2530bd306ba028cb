"""The files that ``starloom predict`` and ``starloom ssp`` write."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.spectral.photometry import TEN_PARSEC_SPHERE
from starloom.ssf.joining import join_parts
from starloom.ssf.prediction import Column, Prediction
from starloom.store.atomic import replacing

if TYPE_CHECKING:
    import xarray as xr

MAX_VALUES = {".csv": 10**7, ".ecsv": 10**7, ".parquet": 10**7, ".fits": 5 * 10**7, ".vot": 10**6}
"""Spectra times pixels, or filters, in a table."""
MAX_PIXELS = 1_000_000
PIECES = {".csv": 5 * 10**5, ".ecsv": 2 * 10**5, ".fits": 4 * 10**6, ".zarr": 10**7}
"""These formats are predicted and written in pieces of so many values, in under 1 GB."""
_KIND = "prediction"
_FLUX_UNIT = "erg / (Angstrom s cm2)"

Table = dict[str, Column]


def even_grid(first: float, last: float, step: float) -> Array:
    """Wavelengths in even steps, with both ends."""
    if not (step > 0 and 1 <= (last - first) / step < MAX_PIXELS):
        raise StarloomError(f"--wavelength must rise, in 1 to {MAX_PIXELS:,} steps.")
    return first + step * np.arange(int((last - first) / step + 1e-6) + 1)


def check_size(path: Path, values: int, whole: bool = False) -> None:
    """Refuse a table that is too large for its format; ``whole`` if it comes in one piece."""
    suffix = path.suffix.lower()
    limit = MAX_VALUES.get(suffix, np.inf)
    if whole and suffix in MAX_VALUES and suffix in PIECES:
        limit = 5 * PIECES[suffix]
    if values > limit:
        raise StarloomError(f"{path} would pass the limit of {limit:,} values. Write .zarr.")


def spectrum_facts(resolving_power: Array, air: bool) -> Table:
    """The columns that let ``read_spectra`` take a predicted spectrum with no options."""
    facts = {
        "resolving_power": (resolving_power, "Wavelength over the lines' FWHM, the pixel included"),
        "air": (np.array(air), "The wavelengths are in air, not vacuum"),
        "at_rest": (np.array(True), "The wavelengths are in the rest frame"),
        "flux_calibrated": (np.array(True), "The flux per Angstrom has its true shape"),
    }
    return {
        name: Column(("wavelength",) * values.ndim, values, {"long_name": meaning})
        for name, (values, meaning) in facts.items()
    }


def write_predictions(
    pieces: Iterable[list[Prediction]], more: Table, path: Path, overwrite: bool
) -> None:
    """Write predictions in the format that the path's suffix names.

    Zarr keeps the arrays' shape, and FITS gives each of several spectra a row. Any other table has
    a row for each pixel, or filter, of each spectrum.

    Parameters
    ----------
    pieces
        Each has the same quantities, for the next stars. Only ``PIECES`` take more than one.
    more
        Further columns, such as the names of all the stars.
    """
    pieces = iter(pieces)
    first = next(pieces)
    data, suffix = first[0].data, path.suffix.lower()
    attrs = {k: v for k, v in data.attrs.items() if k not in ("long_name", "units")}
    attrs.pop("resolving_power", None)  # the column of that name includes the pixel
    tables = _tables(chain([first], pieces), more)
    if suffix == ".zarr":
        from starloom.store.verified import write_store

        chunks = {"spectrum": len(data.values)} if data.dims[0] == "spectrum" else None
        with replacing(path, overwrite) as draft:
            datasets = (_dataset(table, attrs) for table in tables)
            write_store(datasets, draft, _KIND, along="spectrum", chunks=chunks)
        return
    with replacing(path, overwrite) as draft:
        parts = []
        for number, table in enumerate(tables):
            parts.append(draft.with_name(f".part-{number}{suffix}"))
            _write_table(table, [quantity.name for quantity in first], attrs, parts[-1])
            if suffix == ".ecsv":
                gc.collect()  # astropy's writer leaves each cell's text in a reference cycle
        join_parts(parts, draft)


def _write_table(table: Table, quantities: list[str], attrs: dict[str, str], path: Path) -> None:
    data, suffix = table[quantities[0]], path.suffix.lower()
    if suffix == ".csv":  # it has no header in which to say these
        said = {name.removesuffix("_version"): words for name, words in attrs.items()}
        words = {"normalisation": said.pop("normalisation")}
        words["made_by"] = " / ".join(map(" ".join, said.items()))
        table |= {name: Column((), np.array(own, object), {}) for name, own in words.items()}
    if suffix == ".fits" and data.dims == ("wavelength",):
        table = _for_specutils(table, quantities)
    cells = suffix == ".fits" and len(data.dims) > 1 and data.dims[-1] == "wavelength"
    table = {name: _flattened(column, data, cells) for name, column in table.items()}
    if suffix == ".fits":
        from starloom.tables.fits_writer import write_fits

        values = {name: column.values for name, column in table.items()}
        write_fits(path, values, {name: own.attrs for name, own in table.items()}, attrs, "row")
    else:
        from starloom.tables.export import write_table

        write_table(_dataset(table, attrs), path, kind=_KIND)


def _tables(pieces: Iterable[list[Prediction]], more: Table) -> Iterator[Table]:
    start = 0
    for piece in pieces:
        data, coords, table = piece[0].data, piece[0].coords, {}
        if data.dims[0] == "spectrum":
            rows = np.arange(start, start := start + len(data.values))
            table["spectrum"] = Column(("spectrum",), rows, {})
            names = {k: c for k, c in more.items() if c.dims == ("spectrum",)}
            table |= {k: replace(c, values=c.values[rows]) for k, c in names.items()}
        table[data.dims[-1]] = coords[data.dims[-1]]
        table |= {quantity.name: quantity.data for quantity in piece}
        yield table | coords | {name: column for name, column in more.items() if name not in table}


def _dataset(table: Table, attrs: dict[str, str]) -> xr.Dataset:
    import xarray as xr

    return xr.Dataset({name: column.variable() for name, column in table.items()}, attrs=attrs)


def _for_specutils(table: Table, quantities: list[str]) -> Table:
    """specutils takes for the flux only a column in units of a flux through an area."""
    for name in quantities:
        column = table[name]
        if column.attrs["units"]:
            about = {"long_name": f"The {name} as seen from 10 pc", "units": _FLUX_UNIT}
            table[f"{name}_10pc"] = Column(column.dims, column.values / TEN_PARSEC_SPHERE, about)
        else:
            table[name] = replace(column, attrs=column.attrs | {"units": _FLUX_UNIT})
    return table


def _flattened(column: Column, like: Column, cells: bool) -> Column:
    """With a row for each value of ``like``; or, with arrays in ``cells``, for each spectrum."""
    sizes = dict(zip(column.dims, column.values.shape, strict=True))
    values = column.values.reshape([sizes.get(dimension, 1) for dimension in like.dims])
    values = np.broadcast_to(values, like.values.shape)
    if not cells:
        values = values.ravel()
    elif "wavelength" in column.dims:
        values = values.reshape(-1, values.shape[-1])
    else:
        values = values[..., 0].ravel()
    return Column(("row", "pixel")[: values.ndim], values, column.attrs)
