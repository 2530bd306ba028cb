"""The SSF's own timings. Needs the products of `make`.

    python benchmarks/ssf.py [--project FOLDER] [--quick]

Times are processor time on one thread, except that of the command.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from peers.slam_table import prediction_seconds
from threadpoolctl import threadpool_limits

import starloom
from starloom.project import Project
from starloom.ssf.training.builder import SsfBuilder
from starloom.ssf.training.regression import train

PAPER_STARS = 3609
PAPER_PIXELS = 3600
"""Of the lattice, over ATLAS-A's 3800–8700 Å."""


def print_row(task, measured):
    print(f"| {task} | {measured} |", flush=True)


def command_seconds(project):
    with tempfile.TemporaryDirectory() as folder:
        sun = ["--teff=5777", "--logg=4.44", "--feh=0", "--overwrite", f"-o{folder}/sun.fits"]
        command, seconds = [sys.executable, "-m", "starloom", "predict", *sun], []
        for _ in range(5):
            start = time.perf_counter()
            subprocess.run(command, cwd=project.root, check=True, stdout=subprocess.DEVNULL)
            seconds.append(time.perf_counter() - start)
    return np.median(seconds)


def timed_training(stars, regressor, settings):
    start = time.process_time()
    expansion, _ = train(stars, regressor, settings)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    count, pixels = len(expansion.centres), stars.flux.shape[1]
    print_row(
        f"Training the {regressor.upper()} on {count:,} spectra of {pixels:,} pixels",
        f"{seconds:.1f} s, at most {peak:.1f} GB",
    )


def enlarged(stars, count):
    """Noisy copies of the stars with jittered labels, wrapped round to the paper's pixels."""
    rng = np.random.default_rng(0)
    many = stars[rng.integers(len(stars), size=count)]
    pixels = np.arange(PAPER_PIXELS) % stars.flux.shape[1]
    many = replace(many, flux=many.flux[:, pixels], good=many.good[:, pixels])
    steps = {"teff": many.table["teff"] ** 2 * 0.05 / 5040, "logg": 0.5, "feh": 0.4}
    labels = {name: rng.normal(many.table[name], 0.3 * step) for name, step in steps.items()}
    return replace(
        many,
        table=many.table.assign(**labels),
        flux=many.flux * rng.normal(1, 0.02, many.flux.shape).astype("f4"),
        good=many.good & (rng.random(many.good.shape) > 0.01),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--project", type=Path, default=Path(__file__).resolve().parents[1])
    parser.add_argument("--quick", action="store_true", help="leave out the 3,609 spectra")
    args = parser.parse_args()
    project = Project(args.project)
    settings = project.params.ssf
    threadpool_limits(1)
    print("| SSF | Measured |\n|---|--:|")
    one, batch = prediction_seconds(starloom.load_ssf(repo=project.root))
    print_row("One prediction", f"{1e3 * one:.2f} ms")
    print_row("10,000 predictions at once", f"{1e4 * batch:.2f} s")
    print_row("`starloom predict`, from a new process", f"{command_seconds(project):.2f} s")
    stars = SsfBuilder(project, "N").training_set()
    timed_training(stars, "gp", settings)
    stars = stars[stars.inside]
    timed_training(stars, "svr", settings)
    if not args.quick:
        for regressor in ("gp", "svr"):
            timed_training(enlarged(stars, PAPER_STARS), regressor, settings)


if __name__ == "__main__":
    main()
