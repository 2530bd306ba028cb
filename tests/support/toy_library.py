"""A toy sky with a closed form: black bodies with three lines, as a grid and as a library."""

import json
import shutil
from itertools import product

import numpy as np
import xarray as xr
from support.mastar import MASTAR

from starloom.grid.cube import planes_of
from starloom.grid.models import ModelGrid
from starloom.params.grid import BasisSettings, Cube
from starloom.pipeline import ssf as stage
from starloom.pipeline.grid import write_basis, write_cube
from starloom.project import Project
from starloom.schema.spectra import PER_SPECTRUM
from starloom.ssf.models import PRODUCTS
from starloom.store.verified import open_store, write_store

PIXELS = MASTAR.within((3600, 7400))
BOTH = ("survey", "calibrators")
METAL_LINE, ALPHA_LINE = 4500, 5175


def surface_flux(teff, logg, feh, wavelength=MASTAR.wavelength, alpha=None):
    """π B_λ in erg/s/cm²/Å, times two lines that follow [Fe/H] and one that follows log g.

    A fourth line is there only if [α/Fe] differs from that of most stars.
    """
    usual = 0.4 * np.clip(-np.asarray(feh), 0, 1)
    excess = 0 if alpha is None else alpha - usual
    teff, logg, feh = (np.asarray(label, float)[..., None] for label in (teff, logg, feh))
    planck = 3.741772e27 / wavelength**5 / np.expm1(1.438777e8 / (wavelength * teff))
    metal, gravity, red = (np.exp(-0.5 * ((wavelength - at) / 4) ** 2) for at in (4500, 5400, 6200))
    planck = planck * np.exp(
        -np.multiply.outer(excess, np.exp(-0.5 * ((wavelength - ALPHA_LINE) / 4) ** 2))
    )
    return planck * np.exp(-(0.6 + 0.2 * feh) * (metal + red) - (0.1 + 0.05 * logg) * gravity)


def write_toy_basis(folder, lattice=MASTAR):
    teff = np.geomspace(3500, 30000, 12)
    labels = np.array(list(product(teff, (0, 5), (-2.5, -1, 0, 0.5), (0, 0.5))))
    fine = np.geomspace(0.97 * lattice.wavelength[0], 1.03 * lattice.wavelength[-1], 12000)
    grid = ModelGrid(
        "toy", labels, np.inf, lambda i: (fine, surface_flux(*labels[i, :3], fine, labels[i, 3]))
    )
    write_cube(grid, Cube(widths=2), folder / "grid.zarr", lattice)
    planes = planes_of(open_store(folder / "grid.zarr", "grid"))
    write_basis(planes, BasisSettings(tolerance=1e-4), folder / "basis.zarr")
    return folder / "basis.zarr"


def random_labels(count, teff, logg, feh, seed=0):
    uniform = np.random.default_rng(seed).uniform
    return 1 / uniform(1 / teff[1], 1 / teff[0], count), uniform(*logg, count), uniform(*feh, count)


def library(teff, logg, feh, noise=0.01, prefix="star", lattice=MASTAR):
    """Spectra at rest, dereddened and labelled."""
    count, rng = len(teff), np.random.default_rng(1)
    flux = surface_flux(teff, logg, feh, lattice.wavelength)
    flux *= (1 + noise * rng.normal(size=flux.shape)) / flux.mean(axis=1, keepdims=True)
    names = np.array([f"{prefix}-{i}" for i in range(count)], object)
    facts = {name: np.full(count, v.missing, v.dtype) for name, v in PER_SPECTRUM.items()} | {
        "spectrum_id": names,
        "star_id": names.copy(),
        "at_rest": np.ones(count, bool),
        "dereddened": np.ones(count, bool),
        "known_teff": teff.copy(),
        "known_logg": logg.copy(),
        "known_feh": feh.copy(),
        "known_abs_g": 1.4 - 6 * np.log10(teff / 9000) + 2.5 * (logg - 4.2),
    }
    pixels = {
        "flux": flux,
        "ivar": np.broadcast_to(PIXELS if lattice == MASTAR else 1, flux.shape),
        "lsf_sigma": np.ones(flux.shape),
    }
    return xr.Dataset(
        {name: ("spectrum", values) for name, values in facts.items()}
        | {name: (("spectrum", "wavelength"), v.astype("f4")) for name, v in pixels.items()},
        {"wavelength": lattice.wavelength},
    )


def catalogue_of(spectra):
    """A perfect fit of a labelled library."""
    ones = xr.ones_like(spectra["known_teff"])
    return spectra[["spectrum_id", "star_id"]].assign(
        {name: spectra[f"known_{name}"].copy() for name in ("teff", "logg", "feh")}
        | {"alpha": 0 * ones, "av": 0 * ones, "rv": np.nan * ones, "snr": 100 * ones}
        | dict.fromkeys(("valid", "feh_valid", "av_valid"), ones > 0)
    )


def build(root, basis, spectra, names, catalogue=None, calibrators=None, publish=BOTH, **settings):
    """A project with these products, and the named SSF models trained."""
    project = Project(root)
    shutil.copytree(basis, project.product("basis.zarr"))
    (root / "params.yaml").write_text(
        json.dumps(
            {
                "ssf": {
                    "regressor": "gp",
                    "measured_m_dwarfs": False,
                    "whole": {"fit_correction": False},
                }
                | settings,
                "calibrators": {"libraries": ["folder"]},
                "release": {"publish": publish},
            }
        )
    )
    write_store(spectra, project.product("survey.zarr"), "spectra")
    if calibrators is None:
        shutil.copytree(project.product("survey.zarr"), project.product("calibrators.zarr"))
    else:
        write_store(calibrators, project.product("calibrators.zarr"), "spectra")
    fits = catalogue_of(spectra) if catalogue is None else catalogue
    write_store(fits, project.product("catalogue.zarr"), "catalogue")
    for name in names:
        stage.run(project, name)
    return project


def build_sky(root, basis):
    """All four models, from a main sequence and a giant branch; no warm giants."""
    groups = [
        random_labels(60, (3700, 9500), (3.8, 5), (-1.5, 0.5)),
        random_labels(45, (3500, 5200), (0.3, 2.5), (-1.5, 0.5), seed=1),
        random_labels(20, (3250, 4100), (4.6, 5), (-1, 0.1), seed=2),
        random_labels(35, (8700, 25000), (3.2, 4.2), (-0.1, 0.1), seed=3),
    ]
    return build(root, basis, library(*np.hstack(groups)), PRODUCTS)


def metrics_of(project, name):
    return json.loads(project.metrics(f"ssf-{name}").read_text())
