"""What ``starloom fit`` does: from files, through the fit, to its outputs and the terminal."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from starloom.catalogue import api
from starloom.catalogue.ages import Placer
from starloom.catalogue.build import summary
from starloom.catalogue.fitters import stores_of
from starloom.catalogue.stars import combine_visits
from starloom.catalogue.terminal import short_table, unreadable_files
from starloom.errors import StarloomError
from starloom.execution.memo import memo_until_done
from starloom.execution.workers import Workers
from starloom.grid.source import load_models
from starloom.io.spectra import as_settings, iter_spectra
from starloom.params.spectra import Unstated
from starloom.project import Project
from starloom.report.provenance import with_provenance
from starloom.spectra.exposures import named_files
from starloom.spectra.inputs import Inputs, file_identity, find_inputs
from starloom.spectra.standard import suited_lattice
from starloom.spectral.lattice import DEFAULT_LATTICE, Lattice
from starloom.store.atomic import check_target, replacing
from starloom.tables.export import MAX_VALUES, check_size, write_table

_FEW = 20
"""Up to this many rows are printed, even when they are written to a file too."""
_MAX_PIXELS = dict.fromkeys(MAX_VALUES, 20_000_000) | {".vot": MAX_VALUES[".vot"]}
"""In a file of models that is not a Zarr store."""


@dataclass(frozen=True)
class Outputs:
    """Where each result goes, if it is wanted."""

    catalogue: Path | None
    stars: Path | None
    models: Path | None
    overwrite: bool

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.catalogue, self.stars, self.models) if path]

    def check(self, inputs: Iterable[Path]) -> None:
        """Refuse outputs that cannot be written, that coincide, or that would replace an input.

        An input is known through any link, and inside an output that is a folder.
        """
        for one, other in combinations(self.paths, 2):
            if one.resolve() == other.resolve():
                raise StarloomError(f"{one} is named as two of the outputs. Rename one.")
        existing = {file_identity(path): path for path in self.paths if path.exists()}
        folders = {path.resolve(): path for path in self.paths if path.is_dir()}
        for path in inputs if existing else ():
            around = (folders[p] for p in path.resolve().parents if p in folders) if folders else ()
            if output := existing.get(file_identity(path)) or next(iter(around), None):
                raise StarloomError(
                    f"{output} is one of the inputs, or holds one, so it is not replaced. Choose "
                    "another name for the output."
                )
        for path in self.paths:
            check_target(path, self.overwrite)

    def check_size(self, spectra: Iterable[xr.Dataset]) -> None:
        """Refuse a file of models that these spectra would make too large.

        They are read only if that file has a limit, and no further than it.
        """
        if self.models is None or (suffix := self.models.suffix.lower()) not in _MAX_PIXELS:
            return
        pixels = 0
        for piece in spectra:
            ivar = piece["ivar"].values
            pixels += ivar.size if suffix == ".fits" else int(np.count_nonzero(ivar))
            check_size(self.models, pixels, _MAX_PIXELS)


def fit_files(
    files: list[Path],
    labels: Path | None,
    native: bool,
    project: Path | None,
    prior: list[str] | None,
    **options: Any,
) -> None:
    """Each other option is for the ``Outputs``, the readers or ``starloom.fit``, by its name."""
    outputs = Outputs(*map(options.pop, ("output", "stars", "models", "overwrite")))
    unstated = {name: options.pop(name) for name in list(options) if name in Unstated.model_fields}
    files, labels = [file.expanduser() for file in files], labels and labels.expanduser()
    options["priors"] = _priors(prior or [])
    tables = [labels] if labels else []
    inputs = find_inputs(files, skip=tables)
    place = Project(project) if project else None
    outputs.check([*files, *tables, *stores_of(place), *inputs.tables, *inputs.spectra.values()])
    usual = Lattice.from_settings(place.params.lattice) if place else DEFAULT_LATTICE
    finer = _finer_lattice(inputs, unstated, place, usual) if native else None

    with (
        memo_until_done(files) as memo,
        Workers(options["jobs"], options["scheduler"]) as readers,
        ExitStack() as drafts,
    ):
        lattice, map_ = finer or usual, readers.map_files
        read = partial(iter_spectra, inputs, labels=labels, lattice=lattice, map_=map_, **unstated)
        outputs.check_size(read() if outputs.models else ())
        shown = sys.stderr.isatty()
        catalogue = api.fit(read(), project=project, memo=memo, progress=shown, **options)
        # The outputs appear together, so that if one fails, none is in the way of a second run.
        draft = {p: drafts.enter_context(replacing(p, outputs.overwrite)) for p in outputs.paths}
        if outputs.catalogue:
            used = unstated | {name: options[name] for name in ("method", "mcmc")}
            table = with_provenance(
                catalogue, outputs.catalogue, inputs.spectra, project, used | {"lattice": finer}
            )
            write_table(table, draft[outputs.catalogue], kind="catalogue")
        if outputs.stars:
            stars = combine_visits(catalogue, Placer.of(project))
            write_table(stars, draft[outputs.stars], kind="stars")
        if outputs.models:
            pieces = [xr.concat(read(), "spectrum")] if options["joint"] else read()
            found = (api.best_models(piece, catalogue, project=project) for piece in pieces)
            write_models(found, draft[outputs.models])
    _print_results(catalogue, stars if outputs.stars else None, outputs)


def _priors(texts: list[str]) -> dict[str, tuple[float, float]]:
    """Priors such as ``"logg=2.5,0.02"``, as ``starloom.fit`` takes them."""
    priors: dict[str, tuple[float, float]] = {}
    for text in texts:
        name, _, numbers = (part.strip() for part in text.partition("="))
        try:
            mean, error = map(float, numbers.split(","))
        except ValueError:
            raise StarloomError(
                f"--prior {text}: write a name, a mean and an error, as in logg=2.5,0.02. An "
                "error of 0 holds the value."
            ) from None
        if name in priors:
            raise StarloomError(f"--prior is given twice for {name}")
        priors[name] = mean, error
    return priors


def _print_results(catalogue: xr.Dataset, stars: xr.Dataset | None, outputs: Outputs) -> None:
    if catalogue.sizes["spectrum"] <= _FEW or not (outputs.catalogue or outputs.stars):
        print(short_table(catalogue), end="\n\n")
    elif unreadable := unreadable_files(catalogue):
        print(*unreadable, sep="\n")
    if stars is not None and catalogue.sizes["spectrum"] > stars.sizes["star"] <= _FEW:
        print(short_table(stars), end="\n\n")
    written = ", ".join(map(str, outputs.paths))
    print(summary(catalogue) + f" Wrote {written}." * bool(written))


def _finer_lattice(
    inputs: Inputs, unstated: dict[str, Any], project: Project | None, usual: Lattice
) -> Lattice | None:
    """The lattice that suits the files and the models, unless the usual one is about as fine."""
    settings, ends = as_settings(unstated), tuple(usual.wavelength[[0, -1]])
    models = (ends, load_models(project).resolving_power) if project else ()
    spectra = named_files(inputs.spectra, settings.columns, inputs.starts)
    lattice = suited_lattice(spectra, settings, *models)
    return lattice if lattice.step < 0.8 * usual.step else None


def write_models(pieces: Iterable[xr.Dataset], path: Path) -> None:
    """Write the results of ``best_models``, which follow each other along "spectrum".

    A Zarr store keeps them as they are. A FITS table has a row for each spectrum, with arrays in
    its cells. The other formats have a row for each pixel that has a model.
    """
    if (suffix := path.suffix.lower()) != ".zarr":
        pieces = map(_by_spectrum if suffix == ".fits" else _by_pixel, pieces)
    write_table(pieces, path, kind="models", chunks={"spectrum": 256})


def _by_spectrum(models: xr.Dataset) -> xr.Dataset:
    wavelength = models["wavelength"].variable
    cells = np.broadcast_to(wavelength.values, models["flux"].shape)
    table = models.drop_vars("wavelength").rename_dims(wavelength="pixel")
    return table.assign(wavelength=(("spectrum", "pixel"), cells, wavelength.attrs))


def _by_pixel(models: xr.Dataset) -> xr.Dataset:
    rows, pixels = np.nonzero(np.isfinite(models["model"].values))
    places = {"spectrum": xr.Variable("pixel", rows), "wavelength": xr.Variable("pixel", pixels)}
    table = models.isel(places).reset_coords()
    return table[["spectrum_id", "wavelength", *models.drop_vars("spectrum_id").data_vars]]
