"""The report's figures. data/report.html says where each stands."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from starloom.report import drawing
from starloom.report.drawing import (
    BLUE,
    GREEN,
    GREY,
    INK,
    NAMES,
    RED,
    UNITS,
    Picture,
    axis_name,
    panel,
)
from starloom.schema import ELEMENTS, LABELS, Array
from starloom.schema.catalogue import VALID_WITH, VALIDITY
from starloom.store.rows import frame_of
from starloom.store.verified import open_store
from starloom.validation.check import GIANT_LOGG, Metrics

ERRORS = {"err": ("random", BLUE), "err_sys": ("systematic", RED), "err_raw": ("raw", GREEN)}
_IN_A_MEDIAN, _MOST_MEDIANS = 10, 12


def diagrams(catalogue: xr.Dataset) -> Iterator[Picture]:
    """The Kiel diagram, and [α/Fe] and each element that was measured against [Fe/H]."""
    rows = frame_of(catalogue, (*LABELS, *ELEMENTS, *VALIDITY))
    yield _diagram(rows, "teff", "logg", "feh", "The Kiel diagram, coloured by [Fe/H].")
    yield _diagram(rows, "teff", "logg", "alpha", "The Kiel diagram, coloured by [α/Fe].")
    yield _diagram(rows, "feh", "alpha", "teff", "[α/Fe] against [Fe/H], coloured by Teff.")
    for name in (name for name in ELEMENTS if rows[VALID_WITH[name]].any()):
        yield _diagram(rows, "feh", name, "logg", f"{NAMES[name]} against [Fe/H], by log g.")


def _diagram(rows: pd.DataFrame, x: str, y: str, colour: str, caption: str) -> Picture:
    axes = panel(axis_name(x), axis_name(y), "large")
    good = rows[[VALID_WITH[name] for name in (x, y, colour)]].all(axis=1)
    drawing.dots(axes, rows[x][~good].to_numpy(), rows[y][~good].to_numpy(), GREY, of=len(rows))
    first, second, third = rows[[x, y, colour]][good].to_numpy().T
    drawing.coloured(axes, first, second, third, colour)
    if x == "teff":
        drawing.log_teff(axes)
        drawing.isochrones(axes, np.median(rows["feh"][good]) if good.any() else 0)
        axes.invert_xaxis()
        axes.invert_yaxis()
    return Picture.of(axes, caption)


def errors(columns: pd.DataFrame, name: str) -> Iterator[Picture]:
    """The distribution of each of the ``ERRORS`` of one quantity, if it has any."""
    if columns.isna().all(axis=None):
        return
    axes = panel(f"Error of {NAMES[name]} ({UNITS[name]})", "Spectra")
    low, high = np.nanpercentile(columns.to_numpy(), (0.2, 99.8))
    bins = np.geomspace(low / 2, high * 2, 50)
    for column, (label, colour) in zip(columns, ERRORS.values(), strict=True):
        if len(values := columns[column].dropna().clip(low, high)):
            axes.stairs(*np.histogram(values, bins), color=colour, linewidth=1.3, label=label)
    axes.set_xscale("log")
    steps = (1,) if high > 100 * low else (1, 3)
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=steps))
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.yaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
    axes.set_ylim(0, 1.3 * axes.get_ylim()[1])
    drawing.legend(axes)
    yield Picture.of(axes, f"Errors of {NAMES[name]}.")


def against_reference(
    catalogue: xr.Dataset, points: xr.Dataset, names: Sequence[str]
) -> Iterator[Picture]:
    """Catalogue − reference for each named quantity, given the points of one reference."""
    for name in names:
        axes = panel(f"Reference {axis_name(name)}", f"Catalogue − reference ({UNITS[name]})")
        reference = points[f"reference_{name}"].values
        difference = catalogue[name].values - reference
        if name == "teff":
            difference *= 100 / reference
            axes.set_ylabel("Catalogue − reference (%)")
        _grey_if_flagged(axes, reference, difference, catalogue[VALID_WITH[name]].values)
        if name == "teff":
            drawing.log_teff(axes)
        yield _about_zero(axes, difference, f"{NAMES[name]} against the reference.")


def against_teff(
    catalogue: xr.Dataset, points: xr.Dataset, names: Sequence[str]
) -> Iterator[Picture]:
    """Catalogue − reference of the valid spectra, placed by the reference's labels, if any."""
    teff, logg = (
        points[f"reference_{name}"].fillna(catalogue[name].values).values
        for name in ("teff", "logg")
    )
    for name in names:
        misses = catalogue[name].values - points[f"reference_{name}"].values
        misses[~catalogue[VALID_WITH[name]].values] = np.nan
        if np.isfinite(misses).any():
            yield _dwarfs_and_giants(misses, teff, logg, name, "Catalogue − reference")


def arms(points: xr.Dataset, names: Sequence[str]) -> Iterator[Picture]:
    """How the red's labels differ from the blue's, against the whole spectrum's Teff."""
    teff, logg = points["whole_teff"].values, points["whole_logg"].values
    for name in names:
        yield _dwarfs_and_giants(points[f"arms_{name}"].values, teff, logg, name, "Red − blue")


def _dwarfs_and_giants(values: Array, teff: Array, logg: Array, name: str, of: str) -> Picture:
    """Points against Teff. A line joins the medians of runs of equally many."""
    axes, known = panel(axis_name("teff"), f"{of}: {axis_name(name)}"), np.isfinite(values)
    kinds = ("dwarfs", BLUE, logg >= GIANT_LOGG), ("giants", RED, logg < GIANT_LOGG)
    for kind, colour, members in kinds:
        x, y = teff[known & members], values[known & members]
        drawing.dots(axes, x, y, colour, kind if len(x) else "", of=known.sum())
        if (count := min(len(x) // _IN_A_MEDIAN, _MOST_MEDIANS)) > 1:
            runs = np.array_split(np.column_stack([x, y])[np.argsort(x)], count)
            medians = np.array([np.median(run, axis=0) for run in runs])
            outline = [withStroke(linewidth=4, foreground="white")]
            axes.plot(*medians.T, color=colour, linewidth=2, path_effects=outline, zorder=3)
    drawing.log_teff(axes)
    drawing.legend(axes)
    return _about_zero(axes, values, f"{NAMES[name]} against Teff.")


def _grey_if_flagged(axes: Axes, x: Array, y: Array, valid: Array) -> None:
    known = np.isfinite(y)
    for chosen, colour in ((known & ~valid, GREY), (known & valid, BLUE)):
        drawing.dots(axes, x[chosen], y[chosen], colour, of=known.sum())


def _about_zero(axes: Axes, values: Array, caption: str) -> Picture:
    """Outliers do not set the scale; the caption counts them."""
    reach = 1.5 * np.nanpercentile(np.abs(values), 96) or 1
    axes.axhline(0, color=INK, linewidth=0.8)
    axes.set_ylim(-reach, reach)
    beyond = int((np.abs(values) > reach).sum())
    return Picture.of(axes, caption + f" Points off the plot: {beyond:,}." * bool(beyond))


def dust(catalogue: xr.Dataset, points: xr.Dataset, name: str, line: Metrics) -> Picture:
    """A_V against the dust map of this name, with the fitted line and the paper's."""
    reddening = points["reddening"].sel(dust_map=name).values
    known = np.isfinite(reddening)
    axes = panel("Reddening E of the map", axis_name("av"))
    drawing.dots(axes, reddening[known], catalogue["av"].values[known], BLUE)
    ends = np.array([0, reddening[known].max()])
    if line["slope"] is not None:
        axes.plot(ends, line["slope"] * ends + line["intercept"], color=RED, label="fit")
    axes.plot(ends, 3.31 * ends - 0.076, "--", color=INK, label="the paper")
    drawing.legend(axes, "upper left")
    return Picture.of(axes, name)


def dereddened(catalogue: xr.Dataset) -> Picture:
    """The A_V of spectra whose true A_V is 0."""
    av = np.where(catalogue["dereddened"].values, catalogue["av"].values, np.nan)
    axes = panel(axis_name("teff"), axis_name("av"))
    _grey_if_flagged(axes, catalogue["teff"].values, av, catalogue["av_valid"].values)
    drawing.log_teff(axes)
    return _about_zero(axes, av, "A_V against Teff; grey where flagged.")


def colour_magnitude(catalogue: xr.Dataset, points: xr.Dataset) -> Iterator[Picture]:
    """Gaia's diagram, coloured by each label in turn."""
    colour, magnitude = points["bp_rp"].values, points["abs_g"].values
    for name in LABELS:
        axes = panel("BP − RP (mag)", "Absolute G (mag)")
        values = np.where(catalogue[VALID_WITH[name]].values, catalogue[name].values, np.nan)
        flagged = np.isnan(values)
        drawing.dots(axes, colour[flagged], magnitude[flagged], GREY, of=np.isfinite(colour).sum())
        drawing.coloured(axes, colour, magnitude, values, name)
        axes.invert_yaxis()
        yield Picture.of(axes, f"Coloured by {NAMES[name]}.")


def deltas(points: xr.Dataset, name: str) -> Picture:
    """How visits of one star differ in a quantity, against their errors."""
    axes, deltas = panel(f"δ of {NAMES[name]}", "Pairs"), points[f"{name}_delta"].values
    bins = np.linspace(-5, 5, 22 if len(deltas) < 500 else 62)
    axes.stairs(*np.histogram(deltas.clip(-5, 5), bins), fill=True, color=BLUE, alpha=0.7)
    x = np.linspace(-5, 5, 200)
    expected = len(deltas) * (bins[1] - bins[0]) * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)
    axes.plot(x, expected, color=RED, label="width 1")
    axes.yaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
    drawing.legend(axes)
    return Picture.of(axes, f"δ of {NAMES[name]}. The end bins hold all beyond ±5.")


def balmer(points: xr.Dataset, name: str) -> Picture:
    """One line's equivalent width against colour, in the data and in the models."""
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


def histograms(catalogue: xr.Dataset, grid: Sequence[Array]) -> Iterator[Picture]:
    """The distribution of each label, against the grid's nodes on that axis."""
    for name, nodes in zip(LABELS, grid, strict=True):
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
        yield Picture.of(axes, f"{NAMES[name]}. Grey lines are nodes, and green the edges.")


def flux_ratios(path: Path) -> Iterator[Picture]:
    """Predicted over observed flux, from the store of an SSF model."""
    store = open_store(path, "ssf")
    if "cross_validation_ratio" not in store:
        return
    if np.isnan(curves := store["cross_validation_ratio"].values).all():
        return
    axes = panel("Vacuum wavelength (Å)", "Predicted / observed", "wide")
    wavelength, (low, median, high) = store["wavelength"].values, curves
    axes.fill_between(wavelength, low, high, color=BLUE, alpha=0.3, lw=0, label="15th to 85th")
    axes.plot(wavelength, median, color=BLUE, linewidth=0.6, label="median")
    axes.axhline(1, color=INK, linewidth=0.8)
    reach = max(1.3 * np.nanpercentile(np.abs(curves - 1), 99), 0.02)
    axes.set(ylim=(max(1 - reach, 0), 1 + reach), xmargin=0)
    drawing.legend(axes)
    yield Picture.of(axes, "Percentiles of the flux ratio over held-out stars.")
