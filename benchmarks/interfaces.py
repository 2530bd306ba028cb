"""How long users wait for each command and function, as Markdown.

    python benchmarks/interfaces.py [--beside OTHER/.venv/bin/starloom] [--only PART...]

It needs the products of `make`, and the public sample files.
"""

import argparse
import compileall
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from interfaces_sizes import print_commands, print_functions
from threadpoolctl import threadpool_limits
from timing import BIN, seconds, shell

import starloom
from starloom.catalogue.fitters import choose_fitter
from starloom.fitting.spectrum import each
from starloom.project import Project
from starloom.store.verified import open_store

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from support.plain import PlainFit  # noqa: E402

RUNS = 5


def print_waiting(project, samples, scratch, beside):
    """The first fit, later ones and a prediction, by turns with any other installation.

    Each is run in its own built project, and starts as pip leaves it: with an empty cache, and
    with a copy of its code that is compiled to bytecode.
    """
    installations = [(BIN / "starloom", ROOT), *([beside] if beside else [])]
    for number, (_, folder) in enumerate(installations):
        code = scratch / f"code-{number}"
        shutil.copytree(folder / "src", code, ignore=shutil.ignore_patterns("__pycache__"))
        compileall.compile_dir(code, quiet=1)
    file = min((samples / "lamost").glob("*.fits"))
    fit = "fit", file, "--overwrite", "-o", scratch / "one.fits"
    sun = "--teff=5777", "--logg=4.44", "--feh=0", "--overwrite", "-o", scratch / "sun.fits"
    commands = {
        "The first `starloom fit` after installation": (1, fit),
        "`starloom fit`, one file, to FITS": (RUNS, fit),
        "The same, to CSV": (RUNS, (*fit[:-1], scratch / "one.csv")),
        "The same, to FITS, with `--project`": (RUNS, (*fit, "--project=.")),
        "`starloom predict`, one star, in a project": (RUNS, ("predict", *sun)),
    }

    def run(number, words):
        program, folder = installations[number]
        cache, code = (f"{scratch}/{name}-{number}" for name in ("cache", "code"))
        shell(folder, program, *words, XDG_CACHE_HOME=cache, PYTHONPATH=code)

    other = " The other's | Ratio |" * bool(beside)
    print(f"| From a new process | Seconds |{other}\n|---|--:|" + "--:|--:|" * bool(beside))
    for title, (runs, words) in commands.items():
        turns = [partial(run, number, words) for number in range(len(installations))]
        times = np.median([list(map(seconds, turns)) for _ in range(runs)], axis=0)
        cells = [*times, *(times[0] / times[1:])]
        print(f"| {title} | " + " | ".join(f"{cell:.2f}" for cell in cells) + " |", flush=True)


def print_fits(project, samples, scratch):
    spectra = starloom.read_spectra(samples / "mastar")
    spectra = spectra.isel(spectrum=spectra["known_teff"] < 10_000)
    count = spectra.sizes["spectrum"]
    many = spectra.isel(spectrum=np.arange(20 * count) % count)
    print("\n| ms a MaStar spectrum | By default | With `mcmc: false` |\n|---|--:|--:|")
    with threadpool_limits(1):
        for method in ("corrected", "paper"):
            fitters = (choose_fitter(project.root, method, mcmc)[0] for mcmc in (True, False))
            times = (seconds(partial(f.fit, many), 3) / (20 * count) for f in fitters)
            print(f"| {method} | " + " | ".join(f"{1e3 * t:.1f}" for t in times) + " |")
        cube = open_store(project.product("grid.zarr"), "grid").load()
        plain = seconds(
            lambda: [PlainFit(cube, s.flux, s.ivar, s.lsf_sigma).run() for s in each(spectra)]
        )
    print(f"| paper, in plain NumPy | {1e3 * plain / count:,.0f} | |")


def main():
    parts = ("waiting", "commands", "functions", "fits")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--project", type=Path, default=ROOT)
    parser.add_argument("--samples", type=Path, default=ROOT.parent / "shared" / "samples")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--beside",
        type=Path,
        help="the starloom program in the .venv of another built project, to time side by side",
    )
    args = parser.parse_args()
    beside = args.beside and (args.beside.absolute(), args.beside.absolute().parents[2])
    printers = partial(print_waiting, beside=beside), print_commands, print_functions, print_fits
    for part, printer in zip(parts, printers, strict=True):
        if part in args.only:
            with tempfile.TemporaryDirectory() as scratch:
                printer(Project(args.project.resolve()), args.samples.resolve(), Path(scratch))


if __name__ == "__main__":
    main()
