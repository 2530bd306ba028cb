"""The folder in which starloom keeps what it can make or fetch again."""

import atexit
import os
import shutil
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(*names: str) -> Path:
    """A folder that exists and can be written, for one of starloom's caches.

    It lies in the user's cache (``~/.cache/starloom`` on Linux). Where that is read-only, it lies
    among the temporary files. Whoever keeps something there checks it on reading, and makes it
    again if it is damaged.

    Parameters
    ----------
    *names
        The path of a subfolder, such as ``"products"``.
    """
    folder = user_cache_path("starloom").joinpath(*names)
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    folder = _private_folder(Path(tempfile.gettempdir())).joinpath(*names)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def remove_unused(folders: Iterable[Path], days: float) -> None:
    """Remove those of the folders that were last changed or touched over ``days`` ago."""
    for folder in folders:
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > days * 86_400:
                shutil.rmtree(folder)


@cache
def _private_folder(parent: Path) -> Path:
    """One that lasts between runs, unless another user could have put files in it."""
    if not hasattr(os, "getuid"):  # Windows, where each user has a temporary folder of their own
        return parent / "starloom"
    folder = parent / f"starloom-{os.getuid()}"
    if not os.path.lexists(folder):
        folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid == os.getuid() and status.st_mode & 0o777 == 0o700 and folder.is_dir():
        return folder
    folder = Path(tempfile.mkdtemp(prefix="starloom-", dir=parent))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
