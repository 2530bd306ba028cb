"""Writing a store of spectra, whose pixels never pass through the coordinator.

A spectrum's row is known only when all earlier files have been read. So whoever reads a part
leaves its pixels in a scratch file, and a second task later makes a chunk from such files.
"""

import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from starloom.execution.workers import Workers
from starloom.schema import Array
from starloom.schema.fits import Columns, joined
from starloom.schema.spectra import PER_SPECTRUM, PIXELS
from starloom.spectra.library import as_spectra
from starloom.spectral.lattice import Lattice
from starloom.store.draft import Checksums, Draft
from starloom.store.rows import BLOCK, PIXEL_BLOCK


@dataclass(frozen=True)
class Spooled:
    """Rows of the pixels in a scratch file."""

    path: Path
    rows: range

    @classmethod
    def of(cls, pixels: Mapping[str, Array], scratch: Path) -> "Spooled":
        path = scratch / f"{uuid.uuid4().hex}.npy"
        with path.open("wb") as file:
            for name in PIXELS:
                np.save(file, pixels[name])
        return cls(path, range(len(pixels["flux"])))

    def read(self) -> dict[str, Array]:
        with self.path.open("rb") as file:
            return {name: np.load(file)[self.rows.start : self.rows.stop] for name in PIXELS}


@dataclass(frozen=True)
class Piece:
    """Consecutive spectra."""

    columns: Columns
    """Those of ``schema.spectra.PER_SPECTRUM``."""
    pixels: Spooled


def write_spectra(
    pieces: Iterable[Piece],
    draft: Draft,
    workers: Workers,
    lattice: Lattice,
    attrs: Mapping[str, Any],
    params: Mapping[str, Any],
) -> None:
    """Write and finish a store of spectra, whose scratch files are removed as it goes."""
    example = {
        name: np.full((1, lattice.size) if name in PIXELS else 1, kind.missing, kind.dtype)
        for name, kind in (PIXELS | PER_SPECTRUM).items()
    }
    draft.lay_out(as_spectra(example, lattice).assign_attrs(attrs), "spectrum")
    checksums, columns, written = Checksums(), list[Columns](), 0
    chunks: deque[list[Spooled]] = deque()
    total = 0

    def write_columns(count: int) -> None:
        nonlocal written
        whole = joined(columns)
        checksums.update(draft.write(written, {n: v[:count] for n, v in whole.items()}))
        columns[:] = [{name: values[count:] for name, values in whole.items()}]
        written += count

    def pixels() -> Iterator[Spooled]:
        nonlocal total
        for piece in pieces:
            columns.append(piece.columns)
            total += len(piece.pixels.rows)
            if total - written >= BLOCK:
                write_columns(BLOCK)
            yield piece.pixels

    def tasks() -> Iterator[tuple[int, list[Spooled]]]:
        for index, chunk in enumerate(_in_chunks(pixels())):
            chunks.append(chunk)
            yield index * PIXEL_BLOCK, chunk

    previous: set[Path] = set()
    for own in workers.map(partial(_write_pixels, draft), tasks(), few=4, folder=draft.scratch):
        checksums.update(own)
        current = {part.path for part in chunks.popleft()}
        for path in previous - current:
            path.unlink()
        previous = current
    write_columns(total - written)
    draft.finish("spectrum", total, checksums, "spectra", params)


def _in_chunks(parts: Iterable[Spooled]) -> Iterator[list[Spooled]]:
    """The same rows, in groups of ``PIXEL_BLOCK``."""
    chunk: list[Spooled] = []
    room = PIXEL_BLOCK
    for part in parts:
        rows = part.rows
        while rows:
            chunk.append(replace(part, rows=rows[:room]))
            rows, room = rows[room:], room - len(rows[:room])
            if not room:
                yield chunk
                chunk, room = [], PIXEL_BLOCK
    if chunk:
        yield chunk


def _write_pixels(draft: Draft, chunk: tuple[int, list[Spooled]]) -> Checksums:
    start, parts = chunk
    return draft.write(start, joined([part.read() for part in parts]))
