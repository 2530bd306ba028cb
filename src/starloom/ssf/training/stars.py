"""The spectra of a model's training stars: at rest, dereddened and at one resolution."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from starloom.grid.basis import Basis
from starloom.params.ssf import Selection
from starloom.schema import LABELS, Array
from starloom.spectral.abundances import usual_alpha
from starloom.spectral.continuum import running_mean
from starloom.spectral.extinction import transmission
from starloom.spectral.lattice import LIGHT_SPEED, Lattice
from starloom.spectral.lsf import shortfall, smooth
from starloom.spectral.resample import pixel_edges, rebin
from starloom.ssf.models import Domain
from starloom.store.verified import open_store

_MIN_PIXELS = 100
_MIN_SHARED = 0.7
"""A star needs this share of the pixels that nearly all have, for they set its scale."""
_WIDTH_PERCENTILE = 90
_MAX_EXTRA_WIDTH = 1.25
"""The model's line width is that percentile of its stars'; those this much broader stay out."""


@dataclass(frozen=True)
class TrainingStars:
    """One spectrum a star. ``table`` has their rows of ``selection.select``."""

    table: pd.DataFrame
    domain: Domain
    flux: Array
    """(star, pixel), with straight lines across masked pixels."""
    good: Array
    """(star, pixel): which were measured."""
    pixels: slice
    lattice: Lattice
    lsf_sigma: Array
    """(pixel,): the Gaussian sigma that all the stars now have, in lattice pixels."""
    store: Path
    shown: Array | None = None
    """(star, pixel): what a regressor gets in place of private ``flux``; see ``privacy``."""

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Array) -> "TrainingStars":
        table, shown = self.table.iloc[rows], None if self.shown is None else self.shown[rows]
        return replace(self, table=table, flux=self.flux[rows], good=self.good[rows], shown=shown)

    @property
    def private(self) -> bool:
        return self.shown is not None

    @property
    def teaching(self) -> Array:
        """(star, pixel): the flux that a model may learn from."""
        return self.flux if self.shown is None else self.shown

    @property
    def wavelength(self) -> Array:
        """(pixel,): in vacuum Å."""
        return self.lattice.wavelength[self.pixels]

    @property
    def inside(self) -> Array:
        """(star,): which lie within the model's range. Only the GP borrows the others."""
        return self.table["outside"].to_numpy() == 0

    @cached_property
    def points(self) -> Array:
        """(star, label), in label steps."""
        return self.domain.points(self.table)

    @cached_property
    def judged_points(self) -> Array:
        """Where a held-out star is predicted; see ``selection.with_labels``."""
        return self.domain.points(self.table, "judged_")

    @property
    def label_offsets(self) -> Array:
        """(star, 3): what ``on_fitted_scale`` added to ln Teff, log g and [Fe/H], or else NaN."""
        own, moved = (
            self.table[[prefix + name for name in LABELS[:3]]].to_numpy(float)
            for prefix in ("known_", "judged_")
        )
        offsets = np.c_[np.log(moved[:, 0] / own[:, 0]), moved[:, 1:] - own[:, 1:]]
        return np.where(self.table[["rescaled"]].to_numpy(bool), offsets, np.nan)

    def labels(self, halo_alpha: float, prefix: str = "") -> Array:
        """(star, 4): Teff, log g, [Fe/H] and [α/Fe], from the columns that have this prefix.

        A star that lacks one has what is usual.
        """
        own = self.table[[prefix + name for name in LABELS[:3]]].to_numpy(float)
        own = np.where(np.isnan(own), (np.nan, 4.0, 0.0), own)
        alpha = self.table["known_alpha"].to_numpy(float)
        return np.c_[own, np.where(np.isnan(alpha), usual_alpha(own[:, 2], halo_alpha), alpha)]

    def residuals(self, predicted: Array) -> Array:
        """Observed / predicted − 1, both with the same mean; NaN where nothing was measured."""
        scale = (predicted * self.good).sum(axis=1) / (self.flux * self.good).sum(axis=1)
        predicted = np.maximum(predicted, 1e-3 * predicted.mean(axis=1, keepdims=True))
        return np.where(self.good, self.flux * scale[:, None] / predicted - 1, np.nan)


def normalised(flux: Array) -> Array:
    """To a mean of 1: the SSF paper's sum of fluxes (§2), up to a constant."""
    return flux / flux.mean(axis=-1, keepdims=True)


def ln_flux(flux: Array) -> Array:
    """Noise takes the blue pixels of cool stars below zero, so ln flux needs a floor."""
    level = running_mean(np.abs(flux), np.ones(flux.shape[-1]), 200).astype(flux.dtype)
    return np.log(np.maximum(flux, np.maximum(0.03 * level, 1e-4)))


def prepare(
    spectra: Path, table: pd.DataFrame, domain: Domain, basis: Basis, settings: Selection
) -> TrainingStars | None:
    """The selected rows of a store, or None if under ``min_stars`` of them share any wavelengths.

    The stars inside the model's range decide its wavelengths and its resolution.
    """
    table = table.sort_index()
    inside = table["outside"].to_numpy() == 0
    if inside.sum() < settings.min_stars:
        return None
    store = open_store(spectra, "spectra", load_text=False)[["flux", "ivar", "lsf_sigma"]]
    store = store.isel(spectrum=table.index.to_numpy())
    lattice = Lattice.of(store["wavelength"].to_numpy())
    window = lattice.pixels_in(settings.continuum_window_kms)
    flux, good, sigma = _at_rest(store, lattice, table, basis, window)
    coverage = good[inside].mean(axis=0)
    covered = np.flatnonzero(coverage >= settings.min_coverage)
    if len(covered) < _MIN_PIXELS:
        return None
    pixels = slice(int(covered[0]), int(covered[-1]) + 1)
    flux, good, sigma = flux[:, pixels], good[:, pixels], sigma[:, pixels]
    shared = coverage[pixels] >= 0.9 * coverage.max()
    level = flux[:, shared].mean(axis=1)
    target = np.percentile(sigma[inside], _WIDTH_PERCENTILE, axis=0)
    keep = (good[:, shared].mean(axis=1) >= _MIN_SHARED) & (level > 0)
    keep &= np.median(sigma / target, axis=1) <= _MAX_EXTRA_WIDTH
    if (keep & inside).sum() < settings.min_stars:
        return None
    for row in np.flatnonzero(keep):
        flux[row] = smooth(flux[row] / level[row], shortfall(sigma[row], target))
    return TrainingStars(table, domain, flux, good, pixels, lattice, target, spectra)[keep]


def _at_rest(
    store: xr.Dataset, lattice: Lattice, table: pd.DataFrame, basis: Basis, window: int
) -> tuple[Array, Array, Array]:
    """Flux, which pixels are good, and line width, on the whole lattice."""
    flux, sigma = store["flux"].to_numpy(), store["lsf_sigma"].to_numpy()
    good = store["ivar"].to_numpy() > 0
    index = np.arange(lattice.size)
    for row, star in enumerate(table.to_dict("records")):
        if not good[row].any():
            flux[row], sigma[row] = 0, 1
            continue
        own, width = (np.interp(index, index[good[row]], v[row, good[row]]) for v in (flux, sigma))
        own /= transmission(basis.extinction, np.nan_to_num(star["av"]))
        if star["rv"]:
            rest = lattice.wavelength / (1 + star["rv"] / LIGHT_SPEED)
            own = rebin(rest, own, pixel_edges(lattice.wavelength))
            good[row] = np.interp(lattice.wavelength, rest, good[row], 0, 0) > 0.9
            good[row] &= np.isfinite(own)
        if star["model_continuum"]:
            model = basis.flux(np.array([star[f"fit_{name}"] for name in LABELS]), width)[0]
            good[row] &= np.isfinite(model)
            continuum = running_mean(own, good[row], window)
            good[row] &= continuum > 0
            own *= running_mean(model, good[row], window) / np.where(good[row], continuum, 1)
        if good[row].any():
            own = np.interp(index, index[good[row]], own[good[row]])
        flux[row], sigma[row] = np.nan_to_num(own), width
    return flux, good, sigma
