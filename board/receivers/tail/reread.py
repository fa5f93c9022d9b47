"""Compares what a newer parser gives for a transcript with what is stored, and decides what may be taken away.

The file may also have been cut since it was first read, and nothing must go just because its line did. So a stored
event or its usage is removed only on proof that the file still has the line, and a turn that has lost lines is not
revised. A parser can also take things away outright, with `removed` or `facts.unset`.
"""

import contextlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from board.engine.copies import CopyFinder
from board.model import fields
from board.model.event import Event, without
from board.model.event_ids import millisecond_of
from board.model.jsontext import NotJSON, decode
from board.model.revision import Rank, best_of, merge, rank_of
from board.receivers.tail.packing import unpacked
from board.store.jsonl import whole_lines
from board.store.log import SessionLog

_COMPARED_CHARS = 80
_MIN_DISTINCTIVE_ID_CHARS = 8
_OPENER_FIELDS = ("agent", "origin")


def reconciled(events: list[Event], log: SessionLog, transcript: str) -> list[Event]:
    """Takes all that the parser now gives for the transcript's own session. Returns what to store in REREAD mode."""
    timeline = log.timeline()
    stored = {event["seq"]: event for event in log.read(timeline.order)}
    pairs, leftovers = _paired(events, stored, log)
    unpaid = [old["usage"].get("request") for new, old in pairs if "usage" in old and "usage" not in new]
    in_file, requests_in_file = _search_file(transcript, leftovers, set(filter(None, unpaid)))
    lost = [event for event in leftovers if event["seq"] not in in_file and _text_of(event)]

    turn_starts = [event["ts"] for event in stored.values() if event["kind"] == "prompt"]
    cut_turns = {bisect_right(turn_starts, event["ts"]) for event in lost}
    may_relabel = not lost and not any(map(_is_other_witness, stored.values()))
    opener_fields = {name for event in events for name in _OPENER_FIELDS if name in event}
    result = []
    for new, old in pairs:
        if old and bisect_right(turn_starts, old["ts"]) in cut_turns and rank_of(new) <= rank_of(old):
            new = without(best_of(new, old), ["seq"])  # the stored event wins, and the new one only fills gaps
        elif old:
            unset = [name for name in _OPENER_FIELDS if may_relabel and name in old and name not in opener_fields]
            if "usage" not in new and old.get("usage", {}).get("request") in requests_in_file:
                unset.append("usage")
            if unset:
                new = new | {"facts": {**new.get("facts", {}), "unset": new.get("facts", {}).get("unset", []) + unset}}
        result.append(new)
    # An event that a hook also reported is kept.
    dropped = [event for event in leftovers if event["seq"] in in_file and "hook" not in event["facts"]]
    removals: list[Event] = [{"session": event["session"], "id": event["id"], "removed": True} for event in dropped]
    return result + removals


def _paired(
    events: list[Event], stored: dict[int, Event], log: SessionLog
) -> tuple[list[tuple[Event, Event]], list[Event]]:
    """Each new event with its stored copy, which is empty if it has none; and the transcript's other stored events.

    A new event in the same millisecond and of the same kind as one that is no longer given is that event, whose id
    the parser has changed. It goes under the stored id, and so keeps its `seq`.
    """
    timeline, copies = log.timeline(), CopyFinder(log)
    seqs = [timeline.seq_of(copies.addressed(event)["id"]) for event in events]
    leftovers: defaultdict[tuple[int, str], list[Event]] = defaultdict(list)
    for seq in sorted(stored.keys() - set(seqs)):
        if "id" in stored[seq] and _is_from_transcript(stored[seq]):
            leftovers[millisecond_of(stored[seq]["ts"]), stored[seq]["kind"]].append(stored[seq])
    pairs = []
    for new, found in zip(events, seqs, strict=True):
        old = stored.get(found or 0, {})
        if found is None and (same := leftovers.get((millisecond_of(new.get("ts", 0)), new.get("kind", "")))):
            old = same.pop(0)
            address: Event = {"id": old["id"], "facts": {"sourceId": new["id"]}}
            new = merge(new, address)
        pairs.append((new, old))
    return pairs, [event for same in leftovers.values() for event in same]


def _is_from_transcript(event: Event) -> bool:
    return rank_of(event) in (Rank.TRANSCRIPT, Rank.TRANSCRIPT_RESULT)


def _is_other_witness(event: Event) -> bool:
    """Whether a hook or a sender may have said who opened the session, which no parser may then take back."""
    names_opener = any(name in event for name in (*_OPENER_FIELDS, "name"))
    return "hook" in event.get("facts", ()) or (names_opener and not _is_from_transcript(event))


def _text_of(event: Event) -> str:
    return (event.get("cmd") or event.get("detail", "")).lstrip()[:_COMPARED_CHARS]


def _search_file(transcript: str, events: list[Event], requests: set[str]) -> tuple[set[int], set[str]]:
    """The seqs of the events whose line the file still has, and the request ids that it still has.

    An event's line has the event's time, and its id or the start of its text.
    """
    by_time: defaultdict[int, list[Event]] = defaultdict(list)
    for event in events:
        by_time[millisecond_of(event["ts"])].append(event)
    seqs: set[int] = set()
    found_requests: set[str] = set()
    for line in _lines_of(transcript) if events or requests else ():
        candidates = [event for millisecond in by_time.keys() & _times_in(line) for event in by_time[millisecond]]
        if candidates or requests:
            texts = list(_texts_in(line))
            seqs.update(event["seq"] for event in candidates if _is_among(event, texts))
            found_requests |= requests.intersection(texts)
    return seqs, found_requests


def _lines_of(transcript: str) -> Iterator[object]:
    with unpacked(transcript) as (file, _):
        for line in whole_lines(file):
            with contextlib.suppress(NotJSON):
                yield decode(line.data or b"")


def _is_among(event: Event, texts: list[str]) -> bool:
    start = _text_of(event)
    has_id = len(event["id"]) >= _MIN_DISTINCTIVE_ID_CHARS and event["id"] in texts
    return has_id or (bool(start) and any(text.lstrip().startswith(start) for text in texts))


def _times_in(line: object) -> set[int]:
    """Agents name a line's time differently, so each of the line's own fields is tried."""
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
