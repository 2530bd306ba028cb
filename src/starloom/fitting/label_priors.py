"""The corrected method's own priors: terms of χ² that matter only where the lines say little."""

from dataclasses import dataclass

import numpy as np

from starloom.fitting.model import Model
from starloom.fitting.parameters import (
    ALPHA,
    BROADENING,
    BROADENINGS,
    FEH,
    LN_TEFF,
    LOGG,
    PARAMETERS,
)
from starloom.fitting.terms import Term, single_residual
from starloom.params.fit import Fit
from starloom.schema import Array
from starloom.spectral.abundances import usual_alpha

_USUAL_BROADENING_KMS = 110
"""The sigma of a rotation at 230 km/s."""
_USUAL_WIDTH_ERROR = 0.3
"""Of a stated line width's square."""


def prior_terms(model: Model, settings: Fit, one_sigma: float, hot: bool) -> list[Term]:
    """The priors for one fit, whose χ² rises by ``one_sigma`` at one standard deviation."""
    correction, scale = model.grid.correction, one_sigma**0.5
    assert correction is not None
    terms: list[Term] = [
        AlphaPrior(scale / settings.alpha_prior, correction.halo_alpha),
        GravityPrior(scale),
    ]
    return [*terms, BroadeningPrior(scale, model)] if hot else terms


@dataclass(frozen=True)
class AlphaPrior:
    """[α/Fe] lies near its usual value at the star's [Fe/H]."""

    sqrt_weight: float
    halo_alpha: float
    exposures = (slice(0, 1),)

    def residuals(self, state: Array, model: Array) -> Array:
        feh, scale = float(state[FEH]), self.sqrt_weight
        offset = state[ALPHA] - usual_alpha(feh, self.halo_alpha)
        slope = self.halo_alpha if -1 < feh < 0 else 0.0
        return single_residual(scale * offset, {ALPHA: scale, FEH: scale * slope})


@dataclass(frozen=True)
class GravityPrior:
    """No cool star is much denser than the main sequence, whose log g stays below about 5.1."""

    scale: float
    """The root of the rise in χ² at one standard deviation."""
    exposures = (slice(0, 1),)

    def residuals(self, state: Array, model: Array) -> Array:
        too_dense = state[LOGG] > 5 and state[LN_TEFF] < np.log(6500)
        scale = self.scale / 0.1 if too_dense else 0.0
        return single_residual(scale * (state[LOGG] - 5), {LOGG: scale})


class BroadeningPrior:
    """The lines are not much broader than the stated width and a fast rotation make them.

    At low resolution a hot star shows little but its Balmer lines, and broadening would otherwise
    stand in for any error in their depth.
    """

    def __init__(self, scale: float, model: Model) -> None:
        rotation = (_USUAL_BROADENING_KMS / model.observation.lattice.pixel_speed) ** 2
        misstated = _USUAL_WIDTH_ERROR * np.array(model.variances)
        self.sqrt_weights = scale / np.hypot(misstated, rotation)
        self.exposures = [slice(k, k + 1) for k in range(len(model.variances))]

    def residuals(self, state: Array, model: Array) -> Array:
        linearised = np.zeros((1 + len(PARAMETERS), len(self.exposures)), np.float32)
        offset, jacobian = linearised[0], linearised[1:]
        jacobian[BROADENING] = self.sqrt_weights * (state[BROADENINGS] > 0)
        offset[:] = jacobian[BROADENING] * state[BROADENINGS]
        return linearised
