"""starloom beside FERRE, rvspecfit and astroslam: speed and accuracy, printed as Markdown.

    python benchmarks/compare.py [--beside OTHER/.venv/bin/starloom] [--only PART...]

`make benchmark` runs it. It needs the products of `make`, and the public sample files.
Every fitter gets the same grid, spectra and pixels, and one thread. The first run also installs
the peers and prepares rvspecfit's templates, under benchmarks/.work/.
"""

import argparse
import os
import platform
import re
import resource
import subprocess
import sys
import time
from collections import defaultdict
from itertools import chain, product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from cases import Result, miles_stars, off_node_models
from peers import run_ferre, run_rvspecfit, slam_table
from threadpoolctl import threadpool_limits
from timing import BIN, seconds, shell

from starloom.catalogue.build import Builder
from starloom.execution.fits import fit_spectra
from starloom.fitting.fitter import open_fitter
from starloom.grid.basis import Basis
from starloom.project import Project
from starloom.schema import LABELS

VARIANTS = {
    "corrected (default)": ("corrected", True, False),
    "corrected, with velocity": ("corrected", True, True),
    "paper, with its chain": ("paper", True, False),
    "paper, best fit alone": ("paper", False, False),
}
ROOT = Path(__file__).resolve().parents[1]
PARTS = ("fits", "avx2", "command", "workers", "ssf")
PEERS = {"ferre": run_ferre, "rvspecfit": run_rvspecfit}
COMPARED_WITH = {
    "FERRE": ("corrected (default)",),
    "rvspecfit": ("corrected, with velocity",),
}
PASSES = 6
"""The first loads the kernels, and is not counted."""


def fitter_for(project, method="corrected", mcmc=True):
    settings = project.params.fit.model_copy(update={"method": method, "mcmc": mcmc})
    return open_fitter(
        Basis.open(project.product("basis.zarr")), project.product("correction.zarr"), settings
    )


def starloom_fits(project, case):
    """The variants take turns, so that a slow spell of the machine touches all alike."""
    fitters = {title: fitter_for(project, *variant[:2]) for title, variant in VARIANTS.items()}
    times, labels = defaultdict(list), {}
    for _, (title, (*_, moving)) in product(range(PASSES), VARIANTS.items()):
        spectra = case.spectra.assign(at_rest=case.spectra["at_rest"] & (not moving))
        start = time.process_time()
        fits = fit_spectra(spectra, fitters[title], jobs=1)
        Builder(spectra, fits, fitters[title], project.params.catalogue).rows()
        times[title].append((time.process_time() - start) / len(case.truth))
        labels[title] = np.column_stack([fits[name] for name in LABELS])
    for title in VARIANTS:
        yield Result(f"starloom: {title}", np.median(times[title][1:]), labels[title])


def print_fits(project, cases, peers):
    print(
        "| Spectra | Fitter | ms a spectrum | Teff, % | log g | [Fe/H] | Teff off by 10% |\n"
        "|---|---|--:|--:|--:|--:|--:|"
    )
    times = defaultdict(list)
    for case in cases:
        name = f"{len(case.truth)} {case.name}, {len(case.wavelength):,} pixels"
        for result in chain(starloom_fits(project, case), *(peer.fit(case) for peer in peers)):
            error = np.nan_to_num(abs(result.labels - case.truth)[:, :3], nan=np.inf)
            error[:, 0] *= 100 / case.truth[:, 0]
            teff, logg, feh = np.median(error, axis=0)
            print(
                f"| {name} | {result.method} | {1e3 * result.seconds:,.1f} | {teff:.2f} | "
                f"{logg:.3f} | {feh:.3f} | {(error[:, 0] > 10).sum()} |",
                flush=True,
            )
            times[result.method].append(result.seconds)
            name = ""
    print(
        "\nTimes are processor time, without loading the grid. FERRE's include the text files that "
        "it must read and write; the others take arrays. Errors are median absolute errors, with "
        "failed fits counted. Only starloom also gives A_V, systematic errors and flags. "
        "Its correction is made for real stars, "
        "so on models it adds error; each MILES star is fitted by a fold that never saw it.\n"
    )
    print_ratios(cases, times)


def print_ratios(cases, times):
    print(f"| Peer | starloom | {' | '.join(f'Times as fast, {c.name}' for c in cases)} |")
    print("|---|---|" + "--:|" * len(cases))
    for prefix, titles in COMPARED_WITH.items():
        for method, title in product([m for m in times if m.startswith(prefix)], titles):
            ratios = np.divide(times[method], times[f"starloom: {title}"])
            print(f"| {method} | {title} | {' | '.join(f'{r:,.1f}' for r in ratios)} |")


def held_to_avx2():
    """The variables that keep numba, OpenBLAS, NumPy and the C library from using AVX-512.

    FERRE's binary is built for any x86-64, so only its libraries choose their instructions.
    """
    found = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    return {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "",  # or numba would add those of this processor
        "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": " ".join(n for n in found if re.match("AVX512|X86_V4", n)),
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ",
    }


def print_command(folder, programs, runs):
    """From files to catalogue on one core. The programs take turns, each with its own cache."""
    files = sorted(folder.glob("*.fits*"))

    def processor_time(number, source):
        words = "fit", source, "--jobs=1", "--overwrite", "-o", "catalogue.fits"
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        shell(scratch, programs[number], *words, XDG_CACHE_HOME=f"{scratch}/cache-{number}")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    with TemporaryDirectory() as scratch:
        turns = product(range(runs + 1), range(len(programs)), (files[0], folder))
        times = np.reshape([processor_time(*turn[1:]) for turn in turns], (runs + 1, -1, 2))
    print(f"\n| `starloom fit` | One file, s | {len(files)} files, s | Each further file, ms |")
    print("|---|--:|--:|--:|")
    medians = np.median(times[1:], axis=0)  # the first turn builds the grid and compiles
    for name, (one, every) in zip(("This", "The other"), medians, strict=False):
        further = 1e3 * (every - one) / (len(files) - 1)
        print(f"| {name} | {one:.2f} | {every:.1f} | {further:.1f} |", flush=True)


def print_workers(project, case, count, runs):
    """Time on the clock, so the machine must be idle. The three ways take turns."""
    rows = np.arange(count) % len(case.truth)
    names = np.array([f"copy-{i}" for i in range(count)], object)
    spectra = case.spectra.isel(spectrum=rows).assign(spectrum_id=("spectrum", names))
    fitter = fitter_for(project)

    def fit(size, jobs):
        fit_spectra(spectra.isel(spectrum=slice(size)), fitter, jobs=jobs)

    def separately():
        twin = get_context("fork").Process(target=fit, args=(count // 2, 1))
        twin.start()
        fit(count // 2, 1)
        twin.join()

    fit(len(case.truth), 1)  # loads the kernels
    ways = (lambda: fit(count, 1), lambda: fit(count, 2), separately)
    one, two, apart = np.median([list(map(seconds, ways)) for _ in range(runs)], axis=0)
    print(
        f"\nThe default fit of {count:,} spectra takes {one:.1f} s in one process, {two:.1f} s on "
        f"two workers with their start-up, and {apart:.1f} s in two separate processes. The "
        f"workers take {two / apart:.2f} times as long as those.",
        flush=True,
    )


def hardware():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    widest = "with" if named and "avx512f" in info.read_text() else "without"
    return (
        f"{named[1] if named else platform.machine()} {widest} AVX-512, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; {platform.system()}, "
        f"Python {platform.python_version()}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--project", type=Path, default=ROOT)
    parser.add_argument("--samples", type=Path, default=ROOT.parent / "shared" / "samples")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--beside", type=Path, help="another starloom program, for the command")
    parser.add_argument("--quick", action="store_true", help="few spectra: a check that it runs")
    args = parser.parse_args()
    project = Project(args.project)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    threadpool_limits(1)
    repeats, stars, copies, runs = (1, 8, 1000, 1) if args.quick else (2, 80, 4000, 3)
    print(f"Hardware: {hardware()}.\n", flush=True)
    if "fits" in args.only:
        cases = off_node_models(project, repeats), miles_stars(project, stars)
        print_fits(project, cases, [PEERS[name] for name in args.peers])
    if "avx2" in args.only and platform.machine() == "x86_64":
        print("\nWith starloom and FERRE held to AVX2:\n", flush=True)
        words = [*sys.argv, "--only=fits", "--peers=ferre"]
        subprocess.run([sys.executable, *words], env=os.environ | held_to_avx2(), check=True)
    if "command" in args.only:
        programs = [BIN / "starloom", *([args.beside.absolute()] if args.beside else [])]
        print_command(args.samples.resolve() / "lamost-dr10", programs, runs)
    if "workers" in args.only:
        print_workers(project, off_node_models(project, repeats), copies, runs)
    if "ssf" in args.only:
        print()
        slam_table.print_table(project, sample=2 if args.quick else 12)


if __name__ == "__main__":
    main()
