"""Ages, masses, sizes and distances: the columns that follow from placing stars on isochrones."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path

import numpy as np

from starloom.catalogue.photometry import Measured, measure
from starloom.catalogue.placement import DERIVED, DISTANCE, MASS, Given, Placement
from starloom.catalogue.spectral_types import spectral_types
from starloom.isochrones.files import read_isochrones
from starloom.isochrones.sets import named_isochrones
from starloom.isochrones.table import OLDEST, IsochroneTable, shipped_table
from starloom.params.catalogue import Ages
from starloom.project import Project
from starloom.schema import Array
from starloom.schema.catalogue import DRAWN, FLAG_BITS, PHYSICAL
from starloom.schema.fits import Columns

_QUANTILES = np.array([0.5, 0.1587, 0.8413])
_PRIOR_INTERVAL = OLDEST * (_QUANTILES[2] - _QUANTILES[1])
_UNSTATED_PARALLAX_ERROR, _LEAST_PARALLAX_ERROR = 0.05, 1e-4
"""As fractions of the parallax."""
_HEAVY = np.log(0.85)
"""Above this share of the table's largest mass, the table's end would decide a star's mass."""
_LOOSEST_FREE_DISTANCE = 0.3
_BEYOND = "the star may be more massive than the isochrones reach, so it has no mass or age"


@dataclass(frozen=True)
class Placer:
    """Places stars on the isochrones that the settings choose, in a project or outside any."""

    settings: Ages = Ages()  # noqa: RUF009 (immutable)
    project: Path = Path()

    @classmethod
    def of(cls, project: Project | str | PathLike[str] | None) -> "Placer":
        """With a project's settings, or else the defaults."""
        if project is None:
            return cls()
        place = project if isinstance(project, Project) else Project(Path(project))
        return cls(place.params.ages, place.root.resolve())

    @property
    def table(self) -> IsochroneTable:
        """Any but the shipped one is made on first use, once in each process."""
        if self.settings.isochrones == "basti":
            return shipped_table()
        folder = self.project / self.settings.folder
        state = frozenset((file, file.stat().st_mtime_ns) for file in folder.glob("*"))
        return _tabulated(self.settings.isochrones, folder, state)

    def columns(self, rows: Columns) -> Columns:
        """``schema.catalogue.PHYSICAL``, the ``flags`` with off_isochrones, and a ``size_note``.

        ``rows`` has labels, ``covariance``, ``flags``, validity and ``schema.catalogue.GIVEN``.
        """
        valid, measured, placements = self._placements(rows)
        means, errors = np.full((2, len(valid), len(DERIVED)), np.nan)
        ages, verdicts = np.full((len(valid), 3), np.nan), np.empty(len(valid), object)
        for star, (verdict, placement) in enumerate(placements):
            verdicts[star] = verdict
            if verdict != "off":
                means[star], errors[star] = placement.moments()
            if verdict == "placed":
                ages[star] = placement.ages(_QUANTILES)

        off, beyond = verdicts == "off", verdicts == "beyond"
        means[np.isnan(measured.values[:, 3]), MASS + 1 :] = np.nan
        means[beyond, : MASS + 1] = np.nan
        means[beyond & (errors[:, DISTANCE] > _LOOSEST_FREE_DISTANCE)] = np.nan
        found = measured.columns | dict(zip(("age", "age_low", "age_high"), ages.T, strict=True))
        for name, mean, error in zip(DERIVED, means.T, errors.T, strict=True):
            is_logarithm = name not in ("logg_iso", "abs_g")
            found[name] = np.exp(mean) if is_logarithm else mean
            found[f"{name}_err"] = error * found[name] if is_logarithm else error + 0 * mean
        found["age_valid"] = ages[:, 2] - ages[:, 1] < self.settings.age_narrowing * _PRIOR_INTERVAL
        logg = np.where(beyond, rows["logg"][valid], found["logg_iso"])
        found["spectral_type"] = spectral_types(rows["teff"][valid], logg, found["mass"])

        columns = {}
        for name, kind in PHYSICAL.items():
            columns[name] = np.full(len(rows["valid"]), kind.missing, kind.dtype)
            columns[name][valid] = found[name]
        flags, notes = rows["flags"] & ~FLAG_BITS["off_isochrones"], _notes(rows)
        flags[valid[off]] |= FLAG_BITS["off_isochrones"]
        notes[valid[beyond]] = _BEYOND
        return columns | {"flags": flags, "size_note": notes}

    def draws(self, rows: Columns, count: int, seed: int) -> Columns:
        """``schema.catalogue.DRAWN``, each (row, count). A row's draws depend on no other row."""
        valid, _, placements = self._placements(rows)
        table = np.full((len(DRAWN), len(rows["valid"]), count), np.nan)
        for row, (verdict, placement) in zip(valid, placements, strict=True):
            random = np.random.default_rng([seed, 0, *rows["spectrum_id"][row].encode()])
            if verdict == "placed":
                table[:, row] = placement.sample(count, random)
        return dict(zip(DRAWN, table, strict=True))

    def _placements(self, rows: Columns) -> tuple[Array, Measured, Iterator[tuple[str, Placement]]]:
        """The valid rows, what is measured of them, and their verdicts and placements."""
        valid, table = np.flatnonzero(rows["valid"]), self.table
        rows = {name: values[valid] for name, values in rows.items()}
        measured, parallaxes = measure(rows), zip(*_parallaxes(rows), strict=True)
        bound, free = (Given.each(measured, table, free) for free in (False, True))
        return valid, measured, map(partial(self._placement, table), bound, free, parallaxes)

    def _placement(
        self, table: IsochroneTable, given: Given, free: Given, parallax: tuple[float, float]
    ) -> tuple[str, Placement]:
        """A star is "placed", "off" the isochrones, or "beyond" their largest mass."""
        settings, (heavy, least_luminous) = self.settings, _heavy_end(table)
        placement = Placement.on(table, given)
        if placement.misfit > settings.max_misfit:
            if _per_mass(given.labels) < least_luminous:
                return "off", placement
        elif placement.ln_mass < heavy:
            if placement.locate(*parallax, settings) < settings.min_parallax_pvalue:
                return "off", placement
            if placement.ln_mass < heavy:
                return "placed", placement
        # One point, at the star's own labels and ten solar masses.
        placement = Placement(free, np.c_[[0, 0, 0, np.log(10)]], np.ones(1), np.zeros(1, int), 0.0)
        is_off = placement.locate(*parallax, settings) < settings.min_parallax_pvalue
        return "off" if is_off else "beyond", placement


def _parallaxes(rows: Columns) -> tuple[Array, Array]:
    """In mas, with their errors. One that is not positive is used only if it has an error."""
    parallax, error = rows["known_parallax"], np.abs(rows["known_parallax_err"])
    error = np.where(np.isnan(error), _UNSTATED_PARALLAX_ERROR * parallax, error)
    error = np.maximum(error, _LEAST_PARALLAX_ERROR * parallax)
    return np.where(error > 0, parallax, np.nan), error


def _notes(rows: Columns) -> Array:
    """Why a valid star's parallax was of no use."""
    magnitude = np.fmin(rows["known_v_mag"], rows["known_g_mag"])
    causes = {
        "a parallax is used only beside a magnitude, v_mag or g_mag": np.isnan(magnitude),
        "a parallax of 0 or less is used only with its error": np.isnan(_parallaxes(rows)[0]),
    }
    given = rows["valid"] & np.isfinite(rows["known_parallax"])
    return np.select([given & cause for cause in causes.values()], list(causes), "").astype(object)


def _per_mass(points: Array) -> Array:
    """ln(Teff⁴ / g), which is ln(luminosity / mass) but for a constant."""
    return np.asarray(4 * points[0] - np.log(10) * points[1])


@lru_cache(maxsize=2)
def _heavy_end(table: IsochroneTable) -> tuple[float, float]:
    """The ln mass from which stars are too near the table's end, and their least ``_per_mass``."""
    ln_mass = table.points[3]
    heavy = np.median([ln_mass[table.points[2] == mh].max() for mh in table.metallicities]) + _HEAVY
    return heavy, _per_mass(table.points[:, ln_mass > heavy]).min()


@lru_cache(maxsize=2)
def _tabulated(name: str, folder: Path, state: object) -> IsochroneTable:
    return IsochroneTable.of(
        read_isochrones(folder) if name == "folder" else named_isochrones(name)
    )
