"""``starloom.write_templates``: populations as templates for pPXF (Cappellari 2023)."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from starloom.errors import StarloomError
from starloom.spectral.photometry import SOLAR_LUMINOSITY
from starloom.ssf.sampling import is_in_air
from starloom.store.atomic import replacing

TEMPLATE_SUFFIX = ".npz"


def write_templates(populations: xr.DataArray, path: str | Path, overwrite: bool = False) -> None:
    """Write a grid of populations in the layout that pPXF's ``sps_util.sps_lib`` loads.

    Parameters
    ----------
    populations : xarray.DataArray
        From ``starloom.population``. Several values of [α/Fe] need the axis ``mh``.
    path : str or Path
        It ends in ``.npz``. The file has ``templates`` (pixel, age, metallicity) in L☉/Å for one
        solar mass formed, ``lam`` and ``fwhm`` in Å, ``ages`` in Gyr, ``metals`` ([M/H]), and
        ``masses`` (age, metallicity). It also has the populations' attributes, and ``medium``.
        Several ``alphas`` are one more axis, which ``ppxf`` takes and ``sps_lib`` does not.
    overwrite : bool
        Replace an existing file.

    Examples
    --------
    >>> import numpy as np
    >>> import starloom
    >>> grid = starloom.population(age=[1, 10], feh=[-1, -0.5, 0], air=True)
    >>> starloom.write_templates(grid, "templates.npz")
    >>> with np.load("templates.npz") as file:
    ...     file["templates"].shape[1:]
    (2, 3)
    """
    metal = "feh" if "feh" in populations.dims else "mh"
    if populations.sizes.get("alpha") == 1:
        populations = populations.squeeze("alpha")
    axes = ["age", metal, *["alpha"] * ("alpha" in populations.dims and metal == "mh")]
    if not set(populations.dims) <= {*axes, "wavelength"} or "age" not in populations.coords:
        raise StarloomError(
            "pPXF's templates lie on a grid of age and feh, or of age, mh and alpha. These have "
            f"the dimensions {', '.join(map(str, populations.dims))}."
        )
    grid = populations.expand_dims([name for name in axes if name not in populations.dims])
    grid = grid.sortby(axes).transpose("wavelength", *axes).dropna("wavelength")
    masses = grid["surviving_mass"].variable.set_dims({name: grid.sizes[name] for name in axes})
    about: dict[str, Any] = {**grid.attrs, "units": "solLum / Angstrom"}
    about["normalisation"] = "one solar mass formed"
    if "alpha" in grid.coords:
        about["alphas"] = np.atleast_1d(grid["alpha"])
    with replacing(Path(path), overwrite, [TEMPLATE_SUFFIX]) as draft, draft.open("wb") as file:
        np.savez(
            file,
            templates=grid.values / SOLAR_LUMINOSITY,
            lam=grid["wavelength"].values,
            fwhm=grid["fwhm"].values,
            ages=grid["age"].values,
            metals=grid["mh"].values,
            masses=masses.values,
            medium="air" if is_in_air(grid) else "vacuum",
            **about,
        )
