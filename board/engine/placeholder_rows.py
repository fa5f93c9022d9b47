"""The placeholder row that `board run` shows for its command, unless the command reports a session of its own.

`board run` cannot check for such a session, because its token may only allow posting, or the board may be down. So it
marks its events with `facts.standIn`, sends only a live line until the command ends, and lets the daemon decide.
"""

from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Final, NamedTuple

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.cleaning import clean
from board.model.event import Event, ProcessFact, RunSpan

SOURCE_NAME = "run"

_PLACEHOLDER_LABELS: Final = ("source", "agent", "name", "model", "task")
_SILENT_SECONDS = 60
_OVERDUE_SECONDS = 15  # `board run` repeats its live line every 10 seconds
_CLOCK_SLACK_SECONDS = 0.002
_SIGNAL_EXIT_CODES_FROM = 128


class _Run(NamedTuple):
    agents: frozenset[str]
    """The run's agent id and its name, since a sender that gives only a name has that as its id."""
    since: float
    until: float
    last_heard: float
    event: Event
    """The latest event that it sent."""


class PlaceholderRows:
    """The placeholder rows that are being shown."""

    def __init__(self, registry: Registry, store: Callable[[list[Event]], object] | None = None) -> None:
        self._registry = registry
        self._store = store
        self._shown: dict[str, _Run] = {}
        self._running: dict[str, _Run] = {}
        """Also the runs whose row has given way to a session of their own."""

    def command_of(self, session: Session) -> ProcessFact | None:
        """The local process that `board run` started, for its placeholder row or a session that began under it."""
        runs = [
            run
            for row_id, run in self._running.items()
            if row_id == session.id or (self._reports_for(session, run) and _began_during(session, run))
        ]
        facts = runs[0].event["facts"] if len(runs) == 1 else {}
        return None if "host" in facts else facts.get("process")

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
        for field in _PLACEHOLDER_LABELS:
            if field in event:
                del event[field]

    def should_drop(self, event: Event, session: Session) -> bool:
        """Whether to drop a placeholder's event because the command has reported a session of its own.

        Also removes `facts.standIn` from the event, so that the mark is never stored.
        """
        span = event["facts"].pop("standIn", None)
        if span is None or session.state.activity:  # a row that holds only the owner's keys is still a placeholder
            return False
        run = self._run_of(event, span)
        self._shown.pop(session.id, None)
        if event.get("running"):
            self._running[session.id] = run
        else:
            self._running.pop(session.id, None)
        reported = list(self._sessions_of(run, session.id))
        # Where a command with several sessions fails, nothing says which of them failed. So it keeps its own row.
        keeps_row = _tells_of_failure(event) and sum(not other.parent for other in reported) > 1
        if reported and not keeps_row and not session.is_stored:
            return True
        if event.get("running"):
            self._shown[session.id] = run
        return False

    def withdraw_for(self, session: Session) -> None:
        if self._shown:
            replaced = (shown for shown, run in self._shown.items() if self._reports_for(session, run))
            self._withdraw([shown for shown in replaced if not ((row := self._registry.get(shown)) and row.is_stored)])

    def expire(self) -> None:
        """Ends the rows of silent runs whose command is gone, and withdraws those of other silent runs.

        A suspended run's row returns when it resumes.
        """
        now = self._registry.clock()
        self._running = {key: run for key, run in self._running.items() if now - run.last_heard <= _SILENT_SECONDS}
        overdue = [(shown, run) for shown, run in self._shown.items() if now - run.last_heard > _OVERDUE_SECONDS]
        for shown, run in overdue:
            if self._store and _is_command_gone(run.event):
                self._store([clean(event, self._registry.masker) for event in _death_of(run)])
                self._withdraw([shown])
            elif now - run.last_heard > _SILENT_SECONDS:
                self._withdraw([shown])

    def _run_of(self, event: Event, span: RunSpan) -> _Run:
        agents = frozenset(event[field] for field in ("agent", "name") if field in event)
        return _Run(agents, span["since"], span.get("until", float("inf")), self._registry.clock(), event)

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


def _began_during(session: Session, run: _Run) -> bool:
    return (session.state.started_at or 0) >= run.since - _CLOCK_SLACK_SECONDS


def _tells_of_failure(event: Event) -> bool:
    return event.get("ok") is False or event["facts"].get("outcome", "done") != "done"


def _is_command_gone(live: Event) -> bool:
    """False also where that cannot be told, as for a command on another machine or in a container."""
    import psutil

    from board.client.processes import pid_namespace

    process = live["facts"].get("process")
    if process is None or "host" in live["facts"] or process.get("namespace") != (pid_namespace() or None):
        return False
    try:
        return psutil.Process(process["pid"]).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except (psutil.Error, OverflowError):
        return False


def _death_of(run: _Run) -> list[dict[str, object]]:
    """The events of a run that was killed. They have `board run`'s own ids, so a late report revises them."""
    live = run.event
    about = {name: value for name, value in live.items() if name not in ("running", "facts")}
    command = {"id": "command", "ts": run.since, "title": live["summary"]}
    end = {"id": "end", "ts": run.last_heard, "kind": "end", "summary": "Its process is gone"}
    return [about | command, about | end | {"facts": {"outcome": "died"}}]
