"""The files that ``starloom predict`` and ``starloom ssp`` write.

Zarr keeps the arrays' shape, and FITS gives each of several spectra a row. Any other table has a
row for each pixel, or filter, of each spectrum.
"""

from pathlib import Path

import numpy as np
import xarray as xr

from starloom.schema import Array
from starloom.spectral.photometry import TEN_PARSEC_SPHERE
from starloom.ssf.predictor import FLUX_UNIT, Prediction
from starloom.ssf.sampling import is_in_air
from starloom.tables.export import check_size, write_table

PIECES = {".zarr": 10**7, ".fits": 4 * 10**6}
"""Spectra are predicted and written in pieces of so many values."""
ROWS_IN_A_PIECE = 2 * 10**5
"""The same, for the tables that have a row for each pixel."""

Columns = dict[str, xr.Variable]


def write_stars(stars: Prediction, names: dict[str, Array], path: Path, overwrite: bool) -> None:
    """Predict and write one star, or a list of them with the columns that name them."""
    check_size(path, stars.count * stars.width)
    quantities = ["magnitude"] if stars.filters else ["flux", "uncertainty"]
    step = min(PIECES.get(path.suffix.lower(), ROWS_IN_A_PIECE) // stars.width + 1, stars.count)
    names = {"spectrum": np.arange(stars.count)} | names if stars.shape else {}

    def piece(rows: slice) -> xr.Dataset:
        first = {name: xr.Variable("spectrum", values[rows]) for name, values in names.items()}
        return _table([stars.array(name, rows) for name in quantities], first, path)

    pieces = (piece(slice(start, start + step)) for start in range(0, stars.count, step))
    write_table(pieces, path, overwrite, kind="prediction", chunks={"spectrum": step})


def write_populations(flux: xr.DataArray, path: Path, overwrite: bool) -> None:
    """Write what ``starloom.population`` returns."""
    parts = [flux]
    if path.suffix.lower() != ".zarr" and flux.ndim > 1:  # a table is several times as large
        parts = [flux[[row]] for row in range(len(flux))]
    write_table((_table([part], {}, path) for part in parts), path, overwrite, kind="prediction")


def _table(arrays: list[xr.DataArray], first: Columns, path: Path) -> xr.Dataset:
    """The ``first`` columns, then the arrays and their coordinates, in the format's shape."""
    like, suffix = arrays[0], path.suffix.lower()
    table = first | {
        str(own.name): own.variable.to_base_variable()
        for own in (like[like.dims[-1]], *arrays, *like.coords.values())
    }
    # The column resolving_power includes the pixel, which the attribute does not.
    attrs = {k: v for k, v in like.attrs.items() if k not in ("long_name", "units")}
    attrs.pop("resolving_power", None)
    if "wavelength" in like.dims:
        table |= _facts(like)
    if suffix == ".csv":  # it has no header in which to say these
        said = {name.removesuffix("_version"): words for name, words in attrs.items()}
        words = {"normalisation": said.pop("normalisation")}
        words["made_by"] = " / ".join(map(" ".join, said.items()))
        table |= {name: xr.Variable((), np.array(own, object)) for name, own in words.items()}
    if suffix == ".fits" and like.dims == ("wavelength",):
        for own in arrays:  # specutils takes only a column in units of a flux through an area
            if own.attrs["units"] in ("", FLUX_UNIT):
                table[str(own.name)].attrs = own.attrs | {"units": FLUX_UNIT}
            else:
                about = {"long_name": f"The {own.name} as seen from 10 pc", "units": FLUX_UNIT}
                table[f"{own.name}_10pc"] = xr.Variable(own.dims, own / TEN_PARSEC_SPHERE, about)
    if suffix != ".zarr":
        cells = suffix == ".fits" and like.ndim > 1 and "wavelength" in like.dims
        table = {name: _flattened(own, like, cells) for name, own in table.items()}
    return xr.Dataset(table, attrs=attrs)


def _facts(flux: xr.DataArray) -> Columns:
    """The columns that let ``read_spectra`` take a predicted spectrum with no options."""
    power = (flux["wavelength"].values / flux["fwhm"].values).astype(np.float32)
    moves = any(flux[name].any() for name in ("rv", "redshift") if name in flux.coords)
    facts = {
        "resolving_power": (power, "Wavelength over the lines' FWHM, the pixel included"),
        "air": (np.array(is_in_air(flux)), "The wavelengths are in air, not vacuum"),
        "at_rest": (np.array(not moves), "The wavelengths are in the rest frame"),
        "flux_calibrated": (np.array(True), "The flux per Angstrom has its true shape"),
    }
    return {
        name: xr.Variable(("wavelength",) * values.ndim, values, {"long_name": meaning})
        for name, (values, meaning) in facts.items()
    }


def _flattened(column: xr.Variable, like: xr.DataArray, cells: bool) -> xr.Variable:
    """With a row for each value of ``like``; or, with arrays in ``cells``, for each spectrum."""
    values = column.set_dims(like.sizes).values
    if cells and "wavelength" in column.dims:
        return xr.Variable(("row", "pixel"), values.reshape(-1, values.shape[-1]), column.attrs)
    return xr.Variable("row", (values[..., 0] if cells else values).ravel(), column.attrs)
