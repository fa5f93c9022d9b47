"""What becomes of escape sequences and direction marks in a sender's text."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from board.cli.terminal import event_lines
from board.model import text
from board.model.masking import Masker
from board.web.pages.markup import Markdown

LINK = "\x1b]8;;https://example.test/a\x1b\\docs\x1b]8;;\x1b\\"
UNCHANGED = ["👩‍👩‍👧 ❤️", "می‌خواهم", "שלום\u200f (1)\nok", "a\tb\n[31m"]


@pytest.mark.parametrize(
    ("sent", "shown"),
    [
        ("\x1b[1;31mred\x1b(B\x1b[m\x0f \x1b[38:2::1:2:3mrgb\x1b[4:3m", "red rgb"),
        (f"see {LINK}.", "see docs."),
        ("\x1b]0;title\x07a\x1bP1$r0m\x1b\\b\x1b_Gf=1;AAAA\x1b\\c", "abc"),
        ("\x1bPtmux;\x1b\x1b]52;c;AAAA\x07\x1b\\a", "a"),
        ("\x1b[?25l\x1b[2 q\x1b7\x1b=a\x1b[200~b\x1bc", "ab"),
        ("\x9b31ma\x9bm\x9d8;;http://x.test\x9cb\x9d8;;\x9c\x90q#0\x9cc", "abc"),
        ("cut \x1b[38;5…", "cut …"),
        ("cut \x1b]8;;https://exa…", "cut …"),
        ("cut \x1b]8;;https://exa\nnext \x1b[3\nlast\x1b", "cut \nnext \nlast"),
        ("saidâ\x80\x9d and went on", r"saidâ\x80\x9d and went on"),
        ("pasted\rlines\r\nhere\x00", "pasted\nlines\nhere\\x00"),
        ("all \u202edeliaf\u202c \u2067tests\u2069", r"all \u202edeliaf tests"),
        ("\u200f10 - 2\nשלום", "10 - 2\nשלום"),
        *((one, one) for one in UNCHANGED),
    ],
)
def test_text_to_read(sent, shown):
    assert text.plain(sent) == shown


def test_output_shows_the_last_state_of_a_redrawn_line():
    output = "10%\r\x1b[32m100%\x1b[0m\r\n⠙\x1b[1G\x1b[0Kadded 3\nN\bNA\bAME"
    assert text.terminal_text(output) == "100%\nadded 3\nNAME"


def test_no_part_of_a_command_is_hidden():
    command = "ls \u202e\r\x1b]0;rm -rf x\x07"
    spelled = r"ls \u202e\r\x1b]0;rm -rf x\x07"
    assert text.escape_controls(command) == text.plain_request(f"\x1b[1m{command}") == spelled
    event = {"ts": 0, "kind": "wait", "summary": f"run {command}", "cmd": command}
    assert event_lines(event, with_body=True).count(spelled) == 2


def test_a_cut_leaves_no_half_of_a_code():
    for shift in range(len(LINK) + 2):
        shown = text.plain(text.head_and_tail("x" * shift + f"{LINK} " * 2000 + "x" * shift))
        assert re.fullmatch(r"[docsx ]+\n\[… \d+ kB cut …\]\n[docsx ]+", shown), shift


def test_a_secret_that_reads_whole_without_its_colours_is_masked():
    assert "fakepass" not in Masker().text("\x1b[38:5:1mDB_PASSWORD\x1b(B\x1b[m=fakepass1")


PIECES = [*"\x1b\x9b\x9c\x9d\x90\x07\b\r\n\u202e\u2067[]P\\;:3m(B a`<>", "&#x202e;", "http://a.test/%1B%E2%80%AE"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_nothing_that_acts_is_left(sent):
    for shown in (text.plain(sent), text.terminal_text(sent), text.plain_request(sent), Markdown()(sent)):
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", shown)
    assert text.plain(text.plain(sent)) == text.plain(sent)
