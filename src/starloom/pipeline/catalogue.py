"""The catalogue stage."""

from functools import partial
from pathlib import Path
from typing import Any

from starloom.catalogue.blocks import Blocks
from starloom.catalogue.build import Builder, flag_counts, summary
from starloom.execution.stores import Sealed
from starloom.execution.workers import Workers
from starloom.fitting.fitter import project_fitter
from starloom.project import Project
from starloom.schema.catalogue import CATALOGUE
from starloom.schema.stars import STARS
from starloom.store.draft import drafting
from starloom.tables.export import write_table

_COLUMNS = {"catalogue": CATALOGUE, "stars": STARS}


def run(project: Project) -> None:
    """Write the catalogue and the table of stars, each as Zarr, FITS and Parquet."""
    params = project.params
    spectra = Sealed.at(project.product("survey.zarr"), "spectra")
    fits = Sealed.at(project.product("fits.zarr"), "fits")
    with (
        drafting(project.product("catalogue.zarr")) as catalogue,
        drafting(project.product("stars.zarr")) as stars,
        Workers.from_environment() as workers,
    ):
        builder = workers.hold(Builder(project_fitter(project), params.catalogue))
        recorded = params.model_dump(mode="json", include={"fit", "catalogue"})
        attrs = Blocks(builder, spectra, fits, catalogue, stars).write(workers, recorded)
        tables = Sealed.at(catalogue.path, "catalogue"), Sealed.at(stars.path, "stars")
        verdicts = tables[0].open()[["valid", "flags"]].load()
        counts = {
            "spectra": verdicts.sizes["spectrum"],
            "stars": tables[1].open().sizes["star"],
            "valid": int(verdicts["valid"].values.sum()),
            "flags": flag_counts(verdicts),
        }
        exports = [
            (table, catalogue.scratch / f"{table.kind}.{suffix}")
            for table in tables
            for suffix in ("fits", "parquet")
        ]
        few = len(exports)  # workers that have not been needed so far are not needed now
        for path in workers.map(
            partial(_export, attrs), exports, few=few, folder=catalogue.scratch
        ):
            path.replace(project.product(path.name))
    project.write_metrics("catalogue", counts)
    print(summary(verdicts))


def _export(attrs: dict[str, Any], export: tuple[Sealed, Path]) -> Path:
    store, path = export
    table = store.open()[list(_COLUMNS[store.kind])]
    write_table(table.drop_attrs(deep=False).assign_attrs(attrs), path, overwrite=True)
    return path
