"""Spectra from a table's columns, whatever they are called and whichever file they came in."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.spectra import keywords, stacks, units
from starloom.spectra.observed import Observed
from starloom.spectra.roles import WAVELENGTH, find_roles
from starloom.spectral.lattice import FWHM_PER_SIGMA
from starloom.spectral.noise import sigma_power
from starloom.tables.headings import PIXELS, match_headings, split_heading
from starloom.tables.table import Table, conversion

NO_COLUMNS = (
    "no wavelength and flux columns were found: if this is a spectrum, name them, as in "
    "--columns wavelength=w,flux=s (columns in Python and params.yaml)"
)
_POWERS = {"ivar": -2, "error": 1, "variance": 2}
"""The power of sigma that each kind of column holds."""
_SWITCHES = {"AIR": "air", "AT_REST": "atrest", "FLUXCAL": "fluxcal fluxcalibrated"}
"""Keywords that a column may give instead, since CSV has no header for them."""


def read_columns(
    table: Table, header: keywords.Keywords, named: Mapping[str, str] | None = None
) -> Iterator[Observed]:
    """A spectrum for each row that holds arrays, or for each star, visit and arm of the rows."""
    roles = find_roles(table.headings, named) or _unheaded(table)
    if not {"wavelength", "flux"} <= roles.keys():
        raise StarloomError(NO_COLUMNS)
    numbered = (h for h in table.headings if re.fullmatch(r"flux\d\d?", split_heading(h)[0]))
    if "flux" not in (named or {}) and set(numbered) - set(roles.values()):
        raise StarloomError(
            "several columns hold flux: say which to fit, as in --columns flux=flux2"
        )
    chosen = {role: roles.pop(role) for role in stacks.ROLES if role in roles}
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
    if "fwhm" in cells and (not unit["fwhm"] or units.is_length(unit["fwhm"])):
        fwhm = cells["fwhm"] * (units.angstroms_in(unit["fwhm"]) or size)
        if unit["fwhm"] or "fwhm" in (named or {}):
            pixels["fwhm"] = fwhm
        elif fwhm.shape == flux.shape:  # One number a spectrum is its width along the slit.
            pixels["presumed_fwhm"] = fwhm
    facts["lsf_measured"] = bool({"predisp", "wdisp"} & cells.keys())

    others = [heading for heading in table.headings if heading not in roles.values()]
    for member in stacks.members(table, others, chosen, Observed(wavelength, flux)):
        own: dict[str, Any] = {
            name: _part(values, flux, member.rows) for name, values in pixels.items()
        }
        own["numbers"] = facts["numbers"] | member.place
        own["ra_is_doubtful"] = facts["ra_is_doubtful"] and "ra" not in member.place
        yield Observed(**facts | own, star_id=member.star_id, part_of=member.spectrum_id)


def fwhm_of_wdisp(wdisp: Array, wavelength: Array) -> Array:
    """Å, from SDSS's sigma in pixels of 1e-4 dex. Fitted to arc lines, it includes the pixel."""
    return wdisp * wavelength * (1e-4 * np.log(10) * FWHM_PER_SIGMA)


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
    name = WAVELENGTH.fullmatch(split_heading(heading)[0]) or WAVELENGTH.fullmatch("wave")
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
        if marked.shape not in (shape, shape[1:]):
            continue
        if role == "mask" and marked.mean() > 0.5:
            raise StarloomError(
                f"the mask is ambiguous: {heading!r} marks most pixels; if they are the "
                f"good ones, give --columns good={heading}; to ignore it, --columns mask="
            )
        bad |= ~marked if role == "good" else marked
    return bad
