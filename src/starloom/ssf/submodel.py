"""The paper's four models: N, gM, dM and B."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from scipy.interpolate import interpn

from starloom.errors import StarloomError
from starloom.gp import matern52, squared_distances
from starloom.grid.basis import Basis
from starloom.grid.responses import Enrichment
from starloom.schema import ELEMENTS, Array
from starloom.spectral import photometry
from starloom.spectral.photometry import SOLAR_LUMINOSITY
from starloom.ssf.grid_table import DwarfScale, black_body, ln_ratio_to_black_body, nodes_of
from starloom.ssf.models import Domain, Labels, Origin, within
from starloom.ssf.whole import Scatter, WholeModel

RED_WINDOW_KMS = 13_800
"""The width of the reddest part of a library, at which its stars are scaled to the grid."""
_NODES = (24, 11, 13)
_G_MISSING = 0.1
"""The default lattice lacks the ultraviolet tail of Gaia's G, which moves M_G by about 0.01."""
_USUAL_LOGG = {"gM": 1.0, "dM": 4.8, "B": 4.0}
"""For the physical scale of the models that take no log g."""
_BAND = 16
KernelName = Literal["rbf", "matern"]


def kernel_of(kernel: KernelName, a: Array, b: Array, gamma: float) -> Array:
    """exp(−γ d²), or the Matérn-5/2 kernel of length γ^(−1/2), between two sets of points."""
    if kernel == "matern":
        return matern52(a * gamma**0.5, b * gamma**0.5)
    return np.exp(np.maximum(-gamma * squared_distances(a, b), -60))  # subnormal numbers are slow


@dataclass(frozen=True)
class Expansion:
    """Flux, or its logarithm, is offset + [K_γ(x) · weights of that γ] · vectors."""

    kernel: KernelName
    logarithmic: bool
    centres: Annotated[Array, "star label"]
    scale: Annotated[Array, "label"]
    """Divides each label before distances are taken."""
    gamma: Annotated[Array, "component"]
    """The kernel width of each component."""
    weights: Annotated[Array, "star component"]
    vectors: Annotated[Array, "component wavelength"]
    offset: Annotated[Array, "wavelength"]

    def __call__(self, points: Array) -> Array:
        """One float32 spectrum at each (point, label) place that ``Domain.points`` gives."""
        a, b = points / self.scale, self.centres / self.scale
        components = np.empty((len(points), len(self.gamma)), np.float32)
        for gamma in np.unique(self.gamma):
            alike = self.gamma == gamma
            components[:, alike] = kernel_of(self.kernel, a, b, gamma) @ self.weights[:, alike]
        flux = components @ self.vectors
        flux += self.offset
        return np.exp(flux, out=flux) if self.logarithmic else np.maximum(flux, 0, out=flux)


@dataclass(frozen=True)
class Anchor:
    """Physical units: the grid tells what share of a star's light falls on the reddest pixels.

    There the flux depends least on Teff, and on the molecular opacity that models lack. The tables
    lie on even steps of ln Teff, log g and [Fe/H], and are for one solar luminosity.
    """

    bounds: Annotated[Array, "end axis"]
    """The tables' first and last nodes."""
    widths: Annotated[Array, "wavelength"]
    """Of each pixel in Å; 0 for all but the reddest that the grid has."""
    ln_share: Annotated[Array, "ln_teff logg feh"]
    """Of the luminosity that falls within ``widths``."""
    abs_g: Annotated[Array, "ln_teff logg feh"]

    def luminosity_density(self, flux: Array, stars: Array, luminosity: Array | float) -> Array:
        """(star,): the factor that takes each row of (star, pixel) flux to erg/s/Å.

        ``stars`` is (star, 3): Teff in K, log g and [Fe/H]. ``luminosity`` is in solar units.
        """
        share = np.exp(self._look_up(self.ln_share, stars))
        return SOLAR_LUMINOSITY * luminosity * share / (flux @ self.widths)

    def absolute_g(self, stars: Array, luminosity: Array) -> Array:
        """(star,): M_G in mag, from (star, 3) Teff, log g and [Fe/H], and solar luminosities."""
        return self._look_up(self.abs_g, stars) - 2.5 * np.log10(luminosity)

    def _look_up(self, table: Array, stars: Array) -> Array:
        points = np.c_[np.log(stars[:, 0]), stars[:, 1:]].clip(*self.bounds)
        return np.asarray(interpn(list(map(np.linspace, *self.bounds, table.shape)), table, points))

    def with_dwarfs(self, scale: DwarfScale) -> "Anchor":
        """With the M dwarfs as bright as the measured ones."""
        ln_factor = scale(_nodes(self.bounds)).reshape(_NODES)
        return replace(self, ln_share=self.ln_share + ln_factor)

    @classmethod
    def of(cls, basis: Basis, pixels: slice, teff: tuple[float, float]) -> "Anchor":
        """At solar [α/Fe]. Past the grid's Teff, the nearest model is scaled as a black body.

        ``abs_g`` is NaN on a lattice that does not cover Gaia's G.
        """
        bounds = np.array([[np.log(0.88 * teff[0]), 0, -2.5], [np.log(1.12 * teff[1]), 5, 0.5]])
        lattice, wavelength = basis.lattice, basis.lattice.wavelength
        red = np.flatnonzero(basis.covered[pixels])[-lattice.pixels_in(RED_WINDOW_KMS) :]
        widths = np.zeros(lattice.size)
        widths[pixels][red] = np.gradient(wavelength)[pixels][red]
        has_g = photometry.missing_share(wavelength, "G") <= _G_MISSING
        ln_share, abs_g = np.full((2, _NODES[0], _NODES[1] * _NODES[2]), np.nan)
        for row, plane in enumerate(_nodes(bounds).reshape(_NODES[0], -1, 3)):
            labels = _onto_models(basis, np.c_[plane, np.zeros(len(plane))])
            flux = np.exp(ln_ratio_to_black_body(basis, labels, 1.0))
            flux *= black_body(plane[:1, 0], wavelength)
            ln_share[row] = np.log(flux @ widths)
            if has_g:
                flux *= SOLAR_LUMINOSITY
                abs_g[row] = photometry.absolute_magnitude(wavelength, flux, "G", _G_MISSING)
        return cls(bounds, widths[pixels], ln_share.reshape(_NODES), abs_g.reshape(_NODES))


def _nodes(bounds: Array) -> Array:
    """(node, 3): Teff, log g and [Fe/H]."""
    ln_teff, logg, feh = map(np.linspace, *bounds, _NODES)
    return nodes_of([np.exp(ln_teff), logg, feh])


def _onto_models(basis: Basis, labels: Array) -> Array:
    """Labels of one Teff, each moved to the nearest of them at which the grid has models."""
    labels = labels.clip(*basis.limits)
    covered = labels[basis.covers(labels)]
    if not len(covered):
        return labels
    return np.asarray(covered[np.abs(labels[:, None] - covered).sum(axis=2).argmin(axis=1)])


def _no_whole_model() -> WholeModel:
    raise StarloomError("alpha cannot be applied without the whole model.")


@dataclass(frozen=True)
class SubModel:
    """One of the paper's four models. Its arrays lie on ``wavelength``, in vacuum Å."""

    domain: Domain
    origin: Origin
    far: float
    """Label steps from the nearest training star beyond which labels are not covered."""
    wavelength: Annotated[Array, "wavelength"]
    lsf_sigma: Annotated[Array, "wavelength"]
    extinction: Annotated[Array, "wavelength"]
    """A_λ / A_V"""
    flux: Expansion
    scatter: Scatter
    anchor: Anchor
    whole: Callable[[], WholeModel] = _no_whole_model
    """Loads the model whose grid gives the response to [α/Fe]."""

    @property
    def name(self) -> str:
        return f"SSF-{self.domain.name}"

    @property
    def alpha_limits(self) -> tuple[float, float]:
        return self.whole().alpha_limits

    def remoteness(self, stars: Labels) -> Array:
        """(star,): as ``WholeModel.remoteness``; NaN where the labels are out of range."""
        stars = self._with_abs_g(stars)
        squared = squared_distances(self.domain.points(stars), self.flux.centres).min(axis=1)
        return np.where(within(self.domain.ranges, stars), np.sqrt(squared) / self.far, np.nan)

    def spectra(self, stars: Labels) -> Array:
        """(star, pixel): as ``WholeModel.spectra``."""
        flux = self.flux(self.domain.points(self._with_abs_g(stars)))
        labels = self._atmospheres(stars)
        if "luminosity" in stars:
            flux = flux * self.anchor.luminosity_density(flux, labels, stars["luminosity"])[:, None]
        if "alpha" in stars:
            labels = np.c_[labels, stars["alpha"]]
            nearest = self.whole().wavelength.searchsorted(self.wavelength)
            flux *= self.whole().alpha_response(labels).take(nearest, axis=1, mode="clip")
        if stars.keys() & ELEMENTS.keys():
            offsets = self.whole().offsets(labels, stars)
            flux *= Enrichment(self.wavelength, self.lsf_sigma).factor(labels, offsets)
        return flux if "luminosity" in stars else flux / flux.mean(axis=1, keepdims=True)

    def sigma(self, stars: Labels) -> Array:
        """(star, pixel): 1 σ as a share of the flux."""
        points = self.domain.points(self._with_abs_g(stars))
        return self.scatter.at(squared_distances(points, self.flux.centres))

    def _atmospheres(self, stars: Labels) -> Array:
        """(star, 3): Teff, log g and [Fe/H], with what is usual for a label that is not taken."""
        logg = stars.get("logg", _USUAL_LOGG.get(self.domain.name, np.nan))
        return np.stack(np.broadcast_arrays(stars["teff"], logg, stars.get("feh", 0.0)), axis=1)

    def _with_abs_g(self, stars: Labels) -> Labels:
        """For SSF-B, a luminosity may stand in for M_G."""
        if "abs_g" in stars or "abs_g" not in self.domain.labels:
            return stars
        labels = self._atmospheres(stars)
        labels[:, 0] = labels[:, 0].clip(*self.domain.ranges["teff"])
        return {**stars, "abs_g": self.anchor.absolute_g(labels, stars["luminosity"])}


def banded(values: Array) -> Array:
    """Means of runs of pixels: the held-out spectra are kept only for photometry."""
    starts = np.arange(0, values.shape[-1], _BAND)
    sizes = np.diff(starts, append=values.shape[-1]).astype(values.dtype)
    return np.add.reduceat(values, starts, axis=-1) / sizes
