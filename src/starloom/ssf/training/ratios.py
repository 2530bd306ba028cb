"""Flux ratios of predicted to observed spectra (SSF paper, §4.1.1)."""

from typing import NamedTuple

import numpy as np

from starloom.params.ssf import Comparison
from starloom.schema import Array
from starloom.spectral.continuum import running_mean

PERCENTILES = (15, 50, 85)
STRONG_LINES = (
    *(3836.5, 3890.2, 3971.2, 4102.9, 4341.7, 4862.7, 6564.6),  # Balmer series
    *(3934.8, 3969.6, 8500.4, 8544.4, 8664.5),  # Ca II
    *(4227.9, 5168.8, 5174.1, 5185.0, 5891.6, 5897.6),  # Ca I, Mg b, Na D
)
"""Vacuum Å"""
_LEVEL_WINDOW, _LEAST_FLUX = 200, 0.1
PAPER: dict[str, dict[str, float | str]] = {
    "N": {"stars": 532, "df_15_50": 3.7, "df_50_85": 4.2},
    "gM": {"stars": 5, "df_15_50": 3.0, "df_50_85": 3.6},
    "dM": {"stars": 4, "df_15_50": 2.7, "df_50_85": 2.9},
    "B": {"not_run": "the paper compares no spectra of B stars"},
}
"""The paper's models, trained on ATLAS-A, against MILES."""


class Ratios(NamedTuple):
    """Of predicted / observed flux, over some stars."""

    curves: Array
    """(percentile, pixel); NaN where no star was measured."""
    figures: dict[str, float]
    """Means over λ, in %: Eq. 3 with both differences positive, the bias of the median, and
    |ratio − 1|, which says more than percentiles of a few stars."""

    @property
    def loss(self) -> float:
        """What the regressors compete on."""
        return self.figures["df_15_50"] + self.figures["df_50_85"] + self.figures["abs_bias"]


def flux_ratios(
    wavelength: Array, predicted: Array, observed: Array, good: Array, settings: Comparison
) -> Ratios:
    """From wavelengths in vacuum Å, and two (star, pixel) fluxes with the mask of good pixels.

    Stars without flux in the normalising window are left out. So are pixels that noise takes to
    about zero, where a ratio has no meaning.
    """
    level = running_mean(np.abs(observed), good, _LEVEL_WINDOW)
    good = good & (observed > _LEAST_FLUX * level)
    window = between(wavelength, settings.normalised_at)
    rows = good[:, window].any(axis=1)
    good, curves = good[rows], np.full((len(PERCENTILES), len(wavelength)), np.nan)
    predicted, observed = (np.where(good, f[rows], np.nan) for f in (predicted, observed))
    error = np.zeros(len(wavelength))
    if rows.any():
        for flux in (predicted, observed):
            flux /= np.nanmedian(flux[:, window], axis=1, keepdims=True)
        some, whole = good.any(axis=0) & ~good.all(axis=0), good.all(axis=0)
        ratio = np.maximum(predicted / observed, 1e-4)
        curves[:, whole] = np.percentile(ratio[:, whole], PERCENTILES, axis=0)
        curves[:, some] = np.nanpercentile(ratio[:, some], PERCENTILES, axis=0)
        error = np.nansum(np.abs(ratio - 1), axis=0) / np.maximum(good.sum(axis=0), 1)
    from_line = np.abs(wavelength[:, None] - STRONG_LINES).min(axis=1)
    counted = between(wavelength, settings.wavelengths) & (from_line >= settings.line_width)
    counted &= np.isfinite(curves[1])
    low, median, high = curves[:, counted]
    spreads = {"df_15_50": 1 - low / median, "df_50_85": high / median - 1}
    errors = {"bias": median - 1, "abs_bias": np.abs(median - 1), "mean_error": error[counted]}
    means = {k: 100 * float(v.mean()) if v.size else np.nan for k, v in (spreads | errors).items()}
    return Ratios(curves, {"stars": int(rows.sum())} | means)


def between(wavelength: Array, limits: tuple[float, float]) -> Array:
    """(pixel,): which wavelengths lie within the limits, all in Å."""
    return (wavelength >= limits[0]) & (wavelength <= limits[1])
