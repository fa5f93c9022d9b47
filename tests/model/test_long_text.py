"""A long text is masked only at its ends, and an event's extra fields are limited in number."""

import json
import re

import pytest

from board.model.cleaning import MAX_EXTRA_FIELDS, BadEvent, clean, events_in, fit
from board.model.commands.git_lines import announcements
from board.model.masking import Masker
from board.model.text import head_and_tail

FILLER = "an ordinary line of a build's output\n"
TOKEN = "ghp_" + "Zq7" * 12
KEY_LINE = "Zq7" * 10 + "\n"


class CountingMasker(Masker):
    chars = 0

    def text(self, text):
        self.chars += len(text)
        return super().text(text)

    def suspects(self, text):
        self.chars += len(text)
        return super().suspects(text)


def filler(chars):
    return (FILLER * (chars // len(FILLER) + 1))[: chars - 1] + "\n"


def without_size(text):
    return re.sub(r"\[… \S+ \w+ cut …\]", "", text)


@pytest.mark.parametrize("piece", [FILLER, "password=hunter2 and so on "])
def test_masking_does_not_grow_with_the_text(piece):
    masked_chars = []
    for repeats in (20_000, 200_000):
        masker = CountingMasker()
        assert "hunter2" not in clean({"session": "s", "detail": piece * repeats}, masker)["detail"]
        masked_chars.append(masker.chars)
    assert masked_chars[1] < 1.01 * masked_chars[0]


@pytest.mark.parametrize("cut", [32_704, 98_304, 400_000 - 98_304, 400_000 - 32_704])
def test_a_secret_across_a_cut_is_stored_as_if_all_were_masked(cut):
    text = filler(cut - 20) + TOKEN + "\n" + filler(400_000 - cut - 21)
    fitted = fit(text, Masker())
    assert "Zq7" not in fitted
    assert without_size(fitted) == without_size(head_and_tail(Masker().text(text), announcements))


@pytest.mark.parametrize(
    "secret",
    [
        pytest.param("password=" + "Zq7-" * 50_000, id="word"),
        pytest.param("password:" + " " * 120_000 + "Zq7-abc", id="spaces"),
        pytest.param("-----BEGIN PRIVATE KEY-----\n" + KEY_LINE * 7000, id="key"),
        pytest.param("-----\x1b[31mBEGIN\x1b[m PRIVATE KEY-----\n" + KEY_LINE * 7000, id="key that grep coloured"),
        pytest.param("Cookie: " + "a=Zq7; " * 20_000, id="cookies"),
        pytest.param("eyJ" + "Zq7-" * 50_000 + ".ab.cd", id="web token"),
        pytest.param("<<" + "Zq7 " * 50_000 + ">>", id="owner's pattern"),
        pytest.param(f"{TOKEN} " * 5000, id="masks shorten the margin"),
        pytest.param('{"a": "' + "b " * 60_000 + '", "password": "two Zq7"}', id="open quote"),
    ],
)
def test_a_secret_longer_than_the_margin_is_not_stored(secret):
    masker, rest = Masker([r"<<[^>]*>>"]), "plain words\n" * 25_000
    assert "Zq7" not in fit(rest + secret, masker)
    assert "Zq7" not in fit(f"{secret}\n{rest}", masker)


def test_a_commit_line_from_the_middle_is_masked_before_it_is_shortened():
    line = f"[main abc1234] {'x' * 370} {TOKEN}\n"
    fitted = fit(filler(200_000) + line + filler(200_000), Masker())
    assert "[main abc1234]" in fitted
    assert "Zq7" not in fitted


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_too_many_extra_fields_are_refused_in_a_post_and_cut_elsewhere(is_wrapped):
    def event(count):
        extra = {f"k{number}": number for number in range(count)}
        return ({"extra": extra} if is_wrapped else extra) | {"session": "s", "summary": "kept"}

    [whole] = events_in(json.dumps(event(MAX_EXTRA_FIELDS)).encode(), Masker(), print)
    assert whole["extra"]["k999"] == 999
    with pytest.raises(BadEvent, match="at most 1,000 extra fields, and this one has 1,001"):
        events_in(json.dumps(event(MAX_EXTRA_FIELDS + 1)).encode(), Masker(), print)

    cut = clean(event(5000), Masker())
    assert (cut["summary"], len(cut["extra"]), cut["extra"]["…"]) == ("kept", 1000, "[4,001 more fields left out]")
    assert clean(cut, Masker()) == cut
