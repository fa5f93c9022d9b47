"""A period's work by ticket, branch, project or tag. A family is one entry, under its root's name."""

import contextlib
import dataclasses
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from board.engine.registry import Registry, place_of
from board.engine.session import Session
from board.model.gist import gist_of_prompt, shortened
from board.model.outcome import open_question, outcome_of
from board.model.status import StatusInfo, own_status
from board.model.text import plain_request
from board.model.tickets import ticket_in
from board.queries.interface import Filters
from board.queries.local.active_days import ActiveDays
from board.queries.local.commits import Commits
from board.queries.local.period import ANSWER_CHARS, ASKED_CHARS, Period, Share, Shares, activity_of
from board.queries.local.rows import matches
from board.queries.local.timelines import Timelines, TimeSlice
from board.queries.local.verdicts import verdict_from
from board.queries.results.report import (
    Activity,
    ChartedReport,
    Cost,
    FollowUp,
    Report,
    ReportGroup,
    ReportGrouping,
    ReportSession,
)
from board.store.ledger import Tally, total

MAX_SESSIONS = 1000

_MAX_PATHS = 10


class _Key(NamedTuple):
    kind: ReportGrouping
    key: str | None


@dataclass
class _Group:
    tally: Tally = field(default_factory=Tally)
    sessions: list[ReportSession] = field(default_factory=list)
    more: int = 0


class Reports:
    """Builds a report one session at a time, and lets other requests run in between."""

    def __init__(self, registry: Registry, timelines: Timelines, commits: Commits) -> None:
        self._commits = commits
        self._registry = registry
        self._timelines = timelines
        self._active_days = ActiveDays(registry)

    async def report(self, by: ReportGrouping, filters: Filters) -> ChartedReport:
        assert filters.since is not None and filters.until is not None
        registry, period, time_slice = self._registry, Period(filters.since, filters.until), TimeSlice()
        shares = Shares(registry, self._timelines, period)
        untimed = dataclasses.replace(filters, since=None, until=None)
        lasting = dataclasses.replace(untimed, outcome=frozenset(), branch=frozenset(), ticket=frozenset())
        groups: defaultdict[_Key, _Group] = defaultdict(_Group)
        activity: dict[str, Activity] = {}
        spellings: dict[str, str] = {}
        overall, more = Tally(), 0
        for root in await self._active_roots(period):
            await time_slice.pause_if_used_up()
            members, is_listed = [root, *registry.descendants(root)], len(activity) < MAX_SESSIONS
            if not any(matches(registry, lasting if is_listed else untimed, one) for one in members):
                continue
            spent = registry.ledger.between(*period, by_slot=False, sessions=[one.id for one in members])
            tally, entry = total(row[3:] for row in spent), None
            if is_listed:
                begun = [one for one in members if one is root or (one.state.started_at or 0) < period.until]
                with _freed_afterwards(begun):
                    family = {one: await shares.of(one, with_words=one is root) for one in begun}
                    times = await activity_of(family.values())
                    entry = self._entry(root, family, times, tally, period)
                if entry is None or not _matches_at_end(entry, filters):
                    continue
                activity[root.id] = times
            overall, more = overall.plus(tally), more + (entry is None)
            for key in self._keys(by, root, entry["branch"] if entry else root.state.branch, spellings):
                group = groups[key]
                group.tally, group.more = group.tally.plus(tally), group.more + (entry is None)
                group.sessions += [entry] if entry else []
        report: Report = {
            "since": period.since,
            "until": period.until,
            "by": by,
            "groups": _in_order(groups, by),
            "sessions": len(activity),
            "more": more,
            **_cost(overall),
        }
        return ChartedReport(report, activity)

    async def _active_roots(self, period: Period) -> list[Session]:
        """Latest activity first."""
        roots, time_slice = {}, TimeSlice()
        for session in await self._active_days.between(*period):
            await time_slice.pause_if_used_up()
            root = self._registry.root_of(session)
            roots[root] = place_of(root)
        return sorted(roots, key=roots.__getitem__, reverse=True)

    def _keys(self, by: ReportGrouping, root: Session, branch: str | None, spellings: dict[str, str]) -> list[_Key]:
        """`spellings` keeps the first spelling of each tag, since tags that differ only in case are one."""
        if by == "tag":
            tags = [spellings.setdefault(tag.casefold(), tag) for tag in self._registry.marks.tags_of(root.id)]
            return [_Key(by, tag) for tag in tags] or [_Key(by, None)]
        if by == "branch":
            return [_Key(by, branch)]
        if by == "ticket" and (ticket := _ticket(root, branch)):
            return [_Key(by, ticket)]
        return [_Key("project", root.project)]

    def _entry(
        self, root: Session, family: dict[Session, Share], activity: Activity, tally: Tally, period: Period
    ) -> ReportSession | None:
        """None if nothing happened in the period, as when a session was only opened or closed."""
        registry, own, shares = self._registry, family[root], list(family.values())
        statuses = self._statuses(root, family, period)
        status = statuses[root].status
        outcome = outcome_of(own.state, status)
        ending = own.state.stated_outcome or own.state.gone
        has_ended_badly = outcome in ("failed", "died") and ending and period.holds(ending.ts)
        times = [ts for share in shares for ts in share.times]
        if not (tally.requests or has_ended_badly or any(share.has_work for share in shares)):
            return None
        verdict = verdict_from({member.id: share.tests for member, share in family.items()})
        tests = None if verdict is None or verdict.result == "none" else verdict.result
        edits: Counter[str] = Counter()
        for share in shares:
            edits.update(share.edits)
        wait = next((one for one in statuses.values() if one.status == "waiting"), None)
        git, question = self._commits.of(family, period.until), open_question(own.state, status)
        reasons: dict[FollowUp, object] = {
            "failed": outcome == "failed",
            "died": outcome == "died",
            "testsFailed": tests == "failed",
            "waiting": wait,
            "question": question and not wait,
            "testsStale": tests == "stale",
            "uncommitted": git.edits == "uncommitted" and edits and status not in ("working", "waiting"),
        }
        return {
            "id": root.id,
            "label": root.label,
            "title": registry.title(root),
            "headline": self._headline(root, own),
            "source": root.state.source,
            "project": root.project,
            "branch": own.branch,
            "ticket": _ticket(root, own.branch),
            "tags": registry.marks.tags_of(root.id),
            "continued": own.is_continued,
            "started": min(times, default=period.since),
            "last": max(times, default=period.since),
            "status": status,
            "outcome": outcome,
            "tests": tests,
            "prompts": own.prompts,
            "asked": own.asked,
            "answer": own.answer,
            "error": _error(own) if outcome == "failed" else None,
            "question": shortened(plain_request(wait.summary) if wait else question or "", ANSWER_CHARS) or None,
            "files": len(edits),
            "paths": heapq.nsmallest(_MAX_PATHS, edits, key=lambda path: (-edits[path], path)),
            "commits": [{"sha": one.sha, "subject": one.subject} for one in git.commits if period.holds(one.ts)],
            "pullRequests": [one.url for one in git.pull_requests if period.holds(one.ts)],
            "worked": activity.worked,
            "waited": activity.waited,
            "followUp": [reason for reason, holds in reasons.items() if holds],
            **_cost(tally),
        }

    def _statuses(self, root: Session, family: dict[Session, Share], period: Period) -> dict[Session, StatusInfo]:
        """At the period's end. Nothing is known of a process in the past, so a past status follows from the log."""
        now = self._registry.clock()
        if now < period.until and all(share.state is member.state for member, share in family.items()):
            return {member: self._registry.status_of(member) for member in family}
        at = min(now, period.until)
        statuses = {member: own_status(share.state, None, None, at) for member, share in family.items()}
        for member, share in family.items():
            # The log shows a wait for a call as answered, even if the answer came after the period.
            if (
                (wait := share.state.wait)
                and any(end >= at for _, end in share.waits)
                and statuses[member].status == "working"
            ):
                statuses[member] = StatusInfo("waiting", wait.ts, wait.value["summary"])
        is_busy = any(status.status in ("working", "waiting") for status in statuses.values())
        if is_busy and statuses[root].status in ("idle", "quiet"):
            statuses[root] = StatusInfo("working", statuses[root].since)
        return statuses

    def _headline(self, root: Session, share: Share) -> str:
        title = self._registry.title(root) or ""
        is_given = title != root.state.first_prompt_summary
        if share.asked and not (title and is_given):
            return share.asked[0]
        task = root.identity.task if root.identity else root.state.task
        earlier = None if is_given and title else share.asked_earlier or gist_of_prompt(title, ASKED_CHARS) or task
        return shortened(earlier or title, ASKED_CHARS) or root.label


@contextlib.contextmanager
def _freed_afterwards(sessions: list[Session]) -> Iterator[None]:
    """Frees the timelines that only the report loads, so that a long period does not fill the memory with them."""
    logs = [session.log for session in sessions if not session.log.is_loaded]
    yield
    for log in logs:
        if not log.unsaved:
            log.unload()


def _ticket(root: Session, branch: str | None) -> str | None:
    return ticket_in(root.identity.task if root.identity else root.state.task, branch)


def _matches_at_end(entry: ReportSession, filters: Filters) -> bool:
    """For the filters whose values can differ between the period's end and now."""
    chosen = ((filters.outcome, entry["outcome"]), (filters.branch, entry["branch"]), (filters.ticket, entry["ticket"]))
    return all(not values or value in values for values, value in chosen)


def _error(share: Share) -> str | None:
    lines = (entry.value for entry in (share.state.doing, share.state.last) if entry)
    summary = next((line["summary"] for line in lines if line["kind"] in ("error", "end")), "")
    return shortened(summary, ANSWER_CHARS) or None


def _cost(tally: Tally) -> Cost:
    return {"cost": tally.cost, "unpriced": tally.unpriced, "approximate": tally.approximate}


def _in_order(groups: dict[_Key, _Group], by: ReportGrouping) -> list[ReportGroup]:
    """The costliest first. Projects that stand in for a ticket follow the tickets, and a group with no key is last."""

    def place(key: _Key) -> tuple[bool, bool, int, str]:
        return key.key is None, key.kind != by, -groups[key].tally.nano_cost, key.key or ""

    return [
        {
            "key": key.key,
            "kind": key.kind,
            "sessions": sorted(groups[key].sessions, key=lambda entry: (entry["started"], entry["id"])),
            "more": groups[key].more,
            **_cost(groups[key].tally),
        }
        for key in sorted(groups, key=place)
    ]
