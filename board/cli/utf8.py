"""Refuses a file for `board import` that is not UTF-8. It never guesses which encoding the file has instead."""

import codecs
import contextlib
import errno
import functools
from collections.abc import Generator
from pathlib import Path

from board.receivers.tail.packing import unpacked
from board.store.jsonl import MAX_LINE, reading

_START_BYTES = 64


def refuse_wide_text(path: Path) -> None:
    """Raises OSError. JSON in UTF-16 or UTF-32 can pass for UTF-8, but has a zero byte beside each ASCII character."""
    with contextlib.closing(_lines(path)) as lines:
        start = b"".join(line for _, line in zip(range(_START_BYTES), lines, strict=False))[:_START_BYTES]
    if b"\0" in start and start.replace(b"\0", b"").lstrip(b"\xfe\xff \t\r\n").startswith(b"{"):
        raise _not_utf8(1)


def torn_lines(path: Path) -> int:
    """How many lines have a damaged character. Raises OSError if the file as a whole is not UTF-8.

    A file is taken for damaged UTF-8 only if most of its lines that go beyond ASCII are sound.
    """
    sound = torn = first_torn = 0
    for number, line in enumerate(_lines(path), 1):
        if not line.isascii():
            try:
                codecs.utf_8_decode(line.rstrip(), "strict", False)  # a line that was cut may end in half a character
                sound += 1
            except UnicodeDecodeError:
                torn, first_torn = torn + 1, first_torn or number
    if torn and torn >= sound:
        raise _not_utf8(first_torn)
    return torn


def _lines(path: Path) -> Generator[bytes, None, None]:
    with (unpacked if path.suffix == ".zst" else reading)(str(path)) as (file, _):
        yield from iter(functools.partial(file.readline, MAX_LINE), b"")


def _not_utf8(line: int) -> OSError:
    return OSError(errno.EILSEQ, f"it is not UTF-8 (line {line:,}). Save it as UTF-8, and import it again")
