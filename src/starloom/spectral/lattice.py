"""Wavelengths: in air and in vacuum, and on the lattice that spectra and models share.

The lattice is in vacuum, in even steps of log10 λ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from starloom.errors import StarloomError
from starloom.schema import Array

if TYPE_CHECKING:
    from starloom.params.grid import LatticeSettings

LIGHT_SPEED = 299_792.458
"""km/s"""
FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))
_SPEED_PER_DEX = LIGHT_SPEED * float(np.log(10))


@dataclass(frozen=True)
class Lattice:
    """``size`` pixels at log10(λ / Å) = ``start`` + ``step`` × i, in vacuum."""

    start: float
    step: float
    size: int

    @classmethod
    def from_settings(cls, settings: "LatticeSettings") -> "Lattice":
        """The lattice that params.yaml describes.

        The step is rounded to three digits, and the ends to whole steps. So the settings need
        few digits, and lattices of one step share their pixels.
        """
        step = float(f"{settings.pixel_kms / _SPEED_PER_DEX:.3g}")
        first, last = (round(float(np.log10(end)) / step) for end in settings.wavelengths)
        return cls(round(first * step, 10), step, last - first + 1)

    @classmethod
    def of(cls, wavelength: Array) -> "Lattice":
        """The lattice of a product's wavelength coordinate, in vacuum Å."""
        with np.errstate(invalid="ignore", divide="ignore"):
            logs = np.log10(np.asarray(wavelength, float))
        step = (logs[-1] - logs[0]) / (len(logs) - 1) if len(logs) > 1 else np.nan
        if not (step > 0 and np.abs(np.diff(logs) / step - 1).max() < 1e-3):
            raise StarloomError("The wavelengths do not ascend in even steps of log10 λ.")
        return cls(round(float(logs[0]), 10), float(f"{step:.8g}"), len(logs))

    def __str__(self) -> str:
        first, last = self.wavelength[[0, -1]]
        return f"{first:.0f}–{last:.0f} Å in pixels of {self.pixel_speed:.3g} km/s"

    @cached_property
    def wavelength(self) -> Array:
        """(size,): the centre of each pixel, in vacuum Å."""
        return self.wavelength_at(np.arange(self.size))

    @cached_property
    def pixel_speed(self) -> float:
        """The width of a pixel in km/s."""
        return _SPEED_PER_DEX * self.step

    def wavelength_at(self, position: Array) -> Array:
        """Vacuum wavelength in Å at positions counted in pixels."""
        return 10 ** (self.start + self.step * position)

    def position_of(self, wavelength: Array) -> Array:
        """Position in pixels of vacuum wavelengths in Å."""
        return (np.log10(wavelength) - self.start) / self.step

    def pixels_in(self, speed: float) -> int:
        """The whole number of pixels nearest to a width in km/s, and at least 1."""
        return max(round(speed / self.pixel_speed), 1)

    def sigma_of(self, resolving_power: float | Array) -> Array:
        """Gaussian sigma, in pixels, of lines whose FWHM is λ / R."""
        return LIGHT_SPEED / (np.asarray(resolving_power) * FWHM_PER_SIGMA * self.pixel_speed)

    def within(self, *ranges: tuple[float, float]) -> Array:
        """(size,): which pixels lie in any of the ranges, given in vacuum Å."""
        inside = np.zeros(self.size, bool)
        for low, high in ranges:
            inside |= (low <= self.wavelength) & (high >= self.wavelength)
        return inside


DEFAULT_LATTICE = Lattice(3.5589, 1e-4, 4563)
"""MaStar's wavelengths, which the default settings describe."""


def _refractive_index(vacuum: Array) -> Array:
    """Of air, by the IAU standard (Morton 2000, ApJS 130, 403, Eq. 8)."""
    s2 = (1e4 / vacuum) ** 2
    return 1.0000834254 + 0.02406147 / (130 - s2) + 0.00015998 / (38.9 - s2)


def vacuum_to_air(vacuum: Array) -> Array:
    """Å to Å, above 2000 Å."""
    return vacuum / _refractive_index(vacuum)


def air_to_vacuum(air: Array) -> Array:
    """Å to Å, above 2000 Å; the inverse of ``vacuum_to_air`` to 1e-7 Å."""
    return air * _refractive_index(air * _refractive_index(air))
