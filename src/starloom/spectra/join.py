"""Join tables of star ids and labels to spectra."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from starloom.errors import StarloomError
from starloom.schema import QUANTITIES, Array
from starloom.spectra.inputs import absolute
from starloom.spectra.observed import Named
from starloom.tables.files import naming
from starloom.tables.headings import NAMES, NUMBERS
from starloom.tables.labels import read_labels
from starloom.tables.matching import Files, Matcher


@dataclass
class LabelTable:
    """One table, the columns that were read from it, and the rows that have found a spectrum."""

    path: Path
    columns: list[str]
    size: int
    first: int
    """The number of its first row among those of all the tables of its rank."""
    cells: dict[str, Array]
    """The columns that say something of a spectrum or its star."""
    used: set[int] = field(default_factory=set)

    def require_match(self) -> None:
        """Refuse the table if no row has found a spectrum."""
        if not self.used:
            raise StarloomError(f"{self.path}: no row has the file name or the id of any spectrum")


class _Layer:
    """Tables of equal rank, whose rows must agree."""

    def __init__(self) -> None:
        self.matcher = Matcher()
        self.table_of: list[LabelTable] = []
        """For each row, in the matcher's numbering."""

    def add(self, path: Path, files: Files) -> LabelTable:
        frame = read_labels(path)
        if not any(name in frame for name in NAMES):
            found = ", ".join(map(str, frame.columns))
            raise StarloomError(
                f"{path} needs a column of file names or ids, such as file or star_id, and has "
                f"{found}"
            )
        columns = [name for name in NAMES | NUMBERS if name in frame]
        cells = {n: frame[n].to_numpy() for n in columns if n not in ("file", "spectrum_id")}
        table = LabelTable(path, columns, len(frame), len(self.table_of), cells)
        with naming(path):
            for name in QUANTITIES:
                mean, width = frame.reindex(columns=[f"prior_{name}", f"prior_{name}_err"]).T.values
                if (np.isnan(mean) != np.isnan(width)).any():
                    raise StarloomError(f"each prior_{name} needs prior_{name}_err, of 0 or more")
            self.matcher.add(frame, files, absolute(path).parent)
        self.table_of += [table] * len(frame)
        return table

    def row(self, number: int) -> dict[str, Any]:
        """The cells of a row that are not blank."""
        table = self.table_of[number]
        cells = ((name, column.item(number - table.first)) for name, column in table.cells.items())
        return {name: cell for name, cell in cells if cell != "" and not pd.isna(cell)}

    def values(self, rows: list[int], of: str) -> dict[str, Any]:
        """What these rows say of a spectrum."""
        found: dict[str, tuple[Any, LabelTable]] = {}
        for number in rows:
            table = self.table_of[number]
            table.used.add(number)
            for name, value in self.row(number).items():
                first, author = found.setdefault(name, (value, table))
                if first != value:
                    who = (
                        f"{author.path} and {table.path} give"
                        if author is not table
                        else f"{table.path} gives"
                    )
                    raise StarloomError(
                        f"{who} {of} two values of {name}: {first} and {value}. Keep one."
                    )
        return {name: value for name, (value, _) in found.items()}

    def is_doubtful(self) -> bool:
        """Whether the rows for some id disagree, which matters if a spectrum has that id."""
        indexes = self.matcher.stars, self.matcher.spectra
        groups = (
            rows for i in indexes for alike in i.spellings.values() for rows in alike.values()
        )
        return any(self.row(row) != self.row(rows[0]) for rows in groups for row in rows[1:])


class Labels:
    """The tables that were ``found`` among the spectra, and those ``given``, which override them.

    A table that was found in a folder with spectra of its own names no file in another.
    """

    def __init__(
        self,
        found: Iterable[Path] = (),
        given: Iterable[Path] = (),
        sources: Mapping[str, Path] = {},
    ) -> None:
        found, given = list(found), list(given)
        paths = {source: absolute(p).as_posix() for source, p in sources.items() if found or given}
        everywhere = Files(paths)
        folders = _by_folder(paths, {absolute(path).parent.as_posix() for path in found})
        lower, upper = _Layer(), _Layer()
        self._tables = [
            lower.add(path, folders.get(absolute(path).parent.as_posix(), everywhere))
            for path in found
        ]
        self._tables += [upper.add(path, everywhere) for path in given]
        self._layers = [layer for layer in (lower, upper) if layer.table_of]
        self._required = self._tables[len(found) :]
        for source in paths:  # Rows that disagree about a file are refused now.
            self.look_up(source, [source], "")

    def __iter__(self) -> Iterator[LabelTable]:
        return iter(self._tables)

    def check(self, spectra: Iterable[Named]) -> None:
        """Refuse now what joining these spectra would refuse later. They are read only if need be.

        That is a table that was given and names none of them, or two values for one of their ids.
        """
        is_doubtful, waiting = any(layer.is_doubtful() for layer in self._layers), iter(spectra)
        while is_doubtful or not all(table.used for table in self._required):
            if not (named := next(waiting, None)):
                break
            self.look_up(named.spectrum_id, named.sources, named.star)
        for table in self._required:
            table.require_match()

    def look_up(self, spectrum_id: str, sources: Sequence[str], star_id: str) -> dict[str, Any]:
        """The star id and the numbers that the tables give. A file's row overrides its star's."""
        own = [
            layer.values(
                [r for s in sources for r in layer.matcher.of_spectrum(spectrum_id, s)], spectrum_id
            )
            for layer in self._layers
        ]
        named = [row["star_id"] for row in own if "star_id" in row]
        star_id = named[-1] if named else star_id
        known: dict[str, Any] = {}
        for layer, row in zip(self._layers, own, strict=True):
            rows = layer.matcher.of_star(star_id, spectrum_id, sources[0])
            known |= layer.values(rows, spectrum_id) | row
            if rows and (named or layer.matcher.stars.get(star_id)):
                known["star_id"] = star_id
        return known


def _by_folder(paths: Mapping[str, str], folders: set[str]) -> dict[str, Files]:
    """The files that lie in or under each of the folders that has any."""
    inside: dict[str, dict[str, str]] = defaultdict(dict)
    for source, path in paths.items() if folders else ():
        for folder in folders.intersection(map(str, PurePosixPath(path).parents)):
            inside[folder][source] = path
    return {folder: Files(own, folder) for folder, own in inside.items()}
