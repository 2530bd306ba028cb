"""A spectrum as a reader hands it over, on its own wavelengths."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from starloom.params.spectra import Calibration, Frame
from starloom.schema import Array

MAX_PIXELS = 5_000_000


@dataclass
class Observed:
    """What a file states of one arm or order. None means that it does not say."""

    wavelength: Array
    """Å, in any order."""
    flux: Array
    """Per unit wavelength; NaN where masked."""
    ivar: Array | None = None
    air: bool | None = None
    frame: Frame | Literal["unknown"] | None = None
    """It is "unknown" for a file that shows some other frame, so that the user's does not apply."""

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


Exposure = list[Observed]
"""The arms or orders that are fitted together, as one row. The first gives the row's names."""


@dataclass(frozen=True)
class Unreadable:
    """A spectrum that should be there, and is not."""

    reason: str
    visit: str = ""
