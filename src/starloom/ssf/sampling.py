"""The resolution and the pixels at which a predicted spectrum is returned."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from starloom.errors import StarloomError
from starloom.schema import Array, Variable
from starloom.spectral.lattice import Lattice, air_to_vacuum, vacuum_to_air
from starloom.spectral.lsf import PIXEL_VARIANCE, shortfall, smooth
from starloom.spectral.resample import pixel_edges, pixel_widths, rebin
from starloom.ssf.quantities import KEYWORDS, numbers_of

LOWEST_RESOLVING_POWER = 10
_WIDTH_SLACK = 1.02
_GAP = 3
"""A step this many times the one on a pixel's other side is a gap, which it does not span."""


class Sampling:
    """Takes spectra on a model's own pixels to those of one instrument.

    Parameters
    ----------
    own, own_sigma : (model pixel,) arrays
        The model's vacuum wavelengths in Å, and its line width in its pixels.
    resolving_power, fwhm, wavelength, air
        As for ``Predictor.predict``. What the model cannot give is refused.
    """

    def __init__(
        self,
        own: Array,
        own_sigma: Array,
        resolving_power: float | None = None,
        fwhm: Any = None,
        wavelength: Any = None,
        air: bool = False,
    ) -> None:
        self.own, self.own_sigma, self.air = own, own_sigma, air
        self.wavelength = in_medium = vacuum_to_air(own) if air else own
        self.edges: Array | None = None
        """(2, pixel): of the returned pixels, in vacuum, if they are not the model's own."""
        self.outside, used = np.zeros(len(own), bool), slice(None)
        if wavelength is not None:
            self.wavelength = numbers_of("wavelength", wavelength).copy()
            edges, self.outside = _pixels(self.wavelength, *pixel_edges(in_medium)[[0, -1]])
            self.edges = air_to_vacuum(edges) if air else edges
            start, stop = np.searchsorted(own, [self.edges.min(), self.edges.max()])
            used = slice(max(start - 1, 0), stop + 1)
        self.sigma = own_sigma
        """The line width that is returned, at each of the model's pixels."""
        if resolving_power is not None or fwhm is not None:
            power = _power_at(in_medium, self.wavelength, resolving_power, fwhm)
            sigma_of = Lattice.of(own).sigma_of
            _check_width(in_medium[used], power[used], sigma_of(1) / own_sigma[used])
            self.sigma = np.maximum(sigma_of(power), own_sigma)

    def smoothed(self, flux: Array) -> Array:
        """(star, pixel) flux on ``own``, at the resolution asked for."""
        extra = shortfall(self.own_sigma, self.sigma)
        return smooth(flux, extra) if extra.any() else flux

    def rebinned(self, flux: Array) -> Array:
        """(star, pixel) flux on ``own``, averaged onto the returned pixels; NaN past its ends."""
        if self.edges is None:
            return flux
        edges = np.unique(self.edges)
        found = rebin(self.own, flux, edges).take(edges.searchsorted(self.edges[0]), 1, mode="clip")
        found[:, self.outside] = np.nan
        return found

    def interpolated(self, values: Array) -> Array:
        """Values that vary slowly over ``own``, at the returned pixels."""
        if self.edges is None:
            return values
        return np.interp(self.edges.mean(axis=0), self.own, values)

    def coords(self) -> dict[str, xr.Variable]:
        """``wavelength``, with its medium, and the lines' ``fwhm``, the pixel included."""
        lattice = Lattice.of(self.own)
        width = pixel_widths(lattice.position_of(self.wavelength))
        sigma = np.sqrt(self.interpolated(self.sigma) ** 2 + PIXEL_VARIANCE * width**2)
        fwhm = self.wavelength / np.asarray(lattice.sigma_of(1) / sigma, np.float32)
        medium = Variable(f"Wavelength in {'air' if self.air else 'vacuum'}", "Angstrom")
        return {
            "wavelength": xr.Variable("wavelength", self.wavelength, medium.attrs),
            "fwhm": xr.Variable("wavelength", fwhm, KEYWORDS["fwhm"].attrs),
        }


def is_in_air(spectra: xr.DataArray | xr.Dataset) -> bool:
    """Whether the coordinate ``wavelength`` says that it is in air."""
    return spectra["wavelength"].attrs.get("long_name", "").endswith("in air")


def _pixels(centres: Array, first: float, last: float) -> tuple[Array, Array]:
    """(2, pixel) edges, held between the model's ends in Å, and which centres lie past those."""
    if centres.ndim != 1 or len(centres) < 2 or not (np.diff(centres) > 0).all():
        raise StarloomError("wavelength must be two or more ascending values, in Å.")
    outside = (centres < first) | (centres > last)
    if outside.any():
        message = (
            f"The wavelengths {centres[0]:g}–{centres[-1]:g} Å reach past the model's, "
            f"{first:.1f}–{last:.1f} Å"
        )
        if outside.all():
            raise StarloomError(f"{message}, and none lies within them.")
        warnings.warn(f"{message}, so {outside.sum():,} pixels are NaN.", stacklevel=4)
    edges = pixel_edges(centres)
    below, above = centres - edges[:-1], edges[1:] - centres
    low = np.where(below > _GAP * above, centres - above, edges[:-1])
    high = np.where(above > _GAP * below, centres + below, edges[1:])
    return np.clip([low, high], first + 1e-6, last - 1e-6), outside


def _power_at(wavelength: Array, returned: Array, power: float | None, fwhm: Any) -> Array:
    """The resolving power asked for, at wavelengths in Å; ``fwhm`` is held at its ends."""
    if power is not None:
        if fwhm is not None:
            raise StarloomError("Give resolving_power or fwhm, not both.")
        if not (isinstance(power, Real) and 0 < float(power) < np.inf):
            raise StarloomError(f"resolving_power must be one number above 0, not {power!r}.")
        return np.full(len(wavelength), float(power))
    places = returned
    if callable(fwhm):
        fwhm = fwhm(returned)
    elif isinstance(fwhm, tuple | list) and len(fwhm) == 2 and np.ndim(fwhm[0]) == 1:
        places, fwhm = numbers_of("wavelength", fwhm[0]), fwhm[1]
    widths = numbers_of("fwhm", fwhm)
    if widths.shape not in ((), places.shape) or not (np.diff(places) > 0).all():
        raise StarloomError(
            f"fwhm must be a number, a value for each of the {len(returned):,} pixels, a pair "
            "of ascending wavelengths and their widths, or a function of wavelength."
        )
    if not (np.isfinite(widths) & (widths > 0)).all():
        raise StarloomError("fwhm must be positive, in Å.")
    return wavelength / np.interp(wavelength, places, np.broadcast_to(widths, places.shape))


def _check_width(wavelength: Array, asked: Array, own: Array) -> None:
    worst, lowest = (asked / own).argmax(), asked.argmin()
    if asked[worst] > _WIDTH_SLACK * own[worst]:
        at = wavelength[worst]
        raise StarloomError(
            f"A resolving power of {asked[worst]:.0f} (a FWHM of {at / asked[worst]:.2f} Å) is "
            f"above the model's, which falls to {own[worst]:.0f} ({at / own[worst]:.2f} Å) at "
            f"{at:.0f} Å. Ask for broader lines, or for wavelengths where the model is sharper."
        )
    if asked[lowest] < LOWEST_RESOLVING_POWER:
        raise StarloomError(
            f"The FWHM is {wavelength[lowest] / asked[lowest]:g} Å at {wavelength[lowest]:.0f} Å, "
            f"which is a resolving power below {LOWEST_RESOLVING_POWER}."
        )
