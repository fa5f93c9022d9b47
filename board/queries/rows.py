"""Rows, as the API gives them, and the filters that choose among them."""

from dataclasses import dataclass, fields
from typing import Any

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.identity import Identity, chip
from board.model.text import counted
from board.queries.warnings import Notice
from board.store.ledger import Tally, total

Row = dict[str, Any]


def row_of(registry: Registry, session: Session) -> Row:
    logged, state = session.state, registry.status_of(session)
    identity = session.identity or Identity()
    last_kind, last_summary = (logged.last.value["kind"], logged.last.value["summary"]) if logged.last else (None, None)
    unstored_since = session.live.since if session.live else None
    own = tally_of(registry, session)
    with_subagents = total([own, *(tally_of(registry, child) for child in registry.descendants(session))])
    notices: list[Any] = [*registry.warnings_of(session, state, registry.clock()), *_file_warnings(session)]
    return {
        "id": session.id,
        "label": session.label,
        "agentId": identity.agent_id,
        "agentName": identity.name,
        "agentModel": session.model,
        "task": identity.task,
        "chip": chip(session.model),
        "status": state.status,
        "running": state.summary if state.status == "working" else None,
        "waitingFor": state.summary if state.status == "waiting" else None,
        "count": logged.count,
        "started": logged.started_at if logged.count else unstored_since,
        "last": logged.last_at if logged.count else unstored_since,
        "lastKind": last_kind,
        "lastSummary": last_summary,
        "title": registry.title(session),
        "parent": session.parent,
        "source": logged.source,
        "host": logged.host,
        "cwd": logged.cwd,
        "project": session.project,
        "branch": logged.branch,
        **spending(own),
        "withSubagents": spending(with_subagents),
        "warnings": [notice._asdict() for notice in notices],
    }


def tally_of(registry: Registry, session: Session) -> Tally:
    return total(registry.ledger.by_model(session.id).values())


def spending(tally: Tally) -> dict[str, Any]:
    return {"usage": tally.tokens, "cost": tally.cost, "unpriced": tally.unpriced}


def _file_warnings(session: Session) -> list[Notice]:
    log, summary = session.log, session.log.summary
    texts = []
    if log.read_error:
        texts.append(f"The log cannot be read: {log.read_error}.")
    if summary.damaged_lines:
        lines = counted(summary.damaged_lines, "damaged line")
        texts.append(f"Skipped {lines} in the log ({'; '.join(summary.damage_notes)}).")
    if summary.position.stamp.size > summary.position.offset:
        texts.append("The log ends in half a line.")
    if session.has_unusable_sidecar:
        texts.append("The .who.json sidecar is damaged, so who this was is unknown.")
    return [Notice("damage", text) for text in texts]


@dataclass(frozen=True)
class Filters:
    """Each set holds alternatives. An empty one lets everything through."""

    status: frozenset[str] = frozenset()
    source: frozenset[str] = frozenset()
    agent: frozenset[str] = frozenset()
    model: frozenset[str] = frozenset()
    project: frozenset[str] = frozenset()
    since: float | None = None
    until: float | None = None
    task: frozenset[str] = frozenset()
    session: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return any(getattr(self, field.name) != field.default for field in fields(self))

    def admit(self, registry: Registry, session: Session) -> bool:
        """`since` and `until` admit a session that was active at any time between them."""
        identity = session.identity or Identity()
        return (
            (self.since is None or session.last_active >= self.since)
            and (self.until is None or (session.state.started_at or session.last_active) < self.until)
            and (not self.source or session.state.source in self.source)
            and (not self.agent or identity.agent_id in self.agent or identity.name in self.agent)
            and (not self.model or session.model in self.model or chip(session.model) in self.model)
            and (not self.project or session.project in self.project)
            and (not self.task or identity.task in self.task)
            and (not self.session or session.id in self.session)
            and (not self.status or registry.status_of(session).status in self.status)
        )
