"""Writing a FITS header (FITS Standard 4.0, §4)."""

from collections.abc import Iterable, Iterator

BLOCK = 2880
"""Headers and data are padded to whole blocks of this many bytes."""
_WIDTH = 80
_COMMENT_WIDTH = 72
_TEXT_WIDTH = 68

Card = tuple[str, str | int] | tuple[str, str, str]
"""A keyword and its value, in printable ASCII. Text that is short may have a remark."""


def header_of(cards: Iterable[Card]) -> bytes:
    """A whole header. Long text goes on in CONTINUE cards, and a long comment in more comments."""
    lines = [*(line for card in cards for line in _lines(*card)), "END"]
    text = "".join(line[:_WIDTH].ljust(_WIDTH) for line in lines)
    return (text + " " * (-len(text) % BLOCK)).encode("ascii")


def _lines(keyword: str, value: str | int, remark: str = "") -> Iterator[str]:
    if not isinstance(value, str):
        yield f"{keyword:8}= {'FT'[value] if isinstance(value, bool) else value:>20}"
    elif keyword == "COMMENT":
        for start in range(0, len(value), _COMMENT_WIDTH):
            yield f"COMMENT {value[start : start + _COMMENT_WIDTH]}"
    elif len(text := value.replace("'", "''")) <= _TEXT_WIDTH:
        quoted = f"'{text:8}'"
        yield f"{keyword:8}= {quoted:20}" + f" / {remark}" * bool(remark)
    else:
        lead = f"{keyword:8}= "
        while text:
            piece = text[: _TEXT_WIDTH - 1]
            piece = piece[:-1] if piece.count("'") % 2 else piece  # a doubled quote stays whole
            text = text[len(piece) :]
            yield f"{lead}'{piece}{'&' * bool(text or piece.endswith('&'))}'"
            lead = "CONTINUE  "
        if value.endswith("&"):  # it would be taken for the sign that more follows
            yield f"{lead}''"
