"""The shift from the observatory's frame to that of the solar system's barycentre."""

import math

import numpy as np

from starloom.schema import Array
from starloom.spectra.keywords import MJD_ZERO, Keywords, as_mjd, dates, first_of, number, pointing
from starloom.spectra.observed import Observed

_SITES = (
    ("OBSGEO-L", "OBSGEO-B"), ("ESO TEL GEOLON", "ESO TEL GEOLAT"), ("GEO_LONG", "GEO_LAT"),
    ("GEOLON", "GEOLAT"), ("LON-OBS", "LAT-OBS"), ("LONG_OBS", "LAT_OBS"), ("LONGITUD", "LATITUDE"),
)  # fmt: skip
"""Degrees east and north. SITELONG is not used: observatories disagree on its sign."""
_FIRST_MJD, _LAST_MJD = 15_020, 88_069
"""The years 1900 and 2100, between which the built-in ephemeris holds."""
_EARTH_RADIUS = 6378.137
"""km"""
_TURNS_A_DAY, _TURNS_AT_J2000, _J2000 = 1.00273781191135448, 0.7790572732640, 51544.5
"""The Earth's rotation angle (IERS Conventions 2010, Eq. 5.14)."""


def barycentric_velocity(observed: Observed) -> float | None:
    """The observer's speed towards the star in km/s; None without a time or a sure position.

    The Earth's orbit is astropy's built-in one, and its rotation needs no table at this precision,
    so nothing is downloaded. Without a site, the rotation's 0.5 km/s or less is left out.
    """
    known = pointing(observed.header)
    known |= {key: value for key, value in observed.numbers.items() if math.isfinite(value)}
    ra, dec, mjd = known["ra"], known["dec"], _middle(observed.header, known["mjd"])
    if not (_FIRST_MJD < mjd < _LAST_MJD and abs(dec) <= 90 and abs(ra) <= 360) or ra == dec == 0:
        return None
    if observed.ra_is_doubtful:  # the wrong unit could cost 60 km/s
        return None
    from astropy.coordinates import get_body_barycentric_posvel
    from astropy.time import Time

    _, orbit = get_body_barycentric_posvel("earth", Time(mjd, format="mjd", scale="tdb"), "builtin")
    ra, dec = math.radians(ra), math.radians(dec)
    star = np.array([math.cos(dec) * math.cos(ra), math.cos(dec) * math.sin(ra), math.sin(dec)])
    return float(star @ (orbit.xyz.to_value("km/s") + _rotation(observed.header, mjd)))


def _middle(header: Keywords, start: float) -> float:
    """The MJD of the middle of the exposure."""
    start = min([start, *dates(header)], key=lambda mjd: mjd % 1 == 0)  # A bare date comes last.
    stated = (
        number(first_of(header, "MJD-AVG", "MJD-MID", "TMID")),
        number(header.get("JD-MID")) - MJD_ZERO,
        as_mjd(header.get("DATE-AVG")),
        start + number(header.get("EXPTIME")) / 2 / 86400,
    )
    return next((mjd for mjd in stated if _FIRST_MJD < mjd < _LAST_MJD), start)


def _rotation(header: Keywords, mjd: float) -> Array:
    """The site's velocity about the Earth's axis, in km/s."""
    x, y = (number(header.get(f"OBSGEO-{axis}")) / 1000 for axis in "XY")
    for keys in _SITES:
        east, north = (math.radians(number(header.get(key))) for key in keys)
        if math.isnan(x + y) and math.isfinite(east + north):
            x, y = (_EARTH_RADIUS * math.cos(north) * f(east) for f in (math.cos, math.sin))
    if not math.hypot(x, y) < 2 * _EARTH_RADIUS:
        return np.zeros(3)
    angle = 2 * math.pi * (_TURNS_AT_J2000 + _TURNS_A_DAY * (mjd - _J2000)) + math.atan2(y, x)
    speed = math.hypot(x, y) * 2 * math.pi * _TURNS_A_DAY / 86400
    return speed * np.array([-math.sin(angle), math.cos(angle), 0])
