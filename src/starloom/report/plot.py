"""From a row of a catalogue back to its spectrum and its fitter, and on to a figure."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from starloom.catalogue.fitters import choose_fitter, on_finer
from starloom.catalogue.models import Row
from starloom.errors import StarloomError
from starloom.fitting.fitter import Fitter, project_fitter
from starloom.fitting.spectrum import Spectrum, each
from starloom.params.fit import Fit
from starloom.project import Project
from starloom.report import drawing
from starloom.report.fit_figure import PANELS, Window, fit_figure
from starloom.report.provenance import COLUMN, Provenance
from starloom.report.refit import Refit
from starloom.schema.catalogue import CATALOGUE
from starloom.spectra.exposures import named_files
from starloom.spectra.library import datasets, resample
from starloom.spectral.lattice import Lattice
from starloom.store.atomic import check_target, replacing
from starloom.store.rows import frame_of
from starloom.store.verified import open_store
from starloom.tables.export import read_product_table
from starloom.tables.matching import name_key

_UNDATED = {".png": {}, ".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
"""The formats, and the metadata that make each the same from run to run."""
_LISTED = 5


def plot_fit(
    catalogue: Path,
    name: str,
    output: Path,
    spectra: Path | None,
    project: Path | None,
    panels: str | None,
    window: str | None,
    overwrite: bool,
) -> None:
    """Draw the fit of the row of this name, as ``starloom plot`` does.

    ``spectra`` and ``project`` say where those are, if not where the catalogue expects. ``panels``
    and ``window`` are as typed: "spectrum,residuals" and "5100:5300", in Å.
    """
    check_target(output, overwrite, _UNDATED)
    chosen = PANELS if panels is None else _panels(panels)
    ends = _window(window) if window else None
    rows = find_rows(catalogue, name)
    row = rows[0]
    if np.isnan(row["teff"]):
        raise StarloomError(f"{row['spectrum_id']} has no fit to draw: {row['reason']}")
    if COLUMN in row:
        origins = [Provenance.parse(str(visit[COLUMN]), catalogue) for visit in rows]
        fitter = _fitter(origins[0], project)
        visits = [
            _from_file(origin, visit, spectra, fitter.basis.lattice)
            for origin, visit in zip(origins, rows, strict=True)
        ]
    elif spectra:
        raise StarloomError(f"--spectra is for the output of starloom fit, and {catalogue} is not.")
    else:
        spectrum, fitter = _from_project(_project_of(catalogue, project), row["spectrum_id"])
        visits = [spectrum]
    fit = Refit(fitter, visits, rows)
    used = fit.wavelength[fit.used]
    if ends and np.count_nonzero((used >= ends[0]) & (used <= ends[1])) < 2:
        raise StarloomError(
            f"--range {window} holds no fitted pixels. They span {used.min():.0f}:{used.max():.0f}."
        )
    with drawing.style(), replacing(output, overwrite, _UNDATED) as draft:
        figure = fit_figure(fit, row, chosen, ends)
        figure.savefig(draft, metadata=_UNDATED[output.suffix.lower()])


def _panels(text: str) -> set[str]:
    names = {name.strip().lower() for name in text.split(",")}
    if not names <= PANELS.keys() or names == {"title"}:
        raise StarloomError(
            f"--panels {text}: choose from {', '.join(PANELS)}, and more than the title."
        )
    return names


def _window(text: str) -> Window:
    with suppress(ValueError):
        low, high = map(float, text.split(":"))
        if 0 < low < high < np.inf:
            return low, high
    raise StarloomError(f"--range {text}: write two ascending wavelengths in Å, as in 5100:5300.")


def find_rows(catalogue: Path, name: str) -> list[Row]:
    """A row, and then those of the visits that were fitted together with it.

    It is found by its spectrum's id, or else by its star's or its file's, if only one row has that.
    """
    table = read_product_table(catalogue)
    if missing := [column for column in CATALOGUE if column not in table]:
        raise StarloomError(
            f"{catalogue} has no {missing[0]} column. It must be a catalogue from this version of "
            "starloom, with one row a spectrum."
        )
    rows = frame_of(table, map(str, table))
    found = rows[rows["spectrum_id"] == name]
    for column in ("spectrum_id", "star_id", "source"):
        if found.empty:
            found = rows[rows[column].map(name_key) == name_key(name.strip())]
    if len(found) != 1:
        ids = (found if len(found) else rows)["spectrum_id"]
        listed = ", ".join(ids[:_LISTED]) + (", ..." if len(ids) > _LISTED else "")
        if found.empty:
            raise StarloomError(f"{catalogue} has no spectrum {name!r}. Its ids are {listed}")
        raise StarloomError(
            f"{catalogue} has {len(found)} spectra of {name!r}. Name one of {listed}"
        )
    if (first := found.iloc[0])["joint_visits"] > 1:
        others = rows[(rows["star_id"] == first["star_id"]) & (rows["joint_visits"] > 1)]
        if len(others) != first["joint_visits"]:
            raise StarloomError(
                f"{first['spectrum_id']} is one of {first['joint_visits']} visits that were fitted "
                f"together, and {catalogue} has {len(others)} of them. It needs them all."
            )
        found = pd.concat([found, others.drop(found.index)])
    return list(found.to_dict("records"))


def _from_file(origin: Provenance, row: Row, moved_to: Path | None, lattice: Lattice) -> Spectrum:
    source = row["source"]

    def located(name: str, file: Path) -> Path:
        places = [moved_to / name, moved_to / file.name] if moved_to else [file]
        if moved_to and moved_to.is_file():
            places = [moved_to if name == source else moved_to.with_name(file.name)]
        if path := next((place for place in places if place.is_file()), None):
            return path
        raise StarloomError(
            f"{name} is not in {moved_to or file.parent}. If it or the catalogue has moved, give "
            "the file or its folder with --spectra."
        )

    files = {source: located(source, origin.file)}
    files |= {str(arm): located(arm.name, arm) for arm in origin.arms}
    own = (named for named in named_files(files, origin.columns) if named.sources[0] == source)
    if not (named := list(islice(own, origin.row, origin.row + 1))):
        raise StarloomError(
            f"{files[source]} has changed: it no longer holds {origin.row + 1} spectra"
        )
    # The position by which the spectrum was shifted may have come from a label table.
    placed = named[0] if row.get("rv_frame") == "topocentric" else named[0].at(row)
    return next(each(next(datasets(resample([placed], origin, lattice), lattice))))


def _fitter(origin: Provenance, moved_to: Path | None) -> Fitter:
    project = moved_to or origin.project
    if project and not (project / "params.yaml").is_file():
        raise StarloomError(f"There is no project in {project}. Give its folder with --project.")
    fitter, _ = choose_fitter(project, origin.method, origin.mcmc)
    return on_finer(fitter, project, Lattice(*origin.lattice) if origin.lattice else None)


def _project_of(catalogue: Path, given: Path | None) -> Project:
    """The one that was named, or else the one that holds the catalogue, or the current one."""
    for root in [given] if given else [*catalogue.absolute().parents, Path()]:
        if (root / "params.yaml").is_file():
            return Project(root)
    raise StarloomError(
        f"{catalogue} is not from starloom fit, and there is no project "
        f"{f'in {given}' if given else 'around it'}. Give its project's folder with --project."
    )


def _from_project(project: Project, spectrum_id: str) -> tuple[Spectrum, Fitter]:
    """With the settings that the fit recorded: params.yaml may have been edited since."""
    path = project.product("survey.zarr")
    survey = open_store(path, "spectra")
    index = np.flatnonzero(survey["spectrum_id"].values == spectrum_id)
    if not len(index):
        raise StarloomError(
            f"{path} has no spectrum {spectrum_id!r}: the catalogue is of another survey or version"
        )
    recorded = open_store(project.product("fits.zarr"), "fits").attrs["parameters"]
    fitter = project_fitter(project, Fit.model_validate_json(recorded))
    return next(each(survey.isel(spectrum=index))), fitter
