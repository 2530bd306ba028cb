"""Carbon, nitrogen, magnesium and barium as parameters of the fit.

A correction has given the models the mean abundances of the calibrators near each place in the
labels. So each parameter is an *offset* from that usual abundance, which is added back afterwards.
"""

from functools import lru_cache, partial

import numpy as np

from starloom.fitting.covariance import Linearisation
from starloom.fitting.grid import Band, Mixture
from starloom.fitting.kernels.spline import spline_at
from starloom.fitting.parameters import LN_TEFF, MAPPED, PARAMETERS, Parameter
from starloom.grid.basis import Basis
from starloom.grid.responses import Response, responses
from starloom.schema import ELEMENTS, Array
from starloom.spectral.lattice import Lattice

ELEMENT_PARAMETERS = (
    Parameter("c_fe", "dex from the usual", "star", 0.7, (-1.25, 3.2), prior=1.0),
    Parameter("n_fe", "dex from the usual", "star", 0.7, (-1.25, 2.0), prior=0.6),
    Parameter("mg_fe", "dex from [α/Fe]", "star", 0.5, (-1.0, 1.0), prior=0.24),
    Parameter("ba_fe", "dex from the usual", "star", 0.7, (-1.5, 2.5), prior=0.7),
)
_ENTRIES = np.array([[*range(MAPPED.stop), len(PARAMETERS) + k] for k in range(len(ELEMENTS))])
"""(element, axis): the entries of a state that each response depends on."""
_CARBON_BANDS = 3800, 5200
"""Å; of CN, CH and C₂."""


class Elements:
    """The responses on a lattice, at the line widths of a cube's ``planes``, in its pixels."""

    def __init__(self, lattice: Lattice, planes: tuple[float, ...]) -> None:
        def vectors(response: Response, plane: int) -> Array:
            return response.vectors_on(lattice, planes[plane])

        self._parts = [
            (
                np.r_[0, 1 + entries],
                (*one.nodes.pieces, one.spline.reshape(-1, len(one.vectors))),
                Band(len(planes), len(one.vectors), range(lattice.size), partial(vectors, one)),
            )
            for one, entries in zip(responses().values(), _ENTRIES, strict=True)
        ]
        carbon = responses()["c_fe"]
        self._dimming = -carbon.vectors[:, carbon.lattice.within(_CARBON_BANDS)].mean(axis=1)
        self._low, self._high = carbon.nodes.bounds[:, LN_TEFF].tolist()

    def reach(self, ln_teff: Array) -> Array:
        """Whether the elements change the spectrum of a star at this ln Teff."""
        return (self._low < ln_teff) & (ln_teff < self._high)

    def mixture(self, state: Array) -> Mixture:
        """For each element: its change of ln flux, and the slopes with three labels and itself."""
        parts = zip(self._parts, state[_ENTRIES], strict=True)
        return [(band, lines, spline_at(*spline, point)) for (lines, spline, band), point in parts]

    def carbon_dimming(self, state: Array) -> float:
        """The mean of −ln flux that the excess of carbon causes where its bands are strongest."""
        (_, spline, _), entries = self._parts[0], _ENTRIES[0]
        return float(spline_at(*spline, state[entries])[0] @ self._dimming)


_kept = lru_cache(maxsize=4)(Elements)


def elements_on(basis: Basis) -> Elements:
    """Those of a basis. The methods of all folds share them."""
    return _kept(basis.lattice, tuple(basis.sigma.tolist()))


def abundance_scale(fit: Linearisation) -> Array:
    """The errors of the usual abundances, and of the responses' strength."""
    variances, entries = np.zeros(len(fit.state)), fit.layout.elements
    if len(entries):
        variances[entries] = (
            np.hypot(fit.settings.elements, fit.settings.responses * fit.state[entries]) ** 2
        )
    return np.diag(variances * fit.estimated)
