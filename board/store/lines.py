"""Reads JSON Lines files that another program may be writing, or that something has damaged."""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from board.model.jsontext import NotJSON, decode

MAX_LINE = 128 * 1024 * 1024

_MOST_SALVAGE_TRIES = 20


class Line(NamedTuple):
    data: bytes | None
    """With its newline. None for a line past MAX_LINE."""
    length: int


def whole_lines(file: IO[bytes]) -> Iterator[Line]:
    """From the file's position on, split on the byte `\\n` only.

    A last line with no newline is given, as if it had one, only if it is a whole JSON object.
    """
    while data := file.readline(MAX_LINE + 1):
        if data.endswith(b"\n"):
            yield Line(data, len(data))
        elif len(data) > MAX_LINE:
            length = len(data)
            while data and not data.endswith(b"\n"):
                data = file.readline(1 << 20)
                length += len(data)
            if not data:
                return
            yield Line(None, length)
        else:
            if data.rstrip().endswith(b"}") and _object_in(data) is not None:
                yield Line(data + b"\n", len(data) + 1)
            return


def salvage(data: bytes) -> dict[str, Any] | None:
    """The whole object at the end of a damaged line, as when a writer appends after half a line."""
    start = salvageable_from(data)
    return None if start is None else _object_in(data[start:])


def salvageable_from(data: bytes) -> int | None:
    start = 0
    for _ in range(_MOST_SALVAGE_TRIES):
        start = data.find(b'{"', start + 1)
        if start < 0:
            break
        if _object_in(data[start:]) is not None:
            return start
    return None


def _object_in(data: bytes) -> dict[str, Any] | None:
    try:
        value = decode(data)
    except NotJSON:
        return None
    return value if type(value) is dict else None
