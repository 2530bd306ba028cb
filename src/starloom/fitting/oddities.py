"""Tests for light that one ordinary star cannot explain.

Each adds a template to the best fit, lets the labels move as well, and asks how far χ² falls. The
results are in standard deviations of noise and model error together.
"""

from typing import NamedTuple

import numpy as np

from starloom.fitting.binary import double_lines
from starloom.fitting.covariance import model_faults
from starloom.fitting.kernels.algebra import combine, gram, inverse_curvature
from starloom.fitting.lines import Lines
from starloom.fitting.outcome import Outcome
from starloom.fitting.parameters import LN_TEFF, SHIFTS
from starloom.fitting.zones import Zones
from starloom.grid.interpolation import to_points
from starloom.schema import Array

_COMPANIONS = np.array(
    [
        (3250, 5, 0, 0),
        (3600, 1, 0, 0),
        (4500, 4.5, 0, 0),
        (6000, 4.3, 0, 0),
        (9000, 4, 0, 0),
        (20_000, 4, 0, 0),
    ]
)
"""The labels of the stars whose light is tried beside the best fit's."""
_SWAN_BANDS = ((4738, 110, 1.0), (5167, 170, 1.0), (5637, 190, 0.7), (6193, 180, 0.25))
"""C₂: the vacuum Å of each head, the Å over which it fades to the blue, and its relative depth."""
_STRAY_LIGHT = 0.05
"""The fraction of the flux by which stray light, or the sky's subtraction, may fill the lines."""
_LEAST_ERROR = 0.01
"""Of a template's amplitude, as a fraction of the flux."""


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
        labels = _COMPANIONS.astype(float).clip(*basis.limits)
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


def find_oddities(outcome: Outcome, lines: Lines, templates: Templates) -> Oddities:
    """Of one exposure."""
    best, correction = outcome.best, outcome.model.grid.correction
    observation, flux, shifts = lines.observation, best.model[0], best.state[SHIFTS]
    light = observation.from_lattice(templates.light(outcome.model.variances[0] ** 0.5), shifts)
    swan = observation.from_lattice(templates.swan, shifts) * flux
    residuals = lines.residuals(best.state, np.concatenate([best.model, light, swan[None]]))

    # The lines of ``residuals`` are the fit's own, its slopes, a bare continuum, the companions
    # and the Swan bands. The lights are scaled so that an amplitude is a fraction of the flux.
    weight, scale = lines.sqrt_weight**2, np.ones(len(residuals))
    scale[len(best.model) : -1] = float(weight.sum()) / (light @ (weight / flux))
    products = gram(residuals, 0, len(flux)) * scale * scale[:, None]

    # The labels, and a little bare continuum, take up all that they can of each template.
    free, tried = slice(1, len(best.model) + 1), slice(len(best.model) + 1, None)
    span, one_sigma = np.array([*outcome.problem.span, _STRAY_LIGHT]), outcome.one_sigma
    inverse = inverse_curvature(products[free, free], one_sigma, span) / one_sigma
    novel = np.eye(len(residuals))[tried]  # what is left of each, as a mix of all the lines
    novel[:, free] = -products[tried, free] @ inverse
    overlaps = novel @ products
    power = np.maximum(overlaps[:, tried].diagonal(), 0) + 1e-6 * one_sigma
    amplitude, factors = -overlaps[:, 0] / power, novel * scale / power[:, None]

    *others, carbon = range(len(power))
    usual, every = np.full(len(power), _LEAST_ERROR**2), np.arange(len(residuals))
    # The calibrators can only lower a significance, so they are asked only where one is high.
    if correction is not None and (amplitude**2 > 4 * (usual + one_sigma / power)).any():
        gain = combine(factors, residuals, every)
        usual += model_faults(gain, lines, best.state, correction).diagonal()
    significance = (amplitude / np.sqrt(usual + one_sigma / power)).tolist()
    unlike = [k for k in others if abs(templates.ln_teff[k] - best.state[LN_TEFF]) > 0.2]
    # Carbon's bands spoil the whole fit, so its misfit is no measure of their error.
    noise = combine(factors[carbon:], residuals, every)[0] ** 2 @ lines.noise_variance
    return Oddities(
        *double_lines(outcome, lines, residuals[0]),
        second_light=max((significance[k] for k in unlike), default=np.nan),
        carbon_bands=amplitude[carbon] / (usual[carbon] + noise) ** 0.5,
        carbon_depth=amplitude[carbon],
    )
