"""Decides who needs the owner, by sorting families (a session with its subagents) into groups."""

import itertools
from dataclasses import dataclass

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.outcome import TurnOutcome, outcome_of
from board.model.status import StatusInfo, running_call
from board.queries.local.rows import name_of
from board.queries.overview import UNSEEN_FOR, finish_alert, sort_key, wait_alert
from board.queries.results.families import Alert, Group


@dataclass
class FamilyStatus:
    """The status of each member of a family, and the group that follows from them."""

    root: Session
    statuses: dict[Session, StatusInfo]
    """The root comes first."""
    group: Group = "earlier"
    is_dismissed: bool = False

    @property
    def waiting(self) -> list[Session]:
        """The members that wait for the owner, longest wait first."""
        waiting = [member for member, status in self.statuses.items() if status.status == "waiting"]
        return sorted(waiting, key=lambda member: self.statuses[member].since)

    @property
    def outcome(self) -> TurnOutcome | None:
        if self.root.forwarded:
            return self.root.forwarded.summary.outcome
        return outcome_of(self.root.state, self.statuses[self.root].status)

    @property
    def finished_at(self) -> float | None:
        """When the root's work stopped. An agent may die, or its command fail, long after its last work."""
        if self.root.forwarded:
            return self.root.forwarded.summary.finished_at
        worked_at, state = self.root.log.stats.worked_at, self.root.state
        ending = state.stated_outcome or state.gone
        if ending and self.outcome in ("died", "failed"):
            return max(ending.ts, worked_at or 0)
        return worked_at

    @property
    def sort_key(self) -> tuple[float, str]:
        waiting_since = (self.statuses[member].since for member in self.waiting)
        last_active = max(member.last_active for member in self.statuses)
        return sort_key(self.group, waiting_since, self.root.started_at, last_active), self.root.id


class Attention:
    """Groups families by their members' statuses and by what the owner has seen or dismissed."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._first_start = registry.marks.first_start(registry.clock())

    def status_of_family(self, root: Session) -> FamilyStatus:
        members = (root, *self._registry.descendants(root))
        family = FamilyStatus(root, {member: self._registry.status_of(member) for member in members})
        if family.waiting:
            family.group = "blocked"
        elif any(status.status == "working" for status in family.statuses.values()):
            family.group = "working"
        elif self._finished_unseen(family):
            family.group = "done"
        match self._registry.marks.dismissed.get(root.id):
            case {"count": int(count), "at": float(at) | int(at)} if family.group != "earlier":
                has_new_event = count != sum(member.count for member in members)
                has_new_live_line = any(_live_line_since(member) > at for member in members)
                has_new_wait = any(family.statuses[member].since > at for member in family.waiting)
                family.is_dismissed = not (has_new_event or has_new_live_line or has_new_wait)
        return family

    def current(self) -> list[FamilyStatus]:
        """Every family that is blocked, working or done. The families of each group are in that group's order."""
        since = self._unseen_since()
        live = self._registry.live()
        recent = itertools.takewhile(lambda session: session.last_active >= since, self._registry.newest_first())
        families = map(self.status_of_family, {self._registry.root_of(session) for session in {*live, *recent}})
        return sorted((family for family in families if family.group != "earlier"), key=lambda family: family.sort_key)

    def alerts(self) -> list[Alert]:
        alerts: list[Alert] = []
        for family in self.current():
            root = family.root
            if family.is_dismissed or family.group == "working":
                continue
            name, branch = name_of(self._registry, root), root.branch
            for member in family.waiting:
                status = family.statuses[member]
                seq = awaited_call_seq(member, status) or wait_seq(member, status)
                alerts.append(wait_alert(name, branch, member.id, seq, status.since, status.summary))
            if family.group == "done":
                at = None if family.statuses[root].status == "quiet" else family.finished_at
                alerts.append(finish_alert(name, branch, family.outcome, turn_of(root), at))
        return alerts

    def _unseen_since(self) -> float:
        """Work that finished before this time counts as seen."""
        return max(self._first_start, self._registry.clock() - UNSEEN_FOR)

    def _finished_unseen(self, family: FamilyStatus) -> bool:
        root, outcome, finished_at = family.root, family.outcome, family.finished_at
        if finished_at is None or finished_at < self._unseen_since():
            return False
        seen_at = self._registry.marks.seen.get(root.id)
        if isinstance(seen_at, int | float) and seen_at >= finished_at:
            return False
        if root.forwarded:
            return root.forwarded.summary.group == "done"
        # A person who interrupted the turn, resumed the session or closed their own terminal has seen how it ended.
        state = root.state
        if (outcome == "interrupted" and state.stated_outcome) or (state.opened and state.opened.ts > finished_at):
            return False
        is_own_terminal = root.identity is not None and root.identity.agent_id is None and state.source
        return outcome == "died" or not (is_own_terminal and family.statuses[root].status == "ended")


def turn_of(session: Session) -> int | None:
    return (session.forwarded.summary if session.forwarded else session.log.stats).turn


def _live_line_since(session: Session) -> float:
    if session.forwarded:
        return session.last_active
    return session.live.since if session.live else 0


def wait_seq(session: Session, status: StatusInfo) -> int | None:
    """The seq of the `wait` event behind a waiting status. None if only the agent's process reported the wait."""
    if session.forwarded:
        return session.forwarded.summary.wait_seq
    wait = session.state.wait
    return wait.seq if wait and wait.ts == status.since else None


def awaited_call_seq(session: Session, status: StatusInfo) -> int | None:
    """The seq of the tool call for which a waiting session needs permission."""
    if session.forwarded:
        return session.forwarded.summary.wait_seq
    state = session.state
    wait = state.wait if wait_seq(session, status) else None
    call = state.open_calls.get(wait.value["call"] or "") if wait else running_call(state)
    return call.seq if call else None
