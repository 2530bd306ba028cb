"""Synthetic magnitudes, through speclite's filter curves."""

from functools import cache

import numpy as np

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.spectral.lattice import LIGHT_SPEED

MAX_MISSING = 0.005
"""The share of a filter's response that may lie past a spectrum's ends."""
SOLAR_LUMINOSITY = 3.828e33
SOLAR_TEFF, SOLAR_LOGG = 5772, 4.438
"""In erg/s, K and log10 of cm/s²: the nominal values of IAU 2015 Resolution B3."""

TEN_PARSEC_SPHERE = 4 * np.pi * 3.0856776e19**2
"""cm²"""
_AB_FLUX = 3.631e-20 * LIGHT_SPEED * 1e13
"""f_λ λ², in erg Å/s/cm², of a source of AB magnitude 0."""
_SHORT_NAMES = {band: f"bessell-{band}" for band in "UBVRI"} | {
    band: f"gaiadr3-{band}" for band in ("G", "BP", "RP")
}
_AB_MINUS_VEGA = {
    # Bessell, Castelli & Plez 1998, Table A2
    "bessell-U": 0.770,
    "bessell-B": -0.120,
    "bessell-V": 0.0,
    "bessell-R": 0.186,
    "bessell-I": 0.444,
    # The differences of Gaia EDR3's two sets of zero points
    "gaiadr3-G": 0.1137,
    "gaiadr3-BP": 0.0154,
    "gaiadr3-RP": 0.3561,
}


def system_of(name: str) -> str:
    """Vega for UBVRI and Gaia DR3, as they are always quoted; AB for every other filter."""
    return "Vega" if _SHORT_NAMES.get(name, name) in _AB_MINUS_VEGA else "AB"


@cache
def _curve(name: str) -> tuple[Array, Array]:
    from speclite import filters

    try:
        curve = filters.load_filter(_SHORT_NAMES.get(name, name))
    except ValueError as error:
        raise StarloomError(
            f"There is no filter {name!r}. Use {', '.join(_SHORT_NAMES)}, or speclite's GROUP-BAND "
            f"such as panstarrs-g, where GROUP is one of {', '.join(filters.filter_group_names)}."
        ) from error
    # Bessell's curves weight energy, and all the others photons.
    per_photon = 1 / curve.wavelength if curve.meta["group_name"] == "bessell" else 1
    return curve.wavelength, curve.response * per_photon


def missing_share(wavelength: Array, name: str) -> float:
    """The share of a flat-f_ν source's photons in a filter that falls past the wavelengths."""
    own, response = _curve(name)
    fine = np.geomspace(own[0], own[-1], 4000)
    photons = np.interp(fine, own, response)
    return float(photons[(fine < wavelength[0]) | (fine > wavelength[-1])].sum() / photons.sum())


def covers(wavelength: Array, name: str) -> bool:
    """Whether a spectrum on these wavelengths, in Å, has a magnitude in the filter."""
    return missing_share(wavelength, name) <= MAX_MISSING


def absolute_magnitude(
    wavelength: Array, luminosity: Array, name: str, max_missing: float = MAX_MISSING
) -> Array:
    """Of L_λ in erg/s/Å along the last axis, as seen from 10 pc."""
    found = magnitude(wavelength, luminosity, name, max_missing)
    return np.asarray(found + 2.5 * np.log10(TEN_PARSEC_SPHERE))


def magnitude(wavelength: Array, flux: Array, name: str, max_missing: float = MAX_MISSING) -> Array:
    """Of f_λ in erg/s/cm²/Å along the last axis, in the filter's system (SSF paper, Eq. 4, 5)."""
    missing = missing_share(wavelength, name)
    if missing > max_missing:
        raise StarloomError(
            f"The spectrum, {wavelength[0]:.0f}–{wavelength[-1]:.0f} Å, does not cover the filter "
            f"{name}: {missing:.1%} of its response lies outside."
        )
    weights = np.interp(wavelength, *_curve(name), 0, 0) * wavelength * np.gradient(wavelength)
    ab = -2.5 * np.log10(flux @ weights / (_AB_FLUX / wavelength**2 @ weights))
    return np.asarray(ab - _AB_MINUS_VEGA.get(_SHORT_NAMES.get(name, name), 0))
