from html.parser import HTMLParser

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from starloom.report.page import Chapter, Gallery, PageTable, Picture, Text, number, render


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        blocks = [Text(text), Text(text, "heading"), PageTable([text], [[text]])]
        self.feed(render(text, [Chapter("a", text, [*blocks, Gallery([Picture(text, "AA")])])]))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, [name for name, _ in attrs]))

    def handle_data(self, data):
        self.texts.append(data)


@given(st.text("<>&\"'/{}%#!-= ;aé星", min_size=2, max_size=30).map("[{}]".format))
@example('"><script>alert(1)</script>')
@example("{{ 7 * 7 }} &amp; <!--")
def test_any_text_stays_text(text):
    page = Parsed(text)
    assert page.tags == Parsed("plain").tags
    assert page.texts.count(text) == 8


@pytest.mark.parametrize(
    ("value", "digits", "signed", "written"),
    [
        (59266, 0, False, "59,266"),
        (12345.6, 0, False, "12346"),
        (-0.076, 2, True, "−0.08"),
        (-0.001, 2, True, "+0.00"),
        (None, 2, True, "–"),
        (float("nan"), 0, False, "–"),
    ],
)
def test_numbers_are_written_for_reading(value, digits, signed, written):
    assert number(value, digits, signed=signed) == written
