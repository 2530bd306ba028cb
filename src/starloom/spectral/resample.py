"""Flux-conserving resampling, by a cubic spline through the cumulative flux.

The spline reproduces any parabola, so it barely broadens lines; treating pixels as flat would
add up to a sixth of a pixel² to their variance.
"""

from collections.abc import Callable

import numpy as np

from starloom.schema import Array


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
    """The integral of the flux from the first edge, as a function; it runs straight beyond."""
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
