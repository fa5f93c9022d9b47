"""Folds sessions' lines from the database with the local board's own fold, and keeps the results in memory.

Servers share nothing but the database, so each use of a folded log starts from a fresh `Holding`.
"""

import asyncio
import contextlib
import functools
import itertools
from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from board.model.event import Event
from board.model.masking import Masker
from board.model.state import SessionState, scans_for
from board.store.fold import LineReader, LogFold, LogSummary
from board.store.jsonl import Line, LogChanged
from board.store.timeline import Timeline
from board.system.time_slice import TimeSlice
from board.team.database import Database

K = TypeVar("K")
T = TypeVar("T")

FOLDED_BYTES = 128 << 20
TEXT_BYTES = 32 << 20
"""A server's limits for the folded logs, and for the text of their last lines."""

_TAIL_BYTES = 256 << 10
_PAGE_BYTES = 1 << 20
_PAGE_LINES = 2000
_READ_AHEAD_BYTES = 64 << 10
_VERSIONS_FETCHED_AT_FIRST = 8
_EVENTS_A_SCAN = 100

# Each statement sees one moment of the database, so this check keeps out the lines of any other generation.
_IS_HELD = "EXISTS (SELECT FROM holdings WHERE id = %(id)s AND key = %(key)s AND generation = %(generation)s)"
_CHOSEN_LINES = f"SELECT line, data FROM lines WHERE session = %(key)s AND line = ANY(%(chosen)s) AND {_IS_HELD}"
_NEXT_LINES = f"""
SELECT line, data FROM (
    SELECT line, data, sum(octet_length(data)) OVER (ORDER BY line) - octet_length(data) AS start
    FROM lines WHERE session = %(key)s AND line > %(after)s AND line <= %(last)s AND {_IS_HELD}
) AS page
WHERE start < %(size)s ORDER BY line
"""


class Holding(NamedTuple):
    """Which log the database holds for a session, and how many of its lines."""

    id: str
    key: int
    generation: str
    lines: int


class _SizedCache(Generic[K, T]):
    """Drops the values that were put longest ago. The latest stays, even if it is larger than the limit."""

    def __init__(self, limit: int) -> None:
        self.size = 0
        self._limit = limit
        self._items: dict[K, tuple[T, int]] = {}

    def get(self, key: K) -> T | None:
        return self._items[key][0] if key in self._items else None

    def pop(self, key: K) -> T | None:
        value, size = self._items.pop(key, (None, 0))
        self.size -= size
        return value

    def put(self, key: K, value: T, size: int) -> None:
        self.pop(key)
        while self._items and self.size + size > self._limit:
            self.pop(next(iter(self._items)))
        self._items[key] = value, size
        self.size += size


_Tails = _SizedCache[tuple[str, int, str], dict[int, bytes]]


class FoldedLogs:
    """One server's folded logs. Text has a limit of its own, since it is much cheaper to get again than a fold."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._masker = Masker()
        self._logs: _SizedCache[str, TeamLog] = _SizedCache(FOLDED_BYTES)
        self._tails: _Tails = _SizedCache(TEXT_BYTES)

    async def log_of(self, holding: Holding) -> "TeamLog":
        """The log has at least the holding's lines, unless they have been deleted meanwhile."""
        log = self._logs.get(holding.id)
        if log is None or log.name != holding[:3] or await self._has_lost_lines(log, holding):
            log = TeamLog(holding, self._database, self._masker, self._tails)
        self._logs.put(holding.id, log, log.size)  # so that questions which come during the fold wait for it
        try:
            await log.catch_up(holding.lines)
        finally:
            if self._logs.get(holding.id) is log:
                self._logs.put(holding.id, log, log.size)
        return log

    async def _has_lost_lines(self, log: "TeamLog", holding: Holding) -> bool:
        """A log is ahead of a holding after a backup was restored, but also if a later question has extended it."""
        folded = log.timeline().lines
        query = "SELECT FROM holdings WHERE id = %s AND lines >= %s"
        return holding.lines < folded and not await self._database.fetch(query, (holding.id, folded))


class _NotInMemory(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


class TeamLog(LogFold):
    """One generation of a session's log. It does one thing at a time, and pauses every few milliseconds.

    The fold cannot wait for the database. A step that needs a line which is not in memory breaks off before it has
    changed anything, and is repeated once the line is fetched.
    """

    def __init__(self, holding: Holding, database: Database, masker: Masker, tails: _Tails) -> None:
        super().__init__(LogSummary(holding.id), masker)
        self.name = holding[:3]
        self.size = 0
        """About how many bytes it takes in memory, without its text."""
        self._database = database
        self._tails = tails
        self._values = holding._asdict()
        self._timeline = Timeline()
        self._text: dict[int, bytes] = {}
        self._lost: set[str] = set()
        self._lock = asyncio.Lock()

    def timeline(self) -> Timeline:
        return self._timeline

    async def catch_up(self, lines: int) -> None:
        """The new lines go into a copy of the state, so that a reader's state never changes or lacks a value."""
        async with self._in_use():
            if self._timeline.lines >= lines and not self._lost:
                return
            old = self.summary.state
            self.summary.state = SessionState(old.count, {**old.entries}, {**old.open_calls}, {**old.models})
            try:
                with contextlib.suppress(LogChanged):
                    while self._timeline.lines < lines:
                        await self._fold_page(lines)
                    await self._find_lost_values()
            finally:
                self.size = self._estimated_size()

    async def events(self, seqs: Sequence[int]) -> list[Event]:
        """As `read`. Raises LogChanged if the database no longer has their lines."""
        async with self._in_use():
            return await self._events(seqs)

    async def lines_after(self, cursor: str, limit: int) -> list[tuple[str, Event | None]] | None:
        """As `stored_after`. Raises LogChanged too."""
        async with self._in_use():
            return await self._with_lines(lambda: self.stored_after(cursor, limit))

    @contextlib.asynccontextmanager
    async def _in_use(self) -> AsyncIterator[None]:
        async with self._lock:
            self._text = self._tails.pop(self.name) or {}
            try:
                yield
            finally:
                tail, self._text = self._tail(_TAIL_BYTES), {}
                self._tails.put(self.name, tail, 500 + sum(map(len, tail.values())) + 100 * len(tail))

    def _tail(self, size: int) -> dict[int, bytes]:
        ends = self._timeline.ends
        first = bisect_left(ends, ends[-1] - size) + 1
        return {line: data for line, data in self._text.items() if first <= line < len(ends)}

    async def _fold_page(self, last: int) -> None:
        after = self._timeline.lines
        page = await self._fetch(_NEXT_LINES, after=after, last=min(last, after + _PAGE_LINES), size=_PAGE_BYTES)
        if after + 1 not in page:
            raise LogChanged
        self._text = self._tail(_PAGE_BYTES) | page
        time_slice = TimeSlice()
        for data in page.values():
            await self._with_lines(functools.partial(self._fold_line, self._timeline, Line(data, len(data))))
            self.summary.position.advance(data, len(data))
            await time_slice.pause_if_used_up()

    async def _find_lost_values(self) -> None:
        """In a long session this can read the whole log."""
        state = self.summary.state
        for name in self._lost:
            state.entries.pop(name, None)  # a line that was folded since may hold an older event
        for names, seqs in scans_for(self._lost, self._timeline.order):
            while names and (some := list(itertools.islice(seqs, _EVENTS_A_SCAN))):
                names = state.recompute(names, zip(some, await self._events(some), strict=True))
                self._text = self._tail(_PAGE_BYTES)
        self._lost, self.summary.stats = set(), None

    async def _events(self, seqs: Sequence[int]) -> list[Event]:
        versions = self._timeline.versions
        await self._fetch_missing(line for seq in seqs for line in versions(seq)[:_VERSIONS_FETCHED_AT_FIRST])
        events, time_slice = [], TimeSlice()
        for seq in seqs:
            events += await self._with_lines(functools.partial(self.read, [seq]))
            await time_slice.pause_if_used_up()
        return events

    async def _with_lines(self, step: Callable[[], T]) -> T:
        while True:
            try:
                return step()
            except _NotInMemory as missing:
                line, ends = missing.line, self._timeline.ends
            following = range(line, bisect_left(ends, ends[line] + _READ_AHEAD_BYTES))
            await self._fetch_missing([*self._timeline.versions(line), *following])

    async def _fetch_missing(self, lines: Iterable[int]) -> None:
        if missing := {line for line in lines if line not in self._text}:
            fetched = await self._fetch(_CHOSEN_LINES, chosen=list(missing))
            if len(fetched) < len(missing):
                raise LogChanged
            self._text |= fetched

    async def _fetch(self, query: str, **values: object) -> dict[int, bytes]:
        rows = await self._database.fetch(query, self._values | values)
        return {line: data.encode() + b"\n" for line, data in rows}

    def _estimated_size(self) -> int:
        index, state = self._timeline.event_index, self.summary.state
        paths = sum(500 + len(path) for path in (*index.files, *index.shell_writes))
        entries = len(index.runs) + len(index.git) + len(state.open_calls) + len(state.models)
        return 12_000 + 170 * self._timeline.lines + paths + 700 * entries + 50_000 * len(self._long_chains)

    def _lines(self, timeline: Timeline) -> contextlib.AbstractContextManager[LineReader]:
        return contextlib.nullcontext(self._line)

    def _line(self, line: int) -> bytes:
        if line not in self._text:
            raise _NotInMemory(line)
        return self._text[line]

    def _recompute(self, timeline: Timeline, names: set[str]) -> None:
        self._lost |= names

    def _note_usage(self, seq: int, event: Event | None) -> None:
        """The home has priced the requests, and sends them apart from the lines."""
