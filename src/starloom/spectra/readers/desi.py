"""DESI's coadd and spectra files: three arms for each row of the FIBERMAP (Guy et al. 2023)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from starloom.schema import Array
from starloom.spectra.observed import Exposure, Observed, Unreadable
from starloom.spectra.plain import Opened
from starloom.spectral.lattice import FWHM_PER_SIGMA

MAX_BYTES = 2_000_000_000
_ARMS = ("B", "R", "Z", "BRZ")
_HARMLESS = 1 << 3
"""RESTRICTED, of the fibre's status: the positioner has a short reach, but is on its target."""
_GALAXIES = ("DEV", "EXP", "SER")
"""The extended shapes of the imaging survey. REX is left out, as it holds many stars."""


def read(file: Opened) -> Iterator[Exposure | Unreadable] | None:
    names = {hdu.name for hdu in file.hdus}
    is_ours = "FIBERMAP" in names and any(f"{arm}_WAVELENGTH" in names for arm in _ARMS)
    return _spectra(file) if is_ours else None


def _spectra(file: Opened) -> Iterator[Exposure | Unreadable]:
    """Wavelengths are in vacuum and barycentric, and the flux is calibrated."""
    images = {hdu.name: hdu.image() for hdu in file.hdus if hdu.is_image}
    arms = [arm for arm in _ARMS if f"{arm}_FLUX" in images]
    for row, fibre in enumerate(_fibres(file).to_dict("records")):
        status = int(fibre.get("COADD_FIBERSTATUS", fibre.get("FIBERSTATUS", 0)))
        name = str(fibre["TARGETID"])
        if not any(images[f"{arm}_IVAR"][row].any() for arm in arms):
            reason = f"every pixel is masked: DESI rejected the fibre, whose status is {status}"
            yield Unreadable(reason, name)
            continue
        exposure = []
        for arm in arms:
            wavelength, ivar = images[f"{arm}_WAVELENGTH"], images[f"{arm}_IVAR"][row]
            mask, matrix = images.get(f"{arm}_MASK"), images.get(f"{arm}_RESOLUTION")
            one = Observed(
                wavelength,
                images[f"{arm}_FLUX"][row],
                ivar if mask is None else np.where(mask[row], 0, ivar),
                air=False,
                frame="barycentric",
                fwhm=None if matrix is None else _fwhm(matrix[row]) * np.gradient(wavelength),
                lsf_measured=matrix is not None,
                flux_calibration="absolute",
                bad_flux=bool(status & ~_HARMLESS),
                not_a_star=fibre.get("OBJTYPE", "TGT") != "TGT"
                or fibre.get("MORPHTYPE") in _GALAXIES,
                visit=name,
                star_id=name,
                numbers={
                    key: fibre.get(heading, np.nan)
                    for key, heading in (("ra", "TARGET_RA"), ("dec", "TARGET_DEC"), ("mjd", "MJD"))
                },
            )
            exposure.append(one)
        yield exposure


def _fibres(file: Opened) -> pd.DataFrame:
    """The FIBERMAP. A coadd's date is the mean of those of its exposures."""
    fibermap, visits = file.extension("FIBERMAP"), file.extension("EXP_FIBERMAP")
    assert fibermap
    fibres = fibermap.frame()
    if "MJD" not in fibres and visits and visits.has("TARGETID", "MJD"):
        days = visits.frame(["TARGETID", "MJD"]).groupby("TARGETID")["MJD"].mean()
        fibres["MJD"] = fibres["TARGETID"].map(days)
    return fibres


@np.errstate(all="ignore")
def _fwhm(diagonals: Array) -> Array:
    """In pixels, of the Gaussian with the height and area of each column of the resolution matrix.

    The matrix rings in its wings, which would spoil a second moment. Its ends are cut off.
    """
    reach = len(diagonals) // 2
    sigma = diagonals.sum(axis=0, dtype=float) / diagonals[reach] / np.sqrt(2 * np.pi)
    sigma[:reach] = sigma[sigma.size - reach :] = np.nan
    typical = np.median(sigma[sigma > 0]) if (sigma > 0).any() else np.nan
    return np.where((sigma > typical / 2) & (sigma < 2 * typical), sigma * FWHM_PER_SIGMA, np.nan)
