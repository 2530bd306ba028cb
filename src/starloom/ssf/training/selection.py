"""Which spectra train a model, and with which labels: a table with a row for each."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from starloom.errors import StarloomError
from starloom.gp import squared_distances
from starloom.params.ssf import Selection
from starloom.schema import LABELS, QUANTITIES, Array
from starloom.schema.catalogue import has_flag
from starloom.ssf.models import ANY_STAR, WHOLE, Domain, within
from starloom.statistics import scatter
from starloom.store.rows import frame_of
from starloom.store.verified import open_store

_LABELS = list(LABELS[:3])
_GRAVITY = {"dwarf": 4.8, "giant": 1.0}
_M_STAR_TEFF, _WARMER = 4000, 1.25
"""A spectrum with an M star's labels, and a valid fit this many times as warm, is another's."""
_M_DWARF_TEFF = 4100
"""K; MILES's labels of cooler dwarfs are about 150 K too cool, so these take their fit's."""
_WELL_MODELLED_TEFF = 4500
"""K; above it, a continuum that no reddened model meets is the instrument's doing."""
_M_STARS = ("gM", "dM")
_FITS_TAKE_OVER = (4000, 4400)
"""K; over this range the weight of the fits of MILES's stars rises from 0."""
_LEAST_DWARF_LOGG = 3.5
_LEAST_PARALLAX_SNR = 5
_UNFITTED = dict.fromkeys((*LABELS, "av", "rv", "rv_residual", "abs_g"), np.nan)
_UNFITTED |= {"snr": np.inf, "flags": 0}
_UNFITTED |= dict.fromkeys(("valid", "feh_valid", "av_valid"), False)
"""The columns that are taken from the catalogue, and their values where it lacks them."""
_WORDS = ("library", "flux_calibration", "read_error")
_FACTS = (
    *("star_id", "at_rest", "dereddened", *_WORDS),
    *(f"known_{name}" for name in (*QUANTITIES, "abs_g")),
)
_OFFSET_WIDTH = 2.5
"""Label steps; the Gaussian sigma over which the offsets are averaged."""
_OFFSET_CLIP = 2.5
"""Differences count for at most this many times their scatter."""
_PRIOR_STARS = 3
"""Where fewer stars than this have valid fits, the offset fades to 0."""


def describe(
    spectra: Path, catalogue: Path | None, more: Iterable[str] = (), rows: Array | None = None
) -> pd.DataFrame:
    """One row a spectrum: its facts, its known labels, and its catalogue columns as ``fit_*``.

    ``more`` names further columns of the spectra's store, and ``rows`` the only ones to read.
    """
    library = open_store(spectra, "spectra", load_text=False)
    table = frame_of(library, (*_FACTS, *more), rows).astype(dict.fromkeys(_WORDS, "category"))
    fitted: dict[str, Any] = dict(_UNFITTED)
    if catalogue is not None:
        fits = open_store(catalogue, "catalogue", load_text=False)
        if not frame_of(fits, ["spectrum_id"], rows).equals(
            frame_of(library, ["spectrum_id"], rows)
        ):
            raise StarloomError(f"{catalogue} was not made from {spectra}. Run `dvc repro`.")
        fitted.update(frame_of(fits, (name for name in _UNFITTED if name in fits), rows))
        # Without a good parallax, abs_g would only repeat the fit's log g.
        parallax, error = frame_of(library, ("known_parallax", "known_parallax_err"), rows).T.values
        measured = parallax > _LEAST_PARALLAX_SNR * np.nan_to_num(error)
        fitted["abs_g"] = np.where(measured, fitted["abs_g"], np.nan)
    return table.assign(**{f"fit_{name}": values for name, values in fitted.items()})


def with_labels(table: pd.DataFrame, domain: Domain, settings: Selection) -> pd.DataFrame:
    """The rows that have the model's labels, with those labels and whether they are ``known``.

    A held-out star is predicted at its ``judged_*`` labels. Where the library has a label, that
    one owes nothing to the star's own spectrum, but for MILES's M dwarfs.
    """
    fitted = [name for name in domain.labels if name != "abs_g"]
    own = table[[f"known_{name}" for name in _LABELS]].set_axis(_LABELS, axis=1)
    if settings.labels == "catalogue":
        own *= np.nan
    known = own[fitted].notna().all(axis=1)
    valid = table["fit_valid"] & (
        table["fit_feh_valid"] | own["feh"].notna() | ("feh" not in fitted)
    )
    if "logg" not in fitted and settings.unknown_gravity != "fitted":
        own["logg"] = own["logg"].mask(
            known & own["logg"].isna(), _GRAVITY[settings.unknown_gravity]
        )
    fits = table[[f"fit_{name}" for name in _LABELS]].set_axis(_LABELS, axis=1)
    sound = fits.where(table[["fit_valid", "fit_valid", "fit_feh_valid"]].to_numpy(bool))
    refined = (table["library"] == "MILES") & (settings.labels == "auto")
    # Some spectra of MILES are of another star than the one that their labels belong to.
    misnamed = refined & (own["teff"] < _M_STAR_TEFF) & (sound["teff"] > _WARMER * own["teff"])
    own, known = own.mask(misnamed), known & ~misnamed
    cool_dwarfs = refined & table["fit_valid"] & (own["logg"] > _LEAST_DWARF_LOGG)
    cool_dwarfs &= own["teff"] < _M_DWARF_TEFF
    # The fit's labels of M giants predict worse than MILES's own, and do not fix a scale.
    refined &= domain.name not in _M_STARS
    if refined.any():
        own[refined] = on_fitted_scale(own[refined].to_numpy(), sound[refined].to_numpy())
    own, known = own.mask(cool_dwarfs, fits, axis=0), known | cool_dwarfs
    judged, labelled = own.fillna(fits), known | (valid & (settings.labels != "known"))
    if domain.name == WHOLE and settings.labels != "catalogue":
        # The coolest stars seldom have a known [Fe/H], and no others reach their temperatures.
        assumed = own[["teff", "logg"]].notna().all(axis=1) & ~labelled
        judged["feh"], labelled = judged["feh"].mask(assumed, 0), labelled | assumed
    weight = refined * np.interp(
        judged["teff"].fillna(0), _FITS_TAKE_OVER, (0, settings.miles_fit_weight)
    )
    labels = judged + (sound - judged).fillna(0).mul(weight, axis=0)
    labels["abs_g"] = judged["abs_g"] = table["known_abs_g"].fillna(
        table["fit_abs_g"].where(table["fit_valid"])
    )
    table = table.assign(
        **labels, **judged.add_prefix("judged_"), known=known, rescaled=refined & known
    )
    return table[labelled & table[list(domain.ranges)].notna().all(axis=1) & (table["teff"] > 0)]


def lacking_labels(table: pd.DataFrame, domain: Domain) -> int:
    """The stars in the range whose last label, [Fe/H] or M_G, is neither known nor a valid fit."""
    last = domain.labels[-1]
    fitted = {name: table[f"fit_{name}"] for name in ("teff", "logg")}
    is_fitted = table["fit_feh_valid"] if last == "feh" else table["fit_abs_g"].notna()
    lacking = table[f"known_{last}"].isna() & ~is_fitted
    return table["star_id"][lacking & table["fit_valid"] & within(domain.ranges, fitted)].nunique()


def with_treatment(table: pd.DataFrame, settings: Selection) -> pd.DataFrame:
    """The rows that can be brought to rest, with their ``rv``, ``av`` and ``model_continuum``.

    A fitted A_V that is flagged is still applied where the labels come from the same fit, since
    the two belong together. A star without a usable A_V is left as it is, with ``av`` NaN.
    """
    rv = table["fit_rv"].where(table["fit_valid"]).fillna(table["known_rv"]).fillna(table["fit_rv"])
    left = table["fit_rv"].fillna(0) + table["fit_rv_residual"].where(table["fit_valid"]).fillna(0)
    rv = rv.mask(table["at_rest"], left)
    cool = (table["teff"] < settings.min_dwarf_av_teff) & (table["logg"] > _LEAST_DWARF_LOGG)
    av = table["fit_av"].where((table["fit_av_valid"] | ~table["known"]) & ~cool)
    av = table["known_av"].fillna(av).mask(table["dereddened"], 0)
    relative = ~_is_calibrated(table)
    table = table.assign(rv=rv, av=av.mask(relative, 0), model_continuum=relative)
    return table[(table["read_error"] == "") & rv.notna() & (table["fit_valid"] | ~relative)]


def _is_calibrated(table: pd.DataFrame) -> pd.Series:
    """Spectra that do not say count as calibrated, unless most of their continua show otherwise."""
    unstated = table["flux_calibration"] == "unknown"
    witnesses = unstated & table["fit_valid"] & (table["teff"] > _WELL_MODELLED_TEFF)
    misshapen = has_flag(table["fit_flags"][witnesses].to_numpy(), "av_continuum")
    trusted = 2 * misshapen.sum() <= len(misshapen)
    return (table["flux_calibration"] == "absolute") | (unstated & trusted)


def select(table: pd.DataFrame, domain: Domain, settings: Selection, margin: float) -> pd.DataFrame:
    """Of ``describe``'s rows, each star's best, then each cell's best stars (SSF paper, §3.1).

    Stars within ``margin`` label steps of the range follow those inside it, with their distance
    as ``outside``. Past the cap, every cell keeps its first star before any keeps its second.
    """
    table = with_treatment(with_labels(table, domain, settings), settings)
    ranked = table[["star_id", "known", "fit_snr", *domain.ranges]]  # no other column is copied
    nearest = domain.points({k: ranked[k].clip(*domain.ranges[k]) for k in domain.labels})
    ranked = ranked.assign(outside=np.abs(domain.points(ranked) - nearest).max(axis=1))
    ranked = ranked[ranked["fit_snr"] >= settings.min_snr]
    if domain.name in _M_STARS:
        ranked = ranked[ranked["logg"].between(*domain.ranges["logg"])]
        # Models fit M stars badly, so fitted labels are on a scale that does not mix with others.
        if ranked["known"][ranked["outside"] == 0].mean() > 0.5:
            ranked = ranked[ranked["known"]]
    ranked = best_visits(ranked)
    ranked = ranked[ranked["outside"] <= margin]

    sizes = dict(zip(LABELS[:3], settings.cell, strict=True)) | {"abs_g": settings.cell[1]}
    cells = [np.floor(ranked[name] / sizes[name] + 1e-6) for name in domain.labels]
    ranked = ranked.assign(
        borrowed=ranked["outside"] > 0,
        place=ranked.groupby(cells).cumcount(),
        lot=np.random.default_rng(0).permutation(len(ranked)),
    )
    ranked = ranked[ranked["place"] < settings.per_cell].sort_values(["borrowed", "place", "lot"])
    outside = ranked["outside"].head(settings.max_stars)
    return table.loc[outside.index].assign(outside=outside.to_numpy())


def best_visits(table: pd.DataFrame) -> pd.DataFrame:
    """One row a star, the best first: those with ``known`` labels, and then by S/N."""
    table = table.sort_values(["known", "fit_snr"], ascending=False, kind="stable")
    return table.drop_duplicates("star_id")


def on_fitted_scale(known: Array, fitted: Array) -> Array:
    """Known labels, plus the mean of fitted − known among similar stars, so that the two mix.

    Parameters
    ----------
    known, fitted : (star, 3) arrays
        Teff, log g and [Fe/H]; NaN where a label is not known, or its fit is not valid.

    Returns
    -------
    (star, 3) array
        NaN where ``known`` is.
    """
    known, fitted = (np.c_[np.log(own[:, 0]), own[:, 1:]] for own in (known, fitted))
    # Noisy labels, compared at their own values, would show offsets that are only regression.
    between = np.where(np.isnan(fitted), known, (known + fitted) / 2)
    nearness = np.exp(-0.5 * squared_distances(_points(known), _points(between)) / _OFFSET_WIDTH**2)
    moved = known.copy()
    for label, difference in zip(moved.T, (fitted - known).T, strict=True):
        if (both := np.isfinite(difference)).any():
            centre, reach = np.median(difference[both]), _OFFSET_CLIP * scatter(difference[both])
            weights = nearness[:, both]
            clipped = difference[both].clip(centre - reach, centre + reach)
            label += weights @ clipped / (weights.sum(axis=1) + _PRIOR_STARS)
    return np.c_[np.exp(moved[:, 0]), moved[:, 1:]]


def _points(labels: Array) -> Array:
    """A label that is missing is taken to be the Sun's."""
    ln_teff, logg, feh = np.where(np.isnan(labels), (np.log(5772), 4.44, 0), labels).T
    return ANY_STAR.points({"teff": np.exp(ln_teff), "logg": logg, "feh": feh})
