"""The functions with which users read spectra from files, arrays and specutils objects."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pydantic import ValidationError

from starloom.errors import StarloomError
from starloom.params.section import faults
from starloom.params.spectra import Calibration, Frame, Unstated
from starloom.schema import Array
from starloom.schema.spectra import PHOTOMETRY
from starloom.spectra.arrays import (
    as_floats,
    from_arrays,
    from_objects,
    in_angstroms,
    is_spectrum_object,
)
from starloom.spectra.exposures import named_files
from starloom.spectra.inputs import FileMap, Inputs, find_inputs, here
from starloom.spectra.join import Labels
from starloom.spectra.library import datasets, read_parts, resample
from starloom.spectra.observed import Named, Observed
from starloom.spectra.standard import suited_lattice
from starloom.spectral.lattice import DEFAULT_LATTICE, Lattice
from starloom.tables.labels import without_sentinels
from starloom.tables.table import conversion

_LARGEST = 3_000_000
"""Bytes. A larger file may hold more spectra than a worker should hand back at once."""


def read_spectra(
    paths: Any,
    *,
    resolving_power: float | None = None,
    fwhm: float | None = None,
    air: bool | None = None,
    frame: Frame | None = None,
    labels: Path | str | None = None,
    at_rest: bool | None = None,
    flux_calibration: Calibration | None = None,
    dereddened: bool | None = None,
    columns: Mapping[str, str] | str | None = None,
    mask: Any = None,
    lattice: Lattice | None = None,
    native: bool = False,
) -> xr.Dataset:
    """Read one or many files, folders or specutils ``Spectrum`` objects, in any mix of formats.

    Parameters
    ----------
    paths
        A file, a folder or a ``Spectrum``, or a list of them. Subfolders are searched too.
    resolving_power, fwhm
        The resolution of files that do not state theirs, as λ / FWHM or as the FWHM in Å.
    air
        True for wavelengths in air and False for vacuum, in files that do not state it.
    frame
        The frame of the wavelengths, in files that do not state it: "barycentric", "heliocentric",
        "topocentric" or "rest".
    labels
        A table of star ids, known labels and priors. One that lies among the files is used too.
    at_rest
        Whether the wavelengths of every file are in the star's rest frame.
    flux_calibration
        Whether every file's flux is "absolute", "relative" or "normalised". A_V needs "absolute".
    dereddened
        Whether extinction has already been removed from every file.
    columns
        Headings that starloom does not know, such as ``{"wavelength": "w", "flux": "s"}``.
    mask
        Ranges to leave out, in Å as the files have them, such as ``[(6540, 6590)]``.
    lattice
        The wavelengths to resample to. The default is MaStar's.
    native
        Choose wavelengths that suit the range and the resolution of the files instead.

    Returns
    -------
    xarray.Dataset
        On (spectrum, wavelength). A spectrum that cannot be read has the reason in ``read_error``.

    Examples
    --------
    >>> import starloom
    >>> flux = starloom.load_ssf().predict(teff=5777, logg=4.44, feh=0, resolving_power=1500)
    >>> flux.to_series().to_csv("sun.csv")  # two columns, wavelength and flux
    >>> spectra = starloom.read_spectra("sun.csv", resolving_power=1500, air=False)
    >>> spectra["spectrum_id"].item(), spectra["read_error"].item()
    ('sun.csv', '')
    """
    return concatenated(iter_spectra(**locals()))


def iter_spectra(
    paths: Any,
    *,
    labels: Path | str | None = None,
    lattice: Lattice | None = None,
    native: bool = False,
    map_: FileMap = here,
    **unstated: Any,
) -> Iterator[xr.Dataset]:
    """As ``read_spectra``, but at most 256 spectra at a time, so that memory stays flat.

    A bad label table is refused before the first of them is given. ``paths`` may be the result of
    ``find_inputs``, and ``map_`` may read the files on other processes.
    """
    settings = as_settings(unstated)
    given = [] if labels is None else [Path(labels).expanduser()]
    inputs, objects = _find(paths, skip=given)

    def named() -> Iterator[Named]:
        yield from named_files(inputs.spectra, settings.columns, inputs.starts)
        yield from _numbered(from_objects(objects))

    tables = Labels(inputs.tables, given, inputs.spectra)
    tables.check(named())
    lattice = _lattice(named(), settings, lattice, native)
    from_files = read_parts(inputs, settings, lattice, tables, map_, _LARGEST)
    from_memory = resample(_numbered(from_objects(objects)), settings, lattice)
    return datasets(chain(from_files, from_memory), lattice, tables)


def make_spectra(
    wavelength: Any,
    flux: Any = None,
    ivar: Any = None,
    *,
    resolving_power: Any = None,
    fwhm: Any = None,
    air: bool | None = None,
    frame: Frame | None = None,
    at_rest: bool | None = None,
    flux_calibration: Calibration | None = None,
    dereddened: bool | None = None,
    mask: Any = None,
    lattice: Lattice | None = None,
    native: bool = False,
    **known: Any,
) -> xr.Dataset:
    """Spectra from arrays or Quantities, or from specutils ``Spectrum`` objects given alone.

    Parameters
    ----------
    wavelength, flux, ivar
        One spectrum, a 2-D stack, or a list of spectra. Wavelengths are in Å and flux is per unit
        wavelength, unless their units say otherwise. Without ``ivar`` the noise is estimated.
    resolving_power, fwhm
        λ / FWHM, or the FWHM in Å: one number, or one for each pixel.
    air, frame, at_rest, flux_calibration, dereddened, mask, lattice, native
        As for ``read_spectra``.
    **known
        For ages and distances: ``v_mag``, ``b_mag``, ``g_mag``, ``bp_mag``, ``rp_mag``, ``b_v``,
        ``bp_rp`` and ``av`` in mag, and ``parallax`` and ``parallax_err`` in mas. Each is a
        number, or has one for each spectrum, with NaN where it is not known.

    Returns
    -------
    xarray.Dataset
        On (spectrum, wavelength), resampled and ready for ``fit``.

    Examples
    --------
    >>> import starloom
    >>> flux = starloom.load_ssf().predict(teff=[5000, 6000], logg=4.5, feh=0, resolving_power=1500)
    >>> ivar = (100 / flux.values) ** 2  # S/N of 100
    >>> spectra = starloom.make_spectra(flux.wavelength, flux, ivar, resolving_power=1500)
    >>> spectra["flux"].shape
    (2, 4563)
    """
    options = {name: value for name, value in locals().items() if name in Unstated.model_fields}
    widths = {n: options[n] for n in ("resolving_power", "fwhm") if np.iterable(options[n])}
    settings = as_settings(options | dict.fromkeys(widths, 1))  # The arrays take precedence.
    if widths:
        settings = settings.model_copy(update=dict.fromkeys(widths))
    objects = wavelength if isinstance(wavelength, list | tuple) and wavelength else [wavelength]
    if flux is None and not all(map(is_spectrum_object, objects)):
        raise StarloomError("make_spectra needs a wavelength and a flux, or a specutils Spectrum.")

    def spectra() -> Iterator[Named]:
        if flux is None:
            return _numbered(from_objects(objects, **widths))
        return _numbered(from_arrays(wavelength, flux, ivar, **widths))

    lattice = _lattice(spectra(), settings, lattice, native)
    made = concatenated(datasets(resample(spectra(), settings, lattice), lattice))
    for name, values in known.items():
        made[f"known_{name}"].values[:] = _known_column(name, values, made.sizes["spectrum"])
    return made


def _known_column(name: str, values: Any, count: int) -> Array:
    """One of ``make_spectra``'s magnitudes or parallaxes, in the unit of its column."""
    if f"known_{name}" not in PHOTOMETRY:
        raise TypeError(f"make_spectra() got an unexpected keyword argument {name!r}")
    try:
        factor = conversion(str(getattr(values, "unit", None) or ""), "mas" * ("parallax" in name))
        plain = np.broadcast_to(as_floats(values) * factor, count)
    except (TypeError, ValueError) as error:
        raise StarloomError(
            f"{name} must be a number, or one for each of {count} spectra"
        ) from error
    return without_sentinels(plain, name)


def _find(paths: Any, skip: Iterable[Path]) -> tuple[Inputs, list[Any]]:
    """The files, and the specutils objects, that ``paths`` stands for."""
    single = isinstance(paths, str | os.PathLike) or is_spectrum_object(paths)
    items = [] if isinstance(paths, Inputs) else [paths] if single else list(paths)
    objects = [item for item in items if is_spectrum_object(item)]
    roots = [Path(item).expanduser() for item in items if not is_spectrum_object(item)]
    inputs = paths if isinstance(paths, Inputs) else find_inputs(roots, skip)
    if not inputs.spectra and not objects:
        raise StarloomError(f"There are no spectra in {', '.join(map(str, roots)) or 'the list'}.")
    return inputs, objects


def _lattice(
    spectra: Iterable[Named], settings: Unstated, lattice: Lattice | None, native: bool
) -> Lattice:
    if native and lattice:
        raise StarloomError("Give a lattice or native=True, not both.")
    return suited_lattice(spectra, settings) if native else lattice or DEFAULT_LATTICE


def as_settings(values: dict[str, Any]) -> Unstated:
    """Options of ``read_spectra``, such as ``resolving_power``, checked and in Å."""
    if values.get("fwhm") is not None:
        values = values | {"fwhm": float(in_angstroms(values["fwhm"]))}
    if hasattr(values.get("mask"), "unit"):
        values = values | {"mask": in_angstroms(values["mask"]).tolist()}
    try:
        return Unstated(**values)
    except ValidationError as error:
        raise StarloomError("; ".join(faults(error)[:3])) from None


def _numbered(spectra: Iterable[Observed]) -> Iterator[Named]:
    return (Named(str(row), [""], [observed]) for row, observed in enumerate(spectra))


def concatenated(pieces: Iterable[xr.Dataset]) -> xr.Dataset:
    """Consecutive spectra as one dataset."""
    found = list(pieces)
    if not found:
        raise StarloomError("There are no spectra: the stack has no rows.")
    return found[0] if len(found) == 1 else xr.concat(found, "spectrum")
