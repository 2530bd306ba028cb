"""What a unit, as people type it, says of wavelengths and of flux."""

import re

from starloom.errors import StarloomError
from starloom.params.spectra import Calibration
from starloom.schema import Array
from starloom.spectral.lattice import LIGHT_SPEED

LENGTHS = {
    1.0: "a aa å ang angs angstrom angstroms angstroem ångström ångstrom",
    10.0: "nm nanometer nanometers nanometre nanometres",
    1e4: "um µm μm micron microns micrometer micrometers micrometre micrometres",
    1e7: "mm",
    1e8: "cm",
    1e10: "m meter meters metre metres",
}
_MULTIPLE = re.compile(r"10[*^({ ]*(?P<power>-\d+)|(?P<factor>\d+\.?\d*(e-?\d+)?)")
"""As in 10**-10 m and 0.1nm."""
_INVERSE = re.compile(r"(m|angstrom)[*^({ ]*(-1|⁻¹)|^1 ?/|/ ?s\b")
_OTHER_AXES = re.compile(r"hz\b|\b[km]?ev\b|\b(px|pix|pixels?|channels?)\b")
_JANSKY = {"": 1e-23, "m": 1e-26, "u": 1e-29, "µ": 1e-29, "μ": 1e-29, "n": 1e-32}
_INSTRUMENTAL = re.compile(r"\b(adu|cts?|counts?|electrons?|dn)\b|relative|uncalib|arbitr")
_PER_LENGTH = re.compile(r"\b(a|aa|å|ang\w*|[nuµμ]m|micron|m\W*3|cm\W*3)\b|hz")
_DENSITIES = re.compile(r"jy\b|jansk|magg|mgy|\b(f ?lam(bda)?|f\W?nu|photlam|cgs)\b")


def words(unit: str) -> list[str]:
    """The runs of letters in a unit, in lower case."""
    return re.findall(r"[^\W\d_]+", unit.lower())


def angstroms_in(unit: str) -> float | None:
    """The size in Å of the unit of length in a text such as "nm, air"; None if it names none."""
    text, named = unit.lower().strip(), set(words(unit))
    size = next((size for size, names in LENGTHS.items() if named & set(names.split())), None)
    if _INVERSE.search(text) or (size is None and _OTHER_AXES.search(text)):
        raise StarloomError(f"a unit is not a length: convert {unit!r} to Å, nm or µm")
    if size and (multiple := _MULTIPLE.match(text)):
        return size * float(multiple["factor"] or f"1e{multiple['power']}")
    return size


def per_wavelength(unit: str, wavelength: Array, heading: str = "") -> Array | float:
    """What turns a flux in this unit into energy per unit wavelength; for Jy, erg/s/cm²/Å.

    The heading speaks where the unit does not, as in "fnu [cgs]".
    """
    unit = (unit if _PER_LENGTH.search(unit.lower()) else f"{unit} {heading}").lower()
    unit = unit.replace("_", " ")
    if re.search(r"\b(flux)?((ab|st)?mag(s|nitudes?)?|dex|log|log10|ln)\b|\bflux ab\b", unit):
        raise StarloomError("the flux is in magnitudes or logarithms: convert it to a flux density")
    factor: Array | float = 1.0
    if re.search(r"jy|jansk|hz|magg|mgy|\bf?nu\b|ν", unit):
        jansky = re.search(r"\b([munµμ]?)(jy|jansky)", unit)
        factor = (_JANSKY[jansky[1]] if jansky else 1) * LIGHT_SPEED * 1e13 / wavelength**2
    return factor / wavelength if re.search(r"\bph(ot(?!nu)\w*)?\b", unit) else factor


def calibration_of(text: str) -> Calibration | None:
    """What a flux's heading and unit show of its calibration; None if they show nothing."""
    text = text.lower().replace("_", " ")
    if re.search(r"(?<!un)norm|\bnflux", text):
        return "normalised"
    if _INSTRUMENTAL.search(text):
        return "relative"
    if re.search(r"(ergs?|\bw|\bph\w*)\b.*m\W*[23²]|\berg.*cm", text):
        # erg/s/cm² alone may be λ F_λ, or F_λ cut short, so the continuum's slope is not known.
        return "absolute" if _PER_LENGTH.search(text) else "relative"
    return "absolute" if _DENSITIES.search(text) else None
