"""Sorts sessions into the board's groups. A session and its subagents stand together, as one family."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.status import StatusInfo, running_call

Group = Literal["needs", "working", "done", "earlier"]

UNSEEN_FOR = 72 * 60 * 60  # a weekend


@dataclass
class Family:
    root: Session
    states: dict[Session, StatusInfo]
    """The root first."""
    group: Group = "earlier"
    is_dismissed: bool = False

    @property
    def waiting(self) -> list[Session]:
        """Longest wait first."""
        blocked = [member for member, state in self.states.items() if state.status == "waiting"]
        return sorted(blocked, key=lambda member: self.states[member].since)

    @property
    def last_active(self) -> float:
        return max(member.last_active for member in self.states)

    @property
    def count(self) -> int:
        return sum(member.state.count for member in self.states)

    @property
    def rank(self) -> tuple[float, str]:
        """Working rows stand in the order in which they began, so that activity never moves one."""
        if self.group == "needs":
            return self.states[self.waiting[0]].since, self.root.id
        if self.group == "working":
            return self.root.state.started_at or float("inf"), self.root.id
        return -self.last_active, self.root.id


class Attention:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._first_start = registry.marks.first_start(registry.clock())

    def family(self, root: Session) -> Family:
        members = (root, *self._registry.descendants(root))
        family = Family(root, {member: self._registry.status_of(member) for member in members})
        if family.waiting:
            family.group = "needs"
        elif any(state.status == "working" for state in family.states.values()):
            family.group = "working"
        elif self._is_news(family):
            family.group = "done"
        match self._registry.marks.dismissed.get(root.id):
            case {"count": int(count), "at": float(at) | int(at)} if family.group != "earlier":
                is_running_anew = any(member.live and member.live.since > at for member in members)
                is_waiting_anew = any(family.states[member].since > at for member in family.waiting)
                family.is_dismissed = count == family.count and not is_running_anew and not is_waiting_anew
        return family

    def current(self) -> list[Family]:
        """Every family that is not just history, each group in its order."""
        since = max(self._first_start, self._registry.clock() - UNSEEN_FOR)
        live = self._registry.live()
        recent = itertools.takewhile(lambda session: session.last_active >= since, self._registry.newest_first())
        roots = {self.root_of(session) for session in {*live, *recent}}
        families = (self.family(root) for root in roots)
        return sorted((family for family in families if family.group != "earlier"), key=lambda family: family.rank)

    def roots(self) -> Iterator[Session]:
        """Latest first. Do not await while iterating."""
        return (session for session in self._registry.newest_first() if self.root_of(session) is session)

    def root_of(self, session: Session) -> Session:
        line = [session]
        while (parent_id := line[-1].parent) and (parent := self._registry.get(parent_id)):
            if parent in line:
                return min(line[line.index(parent) :], key=lambda member: member.id)
            line.append(parent)
        return line[-1]

    def alerts(self) -> list[dict[str, Any]]:
        """What calls for the owner. An alert keeps its key for as long as it is about the same thing."""
        alerts: list[dict[str, Any]] = []
        for family in self.current():
            root = family.root
            if family.is_dismissed or family.group == "working":
                continue
            about = {"session": root.id, "group": family.group, "who": root.label, "project": root.project}
            for member in family.waiting:
                state = family.states[member]
                key = f"{member.id}/waits/{asked_call(member, state) or wait_seq(member, state)}"
                alerts.append(about | {"key": key, "at": state.since, "text": state.summary})
            if family.group == "done":
                state = family.states[root]
                at = None if state.status == "quiet" else root.log.stats.worked_at
                has_failed = root.state.activity_kind == "error"
                key = f"{root.id}/done/{root.log.stats.turn}"
                alerts.append(about | {"key": key, "at": at, "text": self._registry.title(root), "failed": has_failed})
        return alerts

    def _is_news(self, family: Family) -> bool:
        root = family.root
        worked_at = root.log.stats.worked_at
        if worked_at is None or worked_at < max(self._first_start, self._registry.clock() - UNSEEN_FOR):
            return False
        seen_at = self._registry.marks.seen.get(root.id)
        if isinstance(seen_at, int | float) and seen_at >= worked_at:
            return False
        # Whoever stopped a turn, or closed their own terminal, was there to see it.
        is_own_terminal = root.identity is not None and root.identity.agent_id is None and root.state.source
        was_interrupted = root.state.was_interrupted
        return not was_interrupted and not (is_own_terminal and family.states[root].status == "ended")


def wait_seq(session: Session, state: StatusInfo) -> int | None:
    """The `wait` event behind a waiting state. There is none where only the agent's process tells of it."""
    wait = session.state.wait
    return wait.seq if wait and wait.ts == state.since else None


def asked_call(session: Session, state: StatusInfo) -> int | None:
    """The seq of the call that a waiting session asks about."""
    logged = session.state
    wait = logged.wait if wait_seq(session, state) else None
    call = logged.open_calls.get(wait.value["call"] or "") if wait else running_call(logged)
    return call.seq if call else None
