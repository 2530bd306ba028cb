"""Spectra from a table's columns, whatever they are called and whichever file they came in."""

import math
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.spectra import keywords, units
from starloom.spectra.observed import FEWEST_PIXELS, Observed, are_arms
from starloom.spectral.lattice import FWHM_PER_SIGMA
from starloom.spectral.noise import sigma_power
from starloom.tables.delimited import TextTable
from starloom.tables.headings import NAMES, PIXELS, match_headings, split_heading
from starloom.tables.labels import degrees
from starloom.tables.table import Table, as_names, conversion

_UNIT = "|".join(name for names in units.LENGTHS.values() for name in names.split())
_WAVELENGTH = re.compile(
    r"(?P<log>log10|log|ln)?(?P<before>air|a|vacuum|vac)?(obs|observed|rest)?"
    r"(wavelengths?|waves?|wav|wvl|wl|lambda|lam|spectralaxis|(?=angstrom|micron|nm))(obs|rest)?"
    rf"(?P<after>air|vacuum|vac)?(in)?(?P<unit>{_UNIT})?(?P<last>air|vacuum|vac)?"
)
_QUALIFIED = re.compile(
    r"(n|norm|normali[sz]ed|rel|relative|observed|cal|calibrated|)flux"
    r"((?!.*(err|sig|var|unc|noise|std|mask|flag|qual|sky|calibration)).*)"
)
"""Such as norm_flux and flux_cgs."""
_ERRORS = ("error", "variance", "ivar")
_MASKS = ("mask", "good")
NO_COLUMNS = (
    "no wavelength and flux columns were found: if this is a spectrum, name them, as in "
    "--columns wavelength=w,flux=s (columns in Python and params.yaml)"
)
_POWERS = {"ivar": -2, "error": 1, "variance": 2}
"""The power of sigma that each kind of column holds."""
_SWITCHES = {"AIR": "air", "AT_REST": "atrest", "FLUXCAL": "fluxcal fluxcalibrated"}
"""Keywords that a column may give instead, since CSV has no header for them."""
_PARTING = {
    "star_id": NAMES["star_id"],
    "spectrum_id": f"{NAMES['spectrum_id']} {NAMES['file']} visit exposure epoch obsid fiber fibre",
    "segment": PIXELS["segment"],
    **{name: name for name in ("mjd", "ra", "dec")},
}
"""In a table of pixels, each new value in any of these but ra and dec starts a spectrum or arm."""
_NUMERIC = {"number": f"mjd ra dec visit exposure epoch fiber fibre {PIXELS['segment']}"}
_TWICE_COVERED = 1.2
"""Pixels that cover this many times their range of wavelengths are not those of one spectrum."""


def find_roles(headings: Iterable[str], named: Mapping[str, str] | None = None) -> dict[str, str]:
    """The heading of each role that has one. Those that the user has ``named`` go first."""
    headings = tuple(headings)
    given = {role: _find(name, headings) for role, name in (named or {}).items()}
    if len(given) > 1 and not any(given.values()):  # The names are for other files.
        given = {}
    for role, name in (named or {}).items():
        if name and given.get(role) == "":
            raise StarloomError(f"a named column is missing: the {role} column, {name!r}")
    roles = _known(tuple(h for h in headings if h not in given.values()))
    for rivals in (_ERRORS, _MASKS):
        if given.keys() & rivals:
            roles = {role: heading for role, heading in roles.items() if role not in rivals}
    return {role: heading for role, heading in (roles | given).items() if heading}


def _find(name: str, headings: tuple[str, ...]) -> str:
    """By its heading, with or without its case and unit, or by its number from 1."""
    alike = match_headings(headings, {"": split_heading(name)[0]}).get("", "")
    numbered = headings[int(name) - 1 :][:1] if name.isdecimal() and int(name) else ()
    return name if name in headings else alike or "".join(numbered)


@lru_cache(maxsize=64)
def _known(headings: tuple[str, ...]) -> dict[str, str]:
    roles = match_headings(headings, PIXELS)
    names = {h: split_heading(h)[0] for h in headings if h not in roles.values()}
    if wavelength := next((h for h, name in names.items() if _WAVELENGTH.fullmatch(name)), None):
        roles["wavelength"] = wavelength
    qualified = {h: found for h, name in names.items() if (found := _QUALIFIED.fullmatch(name))}
    if "flux" in roles or len(qualified) != 1:
        return roles
    # Its errors may carry the same qualifiers: flux_err_cgs, norm_err.
    ((flux, found),) = qualified.items()
    bare = {n.removeprefix(found[1]).replace(found[2], "", 1): h for h, n in names.items()}
    own = {role: bare[name] for role, name in match_headings(bare, PIXELS).items()}
    return roles | own | {"flux": flux}


def read_columns(
    table: Table, header: keywords.Keywords, named: Mapping[str, str] | None = None
) -> Iterator[Observed]:
    """A spectrum for each row that holds arrays, or for each star, visit and arm of the rows."""
    roles = find_roles(table.headings, named) or _unheaded(table)
    if not {"wavelength", "flux"} <= roles.keys():
        raise StarloomError(NO_COLUMNS)
    table = _unstacked(table, roles["flux"])
    numbered = (h for h in table.headings if re.fullmatch(r"flux\d\d?", split_heading(h)[0]))
    if "flux" not in (named or {}) and set(numbered) - set(roles.values()):
        raise StarloomError(
            "several columns hold flux: say which to fit, as in --columns flux=flux2"
        )
    chosen = {role: roles.pop(role) for role in _PARTING if role in roles}
    masks: dict[str, str] = {role: roles.pop(role) for role in ("mask", "good") if role in roles}
    unit = {role: table.unit(heading) for role, heading in roles.items()}
    cells = {role: np.asarray(table.numbers(heading), float) for role, heading in roles.items()}
    if not (flux := cells["flux"]).size:
        raise StarloomError("the spectrum is empty")
    switches = match_headings(table.headings, _SWITCHES).items()
    answers = {key: str(table.cells(heading).flat[0]) for key, heading in switches}
    answers = {key: {"1": "yes", "0": "no"}.get(word, word) for key, word in answers.items()}
    facts = keywords.described(ChainMap(answers, header) if answers else header)  # type: ignore[arg-type]
    flux_unit = unit["flux"] or str(header.get("BUNIT", ""))
    shown = units.calibration_of(f"{roles['flux']} {flux_unit}")
    facts["flux_calibration"] = facts["flux_calibration"] or shown
    wavelength, size, air = _wavelength(
        cells["wavelength"], roles["wavelength"], unit["wavelength"]
    )
    facts["air"] = facts["air"] if air is None else air
    factor = units.per_wavelength(flux_unit, wavelength, roles["flux"])
    bad = _bad(table, masks, flux.shape, is_named=bool({"mask", "good"} & set(named or ())))
    pixels = {"wavelength": wavelength, "flux": np.where(bad, np.nan, flux * factor)}
    if (ivar := _ivar(cells, unit, flux_unit)) is not None:
        pixels["ivar"] = ivar / factor**2
    pixels |= {"sigma": cells["predisp"]} if "predisp" in cells else {}
    pixels |= {"fwhm": fwhm_of_wdisp(cells["wdisp"], wavelength)} if "wdisp" in cells else {}
    pixels |= {key: cells[key] for key in ["resolving_power"] if key in cells}
    if "fwhm" in cells and unit["fwhm"]:
        with suppress(StarloomError):  # It may be in km/s, pixels or arcseconds.
            if length := units.angstroms_in(unit["fwhm"]):
                pixels["fwhm"] = cells["fwhm"] * length
    elif "fwhm" in cells and "fwhm" in (named or {}):
        pixels["fwhm"] = cells["fwhm"] * size
    elif "fwhm" in cells and cells["fwhm"].shape == flux.shape:  # Else it is along the slit.
        pixels["presumed_fwhm"] = cells["fwhm"] * size
    facts["lsf_measured"] = bool({"predisp", "wdisp"} & cells.keys())

    others = [heading for heading in table.headings if heading not in roles.values()]
    for rows, names, place in _members(table, others, chosen, Observed(wavelength, flux)):
        own: dict[str, Any] = {name: _part(values, flux, rows) for name, values in pixels.items()}
        own["numbers"] = facts["numbers"] | place
        own["ra_is_doubtful"] = facts["ra_is_doubtful"] and "ra" not in place
        own["star_id"], own["part_of"] = names.get("star_id", ""), names.get("spectrum_id", "")
        yield Observed(**facts | own)


def fwhm_of_wdisp(wdisp: Array, wavelength: Array) -> Array:
    """Å, from SDSS's sigma in pixels of 1e-4 dex. Fitted to arc lines, it includes the pixel."""
    return wdisp * wavelength * (1e-4 * np.log(10) * FWHM_PER_SIGMA)


def _unstacked(table: Table, flux: str) -> Table:
    """A row for each spectrum, where a cell holds several. Its longest axis is the wavelength."""
    if isinstance(table, TextTable) or len(shape := table.cells(flux).shape) < 3:
        return table
    pixels = max(shape[1:])
    each = math.prod(shape[1:]) // max(pixels, 1)
    columns = {}
    for heading in table.headings:
        cells = table.cells(heading)
        if cells.shape == shape:
            columns[heading] = np.moveaxis(cells, shape.index(pixels, 1), -1).reshape(-1, pixels)
        else:
            columns[heading] = (
                cells.ravel() if cells.shape[1:] == (each,) else cells.repeat(each, 0)
            )
    return Table(columns, {heading: table.unit(heading) for heading in columns}, table.meta)


def _unheaded(table: Table) -> dict[str, str]:
    """Wavelength and flux; and a third column is what the flux's own scatter shows it to be."""
    if table.headings[:2] != ["col1", "col2"]:
        return {}
    try:
        _, flux, *others = map(table.numbers, table.headings)
    except StarloomError:  # Its message would quote a file that is no spectrum.
        return {}
    power = sigma_power(flux, others[0]) if len(others) == 1 else None
    if others and power is None:
        raise StarloomError(
            "the columns have no headings, so the third could be an error, a variance or an "
            "ivar: say which, as in --columns wavelength=1,flux=2,error=3"
        )
    third = {role: "col3" for role in _POWERS if _POWERS[role] == power}
    return {"wavelength": "col1", "flux": "col2"} | third


def _part(values: Array, flux: Array, rows: Any) -> Any:
    if values.ndim == 1 and flux.ndim == 2 and len(values) == len(flux):
        values = values[:, None]  # one number for each spectrum
    if values.shape != flux.shape and values.shape not in (flux.shape[1:], (len(flux), 1)):
        raise StarloomError("the columns hold arrays of different lengths")
    return np.broadcast_to(values, flux.shape)[rows]


def _wavelength(values: Array, heading: str, unit: str) -> tuple[Array, float, bool | None]:
    """The values in Å, the size of their unit, and whether the heading says air."""
    name = _WAVELENGTH.fullmatch(split_heading(heading)[0]) or _WAVELENGTH.fullmatch("wave")
    assert name
    if name["log"]:
        values = np.exp(values) if name["log"] == "ln" else 10**values
    size = units.angstroms_in(name["unit"] or unit) or 1
    media = (name["before"], name["after"], name["last"], *units.words(unit))
    medium = next((word for word in media if word in ("air", "vac", "vacuum")), None)
    if name["before"] == "a":  # AWAV, as in FITS
        medium = "air"
    return values * size, size, medium == "air" if medium else None


def _ivar(cells: Mapping[str, Array], unit: Mapping[str, str], flux_unit: str) -> Array | None:
    """Errors that are all zero or blank are a placeholder; an ivar of zero is a mask."""
    for role, power in _POWERS.items():
        if role not in cells or (power > 0 and not np.nan_to_num(cells[role], posinf=1).any()):
            continue
        if unit[role].lower() in ("%", "percent"):
            values = cells[role] * np.abs(cells["flux"] / 100) ** power
        else:
            values = cells[role] * conversion(unit[role], flux_unit, power)
        return values if power < 0 else np.where(values > 0, values ** (-2 / power), 0)
    return None


def _bad(table: Table, roles: Mapping[str, str], shape: tuple[int, ...], is_named: bool) -> Array:
    """Pixels that any mask marks with any bit. One value for a whole spectrum is no mask."""
    masks = {heading: role for role, heading in roles.items()}
    if "mask" in roles and not is_named:
        others = (h for h in table.headings if match_headings([h], {"mask": PIXELS["mask"]}))
        masks |= {heading: "mask" for heading in others if not heading.endswith(".mask")}
    bad = np.zeros(shape, bool)
    for heading, role in masks.items():
        try:
            marked = np.nan_to_num(table.numbers(heading)) != 0
        except StarloomError:
            if split_heading(heading)[0] in ("flag", "flags", "quality"):  # These may be notes.
                continue
            raise
        if marked.shape[:-1] == shape:  # Each pixel has several bits, as in FITS's format 8X.
            marked = marked.any(axis=-1)
        if marked.shape not in (shape, shape[1:]):
            continue
        if role == "mask" and marked.mean() > 0.5:
            raise StarloomError(
                f"the mask is ambiguous: {heading!r} marks most pixels; if they are the "
                f"good ones, give --columns good={heading}; to ignore it, --columns mask="
            )
        bad |= ~marked if role == "good" else marked
    return bad


def _members(
    table: Table, headings: list[str], chosen: Mapping[str, str], pixels: Observed
) -> Iterator[tuple[int | slice | Array, dict[str, str], dict[str, float]]]:
    """The rows of each spectrum or arm, its cells by role, and its ra, dec (degrees) and mjd.

    Parameters
    ----------
    headings
        The columns that could tell the spectra apart.
    chosen
        The heading of each of ``_PARTING`` that is settled already.
    pixels
        The whole table's: a flux of shape (pixel,), or (spectrum, pixel) if its cells are arrays.
    """
    known = [h for h in headings if h in chosen.values() or match_headings([h], _PARTING)]
    texts = {
        h: _text(table, h, h == chosen.get("segment")) for h in known if table.cells(h).ndim == 1
    }
    is_long = pixels.flux.ndim == 1
    if is_long:
        texts = {heading: cells for heading, cells in texts.items() if _has_few_values(cells)}
    # Of two columns that could name the star, one that tells the rows apart goes first.
    varying = [heading for heading, cells in texts.items() if len(set(cells)) > 1]
    roles = match_headings(texts, _PARTING) | {r: h for r, h in chosen.items() if h in texts}
    roles |= {r: h for r, h in match_headings(varying, _PARTING).items() if roles[r] not in varying}

    groups: list[int | slice | Array] = [slice(None)] if is_long else [*range(len(pixels.flux))]
    if is_long:
        texts = {heading: _filled_down(cells) for heading, cells in texts.items()}
        keys = [h for h in varying if h not in (roles.get("ra"), roles.get("dec"))]
        if not keys and (unknown := _unknown_key(table, headings, pixels)):
            keys, roles["spectrum_id"] = [unknown], unknown
            texts[unknown] = table.cells(unknown).astype(str)
        if keys:
            groups = [*_groups([texts[heading] for heading in keys])]
    for rows in groups:
        own = {role: str(np.ravel(texts[heading][rows])[0]) for role, heading in roles.items()}
        place = {
            role: degrees(own[role], role == "ra", table.unit(roles[role]))
            for role in own.keys() & {"ra", "dec", "mjd"}
        }
        yield rows, own, place


def _text(table: Table, heading: str, is_segment: bool) -> Array:
    """A number such as 1.5e+02 is no id that a spreadsheet has rounded, if it is no id at all."""
    if is_segment or match_headings([heading], _NUMERIC):
        with suppress(StarloomError):
            return as_names(table.numbers(heading), heading)
    return table.text(heading)


def _has_few_values(cells: Array) -> bool:
    """A column that changes every few rows describes the pixels, and not the spectra."""
    return len(pd.unique(cells)) <= max(len(cells) // FEWEST_PIXELS, 1)


def _filled_down(cells: Array) -> Array:
    """A name may be written just once, in its spectrum's first row."""
    return np.asarray(cells[np.maximum.accumulate(np.where(cells != "", range(len(cells)), 0))])


def _groups(keys: list[Array]) -> list[Array]:
    return sorted(pd.DataFrame(np.transpose(keys)).groupby(keys).indices.values(), key=min)


def _unknown_key(table: Table, headings: list[str], pixels: Observed) -> str:
    """A column of any heading that parts the rows into spectra of the same wavelengths, if any.

    Each part must be evenly sampled, so a column of quality codes parts nothing.
    """
    wavelength = pixels.wavelength
    if not headings or wavelength.shape != pixels.flux.shape:
        return ""
    span = np.fmax.reduce(wavelength) - np.fmin.reduce(wavelength)
    if span / _TWICE_COVERED < _evenly_covered(wavelength) < span * _TWICE_COVERED:
        return ""
    for heading in headings:
        cells = table.cells(heading)
        if cells.ndim == 1 and _has_few_values(cells := cells.astype(str)):
            parts = [Observed(wavelength[rows], pixels.flux[rows]) for rows in _groups([cells])]
            covered = sum(_evenly_covered(part.wavelength) for part in parts)
            if covered > span * _TWICE_COVERED and not are_arms(parts):
                return heading
    return ""


def _evenly_covered(wavelength: Array) -> float:
    """The sum, in Å, of the steps between pixels that are about as long as the step before."""
    steps = np.diff(wavelength)
    return float(np.abs(steps[1:])[np.abs(np.diff(steps)) < 0.15 * np.abs(steps[1:])].sum())
