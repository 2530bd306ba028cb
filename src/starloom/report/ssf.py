"""The section on the SSF models, with the SSF paper's figures beside ours."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from starloom.report import drawing
from starloom.report.drawing import BLUE, INK, panel
from starloom.report.page import Block, Chapter, Gallery, PageTable, Picture, Text, number
from starloom.ssf.artifact import KIND
from starloom.store.verified import open_store
from starloom.validation.check import MIN_POINTS, Metrics

_REGRESSORS = {"gp": "the Gaussian process", "svr": "the paper's SVR"}
_TESTS = {
    "grid_alone": "The model grid, with no correction",
    "nearest_star": "Copy of the nearest training star",
    "catalogue_labels_and_av": "With the catalogue's labels and A_V (easier)",
    "second_library": "Against the second library",
    "paper": "The paper: ATLAS-A against MILES",
}
_CURVES = {
    "cross_validation_ratio": "held-out stars",
    "second_library_ratio": "the second library",
}


def flux_ratios(models: Mapping[str, Metrics], stores: Mapping[str, Path]) -> Chapter:
    """Each model's held-out flux ratios. Its metrics and its store come under its name."""
    blocks: list[Block] = [
        Text(
            "Predicted over observed flux (§4.1.1). The two spreads run from the 15th percentile "
            "of the stars to the median, and from the median to the 85th. The bias is the "
            "median's distance from 1. All are means over wavelength without the strong lines, "
            "in %. The paper trained and tested on other stars, so its figures are a guide."
        )
    ]
    for name, metrics in models.items():
        blocks.append(Text(f"SSF-{name}", "heading"))
        if not metrics["trained"]:
            blocks.append(Text(f"Untrained: {metrics['reason']}.", "note"))
            continue
        text = (
            f"Trained on {metrics['training_stars']:,} stars in its range and "
            f"{metrics['borrowed_stars']:,} beside it. {number(metrics['within_1_sigma'])}% of "
            "held-out pixels lie within the stated 1 σ."
        )
        blocks += [Text(text), *_tests(metrics), Gallery(_curves(stores[name]), "wide")]
    trained = any(metrics["trained"] for metrics in models.values())
    return Chapter("ssf", "SSF: spectra", blocks, ran=trained)


def _tests(metrics: Metrics) -> list[Block]:
    rows, skipped = [], []
    used = metrics["regressor"]
    tests = {f"Held out, with {_REGRESSORS[used]} (in use)": metrics}
    rivals = {key: name for key, name in _REGRESSORS.items() if key != used}
    tests |= {f"Held out, with {name}": metrics.get(key, {}) for key, name in rivals.items()}
    tests |= {label: metrics.get(key, {}) for key, label in _TESTS.items()}
    for label, found in tests.items():
        if "not_run" in found:
            skipped.append(Text(f"{label}. Not run: {found['not_run']}."))
        elif found:
            rows.append(
                [
                    label,
                    number(found["stars"]),
                    number(found["df_15_50"], 1),
                    number(found["df_50_85"], 1),
                    number(found.get("bias"), 1, signed=True),
                ]
            )
    return [PageTable(["Test", "Stars", "15th–50th", "50th–85th", "Bias"], rows), *skipped]


def _curves(path: Path) -> list[Picture]:
    store, pictures = open_store(path, KIND), []
    for key, stars in _CURVES.items():
        if key not in store or np.isnan(curves := store[key].values).all():
            continue
        axes = panel("Vacuum wavelength (Å)", "Predicted / observed", "wide")
        wavelength, (low, median, high) = store["wavelength"].values, curves
        axes.fill_between(
            wavelength, low, high, color=BLUE, alpha=0.3, linewidth=0, label="15th to 85th"
        )
        axes.plot(wavelength, median, color=BLUE, linewidth=0.6, label="median")
        axes.axhline(1, color=INK, linewidth=0.8)
        reach = max(1.3 * np.nanpercentile(np.abs(curves - 1), 99), 0.02)
        axes.set(ylim=(max(1 - reach, 0), 1 + reach), xmargin=0)
        drawing.legend(axes)
        pictures.append(Picture.of(axes, f"Percentiles of the flux ratio over {stars}."))
    return pictures


def photometry(colours: Metrics, anchored: Metrics) -> Chapter:
    """The two checks of the predicted colours."""
    blocks: list[Block] = [Text("B−V against Hipparcos", "heading")]
    if "not_run" in colours:
        blocks.append(Text(f"Not run: {colours['not_run']}.", "note"))
    else:
        each = {f"SSF-{name}": found for name, found in colours.items() if isinstance(found, dict)}
        rows = [[name, *_figures(found)] for name, found in ({"All": colours} | each).items()]
        blocks.append(Text("Predicted − observed, in mag, for nearby MILES stars, each held out."))
        blocks.append(PageTable(["Model", "Stars", "Offset", "Scatter", "Rms"], rows))
    blocks.append(Text("r and i, anchored at g", "heading"))
    if "not_run" in anchored:
        remedy = (
            "To run it, put a table in the folder that validation.folder names, with g and r or "
            "i, and with PS1 or APASS in the name of the file or of those columns. Each row needs "
            "the id or position of a star of the survey, or its own labels."
        )
        blocks += [Text(f"Not run: {anchored['not_run']}.", "note"), Text(remedy)]
    else:
        blocks.append(Text("Observed − predicted, in mag, once the two agree in g (§4.1.2)."))
        for table, models in anchored.items():
            blocks += _anchored(table, models)
    ran = "not_run" not in colours or "not_run" not in anchored
    return Chapter("ssf-photometry", "SSF: photometry", blocks, ran)


def _anchored(table: str, models: Metrics) -> list[Block]:
    if "not_run" in models:
        return [Text(f"{table}. Not run: {models['not_run']}.", "note")]
    rows, notes = [], []
    for name, bands in models.items():
        paper = bands.get("paper", {})
        for band in (band for band in "ri" if band in bands):
            if "not_run" in bands[band]:
                notes.append(Text(f"SSF-{name}, {band}. Not run: {bands[band]['not_run']}."))
                continue
            theirs = (
                number(paper.get(f"{band}_offset"), 3, signed=True),
                f"< {paper['scatter_below']:g}" if paper else "–",
            )
            unknown = number(bands[band]["without_av"])
            rows.append([f"SSF-{name}", band, *_figures(bands[band]), unknown, *theirs])
    header = ["Model", "Band", "Stars", "Offset", "Scatter", "Rms", "Without A_V"]
    header += ["The paper's offset", "Its scatter"]
    return [Text(table), *[PageTable(header, rows, (0, 1))] * bool(rows), *notes]


def _figures(found: Metrics) -> list[str]:
    scatter = found["scatter"] if found["stars"] >= MIN_POINTS else None
    spreads = number(scatter, 3), number(found["rms"], 3)
    return [number(found["stars"]), number(found["offset"], 3, signed=True), *spreads]
