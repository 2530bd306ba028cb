"""One module an instrument or family.

In each, ``read(file)`` gives an ``Exposure`` or an ``Unreadable`` for each row of the catalogue,
with wavelengths in Å; or None, if the structure of the ``Opened`` file shows it to be another's.
"""

from starloom.spectra.readers import (
    bess,
    desi,
    eso,
    gaia,
    galah,
    lamost,
    libraries,
    pypeit,
    salt,
    sdss,
)

READERS = (sdss, lamost, libraries, desi, pypeit, galah, salt, eso, bess, gaia)
"""In the order in which they are asked. MaStar's visits and SDSS's spec files are known sooner,
since only part of such a file is held at a time."""
