"""Fixed-width tables and their ReadMe, in the format of the Strasbourg data centre (CDS)."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import xarray as xr
from astropy import units

from starloom.schema import Array
from starloom.schema.catalogue import flag_masks, flag_meaning
from starloom.tables.formats import is_text, percent_encoded

_WIDTH = 80
_RULE = "-" * _WIDTH
_DECIMALS = {"ra": 7, "dec": 7, "mjd": 6}
_SIGNS = {"−": "-", "–": "-", "—": "--", "‘": "'", "’": "'", "“": '"', "”": '"', "′": "'", "″": '"'}
_SIGNS |= {"±": "+/-", "×": "x", "≤": "<=", "≥": ">=", "≈": "~", "°": "deg", "☉": "sun", "ß": "ss"}


def write_cds(
    folder: Path, tables: Mapping[str, xr.Dataset], title: str, authors: Sequence[str], about: str
) -> None:
    """Write each table to the file of its name, and the ReadMe that describes them byte by byte.

    A table's attribute ``title`` says what it holds, and a column's ``decimals`` how many it was
    rounded to. Any other number keeps seven digits, and one that is not finite is left blank.
    """
    lines = [*_wrapped(title), "=" * _WIDTH, *_wrapped(title)]
    lines += [*_wrapped("; ".join(authors), "    "), "=" * _WIDTH]
    lines += ["ADC_Keywords: Spectroscopy; Effective temperatures; Abundances, [Fe/H]", ""]
    about += " In text, %XX is a byte of UTF-8, as in a URL."
    lines += ["Description:", *_wrapped(about, "    "), ""]
    lines += ["File Summary:", _RULE, " FileName        Lrecl  Records   Explanations", _RULE]
    lines.append(f"{'ReadMe':<16}{_WIDTH:>6}{'.':>9}   This file")
    layouts = []
    for name, table in tables.items():
        formats, cells = zip(*map(_formatted, table.values()), strict=True)
        with (folder / name).open("wb") as file:
            file.writelines(b" ".join(row) + b"\n" for row in zip(*cells, strict=True))
        widths = [column.itemsize for column in cells]
        length = sum(widths) + len(widths) - 1
        lines.append(f"{name:<16}{length:>6}{len(cells[0]):>9}   {table.attrs['title']}")
        layouts += ["", f"Byte-by-byte Description of file: {name}", _RULE]
        layouts += _byte_by_byte(table, formats, widths)
    text = "\n".join([*lines, _RULE, *layouts, "", "=" * _WIDTH, "(End)", ""])
    (folder / "ReadMe").write_text(text, encoding="ascii")


def to_ascii(text: str) -> str:
    """Greek letters by name, Latin ones without their accents, and any other script as %XX."""
    text = re.sub(r"\bÅ\b", "Angstrom", unicodedata.normalize("NFC", text))
    text = re.sub("[⁺⁻⁰¹²³⁴-⁹]+", r"^\g<0>", text)
    return re.sub("[^ -~]", lambda found: _spelt(found[0]), text)


def _spelt(character: str) -> str:
    plain = unicodedata.normalize("NFKC", character)
    if plain != character:
        return to_ascii(plain)
    pattern = r"(?:GREEK|LATIN) (SMALL|CAPITAL) (?:LETTER|LIGATURE) (?:DOTLESS )?(\w+)( WITH .*)?"
    if letter := re.fullmatch(pattern, unicodedata.name(character, "")):
        name = letter[2].lower().replace("lamda", "lambda")
        return name if letter[1] == "SMALL" else name.capitalize()
    return _SIGNS.get(character) or percent_encoded(character)


def _byte_by_byte(table: xr.Dataset, formats: Sequence[str], widths: list[int]) -> Iterator[str]:
    widest, start = max(len(str(name)) for name in table), 1
    yield from (f"    Bytes Format Units   {'Label':<{widest}} Explanations", _RULE)
    for (name, column), fortran, width in zip(table.items(), formats, widths, strict=True):
        end = start + width - 1
        span = f"{start:>4}-{end:>4}" if end > start else f"{end:>9}"
        lead = f"{span} {fortran:<6} {_unit(column):<7} {name:<{widest}} "
        allowed = {"b": "[0/1]", "i": "", "u": ""}.get(column.dtype.kind, "?")  # ? is a blank
        meaning = f"{allowed} {column.attrs.get('long_name', name)}" + " (1)" * (name == "flags")
        yield from _wrapped(meaning, lead, " " * (len(lead) + 2)) or [lead]
        start = end + 2
    yield _RULE
    if "flags" in table:
        yield "Note (1): The flags are summed. Their values are:"
        for flag, mask in flag_masks(table["flags"].attrs).items():
            yield from _wrapped(f"{flag}: {flag_meaning(flag)}", f"{mask:>14} = ", " " * 17)
        yield _RULE


def _formatted(column: xr.DataArray) -> tuple[str, Array]:
    """A column's Fortran format, and its cells as ASCII bytes of that width."""
    values, kind, decimals = column.values.tolist(), "I", ""
    if is_text(column.values):
        kind, cells = "A", [percent_encoded(v, "|") for v in values]  # readers split at a bar
    elif column.dtype.kind == "f":
        places = column.attrs.get("decimals", _DECIMALS.get(str(column.name)))
        kind, decimals = _seven_digits(column.values) if places is None else ("F", f".{places}")
        cells = [f"{v:z{decimals}{kind.lower()}}" if math.isfinite(v) else "" for v in values]
    else:
        cells = [f"{v:d}" for v in values]
    width = max(map(len, cells), default=0) or 9
    padded = [cell.ljust(width) if kind == "A" else cell.rjust(width) for cell in cells]
    return f"{kind}{width}{decimals}", np.array(padded, f"S{width}")


def _seven_digits(values: Array) -> tuple[str, str]:
    """The letter and the decimals of a format, with exponents if decimals would be too wide."""
    powers = np.floor(np.log10(np.abs(values[np.isfinite(values) & (values != 0)])))
    places = int(max(6 - powers.min(initial=5), 1))
    return ("F", f".{places}") if powers.max(initial=0) + places <= 13 else ("E", ".6")


def _unit(column: xr.DataArray) -> str:
    """Square brackets are the CDS's way to write a logarithm."""
    if (unit := column.attrs.get("units")) == "dex":
        return "[cm/s2]" if str(column.name).startswith("logg") else "[-]"
    return str(units.Unit(unit).to_string("cds")) if unit else "---"


def _wrapped(text: str, first: str = "", rest: str | None = None) -> list[str]:
    """ASCII lines, none of which starts with a digit: that would be read as a byte's number."""
    glued = re.sub(r" (?=\d)", "\0", to_ascii(" ".join(text.split())))
    lines = textwrap.wrap(
        glued,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=first if rest is None else rest,
        break_on_hyphens=False,
        break_long_words=rest is None,  # outside the tables, where a digit does no harm
    )
    return [line.replace("\0", " ") for line in lines]
