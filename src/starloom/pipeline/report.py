"""The report stage."""

import json

from starloom.catalogue.build import summary
from starloom.fitting.fitter import project_fitter
from starloom.project import Project
from starloom.report import consistency, drawing, overview, references, ssf
from starloom.report.page import render
from starloom.report.worst import worst_fits
from starloom.ssf.domain import PRODUCTS as SSF_MODELS
from starloom.store.atomic import replacing
from starloom.store.frames import frame_of
from starloom.store.verified import open_store
from starloom.validation.check import Metrics

_METHODS = {"corrected": "models corrected by real stars", "paper": "the paper's method"}


def run(project: Project) -> None:
    """Write report/index.html. Each section reads only the columns that it shows."""

    def metrics(name: str) -> Metrics:
        return dict(json.loads(project.metrics(name).read_bytes()))

    catalogue = open_store(project.product("catalogue.zarr"), "catalogue", load_text=False)
    survey = open_store(project.product("survey.zarr"), "spectra", load_text=False)
    points = open_store(project.product("validation.zarr"), "validation")
    catalogue["dereddened"] = survey.variables["dereddened"]
    fitter, checks = project_fitter(project), metrics("validation")
    method = _METHODS[catalogue.attrs["method"]]
    with drawing.style():
        sections = [
            overview.diagrams(catalogue),
            overview.errors(catalogue),
            overview.flags(catalogue),
            references.labels(catalogue, points, checks["references"], checks["tables"]),
            consistency.repeats(points, checks["repeats"]),
            references.dust(catalogue, points, checks["dust"]),
            references.dereddened(catalogue, checks["dereddened_av"]),
            references.gaia(catalogue, points, checks["gaia"]),
            consistency.balmer(points, checks["balmer"]),
            consistency.pile_ups(catalogue, checks["pile_ups"], fitter.basis.axes),
            worst_fits(catalogue, survey, fitter),
            ssf.flux_ratios(
                {name: metrics(f"ssf-{name}") for name in SSF_MODELS},
                {name: project.product(f"ssf/{name}.zarr") for name in SSF_MODELS},
            ),
            ssf.photometry(checks["ssf_b_minus_v"], checks["ssf_anchored_photometry"]),
        ]
    stars = frame_of(catalogue, ["star_id"])["star_id"].nunique()
    counts = summary(catalogue[["valid", "flags"]].load())
    about = f"{counts} Stars: {stars:,}. Fitted with {method}."
    path = project.product("report/index.html")
    with replacing(path, True, (".html",)) as draft:
        draft.write_bytes(render(about, sections).encode())
    print(f"Wrote {path}.")
