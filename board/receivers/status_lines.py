"""Takes what an agent gives to its status line. That comes several times a second, so only a change is stored."""

from board.agents.shared.hook_payloads import StatusLine
from board.engine.engine import Engine
from board.engine.ingest import refusal_of
from board.model import fields
from board.model.cleaning import BadEvent, clean
from board.model.event import LimitReading, WindowFact, without

_MOST_SESSIONS_REMEMBERED = 1000
_EVENTS_SEARCHED = 8


class StatusLines:
    """Stores a session's context window in its log, and a plan's limits in `state/`. Neither counts as activity."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._registry = engine.registry
        self._last_figures: dict[str, list[LimitReading]] = {}

    async def receive(self, status: StatusLine) -> None:
        try:
            session_id = self._registry.marks.joins.row_of(fields.session_id(status.session_id))
            limits = [fields.limit_reading(reading) for reading in status.limits]
        except ValueError as error:
            raise BadEvent(f"a status line's session id or limit {error}") from None
        self._record_limits(session_id, limits)
        if status.window:
            await self._record_window(session_id, status.window)

    def _record_limits(self, session_id: str, limits: list[LimitReading]) -> None:
        """An idle session repeats the figures of its last request, which must not replace a busy session's."""
        figures, before = [without(one, ["at"]) for one in limits], self._last_figures.get(session_id)
        if figures == before:
            return
        session = self._registry.get(session_id)
        if before is None and session and self._registry.status_of(session).status != "working":
            limits = [one | {"at": min(one["at"], session.state.usage_at or session.last_active)} for one in limits]
        try:
            self._engine.limits.record(limits)
        except OSError as error:
            raise refusal_of(error) from None
        self._last_figures[session_id] = figures
        if len(self._last_figures) > _MOST_SESSIONS_REMEMBERED:
            del self._last_figures[next(iter(self._last_figures))]

    async def _record_window(self, session_id: str, window: WindowFact) -> None:
        """Adds the window to the session's latest event, since a new event would make the session look active.

        A session that has no event yet gets its window from a later call.
        """
        session = self._registry.get(session_id)
        if session is None or session.state.window == window:
            return
        await self._engine.loader.load([session_id])
        session = self._registry.opened(session_id)
        latest = session.log.page(_EVENTS_SEARCHED).events if session else []
        if event_id := next((event["id"] for event in reversed(latest) if "id" in event), None):
            revision = {"session": session_id, "id": event_id, "facts": {"window": window}}
            self._engine.ingest.merge([clean(revision, self._registry.masker)])
