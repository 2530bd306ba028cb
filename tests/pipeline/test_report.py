"""The validate and report stages, on synthetic surveys."""

import json
import re
import shutil

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support.fitted_project import fitted_project, report_on, run_stage
from support.synthetic import observe, real_looking

from starloom.project import Project

NASTY = "<script>$_{x}$&星</script>"
STARS = 12
UNTRAINED = {"train": False}


def sections(page):
    return dict(re.findall(r'<section id="(.*?)">(.*?)</section>', page, re.DOTALL))


def not_run(page):
    return {name for name, text in sections(page).items() if "Not run" in text[:150]}


def metrics(project):
    return json.loads(project.metrics("validation").read_text())


@pytest.fixture(scope="module")
def full(tmp_path_factory, basis):
    """Two visits of each star, an unreadable file, and a reference table of every kind."""
    rng = np.random.default_rng(0)
    stars = pd.DataFrame({"teff": np.linspace(5100, 6600, STARS), "logg": 4.2, "feh": -0.1})
    stars = stars.assign(
        alpha=0.0, ebv=rng.uniform(0, 0.3, STARS), ra=np.arange(STARS) + 1.0, dec=5
    )
    stars["star_id"] = [NASTY, *(f"star{n}" for n in range(1, STARS))]
    visits = stars.loc[[*range(STARS), *range(STARS), 0]]
    count = len(visits)
    spectra = observe(
        basis,
        visits[["teff", "logg", "feh", "alpha"]],
        av=3.1 * visits["ebv"].to_numpy(),
        spectrum_id=[f"{star}-{row}" for row, star in enumerate(visits["star_id"])],
        read_error=[""] * (count - 1) + [f"cannot read {NASTY} {{{{ 7 * 7 }}}} &amp; <!--"],
        **{name: visits[name] for name in ("star_id", "ra", "dec")},
        **{f"known_{name}": visits[name] for name in ("teff", "logg", "feh")},
    )
    project = fitted_project(tmp_path_factory.mktemp("full"), spectra, fit={"method": "paper"})
    folder = project.root / "data/inputs/references"
    stars[["star_id", "ebv"]].to_csv(folder / "dust<b>.csv", index=False)
    gaia = stars[["ra", "dec"]].assign(Teff=stars["teff"] - 100, parallax=10, phot_g_mean_mag=9)
    gaia.assign(bp_rp=5000 / stars["teff"] + 1.3 * stars["ebv"]).to_csv(folder / "gaia.csv")
    stars[["star_id"]].assign(g=12, r=11.5, i=11.4).to_csv(folder / "ps1.csv", index=False)
    return project, report_on(project)


def test_injected_truth_reaches_the_metrics(full):
    found = metrics(full[0])
    assert found["references"]["known_labels"]["teff"]["all"]["offset"] == pytest.approx(0, abs=10)
    assert found["references"]["gaia.csv"]["teff"]["all"]["offset"] == pytest.approx(100, abs=10)
    assert found["dust"]["dust<b>.csv"]["slope"] == pytest.approx(3.1, abs=0.1)
    assert found["repeats"]["teff"]["pairs"] == STARS
    assert found["gaia"]["teff_colour_correlation"] < -0.9
    assert "ps1.csv" not in found["tables"] and "ps1.csv: PS1" in found["ssf_anchored_photometry"]
    assert found["tables"]["gaia.csv"]["matched_by_position"] == 2 * STARS + 1
    assert found["tables"]["dust<b>.csv"]["matched_by_id"] == 2 * STARS + 1


def test_the_page_shows_every_check_with_the_metrics_numbers(full):
    project, page = full
    found, parts = metrics(project), sections(page)
    assert not_run(page) == {"dereddened", "ssf-photometry"}  # no MILES star for B−V
    for name in ("diagrams", "errors", "references", "arms", "repeats", "dust", "gaia", "balmer"):
        assert "<img" in parts[name], name
    assert f"<td>{found['dust']['dust<b>.csv']['slope']:.3f}</td>" in parts["dust"]
    assert f"<td>{found['repeats']['teff']['delta']:.2f}</td>" in parts["repeats"]
    assert "unreadable</td><td>1</td>" in parts["flags"]
    assert "ATLAS-A against MILES</td><td>532</td><td>3.7</td><td>4.2</td>" in parts["ssf"]
    assert "Untrained" in parts["ssf"] and "ps1.csv" in parts["ssf-photometry"]


def test_a_private_survey_is_drawn_only_in_a_page_that_is_not_pushed(full):
    project, page = full
    assert "<img" not in sections(page)["worst"] and sections(page)["worst"].count("<tr><td") == 10
    assert "<img" in project.product("private/worst-fits.html").read_text(encoding="utf-8")


def test_the_page_loads_nothing_and_users_text_stays_text(full):
    project, page = full
    assert all(link.startswith(("#", "data:")) for link in re.findall('(?:src|href)="(.{5})', page))
    assert not re.search(r"<script|<link|<b>|url\(|@import|https?:", page)
    assert "cannot read &lt;script&gt;$_{x}$&amp;星" in page
    assert str(project.root) not in page
    assert "&amp;lt;" not in page and "{{ 7 * 7 }} &amp;amp; &lt;!--" in page


def test_publishing_the_survey_adds_its_spectra_and_nothing_else_changes_a_byte(full, tmp_path):
    """Neither another folder nor another matplotlibrc does."""
    copy = Project(shutil.copytree(full[0].root, tmp_path / "copy"))
    with (copy.root / "params.yaml").open("a") as file:
        file.write("release: {publish: [survey]}\n")
    with matplotlib.rc_context({"font.size": 30, "savefig.dpi": 20, "text.usetex": True}):
        run_stage(copy, "validate")
        run_stage(copy, "report")
    for name in ("private/worst-fits.html", "validation.zarr/zarr.json"):
        assert copy.product(name).read_bytes() == full[0].product(name).read_bytes()
    drawn = sections(copy.product("private/worst-fits.html").read_text("utf-8"))
    page = copy.product("report/index.html").read_text("utf-8")
    assert list(drawn) == ["worst"] and sections(page) == sections(full[1]) | drawn


def test_one_unlabelled_spectrum_has_a_report_that_says_what_is_missing(tmp_path):
    spectrum = real_looking([5777, 4.4, 0, 0], dereddened=True)
    page = report_on(fitted_project(tmp_path, spectrum, fit={"mcmc": False}, ssf=UNTRAINED))
    assert not_run(page) == {"references", "repeats", "dust", "gaia", "ssf-photometry"}
    assert "data/inputs/references" in sections(page)["dust"]
    assert page.count("Untrained") == 5


@pytest.mark.parametrize("fitted", [False, True])
def test_a_survey_without_a_valid_row_has_a_report(tmp_path, basis, fitted):
    spectra = observe(basis, [[5777, 4.4, 0, 0]] * 2, known_teff=5777)
    spectra["ivar"][0, 10:] = 0
    spectra["flux"][1] = xr.ones_like(spectra["flux"][1]) * fitted
    page = report_on(fitted_project(tmp_path, spectra, ssf=UNTRAINED))
    assert "0 of 2 spectra are valid" in page and "too_short" in sections(page)["flags"]
    assert {"errors", "arms", "balmer"} <= not_run(page)
    assert ("worst" in not_run(page)) != fitted
