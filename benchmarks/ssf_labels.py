"""Which labels the SSF should train on, judged at labels that owe nothing to MILES's spectra.

    python benchmarks/ssf_labels.py [--project FOLDER] [--samples FOLDER]

Each figure is the rms of ln(observed / predicted) over a star's pixels, in %: the median of the
stars, and their 90th percentile. It needs a built project, and the public sample files.
"""

import argparse
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from ssf_accuracy import print_table
from threadpoolctl import threadpool_limits

from starloom.project import Project
from starloom.spectral.continuum import running_mean
from starloom.ssf.models import ANY_STAR, WHOLE
from starloom.ssf.predictor import Predictor
from starloom.ssf.training.builder import SsfBuilder

CHECKOUT = Path(__file__).resolve().parents[1]
LABELS = list(ANY_STAR.labels)
CHOICES = {
    "MILES's own": {"labels": "known"},
    "The same, on the catalogue's scale": {"miles_fit_weight": 0},
    "**Averaged with the fits**": {"miles_fit_weight": 0.5},
    "The fits alone, where valid": {"miles_fit_weight": 1},
}
ELODIE_PIXELS = np.arange(4020, 5670, 1.0)
ELODIE_FWHM = 4


def summary(residuals):
    rms = 100 * np.sqrt(np.nanmean(residuals**2, axis=1))
    return f"{np.median(rms):.2f} / {np.percentile(rms, 90):.2f}"


def at_modern_labels(lesson, modern, source):
    """MILES stars, each held out, at the labels of a newer catalogue."""
    table, stars = lesson.stars.table.copy(), lesson.stars
    labels = modern.reindex(table["star_id"])[[f"{source}_{name}" for name in LABELS]].to_numpy()
    rows, judged = np.isfinite(labels).all(axis=1), [f"judged_{name}" for name in LABELS]
    table.loc[rows, judged] = labels[rows]
    lesson = copy(lesson)
    lesson.stars = replace(stars, table=table)
    lesson.judged = lesson.before.flux(lesson.stars, "judged_")
    residuals = stars.residuals(lesson.cross_validate().flux)
    used = (stars.wavelength > 3900) & (stars.wavelength < 7000)
    return summary(np.log1p(residuals[rows][:, used].clip(-0.9))), int(rows.sum())


def lines_of(flux):
    return np.log(flux / running_mean(flux, np.ones(flux.shape[1]), 100))


def elodie(folder):
    """The labels of the stars that have them, and their lines at MILES's kind of resolution."""
    from scipy.ndimage import gaussian_filter1d

    labels = pd.read_csv(folder / "labels.csv")
    with np.load(folder / "elodie.npz") as file:
        wavelength, flux = file["wavelength"], file["flux"].astype(float)
    rows = labels[LABELS].notna().all(axis=1).to_numpy() & np.isfinite(flux).all(axis=1)
    sigma = np.sqrt(ELODIE_FWHM**2 / (8 * np.log(2)) + 1 / 12) / np.diff(wavelength).mean()
    smooth = gaussian_filter1d(flux[rows], sigma)
    return labels[rows], lines_of(
        np.array([np.interp(ELODIE_PIXELS, wavelength, f) for f in smooth])
    )


def on_elodie(model, labels, observed):
    stars = {name: labels[name].to_numpy() for name in LABELS}
    instrument = {"wavelength": ELODIE_PIXELS, "fwhm": ELODIE_FWHM, "air": True}
    predicted = Predictor(model).predict(**stars, **instrument, uncovered="nan").to_numpy()
    covered = np.isfinite(predicted).all(axis=1)
    return summary(observed[covered] - lines_of(predicted[covered])), int(covered.sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--project", type=Path, default=CHECKOUT)
    parser.add_argument("--samples", type=Path, default=CHECKOUT.parent / "shared" / "samples")
    args = parser.parse_args()
    threadpool_limits(1)
    builder, rows = SsfBuilder(Project(args.project), WHOLE), []
    modern = pd.read_csv(args.samples / "miles-modern-labels.csv", dtype={"star_id": str})
    modern, second = modern.set_index("star_id"), elodie(args.samples / "elodie")
    for title, changes in CHOICES.items():
        builder.rules = builder.settings.selection.model_copy(update=changes)
        (lesson,), model = builder.lessons([builder.training_set()])
        found = {
            name: at_modern_labels(lesson, modern, source)
            for name, source in (("SPOCS", "spocs"), ("Benchmark", "gbs"), ("Hypatia", "hypatia"))
        }
        found["ELODIE"] = on_elodie(model, *second)
        rows.append([title, *(figures for figures, _ in found.values())])
    print_table(["Labels", *(f"{name} ({count})" for name, (_, count) in found.items())], rows)


if __name__ == "__main__":
    main()
