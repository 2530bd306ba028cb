import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from starloom.grid.basis import Basis
from starloom.grid.default import cached_basis
from starloom.grid.models import ModelGrid
from starloom.params import grid
from starloom.spectral.lattice import Lattice

LATTICE = Lattice(3.7, 1e-4, 200)


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Gives a cached basis of two models, and counts in ``build.loads`` how often they are read."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    wavelength = np.linspace(4900, 5400, 3000)

    def load():
        cached.loads += 1
        labels = np.array([[5000.0, 4, 0, 0], [6000, 4, 0, 0]])
        return ModelGrid(
            "two", labels, 5000, lambda row: (wavelength, 3 + row * np.sin(wavelength))
        )

    def cached(lattice=LATTICE):
        return cached_basis(load, "two", lattice, grid.Cube(widths=2), grid.BasisSettings())

    cached.loads = 0
    return cached


def test_each_lattice_is_built_once_however_many_ask(build):
    with ThreadPoolExecutor(3) as pool:
        (path,) = {basis.path for basis in pool.map(build, [LATTICE] * 3)}
    assert build.loads == 1 and Basis.open(path).lattice == LATTICE
    assert build(Lattice(3.7, 5e-5, 300)).lattice.size == 300


@pytest.mark.parametrize("file", ["zarr.json", "vectors/c/0/0/0"])
def test_a_damaged_cache_is_built_again(build, file):
    key = build().key
    (build().path / file).write_bytes(b"damaged")
    assert build().key == key


def test_a_home_that_cannot_be_written_is_no_obstacle(build, tmp_path, monkeypatch):
    (tmp_path / "cache").write_text("a file, so that not even root can make the folder")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert build().lattice == LATTICE
    assert build().path.is_relative_to(tmp_path) and build.loads == 1


def test_a_basis_that_has_long_been_unused_makes_room(build):
    old, used = build().path, build(Lattice(3.7, 1e-4, 190)).path
    for path in (old, used):
        os.utime(path, (0, 0))
    build(Lattice(3.7, 1e-4, 190))
    build(Lattice(3.7, 1e-4, 180))
    assert used.exists() and not old.exists()
