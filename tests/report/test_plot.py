"""``starloom plot``. It draws only a fit that reproduces the row, so success shows that too."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from matplotlib.figure import Figure
from support.fitted_project import fitted_project
from support.mastar import MASTAR
from support.synthetic import noisy, observe
from typer.testing import CliRunner

from starloom.cli.main import app
from starloom.errors import StarloomError
from starloom.report import plot as plotting
from starloom.store.atomic import TABLE_SUFFIXES

STARS = [[4800, 2.6, -0.4, 0.1], [6300, 4.2, 0, 0]]
OPTIONS = ("--resolving-power", "1800", "--air", "--method", "paper")


def starloom(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture
def teff_of(monkeypatch, tmp_path):
    """Plots without the drawing, which takes a second, and returns the Teff that was shown."""
    rows = []

    class Blank:
        def __init__(self, fit, row, *choices):
            rows.append(row)

        def savefig(self, path, metadata):
            path.touch()

    def teff(*words):
        starloom("plot", *words, "-o", tmp_path / f"{len(rows)}.png")
        return pytest.approx(rows[-1]["teff"], rel=0.03)

    monkeypatch.setattr(plotting, "fit_figure", Blank)
    return teff


@pytest.fixture
def folder(tmp_path, basis, monkeypatch):
    """Two files of one name, one file of two spectra, and one of none."""
    monkeypatch.chdir(tmp_path)
    flux, ivar = noisy(basis.flux(np.array(STARS, float)))
    for night, row in (("a", 0), ("b", 1)):
        Path("in", night).mkdir(parents=True)
        columns = {"wavelength": MASTAR.wavelength, "flux": flux[row], "ivar": ivar[row]}
        Table(columns).write(f"in/{night}/$x^$ 星.fits")
    Table({"wavelength": [MASTAR.wavelength] * 2, "flux": flux, "ivar": ivar}).write("in/two.fits")
    Path("in/broken.fits").write_bytes(b"SIMPLE  =")
    return tmp_path


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_the_output_of_fit_is_plotted_from_any_folder(folder, teff_of, monkeypatch, suffix):
    starloom("fit", "in", "-o", f"out/stars{suffix}", *OPTIONS)
    monkeypatch.chdir("in/a")
    assert teff_of(f"../../out/stars{suffix}", "a/$x^$ 星.fits") == 4800
    assert teff_of(f"../../out/stars{suffix}", "two.fits:1") == 6300


@pytest.mark.parametrize(
    ("name", "start", "options"), [("f.png", b"\x89PNG", ()), ("f.PDF", b"%PDF", ("--no-mcmc",))]
)
def test_a_figure_is_written_and_replaced_only_when_asked(folder, name, start, options):
    starloom("fit", "in/a", "-o", "out.csv", "--fwhm", "3", *options)
    Path(name).write_text("mine")
    with pytest.raises(StarloomError, match="--overwrite"):
        starloom("plot", "out.csv", "$x^$ 星.fits", "-o", name)
    assert Path(name).read_text() == "mine"
    starloom("plot", "out.csv", "$x^$ 星.fits", "-o", name, "--overwrite")
    assert Path(name).read_bytes().startswith(start)


def test_a_catalogue_that_was_filtered_and_saved_again_is_plotted(folder):
    starloom("fit", "in", "-o", "out.csv", *OPTIONS)
    pd.read_csv("out.csv").query("not teff < 6000")[::-1].to_csv("warm.csv")
    starloom("plot", "warm.csv", "two.fits", "-o", "fit.svg")
    assert "Teff = 6" in Path("fit.svg").read_text(encoding="utf-8")


def test_a_csv_that_astropy_saved_again_is_plotted(folder, teff_of):
    starloom("fit", "in/a", "-o", "out.csv", *OPTIONS)
    Table.read("out.csv", encoding="utf-8").write("again.csv")
    assert teff_of("again.csv", "$x^$ 星.fits") == 4800


@pytest.mark.parametrize(("ra", "frame"), [(176.5, "barycentric"), (11.7675, "topocentric")])
def test_a_spectrum_is_shifted_again_only_if_it_was_for_its_fit(folder, teff_of, ra, frame):
    """An RA under 24 may be in hours."""
    star = Table.read("in/a/$x^$ 星.fits")
    star.meta = {"SPECSYS": "TOPOCENT", "MJD": 60_000.2, "RA": ra, "DEC": 10.0}
    star.write("night.fits")
    starloom("fit", "night.fits", "-o", "out.csv", *OPTIONS)
    assert pd.read_csv("out.csv")["rv_frame"].item() == frame
    assert teff_of("out.csv", "night.fits") == 4800


def test_moved_and_changed_spectra_are_reported(folder, teff_of):
    starloom("fit", "in", "-o", "out.csv", *OPTIONS)
    Path("in").rename("archive")
    with pytest.raises(StarloomError, match=r"two\.fits is not in .*--spectra"):
        teff_of("out.csv", "two.fits:0")
    assert teff_of("out.csv", "b/$x^$ 星.fits", "--spectra", "archive") == 6300
    other = "archive/a/$x^$ 星.fits"
    with pytest.raises(StarloomError, match=r"is not as it was.*now gives chi2_hf"):
        teff_of("out.csv", "b/$x^$ 星.fits", "--spectra", other)
    with pytest.raises(StarloomError, match="no longer holds 2 spectra"):
        teff_of("out.csv", "two.fits:1", "--spectra", other)


def test_a_name_that_gives_no_one_fit_is_explained(folder, teff_of):
    starloom("fit", "in", "-o", "out.csv", *OPTIONS)
    for name, message in {
        "sirius": "no spectrum 'sirius'. Its ids are a/",
        "TWO.fits": "Name one of two.fits:0, two.fits:1",
        "broken.fits": "no fit to draw: .*truncated",
    }.items():
        with pytest.raises(StarloomError, match=message):
            teff_of("out.csv", name)


def test_a_projects_catalogue_is_plotted_with_the_settings_that_made_it(folder, basis, teff_of):
    spectra = observe(basis, STARS, star_id=["0007", "0008"])
    project = fitted_project(folder / "project", spectra, exports=True, fit={"method": "paper"})
    starloom("fit", "in/b", "-o", "own.csv", "--fwhm", "3", "--project", "project")
    assert teff_of("own.csv", "$x^$ 星.fits") == 6300
    (project.root / "params.yaml").write_text("fit: {method: corrected}")
    for suffix in ("zarr", "fits", "parquet"):
        assert teff_of(project.product(f"catalogue.{suffix}"), "s0001") == 6300
    with pytest.raises(StarloomError, match="one row a spectrum"):
        teff_of(project.product("stars.fits"), "0007")

    shutil.copy(project.product("catalogue.fits"), "copy.fits")
    project.root.rename("moved")
    for words in (("copy.fits", "7"), ("own.csv", "$x^$ 星.fits")):
        with pytest.raises(StarloomError, match="--project"):
            teff_of(*words)
    assert teff_of("copy.fits", "7", "--project", "moved") == 4800


def test_a_figure_for_a_paper_has_the_chosen_range_and_panels(folder, monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda f, path, **_: (figures.append(f), path.touch()))
    starloom("fit", "in/a", "-o", "out.csv", "--fwhm", "3", "--no-mcmc")
    plot = "plot", "out.csv", "$x^$ 星.fits", "-o", "f.pdf", "--overwrite"
    starloom(*plot, "--range", "5100:5300", "--panels", "residuals, spectrum")
    spectrum, residuals = figures[0].axes
    assert spectrum.get_xlim() == residuals.get_xlim() == (5100, 5300)
    assert figures[0].get_figwidth() == 7.1 and not figures[0].get_suptitle()
    order = [line.get_label() for line in spectrum.lines]
    assert order.index("model") < order.index("data")
    for panels, count in {
        "av": 1,
        "isochrones": 1,
        "title,residuals": 1,
        "posterior,lines": 8,
    }.items():
        starloom(*plot, "--panels", panels)
        assert len(figures[-1].axes) == count
    for option, message in {
        "--range=5300:5100": "two ascending wavelengths",
        "--range=510:530": "no fitted pixels",
        "--panels=spectra": "choose from title, spectrum",
    }.items():
        with pytest.raises(StarloomError, match=message):
            starloom(*plot, option)
