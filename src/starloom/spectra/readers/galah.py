"""GALAH's spectra (Kos et al. 2017): a file for each of HERMES's four arms, in air."""

import numpy as np

from starloom.spectra.images import image_wavelength
from starloom.spectra.keywords import described, number
from starloom.spectra.observed import Exposure, Observed
from starloom.spectra.plain import Opened

POWER = 28_000
"""The nominal λ / FWHM, for a file without its own profile."""
_A_BAND = (7500, 7680)
"""Å. The infrared arm starts in this band of oxygen, which is too deep to have been divided out."""


def read(file: Opened) -> list[Exposure] | None:
    """The normalised spectrum is taken, as the counts vary too quickly with the fibre's response.

    The pipeline has shifted the wavelengths by BARYEFF, with dopcor.
    """
    images = {hdu.name.upper(): hdu for hdu in file.hdus}
    is_hermes = str(file.header.get("INSTRUME")).startswith("HERMES-2dF")
    if not (is_hermes and "RELATIVE_ERROR" in images and file.hdus[0].is_image):
        return None
    flux = images.get("NORMALIZED", file.hdus[0]).image().astype(float)
    wavelength = image_wavelength(file.header, flux.size)
    error = np.abs(flux * images["RELATIVE_ERROR"].image())
    good = (error > 0) & ((wavelength < _A_BAND[0]) | (wavelength > _A_BAND[1]))
    facts = described(file.header)
    facts |= {"air": True, "resolving_power": POWER}
    facts["flux_calibration"] = "normalised" if "NORMALIZED" in images else "relative"
    if "BARYEFF" in file.header:
        facts["frame"] = "barycentric"
    if "RESOLUTION_PROFILE" in images:
        facts["fwhm"] = images["RESOLUTION_PROFILE"].image()
    facts["numbers"]["rv"] = number(file.header.get("RVCOM"))
    facts["bad_velocity"] = file.header.get("WAV_OK") == 0
    return [[Observed(wavelength, flux, np.where(good, error**-2, 0), **facts)]]
