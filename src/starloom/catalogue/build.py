"""Joining spectra and their fits into a catalogue, whole or a block of rows at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import xarray as xr

from starloom.catalogue.ages import Placer
from starloom.catalogue.errors import Recalibrations, Visits, recalibrate, with_errors
from starloom.catalogue.flags import verdicts
from starloom.catalogue.photometry import colours
from starloom.catalogue.posterior import posterior_moments
from starloom.execution.workers import Result, one_blas_thread
from starloom.fitting.fitter import Fitter
from starloom.params.catalogue import CatalogueSettings, Errors
from starloom.schema import IDENTITY, QUANTITIES, Array, Variable
from starloom.schema.catalogue import CATALOGUE, FLAG_BITS, FLAGS, STAR_FLAGS, has_flag
from starloom.schema.fits import FITS, Columns, joined
from starloom.schema.spectra import FACTS, KNOWN
from starloom.store.rows import BLOCK, read_rows

_AT_REST = "the spectrum was shifted to rest, so it has no velocity"


@dataclass(frozen=True)
class Builder:
    """The steps from fits to a catalogue. All but ``recalibrations`` treat each row by itself."""

    spectra: xr.Dataset
    fits: xr.Dataset
    """Both may be lazy. No pixel is read."""
    fitter: Fitter
    settings: CatalogueSettings
    placer: Placer = field(default_factory=Placer)

    @property
    def blocks(self) -> list[slice]:
        """The rows that are worked on together, since the steps need several kB for each."""
        starts = range(0, self.spectra.sizes["spectrum"], BLOCK)
        return [slice(start, start + BLOCK) for start in starts]

    def rows(self) -> Columns:
        """Every fit's own columns, with its flags, errors and posterior moments."""
        return joined(self._in_memory(self._calibrated))

    def catalogue(self) -> xr.Dataset:
        """One row a spectrum, all in memory."""
        parts = self._in_memory(self.finished)
        return parts[0] if len(parts) == 1 else xr.concat(parts, "spectrum")

    def _in_memory(self, finish: Callable[[Columns, Recalibrations], Result]) -> list[Result]:
        with one_blas_thread():
            flagged = list(map(self.flagged, self.blocks))
            found = self.recalibrations(list(map(self.visits, flagged)))
            return [finish(flagged.pop(0), found) for _ in self.blocks]

    def flagged(self, block: slice) -> Columns:
        """The facts and the fits of some rows, with the flags that the default errors raise."""
        rows = read_rows(self.spectra, [*IDENTITY, *FACTS, *KNOWN], block)
        rows |= read_rows(self.fits, FITS, block) | colours(rows)
        rows = with_errors(rows, self._defaults, {})
        return rows | verdicts(rows, self.fitter, self.settings)

    def visits(self, rows: Columns) -> dict[str, Visits]:
        """All that ``recalibrations`` needs of flagged rows."""
        return {name: Visits.of(name, rows, self._defaults) for name in QUANTITIES}

    def recalibrations(self, blocks: Sequence[Mapping[str, Visits]]) -> Recalibrations:
        """From the ``visits`` of every block, in order."""
        found, stars = {}, pd.factorize(number_stars(self.spectra)[1])[0]
        for name in QUANTITIES:
            whole = Visits(*map(np.concatenate, zip(*(b[name] for b in blocks), strict=True)))
            if own := recalibrate(name, whole, stars, self.settings.min_repeats):
                found[name] = own
        return found

    def finished(self, rows: Columns, recalibrations: Recalibrations) -> xr.Dataset:
        """The catalogue of flagged rows."""
        rows, fitter = self._calibrated(rows, recalibrations), self.fitter
        rows |= self.placer.columns(rows)
        rows["note"] = _notes(rows)
        return as_dataset(rows, CATALOGUE, "spectrum").assign_attrs(
            method=fitter.settings.method,
            grid=fitter.basis.name,
            calibrators=fitter.corrections.name if fitter.corrections else "none",
            isochrones=self.placer.settings.isochrones,
            recalibrated_errors=" ".join(recalibrations),
        )

    def _calibrated(self, rows: Columns, recalibrations: Recalibrations) -> Columns:
        rows = with_errors(rows, self._defaults, recalibrations)
        if self.fitter.settings.mcmc and not self.fitter.kind.runs_chain:
            rows |= posterior_moments(rows, self.fitter.basis.limits)
        return rows

    @property
    def _defaults(self) -> Errors:
        return self.fitter.kind.random_errors(self.settings)


def _notes(rows: Columns) -> Array:
    """Which facts each row lacks for its velocity and its size."""
    velocity = np.where(rows["rv_frame"] == "rest", _AT_REST, rows["rv_note"])
    velocity[rows["rv_valid"] | (rows["failure"] != "")] = ""
    notes = zip(velocity, rows["size_note"], strict=True)
    return np.array(["; ".join(filter(None, both)) for both in notes], object)


def number_stars(table: xr.Dataset) -> tuple[Array, Array]:
    """The stars' sorted ids, and each row's place among them. A copy is no visit, and has −1.

    A star is an id within a library: a user's 0977 is not MILES's.
    """
    rows = read_rows(table, (n for n in ("star_id", "duplicate_of", "library") if n in table))
    visits = rows["duplicate_of"] == ""
    names = (rows["star_id"].astype(object) + "\0" + rows.get("library", ""))[visits]
    _, firsts, places = np.unique(names, return_index=True, return_inverse=True)
    numbers = np.full(len(visits), -1)
    numbers[visits] = places
    return rows["star_id"][visits][firsts], numbers


def as_dataset(rows: Columns, schema: Mapping[str, Variable], dimension: str) -> xr.Dataset:
    """The columns that a schema names, with its types and attributes, along spectrum or star."""
    table = xr.Dataset(
        {n: (dimension, np.asarray(rows[n], v.dtype), v.attrs) for n, v in schema.items()}
    )
    flags = FLAGS | STAR_FLAGS if dimension == "star" else FLAGS
    table["flags"].attrs |= {
        "flag_masks": [FLAG_BITS[name] for name in flags],
        "flag_meanings": " ".join(flags),
    }
    return table


def flag_counts(catalogue: xr.Dataset) -> dict[str, int]:
    """How many rows have each flag."""
    flags = catalogue["flags"].values
    return {name: int(has_flag(flags, name).sum()) for name in FLAGS}


def summary(catalogue: xr.Dataset) -> str:
    """One line: how many rows are valid, and the flags of those that are not."""
    total, valid = catalogue.sizes["spectrum"], int(catalogue["valid"].values.sum())
    counts = flag_counts(catalogue).items()
    causes = ", ".join(f"{n:,} {name}" for name, n in counts if n and FLAGS[name].is_fatal)
    return f"{valid:,} of {total:,} spectra are valid." + (f" Flagged: {causes}." if causes else "")
