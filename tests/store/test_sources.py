import functools

import pytest

from starloom.store import sources
from starloom.store.sources import Code

CODE = b'''"""A module."""

import starloom.errors
if TYPE_CHECKING:
    from starloom.ssf import load

LIMIT = 3  # from starloom.gp import nothing
"""Its meaning."""
TABLE = files("starloom") / "data" / "table.csv"


def colour(name):
    """Not "data/unused.csv"."""
    from starloom.store import (cache as kept,)
    if name:
        read("data/colours/red.txt", [1], [2, 3])
    return "#fff"
'''


def test_imports_and_data_are_found_in_code_and_not_in_remarks():
    code = Code.parse(CODE)
    assert set(code.imports) == {"starloom.errors", "starloom.store", "starloom.store.cache"}
    assert set(code.data) == {"table.csv", "colours"}


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        (b"A module", b"Other words", False),
        (b'"""Its meaning."""', b"", False),
        (b"# from", b"\n\n# from", False),
        (b"[2, 3]", b"[2,\n 3,]", False),
        (b"#fff", b"#ffe", True),
        (b"= 3", b"= 3.0", True),
        (b"[1], [2, 3]", b"[1, 2], [3]", True),
        (b"    return", b"        return", True),
    ],
)
def test_only_a_change_of_meaning_changes_the_digest(old, new, counts):
    assert old in CODE
    assert (Code.parse(CODE.replace(old, new)).digest != Code.parse(CODE).digest) == counts


def test_a_key_is_kept_until_the_code_changes_or_the_entry_is_damaged(tmp_path, monkeypatch):
    def key():
        for function in (sources.code_key, sources._package_state, sources._code, sources._modules):
            function.cache_clear()
        return sources.code_key("starloom.one")

    (package := tmp_path / "starloom").mkdir()
    (cache := tmp_path / "cache").mkdir()
    (package / "one.py").write_text("LIMIT = 3")
    with monkeypatch.context() as patch:
        # Copies, so that the real package's entries stay as they are.
        for name in ("code_key", "_package_state", "_code", "_modules"):
            patch.setattr(sources, name, functools.cache(getattr(sources, name).__wrapped__))
        patch.setattr(sources, "PACKAGE", package)
        patch.setattr(sources, "cache_folder", lambda _: cache)
        first = key()
        assert (key(), sources._code.cache_info().misses) == (first, 0)
        (entry,) = cache.iterdir()
        for damaged in (b"", b"\xff", b"x" + entry.read_bytes()[1:]):
            entry.write_bytes(damaged)
            assert key() == first
        (package / "one.py").write_text("LIMIT = 3  # the same")
        assert key() == first
        (package / "one.py").write_text("LIMIT = 30")
        assert key() != first
