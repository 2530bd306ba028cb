"""The unit of work: a few spectra, fitted in one go by whichever process is free."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np
import xarray as xr

from starloom.execution.held import Held
from starloom.execution.memo import encode, spectrum_keys
from starloom.schema import Array
from starloom.schema.fits import Columns, joined
from starloom.schema.spectra import KNOWN

if TYPE_CHECKING:  # a fit of files needs no zarr
    from starloom.execution.stores import Sealed


class BatchFitter(Protocol):
    """What the driver needs of a fitter."""

    @property
    def key(self) -> str:
        """Changes whenever the results would."""

    def columns(self, spectra: xr.Dataset, joint: bool = False) -> Columns:
        """Variables of ``schema.fits``. Unless it is ``joint``, a row depends on no other."""


@dataclass(frozen=True)
class Stored:
    """Rows of a store of spectra, whose pixels a worker reads by itself."""

    store: "Sealed"
    rows: Array
    """In ascending order, and close together."""
    facts: Columns
    """All else about these spectra. It is sent, since its chunks hold far more rows."""

    def read(self) -> xr.Dataset:
        whole = self.store.open()
        columns = [name for name, v in whole.variables.items() if v.dims == ("spectrum",)]
        first, last = self.rows[[0, -1]]  # zarr reads a slice sooner than a list
        pixels = whole.drop_vars(columns).isel(spectrum=slice(first, last + 1)).compute()
        if len(self.rows) <= last - first:
            pixels = pixels.isel(spectrum=self.rows - first)
        return pixels.assign({name: ("spectrum", values) for name, values in self.facts.items()})

    def part(self, rows: Array) -> "Stored":
        facts = {name: values[rows] for name, values in self.facts.items()}
        return replace(self, rows=self.rows[rows], facts=facts)


@dataclass(frozen=True)
class Inherited:
    """Rows of a dataset in memory, which a forked worker has already."""

    spectra: Held[xr.Dataset]
    rows: Array

    def read(self) -> xr.Dataset:
        return self.spectra.get().isel(spectrum=self.rows)

    def part(self, rows: Array) -> "Inherited":
        return replace(self, rows=self.rows[rows])


@dataclass(frozen=True)
class Batch:
    spectra: xr.Dataset | Stored | Inherited
    keys: Array | None = None
    """The spectra's keys in the memo; without them, whoever fits the batch works them out."""
    stars: Array | None = None
    """For a joint fit, the star of each spectrum. A star's visits are adjacent."""

    def __len__(self) -> int:
        own = self.spectra
        return own.sizes["spectrum"] if isinstance(own, xr.Dataset) else len(own.rows)

    def read(self) -> xr.Dataset:
        return self.spectra if isinstance(self.spectra, xr.Dataset) else self.spectra.read()

    def loaded(self) -> "Batch":
        """The batch with its spectra in it, for a worker that cannot read them."""
        return replace(self, spectra=self.read())

    def part(self, rows: Array) -> "Batch":
        """The batch of some of these spectra."""
        if len(rows) == len(self):
            return self
        whole = self.spectra
        return Batch(
            whole.isel(spectrum=rows) if isinstance(whole, xr.Dataset) else whole.part(rows),
            None if self.keys is None else self.keys[rows],
            None if self.stars is None else self.stars[rows],
        )

    def find_keys(self) -> Array:
        return spectrum_keys(self.read())

    def fit(self, fitter: Held[BatchFitter], for_memo: bool) -> Columns | bytes:
        """The results, which for a memo are encoded with their keys."""
        spectra, fit = self.read(), fitter.get().columns
        if self.stars is None:
            columns = fit(spectra)
        else:
            visits = np.split(np.arange(len(self)), np.flatnonzero(np.diff(self.stars)) + 1)
            columns = joined([fit(spectra.isel(spectrum=rows), joint=True) for rows in visits])
        if not for_memo:
            return columns
        return encode(spectrum_keys(spectra) if self.keys is None else self.keys, columns)


def without_labels(spectra: xr.Dataset) -> xr.Dataset:
    """The fitter never sees known labels. They stay out of the keys too, so that editing a label
    table refits nothing."""
    return spectra.drop_vars(list(KNOWN), errors="ignore")
