"""A correction as the fitter takes it: what real stars have shown of the models' errors."""

from bisect import bisect
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import groupby
from math import exp
from pathlib import Path
from typing import NamedTuple

import numpy as np

from starloom.errors import StarloomError
from starloom.fitting.kernels.neighbours import squared_distances
from starloom.fitting.parameters import MAPPED
from starloom.fitting.tuning import NEIGHBOURS
from starloom.gp import matern52, matern52_at
from starloom.grid.basis import Basis
from starloom.params.correction import CorrectionSettings
from starloom.schema import Array
from starloom.store.verified import read_arrays

THETA = 5040.0
"""K; THETA / Teff is the temperature in which spectra change most evenly."""
_THETA = np.arange(0.15, 1.8, 0.15)
"""The 5040 / Teff at which the model variance is tabulated."""
_KNOT_KMS = 4400
"""Between the pixels at which the continuum is corrected."""
_FEWEST_NEIGHBOURS = 10


def features(labels: Array) -> Array:
    """5040 / Teff, log g and [Fe/H]: the coordinates in which a correction is smooth."""
    found = np.array(labels[..., MAPPED], float)
    found[..., 0] = THETA / found[..., 0]
    return found


class Neighbours(NamedTuple):
    misses: Array
    """(star, 3): their errors in ln Teff, log g and [Fe/H], when each was held out."""
    remoteness: float
    """The distance to the fifth-nearest, in the label map's scales."""


@dataclass(frozen=True)
class Residuals:
    """ln(data / corrected model) of the stars that taught one range, each left out in its turn.

    They are taken at the labels that the whole spectrum gives. So they show how much a part of a
    spectrum can disagree with the whole.
    """

    features: Array
    """(star, 3)"""
    steps: Array
    """(star, pixel) int8: on the lattice, in the star's frame; 0 outside the range."""
    unit: Array
    """(star,): the size of one step."""

    @cached_property
    def span(self) -> Array:
        """The first pixel of the range, and the one after its last."""
        known = np.flatnonzero(self.steps[:: len(self.steps) // 100 + 1].any(axis=0))
        return np.array([known.min(initial=self.steps.shape[1]), known.max(initial=-1) + 1])


@dataclass(frozen=True)
class Correction:
    spline: Array
    """The coefficients of ``vectors``, as a spline on the grid's nodes."""
    vectors: Array
    """(component, pixel): added to ln flux."""
    sigma: Array
    """(pixel,): the line width of ``vectors``."""
    calibrated: Array
    """(pixel,): where the training stars have data."""
    halo_alpha: float
    variance_theta: Array
    variance: Array
    """Of flux / continuum about the corrected model, at each 5040 / Teff; infinite where masked."""
    map_scales: Array
    map_centres: Array
    """The features that training stars were fitted at, by corrections that never saw them."""
    map_weights: Array
    map_residuals: Array
    """(centre, 3): what the map leaves of their errors in ln Teff, log g and [Fe/H]."""
    continuum_pixels: Array
    continuum_centres: Array
    continuum_weights: Array
    """(centre, knot): a process for ln(true continuum / model's), at ``continuum_pixels``."""
    residuals: tuple[Residuals, ...] = ()
    library: str = ""
    """The public library whose labels set the scale; empty for a user's own stars."""

    @cached_property
    def masked(self) -> Array:
        """The pixels that dust or air absorb in. They do not move with the star."""
        return np.isinf(self.variance[0])

    def bands(self) -> list[tuple[slice, tuple[int, int]]]:
        """Each run of components that share a range of pixels, and that range."""
        spans = [np.flatnonzero(vector) for vector in self.vectors]
        ends = [(int(span[0]), int(span[-1]) + 1) if len(span) else None for span in spans]
        runs = [(span, list(run)) for span, run in groupby(range(len(ends)), ends.__getitem__)]
        return [(slice(run[0], run[-1] + 1), span) for span, run in runs if span]

    def variance_at(self, ln_teff: float) -> Array:
        """(pixel,): finite everywhere."""
        thetas, theta = self.variance_theta.tolist(), THETA / exp(ln_teff)
        low = min(max(bisect(thetas, theta) - 1, 0), len(thetas) - 2)
        fraction = min(max((theta - thetas[low]) / (thetas[low + 1] - thetas[low]), 0), 1)
        variance, rise = self._finite_variance
        return variance[low] + fraction * rise[low]

    def offsets(self, labels: Array) -> Array:
        """(star, 3): what to add to fitted ln Teff, log g and [Fe/H], for labels (star, 4)."""
        points, centres = features(labels) / self.map_scales, self.map_centres / self.map_scales
        return np.asarray(matern52(points, centres) @ self.map_weights)

    def neighbours(self, labels: Array) -> Neighbours:
        """The calibrators nearest to a star with these fitted labels."""
        near, distances = self.nearest(features(labels), self._tried_centres)
        if len(near) < _FEWEST_NEIGHBOURS:
            return Neighbours(self.map_residuals[:0], np.inf)
        return Neighbours(self.map_residuals[near], sorted(distances.tolist())[4] ** 0.5)

    def continuum_at(self, labels: Array, pixels: Array) -> Array:
        """The smooth factor that gives the model the continuum of real stars, at these pixels."""
        near = matern52_at(
            squared_distances(features(labels), self.continuum_centres, self.map_scales)
        )
        knots = near.astype(np.float32) @ self._continuum_weights
        return np.exp(np.interp(pixels, self.continuum_pixels, knots), dtype=np.float32)

    def nearest(self, point: Array, others: Array) -> tuple[Array, Array]:
        """Which of the ``others`` stand for a star with these ``features``; and their squared
        distances, in the map's scales. Those with infinite features are out of reach."""
        distances = squared_distances(point, others, self.map_scales)
        count = min(NEIGHBOURS, max(len(others) // 4, _FEWEST_NEIGHBOURS), len(others))
        near = distances.argpartition(count - 1)[:count]
        near = near[np.isfinite(distances[near])]
        return near, distances[near]

    @cached_property
    def _tried_centres(self) -> Array:
        return np.where(np.isnan(self.map_residuals), np.inf, self.map_centres)

    @cached_property
    def _continuum_weights(self) -> Array:
        return self.continuum_weights.astype(np.float32)

    @cached_property
    def _finite_variance(self) -> tuple[Array, Array]:
        """And its rise from each 5040 / Teff to the next."""
        variance = np.where(self.masked, np.float32(1), self.variance)
        return variance, np.diff(variance, axis=0)


def blank(basis: Basis, settings: CorrectionSettings, model_error: float = 0.1) -> Correction:
    """The correction that changes nothing, and gives all pixels one ``model_error``.

    The default is so large that pixels which no calibrator covers count for little.
    """
    lattice = basis.lattice
    knots = np.arange(0, lattice.size, lattice.pixels_in(_KNOT_KMS))
    masked = lattice.within(*settings.interstellar, *settings.telluric)
    variance = np.where(masked, np.inf, model_error**2).astype(np.float32)
    return Correction(
        spline=np.zeros((*basis.nodes.shape, 0), np.float32),
        vectors=np.zeros((0, lattice.size), np.float32),
        sigma=np.full(lattice.size, basis.sigma[-1], np.float32),
        calibrated=np.zeros(lattice.size, bool),
        halo_alpha=settings.halo_alpha,
        variance_theta=_THETA,
        variance=np.tile(variance, (len(_THETA), 1)),
        map_scales=np.array(settings.map_scales),
        map_centres=np.zeros((1, 3)),
        map_weights=np.zeros((1, 3)),
        map_residuals=np.full((1, 3), np.nan),
        continuum_pixels=knots,
        continuum_centres=np.zeros((0, 3)),
        continuum_weights=np.zeros((0, len(knots))),
    )


STORED = tuple(field.name for field in fields(Correction))[:-2]
"""The fields that a store has for each fold."""


@dataclass(frozen=True)
class Corrections:
    """One correction for each fold, and last the one that saw every star."""

    key: str
    folds: tuple[Correction, ...]
    fold_of: dict[str, int]
    name: str = ""
    """Of the libraries of calibrators."""

    @classmethod
    def open(cls, path: Path) -> "Corrections":
        arrays, attrs = read_arrays(path, "correction")
        if "not_run" in attrs:
            raise StarloomError(f"{path} holds no correction, because {attrs['not_run']}")
        if attrs["format_version"] == 1 and "taught" in arrays:
            arrays = _from_format_1(arrays)
        folds = [
            Correction(*values, _residuals(arrays, fold), attrs.get("library", ""))  # type: ignore[call-arg]
            for fold, values in enumerate(zip(*(arrays[name] for name in STORED), strict=True))
        ]
        fold_of = zip(arrays["star_id"].tolist(), arrays["star_fold"].tolist(), strict=True)
        return cls(
            attrs["store_sha256"],
            tuple(folds),
            dict(fold_of),
            attrs.get("calibrators", "unrecorded"),
        )

    def choose(self, star: str) -> int:
        """The fold whose correction never saw this star, named as ``Spectrum.star`` names it."""
        return self.fold_of.get(star, len(self.folds) - 1)


def _residuals(arrays: dict[str, Array], fold: int) -> tuple[Residuals, ...]:
    """Those of each range, with the fold's own stars moved out of reach."""
    place = np.where(arrays["residual_fold"][:, None] == fold, np.inf, arrays["residual_features"])
    starts = np.unique(arrays["residual_range"], return_index=True)[1].tolist()
    return tuple(
        Residuals(
            place[start:stop],
            arrays["residual_steps"][start:stop],
            arrays["residual_unit"][start:stop],
        )
        for start, stop in zip(starts, [*starts[1:], None], strict=False)
    )


def _from_format_1(arrays: dict[str, Array]) -> dict[str, Array]:
    """Format 1 had no correction of the continuum, and kept no residual spectra."""
    folds, none = len(arrays["taught"]), np.zeros(0)
    return arrays | {
        "calibrated": arrays["taught"],
        "map_residuals": arrays["map_residuals"][..., MAPPED],
        "continuum_pixels": np.zeros((folds, 1)),
        "continuum_centres": np.zeros((folds, 1, 3)),
        "continuum_weights": np.zeros((folds, 1, 1)),
        "residual_features": np.zeros((0, 3)),
        "residual_fold": none,
        "residual_range": none,
    }
