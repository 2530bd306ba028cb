"""The one matcher: which rows of a table speak of a spectrum, by its id, file, star or position."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.tables.headings import NAMES, is_name

_EXTENSION = re.compile(r"(\.(fits?|fts|[ct]sv|ecsv|txt|dat|asc|ascii|tbl|vot|parquet))?(\.gz)?$")
MATCHED_BY = ("spectrum_id", "source", "star_id", "ra", "dec")
"""What ``match_catalogue`` needs of a catalogue."""
BY_SPECTRUM, BY_STAR, BY_POSITION = range(3)
_ARCSEC = np.radians(1 / 3600)
_OTHER_STAR = 600
"""arcsec; a row this far off is another star, whatever its id: many tables count 1, 2, 3."""


def name_key(name: str) -> str:
    """A name without what a spreadsheet or another system changes: case, slashes, zeros."""
    name = unicodedata.normalize("NFC", name).lower().replace("\\", "/").removeprefix("./")
    return name.lstrip("0") or "0" if name.isdigit() else name


class _Names:
    """What each name stands for. A name is taken as typed, or else by its ``name_key``."""

    def __init__(self, pairs: Iterable[tuple[str, Any]] = ()) -> None:
        self.spellings: dict[str, dict[str, list[Any]]] = defaultdict(dict)
        for name, value in pairs:
            self.add(name, value)

    def add(self, name: str, value: Any) -> None:
        if name:
            self.spellings[name_key(name)].setdefault(name, []).append(value)

    def get(self, name: str) -> list[Any]:
        """Nothing, if the name is neither of two such as 007 and 7."""
        alike = self.spellings.get(name_key(name), {})
        return alike.get(name) or (next(iter(alike.values())) if len(alike) == 1 else [])


class _FileIndex:
    """As ``_Names``, for the many names of many files: it keeps only a hash of each name."""

    def __init__(self, sources: list[str], forms: Callable[[str], list[str]]) -> None:
        """``forms`` gives the names of a source. Each also counts without its extension."""
        self._sources, self._forms = sources, forms
        entries = np.fromiter(
            (
                (hash(name_key(name)), number)
                for number, source in enumerate(sources)
                for name in self._names(source)
            ),
            [("hash", np.int64), ("source", np.int32)],
        )
        order = entries["hash"].argsort(kind="stable")
        self._hashes, self._numbers = entries["hash"][order], entries["source"][order]

    def _names(self, source: str) -> list[str]:
        return [name for form in self._forms(source) for name in {form, _stem(form)}]

    def get(self, name: str) -> list[str]:
        key = hash(name_key(name))
        first, stop = self._hashes.searchsorted(key), self._hashes.searchsorted(key, "right")
        if first == stop:
            return []
        sources = dict.fromkeys(self._sources[number] for number in self._numbers[first:stop])
        return _Names((own, source) for source in sources for own in self._names(source)).get(name)


class Files:
    """Finds files by their names, with or without their folders and extensions."""

    def __init__(self, paths: Mapping[str, str], folder: str = "") -> None:
        """``paths`` has each ``source``'s path, with slashes. Names start at ``folder``, if any."""
        self._paths, self._folder = paths, folder

    @cached_property
    def _by_whole_name(self) -> _FileIndex:
        def name(source: str) -> list[str]:
            inside = self._paths[source].removeprefix(self._folder).lstrip("/")
            return [inside if self._folder else source]

        return _FileIndex(list(self._paths), name)

    @cached_property
    def _by_tail(self) -> _FileIndex:
        return _FileIndex(list(self._paths), lambda source: _tails(self._paths[source]))

    def called(self, name: str) -> list[str]:
        """The sources that have this name."""
        return self._by_whole_name.get(name) or self._by_tail.get(name)

    def at(self, path: str, folder: Path | None) -> list[str]:
        """The sources that a path may mean, in a table in ``folder``. The files may have moved."""
        path = path.replace("\\", "/").removeprefix("./")
        beside = os.path.normpath(folder / path) if folder else ""
        if found := self._by_tail.get(beside.lstrip("/")):
            return found
        if "/" in path and os.path.lexists(beside):  # It is not for a namesake somewhere else.
            return []
        forms = [*_tails(path), *map(_stem, _tails(path))]
        found = self.called(path) or self.called(_stem(path))
        look_up = self._by_whole_name.get if folder else self.called
        return found or next(filter(None, map(look_up, forms)), [])


def _tails(path: str) -> list[str]:
    parts = path.lstrip("/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _stem(name: str) -> str:
    return name[: _EXTENSION.search(name.lower()).start()]  # type: ignore[union-attr]


class Matcher:
    """The rows of one or more tables, numbered in turn, by what they name.

    A row with a file or a spectrum id is for that alone. Any other is for a star: for the spectra
    with its id, and for the files called after it.
    """

    def __init__(self) -> None:
        self.size = 0
        self.files: dict[str, list[int]] = defaultdict(list)
        self.stems: dict[str, list[int]] = defaultdict(list)
        self.spectra, self.stars = _Names(), _Names()

    def add(self, table: pd.DataFrame, files: Files, folder: Path | None = None) -> None:
        """Take a table of ``read_labels``. With its ``folder``, a doubtful name is an error."""
        none = [""] * len(table)
        spectra, paths, stars = (table.get(r, none) for r in ("spectrum_id", "file", "star_id"))
        own = [spectrum or path for spectrum, path in zip(spectra, paths, strict=True)]
        found = [files.at(name, folder) if name else [] for name in own]
        if "spectrum_id" not in table and not any(found):  # "source" may hold something else.
            own = [name if not star else "" for name, star in zip(own, stars, strict=True)]
            if not any(map(files.called, stars)):  # The id may be a running number.
                others = (list(table[h]) for h in table if is_name(h) and h not in NAMES)
                if calls := next((c for c in others if any(map(files.called, c))), None):
                    own, found = calls, list(map(files.called, calls))
        rows = zip(own, found, stars, strict=True)
        for row, (name, sources, star) in enumerate(rows, self.size):
            if len({PurePath(source).parent for source in sources}) > 1:
                if folder:
                    rivals = " or ".join(sources[:2])
                    raise StarloomError(f"{name!r} could be {rivals}: write its folder too")
                sources = []
            for source in sources if name else files.called(star):
                (self.files if name else self.stems)[source].append(row)
            self.spectra.add("" if sources else name, row)
            self.stars.add("" if name else star, row)
        self.size += len(table)

    def of_spectrum(self, spectrum_id: str, source: str) -> list[int]:
        """The rows that name this spectrum, or else its file."""
        visit = self.spectra.get(spectrum_id) if spectrum_id != source else []
        return visit or self.files.get(source, [])

    def of_star(self, star_id: str, spectrum_id: str, source: str) -> list[int]:
        """The rows for its star, or else for a star called as the spectrum or its file is."""
        visit = self.stars.get(spectrum_id) if spectrum_id != source else []
        return self.stars.get(star_id) or visit or self.stems.get(source, [])


def match_catalogue(table: pd.DataFrame, catalogue: pd.DataFrame, radius: float) -> pd.DataFrame:
    """Every pair of a catalogue's ``row`` and a row of a table, ``theirs``, that may be one star.

    ``by`` says how they were matched, the surest way first, and ``distance`` how far apart they
    lie if that was by position. It and ``radius`` are in arcsec. Rows are counted from 0.
    """
    from scipy.spatial import KDTree

    named = _by_name(table, catalogue.reset_index(drop=True)).assign(distance=0.0)
    ours, theirs = _unit_vectors(catalogue), _unit_vectors(table)
    apart = np.linalg.norm(ours[named["row"]] - theirs[named["theirs"]], axis=1) / _ARCSEC
    i, j = (np.flatnonzero(np.isfinite(places[:, 0])) for places in (ours, theirs))
    near = KDTree(ours[i]).sparse_distance_matrix(
        KDTree(theirs[j]), radius * _ARCSEC, output_type="ndarray"
    )
    placed = pd.DataFrame({"row": i[near["i"]], "theirs": j[near["j"]], "by": BY_POSITION})
    both = named[~(apart > _OTHER_STAR)], placed.assign(distance=near["v"] / _ARCSEC)
    return pd.concat(both, ignore_index=True).sort_values(["by", "distance"])


def _by_name(table: pd.DataFrame, catalogue: pd.DataFrame) -> pd.DataFrame:
    """The pairs of ``match_catalogue`` that share an id or a file's name."""
    # A survey is far larger than most tables, so first drop the rows that no name resembles.
    cores = {core for h in table if is_name(h) for core in _cores(table[h])}
    ids = catalogue[["spectrum_id", "source", "star_id"]]
    alone = ~ids["source"].duplicated(keep=False)  # A file of many spectra names none.
    ids = ids[np.any([_cores(ids[name]).isin(cores) for name in ids], axis=0)]
    files = Files({source: source for source in ids["source"][alone[ids.index]]})

    visits, stars = Matcher(), Matcher()
    visits.add(table.drop(columns="star_id", errors="ignore"), files)
    stars.add(table.drop(columns=["file", "spectrum_id"], errors="ignore"), files)
    pairs = []
    for row, name, source, star in ids.itertuples():
        own = visits.spectra.get(name) or visits.of_spectrum(name, source) or stars.stars.get(name)
        pairs += [(row, theirs, BY_SPECTRUM) for theirs in own or stars.stems.get(source, [])]
        of_star = stars.stars.get(star) + visits.spectra.get(star)
        pairs += [(row, theirs, BY_STAR) for theirs in of_star]
    return pd.DataFrame(pairs, columns=["row", "theirs", "by"], dtype=int)


def _cores(names: pd.Series) -> pd.Series:
    """What all the forms of a name share: it is without folders, extensions, case and zeros."""
    lower = names.astype(str).str.normalize("NFC").str.lower()
    return lower.str.replace(r"(?s)^.*[/\\]|\..*", "", regex=True).str.lstrip("0")


def survey_stars(table: pd.DataFrame, survey: pd.DataFrame, radius: float) -> pd.Series:
    """The survey's ``star_id`` for each row of a table, or NaN. ``radius`` is in arcsec."""
    best = match_catalogue(table, survey, radius).drop_duplicates("theirs")
    stars = survey["star_id"].iloc[best["row"]]
    return stars.set_axis(table.index[best["theirs"]]).reindex(table.index)


def _unit_vectors(table: pd.DataFrame) -> Array:
    """NaN without a position; headers that lack one often hold (0, 0)."""
    ra, dec = np.radians(table.reindex(columns=["ra", "dec"]).to_numpy(float)).T
    vectors = np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
    return np.where(((ra == 0) & (dec == 0))[:, None], np.nan, vectors)
