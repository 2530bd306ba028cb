"""The continuum: A_V, the flux calibration, and their terms of χ² (Lazarz et al. 2022, §2.6–2.8).

Each segment has a flux scale and a calibration polynomial of its own.
"""

from dataclasses import dataclass

import numpy as np

from starloom.fitting.kernels.pixels import orthonormal_polynomials, running_sums
from starloom.fitting.kernels.tilt import ln_tilt
from starloom.fitting.observation import Observation
from starloom.params.fit import ContinuumSettings
from starloom.schema import Array
from starloom.spectral.extinction import LN_PER_MAG

_STRIDE = 8
"""Continua are smooth, so every eighth pixel stands for its neighbours."""
_KMS_PER_ORDER = 7000
"""A short segment gets a polynomial of lower order, which cannot follow its lines."""
_AV_FLOOR = 0.02
"""Model error added to each pixel's noise in the A_V fit: pixels above S/N 50 weigh alike."""
_MIN_AV_KMS = 13_800
"""The least coverage of ``av_range`` from which A_V is trusted."""


class Polynomial:
    """Least-squares polynomials in wavelength, on every eighth good pixel of each segment."""

    def __init__(self, observation: Observation, order: int) -> None:
        self._pieces = []
        samples, counts, start = [], [], 0
        for segment in observation.segments:
            good = observation.ivar[segment.columns].nonzero()[0] + segment.columns.start
            if not len(good):
                continue
            rank = np.minimum(np.arange(0, len(good) + _STRIDE - 1, _STRIDE), len(good) - 1)
            around = np.concatenate([[-1], rank, [len(good)]])
            samples.append(good[rank])
            counts.append((around[2:] - around[:-2]) / 2)
            degree = min(_degree(len(good), observation, order), len(rank) - 1)
            terms = orthonormal_polynomials(observation.wavelength[samples[-1]], counts[-1], degree)
            self._pieces.append((slice(start, start := start + len(rank)), terms))
        self.columns = np.concatenate(samples)
        """The observation's columns that are sampled."""
        self.counts = np.concatenate(counts)
        """The number of pixels that each stands for."""

    def fit(self, values: Array) -> Array:
        """The polynomials through values at the samples, along the last axis."""
        weighted = values * self.counts
        fits = [weighted[..., own] @ terms.T @ terms for own, terms in self._pieces]
        return np.concatenate(fits, axis=-1)


def _degree(pixels: int, observation: Observation, order: int) -> int:
    return min(order, max(int(pixels * observation.lattice.pixel_speed / _KMS_PER_ORDER) + 2, 3))


def tilt(observation: Observation, flux: Array, order: int) -> Array:
    """The smooth ratio of data to model flux, which a running mean leaves in at ends and gaps."""
    data, continuum, ivar = observation.flux, observation.continuum, observation.normalised_ivar
    out = np.empty_like(flux)
    for segment in observation.segments:
        own = segment.columns
        degree = _degree(own.stop - own.start, observation, order)
        np.exp(ln_tilt(data[own], flux[own], continuum[own], ivar[own], degree), out=out[own])
    return out


@dataclass(frozen=True)
class ContinuumFit:
    low_frequency: Array
    """The linearised residuals of χ²_LF (Eq. 3), unscaled."""
    calibration: Array
    """The linearised residuals of χ²_F (Eq. 7)."""
    av: float
    """Eq. 6."""
    av_error: float
    rms: float
    """Of the data's continuum about the reddened, calibrated model's, relative."""

    @property
    def chi2_lf(self) -> float:
        return float(self.low_frequency[0] @ self.low_frequency[0])

    @property
    def chi2_f(self) -> float:
        return float(self.calibration[0] @ self.calibration[0])


class Continuum:
    """A_V, the flux-calibration polynomial, χ²_LF and χ²_F, which depend on each other in turn.

    ``extinction`` is A_λ / A_V on the lattice.
    """

    def __init__(self, observation: Observation, extinction: Array, settings: ContinuumSettings):
        self.observation, self.settings = observation, settings
        self.polynomial = Polynomial(observation, settings.order)
        at, counts = self.polynomial.columns, self.polynomial.counts
        self.data = observation.continuum[at]
        self.sqrt_weight = np.sqrt(observation.ivar_sum[at] * counts / (counts.sum() - 1))
        blue = observation.wavelength[at] < settings.split
        self.sides = [side for side in (blue.nonzero()[0], (~blue).nonzero()[0]) if len(side)]

        low, high = settings.av_range
        weight = observation.weight(_AV_FLOOR**2) * (observation.flux > 0)
        inside = weight * ((observation.wavelength >= low) & (observation.wavelength <= high))
        self.has_av_range = np.count_nonzero(inside) >= observation.lattice.pixels_in(_MIN_AV_KMS)
        # A segment outside the range still needs its flux scale, but has no say in A_V.
        weight = inside + np.float32(1e-9) * weight if self.has_av_range else weight
        self.av_pixels = int(np.count_nonzero(inside if self.has_av_range else weight))
        self.av_weight = weight / weight.sum()
        self._segment_weights = np.maximum(
            np.add.reduceat(self.av_weight, observation.edges[:-1]), 1e-30
        )
        self.ln_flux = np.log(np.where(weight > 0, observation.flux, 1))
        curve = (-LN_PER_MAG * observation.from_lattice(extinction)).astype(np.float32)
        self.curve = curve - self.segment_means(curve).repeat(observation.lengths)
        self.curve_variance = float(self.av_weight @ self.curve**2)
        self._av_gain = self.av_weight * self.curve / np.float32(self.curve_variance)

    def av_slopes(self, model: Array) -> Array:
        """The derivatives of A_V, given a linearised model."""
        return np.asarray(model[1:] @ (self._av_gain / -model[0]))

    def fit(self, model: Array) -> ContinuumFit:
        """Given a linearised model."""
        observation, at = self.observation, self.polynomial.columns
        ratio = model / -model[0]
        ratio[0] = self.ln_flux - np.log(np.maximum(model[0], 1e-30))
        av = ratio @ self._av_gain
        offsets = self.segment_means(ratio)
        ln_dust = offsets[0].repeat(observation.lengths) + av[0] * self.curve
        scatter = float(self.av_weight @ (ratio[0] - ln_dust) ** 2) / max(self.av_pixels - 2, 1)

        stack = np.concatenate([model, (model[0] * self.curve)[None]])
        weight = observation.ivar * np.exp(ln_dust)
        sums = running_sums(stack, weight, observation.edges, observation.windows).take(at, axis=1)
        smooth = sums[0] / observation.ivar_sum[at]
        offsets = offsets[1:, observation.edges.searchsorted(at, "right") - 1]
        ln_slopes = (sums[1:-1] + av[1:, None] * sums[-1]) / sums[0] + offsets
        needed = self.data / smooth
        factor = self.polynomial.fit(np.concatenate([needed[None], -needed * ln_slopes]))
        misfit = factor.copy()
        misfit[0] -= needed
        misfit[1:] += factor[0] * ln_slopes

        worst = factor[:, [side[np.abs(factor[0, side] - 1).argmax()] for side in self.sides]]
        height = np.maximum(worst[0], 1e-3)
        worst /= height
        worst[0] = np.log(height)
        relative = misfit[0] / needed
        return ContinuumFit(
            low_frequency=misfit * (self.sqrt_weight * smooth),
            calibration=worst / (2**0.5 * np.log(self.settings.tolerance)),
            av=float(av[0]),
            av_error=(scatter / self.curve_variance) ** 0.5,
            rms=float(relative @ relative / len(relative)) ** 0.5,
        )

    def segment_means(self, values: Array) -> Array:
        """With the weights of the A_V fit, along the last axis."""
        starts = self.observation.edges[:-1]
        return np.add.reduceat(values * self.av_weight, starts, axis=-1) / self._segment_weights


@dataclass(frozen=True)
class ContinuumTerm:
    """``lf_weight`` × χ²_LF + ``f_weight`` × χ²_F (Eq. 4), of one exposure."""

    continuum: Continuum
    lf_weight: float
    f_weight: float = 1.0
    exposures = (slice(None),)

    def residuals(self, state: Array, model: Array) -> Array:
        fit = self.continuum.fit(model)
        parts = fit.low_frequency * self.lf_weight**0.5, fit.calibration * self.f_weight**0.5
        return np.ascontiguousarray(np.concatenate(parts, axis=1), np.float32)
