"""Finds the events that a script posted, without ids, about calls that the agent's own record gives too.

The posted event is always stored first, as it was sent. A later line then removes it from the timeline, whichever of
the two arrived first. That line also names the agent's event, so each of those hides one posted event at most.
"""

from collections.abc import Iterator, Sequence

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.event import Event, only
from board.model.event_codes import code_filter
from board.model.event_ids import id_of_line, is_from_agent
from board.model.same_call import COMPARED_KINDS, describes_same

_EARLY_SECONDS = 60
_LATE_SECONDS = 600
"""How long before a call's start, and after its end, a script may report it."""
_LONGEST_CALL_SECONDS = 3600
_MOST_COMPARED = 500
_IS_COMPARED = code_filter(COMPARED_KINDS)


def removals_of_copies(registry: Registry, session: Session, lines: Sequence[Event] | None) -> list[Event]:
    """Takes the lines that a session has just gained, or None to look at all of it. May raise OSError."""
    # An agent gives a subagent's hooks the id of the main session, so that is where a script posts them.
    root = _main_session(registry, session)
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
    if lines is not None and all("id" not in line for line in lines):
        return list(search.removals(first, last, 0, last + _EARLY_SECONDS)) if session is root else []
    return list(search.removals(first - _EARLY_SECONDS, last + _LONGEST_CALL_SECONDS, first, last))


def _main_session(registry: Registry, session: Session) -> Session:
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
        self._untaken: dict[tuple[str, int], Event | None] = {}

    def removals(self, posted_from: float, posted_to: float, own_from: float, own_to: float) -> Iterator[Event]:
        """Pairs the posted events of one period with the agent's events of another."""
        for posted in self._root.log.read(_seqs_between(self._root, posted_from, posted_to, with_id=False)):
            ts = posted["ts"]
            start, end = max(own_from, ts - _LONGEST_CALL_SECONDS), min(own_to, ts + _EARLY_SECONDS)
            # Tokens count only on the timeline, and the agent's record may lack these.
            if "usage" not in posted and (mark := self._take_original(posted, start, end)):
                removal: Event = {"id": id_of_line(posted["seq"]), "removed": True, "facts": {"sourceId": mark}}
                yield only(posted, ("ts", "session", "kind", "summary")) | removal

    def _take_original(self, posted: Event, start: float, end: float) -> str | None:
        ts, candidates = posted["ts"], []
        for place, member in enumerate(self._family):
            if (member.state.last_at or 0) >= start and (member.state.started_at or 0) <= end:
                times = member.log.timeline().times
                seqs = _seqs_between(member, start, end, with_id=True)
                candidates += [(abs(ts - times[seq]), place, seq) for seq in seqs]
        for _, place, seq in sorted(candidates)[:_MOST_COMPARED]:
            member = self._family[place]
            own = self._read_untaken(member, seq)
            if own and _is_in_time(ts, own) and describes_same(posted, own, self._root.state.cwd or ""):
                self._untaken[member.id, seq] = None
                return _mark_for(own)
        return None

    def _read_untaken(self, member: Session, seq: int) -> Event | None:
        if (member.id, seq) not in self._untaken:
            [event] = member.log.read([seq])
            is_free = is_from_agent(event) and not self._root.log.timeline().seq_of(_mark_for(event))
            self._untaken[member.id, seq] = event if is_free else None
        return self._untaken[member.id, seq]


def _seqs_between(session: Session, start: float, end: float, *, with_id: bool) -> list[int]:
    timeline = session.log.timeline()
    low, high = timeline.position_at(start), timeline.position_at(end + 1e-6)
    compared = timeline.event_index.codes[low:high].translate(_IS_COMPARED)
    pairs = zip(timeline.order[low:high], compared, strict=True)
    return [seq for seq, is_compared in pairs if is_compared and bool(timeline.id_hashes[seq]) == with_id]


def _is_in_time(posted_at: float, own: Event) -> bool:
    """A hook's duration leaves out the wait for permission, so the time counts from `facts.started` where known."""
    return posted_at <= own["facts"].get("started", own["ts"]) + own.get("duration", 0) + _LATE_SECONDS


def _mark_for(own: Event) -> str:
    return f"copy-of:{own['session']}:{own['id']}"
