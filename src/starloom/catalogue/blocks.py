"""A survey's catalogue and table of stars, built block by block on workers.

There are three passes. The first gathers the few columns that recalibrate the errors. The second
writes the catalogue, and leaves each block's visits in a scratch file, sorted by star. The third
takes the visits of a block of stars from those files, and writes their rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from starloom.catalogue.build import Builder
from starloom.catalogue.errors import Recalibrations, Visits
from starloom.catalogue.stars import FROM_VISITS, number_stars, star_table
from starloom.execution.held import Held
from starloom.execution.stores import Sealed
from starloom.execution.workers import Workers
from starloom.schema import Array
from starloom.schema.fits import Columns
from starloom.store.draft import Checksums, Draft
from starloom.store.rows import BLOCK, read_rows
from starloom.tables.description import columns_of


class _RowBlock(NamedTuple):
    start: int
    stars: Array
    """The number of each row's star; −1 for a copy."""


class _Written(NamedTuple):
    checksums: Checksums
    edges: Array
    """The place in the block's scratch file at which each block of stars begins."""


class _StarBlock(NamedTuple):
    start: int
    ids: Array
    bounds: Array
    """(block of rows, 2): where in each scratch file the visits of these stars begin and end."""


@dataclass(frozen=True)
class Blocks:
    """The stores that are read and written, as every task needs them."""

    builder: Held[Builder]
    spectra: Sealed
    fits: Sealed
    catalogue: Draft
    stars: Draft

    def write(self, workers: Workers, params: Mapping[str, Any]) -> dict[str, Any]:
        """Write and finish both drafts. Returns the tables' own attributes."""
        builder, share = self.builder.get(), partial(workers.map, folder=self.catalogue.scratch)
        named = read_rows(self.spectra.open(), ("star_id", "duplicate_of"))
        ids, stars = number_stars(named)
        del named
        starts = range(0, len(stars), BLOCK)
        recalibrations = builder.recalibrations(list(share(self._visits, starts)), stars)

        example = builder.catalogue(self._flagged(slice(1)), recalibrations)
        self.catalogue.lay_out(example, "spectrum")
        checksums, edges = Checksums(), []
        blocks = (_RowBlock(start, stars[start : start + BLOCK]) for start in starts)
        for written, own in share(partial(self._write_rows, recalibrations, len(ids)), blocks):
            checksums |= written
            edges.append(own)
        self.catalogue.finish("spectrum", len(stars), checksums, "catalogue", params)

        one_star = star_table(columns_of(example), np.zeros(1, int), ids[:1])
        self.stars.lay_out(one_star.assign_attrs(example.attrs), "star")
        checksums, bounds = Checksums(), np.array(edges)
        groups = (
            _StarBlock(start, ids[start : start + BLOCK], bounds[:, index : index + 2])
            for index, start in enumerate(range(0, len(ids), BLOCK))
        )
        for written in share(self._write_stars, groups):
            checksums |= written
        self.stars.finish("star", len(ids), checksums, "stars", params)
        return dict(example.attrs)

    def _flagged(self, rows: slice) -> Columns:
        return self.builder.get().flagged(self.spectra.open(), self.fits.open(), rows)

    def _visits(self, start: int) -> dict[str, Visits]:
        return self.builder.get().visits(self._flagged(slice(start, start + BLOCK)))

    def _write_rows(
        self, recalibrations: Recalibrations, star_count: int, block: _RowBlock
    ) -> _Written:
        start, stars = block
        flagged = self._flagged(slice(start, start + BLOCK))
        columns = columns_of(self.builder.get().catalogue(flagged, recalibrations))
        kept = {"star": stars} | {name: columns[name] for name in FROM_VISITS}
        fields = [(name, values.dtype) for name, values in kept.items()]
        visits = np.rec.fromarrays([*kept.values()], fields)[np.argsort(stars, kind="stable")]
        with self.catalogue.whole_file(self._spool(start // BLOCK)) as file:
            np.save(file, visits)
        edges = np.searchsorted(visits["star"], np.arange(0, star_count + BLOCK, BLOCK))
        return _Written(self.catalogue.write(start, columns), edges)

    def _write_stars(self, group: _StarBlock) -> Checksums:
        start, ids, bounds = group
        visits = np.concatenate(
            [
                np.array(np.load(self._spool(block), mmap_mode="r")[first:last])
                for block, (first, last) in enumerate(bounds)
                if last > first
            ]
        )
        columns = {name: np.ascontiguousarray(visits[name]) for name in FROM_VISITS}
        return self.stars.write(start, columns_of(star_table(columns, visits["star"] - start, ids)))

    def _spool(self, block: int) -> Path:
        return self.catalogue.scratch / f"visits-{block}.npy"
