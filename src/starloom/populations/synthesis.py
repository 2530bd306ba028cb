"""The summed light of isochrones.

Each star's luminosity is shared among the four nearest nodes of a fine, fixed mesh in ln Teff and
log g. All ages of one composition then use the same few thousand spectra.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from starloom.errors import StarloomError
from starloom.isochrones.imf import Census
from starloom.isochrones.sets import Isochrone, Isochrones
from starloom.schema import Array
from starloom.spectral import photometry
from starloom.spectral.extinction import transmission
from starloom.spectral.lattice import Lattice
from starloom.spectral.lsf import smooth
from starloom.ssf.models import ANY_STAR, Labels, by_name
from starloom.ssf.sampling import Sampling
from starloom.ssf.whole import WholeModel, empirical_share

_LN_TEFF_STEP, _LOGG_STEP = 0.006, 0.15
_LOWEST_LOGG = ANY_STAR.ranges["logg"][0]
_ROW = 100
"""A node's number is this times its place in ln Teff, plus its place in log g."""
_NODES_AT_ONCE, _AGES_AT_ONCE = 256, 200
_HEAVIEST_FIRST_STAR = 0.25
"""Solar masses; lighter stars give under 1% of a population's optical light."""
_DWARF = 5500, 4.5
"""Teff and log g of a star that has kept the abundances it was born with."""

Mixture = list[tuple[Isochrone, float]]
"""Isochrones, with weights that add up to 1."""


@dataclass(frozen=True)
class Synthesis:
    """What all the populations of one call share."""

    model: WholeModel
    census: Census
    library_scale: bool
    """The isochrones' labels are read on the scale of the library's own."""
    shared: Labels
    """Those of ``av``, ``sigma``, ``redshift`` and the elements that were given."""
    sampling: Sampling
    filters: list[str]

    def of(self, isochrones: Isochrones, grid: Labels) -> tuple[Array, Array, Array, Labels]:
        """Of populations of one solar mass, with the ``grid``'s age, mh, feh and perhaps alpha.

        Gives the (population, returned pixel) flux in erg/s/Å, the share of it that rests on real
        stars, (filter, population) absolute magnitudes at rest, and totals in solar units.
        """
        mixtures = list(map(isochrones.around, grid["age"], grid["mh"]))
        self._warn_of_missing_stars(mixtures, isochrones.name)
        flux = np.empty((len(mixtures), len(self.sampling.wavelength)))
        empirical, magnitudes = np.empty(flux.shape, "f4"), np.empty((len(self.filters), len(flux)))
        compositions = np.column_stack([grid[name] for name in ("feh", "alpha") if name in grid])
        for composition in np.unique(compositions, axis=0):
            alike = np.flatnonzero((compositions == composition).all(axis=1))
            for rows in np.split(alike, np.arange(_AGES_AT_ONCE, len(alike), _AGES_AT_ONCE)):
                total, real = self._at_rest([mixtures[row] for row in rows], composition)
                magnitudes[:, rows], flux[rows] = self._magnitudes(total), self._observed(total)
                real[:, self.model.own] *= self.model.empirical
                empirical[rows] = np.nan_to_num(self._observed(real) / flux[rows]).clip(0, 1)
        sums = np.zeros((len(mixtures), 3))
        for row, mixture in zip(sums, mixtures, strict=True):
            row += sum(share * self._totals(isochrone) for isochrone, share in mixture)
        totals = dict(zip(("surviving_mass", "remnant_mass", "luminosity"), sums.T, strict=True))
        return flux, empirical, magnitudes, totals

    def solar_magnitudes(self) -> Array:
        """(filter,): of the model's own Sun."""
        sun = np.array([[photometry.SOLAR_TEFF, photometry.SOLAR_LOGG, 0]])
        flux = photometry.SOLAR_LUMINOSITY * self.model.shares(sun).astype(float)
        return self._magnitudes(self.model.widened(flux, sun[:, 0]))[:, 0]

    def _totals(self, isochrone: Isochrone) -> Array:
        """The surviving mass, that of the remnants alone, and the luminosity.

        Stars below an isochrone's first mass count as mass, but give no light.
        """
        number = self.census.stars_at(isochrone.initial_mass)
        living = number @ isochrone.mass + self.census.mass_below(isochrone.initial_mass[0])
        remnants = self.census.remnants_above(isochrone.initial_mass[-1])
        return np.array([living + remnants, remnants, number @ 10**isochrone.log_luminosity])

    def _at_rest(self, mixtures: list[Mixture], composition: Array) -> list[Array]:
        """erg/s/Å behind the dust, and the part of it from stars whose labels real stars reach.

        Both are (population, pixel) on ``wide_wavelength``, for one [Fe/H] and perhaps [α/Fe].
        The elements are those of the dwarfs, and every star's change by as much as theirs do.
        """
        model, used = self.model, {isochrone for mixture in mixtures for isochrone, _ in mixture}
        deposits = {isochrone: _deposit(isochrone, self.census) for isochrone in used}
        nodes = np.unique(np.concatenate([own for own, _ in deposits.values()]))
        luminosities = np.zeros((len(mixtures), len(nodes)))
        for row, mixture in zip(luminosities, mixtures, strict=True):
            for isochrone, weight in mixture:
                own, luminosity = deposits[isochrone]
                row[nodes.searchsorted(own)] += weight * luminosity
        if not luminosities.any(axis=1).all():
            raise StarloomError("No living star of the isochrone lies within the IMF's masses.")
        teff, logg = np.exp(nodes // _ROW * _LN_TEFF_STEP), nodes % _ROW * _LOGG_STEP + _LOWEST_LOGG
        stars = np.c_[teff, logg, np.tile(composition, (len(nodes), 1))]
        sums = np.zeros((2 * len(mixtures), len(model.wide_wavelength)))
        offsets = model.offsets(np.r_[_DWARF, composition][None], self.shared)
        for start in range(0, len(nodes), _NODES_AT_ONCE):
            rows = slice(start, start + _NODES_AT_ONCE)
            labels = model.from_library_scale(stars[rows]) if self.library_scale else stars[rows]
            shares, weights = model.shares(labels), luminosities[:, rows]
            if offsets:
                shares *= model.enrichment.factor(labels, offsets)
            real = weights * empirical_share(model.remoteness(by_name(labels)))
            sums += np.vstack([weights, real], dtype="f4") @ model.widened(shares, labels[:, 0])
        dust = transmission(model.wide_extinction, self.shared.get("av", 0))
        return np.split(photometry.SOLAR_LUMINOSITY * sums * dust, 2)

    def _magnitudes(self, flux: Array) -> Array:
        """(filter, population): absolute, of erg/s/Å on ``wide_wavelength``."""
        wide = self.model.wide_wavelength
        found = [photometry.absolute_magnitude(wide, flux, name) for name in self.filters]
        return np.reshape(found, (len(self.filters), len(flux)))

    def _observed(self, flux: Array) -> Array:
        """(population, returned pixel), from flux at rest on ``wide_wavelength``."""
        flux = flux[:, self.model.own] / (1 + self.shared.get("redshift", 0))
        if sigma := self.shared.get("sigma"):
            flux = smooth(flux, sigma / Lattice.of(self.model.wavelength).pixel_speed)
        return self.sampling.rebinned(self.sampling.smoothed(flux))

    def _warn_of_missing_stars(self, mixtures: list[Mixture], name: str) -> None:
        used = list(dict.fromkeys(own for mixture in mixtures for own, _ in mixture))
        first = max((own.initial_mass[0] for own in used), default=0)
        if first > max(_HEAVIEST_FIRST_STAR, 1.01 * self.census.initial_mass[0]):
            warnings.warn(
                f"{name} has no stars below {first:g} solar masses, so their light is missing.",
                stacklevel=4,
            )
        if short := [own for own in used if own.ends_early]:
            more = f" So do {len(short) - 1} more." if len(short) > 1 else ""
            warnings.warn(
                f"{name} seems to be cut short: its isochrone of {short[0].age:g} Gyr and [M/H] = "
                f"{short[0].mh:g} lacks the last phases of the giants, and their light.{more}",
                stacklevel=4,
            )


def _deposit(isochrone: Isochrone, census: Census) -> tuple[Array, Array]:
    """The numbers of the nodes that an isochrone lights, and their luminosities in solar units."""
    luminosity = census.stars_at(isochrone.initial_mass) * 10**isochrone.log_luminosity
    ln_teff = (np.log(10) * isochrone.log_teff).clip(*np.log(ANY_STAR.ranges["teff"]))
    logg = isochrone.logg.clip(*ANY_STAR.ranges["logg"]).astype(float)
    row, up = np.divmod(ln_teff / _LN_TEFF_STEP, 1)
    column, right = np.divmod((logg - _LOWEST_LOGG) / _LOGG_STEP, 1)
    corners = (row * _ROW + column).astype(int) + np.array([[0], [1], [_ROW], [_ROW + 1]])
    weights = np.array([(1 - up) * (1 - right), (1 - up) * right, up * (1 - right), up * right])
    nodes, places = np.unique(corners.ravel(), return_inverse=True)
    return nodes, np.bincount(places, (weights * luminosity).ravel())
