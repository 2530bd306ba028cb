"""Links: the one to the installed package, and those behind which DVC would miss a change."""

import os
from pathlib import Path

from starloom.errors import StarloomError
from starloom.params import Params
from starloom.project import Project
from starloom.store.folders import PLACEHOLDER
from starloom.store.sources import PACKAGE

LINK = ".starloom"
INPUT_SECTIONS = ("survey", "calibrators", "models", "validation")
"""The sections of params.yaml that name a folder of inputs."""


def is_linked(root: Path) -> bool:
    """Whether a project's link leads to the starloom that is running."""
    return (root / LINK).resolve() == PACKAGE


def restore(root: Path, code: str = LINK) -> list[str]:
    """Make the default input folders and the link to the code, and name what was missing."""
    link, made = root / LINK, []
    if link.exists() and not link.is_symlink():
        raise StarloomError(f"{link} is not a link. Move it away; nothing was overwritten.")
    try:
        for name in (getattr(Params(), section).folder for section in INPUT_SECTIONS):
            if not (root / name).is_dir():
                (root / name).mkdir(parents=True)
                made.append(name)
            if not any((root / name).iterdir()):
                (root / name / PLACEHOLDER).touch()
        if code == LINK and not is_linked(root):
            link.unlink(missing_ok=True)
            link.symlink_to(PACKAGE, target_is_directory=True)
            made.append(LINK)
    except OSError as error:
        raise StarloomError(f"{root} cannot hold a project: {error.strerror or error}") from error
    return made


def check_tracked(project: Project) -> None:
    """Refuse to go on where DVC would record other code or inputs than those that are used."""
    params, root = project.params, project.root
    if params.code == LINK and not is_linked(root):
        raise StarloomError(
            f"{LINK} does not link to the starloom that is running, in {PACKAGE}. "
            "Run `starloom init .` to link it."
        )
    for name in INPUT_SECTIONS:
        for parent, folders, _ in os.walk(root / getattr(params, name).folder):
            folders[:] = [folder for folder in folders if not folder.startswith(".")]
            if links := [path for f in folders if (path := Path(parent, f)).is_symlink()]:
                raise StarloomError(
                    f"{links[0]} is a link to a folder, in which DVC would miss every change. Set "
                    f"{name}.folder in params.yaml to that folder, or link its files one by one."
                )
    libraries = {"survey": params.survey, "calibrators": params.calibrators}
    subfolders = (item for item in params.calibrators.libraries if not isinstance(item, str))
    for name, library in [*libraries.items(), *(("calibrators", item) for item in subfolders)]:
        table = Path(library.labels or "")
        if table.is_absolute() or ".." in table.parts:
            raise StarloomError(
                f"{name}.labels is {table}, where DVC would miss a change. Give a path inside "
                f"{name}.folder, and put the table or a link to it there."
            )
