"""The stages that show the results: the report, and DVC's headline metrics and plots."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from starloom.params.section import flatten
from starloom.project import Project
from starloom.report.page import Report
from starloom.schema.catalogue import VALID_WITH, VALIDITY
from starloom.ssf.models import PRODUCTS as SSF_MODELS
from starloom.store.atomic import replacing
from starloom.store.rows import frame_of
from starloom.store.verified import open_store

_MOST_POINTS = 2000
"""Git keeps these tables and a browser draws them, so a larger survey is thinned evenly."""
_BINS = 150
_LABELS = ("teff", "logg", "feh")


def run(project: Project) -> None:
    """Write the report, and a page of the worst fits that no release holds."""
    report, is_public = Report(project), project.params.is_public("survey")
    for name, page in (
        ("report/index.html", report.html(shows_spectra=is_public)),
        ("private/worst-fits.html", report.html(shows_spectra=True, only="worst")),
    ):
        with replacing(project.product(name), True, (".html",)) as draft:
            draft.write_bytes(page.encode())
        print(f"Wrote {project.product(name)}.")


def summarise(project: Project) -> None:
    """Write data/metrics/headline.json and the folder data/plots."""
    catalogue = open_store(project.product("catalogue.zarr"), "catalogue", load_text=False)
    rows = frame_of(catalogue, (*_LABELS, *VALIDITY))
    points = open_store(project.product("validation.zarr"), "validation")

    counts = project.read_metrics("catalogue")
    headline = {name: counts.get(name) for name in ("spectra", "stars", "valid")}
    # The first reference table that measures a label stands for all; validation.json has each.
    validation = flatten(project.read_metrics("validation")).items()
    for name in _LABELS:
        found = (
            value
            for key, value in validation
            if key.startswith("references.") and key.endswith(f".{name}.valid.scatter")
        )
        headline[f"{name}_scatter"] = next(found, None)
    for name in SSF_MODELS:
        halves = [project.read_metrics(f"ssf-{name}").get(key) for key in ("df_15_50", "df_50_85")]
        headline[f"ssf_{name}_spread"] = np.array(halves, float).mean()
    project.write_metrics("headline", headline)

    folder = project.root / "data" / "plots"
    folder.mkdir(parents=True, exist_ok=True)
    _write(rows.loc[rows["valid"], ["teff", "logg"]], folder / "kiel.csv")
    for name in _LABELS:
        pairs = pd.DataFrame({"reference": np.nan, "fitted": rows[name]})
        for values in points[f"reference_{name}"].values if "reference" in points.dims else ():
            pairs["reference"] = pairs["reference"].fillna(pd.Series(values))  # the first counts
        _write(pairs[rows[VALID_WITH[name]]], folder / f"reference-{name}.csv")
    _write(_ssf_ratios(project), folder / "ssf-ratios.csv", thin=False)
    for name, template in _templates().items():
        (folder / f"{name}.json").write_text(json.dumps(template) + "\n", encoding="utf-8")


def _templates() -> dict[str, dict[str, Any]]:
    """Vega-Lite for `dvc plots`, whose own scatter plot starts each axis at 0."""

    def chart(mark: dict[str, Any], reverse: bool = False, **facets: Any) -> dict[str, Any]:
        scale = {"zero": False, "reverse": reverse}
        axes = {
            axis: {"field": f"<DVC_METRIC_{axis.upper()}>", "type": "quantitative", "scale": scale}
            for axis in "xy"
        }
        return {
            "$schema": "https://vega.github.io/schema/vega-lite/v5.json",
            "data": {"values": "<DVC_METRIC_DATA>"},
            "title": "<DVC_METRIC_TITLE>",
            "width": 400,
            "height": 120 if facets else 300,
            "mark": mark,
            "encoding": axes | {"color": {"field": "rev", "type": "nominal"}} | facets,
        }

    points = {"type": "circle", "size": 12}
    rows: dict[str, Any] = {"row": {"field": "model"}, "detail": {"field": "percentile"}}
    return {
        "points": chart(points),
        "reversed": chart(points, reverse=True),
        "curves": chart({"type": "line", "strokeWidth": 1}, **rows),
    }


def _ssf_ratios(project: Project) -> pd.DataFrame:
    """Percentiles of the held-out flux ratios, averaged in bins of wavelength."""
    curves = []
    for name in SSF_MODELS:
        model = open_store(project.product(f"ssf/{name}.zarr"), "ssf")
        if "cross_validation_ratio" not in model:  # it is untrained
            continue
        ratios = model["cross_validation_ratio"]
        width = -(-ratios.sizes["wavelength"] // _BINS)
        for percentile, ratio in zip(ratios["percentile"].values, ratios.values, strict=True):
            pixels = pd.DataFrame({"wavelength": ratios["wavelength"].values, "ratio": ratio})
            binned = pixels.groupby(pixels.index // width).mean()
            curves.append(binned.assign(model=name, percentile=percentile))
    return pd.concat(curves) if curves else pd.DataFrame(columns=["wavelength", "ratio"])


def _write(table: pd.DataFrame, path: Path, thin: bool = True) -> None:
    table = table.dropna()
    step = -(-len(table) // _MOST_POINTS) if thin else 1
    table[:: step or 1].to_csv(path, index=False, float_format="%.5g", lineterminator="\n")
