"""The section on the worst fits."""

from collections.abc import Hashable

import xarray as xr

from starloom.catalogue.models import Changed, Row
from starloom.errors import StarloomError
from starloom.fitting.fitter import Fitter
from starloom.fitting.spectrum import each
from starloom.report.drawing import DIGITS, axis_name, panel
from starloom.report.fit_figure import WAVELENGTH, draw_spectrum, flag_names
from starloom.report.page import Block, Chapter, Gallery, PageTable, Picture, Text, not_run, number
from starloom.report.refit import refit
from starloom.schema import LABELS
from starloom.store.frames import frame_of

_LISTED, _DRAWN = 10, 3


def worst_fits(catalogue: xr.Dataset, survey: xr.Dataset, fitter: Fitter) -> Chapter:
    """The rows of largest χ²_HF, valid and not. The first few are made again, and drawn."""
    rows = frame_of(catalogue, ("chi2_hf", "valid"))
    ranked = rows.dropna(subset="chi2_hf").sort_values("chi2_hf", ascending=False, kind="stable")
    if ranked.empty:
        return not_run("worst", "The worst fits", "no spectrum was fitted")
    blocks: list[Block] = [
        Text(
            f"Fits are ranked by the reduced χ² of the lines, χ²_HF, whose median is "
            f"{ranked['chi2_hf'].median():.3g}. To see any fit in full, run:"
        ),
        Text("starloom plot data/products/catalogue.zarr SPECTRUM -o fit.png", "command"),
    ]
    header = ["Spectrum", "Star", "χ²_HF", "S/N", *map(axis_name, LABELS), "Flags"]
    for title, valid in (("Among valid spectra", True), ("Among the others", False)):
        worst = ranked.index[ranked["valid"] == valid][:_LISTED].to_numpy()
        listed = frame_of(catalogue, map(str, catalogue), worst).to_dict("index")
        if listed:
            drawn = [_picture(listed[i], survey, i, fitter) for i in list(listed)[:_DRAWN]]
            blocks += [
                Text(title, "heading"),
                PageTable(header, [_cells(row) for row in listed.values()], (0, 1, 8)),
                Gallery(drawn, "wide"),
            ]
    return Chapter("worst", "The worst fits", blocks)


def _cells(row: Row) -> list[str]:
    labels = (number(row[name], min(DIGITS[name], 2)) for name in LABELS)
    quality = number(row["chi2_hf"], 2), number(row["snr"])
    return [row["spectrum_id"], row["star_id"], *quality, *labels, flag_names(row)]


def _picture(row: Row, survey: xr.Dataset, index: Hashable, fitter: Fitter) -> Picture:
    try:
        fit = refit(fitter, list(each(survey.isel(spectrum=[index]))), [row])
    except Changed as error:
        raise StarloomError(
            f"The catalogue is out of date for {row['spectrum_id']}: {error}. Run `dvc repro`."
        ) from error
    axes = panel(WAVELENGTH, "Relative flux", "wide")
    draw_spectrum(axes, fit)
    quality = f"χ²_HF = {number(row['chi2_hf'], 2)} at {number(row['teff'])} K"
    return Picture.of(axes, f"{row['spectrum_id']}: {quality}.")
