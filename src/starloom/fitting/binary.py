"""The test for double lines: two copies of the best model, against one with any broadening.

Convolving a template t with a kernel k gives χ² = d·d − 2 k·c + k·A·k, where c is the
cross-correlation of t with the data d, and A is t's autocorrelation. So every pair of velocities
is tried from those two short functions (Zucker & Mazeh 1994).
"""

from functools import cache

import numpy as np

from starloom.fitting.kernels.algebra import weighted_gram
from starloom.fitting.kernels.pixels import zero_padded
from starloom.fitting.kernels.synthesis import TAPS, doppler_taps
from starloom.fitting.lines import Lines
from starloom.fitting.outcome import Outcome
from starloom.fitting.parameters import BROADENING
from starloom.schema import Array

_REACH_KMS = 450
"""Each component lies at most this far from the single fit's velocity."""
_VSINI_KMS = 0, 35, 70, 120, 180
_PAIR_VSINI_KMS = 100
"""Both components rotate alike, and no faster than this."""
_TRACE = 2.5
"""Standard deviations of the residuals' correlation with the lines, from which pairs are tried."""
_FAINTEST = 0.15
"""The least ratio of the two components' line strengths."""


@cache
def _kernels(pixel_speed: float) -> tuple[Array, Array]:
    """The shifts in pixels, and the taps for each v sin i and shift: (rotation, shift, tap)."""
    reach = _REACH_KMS / pixel_speed
    shifts = np.linspace(-reach, reach, 49)
    half = int(reach + max(_VSINI_KMS) / pixel_speed) + TAPS + 2
    taps = np.zeros((len(_VSINI_KMS), len(shifts), 2 * half + 1), np.float32)
    for kernels, vsini in zip(taps, np.divide(_VSINI_KMS, pixel_speed), strict=True):
        own = TAPS + int(np.ceil(vsini))
        for kernel, shift in zip(kernels, shifts, strict=True):
            whole, offset = divmod(shift, 1)
            start = half + int(whole) + 1 - own
            kernel[start : start + 2 * own] = doppler_taps(offset, vsini, own)
    return shifts, taps


def double_lines(outcome: Outcome, lines: Lines, left: Array) -> tuple[float, float, float]:
    """The significance of two sets of lines, their separation in km/s, and the test's power.

    ``left`` are the best fit's weighted residuals. The power is the fraction of the flux at which
    a second set would be one standard deviation.
    """
    best, one_sigma, speed = outcome.best, outcome.one_sigma, lines.observation.lattice.pixel_speed
    data = lines.sqrt_weight * (lines.data - 1)
    template = left + data
    shifts, taps = _kernels(speed)
    size = taps.shape[-1]
    if best.state[BROADENING] > 0.2 * outcome.model.variances[0]:
        state = best.state.copy()
        state[BROADENING] = max(outcome.model.bounds[0, BROADENING], 0)
        template = lines.residuals(best.state, outcome.model(state)[:1])[0] + data
    else:
        # Most stars have sharp lines, and no trace of a second set in their residuals.
        limit = (one_sigma / (template @ template + 1e-12)) ** 0.5
        padded = zero_padded(lines.unweighted(template), size // 2)
        traces = np.correlate(padded, lines.sqrt_weight * left) * limit / one_sigma
        if np.abs(traces).max() < _TRACE:
            return 0.0, np.nan, float(limit)

    # The weights vary from pixel to pixel, so each shifted template is weighted where it lands.
    padded = zero_padded(lines.unweighted(template), size // 2)
    cross = np.correlate(padded, lines.sqrt_weight * data)[::-1].copy()
    auto = weighted_gram(padded, np.arange(size - 1, -1, -1), lines.sqrt_weight**2)
    along = taps @ cross
    mixed = taps @ auto
    own = np.einsum("rst,rst->rs", mixed, taps) + np.float32(1e-12)
    single = max(float((along**2 / own).max()), float(data @ data - left @ left))

    slow = np.less_equal(_VSINI_KMS, _PAIR_VSINI_KMS)
    shared = mixed[slow] @ taps[slow].transpose(0, 2, 1)
    c, a = along[slow][:, :, None], own[slow][:, :, None]
    d, b = c.transpose(0, 2, 1), a.transpose(0, 2, 1)
    determinant = np.maximum(a * b - shared**2, np.float32(1e-4) * a * b)
    first, second = (c * b - d * shared) / determinant, (d * a - c * shared) / determinant
    split = shifts[:, None] - shifts
    resolved = np.abs(split) > 2 * outcome.model.variances[0] ** 0.5
    gains = (first * c + second * d) * (resolved & (first >= second) & (second > _FAINTEST * first))
    _, one, other = np.unravel_index(gains.argmax(), gains.shape)
    significance = max(float(gains.max()) - single, 0) ** 0.5 / one_sigma**0.5
    return (
        significance,
        float(abs(split[one, other])) * speed,
        float(one_sigma / own[0].max()) ** 0.5,
    )
