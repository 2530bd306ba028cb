"""SALT's High Resolution Spectrograph, as its MIDAS pipeline gives it: an image for each order."""

from starloom.spectra.observed import Exposure, Unreadable
from starloom.spectra.plain import Opened, arms_of, read_plain

POWERS = {"LOW": 15_000, "MEDIUM": 40_000, "HIGH": 65_000}
"""The nominal λ / FWHM, by the first word of OBSMODE (Crause et al. 2014)."""


def read(file: Opened) -> list[Exposure | Unreadable] | None:
    """Wavelengths are in air. Separate orders note the correction, HEL_COR, and do not have it."""
    if (file.header.get("OBSERVAT"), file.header.get("INSTRUME")) != ("SALT", "HRS"):
        return None
    power = POWERS.get(str(file.header.get("OBSMODE")).partition(" ")[0])
    as_observed = "HEL_COR" in file.header and str(file.header.get("OBJECT")).startswith("ORDER")
    frame = "topocentric" if as_observed else None
    spectra = read_plain(
        file, air=True, frame=frame, resolving_power=power, flux_calibration="relative"
    )
    for order in arms_of(spectra):
        order.target = order.target.removesuffix(" first fiber")
    return spectra
