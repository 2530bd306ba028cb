"""FITS files as a stream of HDUs (FITS Standard 4.0).

Even used lazily, astropy takes longer to open an SDSS file than the fit takes, since it builds
every column of the summary table to give one (benchmarks/reading.py compares them). Nor can it
stream a gzipped table. So plain cards, images and columns are viewed in place here, and every other
kind is handed to astropy.
"""

import copy
import io
import math
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.tables.files import MAX_BYTES, check_size, open_bytes, parsing
from starloom.tables.fits_cards import BLOCK
from starloom.tables.headings import split_heading
from starloom.tables.table import Table, with_medium

MAGIC = b"SIMPLE  ="
_MAX_HEADER_BLOCKS = 2000
_END = re.compile(r"(?:.{80})*?END {5}", re.DOTALL)
_VALUE = re.compile(r" *(?:'((?:[^']|'')*)|([+-]?\d+) *(?:/|$)|([^/]*))")
_REAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([EeDd][+-]?\d+)?")
_RA_UNITS = {"deg": re.compile(r"(?i)/.*deg"), "h": re.compile(r"(?i)/.*\b(h|hrs?|hours?)\b")}
"""Only its comment tells a right ascension in decimal hours from one in degrees."""
_FORM = re.compile(r" *(\d*)([LBIJKEDAXCMPQ])")
_PIXELS = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_CELLS = {"L": "u1", "B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}
_BYTES = dict(zip("LBIJKEDAXCMPQ", (1, 1, 2, 4, 8, 4, 8, 1, 1 / 8, 8, 16, 8, 16), strict=True))


class Header(Mapping[str, Any]):
    """Header cards, each parsed when it is looked up. Long keywords come without HIERARCH."""

    def __init__(self, text: str) -> None:
        starts = range(len(text) - 80, -1, -80)
        self._cards = {text[at : at + 8].rstrip(): at + 9 for at in starts if text[at + 8] == "="}
        for at in starts if "HIERARCH " in text else ():
            if text.startswith("HIERARCH ", at) and (sign := text.find("=", at, at + 79)) > 0:
                self._cards[" ".join(text[at + 9 : sign].upper().split())] = sign + 1
        self.text = text

    def __getitem__(self, key: str) -> Any:
        start = self._cards[key]
        end = start + -start % 80
        quoted, whole, other = _VALUE.match(self.text, start, end).groups()  # type: ignore[union-attr]
        if quoted is not None:
            while quoted.rstrip().endswith("&") and self.text.startswith("CONTINUE", end):
                more = _VALUE.match(self.text, end + 8, end := end + 80)
                quoted = quoted.rstrip()[:-1] + ((more and more[1]) or "")
            return quoted.replace("''", "'").rstrip()
        if key in ("RA", "OBJRA", "RA_OBJ"):
            for unit, comment in _RA_UNITS.items():
                if comment.search(self.text, start, end):
                    return f"{(whole or other).strip()} {unit}"
        if whole is not None:
            return int(whole)
        if _REAL.fullmatch(other := other.strip()):
            return float(other.upper().replace("D", "E"))
        return {"T": True, "F": False}.get(other, other)

    def __contains__(self, key: object) -> bool:
        return key in self._cards

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self._cards else default

    def __iter__(self) -> Iterator[str]:
        return reversed(self._cards)

    def __len__(self) -> int:
        return len(self._cards)


class Hdu(Table):
    """An image or a table. Its data must be loaded before the next HDU is asked for."""

    meta: Header

    def __init__(self, header: Header, stream: IO[bytes]) -> None:
        self.meta, self._stream, self._content = header, stream, b""
        self.name = str(header.get("EXTNAME", "")).strip()
        try:
            axes = range(min(header["NAXIS"], 999), 0, -1)
            self.shape = tuple(range(header[f"NAXIS{axis}"]).stop for axis in axes)
            cells = math.prod(self.shape) + header.get("PCOUNT", 0) if self.shape else 0
            self._size = np.dtype(_PIXELS[header["BITPIX"]]).itemsize * max(int(cells), 0)
        except (KeyError, TypeError) as error:
            raise StarloomError("a FITS header is damaged") from error
        self._end = stream.tell() + self._size
        self._tiled = "ZIMAGE" in header
        self._layouts = [(0, 0, "")]
        self.is_table = header.get("XTENSION") in ("BINTABLE", "TABLE") and not self._tiled
        # TOPCAT keeps a table's description as an image of bytes.
        self.is_image = self._size > 0 and not self.is_table and "VOTMETA" not in header

    @cached_property
    def columns(self) -> dict[str, int]:
        """The heading and the number of each column."""
        count = min(self.meta.get("TFIELDS", 0), 999) if self.is_table else 0
        return {str(self.meta.get(f"TTYPE{n}", f"col{n}")): n for n in range(1, count + 1)}

    @cached_property
    def headings(self) -> list[str]:  # type: ignore[override]
        return list(self.columns)

    def unit(self, heading: str) -> str:
        unit, ucd = (self.meta.get(f"{key}{self.columns[heading]}") for key in ("TUNIT", "TUCD"))
        return with_medium(unit, ucd) or split_heading(heading)[1]

    def load(self, limit: int = MAX_BYTES) -> Self:
        """Read the data, unless they end more than ``limit`` bytes into the file."""
        if self._size and not self._content:
            check_size(self._end, limit)
            self._content = self._read(self._size)
        return self

    def image(self) -> Array:
        """The pixels in their physical values, with NaN where they are BLANK."""
        if self._tiled:
            axes = range(1, min(self.meta["ZNAXIS"], 999) + 1)
            check_size(self._end + 8 * math.prod(self.meta[f"ZNAXIS{axis}"] for axis in axes))
            return np.asarray(self._by_astropy)
        pixels = np.frombuffer(self.load()._content, _PIXELS[self.meta["BITPIX"]])
        return self._physical(pixels.reshape(self.shape), "BSCALE", "BZERO", "BLANK")

    def cells(self, heading: str) -> Array:
        number = self.columns[heading]
        start, size, code = self._layout(number) if self.meta["XTENSION"] != "TABLE" else (0, 0, "")
        if not size or code not in (*_CELLS, "A"):
            return np.asarray(self._by_astropy.field(number - 1))
        rows = np.frombuffer(self.load()._content, "u1", math.prod(self.shape)).reshape(self.shape)
        cells = rows[:, start : start + size]
        if code == "A":
            return np.strings.strip(np.strings.decode(cells.view(f"S{size}")[:, 0], "latin-1"))
        keys = (f"{key}{number}" for key in ("TSCAL", "TZERO", "TNULL"))
        values = (
            cells == ord("T") if code == "L" else self._physical(cells.view(_CELLS[code]), *keys)
        )
        return values[:, 0] if values.shape[1] == 1 else values

    def pieces(self, rows: int) -> Iterator[Self]:
        """A table some rows at a time, however large it is."""
        if self.meta.get("PCOUNT") or self.meta["XTENSION"] == "TABLE" or self._content:
            yield self.load()
            return
        count, width = self.shape
        for start in range(0, count if self.columns and width > 0 else 0, rows):
            piece = copy.copy(self)
            piece.shape = (min(rows, count - start), width)
            check_size(math.prod(piece.shape))
            piece._content = self._read(math.prod(piece.shape))
            yield piece

    def skip(self) -> None:
        """Go to the next header. Some writers leave out the last block's padding."""
        if self._stream.tell() < self._end:
            self._stream.seek(min(self._end, 2**62) - 1)
            self._read(1)
        self._stream.seek(self._end + -self._end % BLOCK)

    def _read(self, size: int) -> bytes:
        if len(content := self._stream.read(size)) < size:
            raise StarloomError("the file is truncated")
        return content

    def _layout(self, number: int) -> tuple[int, int, str]:
        """Where in a row a column starts, its size in bytes, and the letter of its type."""
        known = self._layouts
        while len(known) <= number:
            if not (form := _FORM.match(str(self.meta.get(f"TFORM{len(known)}")))):
                raise StarloomError(f"the format of column {len(known)} is damaged")
            size = math.ceil(int(form[1] or 1) * _BYTES[form[2]])
            known.append((sum(known[-1][:2]), size, form[2]))
        return known[number]

    @cached_property
    def _by_astropy(self) -> Any:
        from astropy.io import fits

        content = (fits.PrimaryHDU().header.tostring() + self.meta.text).encode("latin-1")
        content += self.load()._content + bytes(-self._size % BLOCK)
        with parsing(()):
            return fits.open(io.BytesIO(content))[1].data

    def _physical(self, stored: Array, scale: str, zero: str, null: str) -> Array:
        factor, offset = self.meta.get(scale, 1), self.meta.get(zero, 0)
        values = stored
        if stored.dtype.kind == "i" and (factor, offset) == (1, 2 ** (8 * stored.itemsize - 1)):
            values = stored.astype(f"u{stored.itemsize}")
            values += values.dtype.type(offset)
        elif (factor, offset) != (1, 0):
            values = stored * np.float64(factor) + offset
        if stored.dtype.kind in "iu" and (missing := stored == self.meta.get(null, np.nan)).any():
            # Long integers are names, which a float would round.
            exact = stored.itemsize == 8 and self.is_table
            return np.where(missing, np.nan, values.astype(object if exact else float))
        return values


def read_hdus(path: Path) -> Iterator[Hdu]:
    """The HDUs of a FITS file, which may be gzipped. Errors do not name the file."""
    with open_bytes(path) as stream:
        while (block := stream.read(BLOCK)).startswith((MAGIC, b"XTENSION=")):
            blocks = [block.decode("latin-1")]
            while len(blocks[-1]) == BLOCK and not _END.match(blocks[-1]):
                if len(blocks) > _MAX_HEADER_BLOCKS:
                    raise StarloomError("a FITS header has no end")
                blocks.append(stream.read(BLOCK).decode("latin-1"))
            if len(blocks[-1]) < BLOCK:
                raise StarloomError("the file is truncated")
            yield (hdu := Hdu(Header("".join(blocks)), stream))
            hdu.skip()
