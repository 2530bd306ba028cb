"""Publishing a version: checks, then the push, and only then the tag."""

import json
import re
import shlex
import tempfile
from pathlib import Path

from starloom.errors import StarloomError
from starloom.params import read_yaml
from starloom.project import Project
from starloom.store.manifest import read_attributes
from starloom.versions.card import data_card
from starloom.versions.git import ARTIFACT_TAG, dvc, git, releases_at, succeeds
from starloom.versions.init import check_tracked
from starloom.versions.pull import load_table
from starloom.versions.repository import Version, last_built, open_version


def release(root: Path, name: str) -> None:
    """Push a built and committed project's products, and tag its commit with the data card."""
    check_tracked(project := Project(root))
    has_ssf = last_built(root).parameters.get("ssf.train", True)
    artifacts = {
        artifact: about["path"]
        for artifact, about in read_yaml(root / "dvc.yaml").get("artifacts", {}).items()
        if has_ssf or not about["path"].startswith("data/products/ssf/")
    }
    versions = artifact_versions(name, len(releases_at(root)))
    tags = [name, *(f"{artifact}@{version}" for artifact in artifacts for version in versions)]
    _check_names(root, tags)
    remote, is_committed = _remote(root)
    if stale := json.loads(dvc(root, "status", "--json")):
        raise StarloomError(
            f"The pipeline is stale at {', '.join(stale)}. `dvc status` says why; "
            "run `dvc repro`, and commit."
        )
    _check_committed(root)
    _check_withheld(project)
    version = open_version(root, "HEAD")
    card = data_card(name, version, load_table(version, "catalogue"))
    try:
        dvc(root, "push")
    except StarloomError as error:
        raise StarloomError(
            f"The push to {remote} failed, so nothing was tagged. {error}"
        ) from error
    _read_back(version, [path for path in artifacts.values() if path.endswith(".zarr")])
    assert version.commit
    _make_tags(root, tags, version.commit, card)
    print(f"Pushed the products to {remote}, and tagged {version.commit[:8]} as {name}.")
    print(f"`git show --no-patch {shlex.quote(name)}` shows its data card.")
    print(f"`dvc artifacts get URL catalogue --rev {versions[0]}` fetches its catalogue.")
    if not is_committed:
        print("The remote is not in .dvc/config, so readers must configure it themselves.")
    print("\n  ".join(["Left to do:", *_git_push(root, tags)]))


def artifact_versions(name: str, earlier: int) -> list[str]:
    """The semantic versions by which `dvc artifacts` knows a release that has ``earlier`` ones.

    v1 is v1.0.0. Another name has a version to ask for, such as v0.0.0-dr10. DVC would sort that
    as text, before dr9, so a second one ranks it by its first number, and then by its turn.
    """
    number = re.search(r"\d+(\.\d+){0,2}", name, re.ASCII)
    core = "v{}.{}.{}".format(*map(int, (number[0] if number else "0.0.1").split(".")), 0, 0)
    if number and name.removeprefix("v") == number[0]:
        return [core]
    word = re.sub(r"[^A-Za-z0-9]+", "-", name)
    return [f"v0.0.0-{word}", f"{core}-{earlier + 1}.{word}"]


def _check_names(root: Path, tags: list[str]) -> None:
    """Refuse a release's name, which comes first, if git cannot use it or a tag would move."""
    name = tags[0]
    unusable = name.startswith("-") or name in ("HEAD", "@") or ARTIFACT_TAG.fullmatch(name)
    if unusable or not succeeds(root, "check-ref-format", f"refs/tags/{name}"):
        raise StarloomError(f"{name!r} cannot name a git tag. Use a name such as v1 or dr1.0.")
    for tag in tags:
        if succeeds(root, "show-ref", "--verify", f"refs/tags/{tag}"):
            raise StarloomError(f"The tag {tag} exists, and a release never moves. Use a new name.")
    if succeeds(root, "show-ref", "--verify", f"refs/heads/{name}"):
        raise StarloomError(f"{name} is a branch, so a tag of that name would be ambiguous.")


def _make_tags(root: Path, tags: list[str], commit: str, card: str) -> None:
    """Annotated tags. The release's own comes first, and holds the data card."""
    named = succeeds(root, "var", "GIT_COMMITTER_IDENT")
    tagger = () if named else ("-c", "user.name=starloom", "-c", "user.email=")
    options = ("--annotate", "--cleanup=verbatim", "--file=-")
    for tag in tags:
        message = card if tag == tags[0] else f"Part of the release {tags[0]}\n"
        git(root, *tagger, "tag", *options, "--", tag, commit, text=message)


def _check_withheld(project: Project) -> None:
    """`dvc commit` can make a stage look current, though other settings built it."""
    store = project.product("correction.zarr")
    is_whole = store.exists() and read_attributes(store).keys().isdisjoint({"withheld", "not_run"})
    if is_whole and not project.params.is_public("calibrators"):
        raise StarloomError(
            "correction.zarr would give away the private calibrators, so nothing was pushed. "
            "Run `dvc repro --force --downstream correction`, and commit."
        )


def dvc_settings(root: Path) -> dict[str, str]:
    """A project's DVC settings, by dotted names. ``core.remote`` is where a push goes."""
    if not (root / ".dvc").is_dir():
        raise StarloomError(
            f"{root.resolve()} is not the top folder of a project: it has no .dvc. Run this there."
        )
    lines = dvc(root, "config", "--list").splitlines()
    settings = {name: value for name, _, value in (line.partition("=") for line in lines)}
    if f"remote.{settings.get('core.remote')}.url" not in settings:
        raise StarloomError(
            "There is no default DVC remote to push to. Add one:\n  dvc remote add --default "
            "storage /absolute/path/to/a/folder    # or s3://bucket/prefix\n"
            '  git commit -m "Add a DVC remote" .dvc/config'
        )
    return settings


def _remote(root: Path) -> tuple[str, bool]:
    """The address of the default remote, and whether the committed .dvc/config names it."""
    settings = dvc_settings(root)
    name = settings["core.remote"]
    address = settings[f"remote.{name}.url"]
    # DVC reports a relative path as an absolute one, so the file itself is read.
    found = re.findall(r"\burl\s*=(.*)", (root / ".dvc/config").read_text("utf-8"))
    written = [url.strip(" \"'") for url in found]
    if any(url.startswith((address, "~")) for url in written):
        return address, True
    if any((root / ".dvc" / url).resolve() == Path(address).resolve() for url in written):
        raise StarloomError(
            f"The remote {name} is a relative path, which a git URL cannot follow. Change it:\n"
            f"  {shlex.join(['dvc', 'remote', 'modify', name, 'url', address])}\n"
            '  git commit -m "Give the DVC remote an absolute path" .dvc/config'
        )
    return address, False


def _check_committed(root: Path) -> None:
    """A stray new file does no harm; one of the pipeline's own would be missing from the tag."""
    own: tuple[str, ...] = ("dvc.*", "params.yaml", ".dvc", "*.dvc", "data/metrics", "data/plots")
    own += (Project(root).params.code,)
    changes = git(root, "status", "--porcelain", "--untracked-files=no").splitlines()
    new = git(root, "ls-files", "--others", "--exclude-standard", "--", *own).splitlines()
    if dirty := [line[3:] for line in changes] + new:
        raise StarloomError(
            f"There are uncommitted changes in {', '.join(dirty)}. Commit them first:\n"
            '  git add --all && git commit -m "Build the products"'
        )


def _read_back(version: Version, artifacts: list[str]) -> None:
    """`dvc push` trusts whatever the remote and its own cache already hold."""
    for path in artifacts:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                version.fetch(path, Path(scratch), remote_only=True)
            except StarloomError as error:
                raise StarloomError(
                    f"The remote does not hold what was built, so nothing was tagged. {error} "
                    "To repair it, move it aside, and run `starloom refill --from ASIDE`."
                ) from error


def _git_push(root: Path, tags: list[str]) -> list[str]:
    remotes = git(root, "remote").split()
    remote = remotes[0] if remotes and "origin" not in remotes else "origin"
    branch = git(root, "branch", "--show-current").split()
    push = shlex.join(["git", "push", remote, *branch, *tags])
    return [push] if remotes else ["git remote add origin URL", push]
