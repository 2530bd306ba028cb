"""The model of any star: the model grid, times a correction learnt from real stars.

Its store holds all that a prediction needs, so it works without the project that made it.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated

import numpy as np

from starloom.errors import StarloomError
from starloom.gp import matern52_at, squared_distances
from starloom.grid.responses import Enrichment
from starloom.schema import ELEMENTS, LABELS, Array
from starloom.spectral import photometry
from starloom.spectral.abundances import usual_abundances, usual_alpha
from starloom.ssf.grid_table import DwarfScale, GridTable, black_body
from starloom.ssf.models import ANY_STAR, Labels, Origin, by_name

_JOINED_PIXELS = 25
"""A black-body tail has the spectrum's mean flux over this many of its end pixels."""
_NEIGHBOURS = 15
_OFFSET_REACH = 2.0
"""Label steps; the offsets of stars within about this distance are averaged."""


def empirical_share(remoteness: Array) -> Array:
    """How far a prediction rests on real stars: 1 at a star's labels, and ½ at ``far`` steps."""
    return 1 / (1 + remoteness**4)


@dataclass(frozen=True)
class Scatter:
    """A prediction's uncertainty: how far held-out stars of similar labels fell from theirs.

    scores · vectors is, to low rank, √|residual| of each star; the root tames outliers.
    """

    scores: Annotated[Array, "star component"]
    vectors: Annotated[Array, "component wavelength"]

    def at(self, squared: Array) -> Array:
        """(point, pixel): 1 σ as a share of the flux, from (point, star) squared label steps.

        It is that of the nearest stars, and grows with the distance from the very nearest.
        """
        nearest = min(_NEIGHBOURS, squared.shape[1] - 2)
        reach = np.partition(squared, nearest, axis=1)[:, nearest, None] + 1e-6
        weights = 1 / (1 + squared / reach)
        weights *= weights * weights
        weights /= weights.sum(axis=1, keepdims=True)
        scores = (weights @ self.scores) * (1 + squared.min(axis=1, keepdims=True)) ** 0.25
        return np.square(scores.astype(np.float32) @ self.vectors)


@dataclass(frozen=True)
class WholeModel:
    """flux = black body × exp(grid table + kernel to the centres · weights · vectors)."""

    origin: Origin
    far: float
    """Label steps from the nearest training star beyond which labels are not covered."""
    halo_alpha: float
    length: float
    """Of the Matérn-5/2 kernel, in label steps."""
    wavelength: Annotated[Array, "wavelength"]
    lsf_sigma: Annotated[Array, "wavelength"]
    empirical: Annotated[Array, "wavelength"]
    """1 where the library has data, 0 where it has none, and a ramp between."""
    wide_wavelength: Annotated[Array, "wide_wavelength"]
    """``wavelength``, with the tails that magnitudes add at both ends."""
    wide_extinction: Annotated[Array, "wide_wavelength"]
    grid: GridTable
    centres: Annotated[Array, "star label"]
    weights: Annotated[Array, "star component"]
    vectors: Annotated[Array, "component wavelength"]
    dwarfs: DwarfScale
    scatter: Scatter
    """Of real stars about their held-out predictions."""
    misfit: Scatter
    """Of real stars about the grid alone."""
    label_offsets: Annotated[Array, "star label"] = field(default_factory=lambda: np.zeros((0, 3)))
    """How far each star's ln Teff, log g and [Fe/H] were moved from its library's scale to the
    catalogue's; NaN if they were not. Stores before format 3 have no rows."""

    name = "SSF"
    domain = ANY_STAR

    @cached_property
    def own(self) -> slice:
        """The place of ``wavelength`` in ``wide_wavelength``."""
        start = int(self.wide_wavelength.searchsorted(self.wavelength[0]))
        return slice(start, start + len(self.wavelength))

    @property
    def extinction(self) -> Array:
        """(pixel,): A_λ / A_V."""
        return self.wide_extinction[self.own]

    @cached_property
    def _all_vectors(self) -> Array:
        return np.vstack([self.grid.vectors, self.vectors])

    @cached_property
    def enrichment(self) -> Enrichment:
        return Enrichment(self.wavelength, self.lsf_sigma)

    def offsets(self, labels: Array, given: Labels) -> dict[str, Array]:
        """How far any ``given`` abundances lie from the usual ones at (star, 3 or 4) labels."""
        usual = zip(ELEMENTS, usual_abundances(self._with_alpha(labels)).T, strict=True)
        return {name: given[name] - own for name, own in usual if name in given}

    @property
    def alpha_limits(self) -> tuple[float, float]:
        """The [α/Fe] that it can give. A grid with only one is an error."""
        if len(self.grid.alpha) < 2:
            raise StarloomError(
                f"alpha cannot be applied: the grid {self.origin.grid} has only one [alpha/Fe]."
            )
        return self.grid.alpha_limits

    def _squared_steps(self, stars: Labels) -> Array:
        """(star, training star): squared distances in label steps."""
        return squared_distances(ANY_STAR.points(stars), self.centres)

    def remoteness(self, stars: Labels) -> Array:
        """(star,): the distance to the nearest training star, in units of ``far``."""
        return np.sqrt(self._squared_steps(stars).min(axis=1)) / self.far

    def from_library_scale(self, labels: Array) -> Array:
        """(star, 3 or 4) labels on the scale of the library's own, as the model's labels."""
        moved = np.flatnonzero(np.isfinite(self.label_offsets).all(axis=1))
        if not len(moved):
            return labels
        weights = (1 + self._squared_steps(by_name(labels))[:, moved] / _OFFSET_REACH**2) ** -4
        offsets = weights @ self.label_offsets[moved] / weights.sum(axis=1, keepdims=True)
        teff = labels[:, 0] * np.exp(offsets[:, 0])
        return np.c_[teff, labels[:, 1:3] + offsets[:, 1:], labels[:, 3:]]

    def shares(self, labels: Array) -> Array:
        """(star, pixel) float32: the share of each star's luminosity that falls in 1 Å.

        ``labels`` has a row for each star: Teff, log g, [Fe/H] and perhaps [α/Fe]. Without the
        last, it is that of the library's stars.
        """
        learnt = matern52_at(self._squared_steps(by_name(labels)) / self.length**2) @ self.weights
        components = np.hstack([self.grid.components(self._with_alpha(labels)), learnt], dtype="f4")
        flux = components @ self._all_vectors
        flux += self.dwarfs(labels).astype(np.float32)[:, None]
        np.exp(flux, out=flux)
        flux *= black_body(labels[:, 0], self.wavelength)
        return flux

    def alpha_response(self, labels: Array) -> Array:
        """(star, pixel): the flux at (star, 4) labels, over that at the library's [α/Fe]."""
        own, usual = map(self.grid.components, (labels, self._with_alpha(labels[:, :3])))
        return np.exp((own - usual) @ self.grid.vectors)

    def _with_alpha(self, labels: Array) -> Array:
        if labels.shape[1] == 4:
            return labels
        usual = usual_alpha(labels[:, 2], self.halo_alpha)
        return np.c_[labels, usual.clip(*self.grid.alpha[[0, -1]])]

    def spectra(self, stars: Labels) -> Array:
        """(star, pixel): the flux of stars in range, before reddening.

        It is in erg/s/Å if the stars have a luminosity, and else it has a mean of 1.
        """
        labels = np.column_stack([stars[name] for name in LABELS if name in stars])
        flux = self.shares(labels)
        if offsets := self.offsets(labels, stars):
            flux *= self.enrichment.factor(labels, offsets)
        if "luminosity" in stars:
            return flux * (photometry.SOLAR_LUMINOSITY * stars["luminosity"][:, None])
        return flux / flux.mean(axis=1, keepdims=True)

    def sigma(self, stars: Labels) -> Array:
        """(star, pixel): 1 σ as a share of the flux, which is at most 1.

        The grid's own misfit is added wherever, and as far as, no real star corrects it.
        """
        squared, near = self._squared_steps(stars), empirical_share(self.remoteness(stars))
        variance = np.square(self.misfit.at(squared))
        variance *= 1 - np.multiply.outer(near.astype(np.float32), self.empirical)
        variance += np.square(self.scatter.at(squared))
        return np.sqrt(variance.clip(max=1))

    def widened(self, flux: Array, teff: Array) -> Array:
        """(star, pixel) flux on ``wide_wavelength``: each end goes on as a black body."""
        own, wide = self.own, self.wide_wavelength
        tails = []
        for tail, end in (
            (wide[: own.start], slice(_JOINED_PIXELS)),
            (wide[own.stop :], slice(-_JOINED_PIXELS, None)),
        ):
            level = flux[:, end].mean(axis=1) / black_body(teff, self.wavelength[end]).mean(axis=1)
            tails.append(level[:, None] * black_body(teff, tail))
        return np.hstack([tails[0], flux, tails[1]])

    def share_in_library(self, name: str) -> float:
        """The share of a filter that the library's wavelengths cover."""
        flux = np.repeat([[1], [1e-12]], len(self.wide_wavelength), axis=1)
        flux[1, self.own] += self.empirical
        whole, part = photometry.magnitude(self.wide_wavelength, flux, name)
        return round(10 ** (0.4 * (whole - part)), 6)
