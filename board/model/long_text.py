"""Masks only the two ends of a long text, which are all that is stored of it.

Each end is masked together with a margin that is then cut away, so a secret that lies across the cut is still seen
whole. Where the margin cannot settle that, it is widened, up to the whole text.
"""

import re

from board.model.masking import Masker
from board.model.text import FIELD_BYTES, without_terminal_codes

LONG_TEXT_CHARS = 4 * FIELD_BYTES
"""A text up to this length is masked whole."""

STORED_CHARS = FIELD_BYTES // 2
"""The most that is stored of each end."""

_MARGIN_CHARS = 32 * 1024  # no rule looks further than about 8 KiB, apart from those that `_ends_secrets` covers
_END_OF_WORD_OR_COOKIES = re.compile(r"""[{}<|&"']|(?<![;\s])\s""", re.ASCII)


def with_ends_masked(text: str, masker: Masker) -> str:
    """The text, masked at least as far as `head_and_tail` keeps it. The caller must cut away or mask the middle."""
    size = STORED_CHARS + 2 * _MARGIN_CHARS
    # An owner's pattern can match a stretch of any length.
    if len(text) > LONG_TEXT_CHARS and not masker.matches_added(text):
        while 2 * size < len(text):
            if (head := _masked_head(text, size, masker)) and (tail := _masked_tail(text, size, masker)):
                return head + text[size:-size] + tail
            size *= 8
    return masker.text(text)


def _masked_head(text: str, size: int, masker: Masker) -> str | None:
    if not _ends_secrets(text, size - _MARGIN_CHARS, size - _MARGIN_CHARS // 2):
        return None
    head = masker.text(text[:size])
    return head if len(head) >= STORED_CHARS + _MARGIN_CHARS else None


def _masked_tail(text: str, size: int, masker: Masker) -> str | None:
    start = len(text) - size
    if not _ends_secrets(text, start, start + _MARGIN_CHARS // 2):
        return None
    tail = masker.text(given := text[start:])
    if len(tail) < STORED_CHARS + _MARGIN_CHARS:
        return None
    # How much of a quoted value is masked depends on whether a quote was left open before it.
    for quote in "\"'":
        if quote in text and not masker.text(quote + given).endswith(tail[-STORED_CHARS:]):
            return None
    return tail


def _ends_secrets(text: str, start: int, end: int) -> bool:
    """Whether every secret that began before `start` is over by `end`. Words, cookies and keys can be of any length."""
    if text.find("\x1b", 0, end) >= 0:  # the masker also looks for secrets that colours have split
        plain = without_terminal_codes(text[:end])
        if not _ends_plain_secrets(plain, len(without_terminal_codes(text[:start])), len(plain)):
            return False
    return _ends_plain_secrets(text, start, end)


def _ends_plain_secrets(text: str, start: int, end: int) -> bool:
    key = text.rfind("-----BEGIN", 0, end)
    return (key < 0 or text.find("-----END", key, end) >= 0) and bool(_END_OF_WORD_OR_COOKIES.search(text, start, end))
