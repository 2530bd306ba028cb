"""Spectra from memory: arrays, masked arrays, Quantities and specutils objects."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.spectra.observed import Observed
from starloom.spectra.units import calibration_of, per_wavelength

_UNCERTAINTY_POWER = {"std": -2, "var": -1, "ivar": 1}


def is_spectrum_object(item: Any) -> bool:
    """Whether this is a specutils ``Spectrum``, which is told without importing specutils."""
    return hasattr(item, "spectral_axis") and hasattr(item, "flux")


def from_objects(objects: Iterable[Any], **widths: Any) -> Iterator[Observed]:
    """The spectra in specutils ``Spectrum`` objects. ``widths`` are as for ``from_arrays``."""
    for spectrum in objects:
        flux, ivar = spectrum.flux, None
        axis = getattr(spectrum, "spectral_axis_index", -1)
        if (uncertainty := spectrum.uncertainty) is not None:
            if not (power := _UNCERTAINTY_POWER.get(uncertainty.uncertainty_type)):
                raise StarloomError(
                    "The uncertainty must be a standard deviation, variance or ivar."
                )
            with np.errstate(divide="ignore"):
                ivar = np.moveaxis(uncertainty.quantity.astype(float) ** power, axis, -1)
        if spectrum.mask is not None:
            flux = np.where(spectrum.mask, np.nan, 1) * flux
        yield from from_arrays(spectrum.spectral_axis, np.moveaxis(flux, axis, -1), ivar, **widths)


def from_arrays(wavelength: Any, flux: Any, ivar: Any, **widths: Any) -> Iterator[Observed]:
    """One spectrum for each row of ``flux``. The others have a row for each, or one for all.

    ``widths`` may hold an array of ``fwhm`` or of ``resolving_power``.
    """
    fluxes = _rows(flux, "flux")
    given = {"wavelength": wavelength, "ivar": ivar} | widths
    others = {name: _rows(values, name) for name, values in given.items() if values is not None}
    for name, rows in others.items():
        if len(rows) not in (1, len(fluxes)):
            raise StarloomError(f"{name} has {len(rows)} rows, and flux has {len(fluxes)}")
    for index, row in enumerate(fluxes):
        unit, values = getattr(row, "unit", None), as_floats(row)
        own: dict[str, Any] = {}
        if values.ndim != 1:
            raise StarloomError("flux must be one spectrum or a 2-D stack, not a number")
        for name, rows in others.items():
            cells = rows[index % len(rows)]
            factor = 1
            if name == "ivar" and unit is not None and getattr(cells, "unit", None) is not None:
                factor = cells.unit.to(unit**-2)
            cells = as_floats(cells) * factor if name == "ivar" else in_angstroms(cells)
            if cells.shape not in ((), (1,), values.shape):
                raise StarloomError(f"{name} has shape {cells.shape}, and flux has {values.shape}")
            own[name] = np.broadcast_to(cells, values.shape)
        per_length = per_wavelength(str(unit or ""), own["wavelength"])
        own |= {"ivar": own["ivar"] / np.square(per_length)} if "ivar" in own else {}
        yield Observed(
            flux=values * per_length, flux_calibration=calibration_of(str(unit or "")), **own
        )


def in_angstroms(values: Any) -> Array:
    """Floats, with NaN for what is masked; a Quantity is converted, and a pure number kept."""
    plain = as_floats(values)
    if str(getattr(values, "unit", None) or ""):
        from astropy import units

        return np.asarray(values.unit.to(units.AA, plain.astype(float), units.spectral()))
    return plain


def _rows(values: Any, name: str) -> list[Any]:
    """The rows of a stack or of a list, each with its own unit and mask."""
    if isinstance(values, list | tuple) and len(values):
        if np.ndim(values[0]):
            return [row for item in values for row in _rows(item, name)]
        if hasattr(values[0], "unit"):
            return [type(values[0])(values)]
        values = [np.nan if value is np.ma.masked else value for value in values]
    values = values if isinstance(values, np.ndarray) else np.asarray(values)
    if values.dtype == object and values.ndim == 1 and len(values) and np.ndim(values[0]):
        return _rows(list(values), name)
    if values.ndim > 2:
        raise StarloomError(
            f"{name} must be one spectrum or a 2-D stack, not of shape {values.shape}"
        )
    if values.ndim == 2 and hasattr(values, "quantity"):  # A table's column loses its unit by rows.
        values = as_floats(values) * values.unit if values.unit else as_floats(values)
    return list(values) if values.ndim == 2 else [values]


def as_floats(values: Any) -> Array:
    """Floats without a unit, and with NaN for what is masked."""
    plain = np.asarray(getattr(values, "unmasked", values))
    plain = plain if plain.dtype.kind == "f" else plain.astype(float)
    mask = getattr(values, "mask", None)
    return np.where(mask, np.nan, plain) if isinstance(mask, np.ndarray) else plain
