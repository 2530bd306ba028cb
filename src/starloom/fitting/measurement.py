"""From a state of the fit to the catalogue's quantities, with their one covariance."""

from dataclasses import dataclass

import numpy as np

from starloom.fitting import parameters
from starloom.fitting.anchor import anchor_offsets
from starloom.fitting.continuum import Continuum, ContinuumFit
from starloom.fitting.covariance import Linearisation, label_faults, model_faults
from starloom.fitting.descent import Problem, Solution
from starloom.fitting.lines import Lines
from starloom.fitting.outcome import Outcome
from starloom.fitting.parameters import ALPHA, FEH, MAPPED, STELLAR, places, velocity_of
from starloom.grid.interpolation import to_labels
from starloom.params.fit import Fit
from starloom.schema import QUANTITIES, Array

AV, RV = (list(QUANTITIES).index(name) for name in ("av", "rv"))
BROADENING = len(QUANTITIES)
"""Its place in a measurement, where it is in pixels²."""
FROM_STATE = np.array([*range(STELLAR.stop), RV, BROADENING])
"""Where each of ``PARAMETERS`` lies in a measurement."""


@dataclass(frozen=True)
class Measurement:
    """Its arrays follow ``QUANTITIES``, with ln Teff for Teff, and then have the broadening."""

    values: Array
    centre: Array
    """Where the minimum would lie if the grid had no ends."""
    random: Array
    """The covariance from noise."""
    systematic: Array
    state: Array
    """Of the fit, where it was measured."""
    continuum: ContinuumFit
    remoteness: float
    """The distance to the fifth-nearest calibrator, in the label map's scales."""


@dataclass(frozen=True)
class Gauge:
    """Measures one exposure of a fit, at any state."""

    outcome: Outcome
    lines: Lines
    continuum: Continuum
    exposure: int
    settings: Fit

    def __call__(self, at: Solution) -> Measurement:
        problem, correction = self.outcome.problem, self.outcome.model.grid.correction
        observation, systematic = self.lines.observation, self.settings.systematic
        priors = () if correction is None else problem.terms[1:]
        at = Problem(problem.model, (self.lines, *priors), problem.bounds).at(at)
        linear = Linearisation.of(self.lines, at, problem.span, self.exposure)
        state = at.state[places(self.exposure)]
        labels = to_labels(state[STELLAR])

        random = linear.noise()
        faults = self._own_faults(linear, random)
        offsets, flux, remoteness = np.zeros(STELLAR.stop), at.model[:1], 0.0
        if correction is None:
            faults[STELLAR, STELLAR] += np.diag(np.square(systematic.uncorrected))
        else:
            anchor = self.settings.anchor
            anchored = anchor.library == correction.library
            known_errors = np.array(anchor.label_errors) * anchored
            whole, remoteness = label_faults(correction, labels, known_errors)
            in_pixels = model_faults(linear.gain, self.lines, at.state, correction)
            faults += systematic.model_factor**2 * in_pixels
            faults[MAPPED, MAPPED] += whole
            faults[ALPHA, ALPHA] += systematic.alpha**2
            offsets[MAPPED] = correction.offsets(labels)
            if anchored:
                offsets += anchor_offsets(to_labels(state[STELLAR] + offsets), anchor)
            flux = flux * correction.continuum_at(labels, observation.pixels)

        # From the parameters to the quantities, of which A_V follows from the labels.
        dust, lattice = self.continuum.fit(flux), observation.lattice
        response = np.zeros((BROADENING + 1, len(state)))
        response[FROM_STATE, places(0)] = 1
        response[RV] *= lattice.pixel_speed
        response[AV, STELLAR] = self.continuum.dust.av_slopes(at.model)[STELLAR]
        values = response @ state
        values[STELLAR] += offsets
        values[AV], values[RV] = dust.av, velocity_of(state[parameters.SHIFT], lattice)

        random, faults = response @ random @ response.T, response @ faults @ response.T
        random[AV, AV] += dust.av_error**2
        faults[AV, AV] += systematic.flux_calibration**2 / self.continuum.dust.curve_variance
        centre = values + response @ linear.step
        if not np.isfinite(centre @ (random + faults) @ centre):
            raise FloatingPointError("its errors are not finite")
        return Measurement(values, centre, random, faults, at.state, dust, remoteness)

    def _own_faults(self, linear: Linearisation, random: Array) -> Array:
        """The systematic covariance of the parameters that needs no calibrators."""
        systematic, (low, high) = self.settings.systematic, self.outcome.problem.bounds[:, FEH]
        faults = linear.unmeasured + systematic.own_factor**2 * linear.own_faults(random)
        veiled = systematic.stray_light * linear.stray_light()
        faults += veiled * veiled[:, None]
        if not low < linear.state[FEH] < high:
            # Held at the grid's end in [Fe/H], the other labels take up what it cannot.
            faults += linear.step * linear.step[:, None]
        return np.asarray(faults)
