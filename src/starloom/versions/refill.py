"""Filling an emptied remote again, to withdraw spectra from it or to repair it.

Each revision is checked out in a scratch clone. Whatever gives away a private spectrum is struck
from its dvc.lock, and DVC pushes the rest by its own rules, so that users' outputs go along.
"""

import json
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from starloom.errors import StarloomError
from starloom.params import Params, read_yaml
from starloom.params.section import nest
from starloom.params.spectra import Publication
from starloom.project import Project
from starloom.versions.git import dvc, git, releases_at
from starloom.versions.release import dvc_settings
from starloom.versions.repository import moved, open_version

_STORES = ("survey", "calibrators", "grid")
_SSF = [*(f"ssf/{name}" for name in ("N", "gM", "dM", "B", "all")), "report"]
"""The report goes with the models: it drew the survey's spectra, and the models' flux ratios."""
Output = tuple[str, str]
"""The path and the MD5 of an entry in dvc.lock."""


def refill(root: Path, source: str | None = None) -> None:
    """Push every tag's outputs, from DVC's cache or else from the former remote at ``source``.

    Of the other commits, only what ``source`` holds is pushed, so nothing unreleased gets out.
    """
    settings, project = dvc_settings(root), Project(root)
    name, remotes = settings["core.remote"], nest(settings)["remote"]
    new, old = remotes[name], moved(remotes[name], source) if source else None
    if old and old["url"] == moved(new, new["url"])["url"]:
        raise StarloomError(f"{source} is the remote itself. Move it aside, and name that place.")
    if old and "://" not in old["url"] and not Path(old["url"]).is_dir():
        raise StarloomError(f"{source} is not a folder. Name the place that the remote moved to.")
    tags = releases_at(root)
    history = git(root, "rev-list", "--all", "--full-history", "--", "*dvc.lock", "*.dvc").split()
    tagged = [git(root, "rev-parse", f"refs/tags/{tag}^{{commit}}") for tag in tags]
    others = [commit for commit in history if old and commit not in tagged]
    revealing = {commit: _revealing(root, commit, project.params) for commit in tagged + others}

    project.cache.mkdir(parents=True, exist_ok=True)
    incomplete, own_cache = [], (root / dvc(root, "cache", "dir").strip()).resolve()
    with tempfile.TemporaryDirectory(dir=project.cache.resolve()) as folder:
        clone = Path(folder)
        git(root, "clone", "--quiet", "--shared", "--no-checkout", ".", folder)
        for label, commit in zip(tags + others, tagged + others, strict=True):
            # A commit that was only partly rebuilt still lists products of other settings.
            struck = revealing[commit] if label in tags else set().union(*revealing.values())
            cache = own_cache if label in tags else clone / ".dvc/cache"
            git(clone, "checkout", "--quiet", "--force", "--detach", commit)
            try:
                left_out = _strike(clone / "dvc.lock", struck)
                if old:
                    _configure(clone, cache, name, remotes | {name: old | {"verify": True}})
                    with suppress(StarloomError):  # the status below says what is still missing
                        dvc(clone, "fetch", "--remote", name)
                _configure(clone, cache, name, remotes)
                dvc(clone, "push", "--remote", name)
                # `dvc push` only warns of a file that it cannot find.
                status = dvc(clone, "data", "status", "--not-in-remote", "--granular", "--json")
                if lacking := sorted(json.loads(status).get("not_in_remote", ()))[:3]:
                    raise StarloomError(f"no copy of {', '.join(lacking)} was found")
                print(f"{label}: pushed" + f", without {', '.join(left_out)}" * bool(left_out))
            except StarloomError as error:
                print(f"{label}: incomplete: {error}")
                incomplete += [label] * (label in tags)
    if incomplete:
        raise StarloomError(
            f"{new['url']} lacks a part of {', '.join(incomplete)}. Keep the old one."
        )


def _revealing(root: Path, commit: str, today: Params) -> set[Output]:
    """A commit's products that give away spectra, unless both it and today's settings publish them.

    A stage that recorded release.publish has withheld the others itself. Those of 0.1.0 and 0.2.0
    did not. Where a commit's settings cannot be read, no spectrum counts as public.
    """
    version, published = open_version(root, commit), set(today.release.publish)
    try:
        stages = version.lock.stages
    except StarloomError:  # nothing was built, or nothing of it can be pushed
        return set()
    spectra = [*_STORES, *(f"published/{name}" for name in _STORES if name not in published)]
    derived = ["correction", *_SSF]
    with suppress(StarloomError):
        publish = tuple(published.intersection(version.params.release.publish))
        params = version.params.model_copy(update={"release": Publication(publish=publish)})
        if params.is_public("calibrators"):
            derived = [] if params.is_public("survey") else _SSF
    found = set()
    for stage in stages:
        recorded = stage.get("params", {}).get("params.yaml", {}).get("release.publish")
        is_safe = recorded is not None and published.issuperset(recorded)
        names = spectra if is_safe else spectra + derived
        paths = {f"data/products/{name}{'' if name == 'report' else '.zarr'}" for name in names}
        found |= {(o["path"], o["md5"]) for o in stage.get("outs", ()) if o["path"] in paths}
    return found


def _strike(path: Path, struck: set[Output]) -> list[str]:
    """Take outputs out of a dvc.lock, and name them."""
    lock, left_out = read_yaml(path) if path.exists() else {}, []
    for stage in lock.get("stages", {}).values():
        gone = [out for out in stage.get("outs", ()) if (out["path"], out.get("md5")) in struck]
        stage["outs"] = [out for out in stage.get("outs", ()) if out not in gone]
        left_out += [out["path"].removeprefix("data/products/") for out in gone]
    if left_out:
        path.write_text(yaml.safe_dump(lock), encoding="utf-8")
    return left_out


def _configure(clone: Path, cache: Path, default: str, remotes: dict[str, Any]) -> None:
    """Replace a revision's own DVC settings, whose remote may be long gone."""
    core = {"remote": default, "analytics": False, "site_cache_dir": clone / ".dvc/tmp/site"}
    sections: dict[str, Any] = {"core": core | {"check_update": False}, "cache": {"dir": cache}}
    sections |= {f"'remote \"{name}\"'": remote for name, remote in remotes.items()}
    (clone / ".dvc").mkdir(exist_ok=True)
    with (clone / ".dvc/config").open("w", encoding="utf-8") as file:
        for title, values in sections.items():
            file.writelines([f"[{title}]\n", *(f"{k} = '''{v}'''\n" for k, v in values.items())])
