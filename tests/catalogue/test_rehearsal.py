import sys

import pytest
from support.shell import BIN, run

KERNELS_IN_USE = """
import gc, sys
import starloom
from starloom.catalogue import fitters, rehearsal
from starloom.params.fit import Fit

def count():
    kernels = (one for one in gc.get_objects() if type(one).__name__ == "CPUDispatcher")
    return sum(len(k.signatures) for k in kernels if k.py_func.__module__.startswith("starloom"))

rehearsal.rehearse(fitters.DEFAULT_CORRECTION, Fit())
rehearsed = count()
starloom.fit(starloom.read_spectra(sys.argv[1]))
print(rehearsed, count())
"""


def test_the_rehearsal_needs_nearly_every_kernel_that_a_real_fit_does(tmp_path, samples, basis):
    file = min((samples / "lamost").glob("*.fits"))
    said = run(tmp_path, sys.executable, "-c", KERNELS_IN_USE, file)
    rehearsed, needed = map(int, said.split()[-2:])
    assert rehearsed >= 0.9 * needed > 10


@pytest.mark.slow
def test_the_first_fit_shows_its_progress_and_gives_what_later_ones_do(tmp_path, samples):
    command = BIN / "starloom", "fit", min((samples / "lamost").glob("*.fits"))
    cache = {"XDG_CACHE_HOME": str(tmp_path)}
    first, later = (run(tmp_path, *command, env=cache) for _ in range(2))
    assert "Preparing the grid" in first and "models: 50%" in first
    assert later.startswith("spectrum") and first.endswith(later)
