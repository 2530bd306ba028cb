from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr
from support.mastar import MASTAR
from threadpoolctl import threadpool_limits

from starloom import StarloomError
from starloom.grid.build import write_cube
from starloom.grid.cube import make_cube
from starloom.grid.models import ModelGrid, starter_grid
from starloom.params.grid import Cube
from starloom.spectral.lattice import Lattice
from starloom.store.verified import open_store

CENTRE = 2000.3


def one_line(resolving_power=5000, span=(-100, 4700), step=0.3, floor=1.0):
    """A flat model with one Gaussian line of area 0.5 pixels, as wide as the resolution."""
    position = np.arange(*span, step)
    sigma = MASTAR.sigma_of(resolving_power)
    line = np.exp(-0.5 * ((position - CENTRE) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
    model = MASTAR.wavelength_at(position), floor - 0.5 * line
    return ModelGrid("one line", np.array([[5000.0, 4, 0, 0]]), resolving_power, lambda _: model)


@pytest.mark.parametrize(("resolving_power", "step"), [(5000, 0.3), (2000, 0.5), (50_000, 0.02)])
def test_a_line_has_each_width_and_is_integrated_over_pixels(resolving_power, step):
    cube = make_cube(one_line(resolving_power, step=step), Cube())
    edges = np.arange(MASTAR.size + 1) - 0.5
    expected = 1 - 0.5 * np.diff(ndtr((edges - CENTRE) / cube["sigma"].values[:, None]))
    assert cube.sizes["sigma"] == 17
    np.testing.assert_allclose(cube["flux"].values[:, 0], expected, atol=1e-3)


def test_broad_models_raise_the_narrowest_width():
    assert make_cube(one_line(2000), Cube())["sigma"][0] == pytest.approx(0.922, abs=1e-3)


def test_flux_is_missing_beyond_a_short_model():
    flux = make_cube(one_line(span=(1000, 3000)), Cube())["flux"].values[0, 0]
    assert np.isnan(flux[:1000]).all() and np.isnan(flux[3000:]).all()
    assert np.isfinite(flux[1010:2990]).all()


@pytest.mark.parametrize(
    ("models", "cause"),
    [
        (one_line(span=(5000, 6000)), "too little"),
        (one_line(floor=0.0), "zero or negative"),
        (one_line(200), "grid.broadest_kms"),
    ],
)
def test_unusable_models_are_named(models, cause):
    with pytest.raises(StarloomError, match=f"one line.*{cause}"):
        make_cube(models, Cube()).compute()


def test_an_unusable_models_file_is_named():
    with pytest.raises(StarloomError, match=r"a\.fits \(Teff 5000, .*zero or negative"):
        make_cube(replace(one_line(floor=0.0), files=["a.fits"]), Cube()).compute()


@pytest.mark.parametrize("lattice", [Lattice(4.18, 2e-5, 2500), Lattice(3.6, 3e-4, 150)])
def test_widths_are_in_km_per_second_on_any_lattice(lattice):
    centre, own = lattice.size / 2 + 0.3, lattice.sigma_of(20_000)
    position = np.arange(-50, lattice.size + 50, own / 3)
    line = np.exp(-0.5 * ((position - centre) / own) ** 2) / (own * np.sqrt(2 * np.pi))
    model = lattice.wavelength_at(position), 20 - 0.5 * line
    models = ModelGrid("one line", np.array([[5000.0, 4, 0, 0]]), 20_000, lambda _: model)
    cube = make_cube(models, Cube(widths=2, narrowest_kms=150, broadest_kms=300), lattice)
    sigma = np.array([[150], [300]]) / lattice.pixel_speed
    expected = 20 - 0.5 * np.diff(ndtr((np.arange(lattice.size + 1) - 0.5 - centre) / sigma))
    np.testing.assert_allclose(cube["flux"].values[:, 0], expected, atol=1e-3)
    assert Lattice.of(cube["wavelength"].values) == lattice


def test_the_stored_cube_does_not_depend_on_the_number_of_cores(tmp_path):
    """Threads change the last digits of the starter models, and so their faintest pixels."""
    labels = np.array([[teff, 4, 0, 0] for teff in (4000.0, 5000, 6000, 7000)])
    for threads in (1, 2):
        with threadpool_limits(threads):
            write_cube(
                replace(starter_grid(), labels=labels), Cube(widths=2), tmp_path / str(threads)
            )
    assert open_store(tmp_path / "1", "grid").equals(open_store(tmp_path / "2", "grid"))
