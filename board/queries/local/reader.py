"""Reads this machine's sessions for the code in `queries/family/`."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from board.engine.loader import Loader
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.commits import GitResult
from board.model.event import Event
from board.model.identity import Identity
from board.model.masking import Masker
from board.model.state import SessionState
from board.model.status import StatusInfo
from board.model.suites import Moment
from board.queries.family.reader import SessionInfo, SessionReader
from board.queries.interface import NoSuchSession, Unreadable
from board.queries.local.commits import Commits
from board.queries.results.timelines import StoredLine
from board.store.jsonl import FilePosition, LogChanged, reading
from board.store.ledger import Tally
from board.store.log_lines import Span, read_versions
from board.store.stats import SessionStats
from board.store.timeline import Timeline
from board.system.time_slice import TimeSlice, in_slices, in_thread
from board.system.workers import WorkerDied, Workers

_READ_AT_ONCE = 50
_MOST_BYTES_ON_THE_LOOP = 128 << 10
_LONGEST_LINE_IN_A_THREAD = 4 << 20
"""A thread would take seconds over a longer line, and slow the event loop at each system call meanwhile."""


class LocalReaders:
    """Opens sessions. It waits for the loader first, so that no long log is read on the event loop."""

    def __init__(self, registry: Registry, loader: Loader, commits: Commits, workers: Workers) -> None:
        self._registry = registry
        self._loader = loader
        self._commits = commits
        self._workers = workers

    def of(self, session: Session) -> "LocalReader":
        """A reader that is not loaded yet."""
        return LocalReader(session, self._registry, self._loader, self._commits, self._workers)

    async def find(self, session_id: str) -> "LocalReader | None":
        await self._loader.load([session_id])
        session = self._registry.opened(session_id)
        return self.of(session) if session else None

    async def open(self, session_id: str) -> "LocalReader":
        if (reader := await self.find(session_id)) is None:
            raise NoSuchSession(session_id)
        return reader

    async def open_family(self, session_id: str) -> list["LocalReader"]:
        subagents = self._registry.descendants((await self.open(session_id)).session)
        await self._loader.load([subagent.id for subagent in subagents])
        root = await self.open(session_id)
        return [root, *map(self.of, self._registry.descendants(root.session))]


class LocalReader(SessionReader):
    """A session of the registry."""

    def __init__(
        self, session: Session, registry: Registry, loader: Loader, commits: Commits, workers: Workers
    ) -> None:
        self.session = session
        self._registry = registry
        self._loader = loader
        self._commits = commits
        self._workers = workers
        self._loaded_summary = session.log.summary

    @property
    def id(self) -> str:
        return self.session.id

    @functools.cached_property
    def info(self) -> SessionInfo:
        session = self.session
        state, identity = session.state, session.identity
        summary = session.forwarded.summary if session.forwarded else None
        if summary and summary.is_identified:
            identity = Identity(summary.agent_id, summary.agent_name, summary.agent_model, summary.task)
        return SessionInfo(
            id=session.id,
            label=session.label,
            title=self._registry.title(session),
            project=session.project,
            owner=session.owner,
            identity=identity,
            source=session.source,
            model=session.model,
            task=identity.task if identity else state.task,
            branch=session.branch,
            tags=self._registry.marks.tags_of(session.id),
            started=session.started_at,
            last=summary.last if summary else state.last_at,
            forwarded=summary,
        )

    def status(self) -> StatusInfo:
        return self._registry.status_of(self.session)

    def usage(self) -> Mapping[str, Tally]:
        return self._registry.ledger.by_model(self.id)

    def has_made(self, at: Moment, result: GitResult) -> bool:
        return self._commits.is_own(self.session, at, result)

    async def load(self, *, with_timeline: bool = True) -> None:
        if with_timeline:
            await self._loader.load([self.id])
            self._registry.opened(self.id)
            vars(self).pop("info", None)  # new lines may have changed it
            self._loaded_summary = self.session.log.summary

    def given_title(self) -> str | None:
        return self._registry.marks.titles.get(self.id) or self.session.title_from_home

    @property
    def state(self) -> SessionState:
        return self.session.state

    @property
    def stats(self) -> SessionStats:
        return self.session.log.stats

    def timeline(self) -> Timeline:
        return loaded_timeline(self._registry, self.session)

    def cursor(self) -> str:
        return self.session.log.cursor()

    async def read(self, seqs: Sequence[int]) -> list[Event]:
        events = []
        with _as_unreadable():
            async for start in in_slices(range(0, len(seqs), _READ_AT_ONCE)):
                if self.session.log.summary is not self._loaded_summary:
                    raise LogChanged
                events += await self._read_some(seqs[start : start + _READ_AT_ONCE])
        return events

    async def read_available(self, seqs: Sequence[int]) -> dict[int, Event]:
        events, time_slice = {}, TimeSlice()
        for seq in seqs:
            if await time_slice.pause_if_used_up():
                await self._loader.load([self.id])
            with contextlib.suppress(OSError):
                if _has_event(self._registry, self.session, seq):
                    [events[seq]] = await self._read_some([seq])
        return events

    async def _read_some(self, seqs: Sequence[int]) -> list[Event]:
        """Every line is checked and masked as it is read, so a thread or a worker reads the large ones."""
        log, timeline = self.session.log, self.session.log.timeline()
        first_two = [timeline.span(line) for seq in seqs for line in (seq, timeline.next_versions[seq]) if line]
        if sum(end - start for start, end in first_two) <= _MOST_BYTES_ON_THE_LOOP:
            return log.read(seqs)
        spans = {seq: [*map(timeline.span, timeline.versions(seq))] for seq in seqs}
        position = msgspec.structs.replace(log.summary.position)
        arguments = log.path, position, spans, self.id, self._registry.masker
        if any(end - start > _LONGEST_LINE_IN_A_THREAD for start, end in first_two):
            with contextlib.suppress(WorkerDied):
                return await self._workers.run(_read_spans, *arguments)
        return await in_thread(_read_spans, *arguments)

    async def stored_after(self, cursor: str, limit: int) -> list[StoredLine] | None:
        with _as_unreadable():
            lines = self.session.log.stored_after(cursor, limit)
        return None if lines is None else [StoredLine(*line) for line in lines]


def _read_spans(
    path: str, position: FilePosition, spans: dict[int, list[Span]], session_id: str, masker: Masker
) -> list[Event]:
    with reading(path) as (file, stamp):
        if not position.fits(file, stamp):
            raise LogChanged
        return [{"seq": seq, **read_versions(file, own, session_id, masker).current} for seq, own in spans.items()]


@contextlib.contextmanager
def _as_unreadable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unreadable(f"the log cannot be read just now: {error.strerror}") from None


def event_at(registry: Registry, session: Session, seq: int | None) -> Event | None:
    """For a session that is loaded. None also if the log has just been replaced or cannot be read."""
    with contextlib.suppress(OSError):
        if seq and _has_event(registry, session, seq):
            return session.log.read([seq])[0]
    return None


def _has_event(registry: Registry, session: Session, seq: int) -> bool:
    return bool(seq) and registry.opened(session.id) is session and session.log.timeline().has(seq)


def loaded_timeline(registry: Registry, session: Session) -> Timeline:
    """For a session that is loaded. Empty if it has just been forgotten."""
    return session.log.timeline() if registry.opened(session.id) else Timeline()
