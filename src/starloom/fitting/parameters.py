"""The table of what a fit solves for.

A *state* is an array with an entry for each parameter of one spectrum's fit. A *linearised*
spectrum is a float32 array of shape (1 + entry, column): its values, and below them its Jacobian.
Both take their layout from the table.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from starloom.fitting.observation import Observation
from starloom.schema import ELEMENTS, Array
from starloom.spectral.lattice import LIGHT_SPEED, Lattice


@dataclass(frozen=True, eq=False)
class Parameter:
    name: str
    """The quantity that it measures, if it is one of ``schema.QUANTITIES``."""
    unit: str
    owner: Literal["star", "exposure", "arm"]
    """All the visits of a joint fit share a star's. Each arm but the bluest has an arm's own."""
    longest_step: float
    """The longest step that a linear model is trusted with."""
    bounds: tuple[float, float] = (-np.inf, np.inf)
    """The grid, the lattice and the spectrum may narrow them."""
    prior: float = np.inf
    """The width of a prior about 0. An arm's scales with the line width."""
    heavy_tails: bool = False
    """Whether that prior is a Student t, and not a Gaussian: the value is now and then far out."""
    response: Callable[[Observation, Array], Array] | None = None
    """From the linearised model without it, the flux that one unit of it adds in each column."""


PARAMETERS = (
    Parameter("teff", "ln K", "star", 0.15),
    Parameter("logg", "dex", "star", 1.5),
    Parameter("feh", "dex", "star", 1.0),
    Parameter("alpha", "dex", "star", 0.5),
    Parameter("rv", "lattice pixels", "exposure", 1.0),
    Parameter("broadening", "lattice pixels², added to the lines' variance", "exposure", 3.0),
)
"""Those that make the model. A method's table begins with them, and may go on with others that
have a ``response``."""
LN_TEFF, LOGG, FEH, ALPHA, SHIFT, BROADENING = range(len(PARAMETERS))
STELLAR = slice(LN_TEFF, SHIFT)
"""The labels, which are the grid's axes."""
MAPPED = slice(LN_TEFF, ALPHA)
"""The labels that calibrators have, and that a correction therefore moves."""


class Layout:
    """The entries of a state: one for each parameter, and last those of each further arm."""

    def __init__(self, parameters: tuple[Parameter, ...], arms: int) -> None:
        whole = [parameter for parameter in parameters if parameter.owner != "arm"]
        own = [parameter for parameter in parameters if parameter.owner == "arm"]
        self.entries = whole + own * (arms - 1)
        self.arms = [0] * len(whole) + [arm for arm in range(1, arms) for _ in own]
        """The arm that each entry belongs to, or 0."""
        self.names = tuple(
            f"{entry.name}_arm{arm + 1}" if arm else entry.name
            for entry, arm in zip(self.entries, self.arms, strict=True)
        )
        self.elements = np.flatnonzero([name in ELEMENTS for name in self.names])
        """The entries of ``ELEMENTS``: none, or all of them straight after ``PARAMETERS``."""
        self.arm_velocities = [k for k, name in enumerate(self.names) if name.startswith("rv_arm")]
        self.star = np.array([entry.owner == "star" for entry in self.entries])
        """(entry,): which are the star's."""
        self.longest_steps = np.array([entry.longest_step for entry in self.entries])
        self.bounds = np.array([entry.bounds for entry in self.entries], float).T.copy()
        """(2, entry)"""
        self.priors = np.array([entry.prior for entry in self.entries])
        self.heavy_tails = np.array([entry.heavy_tails for entry in self.entries])
        self.responses = [
            (place, entry.response, self.arms[place])
            for place, entry in enumerate(self.entries)
            if entry.response
        ]
        """The last entries, each with its response and its arm."""

    def __len__(self) -> int:
        return len(self.entries)

    def state(self, labels: Array, shift: float = 0.0, broadening: float = 0.0) -> Array:
        """The state with these labels, in the spline's coordinates. Other entries are 0."""
        state = np.zeros(len(self))
        state[STELLAR], state[SHIFT], state[BROADENING] = labels, shift, broadening
        return state


layout_of = lru_cache(Layout)
"""Most spectra have the same layout."""


def velocity_of(shift: Array, lattice: Lattice) -> Array:
    """c z in km/s, for a shift in lattice pixels."""
    return LIGHT_SPEED * (10 ** (shift * lattice.step) - 1)


def shift_of(velocity: float, lattice: Lattice) -> float:
    """The shift in lattice pixels, for c z in km/s."""
    return float(np.log10(1 + velocity / LIGHT_SPEED) / lattice.step)
