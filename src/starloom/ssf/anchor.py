"""Physical units: the model grid tells what share of a star's light falls on the reddest pixels.

There the flux depends least on Teff, and on the molecular opacity that models lack.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from starloom.schema import Array
from starloom.spectral import photometry
from starloom.spectral.photometry import SOLAR_LUMINOSITY, SOLAR_TEFF
from starloom.ssf.grid_table import black_body, ln_ratio_to_black_body
from starloom.ssf.m_dwarfs import DwarfScale

if TYPE_CHECKING:
    from starloom.grid.basis import Basis
    from starloom.spectral.lattice import Lattice

RED_WINDOW_KMS = 13_800
"""The width of the reddest part of a library, at which its stars are scaled to the grid."""
_NODES = (24, 11, 13)
_G_MISSING = 0.1
"""The default lattice lacks the ultraviolet tail of Gaia's G, which moves M_G by about 0.01."""


@dataclass(frozen=True)
class Anchor:
    """Tables on even steps of ln Teff, log g and [Fe/H], for a star of one solar luminosity."""

    bounds: Array
    """(2, 3): the tables' first and last nodes."""
    widths: Array
    """Of each pixel in Å; 0 for all but the reddest that the grid has."""
    ln_share: Array
    """Of the luminosity that falls within ``widths``."""
    abs_g: Array

    def luminosity_density(self, flux: Array, stars: Array, luminosity: Array | float) -> Array:
        """(star,): the factor that takes each row of (star, pixel) flux to erg/s/Å.

        ``stars`` is (star, 3): Teff in K, log g and [Fe/H]. ``luminosity`` is in solar units.
        """
        share = np.exp(self._look_up(self.ln_share, stars))
        return SOLAR_LUMINOSITY * luminosity * share / (flux @ self.widths)

    def absolute_g(self, stars: Array, luminosity: Array) -> Array:
        """(star,): M_G in mag, from (star, 3) Teff, log g and [Fe/H], and solar luminosities."""
        return self._look_up(self.abs_g, stars) - 2.5 * np.log10(luminosity)

    def _look_up(self, table: Array, stars: Array) -> Array:
        last = np.array(table.shape) - 1
        points = np.c_[np.log(stars[:, 0]), stars[:, 1:]]
        place = ((points - self.bounds[0]) / np.ptp(self.bounds, axis=0)).clip(0, 1) * last
        low = np.minimum(place.astype(int), last - 1)
        corners = low + np.array(list(product((0, 1), repeat=3)))[:, None]
        weights = (1 - np.abs(place - corners)).prod(axis=2)
        return np.asarray((weights * table[tuple(np.moveaxis(corners, 2, 0))]).sum(axis=0))

    def with_dwarfs(self, scale: DwarfScale) -> Anchor:
        """With the M dwarfs as bright as the measured ones."""
        ln_factor = scale(_nodes(self.bounds).reshape(-1, 3)).reshape(_NODES)
        return replace(self, ln_share=self.ln_share + ln_factor)

    @classmethod
    def of(cls, basis: Basis, lattice: Lattice, pixels: slice, teff: tuple[float, float]) -> Anchor:
        """At solar [α/Fe]. Past the grid's Teff, the nearest model is scaled as a black body.

        ``abs_g`` is NaN on a lattice that does not cover Gaia's G.
        """
        bounds = np.array([[np.log(0.88 * teff[0]), 0, -2.5], [np.log(1.12 * teff[1]), 5, 0.5]])
        wavelength = lattice.wavelength
        red = np.flatnonzero(basis.covered[pixels])[-lattice.pixels_in(RED_WINDOW_KMS) :]
        widths = np.zeros(lattice.size)
        widths[pixels][red] = np.gradient(wavelength)[pixels][red]
        has_g = photometry.missing_share(wavelength, "G") <= _G_MISSING
        shares, magnitudes = [], []
        for plane in _nodes(bounds).reshape(_NODES[0], -1, 3):
            labels = _onto_models(basis, np.c_[plane, np.zeros(len(plane))])
            flux = np.exp(ln_ratio_to_black_body(basis, labels, wavelength, 1.0))
            flux *= black_body(plane[:1, 0], wavelength)
            shares.append(flux @ widths)
            magnitudes.append(
                photometry.absolute_magnitude(wavelength, flux * SOLAR_LUMINOSITY, "G", _G_MISSING)
                if has_g
                else np.full(len(flux), np.nan)
            )
        tables = np.reshape([np.log(shares), magnitudes], (2, *_NODES))
        return cls(bounds, widths[pixels], *tables)


def _nodes(bounds: Array) -> Array:
    """(*_NODES, 3): Teff, log g and [Fe/H]."""
    ln_teff, logg, feh = map(np.linspace, *bounds, _NODES)
    return np.stack(np.meshgrid(np.exp(ln_teff), logg, feh, indexing="ij"), axis=-1)


def _onto_models(basis: Basis, labels: Array) -> Array:
    """Labels of one Teff, each moved to the nearest of them at which the grid has models."""
    labels = labels.clip(*basis.limits)
    covered = labels[basis.covers(labels)]
    if not len(covered):
        return labels
    return np.asarray(covered[np.abs(labels[:, None] - covered).sum(axis=2).argmin(axis=1)])


def usual_luminosity(teff: Array, logg: Array, feh: Array) -> Array:
    """In solar units, from the radius of a normal star (Torres, Andersen & Giménez 2010)."""
    x = np.log10(teff) - 4.1
    log_radius = 2.4427 + 0.6679 * x + 0.1771 * x**2 + 0.705 * x**3
    log_radius += -0.21415 * logg**2 + 0.02306 * logg**3 + 0.04173 * feh
    return np.asarray(100**log_radius * (teff / SOLAR_TEFF) ** 4)
