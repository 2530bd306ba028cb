"""``starloom.indices``: the Lick indices and Dn4000, of predicted and of observed spectra."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from starloom.errors import StarloomError
from starloom.schema import Array, Variable
from starloom.spectral.extinction import LN_PER_MAG
from starloom.spectral.lattice import (
    FWHM_PER_SIGMA,
    LIGHT_SPEED,
    Lattice,
    air_to_vacuum,
    vacuum_to_air,
)
from starloom.spectral.lsf import PIXEL_VARIANCE, shortfall, smooth
from starloom.spectral.resample import pixel_edges
from starloom.ssf.quantities import numbers_of
from starloom.ssf.sampling import is_in_air

BANDS = {
    "HdeltaA": ((4041.6, 4079.75), (4083.5, 4122.25), (4128.5, 4161.0)),
    "HdeltaF": ((4057.25, 4088.5), (4091.0, 4112.25), (4114.75, 4137.25)),
    "CN1": ((4080.125, 4117.625), (4142.125, 4177.125), (4244.125, 4284.125)),
    "CN2": ((4083.875, 4096.375), (4142.125, 4177.125), (4244.125, 4284.125)),
    "Ca4227": ((4211.0, 4219.75), (4222.25, 4234.75), (4241.0, 4251.0)),
    "G4300": ((4266.375, 4282.625), (4281.375, 4316.375), (4318.875, 4335.125)),
    "HgammaA": ((4283.5, 4319.75), (4319.75, 4363.5), (4367.25, 4419.75)),
    "HgammaF": ((4283.5, 4319.75), (4331.25, 4352.25), (4354.75, 4384.75)),
    "Fe4383": ((4359.125, 4370.375), (4369.125, 4420.375), (4442.875, 4455.375)),
    "Ca4455": ((4445.875, 4454.625), (4452.125, 4474.625), (4477.125, 4492.125)),
    "Fe4531": ((4504.25, 4514.25), (4514.25, 4559.25), (4560.5, 4579.25)),
    "C4668": ((4611.5, 4630.25), (4634.0, 4720.25), (4742.75, 4756.5)),
    "Hbeta": ((4827.875, 4847.875), (4847.875, 4876.625), (4876.625, 4891.625)),
    "Fe5015": ((4946.5, 4977.75), (4977.75, 5054.0), (5054.0, 5065.25)),
    "Mg1": ((4895.125, 4957.625), (5069.125, 5134.125), (5301.125, 5366.125)),
    "Mg2": ((4895.125, 4957.625), (5154.125, 5196.625), (5301.125, 5366.125)),
    "Mgb": ((5142.625, 5161.375), (5160.125, 5192.625), (5191.375, 5206.375)),
    "Fe5270": ((5233.15, 5248.15), (5245.65, 5285.65), (5285.65, 5318.15)),
    "Fe5335": ((5304.625, 5315.875), (5312.125, 5352.125), (5353.375, 5363.375)),
    "Fe5406": ((5376.25, 5387.5), (5387.5, 5415.0), (5415.0, 5425.0)),
    "Fe5709": ((5672.875, 5696.625), (5696.625, 5720.375), (5722.875, 5736.625)),
    "Fe5782": ((5765.375, 5775.375), (5776.625, 5796.625), (5797.875, 5811.625)),
    "NaD": ((5860.625, 5875.625), (5876.875, 5909.375), (5922.125, 5948.125)),
    "TiO1": ((5816.625, 5849.125), (5936.625, 5994.125), (6038.625, 6103.625)),
    "TiO2": ((6066.625, 6141.625), (6189.625, 6272.125), (6372.625, 6415.125)),
    "Dn4000": ((3850.0, 3950.0), (4000.0, 4100.0)),
}
"""Blue, central and red bands, in Å in air (Trager et al. 1998; Worthey & Ottaviani 1997). Dn4000
is the ratio of F_ν in its two (Balogh et al. 1999)."""
_UNITS = dict.fromkeys(("CN1", "CN2", "Mg1", "Mg2", "TiO1", "TiO2"), "mag") | {"Dn4000": ""}
_USED = (3800, 6465)
"""Å; the bands, and what smoothing brings into them."""
_LEAST_WEIGHT = 0.5
"""A smoothed pixel is kept if measured pixels have this share of its weight."""
_WIDTH_SLACK = 1.02
_GAP = 2.5
"""A pixel this many times as wide as most lies beside a gap."""

Spectra = xr.DataArray | xr.Dataset


class _Spectrum(NamedTuple):
    """On (pixel,), at rest and in air. Wavelengths and the lines' FWHM are in Å."""

    wavelength: Array
    flux: Array
    """NaN where it was not measured."""
    variance: Array
    fwhm: Array


def indices(
    spectra: xr.DataArray | xr.Dataset,
    names: str | Sequence[str] | None = None,
    fwhm: float | None = 8.4,
    *,
    redshift: ArrayLike | None = None,
    rv: ArrayLike | None = None,
) -> xr.Dataset:
    """Measure Lick indices and Dn4000.

    Parameters
    ----------
    spectra : xarray.DataArray or xarray.Dataset
        From ``predict``, ``population`` or ``composite``, or from ``read_spectra`` or
        ``make_spectra``.
    names : str or sequence of str, optional
        Such as "Hbeta", "Mgb" or "Dn4000". The default is all 26.
    fwhm : float or None
        The instrument's lines are first broadened to this width, in Å at rest. The object's own
        velocity dispersion or rotation comes on top. None leaves the spectra as they are.
    redshift, rv : float or array, optional
        Either of them, ``rv`` in km/s, for all the spectra or for each. A prediction knows its own.

    Returns
    -------
    xarray.Dataset
        A variable for each index, in the shape of the spectra. Observed ones also give its random
        error, such as ``Mgb_err``. An index is NaN where the spectrum lacks part of its bands, or
        has lines broader than ``fwhm``.

    Examples
    --------
    >>> import starloom
    >>> sun = starloom.load_ssf().predict(teff=5777, logg=4.44, feh=0)
    >>> list(starloom.indices(sun, ["Hbeta", "Mgb"], fwhm=8.4))
    ['Hbeta', 'Mgb']
    """
    names = list(BANDS) if names is None else [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in names if name not in BANDS]:
        raise StarloomError(f"There is no index {unknown[0]!r}. They are {', '.join(BANDS)}.")
    if fwhm is not None and not 0 < (fwhm := float(numbers_of("fwhm", fwhm))) <= 50:
        raise StarloomError(f"fwhm must be above 0 and at most 50 Å, not {fwhm:g}.")
    observed = isinstance(spectra, xr.Dataset) and "lsf_sigma" in spectra
    if not observed and not (isinstance(spectra, xr.DataArray) and "fwhm" in spectra.coords):
        raise StarloomError(
            "indices needs spectra that state their resolution: a prediction or a population, or "
            "what read_spectra or make_spectra returns."
        )
    spectra = spectra.transpose(..., "wavelength")
    like = (spectra["flux"] if observed else spectra).isel(wavelength=0, drop=True)
    stretches = _stretches(spectra, like, redshift, rv)
    values, errors, too_broad = np.empty((3, len(names), like.size))
    for row, spectrum in enumerate(_each(spectra, stretches)):
        values[:, row], errors[:, row], too_broad[:, row] = _measure(spectrum, names, fwhm)
    if too_broad.any():
        warnings.warn(
            f"{too_broad.any(axis=0).sum():,} of {like.size:,} spectra have lines broader than "
            f"fwhm={fwhm:g} Å, so some of their indices are NaN. Give a larger fwhm.",
            stacklevel=2,
        )
    found = xr.Dataset(coords=like.coords, attrs={"fwhm": fwhm or "that of the spectra"})
    if "star_id" in spectra:
        found.coords["star_id"] = spectra["star_id"]
    for name, value, error in zip(names, values, errors, strict=True):
        unit = _UNITS.get(name, "Angstrom")
        found[name] = like.dims, value.reshape(like.shape), Variable(name, unit).attrs
        if observed:
            about = Variable(f"Random error of {name}", unit).attrs
            found[f"{name}_err"] = like.dims, error.reshape(like.shape), about
    return found


def _stretches(spectra: Spectra, like: Spectra, redshift: Any, rv: Any) -> Array:
    """(spectrum,): 1 + z."""
    if redshift is not None and rv is not None:
        raise StarloomError("Give redshift or rv, not both.")
    if redshift is None and rv is None:
        own = {k: v.broadcast_like(like) for k, v in like.coords.items() if k in ("redshift", "rv")}
        redshift, rv = own.get("redshift"), own.get("rv")
        if isinstance(spectra, xr.Dataset) and not spectra["at_rest"].all():
            warnings.warn("The spectra are taken to be at rest. Give rv or redshift.", stacklevel=3)
    z = numbers_of("redshift", 0 if redshift is None else redshift)
    z = z if rv is None else numbers_of("rv", rv) / LIGHT_SPEED
    shape = tuple(like.sizes.values())
    if z.shape not in ((), shape) or (z <= -1).any():
        raise StarloomError(f"The redshift must be above −1: one value, or in the shape {shape}.")
    return 1 + np.broadcast_to(z, shape).ravel()


def _each(spectra: Spectra, stretches: Array) -> Iterator[_Spectrum]:
    wavelength = spectra["wavelength"].values
    if isinstance(spectra, xr.Dataset):
        flux, ivar, sigma = (
            spectra[name].values.reshape(-1, len(wavelength))
            for name in ("flux", "ivar", "lsf_sigma")
        )
        variance = 1 / np.where(ivar > 0, ivar.astype(float), np.nan)
        flux = np.where(ivar > 0, flux, np.nan)
        power = Lattice.of(wavelength).sigma_of(1) / np.sqrt(sigma**2 + PIXEL_VARIANCE)
    else:
        flux = spectra.values.reshape(-1, len(wavelength))
        variance = np.broadcast_to(0.0, flux.shape)
        power = np.broadcast_to(wavelength / spectra["fwhm"].values, flux.shape)
    if is_in_air(spectra):
        wavelength = air_to_vacuum(wavelength)
    for row, stretch in enumerate(stretches):
        at = (wavelength / stretch > _USED[0]) & (wavelength / stretch < _USED[1])
        rest = vacuum_to_air(wavelength[at] / stretch)
        yield _Spectrum(rest, flux[row, at].astype(float), variance[row, at], rest / power[row, at])


def _measure(spectrum: _Spectrum, names: list[str], fwhm: float | None) -> Array:
    """(3, index): the values, their errors, and whether the lines are too broad for them."""
    found = np.repeat([[np.nan], [np.nan], [0]], len(names), axis=1)
    if len(spectrum.wavelength) < 2:
        return found
    edges = pixel_edges(spectrum.wavelength)
    good = np.isfinite(spectrum.flux) & (np.diff(edges) < _GAP * np.median(np.diff(edges)))
    sigma = shortfall(spectrum.fwhm, fwhm or 0) / FWHM_PER_SIGMA / np.diff(edges)
    sigma = np.interp(edges[1:], edges[1:][good], sigma[good]) if good.any() else 0 * sigma
    weight = smooth(good.astype(float), sigma)
    kept, weight = weight >= _LEAST_WEIGHT, weight.clip(_LEAST_WEIGHT)
    flux = smooth(np.where(good, spectrum.flux, 0), sigma) / weight
    gradients = np.zeros((len(names), len(flux)))
    for i, name in enumerate(names):
        bands = np.array(BANDS[name])
        shares = np.diff(edges.clip(bands[:, :1], bands[:, 1:])) / np.diff(bands)
        used = shares.any(axis=0)
        if (shares @ kept).min() < 1 - 1e-6:
            continue
        if fwhm and (spectrum.fwhm[used & good] > _WIDTH_SLACK * fwhm).any():
            found[2, i] = True
            continue
        own = spectrum.wavelength[used], flux[used], shares[:, used]
        with np.errstate(divide="ignore", invalid="ignore"):
            found[0, i], gradients[i, used] = _break(*own) if len(bands) == 2 else _lick(name, *own)
    if (variance := np.where(good, spectrum.variance, 0)).any():
        found[1] = np.sqrt(smooth(gradients / weight, sigma) ** 2 @ variance)
        found[1, np.isnan(found[0])] = np.nan
    return found


def _lick(name: str, wavelength: Array, flux: Array, shares: Array) -> tuple[float, Array]:
    """An index, and its derivative by each pixel's flux.

    ``shares`` is (band, pixel): each pixel's share of a band. The continuum is the straight line
    through the mean fluxes of the two outer bands.
    """
    (blue, _, red), width = np.mean(BANDS[name], axis=1), np.ptp(BANDS[name][1])
    sides = np.array([red - wavelength, wavelength - blue]) / (red - blue)
    continuum = (shares[::2] @ flux) @ sides
    if continuum[shares[1] > 0].min() <= 0:
        return np.nan, 0 * flux
    mean = shares[1] @ (flux / continuum)
    gradient = shares[1] / continuum - (sides @ (shares[1] * flux / continuum**2)) @ shares[::2]
    if name in _UNITS:
        return -np.log(mean) / LN_PER_MAG, -gradient / mean / LN_PER_MAG
    return width * (1 - mean), -width * gradient


def _break(wavelength: Array, flux: Array, shares: Array) -> tuple[float, Array]:
    """As ``_lick``, for Dn4000."""
    blue, red = shares * wavelength**2
    ratio = (red @ flux) / (blue @ flux)
    return ratio, (red - ratio * blue) / (blue @ flux)
