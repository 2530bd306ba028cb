"""Repeat visits: do they differ as the errors say? (Lazarz et al. 2022, §3.2 and §3.5)"""

from collections.abc import Collection

import numpy as np
import pandas as pd
import xarray as xr

from starloom.catalogue.errors import Recalibration, Visits, recalibrate, repeat_pairs
from starloom.params.catalogue import Errors
from starloom.schema import LABELS, QUANTITIES, Array
from starloom.schema.catalogue import VALID_WITH, VALIDITY
from starloom.statistics import MAD_TO_SIGMA, pair_deltas, width
from starloom.validation.check import Check, Metrics, not_run, tail

_ESTIMATES = ("", "_err", "_err_raw", "_noise")
COLUMNS = (
    *("star_id", "duplicate_of", "continuum_used", "line_width", *VALIDITY),
    *(name + suffix for name in QUANTITIES for suffix in _ESTIMATES),
    *(name + suffix for name in LABELS for suffix in ("_bayes", "_bayes_err")),
)
_TAIL = "past_3_sigma_percent"


def repeat_visits(
    rows: pd.DataFrame, recalibrated: Collection[str], defaults: Errors, warm_teff: float
) -> Check:
    """The width of δ (Eq. 14) for each quantity, over pairs of valid visits.

    Errors that were ``recalibrated`` on these very pairs give 1 by construction. They are
    calibrated again here, on half of the stars at a time, and judged on the other half.
    """
    metrics: Metrics = {}
    points, ids = xr.Dataset(), rows["star_id"].to_numpy()
    for name in QUANTITIES:
        values, errors = rows[name].to_numpy(), rows[f"{name}_err"].to_numpy()
        first, second = repeat_pairs(values, rows[VALID_WITH[name]].to_numpy() & (errors > 0), ids)
        if not len(first):
            metrics[name] = {"not_run": "no star has two visits that are valid for it"}
            continue
        stars, held_out = np.unique(ids[first]), name in recalibrated
        if held_out:
            errors = _held_out_errors(rows, name, stars, defaults)
        kinds = {"delta": (values, errors), "delta_raw": (values, rows[f"{name}_err_raw"])}
        if name in LABELS:
            kinds["delta_bayes"] = rows[f"{name}_bayes"], rows[f"{name}_bayes_err"]
        misses, combined = values[first] - values[second], np.hypot(errors[first], errors[second])
        metrics[name] = {
            "stars": len(stars),
            "pairs": len(first),
            "scatter": width(misses) / np.sqrt(2),
            "errors": "recalibrated on other stars" if held_out else "default",
            _TAIL: tail(misses, combined)[_TAIL],
        }
        for kind, columns in kinds.items():
            estimates, sigma = map(np.asarray, columns)
            known = (sigma[first] > 0) & (sigma[second] > 0)
            deltas = pair_deltas(estimates, sigma, first[known], second[known])
            metrics[name][kind] = width(deltas) if len(deltas) else np.nan
            points[f"{name}_{kind}"] = f"{name}_{kind}_pair", deltas
    if not points:
        return not_run("no star has two valid visits")
    return Check(metrics | {"av_mad": av_mad(rows, warm_teff)}, points)


def av_mad(rows: pd.DataFrame, warm_teff: float) -> Metrics:
    """§3.5: the median over warm stars of 1.4826 × the MAD of each star's A_V."""
    warm = rows[rows["av_valid"] & (rows["teff"] > warm_teff)].drop_duplicates(["star_id", "av"])
    warm = warm[warm["star_id"].duplicated(keep=False)]
    if warm.empty:
        return {"not_run": f"no star above {warm_teff:g} K has two visits with a valid A_V"}
    deviation = (warm["av"] - warm.groupby("star_id")["av"].transform("median")).abs()
    mad = deviation.groupby(warm["star_id"]).median()
    return {"stars": len(mad), "sigma": MAD_TO_SIGMA * mad.median()}


def _held_out_errors(rows: pd.DataFrame, name: str, stars: Array, defaults: Errors) -> Array:
    visits = Visits.of(name, {key: rows[key].to_numpy() for key in rows}, defaults)
    half, errors = rows["star_id"].isin(stars[::2]).to_numpy(), np.empty(len(rows))
    for judged in (half, ~half):
        others = visits._replace(counts=visits.counts & ~judged)
        found = recalibrate(name, others, rows["star_id"].to_numpy(), min_repeats=1)
        errors[judged] = visits.error(*(found or Recalibration()))[judged]
    return errors
