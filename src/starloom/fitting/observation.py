"""One spectrum, made ready to fit."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from starloom.fitting.kernels.defects import SPIKE_BLOCK, cropped, near_lines
from starloom.fitting.kernels.pixels import running_mean
from starloom.fitting.spectrum import Spectrum
from starloom.grid.basis import Basis
from starloom.params.fit import Fit
from starloom.schema import Array
from starloom.spectral.lattice import LIGHT_SPEED, Lattice
from starloom.spectral.lsf import degrade

FEWEST_PIXELS = 20
"""A shorter segment cannot carry a continuum of its own."""
MOST_ARMS = 4
"""More segments than this are the orders of one arm."""
_DICHROIC = 5800
"""Å; about where the two arms of most spectrographs are joined."""
_SHORTEST_ARM_KMS = 20_000
_ORDER_KMS = 12_000
"""The continuum of a shorter segment follows the wings of a Balmer line."""
_ECHELLE_KMS = 49
"""Sharper lines than this are from an echelle, whose orders are too short to span those wings."""


class Unfittable(Exception):
    """The spectrum gives no fit. The arguments are the catalogue's flag, and the reason."""


@dataclass(frozen=True)
class Segment:
    """An arm or an order: a run of pixels with its own line width and continuum."""

    pixels: slice
    """Of the lattice, from the first good one to the last."""
    columns: slice
    """Where they lie in the observation's arrays."""
    flux_unit: float
    """The flux was divided by this, to make it of order 1."""


@dataclass
class Observation:
    """The segments of one exposure, side by side in float32 arrays."""

    lattice: Lattice
    moving: bool
    """Whether it has a velocity to measure. Otherwise it is said to be at rest."""
    max_velocity: float
    """km/s; how far the models may be shifted."""
    lsf_measured: bool
    calibration: str
    """Of the flux: absolute, relative, normalised or unknown."""
    segments: tuple[Segment, ...]
    edges: Array
    """The first column of each segment, and then the number of columns."""
    lengths: Array
    """The columns in each segment."""
    pixels: Array
    """The lattice pixel of each column."""
    flux: Array
    ivar: Array
    stated_ivar: Array
    """Before any pixel was masked for its flux."""
    sigma: Array
    """The stated line width, in lattice pixels."""
    windows: Array
    """For each segment, the pixels in the running mean that is its continuum."""
    continuum: Array = field(init=False)
    """Lazarz et al. 2022, Eq. 1; 1 at masked pixels."""
    ivar_sum: Array = field(init=False)
    """Over the window of the continuum."""
    normalised_ivar: Array = field(init=False)
    """The inverse variance of flux / continuum."""

    def __post_init__(self) -> None:
        self.continuum, self.ivar_sum = running_mean(self.flux, self.ivar, self.edges, self.windows)
        self.continuum[self.ivar <= 0] = 1
        self.normalised_ivar = self.ivar * self.continuum**2

    @property
    def calibrated(self) -> bool:
        """Whether the continuum may be the star's own: nothing says that it is not."""
        return self.calibration in ("absolute", "unknown")

    @property
    def wavelength(self) -> Array:
        """(column,): in vacuum Å, as observed."""
        return self.from_lattice(self.lattice.wavelength)

    @cached_property
    def arms(self) -> list[slice]:
        """The columns of each part that has a wavelength scale of its own, from blue to red."""
        if 1 < len(self.segments) <= MOST_ARMS:
            return [one.columns for one in sorted(self.segments, key=lambda one: one.pixels.start)]
        size, least = len(self.pixels), self.lattice.pixels_in(_SHORTEST_ARM_KMS)
        blue = int(self.wavelength.searchsorted(_DICHROIC)) if len(self.segments) == 1 else 0
        return [slice(0, blue), slice(blue, size)] if least < blue < size - least else [slice(size)]

    @cached_property
    def wings_lost(self) -> bool:
        """Whether this is an echelle spectrum whose Balmer wings go with its continuum.

        They do if it was normalised, and if each of its short orders has a continuum of its own.
        """
        speed = self.lattice.pixel_speed
        if len(self.lengths) > 3 and np.median(self.lengths) * speed < _ORDER_KMS:
            return True
        return self.calibration == "normalised" and bool(self.sigma.mean() * speed < _ECHELLE_KMS)

    def windows_of(self, speed: float) -> Array:
        """For each segment, the pixels in a window of this width in km/s."""
        return np.array([self.lattice.pixels_in(speed)] * len(self.segments))

    def bins(self, speed: float) -> Array:
        """The first column of each bin of this width in km/s, and then the number of columns."""
        step, edges = self.lattice.pixels_in(speed), self.edges.tolist()
        return np.concatenate([*(np.arange(*ends, step) for ends in pairwise(edges)), edges[-1:]])

    def weight(self, model_variance: float | Array) -> Array:
        """1 / (noise variance + model variance) of flux / continuum."""
        return self.normalised_ivar / (1 + self.normalised_ivar * model_variance)

    def first_pixels(self, shift: float = 0.0) -> list[int]:
        """The lattice pixel where each segment begins; with a ``shift``, in the star's frame."""
        return [segment.pixels.start - round(float(shift)) for segment in self.segments]

    def from_lattice(self, values: Array, shift: float = 0.0) -> Array:
        """Values on the lattice, along their last axis, at each column; as ``first_pixels``.

        The result may be a view of them.
        """
        firsts = self.first_pixels(shift)
        start, stop = firsts[0], firsts[0] + len(self.pixels)
        if len(firsts) == 1 and start >= 0 and stop <= self.lattice.size:
            return values[..., start:stop]
        offsets = np.array(firsts) - self.edges[:-1]
        pixels = np.arange(len(self.pixels)) + offsets.repeat(self.lengths)
        return values.take(pixels, axis=-1, mode="clip")

    def near(self, lines: Array, shift: float, speed: float, sigmas: float = 0.0) -> Array:
        """The columns within ``speed`` km/s plus ``sigmas`` line widths of these lines, in Å."""
        at_rest = self.from_lattice(self.lattice.wavelength, shift)
        growth = sigmas * self.lattice.pixel_speed / LIGHT_SPEED
        return near_lines(at_rest, lines, self.sigma, speed / LIGHT_SPEED, growth)

    def without(self, bad: Array) -> "Observation":
        """With the ``bad`` columns masked; itself, if there are none."""
        return replace(self, ivar=self.ivar * ~bad) if np.count_nonzero(bad) else self


def prepare(
    spectrum: Spectrum, basis: Basis, masked: Array, settings: Fit, slack: float = 0
) -> Observation:
    """Split a spectrum into its segments, without spikes or the ``masked`` lattice pixels.

    One that is said to be at rest may still move by the ``slack``, in km/s.
    """
    if spectrum.read_error:
        raise Unfittable("unreadable", spectrum.read_error)
    # Air taken for vacuum looks like 83 km/s, so an unknown medium needs a velocity too.
    moving = not (spectrum.at_rest and spectrum.frame_known)
    max_velocity = settings.max_velocity if moving else slack
    segments, arrays, start = [], [], 0
    for good in _segments_of(spectrum, _modelled(basis, max_velocity)):
        pixels, unit, values = _cropped(spectrum, good, basis.sigma[0], settings)
        columns = slice(start, start := start + pixels.stop - pixels.start)
        segments.append(Segment(pixels, columns, unit))
        arrays.append(values)

    edges = np.array([0, *(segment.columns.stop for segment in segments)])
    places = np.concatenate([np.arange(one.pixels.start, one.pixels.stop) for one in segments])
    flux, ivar, stated_ivar, sigma = np.concatenate(arrays, axis=1)
    ivar[masked[places]] = 0
    if (left := np.count_nonzero(ivar > 0)) < FEWEST_PIXELS:
        raise Unfittable(
            "too_short", f"{left} pixels are left once tellurics and spikes are masked"
        )
    lengths = edges[1:] - edges[:-1]
    observation = Observation(
        lattice=basis.lattice,
        moving=moving,
        max_velocity=max_velocity,
        lsf_measured=bool(spectrum.lsf_measured),
        calibration=str(spectrum.flux_calibration),
        segments=tuple(segments),
        edges=edges,
        lengths=lengths,
        pixels=places,
        flux=flux,
        ivar=ivar,
        stated_ivar=stated_ivar,
        sigma=sigma,
        # A continuum must be able to follow the blaze of a short order.
        windows=np.minimum(basis.lattice.pixels_in(settings.continuum.window_kms), lengths // 2),
    )
    faint = (observation.continuum * np.sqrt(np.abs(observation.ivar_sum)) < 5) & (ivar > 0)
    if np.count_nonzero(faint):
        observation = observation.without(faint)
        observation = observation.without(observation.continuum <= 0)
        if np.count_nonzero(observation.ivar > 0) < FEWEST_PIXELS:
            raise Unfittable("no_signal", "the continuum is not above the noise")
    return observation


def _modelled(basis: Basis, max_velocity: float) -> Array:
    """The lattice pixels that have a model at any velocity up to this one, in km/s."""
    if not max_velocity:
        return basis.covered
    reach = int(max_velocity / basis.lattice.pixel_speed) + 1
    usable = np.zeros_like(basis.covered)
    usable[reach:-reach] = basis.covered[: -2 * reach] & basis.covered[2 * reach :]
    return usable


def _segments_of(spectrum: Spectrum, modelled: Array) -> list[Array]:
    """For each segment that is long enough, which lattice pixels are its good ones."""
    good = (spectrum.ivar > 0) & (spectrum.lsf_sigma > 0) & modelled
    good &= np.isfinite(spectrum.flux) & np.isfinite(spectrum.ivar)
    found = [good]
    if np.count_nonzero(spectrum.segment):
        found = [good & (spectrum.segment == name) for name in np.unique(spectrum.segment[good])]
    found = [pixels for pixels in found if np.count_nonzero(pixels) >= FEWEST_PIXELS]
    if not found:
        raise Unfittable(
            "too_short",
            f"{np.count_nonzero(good)} good lattice pixels lie within the models' wavelengths, "
            f"and an arm or order needs {FEWEST_PIXELS}",
        )
    return found


def _cropped(
    spectrum: Spectrum, good: Array, sharpest: float, settings: Fit
) -> tuple[slice, float, Array]:
    """One segment's pixels and unit of flux; and its flux, ivar, stated ivar and line width."""
    flux, ivar, sigma = spectrum.flux, spectrum.ivar, spectrum.lsf_sigma
    if np.count_nonzero(good & (sigma < np.float32(0.98 * sharpest))):
        flux, ivar = degrade(flux, np.where(good, ivar, 0), sigma, sharpest)
        sigma = np.maximum(sigma, sharpest)
    values, index = np.array([flux, ivar, sigma], np.float32), good.nonzero()[0]
    blocks = (
        values[0].take(index[: len(index) // SPIKE_BLOCK * SPIKE_BLOCK]).reshape(-1, SPIKE_BLOCK)
    )
    blocks.sort(axis=1)
    levels = np.abs(blocks[:, SPIKE_BLOCK // 2], dtype=float)
    unit = float(levels.sum()) / len(levels)
    if not unit > 0:
        raise Unfittable("no_signal", "the flux is zero")
    pixels, limit = slice(int(index[0]), int(index[-1]) + 1), settings.outlier_sigma or np.inf
    return pixels, unit, cropped(values, index, levels, unit, float(limit))
