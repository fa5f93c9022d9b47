"""What one session did in a period, and how it stood at the period's end. Its subagents are not included."""

import asyncio
import itertools
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from board.agents.catalog import agent_named
from board.model.event import Event
from board.model.event_codes import KINDS, code_filter
from board.model.gist import gist_of_answer, gist_of_prompt
from board.model.state import BOOKKEEPING, SessionState
from board.queries.family.reader import SessionReader, event_at
from board.queries.interface import Filters
from board.queries.results.report import Activity, Stretch
from board.store.spans import spans_of
from board.store.stats import TestEvidence, evidence_before
from board.store.timeline import Timeline
from board.system.time_slice import TimeSlice

ASKED_CHARS = 120
ANSWER_CHARS = 200

_PROMPTS_TRIED = 12
_CLOSING_EVENTS_READ = 50
_EVENTS_A_SLICE = 4000
_CHART_STEPS = 400
_PROMPTS = code_filter(["prompt"])
_ANSWERS = code_filter(["message", "report"])
_WORK = code_filter(set(KINDS) - BOOKKEEPING)
_AGENT_WORK = code_filter(set(KINDS) - BOOKKEEPING - {"prompt", "other"})
"""In an agent CLI, a prompt and a note may be no more than a command such as /clear, and its reply."""
_ALL_BUT_USAGE = code_filter(set(KINDS) - {"usage"})


class Period(NamedTuple):
    """The time from `since` up to, but not including, `until`."""

    since: float
    until: float

    def holds(self, ts: float) -> bool:
        return self.since <= ts < self.until

    @classmethod
    def of(cls, filters: Filters) -> "Period":
        assert filters.since is not None and filters.until is not None
        return cls(filters.since, filters.until)


@dataclass
class Share:
    """One session's share of a period."""

    state: SessionState
    """At the period's end. For a session that went on, it holds only what decides the status and the outcome."""
    tests: TestEvidence
    branch: str | None
    times: tuple[float, ...] = ()
    """Of the first and the last event in the period."""
    has_work: bool = False
    is_continued: bool = False
    """Whether it had also worked before the period."""
    prompts: int = 0
    asked: list[str] = field(default_factory=list)
    asked_earlier: str | None = None
    """The last request before the period, if there was none in it."""
    answer: str | None = None
    edits: dict[str, int] = field(default_factory=dict)
    """How often each file was edited."""
    turns: list[Stretch] = field(default_factory=list)
    waits: list[Stretch] = field(default_factory=list)


class Shares:
    """Reads a bounded number of events from each log, and takes the rest from the timeline's index."""

    def __init__(self, period: Period, now: float) -> None:
        self._period = period
        self._now = now
        self._time_slice = TimeSlice()

    async def of(self, session: SessionReader, *, with_words: bool) -> Share:
        await self._time_slice.pause_if_used_up()
        is_earlier = (session.info.last or 0) < self._period.since
        await session.load(with_timeline=not is_earlier)
        if is_earlier:
            return Share(session.state, session.stats.tests, session.state.branch, is_continued=True)
        share = await self._read(session, with_words)
        share.turns, share.waits = await self._stretches(session)
        return share

    async def _read(self, session: SessionReader, with_words: bool) -> Share:
        timeline, until = session.timeline(), self._period.until
        start, end = map(timeline.position_at, self._period)
        codes, seqs = timeline.event_index.codes[start:end], timeline.order[start:end]
        state = session.state
        if end == len(timeline.order):
            share = Share(state, session.stats.tests, state.branch)
        else:
            tests = evidence_before(timeline, state.cwd or "", until)
            share = Share(
                await self._closing_state(session, timeline, end), tests, await self._branch(session, timeline)
            )
        share.times = tuple(timeline.times[seq] for seq in seqs[:1] + seqs[-1:])
        share.has_work = 1 in codes.translate(_AGENT_WORK if agent_named(state.source) else _WORK)
        share.is_continued = timeline.last(_AGENT_WORK, before=start) is not None
        for path, file in timeline.event_index.files.items():
            first, last = (bisect_left(file.seqs, ts, key=timeline.times.__getitem__) for ts in self._period)
            if first < last:
                share.edits[path] = last - first
        if with_words:
            prompts = list(itertools.compress(seqs, codes.translate(_PROMPTS)))
            share.prompts = len(prompts)
            ends = (await self._first_request(session, prompts), await self._first_request(session, reversed(prompts)))
            share.asked = list(dict.fromkeys(filter(None, ends)))
            share.has_work = share.has_work or bool(share.asked)
            if not share.asked:
                share.asked_earlier = await self._first_request(session, _prompts_before(timeline, start))
            if (at := codes.translate(_ANSWERS).rfind(1)) >= 0:
                share.answer = gist_of_answer(_text(await event_at(session, seqs[at])), ANSWER_CHARS) or None
        return share

    async def _first_request(self, session: SessionReader, seqs: Iterable[int]) -> str | None:
        for seq in list(itertools.islice(seqs, _PROMPTS_TRIED)):
            if gist := gist_of_prompt(_text(await event_at(session, seq)), ASKED_CHARS):
                return gist
        return None

    async def _closing_state(self, session: SessionReader, timeline: Timeline, end: int) -> SessionState:
        """Folds the last work and what followed it, since nothing earlier decides how a turn ended."""
        work = timeline.last(_WORK, before=end) or 0
        closing = timeline.event_index.codes[work:end].translate(_ALL_BUT_USAGE)
        seqs = list(itertools.compress(timeline.order[work:end], closing))
        if len(seqs) > _CLOSING_EVENTS_READ:
            seqs = seqs[: _CLOSING_EVENTS_READ // 2] + seqs[-_CLOSING_EVENTS_READ // 2 :]
        state = SessionState()
        for seq, event in (await session.read_available(seqs)).items():
            state.add(seq, event)
        return state

    async def _branch(self, session: SessionReader, timeline: Timeline) -> str | None:
        seqs = timeline.event_index.branch_seqs
        named = bisect_left(seqs, self._period.until, key=timeline.times.__getitem__)
        event = await event_at(session, seqs[named - 1]) if named else None
        return event.get("branch") if event else None

    async def _stretches(self, session: SessionReader) -> tuple[list[Stretch], list[Stretch]]:
        """The turns and the waits, cut to the period. A turn that two slices share is listed twice."""
        turns: list[Stretch] = []
        waits: list[Stretch] = []
        timeline = session.timeline()
        status = session.status()
        start = timeline.position_at(self._period.since)
        while True:
            end = timeline.position_at(self._period.until)
            stop = min(end, start + _EVENTS_A_SLICE)
            spans = spans_of(timeline, status, self._now, range(start, stop))
            turns += self._within(span[:2] for span in spans.turns)
            waits += self._within(span[:2] for span in spans.waits)
            start = max(stop, timeline.position_at(spans.turns[-1].end)) if spans.turns else stop
            if start >= end:
                return turns, waits
            await self._time_slice.pause_if_used_up()

    def _within(self, stretches: Iterable[Stretch]) -> list[Stretch]:
        since, until = self._period
        return [(max(start, since), min(end, until)) for start, end in stretches if start < until and end >= since]


async def activity_of(shares: Collection[Share]) -> Activity:
    """Members that work at the same time count once. Their waits all count, as they do in usage."""
    work = await _merged(turn for share in shares for turn in share.turns)
    own_waits = [wait for share in shares for wait in await _merged(share.waits)]
    waits = await _merged(own_waits)
    gap = (work[-1][1] - work[0][0]) / _CHART_STEPS if work else 0
    worked = round(max(0, _seconds(work) - _seconds(waits)), 3)
    return Activity(worked, round(_seconds(own_waits), 3), await _merged(work, gap), await _merged(waits, gap))


async def _merged(stretches: Iterable[Stretch], gap: float = 0) -> list[Stretch]:
    """Joins the stretches that overlap, or are at most `gap` seconds apart."""
    joined: list[Stretch] = []
    for count, (start, end) in enumerate(sorted(stretches), 1):
        if joined and start - joined[-1][1] <= gap:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
        if count % _EVENTS_A_SLICE == 0:
            await asyncio.sleep(0)
    return joined


def _seconds(stretches: list[Stretch]) -> float:
    return sum(end - start for start, end in stretches)


def _prompts_before(timeline: Timeline, end: int) -> Iterator[int]:
    """Their seqs, latest first."""
    position: int | None = end
    while (position := timeline.last(_PROMPTS, before=position)) is not None:
        yield timeline.order[position]


def _text(event: Event | None) -> str:
    return event.get("detail") or event["summary"] if event else ""
