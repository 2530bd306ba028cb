"""The numbers that predictions and populations take: their meanings, units and limits."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from starloom.errors import StarloomError
from starloom.schema import QUANTITIES, Array, Variable
from starloom.schema.spectra import KNOWN

KEYWORDS = QUANTITIES | {
    "abs_g": KNOWN["known_abs_g"],
    "luminosity": Variable("Bolometric luminosity", "solLum"),
    "vsini": Variable("Projected rotation velocity", "km/s"),
    "distance": Variable("Distance", "pc"),
    "age": Variable("Age", "Gyr"),
    "mh": Variable("Total metallicity [M/H], which chooses the isochrone", "dex"),
    "sigma": Variable("Velocity dispersion", "km/s"),
    "redshift": Variable("Redshift"),
    "mass": Variable("Mass of the stars when they formed", "solMass"),
    "wavelength": Variable("Wavelength", "Angstrom"),
    "fwhm": Variable("FWHM of the instrument's lines, the pixel included", "Angstrom"),
}
LIMITS = {
    "teff": (1000, 2e6),
    "logg": (-3, 10),
    "feh": (-7, 1.5),
    "mh": (-7, 1.5),
    "luminosity": (1e-9, 1e12),
    "av": (-5, 30),
    "rv": (-3000, 3000),
    "vsini": (0, 1000),
    "distance": (1e-6, 1e9),
    "c_fe": (-1.25, 3),
    "n_fe": (-0.8, 2),
    "mg_fe": (-0.5, 0.75),
    "ba_fe": (-1.5, 2.5),
    "age": (1e-5, 100),
    "sigma": (0, 2000),
    "redshift": (-0.01, 20),
}
"""Past these, a value is in other units, or stands for a missing one."""


def numbers_of(name: str, values: Any) -> Array:
    """A keyword's value as plain floats. An astropy unit is converted, and a masked one is NaN."""
    unit = getattr(values, "unit", None)
    wanted = "dex(cm/s2)" if name == "logg" and unit != "dex" else KEYWORDS[name].unit
    try:
        numbers = np.asarray(values, float)
        if isinstance(values, np.ma.MaskedArray):
            numbers = np.where(values.mask, np.nan, numbers)
        if unit is None or unit == "" or wanted in ("", "dex"):
            return numbers
        return np.asarray(unit.to(wanted, numbers))
    except (TypeError, ValueError) as error:
        raise StarloomError(f"{name} must be numbers: {error}") from error


def broadcast(values: Mapping[str, Array]) -> dict[str, Array]:
    """Views of the arrays in one shape, which take no memory."""
    try:
        return dict(zip(values, np.broadcast_arrays(*values.values()), strict=True))
    except ValueError:
        shapes = ", ".join(f"{name} {own.shape}" for name, own in values.items())
        raise StarloomError(f"The shapes do not broadcast: {shapes}.") from None
