"""The continuum: dust, the flux calibration, and their terms of χ² (Lazarz et al. 2022, §2.6–2.8).

Each segment has a flux scale and a calibration polynomial of its own.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from starloom.fitting.kernels.continuum import evenly_sampled, ln_tilt, orthonormal_polynomials
from starloom.fitting.kernels.pixels import running_sums
from starloom.fitting.observation import Observation
from starloom.params.fit import ContinuumSettings
from starloom.schema import Array
from starloom.spectral.extinction import LN_PER_MAG

_LEAST_RANGE_KMS = 13_800
"""The least coverage of ``av_range`` from which A_V is trusted."""
_DUST_FLOOR = 0.02**2
"""Model error, added to each pixel's noise: pixels above S/N 50 weigh alike."""
_STRIDE = 8
"""Continua are smooth, so every eighth pixel stands for its neighbours."""
_KMS_PER_ORDER = 7000
"""A short segment gets a polynomial of lower order, which cannot follow its lines."""


class Polynomial:
    """Least-squares polynomials in wavelength, on every eighth good pixel of each segment."""

    def __init__(self, observation: Observation, order: int) -> None:
        self._pieces = []
        samples, counts, start, wavelength = [], [], 0, observation.wavelength
        for own in (segment.columns for segment in observation.segments):
            columns, shares = evenly_sampled(observation.ivar, own.start, own.stop, _STRIDE)
            if len(columns):
                samples.append(columns)
                counts.append(shares)
                degree = min(_degree(int(shares.sum()), observation, order), len(columns) - 1)
                terms = orthonormal_polynomials(wavelength[columns], shares, degree)
                self._pieces.append((slice(start, start := start + len(columns)), terms))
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


class DustFit(NamedTuple):
    """Eq. 6. Both arrays have a line for each line of the linearised model."""

    av: Array
    scales: Array
    """(line, segment): ln(data / model), on average."""
    left: Array
    """(column,): ln(data / model), less its segment's average."""


class Dust:
    """``extinction`` is A_λ / A_V on the lattice, and ``av_range`` the wavelengths to use, in Å."""

    def __init__(self, observation: Observation, extinction: Array, av_range: tuple[float, float]):
        self.observation, wavelength = observation, observation.wavelength
        weight = observation.weight(_DUST_FLOOR) * (observation.flux > 0)
        inside = (wavelength >= av_range[0]) & (wavelength <= av_range[1]) & (weight > 0)
        self.in_range = np.count_nonzero(inside) >= observation.lattice.pixels_in(_LEAST_RANGE_KMS)
        self.pixels = int(np.count_nonzero(inside if self.in_range else weight))
        if self.in_range:  # A segment outside still needs its flux scale, but has no say in A_V.
            weight *= inside + np.float32(1e-9)
        self.weight = weight / weight.sum()
        self._weight_sums = np.add.reduceat(self.weight, observation.edges[:-1]) + 1e-30
        self.curve = np.multiply(
            observation.from_lattice(extinction), -LN_PER_MAG, dtype=np.float32
        )
        """The change in ln flux for each magnitude of A_V, less its segment's average."""
        self._centre(self.curve)
        weighted = self.weight * self.curve
        self.curve_variance = float(weighted @ self.curve)
        self._gain = weighted / np.float32(self.curve_variance)

    def _centre(self, values: Array) -> Array:
        """Take each segment's weighted mean out of ``values``, in place, and return the means."""
        starts = self.observation.edges[:-1]
        means = np.add.reduceat(values * self.weight, starts, axis=-1) / self._weight_sums
        values -= means.repeat(self.observation.lengths, axis=-1)
        return np.asarray(means, float)

    def av_slopes(self, model: Array) -> Array:
        """The derivatives of A_V, given a linearised model."""
        return np.asarray(model[1:] @ (self._gain / -model[0]))

    def fit(self, model: Array) -> DustFit:
        """Given a linearised model."""
        ratio = model / -model[0]
        np.log(np.maximum(self.observation.flux / np.maximum(model[0], 1e-20), 1e-20), out=ratio[0])
        scales = self._centre(ratio)
        return DustFit(ratio @ self._gain, scales, ratio[0])

    def free_r_v(self, fit: DustFit, change: Array, flux_error: float) -> tuple[float, float]:
        """What a fit of R_V adds to A_V, and to its variance.

        ``change`` is that of A_λ / A_V on the lattice, for one standard deviation of R_V's prior.
        Only its bend shows, and the flux calibration's errors of rms ``flux_error`` bend it too.
        """
        bend = (self.observation.from_lattice(change) * -LN_PER_MAG * fit.av[0]).astype(np.float32)
        self._centre(bend)
        like_av = float(bend @ self._gain)
        bend -= np.float32(like_av) * self.curve
        seen = float(self.weight @ bend**2) + flux_error**2 + 1e-12
        amount = float(self.weight * bend @ fit.left) / seen
        return -like_av * amount, like_av**2 * flux_error**2 / seen

    def error(self, fit: DustFit) -> float:
        """Of A_V, from the scatter about the extinction curve."""
        scatter = float(self.weight @ (fit.left - fit.av[0] * self.curve) ** 2)
        return float((scatter / max(self.pixels - 2, 1) / self.curve_variance) ** 0.5)


@dataclass(frozen=True)
class ContinuumFit:
    low_frequency: Array
    """The linearised residuals of χ²_LF (Eq. 3), unscaled."""
    calibration: Array
    """The linearised residuals of χ²_F (Eq. 7)."""
    dust: DustFit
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
        self.dust = Dust(observation, extinction, settings.av_range)
        self.polynomial = Polynomial(observation, settings.order)
        at, counts = self.polynomial.columns, self.polynomial.counts
        self.data, self.ivar_sum = observation.continuum[at], observation.ivar_sum[at]
        self.sqrt_weight = np.sqrt(self.ivar_sum * counts / (counts.sum() - 1))
        blue = observation.wavelength[at] < settings.split
        self.sides = [side for side in (blue.nonzero()[0], (~blue).nonzero()[0]) if len(side)]

    def fit(self, model: Array) -> ContinuumFit:
        """Given a linearised model, or its flux alone as one line."""
        observation, at, curve = self.observation, self.polynomial.columns, self.dust.curve
        dust = self.dust.fit(model)
        scales = dust.scales[:, observation.edges.searchsorted(at, "right") - 1]
        weight = observation.ivar * np.exp(dust.av[0] * curve)
        stack = np.concatenate([model, (model[0] * curve)[None]])
        sums = running_sums(stack, weight, observation.edges, observation.windows).take(at, axis=1)

        # The reddened model's continuum, and the factor that would make it the data's.
        smooth = sums[0] / self.ivar_sum * np.exp(scales[0])
        ln_slopes = (sums[1:-1] + dust.av[1:, None] * sums[-1]) / sums[0] + scales[1:]
        needed = self.data / smooth
        factor = self.polynomial.fit(np.concatenate([needed[None], -needed * ln_slopes]))
        misfit = factor.copy()
        misfit[0] -= needed
        misfit[1:] += factor[0] * ln_slopes

        departure = np.abs(factor[0] - 1)
        worst = factor.take([side[departure[side].argmax()] for side in self.sides], axis=1)
        height = np.maximum(worst[0], 1e-3)
        worst /= height
        worst[0] = np.log(height)
        relative = misfit[0] / needed
        return ContinuumFit(
            low_frequency=misfit * (self.sqrt_weight * smooth),
            calibration=worst / (2**0.5 * np.log(self.settings.tolerance)),
            dust=dust,
            av_error=self.dust.error(dust),
            rms=float(relative @ relative / len(relative)) ** 0.5,
        )


@dataclass(frozen=True)
class ContinuumTerm:
    """``lf_weight`` × χ²_LF + ``f_weight`` × χ²_F (Eq. 4)."""

    continuum: Continuum
    lf_weight: float
    f_weight: float = 1.0
    informs = False

    def residuals(self, state: Array, model: Array) -> Array:
        fit = self.continuum.fit(model)
        parts = fit.low_frequency * self.lf_weight**0.5, fit.calibration * self.f_weight**0.5
        return np.ascontiguousarray(np.concatenate(parts, axis=1), np.float32)
