"""What a glance at each file shows: spectra, and of which exposure, or a table of labels.

A large survey does not fit in the system's file cache, so each further look at its files would
read the whole of it from the disk again.
"""

import hashlib
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

from starloom.errors import StarloomError
from starloom.spectra import keywords
from starloom.spectra.columns import find_roles
from starloom.tables.files import parsing, read_head
from starloom.tables.hdus import MAGIC, read_hdus
from starloom.tables.headings import NAMES, is_name
from starloom.tables.labels import label_headings
from starloom.tables.reader import read_table

FileMap = Callable[..., Iterator[Any]]
"""How work is handed to other processes. Like ``map``, it takes a task and items, is lazy and keeps
the order. Its third argument gives the files that an item's task opens."""

_FILES_A_TASK = 512
_SURVEY = re.compile(rb"(?s)TELESCOP= '(LAMOST|SDSS)(?=.*?(FIBERID|PLUG_RA) =)")
_ARM = "blue|red"
_NOT_DATA = re.compile(
    r"(\.|~\$|readme).*|(licen[sc]e|credits)(\.txt)?|thumbs\.db|desktop\.ini|.*\.(md|rst|dvc)"
)
_NOT_FOLDERS = re.compile(r"(\.|__).*|.*\.zarr")
_OWN_COLUMNS = {"teff_err_raw", "teff_err_total", "chi2_hf"}
"""They mark a table that starloom wrote, whose labels and models must not pass for inputs."""
_ROWS_A_NAME, _SHORT_ARRAY, _LONG_ARRAY = 20, 20, 200


def here(task: Callable[..., Any], items: Any, _: Any) -> Iterator[Any]:
    """The ``FileMap`` that runs in this process."""
    return map(task, items)


class Start(NamedTuple):
    """What the files of one exposure share; by default, not known."""

    pointing: bytes = b""
    """A hash of the target, the position and the instrument."""
    mjd: float = math.nan


@dataclass
class Inputs:
    spectra: dict[str, Path] = field(default_factory=dict)
    """Each file under its name: its path inside the folder given, or else its own name."""
    tables: list[Path] = field(default_factory=list)
    starts: dict[Path, Start] = field(default_factory=dict)


def find_inputs(paths: Iterable[Path], skip: Iterable[Path] = (), map_: FileMap = here) -> Inputs:
    """The files at or under ``paths``, in the order given, and sorted within a folder.

    A file that is given twice, or by a link too, is taken once. ``map_`` opens the files.
    """
    inputs, seen = Inputs(), set(map(file_identity, skip))
    names: list[str] = []
    for root in paths:
        if not root.exists():
            raise StarloomError(f"{root} does not exist")
        base, own = absolute(root), {}
        for inner in _names_under(root) if root.is_dir() else [""]:
            if (identity := file_identity(path := base / inner)) not in seen:
                seen.add(identity)
                own[inner] = path
        files = list(own.values())
        tasks = (files[n : n + _FILES_A_TASK] for n in range(0, len(files), _FILES_A_TASK))
        glances = chain.from_iterable(map_(_glances, tasks, iter))
        for (inner, path), (kind, start) in zip(own.items(), glances, strict=True):
            if kind == "spectra":
                inputs.starts[path] = start
                names.append(inner or path.name)
            elif kind == "labels":
                inputs.tables.append(root / inner)
    # Files of one name are told apart by as many of their folders as it takes.
    while len(counts := Counter(names)) < len(names):
        names = [
            "/".join(path.parts[1:][-name.count("/") - 2 :]) if counts[name] > 1 else name
            for path, name in zip(inputs.starts, names, strict=True)
        ]
    for name, path in zip(names, inputs.starts, strict=True):
        printable = name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
        inputs.spectra[printable] = path
    return inputs


def absolute(path: Path) -> Path:
    """A path from the root, in which a link keeps its own name."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def file_identity(path: Path) -> int | str:
    """The same for every path and link that leads to one file."""
    with suppress(OSError):
        if (status := path.stat()).st_ino:
            return status.st_ino << 64 | status.st_dev
    return os.path.realpath(path)


def data_files(folder: Path) -> list[Path]:
    """The files under a folder, relative to it and sorted, without hidden ones and notes."""
    return list(map(Path, _names_under(folder)))


def _names_under(folder: Path) -> list[str]:
    def refuse(error: OSError) -> None:
        raise StarloomError(f"{error.filename}: {error.strerror}")

    files, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not _NOT_FOLDERS.fullmatch(name))
        inner = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        files += [inner + name for name in names if not _NOT_DATA.fullmatch(name.lower())]
    return sorted(files, key=lambda name: name.replace("/", "\0"))  # folder by folder


def _glances(paths: list[Path]) -> list[tuple[str, Start]]:
    return [("spectra", Start()) if _is_fibre(p) else (_kind(p), start_of(p)) for p in paths]


def _is_fibre(path: Path) -> bool:
    """Whether it is a spectrum of LAMOST or SDSS, which is no label table and no single arm.

    To parse the header for each of those questions would take as long as reading the spectrum.
    """
    with suppress(Exception):  # Reading it gives the row that says what is wrong.
        return bool(_SURVEY.search(read_head(path, 4 * 2880)))
    return False


def start_of(path: Path) -> Start:
    """From the header of a FITS file that may be one arm of an exposure."""
    with suppress(Exception):
        header: keywords.Keywords = {} if _is_fibre(path) else next(read_hdus(path)).meta
        target, place = keywords.target(header), keywords.pointing(header)
        instrument = str(keywords.first_of(header, "INSTRUME", "BSS_INST")).lower()
        if target and place["mjd"] % 1 > 0:  # A date alone does not tell an exposure.
            parts = target, f"{place['ra']:.2f} {place['dec']:.2f}", re.sub(_ARM, "", instrument)
            return Start(hashlib.sha256(repr(parts).encode()).digest()[:16], place["mjd"])
    return Start()


def _kind(path: Path) -> Literal["spectra", "labels", "output"]:
    """Labels name stars or spectra and say something of them. An output is starloom's own."""
    try:
        if read_head(path).startswith(MAGIC):
            hdus = (hdu for hdu in read_hdus(path) if hdu.is_table or hdu.is_image)
            if not _could_be_labels(next(hdus).headings):
                return "spectra"
            if any(hdu.is_image or "flux" in find_roles(hdu.headings) for hdu in hdus):
                return "spectra"
        table = read_table(path)
        if _OWN_COLUMNS & set(table.headings):
            return "output"
        if not _could_be_labels(table.headings):
            return "spectra"
    except Exception:  # Reading it as a spectrum gives the row that says what is wrong.
        return "spectra"
    # Under any headings, a spectrum has arrays in its rows, or many rows of one name.
    with suppress(ValueError), parsing():
        roles = label_headings(table.headings)
        names = [table.cells(roles[role]) for role in NAMES if role in roles]
        if len(names[0]) > _ROWS_A_NAME * max(len(set(column)) for column in names):
            return "spectra"
        for heading in set(table.headings) - set(roles.values()):
            holds_light = re.search("(?i)flux|coefficients", heading)  # as Gaia XP's do
            longest = _SHORT_ARRAY if holds_light else _LONG_ARRAY
            with suppress(StarloomError):
                if table.numbers(heading).shape[1:] > (longest,):
                    return "spectra"
    return "labels"


def _could_be_labels(headings: list[str]) -> bool:
    if _OWN_COLUMNS & set(headings):
        return True
    if not any(map(is_name, headings)):
        return False
    roles, pixels = label_headings(headings), find_roles(headings)
    # An observing log may give each file's central wavelength.
    is_spectrum = "wavelength" in pixels and ("flux" in pixels or "file" not in roles)
    return len(roles) > 1 and not is_spectrum
