"""Spectra from FITS images, as IRAF, specutils and instrument pipelines write them."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.spectra import keywords
from starloom.spectra.columns import read_columns
from starloom.spectra.multispec import multispec_wavelengths
from starloom.spectra.observed import Observed
from starloom.spectra.roles import find_roles
from starloom.tables.fits import Hdu
from starloom.tables.headings import PIXELS
from starloom.tables.table import Table

_PLANES = {"wavelength", *PIXELS} - {"segment"}
_UNCERTAINTY_TYPES = {"VarianceUncertainty": "variance", "InverseVariance": "ivar"}
"""astropy's CCDData keeps any of them in an extension called UNCERT."""
_NO_STAR = re.compile(
    r"(?i)(^|[^a-z])(sky\w*|back(ground)?|bkg\w*|cont(inuum)?|model|tell(uric)?|blaze|flat|"
    r"resp(onse)?|sens(func)?|trans(mission)?|lsf|snr|sres|resolution|arc|raw|exp(time)?|ncomb\w*|wht|weights?)($|[^a-z])"
)
"""Extensions that hold something other than a star's spectrum."""
_STAR = re.compile(
    r"(?i)(hd|hr|hip|bd|cd|tyc|kic|tic|gaia|2mass|star|obj(ect)?)[ _+-]?(dr\d )?\d.*"
)


def inherit(hdu: Hdu, primary: Mapping[str, Any]) -> Mapping[str, Any]:
    """An HDU's keywords, then the primary's. An extension may be called after its star."""
    own = {"OBJNAME": hdu.name} if _STAR.fullmatch(hdu.name) and "OBJECT" not in hdu.meta else {}
    return ChainMap(hdu.meta, own, primary)  # type: ignore[arg-type]


class _Extension(NamedTuple):
    """What an image's name says of it."""

    role: str
    """Such as flux or ivar; empty if the name is none that a column could have."""
    heading: str
    tag: tuple[str, Any]
    """The rest of the name, such as the B of B_IVAR, and EXTVER."""


def image_groups(images: Sequence[Hdu], named: Mapping[str, str]) -> list[dict[str, Hdu]]:
    """Each flux image, then the errors, masks and wavelengths that go with it, by heading.

    Those go with the flux of the same tag, or else with the one before them.
    """
    groups: list[dict[str, Hdu]] = []
    by_tag: dict[tuple[str, Any], dict[str, Hdu] | None] = {}
    companions = []
    for hdu in (hdu for hdu in images if not _NO_STAR.search(hdu.name)):
        extension = _extension(hdu, named)
        # Beside a flux with its own axis, an unknown image of another shape is some by-product.
        is_apart = has_axis(hdu) or not has_axis(images[0]) or hdu.shape == images[0].shape
        if extension.role == "flux" or (not extension.role and is_apart):
            groups.append({extension.heading or "flux": hdu})
            by_tag[extension.tag] = None if extension.tag in by_tag else groups[-1]
        elif extension.role:
            companions.append((extension, hdu, max(len(groups) - 1, 0)))
    for extension, hdu, before in companions if groups else ():
        (by_tag.get(extension.tag) or groups[before])[extension.heading] = hdu
        if extension.role == "wavelength" and not extension.tag[0]:
            for group in groups:
                group.setdefault(extension.heading, hdu)
    return groups


def has_axis(hdu: Hdu) -> bool:
    """Whether an image's own header gives its wavelengths."""
    return "CRVAL1" in hdu.meta or "WAT2_001" in hdu.meta


def _extension(hdu: Hdu, named: Mapping[str, str]) -> _Extension:
    name = _UNCERTAINTY_TYPES.get(hdu.meta.get("UTYPE"), hdu.name)
    name = next((role for role, own in named.items() if own and own.upper() == name.upper()), name)
    is_star = re.fullmatch(r"(?i)sig(ma)? [a-z]{3}|std[ _]star.*", name)  # and not its errors
    words = [] if is_star else [name, *re.split(r"[_ .-]", name)]
    found = [(role, word) for word in words for role in find_roles([word]) if role in _PLANES]
    # HD1_FLUX_ERR holds errors.
    role, word = min(found, key=lambda pair: pair[0] == "flux", default=("", ""))
    rest = re.sub(r"(?i)flux|[_ .-]", "", name.replace(word, "", 1))
    return _Extension(role, word, (rest, hdu.meta.get("EXTVER")))


def read_image(group: dict[str, Hdu], primary: Mapping[str, Any]) -> Iterator[Observed]:
    """The spectra in one of ``image_groups``."""
    (name, hdu), *others = group.items()
    header, flux = inherit(hdu, primary), hdu.image().squeeze()
    columns = {name: flux}
    system = f"{header.get('WAT0_001')} {header.get('CTYPE1')}".lower()
    if iraf := "BANDID1" in header or "APNUM1" in header or re.search("multispe|equispec", system):
        columns = _iraf_bands(name, hdu.image(), header)
    for heading, other in others:
        if (pixels := other.image().squeeze()).shape in (flux.shape, flux.shape[-1:]):
            columns[heading] = (
                pixels.reshape(columns[name].shape) if pixels.shape == flux.shape else pixels
            )
    tabulated = "wavelength" in find_roles(columns)
    if flux.ndim != 1 and not iraf and not (tabulated and flux.ndim == 2):
        raise StarloomError(
            f"the image is not one-dimensional: its shape is {flux.shape}; extract the spectrum"
        )
    if str(header.get("CTYPE1")).startswith("MULTISPE"):
        columns["wavelength"] = multispec_wavelengths(header, columns[name].shape)
    elif not tabulated:
        columns["wavelength"] = keywords.image_wavelength(header, columns[name].shape[-1])
    units = {heading: str(own.meta.get("BUNIT", "")) for heading, own in group.items()}
    for row, observed in enumerate(read_columns(Table(columns, units, {}), header), 1):
        aperture = keywords.target({"OBJECT": header.get(f"APID{row}", "")})
        yield replace(observed, target=aperture) if aperture and flux.ndim > 1 else observed


def _iraf_bands(name: str, pixels: Array, header: Mapping[str, Any]) -> dict[str, Array]:
    """IRAF's axes are band, aperture and wavelength. The first band is the spectrum."""
    bands = pixels.reshape((1, 1, *pixels.shape)[-3:])
    columns = {name: bands[0]}
    for number, band in enumerate(bands[:99], 1):
        if str(header.get(f"BANDID{number}")).startswith("sigma"):
            columns["error"] = band
    return columns
