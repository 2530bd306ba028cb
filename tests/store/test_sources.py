import ast
import io
import re
import tokenize

from starloom.store.sources import PACKAGE, without_remarks

CODE = '''"""A module."""

LIMIT = 3  # it's "three"
"""Its meaning."""


def colour(name):
    """The first line.

    A "quoted" word, and a # sign.
    """
    # A comment.
    return "#fff" if name == 'a # b' else name
'''


def test_remarks_do_not_count_and_text_does():
    bare = "LIMIT = 3\ndef colour(name):\n    return \"#fff\" if name == 'a # b' else name"
    assert without_remarks(CODE) == bare
    assert without_remarks(CODE.replace("#fff", "#ffe")) != bare


def test_no_code_of_the_package_is_taken_for_a_remark():
    for path in PACKAGE.rglob("*.py"):
        source = path.read_text("utf-8")
        lines = source.splitlines()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", 0), str):
                lines[node.lineno - 1 : node.end_lineno] = [""] * (
                    node.end_lineno - node.lineno + 1
                )
        expected = re.sub(r"\s", "", "".join(_without_comments("\n".join(lines))))
        assert re.sub(r"\s", "", without_remarks(source)) == expected, path


def _without_comments(source):
    lines = source.splitlines()
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            lines[token.start[0] - 1] = lines[token.start[0] - 1][: token.start[1]]
    return lines
