"""What an SSF model keeps of the model grid, and the M dwarfs' scale, which the grid gets wrong.

The table has each model's flux over that of a black body of the same Teff. Labels past the grid
take the nearest model's ratio, so that model is scaled as a black body, and nothing jumps there.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.interpolate import NdBSpline

from starloom.grid.basis import Basis
from starloom.grid.interpolation import Nodes, to_points
from starloom.schema import Array
from starloom.spectral import photometry
from starloom.spectral.extinction import LN_PER_MAG
from starloom.ssf.models import by_name

STEFAN_BOLTZMANN = 5.670374e-5
"""erg/s/cm²/K⁴"""
_SECOND_RADIATION = 1.438777e8
"""hc/k in Å K"""
_MAX_NODES = (40, 9, 9, 3)
"""Of Teff, log g, [Fe/H] and [α/Fe]; a denser grid is thinned evenly."""
_SAMPLE = 1200
"""The principal components come from at most this many nodes."""
_TOLERANCE = 0.003
"""The rms error in ln flux that 95% of those nodes meet."""
_MAX_RANK = 200
_BLOCK = 500
_ALPHA_REACH = 0.1
# The M dwarfs of Mann et al. 2015.
_V_MINUS_J = np.linspace(6.2, 2.5, 38)
"""The colours over which the relations hold, and Teff still changes: 2830 to 4100 K."""
_TEFF = (2.515, -1.054, 0.2965, -0.04150, 0.002245)
_TEFF_PER_DEX = 0.05262
"""Teff / 3500 K, as a polynomial in V − J, and its slope with [Fe/H] (their Table 2)."""
_BC_V = (0.5817, -0.4168, -0.08165, 4.084e-3)
_SOLAR_BOLOMETRIC = 4.755
"""BC_V as a polynomial in V − J (their Table 3), and the Sun's M_bol on its scale."""
_FEH = (-0.6, 0.0, 0.5)
"""The range of their stars."""
_USUAL_LOGG = {2800: 5.1, 3200: 4.95, 4100: 4.65}
_FADES = {"teff": (3900, 4200), "logg": (4.0, 3.0), "feh": (-0.6, -1.5)}
"""The scaling is whole at the first value, and gone at the second."""


def black_body(teff: Array, wavelength: Array) -> Array:
    """The share of a black body's light that falls in 1 Å.

    Parameters
    ----------
    teff : (star,) array
        In K.
    wavelength : (pixel,) array
        In Å.

    Returns
    -------
    (star, pixel) float32 array
        π B_λ / σ T⁴, in 1/Å.
    """
    x = np.multiply.outer(
        (_SECOND_RADIATION / teff).astype(np.float32), (1 / wavelength).astype(np.float32)
    )
    share = np.square(np.square(x))
    share /= np.expm1(np.minimum(x, 60, out=x), out=x)  # 60 keeps float32 in range
    share *= (15 / np.pi**4 / wavelength).astype(np.float32)
    return share


@dataclass(frozen=True)
class GridTable:
    """ln(model / black body) is the table, interpolated to the labels, times ``vectors``."""

    teff: Annotated[Array, "teff"]
    logg: Annotated[Array, "logg"]
    feh: Annotated[Array, "feh"]
    alpha: Annotated[Array, "alpha"]
    logg_limits: Annotated[Array, "teff end"]
    """The lowest and the highest log g that has a model."""
    table: Annotated[Array, "teff logg feh alpha component"]
    vectors: Annotated[Array, "component wavelength"]

    @property
    def alpha_limits(self) -> tuple[float, float]:
        """Spectra change almost linearly with [α/Fe], so it may lie a little past the models."""
        reach = _ALPHA_REACH * (len(self.alpha) > 1)
        return round(self.alpha[0] - reach, 6), round(self.alpha[-1] + reach, 6)

    def nearest(self, labels: Array) -> Array:
        """(star, 4): Teff, log g, [Fe/H] and [α/Fe], moved onto the grid where they lie past it."""
        teff, logg, feh, alpha = labels.T
        teff = teff.clip(*self.teff[[0, -1]])
        logg = logg.clip(*(np.interp(teff, self.teff, limit) for limit in self.logg_limits.T))
        return np.c_[teff, logg, feh.clip(*self.feh[[0, -1]]), alpha.clip(*self.alpha_limits)]

    def components(self, labels: Array) -> Array:
        """(star, component), at the nearest labels that the grid has."""
        return np.asarray(self._spline(to_points(self.nearest(labels))), np.float32)

    @property
    def nodes(self) -> Array:
        """(node, 4): the labels of the table's rows."""
        return nodes_of([self.teff, self.logg, self.feh, self.alpha])

    @cached_property
    def _spline(self) -> NdBSpline:
        """The grid's own kind of spline, which here goes on past the ends of [α/Fe]."""
        nodes = Nodes.of(self.nodes)
        return NdBSpline(nodes.knots, nodes.spline(self.table).astype(float), nodes.degrees)

    def plus(self, mix: Array, vectors: Array) -> "GridTable":
        """With more (component, pixel) vectors, and their (node, component) coefficients."""
        more = mix.reshape(*self.table.shape[:-1], -1)
        table = np.concatenate([self.table, more], axis=-1, dtype="f4")
        return replace(self, table=table, vectors=np.vstack([self.vectors, vectors], dtype="f4"))

    @classmethod
    def of(cls, basis: Basis, lsf_sigma: Array, pixels: slice) -> "GridTable":
        """A grid on some of its pixels. ``lsf_sigma`` is the width at each pixel of the lattice."""
        axes = list(map(_thinned, basis.axes, _MAX_NODES))
        nodes = nodes_of(axes)
        gravities = (basis.labels[basis.labels[:, 0] == teff, 1] for teff in axes[0])
        limits = np.array([(logg.min(), logg.max()) for logg in gravities])
        real = nodes[basis.covers(nodes)]
        sample = np.random.default_rng(0).permutation(real if len(real) else nodes)[:_SAMPLE]
        vectors = _principal_vectors(ln_ratio_to_black_body(basis, sample, lsf_sigma)[:, pixels])
        blocks = np.split(nodes, np.arange(_BLOCK, len(nodes), _BLOCK))
        ratios = (ln_ratio_to_black_body(basis, block, lsf_sigma) for block in blocks)
        table = np.vstack([ratio[:, pixels] @ vectors.T for ratio in ratios], dtype=np.float32)
        teff, logg, feh, alpha = axes
        table = table.reshape(*map(len, axes), -1)
        return cls(teff, logg, feh, alpha, limits, table, vectors.astype(np.float32))


def ln_ratio_to_black_body(basis: Basis, labels: Array, lsf_sigma: Array | float) -> Array:
    """(star, lattice pixel): ln(model / black body), bridged where the models have no flux."""
    teff, covered, wavelength = labels[:, 0], basis.covered, basis.lattice.wavelength
    shares = basis.flux(labels, lsf_sigma) / (STEFAN_BOLTZMANN * teff[:, None] ** 4)
    ratio = np.log(shares / black_body(teff, wavelength))
    if not covered.all():
        ratio = np.array([np.interp(wavelength, wavelength[covered], r[covered]) for r in ratio])
    return ratio


def nodes_of(axes: list[Array]) -> Array:
    """(node, axis): every combination of the axes' values."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def _thinned(axis: Array, most: int) -> Array:
    return axis[np.linspace(0, len(axis) - 1, min(len(axis), most)).round().astype(int)]


def _principal_vectors(rows: Array) -> Array:
    """The fewest orthonormal vectors that give the rows within the tolerance.

    Weak-lined models count for more, since they need the smallest absolute errors.
    """
    weight = 1 / (np.diff(rows).std(axis=1, keepdims=True) + 0.02)
    rows = rows * weight
    power, mix = (part[..., ::-1] for part in np.linalg.eigh(rows @ rows.T))
    missed = (rows**2).sum(axis=1, keepdims=True) - np.cumsum(mix**2 * power, axis=1)
    error = np.sqrt(missed.clip(0) / rows.shape[1]) / weight
    too_few = np.quantile(error, 0.95, axis=0) > _TOLERANCE
    too_few |= np.median(error, axis=0) > _TOLERANCE / 3
    return np.linalg.qr(rows.T @ mix[:, : min(1 + too_few.sum(), _MAX_RANK)])[0].T


@dataclass(frozen=True)
class DwarfScale:
    """The brightness of M dwarfs, from measured bolometric corrections (Mann et al. 2015).

    Most of an M dwarf's light is infrared, and models that lack molecular opacity put too much or
    too little of the rest in the optical. So a predicted spectrum keeps its shape, and is scaled
    until its V magnitude is the measured one. The factor is tabulated on ([Fe/H], Teff).
    """

    teff: Annotated[Array, "feh colour"]
    ln_factor: Annotated[Array, "feh colour"]

    def __call__(self, labels: Array) -> Array:
        """(star,): ln factor, for rows that begin with Teff, log g and [Fe/H]."""
        own, total = by_name(labels), np.zeros(len(labels))
        for hat, teff, ln_factor in zip(np.eye(len(_FEH)), self.teff, self.ln_factor, strict=True):
            total += np.interp(own["feh"], _FEH, hat) * np.interp(own["teff"], teff, ln_factor)
        for name, (whole, gone) in _FADES.items():
            total *= ((own[name] - gone) / (whole - gone)).clip(0, 1)
        return total

    @classmethod
    def of(cls, wavelength: Array, shares: Callable[[Array], Array] | None) -> "DwarfScale":
        """Compare a model's M dwarfs with the measured ones.

        ``shares`` takes (star, 3) labels to the share of each star's luminosity that falls in 1 Å.
        Without it, or if the wavelengths, in Å, do not cover V, nothing is scaled.
        """
        teff = 3500 * (polyval(_V_MINUS_J, _TEFF) + _TEFF_PER_DEX * np.array(_FEH)[:, None])
        if shares is None or not photometry.covers(wavelength, "V"):
            return cls(teff, np.zeros_like(teff))
        logg = np.interp(teff, list(_USUAL_LOGG), list(_USUAL_LOGG.values()))
        labels = np.c_[teff.ravel(), logg.ravel(), np.repeat(_FEH, teff.shape[1])]
        luminosity_density = shares(labels).astype(float) * photometry.SOLAR_LUMINOSITY
        predicted = photometry.absolute_magnitude(wavelength, luminosity_density, "V")
        measured = _SOLAR_BOLOMETRIC - polyval(_V_MINUS_J, _BC_V)
        return cls(teff, LN_PER_MAG * (predicted.reshape(teff.shape) - measured))
