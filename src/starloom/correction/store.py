"""The layout of correction.zarr, which ``fitting.correction.Corrections`` opens."""

import numpy as np
import xarray as xr

from starloom.fitting.correction import STORED, Correction
from starloom.schema import LABELS, Array
from starloom.spectral.lattice import Lattice

_DIMENSIONS = {
    "spline": (*(f"{name}_node" for name in LABELS), "component"),
    "vectors": ("component", "wavelength"),
    "sigma": ("wavelength",),
    "calibrated": ("wavelength",),
    "halo_alpha": (),
    "variance_theta": ("theta",),
    "variance": ("theta", "wavelength"),
    "map_scales": ("feature",),
    "map_centres": ("centre", "feature"),
    "map_weights": ("centre", "feature"),
    "map_residuals": ("centre", "feature"),
    "continuum_pixels": ("knot",),
    "continuum_centres": ("continuum_centre", "feature"),
    "continuum_weights": ("continuum_centre", "knot"),
}
_MANTISSA_BITS = {"vectors": 8, "variance": 4, "spline": 12, "continuum_weights": 16}
"""The rest are set to 0, which makes the store a third of the size."""


def as_dataset(
    corrections: list[Correction], lattice: Lattice, teachers: list[str], fold_of: dict[str, int]
) -> xr.Dataset:
    """``teachers`` names the stars behind the last correction's residuals, which folds share."""
    ranges = corrections[-1].residuals
    variables = {
        name: (("fold", *_DIMENSIONS[name]), _stacked(corrections, name)) for name in STORED
    }
    features, steps, unit = zip(*((r.features, r.steps, r.unit) for r in ranges), strict=True)
    shared = {
        "star_id": ("star", np.array(list(fold_of), object)),
        "star_fold": ("star", list(fold_of.values())),
        "residual_fold": ("residual", [fold_of[star] for star in teachers]),
        "residual_range": ("residual", np.repeat(range(len(ranges)), list(map(len, unit)))),
        "residual_features": (("residual", "feature"), np.concatenate(features)),
        "residual_steps": (("residual", "wavelength"), np.concatenate(steps)),
        "residual_unit": ("residual", np.concatenate(unit)),
    }
    return xr.Dataset(variables | shared, {"wavelength": lattice.wavelength})


def _stacked(corrections: list[Correction], name: str) -> Array:
    """Folds have different numbers of stars and components, so the shorter arrays are padded."""
    values = [np.asarray(getattr(correction, name)) for correction in corrections]
    shape = np.max([value.shape for value in values], axis=0).astype(int)
    table = np.full(
        (len(values), *shape), np.nan if name == "map_residuals" else 0, values[0].dtype
    )
    for fold, value in enumerate(values):
        corner = [slice(fold, fold + 1), *map(slice, value.shape)]
        table[tuple(corner)] = value
    if name not in _MANTISSA_BITS:
        return table
    fraction, exponent = np.frexp(table.astype(np.float32))
    scale = np.float32(2 ** (_MANTISSA_BITS[name] + 1))
    return np.ldexp(np.rint(fraction * scale) / scale, exponent)
