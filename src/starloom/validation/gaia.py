"""The Gaia colour–magnitude diagram (Lazarz et al. 2022, Fig. 14)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from starloom.schema import Array
from starloom.validation.check import MIN_POINTS, Check, not_run

COLUMNS = ("teff", "logg", "av", "valid", "av_valid", "dereddened")
_NEEDED = ["gaia_g", "bp_rp", "parallax"]
_EXTINCTION = np.array(
    [
        [0.9761, -0.1704, 0.0086, 0.0011, -0.0438, 0.0013, 0.0099],
        [1.1517, -0.0871, -0.0333, 0.0173, -0.0230, 0.0006, 0.0043],
        [0.6104, -0.0170, -0.0026, -0.0017, -0.0078, 0.00005, 0.0006],
    ]
)
"""A / A_V of G, BP and RP in colour and A_V (Gaia Collaboration, Babusiaux et al. 2018, Table 1)"""


def colour_magnitude(
    rows: pd.DataFrame, references: Mapping[str, pd.DataFrame], min_parallax_snr: float
) -> Check:
    """M_G and BP − RP of valid spectra, dereddened where their own A_V measures the dust.

    The metrics are rank correlations, which are near −1 and +1 for a sound catalogue.
    """
    tables = [
        table.reindex(columns=[*_NEEDED, "parallax_err"]).dropna(subset=_NEEDED)
        for table in references.values()
    ]
    if not any(map(len, tables)):
        return not_run("no reference table gives Gaia photometry and a parallax for a survey star")
    gaia = pd.concat(tables)
    gaia = gaia[gaia["parallax"] > min_parallax_snr * gaia["parallax_err"].fillna(0).abs()]
    gaia = gaia[~gaia.index.duplicated()].reindex(rows.index).where(rows["valid"])
    placed = gaia["parallax"].notna()
    if placed.sum() < MIN_POINTS:
        return not_run(f"under {MIN_POINTS} valid spectra have a precise Gaia parallax")

    measured = rows["av_valid"] & ~rows["dereddened"]
    av = rows["av"].where(measured, 0).clip(lower=0).to_numpy()
    in_g, colour = deredden(gaia["bp_rp"].to_numpy(), av)
    abs_g = gaia["gaia_g"].to_numpy() + 5 * np.log10(gaia["parallax"].to_numpy() / 100) - in_g
    ranks = rows[["teff", "logg"]].assign(colour=colour, abs_g=abs_g)[placed].corr("spearman")
    metrics = {
        "spectra": placed.sum(),
        "dereddened": (placed & measured).sum(),
        "teff_colour_correlation": ranks.loc["teff", "colour"],
        "logg_magnitude_correlation": ranks.loc["logg", "abs_g"],
    }
    return Check(metrics, xr.Dataset({"abs_g": ("spectrum", abs_g), "bp_rp": ("spectrum", colour)}))


def deredden(observed: Array, av: Array) -> tuple[Array, Array]:
    """A_G, and the intrinsic BP − RP, on which the coefficients depend in turn."""
    colour = observed
    for _ in range(10):
        c = colour.clip(-0.5, 3)  # the cubic is not to be extrapolated far
        in_g, in_bp, in_rp = _EXTINCTION @ [c**0, c, c**2, c**3, av, av**2, c * av] * av
        colour = observed - (in_bp - in_rp)
    return in_g, colour
