"""The spectra in files, each with the id that its row will have."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from starloom.spectra.exposures import Group, exposure_files
from starloom.spectra.formats import read_file
from starloom.spectra.observed import Exposure, Unreadable
from starloom.spectra.segments import are_arms


@dataclass(frozen=True)
class Named:
    """What becomes one row: a spectrum, its id, and the ``source`` of each of its files."""

    spectrum_id: str
    sources: list[str]
    item: Exposure | Unreadable


def named_files(
    files: Mapping[str, Path], columns: Mapping[Any, str] | None = None
) -> Iterator[Named]:
    """The spectra in files that are given under their ``source``, one at a time."""
    return named_groups(exposure_files(files), columns)


def named_groups(groups: Iterable[Group], columns: Mapping[Any, str] | None) -> Iterator[Named]:
    """A spectrum takes its survey's name for it, or else its file's, with its row if need be."""
    for group in groups:
        opened = {source: read_file(path, columns) for source, path in group.items()}
        starts = {source: list(islice(items, 2)) for source, items in opened.items()}
        single = {s: f[0] for s, f in starts.items() if len(f) == 1 and isinstance(f[0], list)}
        arms = list(chain.from_iterable(single.values()))
        if len(single) > 1 and are_arms(arms):
            first, *others = single
            name = "+".join(single) if len(others) < 3 else f"{first}+{len(others)} more"
            yield Named(name, list(single), arms)
            opened = {source: items for source, items in opened.items() if source not in single}
        for source, items in opened.items():
            for row, item in enumerate(chain(starts[source], items)):
                visit = (item if isinstance(item, Unreadable) else item[0]).visit
                name = f"{source}:{row}" if len(starts[source]) > 1 else source
                yield Named(visit or name, [source], item)
