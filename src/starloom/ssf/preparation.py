"""Selected spectra, brought to rest, dereddened, and to one range and one resolution."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from starloom.grid.basis import Basis
from starloom.params.ssf import Selection
from starloom.schema import LABELS, Array
from starloom.spectral.continuum import running_mean
from starloom.spectral.extinction import transmission
from starloom.spectral.lattice import LIGHT_SPEED, Lattice
from starloom.spectral.lsf import shortfall, smooth
from starloom.spectral.resample import pixel_edges, rebin
from starloom.ssf.domain import Domain
from starloom.ssf.selection import labels_of
from starloom.ssf.stars import TrainingStars
from starloom.store.verified import open_store

_PLANES = ("flux", "ivar", "lsf_sigma")
_MIN_PIXELS = 100
_MIN_SHARED = 0.7
"""A star needs this share of the pixels that nearly all have, for they set its scale."""
_WIDTH_PERCENTILE = 90
_MAX_EXTRA_WIDTH = 1.25
"""The model's line width is that percentile of its stars'; those this much broader stay out."""


@dataclass(frozen=True)
class TrainingSet:
    """The stars of one model. ``table`` has their rows of ``selection.select``, in their order."""

    table: pd.DataFrame
    stars: TrainingStars
    lattice: Lattice
    pixels: slice
    """Of the lattice."""
    lsf_sigma: Array
    """(pixel,): the Gaussian sigma that all the stars now have, in lattice pixels."""

    @property
    def wavelength(self) -> Array:
        """(pixel,): in vacuum Å."""
        return self.lattice.wavelength[self.pixels]


def prepare(
    spectra: Path, table: pd.DataFrame, domain: Domain, basis: Basis, settings: Selection
) -> TrainingSet | None:
    """The selected rows of a store, or None if under ``min_stars`` of them share any wavelengths.

    The stars inside the model's range decide its wavelengths and its resolution.
    """
    table = table.sort_index()
    inside = table["outside"].to_numpy() == 0
    if inside.sum() < settings.min_stars:
        return None
    store = open_store(spectra, "spectra", load_text=False)[list(_PLANES)]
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
    points = domain.points(labels_of(table, domain))
    judged = domain.points(labels_of(table, domain, "judged_"))
    stars = TrainingStars(
        table["star_id"].to_numpy(), points, judged, table["outside"].to_numpy(), flux, good
    )
    return TrainingSet(table[keep], stars[keep], lattice, pixels, target)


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
