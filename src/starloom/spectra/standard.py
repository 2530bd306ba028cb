"""From what a file states to one row on the lattice, and the lattice that suits some files."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from starloom.errors import StarloomError
from starloom.params.grid import MAX_PIXELS as LONGEST_LATTICE
from starloom.params.spectra import Unstated
from starloom.schema import Array
from starloom.spectra.frames import Shift, shift_of
from starloom.spectra.observed import (
    FEWEST_PIXELS,
    MAX_PIXELS,
    REPEATED,
    TOO_LONG,
    Exposure,
    Named,
    Observed,
    split_runs,
)
from starloom.spectral import noise
from starloom.spectral.lattice import (
    DEFAULT_LATTICE,
    FWHM_PER_SIGMA,
    LIGHT_SPEED,
    Lattice,
    air_to_vacuum,
)
from starloom.spectral.lsf import PIXEL_VARIANCE, SHARPEST
from starloom.spectral.resample import Resampled, join_segments, pixel_widths, to_lattice

_FLOAT32_RANGE = 1e33
"""Float32 ends at 3e38; this leaves room for sums over a spectrum."""
_ABSURD = "the errors are out of all proportion to the flux: check their unit and their heading"
NO_RESOLUTION = (
    "the resolution is not stated: give --resolving-power or --fwhm "
    "(resolving_power or fwhm in Python and params.yaml)"
)
_MARGIN = 0.0025
"""In log10 λ, or 1700 km/s: room beyond the data for their velocity, and inside the models for
the wings of their lines."""
_ENDS = 0.02
"""Ends are rounded outwards to this in log10 λ, so that similar files share a cached basis."""


@np.errstate(over="ignore", invalid="ignore")  # Values near 1e308 are masked, or refused.
def standardise(exposure: Exposure, unstated: Unstated, lattice: Lattice) -> dict[str, Any]:
    """The schema's pixels and facts for one spectrum, or a ``StarloomError`` that says why not."""
    if sum(arm.wavelength.size for arm in exposure) > MAX_PIXELS:
        raise StarloomError(TOO_LONG)
    parts, arms, shifts, faults, scale = [], [], [], [], 0.0
    for arm in (run for one in exposure for run in split_runs(one)):
        shift = shift_of(arm, unstated)
        try:
            planes, scale = _on_lattice(arm, unstated, lattice, shift.speed, scale)
        except StarloomError as error:  # An arm may be dead, or lie beyond the lattice.
            if str(error) == NO_RESOLUTION:
                raise
            faults.append(error)
            continue
        parts.append(planes)
        arms.append(arm)
        shifts.append(shift)
    if not parts:  # That one arm lies outside the lattice says less than another's fault.
        raise min(faults, key=lambda fault: "lie outside" in str(fault))

    calibrations = {unstated.flux_calibration or arm.flux_calibration or "unknown" for arm in arms}
    calibration = calibrations.pop() if len(calibrations) == 1 else "relative"
    joined, unit = join_segments(parts), _unit(scale)
    usable = joined.ivar > 0
    doubtful = calibration in ("absolute", "unknown") and not unstated.flux_calibration
    sample = joined.flux[usable][:: lattice.pixels_in(noise.PIXEL_KMS)] * unit
    if doubtful and not arms[0].library and noise.is_normalised(sample):
        calibration = "normalised"
    weights = np.array([joined.ivar.max(), _typical(joined.ivar[usable])]) / unit / unit
    # Flux keeps its own units, unless it or its ivar would then not fit in a float32.
    if all(1 / _FLOAT32_RANGE < value < _FLOAT32_RANGE for value in (scale, *weights)):
        scale = 1.0
    flux, sigma = (joined.flux * (unit / scale)).astype("f4"), joined.lsf_sigma.astype("f4")
    ivar = np.minimum(joined.ivar * (scale / unit) ** 2, _FLOAT32_RANGE).astype("f4")
    ivar = np.where(np.isfinite(flux + sigma + ivar), ivar, np.float32(0))
    if not ivar.any():
        raise StarloomError(_ABSURD)
    return {
        "flux": flux,
        "ivar": ivar,
        "lsf_sigma": sigma,
        "segment": joined.segment,
        "flux_scale": scale,
        **_velocity_facts(arms, shifts, unstated),
        "lsf_measured": all(arm.lsf_measured for arm in arms),
        "noise_estimated": any(arm.ivar is None for arm in arms),
        "flux_calibration": calibration,
        "dereddened": _first(unstated.dereddened, arms[0].dereddened),
        "library": arms[0].library,
    } | {
        fault: any(getattr(arm, fault) for arm in arms)
        for fault in ("bad_flux", "bad_velocity", "not_a_star")
    }


def _velocity_facts(arms: Exposure, shifts: list[Shift], unstated: Unstated) -> dict[str, Any]:
    frames, lacks = {shift.frame for shift in shifts}, [shift.lacks for shift in shifts]
    if len(frames) > 1 and not any(lacks):
        lacks.append("the arms or orders state different frames")
    if not (has_medium := all(_first(arm.air, unstated.air) is not None for arm in arms)):
        lacks.append("the medium of the wavelengths is not stated: give --air or --vacuum")
    # A file may be in the rest frame by a velocity too doubtful to hold the fit to.
    held = frames == {"rest"} and all(arm.at_rest or arm.frame != "rest" for arm in arms)
    return {
        "at_rest": _first(unstated.at_rest, held),
        "frame_known": has_medium,
        "rv_frame": frames.pop() if len(frames) == 1 else "unknown",
        "rv_note": "; ".join(dict.fromkeys(filter(None, lacks))),
    }


def _unit(scale: float) -> float:
    """What the flux is divided by while it is worked on, so that no square overflows."""
    return scale if abs(math.log10(scale)) > 6 else 1.0


def _on_lattice(
    arm: Observed, unstated: Unstated, lattice: Lattice, speed: float, scale: float
) -> tuple[Resampled, float]:
    """One arm, shifted by ``speed`` in km/s, and the power of ten of the first arm's flux."""
    stated = _unrounded(arm.wavelength)
    pick = _order(stated, lattice)
    arm = arm.only(pick)
    wavelength, flux = np.asarray(stated[pick], float), np.asarray(arm.flux, float)
    for low, high in unstated.mask or ():
        flux = np.where((wavelength >= low) & (wavelength <= high), np.nan, flux)
    ivar = None if arm.ivar is None else np.asarray(arm.ivar, float)
    good = _good_pixels(flux, ivar)
    vacuum = air_to_vacuum(wavelength) if _first(arm.air, unstated.air) else wavelength
    position = lattice.position_of(vacuum * (1 + speed / LIGHT_SPEED))
    width = pixel_widths(position)
    sigma = _line_width(arm, unstated, wavelength, width, lattice)

    own = 10.0 ** round(math.log10(_typical(np.abs(flux[good]))))
    scale = scale or own
    unit = _unit(scale) * (_unit(own / scale) if own != scale else 1)
    flux = np.where(good, flux / unit, 0)
    size = lattice.pixel_speed / noise.PIXEL_KMS  # the noise is reckoned in pixels of its own
    if ivar is None:
        ivar = np.zeros(flux.size)
        at, wide, sharp = (values[good] * size for values in (position, width, sigma))
        ivar[good] = noise.estimate_noise(at, wide, flux[good], sharp) ** -2
    else:
        ivar = np.where(good, ivar * unit * unit, 0)
        if not 1e-100 < _typical(ivar[good]) < 1e100:
            raise StarloomError(_ABSURD)
        if _typical(width) * size < 0.7:
            typical = _typical(ivar[good]) ** -0.5
            ivar /= noise.oversampling(width[good] * size, flux[good], typical, sigma[good] * size)
    planes = Resampled(*to_lattice(position, width, flux, ivar, sigma, lattice))
    if not (planes.ivar > 0).any():
        raise StarloomError("every pixel is masked")
    return planes, scale


def _first(*answers: bool | None) -> bool | None:
    """The first answer that is given."""
    return next((answer for answer in answers if answer is not None), None)


def _typical(values: Array) -> float:
    """The median of a few hundred evenly spread values."""
    sample = np.sort(values[:: values.size // 256 + 1])
    return float(sample[sample.size // 2]) or float(values.max())


def _unrounded(wavelength: Array) -> Array:
    """The smooth run of wavelengths behind those saved with too few digits, such as 0.4001 µm."""
    if wavelength.size < FEWEST_PIXELS or not np.isfinite(wavelength).all():
        return wavelength
    bends = np.sort(np.abs(np.diff(wavelength[: 10 * FEWEST_PIXELS], 2)))
    jitter = bends[-1 - bends.size // 20]  # A few gaps are not rounding.
    for digit in (1, 0.1):
        if digit * 0.9 < jitter < digit * 2.1:
            index = np.arange(wavelength.size)
            smooth = np.polynomial.Chebyshev.fit(index, wavelength, 5)(index)
            return smooth if np.abs(smooth - wavelength).max() < 0.55 * digit else wavelength
    return wavelength


def _order(wavelength: Array, lattice: Lattice) -> Array | slice:
    """The pixels that lie near the lattice, in ascending order."""
    if wavelength.size == 0:
        raise StarloomError("the spectrum is empty")
    low, high = lattice.wavelength_at(np.array([-30, lattice.size + 30]))
    near = (wavelength > low) & (wavelength < high)
    if not near.any():
        known = wavelength[np.isfinite(wavelength)]
        if not known.size:
            raise StarloomError("the wavelengths are all NaN")
        raise StarloomError(
            f"the wavelengths lie outside {lattice.wavelength[0]:.0f}–{lattice.wavelength[-1]:.0f}"
            f" Å: they run from {known.min():.6g} to {known.max():.6g}; if they are not in Å, "
            "state their unit, as in the heading 'wavelength [nm]'"
        )
    if near.sum() < FEWEST_PIXELS:
        raise StarloomError(f"the spectrum is too short: it has only {near.sum()} pixels")
    if near.all() and (wavelength[1:] > wavelength[:-1]).all():
        return slice(None)
    index = np.flatnonzero(near)[np.unique(wavelength[near], return_index=True)[1]]
    if index.size < 0.7 * near.sum():
        raise StarloomError(REPEATED)
    return index


def _good_pixels(flux: Array, ivar: Array | None) -> Array:
    good = np.isfinite(flux)
    if not good.any():
        raise StarloomError("the flux is all NaN or masked")
    if ivar is not None:
        good &= np.isfinite(ivar) & (ivar > 0)
        if not good.any():
            raise StarloomError("every pixel is masked: none has a finite, positive error")
        good &= ivar > 1e-10 * _typical(ivar[good])
    # Padding and gaps are written as runs of zeros or of a tiny constant, or as a sentinel.
    zero = np.concatenate([[True], flux == 0, [True]])
    good &= ~(zero[1:-1] & (zero[:-2] | zero[2:])) & (flux != -999) & (flux != -9999)
    if not good.any() or not flux[good].any():
        raise StarloomError("the flux is zero everywhere")
    level = _typical(np.abs(flux[good]))
    good &= np.abs(flux) < 1e7 * level
    if (filler := (flux[1:] == flux[:-1]) & (np.abs(flux[1:]) < 0.002 * level) & good[1:]).any():
        values, counts = np.unique(flux[1:][filler], return_counts=True)
        good &= ~np.isin(flux, values[counts >= 10])
    good &= flux < noise.saturation_level(flux[good])
    if good.sum() < FEWEST_PIXELS:
        raise StarloomError(f"the spectrum is too short: it has only {good.sum()} good pixels")
    return good


def line_fwhm(arm: Observed, unstated: Unstated) -> Array:
    """The lines' FWHM in Å at each pixel, from the surest statement of it; 0 or NaN in places."""
    statements = (
        (arm.sigma, FWHM_PER_SIGMA), (arm.fwhm, 1), (arm.resolving_power, None),
        (unstated.fwhm, 1), (unstated.resolving_power, None), (arm.presumed_fwhm, 1),
    )  # fmt: skip
    for values, factor in statements:
        if values is not None and (np.isfinite(values) & np.greater(values, 0)).any():
            with np.errstate(divide="ignore", invalid="ignore"):
                fwhm = arm.wavelength / values if factor is None else values * factor
            return np.broadcast_to(fwhm, arm.wavelength.shape)
    raise StarloomError(NO_RESOLUTION)


def _line_width(
    arm: Observed, unstated: Unstated, wavelength: Array, width: Array, lattice: Lattice
) -> Array:
    """Sigma before pixelisation, in lattice pixels. Zeros are filled from their neighbours."""
    fwhm = np.asarray(line_fwhm(arm, unstated), float)
    if not (known := np.isfinite(fwhm) & (fwhm > 0)).all():
        fwhm = np.interp(wavelength, wavelength[known], fwhm[known])
    total = lattice.sigma_of(wavelength / fwhm)
    if arm.sigma is not None and (arm.sigma > 0).any():
        return total
    return np.sqrt(np.maximum(total**2 - PIXEL_VARIANCE * width**2, total**2 / 4))


def suited_lattice(
    spectra: Iterable[Named],
    unstated: Unstated,
    wavelengths: tuple[float, ...] = (3513.0, 10_580.0),
    resolving_power: float = 10_000.0,
) -> Lattice:
    """The coarsest of a few lattices that covers the spectra and leaves their lines unsmoothed.

    Parameters
    ----------
    wavelengths, resolving_power
        The range in vacuum Å, and the λ / FWHM, of the models; by default the starter grid's. The
        lattice stays within both.
    """
    default = DEFAULT_LATTICE
    low, high, sharpest = math.inf, -math.inf, 0.0
    for arm in (arm for named in spectra for arm in named.arms):
        used = (arm.wavelength > wavelengths[0]) & (arm.wavelength < wavelengths[1])
        used &= np.isfinite(arm.flux) & (arm.ivar is None or arm.ivar > 0)
        try:
            fwhm = line_fwhm(arm, unstated)
        except StarloomError:  # Its row will ask for the resolution.
            continue
        if (used := used & (fwhm > 0)).any():
            own = arm.wavelength[used]
            low, high = min(low, own.min()), max(high, own.max())
            sharpest = max(sharpest, float(np.median(own / fwhm[used])))
    if not sharpest:
        return default
    step = default.step
    while _step_for(sharpest) < step and step > _step_for(resolving_power):
        step /= 2
    # The models' own lines must be no broader than the sharpest that the lattice holds.
    finest = math.ceil(_step_for(resolving_power) * 1e6) / 1e6
    step = min(max(step, finest), default.step)
    blue, red = default.wavelength[[0, -1]]
    fits_default = wavelengths[0] < blue < 1.01 * low and 0.99 * high < red < wavelengths[1]
    if step == default.step and fits_default:
        return default
    limits = np.log10(wavelengths) + np.array([_MARGIN, -_MARGIN])
    start = max(math.floor((math.log10(low) - _MARGIN) / _ENDS) * _ENDS, limits[0])
    end = min(math.ceil((math.log10(high) + _MARGIN) / _ENDS) * _ENDS, limits[1])
    step = float(f"{max(step, (end - start) / (0.99 * LONGEST_LATTICE)):.3g}")
    first, last = math.ceil(start / step - 1e-6), math.floor(end / step + 1e-6)
    return Lattice(round(first * step, 10), step, last - first + 1)


def _step_for(resolving_power: float) -> float:
    """The step in log10 λ at which lines of this λ / FWHM are the sharpest that a lattice holds."""
    return 1 / (resolving_power * FWHM_PER_SIGMA * SHARPEST * math.log(10))
