"""What header keywords say of a spectrum: its frame, resolution, name and position."""

import math
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from starloom.params.spectra import Calibration, Frame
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
_APPLIED = {"BARYCORR": "barycentric", "HELIO": "heliocentric", "HELCORR": "heliocentric"}
_MERGED_BERV = ("ESO DRS BERV", "TNG DRS BERV", "OHP DRS BERV")
_CALIBRATIONS: dict[str, Calibration] = {
    "abso": "absolute", "cali": "absolute", "unca": "relative", "rela": "relative",
    "norm": "normalised", "none": "relative", "not ": "relative",
}  # fmt: skip
_NO_NAME = re.compile(r"(?i)|obj(ect)?|star|target|sci(ence)?|unknown|undefined|none|n/?a|test|\W+")
_OBJECT_RA, _OTHER_RA = ("OBJRA", "RA_OBJ"), ("RA_DEG", "RA_TARG", "RA_OBS", "OBJCTRA")
_RA = (*_OBJECT_RA, "RA", *_OTHER_RA)
_DEC = tuple(key.replace("RA", "DEC") for key in _RA)
_PART = re.compile(
    r"(?i)[ _,(-]*(?<![a-z])((ord(er)?|chip|ccd|arm)[ _:=#-]*\d+\b|"
    r"(?<=\w[ _(-])(blue|red)([ _]arm)?\)?$)\)?"
)
"""Such as the "ORDER: 6" of an OBJECT, which names a part of the spectrum and not the star."""
_MJD_OF_1970 = 40587
_EPOCHS = ((0, 15_386), (16_480, 16_481), (40_586, 40_952), (44_239, 44_245), (51_544, 51_545))
"""MJDs that stand for no date, or that a clock shows when it has not been set: any up to 1900, the
first day of 1904, all of 1970, the first week of 1980, and the first day of 2000."""
_LAST_MJD = 87_704
"""The start of 2099. The built-in ephemeris holds from 1900 to 2100."""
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
        "ra_is_doubtful": _may_be_hours(header) and math.isnan(_other_ra(header)),
        "header": header,
    }


def target(header: Keywords) -> str:
    """What the observer called the star; empty for a placeholder."""
    keys = ("OBJNAME", "OBJ_NAME", "OBJECT", "TARGNAME")
    names = (_PART.sub("", str(header.get(key, ""))).strip() for key in keys)
    return next((name for name in names if not _NO_NAME.fullmatch(name)), "")


def pointing(header: Keywords) -> dict[str, float]:
    """``ra`` and ``dec`` in degrees, and ``mjd``; NaN where the header has none."""
    ra, dec = degrees(first_of(header, *_RA), is_ra=True), degrees(first_of(header, *_DEC))
    if _may_be_hours(header):  # another keyword may show which unit it has
        other = _other_ra(header)
        ra = 15 * ra if abs(other - 15 * ra) < abs(other - ra) else ra
    return {"ra": ra, "dec": dec, "mjd": next(dates(header), math.nan)}


def _other_ra(header: Keywords) -> float:
    """Degrees. The telescope's own is too rough to place the star, but tells hours from degrees."""
    return degrees(first_of(header, *_OTHER_RA, "TELRA"), is_ra=True)


def _may_be_hours(header: Keywords) -> bool:
    """Whether the right ascension is a bare number in RA, which some write in hours."""
    return 0 < number(header.get("RA")) < 24 and first_of(header, *_OBJECT_RA) is None


def dates(header: Keywords) -> Iterator[float]:
    """Each MJD that the header gives for the exposure's start. Some may lack the time of day."""
    date, clock = header.get("DATE-OBS"), first_of(header, "TIME-OBS", "UT", "UTC")
    days = [number(header.get(key)) for key in ("MJD", "MJD-OBS", "UTMJD")]
    days += [as_mjd(f"{date}T{clock}"), as_mjd(date), number(header.get("JD")) - MJD_ZERO]
    return filter(is_date, days)


def is_date(mjd: float) -> bool:
    """Whether an MJD can be that of an observation, and is no placeholder."""
    return 0 < mjd < _LAST_MJD and not any(first <= mjd < end for first, end in _EPOCHS)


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
    """Any sign that a correction has been applied outweighs a SPECSYS that was left as it was."""
    stated = str(first_of(header, "SPECSYS", "RV_FRAME", "FRAME")).lower()[:4]
    frame = _FRAMES.get(stated)
    if frame not in (None, "topocentric"):
        return frame
    for key, applied in _APPLIED.items():
        if answer(header.get(key)) or header.get(key) == "COMPLETE":
            return applied
    if "DOPCOR" in header or "DOPCOR01" in header:
        return "shifted"
    # HARPS's pipeline, and its heirs, note the correction that they apply in merging the orders.
    if not frame and "CRVAL1" in header and first_of(header, *_MERGED_BERV) is not None:
        return "barycentric"
    return frame or (
        "other" if stated in ("lsr", "lsrk", "lsrd", "geoc", "gala", "loca", "cmbd") else None
    )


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
