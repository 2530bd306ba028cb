"""The commands that make, build, upgrade, release, compare and export a project."""

import shlex
import sys
import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from starloom.cli.predict import Remote
from starloom.errors import StarloomError


def init(
    folder: Annotated[Path, Argument(help="A new or existing folder, or a clone.")],
    remote: Annotated[
        str | None, Option(help="The folder or s3:// URL that releases are pushed to.")
    ] = None,
) -> None:
    """Make a git and DVC project for your own data, or link a clone of one to this starloom."""
    from starloom.pipeline.dvc_file import check_current, render_pipeline
    from starloom.versions.init import create_project, is_project, restore

    if not is_project(folder):
        create_project(folder, render_pipeline(), remote)
        print(
            f"Made a project in {folder}. Put your spectra in its data/inputs/survey, then:\n"
            f"  cd {shlex.quote(str(folder.resolve()))}\n  dvc repro"
        )
        return
    if remote is not None:
        raise StarloomError(f"{folder} is already a project. Use `dvc remote add --default` there.")
    made = restore(folder)
    if not (folder / "dvc.yaml").exists():
        (folder / "dvc.yaml").write_text(render_pipeline(), encoding="utf-8")
        made.append("dvc.yaml")
    if not made:
        raise StarloomError(f"{folder} is already a starloom project. Nothing was overwritten.")
    print(f"Restored {', '.join(made)}. `dvc pull` fetches the products.")
    try:
        check_current(folder)
    except StarloomError as outdated:
        print(outdated)


def stage(
    name: Annotated[str, Argument(help="A stage that `dvc stage list` shows.")],
    item: Annotated[str | None, Argument(help="The library or the SSF model.")] = None,
) -> None:
    """Run one pipeline stage in the current project, as `dvc repro` does."""
    from starloom.pipeline.runner import run_stage
    from starloom.project import Project

    try:
        run_stage(Project(Path()), name, item)
    except BaseException:
        advice = f"The {name} stage did not finish. `dvc repro` continues from here."
        if Path("dvc.lock").exists():
            advice += (
                " To get the last products back instead, run "
                "`dvc checkout --force --allow-missing dvc.yaml`."
            )
        print(advice, file=sys.stderr)
        raise


def upgrade(
    folder: Annotated[Path, Argument(help="The project's top folder.")] = Path(),
) -> None:
    """Bring a project's dvc.yaml and params.yaml up to date, and keep your settings."""
    from starloom.pipeline.dvc_file import upgrade_project

    upgrade_project(folder)


def release(name: Annotated[str, Argument(help="The new git tag, such as v1.")]) -> None:
    """Push the current project's products to its DVC remote, then tag them with a data card."""
    from starloom.pipeline.dvc_file import check_current
    from starloom.versions.release import release as publish

    check_current(Path())
    publish(Path(), name)


def refill(
    source: Annotated[
        str | None, Option("--from", help="Where you moved the remote: a folder or a URL.")
    ] = None,
) -> None:
    """Fill an emptied DVC remote again, with everything but what gives away private spectra."""
    from starloom.versions.refill import refill as push_again

    push_again(Path(), source)


def anchor(
    table: Annotated[Path, Argument(help="Reference labels, with ids or positions.")],
    project: Annotated[Path, Option(help="A built project whose survey has those stars.")] = Path(),
) -> None:
    """Measure the settings that put a project's labels on the scale of a reference table."""
    import yaml

    from starloom.project import Project
    from starloom.validation.anchoring import measure_anchor

    found, table_of_misses = measure_anchor(Project(project), table.expanduser())
    misses = table_of_misses.to_string(float_format="{:.3g}".format)
    notes = f"Catalogue − reference, for the stars that set the anchor:\n{misses}\n"
    notes += "Put these values under fit.anchor in params.yaml, and run `dvc repro`."
    settings = {"fit": {"anchor": found.model_dump(mode="json")}}
    print(textwrap.indent(notes, "# "))
    print(yaml.safe_dump(settings, sort_keys=False, default_flow_style=None), end="")


Repo = Annotated[str, Option(help="The project's folder or git URL.")]


def diff(
    old: Annotated[str, Argument(help="A release, or any git revision.")],
    new: Annotated[
        str | None, Argument(help="Another; by default the workspace as last built.")
    ] = None,
    repo: Repo = ".",
    remote: Remote = None,
    every_name: Annotated[
        bool, Option("--all", help="Name every star and spectrum, not the first ten.")
    ] = False,
) -> None:
    """Show how parameters, inputs, stars, labels and flags changed between two versions."""
    from starloom.versions.diff import describe_changes
    from starloom.versions.repository import open_version

    versions = (open_version(repo, rev, remote) for rev in (old, new))
    print(describe_changes(*versions, every_name=every_name))


def export(
    output: Annotated[Path, Option("--output", "-o", help="A new or empty folder.")],
    rev: Annotated[
        str | None, Argument(help="A release or any git revision; by default the workspace.")
    ] = None,
    repo: Repo = ".",
    remote: Remote = None,
    columns: Annotated[
        str, Option(help="More columns for the journal's tables, as in av,snr; or all.")
    ] = "",
) -> None:
    """Write the tables, references and metadata that a journal and an archive ask for."""
    from starloom.versions.export import export as write
    from starloom.versions.repository import open_version

    names = write(open_version(repo, rev, remote), output, rev, columns.replace(",", " ").split())
    print(f"Wrote {', '.join(names)} in {output}.")
