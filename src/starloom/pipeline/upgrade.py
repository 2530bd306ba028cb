"""Bringing a project's files up to date with the starloom that is installed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from starloom.errors import StarloomError
from starloom.params import parse_params, read_yaml, render_params
from starloom.pipeline.download import kept_copy, survey_files
from starloom.pipeline.dvc_file import render_pipeline
from starloom.project import Project
from starloom.spectra.inputs import find_inputs
from starloom.store.atomic import replacing
from starloom.store.folders import link_or_copy
from starloom.versions.init import IGNORED
from starloom.versions.link import LINK, restore
from starloom.versions.lock import files_lost, last_built

BACKUP = "data/cache/before-upgrade"


@dataclass
class Upgrade:
    """The files that were rewritten, and a sentence for each thing that the user should know."""

    changed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def upgrade_project(root: Path) -> Upgrade:
    """Rewrite params.yaml and dvc.yaml. The user's values, stages and plots are kept."""
    if not (root / ".dvc").is_dir() or not (root / "params.yaml").is_file():
        raise StarloomError(
            f"{root.resolve()} is not the top folder of a starloom project, which has params.yaml "
            "and .dvc. Name that folder, or run this there."
        )

    def was_used(folder: str) -> bool:
        is_here = (root / folder).is_dir() and find_inputs([root / folder]).spectra
        return bool(is_here) or files_lost(root, folder)

    params, notes = parse_params(read_yaml(root / "params.yaml"), "params.yaml", was_used)
    existing = read_yaml(root / "dvc.yaml") if (root / "dvc.yaml").exists() else {}
    texts = {"dvc.yaml": render_pipeline(existing), "params.yaml": render_params(params)}
    if params.code == LINK:
        texts |= {name: _with_lines(root / name, lines) for name, lines in IGNORED.items()}

    done = Upgrade(restore(root, params.code), notes)
    _keep_downloads(Project(root), params.survey.urls)
    for name, text in texts.items():
        path = root / name
        if path.exists():
            if path.read_bytes() == text.encode():
                continue
            (root / BACKUP).mkdir(parents=True, exist_ok=True)
            (root / BACKUP / name).write_bytes(path.read_bytes())
        with replacing(path, True, [path.suffix]) as draft:
            draft.write_text(text, encoding="utf-8")
        done.changed.append(name)
    if (root / BACKUP).is_dir() and texts.keys() & done.changed:
        done.notes.append(f"The former files, with any comments of yours, are in {BACKUP}.")
    return done


def _with_lines(path: Path, wanted: Iterable[str]) -> str:
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return "".join(f"{line}\n" for line in [*lines, *(w for w in wanted if w not in lines)])


def _keep_downloads(project: Project, urls: tuple[str, ...]) -> None:
    """0.1.0 kept no copy of a finished download, so the next build would fetch it again."""
    recorded = last_built(project.root).parameters
    for url, name in survey_files(urls).items():
        file, kept = project.download("survey") / name, kept_copy(project, url)
        if url in recorded.get("survey.urls", ()) and file.is_file() and not kept.exists():
            kept.parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(file, kept)
