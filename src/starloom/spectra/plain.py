"""Tables and images of no particular instrument: every spectrum in them, with arms joined."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from starloom.errors import StarloomError
from starloom.spectra import keywords
from starloom.spectra.columns import NO_COLUMNS, find_roles, read_columns
from starloom.spectra.images import NO_STAR, has_axis, image_groups, inherit, read_image
from starloom.spectra.observed import ORDERS_OVERLAP, Exposure, Observed, Unreadable, are_arms
from starloom.tables.hdus import Hdu
from starloom.tables.table import Table


@dataclass(frozen=True)
class Opened:
    """A file as the readers get it."""

    name: str
    tables: Sequence[Table]
    hdus: Sequence[Hdu] = ()
    """All those of a FITS file; none for any other format."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The headings that the user has named."""

    @property
    def header(self) -> Mapping[str, Any]:
        """The primary header, or a table's keywords."""
        return (self.hdus or self.tables)[0].meta

    def extension(self, name: str) -> Hdu | None:
        """The first HDU of this upper-case name."""
        return next((hdu for hdu in self.hdus if hdu.name.upper() == name), None)


def read_plain(file: Opened, **stated: Any) -> list[Exposure | Unreadable]:
    """The file's spectra. ``stated`` holds fields of ``Observed`` for where it is silent."""
    groups: dict[Any, list[Observed]] = {}
    faults: list[Unreadable] = []
    sources, kinds = _sources(file), set[str]()
    for source, spectra in sources:
        is_extra = bool(groups) and _is_extra(source, sources[0][0], kinds, file.header)
        try:
            for one in spectra:
                vars(one).update({k: v for k, v in stated.items() if getattr(one, k) is None})
                place = "{ra:.4f} {dec:.4f} {mjd:.2f}".format(**one.numbers)
                key = one.star_id, one.target, one.part_of, place
                if is_extra and not one.star_id:  # It counts only as one more arm of the first.
                    key = next(iter(groups))
                    if not all(are_arms([one, arm], ORDERS_OVERLAP) for arm in groups[key]):
                        continue
                groups.setdefault(key, []).append(one)
                kinds.add(_kind(source))
        except StarloomError as error:
            faults += [] if is_extra else [Unreadable(str(error))]
    exposures = [
        exposure
        for arms in groups.values()
        for exposure in ([arms] if are_arms(arms) else [[one] for one in arms])
    ]
    if len(exposures) > 1:
        _forget_the_field([exposure[0] for exposure in exposures])
    return [*exposures, *faults]


def arms_of(spectra: list[Exposure | Unreadable]) -> list[Observed]:
    """Every arm that ``read_plain`` has found, for an instrument's reader to complete."""
    return [arm for item in spectra if isinstance(item, list) for arm in item]


def _kind(source: Table) -> str:
    """An extension's name without what counts those of a kind, as in FIBER2 and FLUX_B."""
    return re.sub(r"\d|(?<![A-Z])[A-Z](?![A-Z])|[^A-Z]", "", source.name.upper())


def _is_extra(source: Table, first: Table, kinds: set[str], primary: keywords.Keywords) -> bool:
    """Whether nothing shows an extension to be another star or visit than the ``first``.

    Pipelines keep all manner of things beside a spectrum. Another star has its own name, position
    or date, or is of one of the ``kinds`` of extension that have held spectra. Or else the file is
    no observation but a collection, whose extensions may be called anything.
    """
    if not (isinstance(source, Hdu) and isinstance(first, Hdu)):
        return False
    own, main = inherit(source, primary), inherit(first, primary)
    name, here, there = keywords.target(own), keywords.pointing(own), keywords.pointing(main)
    if name not in ("", keywords.target(main)):
        return bool(NO_STAR.search(name))
    if any(abs(here[key] - there[key]) > 1e-4 for key in here):
        return False
    is_primary = "XTENSION" not in first.meta or "ZSIMPLE" in first.meta
    is_bare = is_primary and source.is_image and not source.name and not has_axis(source)
    if _kind(source) in kinds and not is_bare:
        return False
    if any(
        "flux" in find_roles([word]) for word in re.split(r"[_ .-]", first.name)
    ) or "NORM" in _kind(source):
        return True  # The extensions are called after what they hold.
    signs = keywords.target(main), keywords.first_of(main, "INSTRUME", "TELESCOP", "DATE-OBS")
    return any(signs) if is_primary else all(signs)


def _forget_the_field(firsts: list[Observed]) -> None:
    """A name or a position that all of a file's spectra share is the field's, not a star's."""
    one_name = len({one.target for one in firsts}) == 1
    one_place = len({str((one.numbers["ra"], one.numbers["dec"])) for one in firsts}) == 1
    for one in firsts:
        one.target = "" if one_name else one.target
        if one_place and not one.star_id:
            one.numbers = {"mjd": one.numbers["mjd"]}


def _sources(file: Opened) -> list[tuple[Table, Iterator[Observed]]]:
    """The tables that hold spectra, and the images; beside a table, those with wavelengths."""
    named = file.columns
    tables = [t for t in file.tables if len(file.tables) == 1 or _has_spectrum(t, named)]
    tables = [t for t in tables if not NO_STAR.search(t.name)] or tables
    images = [hdu for hdu in file.hdus if hdu.is_image]
    groups = image_groups(images, named)
    if any(_has_spectrum(table, named) for table in tables):
        single = [hdu for hdu in images if has_axis(hdu) and len(hdu.shape) == 1]
        groups = [group for group in groups if next(iter(group.values())) in single]
    elif groups:
        tables = []
        if not any(map(has_axis, images)) or "wavelength" not in named:  # else they are a table's
            headings = [hdu.name or "PRIMARY" for hdu in images]
            for role, own in named.items():
                find_roles(headings, {} if own.isdecimal() else {role: own})  # It refuses it.
    elif not tables:
        raise StarloomError(NO_COLUMNS if file.tables else "the FITS file holds no spectrum")
    headers = [inherit(t, file.header) if isinstance(t, Hdu) else t.meta for t in tables]
    found = [(t, read_columns(t, h, named)) for t, h in zip(tables, headers, strict=True)]
    return found + [(next(iter(g.values())), read_image(g, file.header, named)) for g in groups]


def _has_spectrum(table: Table, named: Mapping[str, str]) -> bool:
    try:
        roles = find_roles(table.headings, named)
        has_flux = "flux" in roles or any("flux" in heading.lower() for heading in table.headings)
        return "wavelength" in roles and has_flux
    except StarloomError:  # A named column is missing, which reading it will report.
        return bool({"wavelength", "flux"} & find_roles(table.headings).keys())
