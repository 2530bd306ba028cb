"""SSF-N beside astroslam, the SSF paper's code, on the same stars and one thread.

Both train on four fifths of SSF-N's stars, over the same grid of C and γ, and predict the rest.
astroslam would take hours on all pixels, so it gets an even sample and its times are scaled up.
"""

import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from peers.environment import install

from starloom.ssf.predictor import Predictor
from starloom.ssf.training.builder import SsfBuilder
from starloom.ssf.training.regression import filled_flux, folds_of

REQUIREMENTS = ("astroslam==1.2022.1228.1", "numpy==1.23.5", "setuptools<81")


@dataclass(frozen=True)
class Row:
    method: str
    training: float
    one: float
    batch: float
    """Processor seconds for all pixels; the last two for each spectrum."""
    error: float
    """Median |predicted / observed − 1| of the held-out stars, on the sampled pixels."""


def prediction_seconds(model, repeats=500):
    """For each spectrum: one at a time, and 10,000 at once."""
    uniform = np.random.default_rng(0).uniform
    many = {"teff": uniform(4500, 7000, 10_000), "logg": uniform(3.5, 4.5, 10_000), "feh": -0.2}
    model.predict(teff=5777, logg=4.44, feh=0.0)
    start = time.process_time()
    for _ in range(repeats):
        model.predict(teff=5777, logg=4.44, feh=0.0)
    middle = time.process_time()
    model.predict(**many)
    return (middle - start) / repeats, (time.process_time() - middle) / 10_000


def astroslam(stars, tests, pixels, settings):
    python = install("astroslam", *REQUIREMENTS) / "python"
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "given.npz"), Path(folder, "found.npz")
        flux = filled_flux(stars.points, stars.flux, stars.good)
        arrays = {"wavelength": pixels, "flux": flux[:, pixels]}
        arrays |= {"labels": stars.points, "tests": tests, "folds": settings.folds}
        np.savez(given, **arrays, **settings.svr.model_dump())
        script = Path(__file__).with_name("slam_inside.py")
        command = [python, "-W", "ignore", script, given, found]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with np.load(found) as result:
            return result["seconds"] * stars.flux.shape[1] / len(pixels), result["predicted"]


def rows(project, sample):
    """astroslam's row, then starloom's."""
    settings, builder = project.params.ssf, SsfBuilder(project, "N")
    stars = builder.training_set()
    test = np.flatnonzero(stars.inside)[folds_of(stars.inside.sum(), 5)[0][1]]
    rest, tests = stars[np.delete(np.arange(len(stars)), test)], stars[test]
    pixels = np.linspace(0, stars.flux.shape[1], sample + 2)[1:-1].astype(int)

    observed = filled_flux(tests.points, tests.flux, tests.good)[:, pixels]

    def error(predicted):
        return np.median(abs(predicted / observed - 1))

    seconds, predicted = astroslam(rest[rest.inside], tests.points, pixels, settings)
    yield Row(f"astroslam, scaled up from {sample} pixels", *seconds, error(predicted))
    for regressor in ("svr", "gp"):
        start = time.process_time()
        model = builder.final_model(rest, regressor)
        training = time.process_time() - start
        speed = prediction_seconds(Predictor(model))
        predicted = model.flux(tests.points)[:, pixels]
        yield Row(f"starloom: {regressor.upper()}", training, *speed, error(predicted))


def print_table(project, sample):
    print(
        "| SSF-N | Training, s | One spectrum, ms | In a batch, ms | Flux error, % |\n"
        "|---|--:|--:|--:|--:|"
    )
    peer, *ours = rows(project, sample)
    for row in (peer, *ours):
        cells = [
            f"{scale * getattr(row, name):,.{digits}f}"
            + (f" ({getattr(peer, name) / getattr(row, name):,.0f}×)" if row is not peer else "")
            for name, scale, digits in (("training", 1, 1), ("one", 1e3, 2), ("batch", 1e3, 3))
        ]
        print(f"| {row.method} | {' | '.join(cells)} | {100 * row.error:.2f} |")
    print(
        "\nThe error is the median of |predicted / observed − 1| over held-out stars and the "
        "sampled pixels. starloom's training also builds its uncertainties and physical units.",
        flush=True,
    )
