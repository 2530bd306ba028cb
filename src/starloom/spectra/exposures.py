"""From files to exposures: which files go together, who reads each, and what its row is called."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from starloom.errors import StarloomError
from starloom.spectra.inputs import Start, start_of
from starloom.spectra.observed import (
    MAX_PIXELS,
    MOST_SEGMENTS,
    TOO_LONG,
    Exposure,
    Named,
    Unreadable,
    are_arms,
)
from starloom.spectra.plain import Opened, read_plain
from starloom.spectra.readers import READERS, desi, mastar, sdss
from starloom.tables.files import MAX_BYTES, READ_ERRORS, check_size, explain, open_bytes
from starloom.tables.hdus import MAGIC, Hdu, hdus_in
from starloom.tables.reader import other_tables

Group = dict[str, Path]
"""The files of one exposure, each under its ``source``."""

_TOGETHER = 60 / 86400
"""Days. The arms of X-shooter open up to 10 s apart."""
_START = np.dtype([("pointing", "S16"), ("mjd", float)])


def named_files(
    files: Mapping[str, Path],
    columns: Mapping[Any, str] | None = None,
    starts: Mapping[Path, Start] = {},
) -> Iterator[Named]:
    """The spectra in files that are given under their ``source``, one at a time."""
    return named_groups(exposure_files(files, starts), columns)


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


def exposure_files(files: Mapping[str, Path], known: Mapping[Path, Start] = {}) -> Iterator[Group]:
    """The files in groups, in their order; most are alone.

    A group has FITS files that name one target, position and instrument, and that start within a
    minute. They become one row if they prove to cover different wavelengths. A file is opened
    only if its start is not ``known``.
    """
    sources = list(files)
    starts = np.fromiter((known.get(path) or start_of(path) for path in files.values()), _START)
    exposures: list[list[int]] = []
    pointing, mjd = Start()
    for file in np.lexsort((starts["mjd"], starts["pointing"])).tolist():
        own_pointing, own_mjd = starts[file].item()
        if not (own_pointing == pointing and own_mjd - mjd < _TOGETHER):
            exposures.append([])
            pointing, mjd = own_pointing, own_mjd
        exposures[-1].append(file)
    groups = (
        [sources[n] for n in sorted(own)] for own in exposures if 1 < len(own) <= MOST_SEGMENTS
    )
    members = {source: group for group in groups for source in group}
    for source in files:
        if (group := members.get(source, [source]))[0] == source:
            yield {member: files[member] for member in group}


def read_file(
    path: Path, columns: Mapping[str, str] | None = None
) -> Iterator[Exposure | Unreadable]:
    """Every spectrum in a file, or why it cannot be read; always at least one item."""
    try:
        with open_bytes(path) as stream:
            with np.errstate(all="ignore"):  # What is not finite is masked later.
                spectra = iter(_read(path, stream, columns or {}))
                first = next(spectra, Unreadable("the spectrum is empty"))
            yield first
            yield from spectra
    except READ_ERRORS as error:
        yield Unreadable(explain(error))
    except Exception as error:  # A parser's own fault on a damaged file must not end a survey.
        yield Unreadable(f"the file is damaged: {type(error).__name__}")


def _read(
    path: Path, stream: IO[bytes], columns: Mapping[str, str]
) -> Iterable[Exposure | Unreadable]:
    """Of a FITS file that is damaged part of the way, the spectra before the damage are kept."""
    if not (head := stream.read(len(MAGIC))):
        raise StarloomError("the file is empty")
    stream.seek(0)
    if not head.startswith(MAGIC):
        return _by_its_reader(Opened(path.name, other_tables(path), (), columns))
    hdus: list[Hdu] = []
    later, size, limit, damage = hdus_in(stream), 0, MAX_BYTES, None
    try:
        for hdu in later:
            if mastar.has_visits(hdu):
                return mastar.read_visits(hdus[0].meta, hdu, later)
            limit = desi.MAX_BYTES if hdu.name == "FIBERMAP" else limit
            check_size(size := size + hdu.unpacked_size, limit)
            if hdu.is_image and hdu.shape[-1] > MAX_PIXELS:
                raise StarloomError(TOO_LONG)
            if sdss.is_coadd(hdu) and not any(before.is_table for before in hdus):
                star = sdss.read_spec(hdus[0].meta, hdu.load(), next(later, None))
                stream.seek(limit)  # The exposures are not needed, but a gzip's checksum is.
                return [[star]]
            hdus.append(hdu)
            hdu.load()  # To go back in a gzipped file is to start again.
    except (StarloomError, EOFError) as error:
        if size > limit:
            raise
        damage = Unreadable(explain(error))
    file = Opened(path.name, [hdu for hdu in hdus if hdu.is_table], hdus, columns)
    if not damage:
        return _by_its_reader(file)
    with suppress(*READ_ERRORS):
        found = list(_by_its_reader(file)) if hdus else []
        if any(isinstance(item, list) for item in found):
            return found if damage in found else [*found, damage]
    return [damage]


def _by_its_reader(file: Opened) -> Iterable[Exposure | Unreadable]:
    for reader in READERS:
        if (spectra := reader.read(file)) is not None:
            return spectra
    return read_plain(file)
