"""The validate stage."""

from functools import partial

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from starloom.fitting.fitter import project_fitter
from starloom.project import Project
from starloom.schema import QUANTITIES
from starloom.store.rows import frame_of
from starloom.store.verified import open_store, write_store
from starloom.tables.matching import MATCHED_BY
from starloom.validation import arms, colours, labels, repeats
from starloom.validation.check import Check, Metrics
from starloom.validation.references import Reference, read_references
from starloom.validation.ssf_colours import anchored_photometry, b_minus_v


def run(project: Project) -> None:
    """Write validation.json, and validation.zarr with the points that the report draws."""
    settings = project.params.validation
    catalogue, survey, fits = (
        open_store(project.product(f"{name}.zarr"), kind, load_text=False)
        for name, kind in (("catalogue", "catalogue"), ("survey", "spectra"), ("fits", "fits"))
    )
    # The catalogue's columns, then any others that the raw fits and the spectra have.
    table = xr.Dataset(
        {**survey.variables, **fits.variables, **catalogue.variables}, attrs=catalogue.attrs
    )
    folder = project.root / settings.folder
    references = read_references(folder, frame_of(table, MATCHED_BY), settings.match_radius)
    with threadpool_limits(1):  # the last digits must not depend on the number of cores
        checks = _checks(project, table, survey, references)
    points = xr.merge([check.points for check in checks.values()], compat="equals", join="exact")
    write_store(points, project.product("validation.zarr"), "validation", settings.model_dump())

    # A table of magnitudes is of no use to the other checks, which is no fault of its own.
    photometric = {key.rpartition(": ")[0] for key in checks["ssf_anchored_photometry"].metrics}
    tables = {
        name: reference.summary
        for name, reference in references.items()
        if not ("not_run" in reference.summary and name in photometric)
    }
    metrics = {name: check.metrics for name, check in checks.items()}
    project.write_metrics("validation", metrics | {"tables": tables})
    _print_summary(metrics, tables)


def _checks(
    project: Project, table: xr.Dataset, survey: xr.Dataset, references: dict[str, Reference]
) -> dict[str, Check]:
    """Each check reads its own columns of ``table``, and they are let go before the next one."""
    params, settings, fitter = project.params, project.params.validation, project_fitter(project)
    rows, basis, warm = partial(frame_of, table), fitter.basis, settings.warm_teff
    known = rows(f"known_{name}" for name in QUANTITIES)
    known = known.set_axis(list(QUANTITIES), axis=1).dropna(axis=1, how="all")
    matched = {name: r.values for name, r in references.items() if r.values.notna().any(axis=None)}
    labelled, repeated = {labels.KNOWN: known} | matched, rows(["star_id"]).duplicated(keep=False)
    by_paper = table.attrs["method"] == "paper"
    return {
        "references": labels.reference_labels(rows(labels.COLUMNS), labelled, basis),
        "repeats": repeats.repeat_visits(
            rows(repeats.COLUMNS, np.flatnonzero(repeated)),
            table.attrs["recalibrated_errors"].split(),
            params.catalogue.paper_errors if by_paper else params.catalogue.errors,
            warm,
        ),
        "arms": arms.arm_differences(rows(arms.COLUMNS), survey, fitter, params.catalogue),
        "dust": colours.dust_maps(rows(colours.COLUMNS), matched),
        "dereddened_av": colours.dereddened_av(rows(colours.COLUMNS), warm),
        "gaia": colours.colour_magnitude(rows(colours.COLUMNS), matched, settings.min_parallax_snr),
        "balmer": colours.balmer_lines(rows(colours.COLUMNS), table, basis, settings),
        "pile_ups": labels.pile_ups(rows(labels.PILE_UP_COLUMNS), basis.axes),
        "ssf_b_minus_v": Check(b_minus_v(project)),
        "ssf_anchored_photometry": Check(anchored_photometry(project)),
    }


def _print_summary(checks: Metrics, tables: Metrics) -> None:
    for name, summary in tables.items():
        if "not_run" in summary:
            print(f"{name} is not used: {summary['not_run']}.")
        else:
            matched = summary["matched_by_id"] + summary["matched_by_position"]
            print(f"{name}: {summary['rows']:,} rows, matched to {matched:,} spectra.")
    skipped = [name for name, metrics in checks.items() if "not_run" in metrics]
    without = f" Not run: {', '.join(skipped)}; the report says why." if skipped else ""
    print(f"Ran {len(checks) - len(skipped)} of {len(checks)} checks.{without}")
