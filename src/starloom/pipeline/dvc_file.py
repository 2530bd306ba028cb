"""The text of dvc.yaml, and bringing a project's files up to date with this starloom."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from starloom.errors import StarloomError
from starloom.params import Params, parse_params, read_yaml, render_params
from starloom.params.migration import is_outdated
from starloom.pipeline.download import kept_copy, survey_files
from starloom.pipeline.stages import ARTIFACTS, PLOTS, STAGES, Stage
from starloom.project import Project
from starloom.spectra.inputs import find_inputs
from starloom.store.atomic import replacing
from starloom.store.folders import link_or_copy
from starloom.store.sources import PACKAGE, files_in, source_files
from starloom.versions.init import IGNORED, LINK, restore
from starloom.versions.repository import files_lost, last_built

COMMAND = "starloom stage"
BACKUP = "data/cache/before-upgrade"
_HEADER = """\
# `starloom upgrade` generates this file, and keeps any stages, artifacts and plots that you add.
# Each stage depends on the code that it imports, under ${code}.
# STARLOOM_JOBS and STARLOOM_SCHEDULER choose the workers; they never make a stage stale.
"""


def render_pipeline(existing: Mapping[str, Any] | None = None) -> str:
    """The dvc.yaml of this starloom, with whatever the user added to an ``existing`` one."""
    theirs = dict(existing or {})
    stages = {name: _definition(name, stage) for name, stage in STAGES.items()}
    for name, stage in theirs.get("stages", {}).items():
        if not str(stage.get("do", stage).get("cmd")).startswith(COMMAND):
            if name in stages:
                raise StarloomError(
                    f"Your stage {name} in dvc.yaml has the name of one of starloom's. Rename it."
                )
            stages[name] = stage
    plots = [p for p in theirs.get("plots", []) if isinstance(p, str) or PLOTS.keys().isdisjoint(p)]
    pipeline = {
        "stages": stages,
        "artifacts": theirs.get("artifacts", {}) | ARTIFACTS,
        "plots": [{name: plot} for name, plot in PLOTS.items()] + plots,
    }
    text = yaml.safe_dump(theirs | pipeline, sort_keys=False, width=100, allow_unicode=True)
    return _HEADER + text


def check_current(root: Path, names: Iterable[str] = STAGES) -> None:
    """Refuse files that are older than this starloom, for DVC would then miss changes."""
    pipeline = root / "dvc.yaml"
    if not pipeline.exists():
        return
    advice = "is not that of the starloom that is running. Run `starloom upgrade`."
    if is_outdated(read_yaml(root / "params.yaml"), Params().model_dump()):
        raise StarloomError(f"params.yaml {advice}")
    listed = read_yaml(pipeline).get("stages", {})
    for name in names:
        found, wanted = listed.get(name, {}), _definition(name, STAGES[name])
        found, wanted = found.get("do", found), wanted.get("do", wanted)
        for part in ("deps", "params", "outs"):
            if any(entry not in found.get(part, ()) for entry in wanted.get(part, ())):
                raise StarloomError(f"The {name} stage in dvc.yaml {advice}")


def code_paths(stage: Stage) -> list[Path]:
    """The files of the package that a stage uses; a folder stands for all of its files."""
    if stage.only_copies:
        return []
    sections = {name.partition(".")[0] for name in stage.settings}
    if "${key}" in sections:
        sections = sections - {"${key}"} | set(stage.items)
    defaults = (type(getattr(Params(), section)).__module__ for section in sections)
    files = set(source_files(stage.module, *defaults))
    whole = {
        folder
        for folder in {parent for file in files for parent in file.parents[:-1]}
        if all(file.relative_to(PACKAGE) in files for file in files_in(PACKAGE / folder))
    }
    return sorted({next((p for p in reversed(f.parents) if p in whole), f) for f in files})


def _definition(name: str, stage: Stage) -> dict[str, Any]:
    def uncached(paths: tuple[str, ...]) -> list[dict[str, Any]]:
        return [{path: {"cache": False}} for path in paths]

    # Over a list DVC calls each name ${item}, and over a mapping ${key}.
    each = f"${{{stage.chosen_by}}}" if stage.chosen_by else dict(stage.items)
    argument = " ${item}" if stage.chosen_by else " ${key}"
    parts = {
        "cmd": f"{COMMAND} {name}{argument if each else ''}",
        "deps": [*stage.reads, *(f"${{code}}/{path.as_posix()}" for path in code_paths(stage))],
        "params": list(stage.settings),
        "outs": [*stage.products, *uncached(stage.private + stage.records)],
        "metrics": uncached(stage.metrics),
    }
    body = {key: value for key, value in parts.items() if value}
    return {"foreach": each, "do": body} if each else body


def upgrade_project(root: Path) -> None:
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
    for name, wanted in IGNORED.items() if params.code == LINK else ():
        lines = (root / name).read_text("utf-8").splitlines() if (root / name).exists() else []
        texts[name] = "\n".join([*lines, *(line for line in wanted if line not in lines), ""])

    changed = restore(root, params.code)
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
        changed.append(name)
    if (root / BACKUP).is_dir() and texts.keys() & changed:
        notes.append(f"The former files, with any comments of yours, are in {BACKUP}.")
    updated = f"Updated {', '.join(changed)}. Run `dvc repro`, and then commit."
    print(*notes, updated if changed else "The project is up to date.", sep="\n")


def _keep_downloads(project: Project, urls: tuple[str, ...]) -> None:
    """0.1.0 kept no copy of a finished download, so the next build would fetch it again."""
    recorded = last_built(project.root).parameters
    for url, name in survey_files(urls).items():
        file, kept = project.download("survey") / name, kept_copy(project, url)
        if url in recorded.get("survey.urls", ()) and file.is_file() and not kept.exists():
            kept.parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(file, kept)
