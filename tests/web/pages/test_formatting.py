import pytest

from board.web.pages import formatting, markup


@pytest.mark.parametrize(
    ("function", "value", "text"),
    [
        (formatting.duration, 0.04, "40ms"),
        (formatting.duration, 0.9999, "1s"),
        (formatting.duration, 59.7, "1m 00s"),
        (formatting.duration, 3725, "1h 02m"),
        (formatting.money, 0.001, "<$0.01"),
        (formatting.money, 1234.5, "$1,234.50"),
        (formatting.compact, 999_600, "1.0M"),
    ],
)
def test_formatting(function, value, text):
    assert function(value) == text


def test_a_diff_numbers_its_lines_only_where_they_are_known():
    diff = "@@ -7,2 +9,2 @@\n same\n-old\n+new\n[… 1 kB cut …]\n+later"
    lines = [(line.kind, line.number) for line in markup.diff_lines(diff, "a.py")]
    assert lines == [("hunk", None), ("same", 9), ("removed", 8), ("added", 10), ("hunk", None), ("added", None)]


def test_only_web_addresses_become_links():
    html = markup.Markdown()("[a](https://example.test/) [b](/ui/stream) [c](src/cart.py)")
    assert html.count("href") == 1
    assert 'rel="noopener noreferrer"' in html
