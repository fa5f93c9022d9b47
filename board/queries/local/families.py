"""Describes families: how each member left off, and what the family as a whole did."""

import itertools
from collections import Counter
from collections.abc import Sequence
from datetime import tzinfo

from board.engine.loader import Loader
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.event import Event
from board.model.status import StatusInfo
from board.queries import forwarded
from board.queries import overview as rules
from board.queries.interface import Filters
from board.queries.local.attention import Attention, FamilyStatus, awaited_call_seq, wait_seq
from board.queries.local.forwarded import summary_of
from board.queries.local.reader import event_at
from board.queries.local.rows import Rows, matches
from board.queries.local.verdicts import changes_of, verdict_of
from board.queries.results.families import Activity, Counts, DetailedStatus, Family, Member, Overview, Terminal
from board.queries.totals import request_totals
from board.system.time_slice import TimeSlice


class Families:
    """Turns families into plain data. It reads at most one event of a log, and never waits for a log to load."""

    def __init__(self, registry: Registry, loader: Loader, rows: Rows, attention: Attention) -> None:
        self._loader = loader
        self._registry = registry
        self._rows = rows
        self._attention = attention

    async def overview(self, filters: Filters, done_limit: int, earlier_limit: int) -> Overview:
        registry, is_filtered = self._registry, bool(filters)

        def any_member_matches(root: Session) -> bool:
            return not is_filtered or any(
                matches(registry, filters, one) for one in (root, *registry.descendants(root))
            )

        current = [
            rules.Listed(one, one.root.id, one.group, one.is_dismissed, one.root.project, any_member_matches(one.root))
            for one in self._attention.current()
        ]
        current_roots = {one.family.root for one in current}
        earlier: list[FamilyStatus] = []
        async for session in registry.newest_first_in_slices():
            is_history = registry.root_of(session) is session and session not in current_roots
            if is_history and any_member_matches(session):
                earlier.append(self._attention.status_of_family(session))
                if len(earlier) > earlier_limit:
                    break
        latest = [one.project for one in itertools.islice(registry.newest_first(), rules.SESSIONS_SCANNED_FOR_PROJECTS)]
        time_slice = TimeSlice()

        async def described(families: list[FamilyStatus]) -> list[Family]:
            results = []
            for family in families:
                await time_slice.pause_if_used_up()
                results.append(self.describe(family))
            return results

        return await rules.overview(current, earlier, latest, described, done_limit, earlier_limit)

    def counts(self, zone: tzinfo | None) -> Counts:
        """Looks only at recent sessions, so a long history costs it nothing."""
        registry = self._registry
        groups = Counter(family.group for family in self._attention.current() if not family.is_dismissed)
        today = request_totals(registry.ledger.total_between(*rules.today(registry.clock(), zone)))
        return Counts(groups["blocked"], groups["working"], groups["done"], today)

    def describe(self, family: FamilyStatus) -> Family:
        root, statuses = family.root, family.statuses
        busy, listed, finished_count = rules.split_subagents(
            (one.started_at, one.id, statuses[one].status, one) for one in statuses if one is not root
        )
        members = {one: self.member(one, statuses[one]) for one in (root, *busy, *listed)}
        summary = root.forwarded.summary if root.forwarded else None
        return Family(
            root=members[root],
            group=family.group,
            is_dismissed=family.is_dismissed,
            waiting=[members[one] for one in family.waiting],
            busy_subagents=[members[one] for one in busy],
            finished_subagents=[members[one] for one in listed],
            finished_count=finished_count,
            terminal=Terminal(root.state.pane, root.state.tty, root.host),
            plan=(summary or root.state).plan or [],
            changes=forwarded.changes_of(summary.changed_with_subagents) if summary else changes_of(statuses),
            tests=forwarded.verdict_of(summary) if summary else verdict_of(statuses),
            events_per_minute=rules.events_per_minute(map(_recent_events, statuses), self._registry.clock()),
        )

    def member(self, session: Session, status: StatusInfo) -> Member:
        row = self._rows.row(session)
        if summary := summary_of(self._registry, session):
            return forwarded.member_of(row, summary)
        detailed_status = row["outcome"] or status.status
        return Member(
            row=row,
            detailed_status=detailed_status,
            status_since=status.since,
            last_active=session.last_active,
            activity=_activity(session, status, detailed_status),
            wait_event=self._wait_event(session, status) if status.status == "waiting" else None,
            questions=session.questions,
        )

    def _wait_event(self, session: Session, status: StatusInfo) -> Event:
        event: Event = {"summary": status.summary or "waits for you"}
        if session.questions:
            if command := session.questions[0].shown.command:
                event["cmd"] = command
            return event
        if not self._loader.is_ready(session.id):
            return event  # the loader announces a change when it has read the log, and the page then asks again
        return (
            event_at(self._registry, session, wait_seq(session, status) or awaited_call_seq(session, status)) or event
        )


def _activity(session: Session, status: StatusInfo, detailed_status: DetailedStatus) -> Activity:
    if status.summary:
        return Activity("running", status.summary)
    state = session.state
    answer, doing, last = state.answer, state.doing, state.last
    if last is None:
        return Activity("other", "")
    if detailed_status in ("done", "idle", "ended") and answer and answer.is_after(state.last_prompt):
        return Activity("message", answer.value)
    if doing is None or doing.value["kind"] == "wait":
        doing = last  # what followed the wait says that it is over
    elif detailed_status in ("failed", "died") and doing.value["kind"] != "error" and last.value["kind"] == "end":
        return Activity("error", last.value["summary"])
    return Activity(doing.value["kind"], doing.value["summary"])


def _recent_events(session: Session) -> tuple[float | None, Sequence[int]]:
    if session.forwarded:
        return session.forwarded.summary.last, session.forwarded.summary.events_per_minute
    return session.state.last_at, session.log.stats.events_per_minute
