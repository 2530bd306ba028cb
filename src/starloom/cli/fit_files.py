"""What ``starloom fit`` does: from files, through the fit, to its outputs and the terminal."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xarray as xr

from starloom.catalogue import api
from starloom.catalogue.build import summary
from starloom.catalogue.terminal import short_table
from starloom.cli.outputs import Outputs
from starloom.execution.memo import memo_until_done
from starloom.execution.reading import SharedReading
from starloom.execution.workers import Workers
from starloom.io.spectra import iter_spectra, native_lattice
from starloom.project import Project
from starloom.report.provenance import with_provenance
from starloom.spectra.inputs import Inputs, find_inputs
from starloom.spectral.lattice import DEFAULT_LATTICE, Lattice
from starloom.tables.export import write_table

_FEW = 20
"""Up to this many rows are printed, even when they are written to a file too."""


def fit_files(
    files: list[Path],
    outputs: Outputs,
    unstated: dict[str, Any],
    *,
    labels: Path | None,
    native: bool,
    project: Path | None,
    **options: Any,
) -> None:
    """Fit the spectra at or under ``files``. ``options`` go to ``starloom.fit``."""
    tables = [labels] if labels else []
    inputs = find_inputs(files, skip=tables)
    place = Project(project) if project else None
    products = [place.product(f"{name}.zarr") for name in ("basis", "correction")] if place else []
    outputs.check([*files, *tables, *products, *inputs.tables, *inputs.spectra.values()])
    usual = Lattice.from_settings(place.params.lattice) if place else DEFAULT_LATTICE
    finer = _finer_lattice(inputs, unstated, place, usual) if native else None

    def read() -> Iterator[xr.Dataset]:
        return iter_spectra(inputs, labels=labels, lattice=finer or usual, map_=map_, **unstated)

    with memo_until_done(files) as memo, Workers(options["jobs"], options["scheduler"]) as readers:
        map_ = SharedReading(readers)
        shown = sys.stderr.isatty()
        catalogue = api.fit(read(), project=project, memo=memo, progress=shown, **options)
        if outputs.catalogue:
            used = unstated | {name: options[name] for name in ("method", "mcmc")}
            table = with_provenance(
                catalogue, outputs.catalogue, inputs.spectra, project, used | {"lattice": finer}
            )
            write_table(table, outputs.catalogue, outputs.overwrite, kind="catalogue")
        if outputs.stars:
            from starloom.catalogue.stars import combine_visits

            stars = combine_visits(catalogue)
            write_table(stars, outputs.stars, outputs.overwrite, kind="stars")
        if outputs.models:
            from starloom.cli.model_file import write_models

            pieces = [xr.concat(read(), "spectrum")] if options["joint"] else read()
            found = (api.best_models(piece, catalogue, project=project) for piece in pieces)
            write_models(found, outputs.models, outputs.overwrite)

    if catalogue.sizes["spectrum"] <= _FEW or not (outputs.catalogue or outputs.stars):
        print(short_table(catalogue), end="\n\n")
    if outputs.stars and catalogue.sizes["spectrum"] > stars.sizes["star"] <= _FEW:
        print(short_table(stars), end="\n\n")
    written = ", ".join(map(str, outputs.paths))
    print(summary(catalogue) + f" Wrote {written}." * bool(written))


def _finer_lattice(
    inputs: Inputs, unstated: dict[str, Any], project: Project | None, usual: Lattice
) -> Lattice | None:
    """The lattice that suits the files and the models, unless the usual one is about as fine."""
    if project is None:
        lattice = native_lattice(inputs, **unstated)
    else:
        from starloom.grid.source import load_models

        first, last = usual.wavelength[[0, -1]]
        power = load_models(project).resolving_power
        lattice = native_lattice(inputs, (first, last), power, **unstated)
    return lattice if lattice.step < 0.8 * usual.step else None
