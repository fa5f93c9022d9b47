"""Sessions as JSON Lines that another board imports: for each session, a header with its identity and its events."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from board.model import fields
from board.model.cleaning import MAX_BATCH, BadEvent, TooLarge, clean, fit
from board.model.event import Event, without
from board.model.forwarding import ID_PREFIX, is_forwarded
from board.model.identity import Identity
from board.model.jsontext import NotJSON, decode_all, encode
from board.model.masking import Masker
from board.model.spellings import Warn
from board.model.tags import checked_tags
from board.model.text import one_line
from board.store.log_lines import LATEST_TS
from board.store.session_files import identity_in, sidecar_content

EXPORT_VERSION = 1

_HEADER = "boardExport"
_COPY_PREFIX = "copy-"
# In UTF-8: DEL, the C1 controls, and the marks that reorder text. JSON itself escapes the other controls.
_TERMINAL_CONTROL = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]")


class ExportedSession(NamedTuple):
    """One session as it was read from an export."""

    session_id: str
    identity: Identity | None
    title: str | None
    tags: list[str]
    events: list[tuple[Event, int]]
    """Each event, with the number of identical events that come before it in the session."""


def is_header(line: object) -> bool:
    return type(line) is dict and _HEADER in line


def header_line(session_id: str, identity: Identity | None, title: str | None, tags: list[str]) -> bytes:
    who = identity and sidecar_content(identity)
    header = {_HEADER: EXPORT_VERSION, "session": session_id, "who": who, "title": title}
    return _line({**header, "tags": tags} if tags else header)


def _line(value: object) -> bytes:
    """An export may be printed, so the characters that a terminal would obey are written as JSON escapes."""
    return _TERMINAL_CONTROL.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), encode(value)) + b"\n"


def content_key(event: Event) -> bytes:
    """The same for identical events, whatever their seq. An import recognises an event with no id by this key."""
    return msgspec.json.encode(without(event, ["seq"]), order="sorted")


class EventEncoder:
    """Encodes one session's events, which must come in timeline order, and numbers the identical ones."""

    def __init__(self) -> None:
        self._ts: float | None = None
        self._seen: Counter[bytes] = Counter()

    def line(self, event: Event) -> bytes:
        line = {name: value for name, value in event.items() if name != "seq"}
        if "id" not in event:
            if event["ts"] != self._ts:
                self._ts, self._seen = event["ts"], Counter()
            if repeat := self._seen[key := content_key(event)]:
                line["repeat"] = repeat
            self._seen[key] += 1
        return _line(line)


def sessions_in(body: bytes, masker: Masker, _: Warn) -> list[ExportedSession]:
    """The sessions of a request."""
    lines = decode_all(body)
    if not lines:
        raise NotJSON("it is empty; send what `board export --format jsonl` wrote")
    if len(lines) > MAX_BATCH:
        raise TooLarge(f"a request holds at most {MAX_BATCH:,} lines: `board import` sends a longer export in parts")
    return list(read_sessions(lines, masker))


def read_sessions(lines: list[Any], masker: Masker) -> Iterator[ExportedSession]:
    """Raises BadEvent with the number of the first bad line. A session's events are complete only at the end."""
    session: ExportedSession | None = None
    for number, line in enumerate(lines, 1):
        try:
            if is_header(line):
                yield (session := _read_header(line, masker))
            elif session is None:
                raise ValueError("an export starts with a header, as `board export --format jsonl` writes it")
            else:
                session.events.append(_read_event(line, session.session_id, masker))
        except ValueError as error:
            raise BadEvent(f"line {number} of {len(lines)}: {error}; none of them was stored") from None


def _own_id(session_id: str) -> str:
    """An import must not change a forwarded session, so the export of one becomes a session of its own."""
    return _COPY_PREFIX + session_id.removeprefix(ID_PREFIX) if is_forwarded(session_id) else session_id


def _read_header(line: dict[str, Any], masker: Masker) -> ExportedSession:
    if line[_HEADER] != EXPORT_VERSION:
        raise ValueError(f"this board reads exports of version {EXPORT_VERSION} only: upgrade it")
    try:
        session_id = _own_id(fields.session_id(line.get("session")))
    except ValueError as error:
        raise ValueError(f"'session' {error}") from None
    identity = identity_in(line.get("who"), masker)
    if identity is None and line.get("who") is not None:
        raise ValueError("'who' must be null, or hold agentId, name, model and task")
    title = one_line(fit(line["title"], masker)) if type(line.get("title")) is str else None
    tags = line.get("tags") or []
    if type(tags) is not list or any(type(tag) is not str for tag in tags):
        raise ValueError("'tags' must be an array of strings")
    return ExportedSession(session_id, identity, title, checked_tags(tags, masker), [])


def _read_event(line: Any, session_id: str, masker: Masker) -> tuple[Event, int]:
    repeat = line.pop("repeat", 0) if type(line) is dict else 0
    event = clean(line, masker)
    event["session"] = _own_id(event["session"])
    if "parent" in event:
        event["parent"] = _own_id(event["parent"])
    for name in ("child", "totalledIn"):
        if name in event.get("facts", ()):
            event["facts"][name] = _own_id(event["facts"][name])
    if event["session"] != session_id:
        raise ValueError("'session' is not that of the header before it")
    if not 0 <= event.get("ts", -1) <= LATEST_TS or type(repeat) is not int or event.pop("running", False):
        raise ValueError("an exported event has a 'ts' before the year 3000, is not 'running', and counts in 'repeat'")
    return event, repeat
