"""Every figure of docs/populations.md, as Markdown.

    python benchmarks/populations.py [SECTION ...] [--project FOLDER] [--samples FOLDER]

It measures the shipped SSF, or a built project's. The comparisons need the public sample files.
"""

import argparse
import resource
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import ppxf
from astropy.io import fits
from ppxf import ppxf_util, sps_util
from ppxf.ppxf import ppxf as fit_with_ppxf
from ssf_accuracy import mean_between, print_table
from threadpoolctl import threadpool_limits

import starloom
from starloom import composite, indices, load_ssf, population, write_templates
from starloom.isochrones.imf import MASS_RANGE, Census
from starloom.isochrones.sets import NAMES, Isochrones, named_isochrones
from starloom.spectral.lattice import LIGHT_SPEED, vacuum_to_air
from starloom.spectral.photometry import SOLAR_LUMINOSITY, magnitude

CHECKOUT = Path(__file__).resolve().parents[1]
AGES, METALLICITIES = (0.1, 0.5, 1, 5, 12), (-2.27, -1.49, -0.66, 0.06, 0.26)
HEADINGS = [f"{mh:+.2f}" for mh in METALLICITIES]
LICK = {"age": [2, 5, 12], "mh": [-0.66, -0.35, -0.25, 0.06, 0.15, 0.26], "alpha": [0, 0.4]}
"""Where the indices are compared."""
TEMPLATES = {
    "age": np.geomspace(0.5, 14, 25),
    "mh": np.r_[-2.5, -2.2, -1.9, np.arange(-1.6, 0.21, 0.2), 0.3, 0.4],
}
MILES_FWHM = 2.51
SPEED = 70
"""km/s, of pPXF's pixels."""


def revised_kroupa(mass):
    """Kroupa 2001, Eq. 6: the IMF that MILES's file names call kb."""
    return np.select([mass < 0.5, mass < 1], [0.5**-0.9 * mass**-1.8, mass**-2.7], mass**-2.3)


def reference(folder, family, age, feh):
    """Air wavelengths and erg/s/Å of a MILES ("M") or E-MILES ("E") population."""
    metal = f"{'m' if feh < 0 else 'p'}{abs(feh):.2f}"
    name = f"{family}kb1.30Z{metal}T{age:07.4f}_iTp0.00_baseFe.fits"
    flux, header = fits.getdata(folder / name, header=True)
    wavelength = header["CRVAL1"] + header["CDELT1"] * np.arange(len(flux))
    return wavelength, flux.astype(float) * SOLAR_LUMINOSITY


def compared(ours, theirs, last):
    """The rms of the ratio about its median in 25 Å bins, in %, and that median."""
    edges = np.arange(3900, last + 1, 25)
    ratio = mean_between(ours, edges) / mean_between(theirs, edges)
    return 100 * np.sqrt(np.mean((ratio / np.median(ratio) - 1) ** 2)), np.median(ratio)


def like_miles(ssf, **keywords):
    return partial(population, imf=revised_kroupa, air=True, ssf=ssf, **keywords)


def reference_indices(folder, age, mh):
    wavelength, flux = reference(folder, "M", age, mh)
    spectra = starloom.make_spectra(wavelength, flux, fwhm=MILES_FWHM, air=True, at_rest=True)
    return indices(spectra).isel(spectrum=0)


def published(folder):
    """The indices of Vazdekis et al. 2015, on (age, mh, alpha)."""
    return pd.read_csv(folder / "lick-indices-8.4A.csv", index_col=list(LICK)).to_xarray()


def against_miles(grid, folder, family="M", last=7300):
    """(2, age, mh): the rms and the median that ``compared`` gives."""
    found = [
        [
            compared(
                (own["wavelength"].values, own.values), reference(folder, family, age, mh), last
            )
            for own, mh in zip(row, grid["mh"].values, strict=True)
        ]
        for row, age in zip(grid, grid["age"].values, strict=True)
    ]
    return np.moveaxis(found, -1, 0)


def colours_less_emiles(grid, folder, age):
    """(mh, colour): U−B, B−V and V−I, at the two metallicities that there are."""
    less = [
        [
            float(grid.sel(age=age, mh=mh)[f"mag_{band}"])
            - magnitude(*reference(folder, "E", age, mh), band)
            for band in "UBVI"
        ]
        for mh in (-0.66, 0.06)
    ]
    return -np.diff(less)


def index_errors(make, folder):
    """Ours less theirs: Hβ in Å, and Mgb and ⟨Fe⟩ in %; then the same for every index, as it is."""
    theirs = published(folder).sel(LICK)
    ours = indices(make(**LICK), list(theirs))
    iron = (ours["Fe5270"] + ours["Fe5335"]) / (theirs["Fe5270"] + theirs["Fe5335"])
    errors = (
        ours["Hbeta"] - theirs["Hbeta"],
        100 * (ours["Mgb"] / theirs["Mgb"] - 1),
        100 * (iron - 1),
    )
    return errors, ours, theirs


def print_sets(ssf, folder):
    """Each set of isochrones on each scale of labels, for the choice of the defaults."""
    rows = []
    for name, scale in [*((name, "library") for name in NAMES), ("mist", "catalogue")]:
        make = like_miles(ssf, isochrones=name, label_scale=scale)
        held = [mh for mh in METALLICITIES if mh > named_isochrones(name).mh[0]]
        grid = make(AGES[2:], mh=held)
        rms, (hbeta, mgb, iron) = against_miles(grid, folder)[0], index_errors(make, folder)[0]
        colours = colours_less_emiles(grid, folder, 1)
        rows.append(
            [
                f"`{name}`, `{scale}`",
                *(" / ".join(f"{c:+.2f}" for c in colours[:, i]) for i in (1, 2)),
                f"{np.median(rms[1:]):.2f}",
                f"{float(abs(hbeta).mean()):.2f}",
                *(f"{float(abs(error).mean()):.1f}" for error in (mgb, iron)),
            ]
        )
    print_table(["Set, scale", "B−V", "V−I", "Old rms, %", "Hβ, Å", "Mgb, %", "⟨Fe⟩, %"], rows)


def print_miles(ssf, folder):
    grid = like_miles(ssf)(AGES, mh=METALLICITIES)
    rms, level = against_miles(grid, folder)
    rows = [
        [f"{age:g}", *(f"{a:.1f} ({b:.2f})" for a, b in zip(*row, strict=True))]
        for age, *row in zip(AGES, rms, level, strict=True)
    ]
    print_table(["Age, Gyr", *HEADINGS], rows)
    old = rms[-2:]
    print(
        f"At 5 and 12 Gyr the rms has the median {np.median(old):.2f}%, mean {old.mean():.2f}%.\n"
    )
    tio2 = indices(grid, "TiO2")["TiO2"]
    rows = [
        [
            age,
            *(
                f"{tio2.sel(age=age, mh=mh):.3f} / {reference_indices(folder, age, mh)['TiO2']:.3f}"
                for mh in METALLICITIES
            ),
        ]
        for age in AGES[-2:]
    ]
    print_table(["TiO₂ at age, Gyr", *HEADINGS], rows)
    rms = against_miles(grid.sel(age=[1, 12], mh=[-0.66, 0.06]), folder, "E", 10000)[0]
    rows = [
        [f"{age} Gyr, {mh:+.2f}", f"{own:.1f}", *(f"{colour:+.3f}" for colour in colours)]
        for age, row in zip((1, 12), rms, strict=True)
        for mh, own, colours in zip(
            (-0.66, 0.06), row, colours_less_emiles(grid, folder, age), strict=True
        )
    ]
    print_table(["Against E-MILES", "Rms, %", "U−B", "B−V", "V−I"], rows)


def print_indices(ssf, folder):
    errors, ours, theirs = index_errors(like_miles(ssf), folder)
    changes = [own.diff("alpha").mean() for own in (ours, theirs)]
    names = ["Hbeta", "HdeltaA", "Mgb", "Mg2", "Fe5270", "Fe5335", "C4668"]
    rows = [
        [title, *(f"{change[name]:+.3f}" for name in names)]
        for title, change in zip(("starloom", "Vazdekis et al."), changes, strict=True)
    ]
    print_table(["Change with α", *names], rows)
    rows = [
        [
            title,
            f"{own.mean():+.2f}",
            *(f"{size:.2f}" for size in (abs(own).mean(), abs(own).max())),
            f"{abs(own.sel(mh=slice(0, None))).max():.2f}",
        ]
        for title, own in zip(("Hβ, Å", "Mgb, %", "⟨Fe⟩, %"), errors, strict=True)
    ]
    print_table(["Ours less theirs", "Mean", "Mean size", "Largest", "Largest at [M/H] > 0"], rows)
    table = published(folder).sel(alpha=0)
    for mh in (0.06, 0.26):  # where the "base" spectra have about the table's [α/Fe]
        for age in (1, 5, 12):
            own, row = reference_indices(folder, age, mh), table.sel(age=age, mh=mh)
            less = ", ".join(f"{name} {own[name] - row[name]:+.3f}" for name in names)
            print(f"Their spectrum of {age} Gyr and {mh:+.2f}, less their table: {less}.")


def print_causes(ssf, folder):
    """From our indices to theirs at 12 Gyr, by way of an older release of BaSTI, like theirs."""
    names, rows = ["Hbeta", "C4668", "Mgb"], []
    for mh, file in ((0.06, "isoc_z0.0200.dat.gz"), (-1.26, "isoc_z0.0010.dat.gz")):
        read = starloom.read_isochrones(folder.parent / "isochrones/fsps/BaSTI" / file)
        older = Isochrones(file, tuple(replace(own, feh=mh) for own in read.members))
        steps = [{"label_scale": "catalogue"}, {}, {"isochrones": older}]
        found = [indices(like_miles(ssf, **step)(12, mh=mh, alpha=0), names) for step in steps]
        found.append(published(folder).sel(age=12, mh=mh, alpha=0))
        for name in names:
            values = [float(own[name]) for own in found]
            parts = (f"{part:+.2f}" for part in np.diff(values))
            rows.append([f"{name} at {mh:+.2f}", f"{values[0]:.2f}", *parts, f"{values[-1]:.2f}"])
    print_table(
        ["12 Gyr", "Catalogue's scale", "Label scale", "Isochrones", "Spectra", "Theirs"], rows
    )


def templates_of(grid):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "templates.npz")
        write_templates(grid, path)
        return sps_util.sps_lib(path, SPEED, norm_range=[5070, 5950], lam_range=[3750, 7300])


def ppxf_weights(library, wavelength, flux, masked=()):
    """(age, metallicity): the light's shares in an unregularised fit, at rest and in air."""
    used = (wavelength > 3900) & (wavelength < 7000)
    galaxy, ln_wavelength, _ = ppxf_util.log_rebin(wavelength[used], flux[used], SPEED)
    near = np.abs(np.exp(ln_wavelength)[:, None] - masked) < 12
    fit = fit_with_ppxf(
        library.templates.reshape(len(library.templates), -1),
        galaxy / np.median(galaxy),
        np.full(len(galaxy), 0.01),
        SPEED,
        [0, 100],
        degree=-1,
        mdegree=10,
        lam=np.exp(ln_wavelength),
        lam_temp=library.lam_temp,
        mask=~near.any(axis=1),
        quiet=True,
    )
    return fit.weights.reshape(library.age_grid.shape) / fit.weights.sum()


def means(library, weights):
    """The light-weighted age in Gyr, as a mean of its logarithm, and [M/H]."""
    log_age, metal = library.mean_age_metal(weights, quiet=True)
    return 10 ** (log_age - 9), metal


def as_a_galaxy(wavelength, flux):
    """Of 100 km/s, so that its lines are broader than the templates'."""
    return wavelength, ppxf_util.varsmooth(wavelength, flux, wavelength * 100 / LIGHT_SPEED)


def print_ppxf(ssf, folder):
    library, rows, recovered = templates_of(like_miles(ssf)(**TEMPLATES)), [], 0
    for age in AGES[-2:]:
        rows.append([age])
        for mh in METALLICITIES:
            galaxy = as_a_galaxy(*reference(folder, "M", age, mh))
            found, metal = means(library, ppxf_weights(library, *galaxy))
            recovered += abs(found / age - 1) <= 0.25 and abs(metal - mh) <= 0.15
            rows[-1].append(f"{found:.1f} Gyr, {metal:+.2f}")
    print_table(["pPXF at age, Gyr", *HEADINGS], rows)
    print(f"{recovered} of 10 are within 25% and 0.15 dex.\n")

    ours = composite(like_miles(ssf)([1, 12], mh=0.06, sigma=100), [0.05, 0.95])
    (wavelength, young), (_, old) = (reference(folder, "M", age, 0.06) for age in (1, 12))
    band = (wavelength > 5070) & (wavelength < 5950)
    share = 1 / (1 + 0.95 * old[band].mean() / (0.05 * young[band].mean()))
    print(f"5% of the mass at 1 Gyr, and the rest at 12, give {share:.0%} of MILES's light young.")
    mixtures = {
        "ours": (ours["wavelength"].values, ours.values),
        "MILES's": as_a_galaxy(wavelength, 0.05 * young + 0.95 * old),
    }
    for title, galaxy in mixtures.items():
        weights, is_young = ppxf_weights(library, *galaxy), library.age_grid < 3.5
        ages = " and ".join(
            f"{means(library, weights * own)[0]:.1f}" for own in (is_young, ~is_young)
        )
        print(f"pPXF finds {ages} Gyr in {title}, with {weights[is_young].sum():.0%} young.")


def print_galaxy(ssf, folder):
    """NGC 3522, with our templates, and with both sides' on the 25 nodes of the samples."""
    with fits.open(Path(ppxf.__file__).parent / "spectra/NGC3522_SDSS_DR18.fits") as file:
        table, redshift = file["COADD"].data, file["SPECOBJ"].data["z"].item()
        wavelength = vacuum_to_air(10 ** table["loglam"].astype(float) / (1 + redshift))
        flux = table["flux"].astype(float)
    emission = (4861, 4959, 5007, 6300, 6548, 6563, 6583, 6716, 6731)
    make, pixels = like_miles(ssf), reference(folder, "M", 12, 0.06)[0][200:-50]
    nodes = {"age": AGES, "mh": METALLICITIES, "wavelength": pixels}
    theirs = [[reference(folder, "M", age, mh)[1][200:-50] for mh in METALLICITIES] for age in AGES]
    grids = {
        "starloom": make(**TEMPLATES),
        "starloom, from [M/H] = −0.8 up": make(TEMPLATES["age"], mh=TEMPLATES["mh"][7:]),
        "MILES, on 25 nodes": make(**nodes).copy(data=theirs),
        "starloom, on those nodes": make(**nodes),
        "The same, with `basti`": make(**nodes, isochrones="basti"),
        "The same, with the catalogue's scale too": make(
            **nodes, isochrones="basti", label_scale="catalogue"
        ),
    }
    rows = []
    for title, library in ((title, templates_of(grid)) for title, grid in grids.items()):
        weights = ppxf_weights(library, wavelength, flux, emission)
        poor = weights[library.metal_grid < -1].sum()
        rows.append([title, "{:.1f} Gyr, {:+.2f}".format(*means(library, weights)), f"{poor:.0%}"])
    print_table(["NGC 3522, with the templates of", "Age, [M/H]", "Light below −1"], rows)


def print_real_light(ssf, folder):
    ages, metals = (0.003, 0.03, 0.1, 0.3, 1, 3, 10, 14), (-2.3, -1.5, -0.7, 0, 0.3)
    grid = population(ages, metals, ssf=ssf)
    wavelength = grid["wavelength"].values
    real, total = (magnitude(wavelength, f.values, "V") for f in (grid * grid["empirical"], grid))
    shares = 100 * 10 ** (-0.4 * (real - total))
    rows = [
        [age, *(f"{share:.0f}" for share in row)] for age, row in zip(ages, shares, strict=True)
    ]
    print_table(["Real V light, %, at age, Gyr", *(f"{feh:+.1f}" for feh in metals)], rows)


def print_plain_sum(ssf, folder):
    """The mesh's error: against a spectrum for each of an isochrone's points."""
    census, worst = Census.of("kroupa", MASS_RANGE), 0
    for age, feh in ((0.01, -2), (1, -0.5), (10, 0.25)):
        ((isochrone, _),) = named_isochrones("mist").around(age, feh)
        luminosity = census.stars_at(isochrone.initial_mass) * 10**isochrone.log_luminosity
        stars = np.c_[10**isochrone.log_teff, isochrone.logg, np.full(len(luminosity), feh)]
        stars = ssf.model.from_library_scale(stars)
        plain = luminosity @ ssf.model.shares(stars)
        ratio = population(age, feh, ssf=ssf).values / (SOLAR_LUMINOSITY * plain)
        worst = max(worst, np.abs(ratio - 1).max())
    print(f"The mesh differs from a plain sum by at most {worst:.2%} in any pixel.\n")


def print_speed(ssf, folder):
    start = time.process_time()
    grid = population(np.geomspace(0.001, 14, 50), np.linspace(-2.3, 0.4, 10), ssf=ssf)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"50 ages from 1 Myr to 14 Gyr by 10 metallicities, with reading the isochrones: "
        f"{time.process_time() - start:.1f} s of one core, and {peak:.2f} GB. "
        f"{int((grid > 0).all('wavelength').sum())} have a whole spectrum.\n"
    )


SECTIONS = {
    section.__name__.removeprefix("print_"): section
    for section in (
        *(print_speed, print_plain_sum, print_real_light),
        *(print_sets, print_miles, print_indices, print_causes, print_ppxf, print_galaxy),
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"Any of {', '.join(SECTIONS)}.")
    parser.add_argument("--project", type=Path)
    parser.add_argument("--samples", type=Path, default=CHECKOUT.parent / "shared" / "samples")
    args = parser.parse_args()
    if not (folder := args.samples / "populations").is_dir():
        sys.exit(f"The comparisons need the sample files in {folder}.")
    threadpool_limits(1)
    warnings.filterwarnings("ignore", ".*(rests mostly on the model grid|PARSEC.*cut short)")
    ssf = load_ssf(repo=args.project, shipped=args.project is None)
    for name in args.sections or SECTIONS:
        SECTIONS[name](ssf, folder)


if __name__ == "__main__":
    main()
