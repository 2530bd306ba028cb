"""Which of starloom's own files a module needs, and a hash of them.

dvc.yaml's code dependencies and the caches' keys both come from here, so neither is kept by hand.
"""

import ast
import hashlib
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from starloom.store.cache import cache_folder
from starloom.store.folders import sha256

PACKAGE = Path(__file__).resolve().parents[1]

_HUBS = ("starloom", "starloom.params")
"""These gather every part of the package, so they are left out. The first adds only the version
number, and the second only settings, which a stage or a cache tracks by their values."""


class Code(NamedTuple):
    """What a module's source says, but for its comments, docstrings and layout."""

    digest: str
    imports: list[str]
    """Full names, each of a module or of something in one."""
    data: list[str]
    """The names of packaged files, from ``"data/NAME"`` or ``"data" / "NAME"``."""

    @classmethod
    def parse(cls, source: bytes) -> "Code":
        """Imports inside functions count, and those for type checkers do not."""
        parts: list[object] = [ast.parse(source)]
        imports, data, meaning = [], [], []
        while parts:
            part = parts.pop()
            if isinstance(part, list):
                parts += ["[", *part]
                continue
            if not isinstance(part, ast.AST):
                meaning.append(repr(part))
                continue
            match part:
                case ast.Expr(ast.Constant()) | ast.If(ast.Name("TYPE_CHECKING"), orelse=[]):
                    continue
                case ast.Import(names):
                    imports += [alias.name for alias in names]
                case ast.ImportFrom(str(module), names):
                    imports += [module, *(f"{module}.{alias.name}" for alias in names)]
                case ast.Constant(str(text)) if text.startswith("data/"):
                    data.append(text.split("/")[1])
                case ast.BinOp(ast.BinOp(right=ast.Constant("data")), _, ast.Constant(str(name))):
                    data.append(name)
            meaning.append(type(part).__name__)
            parts += [value for _, value in ast.iter_fields(part)]
        return cls(_hash(meaning), imports, data)


def source_files(*modules: str) -> list[Path]:
    """The files that ``modules`` need: themselves, all that they import, and the data they name.

    Parameters
    ----------
    *modules
        Full names, such as ``"starloom.fitting.fitter"``.

    Returns
    -------
    list of Path
        Sorted, and relative to the package's folder.
    """
    seen, files, waiting = set(_HUBS), set[Path](), list(modules)
    while waiting:
        if (module := waiting.pop()) not in seen:
            seen.add(module)
            path = _modules()[module]
            code = _code(path)
            files.add(path)
            files.update(*(files_in(PACKAGE / "data" / name) for name in code.data if name))
            waiting += [module.rpartition(".")[0], *(_modules().keys() & code.imports)]
    return sorted(path.relative_to(PACKAGE) for path in files)


@cache
def code_key(*modules: str) -> str:
    """A hash that changes whenever one of the ``source_files`` of ``modules`` does.

    Comments, docstrings and layout do not count. Parsing the files is slow, so the hash is kept in
    the cache until any file of the package is touched.
    """
    state = _package_state()
    kept = cache_folder("code-keys") / _hash([PACKAGE, sys.version, modules])
    with suppress(OSError, ValueError):
        key, check = kept.read_text("ascii").split()
        if check == _hash([state, key]):
            return key
    files = {path.as_posix(): PACKAGE / path for path in source_files(*modules)}
    key = _hash({n: _code(f).digest if f.suffix == ".py" else sha256(f) for n, f in files.items()})
    with suppress(OSError):
        kept.write_text(f"{key} {_hash([state, key])}", "ascii")
    return key


@cache
def _package_state() -> str:
    files = (file.stat() for file in files_in(PACKAGE))
    return _hash(sorted((file.st_size, file.st_mtime_ns, file.st_ctime_ns) for file in files))


def _hash(parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def files_in(path: Path) -> list[Path]:
    """A file itself, or the files under a folder of the package, without Python's caches."""
    folders = (entry for entry in os.walk(path) if not entry[0].endswith("__pycache__"))
    return [path] if path.is_file() else [Path(top, n) for top, _, names in folders for n in names]


@cache
def _code(path: Path) -> Code:
    return Code.parse(path.read_bytes())


@cache
def _modules() -> dict[str, Path]:
    """The file of each of the package's modules, by its full name."""
    files = {path.relative_to(PACKAGE).with_suffix(""): path for path in PACKAGE.rglob("*.py")}
    return {
        ".".join(("starloom", *stem.parts)).removesuffix(".__init__"): path
        for stem, path in files.items()
    }
