"""Tests for light that one ordinary star cannot explain.

Each adds a template to the best fit, lets the labels move as well, and asks how far χ² falls. The
results are in standard deviations of noise and model error together.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from starloom.fitting.covariance import Gain
from starloom.fitting.grid import Zones
from starloom.fitting.kernels.pixels import zero_padded
from starloom.fitting.kernels.step import gram, inverse_curvature
from starloom.fitting.kernels.synthesis import TAPS, doppler_taps
from starloom.fitting.lines import Lines
from starloom.fitting.method import Outcome
from starloom.fitting.parameters import BROADENING, LN_TEFF, PARAMETERS, SHIFT
from starloom.grid.interpolation import to_points
from starloom.schema import Array

_COMPANIONS = (3250, 5), (3600, 1), (4500, 4.5), (6000, 4.3), (9000, 4), (20_000, 4)
"""Teff and log g of the stars of solar composition whose light is tried beside the best fit's."""
_SWAN_BANDS = ((4738, 110, 1.0), (5167, 170, 1.0), (5637, 190, 0.7), (6193, 180, 0.25))
"""C₂: the vacuum Å of each head, the Å over which it fades to the blue, and its relative depth."""
_GOOD_FIT = 0.7
"""A χ²_HF below this is as good as a calibrator's, and leaves no room for a second star."""
_STRAY_LIGHT = 0.05
"""The fraction of the flux by which stray light, or the sky's subtraction, may fill the lines."""
_LEAST_ERROR = 0.01
"""Of a template's amplitude, as a fraction of the flux."""

_REACH_KMS = 450
"""Each component lies at most this far from the single fit's velocity."""
_VSINI_KMS = 0, 35, 70, 120, 180
_PAIR_VSINI_KMS = 100
"""Both components rotate alike, and no faster than this."""
_TRACE = 2.5
"""Standard deviations of the residuals' correlation with the lines, from which pairs are tried."""
_LEAST_PAIR = 0.4
"""The faintest pair that is resolved adds more than this share to the lines' variance."""
_FAINTEST = 0.15
"""The least ratio of the two components' line strengths."""


class Oddities(NamedTuple):
    """``schema.fits`` gives the meaning of each field."""

    double_lines: float
    velocity_split: float
    blend_limit: float
    second_light: float
    carbon_bands: float
    carbon_depth: float


class Templates:
    """The spectra that the tests add, on the lattice."""

    def __init__(self, zones: Zones) -> None:
        self.basis = basis = zones.basis
        labels = np.array([(*star, 0.0, 0.0) for star in _COMPANIONS]).clip(*basis.limits)
        points = to_points(labels[basis.covers(labels)])
        self.ln_teff, self._coefficients = points[:, LN_TEFF].tolist(), zones.coefficients(points)
        self._companions: dict[int, Array] = {}
        self.swan = np.zeros(basis.lattice.size, np.float32)
        for head, length, depth in _SWAN_BANDS:
            fading = (head - basis.lattice.wavelength) / length
            self.swan -= depth * (1 - fading) * ((fading > 0) & (fading < 1))

    def light(self, sigma: float) -> Array:
        """(1 + companion, pixel): a bare continuum, then stars at about this width in pixels."""
        plane = self.basis.nearest_plane(sigma)
        if plane not in self._companions:
            ln_flux = self._coefficients @ self.basis.vectors[plane]
            flux = np.vstack([np.ones(self.basis.lattice.size), np.exp(ln_flux)])
            self._companions[plane] = (flux / flux.mean(axis=1, keepdims=True)).astype(np.float32)
        return self._companions[plane]


def find_oddities(outcome: Outcome, lines: Lines, chi2: float, templates: Templates) -> Oddities:
    """Of one spectrum, whose ``lines`` were screened at its best fit, and have this χ²_HF."""
    best, method = outcome.best, outcome.method
    observation, flux, shift = lines.observation, best.model[0], best.state[SHIFT]
    light = templates.light(outcome.model.variance**0.5)[: None if chi2 > _GOOD_FIT else 1]
    light = observation.from_lattice(light, shift)
    swan = observation.from_lattice(templates.swan, shift) * flux
    own = best.model[: 1 + len(PARAMETERS)]
    residuals = lines.residuals(best.state, np.concatenate([own, light, swan[None]]))

    # The lines of ``residuals`` are the fit's own, its slopes, a bare continuum, the companions
    # and the Swan bands. The lights are scaled so that an amplitude is a fraction of the flux.
    weight, scale = lines.sqrt_weight**2, np.ones(len(residuals))
    scale[len(own) : -1] = float(weight.sum()) / (light @ (weight / flux))
    products = gram(residuals) * scale * scale[:, None]

    # The labels, and a little bare continuum, take up all that they can of each template.
    free, tried = slice(1, len(own) + 1), slice(len(own) + 1, None)
    span = np.array([*outcome.problem.span[: len(PARAMETERS)], _STRAY_LIGHT])
    one_sigma = lines.misfit(residuals[0]).one_sigma
    inverse = inverse_curvature(products[free, free], one_sigma, span) / one_sigma
    novel = np.eye(len(residuals))[tried]  # what is left of each, as a mix of all the lines
    novel[:, free] = -products[tried, free] @ inverse
    overlaps = novel @ products
    power = np.maximum(overlaps[:, tried].diagonal(), 0) + 1e-6 * one_sigma
    amplitude, factors = -overlaps[:, 0] / power, novel * scale / power[:, None]

    *others, carbon = range(len(power))
    usual, factors = np.full(len(power), _LEAST_ERROR**2), factors.astype(np.float32)
    # The calibrators can only lower a significance, so they are asked only where one is high.
    if (amplitude**2 > 4 * (usual + one_sigma / power)).any():
        usual += method.model_errors([Gain(lines, best.state, factors @ residuals)]).diagonal()
    significance = (amplitude / np.sqrt(usual + one_sigma / power)).tolist()
    unlike = [k for k in others if abs(templates.ln_teff[k] - best.state[LN_TEFF]) > 0.2]
    # Carbon's bands spoil the whole fit, so its misfit is no measure of their error.
    noise = (factors[carbon] @ residuals) ** 2 @ lines.noise_variance
    return Oddities(
        *_double_lines(outcome, lines, residuals[0]),
        second_light=max((significance[k] for k in unlike), default=np.nan),
        carbon_bands=amplitude[carbon] / (usual[carbon] + noise) ** 0.5,
        carbon_depth=amplitude[carbon],
    )


@cache
def _kernels(pixel_speed: float) -> tuple[Array, Array]:
    """The shifts in pixels, and the taps for each v sin i and shift: (rotation, shift, tap)."""
    reach = _REACH_KMS / pixel_speed
    shifts = np.linspace(-reach, reach, 49)
    half = int(reach + max(_VSINI_KMS) / pixel_speed) + TAPS + 2
    taps = np.zeros((len(_VSINI_KMS), len(shifts), 2 * half + 1), np.float32)
    for kernels, vsini in zip(taps, np.divide(_VSINI_KMS, pixel_speed), strict=True):
        own = TAPS + int(np.ceil(vsini))
        for kernel, shift in zip(kernels, shifts, strict=True):
            whole, offset = divmod(shift, 1)
            start = half + int(whole) + 1 - own
            kernel[start : start + 2 * own] = doppler_taps(offset, vsini, own)
    return shifts, taps


def _double_lines(outcome: Outcome, lines: Lines, left: Array) -> tuple[float, float, float]:
    """The significance of two sets of lines, their separation in km/s, and the test's power.

    Two copies of the best model are tried against one with any broadening. Convolving a template
    t with a kernel k gives χ² = d·d − 2 k·c + k·A·k, where c is the cross-correlation of t with the
    data d, and A is t's autocorrelation. So every pair of velocities is tried from those two short
    functions (Zucker & Mazeh 1994).

    ``left`` are the best fit's weighted residuals. The power is the fraction of the flux at which
    a second set would be one standard deviation.
    """
    best, speed = outcome.best, lines.observation.lattice.pixel_speed
    one_sigma = lines.misfit(left).one_sigma
    data = lines.sqrt_weight * (lines.data - 1)
    template = left + data
    shifts, taps = _kernels(speed)
    size = taps.shape[-1]
    if best.state[BROADENING] > _LEAST_PAIR * outcome.model.variance:
        state = best.state.copy()
        state[BROADENING] = max(outcome.model.bounds[0, BROADENING], 0)
        template = lines.residuals(best.state, outcome.model(state)[:1])[0] + data
    else:
        # Most stars have sharp lines, and no trace of a second set in their residuals.
        limit = (one_sigma / (template @ template + 1e-12)) ** 0.5
        padded = zero_padded(lines.unweighted(template), size // 2)
        traces = np.correlate(padded, lines.sqrt_weight * left) * limit / one_sigma
        if np.abs(traces).max() < _TRACE:
            return 0.0, np.nan, float(limit)

    # The weights vary from pixel to pixel, so each shifted template is weighted where it lands.
    padded = zero_padded(lines.unweighted(template), size // 2)
    cross = np.correlate(padded, lines.sqrt_weight * data)[::-1].copy()
    moved = sliding_window_view(padded, len(left))[::-1] * lines.sqrt_weight
    auto = moved @ moved.T
    along = taps @ cross
    mixed = taps @ auto
    own = np.einsum("rst,rst->rs", mixed, taps) + np.float32(1e-12)
    single = max(float((along**2 / own).max()), float(data @ data - left @ left))

    slow = np.less_equal(_VSINI_KMS, _PAIR_VSINI_KMS)
    shared = mixed[slow] @ taps[slow].transpose(0, 2, 1)
    c, a = along[slow][:, :, None], own[slow][:, :, None]
    d, b = c.transpose(0, 2, 1), a.transpose(0, 2, 1)
    determinant = np.maximum(a * b - shared**2, np.float32(1e-4) * a * b)
    first, second = (c * b - d * shared) / determinant, (d * a - c * shared) / determinant
    split = shifts[:, None] - shifts
    resolved = np.abs(split) > 2 * outcome.model.variance**0.5
    gains = (first * c + second * d) * (resolved & (first >= second) & (second > _FAINTEST * first))
    _, one, other = np.unravel_index(gains.argmax(), gains.shape)
    significance = max(float(gains.max()) - single, 0) ** 0.5 / one_sigma**0.5
    return (
        significance,
        float(abs(split[one, other])) * speed,
        float(one_sigma / own[0].max()) ** 0.5,
    )
