"""Compiling the kernels in a second process, while the first prepares the default grid.

numba compiles a kernel when it is first called, so the second process fits a mock star with mock
models. The machine code that it leaves in the cache is what the real fit needs.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from starloom.fitting.fitter import open_fitter
from starloom.fitting.kernels.jit import COMPILING
from starloom.grid.basis import Basis
from starloom.grid.interpolation import Nodes
from starloom.grid.starter import starter_labels
from starloom.params.fit import Fit
from starloom.spectral.lattice import DEFAULT_LATTICE

_STAR = 5500, 4.0, -0.5, 0.1


@contextmanager
def compiling_meanwhile(correction: Path, settings: Fit) -> Iterator[None]:
    """Leaving the context waits for the second process. If that fails, the fit compiles instead."""
    from joblib import cpu_count

    if cpu_count() < 2 or not sys.executable:
        yield
        return
    command = sys.executable, "-P", "-m", __name__, correction, settings.model_dump_json()
    nowhere = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere) as other:
        try:
            yield
            if other.poll() is None:
                print(COMPILING, file=sys.stderr)
            other.wait()
        finally:
            other.kill()


def rehearse(correction: Path, settings: Fit) -> None:
    """Fit one mock spectrum, with the correction that belongs to the starter grid."""
    from starloom.io.spectra import make_spectra

    basis = _mock_basis()
    flux = basis.flux(np.array(_STAR))[0] * np.random.default_rng(0).normal(
        1, 0.02, basis.lattice.size
    )
    spectra = make_spectra(
        basis.lattice.wavelength,
        flux,
        np.full(len(flux), 0.02**-2),
        resolving_power=1600,
        air=False,
        flux_calibration="absolute",
    )
    open_fitter(basis, correction, settings).fit(spectra)


def _mock_basis() -> Basis:
    """On the starter grid's nodes. Each label sets the depth of its own random lines."""
    labels, lattice = starter_labels(), DEFAULT_LATTICE
    nodes = Nodes.of(labels)
    coefficients = (nodes.points() - nodes.bounds[0]) / np.ptp(nodes.bounds, axis=0)
    coefficients = coefficients.astype(np.float32)
    lines = -0.5 * np.random.default_rng(0).random((labels.shape[1], lattice.size), np.float32) ** 9
    vectors = np.stack([lines, lines])
    return Basis(
        key="",
        labels=labels,
        sigma=np.array([0.65, 5.0]),
        covered=np.ones(lattice.size, bool),
        ln_scale=np.zeros(nodes.shape, np.float32),
        spline=coefficients,
        vectors=vectors,
        search_coefficients=coefficients[nodes.index],
        search_vectors=vectors,
        extinction=5500 / lattice.wavelength,
        lattice=lattice,
        name="mock",
        path=Path(),
    )


if __name__ == "__main__":
    import gc

    gc.disable()  # the process is brief, and compiling makes very many objects
    rehearse(Path(sys.argv[1]), Fit.model_validate_json(sys.argv[2]))
