"""One module for each instrument: ``recognises`` tells its files, and ``read`` reads one."""

from collections.abc import Iterable
from typing import Protocol

from starloom.spectra.observed import Exposure, Unreadable
from starloom.spectra.plain import Opened
from starloom.spectra.readers import (
    bess,
    calspec,
    desi,
    eso,
    gaia,
    irtf,
    lamost,
    lamost_mrs,
    mastar_clusters,
    miles,
    pypeit,
    sdss,
    sdss_v,
)


class Reader(Protocol):
    """What each module of this package provides."""

    def recognises(self, file: Opened) -> bool:
        """Whether the file has this instrument's structure. Its pixels are not checked."""

    def read(self, file: Opened) -> Iterable[Exposure | Unreadable]:
        """One item for each row of the catalogue, with wavelengths in Å."""


READERS: tuple[Reader, ...] = (
    sdss,
    lamost_mrs,
    lamost,
    miles,
    mastar_clusters,
    desi,
    sdss_v,
    pypeit,
    eso,
    bess,
    calspec,
    irtf,
    gaia,
)
"""In the order in which they are asked. MaStar's visits are not here, as they come in pieces."""
