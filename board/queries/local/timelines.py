"""Reads parts of one session's timeline: pages for the API, windows for the page, and new lines for streams."""

import asyncio
import contextlib
import heapq
import itertools
import time
from collections.abc import Iterable, Iterator, Mapping

from board.engine.loader import Loader
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.event import Event
from board.model.event_codes import KINDS, TOOK_EFFECT, Result, code_filter
from board.queries.interface import START_CURSOR, EventFilter, NoSuchSession, NotFound, Unreadable, WindowRequest
from board.queries.local.rows import name_of
from board.queries.results.timelines import EventPage, StoredLine, SubagentFailures, Window, WindowEntry
from board.store.log import SessionLog
from board.store.timeline import Timeline

WINDOW_SIZE = 200

_SLICE_SECONDS = 0.003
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


class TimeSlice:
    """Lets other requests run every few milliseconds of a long loop, so that no agent's post waits for a query."""

    def __init__(self) -> None:
        self._ends_at = time.monotonic() + _SLICE_SECONDS

    async def pause_if_used_up(self) -> bool:
        """True if it paused, in which case any session may have changed."""
        if time.monotonic() < self._ends_at:
            return False
        await asyncio.sleep(0)
        self._ends_at = time.monotonic() + _SLICE_SECONDS
        return True


class Timelines:
    """The queries' way to a timeline. It waits for the loader first, so that no long log is read on the event loop."""

    def __init__(self, registry: Registry, loader: Loader) -> None:
        self._registry = registry
        self._loader = loader

    async def find(self, session_id: str) -> Session | None:
        await self._loader.load([session_id])
        return self._registry.opened(session_id)

    async def open(self, session_id: str) -> Session:
        if (session := await self.find(session_id)) is None:
            raise NoSuchSession(session_id)
        return session

    async def open_family(self, session_id: str) -> Session:
        """Opens a session, and also loads the logs of its subagents."""
        subagents = self._registry.descendants(await self.open(session_id))
        await self._loader.load([subagent.id for subagent in subagents])
        return await self.open(session_id)

    async def page(self, session_id: str, limit: int, before: int | None, around: int | None) -> EventPage:
        for is_last_try in (False, True):  # the first try fails if another program has just replaced the log
            log = (await self.open(session_id)).log
            try:
                return EventPage(*log.page(limit, before, around), log.cursor())
            except KeyError:
                raise NotFound(f"this session has no event with the seq {around}") from None
            except OSError as error:
                if is_last_try:
                    raise _unreadable(error) from None
        raise AssertionError

    async def window(self, session_id: str, request: WindowRequest) -> Window:
        session = await self.open_family(session_id)
        try:
            window = _window(session.log, request)
        except OSError as error:
            raise _unreadable(error) from None
        failures = self._failures_of_subagents(session)
        window.counts["failures"] += sum(map(len, failures.values()))
        changed = [entry.seq for run in window.runs for entry in run if entry.seq not in window.unchanged]
        first_reads = [next(entry.seq for entry in run if entry.is_read) for run in window.runs if len(run) > 1]
        return window._replace(
            events=await self._read(session, dict.fromkeys(changed + first_reads)),
            subagent_failures=await self._listed(failures) if window.show == "failures" and not window.later else [],
        )

    async def end_cursor(self, session_id: str) -> str:
        session = await self.find(session_id)
        return session.log.cursor() if session else START_CURSOR

    async def stored_after(self, session_id: str, cursor: str, limit: int) -> list[StoredLine] | None:
        session = await self.find(session_id)
        try:
            lines = session.log.stored_after(cursor, limit) if session else None
        except OSError as error:
            raise _unreadable(error) from None
        return None if lines is None else [StoredLine(*line) for line in lines]

    def _failures_of_subagents(self, root: Session) -> dict[Session, list[tuple[float, int]]]:
        """The time and seq of each failure, for the subagents that have any, in the order of their first failures."""
        found = {}
        for subagent in self._registry.descendants(root):
            timeline = loaded_timeline(self._registry, subagent)
            mask = timeline.event_index.codes.translate(_FILTERS["failures"])
            if seqs := [timeline.order[at] for at in _positions_from(mask, 0)]:
                found[subagent] = [(timeline.times[seq], seq) for seq in seqs]
        return dict(sorted(found.items(), key=lambda item: item[1][0]))

    async def _listed(self, failures: dict[Session, list[tuple[float, int]]]) -> list[SubagentFailures]:
        """Reads the latest failures of all the subagents together, as many as a window holds."""
        candidates = ((ts, seq, subagent.id) for subagent, moments in failures.items() for ts, seq in moments)
        latest = set(heapq.nlargest(WINDOW_SIZE, candidates))
        listed, time_slice = [], TimeSlice()
        for subagent, moments in failures.items():
            seqs = [seq for ts, seq in moments[-WINDOW_SIZE:] if (ts, seq, subagent.id) in latest]
            if await time_slice.pause_if_used_up():
                await self._loader.load([subagent.id])
            events = await self._read(subagent, seqs)
            listed.append(SubagentFailures(name_of(self._registry, subagent), list(events.values()), len(moments)))
        return listed

    async def _read(self, session: Session, seqs: Iterable[int]) -> dict[int, Event]:
        events, time_slice = {}, TimeSlice()
        for seq in seqs:
            if await time_slice.pause_if_used_up():
                await self._loader.load([session.id])
            if event := event_at(self._registry, session, seq):
                events[seq] = event
        return events


def event_at(registry: Registry, session: Session, seq: int | None) -> Event | None:
    """For a session that is loaded. None also if the log has just been replaced or cannot be read."""
    with contextlib.suppress(OSError):
        if seq and registry.opened(session.id) is session and session.log.timeline().has(seq):
            return session.log.read([seq])[0]
    return None


def loaded_timeline(registry: Registry, session: Session) -> Timeline:
    """For a session that is loaded. Empty if it has just been forgotten."""
    return session.log.timeline() if registry.opened(session.id) else Timeline()


def _unreadable(error: OSError) -> Unreadable:
    return Unreadable(f"the log cannot be read just now: {error.strerror}")


def _window(log: SessionLog, request: WindowRequest) -> Window:
    """Chooses the window's entries from the event index alone, and reads no event."""
    timeline, show = log.timeline(), request.show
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
    unchanged = _unchanged(log, itertools.chain.from_iterable(runs), request) if show == request.show else set()
    return Window(show, runs, {}, unchanged, earlier, later, counts, log.cursor(), [])


def _unchanged(log: SessionLog, entries: Iterable[WindowEntry], request: WindowRequest) -> set[int]:
    """The seqs of the entries that lie between the reader's two ends, and have no revision after its cursor."""
    timeline, known_ends = log.timeline(), request.known_ends
    if not known_ends or not all(map(timeline.has, known_ends)) or log.stored_after(request.known_cursor, 0) is None:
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
