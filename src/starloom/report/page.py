"""The report: what it takes from a project's products. data/report.html has its text and tables."""

from collections.abc import Hashable
from functools import cached_property
from importlib import resources

import numpy as np
import pandas as pd
from jinja2 import Environment, StrictUndefined

from starloom import __version__
from starloom.catalogue.build import flag_counts, summary
from starloom.catalogue.models import Row
from starloom.fitting.fitter import project_fitter
from starloom.fitting.spectrum import each
from starloom.project import Project
from starloom.report import drawing, figures
from starloom.report.drawing import Picture, number
from starloom.report.fit_figure import WAVELENGTH, draw_spectrum, flag_names
from starloom.report.refit import Refit
from starloom.schema import QUANTITIES
from starloom.schema.catalogue import FLAGS, VALID_WITH, VALIDITY
from starloom.ssf.models import PRODUCTS as SSF_MODELS
from starloom.store.rows import frame_of
from starloom.store.verified import open_store
from starloom.validation.check import TEFF_BINS

_UNFITTED_LISTED, _WORST_LISTED, _WORST_DRAWN = 20, 10, 3
_TERMS = {
    "version": __version__,
    "figures": figures,
    "number": number,
    "axis_name": drawing.axis_name,
    "flag_names": flag_names,
    "NAMES": drawing.NAMES,
    "DIGITS": drawing.DIGITS,
    "QUANTITIES": QUANTITIES,
    "TEFF_BINS": TEFF_BINS,
    "FLAGS": FLAGS,
    "VALIDITY": VALIDITY,
    "MAX_DRAWN": 4,  # references of each kind that get figures; the others get their numbers
}


class Report:
    """A built project's results. Columns are read as they are needed."""

    def __init__(self, project: Project) -> None:
        self.project, self.fitter = project, project_fitter(project)
        self.catalogue = open_store(project.product("catalogue.zarr"), "catalogue", load_text=False)
        self.survey = open_store(project.product("survey.zarr"), "spectra", load_text=False)
        self.points = open_store(project.product("validation.zarr"), "validation")
        self.checks = project.read_metrics("validation")
        self.ssf = {name: project.read_metrics(f"ssf-{name}") for name in SSF_MODELS}
        self.catalogue["dereddened"] = self.survey.variables["dereddened"]

        verdicts = self.catalogue[["flags", *VALIDITY]].load()
        stars = frame_of(self.catalogue, ["star_id"])["star_id"].nunique()
        self.summary = f"{summary(verdicts)} Stars: {stars:,}."
        self.counts = flag_counts(verdicts) | {name: int(verdicts[name].sum()) for name in VALIDITY}
        self.measured = [name for name in QUANTITIES if self.counts[VALID_WITH[name]]]
        fitted = frame_of(self.catalogue, ("chi2_hf", "valid")).dropna(subset="chi2_hf")
        self.ranked = fitted.sort_values("chi2_hf", ascending=False, kind="stable")

    def html(self, *, shows_spectra: bool, only: str | None = None) -> str:
        """The whole page, or ``only`` the section of that id. All text is escaped."""
        source = (resources.files("starloom") / "data/report.html").read_text(encoding="utf-8")
        environment = Environment(
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            extensions=["jinja2.ext.do"],
        )
        with drawing.style():
            template = environment.from_string(source, _TERMS)
            return template.render(report=self, shows_spectra=shows_spectra, only=only) + "\n"

    def errors(self, name: str) -> pd.DataFrame:
        """A column for each kind of error of a quantity, in the rows that are valid for it."""
        columns = frame_of(self.catalogue, (f"{name}_{kind}" for kind in figures.ERRORS))
        columns = columns[self.catalogue[VALID_WITH[name]].values]
        return columns.where((columns > 0) & np.isfinite(columns))

    def without_a_fit(self) -> tuple[list[list[str]], int]:
        """The id and the reason of the first such spectra, and how many more there are."""
        rows = np.flatnonzero(np.isnan(self.catalogue["teff"].values))
        listed = frame_of(self.catalogue, ("spectrum_id", "reason"), rows[:_UNFITTED_LISTED])
        return listed.to_numpy().tolist(), len(rows) - len(listed)

    @cached_property
    def worst(self) -> dict[bool, tuple[list[Row], list[Picture]]]:
        """By ``valid``: the rows of largest χ²_HF, and the first few made again and drawn."""
        found = {}
        for valid in (True, False):
            worst = self.ranked.index[self.ranked["valid"] == valid][:_WORST_LISTED].to_numpy()
            rows = frame_of(self.catalogue, map(str, self.catalogue), worst).to_dict("index")
            drawn = [self._picture(rows[index], index) for index in worst[:_WORST_DRAWN]]
            found[valid] = list(rows.values()), drawn
        return found

    def _picture(self, row: Row, index: Hashable) -> Picture:
        fit = Refit(self.fitter, list(each(self.survey.isel(spectrum=[index]))), [row])
        axes = drawing.panel(WAVELENGTH, "Relative flux", "wide")
        draw_spectrum(axes, fit)
        quality = f"χ²_HF = {number(row['chi2_hf'], 2)} at {number(row['teff'])} K"
        return Picture.of(axes, f"{row['spectrum_id']}: {quality}.")
