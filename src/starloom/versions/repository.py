"""One version of a project, from a folder or a git URL: its dvc.lock, and its products."""

import os
import posixpath
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import yaml
from filelock import FileLock

from starloom.errors import StarloomError
from starloom.params import Params, parse_params
from starloom.params.section import flatten
from starloom.store.cache import cache_folder
from starloom.store.manifest import verify_store
from starloom.versions.git import S3_ADVICE, GitError, git, mirror, releases_at, succeeds

_NOT_INPUTS = ("data/products/", "data/metrics", "data/downloads/prepared")


@dataclass(frozen=True)
class Content:
    """A file or a folder, as DVC last saw it."""

    md5: str
    size: int
    files: int

    def __str__(self) -> str:
        plural = "" if self.files == 1 else "s"
        return f"{self.files:,} file{plural}, {self.size:,} bytes, md5 {self.md5[:8]}"


@dataclass(frozen=True)
class Lock:
    """The stages of a dvc.lock."""

    stages: list[dict[str, Any]]

    @classmethod
    def parse(cls, text: str, origin: str) -> "Lock":
        """``origin`` names the file in messages."""
        try:
            return cls(list(yaml.load(text, yaml.CSafeLoader)["stages"].values()))
        except (yaml.YAMLError, TypeError, KeyError) as error:
            raise StarloomError(
                f"{origin} is damaged, as a merge conflict leaves it. Restore it from git, or "
                "delete it, and run `dvc repro`."
            ) from error

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """By dotted name, such as ``fit.method``."""
        files = (file for stage in self.stages for file in stage.get("params", {}).values())
        return {name: value for file in files for name, value in flatten(file).items()}

    @cached_property
    def outputs(self) -> dict[str, Content]:
        return self.contents("outs")

    def contents(self, role: str) -> dict[str, Content]:
        """The "deps" or the "outs" of all stages, by their paths."""
        return {
            entry["path"]: Content(entry["md5"], entry.get("size", 0), entry.get("nfiles", 1))
            for stage in self.stages
            for entry in stage.get(role, ())
            if "md5" in entry  # a user's own stage may depend on a URL, which has an ETag
        }

    def had_files(self, folder: str) -> bool:
        """Whether an input folder held any file when the products were built."""
        recorded = self.contents("deps").get(posixpath.normpath(folder))
        return bool(recorded and recorded.files)


def last_built(root: Path) -> Lock:
    """The dvc.lock of a project's workspace; an empty one if nothing has been built."""
    path = root / "dvc.lock"
    return Lock.parse(path.read_text(encoding="utf-8"), str(path)) if path.is_file() else Lock([])


def files_lost(root: Path, folder: str) -> bool:
    """Whether an input folder is empty, though the project was last built with files in it."""
    return not any((root / folder).glob("[!.]*")) and last_built(root).had_files(folder)


@dataclass(frozen=True)
class Version:
    """A project at one commit, or its workspace."""

    name: str
    """How messages refer to it."""
    folder: Path
    """The project, or a bare copy of its history."""
    commit: str | None = None
    """None stands for the workspace."""
    remote: str | None = None
    """Where its products are, if not where its .dvc/config says."""

    def read(self, path: str) -> str:
        """A text file that git tracks."""
        try:
            if self.commit is None:
                return (self.folder / path).read_text(encoding="utf-8")
            return git(self.folder, "cat-file", "blob", f"{self.commit}:{path}")
        except (FileNotFoundError, GitError) as error:
            raise StarloomError(
                f"{self.name} has no {path}, so it is not that of a built starloom project."
            ) from error

    @cached_property
    def lock(self) -> Lock:
        """What its products were built from."""
        return Lock.parse(self.read("dvc.lock"), f"{self.name}: dvc.lock")

    @cached_property
    def params(self) -> Params:
        """Its settings, migrated if they are those of an earlier starloom."""
        origin = f"{self.name}, params.yaml"
        return parse_params(self._settings, origin, self.lock.had_files)[0]

    @property
    def inputs(self) -> dict[str, Content]:
        """What came from outside: the user's folders and the downloads."""
        own, used = (self._code_folder, *_NOT_INPUTS), self.lock.contents("deps")
        return {path: content for path, content in used.items() if not path.startswith(own)}

    @property
    def code(self) -> dict[str, Content]:
        """The parts of starloom that the stages ran, by their paths within the package."""
        folder, used = self._code_folder, self.lock.contents("deps")
        return {p.removeprefix(folder): c for p, c in used.items() if p.startswith(folder)}

    @property
    def _code_folder(self) -> str:
        """A later starloom's other settings need not be valid here."""
        return f"{self._settings.get('code', 'src/starloom')}/"

    @cached_property
    def _settings(self) -> dict[str, Any]:
        try:
            return dict(yaml.safe_load(self.read("params.yaml")) or {})
        except yaml.YAMLError as error:
            raise StarloomError(f"{self.name}, params.yaml: {error}") from error

    def locate(self, path: str) -> Path:
        """A local folder holding the store at ``path``. Only a sound one enters the cache."""
        if self.commit is None:
            return self.folder / path
        if path not in self.lock.outputs:
            raise StarloomError(f"{self.name} has no {path}: its dvc.lock does not list it.")
        # Named by content, so that releases share the products that did not change.
        digest = self.lock.outputs[path].md5.removesuffix(".dir")
        if not digest.isalnum():
            raise StarloomError(f"The dvc.lock of {self.name} is damaged at {path}.")
        kept = cache_folder("products") / f"{digest}-{Path(path).name}"
        if not _is_sound(kept):
            lock = FileLock(kept.with_suffix(".lock"))
            with lock, TemporaryDirectory(dir=kept.parent) as scratch:
                if not _is_sound(kept):  # another process may have held the lock
                    fetched = self.fetch(path, Path(scratch))
                    if kept.exists():
                        kept.rename(Path(scratch, "damaged"))
                    fetched.rename(kept)
        return kept

    def fetch(self, path: str, scratch: Path, *, remote_only: bool = False) -> Path:
        """Copy the store at ``path`` into the empty folder ``scratch``, and verify it.

        It comes from the project's DVC cache if that has it, and else from the remote.
        """
        from dvc.api import DVCFileSystem

        def copy(name: str) -> None:
            try:
                files.get_file(name, str(scratch / name.lstrip("/")))
            except FileNotFoundError as error:
                raise StarloomError(f"{name.lstrip('/')} is missing") from error

        config = self._dvc_config(scratch, remote_only or not (self.folder / ".dvc").is_dir())
        try:
            with (
                closing(DVCFileSystem(self.folder, self.commit, config=config)) as files,
                ThreadPoolExecutor(8) as pool,
            ):
                list(pool.map(copy, files.find(f"/{path}")))
            verify_store(scratch / path)
        except Exception as error:  # each kind of remote has exceptions of its own
            fault = _fault(path, error).replace(f"{scratch}{os.sep}", "")
            address = config["remote"].get(config["core"].get("remote"), {}).get("url")
            tried = f"The DVC remote is {address}" if address else "Its .dvc/config names no remote"
            raise StarloomError(
                f"{self.name}: {fault}. {tried}. If the products lie elsewhere now, give that "
                "address with --remote (remote in Python)."
            ) from error
        return scratch / path

    def _dvc_config(self, scratch: Path, empty_cache: bool) -> dict[str, Any]:
        """DVC's settings at this commit, with ``remote`` as the default remote."""
        from dvc.api import DVCFileSystem

        core: dict[str, Any] = {"site_cache_dir": str(scratch / "index")}
        config = {"core": core, "cache": {"dir": str(scratch / "cache")} if empty_cache else {}}
        with closing(DVCFileSystem(self.folder, self.commit, config=config)) as files:
            name, remotes = files.repo.config["core"].get("remote"), files.repo.config["remote"]
        if self.remote in remotes:
            name = self.remote
        elif self.remote:
            name, remotes = "moved", {"moved": moved(remotes.get(name, {}), self.remote)}
        return config | {"core": core | ({"remote": name} if name else {}), "remote": remotes}


def moved(remote: dict[str, Any], address: str) -> dict[str, Any]:
    """A DVC remote's settings at another address. Those such as endpointurl stay, if they fit."""
    if "://" not in address.removeprefix("file://"):
        return {"url": str(Path(address.removeprefix("file://")).expanduser().resolve())}
    is_alike = urlsplit(address).scheme == urlsplit(remote.get("url", "")).scheme
    return (remote if is_alike else {}) | {"url": address}


def _fault(path: str, error: BaseException) -> str:
    """DVC's own message seldom says why; the exceptions behind it do."""
    if isinstance(error, StarloomError):
        return str(error)
    if isinstance(error.__cause__, FileNotFoundError):
        return f"{path} is missing"
    causes = [error]
    while cause := causes[-1].__cause__:
        causes.append(cause)
    said = "; ".join(f"{type(cause).__name__}: {cause}" for cause in causes)
    return S3_ADVICE if "dvc-s3" in said else f"{path} cannot be fetched ({said})"


def _is_sound(store: Path) -> bool:
    try:
        verify_store(store)
    except StarloomError:
        return False
    return True


def open_version(
    repo: str | Path = ".", rev: str | None = None, remote: str | Path | None = None
) -> Version:
    """A project's folder or git URL, at any git revision.

    Without ``rev``, this is a folder's workspace or a URL's default branch. ``remote`` is where
    its products are now: a folder, a URL, or the name of one of its DVC remotes.
    """
    folder, unreachable = Path(repo).expanduser(), None
    if folder.is_dir():
        repo = folder.resolve()
    else:
        if ":" not in str(repo):
            raise StarloomError(f"{repo} is neither a folder nor a git URL.")
        folder, unreachable = mirror(str(repo))
    if rev is None and not _is_bare(folder):
        if remote:
            raise StarloomError(f"The workspace of {repo} needs no remote. Name a revision too.")
        return Version(f"The workspace of {repo}", folder)
    if not (_is_bare(folder) or (folder / ".git").exists()):
        raise StarloomError(
            f"{repo} is not the top folder of a git repository, so it has no revisions. Name the "
            "project's folder or git URL with --repo (repo in Python)."
        )

    known = _known(folder)  # first, so that a repository that git refuses gets git's own message
    rev = "HEAD" if rev is None else rev
    query = ("--end-of-options", f"{rev}^{{commit}}")
    if not succeeds(folder, "cat-file", "-e", *query):
        offline = f" It cannot be reached ({unreachable}), and may have newer ones."
        raise StarloomError(
            f"{repo} has no revision {rev!r}. {known}" + offline * bool(unreachable)
        )
    commit = git(folder, "rev-parse", "--verify", *query)
    fixed = commit.startswith(rev)
    if unreachable and not (fixed or succeeds(folder, "show-ref", "--verify", f"refs/tags/{rev}")):
        warnings.warn(
            f"{repo} cannot be reached ({unreachable}), so {rev} is read as it was last seen, "
            f"at {commit[:8]}.",
            stacklevel=3,
        )
    return Version(f"Revision {rev} of {repo}", folder, commit, str(remote) if remote else None)


def _is_bare(folder: Path) -> bool:
    return (folder / "HEAD").is_file() and (folder / "objects").is_dir()


def _known(folder: Path) -> str:
    kinds = ("refs/heads", "refs/remotes")
    branches = git(folder, "for-each-ref", "--format=%(refname:strip=2)", *kinds).split()
    tags, names = (", ".join(found) or "none" for found in (releases_at(folder), branches))
    return f"Tags: {tags}. Branches: {names}."
