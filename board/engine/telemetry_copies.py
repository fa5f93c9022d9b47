"""Finds the events from OpenTelemetry that a better source gives too, whichever of the two arrived first.

An agent's transcript and hooks tell a session better than its telemetry does, so they replace its timeline whole.
Tokens are compared request by request, because hooks have none, and a transcript lacks the requests made on the side.
"""

import math
from collections.abc import Iterator, Sequence

from board.engine.registry import Registry
from board.engine.second_sender import main_session
from board.engine.session import Session
from board.model.event import Event, only
from board.model.event_codes import code_filter
from board.model.event_ids import SPAN_USAGE_PREFIX, is_from_telemetry
from board.model.revision import token_count

SESSION_FIELDS = ("source", "model", "parent", "agent", "name")
"""The fields that telemetry must not set in a session that has a better source."""

_SAME_REQUEST_SECONDS = 900
"""A transcript may time a request by its start, and telemetry by its end."""
_IS_USAGE = code_filter(("usage",))
_SPAN, _OTHER_TELEMETRY, _AGENT = range(3)


def revisions_for_telemetry(registry: Registry, session: Session, lines: Sequence[Event] | None) -> Iterator[Event]:
    """Takes the lines that a session has just gained, or None to look at all of it. May raise OSError."""
    summary = session.log.summary
    # Older releases of some agents report a subagent's requests as their main session's.
    root = main_session(registry, session)
    if summary.has_event_from_agent and summary.telemetry_steps:
        for event in session.log.read(session.log.timeline().order):
            if is_from_telemetry(event) and event["kind"] != "usage":
                yield _removal(event)
            elif is_from_telemetry(event) and (names := [name for name in SESSION_FIELDS if name in event]):
                yield only(event, ("session", "id")) | {"facts": {"unset": names}}
    if not (summary.telemetry_requests or root.log.summary.telemetry_requests):
        return
    if lines is None:
        times = [session.state.started_at or 0, session.state.last_at or 0]
    else:
        times = [line["ts"] for line in lines if "usage" in line or line.get("removed") is False]
    family = [root, *registry.descendants(root)]
    if times and any(_may_hold_copies(member) for member in family):
        yield from map(_removal, _repeated_requests(family, min(times), max(times)))


def _may_hold_copies(session: Session) -> bool:
    return session.log.summary.has_event_from_agent or session.log.summary.has_span_usage


def _repeated_requests(family: list[Session], first: float, last: float) -> Iterator[Event]:
    """The requests from telemetry, near this period, for which a better source has one with the same input.

    The two share no id. The output is not compared, because a transcript may note it before the reply is whole.
    """
    start, end = first - _SAME_REQUEST_SECONDS, last + _SAME_REQUEST_SECONDS
    unmatched: dict[int, list[Event]] = {}
    for member in family:
        if member.log.summary.telemetry_requests:
            for event in member.log.read(_seqs_between(member, start, end, only_usage=True)):
                if is_from_telemetry(event) and "usage" in event:
                    unmatched.setdefault(_input_of(event), []).append(event)
    for member in family if unmatched else ():
        seqs = _seqs_between(member, start, end, only_usage=not member.log.summary.has_event_from_agent)
        # A copy is usually among the newest events, so most searches read only a few.
        while seqs and any(unmatched.values()):
            for event in member.log.read(seqs[-16:]):
                if "usage" in event and (same := unmatched.get(_input_of(event))):
                    yield from (copy for copy in same if _quality(copy) < _quality(event))
                    same[:] = [copy for copy in same if _quality(copy) >= _quality(event)]
            del seqs[-16:]


def _seqs_between(session: Session, start: float, end: float, *, only_usage: bool) -> list[int]:
    if (session.state.last_at or 0) < start or (session.state.started_at or 0) > end:
        return []
    timeline = session.log.timeline()
    positions = range(timeline.position_at(start), timeline.position_at(math.nextafter(end, math.inf)))
    codes = timeline.event_index.codes
    return [timeline.order[position] for position in positions if not only_usage or _IS_USAGE[codes[position]]]


def _input_of(event: Event) -> int:
    return token_count(event["usage"]) - event["usage"].get("output", 0)


def _quality(event: Event) -> int:
    if not is_from_telemetry(event):
        return _AGENT
    return _SPAN if event["id"].startswith(SPAN_USAGE_PREFIX) else _OTHER_TELEMETRY


def _removal(event: Event) -> Event:
    return only(event, ("session", "id")) | {"removed": True}
