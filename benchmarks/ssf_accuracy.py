"""Every figure of docs/ssf.md, as Markdown. Needs the products of `make`.

    python benchmarks/ssf_accuracy.py [--project FOLDER] [--samples FOLDER]

With the public sample files, it also trains on two other libraries, in a copy of the project.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from astropy.io import fits
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

import starloom
from starloom.gp import squared_distances
from starloom.params.ssf import Comparison
from starloom.project import Project
from starloom.spectral.continuum import running_mean
from starloom.spectral.lattice import air_to_vacuum, vacuum_to_air
from starloom.spectral.lsf import shortfall, smooth
from starloom.spectral.photometry import magnitude
from starloom.spectral.resample import pixel_edges
from starloom.ssf.models import LABELS_OF, WHOLE
from starloom.ssf.training.builder import SsfBuilder
from starloom.ssf.training.ratios import between, flux_ratios
from starloom.ssf.training.regression import filled_flux, folds_of
from starloom.ssf.training.selection import describe, select
from starloom.ssf.training.stars import prepare
from starloom.store.rows import frame_of
from starloom.store.verified import open_store
from starloom.tables.matching import MATCHED_BY, survey_stars
from starloom.validation.ssf_colours import b_minus_v

CHECKOUT = Path(__file__).resolve().parents[1]
DWARFS = {
    "B5": (15700, 4.05, -1.34, -0.581, -0.156, -0.165),
    "A0": (9700, 4.1, -0.21, -0.005, 0.0, 0.004),
    "F5": (6550, 4.2, -0.02, -0.029, 0.44, 0.506),
    "G2": (5770, 4.43, -0.085, 0.133, 0.65, 0.713),
    "K0": (5290, 4.55, -0.195, 0.436, 0.816, 0.853),
    "K5": (4440, 4.6, -0.63, 1.081, 1.15, 1.272),
    "K7": (4090, 4.65, -0.93, 1.222, 1.34, 1.519),
    "M0": (3850, 4.67, -1.15, 1.204, 1.42, 1.766),
    "M1": (3660, 4.75, -1.42, 1.172, 1.485, 2.005),
    "M2": (3560, 4.79, -1.62, 1.17, 1.505, 2.173),
    "M3": (3430, 4.88, -1.93, 1.181, 1.53, 2.42),
    "M4": (3210, 4.94, -2.51, 1.222, 1.65, 2.831),
    "M5": (3060, 5.04, -3.11, 1.24, 1.83, 3.278),
}
"""Teff, log g, BC_V, U−B, B−V and V−I, from Mamajek's update of Pecaut & Mamajek 2013."""
SOLAR_BOLOMETRIC = 4.74
INDO_US_PIXELS, INDO_US_FWHM = np.arange(3880, 7020, 1.0), 3.0
"""Å, in air."""
LIBRARIES = {"dM": ("boss-m-dwarfs", {"resolving_power": 2000}), "N": ("lamost-repeats", {})}


def print_table(headings, rows):
    lines = [headings, ["---", *["--:"] * (len(headings) - 1)], *rows]
    print("".join(f"| {' | '.join(map(str, line))} |\n" for line in lines), flush=True)


def metrics_of(project, name):
    return json.loads(project.metrics(f"ssf-{name}").read_text(encoding="utf-8"))


def spread(figures):
    return "–" if "not_run" in figures else "{df_15_50:.1f} / {df_50_85:.1f}".format(**figures)


def nearest_star(project, name):
    """The baseline, on the model's own folds: a copy of the star with the nearest labels."""
    builder = SsfBuilder(project, name)
    stars = builder.training_set()
    inside = np.flatnonzero(stars.inside)
    flux = np.empty_like(stars.flux[inside])
    for _, test in folds_of(len(inside), builder.settings.folds):
        rest = stars[np.delete(np.arange(len(stars)), inside[test])]
        nearest = squared_distances(stars.judged_points[inside[test]], rest.points).argmin(axis=1)
        flux[test] = filled_flux(rest.points, rest.flux, rest.good)[nearest]
    return builder.score(stars, flux).figures


def with_catalogue_labels(project, name):
    """An easier test of the GP: the labels and A_V come from the test spectrum itself."""
    builder = SsfBuilder(project, name)
    changes = {"labels": "catalogue", "min_dwarf_av_teff": 0}
    survey = builder.survey.assign(dereddened=False, known_av=np.nan)
    builder.rules = builder.rules.model_copy(update=changes)
    training = builder.training_set(survey)
    if training is None:
        return {"not_run": "too few stars in the range have valid catalogue labels"}
    held_out = builder.held_out(training, "gp")
    return builder.score(training, held_out.flux).figures


def with_the_svr(project, name):
    builder = SsfBuilder(project, name)
    training = builder.training_set()
    return builder.score(training, builder.held_out(training, "svr").flux).figures


def with_free_reddening(project, name):
    """What is left if each held-out star may have its own A_V."""
    builder = SsfBuilder(project, name)
    training = builder.training_set()
    flux = builder.held_out(training, "gp").flux
    curve = builder.basis.extinction[training.pixels]
    ratio = np.log(training[training.inside].flux.clip(1e-4) / flux)
    used = between(training.wavelength, builder.settings.comparison.wavelengths)
    slopes = np.polyfit(curve[used], ratio[:, used].T, 1)[0]
    return builder.score(training, flux * np.exp(np.outer(slopes, curve))).figures


def print_held_out(project, svr):
    models = [metrics_of(project, name) | {"name": name} for name in LABELS_OF]
    rows = {
        "Stars tested": lambda m: m["stars"],
        "Stars borrowed": lambda m: m["borrowed_stars"],
        "**ΔF15-50 / ΔF50-85**": lambda m: f"**{spread(m)}**",
        "Bias": lambda m: f"{m['bias']:+.1f}",
        "Pixels within 1 σ": lambda m: f"{m['within_1_sigma']:.0f}",
        "The paper's SVR": lambda m: spread(with_the_svr(project, m["name"])),
        "Copy of the nearest star": lambda m: spread(nearest_star(project, m["name"])),
        "The paper's own figure": lambda m: spread(m["paper"]),
        "With each star's A_V free": lambda m: spread(with_free_reddening(project, m["name"])),
        "With the catalogue's labels and A_V": lambda m: spread(
            with_catalogue_labels(project, m["name"])
        ),
    }
    if not svr:
        del rows["The paper's SVR"]
    print_table(["", *LABELS_OF], [[title, *map(cell, models)] for title, cell in rows.items()])


def print_photometry(project):
    print("B−V of {stars} stars: offset {offset:+.3f}, {rms:.3f} rms.".format(**b_minus_v(project)))
    ssf = starloom.load_ssf(repo=project.root)
    sun = ssf.magnitudes("V", teff=5772, logg=4.44, feh=0, luminosity=1).item()
    print(f"The Sun: M_V = {sun:.2f}.\n")
    teff, logg, correction, *colours = np.transpose(list(DWARFS.values()))
    u, b, v, i = ssf.magnitudes(list("UBVI"), teff=teff, logg=logg, feh=0, luminosity=1).values.T
    errors = [v - SOLAR_BOLOMETRIC + correction, *np.subtract([u - b, b - v, v - i], colours)]
    rows = [
        [title, *(f"{error:+.2f}" for error in row)]
        for title, row in zip(("M_V", "U−B", "B−V", "V−I"), errors, strict=True)
    ]
    print_table(["Dwarf", *DWARFS], [["Teff, K", *teff.astype(int)], *rows])


def print_whole(project):
    metrics = metrics_of(project, WHOLE)
    parts = {"All stars": metrics} | {
        f"In the range of {n}": metrics[f"range_of_{n}"] for n in LABELS_OF
    }
    parts["All stars, by the grid alone"] = metrics["grid_alone"]
    rows = [[title, m["stars"], spread(m), f"{m['mean_error']:.1f}"] for title, m in parts.items()]
    print_table(["Whole model", "Stars", "ΔF15-50 / ΔF50-85", "Mean error"], rows)
    print(f"{metrics['within_1_sigma']:.0f}% of the held-out pixels lie within 1 σ.\n")


def print_round_trip(project):
    """The Sun's predicted spectrum, through the command's file and the project's own fit."""
    with tempfile.TemporaryDirectory() as scratch:
        path, ssf = Path(scratch, "sun.fits"), ["--repo", str(project.root)]
        sun = ["--teff=5772", "--logg=4.44", "--feh=0", f"-o{path}", *ssf]
        subprocess.run(
            [sys.executable, "-m", "starloom", "predict", *sun], check=True, capture_output=True
        )
        row = starloom.fit(starloom.read_spectra(path), project=project.root).isel(spectrum=0)
    print(
        "The predicted Sun fits back as {:.0f} K, {:.2f} and {:+.2f}.\n".format(
            *(float(row[k]) for k in LABELS_OF["N"])
        )
    )


def print_calspec(project, folder):
    """Observed over predicted, in bins of 100 Å, scaled to agree over 5000–7000 Å."""
    ssf, edges = starloom.load_ssf(repo=project.root), np.arange(3700, 10301, 100.0)
    centres, ratios, sigmas, colours = edges[1:] - 50, [], [], []
    for star in pd.read_csv(folder / "labels.csv").dropna().itertuples():
        labels = {"teff": star.teff, "logg": star.logg, "feh": star.feh, "av": 3.1 * star.ebv}
        table = fits.getdata(folder / star.file, 1)
        observed = table["WAVELENGTH"].astype(float), table["FLUX"].astype(float)
        flux = ssf.predict(**labels, wavelength=centres).values
        ratio = mean_between(observed, edges) / flux
        ratios.append(ratio / np.median(ratio[(centres > 5000) & (centres < 7000)]) - 1)
        sigmas.append(ssf.uncertainty(**labels, wavelength=centres).values / flux)
        own = magnitude(*observed, "U") - magnitude(*observed, "V")
        colours.append(float(ssf.magnitudes(["V", "U"], **labels)[1]) - own)
    rows = []
    for title, used in (("3700–7300 Å", centres < 7300), ("7500–10,300 Å", centres > 7500)):
        own, sigma = np.array(ratios)[:, used], np.array(sigmas)[:, used]
        rms = 100 * np.sqrt(np.mean(own**2, axis=1))
        rows.append(
            [
                title,
                f"{np.median(rms):.1f}",
                f"{rms.max():.1f}",
                f"{100 * np.mean(np.abs(own) < sigma):.0f}",
            ]
        )
    print_table([f"{len(ratios)} CALSPEC stars", "Median rms, %", "Worst", "Within 1 σ, %"], rows)
    print(
        f"Their U−V is off by {np.median(colours):+.2f} in the median, "
        f"and {np.abs(colours).max():.2f} at worst.\n"
    )


def print_irtf(project, folder):
    """Lines alone, past the library's red end: both spectra at R ≈ 1000, less a running mean."""
    ssf, grid = starloom.load_ssf(repo=project.root), np.geomspace(8200, 10300, 700)
    stars, rms = pd.read_csv(folder / "labels.csv").dropna(subset=list(LABELS_OF["N"])), []
    for star in stars.itertuples():
        microns, flux, _ = fits.getdata(folder / star.file).astype(float)
        observed = 1e4 * microns[np.isfinite(flux)], flux[np.isfinite(flux)]
        labels = {name: getattr(star, name) for name in LABELS_OF["N"]}
        predicted = ssf.predict(**labels, wavelength=grid, resolving_power=2000).values
        ratio = gaussian_filter1d(
            np.log(mean_between(observed, pixel_edges(grid)) / predicted), 1.1
        )
        rms.append(100 * np.std(ratio - uniform_filter1d(ratio, 60)))
    print(
        f"The lines of {len(rms)} IRTF stars, over 8200–10,300 Å, are off by {np.median(rms):.2f}% "
        f"rms in the median, and {max(rms):.2f}% at worst.\n"
    )


def indo_us(folder, in_miles=False):
    """The labels of the stars outside MILES, or in it, and their flux on ``INDO_US_PIXELS``."""
    labels = pd.read_csv(folder / "labels.csv")
    rows = labels["miles_id"].notna() == in_miles
    with np.load(folder / "spectra.npz") as file:
        wavelength, flux = file["wavelength"], file["flux"].astype(float)[rows]
    sigma = np.sqrt(INDO_US_FWHM**2 - 1.36**2) / np.sqrt(8 * np.log(2)) / np.diff(wavelength).mean()
    edges, flux = pixel_edges(INDO_US_PIXELS), gaussian_filter1d(flux, sigma)
    gaps = np.array([mean_between((wavelength, np.isnan(own)), edges) for own in flux]) > 1e-6
    means = np.array([mean_between((wavelength, np.nan_to_num(own)), edges) for own in flux])
    return labels[rows], np.where(gaps, np.nan, means)


def on_indo_us(title, predicted, observed):
    """A row of the paper's figures, of the whole spectra and of the lines alone."""
    rows = np.isfinite(predicted).all(axis=1)
    good = np.isfinite(observed[rows])
    spectra = predicted[rows], np.nan_to_num(observed[rows])
    lines = [own / running_mean(own, good, 200) for own in spectra]
    vacuum = air_to_vacuum(INDO_US_PIXELS)
    whole, lines = (
        flux_ratios(vacuum, *own, good, Comparison()).figures for own in (spectra, lines)
    )
    return [title, whole["stars"], spread(whole), f"{whole['bias']:+.1f}", spread(lines)]


def miles_itself(project, folder):
    """The floor of the test: MILES's own spectra of the stars that both libraries have."""
    labels, observed = indo_us(folder, in_miles=True)
    miles = open_store(project.product("calibrators.zarr"), "spectra").swap_dims(spectrum="star_id")
    miles = miles[["flux", "ivar"]].sel(star_id=[f"{int(n):04}" for n in labels["miles_id"]])
    air, edges = vacuum_to_air(miles["wavelength"].values), pixel_edges(INDO_US_PIXELS)
    sigma = np.sqrt(INDO_US_FWHM**2 - 2.5**2) / np.sqrt(8 * np.log(2)) / np.gradient(air)
    flux = [
        mean_between((air, smooth(np.interp(air, air[good], own[good]), sigma)), edges)
        for own, good in zip(
            miles["flux"].values.astype(float), miles["ivar"].values > 0, strict=True
        )
    ]
    return on_indo_us("MILES's own spectra of other stars", np.array(flux), observed)


def indo_us_rows(load, labels, observed):
    alpha = labels[[f"hypatia_{name}_fe" for name in ("mg", "si", "ca", "ti")]].mean(axis=1)
    giants = labels["valdes_logg"] < 2.5
    cases = {
        "N, at Valdes's labels": ("N", "valdes", {}, True),
        "N, at Hypatia's": ("N", "hypatia", {}, True),
        "gM, at Valdes's": ("gM", "valdes", {}, giants),
        "Whole model, at Valdes's": (WHOLE, "valdes", {}, True),
        "Whole model, at Hypatia's": (WHOLE, "hypatia", {}, alpha.notna()),
        "The same, with its [α/Fe]": (WHOLE, "hypatia", {"alpha": alpha.to_numpy()}, True),
    }
    for title, (name, source, more, rows) in cases.items():
        if ssf := load(name):
            stars = {
                k: labels[f"{source}_{k}"].where(labels["name"].notna() & rows) for k in ssf.labels
            }
            instrument = {"wavelength": INDO_US_PIXELS, "fwhm": INDO_US_FWHM, "air": True}
            predicted = ssf.predict(**stars, **more, **instrument, uncovered="nan").values
            yield on_indo_us(title, predicted, observed)


def print_indo_us(project, folder):
    rows = indo_us_rows(partial(starloom.load_ssf, repo=project.root), *indo_us(folder))
    headings = ["Indo-US", "Stars", "ΔF15-50 / ΔF50-85", "Bias", "Lines alone"]
    print_table(headings, [*rows, miles_itself(project, folder)])


def m_dwarfs_row(ssf, folder):
    """LAMOST's M dwarfs at labels from high-resolution spectra. Their flux is not calibrated."""
    spectra = starloom.read_spectra(folder).sel(wavelength=slice(4500, 7000))
    wavelength, pairs = spectra["wavelength"].values, []
    for star in (spectra.isel(spectrum=row) for row in range(spectra.sizes["spectrum"])):
        labels = {
            name: star[f"known_{name}"].fillna(4.75 * (name == "logg")).item()
            for name in ssf.labels
        }
        labels["feh"] = min(labels["feh"], 0.1) if "logg" not in labels else labels["feh"]
        instrument = {"wavelength": wavelength, "resolving_power": 1700, "uncovered": "nan"}
        trials = ssf.predict(**labels, rv=np.arange(-150, 151, 10), **instrument).values
        if np.isfinite(trials).all():
            good, flux = star["ivar"].values > 0, star["flux"].fillna(0).values
            trials, flux = (own / running_mean(own, good, 400) for own in (trials, flux))
            pairs.append((trials[np.abs(trials - flux)[:, good].sum(axis=1).argmin()], flux, good))
    found = flux_ratios(wavelength, *map(np.array, zip(*pairs, strict=True)), Comparison()).figures
    return [ssf.name, found["stars"], spread(found), f"{found['mean_error']:.2f}"]


def mean_between(spectrum, edges):
    """Of (wavelength, flux), between each two edges."""
    wavelength, flux = spectrum
    bounds = np.r_[wavelength[0], (wavelength[1:] + wavelength[:-1]) / 2, wavelength[-1]]
    running = np.r_[0, np.cumsum(flux * np.diff(bounds))]
    return np.diff(np.interp(edges, bounds, running)) / np.diff(edges)


def second_library(project, name):
    """A model's figures against the calibrators, which it was not trained on.

    They are over its flux-calibrated stars with known labels that the model covers.
    Stars that are in the survey, by name or within 3″, stay out.
    Both spectra are smoothed to the broader line width.
    """
    library, survey = (project.product(f"{own}.zarr") for own in ("calibrators", "survey"))
    builder, model = SsfBuilder(project, name), starloom.load_ssf(name, project.root).model
    settings, basis = builder.settings, builder.basis
    rules = settings.selection.model_copy(
        update={"labels": "known", "unknown_gravity": "fitted", "min_stars": 1}
    )
    table = describe(library, None, ("ra", "dec"))
    trained_on = frame_of(open_store(survey, "spectra", load_text=False), MATCHED_BY)
    table = table[survey_stars(table[["star_id", "ra", "dec"]], trained_on, 3).isna()]
    other = prepare(library, select(table, model.domain, rules, 0), model.domain, basis, rules)
    stars = other[model.remoteness(other.table) <= 1]
    _, ours, theirs = np.intersect1d(model.wavelength, other.wavelength, return_indices=True)
    own, their = model.lsf_sigma[ours], other.lsf_sigma[theirs]
    predicted = model.flux(stars.points)
    observed, good = np.ones_like(predicted), np.zeros(predicted.shape, bool)
    predicted[:, ours] = smooth(predicted[:, ours], shortfall(own, their))
    observed[:, ours] = smooth(stars.flux[:, theirs], shortfall(their, own))
    good[:, ours] = stars.good[:, theirs]
    return flux_ratios(model.wavelength, predicted, observed, good, settings.comparison).figures


def second_library_row(project, name, folder, stated):
    with tempfile.TemporaryDirectory() as scratch:
        copy = Project(Path(scratch))
        for product in ("basis.zarr", "calibrators.zarr", "correction.zarr"):
            shutil.copytree(project.product(product), copy.product(product))
        params = yaml.safe_load((project.root / "params.yaml").read_text(encoding="utf-8"))
        params["survey"] |= {"source": "folder", "folder": str(folder.resolve()), **stated}
        params["release"]["publish"] = ["survey"]
        (copy.root / "params.yaml").write_text(yaml.safe_dump(params), encoding="utf-8")
        for stage in ("ingest survey", "fit", "catalogue", f"ssf {name}"):
            command = [sys.executable, "-m", "starloom", "stage", *stage.split()]
            subprocess.run(command, cwd=copy.root, check=True, stdout=subprocess.DEVNULL)
        metrics, found = metrics_of(copy, name), second_library(copy, name)
    trained = f"{name}, on {metrics['training_stars']} stars of {folder.name}"
    biases = f"{found['bias']:+.1f}", f"{found['abs_bias']:.1f}"
    return [trained, found["stars"], spread(found), *biases]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--project", type=Path, default=CHECKOUT)
    parser.add_argument("--samples", type=Path, default=CHECKOUT.parent / "shared" / "samples")
    parser.add_argument("--svr", action="store_true", help="add the SVR, which takes minutes")
    args = parser.parse_args()
    project = Project(args.project)
    warnings.filterwarnings("ignore", ".*far from every training star")
    print_whole(project)
    print_held_out(project, args.svr)
    print_photometry(project)
    print_round_trip(project)
    if not args.samples.is_dir():
        sys.exit(f"The second library's figures need the sample files in {args.samples}.")
    print_indo_us(project, args.samples / "indo-us-more")
    models = (starloom.load_ssf(name, project.root) for name in ("dM", WHOLE))
    rows = [m_dwarfs_row(ssf, args.samples / "lamost-m-dwarfs") for ssf in models]
    print_table(["LAMOST M dwarfs", "Stars", "ΔF15-50 / ΔF50-85", "Mean error"], rows)
    print_calspec(project, args.samples / "calspec")
    print_irtf(project, args.samples / "irtf")
    rows = [
        second_library_row(project, name, args.samples / folder, stated)
        for name, (folder, stated) in LIBRARIES.items()
    ]
    print_table(["Model", "MILES stars", "ΔF15-50 / ΔF50-85", "Bias", "Mean absolute bias"], rows)


if __name__ == "__main__":
    main()
