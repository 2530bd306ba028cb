"""ESO's spectra: phase 3 tables, X-shooter, HARPS, Gaia-ESO, and stars from MUSE cubes.

The plain reader knows the keywords of the Science Data Products standard. This adds what the
files leave to the instruments' manuals.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from starloom.spectra.images import image_wavelength
from starloom.spectra.keywords import described
from starloom.spectra.observed import Exposure, Observed, Unreadable
from starloom.spectra.plain import Opened, arms_of, read_plain
from starloom.tables.hdus import Hdu

XSHOOTER_POWERS = {
    "UVB": ("OPTI3", {0.5: 9700, 0.8: 6700, 1.0: 5400, 1.3: 4100, 1.6: 3200}),
    "VIS": ("OPTI4", {0.4: 18400, 0.7: 11400, 0.9: 8900, 1.2: 6500, 1.5: 5000}),
    "NIR": ("OPTI5", {0.4: 11600, 0.6: 8100, 0.9: 5600, 1.2: 4300}),
}
"""Each arm's slit wheel, and the nominal λ / FWHM for each slit's width in arcsec."""
MUSE_FWHM = (5.866e-8, -9.187e-4, 6.040)
"""Å, as a polynomial in the wavelength (Bacon et al. 2017, A&A 608, A1, Eq. 8)."""
HARPS_POWER = 115_000
"""Mayor et al. 2003. Its twin in the north is called HARPN."""
GIRAFFE_POWERS = {"H548.8": 21_500, "H665.0": 19_200, "H875.7": 18_000}
"""The nominal λ / FWHM of HR10, HR15N and HR21, the main setups of Gaia-ESO."""
_IN_AIR = ("XSHOOTER", "SHOOT", "UVES", "HARPS", "HARPN", "FEROS", "GIRAFFE")
"""Their pipelines work in air, and some of their products do not say so."""


def read(file: Opened) -> list[Exposure | Unreadable] | None:
    header, instrument = file.header, file.header.get("INSTRUME")
    is_ours = instrument in (*_IN_AIR, "MUSE") or header.get("PRODCATG") == "SCIENCE.SPECTRUM"
    if not (file.hdus and is_ours):
        return None
    flux, ivar, fibres = map(file.extension, ("FINAL_SPECTRUM", "FINAL_IVAR", "FIBINFO"))
    if flux and ivar and fibres:
        return [[star] for star in _gaia_eso(flux, ivar, fibres)]
    stated: dict[str, Any] = {}
    if instrument in ("HARPS", "HARPN"):
        stated["resolving_power"] = HARPS_POWER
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
    for arm in arms_of(spectra):
        if instrument == "MUSE" and arm.resolving_power is None and arm.fwhm is None:
            arm.fwhm = np.polyval(MUSE_FWHM, arm.wavelength)
        arm.ra_is_doubtful = False  # ESO writes degrees
        arm.not_a_star = header.get("EXT_OBJ") is True or header.get("SPECTRUM MULTISTAR") is True
    return spectra


def _gaia_eso(flux: Hdu, ivar: Hdu, fibres: Hdu) -> Iterator[Observed]:
    """The survey's own files: a final spectrum, which is heliocentric, for each row of Fibinfo.

    The header's position is the field's. The other extensions hold the spectrum again.
    """
    facts, wavelength = described(flux.meta), image_wavelength(flux.meta, flux.shape[-1])
    facts["resolving_power"] = GIRAFFE_POWERS.get(flux.meta.get("ESO INS EXP MODE", ""))
    facts |= {"air": True, "frame": "heliocentric", "flux_calibration": "relative"}
    fluxes, weights = (hdu.image().reshape(-1, wavelength.size) for hdu in (flux, ivar))
    names, (ra, dec) = fibres.text(fibres.find("OBJECT")), fibres.flat("RA", "DEC")
    for row, name in enumerate(names):
        facts |= {"target": name, "numbers": facts["numbers"] | {"ra": ra[row], "dec": dec[row]}}
        yield Observed(wavelength, fluxes[row], weights[row], **facts)
