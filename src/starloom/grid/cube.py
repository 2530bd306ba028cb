"""The cube: every model at each line width, as a Dataset."""

import numpy as np
import xarray as xr

from starloom.grid.convolve import convolved
from starloom.grid.models import ModelGrid, Planes
from starloom.params.grid import Cube
from starloom.schema import LABELS, QUANTITIES, Array
from starloom.spectral.lattice import DEFAULT_LATTICE, Lattice

CHUNKS = {"sigma": 1, "model": 128}


def make_cube(models: ModelGrid, settings: Cube, lattice: Lattice = DEFAULT_LATTICE) -> xr.Dataset:
    """A dask-backed cube (Lazarz et al. 2022, §2.4).

    Parameters
    ----------
    models, settings
        The spectra, and the line widths to give them.
    lattice
        The cube's wavelengths; by default those of the default settings.

    Returns
    -------
    xarray.Dataset
        ``flux`` on (sigma, model, wavelength), in erg/s/cm²/Å; NaN where a model has no data.
    """
    import dask
    import dask.array

    planes = convolved(models, settings, lattice)
    rows = np.arange(len(models.labels))
    lazy = dask.delayed(lambda rows: planes.read(rows, slice(None)), name="convolve", pure=False)
    blocks = [
        dask.array.from_delayed(lazy(group), (settings.widths, len(group), lattice.size), "f4")
        for group in np.split(rows, rows[CHUNKS["model"] :: CHUNKS["model"]])
    ]
    flux_attrs = {"long_name": "Surface flux", "units": "erg / (s cm2 Angstrom)"}
    sigma_attrs = {"long_name": "Gaussian sigma before pixelisation", "units": "pixel"}
    return xr.Dataset(
        {"flux": (("sigma", "model", "wavelength"), dask.array.concatenate(blocks, 1), flux_attrs)},
        {
            "sigma": ("sigma", planes.sigma, sigma_attrs),
            "wavelength": ("wavelength", lattice.wavelength, {"units": "Angstrom"}),
            **{
                name: ("model", column, QUANTITIES[name].attrs)
                for name, column in zip(LABELS, models.labels.T, strict=True)
            },
            **({"file": ("model", np.array(models.files, object))} if models.files else {}),
        },
        {"models": models.name},
    )


def planes_of(cube: xr.Dataset) -> Planes:
    """A cube, stored or not, in the form that is factorised."""

    def read(rows: Array, planes: slice) -> Array:
        return np.asarray(cube["flux"][planes, rows].values)

    labels = np.column_stack([cube[name].values for name in LABELS])
    lattice = Lattice.of(cube["wavelength"].values)
    files = cube["file"].values.tolist() if "file" in cube.coords else ()
    return Planes(cube.attrs["models"], labels, lattice, cube["sigma"].values, read, files)
