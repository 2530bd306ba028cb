"""Gaia's mean spectra, in any format of the archive. RVS is read; XP is too coarse to fit."""

import re
from collections.abc import Iterator

import numpy as np

from starloom.schema import Array
from starloom.spectra.keywords import first_of, number, pointing
from starloom.spectra.observed import Exposure, Observed, Unreadable
from starloom.spectra.plain import Opened
from starloom.tables.table import Table

RVS_POWER = 11_500
_TOO_COARSE = (
    "Gaia XP spectra are too coarse: at a resolving power below 100 they show no lines to fit"
)
_RVS, _XP = np.linspace(846, 870, 2401), np.linspace(336, 1020, 343)
"""The wavelengths in nm, which the tables of arrays leave out."""


def read(file: Opened) -> Iterator[Exposure | Unreadable] | None:
    return _spectra(file) if any(map(_is_ours, file.tables[:1])) else None


def _is_ours(table: Table) -> bool:
    return table.has("BP_COEFFICIENTS") or _sampling(table) is not None


def _sampling(table: Table) -> Array | None:
    if table.has("WAVELENGTH", "FLUX"):
        values = table.flat("WAVELENGTH")[0]
        kinds = (_RVS, _XP) if table.has("FLUX_ERROR") else (_XP,)
        for kind in (kind for kind in kinds if values.size and values.size % kind.size == 0):
            ends, usual = values[[0, kind.size - 1]], kind[[0, -1]]
            if np.allclose(ends, usual) or (kind is _XP and np.allclose(ends / 10, usual)):
                return kind
    if table.has("WAVELENGTH") or not table.has("FLUX", "FLUX_ERROR"):
        return None
    shape = table.numbers(table.find("FLUX")).shape[1:] if table.has("SOURCE_ID") else ()
    return next((kind for kind in (_RVS, _XP) if shape == (kind.size,)), None)


def _spectra(file: Opened) -> Iterator[Exposure | Unreadable]:
    """RVS spectra are normalised, in vacuum, and shifted to the star's rest frame."""
    for table in filter(_is_ours, file.tables):
        pixels = _sampling(table)
        step = 1 if pixels is None or table.numbers(table.find("FLUX")).ndim > 1 else pixels.size
        stars = _stars(table, step)
        if pixels is not _RVS:
            yield from (Unreadable(_TOO_COARSE, name) for name, _ in stars)
            continue
        flux, error = (cells.reshape(-1, _RVS.size) for cells in table.flat("FLUX", "FLUX_ERROR"))
        for row, (name, place) in enumerate(stars):
            star = Observed(
                10 * _RVS,
                flux[row],
                np.divide(1, error[row] ** 2, out=np.zeros(_RVS.size), where=error[row] > 0),
                air=False,
                at_rest=True,
                resolving_power=RVS_POWER,
                flux_calibration="normalised",
                visit=name,
                star_id=name,
                numbers=place,
            )
            yield [star]


def _stars(table: Table, step: int) -> list[tuple[str, dict[str, float]]]:
    """The id and position of each spectrum, from every ``step``-th row or from the keywords."""
    count = len(table.cells(table.headings[0])) // step
    names = [str(first_of(table.meta, "SOURCE_ID", "SOURCEID") or "")] * count
    if table.has("SOURCE_ID"):
        names = list(table.text(table.find("SOURCE_ID"))[::step])
    place = pointing(table.meta)
    pair = table.meta.get("POS", table.meta.get("SPATIALLOCATION"))  # an array, or its text
    if len(angles := re.findall(r"[-+.\de]+", " ".join(map(str, np.ravel(pair))))) == 2:
        place |= {"ra": number(angles[0]), "dec": number(angles[1])}
    places = [place] * count
    if table.has("RA", "DEC"):
        ra, dec = (values[::step] for values in table.flat("RA", "DEC"))
        places = [{"ra": number(a), "dec": number(d)} for a, d in zip(ra, dec, strict=True)]
    return list(zip(names, places, strict=True))
