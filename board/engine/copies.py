"""Finds the stored event that an incoming one is a copy of, where the two have different ids.

`model/event_ids.py` explains why they can differ. A stored event never changes its id.
"""

from board.model.event import Event
from board.model.event_ids import millisecond_of, parse_transcript_id, stem_of
from board.model.revision import merge
from board.store.log import SessionLog
from board.store.timeline import Timeline

_SAME_MOMENT_SECONDS = 60


def has_transcript_copy(timeline: Timeline, hook_event_id: str, ts: float) -> bool:
    """Whether a transcript has given an event that `CopyFinder` would have paired with this hook's event."""
    stem, is_from_hook, _ = hook_event_id.partition("@hook-")
    copies = set(timeline.with_stem(stem)).difference(timeline.from_hook_only(stem)) if is_from_hook else ()
    return any(abs(timeline.times[seq] - ts) <= _SAME_MOMENT_SECONDS for seq in copies)


class CopyFinder:
    """Finds the stored copies for one batch of events in one log. No stored event is paired with two incoming ids."""

    def __init__(self, log: SessionLog) -> None:
        self._log = log
        self._paired: dict[str, Event] = {}
        """For each incoming id, the fields (`id`, and perhaps `facts.sourceId`) that point it at its stored copy."""
        self._taken: set[int] = set()

    def addressed(self, event: Event) -> Event:
        """Gives a transcript's event the id of its stored copy, if there is one. May raise OSError."""
        event_id, timeline = event["id"], self._log.timeline()
        if event_id in self._paired:
            return merge(event, self._paired[event_id])
        if not timeline.lines or (parsed := parse_transcript_id(event_id)) is None or timeline.seq_of(event_id):
            return event
        same_time = timeline.with_stem_at(parsed.stem, parsed.millisecond)[parsed.nth - 1 :]
        if same_time and same_time[0] not in self._taken:
            return self._pair(event, same_time[0], {})
        hooked = [seq for seq in timeline.from_hook_only(parsed.stem) if seq not in self._taken]
        if not hooked or "kind" not in event:
            return event
        distance = {seq: abs(timeline.times[seq] - parsed.millisecond / 1000) for seq in hooked}
        nearest = min(hooked, key=distance.__getitem__)
        # Payloads that were posted long afterwards carry no useful time, but they are in order.
        seq = nearest if distance[nearest] <= _SAME_MOMENT_SECONDS else min(hooked)
        return self._pair(event, seq, {"facts": {"sourceId": event_id}})

    def addressed_from_export(self, event: Event) -> Event:
        """Like `addressed`, for an export. The other board may have stored the same event under another form of id."""
        timeline, stem = self._log.timeline(), stem_of(event["id"])
        if stem is None or timeline.seq_of(event["id"]):
            return event
        same_time = timeline.with_stem_at(stem, millisecond_of(event["ts"]))
        for stored in self._log.read([seq for seq in same_time if seq not in self._taken]):
            if stored["id"].count("@") != event["id"].count("@") or "@hook-" in stored["id"] + event["id"]:
                return self._pair(event, stored["seq"], {})
        return event

    def _pair(self, event: Event, seq: int, note: Event) -> Event:
        self._taken.add(seq)
        address = self._paired[event["id"]] = note | {"id": self._log.read([seq])[0]["id"]}
        return merge(event, address)
