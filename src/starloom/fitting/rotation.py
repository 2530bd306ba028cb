"""v sin i, from the broadening of the lines beyond their stated width."""

from typing import NamedTuple

import numpy as np

from starloom.fitting.kernels.synthesis import ROTATION_VARIANCE
from starloom.fitting.model import Model
from starloom.schema import Array

_STATED_ERROR, _MEASURED_ERROR = 0.1, 0.04
"""The relative error of a line width that is nominal, and of one that was measured."""
_BROADEST_KMS = 100
"""With a broader line-spread function (R under 1300), an error in it would pass for rotation."""
_DETECTION = 3
"""Standard deviations."""


class Rotation(NamedTuple):
    """In km/s."""

    vsini: float = np.nan
    vsini_err: float = np.nan
    vsini_limit: float = np.nan


def broadening_error(model: Model, exposure: int, variance: float) -> float:
    """In pixels², from the fit's ``variance`` and the error of the exposure's stated line width."""
    measured = model.observation.exposures[exposure].lsf_measured
    relative = _MEASURED_ERROR if measured else _STATED_ERROR
    return float((variance + (2 * relative * model.variances[exposure]) ** 2) ** 0.5)


def is_detected(model: Model, broadenings: Array, variances: Array) -> bool:
    """Whether the lines of every exposure are clearly broader than the spectrograph makes them."""
    broadest = max(model.variances) ** 0.5 * model.observation.lattice.pixel_speed
    return broadest < _BROADEST_KMS and all(
        broadening > _DETECTION * broadening_error(model, exposure, variance)
        for exposure, (broadening, variance) in enumerate(zip(broadenings, variances, strict=True))
    )


def rotation_of(model: Model, exposure: int, broadening: float, variance: float) -> Rotation:
    """v sin i if the model is rotating, and else an upper limit at three standard deviations."""
    error = broadening_error(model, exposure, variance)
    speed = model.observation.lattice.pixel_speed / ROTATION_VARIANCE**0.5
    if model.rotating:
        return Rotation(speed * broadening**0.5, speed * error / (2 * broadening**0.5))
    return Rotation(vsini_limit=speed * (max(broadening, 0) + _DETECTION * error) ** 0.5)
