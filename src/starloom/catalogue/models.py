"""The best model of a spectrum, made again from its row of a catalogue."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from starloom.errors import StarloomError
from starloom.fitting.fitter import NO_FIT, Fitter
from starloom.fitting.lines import Lines
from starloom.fitting.method import Method
from starloom.fitting.parameters import PARAMETERS, shift_of
from starloom.fitting.spectrum import Spectrum, each
from starloom.grid.interpolation import to_points
from starloom.schema import LABELS, Array
from starloom.schema.fits import PUBLISHED

Row = Mapping[str, Any]

_NEEDED = "spectrum_id", "rv", "broadening", "vsini", "chi2_hf", *(f"model_{n}" for n in LABELS)
_MEANINGS = {
    "flux": "Observed flux",
    "model": "Best model, on the continuum of the data",
    "continuum": "Running mean by which the lines were divided",
    "weight": "Weight of (flux - model)**2 in chi2_hf",
    "used": "The pixel counts in chi2_hf",
}


@dataclass(frozen=True)
class BestModel:
    method: Method
    state: Array
    flux: Array
    """Of the model, on the observation's columns, before dust and calibration."""
    lines: Lines
    chi2: float


def best_model(fitter: Fitter, spectrum: Spectrum, row: Row) -> BestModel:
    """Of one spectrum. It is an error if its χ² is not the row's."""

    def changed(how: str) -> StarloomError:
        return StarloomError(
            f"{row['spectrum_id']} is not as it was when the catalogue was made: {how}. The "
            "spectrum, the project or starloom's version is no longer the same. Fit it again."
        )

    lattice, method = fitter.basis.lattice, fitter.method_for(spectrum.star)
    try:
        model = method.model_of(spectrum, rotating=bool(np.isfinite(row["vsini"])))
    except NO_FIT as error:
        raise changed(f"it can no longer be fitted ({error.args[-1]})") from error
    width = row["broadening"] / lattice.pixel_speed
    point = to_points(np.array([row[f"model_{name}"] for name in LABELS]))
    velocity = np.nansum([row["rv"], row.get("rv_residual", 0)])
    state = model.layout.state(point, shift_of(velocity, lattice), width * abs(width))
    added = model.layout.names[len(PARAMETERS) :]
    state[len(PARAMETERS) :] = np.nan_to_num(
        [row.get(f"model_{name}", row.get(name, 0)) for name in added]
    )
    state = state.clip(*model.bounds)
    flux = model(state)[0]
    lines = method.screen(model.observation, state, flux).lines
    chi2 = float((lines.residuals(state, flux[None]) ** 2).sum())
    if not np.isclose(chi2, row["chi2_hf"], rtol=0.02):
        raise changed(f"it now gives chi2_hf = {chi2:.5g}, not {row['chi2_hf']:.5g}")
    return BestModel(method, state, flux, lines, chi2)


def models_of(spectra: xr.Dataset, catalogue: xr.Dataset, fitter: Fitter) -> xr.Dataset:
    """What ``starloom.best_models`` returns, for spectra on the fitter's lattice."""
    rows = _rows_for(spectra, catalogue)
    shape = spectra["flux"].shape
    planes = {name: np.full(shape, np.nan, np.float32) for name in ("model", "continuum")}
    planes |= {"weight": np.zeros(shape, np.float32), "used": np.zeros(shape, bool)}
    chi2 = np.full(len(rows), np.nan)
    for index, (spectrum, row) in enumerate(zip(each(spectra), rows, strict=True)):
        if np.isnan(row["chi2_hf"]):
            continue
        best = best_model(fitter, spectrum, row)
        chi2[index] = best.chi2
        _spread(best, index, planes)

    planes = {"flux": spectra["flux"].values} | planes
    variables = {
        n: (("spectrum", "wavelength"), p, {"long_name": _MEANINGS[n]}) for n, p in planes.items()
    }
    kept = spectra[["spectrum_id", "star_id", "flux_scale", "wavelength"]]
    return kept.assign(variables).assign(chi2_hf=("spectrum", chi2))


def _spread(best: BestModel, row: int, planes: dict[str, Array]) -> None:
    """Write each segment to its own pixels, in the units of the data."""
    lines = best.lines
    model, continuum = lines.matched(best.flux)
    known = continuum > 0
    weight = (lines.count - 1) * (lines.sqrt_weight / np.where(known, continuum, 1)) ** 2
    for segment in lines.observation.segments:
        own, unit = segment.columns, segment.flux_unit
        free = np.isnan(planes["model"][row, segment.pixels])
        keep = known[own] & ((lines.observation.stated_ivar[own] > 0) | free)
        values = {
            "model": model[own] * unit,
            "continuum": continuum[own] * unit,
            "weight": weight[own] / np.float64(unit) ** 2,
            "used": lines.used[own],
        }
        for name, pixels in values.items():
            planes[name][row, segment.pixels][keep] = pixels[keep]


def _rows_for(spectra: xr.Dataset, catalogue: xr.Dataset) -> list[Row]:
    """The catalogue's row for each spectrum."""
    if missing := [name for name in _NEEDED if name not in catalogue]:
        raise StarloomError(f"The catalogue lacks {', '.join(missing)}. Fit the spectra again.")
    columns = {n: np.atleast_1d(catalogue[n]) for n in (*_NEEDED, *PUBLISHED) if n in catalogue}
    wanted, order = spectra["spectrum_id"].values, list(range(spectra.sizes["spectrum"]))
    if not np.array_equal(wanted, columns["spectrum_id"]):
        place = {name: index for index, name in enumerate(columns["spectrum_id"])}
        if absent := [name for name in wanted if name not in place]:
            raise StarloomError(f"The catalogue has no row for the spectrum {absent[0]}.")
        order = [place[name] for name in wanted]
    return [{name: column[index] for name, column in columns.items()} for index in order]
