import sys

import pytest
from support.shell import BIN, run

from starloom import __version__

TERMINATED_WHILE_WRITING = """
import os, signal, sys
from pathlib import Path
from starloom.cli.main import app, main
from starloom.store.atomic import replacing

@app.command()
def write():
    with replacing(Path("out.csv")) as draft:
        draft.write_text("half")
        os.kill(os.getpid(), signal.SIGTERM)

main()
"""


WITH_ITS_IMPORTS = """
import atexit, sys
from starloom.cli import main, process

def command():
    atexit.register(lambda: print(*(name for name, found in sys.modules.items() if found)))
    main.app()

process.run(command)
"""


@pytest.mark.parametrize("command", ["fit", "predict"])
def test_a_small_job_imports_no_large_library_that_it_does_not_need(tmp_path, samples, command):
    words = {
        "fit": [min((samples / "lamost").glob("*.fits"))],
        "predict": ["--teff=5777", "--logg=4.44", "--feh=0"],
    }[command]
    for _ in range(2):  # the first fit may have to compile
        output = ("-o", "a.fits", "--overwrite")
        said = run(tmp_path, sys.executable, "-c", WITH_ITS_IMPORTS, command, *words, *output)
    imported = set(said.splitlines()[-1].split())
    assert "numpy" in imported
    assert not imported & {"astropy", "dask", "scipy.linalg", "zarr", "numba.np.random.legacy"}
    assert command == "fit" or not imported & {"numba", "pandas", "xarray"}


def test_the_version(tmp_path):
    assert run(tmp_path, BIN / "starloom", "--version") == f"starloom {__version__}\n"


def test_sigterm_leaves_nothing_behind(tmp_path):
    run(tmp_path, sys.executable, "-c", TERMINATED_WHILE_WRITING, "write", status=143)
    assert list(tmp_path.iterdir()) == []
