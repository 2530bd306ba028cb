import platform
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
import xarray as xr
import yaml
from dvc.repo import Repo
from support.mock_project import (
    CATALOGUE_PATH,
    CHUNK,
    alter,
    build,
    record,
    set_params,
    stored_copy,
)
from support.shell import commit, run

from starloom import StarloomError, open_catalogue
from starloom.cli import project as command
from starloom.pipeline import dvc_file
from starloom.store.verified import add_attributes, write_store
from starloom.versions.card import software
from starloom.versions.release import artifact_versions, release


def refused(root, name, message):
    before = run(root, "git", "show-ref", "--tags")
    with pytest.raises(StarloomError, match=message):
        release(root, name)
    assert run(root, "git", "show-ref", "--tags") == before


def set_remote(root, url, level="repo"):
    with Repo(str(root)) as dvc, dvc.config.edit(level) as config:
        config["core"]["remote"] = "storage"
        config["remote"]["storage"] = {"url": str(url)}
    commit(root)


def test_the_tag_is_annotated_with_the_data_card(released):
    assert run(released.root, "git", "cat-file", "-t", "v2") == "tag\n"
    card = run(released.root, "git", "show", "--no-patch", "v2")
    for line in (
        "4 spectra of 4 stars; 3 spectra are valid.",
        "## Inputs\n\n- data/inputs/survey: 1 file, 20 bytes",
        "- fit.chain.burn_in: 500 (default 300)",
        "| spectra | 4 |",
        "| star_id |  | Name of the star, shared by its visits |\n| teff | K | Effective",
        "| poor_fit | 1 | No model matches",
        "Lazarz et al. 2022",
    ):
        assert line in card
    assert "MILES" not in card


def test_the_printed_push_publishes_the_tag(released, tmp_path, monkeypatch, capsys):
    run(tmp_path, "git", "init", "--bare")
    run(released.root, "git", "remote", "add", "archive", tmp_path)
    (released.root / "sun.fits").write_text("a stray file does not stand in the way")
    monkeypatch.chdir(released.root)
    monkeypatch.setattr(dvc_file, "check_current", lambda _: None)  # the pipeline is a mock
    command.release("dr3;a")
    assert run(tmp_path, "git", "tag") == ""
    run(released.root, "sh", "-c", capsys.readouterr().out.splitlines()[-1])
    assert run(tmp_path, "git", "tag") == run(released.root, "git", "tag", "--list", "*dr3*") != ""
    assert run(released.root, "git", "status", "--porcelain") == "?? sun.fits\n"


def test_unusable_names_are_refused(released):
    refused(released.root, "v1", "never moves")
    refused(released.root, "1.0", r"catalogue@v1\.0\.0 exists")
    refused(released.root, run(released.root, "git", "branch", "--show-current").strip(), "branch")
    for name in ("--force", "-d", "two words", "", "a..b", "HEAD"):
        refused(released.root, name, "cannot name a git tag")


def test_a_stale_pipeline_is_refused(released):
    set_params(released.root, {"fit.mcmc": False})
    commit(released.root)
    refused(released.root, "v3", "stale at .*build")


def test_uncommitted_work_is_refused(released):
    run(released.root, "git", "rm", "--cached", "dvc.lock")
    refused(released.root, "v3", r"uncommitted changes in dvc\.lock")
    commit(released.root)
    with (released.root / "params.yaml").open("a") as file:
        file.write("# a comment\n")
    refused(released.root, "v3", r"uncommitted changes in params\.yaml")


def test_without_a_remote_the_command_that_adds_one_is_given(released, capsys):
    (released.root / ".dvc/config").write_text("")
    refused(released.root, "v3", "dvc remote add --default storage")
    set_remote(released.root, released.remote, "local")
    release(released.root, "v3")
    assert "The remote is not in .dvc/config" in capsys.readouterr().out


def test_a_relative_remote_is_refused(released):
    set_remote(released.root, "../remote")
    refused(released.root, "v3", "dvc remote modify storage url /")


def test_a_failed_push_leaves_no_tag(released):
    shutil.rmtree(released.remote)
    released.remote.write_text("a file where the folder should be")
    refused(released.root, "v3", "othing was tagged")


@pytest.mark.parametrize("damage", [Path.unlink, alter])
def test_a_damaged_remote_is_not_released(released, damage):
    damage(stored_copy(released.remote, released.root / CATALOGUE_PATH / CHUNK))
    refused(released.root, "v3", CHUNK)


def test_a_link_to_another_installation_is_refused(released, tmp_path):
    (released.root / ".starloom").unlink()
    (released.root / ".starloom").symlink_to(tmp_path)
    refused(released.root, "v3", r"starloom init \.")


@pytest.mark.slow
def test_dvc_takes_dr10_for_newer_than_dr9(released, tmp_path):
    for name, teff in (("dr9", 4009.0), ("dr10", 4010.0)):
        build(released.root, {"a": teff})
        release(released.root, name)
    get = ("dvc", "artifacts", "get", released.url, "catalogue", "-o")
    run(tmp_path, *get, "newest")
    run(tmp_path, *get, "named", "--rev", "v0.0.0-dr9")
    assert open_catalogue(tmp_path / "newest").teff.item() == 4010
    assert open_catalogue(tmp_path / "named").teff.item() == 4009


@pytest.mark.parametrize(
    "names",
    [
        ["v1", "v1.1-rc9", "v1.1-rc10", "v1.1", "dr2", "edr3", "dr3", "dr3.9", "dr3.10", "v4"],
        ["spring", "autumn", "2024-09", "2024-10"],
    ],
)
def test_artifacts_rank_as_their_releases_do(names):
    from semver import Version  # DVC sorts by it

    ranks = [
        max(Version.parse(found[1:]) for found in artifact_versions(name, turn))
        for turn, name in enumerate(names)
    ]
    assert ranks == sorted(set(ranks))


def test_the_card_names_the_software_that_built_the_catalogue(released):
    pins = software().split()
    assert {f"{name}=={version(name)}" for name in ("numpy", "llvmlite", "distributed")} < set(pins)
    assert pins[0] == f"python=={platform.python_version()}" and "pytest" not in software()

    then = "python==3.11.1 starloom==0.2.5 numba==0.60 numpy==2.0"
    add_attributes(released.root / CATALOGUE_PATH, {"built_with": then})
    record(released.root)
    release(released.root, "v3")
    card = run(released.root, "git", "tag", "--list", "--format=%(contents)", "v3")
    assert "python 3.11.1 and starloom 0.2.5" in card and "\nnumba==0.60\nnumpy==2.0\n" in card


def test_a_whole_correction_of_private_calibrators_is_not_pushed(released):
    path, pipeline = "data/products/correction.zarr", released.root / "dvc.yaml"
    stages = yaml.safe_load(pipeline.read_text())
    stages["stages"]["build"]["outs"].append(path)
    pipeline.write_text(yaml.safe_dump(stages))
    write_store(xr.Dataset({"vectors": ("pixel", [1.0])}), released.root / path, "correction")
    set_params(released.root, {"calibrators.libraries": ["miles", "folder"]})
    record(released.root)
    refused(released.root, "v3", "would give away the private calibrators")
