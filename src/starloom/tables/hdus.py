"""The HDUs of a FITS file, whose headers and data astropy parses.

They are handed to it one at a time, since ``fits.open`` sees too much before it can be checked: it
unpacks a gzipped HDU whatever its size, drops one that is cut short, and hangs on an absurd NAXIS.
"""

import math
import re
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.tables.files import check_size, open_bytes, parsing
from starloom.tables.headings import split_heading
from starloom.tables.table import Table, with_medium

MAGIC = b"SIMPLE  ="
_BLOCK, _CARD = 2880, 80
_END = re.compile(rb"(?s)(.{80})*?END[ \0]{5}")
_CONTINUED = re.compile(rb"(?s).{80}(?:CONTINUE.{72})*")
_MOST_HEADER_BLOCKS, _MOST_COLUMNS = 2000, 999
_PRINTABLE = b" " * 32 + bytes(range(32, 127)) + b"?" * 129
"""A translation of bytes into those that astropy takes in a header."""
_LAYOUT = re.compile(
    r"SIMPLE|XTENSION|BITPIX|NAXIS\d*|[PG]COUNT|BSCALE|BZERO|BLANK|TFIELDS|THEAP|Z.+"
    r"|T(TYPE|FORM|BCOL|DIM|NULL|SCAL|ZERO)\d+"
)
"""The keywords that say how the data are stored. A fault in any other must not cost the data."""
_RA_UNITS = {"deg": "(?i)deg", "h": r"(?i)\b(h|hrs?|hours?)\b"}
"""Only its comment tells a right ascension in decimal hours from one in degrees."""


@lru_cache(maxsize=4096)
def _keyword(image: bytes) -> str:
    """A card's. A survey's files share most of their cards, so each is parsed only once."""
    from astropy.io import fits

    return str(fits.Card.fromstring(image.translate(_PRINTABLE)).rawkeyword.upper())


@lru_cache(maxsize=4096)
def _value(image: bytes) -> Any:
    from astropy.io import fits

    with parsing(StarloomError):
        card = fits.Card.fromstring(image.translate(_PRINTABLE))
        try:
            value = card.rawvalue
        except fits.VerifyError:  # Text without its quotes, for one.
            card.verify("silentfix+ignore")
            value = card.value
        if str(value).startswith("=") and re.match(rb".{8}=[^ ]", image):  # no space after it
            return _value(image[:9] + b" " + image[9:].rstrip())
        if card.keyword in ("RA", "OBJRA", "RA_OBJ") and isinstance(value, int | float):
            units = (unit for unit, sign in _RA_UNITS.items() if re.search(sign, card.comment))
            return next((f"{value} {unit}" for unit in units), value)
    if isinstance(value, str) and "?" in value:  # It may stand for a byte of an α.
        typed = re.search(re.escape(value).replace(r"\?", "[^ ->@-~]").encode(), image)
        return typed[0].decode(errors="backslashreplace") if typed else value
    return "" if isinstance(value, fits.Undefined) else value


class Header(Mapping[str, Any]):
    """A header's values, with "" for one that is blank. Long keywords come without HIERARCH."""

    def __init__(self, stored: bytes) -> None:
        self._cards, end = dict[str, bytes](), _END.match(stored)
        with parsing(StarloomError):
            for image in _CONTINUED.findall(stored, 0, end.end() if end else len(stored)):
                self._cards.setdefault(_keyword(image), image)

    def __getitem__(self, key: str) -> Any:
        return _value(self._cards[key])

    def __contains__(self, key: object) -> bool:
        return key in self._cards

    def __iter__(self) -> Iterator[str]:
        return iter(self._cards)

    def __len__(self) -> int:
        return len(self._cards)

    def count(self, key: str) -> int:
        """The value of a keyword that counts axes, pixels, columns or bytes."""
        if not isinstance(count := self.get(key), int) or count < 0:
            raise StarloomError(f"a FITS header is damaged: {key} is not a count")
        return count

    def shape(self, key: str = "NAXIS") -> tuple[int, ...]:
        """The lengths of the axes, in NumPy's order."""
        return tuple(self.count(f"{key}{axis}") for axis in range(self.count(key), 0, -1))

    @cached_property
    def headings(self) -> list[str]:
        """Of each column of a table."""
        if (count := self.count("TFIELDS")) > _MOST_COLUMNS:
            raise StarloomError("a FITS header is damaged: TFIELDS is too large")
        return [str(self.get(f"TTYPE{n}") or f"col{n}") for n in range(1, count + 1)]

    @cached_property
    def row_type(self) -> np.dtype:
        """A table's row as it is stored."""
        return np.dtype(self.table_of(b"", 0).columns.dtype).newbyteorder(">")

    def table_of(self, content: bytes, rows: int) -> Any:
        """astropy's HDU of some rows of a table, with the headings col1, col2 and so on."""
        if self.get("ZTABLE"):
            raise StarloomError("the table is compressed with fpack: unpack it with funpack")
        changes: dict[str, Any] = {"NAXIS2": rows}
        for n in range(1, len(self.headings) + 1):
            changes[f"TTYPE{n}"] = f"col{n}"  # It refuses headings that are blank or alike.
            if re.match(r"\d*[PQ]", str(self.get(f"TFORM{n}"))):  # It rounds scaled ragged arrays.
                changes |= {f"TSCAL{n}": "", f"TZERO{n}": ""}
        return self.hdu_of(content, changes)

    def hdu_of(self, content: bytes, changes: Mapping[str, Any] = {}) -> Any:
        """astropy's HDU of these data."""
        from astropy.io import fits

        layout = {key: self[key] for key in self if _LAYOUT.fullmatch(key)} | dict(changes)
        header = fits.Header({key: value for key, value in layout.items() if value != ""})
        stored = b"".join([header.tostring().encode(), content, bytes(-len(content) % _BLOCK)])
        # As unsigned integers, an image's BLANK pixels would stay.
        return fits.HDUList.fromstring(stored, uint=bool(changes), character_as_bytes=True)[0]


_table_header = lru_cache(maxsize=128)(Header)
"""A survey's tables share their headers, and astropy takes 30 ms over the columns of SDSS's."""


class Hdu(Table):
    """An image or a table, whose data come next in ``stream``.

    Attributes
    ----------
    shape
        Of an image, as it is when unpacked; or a table's rows, and the bytes in each.
    size
        Of the data as they are stored, in bytes.
    """

    meta: Header

    def __init__(self, header: Header, stream: IO[bytes]) -> None:
        self.meta, self._stream, self._start, self._content = header, stream, stream.tell(), b""
        if (bits := header.get("BITPIX")) not in (8, 16, 32, 64, -32, -64):
            raise StarloomError("a FITS header is damaged: it gives no size")
        axes, heap = header.shape(), header.count("PCOUNT") if "PCOUNT" in header else 0
        self.size = abs(int(bits)) // 8 * (math.prod(axes) + heap) if axes else 0
        self.shape = header.shape("ZNAXIS") if "ZIMAGE" in header else axes
        # fpack names an image that had no name, and TOPCAT keeps a table's description as one.
        self.name = str(header.get("EXTNAME", "")).strip().removeprefix("COMPRESSED_IMAGE")
        self.is_table = header.get("XTENSION") in ("BINTABLE", "TABLE") and "ZIMAGE" not in header
        self.is_image = self.size > 0 and not self.is_table and "VOTMETA" not in header
        self._numbers = {h: n for n, h in enumerate(header.headings if self.is_table else (), 1)}
        self.headings = list(self._numbers)
        for key in ("BSCALE", "BZERO") if self.is_image else ():
            if header.get(key) and isinstance(header[key], str):
                raise StarloomError(
                    f"{key} is in quotes: write it as a number if the pixels are still to be "
                    "scaled, or else delete it"
                )

    @property
    def unpacked_size(self) -> int:
        """In bytes, with the header."""
        pixel = abs(self.meta.get("ZBITPIX", 0)) // 8
        return _CARD * len(self.meta) + max(self.size, pixel * math.prod(self.shape))

    def unit(self, heading: str) -> str:
        unit, ucd = (self.meta.get(f"{key}{self._numbers[heading]}") for key in ("TUNIT", "TUCD"))
        return with_medium(unit, ucd) or split_heading(heading)[1]

    def load(self) -> Self:
        """Fetch the data, so that they outlast the open file."""
        self._content = self._content or _read(self._stream, self._start, self.size)
        return self

    def image(self) -> Array:
        """The pixels in their physical values, with NaN where they are BLANK."""
        with parsing(StarloomError):
            return np.asarray(self.meta.hdu_of(self.load()._content).data)

    def cells(self, heading: str) -> Array:
        """With NaN for null values, which astropy leaves in, and blanks, which it reads as 0."""
        number, (rows, width) = self._numbers[heading], self.shape
        form, null, scale, zero = (
            self.meta.get(f"{key}{number}") for key in ("TFORM", "TNULL", "TSCAL", "TZERO")
        )
        is_binary = self.meta["XTENSION"] == "BINTABLE"
        # To decode one column astropy sets up all, so it is not asked for text or plain numbers.
        is_plain = is_binary and re.fullmatch(r"\d*[ABIJKED]", str(form)) and not (scale or zero)
        with parsing(StarloomError):
            records = np.ndarray(rows, self.meta.row_type, self.load()._content, strides=(width,))
            stored = records[f"col{number}"]
            values = stored if is_plain else np.asarray(self._decoded[f"col{number}"])
        if values.dtype.kind == "S":
            return np.array(list(map(_text, values.flat)), str).reshape(values.shape)
        if values.dtype == object:
            return np.fromiter((_ragged(row, null, scale, zero) for row in values), object)
        if not is_binary:
            values = _blanked(values, np.isin(np.strings.strip(stored), [b"", str(null).encode()]))
        elif isinstance(null, int) and stored.dtype.kind in "iu":
            values = _blanked(values, (stored == null).reshape(values.shape))
        return values.reshape(rows, *(size for size in values.shape[1:] if size != 1))

    @cached_property
    def _decoded(self) -> Any:
        return self.meta.table_of(self._content, self.shape[0]).data

    def first_row(self, *names: str) -> dict[str, Any]:
        """Those of the cells with these upper-case headings that the table has."""
        columns = {name: self.cells(self.find(name)) for name in names if self.has(name)}
        return {name: cells.flat[0] for name, cells in columns.items() if cells.size}

    def pieces(self, rows: int) -> Iterator["Hdu"]:
        """A table some rows at a time, however large it is. Ragged arrays need it whole."""
        count, width = self.shape
        if self.meta.get("PCOUNT"):
            check_size(self.size)
            yield self
            return
        for start in range(0, count if width else 0, rows):
            self._stream.seek(self._start + start * width)
            piece = Hdu(self.meta, self._stream)
            piece.shape = (min(rows, count - start), width)
            piece.size = math.prod(piece.shape)
            check_size(piece.size)
            yield piece.load()


def _text(cell: bytes) -> str:
    return cell.partition(b"\0")[0].decode(errors="backslashreplace").strip()


def _ragged(cell: Array, null: Any, scale: Any, zero: Any) -> Array | str:
    if cell.dtype.kind == "U":
        return "".join(cell)
    return np.where(cell == null, np.nan, cell * float(scale or 1) + (zero or 0))


def _blanked(values: Array, missing: Array) -> Array:
    """Long integers are names, which a float would round."""
    if not missing.any():
        return values
    exact = values.dtype.kind in "iu" and values.itemsize == 8
    return np.where(missing, np.nan, values.astype(object if exact else float))


def read_hdus(path: Path) -> Iterator[Hdu]:
    """The HDUs of a FITS file, which may be gzipped. Errors do not name the file."""
    with open_bytes(path) as stream:
        yield from hdus_in(stream)


def hdus_in(stream: IO[bytes]) -> Iterator[Hdu]:
    """As ``read_hdus``. A primary image that fpack has moved to an extension is first again."""
    hdus = _as_stored(stream)
    for primary in islice(hdus, 1):
        moved = [] if len(primary.meta) > 36 or primary.shape else list(islice(hdus, 1))
        yield from moved if any("ZSIMPLE" in hdu.meta for hdu in moved) else [primary, *moved]
    yield from hdus


def _as_stored(stream: IO[bytes]) -> Iterator[Hdu]:
    while (block := stream.read(_BLOCK)).startswith((MAGIC, b"XTENSION")):
        stored = _whole_header(block, stream)
        header = _table_header(stored) if b"TABLE" in stored[:_CARD] else Header(stored)
        start, hdu = stream.tell(), Hdu(header, stream)
        yield hdu
        if hdu.size and stream.tell() != start + hdu.size:
            _read(stream, min(start + hdu.size, 2**62) - 1, 1)
        stream.seek(start + hdu.size + -hdu.size % _BLOCK)  # The last may lack its padding.
    # A stray line may follow the last HDU, or a little padding. Anything more was an HDU.
    rest = block + stream.read(3 * _BLOCK)
    if len(rest) > 3 * _BLOCK or len(rest.strip(b"\0 ")) >= _BLOCK // 2:
        raise StarloomError("a FITS header is damaged: the rest of the file cannot be read")


def _whole_header(block: bytes, stream: IO[bytes]) -> bytes:
    """This block and those that follow it, up to the one with the card END."""
    blocks = [block]
    while len(block) == _BLOCK and not _END.match(block):
        blocks.append(block := stream.read(_BLOCK))
        if block.startswith(b"XTENSION") or len(blocks) > _MOST_HEADER_BLOCKS:
            raise StarloomError("a FITS header is damaged: it has no end")
    if len(block) < _BLOCK:
        raise StarloomError("the file is truncated")
    return b"".join(blocks)


def _read(stream: IO[bytes], start: int, size: int) -> bytes:
    stream.seek(start)
    if len(content := stream.read(size)) < size:
        raise StarloomError("the file is truncated")
    return content
