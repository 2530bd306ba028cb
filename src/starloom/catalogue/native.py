"""Fitting spectra on a lattice finer than the calibrators'.

The labels and their errors are calibrated only as sharply as the calibrators were observed, so
they come from a copy of each spectrum on the usual lattice. The velocity, the rotation and the
test for double lines come from the spectrum's own pixels.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from starloom.fitting.fitter import Fitter
from starloom.fitting.measurement import RV
from starloom.fitting.observation import FEWEST_PIXELS
from starloom.schema import LABELS
from starloom.schema.fits import Columns
from starloom.schema.spectra import PIXELS
from starloom.spectral.lattice import Lattice
from starloom.spectral.resample import to_lattice
from starloom.store.sources import code_key

_FROM_FINE = [
    *("rv", "rv_noise", "rv_at_edge", "line_width", "broadening"),
    *("rv_residual", "rv_arm2", "rv_arm3", "rv_arm4", "stray_light"),
    *("vsini", "vsini_err", "vsini_limit", "double_lines", "velocity_split", "blend_limit"),
    *("chi2_hf", "snr", "pixels", *(f"model_{name}" for name in LABELS)),
]
"""``model_*`` are of the model that is drawn. Flags read ``grid_*``, from the coarse fit."""


@dataclass(frozen=True)
class NativeFitter:
    coarse: Fitter
    """On the calibrators' lattice."""
    fine: Fitter
    """On the spectra's, with no correction learnt."""

    @property
    def key(self) -> str:
        """As ``Fitter.key``."""
        return f"{self.coarse.key} {self.fine.key} {code_key(__name__)}"

    def columns(self, spectra: xr.Dataset, joint: bool = False) -> Columns:
        """As ``Fitter.columns``."""
        rows = self.coarse.columns(coarsened(spectra, self.coarse.basis.lattice), joint)
        fine = self.fine.columns(spectra, joint)
        failed = (rows["failure"] == "") & (fine["failure"] != "")
        for name in ("failure", "reason"):
            rows[name][failed] = fine[name][failed]
        for name in ("noise_covariance", "systematic_covariance", "prior_gain"):
            rows[name][:, RV] = rows[name][:, :, RV] = 0  # the two fits are taken as independent
            rows[name][:, RV, RV] = fine[name][:, RV, RV]
        return rows | {name: fine[name] for name in _FROM_FINE}


def coarsened(spectra: xr.Dataset, lattice: Lattice) -> xr.Dataset:
    """The spectra on a coarser lattice, each segment resampled by itself."""
    own = Lattice.of(spectra["wavelength"].values)
    position, width = lattice.position_of(own.wavelength), own.step / lattice.step
    shape = spectra.sizes["spectrum"], lattice.size
    planes = {name: np.full(shape, kind.missing, kind.dtype) for name, kind in PIXELS.items()}
    given = zip(
        *(spectra[name].values for name in ("flux", "ivar", "lsf_sigma", "segment")), strict=True
    )
    for row, (flux, ivar, sigma, segment) in enumerate(given):
        for name in np.unique(segment[ivar > 0]):
            good = (segment == name) & (ivar > 0)
            index = np.flatnonzero(good)
            if len(index) < FEWEST_PIXELS / width:
                continue
            span = np.arange(index[0], index[-1] + 1)
            new_flux, new_ivar, new_sigma = to_lattice(
                position[span],
                np.full(len(span), width),
                np.where(good, flux, 0)[span].astype(float),
                (ivar * good)[span].astype(float),
                np.interp(span, index, sigma[index]) * width,
                lattice,
            )
            free = (new_ivar > 0) & (planes["ivar"][row] == 0)
            planes["flux"][row, free], planes["ivar"][row, free] = new_flux[free], new_ivar[free]
            planes["lsf_sigma"][row, free], planes["segment"][row, free] = new_sigma[free], name
    variables = {name: (("spectrum", "wavelength"), plane) for name, plane in planes.items()}
    return (
        spectra.drop_dims("wavelength")
        .assign(variables)
        .assign_coords(wavelength=lattice.wavelength)
    )
