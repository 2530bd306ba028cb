"""``starloom.population``: what it is asked for, and the array that it returns."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import xarray as xr
from numpy.typing import ArrayLike

from starloom.errors import StarloomError
from starloom.isochrones.files import read_isochrones
from starloom.isochrones.imf import MASS_RANGE, Census, MassFunction
from starloom.isochrones.sets import NAMES, Isochrones, mh_less_feh, named_isochrones
from starloom.populations.histories import ONE_SUN, warn_if_synthetic
from starloom.populations.synthesis import Synthesis
from starloom.schema import ELEMENTS, Array, Variable
from starloom.spectral import photometry
from starloom.ssf.load import load_ssf
from starloom.ssf.predictor import Predictor
from starloom.ssf.quantities import KEYWORDS, LIMITS, broadcast, numbers_of
from starloom.ssf.sampling import Sampling
from starloom.ssf.whole import WholeModel

MAX_VALUES = 10**8
"""Populations times pixels in one call: 1.2 GB."""
_SCALE = f"erg/s/Angstrom {ONE_SUN}"
_COLUMNS = KEYWORDS | {
    "formed_mass": KEYWORDS["mass"],
    "surviving_mass": Variable(f"Mass of living stars and remnants, {ONE_SUN}", "solMass"),
    "remnant_mass": Variable(f"Mass of remnants, {ONE_SUN}", "solMass"),
    "luminosity": Variable(f"Bolometric luminosity, {ONE_SUN}", "solLum"),
    "empirical": Variable("Share of the light that rests on real stars"),
    "in_library": Variable("Share of the pixel that the library's wavelengths cover"),
}


def population(
    age: ArrayLike,
    feh: ArrayLike | None = None,
    alpha: ArrayLike | None = None,
    imf: str | MassFunction = "kroupa",
    *,
    mh: ArrayLike | None = None,
    isochrones: str | Path | Iterable[str | Path] | Isochrones | None = None,
    label_scale: Literal["library", "catalogue"] = "library",
    c_fe: float | None = None,
    n_fe: float | None = None,
    mg_fe: float | None = None,
    ba_fe: float | None = None,
    av: float | None = None,
    sigma: float | None = None,
    redshift: float | None = None,
    mass_range: tuple[float, float] = MASS_RANGE,
    filters: str | Sequence[str] | None = None,
    resolving_power: float | None = None,
    fwhm: ArrayLike | Callable[[Array], ArrayLike] | None = None,
    wavelength: ArrayLike | None = None,
    air: bool = False,
    ssf: Predictor | None = None,
) -> xr.DataArray:
    """The spectrum of stars that formed together, in erg/s/Å for one solar mass formed.

    Parameters
    ----------
    age : float or array
        In Gyr.
    feh, mh : float or array
        [Fe/H], or the total metallicity [M/H], which chooses the isochrone. Both may be left out
        if the isochrones have only one.
    alpha : float or array, optional
        [α/Fe], which also relates the two metallicities. By default the stars have that of the
        library's stars at this [Fe/H], and the isochrones' own relates the two.
    imf : {"kroupa", "salpeter", "chabrier", "bimodal"} or function
        A function takes initial masses in solar units, and gives dN/dm to any scale.
    isochrones : {"mist", "basti", "parsec"}, path, or several, optional
        A published set, which is downloaded once; the default is MIST. Or files of MIST, PARSEC,
        BaSTI or FSPS, or a folder of them.
    label_scale : {"library", "catalogue"}
        The scale on which the isochrones' labels are read: that of the library's own, as in
        MILES's populations, or that of starloom's catalogue and of ``predict``.
    c_fe, n_fe, mg_fe, ba_fe : float, optional
        The abundances that the stars were born with. They change the spectra, not the isochrones.
    av : float, optional
        Magnitudes of dust, in a screen at the population's redshift.
    sigma : float, optional
        The velocity dispersion, in km/s.
    redshift : float, optional
        It stretches the spectrum, and keeps its luminosity. The magnitudes stay those at rest.
    mass_range : pair of float
        The lightest and the heaviest star formed, in solar masses.
    filters : str or sequence of str, optional
        Those of the magnitudes. The default is as many of U, B, V, R and I as the model covers.
    resolving_power, fwhm, wavelength, air : optional
        The resolution and the pixels, as for ``Predictor.predict``.
    ssf : Predictor, optional
        The stars' spectra. The default is ``load_ssf()``.

    Returns
    -------
    xarray.DataArray
        Each of ``age``, ``feh`` or ``mh``, and ``alpha`` that is a 1-D array is a dimension, and
        ``wavelength`` is the last. If any has more dimensions, they broadcast instead. The
        coordinates include both metallicities, ``surviving_mass``, ``luminosity``, absolute
        magnitudes such as ``mag_V``, ``mass_to_light_V``, and ``empirical``, the share of the light
        at each wavelength that rests on real stars.

    Examples
    --------
    >>> import starloom
    >>> flux = starloom.population(age=[1, 10], feh=[-1, -0.5, 0], air=True)
    >>> flux.dims
    ('age', 'feh', 'wavelength')
    """
    census = Census.of(imf, mass_range)
    model = (load_ssf() if ssf is None else ssf).model
    if not isinstance(model, WholeModel):
        raise StarloomError("A population needs the SSF's whole model: load_ssf() without a name.")
    if label_scale not in ("library", "catalogue"):
        raise StarloomError(f"label_scale must be library or catalogue, not {label_scale!r}.")
    if feh is not None and mh is not None:
        raise StarloomError("Give feh or mh, not both: alpha relates them.")
    if filters is None:
        filters = [name for name in "UBVRI" if photometry.covers(model.wide_wavelength, name)]
    filters = [filters] if isinstance(filters, str) else list(filters)
    shared = _checked(model, av=av, sigma=sigma, redshift=redshift)
    shared |= _checked(model, **dict(zip(ELEMENTS, (c_fe, n_fe, mg_fe, ba_fe), strict=True)))
    if any(own.ndim for own in shared.values()):
        raise StarloomError("The elements, av, sigma and redshift each take one number.")
    observed = model.wavelength * (1 + shared.get("redshift", 0))
    sampling = Sampling(observed, model.lsf_sigma, resolving_power, fwhm, wavelength, air)
    coords, sizes = _axes(_checked(model, age=age, feh=feh, mh=mh, alpha=alpha), sampling)
    isochrones = _chosen("mist" if isochrones is None else isochrones)
    coords |= _other_metallicity(coords, isochrones)
    if not len(model.label_offsets):  # a store from before format 3 knows one scale
        label_scale = "catalogue"

    synthesis = Synthesis(model, census, label_scale == "library", shared, sampling, filters)
    flat = {name: own.set_dims(sizes).values.ravel() for name, own in coords.items()}
    flux, empirical, magnitudes, totals = synthesis.of(isochrones, flat)
    dims, shape = (*sizes, "wavelength"), (*sizes.values(), len(sampling.wavelength))
    coords |= {k: _column(k, (), own) for k, own in shared.items()}
    coords |= {k: _column(k, dims[:-1], own.reshape(shape[:-1])) for k, own in totals.items()}
    coords["formed_mass"] = _column("formed_mass", (), 1.0)
    for name, own, sun in zip(filters, magnitudes, synthesis.solar_magnitudes(), strict=True):
        coords |= _photometry(name, own.reshape(shape[:-1]), sun, coords["surviving_mass"])
    coords["empirical"] = _column("empirical", dims, empirical.reshape(shape))
    in_library = sampling.interpolated(model.empirical) * ~sampling.outside
    coords["in_library"] = _column("in_library", dims[-1:], in_library)
    coords |= sampling.coords()
    attrs = Variable(f"Flux per Angstrom; {_SCALE}", "erg / (Angstrom s)").attrs
    attrs |= {"normalisation": _SCALE, "isochrones": isochrones.name, "imf": census.name}
    attrs["label_scale"] = label_scale
    attrs["mass_range"] = f"{mass_range[0]:g} to {mass_range[1]:g} solar masses"
    attrs |= model.origin.provenance(model.name)
    found = xr.DataArray(flux.reshape(shape), coords, dims, "flux", attrs)
    warn_if_synthetic(found)
    return found


def _checked(model: WholeModel, **keywords: Any) -> dict[str, Array]:
    """The keywords that were given, as numbers within their limits."""
    given = {name: numbers_of(name, own) for name, own in keywords.items() if own is not None}
    for name, values in given.items():
        low, high = model.alpha_limits if name == "alpha" else LIMITS[name]
        if len(wrong := values[~((values >= low) & (values <= high))]):
            limits = f"{low:g} to {high:g} {KEYWORDS[name].unit}".strip()
            raise StarloomError(f"{name} must be {limits}, not {wrong[0]:g}.")
    return given


def _axes(given: dict[str, Array], sampling: Sampling) -> tuple[dict[str, Any], dict[str, int]]:
    """The coordinates of the populations asked for, and the size of each of their dimensions."""
    if all(own.ndim < 2 for own in given.values()):
        sizes = {name: len(own) for name, own in given.items() if own.ndim}
        dims = {name: (name,) * own.ndim for name, own in given.items()}
    else:
        given = broadcast(given)
        sizes = {f"dim_{i}": size for i, size in enumerate(given["age"].shape)}
        dims = dict.fromkeys(given, tuple(sizes))
    count, pixels = math.prod(sizes.values()), len(sampling.wavelength)
    if count * max(pixels, 1000) > MAX_VALUES:
        raise StarloomError(
            f"{count:,} populations of {pixels:,} pixels pass the limit of {MAX_VALUES:,} "
            f"values and {MAX_VALUES // 1000:,} populations. Make them in parts."
        )
    return {name: _column(name, dims[name], own.copy()) for name, own in given.items()}, sizes


def _chosen(isochrones: str | Path | Iterable[str | Path] | Isochrones) -> Isochrones:
    if isinstance(isochrones, Isochrones):
        return isochrones
    if isinstance(isochrones, str) and isochrones.lower() in NAMES:
        return named_isochrones(isochrones.lower())
    return read_isochrones(isochrones)


def _other_metallicity(coords: dict[str, xr.Variable], isochrones: Isochrones) -> dict[str, Any]:
    """Whichever of ``feh`` and ``mh`` the coordinates lack."""
    excess = mh_less_feh(coords.get("alpha", isochrones.alpha))
    if "feh" in coords:
        mh = coords["feh"] + excess
        return {"mh": _column("mh", mh.dims, mh.values)}
    if "mh" not in coords and len(isochrones.mh) != 1:
        raise StarloomError(f"Give feh or mh: {isochrones.name} has several metallicities.")
    mh = coords.get("mh", _column("mh", (), isochrones.mh[0]))
    feh = mh - excess
    return {"mh": mh, "feh": _column("feh", feh.dims, feh.values)}


def _column(name: str, dims: tuple[Any, ...], values: ArrayLike) -> xr.Variable:
    return xr.Variable(dims, values, _COLUMNS[name].attrs)


def _photometry(name: str, found: Array, sun: float, mass: xr.Variable) -> dict[str, xr.Variable]:
    """The coordinates for one filter, from the populations' magnitudes and the Sun's."""
    band, ratio = name.replace("-", "_"), mass.values * 10 ** (0.4 * (found - sun))
    magnitude = Variable(f"Absolute {name}, {photometry.system_of(name)}, {ONE_SUN}", "mag")
    to_light = Variable(f"Surviving mass over the luminosity in {name}", "solMass / solLum")
    return {
        f"mag_{band}": xr.Variable(mass.dims, found, magnitude.attrs),
        f"mass_to_light_{band}": xr.Variable(mass.dims, ratio, to_light.attrs),
    }
