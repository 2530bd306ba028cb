"""Which of starloom's own files a module needs, and a hash of them.

dvc.yaml's code dependencies and the caches' keys both come from here, so neither is kept by hand.
Import lines are matched as text, because parsing every file would slow each start of starloom.
"""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from starloom.store.folders import sha256

PACKAGE = Path(__file__).resolve().parents[1]

_HUBS = ("starloom", "starloom.params")
"""These gather every part of the package, so they are left out. The first adds only the version
number, and the second only settings, which a stage or a cache tracks by their values."""
_FOR_TYPES_ONLY = re.compile(r"^if TYPE_CHECKING:\n(?:    .*\n|\n)*", re.MULTILINE)
_IMPORT = re.compile(
    r"^ *(?:import (starloom[\w.]*)|from (starloom[\w.]*) import (\([^)]*\)|.*))", re.MULTILINE
)
_DATA = re.compile(r'"data(?:/|" / ")([\w.-]+)')
_TEMPLATE = re.compile(r'"([\w-]+\.html)"')
_REMARK = re.compile(
    r"""(?x)
    \n[ ]*\"{3} [^"]*+ (?:"(?!"")[^"]*+)*+ \"{3} (?=\n)  # a docstring
    | \#.*
    | ( \"{3}[\s\S]*?\"{3} | "(?:[^"\\\n]++|\\.)*+" | '(?:[^'\\\n]++|\\.)*+' )  # text, which stays
    """
)


def source_files(*modules: str) -> list[Path]:
    """The files that ``modules`` need: themselves, all that they import, and the data they name.

    Parameters
    ----------
    *modules
        Full names, such as ``"starloom.fitting.fitter"``. Imports inside functions count. A
        module names its data as ``"data/NAME"`` or ``"data" / "NAME"``.

    Returns
    -------
    list of Path
        Sorted, and relative to the package's folder.
    """
    seen: set[str] = set()
    files: set[Path] = set()
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module in seen or module in _HUBS:
            continue
        seen.add(module)
        path = _file_of(module)
        if path is None:
            raise ModuleNotFoundError(f"starloom has no module {module}")
        data, imported = _needs(path)
        files |= {path, *data}
        waiting += [module.rpartition(".")[0], *imported]
    return sorted(path.relative_to(PACKAGE) for path in files)


@cache
def code_key(*modules: str) -> str:
    """A hash that changes whenever one of the ``source_files`` of ``modules`` does.

    Comments, docstrings and blank lines do not count.
    """
    digests = (f"{path.as_posix()} {_digest(path)}\n" for path in source_files(*modules))
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:16]


def without_remarks(source: str) -> str:
    """Python source without its comments, docstrings and blank lines."""
    lines = "".join(filter(None, _REMARK.split(f"\n{source}"))).split("\n")
    return "\n".join(filter(None, map(str.rstrip, lines)))


def files_in(path: Path) -> list[Path]:
    """A file itself, or the files under a folder of the package, without Python's caches."""
    found = [path] if path.is_file() else path.rglob("*")
    return [file for file in found if file.is_file() and file.parent.name != "__pycache__"]


@cache
def _digest(path: Path) -> str:
    if path.suffix != ".py":
        return sha256(PACKAGE / path)
    return hashlib.sha256(without_remarks((PACKAGE / path).read_text("utf-8")).encode()).hexdigest()


@cache
def _needs(path: Path) -> tuple[list[Path], list[str]]:
    """The data files that a module names, and the modules that it imports."""
    text = _FOR_TYPES_ONLY.sub("", path.read_text(encoding="utf-8"))
    return list(_data_named(text, path.parent)), list(_imported(text))


@cache
def _file_of(module: str) -> Path | None:
    stem = PACKAGE.joinpath(*module.split(".")[1:])
    return next((p for p in (stem.with_suffix(".py"), stem / "__init__.py") if p.is_file()), None)


def _imported(text: str) -> Iterator[str]:
    for whole, parent, names in _IMPORT.findall(text):
        yield whole or parent
        if parent and PACKAGE.joinpath(*parent.split(".")[1:]).is_dir():
            members = re.findall(r"\w+", re.sub(r"#.*| as \w+", "", names))
            # A class is no module, although a file system that ignores case would find one.
            modules = (f"{parent}.{name}" for name in members if name.islower())
            yield from filter(_file_of, modules)


def _data_named(text: str, folder: Path) -> Iterator[Path]:
    for name in _DATA.findall(text):
        yield from files_in(PACKAGE / "data" / name)
    for name in _TEMPLATE.findall(text):
        yield from files_in(folder / name)
