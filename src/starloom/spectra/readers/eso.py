"""ESO's spectra: phase 3 tables, X-shooter's arms, and stars extracted from MUSE cubes.

The plain reader knows the keywords of the Science Data Products standard. This adds what the
files leave to the instruments' manuals.
"""

import re
from typing import Any

import numpy as np

from starloom.spectra.observed import Exposure, Unreadable
from starloom.spectra.plain import Opened, read_plain

XSHOOTER_POWERS = {
    "UVB": ("OPTI3", {0.5: 9700, 0.8: 6700, 1.0: 5400, 1.3: 4100, 1.6: 3200}),
    "VIS": ("OPTI4", {0.4: 18400, 0.7: 11400, 0.9: 8900, 1.2: 6500, 1.5: 5000}),
    "NIR": ("OPTI5", {0.4: 11600, 0.6: 8100, 0.9: 5600, 1.2: 4300}),
}
"""Each arm's slit wheel, and the nominal λ / FWHM for each slit's width in arcsec."""
MUSE_FWHM = (5.866e-8, -9.187e-4, 6.040)
"""Å, as a polynomial in the wavelength (Bacon et al. 2017, A&A 608, A1, Eq. 8)."""
_IN_AIR = ("XSHOOTER", "SHOOT", "UVES", "HARPS", "FEROS", "GIRAFFE")
"""Their pipelines work in air, and some of their products do not say so."""


def recognises(file: Opened) -> bool:
    is_ours = file.header.get("INSTRUME") in (*_IN_AIR, "MUSE")
    return bool(file.hdus) and (is_ours or file.header.get("PRODCATG") == "SCIENCE.SPECTRUM")


def read(file: Opened) -> list[Exposure | Unreadable]:
    header, instrument = file.header, file.header.get("INSTRUME")
    stated: dict[str, Any] = {}
    if instrument in _IN_AIR:
        stated["air"] = True
    elif any(str(table.meta.get("TUCD1")).startswith("em.wl") for table in file.tables[:1]):
        stated["air"] = False  # The standard adds obs.atmos for air.
    if instrument in ("XSHOOTER", "SHOOT") and header.get("ESO SEQ ARM") in XSHOOTER_POWERS:
        wheel, powers = XSHOOTER_POWERS[header["ESO SEQ ARM"]]
        slit = re.match(r"\d\.\d", str(header.get(f"ESO INS {wheel} NAME")))
        stated["resolving_power"] = powers.get(float(slit[0])) if slit else None
        # The pipeline notes the barycentric correction, and does not apply it.
        if "ESO QC VRAD BARYCOR" in header:
            stated["frame"] = "topocentric"
    spectra = read_plain(file, **stated)
    for arm in (arm for item in spectra if isinstance(item, list) for arm in item):
        if instrument == "MUSE" and arm.resolving_power is None and arm.fwhm is None:
            arm.fwhm = np.polyval(MUSE_FWHM, arm.wavelength)
        arm.ra_is_doubtful = False  # ESO writes degrees
        arm.not_a_star = header.get("EXT_OBJ") is True or header.get("SPECTRUM MULTISTAR") is True
    return spectra
