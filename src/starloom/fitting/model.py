"""The model of one observation, with its derivatives."""

from copy import copy
from typing import NamedTuple

import numpy as np

from starloom.fitting.descent import Solution
from starloom.fitting.elements import elements_on
from starloom.fitting.grid import Grid, Mixture, Widths, Zone
from starloom.fitting.kernels import synthesis
from starloom.fitting.kernels.synthesis import BLOCK, ROTATION_VARIANCE, TAPS
from starloom.fitting.observation import Observation, Segment
from starloom.fitting.parameters import (
    BROADENING,
    LN_TEFF,
    PARAMETERS,
    SHIFT,
    STELLAR,
    Layout,
    shift_of,
)
from starloom.fitting.tuning import WIDTH_ERRORS
from starloom.schema import ELEMENTS, Array

MAX_VSINI = 600.0
"""km/s; above the break-up speed of main-sequence stars."""
_SLOWEST = 0.01
"""Pixels²; the least variance of a rotation profile, at which its derivative is still sound."""
_BROADEST_KMS = 100
"""With a broader line-spread function (R under 1300), an error in it would pass for rotation."""
_DETECTION = 3
"""Standard deviations by which lines must be broadened, for it to count as rotation."""
_LINES = np.r_[: 1 + STELLAR.stop, 1 + len(PARAMETERS) + np.arange(len(ELEMENTS))]
"""Those of a linearised model that are made at rest: flux, labels and elements."""


class Rotation(NamedTuple):
    """In km/s."""

    vsini: float = np.nan
    vsini_err: float = np.nan
    vsini_limit: float = np.nan


class Model:
    """Turns a state into flux on the observation's columns.

    The broadening widens the Gaussian line-spread function or, if the model is ``rotating``, is
    the variance of a rotation profile.
    """

    def __init__(
        self,
        grid: Grid,
        observation: Observation,
        layout: Layout,
        rotating: bool = False,
    ) -> None:
        self.grid, self.observation, self.layout = grid, observation, layout
        self.rotating, lattice = rotating, observation.lattice
        reach = shift_of(observation.max_velocity, lattice) * 1.01
        fastest = MAX_VSINI / lattice.pixel_speed if rotating else 0
        margin = int(reach) + TAPS + 2 + (int(fastest) + 4) * rotating

        self._zones: list[Zone] = []
        self._elements = elements_on(grid.basis)
        self.variance = stated = (
            float(observation.sigma @ observation.sigma) / observation.edges[-1]
        )
        """Pixels²; of the stated line-spread function, on average."""
        self._segments = [_SegmentModel(self, one, margin) for one in observation.segments]

        self.bounds = bounds = layout.bounds.copy()
        """(2, entry)"""
        bounds[:, STELLAR] = grid.basis.nodes.bounds
        bounds[:, SHIFT] = -reach, reach
        sharpest, broadest = float(grid.basis.sigma[0]) ** 2, float(grid.basis.sigma[-1]) ** 2
        least = 0 if observation.lsf_measured else min(max(sharpest - stated, -0.75 * stated), 0)
        gaussian = least, max(broadest - stated, 0)
        bounds[:, BROADENING] = (_SLOWEST, ROTATION_VARIANCE * fastest**2) if rotating else gaussian

    def __call__(self, state: Array) -> Array:
        """The linearised model: flux, and its derivative by each entry of the state."""
        return self._linearised(state, self._zone_for(state[LN_TEFF]))

    def has_elements(self, state: Array) -> bool:
        """Whether abundances are fitted, and change the spectrum of a star like this."""
        return bool(len(self.layout.elements) and self._elements.reach(state[LN_TEFF]))

    def with_rotation(self) -> "Model":
        """The same model, with a rotation profile in place of the Gaussian broadening."""
        return Model(self.grid, self.observation, self.layout, rotating=True)

    def with_layout(self, layout: Layout) -> "Model":
        """The same model, with other parameters after those of ``PARAMETERS``."""
        model, own = copy(self), slice(len(PARAMETERS))
        model.layout, model.bounds = layout, layout.bounds.copy()
        model.bounds[:, own] = self.bounds[:, own]
        return model

    def shows_rotation(self, broadening: float, variance: float) -> bool:
        """Whether a broadening, fitted with this variance, is clearly not the spectrograph's."""
        sharp = self.variance**0.5 * self.observation.lattice.pixel_speed < _BROADEST_KMS
        return bool(sharp and broadening > _DETECTION * self._broadening_error(variance))

    def rotation(self, broadening: float, variance: float) -> Rotation:
        """v sin i if the model is rotating, and else an upper limit."""
        error = self._broadening_error(variance)
        speed = self.observation.lattice.pixel_speed / ROTATION_VARIANCE**0.5
        if self.rotating:
            return Rotation(speed * broadening**0.5, speed * error / (2 * broadening**0.5))
        return Rotation(vsini_limit=speed * (max(broadening, 0) + _DETECTION * error) ** 0.5)

    def along(self, state: Array, directions: Array) -> Array:
        """Uncorrected flux, linearised along directions among the whole basis's coefficients."""
        zones = self.grid.zones
        coefficients = zones.coefficients(state[None, STELLAR])
        coefficients = np.concatenate([coefficients, directions], dtype=np.float32)
        model = np.empty((len(coefficients), len(self.observation.flux)), np.float32)
        lines = np.arange(len(model))
        for part in self._segments:
            at_rest = part.at_rest([(zones.whole.band, lines, coefficients)], lines, state)
            part.observe(model, at_rest, lines, state)
        return model

    def flux(self, at: Solution) -> Array:
        """That of a solution, in its state's own zone: it does not depend on the way there."""
        zone = self.grid.zone_at(at.state[LN_TEFF])
        is_own = self._zones[0] is zone
        return np.asarray((at.model if is_own else self._linearised(at.state, zone))[0])

    def _broadening_error(self, variance: float) -> float:
        """In pixels², from the fit's ``variance`` and the error of the stated line width."""
        nominal, measured = WIDTH_ERRORS
        relative = measured if self.observation.lsf_measured else nominal
        return float((variance + (2 * relative * self.variance) ** 2) ** 0.5)

    def _linearised(self, state: Array, zone: Zone) -> Array:
        mixture, lines = self.grid.mixture(zone, state), _LINES[: 1 + STELLAR.stop]
        if self.has_elements(state):
            mixture, lines = mixture + self._elements.mixture(state), _LINES
        observation = self.observation
        model = np.zeros((1 + len(state), len(observation.flux)), np.float32)
        for part in self._segments:
            part.linearise(model, part.at_rest(mixture, lines, state), lines, state)
        if responses := self.layout.responses:
            for entry, response, arm in responses:
                columns = observation.arms[arm] if arm else slice(None)
                model[1 + entry, columns] = response(observation, model)[columns]
            model[0] += state[-len(responses) :].astype(np.float32) @ model[-len(responses) :]
        return model

    def _zone_for(self, ln_teff: float) -> Zone:
        """A zone that this model has used before, if one reaches this far."""
        for zone in self._zones:
            if zone.low <= ln_teff <= zone.high:
                return zone
        self._zones.append(self.grid.zone_at(ln_teff))
        return self._zones[-1]


class _SegmentModel:
    """One segment in whole blocks, with a ``margin`` on each side for its shift to draw on."""

    def __init__(self, whole: Model, segment: Segment, margin: int) -> None:
        observation, self.rotating = whole.observation, whole.rotating
        self.planes, self.columns = whole.grid.basis.sigma, segment.columns
        self.first_block = (segment.pixels.start - margin) // BLOCK
        start, stop = self.first_block * BLOCK, -(-(segment.pixels.stop + margin) // BLOCK) * BLOCK
        self.lead = segment.pixels.start - start
        """The pixels before the segment's first."""
        self.inside = slice(max(-start, 0), observation.lattice.size - start)
        """The part that lies on the lattice."""

        own = observation.sigma[segment.columns] ** 2
        self.variance = np.empty(stop - start, np.float32)
        self.variance[: self.lead], self.variance[self.lead :] = own[0], own[-1]
        self.variance[self.lead : self.lead + len(own)] = own
        # A star adds the same width everywhere, while a nominal width is off by a factor.
        scale = self.variance if observation.lsf_measured else np.float32(whole.variance)
        self.pattern = self.variance / scale
        self._widths: dict[float, Widths] = {}
        """Those of the last broadening, which often does not change."""

    def at_rest(self, mixture: Mixture, lines: Array, state: Array) -> Array:
        """Flux and its derivatives, in the ``lines`` that the mixture adds to."""
        broadening = 0.0 if self.rotating else state[BROADENING]
        if broadening not in self._widths:
            below, fraction, *ends = synthesis.choose_planes(
                self.variance, self.pattern, broadening, self.planes
            )
            self._widths = {broadening: Widths(self.first_block, below, fraction, {*range(*ends)})}
        spectra = np.zeros((lines[-1] + 1, len(self.variance)), np.float32)
        for band, own, coefficients in mixture:
            band.add_to(spectra, own, coefficients, self._widths[broadening])
        np.exp(spectra[0], out=spectra[0])
        synthesis.finish(spectra, lines, self.inside.start, self.inside.stop)
        return spectra

    def observe(
        self, out: Array, at_rest: Array, lines: Array, state: Array, faster: float = 0.0
    ) -> None:
        """Write those lines, shifted and rotating, to the segment's columns."""
        vsini = ((state[BROADENING] + faster) / ROTATION_VARIANCE) ** 0.5 if self.rotating else 0.0
        first, size = self.columns.start, self.columns.stop - self.columns.start
        synthesis.shifted(out, first, size, at_rest, lines, self.lead - state[SHIFT], vsini)

    def linearise(self, model: Array, at_rest: Array, lines: Array, state: Array) -> None:
        """As ``observe``, and with the derivatives by the shift and the broadening."""
        self.observe(model, at_rest, lines, state)
        flux, by_width = model[0, self.columns], model[1 + BROADENING, self.columns]
        by_shift = model[1 + SHIFT, self.columns]
        synthesis.line_derivatives(flux, self.pattern[self.lead :], by_shift, by_width)
        if self.rotating:
            step = 0.02 * state[BROADENING] + _SLOWEST
            self.observe(model[1 + BROADENING :], at_rest, lines[:1], state, step)
            by_width[:] = (by_width - flux) / step
