"""PypeIt's spec1d files and coadds (Prochaska et al. 2020). Its masks mark the good pixels."""

import math

import numpy as np

from starloom.params.spectra import Frame
from starloom.spectra import keywords
from starloom.spectra.observed import Exposure, Observed
from starloom.spectra.plain import Opened
from starloom.tables.hdus import Hdu


def _kind(hdu: Hdu) -> str:
    """The prefix of the extraction's columns, optimal before boxcar; or "coadd"."""
    if hdu.has("WAVE", "FLUX") and (
        hdu.meta.get("DMODCLS") == "OneSpec" or hdu.has("WAVE_GRID_MID")
    ):
        return "coadd"
    prefixes = (p for p in ("OPT_", "BOX_") if hdu.find(f"{p}COUNTS", f"{p}FLAM"))
    return next((prefix for prefix in prefixes if hdu.has(f"{prefix}WAVE")), "")


def read(file: Opened) -> list[Exposure] | None:
    """A row for each object, with all its orders if it is an echelle's. Wavelengths are vacuum."""
    objects: dict[object, Exposure] = {}
    for place, hdu in enumerate(file.hdus):
        if hdu.is_table and (kind := _kind(hdu)):
            key = keywords.first_of(hdu.meta, "ECH_OBJID", "OBJID")
            is_order = hdu.meta.get("PYPELINE") == "Echelle" and kind != "coadd"
            objects.setdefault(("order", key) if is_order else place, []).append(
                _spectrum(file, hdu, kind)
            )
    for first, *_ in objects.values() if len(objects) == 1 else ():
        first.target = first.target or keywords.target({"OBJECT": file.header.get("TARGET", "")})
        own = {key: value for key, value in first.numbers.items() if not math.isnan(value)}
        first.numbers = keywords.pointing(file.header) | own
    return list(objects.values()) or None


def _spectrum(file: Opened, hdu: Hdu, prefix: str) -> Observed:
    frame: Frame | None
    if prefix == "coadd":  # It does not record the frame of the spectra that went into it.
        wavelength, flux, ivar = hdu.flat("WAVE", "FLUX", "IVAR")
        prefix, frame = "", None
        fluxed = keywords.answer(hdu.meta.get("FLUXED", file.header.get("FLUXED")))
    else:
        fluxed = hdu.has(f"{prefix}FLAM")
        name = prefix + ("FLAM" if fluxed else "COUNTS")
        wavelength, flux, ivar = hdu.flat(f"{prefix}WAVE", name, f"{name}_IVAR")
        # Without VEL_TYPE it may be as observed, or be from a 2-D coadd, which has been shifted.
        stated = str(hdu.meta.get("VEL_TYPE")).replace("observed", "topocentric")
        frame = keywords.described({"FRAME": stated})["frame"]
    if hdu.has(f"{prefix}MASK"):
        ivar = np.where(hdu.flat(f"{prefix}MASK")[0], ivar, 0)
    return Observed(
        wavelength,
        flux,
        ivar,
        air=False,
        frame=frame,
        fwhm=hdu.flat(f"{prefix}FWHM")[0] if prefix and hdu.has(f"{prefix}FWHM") else None,
        flux_calibration=None if fluxed is None else "absolute" if fluxed else "relative",
        target=keywords.target({"OBJECT": hdu.meta.get("MASKDEF_OBJNAME", "")}),
        numbers=keywords.pointing(hdu.meta) | {"mjd": keywords.pointing(file.header)["mjd"]},
        header=file.header,
    )
