"""What a caller asks of a predictor, checked."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from starloom.errors import StarloomError
from starloom.schema import Array

Uncovered = Literal["warn", "error", "nan"]
MAX_VALUES = 10**9
"""Stars times pixels in one prediction: 4 GB, or 8 GB in physical units."""
MAX_STARS = 10**7
LOWEST_RESOLVING_POWER = 10
OPTIONAL = ("alpha", "luminosity", "av")
"""What a star may have besides a model's labels."""
LIMITS = {"luminosity": (1e-9, 1e12), "av": (-5, 30)}
"""Past these, a value is in other units, or stands for a missing one."""
_UNITS = {
    "teff": "K",
    "logg": "dex(cm/s2)",
    "abs_g": "mag",
    "luminosity": "solLum",
    "av": "mag",
    "wavelength": "Angstrom",
    "fwhm": "Angstrom",
    "age": "Gyr",
}


@dataclass(frozen=True, kw_only=True)
class Instrument:
    """The resolution and the pixels of a predicted spectrum."""

    resolving_power: float | None = None
    """λ / FWHM, at most the model's own."""
    fwhm: ArrayLike | Callable[[Array], ArrayLike] | None = None
    """The lines' FWHM in Å, at least the model's own: a number, a value for each returned pixel,
    a pair (wavelengths, widths), or a function of wavelength."""
    wavelength: ArrayLike | None = None
    """Ascending pixel centres in Å, onto which the flux is averaged."""
    air: bool = False
    """The wavelengths, given or returned, are in air."""

    def __post_init__(self) -> None:
        power, lowest = self.resolving_power, LOWEST_RESOLVING_POWER
        if power is not None and not (isinstance(power, Real) and lowest <= float(power) < np.inf):
            raise StarloomError(
                f"resolving_power must be one number, {lowest} or more, not {power!r}."
            )
        if power is not None and self.fwhm is not None:
            raise StarloomError("Give resolving_power or fwhm, not both.")

    def grid(self) -> Array | None:
        """(pixel,): a checked copy of the wavelengths asked for, if any, in Å."""
        if self.wavelength is None:
            return None
        grid = numbers_of("wavelength", self.wavelength)
        if grid.ndim != 1 or len(grid) < 2 or not (np.diff(grid) > 0).all():
            raise StarloomError("wavelength must be two or more ascending values, in Å.")
        return grid.copy()

    def power_at(self, wavelength: Array, returned: Array) -> Array | None:
        """The resolving power asked for, if any, at wavelengths in Å; fwhm is held at its ends."""
        if self.fwhm is None:
            power = self.resolving_power
            return None if power is None else np.full(len(wavelength), float(power))
        given, places = self.fwhm, returned
        if callable(given):
            given = given(returned)
        elif isinstance(given, tuple | list) and len(given) == 2 and np.ndim(given[0]) == 1:
            places, given = numbers_of("wavelength", given[0]), given[1]
        widths = numbers_of("fwhm", given)
        if widths.shape not in ((), places.shape) or not (np.diff(places) > 0).all():
            raise StarloomError(
                f"fwhm must be a number, a value for each of the {len(returned):,} pixels, a pair "
                "of ascending wavelengths and their widths, or a function of wavelength."
            )
        if not (np.isfinite(widths) & (widths > 0)).all():
            raise StarloomError("fwhm must be positive, in Å.")
        return wavelength / np.interp(wavelength, places, np.broadcast_to(widths, places.shape))


@dataclass(frozen=True, kw_only=True)
class Request(Instrument):
    """The keywords of ``Predictor.predict``. All but the last are scalars or arrays."""

    teff: ArrayLike | None = None
    logg: ArrayLike | None = None
    feh: ArrayLike | None = None
    abs_g: ArrayLike | None = None
    alpha: ArrayLike | None = None
    luminosity: ArrayLike | None = None
    av: ArrayLike | None = None
    uncovered: Uncovered = "warn"
    """warn: labels out of range are an error, and those far from every training star a warning.
    error: both are errors. nan: both give a row of NaN."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.uncovered not in get_args(Uncovered):
            raise StarloomError(f"uncovered must be warn, error or nan, not {self.uncovered!r}.")

    def stated(self) -> dict[str, Any]:
        """The stars' values that were given, by name, as they were given."""
        names = ("teff", "logg", "feh", "abs_g", *OPTIONAL)
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def stars(
        self, model: str, takes: tuple[str, ...], width: int
    ) -> tuple[dict[str, Array], tuple[int, ...]]:
        """The given values as flat arrays of one length, and the shape that they broadcast to.

        ``width`` is the number of values to be predicted for each star.
        """
        stated = self.stated()
        given = {k: numbers_of(k, v) for k, v in (stated | _by_dimension(stated)).items()}
        needed = set(takes) - ({"abs_g"} if "luminosity" in given else set())
        if not needed <= given.keys() <= {*takes, *OPTIONAL}:
            raise StarloomError(
                f"{model} takes {', '.join(takes)}; it was given {', '.join(given) or 'nothing'}."
            )
        try:
            arrays = np.broadcast_arrays(*given.values())
        except ValueError:
            shapes = ", ".join(f"{name} {values.shape}" for name, values in given.items())
            raise StarloomError(f"The shapes do not broadcast: {shapes}.") from None
        _check_count(arrays[0].size, width)
        flat = {name: values.flatten() for name, values in zip(given, arrays, strict=True)}
        return flat, arrays[0].shape


def _check_count(count: int, width: int) -> None:
    """Refuse a result that would pass the limit, before any of it is allocated."""
    if count * width > MAX_VALUES or count > MAX_STARS:
        raise StarloomError(
            f"{count:,} stars of {width:,} values each pass the limit of {MAX_VALUES:,} values "
            f"and {MAX_STARS:,} stars. Predict them in parts."
        )


def _by_dimension(stated: dict[str, Any]) -> dict[str, Any]:
    """The values that are xarray's arrays, which broadcast by the names of their dimensions."""
    named = {name: values for name, values in stated.items() if getattr(values, "dims", ())}
    if len(named) < 2:
        return {}
    import xarray as xr

    try:
        return dict(zip(named, xr.broadcast(*xr.align(*named.values(), join="exact")), strict=True))
    except ValueError as error:
        raise StarloomError(f"{', '.join(named)} do not broadcast: {error}") from error


def numbers_of(name: str, values: Any) -> Array:
    """Plain floats. An astropy unit is converted, and a masked value becomes NaN."""
    unit = getattr(values, "unit", None)
    if name not in _UNITS or unit == "" or (name, unit) == ("logg", "dex"):
        unit = None
    try:
        numbers = np.asarray(values, float)
        if isinstance(values, np.ma.MaskedArray):
            numbers = np.where(values.mask, np.nan, numbers)
        return numbers if unit is None else np.asarray(unit.to(_UNITS[name], numbers))
    except (TypeError, ValueError) as error:
        raise StarloomError(f"{name} must be numbers: {error}") from error
