"""Spectra from any source as Datasets: named, joined to their labels, grouped into stars."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from starloom.errors import StarloomError
from starloom.params.spectra import Unstated
from starloom.schema.spectra import PER_SPECTRUM, PIXELS
from starloom.spectra.exposures import exposure_files
from starloom.spectra.formats import read_file
from starloom.spectra.join import Labels
from starloom.spectra.observed import Exposure, Observed, Unreadable
from starloom.spectra.segments import are_arms
from starloom.spectra.standard import standardise
from starloom.spectra.stars import Sky
from starloom.spectral.lattice import DEFAULT_LATTICE, Lattice
from starloom.tables.labels import without_sentinels

BATCH = 256
_NO_PIXELS = np.empty(0)


@dataclass(frozen=True)
class Named:
    """What becomes one row: a spectrum, its id, and the ``source`` of each of its files."""

    spectrum_id: str
    sources: list[str]
    item: Exposure | Unreadable
    values: dict[str, Any] = field(default_factory=dict)
    """The pixels and facts of the row, once it has been resampled."""

    @property
    def first(self) -> Observed:
        """The arm that gives the row's names."""
        return (
            Observed(_NO_PIXELS, _NO_PIXELS) if isinstance(self.item, Unreadable) else self.item[0]
        )

    def resampled(self, unstated: Unstated, lattice: Lattice) -> "Named":
        """With ``values`` in place of the file's own pixels."""
        if isinstance(self.item, Unreadable):
            return replace(self, values={"read_error": self.item.reason})
        try:
            values = standardise(self.item, unstated, lattice)
        except StarloomError as error:
            values = {"read_error": str(error)}
        except (ArithmeticError, ValueError) as error:  # Absurd numbers must not end a survey.
            values = {"read_error": f"the spectrum cannot be resampled: {error}"}
        names = {n: getattr(self.first, n) for n in ("star_id", "target", "designation", "numbers")}
        return replace(self, item=[Observed(_NO_PIXELS, _NO_PIXELS, **names)], values=values)

    def known(self, labels: Labels) -> dict[str, Any]:
        """The star id and numbers that the file gives, and that the tables give in their place."""
        own = self.first
        star = own.star_id or own.target or own.designation
        found = labels.look_up(self.spectrum_id, self.sources, star)
        return own.numbers | {"star_id": own.star_id} | found


def named_files(
    files: Mapping[str, Path], columns: Mapping[Any, str] | None = None
) -> Iterator[Named]:
    """A spectrum takes its survey's name for it, or else its file's, with its row if need be."""
    for group in exposure_files(files):
        opened = {source: read_file(path, columns) for source, path in group.items()}
        starts = {source: list(islice(items, 2)) for source, items in opened.items()}
        single = {s: f[0] for s, f in starts.items() if len(f) == 1 and isinstance(f[0], list)}
        arms = list(chain.from_iterable(single.values()))
        if len(single) > 1 and are_arms(arms):
            first, *others = single
            name = "+".join(single) if len(others) < 3 else f"{first}+{len(others)} more"
            yield Named(name, list(single), arms)
            opened = {source: items for source, items in opened.items() if source not in single}
        for source, items in opened.items():
            for row, item in enumerate(chain(starts[source], items)):
                visit = (item if isinstance(item, Unreadable) else item[0]).visit
                name = f"{source}:{row}" if len(starts[source]) > 1 else source
                yield Named(visit or name, [source], item)


def batches(
    spectra: Iterable[Named],
    unstated: Unstated,
    labels: Labels | None = None,
    lattice: Lattice | None = None,
) -> Iterator[xr.Dataset]:
    """Datasets of at most ``BATCH`` spectra, on ``lattice`` or else on the default one."""
    lattice = lattice or DEFAULT_LATTICE
    rows = _rows(spectra, unstated, labels or Labels(), lattice)
    while batch := list(islice(rows, BATCH)):
        yield _dataset(batch, lattice)


def _rows(
    spectra: Iterable[Named], unstated: Unstated, labels: Labels, lattice: Lattice
) -> Iterator[dict[str, Any]]:
    sky, seen = Sky(), Counter[str]()
    originals: dict[bytes, tuple[str, str]] = {}
    for named in spectra:
        named = named if named.values else named.resampled(unstated, lattice)
        name = named.spectrum_id
        seen[name] += 1
        name = f"{name}#{seen[name]}" if seen[name] > 1 else name
        row: dict[str, Any] = named.values | {"spectrum_id": name, "source": named.sources[0]}
        row |= {k if k in PER_SPECTRUM else f"known_{k}": v for k, v in named.known(labels).items()}
        own = named.first
        ra, dec = row.get("ra", math.nan), row.get("dec", math.nan)
        if not row.get("star_id"):
            row["star_id"] = sky.star_at(ra, dec, name, own.target, own.target or own.designation)
        if "flux" in row and row["source"]:
            digest = hashlib.sha256(row["flux"]).digest()[:12]
            # A copy of a file that names no star is of the same star as the original.
            unnamed = row["star_id"] == name and math.isnan(ra + dec)
            key = digest + (b"" if unnamed else row["star_id"].encode(errors="replace"))
            first, row["star_id"] = originals.setdefault(key, (name, row["star_id"]))
            row["duplicate_of"] = "" if first == name else first
        yield row


def _dataset(rows: list[dict[str, Any]], lattice: Lattice) -> xr.Dataset:
    variables: dict[str, Any] = {}
    for name, variable in PIXELS.items():
        pixels = np.empty((len(rows), lattice.size), variable.dtype)
        for index, row in enumerate(rows):
            pixels[index] = row.get(name, variable.missing)
        variables[name] = (("spectrum", "wavelength"), pixels, variable.attrs)
    for name, variable in PER_SPECTRUM.items():
        values = np.array([row.get(name, variable.missing) for row in rows], variable.dtype)
        if name.startswith("known_") or name in ("ra", "dec", "mjd"):
            values = without_sentinels(values, name.removeprefix("known_"))
        variables[name] = ("spectrum", values, variable.attrs)
    about = {"long_name": "Vacuum wavelength", "units": "Angstrom"}
    return xr.Dataset(variables, {"wavelength": ("wavelength", lattice.wavelength, about)})
