"""What a star's magnitude and colour say, given its labels: its dust and its angular size.

A star of angular diameter θ is fainter than its own surface by (θ / 2)², and by its dust. A shipped
table gives the surface's magnitudes and colours, at any labels and behind any dust.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from starloom.isochrones.sets import mh_less_feh
from starloom.schema import LABELS, Array
from starloom.schema.fits import Columns
from starloom.spectral.abundances import usual_alpha
from starloom.spectral.photometry import SOLAR_LOGG, SOLAR_TEFF

SHIPPED = Path(__file__).parents[1] / "data" / "colours.npz"
LN_SIZE_PER_MAG = 0.2 * np.log(10)

_MAS = 2000 / 215.032
"""The angular diameter of one solar radius at one parsec."""
_MAGNITUDE_ERROR = ((3300, 4200, 5000), (0.25, 0.07, 0.035))
_COLOUR_ERROR = ((3300, 4000, 4800), (0.12, 0.05, 0.02))
"""Teff in K, and the error in mag that is allowed there for the photometry and the table."""
_AV_ERROR_PER_PC, _LARGEST_AV_ERROR = 0.001, 1.0
"""mag; before it is measured, A_V is 0, with an error that grows with the distance up to this."""
_FLAGGED_FEH_ERROR, _USUAL_ALPHA_ERROR, _HALO_ALPHA = 0.3, 0.1, 0.35
_STEPS = np.array([100, 0.2, 0.1])
"""In Teff, log g and [Fe/H], over which the table's slopes are taken."""
_SOURCES = (*LABELS, "fitted_av", "colour", "known_av", "unknown_av", "magnitude")
"""Of error. The first five are those of a row's covariance, and the rest are independent."""
_UNIT = dict(zip(_SOURCES, np.eye(len(_SOURCES)), strict=True))


class Measured(NamedTuple):
    """All that is known of some stars before the isochrones and the parallax."""

    values: Array
    """(star, 5): ln Teff, log g, [M/H], ln(radius / distance) in solar radii a parsec, and the
    apparent G without dust. The last two are NaN without a magnitude."""
    covariance: Array
    """(star, 5, 5)"""
    columns: Columns
    """``angular_diameter`` and ``av_colour``, with their errors. No isochrone enters them."""


class _Linear(NamedTuple):
    """A quantity of each star, and its slope (star, source) with each source of error."""

    value: Array
    slopes: Array

    def variance(self, sources: Array) -> Array:
        return np.asarray(np.einsum("ni,nij,nj->n", self.slopes, sources, self.slopes))


def colours(rows: Columns) -> Columns:
    """``known_b_v`` and ``known_bp_rp``: as they were given, or else from two magnitudes."""
    found = {}
    for blue, red in (("b", "v"), ("bp", "rp")):
        name = f"known_{blue}_{red}"
        difference = rows[f"known_{blue}_mag"] - rows[f"known_{red}_mag"]
        found[name] = np.where(np.isnan(rows[name]), difference, rows[name])
    return found


def measure(rows: Columns) -> Measured:
    """From valid rows' labels, ``covariance`` and validity, and their ``GIVEN`` columns."""
    teff, feh, zero = rows["teff"], rows["feh"], np.zeros((len(rows["teff"]), 1))
    sources = _source_covariance(rows)
    alpha = np.where(rows["alpha_valid"], rows["alpha"], usual_alpha(feh, _HALO_ALPHA))
    alpha_slope = (mh_less_feh(alpha + 0.01) - mh_less_feh(alpha))[:, None] / 0.01
    found = [
        _Linear(np.log(teff), _UNIT["teff"] / teff[:, None]),
        _Linear(rows["logg"], _UNIT["logg"] + zero),
        _Linear(feh + mh_less_feh(alpha), _UNIT["feh"] + alpha_slope * _UNIT["alpha"]),
    ]
    given = [rows[f"known_{name}"] for name in ("v_mag", "g_mag", "b_v", "bp_rp")]
    if np.isfinite(given).any():
        *sizes, av_colour = _from_photometry(rows, sources)
    else:  # The table need not be read.
        *sizes, av_colour = [_Linear(np.nan * teff, _UNIT["magnitude"] + zero)] * 3
    values, slopes = (np.stack(parts, axis=1) for parts in zip(*found, *sizes, strict=True))
    slopes = np.where(np.isnan(values[..., None]), _UNIT["magnitude"], slopes)
    covariance, diameter = slopes @ sources @ slopes.swapaxes(1, 2), _MAS * np.exp(values[:, 3])
    columns = {
        "angular_diameter": diameter,
        "angular_diameter_err": diameter * np.sqrt(covariance[:, 3, 3]),
        "av_colour": av_colour.value,
        "av_colour_err": np.sqrt(av_colour.variance(sources)) + 0 * av_colour.value,
    }
    return Measured(values, covariance, columns)


def _source_covariance(rows: Columns) -> Array:
    """(star, source, source). The error of the unknown A_V is left at 1, for its slope to scale."""
    teff, always = rows["teff"], np.ones(len(rows["teff"]), bool)
    used = np.column_stack([always, always, always, rows["alpha_valid"], rows["av_valid"]])
    own = {
        "feh": _FLAGGED_FEH_ERROR * ~rows["feh_valid"],
        "alpha": _USUAL_ALPHA_ERROR * ~rows["alpha_valid"],
        "colour": np.interp(teff, *_COLOUR_ERROR),
        "known_av": 0.05 + 0.1 * np.abs(np.nan_to_num(rows["known_av"])),
        "unknown_av": 1.0 * always,
        "magnitude": np.interp(teff, *_MAGNITUDE_ERROR),
    }
    sources = np.zeros((len(teff), len(_SOURCES), len(_SOURCES)))
    sources[:, :5, :5] = np.nan_to_num(rows["covariance"][:, :5, :5], posinf=1)
    sources[:, :5, :5] *= used[:, None] & used[..., None]
    for name, error in own.items():
        sources += np.multiply.outer(error**2, np.diag(_UNIT[name]))
    return sources


def _from_photometry(rows: Columns, sources: Array) -> tuple[_Linear, _Linear, _Linear]:
    """ln(radius / distance), G without dust, and the A_V of the colour."""
    labels = np.column_stack([rows["teff"], rows["logg"], rows["feh"]])
    # Along the first axis: the star's own labels, then a step up in each, then a step down.
    moved = labels + np.r_[np.zeros((1, 3)), np.diag(_STEPS), -np.diag(_STEPS)][:, None]
    v, g, b_v, bp_rp = np.moveaxis(surface_magnitudes()(moved), (-2, -1), (0, 1))

    def linear(values: Array, other_slopes: Array) -> _Linear:
        slopes = (values[1:4] - values[4:]).T / (2 * _STEPS)
        return _Linear(values[0], slopes @ np.eye(3, len(_SOURCES)) + other_slopes)

    has_gaia, has_v = np.isfinite(rows["known_bp_rp"]), np.isfinite(rows["known_v_mag"])
    own, per_av, curvature = np.where(has_gaia, bp_rp, b_v)
    excess = np.where(has_gaia, rows["known_bp_rp"], rows["known_b_v"]) - own
    with np.errstate(invalid="ignore"):  # NaN for a colour that no dust can give
        rate = np.sqrt(per_av**2 + 4 * curvature * excess)
    av_colour = linear(2 * excess / (per_av + rate), _UNIT["colour"] / rate[0, :, None])

    own, per_av, curvature = np.where(has_v, v, g)
    apparent = np.where(has_v, rows["known_v_mag"], rows["known_g_mag"])
    ln_size = LN_SIZE_PER_MAG * (own - apparent - 5) - 2 * np.log(moved[..., 0] / SOLAR_TEFF)
    rough_distance = 10 ** ((SOLAR_LOGG - rows["logg"]) / 2) / np.exp(ln_size[0])  # at one sun
    av = _dust(rows, av_colour, rough_distance, sources)
    dimming = (per_av + curvature * av.value) * av.value
    slopes = (per_av + 2 * curvature * av.value)[0, :, None] * av.slopes + _UNIT["magnitude"]
    size = linear(ln_size + LN_SIZE_PER_MAG * dimming, LN_SIZE_PER_MAG * slopes)
    # Most of the magnitude's error is the table's, which G shares with the band that was given.
    return size, linear(apparent - dimming + g[0] - own, -slopes), av_colour


def _dust(rows: Columns, av_colour: _Linear, distance: Array, sources: Array) -> _Linear:
    """The weighted mean of the colour's A_V, the fitted one, the label table's, and 0.

    The A_V of a dereddened spectrum says nothing of the dust that dims the star's magnitude. The
    error of 0 widens as the others show dust, so that it steadies the nearest stars only.
    """
    zero = np.zeros((len(distance), 1))
    fitted = np.where(rows["av_valid"] & ~rows["dereddened"], rows["av"], np.nan)
    estimates = [av_colour, _Linear(fitted, _UNIT["fitted_av"] + zero)]
    estimates.append(_Linear(rows["known_av"], _UNIT["known_av"] + zero))
    values, slopes = (np.array(parts) for parts in zip(*estimates, strict=True))
    variances = np.array([estimate.variance(sources) for estimate in estimates])
    weights = np.where(values > -4 * np.sqrt(variances), 1 / (variances + 1e-6), 0)
    weight, total = weights.sum(axis=0), np.nansum(weights * values, axis=0)
    shown = (total.clip(0) ** 2 - 4 * weight).clip(0) / (weight + 1e-9) ** 2
    unknown = np.fmin(_AV_ERROR_PER_PC * distance, _LARGEST_AV_ERROR) ** 2 + shown
    slope = np.nansum(weights[..., None] * slopes, axis=0)
    slope += _UNIT["unknown_av"] / np.sqrt(unknown)[:, None]
    weight += 1 / unknown
    return _Linear(total / weight, slope / weight[:, None])


@cache
def surface_magnitudes() -> Callable[[Array], Array]:
    """From (..., 3) Teff, log g and [Fe/H] to (..., 4, 3) coefficients of a parabola in A_V.

    They give V and G of one solar luminosity at 10 pc, B − V and BP − RP.
    """
    from scipy.interpolate import RegularGridInterpolator

    with np.load(SHIPPED) as file:
        axes = file["teff"], file["logg"], file["feh"]
        return RegularGridInterpolator(
            axes, file["magnitudes"].astype(float), bounds_error=False, fill_value=None
        )
