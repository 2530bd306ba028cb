"""Flux-conserving resampling, and the joining of arms and orders on the lattice.

A cubic spline goes through the cumulative flux. It reproduces any parabola, so it barely broadens
lines; treating pixels as flat would add up to a sixth of a pixel² to their variance.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from starloom.schema import Array
from starloom.spectral.lattice import Lattice
from starloom.spectral.lsf import PIXEL_VARIANCE, SHARPEST, degrade, shortfall

_ON_LATTICE = 0.01
"""Pixels this close to the lattice's (0.7 km/s) are taken to lie on it."""
_COVERED = 0.9
"""The share of a lattice pixel that good data must cover."""
_SPLINE_BLUR = 0.014
"""The spline adds this times width⁴ / sigma² to a line's variance, as fitted to Gaussian lines."""


def rebin(wavelength: Array, flux: Array, edges: Array) -> Array:
    """Mean flux between ascending ``edges``, along the last axis; NaN beyond the data.

    ``flux`` is finite, and holds means over pixels centred on the ascending ``wavelength``.
    """
    first, last = np.searchsorted(wavelength, edges[[0, -1]])
    near = slice(max(first - 12, 0), last + 12)
    own = pixel_edges(wavelength[near])
    means = np.diff(cumulative_flux(own, flux[..., near])(edges)) / np.diff(edges)
    slack = 1e-6 * np.diff(edges)
    means[..., ~((edges[:-1] >= own[0] - slack) & (edges[1:] <= own[-1] + slack))] = np.nan
    return np.asarray(means)


def pixel_edges(centres: Array) -> Array:
    """(pixel + 1,): halfway between the centres, and as far beyond the first and the last."""
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])


def pixel_widths(position: Array) -> Array:
    """The width of each pixel at ascending lattice positions; one beside a gap does not span it."""
    step = np.diff(position)
    if np.ptp(step) > 0.4:
        from scipy.ndimage import median_filter

        usual = median_filter(step, 15, mode="mirror")
        step = np.where((step > 1.5 * usual) & (step > usual + 0.4), usual, step)
    return np.concatenate([step[:1], (step[1:] + step[:-1]) / 2, step[-1:]])


def cumulative_flux(edges: Array, flux: Array) -> Callable[[Array], Array]:
    """The integral of the flux from the first edge, as a function; it runs straight beyond.

    It is SciPy's natural ``CubicSpline``, which would take three times as long on a grid of models.
    """
    from scipy.linalg import solveh_banded

    width = np.diff(edges)
    flux, inverse = np.asarray(flux, float), 1 / width
    # The unknowns are the flux at each edge, which is the spline's slope there.
    bands = np.zeros((2, edges.size))
    bands[0, [0, -1]], bands[0, 1:-1] = inverse[[0, -1]], 2 * (inverse[:-1] + inverse[1:])
    bands[1, :-1] = inverse
    scaled, known = flux * (3 * inverse), np.empty((*flux.shape[:-1], edges.size))
    np.add(scaled[..., :-1], scaled[..., 1:], out=known[..., 1:-1])
    known[..., [0, -1]] = scaled[..., [0, -1]] * (2 / 3)
    columns = known.reshape(-1, edges.size).T
    slope = solveh_banded(bands, columns, overwrite_b=True, lower=True, check_finite=False)
    slope = slope.T.reshape(known.shape)
    through = np.cumsum(np.multiply(flux, width, out=scaled), axis=-1, out=scaled)
    order = np.arange(edges.size, dtype=float)

    def at(points: Array) -> Array:
        place = np.interp(points, edges, order)
        i = np.minimum(place.astype(np.intp), width.size - 1)
        t, span = place - i, width[i]
        beyond = points - np.clip(points, edges[0], edges[-1])
        rest, bend = 1 - t, span * t * (1 - t)
        # Hermite's cubic, from the integral up to the pixel's far edge.
        total = through.take(i, axis=-1)
        total += flux.take(i, axis=-1) * (beyond - span * rest**2 * (1 + 2 * t))
        total += slope.take(i, axis=-1) * (bend * rest)
        total -= slope.take(i + 1, axis=-1) * (bend * t)
        return np.asarray(total)

    return at


@dataclass
class Resampled:
    """A spectrum on the lattice, as ``schema.spectra.PIXELS`` describes it."""

    flux: Array
    ivar: Array
    lsf_sigma: Array
    segment: Array | int = 0


def to_lattice(
    position: Array, width: Array, flux: Array, ivar: Array, sigma: Array, lattice: Lattice
) -> tuple[Array, Array, Array]:
    """Flux, ivar and line width on the lattice; NaN, 0 and NaN where there are no good data.

    Pixels lie at the ascending ``position``, and have ``width`` and the Gaussian ``sigma`` before
    pixelisation, all in lattice pixels. The sum of ivar over any range is kept, as far as it is
    even within a pixel. Lines sharper than the lattice can hold are smoothed to ``SHARPEST``.
    """
    new_flux, new_sigma = np.full((2, lattice.size), np.nan)
    new_ivar, nearest = np.zeros(lattice.size), np.rint(position)
    if np.abs(position - nearest).max() < _ON_LATTICE and np.abs(width - 1).max() < 0.1:
        keep = (ivar > 0) & (nearest >= 0) & (nearest < lattice.size)
        at = nearest[keep].astype(np.intp)
        new_flux[at], new_ivar[at], new_sigma[at] = flux[keep], ivar[keep], sigma[keep]
        if (new_sigma < SHARPEST).any():
            new_flux, new_ivar = degrade(new_flux, new_ivar, new_sigma, SHARPEST)
    else:
        at, *found = _resample(position, width, flux, ivar, sigma, lattice.size)
        new_flux[at], new_ivar[at], new_sigma[at] = found
    return new_flux, new_ivar, np.maximum(new_sigma, SHARPEST)


def _resample(
    position: Array, width: Array, flux: Array, ivar: Array, sigma: Array, size: int
) -> tuple[Array, ...]:
    """The lattice pixels that good data cover, and their flux, ivar and unsmoothed line width."""
    good = ivar > 0
    sigma = np.sqrt(sigma**2 + _SPLINE_BLUR * width**4 / (sigma**2 + PIXEL_VARIANCE * width**2))
    noise = np.divide(width, ivar, out=np.zeros_like(width), where=good)

    # A gap becomes one more bad pixel. Bad pixels are bridged only to support the spline.
    edges = pixel_edges(position)
    gaps = np.flatnonzero(np.diff(position) > (width[1:] + width[:-1]) * 0.75 + 0.2)
    edges[gaps + 1] = position[gaps + 1] - width[gaps + 1] / 2
    edges = np.insert(edges, gaps + 1, position[gaps] + width[gaps] / 2)
    good, flux, noise = (np.insert(values, gaps + 1, 0) for values in (good, flux, noise))
    centres, spans = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    flux[~good] = np.interp(centres[~good], centres[good], flux[good])

    first, last = np.clip([round(edges[0]), round(edges[-1]) + 1], 0, size)
    pixels = np.arange(first, last)
    bounds = np.arange(first, last + 1) - 0.5
    own = np.interp(bounds, position, sigma)
    extra = shortfall(own, SHARPEST)
    offsets, weights = _gaussian_nodes(math.ceil(3 * (extra / np.maximum(own, 0.2)).max() ** 2))
    cumulative = cumulative_flux(edges, flux)
    means = np.diff(weights @ cumulative(bounds + np.multiply.outer(offsets, extra)))

    def total(values: Array, margin: Array | float) -> Array:
        running = np.concatenate([[0], np.cumsum(values * spans)])
        high, low = pixels + 0.5 + margin, pixels - 0.5 - margin
        return np.interp(high, edges, running) - np.interp(low, edges, running)

    cover = total(good, extra[1:]) / (1 + 2 * extra[1:])
    variance = total(noise, extra[1:]) / (1 + 2 * extra[1:])
    keep = (cover >= _COVERED) & (variance > 0)
    at = pixels[keep]
    return at, means[keep], cover[keep] ** 2 / variance[keep], np.interp(at, position, sigma)


@cache
def _gaussian_nodes(pairs: int) -> tuple[Array, Array]:
    """Gauss–Hermite nodes and weights. A Gaussian wider than the lines needs more ``pairs``."""
    offsets, weights = np.polynomial.hermite_e.hermegauss(1 + 2 * pairs)
    keep = weights > 1e-6
    return offsets[keep], weights[keep] / weights[keep].sum()


def join_segments(parts: list[Resampled]) -> Resampled:
    """One spectrum, with segments numbered from the blue.

    In an overlap the pixels change over once, where that keeps the most (S/N)². Where one arm is
    masked the other fills in.
    """
    joined, *others = (
        sorted(parts, key=lambda part: np.flatnonzero(part.ivar > 0).mean())
        if len(parts) > 1
        else parts
    )
    segment = np.zeros(joined.flux.size, np.int16)
    for number, part in enumerate(others, 1):
        taken = part.ivar > 0
        both = np.flatnonzero(taken & (joined.ivar > 0))
        blue, red = (p.flux[both] ** 2 * p.ivar[both] for p in (joined, part))
        taken[both[: np.argmax(np.cumsum([0, *(blue - red)]))]] = False
        for name in ("flux", "ivar", "lsf_sigma"):
            getattr(joined, name)[taken] = getattr(part, name)[taken]
        segment[taken] = number
    if others:  # An arm that another has covered leaves no gap in the numbers.
        used = np.unique(segment[joined.ivar > 0])
        joined.segment = np.searchsorted(used, segment)
    return joined
