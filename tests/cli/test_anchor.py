import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from support.fitted_project import fitted_project, run_stage
from support.synthetic import observe
from typer.testing import CliRunner

import starloom
from starloom.cli.main import app
from starloom.project import Project


def anchor(table, project):
    words = ["anchor", str(table), "--project", str(project.root)]
    return CliRunner().invoke(app, words, catch_exceptions=False).output


@pytest.fixture(scope="module")
def project(tmp_path_factory, basis):
    labels = np.random.default_rng(0).uniform((5400, 4.1, -0.8, 0), (6300, 4.5, 0.1, 0.2), (16, 4))
    return fitted_project(tmp_path_factory.mktemp("project"), observe(basis, labels))


def test_the_printed_settings_put_the_catalogue_on_the_tables_scale(project, tmp_path):
    project = Project(shutil.copytree(project.root, tmp_path / "copy"))
    before = starloom.open_catalogue(project.root).load()
    wanted = {"teff": before["teff"].values + 100, "feh": before["feh"].values - 0.2}
    pd.DataFrame({"star_id": before["star_id"].values} | wanted).to_csv(
        tmp_path / "mine.csv", index=False
    )
    settings = yaml.safe_load(anchor(tmp_path / "mine.csv", project))
    (project.root / "params.yaml").write_text(yaml.safe_dump(settings))
    for stage in ("fit", "catalogue"):
        run_stage(Project(project.root), stage)
    after = starloom.open_catalogue(project.root)
    assert np.median(after["teff"] - wanted["teff"]) == pytest.approx(0, abs=15)
    assert np.median(after["feh"] - wanted["feh"]) == pytest.approx(0, abs=0.03)
    assert np.median(after["logg"] - before["logg"]) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("star_id,teff\ns0001,5800\n", "an anchor needs 10"),
        ("star_id,teff\nx,5800\n", "no labels of"),
    ],
)
def test_too_few_stars_are_refused(project, tmp_path, text, cause):
    (tmp_path / "mine.csv").write_text(text)
    with pytest.raises(starloom.StarloomError, match=cause):
        anchor(tmp_path / "mine.csv", project)
