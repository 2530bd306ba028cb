"""Running one stage, as the commands in dvc.yaml do."""

from importlib import import_module

from starloom.errors import StarloomError
from starloom.pipeline.dvc_file import check_current
from starloom.pipeline.stages import STAGES, Stage
from starloom.project import Project
from starloom.versions.link import check_tracked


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
    getattr(import_module(stage.module), stage.function)(project, *([item] if item else []))
    if not stage.only_copies:
        _pass_on_origins(project, stage, item or "")


def _pass_on_origins(project: Project, stage: Stage, item: str) -> None:
    """Each store names the grid and the calibrators of the stores that it was made from."""
    read, written = (
        [project.root / path.replace("${key}", item) for path in paths if path.endswith(".zarr")]
        for paths in (stage.reads, stage.products + stage.private)
    )
    if not (read and written):
        return
    from starloom.store.manifest import read_attributes
    from starloom.store.verified import add_attributes

    origins: dict[str, str] = {}
    for attrs in map(read_attributes, read):
        attrs.setdefault("grid", attrs.get("models"))
        origins |= {key: attrs[key] for key in ("grid", "calibrators") if attrs.get(key)}
    for path in written:
        add_attributes(path, origins)
