"""Spectra from FITS images, as IRAF, specutils and instrument pipelines write them."""

import math
import re
import warnings
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.spectra import keywords
from starloom.spectra.columns import find_roles, read_columns
from starloom.spectra.keywords import Keywords, first_of, number
from starloom.spectra.observed import Observed
from starloom.spectra.units import angstroms_in
from starloom.tables.hdus import Hdu
from starloom.tables.headings import PIXELS
from starloom.tables.table import Table

_PLANES = {"wavelength", *PIXELS} - {"segment"}
_UNCERTAINTY_TYPES = {"VarianceUncertainty": "variance", "InverseVariance": "ivar"}
"""astropy's CCDData keeps any of them in an extension called UNCERT."""
NO_STAR = re.compile(
    r"(?i)(^|[^a-z])(sky\w*|back(ground)?|bkg\w*|cont(inuum)?|model|template|tell?(urics?)?|blaze|"
    r"flat|resp(onse)?|sens(func)?|trans(mission)?|lsf|snr|sres|resolution|arc|thar|raw|exp(time)?|"
    r"ncomb\w*|wht|weights?|scatter\w*|cross.?talk|ccfs?|fringes?|residuals?|dark|bias)($|[^a-z])"
)
"""Extensions that hold something other than a star's spectrum."""
_STAR = re.compile(
    r"(?i)(hd|hr|hip|bd|cd|tyc|kic|tic|gaia|2mass|star|obj(ect)?)[ _+-]?(dr\d )?\d.*"
)
_CARD = 68
"""The characters of one WAT2 card. FITS drops the spaces at its end, which part two numbers."""
_LINEAR, _LOGARITHMIC, _FUNCTIONS = range(3)
_CHEBYSHEV, _LEGENDRE, _CUBIC_SPLINE, _LINEAR_SPLINE, _PIXEL_ARRAY, _SAMPLED = range(1, 7)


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
    given = _named_images(images, named)
    for hdu in images:
        extension = _extension(hdu, given.get(hdu, ""))
        if hdu not in given and NO_STAR.search(_name(hdu)):
            continue
        # Beside a flux with its own axis, an unknown image of another shape is some by-product.
        is_apart = has_axis(hdu) or not has_axis(images[0]) or hdu.shape == images[0].shape
        if extension.role not in ("", "flux"):
            companions.append((extension, hdu, max(len(groups) - 1, 0)))
        elif hdu in given or ("flux" not in given.values() and (extension.role or is_apart)):
            groups.append({extension.heading or "flux": hdu})
            by_tag[extension.tag] = None if extension.tag in by_tag else groups[-1]
    for extension, hdu, before in companions if groups else ():
        (by_tag.get(extension.tag) or groups[before]).setdefault(extension.heading, hdu)
        if extension.role == "wavelength" and not extension.tag[0]:
            for group in groups:
                group.setdefault(extension.heading, hdu)
    return groups


def _named_images(images: Sequence[Hdu], named: Mapping[str, str]) -> dict[Hdu, str]:
    """The role of each image that the user has named; or numbered, if none has wavelengths."""
    roles = {own.upper(): role for role, own in named.items() if own}
    given = {hdu: roles.get(hdu.name.upper() or "PRIMARY") for hdu in images}
    if not any(has_axis(hdu) or len(_axes(hdu)) > 1 for hdu in images):
        given = {hdu: given[hdu] or roles.get(str(n)) for n, hdu in enumerate(images, 1)}
    return {hdu: role for hdu, role in given.items() if role}


def _name(hdu: Hdu) -> str:
    """An image without a name may say what it is in its unit, as in "Flux Error (erg/s)"."""
    described = re.fullmatch(r"([A-Za-z ]+?)( \(.*\))?", str(hdu.meta.get("BUNIT", "")))
    return hdu.name or (described[1] if described and "XTENSION" in hdu.meta else "")


def _axes(hdu: Hdu) -> tuple[int, ...]:
    return tuple(size for size in hdu.shape if size != 1)


def has_axis(hdu: Hdu) -> bool:
    """Whether an image's own header gives its wavelengths."""
    return "CRVAL1" in hdu.meta or "WAT2_001" in hdu.meta


def _extension(hdu: Hdu, named_role: str) -> _Extension:
    name = named_role or _UNCERTAINTY_TYPES.get(hdu.meta.get("UTYPE", ""), _name(hdu))
    is_star = re.fullmatch(r"(?i)sig(ma)? [a-z]{3}|std[ _]star.*", name)  # and not its errors
    words = [] if is_star else [name, *re.split(r"[_ .-]", name)]
    found = [(role, word) for word in words for role in find_roles([word]) if role in _PLANES]
    # HD1_FLUX_ERR holds errors.
    role, word = min(found, key=lambda pair: pair[0] == "flux", default=("", ""))
    rest = re.sub(r"(?i)flux|relative|[_ .-]", "", name.replace(word, "", 1))
    return _Extension(role, word, (rest, hdu.meta.get("EXTVER")))


def read_image(
    group: dict[str, Hdu], primary: Keywords, named: Mapping[str, str]
) -> Iterator[Observed]:
    """The spectra in one of ``image_groups``. ``named`` may number the rows of its first image."""
    (name, hdu), *others = group.items()
    header, shape = inherit(hdu, primary), _axes(hdu)
    system = f"{header.get('WAT0_001')} {header.get('CTYPE1')}".lower()
    iraf = "BANDID1" in header or "APNUM1" in header or re.search("multispe|equispec", system)
    others = [(heading, other) for heading, other in others if _axes(other) in (shape, shape[-1:])]
    tabulated = "wavelength" in find_roles(dict(others))
    numbered = {role: own for role, own in named.items() if own.isdecimal()}
    if numbered and len(shape) == 2 and not (iraf or tabulated):
        yield from read_columns(_rows_as_columns(hdu, header, "wavelength" in named), header, named)
        return
    if numbered and "wavelength" not in numbered:  # With it, the numbers are for other files.
        raise StarloomError("--columns cannot number the parts of this image: name its extensions")
    if len(shape) != 1 and not iraf and not (tabulated and len(shape) == 2):
        raise StarloomError(
            f"the image is not one-dimensional: its shape is {shape}; extract the spectrum, or "
            "number its rows, as in --columns wavelength=1,flux=2,error=3"
        )
    columns = _iraf_bands(name, hdu.image(), header) if iraf else {name: hdu.image().squeeze()}
    flux, units = columns[name], {h: str(own.meta.get("BUNIT", "")) for h, own in group.items()}
    for heading, other in others:
        pixels = other.image().squeeze()
        columns[heading] = pixels.reshape(flux.shape) if pixels.size == flux.size else pixels
        if "error" in find_roles([heading]) and "relative" in other.name.lower():
            columns[heading], units[heading] = 100 * columns[heading], "%"
    if str(header.get("CTYPE1")).startswith("MULTISPE"):
        columns["wavelength"] = _multispec(header, flux.shape)
    elif not tabulated:
        columns["wavelength"] = image_wavelength(header, flux.shape[-1])
    ignored = {role: own for role, own in named.items() if not own}
    for row, observed in enumerate(read_columns(Table(columns, units, {}), header, ignored), 1):
        aperture = keywords.target({"OBJECT": header.get(f"APID{row}", "")})
        yield replace(observed, target=aperture) if aperture and len(shape) > 1 else observed


def _rows_as_columns(hdu: Hdu, header: Keywords, has_wavelength: bool) -> Table:
    """A 2-D image as a table without headings. Its longer axis is the wavelength's."""
    pixels = hdu.image().squeeze()
    rows = pixels.T if len(pixels) > pixels.shape[1] else pixels
    columns = {f"col{place}": row for place, row in enumerate(rows, 1)}
    if not has_wavelength:
        columns["wavelength"] = image_wavelength(header, rows.shape[1])
    return Table(columns, {}, {})


def _iraf_bands(name: str, pixels: Array, header: Mapping[str, Any]) -> dict[str, Array]:
    """IRAF's axes are band, aperture and wavelength. The first band is the spectrum."""
    bands = pixels.reshape((1, 1, *pixels.shape)[-3:])
    columns = {name: bands[0]}
    for place, band in enumerate(bands[:99], 1):
        if str(header.get(f"BANDID{place}")).startswith("sigma"):
            columns["error"] = band
    return columns


def image_wavelength(header: Keywords, size: int) -> Array:
    """(size,): wavelengths in Å along an image's spectral axis.

    wcslib does not know IRAF's logarithmic axes, so these and the linear one are worked out here.
    """
    kind = str(header.get("CTYPE1", "")).upper()
    if re.match(r"FREQ|ENER|WAVN|V[ROE]|RA-|....-(?!LOG|WAV|LIN)", kind):
        return _by_wcslib(header, size)
    step = number(first_of(header, "CD1_1", "CDELT1"))
    if "PC1_1" in header:
        step = number(header["PC1_1"]) * number(header.get("CDELT1", 1))
    start = number(header.get("CRVAL1"))
    counts_pixels = step == 1 and start in (0, 1)
    if not math.isfinite(start + step) or step == 0 or counts_pixels or header.get("DC-FLAG") == 2:
        raise StarloomError("the image has no wavelengths: CRVAL1, and CDELT1 or CD1_1, are needed")
    offset = step * (np.arange(1, size + 1) - number(header.get("CRPIX1", 1)))
    unit = _axis_unit(header)
    # No optical spectrum starts at 2 to 10 of any unit, so such a value is a logarithm.
    if "LOG" in kind and 8 < start < 9.5:
        return np.exp(start + offset)
    if header.get("DC-FLAG") == 1 or 3 < start < 4.3 or ("LOG" in kind and 2 < start < 4.3):
        return 10 ** (start + offset) * (unit or 1)
    values = start * np.exp(offset / start) if kind.endswith("-LOG") else start + offset
    # The standard's default unit is the metre, but most writers mean Å.
    return values * (unit or (1e10 if start < 1e-5 else 1))


def _axis_unit(header: Keywords) -> float | None:
    """The size in Å of the unit of an image's first axis, if it states one."""
    iraf = re.search(r"units=(\w+)", str(header.get("WAT1_001", "")))
    return angstroms_in(str(header.get("CUNIT1") or (iraf[1] if iraf else "")))


def _by_wcslib(header: Keywords, size: int) -> Array:
    from astropy import units
    from astropy.wcs import WCS

    wanted = re.compile(r"C(TYPE|UNIT|RVAL|RPIX|DELT)\d|(CD|PC|PV)\d_\d+|REST(FRQ|WAV)")
    try:
        with warnings.catch_warnings(action="ignore"):
            axis = WCS({key: header[key] for key in header if wanted.fullmatch(key)}).spectral
            values = axis.pixel_to_world_values(np.arange(size)) * axis.wcs.cunit[0]
        return np.asarray(values.to_value(units.AA, units.spectral()))
    except Exception as error:
        raise StarloomError("the image has no wavelengths: its WCS has no such axis") from error


def _multispec(header: Keywords, shape: tuple[int, ...]) -> Array:
    """(apertures, pixels): wavelengths in Å, and NaN beyond an aperture's last valid pixel.

    The format is IRAF's (Valdes 1993; ``help specwcs`` in IRAF).
    """
    cards = [key for key in header if re.fullmatch(r"WAT2_\d+|WAT2\d{4}", key)]
    cards.sort(key=lambda key: int(key[4:].lstrip("_")))
    text = "".join(str(header[key]).ljust(_CARD) for key in cards)
    solutions = dict(re.findall(r'spec(\d+) *= *"([^"]*)"', text))
    # An image may be a section of the one for which the solution was found.
    pixel = (np.arange(shape[-1]) + 1 - number(header.get("LTV1", 0))) / number(
        header.get("LTM1_1", 1)
    )
    first = 1 - round(number(header.get("LTV2", 0)))
    if line := re.match(r"1 0 0 (\d+)", str(header.get("WAXMAP01"))):  # One line has been cut out.
        first += int(line[1])
    try:
        fields = [solutions[str(first + row)].upper().replace("D", "E") for row in range(shape[0])]
        rows = [_solution([float(word) for word in each.split()], pixel) for each in fields]
    except (KeyError, IndexError, ValueError, ArithmeticError) as error:
        raise StarloomError("the image has no wavelengths: its WAT2 cards give none") from error
    return np.array(rows) * (_axis_unit(header) or 1)


def _solution(fields: list[float], pixel: Array) -> Array:
    _, _, kind, start, step, count, redshift, _, _, *functions = fields
    if kind in (_LINEAR, _LOGARITHMIC):
        values = start + step * (pixel - 1)
        values = 10**values if kind == _LOGARITHMIC else values
    elif kind == _FUNCTIONS and functions:
        terms, weights = [], []
        while functions:
            weight, offset, form, *rest = functions
            term, functions = _function(form, rest, pixel)
            terms.append(offset + term)
            weights.append(weight)
        values = np.average(terms, 0, weights)  # as IRAF's wfmspec.x does, though not its manual
    else:
        raise ValueError("the aperture has not been calibrated")
    return np.where(pixel < count + 0.5, values / (1 + redshift), np.nan)


def _function(form: float, fields: list[float], pixel: Array) -> tuple[Array, list[float]]:
    """One term of a solution, and the fields that follow it."""
    count = int(fields[0])
    if count < 1 or count > len(fields):
        raise ValueError("the function is cut short")
    if form == _PIXEL_ARRAY:
        return np.interp(pixel, np.arange(count) + 1, fields[1 : count + 1]), fields[count + 1 :]
    if form == _SAMPLED:
        pairs = fields[2 : 2 + 2 * count]
        return np.interp(pixel, pairs[::2], pairs[1::2]), fields[2 + 2 * count :]
    size = count + {_CHEBYSHEV: 0, _LEGENDRE: 0, _CUBIC_SPLINE: 3, _LINEAR_SPLINE: 1}[int(form)]
    (low, high), terms, rest = fields[1:3], np.array(fields[3 : 3 + size]), fields[3 + size :]
    if terms.size < size:
        raise ValueError("the function is cut short")
    fraction = (pixel - low) / (high - low)
    if form in (_CHEBYSHEV, _LEGENDRE):
        polynomial = chebyshev.chebval if form == _CHEBYSHEV else legendre.legval
        return polynomial(2 * fraction - 1, terms), rest
    piece = np.clip(np.floor(fraction * count), 0, count - 1).astype(int)
    b = fraction * count - piece
    a = 1 - b
    cubic = a**3, 1 + 3 * a * (1 + a * b), 1 + 3 * b * (1 + a * b), b**3
    weights = cubic if form == _CUBIC_SPLINE else (a, b)
    return np.sum([w * terms[piece + shift] for shift, w in enumerate(weights)], axis=0), rest
