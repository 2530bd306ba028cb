"""The stage that downloads a model grid."""

from starloom.grid.source import check_release
from starloom.project import Project
from starloom.store.folders import emptied


def run(project: Project) -> None:
    """DVC empties a stage's folder before it runs, so the files are kept in the cache too."""
    folder, settings = emptied(project.download("models")), project.params.models
    check_release(settings)
    if settings.source == "bosz":
        from starloom.grid.bosz_download import download_bosz

        download_bosz(settings.bosz, project.cache / "downloads" / "bosz", folder)
