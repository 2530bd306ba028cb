"""Running git and DVC, and keeping a copy of the history at a git URL."""

import hashlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from starloom.errors import StarloomError
from starloom.store.cache import cache_folder

ARTIFACT_TAG = re.compile(r"[\w-]+@v\d+\.\d+\.\d+(-[\w.-]+)?")
S3_ADVICE = "An S3 remote needs starloom's s3 extra, which `pip install 'dvc[s3]'` adds."
_PATIENCE = 20
"""Seconds to wait for a server whose history has been copied before."""


class GitError(StarloomError):
    """git ran and failed. The message is its own."""


def git(folder: Path, *arguments: str, text: str | None = None, timeout: int | None = None) -> str:
    """What git prints when run in ``folder``, with ``text`` as its input."""
    command = ["git", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", timeout=timeout
        )
    except FileNotFoundError as error:
        raise StarloomError("Versions need git, which is not installed.") from error
    except subprocess.TimeoutExpired as error:
        raise GitError(f"no answer in {timeout} s") from error
    if done.returncode:
        raise GitError(" ".join(done.stderr.split()))
    return done.stdout.removesuffix("\n")


def succeeds(folder: Path, *arguments: str, text: str | None = None) -> bool:
    """For the git commands that answer a question by their exit status."""
    try:
        git(folder, *arguments, text=text)
    except GitError:
        return False
    return True


def mirror(url: str) -> tuple[Path, GitError | None]:
    """A bare copy of a repository in the user's cache, and what kept it from being updated."""
    folder = cache_folder("git") / hashlib.sha256(url.encode()).hexdigest()[:16]
    copied = folder / "copied-refs"
    with FileLock(folder.with_suffix(".lock")):
        known = copied.read_text(encoding="utf-8", errors="replace") if copied.exists() else None
        if known is None or not _is_whole(folder, known):
            known = None
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            git(folder, "init", "--quiet", "--bare")
        try:
            refs = git(folder, "ls-remote", "--", url, timeout=_PATIENCE if known else None)
        except GitError as error:
            if known is None:
                raise StarloomError(f"{url} cannot be read: {error}") from error
            return folder, error
        if refs != known:
            wanted = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
            wanted += ["+HEAD:refs/upstream/default"] if "\tHEAD\n" in refs else []
            git(folder, "fetch", "--quiet", "--prune", "--", url, *wanted)
            git(folder, "symbolic-ref", "HEAD", "refs/upstream/default")
            copied.write_text(refs, encoding="utf-8")
    return folder, None


def _is_whole(mirror: Path, refs: str) -> bool:
    """Whether a mirror still has its branches and tags, and each object that they lead to."""
    names = [line.partition("\t")[2] for line in refs.splitlines()]
    kept = "".join(f"{name}\n" for name in names if name.startswith(("refs/heads/", "refs/tags/")))
    return succeeds(mirror, "--git-dir=.", "rev-list", "--objects", "--quiet", "--stdin", text=kept)


def dvc(root: Path, *arguments: str, text: str | None = None, status: int = 0) -> str:
    """What DVC prints in the project ``root``, with ``text`` as its input.

    A failure, which is any exit status but 0 and ``status``, carries DVC's own message. DVC's
    command line is stable between releases, and its Python modules are not.
    """
    command = [sys.executable, "-P", "-X", "utf8", "-m", "dvc", *arguments]
    done = subprocess.run(
        command, cwd=root, input=text, capture_output=True, encoding="utf-8", errors="replace"
    )
    if done.returncode not in (0, status):
        message = " ".join(done.stderr.split())
        raise StarloomError(S3_ADVICE if "dvc-s3" in message else message)
    return done.stdout


def releases_at(root: Path, commit: str | None = None) -> list[str]:
    """The tags that are not those of artifacts: all of them, or those of one commit."""
    chosen = ["--points-at", commit] if commit else []
    tags = git(root, "tag", "--list", "--sort=v:refname", *chosen).split()
    return [tag for tag in tags if not ARTIFACT_TAG.fullmatch(tag)]
