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
    return np.where((edges[:-1] >= own[0] - slack) & (edges[1:] <= own[-1] + slack), means, np.nan)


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
    from scipy.linalg import solve_banded

    width = np.diff(edges)
    flux = np.asarray(flux, float)
    # The unknowns are the flux at each edge, which is the spline's slope there.
    bands = np.zeros((3, edges.size))
    bands[0, 1], bands[0, 2:] = 1, width[:-1]
    bands[1, [0, -1]], bands[1, 1:-1] = 1, 2 * (width[:-1] + width[1:])
    bands[2, -2], bands[2, :-2] = 1, width[1:]
    inner = 3 * (width[1:] * flux[..., :-1] + width[:-1] * flux[..., 1:])
    known = np.concatenate([2 * flux[..., :1], inner, 2 * flux[..., -1:]], axis=-1)
    slope = solve_banded((1, 1), bands, known.reshape(-1, edges.size).T, check_finite=False)
    slope = slope.T.reshape(known.shape)
    start = np.cumsum(flux * width, axis=-1) - flux * width
    left, right = slope[..., :-1], slope[..., 1:]
    square, cube = 3 * flux - 2 * left - right, left + right - 2 * flux
    order = np.arange(edges.size, dtype=float)

    def at(points: Array) -> Array:
        place = np.interp(points, edges, order)
        i = np.minimum(place.astype(np.intp), width.size - 1)
        t = place - i
        mean = left[..., i] + t * (square[..., i] + t * cube[..., i])
        beyond = points - np.clip(points, edges[0], edges[-1])
        return start[..., i] + t * width[i] * mean + beyond * flux[..., i]

    return at
