"""A_V, from the ratio of data to model (Lazarz et al. 2022, §2.7)."""

from typing import NamedTuple

import numpy as np

from starloom.fitting.kernels.dust import centred, dust_weights
from starloom.fitting.observation import Observation
from starloom.schema import Array
from starloom.spectral.extinction import LN_PER_MAG

_LEAST_RANGE_KMS = 13_800
"""The least coverage of ``av_range`` from which A_V is trusted."""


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
        self.observation, fewest = observation, observation.lattice.pixels_in(_LEAST_RANGE_KMS)
        data = observation.flux, observation.normalised_ivar, observation.wavelength
        low, high = map(float, av_range)
        self.weight, self.pixels, self.in_range = dust_weights(*data, low, high, fewest)
        self.curve = np.multiply(
            observation.from_lattice(extinction), -LN_PER_MAG, dtype=np.float32
        )
        """The change in ln flux for each magnitude of A_V, less its segment's average."""
        centred(self.curve[None], self.weight, observation.edges)
        weighted = self.weight * self.curve
        self.curve_variance = float(weighted @ self.curve)
        self._gain = weighted / np.float32(self.curve_variance)

    def av_slopes(self, model: Array) -> Array:
        """The derivatives of A_V, given a linearised model."""
        return np.asarray(model[1:] @ (self._gain / -model[0]))

    def fit(self, model: Array) -> DustFit:
        """Given a linearised model."""
        ratio = model / -model[0]
        np.log(np.maximum(self.observation.flux / np.maximum(model[0], 1e-20), 1e-20), out=ratio[0])
        scales = centred(ratio, self.weight, self.observation.edges)
        return DustFit(ratio @ self._gain, scales, ratio[0])

    def error(self, fit: DustFit) -> float:
        """Of A_V, from the scatter about the extinction curve."""
        scatter = float(self.weight @ (fit.left - fit.av[0] * self.curve) ** 2)
        return float((scatter / max(self.pixels - 2, 1) / self.curve_variance) ** 0.5)
