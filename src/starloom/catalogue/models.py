"""The best model of a spectrum, made again from its row of a catalogue."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from starloom.errors import StarloomError
from starloom.fitting.fitter import NO_FIT, Fitter
from starloom.fitting.lines import Lines
from starloom.fitting.model import Model
from starloom.fitting.parameters import make_state, shift_of
from starloom.fitting.screening import screen
from starloom.fitting.spectrum import Spectrum, each
from starloom.grid.interpolation import to_points
from starloom.schema import LABELS, Array

Row = Mapping[str, Any]

_NEEDED = [
    "spectrum_id",
    "star_id",
    "rv",
    "broadening",
    "vsini",
    "joint_visits",
    "chi2_hf",
    *(f"model_{name}" for name in LABELS),
]
_MEANINGS = {
    "flux": "Observed flux",
    "model": "Best model, on the continuum of the data",
    "continuum": "Running mean by which the lines were divided",
    "weight": "Weight of (flux - model)**2 in chi2_hf",
    "used": "The pixel counts in chi2_hf",
}


class Changed(StarloomError):
    """A spectrum no longer gives its row."""


@dataclass(frozen=True)
class BestModel:
    model: Model
    state: Array
    flux: Array
    """Of the model, on the observation's columns, before dust and calibration."""
    lines: Lines
    chi2: float


def best_model(fitter: Fitter, spectra: Sequence[Spectrum], rows: Sequence[Row]) -> BestModel:
    """Of visits that were fitted together, or of one. Raises ``Changed`` unless χ² is the row's."""
    lattice, first = fitter.basis.lattice, rows[0]
    widths = np.array([row["broadening"] for row in rows]) / lattice.pixel_speed
    state = make_state(
        to_points(np.array([first[f"model_{name}"] for name in LABELS])),
        np.array([shift_of(np.nan_to_num(row["rv"]), lattice) for row in rows]),
        widths * np.abs(widths),
    )
    try:
        model = fitter.model_of(spectra, rotating=bool(np.isfinite(first["vsini"])))
    except NO_FIT as error:
        raise Changed(f"it can no longer be fitted ({error.args[-1]})") from error
    state = state.clip(*model.bounds)
    flux = model(state)[0]
    screened = screen(fitter.weights_of(model), model.observation, state, flux)
    lines, chi2 = screened.lines, float(screened.residuals @ screened.residuals)
    if not np.isclose(chi2, first["chi2_hf"], rtol=0.02):
        raise Changed(f"it now gives chi2_hf = {chi2:.5g}, not {first['chi2_hf']:.5g}")
    return BestModel(model, state, flux, lines, chi2)


def models_of(spectra: xr.Dataset, catalogue: xr.Dataset, fitter: Fitter) -> xr.Dataset:
    """What ``starloom.best_models`` returns, for spectra on the fitter's lattice."""
    rows, visits = _rows_for(spectra, catalogue), list(each(spectra))
    groups = defaultdict(list)
    for index, row in enumerate(rows):
        if np.isfinite(row["chi2_hf"]):
            groups[row["star_id"] if row["joint_visits"] > 1 else index].append(index)

    shape = spectra["flux"].shape
    planes = {name: np.full(shape, np.nan, np.float32) for name in ("model", "continuum")}
    planes |= {"weight": np.zeros(shape, np.float32), "used": np.zeros(shape, bool)}
    chi2 = np.full(len(rows), np.nan)
    for members in groups.values():
        name, fitted = rows[members[0]]["spectrum_id"], rows[members[0]]["joint_visits"]
        if len(members) != fitted:
            raise StarloomError(
                f"{name} is one of {fitted} visits that were fitted together. Give them all."
            )
        try:
            best = best_model(fitter, [visits[i] for i in members], [rows[i] for i in members])
        except Changed as error:
            raise Changed(
                f"{name} is not as it was when the catalogue was made: {error}. Give the same "
                "spectra, and the same project."
            ) from None
        chi2[members] = best.chi2
        _spread(best, members, planes)

    planes = {"flux": spectra["flux"].values} | planes
    variables = {
        n: (("spectrum", "wavelength"), p, {"long_name": _MEANINGS[n]}) for n, p in planes.items()
    }
    kept = spectra[["spectrum_id", "star_id", "flux_scale", "wavelength"]]
    return kept.assign(variables).assign(chi2_hf=("spectrum", chi2))


def _spread(best: BestModel, members: list[int], planes: dict[str, Array]) -> None:
    """Write each segment to its own spectrum and pixels, in the units of the data."""
    lines = best.lines
    model, continuum = lines.matched(best.flux)
    known = continuum > 0
    weight = (lines.count - 1) * (lines.sqrt_weight / np.where(known, continuum, 1)) ** 2
    for segment in lines.observation.segments:
        row, own, unit = members[segment.exposure], segment.columns, segment.flux_unit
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
    columns = {name: np.atleast_1d(catalogue[name].values) for name in _NEEDED}
    wanted, order = spectra["spectrum_id"].values, range(spectra.sizes["spectrum"])
    if not np.array_equal(wanted, columns["spectrum_id"]):
        place = {name: index for index, name in enumerate(columns["spectrum_id"])}
        if absent := [name for name in wanted if name not in place]:
            raise StarloomError(f"The catalogue has no row for the spectrum {absent[0]}.")
        order = [place[name] for name in wanted]  # type: ignore[assignment]
    return [{name: column[index] for name, column in columns.items()} for index in order]
