"""The row that `board run` offers for its command, which gives way to any session that the command reports itself.

The sender cannot tell whether anything did: it may hold a token that only posts, or the board may be down. So it
marks its events with `facts.standIn`, keeps to a live line until the command is over, and leaves the choice to us.
"""

from typing import NamedTuple

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.event import Event

SOURCE_NAME = "run"

_SILENT_SECONDS = 60
_CLOCK_SLACK_SECONDS = 0.002


class _Run(NamedTuple):
    agents: frozenset[str]
    """Its id, and its name, which is the id of a sender that gives only that."""
    since: float
    until: float
    heard: float


class PlaceholderRows:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._shown: dict[str, _Run] = {}

    def is_needless(self, event: Event, session: Session) -> bool:
        """Whether to leave the event out. It takes the mark off, so that what is stored is an ordinary event."""
        span = event["facts"].pop("standIn", None)
        if span is None or session.is_stored:
            return False
        agents = frozenset(event[field] for field in ("agent", "name") if field in event)
        run = _Run(agents, span["since"], span.get("until", float("inf")), self._registry.clock())
        self._shown.pop(session.id, None)
        for other in self._registry.newest_first():
            if other.last_active < run.since - _CLOCK_SLACK_SECONDS:
                break
            if other is not session and self._reports_for(other, run):
                return True
        if event.get("running"):
            self._shown[session.id] = run
        return False

    def make_way_for(self, session: Session) -> None:
        if self._shown:
            self._withdraw([shown for shown, run in self._shown.items() if self._reports_for(session, run)])

    def expire(self) -> None:
        """A `board run` that was killed says nothing more. One that was only suspended offers its row again."""
        oldest = self._registry.clock() - _SILENT_SECONDS
        self._withdraw([shown for shown, run in self._shown.items() if run.heard < oldest])

    def _reports_for(self, session: Session, run: _Run) -> bool:
        identity = session.identity
        return (
            identity is not None
            and identity.agent_id in run.agents
            and session.id not in self._shown
            and session.state.source != SOURCE_NAME
            and session.last_active >= run.since - _CLOCK_SLACK_SECONDS
            and (session.state.started_at or run.since) <= run.until
        )

    def _withdraw(self, session_ids: list[str]) -> None:
        for session_id in session_ids:
            del self._shown[session_id]
            if session := self._registry.get(session_id):
                session.live = None
                self._registry.changed(session)
