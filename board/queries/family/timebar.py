"""Samples a family's timelines along one time axis, so that a time bar costs the same for any length of session."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from board.model.event_codes import Result, code_filter
from board.queries.family.reader import SessionReader
from board.queries.results.review import Lane, Timebar, TimebarMark
from board.queries.totals import request_totals
from board.store.ledger import total
from board.store.spans import Span, Spans
from board.store.timeline import Timeline

WIDTH = 1000

_BUCKET_WIDTH = 12  # a lane has at most one mark of each kind in a bucket
_MIN_MARK_WIDTH = 2.5
_MIN_BREAK_SECONDS = 120
_MAX_BREAKS = 12
_MAX_SUBAGENT_LANES = 60
_MARK_FILTERS = {
    "read": code_filter(["read", "search", "web"]),
    "command": code_filter(["command", "test", "check", "git", "tool"]),
    "edit": code_filter(["edit"]),
    "failure": code_filter(results=[Result.FAILED]),
    "prompt": code_filter(["prompt"]),
}


class Axis:
    """Maps times to positions. The longest pauses are cut short, so that a night does not take up most of the bar."""

    def __init__(self, turns: Iterable[Span]) -> None:
        ordered = sorted(turns)
        self.start = self.end = ordered[0].start
        pauses = []
        for start, end, _ in ordered:
            if start - self.end > _MIN_BREAK_SECONDS:
                pauses.append((start - self.end, self.end))
            self.end = max(self.end, end)
        longest = sorted(pauses)[-_MAX_BREAKS:]
        drawn_length = max(1.0, self.end - self.start - sum(length for length, _ in longest)) / 40
        self._breaks = sorted((at, length) for length, at in longest if length > drawn_length)
        self._times, lengths = [self.start], [0.0]
        for at, length in self._breaks:
            lengths.append(lengths[-1] + at - self._times[-1])
            lengths.append(lengths[-1] + drawn_length)
            self._times += [at, at + length]
        lengths.append(lengths[-1] + max(self.end - self._times[-1], 0.001))
        self._times.append(max(self.end, self._times[-1] + 0.001))
        self._xs = [WIDTH * length / lengths[-1] for length in lengths]
        self.bucket_starts = [self.time(x) for x in range(0, WIDTH, _BUCKET_WIDTH)]

    def x(self, ts: float) -> float:
        return _interpolate(ts, self._times, self._xs)

    def time(self, x: float) -> float:
        return _interpolate(x, self._xs, self._times)

    @property
    def breaks(self) -> list[TimebarMark]:
        return [self.mark("break", Span(at, at + length, 0)) for at, length in self._breaks]

    def mark(self, kind: str, span: Span) -> TimebarMark:
        x = min(self.x(span.start), WIDTH - _MIN_MARK_WIDTH)
        width = max(_MIN_MARK_WIDTH, self.x(span.end) - x)
        return TimebarMark(kind, round(x, 1), round(width, 1), span.seq, span.end - span.start)


def timebar_of(
    root: SessionReader, timelines: dict[SessionReader, Timeline], spans: dict[SessionReader, Spans]
) -> Timebar | None:
    """The root's lane comes first, then those of the latest subagents. None if no member has had a turn."""
    active = sorted((member for member in spans if spans[member].turns), key=lambda member: spans[member].turns[0])
    if not active:
        return None
    subagents = [member for member in active if member is not root]
    drawn = [member for member in active if member is root] + subagents[-_MAX_SUBAGENT_LANES:]
    axis = Axis(turn for member in drawn for turn in spans[member].turns)
    lanes = [_lane(member, timelines[member], spans[member], axis) for member in drawn]
    ticks = [axis.time(WIDTH * quarter / 4) for quarter in range(5)]
    return Timebar(axis.start, axis.end, ticks, axis.breaks, lanes, len(active) - len(drawn))


def _lane(session: SessionReader, timeline: Timeline, spans: Spans, axis: Axis) -> Lane:
    marks = list(_span_marks("turn", spans.turns, axis))
    buckets = _ranges([timeline.position_at(ts) for ts in axis.bucket_starts], len(timeline.order))
    for kind, table in _MARK_FILTERS.items():
        marks += _event_marks(kind, timeline.event_index.codes.translate(table), buckets, timeline, axis)
    marks += _span_marks("wait", spans.waits, axis)
    usage = request_totals(total(session.usage().values()))
    return Lane(session.info.name, spans.turns[0].seq, spans.worked, spans.waited, usage, marks)


def _ranges(starts: list[int], end: int) -> list[tuple[int, int]]:
    return [(start, stop) for start, stop in pairwise([*starts, end]) if start < stop]


def _span_marks(kind: str, spans: Sequence[Span], axis: Axis) -> Iterator[TimebarMark]:
    """Spans that start in the same bucket become one mark, which has no duration."""
    for start, stop in _ranges([bisect_left(spans, (ts,)) for ts in axis.bucket_starts], len(spans)):
        mark = axis.mark(kind, spans[start]._replace(end=spans[stop - 1].end))
        yield mark if stop == start + 1 else mark._replace(seconds=0)


def _event_marks(
    kind: str, mask: bytearray, buckets: list[tuple[int, int]], timeline: Timeline, axis: Axis
) -> Iterator[TimebarMark]:
    order, times, lengths = timeline.order, timeline.times, timeline.event_index.lengths
    for start, stop in buckets:
        if (first := mask.find(1, start, stop)) >= 0:
            # A long call is always the last in its bucket, because the next call has to wait for it.
            last = mask.rfind(1, start, stop)
            at = last if lengths[last] > lengths[first] else first
            yield axis.mark(kind, Span(times[order[at]], times[order[at]] + lengths[at], order[at]))


def _interpolate(value: float, known: Sequence[float], mapped: Sequence[float]) -> float:
    index = min(max(bisect_right(known, value), 1), len(known) - 1)
    share = (value - known[index - 1]) / (known[index] - known[index - 1] or 1)
    return mapped[index - 1] + min(max(share, 0), 1) * (mapped[index] - mapped[index - 1])
