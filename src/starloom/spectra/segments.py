"""Arms and orders: telling them from separate spectra, and joining them on the lattice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.spectra.observed import Observed

MOST_SEGMENTS = 500
FEWEST_PIXELS = 20
_MANY_ORDERS = 5
"""This many segments are an echelle's orders, and not a spectrograph's arms."""
REPEATED = "the wavelengths repeat: give each spectrum a file of its own, or add a column star_id"
_ARMS, _ORDERS = 0.5, 0.85
"""How much of their range two arms, or two of many orders, may share."""
_PER_PIXEL = ("wavelength", "flux", "ivar", "sigma", "fwhm", "resolving_power", "presumed_fwhm")


@dataclass
class Resampled:
    """A spectrum on the lattice, as ``schema.spectra.PIXELS`` describes it."""

    flux: Array
    ivar: Array
    lsf_sigma: Array
    segment: Array | int = 0


def are_arms(spectra: Sequence[Observed], overlap: float | None = None) -> bool:
    """Whether these cover different wavelengths, as arms do, and not the same, as stars do."""
    if not 1 < len(spectra) <= MOST_SEGMENTS:
        return len(spectra) == 1
    known = [one.wavelength[one.wavelength > 0] for one in spectra]
    if not all(values.size for values in known):
        return False
    low, high = np.array(sorted((values.min(), values.max()) for values in known), float).T
    shorter = np.minimum((high - low)[1:], (high - low)[:-1])
    overlap = overlap or (_ORDERS if len(spectra) >= _MANY_ORDERS else _ARMS)
    return bool((high[:-1] - low[1:] < overlap * shorter).all())


def split_runs(observed: Observed) -> list[Observed]:
    """The overlapping arms of a spectrum that lists one after another; else the spectrum."""
    known = np.flatnonzero(observed.wavelength > 0)
    steps = np.diff(observed.wavelength[known].astype(float))
    turns = min(np.flatnonzero(steps < 0), np.flatnonzero(steps > 0), key=len) + 1
    if not turns.size or np.diff([0, *turns, known.size]).min() < FEWEST_PIXELS:
        return [observed]
    arrays = {name: getattr(observed, name) for name in _PER_PIXEL}
    runs = [
        replace(
            observed, **{name: values[rows] for name, values in arrays.items() if np.ndim(values)}
        )
        for rows in np.split(known, turns)
    ]
    if not are_arms(runs, _ORDERS):
        raise StarloomError(REPEATED)
    return runs


def join_segments(parts: list[Resampled]) -> Resampled:
    """One spectrum, with segments numbered from the blue.

    In an overlap the pixels change over once, where that keeps the most (S/N)². Where one arm is
    masked the other fills in.
    """
    joined, *others = (
        sorted(parts, key=lambda part: np.flatnonzero(part.ivar > 0).mean())
        if len(parts) > 1
        else parts
    )
    segment = np.zeros(joined.flux.size, np.int16)
    for number, part in enumerate(others, 1):
        taken = part.ivar > 0
        both = np.flatnonzero(taken & (joined.ivar > 0))
        blue, red = (p.flux[both] ** 2 * p.ivar[both] for p in (joined, part))
        taken[both[: np.argmax(np.cumsum([0, *(blue - red)]))]] = False
        for name in ("flux", "ivar", "lsf_sigma"):
            getattr(joined, name)[taken] = getattr(part, name)[taken]
        segment[taken] = number
    if others:  # An arm that another has covered leaves no gap in the numbers.
        used = np.unique(segment[joined.ivar > 0])
        joined.segment = np.searchsorted(used, segment)
    return joined
