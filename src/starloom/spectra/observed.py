"""A spectrum as a reader hands it over, on its own wavelengths and in its arms or orders."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from starloom.errors import StarloomError
from starloom.params.spectra import Calibration, Frame
from starloom.schema import Array

MAX_PIXELS = 5_000_000
TOO_LONG = f"the spectrum has more than the limit of {MAX_PIXELS:,} pixels"
MOST_SEGMENTS = 500
FEWEST_PIXELS = 20
_MOST_CAUSES = 5
_MANY_ORDERS = 5
"""This many segments are an echelle's orders, and not a spectrograph's arms."""
REPEATED = "the wavelengths repeat: give each spectrum a file of its own, or add a column star_id"
ARMS_OVERLAP, ORDERS_OVERLAP = 0.5, 0.85
"""How much of their range two arms, or two of many orders, may share."""
_PER_PIXEL = ("wavelength", "flux", "ivar", "sigma", "fwhm", "resolving_power", "presumed_fwhm")


@dataclass
class Observed:
    """What a file states of one arm or order. None means that it does not say."""

    wavelength: Array
    """Å, in any order."""
    flux: Array
    """Per unit wavelength; NaN where masked."""
    ivar: Array | None = None
    air: bool | None = None
    frame: Frame | Literal["shifted", "other"] | None = None
    """Or "shifted" to a frame that the file does not name, or some "other", such as the LSR."""

    sigma: Array | None = None
    """The lines' Gaussian sigma before pixelisation, in Å."""
    fwhm: Array | float | None = None
    """Or their FWHM in Å, the pixel included."""
    resolving_power: Array | float | None = None
    """Or λ over that FWHM."""
    presumed_fwhm: Array | None = None
    """From a column that could also be a width along the slit; the user may overrule it."""
    lsf_measured: bool = False

    at_rest: bool = False
    dereddened: bool = False
    flux_calibration: Calibration | None = None
    bad_flux: bool = False
    bad_velocity: bool = False
    not_a_star: bool = False

    library: str = ""
    visit: str = ""
    """The survey's own name for the spectrum, if its files hold several."""
    part_of: str = ""
    """A table's own name for the visit, which tells whose arm this is."""
    star_id: str = ""
    target: str = ""
    """The observer's name for the star. It could be a field's, so the positions must agree too."""
    designation: str = ""
    """A name made of the position, so that its last digits differ between visits."""
    numbers: dict[str, float] = field(default_factory=dict)
    """Any of ra, dec, mjd and the labels."""
    ra_is_doubtful: bool = False
    """It was taken to be in degrees, and could as well be in hours."""
    header: Mapping[str, Any] = field(default_factory=dict)

    def only(self, pixels: Array | slice) -> "Observed":
        """The same spectrum with only these of its pixels."""
        arrays = {name: getattr(self, name) for name in _PER_PIXEL}
        return replace(self, **{name: v[pixels] for name, v in arrays.items() if np.ndim(v)})


Exposure = list[Observed]
"""The arms or orders that are fitted together, as one row. The first gives the row's names."""


@dataclass(frozen=True)
class Unreadable:
    """A spectrum that should be there, and is not."""

    reason: str
    visit: str = ""


@dataclass(frozen=True)
class Named:
    """What becomes one row: a spectrum, its id, and the ``source`` of each of its files."""

    spectrum_id: str
    sources: list[str]
    item: Exposure | Unreadable

    @property
    def arms(self) -> Exposure:
        """Empty if it is unreadable."""
        return [] if isinstance(self.item, Unreadable) else self.item

    @property
    def star(self) -> str:
        """What its file calls the star; empty if nothing."""
        return next((arm.star_id or arm.target or arm.designation for arm in self.arms), "")

    def at(self, known: Mapping[str, Any]) -> "Named":
        """The same spectrum at the ``ra`` and ``dec`` that are known, if both are."""
        ra, dec = np.array([known.get("ra"), known.get("dec")], float)
        if not self.arms or np.isnan(ra + dec):
            return self
        place = {"ra": ra, "dec": dec}
        arms = [replace(a, numbers=a.numbers | place, ra_is_doubtful=False) for a in self.arms]
        return replace(self, item=arms)


def are_arms(spectra: Sequence[Observed], overlap: float | None = None) -> bool:
    """Whether these cover different wavelengths, as arms do, and not the same, as stars do."""
    if not 1 < len(spectra) <= MOST_SEGMENTS:
        return len(spectra) == 1
    known = [one.wavelength[one.wavelength > 0] for one in spectra]
    if not all(values.size for values in known):
        return False
    low, high = np.array(sorted((values.min(), values.max()) for values in known), float).T
    shorter = np.minimum((high - low)[1:], (high - low)[:-1])
    overlap = overlap or (ORDERS_OVERLAP if len(spectra) >= _MANY_ORDERS else ARMS_OVERLAP)
    return bool((high[:-1] - low[1:] < overlap * shorter).all())


def split_runs(observed: Observed) -> list[Observed]:
    """The overlapping arms of a spectrum that lists one after another; else the spectrum."""
    known = np.flatnonzero(observed.wavelength > 0)
    steps = np.diff(observed.wavelength[known].astype(float))
    turns = min(np.flatnonzero(steps < 0), np.flatnonzero(steps > 0), key=len) + 1
    if not turns.size or np.diff([0, *turns, known.size]).min() < FEWEST_PIXELS:
        return [observed]
    runs = [observed.only(pixels) for pixels in np.split(known, turns)]
    if not are_arms(runs, ORDERS_OVERLAP):
        raise StarloomError(REPEATED)
    return runs


def commonest_causes(failures: Iterable[tuple[str, str]]) -> list[str]:
    """A line for each kind of reason, with its count and an example, from (source, reason) pairs.

    Reasons are of one kind if they differ only in their numbers, or after a colon.
    """
    kinds = defaultdict(list)
    for source, reason in failures:
        kinds[re.sub(r"[\d,.]+", "", reason.partition(": ")[0])].append(f"{source}: {reason}")
    ranked = sorted(kinds.values(), key=len, reverse=True)
    lines = [f"{len(alike):,} like {alike[0]}" for alike in ranked[:_MOST_CAUSES]]
    others = sum(map(len, ranked[_MOST_CAUSES:]))
    return lines + [f"{others:,} for other reasons"] * bool(others)
