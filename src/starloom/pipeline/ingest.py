"""The stages that put the survey and the calibrators on the project's lattice.

A spectrum's row is known only when all earlier files have been read. So the worker that reads some
files leaves their pixels in a scratch file, and a second task makes a chunk from such files. The
pixels never pass through the coordinator.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count
from pathlib import Path

import numpy as np

from starloom.errors import StarloomError
from starloom.execution.workers import Workers
from starloom.params.spectra import Library, Subfolder, Unstated
from starloom.project import Project
from starloom.schema.fits import Columns, joined
from starloom.schema.spectra import PER_SPECTRUM, PIXELS
from starloom.spectra.inputs import Inputs, absolute, find_inputs
from starloom.spectra.join import Labels
from starloom.spectra.library import OnLattice, as_spectra, read_parts
from starloom.spectra.observed import commonest_causes
from starloom.spectra.register import Register, Row, UniqueIds
from starloom.spectral.lattice import Lattice
from starloom.store.manifest import read_attributes
from starloom.store.rows import BLOCK, PIXEL_BLOCK, Spooled, read_rows
from starloom.store.verified import Checksums, Draft, drafting, open_store
from starloom.versions.repository import files_lost

_IN_A_CLONE = "Git does not hold your spectra, so a clone needs its own copy of them."
_OTHER = {"urls": "only the downloads", "miles": "the MILES library"}
_LARGEST = 500_000_000
"""Bytes. A larger file is streamed by this process, and the workers are sent its spectra."""


@dataclass(frozen=True)
class _Piece:
    """Consecutive spectra, which are sliced as their rows would be."""

    columns: Columns
    """Those of ``schema.spectra.PER_SPECTRUM``."""
    pixels: Spooled

    def __getitem__(self, rows: slice) -> "_Piece":
        return _Piece({name: v[rows] for name, v in self.columns.items()}, self.pixels[rows])


Pieces = Iterator[_Piece]


def ingest(project: Project, name: str = "survey") -> None:
    """Write the store of the survey, or that of the calibrators."""
    params = project.params
    settings = getattr(params, name).model_dump(mode="json", exclude={"folder", "labels"})
    with drafting(project.product(f"{name}.zarr")) as draft, Workers.from_environment() as workers:
        reader = _Reader(project, workers, draft.scratch, Lattice.from_settings(params.lattice))
        if name == "survey":
            pieces, origin = _survey(reader), str(params.survey.source)
        else:
            pieces, origin = chain.from_iterable(_calibrators(reader)), params.calibrators.names
        example = {
            n: np.full((1, reader.lattice.size) if n in PIXELS else 1, kind.missing, kind.dtype)
            for n, kind in (PIXELS | PER_SPECTRUM).items()
        }
        draft.lay_out(as_spectra(example, reader.lattice).assign_attrs({name: origin}), 1)
        draft.seal("spectra", settings, _written(pieces, draft, workers))


def _written(pieces: Pieces, draft: Draft, workers: Workers) -> Iterator[Checksums]:
    """Write the spectra a block at a time, and remove their scratch files."""
    for start, block in zip(count(0, BLOCK), _regrouped(pieces, BLOCK)):
        draft.resize(start + sum(len(piece.pixels) for piece in block))
        yield draft.write_chunks(start, joined([piece.columns for piece in block]))
        pixels = ([piece.pixels for piece in chunk] for chunk in _regrouped(block, PIXEL_BLOCK))
        chunks = zip(count(start, PIXEL_BLOCK), pixels)
        yield from workers.map(partial(_write_pixels, draft), chunks, few=4, folder=draft.scratch)
        for path in {piece.pixels.path for piece in block} - {block[-1].pixels.path}:
            path.unlink()


def _regrouped(pieces: Iterable[_Piece], size: int) -> Iterator[list[_Piece]]:
    """The same rows, in groups of ``size``."""
    group, room = [], size
    for piece in pieces:
        while len(piece.pixels):
            group.append(piece[:room])
            piece, room = piece[room:], room - len(group[-1].pixels)
            if not room:
                yield group
                group, room = [], size
    if group:
        yield group


def _write_pixels(draft: Draft, chunk: tuple[int, list[Spooled]]) -> Checksums:
    start, parts = chunk
    return draft.write_chunks(start, joined([part.read() for part in parts]))


@dataclass
class _Reader:
    """Reads the libraries of one store. Two may have files of one name, which stay two spectra."""

    project: Project
    workers: Workers
    scratch: Path
    lattice: Lattice
    ids: UniqueIds = field(default_factory=UniqueIds)

    def find(self, folder: Path, library: Library, more: Iterable[Path] = ()) -> Inputs:
        roots = [folder] if folder.exists() else []
        return find_inputs([*roots, *more], _labels(folder, library), self.workers.map_files)

    def public(self, name: str, overriding: list[Path], named: list[Path]) -> Pieces:
        inputs = self.find(self.project.download(name), Library())
        if not inputs.spectra:
            raise StarloomError(f"{name} has not been downloaded. Run `dvc repro`.")
        return self.read(name, inputs, Unstated(), named, overriding)

    def read(
        self,
        place: str,
        inputs: Inputs,
        unstated: Unstated,
        named: list[Path],
        overriding: Iterable[Path] = (),
    ) -> Pieces:
        """One library, and an account of it. A table that params.yaml ``named`` must be used."""
        tables = Labels(inputs.tables, [*overriding, *named], inputs.spectra)
        register, total, failures = Register(tables, self.ids), 0, list[tuple[str, str]]()
        map_ = partial(self.workers.map_files, folder=self.scratch)
        spool = partial(_spool, self.scratch)
        parts = read_parts(inputs, unstated, self.lattice, tables, map_, _LARGEST, spool)
        for rows, pixels in parts:
            columns = register.columns(rows)
            failed, total = columns["read_error"] != "", total + len(rows)
            failures += zip(columns["source"][failed], columns["read_error"][failed], strict=True)
            yield _Piece(columns, pixels)
        causes = "".join(f"\n  {line}" for line in commonest_causes(failures))
        if len(failures) == total:
            raise StarloomError(f"Nothing in {place} could be read.{causes}")
        print(f"{place}: {total} spectra, {len(failures)} unreadable.{causes}")
        for table in tables:
            if table.path in named:
                table.require_match()
            used, size = len(table.used), table.size
            path, read = os.path.relpath(table.path, self.project.root), ", ".join(table.columns)
            print(f"{path}: {used} of {size} rows name a spectrum. Columns read: {read}.")

    def stored(self, path: Path) -> Pieces:
        """The spectra of another store. An id that changes does so wherever it stands."""
        spectra = open_store(path, "spectra", load_text=False)
        columns = read_rows(spectra, PER_SPECTRUM)
        unique = {name: self.ids.claim(name) for name in columns["spectrum_id"]}
        for name in ("spectrum_id", "star_id", "duplicate_of"):
            columns[name] = np.array([unique.get(old, old) for old in columns[name]], object)
        for start in range(0, spectra.sizes["spectrum"], PIXEL_BLOCK):
            rows = slice(start, start + PIXEL_BLOCK)
            pixels = Spooled.of(read_rows(spectra, PIXELS, rows), self.scratch)
            yield _Piece({name: values[rows] for name, values in columns.items()}, pixels)


def _spool(scratch: Path, part: OnLattice) -> tuple[list[Row], Spooled]:
    return part.rows, Spooled.of(part.pixels, scratch)


def _survey(reader: _Reader) -> Pieces:
    project, survey = reader.project, reader.project.params.survey
    folder = project.root / survey.folder
    downloads = [project.download("survey")] if survey.urls else []
    inputs = reader.find(folder, survey, downloads)
    if survey.source == "miles":
        if inputs.spectra:
            raise StarloomError(
                f"survey.source is miles, but there are spectra in {survey.folder} or "
                "survey.urls. To fit them, set survey.source to folder in params.yaml."
            )
        return reader.public("miles", inputs.tables, _labels(folder, survey))
    # A survey that has always come from URLs alone needs no files in its folder.
    is_lost = survey.source == "folder" and files_lost(project.root, survey.folder)
    if is_lost or not inputs.spectra:
        other = "urls" if survey.urls else "miles"
        raise StarloomError(
            f"{survey.folder} holds no spectra. {_IN_A_CLONE} To fit {_OTHER[other]} instead, set "
            f"survey.source to {other} in params.yaml."
        )
    return reader.read(survey.folder, inputs, survey, named=_labels(folder, survey))


def _calibrators(reader: _Reader) -> list[Pieces]:
    """Every library is found before any is read, so that a missing one is refused at once."""
    project, settings = reader.project, reader.project.params.calibrators
    top = project.root / settings.folder
    subfolders = [top / item.folder for item in settings.libraries if isinstance(item, Subfolder)]
    loose = _outside(reader.find(top, settings), subfolders)
    if loose.spectra and "folder" not in settings.libraries:
        raise StarloomError(
            f"{settings.folder} holds spectra, such as {next(iter(loose.spectra))}, that no "
            "library includes. Add folder to calibrators.libraries in params.yaml."
        )
    has_both = {"miles", "survey"} <= set(settings.libraries)
    if has_both and read_attributes(project.product("survey.zarr"))["survey"] == "miles":
        raise StarloomError("calibrators.libraries has MILES twice: the survey is MILES too.")

    def own(folder: Path, inputs: Inputs, library: Library) -> Pieces:
        place = os.path.relpath(folder, project.root)
        if not inputs.spectra:
            raise StarloomError(
                f"{place} holds no spectra, but calibrators.libraries lists it. {_IN_A_CLONE}"
            )
        return reader.read(place, inputs, library, named=_labels(folder, library))

    libraries = []
    for item in settings.libraries:
        if isinstance(item, Subfolder):
            folder = top / item.folder
            deeper = [other for other in subfolders if folder in other.parents]
            inputs = _outside(reader.find(folder, item), deeper)
            files = {f"{item.folder}/{name}": path for name, path in inputs.spectra.items()}
            libraries.append(own(folder, replace(inputs, spectra=files), item))
        elif item == "folder":
            libraries.append(own(top, loose, settings))
        elif item == "survey":
            libraries.append(reader.stored(project.product("survey.zarr")))
        elif item == "miles" and not loose.spectra:  # then the tables there can only mean MILES
            libraries.append(reader.public(item, loose.tables, _labels(top, settings)))
        else:
            libraries.append(reader.public(item, [], []))
    return libraries


def _labels(folder: Path, library: Library) -> list[Path]:
    return [folder / library.labels] if library.labels else []


def _outside(inputs: Inputs, folders: list[Path]) -> Inputs:
    def is_outside(path: Path) -> bool:
        return not any(absolute(path).is_relative_to(absolute(folder)) for folder in folders)

    spectra = {name: path for name, path in inputs.spectra.items() if is_outside(path)}
    return replace(inputs, spectra=spectra, tables=list(filter(is_outside, inputs.tables)))
