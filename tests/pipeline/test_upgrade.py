import pytest
import yaml
from support.mock_project import set_params

from starloom import StarloomError
from starloom.params import read_params
from starloom.params.section import flatten, nest
from starloom.pipeline.download import download_survey
from starloom.pipeline.dvc_file import BACKUP, check_current, render_pipeline, upgrade_project
from starloom.project import Project
from starloom.store.sources import PACKAGE
from starloom.versions.init import create_project

OLD = flatten(yaml.safe_load((PACKAGE / "data/params-0.1.0.yaml").read_bytes()))
MINE = {"cmd": "python plot.py", "deps": ["data/products/catalogue.fits"]}


@pytest.fixture
def root(tmp_path):
    """A project of 0.1.0, to which the user added a stage and a plot."""
    stages = {"fit": {"cmd": "starloom stage fit"}, "figure": MINE}
    create_project(tmp_path, yaml.safe_dump({"stages": stages, "plots": ["mine.png"]}))
    (tmp_path / "params.yaml").write_text(yaml.safe_dump(nest(OLD | {"code": ".starloom"})))
    (tmp_path / ".gitignore").write_text("/mine")
    return tmp_path


def lock(root, **stage):
    (root / "dvc.lock").write_text(yaml.safe_dump({"stages": {"ingest": stage}}))


def test_the_users_values_stages_and_lines_are_kept(root, capsys):
    set_params(root, {"fit.max_velocity": 450, "grid.broadest": 4})
    before = (root / "params.yaml").read_text()
    with pytest.raises(StarloomError, match=r"params\.yaml .* `starloom upgrade`"):
        check_current(root)
    upgrade_project(root)
    assert "params.yaml" in capsys.readouterr().out.splitlines()[-1]
    check_current(root)

    params = read_params(root / "params.yaml")
    assert (params.fit.max_velocity, params.grid.broadest_kms) == (450, 276.12)
    pipeline = yaml.safe_load((root / "dvc.yaml").read_text())
    assert (pipeline["stages"].pop("figure"), pipeline["plots"].pop()) == (MINE, "mine.png")
    assert pipeline == yaml.safe_load(render_pipeline())
    assert (root / ".gitignore").read_text().startswith("/mine\n/.starloom\n")
    assert (root / BACKUP / "params.yaml").read_text() == before
    upgrade_project(root)
    assert capsys.readouterr().out == "The project is up to date.\n"


def test_a_pipeline_that_lacks_a_stages_code_is_refused(root):
    upgrade_project(root)
    pipeline = yaml.safe_load((root / "dvc.yaml").read_text())
    pipeline["stages"]["fit"]["deps"].pop()
    (root / "dvc.yaml").write_text(yaml.safe_dump(pipeline))
    with pytest.raises(StarloomError, match=r"The fit stage .* `starloom upgrade`"):
        check_current(root, ["fit"])


def test_a_folder_with_only_labels_meant_miles_and_a_clones_empty_one_did_not(root):
    (root / "data/inputs/calibrators/labels.csv").write_text("id,Teff\n221,8000\n")
    folders = [f"data/inputs/{name}" for name in ("survey", "calibrators")]
    lock(root, deps=[{"path": path, "md5": "a.dir", "nfiles": 1} for path in folders])
    upgrade_project(root)
    params = read_params(root / "params.yaml")
    assert (params.survey.source, params.calibrators.libraries) == ("folder", ("miles",))


def test_a_finished_download_is_not_fetched_again(root):
    urls = ["unreachable/spectra.fits"]
    set_params(root, {"survey.urls": urls})
    lock(root, params={"params.yaml": {"survey.urls": urls}})
    (root / "data/downloads/survey").mkdir(parents=True)
    (root / "data/downloads/survey/spectra.fits").write_text("gigabytes")
    upgrade_project(root)
    download_survey(Project(root))
    assert (root / "data/downloads/survey/spectra.fits").read_text() == "gigabytes"


def test_wrong_settings_change_nothing(root):
    set_params(root, {"fit.method": "best"})
    before = (root / "dvc.yaml").read_text()
    with pytest.raises(StarloomError, match=r"fit\.method"):
        upgrade_project(root)
    assert (root / "dvc.yaml").read_text() == before
