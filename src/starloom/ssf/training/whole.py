"""Learning the whole model: how real stars differ from the grid, as a function of their labels.

Libraries are learnt one after another, since each has its own wavelengths and resolution. Where
they overlap, the result is one Gaussian process through all their stars. So a few stars of a
survey hardly move what a thousand calibrators have taught, and many do.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from starloom.fitting.correction import Correction
from starloom.gp import condition, matern52, squared_distances
from starloom.grid.basis import Basis
from starloom.grid.interpolation import to_points
from starloom.params.ssf import Ssf
from starloom.schema import Array
from starloom.spectral.continuum import running_mean
from starloom.spectral.extinction import extinction_curve
from starloom.spectral.lsf import shortfall, smooth
from starloom.ssf.grid_table import DwarfScale, GridTable
from starloom.ssf.models import Origin
from starloom.ssf.submodel import RED_WINDOW_KMS
from starloom.ssf.training import regression
from starloom.ssf.training.privacy import Veil
from starloom.ssf.training.stars import TrainingStars, ln_flux, normalised
from starloom.ssf.whole import Scatter, WholeModel, empirical_share

_RAMP_KMS = 4000
"""The correction's lines fade over this width, at an end of the library's wavelengths."""
_EDGE_KMS = 4000
"""The correction's level over this width goes on past the red end. In MILES a wider part would
hold the TiO band at 7050 Å, and make M stars too bright beyond."""
_TOLERANCE = 5e-4
"""The rms error in ln flux of the stored correction."""
_TAILS = (0.82, 1.1)
"""The black-body tails end at these multiples of the first and the last wavelength."""
_TAIL_PIXELS = 40
_BALMER_JUMP = (3640, 4000)
"""Å; no tail reaches into it from the red."""
_CARDELLI_RANGE = (1000.1, 33_333)
_SHARPER = 1.25
"""The model has the first library's resolution, unless another's is this many times as high."""
_LENGTHS, _RIDGES = (3, 5, 8), (0.01, 0.03, 0.1, 0.3)
_LATER_RIDGES = (*_RIDGES, 1, 3, 10, 30)
"""For ``regression.regress``. A later library may have little to add to the grid."""


@dataclass(frozen=True)
class Learnt:
    """The whole model after some libraries, and what the next one needs to know of them."""

    model: WholeModel
    pixels: slice
    """Of the lattice: those that the model has."""
    known: Array
    """(pixel,): 1 where any library has data, 0 where none has, and a ramp between."""
    noise: Array
    """(star,): the variance that the process gave each of the model's ``centres``."""
    typical: float = 0
    """The median rms in ln flux of the first library's left-out stars."""

    @classmethod
    def of_grid(
        cls, libraries: list[TrainingStars], basis: Basis, settings: Ssf, origin: Origin
    ) -> "Learnt":
        """The grid alone. Past a library's ends, the line width stays as it is there, in km/s."""
        lattice, covered = basis.lattice.wavelength, np.flatnonzero(basis.covered)
        pixels = slice(
            min(int(covered[0]), *(own.pixels.start for own in libraries)),
            max(int(covered[-1]) + 1, *(own.pixels.stop for own in libraries)),
        )
        sigma = np.interp(lattice, libraries[0].wavelength, libraries[0].lsf_sigma)
        for own in libraries[1:]:
            if np.median(sigma[own.pixels] / own.lsf_sigma) > _SHARPER:
                sigma = np.minimum(sigma, np.interp(lattice, own.wavelength, own.lsf_sigma))
        sigma, wavelength = sigma.clip(*basis.sigma[[0, -1]]), lattice[pixels]
        wide, nowhere = _with_tails(wavelength), np.zeros(len(wavelength), np.float32)
        none = Scatter(np.zeros((0, 0), "f4"), np.zeros((0, len(nowhere)), "f4"))
        model = WholeModel(
            origin=origin,
            far=settings.far,
            halo_alpha=settings.whole.halo_alpha,
            length=1,
            wavelength=wavelength,
            lsf_sigma=sigma[pixels],
            empirical=nowhere,
            wide_wavelength=wide,
            wide_extinction=extinction_curve(wide.clip(*_CARDELLI_RANGE), "CCM89", settings.r_v),
            grid=GridTable.of(basis, sigma, pixels),
            centres=np.zeros((0, 3)),
            weights=none.scores,
            vectors=none.vectors,
            dwarfs=DwarfScale.of(wavelength, None),
            scatter=none,
            misfit=none,
        )
        return cls(model, pixels, nowhere, np.zeros(0))

    def place_of(self, stars: TrainingStars) -> slice:
        """A library's part of the model's pixels."""
        start = stars.pixels.start - self.pixels.start
        return slice(start, start + len(stars.wavelength))

    def flux(self, stars: TrainingStars, prefix: str = "") -> Array:
        """(star, library pixel), at a library's resolution and its labels of this prefix."""
        model, place = self.model, self.place_of(stars)
        labels = stars.labels(model.halo_alpha, prefix)
        flux = model.shares(labels)[:, place]
        return normalised(smooth(flux, shortfall(model.lsf_sigma[place], stars.lsf_sigma)))

    def remoteness(self, points: Array) -> Array:
        """(star,): from each star so far to the nearest of these points, in units of ``far``."""
        return np.sqrt(squared_distances(self.model.centres, points).min(axis=1)) / self.model.far

    def posterior(self, points: Array, held: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The process's covariance at points, given the stars so far that are ``held``.

        That is Eq. 2.24 of Rasmussen & Williams 2006. With it comes a function from the points'
        weights under that covariance to those of all the stars, the points last, under the prior.
        """
        centres, points = self.model.centres[held] / self.model.length, points / self.model.length
        across, through = matern52(centres, points), np.zeros((len(held), len(points)))
        prior = matern52(centres, centres) + np.diag(self.noise[held])
        through[held] = np.linalg.solve(prior, across)
        covariance = matern52(points, points) - across.T @ through[held]
        return covariance, lambda weights: np.r_[-through @ weights, weights]

    def mended(self, lines: Correction, basis: Basis) -> "Learnt":
        """With the fit's correction of the grid's lines, where no library has data."""
        vectors = lines.vectors[:, self.pixels]
        vectors = smooth(vectors, shortfall(lines.sigma[self.pixels], self.model.lsf_sigma))
        vectors *= 1 - self.known
        used = np.flatnonzero(vectors.any(axis=1))
        if not len(used):
            return self
        mix = basis.nodes.evaluate(lines.spline[..., used], to_points(self.model.grid.nodes))
        grid = self.model.grid.plus(mix, vectors[used])
        return replace(self, model=replace(self.model, grid=grid))


class Lesson:
    """One library, beside the model learnt ``before`` it. Private stars need a ``veil``."""

    def __init__(
        self, before: Learnt, stars: TrainingStars, veil: Veil | None, settings: Ssf
    ) -> None:
        self.before, self.settings, self.place = before, settings, before.place_of(stars)
        self.expected, self.judged = before.flux(stars), before.flux(stars, "judged_")
        """(star, library pixel): that model, at the labels for training and for judging."""
        flux = smooth(stars.flux, shortfall(stars.lsf_sigma, before.model.lsf_sigma[self.place]))
        if len(before.noise):  # a continuum that came from the grid must not undo a real one
            rows = stars.table["model_continuum"].to_numpy(bool)
            window = stars.lattice.pixels_in(settings.selection.continuum_window_kms)
            wanted = running_mean(self.expected[rows], stars.good[rows], window)
            own = running_mean(flux[rows], stars.good[rows], window)
            flux[rows] *= np.divide(wanted, own, out=np.ones_like(own), where=own > 0)
        stars = replace(stars, flux=flux)
        self.stars = veil.over(stars, self.expected) if veil else stars

        enough = np.zeros(len(before.known))
        enough[self.place] = stars.good.mean(axis=0) >= settings.selection.min_coverage / 2
        nearby = running_mean(enough, np.ones(len(enough)), 2 * stars.lattice.pixels_in(_RAMP_KMS))
        self.has_data = (enough * (2 * nearby - 1).clip(0, 1)).astype(np.float32)
        """(pixel,): 1 where most stars have data, falling to 0 within each end and each gap."""

    def cross_validate(self) -> regression.HeldOut:
        """What a model that never saw a star predicts for it, at its labels for judging."""
        folds = self.settings.folds
        factor, sigma = regression.cross_validate(self.stars, folds, self._fit, self.place)
        return regression.HeldOut(normalised(self.judged * factor), sigma)

    def learn(self) -> Learnt:
        """The model with all the stars of this library too."""
        stars, before, model = self.stars, self.before, self.before.model
        process, scatter = self._fit(np.arange(len(stars)))
        probes = np.r_[stars.points[:1000], model.centres[:1000]]
        correction = process.compressed(probes, _TOLERANCE)
        window, edge = map(self.stars.lattice.pixels_in, (RED_WINDOW_KMS, _EDGE_KMS))
        ends = correction.vectors[:, :window].mean(1), correction.vectors[:, -edge:].mean(1)
        vectors = self._continued(correction.vectors, *ends, 1 - before.known)
        if len(model.centres):
            nearest = squared_distances(process.centres, model.centres).argmin(axis=1)
            misfit = replace(model.misfit, scores=model.misfit.scores[nearest])
        else:
            misfit = self._scatter(stars, self.judged)
        # A wavelength that only this library has is real for only the stars near its own.
        near = np.r_[empirical_share(before.remoteness(stars.points)), np.ones(len(stars))]
        model = replace(
            model,
            length=process.length,
            empirical=np.maximum(model.empirical, float(near.mean()) * self.has_data),
            centres=process.centres,
            weights=np.c_[np.pad(model.weights, ((0, len(stars)), (0, 0))), correction.weights],
            vectors=np.vstack([model.vectors, vectors]),
            scatter=scatter,
            misfit=misfit,
            label_offsets=np.r_[model.label_offsets, self.stars.label_offsets],
        )
        known, noise = np.maximum(before.known, self.has_data), np.r_[before.noise, process.noise]
        return Learnt(model, before.pixels, known, noise, process.typical)

    def _fit(self, rows: Array) -> tuple[regression.Process, Scatter]:
        """From these stars: the factor on ``expected``, and the whole model's scatter."""
        stars, known = self.stars[rows], self.before.known[self.place]
        flux = normalised(stars.teaching / self.expected[rows])
        ratio = ln_flux(regression.filled_flux(stars.points, flux, stars.good))
        # The scale is the model's on the reddest pixels, where the grid is trusted most.
        red = np.flatnonzero(known == known.max())[-stars.lattice.pixels_in(RED_WINDOW_KMS) :]
        ratio -= ratio[:, red].mean(axis=1, keepdims=True)
        if len(self.before.noise):
            process = self._after_others(stars.points, ratio, known)
        else:
            process = regression.regress(stars.points, ratio, _LENGTHS, _RIDGES)
        left_out = regression.at_judged_labels(stars, process, np.exp(process.left_out))
        own, others = self._scatter(stars, self.judged[rows] * left_out), self.before.model.scatter
        scores, vectors = block_diag(others.scores, own.scores), np.r_[others.vectors, own.vectors]
        return process, Scatter(scores, vectors)

    def _after_others(self, points: Array, ratio: Array, known: Array) -> regression.Process:
        """The process through what earlier libraries left, with weights for their stars too.

        Their stars hold it at 0 where they have data. Elsewhere, those that are far from all of
        this library's do so, for its M dwarfs must not change the giants.
        """
        before, new = self.before, known < 1
        length, ridge = before.model.length, float(np.median(before.noise))
        kernel, spread = before.posterior(points, np.ones(len(before.noise), bool))
        sample = regression.sample_of(ratio[:, known == known.max()])
        noise = ridge * regression.relative_noise(kernel, sample, ridge, before.typical)
        own, residuals = condition(kernel, noise, ratio * known)
        weights = spread(own)
        if new.any():
            alone = regression.regress(points, ratio[:, new], [length], _LATER_RIDGES)
            kernel, spread = before.posterior(points, before.remoteness(points) > 1)
            own, left = condition(kernel, alone.noise, ratio[:, new] * (1 - known[new]))
            weights[:, new] += spread(own)
            residuals[:, new] += left
        centres, left_out = np.r_[before.model.centres, points], ratio - residuals
        return regression.Process(centres, length, noise, weights, left_out, before.typical)

    def _continued(
        self, vectors: Array, blue: Array, red: Array, share: Array | float = 1
    ) -> Array:
        """(component, library pixel) vectors on all pixels, with a level past each end.

        Across a gap in the library, the level is a straight line between its sides. Each pixel
        takes its ``share`` of the level.
        """
        window, has_data = self.stars.lattice.pixels_in(RED_WINDOW_KMS), self.has_data
        index, known = np.arange(len(has_data)), np.flatnonzero(has_data == 1)
        found = np.zeros((len(vectors), len(index)))
        found[:, self.place] = vectors
        if not len(known):
            known = np.flatnonzero(has_data)
        levels = running_mean(found, has_data, window)[:, known]
        for row, *level in zip(found, levels, blue, red, strict=True):
            row[:] = has_data * row + (1 - has_data) * share * np.interp(index, known, *level)
        return found.astype(np.float32)

    def _scatter(self, stars: TrainingStars, predicted: Array) -> Scatter:
        """Past the library's ends, stars are taken to scatter as they do on average within them."""
        scatter = regression.learn_scatter(stars, predicted)
        mean = scatter.vectors.mean(axis=1)
        return replace(scatter, vectors=self._continued(scatter.vectors, mean, mean))


def _with_tails(wavelength: Array) -> Array:
    first, last = wavelength[[0, -1]]
    start = _TAILS[0] * first
    if first > _BALMER_JUMP[0]:
        start = max(start, _BALMER_JUMP[1])
    blue = np.geomspace(start, first, _TAIL_PIXELS + 1)[:-1] if start < first else np.empty(0)
    return np.r_[blue, wavelength, np.geomspace(last, _TAILS[1] * last, _TAIL_PIXELS + 1)[1:]]
