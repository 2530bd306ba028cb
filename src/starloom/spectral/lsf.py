"""Line profiles on the lattice: Gaussian line-spread functions, and a star's own motion."""

import numpy as np

from starloom.schema import Array

SHARPEST = 0.7
"""The smallest sigma, in lattice pixels, that the lattice samples well."""
PIXEL_VARIANCE = 1 / 12
"""The variance of a box one unit wide."""
LIMB_DARKENING = 0.6
"""The linear coefficient of a rotating star's disc; the usual one for the optical."""


def smooth(flux: Array, sigma: float | Array) -> Array:
    """Convolve the last axis with a Gaussian whose sigma, in pixels, may differ at each pixel.

    ``sigma`` broadcasts against ``flux``. The end values are repeated beyond the ends.
    """
    weights = _half_kernel(np.asarray(sigma, float) ** 2).astype(np.result_type(flux, np.float32))
    reach, size = len(weights) - 1, flux.shape[-1]
    padded = np.pad(flux, [(0, 0)] * (flux.ndim - 1) + [(reach, reach)], mode="edge")
    result = weights[0] * flux
    for offset in range(1, reach + 1):
        left, right = reach - offset, reach + offset
        pair = padded[..., left : left + size] + padded[..., right : right + size]
        result += weights[offset] * pair
    return result


def _half_kernel(variance: Array) -> Array:
    """Weights at offsets 0, 1, 2..., along a new first axis."""
    # A sampled Gaussian is too narrow below a variance of 0.5. There, five taps are given the
    # Gaussian's second and fourth moments; the two forms meet at 0.5.
    second = (3 * variance - 1) * variance / 24
    first = variance / 2 - 4 * second
    narrow = np.stack([1 - 2 * (first + second), first, second])
    if variance.max() <= 0.5:
        return narrow
    offsets = np.arange(int(4.5 * np.sqrt(variance.max())) + 2)
    wide = np.exp(np.multiply.outer(-0.5 * offsets**2, 1 / np.maximum(variance, 0.5)))
    wide /= 2 * wide.sum(axis=0) - wide[0]
    wide *= variance > 0.5
    wide[:3] += narrow * (variance <= 0.5)
    return wide


def shortfall(sigma: Array, target: float | Array) -> Array:
    """The sigma that broadens ``sigma`` to ``target``; 0 where it is broader already, or NaN."""
    return np.sqrt(np.fmax(np.square(target) - np.square(sigma), 0))


def degrade(flux: Array, ivar: Array, sigma: Array, target: float | Array) -> tuple[Array, Array]:
    """Flux and ivar at the line width ``target``; broader pixels are left as they are.

    Masked pixels take no part, and stay masked with NaN flux. Smoothing moves information
    between pixels without adding any, so ivar keeps its level.
    """
    good = ivar > 0
    extra = np.where(good, shortfall(sigma, target), 0)
    weight = np.where(good, smooth(good.astype(float), extra), np.nan)
    variance = np.divide(1, ivar, out=np.zeros(good.shape), where=good, dtype=float)
    # The narrowest kernels dip below zero, which beside a very noisy pixel would cancel noise.
    variance = np.maximum(smooth(variance, extra) / weight, variance / 2)
    return smooth(np.where(good, flux, 0), extra) / weight, np.where(good, 1 / variance, 0)


def moved(flux: Array, shift: Array, vsini: Array) -> Array:
    """(star, pixel) flux, shifted to the red and broadened by rotation, both in pixels.

    It is multiplied by the Fourier transform of the rotation profile (Gray 2005, Eq. 18.14).
    Beyond its ends the spectrum is taken to be mirrored.
    """
    from scipy.special import j1, spherical_jn

    size = flux.shape[-1]
    frequency = 2 * np.pi * np.fft.rfftfreq(2 * size)
    x = np.arange(1e-6, np.pi * np.max(vsini) + 0.01, 0.005)  # for all stars; smooth in x²
    disc = (1 - LIMB_DARKENING) * j1(x) + LIMB_DARKENING * spherical_jn(1, x)
    transfer = 2 * disc / x / (1 - LIMB_DARKENING / 3)
    mirrored = np.fft.rfft(np.hstack([flux, flux[:, ::-1]]))
    mirrored *= np.interp(np.multiply.outer(vsini, frequency) ** 2, x**2, transfer)
    phase = np.multiply.outer(shift, frequency, dtype=flux.dtype)
    return np.fft.irfft(mirrored * (np.cos(phase) - 1j * np.sin(phase)))[:, :size].clip(0)
