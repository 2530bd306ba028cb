"""The catalogue stage, which never holds more than a block of a survey's rows.

The first pass gathers the few columns that recalibrate the errors. The second writes the rows, and
leaves each block's visits in a scratch file, sorted by star. The third takes the visits of a block
of stars from those files, and writes their rows.
"""

from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from starloom.catalogue.ages import Placer
from starloom.catalogue.build import Builder, flag_counts, number_stars, summary
from starloom.catalogue.errors import Recalibrations, Visits
from starloom.catalogue.stars import FROM_VISITS, star_table
from starloom.execution.workers import Workers
from starloom.fitting.fitter import project_fitter
from starloom.project import Project
from starloom.schema import Array
from starloom.schema.catalogue import CATALOGUE, STARS
from starloom.schema.fits import joined
from starloom.store.rows import BLOCK, Spooled, read_rows
from starloom.store.verified import Checksums, Draft, drafting, open_store
from starloom.tables.export import write_table


def run(project: Project) -> None:
    """Write the catalogue and the table of stars, each as Zarr, FITS and Parquet."""
    params = project.params
    spectra = open_store(project.product("survey.zarr"), "spectra", load_text=False)
    fits = open_store(project.product("fits.zarr"), "fits", load_text=False)
    builder = Builder(spectra, fits, project_fitter(project), params.catalogue, Placer.of(project))
    with (
        drafting(project.product("catalogue.zarr")) as catalogue,
        drafting(project.product("stars.zarr"), "star") as stars,
        Workers.from_environment() as workers,
    ):
        recorded = params.model_dump(mode="json", include={"fit", "catalogue", "ages"})
        attrs = _write_stores(builder, catalogue, stars, workers, recorded)
        rows = open_store(catalogue.path, "catalogue", load_text=False)[list(CATALOGUE)]
        star_rows = open_store(stars.path, "stars", load_text=False)[list(STARS)]
        verdicts = rows[["valid", "flags"]].load()
        exports = [
            (table.drop_attrs(deep=False).assign_attrs(attrs), catalogue.scratch / f"{kind}.{end}")
            for kind, table in (("catalogue", rows), ("stars", star_rows))
            for end in ("fits", "parquet")
        ]
        few = len(exports)  # workers that have not been needed so far are not needed now
        for path in workers.map(_export, exports, few=few, folder=catalogue.scratch):
            path.replace(project.product(path.name))
    counts = {"spectra": rows.sizes["spectrum"], "stars": star_rows.sizes["star"]}
    counts["valid"] = int(verdicts["valid"].values.sum())
    project.write_metrics("catalogue", counts | {"flags": flag_counts(verdicts)})
    print(summary(verdicts))


def _write_stores(
    builder: Builder, catalogue: Draft, stars: Draft, workers: Workers, params: dict[str, Any]
) -> dict[str, Any]:
    """Write and seal the catalogue and the table of stars. Returns their own attributes."""
    share = partial(workers.map, given=builder, folder=catalogue.scratch)
    (ids, numbers), blocks = number_stars(builder.spectra), builder.blocks
    found = builder.recalibrations(list(share(_visits, blocks)))

    example = builder.finished(builder.flagged(slice(1)), found)
    catalogue.lay_out(example, len(numbers))
    write = partial(_write_rows, draft=catalogue, found=found, star_count=len(ids))
    checksums, visits = zip(*share(write, ((b, numbers[b]) for b in blocks)), strict=True)
    catalogue.seal("catalogue", params, checksums)

    one = star_table(read_rows(example, FROM_VISITS), np.zeros(1, int), ids[:1], builder.placer)
    stars.lay_out(one.assign_attrs(example.attrs), len(ids))
    groups = (
        (start, ids[start : start + BLOCK], parts)
        for start, *parts in zip(range(0, len(ids), BLOCK), *visits, strict=True)
    )
    stars.seal("stars", params, share(partial(_write_stars, draft=stars), groups))
    return dict(example.attrs)


def _visits(builder: Builder, block: slice) -> dict[str, Visits]:
    return builder.visits(builder.flagged(block))


def _write_rows(
    builder: Builder,
    item: tuple[slice, Array],
    draft: Draft,
    found: Recalibrations,
    star_count: int,
) -> tuple[Checksums, list[Spooled]]:
    """Given a block and its rows' stars. Returns its visits too, for each block of stars."""
    block, stars = item
    columns = read_rows(builder.finished(builder.flagged(block), found), CATALOGUE)
    order = np.argsort(stars, kind="stable")
    visits = {"star": stars[order]} | {name: columns[name][order] for name in FROM_VISITS}
    edges = np.searchsorted(visits["star"], np.arange(0, star_count + BLOCK, BLOCK))
    spooled = Spooled.of(visits, draft.scratch)
    return draft.write_chunks(block.start, columns), [spooled[a:b] for a, b in pairwise(edges)]


def _write_stars(
    builder: Builder, item: tuple[int, Array, list[Spooled]], draft: Draft
) -> Checksums:
    start, ids, parts = item
    visits = joined([part.read() for part in parts if len(part)])
    table = star_table(visits, visits["star"] - start, ids, builder.placer)
    return draft.write_chunks(start, read_rows(table, STARS))


def _export(export: tuple[xr.Dataset, Path]) -> Path:
    write_table(*export, overwrite=True)
    return export[1]
