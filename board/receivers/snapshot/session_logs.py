"""The snapshot receiver's access to the board's logs, in slices that keep the event loop responsive."""

import asyncio

from board.agents.shared.snapshots import StoredEvent
from board.engine.engine import Engine
from board.engine.session import Session
from board.model.revision import stated_id
from board.receivers.snapshot.differences import Differences, LogContents
from board.store.jsonl import LogChanged

_CACHED_SESSIONS = 32
_EVENTS_AT_ONCE = 100


class SessionLogs:
    """Reads and updates one agent's events in the logs, and caches the contents of the logs that it wrote last."""

    def __init__(self, engine: Engine, id_prefix: str) -> None:
        self._engine = engine
        self._id_prefix = id_prefix
        self._cache: dict[str, tuple[str | None, LogContents]] = {}
        """Each entry has the position up to which it describes the log."""

    async def contents(self, session_id: str) -> LogContents:
        """Raises OSError if the log cannot be read."""
        await self._load(session_id)
        session = self._session(session_id)
        cached = self._cache.get(session_id)
        if cached and cached[0] == self._log_position(session_id):
            return cached[1]
        if session is None:
            return LogContents({}, {})
        if cached and cached[0] and (contents := self._with_later_lines(session, cached[0], cached[1])):
            return contents
        timeline = session.log.timeline()
        seqs = list(timeline.order)
        events = {}
        for start in range(0, len(seqs), _EVENTS_AT_ONCE):
            if session.log.timeline() is not timeline:
                raise LogChanged
            for event in session.log.read(seqs[start : start + _EVENTS_AT_ONCE]):
                if event.get("id", "").startswith(self._id_prefix):
                    events[stated_id(event["id"])] = StoredEvent(event["ts"], event.get("duration"))
            await asyncio.sleep(0)
        return LogContents(events, {})

    def _with_later_lines(self, session: Session, position: str, cached: LogContents) -> LogContents | None:
        """Brings cached contents up to date with a few lines, such as a hook's. None if the log must be read whole."""
        lines = session.log.stored_after(position, _EVENTS_AT_ONCE)
        if not lines or lines[-1][0] != session.log.cursor():
            return None
        events, checksums = dict(cached.events), dict(cached.checksums)
        for _, event in lines:
            if event and event.get("id", "").startswith(self._id_prefix):
                key = stated_id(event["id"])
                checksums.pop(key, None)
                events[key] = StoredEvent(event["ts"], event.get("duration"))
                if event.get("removed"):
                    del events[key]
        return LogContents(events, checksums)

    async def store(self, session_id: str, differences: Differences) -> None:
        """Raises NotStored."""
        self._cache.pop(session_id, None)
        await self._load(session_id)
        events = [] if differences.built and await self._engine.ingest.adopt(differences.built) else differences.events
        for start in range(0, len(events), _EVENTS_AT_ONCE):
            self._engine.ingest.restate(events[start : start + _EVENTS_AT_ONCE])
            await asyncio.sleep(0)
        if differences.live_lines:
            self._engine.ingest.merge(differences.live_lines)
        self._cache[session_id] = self._log_position(session_id), differences.contents
        if len(self._cache) > _CACHED_SESSIONS:
            del self._cache[next(iter(self._cache))]

    async def _load(self, session_id: str) -> None:
        await self._engine.loader.load([self._row_id(session_id)])

    def _log_position(self, session_id: str) -> str | None:
        session = self._session(session_id)
        return session.log.cursor() if session else None

    def _session(self, session_id: str) -> Session | None:
        return self._engine.registry.opened(self._row_id(session_id))

    def _row_id(self, session_id: str) -> str:
        """A session that the board drove is stored under the driven session's id."""
        return self._engine.registry.marks.joins.row_of(session_id)
