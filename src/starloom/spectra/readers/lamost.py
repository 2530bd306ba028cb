"""LAMOST's spectra. At low resolution they are an image of five rows, or a table of one.

At medium resolution there is a table for each arm of the coadd and of each exposure.
"""

import math
import re
from typing import Any

import numpy as np

from starloom.schema import Array
from starloom.spectra.keywords import Keywords, as_mjd, number, pointing
from starloom.spectra.observed import Exposure, Observed
from starloom.spectra.plain import Opened
from starloom.spectral.lattice import LIGHT_SPEED
from starloom.tables.hdus import Hdu

FWHM = {5700: 2.7, 5900: 4.35}
"""Å, the pixel included, where the blue arm ends and the red one starts. It is constant in each
arm, as fitted to repeat visits in five windows; the archive's R ≈ 1800 is their mean."""
_BOXES = np.array([3935, 3971, 4103, 4306, 4342, 4863, 5177, 6565, 8500, 8544, 8664])
"""Ca K, Hε, Hδ, the G band, Hγ, Hβ, Mg b, Hα and the Ca triplet, in Å."""
_COLUMNS = ("WAVELENGTH", "FLUX", "IVAR", "ANDMASK")
MEDIUM_POWER = 7500
"""The nominal λ / FWHM (Liu et al. 2020)."""
_ARM = re.compile(r"COADD_[BR]|[BR]-(\d+)")
_CHINA = 8 / 24
"""Days ahead of UTC. An exposure is named by its local modified Julian minute."""


def read(file: Opened) -> list[Exposure] | None:
    if any(_ARM.fullmatch(hdu.name) and hdu.has("FLUX", "IVAR") for hdu in file.hdus[1:2]):
        return _medium(file)
    if "COEFF0" in file.header and any(hdu.shape[:-1] == (5,) for hdu in file.hdus[:1]):
        flux, ivar, _, mask, _ = file.hdus[0].image()
        start, step = (number(file.header.get(key)) for key in ("COEFF0", "COEFF1"))
        wavelength = 10 ** (start + step * np.arange(flux.size))
        ivar = _without_boxes(wavelength, ivar)
    elif any(hdu.has(*_COLUMNS) and hdu.shape[0] == 1 for hdu in file.hdus[1:2]):
        wavelength, flux, ivar, mask = file.hdus[1].flat(*_COLUMNS)
    else:
        return None
    fwhm = np.interp(wavelength, list(FWHM), list(FWHM.values()))
    return [[Observed(wavelength, flux, np.where(mask, 0, ivar), fwhm=fwhm, **_facts(file.header))]]


def _facts(header: Keywords) -> dict[str, Any]:
    """The fields of ``Observed`` that LAMOST's header gives, at either resolution."""
    return {
        "air": header.get("VACUUM") is False,
        "frame": "topocentric" if header.get("HELIO") is False else "heliocentric",
        "flux_calibration": "relative",
        "not_a_star": header.get("CLASS") in ("GALAXY", "QSO"),
        "designation": str(header.get("DESIG", "")),
        "numbers": pointing(header) | {"rv": number(header.get("Z")) * LIGHT_SPEED},
        "header": header,
    }


def _without_boxes(wavelength: Array, ivar: Array) -> Array:
    """Early files hold a tenth of the ivar within 10 Å of strong lines, though no more noise."""
    ivar = ivar.astype(float)
    steps = np.diff(np.log10(ivar))
    falls, rises = (np.flatnonzero(np.abs(steps - sign) < 0.25) + 1 for sign in (-1, 1))
    for line in _BOXES if falls.size and rises.size else ():
        start = falls[np.abs(wavelength[falls] - (line - 10)) < 3]
        end = rises[np.abs(wavelength[rises] - (line + 10)) < 3]
        if start.size == end.size == 1:
            ivar[start[0] : end[0]] *= 10
    return ivar


def _medium(file: Opened) -> list[Exposure]:
    """One row of both coadded arms; or, in a file without a coadd, one for each exposure."""
    exposures: dict[str | None, list[Hdu]] = {}
    for hdu in file.hdus:
        if (name := _ARM.fullmatch(hdu.name)) and hdu.is_table:
            exposures.setdefault(name[1], []).append(hdu)
    wanted = {None: exposures[None]} if None in exposures else exposures
    return [[_arm(file, hdu, minute) for hdu in arms] for minute, arms in wanted.items()]


def _arm(file: Opened, hdu: Hdu, minute: str | None) -> Observed:
    """Up to DR7 a row holds one pixel, at LOGLAM. Later, one row holds all, at WAVELENGTH."""
    wavelength, flux, ivar = hdu.flat(hdu.find("WAVELENGTH", "LOGLAM").upper(), "FLUX", "IVAR")
    if mask := hdu.find("ANDMASK", "PIXMASK"):
        ivar = np.where(hdu.numbers(mask).ravel(), 0, ivar)
    wavelength = wavelength if hdu.has("WAVELENGTH") else 10**wavelength
    arm = Observed(wavelength, flux, ivar, resolving_power=MEDIUM_POWER, **_facts(file.header))
    mjd = int(minute) / 1440 - _CHINA if minute else as_mjd(file.header.get("DATE-OBS"))
    arm.numbers |= {} if math.isnan(mjd) else {"mjd": mjd}
    return arm
