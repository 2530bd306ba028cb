"""Which files hold the arms or orders of one exposure."""

import hashlib
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from starloom.spectra import keywords
from starloom.spectra.segments import MOST_SEGMENTS
from starloom.spectra.sharing import FileMap, for_each_file, here
from starloom.tables import fits

Group = dict[str, Path]
"""The files of one exposure, each under its ``source``."""

_TOGETHER = 60 / 86400
"""Days. The arms of X-shooter open up to 10 s apart."""
_START = np.dtype([("pointing", "S16"), ("mjd", float)])
_UNKNOWN = b"", math.nan


def exposure_files(files: Mapping[str, Path], map_: FileMap = here) -> Iterator[Group]:
    """The files in groups, in their order; most are alone.

    A group has FITS files that name one target, position and instrument, and that start within a
    minute. They become one row if they prove to cover different wavelengths.
    """
    sources = list(files)
    starts = np.fromiter(for_each_file(_start, files.values() if sources[1:] else (), map_), _START)
    order = np.lexsort((starts["mjd"], starts["pointing"]))
    pointing, mjd = starts["pointing"][order], starts["mjd"][order]
    follows = (pointing[1:] == pointing[:-1]) & (np.diff(mjd) < _TOGETHER)
    exposures: list[list[int]] = []  # places in that order
    for place in np.flatnonzero(follows).tolist():
        if not exposures or exposures[-1][-1] != place:
            exposures.append([place])
        if mjd[place + 1] - mjd[exposures[-1][0]] < _TOGETHER:
            exposures[-1].append(place + 1)
    groups = (sorted(order[own].tolist()) for own in exposures if len(own) <= MOST_SEGMENTS)
    members = {file: group for group in groups for file in group}
    for file in range(len(sources)):
        if (group := members.get(file, [file]))[0] == file:
            yield {sources[member]: files[sources[member]] for member in group}


def _start(path: Path) -> tuple[bytes, float]:
    """A hash of the file's target, position and instrument, and the MJD at which it starts."""
    try:
        header = next(fits.read_hdus(path)).meta
    except Exception:  # Reading it gives the row that says what is wrong.
        return _UNKNOWN
    if not (target := keywords.target(header)):
        return _UNKNOWN
    place = keywords.pointing(header)
    if not place["mjd"] % 1 > 0:  # A date alone does not tell an exposure.
        return _UNKNOWN
    instrument = str(keywords.first_of(header, "INSTRUME", "BSS_INST")).lower()
    parts = target, f"{place['ra']:.2f} {place['dec']:.2f}", re.sub("blue|red", "", instrument)
    return hashlib.sha256(repr(parts).encode()).digest()[:16], place["mjd"]
