"""SDSS's spec files, the older spSpec files, and SDSS-V's mwmStar and mwmVisit files."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from starloom.schema import Array
from starloom.spectra.columns import fwhm_of_wdisp
from starloom.spectra.keywords import Keywords, first_of, number, pointing
from starloom.spectra.observed import Exposure, Observed
from starloom.spectra.plain import Opened
from starloom.spectral.lattice import LIGHT_SPEED
from starloom.tables.hdus import Hdu

POWERS = {"BOSS": 2000, "APOGEE": 22_500}
"""The nominal λ / FWHM, for files that do not hold the measured one."""
_BAD_PIXEL = sum(1 << bit for bit in (18, 22, 24, 25))
"""SPPIXMASK's FULLREJECT, NOSKY, NODATA and COMBINEREJ. Other bits are set in good pixels too."""
_SPSPEC_NO_STAR = (2, 3, 4, 5, 7)
"""SPEC_CLN of a galaxy, a quasar, a distant quasar, the sky and an emission-line galaxy."""
_RA, _DEC = ("PLUG_RA", "FIBER_RA", "RACAT", "RAOBJ"), ("PLUG_DEC", "FIBER_DEC", "DECCAT", "DECOBJ")
_SUMMARY = (*_RA, *_DEC, "Z", "ZWARNING", "CLASS", "OBJTYPE", "SDSS_ID")


def read(file: Opened) -> Iterable[Exposure] | None:
    if "V_ASTRA" in file.header:
        return _mwm(file) if any(table.has("FLUX", "IVAR") for table in file.tables) else None
    rows = any(hdu.shape[:-1] in ((4,), (5,)) for hdu in file.hdus[:1])
    if rows and "COEFF0" in file.header and "SDSS" in str(file.header.get("TELESCOP")):
        return [[_completed(_spspec(file), file.header, {})]]
    return None


def is_coadd(hdu: Hdu) -> bool:
    """Whether this is the first table of a spec file, of SDSS, BOSS or SDSS-V."""
    return hdu.has("LOGLAM", "FLUX", "IVAR", "WDISP")


def read_spec(primary: Keywords, coadd: Hdu, summary: Hdu | None) -> Observed:
    """The coadded spectrum of a spec file, from its first three HDUs."""
    loglam, flux, ivar, wdisp = coadd.flat("LOGLAM", "FLUX", "IVAR", "WDISP")
    if coadd.has("AND_MASK"):
        ivar = _without(ivar, coadd.flat("AND_MASK")[0])
    wavelength = 10**loglam
    star = Observed(
        wavelength, flux, ivar, fwhm=fwhm_of_wdisp(wdisp, wavelength), lsf_measured=True
    )
    return _completed(star, primary, summary.first_row(*_SUMMARY) if summary else {})


def _completed(star: Observed, primary: Keywords, summary: dict[str, Any]) -> Observed:
    """The header's RA and DEC are the plate's, not the star's."""
    facts = {key: primary[key] for key in (*_RA, *_DEC, "Z", "MJD") if key in primary} | summary
    sure = not facts.get("ZWARNING")
    star.not_a_star |= facts.get("OBJTYPE") == "SKY" or (
        sure and facts.get("CLASS") in ("GALAXY", "QSO")
    )
    star.air, star.frame, star.flux_calibration = False, "heliocentric", "absolute"
    star.star_id = str(facts["SDSS_ID"]) if number(facts.get("SDSS_ID")) > 0 else ""
    star.numbers = {
        "ra": number(first_of(facts, *_RA)),
        "dec": number(first_of(facts, *_DEC)),
        "mjd": number(facts.get("MJD")),
        "rv": number(facts.get("Z")) * LIGHT_SPEED,
    }
    return star


def _spspec(file: Opened) -> Observed:
    """Its rows are the flux, the flux less its continuum, the error, and the mask."""
    flux, _, error, mask = file.hdus[0].image()[:4].astype(float)
    start, step = (number(file.header.get(key)) for key in ("COEFF0", "COEFF1"))
    wavelength = 10 ** (start + step * np.arange(flux.size))
    widths = (t.flat("DISPERSION")[0] for t in file.tables[::-1] if t.has("DISPERSION"))
    wdisp = next((values for values in widths if values.size == flux.size and values.any()), None)
    return Observed(
        wavelength,
        flux,
        _without(np.where(error > 0, error**-2, 0), mask),
        fwhm=None if wdisp is None else fwhm_of_wdisp(wdisp, wavelength),
        resolving_power=POWERS["BOSS"],
        lsf_measured=wdisp is not None,
        not_a_star=file.header.get("SPEC_CLN") in _SPSPEC_NO_STAR,
    )


def _mwm(file: Opened) -> Iterator[Exposure]:
    """A row for each visit or coadd, in an extension for each telescope and spectrograph.

    Astra shifts to rest only the visits that it stacks, and by a rough velocity, so none is held.
    """
    for hdu in (hdu for hdu in file.hdus if hdu.has("FLUX", "IVAR") and hdu.shape[0]):
        flux, ivar = (cells.reshape(hdu.shape[0], -1) for cells in hdu.flat("FLUX", "IVAR"))
        if hdu.has("WAVELENGTH"):
            wavelength = hdu.flat("WAVELENGTH")[0][: flux.shape[1]]
        else:
            start, step = (number(hdu.meta.get(key)) for key in ("CRVAL", "CDELT"))
            wavelength = 10 ** (start + step * np.arange(flux.shape[1]))
        days = hdu.flat("MJD")[0] if hdu.has("MJD") else np.full(len(flux), np.nan)
        shifted = hdu.flat("IN_STACK")[0] if hdu.has("IN_STACK") else np.ones(len(flux))
        for row, mjd in enumerate(days):
            visit = Observed(
                wavelength,
                flux[row],
                ivar[row],
                air=False,
                frame="rest" if shifted[row] else "heliocentric",
                resolving_power=POWERS["APOGEE" if wavelength[0] > 14_000 else "BOSS"],
                flux_calibration="relative" if wavelength[0] > 14_000 else "absolute",
                star_id=str(file.header.get("SDSS_ID", "")),
                numbers=pointing(file.header) | {"mjd": mjd},
            )
            yield [visit]


def _without(ivar: Array, mask: Array) -> Array:
    return np.where(np.nan_to_num(mask).astype(np.int64) & _BAD_PIXEL, 0, ivar)
