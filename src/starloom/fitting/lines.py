"""The lines' term of χ² (Lazarz et al. 2022, §2.6)."""

from copy import copy
from typing import NamedTuple

import numpy as np

from starloom.fitting.kernels import pixels
from starloom.fitting.kernels.pixels import ratio, running_mean, running_sums
from starloom.fitting.observation import FEWEST_PIXELS, Observation, Unfittable
from starloom.fitting.tuning import (
    CORRELATED_ERROR,
    CORRELATED_KMS,
    INDEPENDENT_ERRORS,
    MOST_TRUST,
    TRUST_BINS,
)
from starloom.params.fit import ContinuumSettings
from starloom.schema import Array


class Misfit(NamedTuple):
    """How far a model is from the lines of one visit, or of several."""

    chi2: float
    """Reduced."""
    white: float
    """The part of it that is white noise. The rest is taken for model error."""
    pixels: float

    @property
    def one_sigma(self) -> float:
        """The rise in χ² at one standard deviation, of noise and model error together."""
        independent = min(INDEPENDENT_ERRORS, self.pixels)
        return max(self.chi2 / self.pixels + (self.chi2 - self.white) / independent, 1e-12)


class Lines:
    """χ²_HF (Eq. 2), reduced: flux over its running mean, compared pixel by pixel.

    The observation's flux is divided by ``tilt`` first. ``smoothing`` weights the running mean,
    whose length in each segment is in ``windows``, and ``weight`` weights the squared residuals.
    ``model_variance`` is that of flux / continuum about the model, noise apart.
    """

    informs = True

    def __init__(
        self,
        observation: Observation,
        tilt: Array | float,
        smoothing: Array,
        weight: Array,
        windows: Array,
        model_variance: Array,
    ) -> None:
        self.tilt, self.model_variance = tilt, model_variance
        self.observation, self.smoothing, self.windows = observation, smoothing, windows
        flux = observation.flux / tilt
        self._level, self.smoothing_sum = running_mean(flux, smoothing, observation.edges, windows)
        self.data, self.sqrt_weight, self.used, self.noise_variance, self.count = pixels.normalised(
            flux, self._level, weight, observation.normalised_ivar
        )
        self._bins: tuple[Array, Array] | None = None
        self._plain: Lines | None = None
        if self.count < FEWEST_PIXELS:
            raise Unfittable(
                "too_short",
                f"{self.count} pixels are left once outliers, tellurics and emission are masked",
            )

    def residuals(self, state: Array, model: Array) -> Array:
        """Of the model's first line, and their derivatives along each of its other lines."""
        sums = running_sums(model, self.smoothing, self.observation.edges, self.windows)
        found = pixels.line_residuals(model, sums, self.smoothing_sum, self.data, self.sqrt_weight)
        return self.whitened(found)

    def correlated(self, flux: Array | None, extra_variance: Array, visits: int = 1) -> "Lines":
        """The same lines, with weights that know the errors to be correlated.

        The pixels of a short bin share an error, so their mean counts for less. And a range counts
        only as far as any model ``flux`` meets it as well as it meets the others.
        ``extra_variance``, of flux / continuum, is added to each pixel's. Neither error averages
        out over the ``visits``.
        """
        lines, scale = copy(self), self.count * visits
        bins = self.observation.bins(CORRELATED_KMS)
        lines.sqrt_weight, shares = pixels.correlated_weights(
            self.sqrt_weight, extra_variance * scale, scale * CORRELATED_ERROR**2, bins
        )
        lines._plain, lines._bins = self, (bins, shares)
        if flux is not None:
            residuals = lines.residuals(flux, flux[None])[0]
            lines.sqrt_weight *= pixels.trust(residuals, self.used, bins, TRUST_BINS, MOST_TRUST)
        lines.noise_variance = ratio(lines.sqrt_weight**2, self.observation.normalised_ivar, 0.0)
        return lines

    @property
    def plain(self) -> "Lines":
        """With each pixel taken by itself. Their χ² is ``chi2_hf``, which judges a fit."""
        return self._plain or self

    def whitened(self, weighted: Array) -> Array:
        """(line, column): without the errors that pixels share, in place. It is its own adjoint."""
        if self._bins is None:
            return weighted
        return pixels.whiten(weighted, self.sqrt_weight, *self._bins)

    def unweighted(self, residuals: Array) -> Array:
        """Residuals in units of the continuum; 0 at masked pixels."""
        return residuals / (self.sqrt_weight + ~self.used)

    @property
    def chi2_noise(self) -> float:
        """The χ² that noise alone would give."""
        return float(self.noise_variance.sum())

    @property
    def chi2_featureless(self) -> float:
        """The χ² of a model without lines, whichever of two continua suits it better."""
        untilted = self.observation.flux / self.observation.continuum
        depths = [self.sqrt_weight * (flux - 1) for flux in (self.data, untilted)]
        return float(min(depth @ depth for depth in depths))

    def misfit(self, residuals: Array) -> Misfit:
        """Of a model with these weighted residuals."""
        return Misfit(*pixels.misfit(residuals, self.noise_variance), self.count)

    def matched(self, flux: Array) -> tuple[Array, Array]:
        """A model's flux put on the data's continuum, and that continuum; 0 far from any data."""
        own = running_mean(flux, self.smoothing, self.observation.edges, self.windows)[0]
        continuum = self.tilt * self._level
        return ratio(flux * continuum, own, 0.0), continuum

    def by_ln_flux(self, gain: Array) -> Array:
        """From a gain (estimate, column) by the weighted residuals, to one by ln flux."""
        depth = self.sqrt_weight * np.minimum(np.maximum(self.data, 0), 2)
        shared = ratio(depth, self.smoothing_sum, 0.0)
        sums = running_sums(gain, shared, self.observation.edges, self.windows)
        sums *= self.smoothing
        return np.asarray(np.subtract(gain * depth, sums, out=sums))


def line_windows(observation: Observation, settings: ContinuumSettings) -> Array:
    """For each segment, the pixels of a running mean under which errors of calibration cancel."""
    normalised = observation.calibration == "normalised"
    speed = settings.normalised_window_kms if normalised else settings.line_window_kms
    return np.minimum(observation.lattice.pixels_in(speed), observation.lengths // 2)
