"""The figures of docs/stars.md: spectral types and variable velocities.

python benchmarks/stars.py ../shared/samples    # after `make`, which reads MILES
"""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import starloom
from starloom.catalogue.stars import combine_visits
from starloom.project import Project
from starloom.schema.catalogue import FLAG_BITS
from starloom.spectral.lattice import LIGHT_SPEED
from starloom.store.verified import open_store

CLASSES = ["I", "II", "III", "IV", "V"]
VISITS, SNR, AMPLITUDE = 4, 30, 30.0


def types(samples):
    """ELODIE's stars, none of which is a calibrator, against their catalogued types."""
    file = np.load(samples / "elodie" / "elodie.npz")
    stated = {"resolving_power": 42_000, "air": True, "flux_calibration": "normalised"}
    found = starloom.fit(
        starloom.make_spectra(file["wavelength"], file["flux"].astype(float), **stated)
    )
    known = pd.read_csv(samples / "elodie" / "labels.csv").set_index("star")["type"]
    subclasses, classes = [], []
    for star, ours in zip(file["star"], found["spectral_type"].values, strict=True):
        theirs = str(known.get(star, ""))
        if ours and (match := re.match(r"([OBAFGKM])(\d)(?:\.\d)?(IV|V|I{1,3})?", theirs)):
            letters = "OBAFGKM".index(ours[0]) - "OBAFGKM".index(match[1])
            subclasses.append(10 * letters + int(ours[1]) - int(match[2]))
            classes += [CLASSES.index(ours[2:]) - CLASSES.index(match[3])] if match[3] else []
    subclasses, classes = np.abs(subclasses), np.abs(classes)
    print(
        f"Types of {len(subclasses)} stars: {np.mean(subclasses <= 2):.0%} within 2 subclasses, "
        f"{np.mean(subclasses <= 5):.0%} within 5. Classes of {len(classes)}: "
        f"{np.mean(classes == 0):.0%} equal, {np.mean(classes <= 1):.0%} within 1"
    )


def variable_share(catalogue):
    stars = combine_visits(catalogue)
    flags = stars["flags"].values[stars["valid_visits"].values > 1]
    shares = (np.mean(flags & FLAG_BITS[name] != 0) for name in ("rv_variable", "visits_disagree"))
    return "{} stars, {:.1%} rv_variable, {:.1%} visits_disagree".format(len(flags), *shares)


def velocities(miles, samples):
    """Noisy visits of every fifth MILES star, at rest or at random phases of a circular orbit."""
    random, stars = np.random.default_rng(0), miles.isel(spectrum=slice(0, None, 5)).load()
    good = (stars["ivar"] > 0).mean("spectrum").values > 0.9
    flux = np.repeat(stars["flux"].values[:, good], VISITS, axis=0)
    error = np.nanmedian(flux, axis=1, keepdims=True) / SNR + 0 * flux
    for name, amplitude in (("Constant", 0), ("Orbits", AMPLITUDE)):
        speed = np.repeat(random.normal(0, 40, len(flux) // VISITS), VISITS)
        speed += amplitude * np.sin(random.uniform(0, 2 * np.pi, len(flux)))
        wavelength = np.outer(1 + speed / LIGHT_SPEED, stars["wavelength"].values[good])
        stated = {"fwhm": 2.51, "air": False, "frame": "barycentric"}
        spectra = starloom.make_spectra(wavelength, random.normal(flux, error), error**-2, **stated)
        ids = {name: stars[name].values.repeat(VISITS) for name in ("star_id", "library")}
        spectra = spectra.assign({name: xr.Variable("spectrum", v) for name, v in ids.items()})
        print(f"{name}: {variable_share(starloom.fit(spectra, mcmc=False, jobs=1))}")
    repeats = starloom.fit(starloom.read_spectra(samples / "lamost-repeats"))
    print(f"LAMOST's repeat visits: {variable_share(repeats)}")
    binary = starloom.fit(
        starloom.read_spectra(samples / "instruments" / "lamost-mrs", native=True)
    )
    flagged = combine_visits(binary)["flags"].values & FLAG_BITS["rv_variable"] != 0
    print(f"KIC 8098300 is rv_variable: {flagged.item()}")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    survey = open_store(Project(Path(__file__).parents[1]).product("survey.zarr"), "spectra")
    types(folder)
    velocities(survey, folder)
