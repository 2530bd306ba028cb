"""Checking what users pass to the fit: the spectra, their wavelengths and the priors."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from starloom.errors import StarloomError
from starloom.schema import IDENTITY, QUANTITIES, Array
from starloom.schema.spectra import PIXELS
from starloom.spectral.lattice import Lattice
from starloom.store.verified import completed

_TOLERANCE = 0.01
"""Pixels."""
_REQUIRED = {"flux", "ivar", "lsf_sigma", "wavelength", "flux_calibration", *IDENTITY}


def checked(spectra: object) -> xr.Dataset:
    """A dataset of spectra along "spectrum", with every variable of the schema."""
    if not isinstance(spectra, xr.Dataset) or not set(spectra.variables) >= _REQUIRED:
        raise StarloomError(
            f"Expected spectra from read_spectra or make_spectra, not this {type(spectra).__name__}"
        )
    if "spectrum" not in spectra.dims:
        spectra = spectra.expand_dims("spectrum")
    return completed(spectra.transpose("spectrum", ...))


def finer_lattice(spectra: xr.Dataset, usual: Lattice) -> Lattice | None:
    """The spectra's own lattice, if its pixels are narrower than the usual one's."""
    steps = np.diff(_positions(spectra, usual))
    return Lattice.of(spectra["wavelength"].values) if 0 < np.median(steps) < 0.9 else None


def on_lattice(spectra: xr.Dataset, lattice: Lattice) -> xr.Dataset:
    """The spectra on the whole lattice. They may be a cut of it, whose other pixels are masked."""
    position = _positions(spectra, lattice)
    pixel = np.rint(position)
    aligned = np.abs(position - pixel).max() < _TOLERANCE and np.abs(np.diff(pixel)).min() == 1
    if not aligned or not ((pixel >= 0) & (pixel < lattice.size)).any():
        first, last = spectra["wavelength"].values[[0, -1]]
        raise StarloomError(
            f"The spectra's wavelengths, {first:.6g} to {last:.6g}, are not those of the models' "
            f"lattice, {lattice}. Leave the coordinate as it was read. For a project with a "
            "lattice of its own, pass that to read_spectra or make_spectra as `lattice`."
        )
    spectra = spectra.assign_coords(wavelength=pixel.astype(int))
    if not np.array_equal(pixel, np.arange(lattice.size)):
        fill = {name: kind.missing for name, kind in PIXELS.items()}
        spectra = spectra.reindex(wavelength=np.arange(lattice.size), fill_value=fill)
    about = {"long_name": "Vacuum wavelength", "units": "Angstrom"}
    return spectra.assign_coords(wavelength=("wavelength", lattice.wavelength, about))


def _positions(spectra: xr.Dataset, lattice: Lattice) -> Array:
    wavelength = np.atleast_1d(spectra["wavelength"].values)
    if len(wavelength) < 2 or not (wavelength > 0).all() or len(set(wavelength)) < len(wavelength):
        raise StarloomError("The spectra need two wavelengths or more, all positive and distinct.")
    return lattice.position_of(wavelength)


def with_priors(
    pieces: Iterable[xr.Dataset], priors: Mapping[str, Any] | None
) -> Iterator[xr.Dataset]:
    """Consecutive spectra, with the priors of ``starloom.fit`` in place of their own."""
    columns, start = _prior_columns(priors), 0
    for piece in pieces:
        stop = start + piece.sizes["spectrum"]
        for name, values in columns.items():
            if values.ndim and len(values) < stop:
                raise StarloomError(f"{name} has {len(values)} values, and there are more spectra.")
            own = values[start:stop] if values.ndim else np.full(stop - start, values)
            piece = piece.assign({name: ("spectrum", own)})
        _check_priors(piece)
        yield piece
        start = stop
    for name, values in columns.items():
        if values.ndim and len(values) != start:
            raise StarloomError(f"{name} has {len(values)} values, for {start} spectra.")


def _prior_columns(priors: Mapping[str, Any] | None) -> dict[str, Array]:
    """The ``prior_*`` variables, of shape () or (n,), from each quantity's (mean, error)."""
    columns: dict[str, Array] = {}
    for name, pair in (priors or {}).items():
        if name not in QUANTITIES:
            raise StarloomError(f"There is no prior on {name!r}, only on {', '.join(QUANTITIES)}.")
        try:
            mean, error = (_in_unit(value, QUANTITIES[name].unit) for value in pair)
        except (TypeError, ValueError) as fault:
            raise StarloomError(
                f"The prior on {name} must be a pair, (mean, error): {fault}"
            ) from None
        columns |= {f"prior_{name}": mean, f"prior_{name}_err": error}
    return columns


def _in_unit(value: Any, unit: str) -> Array:
    if hasattr(value, "to_value") and unit in ("K", "km/s"):
        value = value.to_value(unit)
    plain: Array = np.ma.filled(np.ma.asarray(getattr(value, "value", value), float), np.nan)
    if plain.ndim > 1:
        raise ValueError(f"its shape is {plain.shape}")
    return np.asarray(plain)


def _check_priors(spectra: xr.Dataset) -> None:
    for name in QUANTITIES:
        mean, error = spectra[f"prior_{name}"].values, spectra[f"prior_{name}_err"].values
        possible = np.isfinite(mean) & (error >= 0) & ((mean > 0) | (name != "teff"))
        if (bad := ~np.isnan(mean) & ~possible).any():
            row = bad.argmax()
            raise StarloomError(
                f"{spectra['spectrum_id'].values[row]}: the prior on {name} is {mean[row]} ± "
                f"{error[row]}. It needs a possible value, and an error of 0 or more."
            )
