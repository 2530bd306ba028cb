"""The cube: every model broadened to each line width, and integrated over lattice pixels."""

from collections.abc import Iterator
from itertools import groupby, islice

import numpy as np
import xarray as xr
from scipy import fft

from starloom.errors import StarloomError
from starloom.grid.models import ModelGrid, Planes, describe
from starloom.params.grid import Cube
from starloom.schema import LABELS, QUANTITIES, Array
from starloom.spectral.lattice import DEFAULT_LATTICE, Lattice
from starloom.spectral.resample import rebin
from starloom.tables.files import naming

CHUNKS = {"sigma": 1, "model": 128}
_NARROWEST = 0.65
"""The default smallest sigma, in lattice pixels: a little under that of any resampled spectrum."""
_FEWEST_PIXELS = 300
"""A model must cover this many lattice pixels, or half of a short lattice."""
_BATCH_VALUES = 200_000
"""Models are resampled together up to this many pixels, which stay in the processor's cache."""


def make_cube(models: ModelGrid, settings: Cube, lattice: Lattice = DEFAULT_LATTICE) -> xr.Dataset:
    """A dask-backed cube of ``convolved`` models.

    Its ``flux`` is on (sigma, model, wavelength), in erg/s/cm²/Å; NaN where a model has no data.
    """
    import dask
    import dask.array

    planes = convolved(models, settings, lattice)
    rows = np.arange(len(models.labels))
    lazy = dask.delayed(lambda rows: planes.read(rows, slice(None)), name="convolve", pure=False)
    blocks = [
        dask.array.from_delayed(lazy(group), (settings.widths, len(group), lattice.size), "f4")
        for group in np.split(rows, rows[CHUNKS["model"] :: CHUNKS["model"]])
    ]
    flux_attrs = {"long_name": "Surface flux", "units": "erg / (s cm2 Angstrom)"}
    sigma_attrs = {"long_name": "Gaussian sigma before pixelisation", "units": "pixel"}
    return xr.Dataset(
        {"flux": (("sigma", "model", "wavelength"), dask.array.concatenate(blocks, 1), flux_attrs)},
        {
            "sigma": ("sigma", planes.sigma, sigma_attrs),
            "wavelength": ("wavelength", lattice.wavelength, {"units": "Angstrom"}),
            **{
                name: ("model", column, QUANTITIES[name].attrs)
                for name, column in zip(LABELS, models.labels.T, strict=True)
            },
            **({"file": ("model", np.array(models.files, object))} if models.files else {}),
        },
        {"models": models.name},
    )


def planes_of(cube: xr.Dataset) -> Planes:
    """A cube, stored or not, in the form that is factorised."""

    def read(rows: Array, planes: slice) -> Array:
        return np.asarray(cube["flux"][planes, rows].values)

    labels = np.column_stack([cube[name].values for name in LABELS])
    lattice = Lattice.of(cube["wavelength"].values)
    files = cube["file"].values.tolist() if "file" in cube.coords else ()
    return Planes(cube.attrs["models"], labels, lattice, cube["sigma"].values, read, files)


def convolved(models: ModelGrid, settings: Cube, lattice: Lattice) -> Planes:
    """The models at each line width (Lazarz et al. 2022, §2.4), computed as they are read.

    Their own resolving power is allowed for.
    """
    own = float(lattice.sigma_of(models.resolving_power))
    asked = settings.narrowest_kms
    narrowest = max(_NARROWEST if asked is None else asked / lattice.pixel_speed, own)
    broadest = settings.broadest_kms / lattice.pixel_speed
    if narrowest >= broadest:
        raise StarloomError(
            f"{models.name}: grid.broadest_kms ({settings.broadest_kms}) must exceed both "
            f"grid.narrowest_kms and the models' own sigma, {own * lattice.pixel_speed:.1f} km/s"
        )
    sigma = np.geomspace(narrowest, broadest, settings.widths)
    margin = int(8 * sigma[-1]) + 8

    def read(rows: Array, planes: slice) -> Array:
        flux, done = np.empty((len(sigma[planes]), len(rows), lattice.size), np.float32), 0
        for wavelength, batch in _batches(models, rows):
            with naming(describe(models, rows[done])):
                found, covered = _broadened(wavelength, batch, own, sigma[planes], lattice, margin)
            if not (positive := ((found > 0) | ~covered).all(axis=(0, 2))).all():
                name = describe(models, rows[done + positive.argmin()])
                raise StarloomError(f"{name} has flux that is missing, zero or negative")
            found[..., ~covered] = np.nan
            flux[:, done : done + len(batch)] = found
            done += len(batch)
        return flux

    return Planes(models.name, models.labels, lattice, sigma, read, models.files)


def _batches(models: ModelGrid, rows: Array) -> Iterator[tuple[Array, Array]]:
    """Wavelengths, and the flux of a few consecutive models that share them."""
    for _, alike in groupby(map(models.read, rows.tolist()), lambda model: model[0].tobytes()):
        for wavelength, flux in alike:
            more = islice(alike, _BATCH_VALUES // len(wavelength))  # noqa: B031
            yield wavelength, np.array([flux, *(own for _, own in more)])


def _broadened(
    wavelength: Array, flux: Array, own: float, sigma: Array, lattice: Lattice, margin: int
) -> tuple[Array, Array]:
    """(plane, model, lattice pixel) flux, and which of the pixels the models cover.

    They are convolved on cells that are fine enough to place their lines, and that reach
    ``margin`` past the lattice. That, their ``own`` width and each plane's are in lattice pixels.
    """
    step = 2 if own > 0.5 else 4 if own > 0.15 else 16
    padded = fft.next_fast_len(lattice.size + 2 * margin, real=True)
    edges = lattice.wavelength_at(np.arange(padded * step + 1) / step - margin - 0.5)
    inside = np.flatnonzero((edges >= wavelength[0]) & (edges <= wavelength[-1]))
    edges, covered = edges[inside], np.zeros(lattice.size, bool)
    if len(edges) > 6 * step + 1:
        covered = lattice.within((edges[3 * step], edges[-3 * step]))
    if covered.sum() < min(_FEWEST_PIXELS, lattice.size // 2):
        first, last = wavelength[[0, -1]]
        raise StarloomError(f"it spans {first:.0f}–{last:.0f} Å, too little of {lattice}")
    low, high = np.searchsorted(wavelength, edges[[0, -1]])
    used = slice(max(low - 4, 0), high + 4)
    fine = rebin(wavelength[used], flux[:, used], edges).astype(np.float32)
    spectrum = fft.dct(np.pad(fine, ((0, 0), (inside[0], padded * step - inside[-1])), mode="edge"))

    # Rebinning undoes the model's own pixels, whose width its resolving power includes.
    pixel = np.median(np.diff(lattice.position_of(wavelength[used])))
    variances = (sigma**2 - max(own**2 - pixel**2 / 12, 0)).astype(np.float32)
    frequency = np.arange(padded * step, dtype=np.float32) / (2 * padded)
    # A pixel's mean over its cells is a filter. Taking one value a pixel then folds the higher
    # frequencies onto the lower, with alternating signs, so the way back is a short transform.
    sign = 1 - 2 * (frequency.astype(int) % 2)
    spectrum *= (sign * np.sinc(frequency) / np.sinc(frequency / step) / step).astype(np.float32)
    damping = np.exp(-np.minimum(variances[:, None] * (2 * np.pi**2 * frequency**2), 40))
    cycles = -1, step // 2, 2 * padded
    folded = np.einsum("pck,mck->pmk", damping.reshape(cycles), spectrum.reshape(cycles))
    folded[..., 1:padded] -= folded[..., :padded:-1]
    return fft.idct(folded[..., :padded])[..., margin : margin + lattice.size], covered
