"""Running one stage, as the commands in dvc.yaml do, and the stages that only link or copy."""

import os
import shutil
from pathlib import Path
from pkgutil import resolve_name

from starloom.errors import StarloomError
from starloom.pipeline.dvc_file import check_current
from starloom.pipeline.stages import STAGES, Stage
from starloom.project import Project
from starloom.store.folders import emptied, link_or_copy
from starloom.store.manifest import SEAL, read_attributes
from starloom.store.verified import add_attributes, write_store
from starloom.versions.git import dvc
from starloom.versions.init import INPUT_SECTIONS, check_tracked, restore

_INPUTS = {"grid": "models", "ingest": "survey", "catalogue": "ages", "validate": "validation"}
"""The stages that read a user's folder, and the section that names it, if their item does not."""


def run_stage(project: Project, name: str, item: str | None = None) -> None:
    """Check that DVC tracks all that the stage will use, and then run it."""
    if name not in STAGES:
        raise StarloomError(f"There is no stage {name!r}. The stages are {', '.join(STAGES)}.")
    stage = STAGES[name]
    if (item or "") not in (stage.items or [""]):
        raise StarloomError(f"The {name} stage takes {' or '.join(stage.items) or 'no item'}.")
    check_current(project.root, [name])
    if not stage.only_copies:
        check_tracked(project)
    if name in _INPUTS and (project.root / ".dvc").is_dir():
        _check_not_ignored(project, item or _INPUTS[name])
    resolve_name(f"starloom.pipeline.{stage.entry}")(project, *([item] if item else []))
    if not stage.only_copies:
        _record_origins(project, stage, item or "")
    if name == "correction":
        _withhold_correction(project)


def _check_not_ignored(project: Project, section: str) -> None:
    """Refuse an input that .dvcignore hides, for dvc.lock would not describe what was read."""
    from starloom.spectra.inputs import data_files

    paths = [
        f"{folder}/{file}".replace("\n", " ")
        for folder in (getattr(project.params, section).folder, "data/downloads")
        if (project.root / folder).is_dir()
        for file in data_files(project.root / folder)
    ]
    said = dvc(project.root, "check-ignore", "--stdin", text="\n".join(paths), status=1)
    if hidden := said.splitlines():
        others = f" and {len(hidden) - 1:,} more" * (len(hidden) > 1)
        raise StarloomError(
            f".dvcignore hides {hidden[0]}{others}, so DVC would not record all that is read. "
            "Move such files out of the input folders, or remove their pattern from .dvcignore."
        )


def _record_origins(project: Project, stage: Stage, item: str) -> None:
    """Each store names its inputs' grid and calibrators, and a pushed one its software too."""
    from starloom.versions.card import software

    read, pushed, private = (
        [project.root / path.replace("${key}", item) for path in paths if path.endswith(".zarr")]
        for paths in (stage.reads, stage.products, stage.private)
    )
    origins: dict[str, str] = {}
    for attrs in map(read_attributes, read):
        attrs.setdefault("grid", attrs.get("models"))
        origins |= {key: attrs[key] for key in ("grid", "calibrators") if attrs.get(key)}
    for path in private:
        add_attributes(path, origins)
    for path in pushed:
        add_attributes(path, origins | {"built_with": software()})


def _withhold_correction(project: Project) -> None:
    """A correction's vectors, residuals and variance give away the spectra that taught it.

    One that private spectra taught moves to where DVC pushes nothing. Its checksum stays behind,
    so that the later stages still run again when it changes.
    """
    import xarray as xr

    pushed, private = project.product("correction.zarr"), project.product("private/correction")
    emptied(private)
    if project.params.fit.method == "paper" or project.params.is_public("calibrators"):
        return
    attrs = read_attributes(pushed)
    shutil.rmtree(private)
    pushed.rename(private)
    kept = {key: attrs[key] for key in ("grid", "calibrators", "built_with") if key in attrs}
    write_store(xr.Dataset(attrs=kept | {"withheld": attrs[SEAL]}), pushed, "correction")
    print(f"Private spectra taught it, so it is in {private}, which no release holds.")


def prepare(project: Project) -> None:
    """The first stage, which gives a clone or an experiment the code's link and input folders.

    ``dvc exp run --temp`` and ``--queue`` build in a new checkout, and name the project that it
    came from in DVC_ROOT. The inputs, the products that DVC does not cache, and the cache of fits
    and downloads are linked from there.
    """
    root = project.root.resolve()
    origin = Path(os.environ.get("DVC_ROOT", root)).resolve()
    if root.is_relative_to(origin / ".dvc" / "tmp"):
        for section in INPUT_SECTIONS:
            folder = getattr(project.params, section).folder
            if (root / folder).resolve().is_relative_to(root) and (origin / folder).is_dir():
                shutil.copytree(
                    origin / folder, root / folder, copy_function=_link, dirs_exist_ok=True
                )
        for store in ("grid.zarr", "survey.zarr", "calibrators.zarr", "private"):
            built = Project(origin).product(store)
            if built.is_dir() and not project.product(store).exists():
                shutil.copytree(built, project.product(store), copy_function=link_or_copy)
        if not project.cache.exists():
            Project(origin).cache.mkdir(parents=True, exist_ok=True)
            project.cache.parent.mkdir(exist_ok=True)
            project.cache.symlink_to(Project(origin).cache)
    restore(root, project.params.code)
    marker = project.download("prepared")
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.write_text("The prepare stage runs wherever this file is missing.\n", encoding="utf-8")


def _link(source: str, target: str) -> None:
    """A file that git or DVC has checked out stays as it is."""
    if not os.path.lexists(target):
        Path(target).symlink_to(source)


def publish(project: Project, name: str) -> None:
    """Copy a store that release.publish lists. DVC caches the copy, and so pushes it."""
    store = f"{name}.zarr"
    shutil.copytree(project.product(store), project.product(f"published/{store}"))
