"""Amateurs' spectra with the keywords of the BeSS database (Neiner et al. 2011), in air."""

import math
from typing import Any

from starloom.spectra.keywords import number
from starloom.spectra.observed import Exposure, Unreadable
from starloom.spectra.plain import Opened, arms_of, read_plain
from starloom.spectral.lattice import LIGHT_SPEED

_POWERS = ("BSS_ESRP", "SPE_RPOW", "BSS_ITRP")
"""The resolving power as measured, and then the instrument's typical one."""


def read(file: Opened) -> list[Exposure | Unreadable] | None:
    """BSS_VHEL is the correction that has been applied, and BSS_RQVH the one that is still due."""
    header = file.header
    if "BSS_INST" not in header and "BSS_VHEL" not in header:
        return None
    applied, due = (number(header.get(key)) for key in ("BSS_VHEL", "BSS_RQVH"))
    powers = (number(header.get(key)) for key in _POWERS)
    stated: dict[str, Any] = {
        "air": True,
        "resolving_power": next((p for p in powers if p > 0), None),
    }
    if str(header.get("BSS_NORM", "")).strip().lower() not in ("", "none", "no", "false"):
        stated["flux_calibration"] = "normalised"
    if math.isfinite(applied):
        stated["frame"] = "heliocentric" if applied else "topocentric"
    spectra = read_plain(file, **stated)
    for arm in arms_of(spectra):
        if arm.frame == "topocentric" and abs(due) > 0:
            arm.wavelength, arm.frame = arm.wavelength * (1 - due / LIGHT_SPEED), "heliocentric"
    return spectra
