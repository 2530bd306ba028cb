"""The files of stellar libraries: MILES, MaStar's clusters, CALSPEC and IRTF."""

import re
from dataclasses import replace

import numpy as np

from starloom.spectra.columns import read_columns
from starloom.spectra.images import image_wavelength
from starloom.spectra.keywords import first_of, number
from starloom.spectra.observed import Exposure, Observed
from starloom.spectra.plain import Opened
from starloom.tables.table import Table

MILES_FWHM = 2.51
"""Å; the library's mean, not each star's (Falcón-Barroso et al. 2011)."""
_VERSIONS = {(3.5589, 4563): 1, (3.5601, 4538): 2}
"""Of MaStar's clusters, by CRVAL1 and NAXIS1. Only the file's name says which stack it is."""
_NAME = re.compile(r"MaStarHC_(\d+)")
_COLUMNS = ("WAVELENGTH", "FLUX", "STATERROR", "FWHM", "DATAQUAL")


def read(file: Opened) -> list[Exposure] | None:
    if any(table.has(*_COLUMNS, "SYSERROR") for table in file.tables[:1]):
        return _calspec(file)
    if not file.hdus or not file.hdus[0].is_image:
        return None
    if file.header.get("TPLLIB") == "MILES":
        return _miles(file)
    if [hdu.name for hdu in file.hdus[1:]] == ["IVAR", "SRES"] and (name := _NAME.match(file.name)):
        version = _VERSIONS.get((file.header.get("CRVAL1", 0), file.hdus[0].shape[-1]))
        return _cluster(file, f"v{version}-{name[1]}") if version else None
    has_units = "XUNITS" in file.header and "YUNITS" in file.header
    return _spextool(file) if has_units and file.hdus[0].shape[:-1] in ((3,), (4,)) else None


def _miles(file: Opened) -> list[Exposure]:
    """As the MaNGA pipeline stores it. Only the file's name says which star it is."""
    flux, named = file.hdus[0].image().ravel(), re.search(r"[ms](\d{4})", file.name)
    star = Observed(
        image_wavelength(file.header, flux.size),
        flux,
        air=True,
        fwhm=MILES_FWHM,
        at_rest=True,
        dereddened=True,
        flux_calibration="absolute",
        library="MILES",
        star_id=named[1] if named else "",
    )
    return [[star]]


def _cluster(file: Opened, name: str) -> list[Exposure]:
    """A stack of similar MaStar stars, which the MaNGA pipeline uses (Westfall et al. 2019)."""
    flux, ivar, power = (hdu.image() for hdu in file.hdus)
    stack = Observed(
        image_wavelength(file.header, flux.size),
        flux,
        ivar,
        air=False,
        resolving_power=power,
        at_rest=True,
        flux_calibration="absolute",
        library="MaStar clusters",
        star_id=name,
    )
    return [[stack]]


def _calspec(file: Opened) -> list[Exposure]:
    """One of HST's flux standards (Bohlin et al. 2014).

    DATAQUAL is 1 in good pixels. Where a model fills in, the error is 0, which masks it.
    """
    wavelength, flux, error, fwhm, good = file.tables[0].flat(*_COLUMNS)
    pixel = np.gradient(wavelength)
    # STIS's lines are two pixels wide. Some files hold another column under this heading.
    fwhm = np.where(fwhm > pixel / 2, fwhm, 2 * pixel)
    # The infrared grisms, which take over near 1 µm, are too coarse to show lines.
    good = (good > 0) & (error > 0) & (wavelength / fwhm > 400)
    star = Observed(
        wavelength,
        flux,
        np.where(good, error**-2, 0),
        air=False,
        frame="heliocentric",
        fwhm=np.where(good, fwhm, np.nan),
        flux_calibration="absolute",
        target=str(file.header.get("TARGETID", "")),
    )
    return [[star]]


def _spextool(file: Opened) -> list[Exposure]:
    """As in the IRTF library (Rayner et al. 2009): rows of wavelength, flux, error and flags."""
    header = file.header
    columns = dict(
        zip(("wavelength", "flux", "error", "quality"), file.hdus[0].image(), strict=False)
    )
    flux_unit = str(header["YUNITS"]).replace("Wm-2um-1", "W m-2 um-1").replace("-1", "-1 ")
    table = Table(columns, {"wavelength": str(header["XUNITS"]), "flux": flux_unit}, {})
    power = number(first_of(header, "SXD_R", "RP"))
    return [
        [replace(one, air=bool(one.air), resolving_power=power if power > 0 else None)]
        for one in read_columns(table, header)
    ]
