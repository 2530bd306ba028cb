"""What each column is, in the words of the Virtual Observatory."""

import re

from starloom.schema import Array

_UCDS = {
    "spectrum_id": "meta.id;meta.main",
    "star_id": "meta.id",
    "source": "meta.id;meta.file",
    "ra": "pos.eq.ra;meta.main",
    "dec": "pos.eq.dec;meta.main",
    "mjd": "time.epoch",
    "(rival_)?teff(_bayes)?": "phys.temperature.effective",
    "logg(_bayes)?": "phys.gravity",
    "feh(_bayes)?": "phys.abund.Fe",
    "alpha(_bayes)?|[a-z]+_fe": "phys.abund",
    "av": "phys.absorption",
    "rv": "spect.dopplerVeloc.opt",
    "vsini": "phys.veloc.rotat",
    "broadening": "spect.line.broad",
    "radius": "phys.size.radius",
    "mass": "phys.mass",
    "luminosity": "phys.luminosity",
    "angular_diameter": "phys.angSize",
    "abs_g": "phys.magAbs",
    "spectral_type": "src.spType",
    "rv_scatter": "stat.stdev;spect.dopplerVeloc.opt",
    "rv_pvalue": "stat.probability",
    r"flags|\w*valid": "meta.code.qual",
    r"\w+_corr": "stat.correlation",
    r"\w*chi2\w*": "stat.fit.chi2",
    "snr": "stat.snr",
    "wavelength": "em.wl",
    "flux": "phot.flux.density;em.wl",
}
"""Unified Content Descriptors (IVOA UCD1+), by a pattern of the column's name."""
_UCD_OF_KIND = {"b": "meta.code", "i": "meta.number", "u": "meta.number", "f": "stat.param"}


def ucd(name: str, values: Array) -> str:
    """The Unified Content Descriptor of one of starloom's columns."""
    error = re.fullmatch(r"(\w+?)_err(_\w+)?", name)
    quantity = error[1] if error else name
    named = next((word for pattern, word in _UCDS.items() if re.fullmatch(pattern, quantity)), "")
    if error:
        return f"stat.error;{named}".removesuffix(";")
    return named or _UCD_OF_KIND.get(values.dtype.kind, "meta.note")
