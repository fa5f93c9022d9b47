"""Deals with the stored events that a newer parser no longer gives for a transcript.

The file may also have been cut since it was first read, and an event must never go just because its line did. So a
stored event is removed only on proof that the file still has its line. A parser can also remove an event outright, by
giving its id with `removed`.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator

from board.engine.copies import CopyFinder
from board.model import fields
from board.model.event import Event
from board.model.event_ids import millisecond_of
from board.model.jsontext import NotJSON, decode
from board.model.revision import Rank, merge, rank_of
from board.receivers.tail.packing import unpacked
from board.store.jsonl import whole_lines
from board.store.log import SessionLog

_COMPARED_CHARS = 80
_MIN_DISTINCTIVE_ID_CHARS = 8


def reconciled(events: list[Event], log: SessionLog, transcript: str) -> list[Event]:
    """Takes all that the parser now gives for the transcript's own session. Adds the removals.

    A new event in the same millisecond and of the same kind as one that is no longer given is that event, whose id
    the parser has changed. It goes under the stored id, and so keeps its `seq`.
    """
    timeline, copies = log.timeline(), CopyFinder(log)
    seqs = [timeline.seq_of(copies.addressed(event)["id"]) for event in events]
    leftovers: defaultdict[tuple[int, str], list[Event]] = defaultdict(list)
    for stored in log.read(sorted(set(timeline.order).difference(seqs))):
        if "id" in stored and rank_of(stored) in (Rank.TRANSCRIPT, Rank.TRANSCRIPT_RESULT):
            leftovers[millisecond_of(stored["ts"]), stored["kind"]].append(stored)
    result = []
    for event, seq in zip(events, seqs, strict=True):
        if seq is None and (same := leftovers.get((millisecond_of(event.get("ts", 0)), event.get("kind", "")))):
            address: Event = {"id": same.pop(0)["id"], "facts": {"sourceId": event["id"]}}
            event = merge(event, address)
        result.append(event)
    # An event that a hook also reported is kept.
    dropped = [event for same in leftovers.values() for event in same if "hook" not in event["facts"]]
    for event in _still_in_file(dropped, transcript):
        result.append({"session": event["session"], "id": event["id"], "removed": True})
    return result


def _still_in_file(events: list[Event], transcript: str) -> Iterator[Event]:
    """The events for which the file has a line with their time, and with their id or the start of their text."""
    by_time: defaultdict[int, list[Event]] = defaultdict(list)
    for event in events:
        by_time[millisecond_of(event["ts"])].append(event)
    if not by_time:
        return
    with unpacked(transcript) as (file, _):
        for line in whole_lines(file):
            try:
                value = decode(line.data or b"")
            except NotJSON:
                continue
            for millisecond in by_time.keys() & _times_in(value):
                texts = list(_texts_in(value))
                yield from (found := [event for event in by_time[millisecond] if _is_among(event, texts)])
                by_time[millisecond] = [event for event in by_time[millisecond] if event not in found]


def _is_among(event: Event, texts: list[str]) -> bool:
    start = (event.get("cmd") or event.get("detail", ""))[:_COMPARED_CHARS]
    has_id = len(event["id"]) >= _MIN_DISTINCTIVE_ID_CHARS and event["id"] in texts
    return has_id or (bool(start) and any(text.lstrip().startswith(start.lstrip()) for text in texts))


def _times_in(line: object) -> set[int]:
    """Agents name a line's time differently, so each of its own fields is tried."""
    times = set()
    for value in line.values() if type(line) is dict else ():
        with contextlib.suppress(ValueError):
            times.add(millisecond_of(fields.timestamp(value)))
    return times


def _texts_in(value: object) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if type(item) is str:
            yield item
        elif isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
