"""How each method weighs the lines."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from starloom.fitting.continuum import tilt
from starloom.fitting.correction import Correction
from starloom.fitting.lines import Lines
from starloom.fitting.observation import Observation
from starloom.fitting.parameters import LN_TEFF, SHIFTS
from starloom.params.fit import Fit
from starloom.schema import Array

_BALMER = np.array([6564.6, 4862.7, 4341.7, 4102.9, 3971.2, 3890.2, 3836.5, 3799.0, 3771.7, 3751.2])
"""Vacuum Å."""
_WING_KMS = 2500
_ORDER_KMS = 12_000
"""The continuum of a shorter segment follows the wings."""
_ECHELLE_KMS = 49
"""Sharper lines than this are from an echelle, whose orders are too short to span the wings."""
_UNCORRECTED_VARIANCE = 0.03**2
"""Of flux / continuum about an uncorrected model."""


class Weights(Protocol):
    @property
    def settings(self) -> Fit: ...

    def emphasis(self, observation: Observation) -> Array:
        """A factor on each column's weight."""

    def lines(self, observation: Observation, state: Array, flux: Array) -> Lines:
        """The term of χ², for a star that is much like this state and its model flux."""


@dataclass(frozen=True)
class CorrectedWeights:
    """Each pixel is weighted by its noise and by the corrected model's own error."""

    settings: Fit
    correction: Correction

    def emphasis(self, observation: Observation) -> Array:
        return np.ones_like(observation.flux)

    def lines(self, observation: Observation, state: Array, flux: Array) -> Lines:
        shifts = state[SHIFTS]
        variance = observation.from_lattice(self.correction.variance_at(state[LN_TEFF]), shifts)
        if len(observation.exposures) > 1:
            # The model's errors are the same in every exposure, so they must not average out.
            variance = variance * len(observation.exposures)
        weight = observation.weight(variance)
        if wings_are_lost(observation):
            weight[observation.near(_BALMER, shifts, _WING_KMS)] = 0
        slope = tilt(observation, flux, self.settings.continuum.order)
        smoothing = weight * slope / observation.continuum
        windows = _line_windows(observation, self.settings)
        return Lines(observation, slope, smoothing, weight, windows, variance)


@dataclass(frozen=True)
class PaperWeights:
    """Lazarz et al. 2022, Eq. 2 and 8: by the noise alone, and less in the blue."""

    settings: Fit

    def emphasis(self, observation: Observation) -> Array:
        paper = self.settings.paper
        blue = observation.wavelength < paper.blue_limit
        return np.where(blue, paper.blue_weight, 1).astype(np.float32)

    def lines(self, observation: Observation, state: Array, flux: Array) -> Lines:
        weight = observation.normalised_ivar * self.emphasis(observation)
        ivar, variance = observation.ivar, np.full_like(weight, _UNCORRECTED_VARIANCE)
        if observation.calibrated:
            return Lines(observation, 1, ivar, weight, observation.windows, variance)
        slope = tilt(observation, flux, self.settings.continuum.order)
        windows = _line_windows(observation, self.settings)
        return Lines(observation, slope, ivar * slope, weight, windows, variance)


def wings_are_lost(observation: Observation) -> bool:
    """Whether this is an echelle spectrum whose Balmer wings go with its continuum.

    They do if it was normalised, and if each of its short orders has a continuum of its own.
    """
    speed, lengths = observation.lattice.pixel_speed, observation.lengths
    if len(lengths) > 3 * len(observation.exposures) and np.median(lengths) * speed < _ORDER_KMS:
        return True
    return observation.normalised and bool(observation.sigma.mean() * speed < _ECHELLE_KMS)


def _line_windows(observation: Observation, settings: Fit) -> Array:
    continuum = settings.continuum
    speed = continuum.normalised_window_kms if observation.normalised else continuum.line_window_kms
    return np.minimum(observation.lattice.pixels_in(speed), observation.lengths // 2)
