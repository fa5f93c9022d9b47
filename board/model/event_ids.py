"""Ids for the events that an agent gives no id of its own, such as a prompt or an interruption.

Such an id has a stem, which says what the event is (`prompt-<hash of its text>`), and a part that tells it from other
events with that stem. A transcript and a hook know the same event by different ids, so `engine/copies.py` pairs them
by stem and time. Logs from release 0.1.0 hold a third form, `<stem>-<count>`, which is paired in the same way.
"""

from typing import NamedTuple

from board.model.event import Event
from board.model.revision import Rank, rank_of

TELEMETRY_PREFIX = "otel-"
"""Starts the id of each event that was made from OpenTelemetry."""
SPAN_USAGE_PREFIX = "otel-spanusage-"
"""Starts the id of usage that an agent reported in a span, and may report in a log record too."""

_LINE_PREFIX = "line:"
_TRANSCRIPT_RANKS = frozenset({Rank.TRANSCRIPT, Rank.TRANSCRIPT_RESULT})


class TranscriptId(NamedTuple):
    stem: str
    millisecond: int
    nth: int


def transcript_id(stem: str, ts: float, nth: int = 1) -> str:
    """`ts` must be the event's own time. `nth` counts the events that have this stem within one millisecond."""
    return f"{stem}@{millisecond_of(ts)}" + (f".{nth}" if nth > 1 else "")


def hook_id(stem: str, key: str) -> str:
    """The id of a hook's event. `key` must be the same when a payload is delivered twice, so that it is stored once."""
    return f"{stem}@hook-{key}"


def millisecond_of(ts: float) -> int:
    return round(ts * 1000)


def parse_transcript_id(event_id: str) -> TranscriptId | None:
    stem, _, rest = event_id.partition("@")
    time, _, nth = rest.partition(".")
    if time.isdecimal() and (not nth or nth.isdecimal()) and len(rest) < 30:
        return TranscriptId(stem, int(time), int(nth or 1))
    return None


def stem_of(event_id: str) -> str | None:
    """The id's stem, or None if the id is not in a transcript's, a hook's or the counted form."""
    if "@" in event_id:
        return event_id.partition("@")[0]
    stem, _, count = event_id.rpartition("-")
    return stem if count.isdecimal() else None


def id_of_line(seq: int) -> str:
    """The id by which the board revises an event that was posted without one."""
    return f"{_LINE_PREFIX}{seq}"


def line_named_by(revision: Event) -> int | None:
    """The inverse of `id_of_line`. A sender's own event may have such an id too, but has no `facts.sourceId`."""
    event_id = revision["id"]
    if event_id.startswith(_LINE_PREFIX) and "sourceId" in revision.get("facts", ()):
        number = event_id.removeprefix(_LINE_PREFIX)
        return int(number) if number.isdecimal() and len(number) < 12 else None
    return None


def is_from_agent(event: Event) -> bool:
    """Whether one of the board's own readers made the event from an agent's files or hooks."""
    return "facts" in event and "rank" in event["facts"]


def is_from_telemetry(event: Event) -> bool:
    return event.get("id", "").startswith(TELEMETRY_PREFIX)


def is_from_hook_only(event: Event) -> bool:
    """Whether only a hook has reported this event, so that it can still be paired with a transcript's copy."""
    rank = rank_of(event)
    if rank in _TRANSCRIPT_RANKS or "sourceId" in (facts := event.get("facts", {})):
        return False
    return "@hook-" in event["id"] or ("@" not in event["id"] and (rank == Rank.HOOK or "hook" in facts))
