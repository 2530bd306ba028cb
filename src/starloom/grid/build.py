"""Writing the cube, and the basis that factorises it: ln flux ≈ a(labels) · vectors(sigma, λ).

Every model is read at one line width, which gives its coefficients. The vectors at all widths
are then regressed on a subset of the models, so most of the cube is never needed.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.linalg import qr
from scipy.ndimage import uniform_filter1d
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from starloom.errors import StarloomError
from starloom.grid.cube import CHUNKS, make_cube
from starloom.grid.interpolation import Nodes
from starloom.grid.models import SEARCH_WINDOW_KMS, ModelGrid, Planes, describe
from starloom.params.grid import BasisSettings, Cube
from starloom.schema import LABELS, Array
from starloom.spectral.extinction import extinction_curve, extinction_slope
from starloom.spectral.lattice import DEFAULT_LATTICE, Lattice
from starloom.store.verified import write_store

_SAMPLE = 3500
"""The principal directions come from at most this many models; all are then projected."""
_MODELS_PER_COMPONENT = 5
_FEWEST_REGRESSED = 500
_BLOCK = 128
_SAMPLE_VALUES, _BLOCK_VALUES = 40_000_000, 600_000
"""On a long lattice, fewer models are sampled and read at a time, to stay within these pixels."""
_SEARCH_RANK = 32
_REFERENCE_SIGMA = 0.9
"""Coefficients are measured at the plane nearest this width, in lattice pixels."""


def write_cube(
    models: ModelGrid, settings: Cube, path: Path, lattice: Lattice = DEFAULT_LATTICE
) -> None:
    """Store the cube of ``models`` on ``lattice``."""
    Nodes.of(models.labels)  # refuses labels that form no grid, before the long work
    cube = make_cube(models, settings, lattice)
    with threadpool_limits(1):  # the last digits must not depend on the number of cores
        write_store(cube, path, "grid", settings.model_dump(), chunks=CHUNKS)


def write_basis(planes: Planes, settings: BasisSettings, path: Path) -> dict[str, float]:
    """Store the basis of a cube. Gives its rank, and the median and largest rms error in ln flux.

    The planes of a stored cube, and ones that are computed on demand, give the same basis.
    """
    with threadpool_limits(1):  # the last digits must not depend on the number of cores
        basis = _factorised(planes, settings)
    write_store(basis, path, "basis", settings.model_dump(), chunks={"sigma": 1})
    return {name: basis.attrs[name] for name in ("rank", "median_error", "largest_error")}


def _factorised(planes: Planes, settings: BasisSettings) -> xr.Dataset:
    nodes, lattice, count = Nodes.of(planes.labels), planes.lattice, len(planes.labels)
    window = lattice.pixels_in(SEARCH_WINDOW_KMS)
    nearest = int(np.abs(planes.sigma - _REFERENCE_SIGMA).argmin())
    reference = slice(nearest, nearest + 1)
    most = np.clip(_SAMPLE_VALUES // lattice.size, 3 * settings.max_rank, _SAMPLE)
    sampled = np.random.default_rng(0).permutation(count) < most
    block = int(np.clip(_BLOCK_VALUES // lattice.size, 16, _BLOCK))

    def blocks(wanted: Array, task: str) -> Iterable[Array]:
        rows = np.flatnonzero(wanted)
        starts = tqdm(range(0, len(rows), block), task, leave=False, disable=None)
        return (rows[start : start + block] for start in starts)

    sample = np.vstack([planes.read(rows, reference)[0] for rows in blocks(sampled, "Sampling")])
    covered = np.isfinite(sample).all(axis=0)
    if not covered.any():
        raise StarloomError(f"{planes.name}: the models have no wavelength in common")

    def read(rows: Array, widths: slice) -> Array:
        flux = planes.read(rows, widths)
        flux = flux if covered.all() else flux.compress(covered, axis=-1)
        if not (whole := np.isfinite(flux).all(axis=(0, 2))).all():
            name = describe(planes, rows[whole.argmin()])
            raise StarloomError(f"{name} covers fewer wavelengths than the others")
        return flux

    weight, ln_scale = np.empty(count, np.float32), np.empty(count, np.float32)

    def measure(flux: Array, rows: Array) -> tuple[Array, Array]:
        ln_flux, lines = np.log(flux), _lines(flux, window)
        ln_scale[rows] = ln_flux.mean(axis=1, dtype=float)
        weight[rows] = 1 / (lines.std(axis=1) + 0.02)  # weak lines need the smallest errors
        return ln_flux - ln_scale[rows, None], lines

    rows = np.flatnonzero(sampled)
    sample, sample_lines = measure(sample.compress(covered, axis=1), rows)
    shapes = _Factors(sample, weight[rows], count, window, settings.max_rank, settings.tolerance)
    lines = _Factors(sample_lines, weight[rows], count, window, _SEARCH_RANK, 1e-4)
    shapes.project(sample, rows)
    lines.project(sample_lines, rows)
    del sample, sample_lines
    for rows in blocks(~sampled, "Projecting"):
        shape, own_lines = measure(read(rows, reference)[0], rows)
        shapes.project(shape, rows)
        lines.project(own_lines, rows)

    chosen, importance = _regressed(shapes.coefficients * weight[:, None])
    for rows in blocks(chosen, "Regressing"):
        flux, weights = read(rows, slice(None)), weight[rows] ** 2 * importance[rows]
        shapes.regress([np.log(plane) - ln_scale[rows, None] for plane in flux], rows, weights)
        lines.regress([_lines(plane, window) for plane in flux], rows, weights)

    spline = nodes.spline(nodes.fill(np.c_[ln_scale, shapes.coefficients]))
    node_dims = tuple(f"{name}_node" for name in LABELS)
    extinction = extinction_curve(lattice.wavelength, "F19", settings.r_v)
    return xr.Dataset(
        {
            "labels": (("model", "label"), planes.labels),
            "covered": ("wavelength", covered),
            "ln_scale": (node_dims, spline[..., 0]),
            "spline": ((*node_dims, "component"), spline[..., 1:]),
            "vectors": (("sigma", "component", "wavelength"), shapes.vectors(covered)),
            "search_coefficients": (("model", "search_component"), lines.coefficients),
            "search_vectors": (("sigma", "search_component", "wavelength"), lines.vectors(covered)),
            "extinction": ("wavelength", extinction),
            "extinction_slope": ("wavelength", extinction_slope(lattice.wavelength)),
        },
        {"sigma": planes.sigma, "wavelength": lattice.wavelength},
        {
            "models": planes.name,
            "rank": len(shapes.directions),
            "median_error": float(np.median(shapes.errors)),
            "largest_error": float(shapes.errors.max()),
        },
    )


def _lines(flux: Array, window: int) -> Array:
    """Flux / its running mean − 1. The mean is cut short at the ends."""
    size = window // 2 * 2 + 1
    inside = uniform_filter1d(np.ones(flux.shape[-1], np.float32), size, mode="constant")
    return np.asarray(flux * inside / uniform_filter1d(flux, size, mode="constant") - 1)


def _regressed(design: Array) -> tuple[Array, Array]:
    """Which models the vectors are regressed on, and how many models each stands for.

    A model's chance follows its leverage, so the unusual ones, which alone show the weak
    components, are all taken (Drineas, Mahoney & Muthukrishnan 2006).
    """
    count, size = design.shape
    wanted = max(_MODELS_PER_COMPONENT * size, _FEWEST_REGRESSED)
    if count <= wanted:
        return np.ones(count, bool), np.ones(count)
    leverage = (qr(design.astype(float), mode="economic")[0] ** 2).sum(axis=1)
    chance = np.minimum(wanted * leverage / size, 1)
    # Even steps through the running sum spread the choice over the grid better than lots do.
    steps = np.floor(np.cumsum(chance))
    return (np.diff(steps, prepend=0) > 0) | (chance == 1), 1 / chance


class _Factors:
    """Principal coefficients at one width, and the least-squares vectors for them at every width.

    Component 0 is the mean, with coefficient 1. Each width has a regression of its own, because
    convolving the vectors of a logarithm is not the same as convolving flux.
    """

    def __init__(
        self, sample: Array, weight: Array, count: int, window: int, max_rank: int, tolerance: float
    ) -> None:
        self.bin = max(window // 2, 1)
        self.mean = (weight**2 / (weight**2).sum()) @ sample
        centred = self._emphasised(sample)
        centred *= weight[:, None]
        directions = _principal_directions(centred, max_rank)
        found = centred @ directions.T
        explained = np.cumsum(found.astype(float) ** 2, axis=1)
        centred -= found @ directions
        unexplained = np.einsum("ij,ij->i", centred, centred)[:, None]
        unexplained = unexplained + explained[:, -1:] - explained
        error = np.sqrt(unexplained / sample.shape[1]) / weight[:, None]
        too_few = np.quantile(error, 0.95, axis=0) > tolerance
        self.directions = directions[: 1 + too_few.sum()]
        size = len(self.directions) + 1
        self.coefficients, self.errors = np.ones((count, size), np.float32), np.zeros(count)
        self.normal = np.zeros((size, size))
        self.moments: list[Array] = []

    def _emphasised(self, values: Array) -> Array:
        """Pixels, then their broad means made large: A_V and χ²_F feel errors of 1e-4 in those."""
        centred = values - self.mean
        sums = np.add.reduceat(centred, np.arange(0, centred.shape[1], self.bin), axis=1)
        return np.concatenate([centred, sums * np.float32(10 / self.bin**0.5)], axis=1)

    def project(self, values: Array, rows: Array) -> None:
        """Note the coefficients of these models, and the rms error that they leave."""
        centred = self._emphasised(values)
        self.coefficients[rows, 1:] = found = centred @ self.directions.T
        centred -= found @ self.directions
        self.errors[rows] = centred[:, : len(self.mean)].std(axis=1)

    def regress(self, planes: list[Array], rows: Array, weights: Array) -> None:
        """Add these models, at every width, to the normal equations."""
        weighted = (self.coefficients[rows] * weights[:, None]).T.astype(np.float32)
        self.normal += weighted.astype(float) @ self.coefficients[rows]
        self.moments = self.moments or [np.zeros((len(weighted), len(self.mean))) for _ in planes]
        for moment, plane in zip(self.moments, planes, strict=True):
            moment += weighted @ (plane - self.mean)

    def vectors(self, covered: Array) -> Array:
        """(plane, component, wavelength), with zeros where the models do not reach."""
        vectors = np.zeros((len(self.moments), len(self.normal), len(covered)), np.float32)
        inverse = np.linalg.inv(self.normal)
        for plane, moment in zip(vectors, self.moments, strict=True):
            plane[:, covered] = inverse @ moment
            plane[0, covered] += self.mean
        return vectors


def _principal_directions(centred: Array, most: int) -> Array:
    """At most ``most`` leading right singular vectors, as rows (Halko et al. 2011, Alg. 4.4)."""
    size = min(most + most // 4 + 10, *centred.shape)
    span = np.random.default_rng(0).standard_normal((len(centred), size), np.float32)
    for _ in range(2):
        span = qr(centred @ qr(centred.T @ span, mode="economic")[0], mode="economic")[0]
    reduced = (span.T @ centred).astype(float)
    power, mix = np.linalg.eigh(reduced @ reduced.T)
    real = np.flatnonzero(power > 1e-11 * power[-1] + 1e-9)[::-1][:most]
    return np.asarray((mix[:, real] / np.sqrt(power[real])).T @ reduced, np.float32)
