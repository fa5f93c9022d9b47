"""Reads a log's lines as events, checked and masked, since any program may have written them."""

from collections.abc import Iterable
from typing import IO

from board.model.cleaning import clean
from board.model.event import Event
from board.model.jsontext import NotJSON, decode
from board.model.masking import Masker
from board.model.revision import Versions, first_version, next_version
from board.store.jsonl import LogChanged, read_line, salvage

LATEST_TS = 32_503_680_000  # the year 3000; later dates break the platform's calendar functions

Span = tuple[int, int]
"""Where a line starts and ends."""


def parse_line(data: bytes | None, session_id: str, masker: Masker) -> tuple[Event | None, str | None]:
    """Returns a line's event and its problem. A salvaged line has both, and a blank line has neither."""
    if data is None:
        return None, "longer than 128 MiB"
    if data.isspace():
        return None, None
    problem = None
    try:
        raw = decode(data)
    except NotJSON:
        raw, problem = salvage(data), "not JSON"
    if type(raw) is dict:
        raw["session"] = session_id  # the file's name decides, so a renamed copy is a new session
    try:
        event = clean(raw, masker)
    except ValueError as error:
        return None, problem or masker.text(str(error))
    if event.get("ts", 0) > LATEST_TS:
        return None, "'ts' is after the year 3000"
    return None if event.get("running") else event, problem


def read_versions(file: IO[bytes], spans: Iterable[Span], session_id: str, masker: Masker) -> Versions:
    """Reads one event's lines. Raises LogChanged if the lines are no longer there."""
    return versions_in((read_line(file, start, end - start) for start, end in spans), session_id, masker)


def versions_in(lines: Iterable[bytes], session_id: str, masker: Masker, versions: Versions | None = None) -> Versions:
    """Parses one event's lines, and adds them to `versions`. Raises LogChanged for a line that holds no event."""
    versions = Versions() if versions is None else versions
    for line in lines:
        event, _ = parse_line(line, session_id, masker)
        if event is None:
            raise LogChanged
        # A line that another program wrote may lack the fields that the board always writes.
        versions.add(next_version(event, versions.current, masker) if versions else first_version(event, 0, masker))
    return versions
