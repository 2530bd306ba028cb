"""Do the blue and the red of a spectrum give the same labels? This needs no references."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from starloom.catalogue.build import Builder
from starloom.execution.fits import fit_spectra
from starloom.fitting.fitter import Fitter
from starloom.params.catalogue import CatalogueSettings
from starloom.schema import LABELS, Array
from starloom.schema.catalogue import VALID_WITH
from starloom.validation.check import Check, Metrics, by_teff, not_run, sampled_blocks, spread, tail

COLUMNS = ("teff", "logg", "valid")
SPLIT = 5800
"""Å. The arms of LAMOST and SDSS meet near it, and their files do not say where."""
_LEAST_SHARE = 0.15
"""Of a spectrum's good pixels, on each side of ``SPLIT``."""
_MOST_SPECTRA = 300


def arm_differences(
    rows: pd.DataFrame, survey: xr.Dataset, fitter: Fitter, settings: CatalogueSettings
) -> Check:
    """Red − blue in each label and in the velocity, for a sample of the valid spectra.

    Each part is fitted by itself. A spectrum counts for a label if both parts are valid for it.
    """
    if not (blocks := sampled_blocks(rows["valid"].to_numpy())):
        return not_run("no spectrum is valid")
    step = -(-sum(map(len, blocks)) // _MOST_SPECTRA)
    index = np.concatenate(blocks)[::step]
    spectra = survey.isel(spectrum=index).load()
    fitter = replace(fitter, settings=fitter.settings.model_copy(update={"mcmc": False}))
    is_red = xr.Variable(spectra["ivar"].dims, red_pixels(spectra))

    def fitted(pixels: xr.Variable) -> dict[str, Array]:
        part = spectra.assign(ivar=spectra["ivar"].where(pixels, 0))
        return Builder(part, fit_spectra(part, fitter, jobs=1), fitter, settings).rows()

    blue, red = fitted(~is_red), fitted(is_red)
    teff, logg = (rows[name].to_numpy()[index] for name in ("teff", "logg"))
    metrics: Metrics = {}
    points = xr.Dataset({"whole_teff": ("arms", teff), "whole_logg": ("arms", logg)})
    for name in (*LABELS, "rv"):
        column = "valid" if name == "rv" else VALID_WITH[name]  # the frame cancels
        gaps = np.where(blue[column] & red[column], red[name] - blue[name], np.nan)
        if (known := np.isfinite(gaps)).any():
            errors = np.hypot(blue[f"{name}_err_total"], red[f"{name}_err_total"])
            metrics[name] = {"spectra": known.sum()} | spread(gaps[known]) | tail(gaps, errors)
            metrics[name]["by_teff"] = by_teff(gaps, teff, logg)
            points[f"arms_{name}"] = "arms", gaps
    if not metrics:
        return not_run("no spectrum is valid in both its blue and its red alone")
    return Check({"spectra": len(index)} | metrics, points)


def red_pixels(spectra: xr.Dataset) -> Array:
    """(spectrum, wavelength): true in the second of two arms, or else past ``SPLIT``.

    A spectrum that hardly reaches across ``SPLIT`` is cut in half.
    """
    wavelength, found = spectra["wavelength"].values, []
    for ivar, segment in zip(spectra["ivar"].values, spectra["segment"].values, strict=True):
        good, arms = wavelength[ivar > 0], segment[ivar > 0]
        if len(np.unique(arms)) == 2:
            found.append(segment != arms[0])
        else:
            spans = _LEAST_SHARE <= np.mean(good > SPLIT) <= 1 - _LEAST_SHARE
            found.append(wavelength > (SPLIT if spans else np.median(good)))
    return np.array(found)
