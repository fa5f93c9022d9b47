"""Reads parts of one session's timeline: pages for the API, and windows for the page."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from board.model.event_codes import KINDS, TOOK_EFFECT, Result, code_filter
from board.queries.family.reader import SessionReader
from board.queries.interface import EventFilter, NotFound, Unreadable, WindowRequest
from board.queries.results.timelines import EventPage, SubagentFailures, Window, WindowEntry
from board.store.timeline import Timeline
from board.system.time_slice import TimeSlice

WINDOW_SIZE = 200

_SHORTEST_RUN = 3
_READ_KINDS = ("read", "search", "web")
_KINDS_SHOWN: Mapping[EventFilter, tuple[str, ...]] = {
    "messages": ("prompt", "message", "report", "thinking"),
    "edits": ("edit",),
    "commands": ("command", "check", "git", "test"),
    "tests": ("test",),
    "reads": _READ_KINDS,
    "subagents": ("subagent",),
    "waits": ("wait",),
}
_FILTERS: Mapping[EventFilter, bytes] = {
    "all": code_filter(set(KINDS) - {"usage"}),
    **{name: code_filter(kinds) for name, kinds in _KINDS_SHOWN.items()},
    "other": code_filter(set(KINDS).difference(*_KINDS_SHOWN.values())),
    "failures": code_filter(results=[Result.FAILED]),
}
_JOINS_A_RUN = code_filter((*_READ_KINDS, "thinking"), TOOK_EFFECT)


async def page(session: SessionReader, limit: int, before: int | None, around: int | None) -> EventPage:
    try:
        return await _page(session, limit, before, around)
    except Unreadable:  # the log may just have been replaced
        await session.load()
        return await _page(session, limit, before, around)


async def _page(session: SessionReader, limit: int, before: int | None, around: int | None) -> EventPage:
    timeline = session.timeline()
    try:
        positions = timeline.page(limit, before, around)
    except KeyError:
        raise NotFound(f"this session has no event with the seq {around}") from None
    total, cursor = len(timeline.order), session.cursor()
    return EventPage(await session.read(timeline.order[positions]), positions.start, total, cursor)


async def window(family: Sequence[SessionReader], request: WindowRequest) -> Window:
    session = family[0]
    is_cursor_known = bool(request.known_ends) and await session.stored_after(request.known_cursor, 0) is not None
    chosen = _window(session, request if is_cursor_known else request._replace(known_ends=()))
    failures = _failures(family[1:])
    chosen.counts["failures"] += sum(map(len, failures.values()))
    changed = [entry.seq for run in chosen.runs for entry in run if entry.seq not in chosen.unchanged]
    first_reads = [next(entry.seq for entry in run if entry.is_read) for run in chosen.runs if len(run) > 1]
    return chosen._replace(
        events=await session.read_available([*dict.fromkeys(changed + first_reads)]),
        subagent_failures=await _listed(failures) if chosen.show == "failures" and not chosen.later else [],
    )


def _failures(subagents: Iterable[SessionReader]) -> dict[SessionReader, list[tuple[float, int]]]:
    """The time and seq of each failure, for the subagents that have any, in the order of their first failures."""
    found = {}
    for subagent in subagents:
        timeline = subagent.timeline()
        mask = timeline.event_index.codes.translate(_FILTERS["failures"])
        if seqs := [timeline.order[at] for at in _positions_from(mask, 0)]:
            found[subagent] = [(timeline.times[seq], seq) for seq in seqs]
    return dict(sorted(found.items(), key=lambda item: item[1][0]))


async def _listed(failures: dict[SessionReader, list[tuple[float, int]]]) -> list[SubagentFailures]:
    """Reads the latest failures of all the subagents together, as many as a window holds."""
    candidates = ((ts, seq, subagent.id) for subagent, moments in failures.items() for ts, seq in moments)
    latest = set(heapq.nlargest(WINDOW_SIZE, candidates))
    listed, time_slice = [], TimeSlice()
    for subagent, moments in failures.items():
        seqs = [seq for ts, seq in moments[-WINDOW_SIZE:] if (ts, seq, subagent.id) in latest]
        if await time_slice.pause_if_used_up():
            await subagent.load()
        events = await subagent.read_available(seqs)
        listed.append(SubagentFailures(subagent.info.name, list(events.values()), len(moments)))
    return listed


def _window(session: SessionReader, request: WindowRequest) -> Window:
    """Chooses the window's entries from the event index alone, and reads no event."""
    timeline, show = session.timeline(), request.show
    codes = timeline.event_index.codes
    masks = {name: codes.translate(table) for name, table in _FILTERS.items()}
    counts: dict[str, int] = {name: int.from_bytes(mask).bit_count() for name, mask in masks.items()}
    middle = timeline.position(request.around) if request.around and timeline.has(request.around) else len(codes)
    if request.is_linked and middle < len(codes) and timeline.order[middle] == request.around:
        show = next(name for name in (show, *_FILTERS) if masks[name][middle])
    mask = masks[show]
    before = list(itertools.islice(_positions_before(mask, middle), WINDOW_SIZE))
    after = list(itertools.islice(_positions_from(mask, middle), max(WINDOW_SIZE // 2, WINDOW_SIZE - len(before))))
    positions = before[: WINDOW_SIZE - len(after)][::-1] + after
    runs = []
    for may_join, group in itertools.groupby(positions, lambda at: show == "all" and _JOINS_A_RUN[codes[at]]):
        entries = [
            WindowEntry(seq := timeline.order[at], timeline.versions(seq)[-1], masks["reads"][at] == 1) for at in group
        ]
        reads = sum(entry.is_read for entry in entries)
        runs += [entries] if may_join and reads >= _SHORTEST_RUN else [[entry] for entry in entries]
    later = mask.count(1, positions[-1] + 1) if positions else 0
    earlier = counts[show] - len(positions) - later
    unchanged = _unchanged(timeline, itertools.chain.from_iterable(runs), request) if show == request.show else set()
    return Window(show, runs, {}, unchanged, earlier, later, counts, session.cursor(), [])


def _unchanged(timeline: Timeline, entries: Iterable[WindowEntry], request: WindowRequest) -> set[int]:
    """The seqs of the entries that lie between the reader's two ends, and have no revision after its cursor."""
    known_ends = request.known_ends
    if not known_ends or not all(map(timeline.has, known_ends)):
        return set()
    known_lines, ends = int(request.known_cursor.partition("-")[0]), [timeline.position(seq) for seq in known_ends]
    return {
        entry.seq
        for entry in entries
        if entry.version <= known_lines and min(ends) <= timeline.position(entry.seq) <= max(ends)
    }


def _positions_before(mask: bytearray, position: int) -> Iterator[int]:
    while (position := mask.rfind(1, 0, position)) >= 0:
        yield position


def _positions_from(mask: bytearray, position: int) -> Iterator[int]:
    while (position := mask.find(1, position)) >= 0:
        yield position
        position += 1
