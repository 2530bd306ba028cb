"""One catalogue row's fit, made again so that it can be drawn."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from starloom.catalogue.errors import written_covariance
from starloom.catalogue.models import Row, best_model
from starloom.catalogue.posterior import Posterior
from starloom.execution.workers import one_blas_thread
from starloom.fitting.continuum import Dust
from starloom.fitting.fitter import Fitter
from starloom.fitting.spectrum import Spectrum
from starloom.grid.interpolation import to_labels
from starloom.schema import LABELS, Array
from starloom.spectral.extinction import LN_PER_MAG
from starloom.spectral.lattice import LIGHT_SPEED

_DRAWS = 2000


class Refit:
    """What is drawn of the first of some visits that were fitted together, or of the only one.

    The arrays of pixels hold its segments one after another. The rows' ids seed the chain and
    choose the correction's fold, as they did at first.
    """

    def __init__(self, fitter: Fitter, spectra: Sequence[Spectrum], rows: Sequence[Row]) -> None:
        row = rows[0]
        spectra = [
            replace(spectrum, spectrum_id=visit["spectrum_id"], star_id=visit["star_id"])
            for spectrum, visit in zip(spectra, rows, strict=True)
        ]
        with one_blas_thread():
            best = best_model(fitter, spectra[0], row)
            chain = fitter.solve(spectra)[0].chain if fitter.kind.runs_chain else None
        if chain:
            steps, excess = to_labels(chain.points), chain.chi2 - chain.chi2.min(initial=np.inf)
        else:
            steps, excess = _draws(row, fitter.basis.limits)
        self.steps, self.excess, self.is_chain = steps, excess, chain is not None
        """(draw, label) from the posterior or the paper's chain, and each χ² above the least."""

        lines, observation = best.lines, best.lines.observation
        self.wavelength = observation.wavelength
        self.segment = np.arange(len(observation.segments)).repeat(observation.lengths)
        """Which arm or order each pixel is from. Wavelengths ascend within each."""
        self.flux = np.where(observation.stated_ivar > 0, observation.flux, np.nan)
        """Of order 1; NaN where the file has none."""
        self.model, self.continuum = (np.where(v > 0, v, np.nan) for v in lines.matched(best.flux))
        """The best fit lies on the data's continuum, as χ²_HF compares them."""
        self.used, self.noise = lines.used, np.where(lines.used, observation.ivar, np.nan) ** -0.5
        """The pixels that count in χ²_HF, and their errors."""
        self.shift = 1 + np.nan_to_num(row["rv"]) / LIGHT_SPEED
        """Observed over rest wavelength."""

        unreddened = best.method.true_continuum(observation, best.state, best.flux)
        dust = Dust(observation, fitter.basis.extinction, fitter.settings.continuum.av_range)
        self.curve = fitter.basis.extinction[observation.pixels]
        """A_λ / A_V."""
        dimming = (row["av"] * dust.curve - dust.fit(unreddened[None]).left) / LN_PER_MAG
        dimming += row["av"] * self.curve
        self.dimming = np.where(dust.weight > 1e-6 * dust.weight.max(), dimming, np.nan)
        """Of the data below the model, in mag, and about A_V × curve; NaN outside A_V's fit."""


def _draws(row: Row, grid_limits: Array) -> tuple[Array, Array]:
    on_grid = {f"grid_{name}": row[f"model_{name}"] for name in LABELS}
    posterior = Posterior.of({**row, **on_grid, "covariance": written_covariance(row)}, grid_limits)
    draws = posterior.sample(_DRAWS, np.random.default_rng(0))
    gaps = draws - posterior.centres[0]
    excess = np.einsum("ij,ij->i", gaps @ np.linalg.pinv(posterior.covariance, 1e-14), gaps)
    return draws[:, : len(LABELS)], excess
