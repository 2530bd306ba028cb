"""``starloom.composite``: the sum of populations over a history of star formation."""

import warnings

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from starloom.errors import StarloomError
from starloom.ssf.predictor import FarFromTrainingWarning
from starloom.ssf.quantities import numbers_of

ONE_SUN = "for one solar mass formed"
_ADDING = ("formed_mass", "surviving_mass", "remnant_mass", "luminosity")


def composite(populations: xr.DataArray, mass: ArrayLike | xr.DataArray) -> xr.DataArray:
    """The spectrum of a mixture of populations, in erg/s/Å.

    Parameters
    ----------
    populations : xarray.DataArray
        From ``starloom.population``.
    mass : array or xarray.DataArray
        The solar masses formed in each population, in the shape of their grid. A DataArray is
        matched by the names of its dimensions, and any that only one of the two has is kept.

    Returns
    -------
    xarray.DataArray
        With the masses, the luminosity, the magnitudes, the mass-to-light ratios and the
        ``empirical`` share of the whole mixture, named as for one population.

    Examples
    --------
    >>> import starloom
    >>> grid = starloom.population(age=[1, 10], mh=0)
    >>> starloom.composite(grid, [1e8, 1e10])["formed_mass"].item()
    10100000000.0
    """
    if ONE_SUN not in getattr(populations, "attrs", {}).get("normalisation", ""):
        raise StarloomError("composite needs what starloom.population returns, or a part of it.")
    mass = _checked(mass, populations)
    dims = [name for name in mass.dims if name in populations.dims]

    def total(values: xr.DataArray) -> xr.DataArray:
        return xr.dot(values.reset_coords(drop=True), mass, dim=dims)

    flux = total(populations).transpose(..., "wavelength")
    ones = xr.ones_like(populations.isel(wavelength=0, drop=True))
    sums = {name: total(ones * populations[name]) for name in _ADDING}
    for name in map(str, populations.coords):
        if name.startswith("mag_"):
            sums[name] = -2.5 * xr.apply_ufunc(np.log10, total(10 ** (-0.4 * populations[name])))
        elif name.startswith("mass_to_light_"):
            light = total(populations["surviving_mass"] / populations[name])
            sums[name] = sums["surviving_mass"] / light
    real = total(populations * populations["empirical"])
    sums["empirical"] = (real / flux).fillna(0).transpose(*flux.dims)
    coords = {k: own.variable for k, own in populations.coords.items() if not {*own.dims} & {*dims}}
    coords |= {k: xr.Variable(v.dims, v.values, _reworded(populations[k])) for k, v in sums.items()}
    found = flux.assign_coords(coords).assign_attrs(_reworded(populations)).rename("flux")
    warn_if_synthetic(found)
    return found


def _reworded(array: xr.DataArray) -> dict[str, str]:
    return {key: text.replace(ONE_SUN, "for the mass formed") for key, text in array.attrs.items()}


def _checked(mass: ArrayLike | xr.DataArray, populations: xr.DataArray) -> xr.DataArray:
    grid = {name: size for name, size in populations.sizes.items() if name != "wavelength"}
    if not isinstance(mass, xr.DataArray):
        values = numbers_of("mass", mass)
        if values.shape != tuple(grid.values()):
            raise StarloomError(f"mass has the shape {values.shape}, and the populations {grid}.")
        mass = xr.DataArray(values, dims=list(grid))
    try:
        mass = xr.align(mass, populations, join="exact")[0].reset_coords(drop=True)
    except ValueError as error:
        raise StarloomError(f"mass does not lie on the populations' grid: {error}") from error
    if grid and not grid.keys() & set(mass.dims):
        raise StarloomError(f"mass has none of the populations' dimensions, which are {grid}.")
    summed = mass.sum([name for name in mass.dims if name in grid])
    if not ((np.isfinite(mass) & (mass >= 0)).all() and (summed > 0).all()):
        raise StarloomError("Each mass must be finite and at least 0, and their sum above 0.")
    return mass


def warn_if_synthetic(populations: xr.DataArray) -> None:
    """Warn if under half of the light rests on real stars, at the wavelengths that those have."""
    real = (populations * populations["empirical"]).sum("wavelength")
    covered = (populations * populations["in_library"]).sum("wavelength")
    if (synthetic := real <= covered / 2).any():
        first = synthetic[synthetic.argmax(...)] if synthetic.ndim else synthetic
        labels = [f"{k}={first[k].item():g}" for k in ("age", "mh") if k in first.coords]
        where = f", first at {', '.join(labels)}" if labels else ""
        warnings.warn(
            f"The light of {synthetic.sum().item():,} of {synthetic.size:,} spectra rests mostly "
            f"on the model grid, and not on real stars. See the coordinate 'empirical'{where}.",
            FarFromTrainingWarning,
            stacklevel=3,
        )
