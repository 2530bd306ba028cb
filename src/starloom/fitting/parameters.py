"""What a fit solves for.

A *state* is an array of the four labels, followed by a shift and a broadening for each exposure.
Code outside the kernels reaches its entries through the names that are defined here.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from starloom.schema import Array
from starloom.spectral.lattice import LIGHT_SPEED, Lattice


@dataclass(frozen=True)
class Parameter:
    name: str
    unit: str
    longest_step: float
    """The longest step that a linear model is trusted with."""


PARAMETERS = (
    Parameter("ln_teff", "ln K", 0.15),
    Parameter("logg", "dex", 1.5),
    Parameter("feh", "dex", 1.0),
    Parameter("alpha", "dex", 0.5),
    Parameter("shift", "lattice pixels", 1.0),
    Parameter("broadening", "lattice pixels², added to the lines' variance", 3.0),
)
LN_TEFF, LOGG, FEH, ALPHA, SHIFT, BROADENING = range(len(PARAMETERS))
STELLAR = slice(LN_TEFF, SHIFT)
"""The labels, which all exposures of a star share."""
MAPPED = slice(LN_TEFF, ALPHA)
"""The labels that calibrators have, and that a correction therefore moves."""
SHIFTS, BROADENINGS = slice(SHIFT, None, 2), slice(BROADENING, None, 2)
"""Of every exposure."""


@cache
def places(exposure: int) -> Array:
    """Where ``PARAMETERS`` lie in a state, for one exposure."""
    return np.array([LN_TEFF, LOGG, FEH, ALPHA, SHIFT + 2 * exposure, BROADENING + 2 * exposure])


def make_state(labels: Array, shifts: Array, broadenings: Array) -> Array:
    """``labels`` has the four labels along its last axis, and the others have the exposures."""
    state = np.empty((*labels.shape[:-1], SHIFT + 2 * np.shape(shifts)[-1]))
    state[..., STELLAR], state[..., SHIFTS], state[..., BROADENINGS] = labels, shifts, broadenings
    return state


@cache
def longest_steps(size: int) -> Array:
    """For each entry of a state of this size."""
    steps = np.array([parameter.longest_step for parameter in PARAMETERS])
    exposures = np.ones((size - SHIFT) // 2)
    return make_state(steps[STELLAR], steps[SHIFT] * exposures, steps[BROADENING] * exposures)


def velocity_of(shift: float, lattice: Lattice) -> float:
    """c z in km/s, for a shift in lattice pixels."""
    return float(LIGHT_SPEED * (10 ** (shift * lattice.step) - 1))


def shift_of(velocity: float, lattice: Lattice) -> float:
    """The shift in lattice pixels, for c z in km/s."""
    return float(np.log10(1 + velocity / LIGHT_SPEED) / lattice.step)
