"""What the board shows of each Hermes session, so that only the difference has to be cleaned and stored."""

import asyncio

from board.agents.hermes.reader import Reading
from board.agents.hermes.timeline import ID_PREFIX, Shown
from board.engine.ingest import Ingest
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.revision import stated_id
from board.store.logfile import LogChanged

_MOST_HELD = 32
_EVENTS_AT_ONCE = 100


class Mirror:
    """The log is the truth. What is held here only spares reading it again for a session that is in use."""

    def __init__(self, registry: Registry, ingest: Ingest) -> None:
        self._registry = registry
        self._ingest = ingest
        self._held: dict[str, tuple[str | None, dict[str, Shown]]] = {}

    async def shown(self, session_id: str) -> dict[str, Shown]:
        """Oldest first. Raises OSError if the log cannot be read."""
        session = self._row(session_id)
        held = self._held.get(session_id)
        if held and held[0] == self._cursor(session_id):
            return held[1]
        if session is None:
            return {}
        timeline = session.log.timeline()
        seqs = list(timeline.order)
        shown = {}
        for start in range(0, len(seqs), _EVENTS_AT_ONCE):
            if session.log.timeline() is not timeline:
                raise LogChanged
            for event in session.log.read(seqs[start : start + _EVENTS_AT_ONCE]):
                if event.get("id", "").startswith(ID_PREFIX):
                    shown[stated_id(event["id"])] = Shown(event["ts"], event.get("duration"))
            await asyncio.sleep(0)
        return shown

    async def show(self, session_id: str, reading: Reading) -> None:
        self._held.pop(session_id, None)
        for start in range(0, len(reading.changes), _EVENTS_AT_ONCE):
            self._ingest.restate(reading.changes[start : start + _EVENTS_AT_ONCE])
            await asyncio.sleep(0)
        if reading.live_line:
            self._ingest.merge([reading.live_line])
        self._held[session_id] = self._cursor(session_id), reading.shown
        if len(self._held) > _MOST_HELD:
            del self._held[next(iter(self._held))]

    def _cursor(self, session_id: str) -> str | None:
        session = self._row(session_id)
        return session.log.cursor() if session else None

    def _row(self, session_id: str) -> Session | None:
        return self._registry.opened(self._registry.marks.joins.row_of(session_id))
