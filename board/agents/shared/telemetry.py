"""The interface and the building blocks for an agent that sends OpenTelemetry with names of its own.

`receivers/otlp` decodes the requests and stores the events.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec

from board.agents.shared import conversation
from board.agents.shared.json_values import as_count, as_number, as_text, as_tokens
from board.model import fields
from board.model.event import JSONObject, RawEvent, RawUsage
from board.model.event_ids import SPAN_USAGE_PREFIX, TELEMETRY_PREFIX
from board.model.jsontext import NotJSON, decode


class Record(msgspec.Struct):
    """A span, an event of a span, or a log record. Ids are hex, and times are epoch seconds."""

    name: str
    attributes: JSONObject
    start: float
    end: float
    trace: str = ""
    span: str = ""
    """For a log record, the span that it was written in."""
    parent: str = ""
    is_span: bool = False
    is_parent_remote: bool | None = None
    """None where the sender does not say. A parent in the same process is certain to be exported too."""
    error: str | None = None
    """The status message of a span that failed, which may be empty."""
    body: object = None
    events: "list[Record]" = []
    resource: JSONObject = {}
    scope: str = ""

    def text(self, *names: str) -> str:
        """The first of these attributes that holds text."""
        return next(filter(None, (as_text(self.attributes.get(name)) for name in names)), "")

    def count(self, *names: str) -> int:
        """The first of these attributes that is not 0."""
        return next(filter(None, (as_count(self.attributes.get(name)) for name in names)), 0)

    def tokens(self, *names: str) -> int:
        return next(filter(None, (as_tokens(self.attributes.get(name)) for name in names)), 0)

    def flag(self, name: str) -> bool | None:
        return {"true": True, "false": False}.get(str(self.attributes.get(name)).lower())

    def json(self, *names: str) -> object:
        """The first of these attributes that is there, decoded if it is JSON text."""
        return next((parsed(value) for name in names if (value := self.attributes.get(name)) is not None), None)

    def session(self, *names: str) -> str:
        """The session that the record or its resource names, as an id that the board can use. Empty if none does."""
        given = (place.get(name) for place in (self.attributes, self.resource) for name in names)
        return next((usable_session_id(str(value)) for value in given if type(value) in (str, int) and value != ""), "")

    @property
    def key(self) -> str:
        """Tells this record from every other, and is the same when an export is retried."""
        if self.is_span:
            return self.span
        content = (self.name, self.end, self.trace, self.span, self.attributes, self.body)
        return hashlib.blake2b(msgspec.json.encode(content, order="sorted"), digest_size=8).hexdigest()


class Report(NamedTuple):
    """What one record says of an event. Several records may report on one event, in any order."""

    event: RawEvent
    defaults: RawEvent | None = None
    """Fields that count only where no other record gives them."""


class Telemetry(NamedTuple):
    """Says which records are an agent's own, and reads them. The GenAI conventions are not applied to those."""

    senders: tuple[str, ...]
    """Its `service.name`s, and the names of its instrumentation scopes."""
    prefix: str
    """How the names of its records start."""
    spans: tuple[str, ...]
    """The names of the spans that `read` uses. The others are dropped before their attributes are decoded."""
    read: Callable[[Record, Sequence[Record]], Iterable[Report]]
    """Takes a record, and the few that follow it in its request."""


def parsed(value: object) -> object:
    """An object or array in place of its JSON text. Anything else stays as it is."""
    if type(value) is str and value[:64].lstrip().startswith(("{", "[")):
        try:
            return decode(value.encode())
        except NotJSON:
            return value
    return value


def usable_session_id(given: str) -> str:
    """A sender's id may be any text. One that breaks the board's rules keeps its plain characters, and gets a hash."""
    try:
        return fields.session_id(given)
    except ValueError:
        plain = "".join(char if char.isalnum() else "-" for char in given[:64])
        return f"{plain}-{hashlib.blake2b(given.encode(), digest_size=6).hexdigest()}"


def event_id(*parts: str) -> str:
    return TELEMETRY_PREFIX + "-".join(parts)


def prompt(record: Record, key: str, text: str) -> RawEvent:
    """`text` is empty where the sender hides prompts."""
    event: RawEvent = {"id": event_id("prompt", key), "ts": record.start, "kind": "prompt"}
    return event | ({"detail": text} if text else {"summary": "A prompt, whose text was not sent"})


def reply(record: Record, text: str) -> RawEvent:
    return {"id": event_id("reply", record.key), "ts": record.end, "kind": "message", "detail": text}


def request(record: Record, usage: RawUsage, *, is_conversation: bool = True) -> RawEvent:
    own_id = SPAN_USAGE_PREFIX + record.key if record.is_span else event_id("usage", record.key)
    event = conversation.model_request() | {"id": own_id, "ts": record.end, "usage": usage}
    return event if is_conversation else conversation.on_the_side(event)


def failed_request(record: Record, reason: str) -> RawEvent:
    """The agent may try again, so this does not end the turn."""
    event: RawEvent = {"id": event_id("failure", record.key), "ts": record.end, "kind": "other", "ok": False}
    return event | {"detail": f"A model request failed: {reason}".removesuffix(": ")}


def timed_call(record: Record) -> RawEvent:
    """The start and duration of a call, from the log record that was written at its end."""
    seconds = (as_number(record.attributes.get("duration_ms")) or 0) / 1000
    return {"ts": record.end - seconds, "duration": round(seconds, 3)}


def turn_stopped(turn: str, ts: float) -> Report:
    """For a span that ends with its turn, even if the turn was interrupted. So the outcome is not known from it."""
    unknown: RawEvent = {"kind": "idle", "summary": "Its turn ended", "facts": {"outcome": "unfinished"}}
    return Report({"id": event_id("end", turn), "ts": ts}, unknown)


def turn_finished(turn: str, ts: float) -> Report:
    event = conversation.turn_finished() | {"id": event_id("end", turn), "facts": {"outcome": "done"}}
    return Report(event, {"ts": ts})


def turn_failed(turn: str, ts: float, reason: str) -> Report:
    event: RawEvent = {"id": event_id("end", turn), "kind": "error", "facts": {"outcome": "failed"}}
    return Report(event | {"summary": reason or None, "detail": reason or None}, {"ts": ts, "summary": "Failed"})
