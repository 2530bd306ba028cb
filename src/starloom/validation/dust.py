"""A_V against dust maps, and against zero where the dust is gone (Lazarz et al. 2022, §3.5)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from starloom.validation.check import (
    MIN_POINTS,
    Check,
    Metrics,
    not_run,
    robust_line,
    spread,
    tail,
    valid_errors,
)

COLUMNS = ("teff", "av", "av_err", "av_err_total", "av_valid", "flux_calibration", "dereddened")


def dust_maps(rows: pd.DataFrame, references: Mapping[str, pd.DataFrame]) -> Check:
    """The line of Eq. 15, and the map's own error by Eq. 16, for each table of reddening."""
    usable = rows["av_valid"] & ~rows["dereddened"]
    maps = {
        name: table["reddening"].where(usable)
        for name, table in references.items()
        if "reddening" in table
    }
    if not maps:
        return not_run("no reference table gives dust-map reddening for a star of the survey")
    maps = {name: values for name, values in maps.items() if values.count() >= MIN_POINTS}
    if not maps:
        return not_run(
            f"under {MIN_POINTS} spectra with dust-map reddening have a valid A_V "
            "and are not dereddened"
        )
    return Check(
        {name: _relation(rows, reddening) for name, reddening in maps.items()},
        xr.Dataset(
            {"reddening": (("dust_map", "spectrum"), list(maps.values()))}, {"dust_map": list(maps)}
        ),
    )


def _relation(rows: pd.DataFrame, reddening: pd.Series) -> Metrics:
    """Eq. 16 takes the calibrated error: the paper's MAD is too small with few visits a star."""
    rows = rows[reddening.notna()]
    av, mapped = rows["av"].to_numpy(), reddening.dropna().to_numpy()
    slope, intercept = robust_line(mapped, av)
    residual = spread(av - slope * mapped)["scatter"]
    av_error = rows["av_err"].median()
    solvable = residual > av_error and slope > 0
    return {
        "spectra": len(rows),
        "slope": slope,
        "intercept": intercept,
        "scatter": residual,
        "av_error": av_error,
        "map_error": np.sqrt(residual**2 - av_error**2) / slope if solvable else np.nan,
    }


def dereddened_av(rows: pd.DataFrame, warm_teff: float) -> Check:
    """The true A_V of a dereddened spectrum is 0. Flagged spectra count too."""
    chosen = rows["dereddened"] & (rows["flux_calibration"] == "absolute") & rows["av"].notna()
    rows = rows[chosen & (rows["teff"] > warm_teff)]
    av = rows["av"].to_numpy()
    if not len(av):
        return not_run(f"the survey has no dereddened spectrum above {warm_teff:g} K")
    counts = {"spectra": len(av), "warm_teff": warm_teff}
    return Check(counts | spread(av) | tail(av, valid_errors(rows, "av")))
