"""Lays a session and its subagents along one axis of time, with no more marks than the bar has room for."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from board.model.event_codes import Result, code_filter
from board.store.spans import Span, Spans
from board.store.timeline import Timeline
from board.web.pages.cards import Member

WIDTH = 1000

_GRAIN = 12  # a lane has at most one mark of a kind in this much of its width
_THINNEST = 2.5
_SHORTEST_BREAK = 120
_MOST_BREAKS = 12
_MARKS = {
    "read": code_filter(["read", "search", "web"]),
    "command": code_filter(["command", "test", "check", "git", "tool"]),
    "edit": code_filter(["edit"]),
    "failure": code_filter(results=[Result.FAILED]),
    "prompt": code_filter(["prompt"]),
}


class Mark(NamedTuple):
    kind: str
    x: float
    width: float
    seq: int
    seconds: float


class Lane(NamedTuple):
    member: Member
    spans: Spans
    marks: list[Mark]


class Axis:
    """Time, with the longest pauses cut short so that a night's sleep does not squeeze the work into a corner."""

    def __init__(self, turns: Iterable[Span]) -> None:
        ordered = sorted(turns)
        self.start = self.end = ordered[0].start
        pauses = []
        for start, end, _ in ordered:
            if start - self.end > _SHORTEST_BREAK:
                pauses.append((start - self.end, self.end))
            self.end = max(self.end, end)
        longest = sorted(pauses)[-_MOST_BREAKS:]
        kept = max(1.0, self.end - self.start - sum(length for length, _ in longest)) / 40
        self._breaks = sorted((at, length) for length, at in longest if length > kept)
        self._times, lengths = [self.start], [0.0]
        for at, length in self._breaks:
            lengths.append(lengths[-1] + at - self._times[-1])
            lengths.append(lengths[-1] + kept)
            self._times += [at, at + length]
        lengths.append(lengths[-1] + max(self.end - self._times[-1], 0.001))
        self._times.append(max(self.end, self._times[-1] + 0.001))
        self._xs = [WIDTH * length / lengths[-1] for length in lengths]
        self.grains = [self.time(x) for x in range(0, WIDTH, _GRAIN)]

    def x(self, ts: float) -> float:
        return _between(ts, self._times, self._xs)

    def time(self, x: float) -> float:
        return _between(x, self._xs, self._times)

    @property
    def breaks(self) -> list[Mark]:
        return [self.mark("break", Span(at, at + length, 0)) for at, length in self._breaks]

    @property
    def ticks(self) -> list[float]:
        return [self.time(WIDTH * quarter / 4) for quarter in range(5)]

    def mark(self, kind: str, span: Span) -> Mark:
        x = min(self.x(span.start), WIDTH - _THINNEST)
        width = max(_THINNEST, self.x(span.end) - x)
        return Mark(kind, round(x, 1), round(width, 1), span.seq, span.end - span.start)


def lane_of(member: Member, timeline: Timeline, spans: Spans, axis: Axis) -> Lane:
    """Later marks are drawn over earlier ones."""
    marks = list(_joined("turn", spans.turns, axis))
    grains = _slices([timeline.position_at(ts) for ts in axis.grains], len(timeline.order))
    for kind, table in _MARKS.items():
        marks += _sampled(kind, timeline.event_index.codes.translate(table), grains, timeline, axis)
    return Lane(member, spans, marks + list(_joined("wait", spans.waits, axis)))


def _slices(starts: list[int], end: int) -> list[tuple[int, int]]:
    return [(start, stop) for start, stop in pairwise([*starts, end]) if start < stop]


def _joined(kind: str, spans: Sequence[Span], axis: Axis) -> Iterator[Mark]:
    """Spans that start within one grain become one mark."""
    for start, stop in _slices([bisect_left(spans, (ts,)) for ts in axis.grains], len(spans)):
        mark = axis.mark(kind, spans[start]._replace(end=spans[stop - 1].end))
        yield mark if stop == start + 1 else mark._replace(seconds=0)


def _sampled(
    kind: str, mask: bytearray, grains: list[tuple[int, int]], timeline: Timeline, axis: Axis
) -> Iterator[Mark]:
    order, times, lengths = timeline.order, timeline.times, timeline.event_index.lengths
    for start, stop in grains:
        if (first := mask.find(1, start, stop)) >= 0:
            # A long call is the last of its grain, since the next must wait for it.
            last = mask.rfind(1, start, stop)
            at = last if lengths[last] > lengths[first] else first
            yield axis.mark(kind, Span(times[order[at]], times[order[at]] + lengths[at], order[at]))


def _between(value: float, known: Sequence[float], mapped: Sequence[float]) -> float:
    index = min(max(bisect_right(known, value), 1), len(known) - 1)
    share = (value - known[index - 1]) / (known[index] - known[index - 1] or 1)
    return mapped[index - 1] + min(max(share, 0), 1) * (mapped[index] - mapped[index - 1])
