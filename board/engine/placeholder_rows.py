"""The placeholder row that `board run` shows for its command, unless the command reports a session of its own.

`board run` cannot check for such a session, because its token may only allow posting, or the board may be down. So it
marks its events with `facts.standIn`, sends only a live line until the command ends, and lets the daemon decide.
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.event import Event, RunSpan

SOURCE_NAME = "run"

_SILENT_SECONDS = 60
_CLOCK_SLACK_SECONDS = 0.002
_SIGNAL_EXIT_CODES_FROM = 128


class _Run(NamedTuple):
    agents: frozenset[str]
    """The run's agent id and its name, since a sender that gives only a name has that as its id."""
    since: float
    until: float
    last_heard: float


class PlaceholderRows:
    """The placeholder rows that are being shown."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._shown: dict[str, _Run] = {}

    def pass_on_failure(self, event: Event) -> None:
        """Readdresses the `end` of a command that failed, if the command reported exactly one session of its own."""
        facts = event["facts"]
        if "standIn" not in facts or event.get("kind") != "end" or not _tells_of_failure(event):
            return
        roots = [
            one for one in self._sessions_of(self._run_of(event, facts["standIn"]), event["session"]) if not one.parent
        ]
        if len(roots) != 1:
            return
        # A signal that stops an agent between two turns says nothing about the last turn.
        is_signal = facts["outcome"] != "failed" or facts.get("exitCode", 0) > _SIGNAL_EXIT_CODES_FROM
        if is_signal and self._registry.status_of(roots[0]).status not in ("working", "waiting"):
            return
        event["id"], event["session"] = f"exit-{event['session']}", roots[0].id
        del facts["standIn"]
        for field in ("source", "agent", "name", "model", "task"):
            event.pop(field, None)

    def should_drop(self, event: Event, session: Session) -> bool:
        """Whether to drop a placeholder's event because the command has reported a session of its own.

        Also removes `facts.standIn` from the event, so that the mark is never stored.
        """
        span = event["facts"].pop("standIn", None)
        if span is None or session.is_stored:
            return False
        run = self._run_of(event, span)
        self._shown.pop(session.id, None)
        reported = list(self._sessions_of(run, session.id))
        # Where a command with several sessions fails, nothing says which of them failed. So it keeps its own row.
        if reported and not (_tells_of_failure(event) and sum(not other.parent for other in reported) > 1):
            return True
        if event.get("running"):
            self._shown[session.id] = run
        return False

    def withdraw_for(self, session: Session) -> None:
        if self._shown:
            self._withdraw([shown for shown, run in self._shown.items() if self._reports_for(session, run)])

    def expire(self) -> None:
        """Withdraws the rows of silent runs, which were probably killed.

        A suspended run's row returns when it resumes.
        """
        oldest = self._registry.clock() - _SILENT_SECONDS
        self._withdraw([shown for shown, run in self._shown.items() if run.last_heard < oldest])

    def _run_of(self, event: Event, span: RunSpan) -> _Run:
        agents = frozenset(event[field] for field in ("agent", "name") if field in event)
        return _Run(agents, span["since"], span.get("until", float("inf")), self._registry.clock())

    def _sessions_of(self, run: _Run, placeholder_id: str) -> Iterator[Session]:
        since = run.since - _CLOCK_SLACK_SECONDS
        recent = takewhile(lambda session: session.last_active >= since, self._registry.newest_first())
        return (session for session in recent if session.id != placeholder_id and self._reports_for(session, run))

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


def _tells_of_failure(event: Event) -> bool:
    return event.get("ok") is False or event["facts"].get("outcome", "done") != "done"
