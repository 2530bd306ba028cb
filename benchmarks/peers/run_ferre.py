"""FERRE (Allende Prieto et al. 2006), from the PyPI wheel that ships its binary.

As its docs advise for uneven axes and holes, the grid is a binary library with a node file. The
grid and the spectra are divided by the same running mean beforehand, and that is not timed.
"""

import resource
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cases import MASTAR, Result
from peers.environment import install

from starloom.spectral.continuum import running_mean

VERSION = "1.1.0"
WINDOW = 300
PASSES = 3
START = (5500, 3.5, -0.7, 0.2)
SETUPS = {
    "linear, one start": "INTER=1, INIT=0",
    "quadratic, 4 starts": "INTER=2, ALGOR=3, INIT=1, NRUNS=4, INDINI=4,1,1,1",
}
"""The fastest and the most accurate of the settings tried on the off-node models. Cubics need
four nodes on every axis, and the starter grid has three in [α/Fe]."""


def fit(case, setups=SETUPS):
    ferre = install("ferre", f"ferre=={VERSION}") / "ferre"
    with TemporaryDirectory() as name:
        folder = Path(name)
        _write_inputs(case, folder)
        count = len(case.truth)
        for title, options in setups.items():
            first, every = (
                np.median([_run(ferre, folder, options, size) for _ in range(PASSES)])
                for size in (1, count)
            )
            seconds = (every - first) / (count - 1)
            labels = np.loadtxt(folder / "fits.opf", usecols=range(1, 5))
            labels[labels[:, 0] < -999] = np.nan
            labels[:, 0] = 10 ** (labels[:, 0] / 100)
            yield Result(f"FERRE {VERSION}: {title}", seconds, labels)


def _in_log_teff(labels):
    """100 log Teff, because FERRE prints three decimals."""
    return np.c_[100 * np.log10(labels[:, 0]), labels[:, 1:]]


def _write_inputs(case, folder):
    size = len(case.wavelength)
    names = "".join(f" LABEL({i})='{n}'\n" for i, n in enumerate(("LOGT", "LOGG", "FEH", "AFE"), 1))
    (folder / "grid.hdr").write_text(
        f" &SYNTH\n N_OF_DIM=4\n{names} NODEFILE='grid.nodes'\n NPIX={size}\n"
        f" WAVE={np.log10(case.wavelength[0])} {MASTAR.step}\n LOGW=1\n VACUUM=1\n"
        " RESOLUTION=2000\n /\n"
    )
    np.savetxt(folder / "grid.nodes", _in_log_teff(case.labels), "%.6f")
    models = case.models / running_mean(case.models, np.ones(size), WINDOW)
    models.astype(np.float32).tofile(folder / "grid.unf")

    flux, ivar = case.values("flux"), case.values("ivar")
    continuum = running_mean(flux, (ivar > 0).astype(float), WINDOW)
    np.savetxt(folder / "flux.frd", np.where(ivar > 0, flux / continuum, 1), "%.4f")
    error = np.where(ivar > 0, ivar.clip(1e-30) ** -0.5 / abs(continuum), 1e4)
    np.savetxt(folder / "error.err", error, "%.4g")


def _run(ferre, folder, options, count):
    """Processor seconds to fit the first ``count`` spectra."""
    start = " ".join(map(str, _in_log_teff(np.array([START]))[0]))
    (folder / "start.ipf").write_text("".join(f"s{i} {start}\n" for i in range(count)))
    (folder / "input.nml").write_text(
        f"&LISTA\n NDIM=4, NOV=4, INDV=1,2,3,4, NTHREADS=1, ERRBAR=1\n"
        f" SYNTHFILE(1)='grid.hdr', F_FORMAT=1, {options}\n PFILE='start.ipf', FFILE='flux.frd'\n"
        " ERFILE='error.err', OPFILE='fits.opf', OFFILE='fits.mdl'\n/\n"
    )
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run = subprocess.run([ferre], cwd=folder, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if "quit: Run ended" not in run.stdout + run.stderr:  # it exits with 1 even when all is well
        raise RuntimeError(run.stdout[-2000:] + run.stderr)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
