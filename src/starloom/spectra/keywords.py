"""What header keywords say of a spectrum: its wavelengths, frame, resolution, name and position."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np

from starloom.errors import StarloomError
from starloom.params.spectra import Calibration, Frame
from starloom.schema import Array
from starloom.spectra.units import angstroms_in
from starloom.tables.labels import degrees

Keywords = Mapping[str, Any]
_RESOLVING_POWER = ("SPEC_RES", "SPECRES", "SPEC_RP", "RESPOWER", "RESOLVING_POWER", "R")
"""FWHM is not among them: in most headers it is the seeing."""
_ANSWERS = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
_ANSWERS |= dict.fromkeys(("false", "f", "no", "n", "0"), False)
_FRAMES: dict[str, Frame] = {
    "bary": "barycentric", "heli": "heliocentric", "topo": "topocentric", "sour": "rest",
    "rest": "rest",
}  # fmt: skip
_CALIBRATIONS: dict[str, Calibration] = {
    "abso": "absolute", "cali": "absolute", "unca": "relative", "rela": "relative",
    "norm": "normalised", "none": "relative", "not ": "relative",
}  # fmt: skip
_NO_NAME = re.compile(r"(?i)|obj(ect)?|star|target|sci(ence)?|unknown|undefined|none|n/?a|test|\W+")
_OBJECT_RA, _OTHER_RA = ("OBJRA", "RA_OBJ"), ("RA_DEG", "RA_TARG", "OBJCTRA")
_RA = (*_OBJECT_RA, "RA", *_OTHER_RA)
_DEC = tuple(key.replace("RA", "DEC") for key in _RA)
_MJD_OF_1970 = 40587
MJD_ZERO = 2_400_000.5


def number(value: Any) -> float:
    """A keyword's value as a number; NaN if it is absent, or is not one."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def first_of(header: Keywords, *keys: str) -> Any:
    """The value of the first of these keywords that the header fills in; else None."""
    return next((value for key in keys if (value := header.get(key, "")) != ""), None)


def answer(value: Any) -> bool | None:
    """A keyword's value as yes or no; None if it is neither."""
    return _ANSWERS.get(str(value).strip().lower())


def described(header: Keywords) -> dict[str, Any]:
    """The fields of ``Observed`` that any header may give."""
    powers = (number(header.get(key)) for key in _RESOLVING_POWER)
    frame = _frame(header)
    at_rest = frame == "rest" or bool(answer(header.get("AT_REST")))
    return {
        "air": _air(header),
        "frame": frame,
        "at_rest": at_rest,
        "resolving_power": next((power for power in powers if power >= 100), None),
        "flux_calibration": _calibration(header),
        "target": target(header),
        "numbers": pointing(header),
        "ra_is_doubtful": _may_be_hours(header) and first_of(header, *_OTHER_RA) is None,
        "header": header,
    }


def target(header: Keywords) -> str:
    """What the observer called the star; empty for a placeholder."""
    names = (str(header.get(key, "")).strip() for key in ("OBJNAME", "OBJECT", "TARGNAME"))
    return next((name for name in names if not _NO_NAME.fullmatch(name)), "")


def pointing(header: Keywords) -> dict[str, float]:
    """``ra`` and ``dec`` in degrees, and ``mjd``; NaN where the header has none."""
    ra, dec = degrees(first_of(header, *_RA), is_ra=True), degrees(first_of(header, *_DEC))
    if _may_be_hours(header):  # another keyword may show which unit it has
        other = degrees(first_of(header, *_OTHER_RA), is_ra=True)
        ra = 15 * ra if abs(other - 15 * ra) < abs(other - ra) else ra
    return {"ra": ra, "dec": dec, "mjd": next(dates(header), math.nan)}


def _may_be_hours(header: Keywords) -> bool:
    """Whether the right ascension is a bare number in RA, which some write in hours."""
    return 0 < number(header.get("RA")) < 24 and first_of(header, *_OBJECT_RA) is None


def dates(header: Keywords) -> Iterator[float]:
    """Each MJD that the header gives for the exposure's start. Some may lack the time of day."""
    date, clock = header.get("DATE-OBS"), first_of(header, "TIME-OBS", "UT", "UTC")
    days = [number(header.get(key)) for key in ("MJD", "MJD-OBS")]
    days += [as_mjd(f"{date}T{clock}"), as_mjd(date), number(header.get("JD")) - MJD_ZERO]
    return (day for day in days if 0 < day < 1e5)


def as_mjd(date: Any) -> float:
    """The modified Julian date of an ISO date, which is in UTC unless it says; else NaN."""
    try:
        moment = datetime.fromisoformat(str(date).strip())
    except ValueError:
        return math.nan
    return _MJD_OF_1970 + moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400


def _calibration(header: Keywords) -> Calibration | None:
    if answer(first_of(header, "CONTNORM", "NORMALIZ", "NORMALIZED", "NORMALISED")):
        return "normalised"
    stated = header.get("FLUXCAL", header.get("FLUX_CALIBRATION", ""))
    if answer(stated) is None:
        return _CALIBRATIONS.get(str(stated).lower()[:4])
    return "absolute" if answer(stated) else "relative"


def _frame(header: Keywords) -> str | None:
    """IRAF's dopcor, and a SPECSYS such as LSRK, leave a frame that is none of ours."""
    frame = _FRAMES.get(str(first_of(header, "SPECSYS", "RV_FRAME", "FRAME")).lower()[:4])
    for key, applied in (("BARYCORR", "barycentric"), ("HELIO", "heliocentric")):
        if frame in (None, "topocentric") and answer(header.get(key)):
            return applied
    if frame in (None, "topocentric") and ("DOPCOR" in header or "DOPCOR01" in header):
        return "unknown"
    return frame or ("unknown" if header.get("SPECSYS") else None)


def _air(header: Keywords) -> bool | None:
    """CTYPE1 = WAVE means vacuum in the standard, but many pipelines write it for air."""
    if (vacuum := answer(header.get("VACUUM"))) is not None:
        return not vacuum
    if str(header.get("AIR")).isalpha() and (air := answer(header.get("AIR"))) is not None:
        return air  # A number there is an airmass.
    medium = str(first_of(header, "AIRORVAC", "MEDIUM", "WAVETYPE")).lower()[:3]
    if medium in ("air", "vac"):
        return medium == "air"
    return True if str(header.get("CTYPE1")).startswith("AWAV") else None


def image_wavelength(header: Keywords, size: int) -> Array:
    """(size,): wavelengths in Å along an image's spectral axis.

    wcslib does not know IRAF's logarithmic axes, so these and the linear one are worked out here.
    """
    kind = str(header.get("CTYPE1", "")).upper()
    if re.match(r"FREQ|ENER|WAVN|V[ROE]|RA-|....-(?!LOG|WAV|LIN)", kind):
        return _by_wcslib(header, size)
    step = number(first_of(header, "CD1_1", "CDELT1"))
    if "PC1_1" in header:
        step = number(header["PC1_1"]) * number(header.get("CDELT1", 1))
    start = number(header.get("CRVAL1"))
    counts_pixels = step == 1 and start in (0, 1)
    if not math.isfinite(start + step) or step == 0 or counts_pixels or header.get("DC-FLAG") == 2:
        raise StarloomError("the image has no wavelengths: CRVAL1, and CDELT1 or CD1_1, are needed")
    offset = step * (np.arange(1, size + 1) - number(header.get("CRPIX1", 1)))
    unit = axis_unit(header)
    # No optical spectrum starts at 2 to 10 of any unit, so such a value is a logarithm.
    if "LOG" in kind and 8 < start < 9.5:
        return np.exp(start + offset)
    if header.get("DC-FLAG") == 1 or 3 < start < 4.3 or ("LOG" in kind and 2 < start < 4.3):
        return 10 ** (start + offset) * (unit or 1)
    values = start * np.exp(offset / start) if kind.endswith("-LOG") else start + offset
    # The standard's default unit is the metre, but most writers mean Å.
    return values * (unit or (1e10 if start < 1e-5 else 1))


def axis_unit(header: Keywords) -> float | None:
    """The size in Å of the unit of an image's first axis, if it states one."""
    iraf = re.search(r"units=(\w+)", str(header.get("WAT1_001", "")))
    return angstroms_in(str(header.get("CUNIT1") or (iraf[1] if iraf else "")))


def _by_wcslib(header: Keywords, size: int) -> Array:
    from astropy import units
    from astropy.wcs import WCS

    wanted = re.compile(r"C(TYPE|UNIT|RVAL|RPIX|DELT)\d|(CD|PC|PV)\d_\d+|REST(FRQ|WAV)")
    try:
        with warnings.catch_warnings(action="ignore"):
            axis = WCS({key: header[key] for key in header if wanted.fullmatch(key)}).spectral
            values = axis.pixel_to_world_values(np.arange(size)) * axis.wcs.cunit[0]
        return np.asarray(values.to_value(units.AA, units.spectral()))
    except Exception as error:
        raise StarloomError("the image has no wavelengths: its WCS has no such axis") from error
