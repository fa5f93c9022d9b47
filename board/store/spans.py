"""Computes when a session worked and when it waited for the person.

The cost depends mainly on the number of turns, because the events between them are skipped by byte searches.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from board.model.event_codes import KINDS, code_filter
from board.model.state import PASSIVE, TURN_EDGES
from board.model.status import QUIET_AFTER, StatusInfo
from board.store.timeline import Timeline
from board.system.time_slice import in_thread

_MOST_EVENTS_ON_THE_LOOP = 20_000
_EDGES = code_filter(TURN_EDGES)
_WORK = code_filter(set(KINDS) - TURN_EDGES - PASSIVE - {"other"} | {"prompt"})
_WAITS = code_filter(["wait"])
_KEYS = code_filter(["keys"])


class Span(NamedTuple):
    start: float
    end: float
    seq: int


class Spans(NamedTuple):
    """A session's turns and waits. Turns never overlap, waits never overlap, and each wait lies within a turn."""

    turns: list[Span]
    waits: list[Span]

    @property
    def waited(self) -> float:
        return sum(wait.end - wait.start for wait in self.waits)

    @property
    def worked(self) -> float:
        return max(0, sum(turn.end - turn.start for turn in self.turns) - self.waited)


def spans_of(timeline: Timeline, state: StatusInfo, now: float, positions: range | None = None) -> Spans:
    """With `positions`, only the turns that reach into that part of the timeline, and perhaps the one before them."""
    index = timeline.event_index
    return _spans(timeline.order, timeline.times, index.lengths, index.codes, state, now, positions)


async def all_spans_of(timeline: Timeline, state: StatusInfo, now: float) -> Spans:
    """Like `spans_of`. A thread works on a copy of a long timeline."""
    if len(timeline.order) <= _MOST_EVENTS_ON_THE_LOOP:
        return spans_of(timeline, state, now)
    index = timeline.event_index
    return await in_thread(_spans, timeline.order[:], timeline.times[:], index.lengths[:], index.codes[:], state, now)


def _spans(
    order: Sequence[int],
    times: Sequence[float],
    lengths: Sequence[float],
    codes: bytearray,
    state: StatusInfo,
    now: float,
    positions: range | None = None,
) -> Spans:
    is_wait, is_keys = codes.translate(_WAITS), codes.translate(_KEYS)
    turns: list[Span] = []
    waits: list[Span] = []
    for first, last, edge in _turns(codes, range(len(order)) if positions is None else positions):
        start, end = times[order[first]], times[order[last]] + lengths[last]
        if edge is None:
            end = max(end, now) if state.status in ("working", "waiting") else end
        elif times[order[edge]] - end < QUIET_AFTER or is_wait[last]:
            # After a longer silence the turn was probably killed, and must not last until the session is next opened.
            end = times[order[edge]]
        turns.append(Span(start, end, order[first]))
        at = is_wait.find(1, first, last + 1)
        while at >= 0:
            asked = times[order[at]]
            after = is_keys.find(0, at + 1, last + 1)
            answered = asked + lengths[at] if lengths[at] else times[order[after]] if after >= 0 else end
            if state.status == "waiting" and asked == state.since:
                answered = now
            asked = max(asked, waits[-1].end) if waits else asked
            waits.append(Span(asked, max(asked, min(answered, end)), order[at]))
            at = is_wait.find(1, at + 1, last + 1)
    return Spans(turns, waits)


def _turns(codes: bytearray, positions: range) -> Iterator[tuple[int, int, int | None]]:
    """Yields the positions of each turn's first and last work, and of the event that ends the turn, if any."""
    is_edge, is_work = codes.translate(_EDGES), codes.translate(_WORK)
    first = is_work.find(1, max(0, is_edge.rfind(1, 0, positions.start)))
    while 0 <= first < positions.stop:
        edge = is_edge.find(1, first + 1)
        if edge < 0:
            yield first, is_work.rfind(1), None
            return
        yield first, is_work.rfind(1, first, edge), edge
        first = is_work.find(1, edge)
