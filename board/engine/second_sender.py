"""Finds the events that a script posted, without ids, about calls that the agent's own record gives too.

The posted event is always stored first, as it was sent. A later line then removes it from the timeline, whichever of
the two arrived first. That line also names the agent's event, so each of those hides one posted event at most.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.event import Event, only
from board.model.event_codes import code_filter
from board.model.event_ids import id_of_line, is_from_agent
from board.model.same_call import COMPARED_KINDS, describes_same, kinds_like
from board.store.timeline import Timeline

_EARLY_SECONDS = 60
_LATE_SECONDS = 600
"""How long before a call's start, and after its end, a script may report it."""
_LONGEST_SECONDS = 3600
"""How far apart the two can be at most, however long the call ran."""
_MOST_COMPARED = 500
_IS_COMPARED = code_filter(COMPARED_KINDS)
_MAY_MATCH = {kind: code_filter(kinds_like(kind)) for kind in COMPARED_KINDS}


def removals_of_copies(registry: Registry, session: Session, lines: Sequence[Event] | None) -> list[Event]:
    """Takes the lines that a session has just gained, or None to look at all of it. May raise OSError."""
    # An agent gives a subagent's hooks the id of the main session, so that is where a script posts them.
    root = main_session(registry, session)
    summary = root.log.summary
    if not (summary.has_event_without_id and summary.has_event_from_agent):
        return []
    if lines is None:
        first, last = session.state.started_at or 0, session.state.last_at or 0
    elif times := [line["ts"] for line in lines if line["kind"] in COMPARED_KINDS]:
        first, last = min(times), max(times)
    else:
        return []
    search = _Search(root, [root, *registry.descendants(root)])
    if lines is None or any("id" in line for line in lines):
        return list(
            search.removals(_posted_between(root, first - _EARLY_SECONDS, last + _LONGEST_SECONDS), first, last)
        )
    if session is not root:
        return []
    earlier_lines = root.log.timeline().lines - len(lines)
    new = [seq for seq in _posted_between(root, first, last) if seq > earlier_lines]
    return list(search.removals(new, 0, last + _EARLY_SECONDS))


def main_session(registry: Registry, session: Session) -> Session:
    seen = {session.id}
    while session.parent and session.parent not in seen and (parent := registry.get(session.parent)):
        seen.add(parent.id)
        session = parent
    return session


class _Search:
    """One search of a family's logs, which reads no event twice."""

    def __init__(self, root: Session, family: list[Session]) -> None:
        self._root = root
        self._family = family
        self._read: dict[str, Event] = {}
        self._taken: set[str] = set()

    def removals(self, seqs: list[int], own_from: float, own_to: float) -> Iterator[Event]:
        """Pairs these posted events with the agent's events of one period."""
        for posted in self._root.log.read(seqs):
            ts = posted["ts"]
            start, end = max(own_from, ts - _LONGEST_SECONDS), min(own_to, ts + _EARLY_SECONDS)
            # Tokens count only on the timeline, and the agent's record may lack these.
            if "usage" not in posted and (mark := self._take_original(posted, start, end)):
                removal: Event = {"id": id_of_line(posted["seq"]), "removed": True, "facts": {"sourceId": mark}}
                yield only(posted, ("ts", "session", "kind", "summary")) | removal

    def _take_original(self, posted: Event, start: float, end: float) -> str | None:
        """Returns the mark of the nearest event that is the same call, and that hides no other copy yet."""
        root = self._root
        for _, place, seq in sorted(self._candidates(posted, start, end))[:_MOST_COMPARED]:
            member = self._family[place]
            mark = f"copy-of:{member.id}:{seq}"
            if mark in self._taken or root.log.timeline().seq_of(mark):
                continue
            if mark not in self._read:
                [self._read[mark]] = member.log.read([seq])
            if is_from_agent(self._read[mark]) and describes_same(posted, self._read[mark], root.state.cwd or ""):
                self._taken.add(mark)
                return mark
        return None

    def _candidates(self, posted: Event, start: float, end: float) -> Iterator[tuple[float, int, int]]:
        """The distance in time, the session's place in the family, and the seq. No log is read for this."""
        ts, kinds = posted["ts"], _MAY_MATCH.get(posted["kind"], _IS_COMPARED)
        for place, member in enumerate(self._family):
            if (member.state.last_at or 0) >= start and (member.state.started_at or 0) <= end:
                timeline = member.log.timeline()
                for position in _positions_between(timeline, start, end, kinds):
                    seq = timeline.order[position]
                    ended = timeline.times[seq] + timeline.event_index.lengths[position]
                    if timeline.id_hashes[seq] and ts <= ended + _LATE_SECONDS:
                        yield abs(ts - timeline.times[seq]), place, seq


def _posted_between(session: Session, start: float, end: float) -> list[int]:
    timeline = session.log.timeline()
    seqs = (timeline.order[position] for position in _positions_between(timeline, start, end, _IS_COMPARED))
    return [seq for seq in seqs if not timeline.id_hashes[seq]]


def _positions_between(timeline: Timeline, start: float, end: float, kinds: bytes) -> Iterator[int]:
    low, high = timeline.position_at(start), timeline.position_at(math.nextafter(end, math.inf))
    return itertools.compress(range(low, high), timeline.event_index.codes[low:high].translate(kinds))
