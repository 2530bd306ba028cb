"""The figure of one fit: spectrum, model, residuals, isochrones, A_V line and posterior."""

import textwrap
from collections.abc import Collection

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure, SubFigure

from starloom.catalogue.models import Row
from starloom.catalogue.terminal import age_text, with_error
from starloom.isochrones.sets import mh_less_feh
from starloom.report import drawing
from starloom.report.drawing import BLUE, GREEN, GREY, INK, NAMES, RED, UNITS, axis_name, number
from starloom.report.refit import Refit
from starloom.schema import ELEMENTS, LABELS, QUANTITIES, Array
from starloom.schema.catalogue import FLAGS, VALID_WITH, has_flag

Window = tuple[float, float]
WAVELENGTH = "Vacuum wavelength (Å)"
_WINDOWS = {
    "Ca II H and K": (3900, 4010),
    "Mg b": (5120, 5240),
    "Hα": (6500, 6630),
    "Ca II triplet": (8470, 8700),
    "Hβ": (4800, 4925),
    "G band and Hγ": (4270, 4380),
}
"""At rest. The first four that a spectrum covers are shown."""
_PAIRS = ((0, 1), (0, 2), (2, 3))
"""Of labels, in the posterior's panels."""
PANELS = {"title": 0, "spectrum": 3.0, "residuals": 1.6, "lines": 2.3}
PANELS |= dict.fromkeys(("isochrones", "av", "posterior"), 2.9)
"""From the top down, with their heights in inches. The last three share a row."""
_WHOLE_WIDTH, _PAGE_WIDTH = 13, 7.1
"""Inches. A figure of only the spectrum and its residuals is as wide as a journal's page."""


def fit_figure(
    fit: Refit, row: Row, panels: Collection[str] = PANELS, window: Window | None = None
) -> Figure:
    """The chosen ``panels``. The spectrum and the residuals span the ``window``, in Å."""
    along, beside = (
        [name for name in names if name in panels]
        for names in (("spectrum", "residuals"), ("isochrones", "av", "posterior"))
    )
    heights = {
        "along": sum(PANELS[name] for name in along),
        "lines": PANELS["lines"] * ("lines" in panels),
        "beside": PANELS["av"] * bool(beside),
    }
    heights = {name: height for name, height in heights.items() if height}
    width = _PAGE_WIDTH if len(along) == len(set(panels)) else _WHOLE_WIDTH
    figure = Figure((width, sum(heights.values()) + ("title" in panels)), layout="constrained")
    if "title" in panels:
        title = figure.suptitle(_title(row), x=0.01, ha="left", fontsize=11, linespacing=1.5)
        title.set_multialignment("left")
    grid = figure.add_gridspec(len(heights), height_ratios=list(heights.values()))
    strips = {name: figure.add_subfigure(grid[i]) for i, name in enumerate(heights)}
    if along:
        ratios = [PANELS[name] for name in along]
        column = strips["along"].subplots(
            len(along), sharex=True, squeeze=False, height_ratios=ratios
        )
        for name, axes in zip(along, column[:, 0], strict=True):
            (draw_spectrum if name == "spectrum" else _residuals)(axes, fit, window)
        column[-1, 0].set_xlabel(WAVELENGTH)
    if "lines" in panels:
        _close_ups(strips["lines"], fit)
    if beside:
        count = len(beside) + (len(_PAIRS) - 1) * ("posterior" in panels)
        small = list(strips["beside"].subplots(1, count, squeeze=False)[0])
        if "isochrones" in panels:
            _among_isochrones(small.pop(0), row)
        if "av" in panels:
            _av_line(small.pop(0), fit, row)
        if small:
            _samples(small, fit, row)
    return figure


def flag_names(row: Row) -> str:
    return ", ".join(name for name in FLAGS if has_flag(row["flags"], name)) or "none"


def _title(row: Row) -> str:
    values = []
    for name in (name for name in QUANTITIES if np.isfinite(row[name])):
        text = f"{NAMES[name]} = {with_error(row[name], row[f'{name}_err_total'])}"
        text += f" {UNITS[name]}" * (UNITS[name] != "dex")
        values.append(text + ("" if row[VALID_WITH[name]] else " (flagged)"))
    elements = [values.pop() for name in ELEMENTS if np.isfinite(row[name])][::-1]
    if np.isfinite(row["age"]):
        age = age_text(row["age"], row["age_low"], row["age_high"], row["age_valid"])
        values += [f"age = {age} Gyr", f"mass = {with_error(row['mass'], row['mass_err'])} M☉"]
    star = f"  (star {row['star_id']})" * (row["star_id"] != row["spectrum_id"])
    quality = f"χ²_HF = {row['chi2_hf']:.3g}, S/N = {row['snr']:.0f}. Flags: {flag_names(row)}."
    lines = [
        *textwrap.wrap(row["spectrum_id"] + star, 130, max_lines=2),
        "      ".join(values[:3]),
        "      ".join(values[3:]) + "      (total errors)",
        *["      ".join(elements)] * bool(elements),
        *textwrap.wrap(quality + ("" if row["valid"] else f" NOT VALID: {row['reason']}."), 140),
    ]
    return "\n".join(lines)


def draw_spectrum(axes: Axes, fit: Refit, window: Window | None = None) -> None:
    """The data over the model, whole or within a window in Å. Segments are not joined up."""
    shown = _lines(axes, fit, window)
    flux = fit.flux[shown & fit.used][np.argsort(fit.wavelength[shown & fit.used])]
    third = len(flux) // 3 + 1
    rising = np.median(flux[-third:]) > np.median(flux[:third])
    drawing.legend(axes, "lower right" if rising else "upper right")
    _mark_segments(axes, fit)
    axes.set_ylabel("Relative flux")


def _lines(axes: Axes, fit: Refit, window: Window | None) -> Array:
    """The model is the broader line, so that it shows beneath the data. Gives the pixels shown."""
    shown = _limited(axes, fit, window)
    width = 0.4 if shown.sum() > 1000 else 0.8
    fitted = np.where(fit.used, fit.flux, np.nan)
    model = np.where(np.isnan(fit.flux), np.nan, fit.model)
    masked = "masked" if (~fit.used & np.isfinite(fit.flux) & shown).any() else ""
    axes.plot(*_broken(fit, model, shown), color=RED, lw=width + 1, alpha=0.7, label="model")
    axes.plot(*_broken(fit, fit.flux, shown), color=GREY, linewidth=width, label=masked)
    axes.plot(*_broken(fit, fitted, shown), color=INK, linewidth=width, label="data")
    axes.set_ylim(drawing.span(np.r_[fitted[shown], model[shown]], 0.1))
    return shown


def _limited(axes: Axes, fit: Refit, window: Window | None) -> Array:
    """Limit the axes to the window, and give the pixels within it."""
    low, high = window or (fit.wavelength.min(), fit.wavelength.max())
    axes.set_xlim(low, high)
    return np.asarray((fit.wavelength >= low) & (fit.wavelength <= high))


def _broken(fit: Refit, values: Array, shown: Array | slice = slice(None)) -> tuple[Array, Array]:
    """Wavelengths and values, with a NaN between segments so that no line joins them."""
    breaks = np.flatnonzero(np.diff(fit.segment[shown])) + 1
    wavelength, values = np.insert([fit.wavelength[shown], values[shown]], breaks, np.nan, axis=1)
    return wavelength, values


def _mark_segments(axes: Axes, fit: Refit) -> None:
    """Bars along the top, in two colours by turns. Each segment has a flux scale of its own."""
    names = np.unique(fit.segment[fit.used])
    for index, name in enumerate(names if len(names) > 1 else ()):
        low, high = fit.wavelength[fit.used & (fit.segment == name)][[0, -1]]
        axes.axvspan(low, high, ymin=0.975, color=(BLUE, GREEN)[index % 2], alpha=0.6, linewidth=0)


def _residuals(axes: Axes, fit: Refit, window: Window | None) -> None:
    shown = _limited(axes, fit, window)
    residual, noise = 100 * np.array([fit.flux - fit.model, fit.noise]) / fit.continuum
    fitted = np.where(fit.used, residual, np.nan)
    axes.plot(*_broken(fit, residual), color=GREY, linewidth=0.5)
    axes.plot(*_broken(fit, fitted), color=INK, linewidth=0.5)
    wavelength, noise = _broken(fit, noise, shown)
    axes.fill_between(
        wavelength, -noise, noise, color=BLUE, alpha=0.4, lw=0, zorder=3, label="1 σ noise"
    )
    typical, extreme = np.nanpercentile(np.abs(fitted[shown]), (50, 99.5))
    reach = min(1.5 * extreme, 12 * typical)  # a faint end must not flatten the rest
    reach = max(reach, 2 * np.nanmedian(noise))  # nor may the band of noise fill the panel
    axes.set(ylabel="Data − model\n(% of continuum)", ylim=(-reach, reach))
    drawing.legend(axes)


def _close_ups(strip: SubFigure, fit: Refit) -> None:
    used = np.sort(fit.wavelength[fit.used])
    windows = {name: (low * fit.shift, high * fit.shift) for name, (low, high) in _WINDOWS.items()}
    covered = [item for item in windows.items() if np.diff(np.searchsorted(used, item[1])) >= 40]
    if not covered:  # as in the infrared
        starts = (len(used) * np.array([0.15, 0.45, 0.75])).astype(int)
        covered = [("", (used[i], used[min(i + 120, len(used) - 1)])) for i in starts]
    chosen = sorted(covered[:4], key=lambda item: item[1])
    for index, (name, window) in enumerate(chosen):
        axes = strip.add_subplot(1, len(chosen), index + 1)
        _lines(axes, fit, window)
        axes.set(title=name, xlabel=WAVELENGTH, ylabel="" if index else "Relative flux")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(4))


def _among_isochrones(axes: Axes, row: Row) -> None:
    teff, logg = row["teff"], row["logg"]
    high, wide = np.nan_to_num([row["logg_err_total"], row["teff_err_total"]], posinf=0)
    axes.errorbar(teff, logg, high, wide, color=INK, linewidth=1.8, zorder=6)
    axes.plot(teff, row["logg_iso"], "Dw", markersize=4, mec=INK, zorder=7, label="logg_iso")
    axes.set(xlim=(1.25 * teff, 0.8 * teff), ylim=(logg + 1.3, logg - 1.3))
    axes.set(xlabel=axis_name("teff"), ylabel=axis_name("logg"))
    drawing.isochrones(axes, row["feh"] + mh_less_feh(row["alpha"] * row["alpha_valid"]))


def _av_line(axes: Axes, fit: Refit, row: Row) -> None:
    known = np.isfinite(fit.dimming)
    if not known.any() or np.isnan(row["av"]):
        axes.set_axis_off()
        axes.text(0.5, 0.5, "This fit has no A_V.", ha="center")
        return
    curve, dimming = fit.curve[known], fit.dimming[known]
    drawing.dots(axes, curve, dimming, INK, of=20_000)
    ends = np.array([curve.min(), curve.max()])
    axes.plot(ends, row["av"] * ends, color=RED, linewidth=1.8)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4))
    axes.set(
        title=f"A_V line: slope {number(row['av'], 3)} mag" + " (flagged)" * (not row["av_valid"]),
        xlabel="A_λ / A_V  (blue to the right)",
        ylabel="Data − model (mag, plus a constant)",
        ylim=drawing.span(np.r_[dimming, np.repeat(row["av"] * ends, len(curve) // 10)], 1),
    )


def _samples(panels: list[Axes], fit: Refit, row: Row) -> None:
    if not len(fit.steps):
        for axes in panels:
            axes.set_axis_off()
        panels[1].text(0.5, 0.5, "This fit has no chain.", ha="center")
        return
    order = np.argsort(-fit.excess, kind="stable")
    scale = Normalize(0, np.clip(np.percentile(fit.excess, 90), 0.1, 4))
    for axes, pair in zip(panels, _PAIRS, strict=True):
        x, y = (LABELS[i] for i in pair)
        first, second = fit.steps[order][:, pair].T
        points = axes.scatter(first, second, s=5, c=fit.excess[order], norm=scale, linewidths=0)
        axes.plot(row[x], row[y], "+", color=RED, markersize=13, markeredgewidth=2)
        axes.set(xlabel=axis_name(x), ylabel=axis_name(y))
        axes.xaxis.set_major_locator(ticker.MaxNLocator(4))
    panels[1].set_title(
        f"The chain: {len(fit.steps):,} steps on reduced χ², so far wider than the errors."
        if fit.is_chain
        else f"{len(fit.steps):,} draws from the posterior, with total errors; + is the best fit."
    )
    axes.figure.colorbar(points, ax=axes, label="χ² − minimum χ²", extend="max")
