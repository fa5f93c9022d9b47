import pytest

from board.web.pages import markup, wording


@pytest.mark.parametrize(
    ("word", "value", "text"),
    [
        (wording.duration, 0.04, "40ms"),
        (wording.duration, 0.9999, "1s"),
        (wording.duration, 59.7, "1m 00s"),
        (wording.duration, 3725, "1h 02m"),
        (wording.money, 0.001, "<$0.01"),
        (wording.money, 1234.5, "$1,234.50"),
        (wording.compact, 999_600, "1.0M"),
        (wording.exact, "ls \u202e\r\x1b[2Krm", "ls \\u202e\\r\\x1b[2Krm"),
        (wording.output, "10%\r\x1b[32m100%\x1b[0m\r\ndone", "100%\ndone"),
    ],
)
def test_wording(word, value, text):
    assert word(value) == text


def test_a_diff_numbers_its_lines_only_where_they_are_known():
    diff = "@@ -7,2 +9,2 @@\n same\n-old\n+new\n[… 1 kB cut …]\n+later"
    lines = [(line.kind, line.number) for line in markup.diff_lines(diff, "a.py")]
    assert lines == [("hunk", None), ("same", 9), ("removed", 8), ("added", 10), ("hunk", None), ("added", None)]


def test_only_web_addresses_become_links():
    html = markup.Markdown()("[a](https://example.test/) [b](/ui/stream) [c](src/cart.py)")
    assert html.count("href") == 1
    assert 'rel="noopener noreferrer"' in html
