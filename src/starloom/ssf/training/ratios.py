"""Flux ratios of predicted to observed spectra (SSF paper, §4.1.1)."""

from dataclasses import dataclass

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


@dataclass(frozen=True)
class Ratios:
    """Percentiles over some stars of predicted / observed flux."""

    stars: int
    curves: Array
    """(percentile, pixel); NaN where no star was measured."""
    counted: Array
    """The pixels that enter the averages."""
    error: Array
    """The mean of |ratio − 1| at each pixel, which says more than percentiles of a few stars."""

    @classmethod
    def of(
        cls, wavelength: Array, predicted: Array, observed: Array, good: Array, settings: Comparison
    ) -> "Ratios":
        """From wavelengths in vacuum Å, and two (star, pixel) fluxes with the mask of good pixels.

        Stars without flux in the normalising window are left out. So are pixels that noise takes
        to about zero, where a ratio has no meaning.
        """
        level = running_mean(np.abs(observed), good, _LEVEL_WINDOW)
        good = good & (observed > _LEAST_FLUX * level)
        window = between(wavelength, settings.normalised_at)
        rows = good[:, window].any(axis=1)
        good, curves = good[rows], np.full((len(PERCENTILES), len(wavelength)), np.nan)
        predicted, observed = (np.where(good, f[rows], np.nan) for f in (predicted, observed))
        error = np.zeros(len(wavelength))
        if rows.any():
            predicted, observed = (
                f / np.nanmedian(f[:, window], axis=1, keepdims=True) for f in (predicted, observed)
            )
            some, whole = good.any(axis=0) & ~good.all(axis=0), good.all(axis=0)
            ratio = np.maximum(predicted / observed, 1e-4)
            curves[:, whole] = np.percentile(ratio[:, whole], PERCENTILES, axis=0)
            curves[:, some] = np.nanpercentile(ratio[:, some], PERCENTILES, axis=0)
            error = np.nansum(np.abs(ratio - 1), axis=0) / np.maximum(good.sum(axis=0), 1)
        from_line = np.abs(wavelength[:, None] - STRONG_LINES).min(axis=1)
        counted = between(wavelength, settings.wavelengths) & (from_line >= settings.line_width)
        return cls(int(rows.sum()), curves, counted & np.isfinite(curves[1]), error)

    def figures(self) -> dict[str, float]:
        """Eq. 3, with both differences positive, and the bias of the median; means over λ, in %."""
        low, median, high = self.curves[:, self.counted]
        curves = {
            "df_15_50": 1 - low / median,
            "df_50_85": high / median - 1,
            "bias": median - 1,
            "abs_bias": np.abs(median - 1),
            "mean_error": self.error[self.counted],
        }
        means = {k: 100 * float(v.mean()) if v.size else np.nan for k, v in curves.items()}
        return {"stars": self.stars} | means

    @property
    def loss(self) -> float:
        """What the regressors compete on."""
        figures = self.figures()
        return figures["df_15_50"] + figures["df_50_85"] + figures["abs_bias"]


def between(wavelength: Array, limits: tuple[float, float]) -> Array:
    """(pixel,): which wavelengths lie within the limits, all in Å."""
    return (wavelength >= limits[0]) & (wavelength <= limits[1])
