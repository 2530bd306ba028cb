"""The sections that need no outside table: repeat visits, Balmer lines and pile-ups."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib import ticker

from starloom.report import drawing
from starloom.report.drawing import BLUE, DIGITS, GREEN, GREY, INK, NAMES, RED, axis_name, panel
from starloom.report.page import Block, Chapter, Gallery, PageTable, Picture, Text, not_run, number
from starloom.schema import LABELS, QUANTITIES, Array
from starloom.validation.check import Metrics

_LINES = {"h_alpha": "Hα", "h_beta": "Hβ", "h_gamma": "Hγ", "h_delta": "Hδ"}
_DELTAS = ("delta", "delta_raw", "delta_bayes")


def repeats(points: xr.Dataset, metrics: Metrics) -> Chapter:
    """How visits of one star differ, against their errors."""
    title = "Repeat visits"
    if "not_run" in metrics:
        remedy = (
            "Visits are of one star when they share a position, or a star_id in their files or "
            "in a table of labels beside them."
        )
        return not_run("repeats", title, metrics["not_run"], remedy)
    found = {name: metrics[name] for name in QUANTITIES if "not_run" not in metrics[name]}
    rows = [
        [
            axis_name(name),
            number(values["stars"]),
            number(values["pairs"]),
            number(values["scatter"], DIGITS[name]),
            number(values["past_3_sigma_percent"], 1),
            *(number(values.get(kind), 2) for kind in _DELTAS),
            values["errors"],
        ]
        for name, values in found.items()
    ]
    header = ["", "Stars", "Pairs", "Scatter of a visit", "Past 3 σ (%)", "Width of δ"]
    text = (
        "δ is the difference of two visits over their combined error (Eq. 14). Its width is 1 if "
        "the errors are right, and above 1 if they are too small. The paper's raw errors give 0.4."
    )
    mad = metrics["av_mad"]
    precision = (
        f"The MAD of A_V was not measured: {mad['not_run']}."
        if "not_run" in mad
        else f"By its MAD, the A_V of {mad['stars']:,} warm stars repeats to "
        f"{number(mad['sigma'], 3)} mag; the paper finds 0.049 (§3.5). With few visits a star, "
        "that statistic falls well short of the scatter in the table."
    )
    pictures = [_deltas(points[f"{name}_delta"].values, name) for name in found]
    table = PageTable(
        [*header, "With raw errors", "Of the Bayesian estimates", "Errors"], rows, (0, 8)
    )
    return Chapter("repeats", title, [Text(text), table, Text(precision), Gallery(pictures)])


def _deltas(deltas: Array, name: str) -> Picture:
    axes = panel(f"δ of {NAMES[name]}", "Pairs")
    bins = np.linspace(-5, 5, 22 if len(deltas) < 500 else 62)
    axes.stairs(*np.histogram(deltas.clip(-5, 5), bins), fill=True, color=BLUE, alpha=0.7)
    x = np.linspace(-5, 5, 200)
    expected = len(deltas) * (bins[1] - bins[0]) * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)
    axes.plot(x, expected, color=RED, label="width 1")
    axes.yaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
    drawing.legend(axes)
    return Picture.of(axes, f"δ of {NAMES[name]}. The end bins hold all beyond ±5.")


def balmer(points: xr.Dataset, metrics: Metrics) -> Chapter:
    """Equivalent widths against colour, in the data and in the models."""
    title = "Balmer lines"
    if "not_run" in metrics:
        return not_run("balmer", title, metrics["not_run"])
    rows, pictures = [], []
    for line, name in _LINES.items():
        own = points.sel(line=line)
        if np.isnan(own["balmer_width"].values).all():
            continue
        rows.append([name])
        for group in metrics[line].values():
            offset, scatter = number(group["offset"], 2, signed=True), number(group["scatter"], 2)
            rows[-1] += [number(group["spectra"]), offset, scatter]
        pictures.append(_widths(own, name))
    text = (
        f"Equivalent widths are measured in {metrics['spectra']:,} valid spectra, and in the "
        "grid's uncorrected models at the same labels (§3.6). A large survey is sampled. "
        "The table gives data − model, in Å. Colours "
        "are dereddened by A_V; a spectrum that gives no colour is drawn at its model's. Curves "
        "are the grid at solar metallicity. In cool stars, metal lines and the G band lie in the "
        "bands that set the continuum, so that Hγ and Hδ turn negative and leave the plot."
    )
    header = ["", "Spectra at 4000–7000 K", "Offset", "Scatter", "Hotter ones", "Offset", "Scatter"]
    return Chapter("balmer", title, [Text(text), PageTable(header, rows), Gallery(pictures)])


def _widths(points: xr.Dataset, name: str) -> Picture:
    axes = panel("Pan-STARRS g − r (mag)", f"Equivalent width of {name} (Å)")
    colour, width = points["balmer_colour"].values, points["balmer_width"].values
    modelled = np.where(np.isnan(width), np.nan, points["balmer_model_width"].values)
    drawing.dots(axes, points["balmer_model_colour"].values, modelled, RED, "models")
    drawing.dots(axes, colour, width, BLUE, "data")
    for logg, dashes in zip(points["track_logg"].values, (":", "-.", "--", "-"), strict=True):
        track = points.sel(track_logg=logg)
        x, y = track["track_colour"].values, track["track_width"].values
        if np.isfinite(x + y).any():
            axes.plot(x, y, dashes, color=INK, linewidth=0.8, label=f"log g = {logg:g}")
    low, high = axes.get_ylim()
    if high > 0:
        axes.set_ylim(max(low, -0.4 * high), high)
    drawing.legend(axes)
    return Picture.of(axes, f"{name} against colour.")


def pile_ups(catalogue: xr.Dataset, metrics: Metrics, nodes: Sequence[Array]) -> Chapter:
    """The distribution of each label, against the grid's ``nodes`` on that axis."""
    title = "Pile-ups on the grid"
    if "not_run" in metrics:
        return not_run("pile-ups", title, metrics["not_run"])
    table = [
        [
            NAMES[name],
            number(found["on_nodes"]),
            number(found["node_excess"], 2),
            number(found["node_excess_sigma"], 1, signed=True),
            number(found["on_edges"]),
            number(found["on_edges_percent"], 1),
            number(found["on_edges_percent_4000_7000"], 1),
        ]
        for name, found in metrics.items()
    ]
    piled = [NAMES[name] for name in LABELS if metrics[name]["piled_up"]]
    text = (
        "A fit that sticks to the grid shows as peaks on the nodes. The excess is the density of "
        "labels on the inner nodes divided by that just beside them, which is 1 for any smooth "
        "distribution. Flagged spectra count too."
    )
    header = ["", "On nodes", "Excess", "Its significance (σ)", "On edges"]
    header += ["On edges (%)", "The same at 4000–7000 K"]
    blocks: list[Block] = [
        Text(text),
        Text(f"Piled up on nodes: {', '.join(piled)}.", "note")
        if piled
        else Text("No label shows a significant pile-up on nodes."),
        PageTable(header, table),
        Gallery([_histogram(catalogue, *pair) for pair in zip(LABELS, nodes, strict=True)]),
    ]
    return Chapter("pile-ups", title, blocks)


def _histogram(catalogue: xr.Dataset, name: str, nodes: Array) -> Picture:
    axes, values = panel(axis_name(name), "Spectra"), catalogue[name].values
    values = values[~np.isnan(values)]
    low, high = min(values.min(), nodes[0]), max(values.max(), nodes[-1])
    count = int(np.clip(3 * len(values) ** 0.5, 20, 200))
    if name == "teff":
        bins = np.geomspace(0.98 * low, 1.02 * high, count)
    else:
        bins = np.linspace(low - 0.02, high + 0.02, count)
    axes.stairs(*np.histogram(values, bins), fill=True, color=BLUE, zorder=2)
    heights = {"ymin": 0, "ymax": 1, "transform": axes.get_xaxis_transform(), "zorder": 1}
    axes.vlines(nodes[1:-1], color=GREY, linewidth=0.5, **heights)  # type: ignore[arg-type]
    axes.vlines(nodes[[0, -1]], color=GREEN, **heights)  # type: ignore[arg-type]
    axes.yaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
    if name == "teff":
        drawing.log_teff(axes)
    return Picture.of(axes, f"{NAMES[name]}. Grey lines are nodes, and green ones the edges.")
