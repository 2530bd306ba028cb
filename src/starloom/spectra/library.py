"""Spectra as one library.

Any process can read and resample a part of it, as each spectrum is treated by itself. One process
then passes all the rows through a ``Register``.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from starloom.errors import StarloomError
from starloom.params.spectra import Unstated
from starloom.schema import Array
from starloom.schema.spectra import PER_SPECTRUM, PIXELS
from starloom.spectra.exposures import Group, exposure_files, named_groups
from starloom.spectra.inputs import FileMap, Inputs
from starloom.spectra.join import Labels
from starloom.spectra.observed import Named, Unreadable
from starloom.spectra.register import Register, Row, UniqueIds
from starloom.spectra.standard import standardise
from starloom.spectral.lattice import Lattice
from starloom.store.rows import PIXEL_BLOCK

_ITEMS_A_TASK = 128
_BYTES_A_TASK = 32_000_000
_BYTES_A_PIXEL = 128
"""Of a spectrum that is sent to a worker, with the copies that this makes."""


@dataclass(frozen=True)
class OnLattice:
    """A part of a library: some consecutive spectra."""

    rows: list[Row]
    pixels: dict[str, Array]
    """Each of ``schema.spectra.PIXELS``, as (spectrum, wavelength)."""


def resample(spectra: Iterable[Named], unstated: Unstated, lattice: Lattice) -> Iterator[OnLattice]:
    """Parts of up to ``PIXEL_BLOCK`` spectra. One that fails has a ``read_error``."""
    waiting = (_resampled(named, unstated, lattice) for named in spectra)
    while rows := list(islice(waiting, PIXEL_BLOCK)):
        pixels = {n: np.empty((len(rows), lattice.size), kind.dtype) for n, kind in PIXELS.items()}
        for name, plane in pixels.items():
            for target, row in zip(plane, rows, strict=True):
                target[:] = row.values.pop(name, PIXELS[name].missing)
        yield OnLattice(rows, pixels)


def _resampled(named: Named, unstated: Unstated, lattice: Lattice) -> Row:
    """A row whose ``values`` still hold its pixels."""
    if isinstance(named.item, Unreadable):
        return Row(named.spectrum_id, named.sources, "", "", {"read_error": named.item.reason}, b"")
    try:
        values = standardise(named.item, unstated, lattice)
    except StarloomError as error:
        values = {"read_error": str(error)}
    except (ArithmeticError, ValueError) as error:  # Absurd numbers must not end a survey.
        values = {"read_error": f"the spectrum cannot be resampled: {error}"}
    first = named.item[0]
    values |= first.numbers | {"star_id": first.star_id}
    digest = hashlib.sha256(values["flux"]).digest()[:12] if "flux" in values else b""
    return Row(named.spectrum_id, named.sources, named.star, first.target, values, digest)


def read_parts(
    inputs: Inputs,
    unstated: Unstated,
    lattice: Lattice,
    labels: Labels,
    map_: FileMap,
    largest: int,
    keep: Callable[[OnLattice], Any] = copy,
) -> Iterator[Any]:
    """The parts of the spectra in files, in order, read and resampled by ``map_``.

    Parameters
    ----------
    labels
        Their positions serve for the shift to the barycentre. They grow with a survey, so no
        worker gets them, and the spectra that may need one are resampled here.
    largest
        A task hands back all its parts at once. So a file of more bytes than this is read here,
        a few spectra at a time, which ``map_`` then resamples.
    keep
        Whichever process makes a part calls this on it, and hands back the result.
    """
    groups = exposure_files(inputs.spectra, inputs.starts)
    sized = ((group, _size(group)) for group in groups)
    task = partial(_task, unstated, lattice, keep, any("ra" in table.columns for table in labels))
    for is_large, run in groupby(sized, lambda pair: pair[1] > largest):
        items: Iterable[tuple[Group | Named, int]] = run
        if is_large:
            spectra = named_groups((group for group, _ in run), unstated.columns)
            items = ((s, _BYTES_A_PIXEL * sum(arm.flux.size for arm in s.arms)) for s in spectra)
        for parts, unplaced in chain.from_iterable(map_(task, _batches(items), _files_of)):
            placed = (s.at(labels.look_up(s.spectrum_id, s.sources, s.star)) for s in unplaced)
            yield from chain(parts, map(keep, resample(placed, unstated, lattice)))


def _task(
    unstated: Unstated,
    lattice: Lattice,
    keep: Callable[[OnLattice], Any],
    has_positions: bool,
    items: list[Any],
) -> list[tuple[list[Any], list[Named]]]:
    """For each run of spectra, its parts; or else the spectra, if they wait for their positions.

    The items are all groups of files, or all spectra that have been read already.
    """

    def waits(named: Named) -> bool:
        return has_positions and "topocentric" in (unstated.frame, *(a.frame for a in named.arms))

    spectra = items if isinstance(items[0], Named) else named_groups(items, unstated.columns)
    return [
        ([], list(run)) if is_waiting else (list(map(keep, resample(run, unstated, lattice))), [])
        for is_waiting, run in groupby(spectra, waits)
    ]


def _size(group: Group) -> int:
    try:
        return max(path.stat().st_size for path in group.values())
    except OSError:  # Reading it gives the row that says what is wrong.
        return 0


def _batches(sized: Iterable[tuple[Group | Named, int]]) -> Iterator[list[Group | Named]]:
    """Items, each with its size in bytes, in lists that are worth a task."""
    task, total = [], 0
    for item, size in sized:
        task.append(item)
        total += size
        if len(task) == _ITEMS_A_TASK or total > _BYTES_A_TASK:
            yield task
            task, total = [], 0
    if task:
        yield task


def _files_of(items: list[Group | Named]) -> list[Path]:
    return [path for item in items if isinstance(item, dict) for path in item.values()]


def datasets(
    parts: Iterable[OnLattice], lattice: Lattice, labels: Labels | None = None
) -> Iterator[xr.Dataset]:
    """The parts of one library, each as a dataset of spectra."""
    register = Register(labels or Labels(), UniqueIds())
    return (as_spectra(part.pixels | register.columns(part.rows), lattice) for part in parts)


def as_spectra(arrays: Mapping[str, Array], lattice: Lattice) -> xr.Dataset:
    """A dataset from the values of every variable in ``schema.spectra``."""
    variables = {
        name: (
            ("spectrum", "wavelength") if name in PIXELS else "spectrum",
            arrays[name],
            kind.attrs,
        )
        for name, kind in (PIXELS | PER_SPECTRUM).items()
    }
    about = {"long_name": "Vacuum wavelength", "units": "Angstrom"}
    return xr.Dataset(variables, {"wavelength": ("wavelength", lattice.wavelength, about)})
