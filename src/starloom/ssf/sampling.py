"""From a model's own pixels to the resolution and wavelengths that were asked for."""

from dataclasses import dataclass

import numpy as np

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.spectral.air import air_to_vacuum, vacuum_to_air
from starloom.spectral.lattice import Lattice
from starloom.spectral.lsf import PIXEL_VARIANCE, shortfall, smooth
from starloom.spectral.resample import pixel_edges, pixel_widths, rebin
from starloom.ssf.request import LOWEST_RESOLVING_POWER, Instrument

_WIDTH_SLACK = 1.02
_GAP = 3
"""A step this many times the one on a pixel's other side is a gap, which it does not span."""


@dataclass(frozen=True)
class Sampling:
    """Takes spectra on a model's own pixels to those of one instrument."""

    own: Array
    """The model's vacuum wavelengths."""
    own_sigma: Array
    """The model's line width at each of them, in its pixels."""
    wavelength: Array
    """The wavelengths that are returned, in Å."""
    air: bool
    edges: Array | None
    """(2, pixel): of the returned pixels, in vacuum, if they are not the model's own."""
    sigma: Array | None
    """The line width asked for, if any, at each of the model's wavelengths."""

    @classmethod
    def of(cls, own: Array, own_sigma: Array, instrument: Instrument) -> "Sampling":
        """Check that a model can give what is asked for."""
        grid, edges, used = instrument.grid(), None, slice(None)
        in_medium = wavelength = vacuum_to_air(own) if instrument.air else own
        if grid is not None:
            edges, (first, last) = _edges(grid), pixel_edges(wavelength)[[0, -1]]
            if grid[0] < first or grid[-1] > last:
                raise StarloomError(
                    f"The wavelengths {grid[0]:g}–{grid[-1]:g} Å reach past the model's, "
                    f"{first:.1f}–{last:.1f} Å."
                )
            edges = edges.clip(first + 1e-6, last - 1e-6)
            wavelength, edges = grid, air_to_vacuum(edges) if instrument.air else edges
            start, stop = np.searchsorted(own, [edges.min(), edges.max()])
            used = slice(max(start - 1, 0), stop + 1)
        power, sigma = instrument.power_at(in_medium, wavelength), None
        if power is not None:
            lattice = Lattice.of(own)
            sigma = lattice.sigma_of(power)
            _check_width(in_medium[used], power[used], (lattice.sigma_of(1) / own_sigma)[used])
        return cls(own, own_sigma, wavelength, instrument.air, edges, sigma)

    def smoothed(self, flux: Array, wavelength: Array, lsf_sigma: Array) -> Array:
        """(star, pixel) flux, whose wavelengths include ``own``, at the resolution asked for."""
        if self.sigma is not None:
            flux = smooth(flux, shortfall(lsf_sigma, np.interp(wavelength, self.own, self.sigma)))
        start = int(wavelength.searchsorted(self.own[0]))
        return flux[:, start : start + len(self.own)]

    def rebinned(self, flux: Array) -> Array:
        """(star, pixel) flux on ``own``, averaged onto the returned pixels."""
        if self.edges is None:
            return flux
        edges = np.unique(self.edges)
        return rebin(self.own, flux, edges)[:, edges.searchsorted(self.edges[0])]

    def interpolated(self, values: Array) -> Array:
        """Values that vary slowly over ``own``, at the returned pixels."""
        if self.edges is None:
            return values
        return np.interp(self.edges.mean(axis=0), self.own, values)

    @property
    def resolving_power(self) -> Array:
        """λ / FWHM at each returned pixel, that pixel's own width included."""
        lattice = Lattice.of(self.own)
        sigma = self.own_sigma if self.sigma is None else np.maximum(self.sigma, self.own_sigma)
        width = pixel_widths(lattice.position_of(self.wavelength))
        total = np.sqrt(self.interpolated(sigma) ** 2 + PIXEL_VARIANCE * width**2)
        return np.asarray(lattice.sigma_of(1) / total, np.float32)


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
            f"fwhm is {wavelength[lowest] / asked[lowest]:g} Å at {wavelength[lowest]:.0f} Å, "
            f"which is a resolving power below {LOWEST_RESOLVING_POWER}."
        )


def _edges(grid: Array) -> Array:
    edges = pixel_edges(grid)
    below, above = grid - edges[:-1], edges[1:] - grid
    low = np.where(below > _GAP * above, grid - above, edges[:-1])
    return np.stack([low, np.where(above > _GAP * below, grid + below, edges[1:])])
