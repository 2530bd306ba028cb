"""Spectra, their uncertainties and their magnitudes, from labels."""

import warnings
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import xarray as xr

from starloom.errors import StarloomError
from starloom.schema import ELEMENTS, Array, Variable, switch, text
from starloom.spectral import photometry
from starloom.spectral.extinction import transmission
from starloom.spectral.lattice import LIGHT_SPEED, Lattice
from starloom.spectral.lsf import moved
from starloom.ssf.models import Labels, within
from starloom.ssf.quantities import KEYWORDS, LIMITS, broadcast, numbers_of
from starloom.ssf.sampling import Sampling
from starloom.ssf.submodel import SubModel
from starloom.ssf.whole import WholeModel, empirical_share

MAX_VALUES, MAX_STARS = 10**9, 10**7
"""In one prediction. The values, stars times pixels, take 4 GB, or 8 GB in physical units."""
_OPTIONAL = ("alpha", "luminosity", "av", "rv", "vsini", "distance", *ELEMENTS)
_OF_STARS = ("teff", "logg", "feh", "abs_g", *_OPTIONAL)
_OF_SAMPLING = ("resolving_power", "fwhm", "wavelength", "air")
_BLOCK = 128
"""Stars predicted together, so that their kernel rows stay in the processor's cache."""
_BLOCK_VALUES = 2_000_000
"""A block is smaller where its stars' returned pixels would pass this."""
_COLUMNS = KEYWORDS | {
    "covered": switch("The labels lie in a model's range, and near its training stars"),
    "empirical": Variable("Share of the prediction that rests on real stars, by its labels"),
    "in_library": Variable("Share of the pixel or filter that the library's wavelengths cover"),
    "filter": text("Filter"),
    "system": text("Vega or AB"),
}
FLUX_UNIT = "erg / (Angstrom s cm2)"
_MEANINGS = {"flux": "Flux per Angstrom", "uncertainty": "1 sigma", "magnitude": "Magnitude"}


class FarFromTrainingWarning(UserWarning):
    """The labels lie in a model's range, but no training star is near them."""


class Predictor:
    """What ``load_ssf`` returns.

    Attributes
    ----------
    name : str
        Which of the SSF's models this is.
    labels : tuple of str
        The keywords that ``predict`` needs.
    wavelength : (pixel,) array
        The model's own pixels, in vacuum Å.
    library, grid : str
        What the model was made from.
    """

    def __init__(self, model: WholeModel | SubModel) -> None:
        self.model = model
        self.name, self.labels = model.name, model.domain.labels
        self.library, self.grid = model.origin.library, model.origin.grid
        self.wavelength = model.wavelength
        self.wavelength.flags.writeable = False

    def __repr__(self) -> str:
        return (
            f"<{self.model.domain}; {_span(self.model)}; library {self.library}; grid {self.grid}>"
        )

    @property
    def resolving_power(self) -> Array:
        """λ / FWHM at each of the model's wavelengths, of shape (pixel,)."""
        return Lattice.of(self.wavelength).sigma_of(1) / self.model.lsf_sigma

    def predict(self, **keywords: Any) -> xr.DataArray:
        """Flux per unit wavelength, for example ``predict(teff=5777, logg=4.44, feh=0)``.

        Parameters
        ----------
        teff : float or array
            Effective temperature, in K. Arrays of labels broadcast against each other.
        logg, feh : float or array
            In dex. Give those that are among the model's ``labels``.
        abs_g : float or array
            Absolute Gaia G, in mag, for the model B.
        alpha : float or array, optional
            [α/Fe]. By default it is that of the library's stars at this [Fe/H].
        c_fe, n_fe, mg_fe, ba_fe : float or array, optional
            Abundances on the catalogue's scale. By default they are those of most such stars.
        luminosity : float or array, optional
            Bolometric, in solar units. With it the flux is in erg/s/Å, and else its mean is 1.
        av : float or array, optional
            Magnitudes of dust, applied after the normalisation.
        rv, vsini : float or array, optional
            The radial velocity and the projected rotation, in km/s. The rotation adds to that of
            the library's stars.
        distance : float or array, optional
            In pc. With it and a luminosity, the flux is in erg/s/cm²/Å.
        resolving_power : float, optional
            Smooth to this λ / FWHM, which is at most the model's own.
        fwhm : float, array, pair of arrays or function, optional
            Or smooth to this FWHM in Å: a number, a value for each returned pixel, a pair
            (wavelengths, widths), or a function of wavelength.
        wavelength : array, optional
            Ascending pixel centres in Å, onto which the flux is averaged. Those past the model's
            ends are NaN, with a warning.
        air : bool, optional
            The wavelengths, given or returned, are in air. The default is vacuum.
        uncovered : {"warn", "error", "nan"}
            What happens to labels that are far from every training star.

        Returns
        -------
        xarray.DataArray
            In the shape of the labels, then ``wavelength``. The coordinate ``covered`` tells which
            stars lie near training stars. For the whole model, ``empirical`` × ``in_library`` is
            the share of each value that rests on real stars.

        Examples
        --------
        >>> import starloom
        >>> starloom.load_ssf().predict(teff=[5000, 5500, 6000], logg=4.5, feh=0).dims
        ('spectrum', 'wavelength')
        """
        return Prediction(self.model, keywords).array("flux")

    def uncertainty(self, **keywords: Any) -> xr.DataArray:
        """1 σ of ``predict``, with its keywords, shape and units: how real stars scatter.

        Examples
        --------
        >>> import starloom
        >>> ssf, sun = starloom.load_ssf(), {"teff": 5777, "logg": 4.44, "feh": 0}
        >>> relative = ssf.uncertainty(**sun) / ssf.predict(**sun)
        >>> relative.sel(wavelength=5500, method="nearest").item() < 0.05
        True
        """
        return Prediction(self.model, keywords).array("uncertainty")

    def magnitudes(self, filters: str | Sequence[str], **keywords: Any) -> xr.DataArray:
        """Absolute magnitudes, given a luminosity, or apparent ones, given a distance too.

        Without a luminosity they are colours against the first filter.

        Parameters
        ----------
        filters : str or sequence of str
            UBVRI and Gaia's G, BP and RP are in the Vega system, and speclite's others in AB.
        **keywords
            As for ``predict``.

        Returns
        -------
        xarray.DataArray
            In mag, in the shape of the labels, then ``filter``.

        Examples
        --------
        >>> import starloom
        >>> sun = starloom.load_ssf().magnitudes("V", teff=5777, logg=4.44, feh=0, luminosity=1)
        >>> round(sun.item(), 1)
        4.8
        """
        names = [filters] if isinstance(filters, str) else list(filters)
        return Prediction(self.model, keywords, names).array("magnitude")


class Prediction:
    """The keywords of ``Predictor.predict``, with all their stars checked but none yet computed.

    With ``filters``, it gives magnitudes in place of spectra.
    """

    def __init__(
        self,
        model: WholeModel | SubModel,
        keywords: dict[str, Any],
        filters: Sequence[str] | None = None,
    ) -> None:
        _check_names(keywords)
        self.model, self.filters = model, filters or ()
        self.given = given = {name: own for name, own in keywords.items() if own is not None}
        instrument = {name: given[name] for name in _OF_SAMPLING if name in given and not filters}
        self.sampling = Sampling(model.wavelength, model.lsf_sigma, **instrument)
        if filters is not None and len(filters) < (1 if "luminosity" in given else 2):
            raise StarloomError("Magnitudes need a filter and a luminosity; colours, two filters.")
        stars = _stars(model, given)
        self.shape, self.count = stars["teff"].shape, stars["teff"].size
        self.width = len(filters or self.sampling.wavelength)
        if self.count * self.width > MAX_VALUES or self.count > MAX_STARS:
            raise StarloomError(
                f"{self.count:,} stars of {self.width:,} values each pass the limit of "
                f"{MAX_VALUES:,} values and {MAX_STARS:,} stars. Predict them in parts."
            )
        self.stars = {name: values.flatten() for name, values in stars.items()}
        self.remoteness = _remoteness(model, self.stars, given.get("uncovered", "warn"))
        self.covered = self.remoteness <= 1

    def array(self, quantity: str, rows: slice | None = None) -> xr.DataArray:
        """The "flux", "uncertainty" or "magnitude" of all the stars, or of some rows of a list."""
        shape, rows = ((-1,), rows) if rows and self.shape else (self.shape, slice(None))
        stars = {name: values[rows] for name, values in self.stars.items()}
        wanted = self.covered[rows] | (self.given.get("uncovered") != "nan")
        # Physical units need double precision for their range.
        dtype = float if "luminosity" in stars or self.filters else np.float32
        values = np.empty((len(wanted), self.width), dtype)
        values[~wanted] = np.nan
        for index, block in _blocks(stars, wanted, min(_BLOCK, _BLOCK_VALUES // self.width + 1)):
            values[index] = self._computed(block, quantity == "uncertainty")

        columns = stars | {"covered": self.covered[rows]}
        if isinstance(self.model, WholeModel):
            columns["empirical"] = empirical_share(self.remoteness[rows])
        dims = ("spectrum",) if len(shape) == 1 else tuple(f"dim_{i}" for i in range(len(shape)))
        coords = _coords(dims, {name: own.reshape(shape) for name, own in columns.items()})
        attrs = {"long_name": f"{_MEANINGS[quantity]}; {self.attrs['normalisation']}"} | self.attrs
        dims = (*dims, "filter" if self.filters else "wavelength")
        values = values.reshape(*shape, self.width)
        return xr.DataArray(values, coords | self._last_coords(), dims, quantity, attrs)

    def _computed(self, stars: Labels, uncertainty: bool) -> Array:
        """(star, pixel or filter), for a few stars that are in range."""
        model, flux = self.model, self.model.spectra(stars)
        if uncertainty:
            flux *= model.sigma(stars)
        if stars.keys() & {"rv", "vsini"}:
            speed, still = Lattice.of(model.wavelength).pixel_speed, np.zeros(len(flux))
            shift = LIGHT_SPEED * np.log1p(stars.get("rv", still) / LIGHT_SPEED)
            flux = moved(flux, shift / speed, stars.get("vsini", still) / speed)
        flux, wavelength = self.sampling.smoothed(flux), model.wavelength
        extinction = model.extinction
        if self.filters and isinstance(model, WholeModel):
            flux, wavelength = model.widened(flux, stars["teff"]), model.wide_wavelength
            extinction = model.wide_extinction
        if "av" in stars:
            flux *= transmission(extinction, stars["av"])
        if "distance" in stars:
            flux /= photometry.TEN_PARSEC_SPHERE * (stars["distance"][:, None] / 10) ** 2
        if not self.filters:
            return self.sampling.rebinned(flux)
        measure = photometry.magnitude if "distance" in stars else photometry.absolute_magnitude
        found = np.column_stack([measure(wavelength, flux, name) for name in self.filters])
        return found if "luminosity" in stars else found - found[:, :1]

    def _last_coords(self) -> dict[str, xr.Variable]:
        """Those of the pixels, or of the filters."""
        model, sampling, columns = self.model, self.sampling, {}
        if not self.filters:
            if isinstance(model, WholeModel):
                columns["in_library"] = sampling.interpolated(model.empirical) * ~sampling.outside
            return sampling.coords() | _coords(("wavelength",), columns)
        columns["filter"] = np.array(self.filters, object)
        columns["system"] = np.array(list(map(photometry.system_of, self.filters)), object)
        if isinstance(model, WholeModel):
            columns["in_library"] = np.array(list(map(model.share_in_library, self.filters)))
        return _coords(("filter",), columns)

    @property
    def attrs(self) -> dict[str, str]:
        """The units, the normalisation, and what made the result."""
        given = self.given
        if self.filters:
            units, scale = "mag", "at 10 pc" if "luminosity" in given else f"{self.filters[0]} = 0"
            scale = "at the star's distance" if "distance" in given else scale
        elif "distance" in given:
            units, scale = FLUX_UNIT, "erg/s/cm2/Angstrom at the star's distance"
        else:
            units, scale = "", f"mean of 1 over {_span(self.model)}"
            if "luminosity" in given:
                units, scale = "erg / (Angstrom s)", "erg/s/Angstrom, anchored to the model grid"
            scale += ", before reddening" * ("av" in given)
        attrs = {"units": units, "normalisation": scale}
        if "resolving_power" in given and not self.filters:
            attrs["resolving_power"] = f"{given['resolving_power']:g}"
        return attrs | self.model.origin.provenance(self.model.name)


def _check_names(keywords: dict[str, Any]) -> None:
    known = sorted((*_OF_STARS, *_OF_SAMPLING, "uncovered"))
    for name in keywords.keys() - known:
        alike = get_close_matches(name.lower(), known, 1)
        advice = f"Did you mean {alike[0]!r}?" if alike else f"They are {', '.join(known)}."
        raise StarloomError(f"There is no keyword {name!r}. {advice}")
    if (uncovered := keywords.get("uncovered", "warn")) not in ("warn", "error", "nan"):
        raise StarloomError(f"uncovered must be warn, error or nan, not {uncovered!r}.")


def _stars(model: WholeModel | SubModel, keywords: dict[str, Any]) -> dict[str, Array]:
    """The stars' values in one shape. xarray's arrays broadcast by their dimensions' names."""
    given, takes = {k: keywords[k] for k in _OF_STARS if k in keywords}, model.domain.labels
    needed = set(takes) - ({"abs_g"} if "luminosity" in given else set())
    if not needed <= given.keys() <= {*takes, *_OPTIONAL}:
        raise StarloomError(
            f"{model.name} takes {', '.join(takes)}; it was given {', '.join(given) or 'nothing'}."
        )
    if "distance" in given and "luminosity" not in given:
        raise StarloomError("A distance needs a luminosity too.")
    named = {name: values for name, values in given.items() if getattr(values, "dims", ())}
    if len(named) > 1:
        try:
            given |= zip(named, xr.broadcast(*xr.align(*named.values(), join="exact")), strict=True)
        except ValueError as error:
            raise StarloomError(f"{', '.join(named)} do not broadcast: {error}") from error
    return broadcast({name: numbers_of(name, values) for name, values in given.items()})


def _remoteness(model: WholeModel | SubModel, stars: Labels, uncovered: str) -> Array:
    """(star,): at most 1 near real stars, and NaN out of range. Both faults are reported."""
    limits = {k: model.alpha_limits if k == "alpha" else LIMITS[k] for k in _OPTIONAL if k in stars}
    remoteness = np.full(len(stars["teff"]), np.nan)
    for rows, block in _blocks(stars, within({**model.domain.ranges, **limits}, stars), _BLOCK):
        remoteness[rows] = model.remoteness(block)
    if uncovered == "nan" or (remoteness <= 1).all():
        return remoteness
    if np.isnan(remoteness).any():
        ranges = "".join(f" {name} must be {a:g} to {b:g}." for name, (a, b) in limits.items())
        advice = ' With --uncovered nan, or uncovered="nan", such rows are NaN.'
        raise StarloomError(
            f"{_first_of(stars, np.isnan(remoteness))} is out of range, or has a blank. "
            f"{model.domain}.{ranges}{advice if len(remoteness) > 1 else ''}"
        )
    verdict = "rests on the model grid" if isinstance(model, WholeModel) else "is an extrapolation"
    message = (
        f"{_first_of(stars, remoteness > 1)} is far from every training star of {model.name}, "
        f"so its spectrum {verdict}."
    )
    if uncovered == "error":
        raise StarloomError(message)
    warnings.warn(message, FarFromTrainingWarning, stacklevel=4)
    return remoteness


def _span(model: WholeModel | SubModel) -> str:
    return f"{model.wavelength[0]:.0f}-{model.wavelength[-1]:.0f} Angstrom"


def _first_of(stars: Labels, chosen: Array) -> str:
    row = int(chosen.argmax())
    labels = ", ".join(f"{name}={values[row]:g}" for name, values in stars.items())
    among = f" (index {row}, the first of {chosen.sum():,} such among {len(chosen):,})"
    return f"The star with {labels}" + among * (len(chosen) > 1)


def _coords(dims: tuple[str, ...], columns: Labels) -> dict[str, xr.Variable]:
    return {name: xr.Variable(dims, own, _COLUMNS[name].attrs) for name, own in columns.items()}


def _blocks(stars: Labels, chosen: Array, size: int) -> Iterator[tuple[Array, Labels]]:
    """The rows of the chosen stars, a few at a time, and their values."""
    index = np.flatnonzero(chosen)
    for start in range(0, len(index), size):
        rows = index[start : start + size]
        yield rows, {name: values[rows] for name, values in stars.items()}
