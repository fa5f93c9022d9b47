"""A period's work by ticket, branch, project, tag or owner. A family is one entry, under its root's name."""

import dataclasses
import heapq
from collections import Counter, defaultdict
from collections.abc import AsyncIterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from board.model.gist import gist_of_prompt, shortened
from board.model.outcome import open_question, outcome_of
from board.model.status import StatusInfo, own_status
from board.model.text import plain_request
from board.model.tickets import ticket_in
from board.queries.family.commits import git_work
from board.queries.family.period import ANSWER_CHARS, ASKED_CHARS, Period, Share, Shares, activity_of
from board.queries.family.reader import SessionInfo, SessionReader
from board.queries.family.verdicts import verdict_from
from board.queries.interface import Filters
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
from board.store.ledger import Tally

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


class ActiveFamily(NamedTuple):
    """A family that was active in a report's period, and of which a member matches the `lasting_filters`."""

    members: Sequence[SessionReader]
    """The root comes first. They need not be loaded."""
    spent: Tally
    """In the period."""
    matches_now: bool
    """Whether a member also matches the other filters, as it stands today."""


def lasting_filters(filters: Filters) -> Filters:
    """Without the period, and without the filters that `_matches_at_end` applies."""
    none: frozenset[str] = frozenset()
    return dataclasses.replace(filters, since=None, until=None, outcome=none, branch=none, ticket=none)


async def report(
    families: AsyncIterable[ActiveFamily], by: ReportGrouping, filters: Filters, now: float
) -> ChartedReport:
    """The families must come latest activity first. The logs of those past the limit are never loaded."""
    period = Period.of(filters)
    shares = Shares(period, now)
    groups: defaultdict[_Key, _Group] = defaultdict(_Group)
    activity: dict[str, Activity] = {}
    spellings: dict[str, str] = {}
    overall, more = Tally(), 0
    async for members, tally, matches_now in families:
        root, entry = members[0], None
        if len(activity) < MAX_SESSIONS:
            begun = [one for one in members if one is root or (one.info.started or 0) < period.until]
            family = {one: await shares.of(one, with_words=one is root) for one in begun}
            times = await activity_of(family.values())
            entry = _entry(root, family, times, tally, period, now)
            if entry is None or not _matches_at_end(entry, filters):
                continue
            activity[root.id] = times
        elif not matches_now:
            continue
        overall, more, info = overall.plus(tally), more + (entry is None), root.info
        for key in _keys(by, info, entry["branch"] if entry else info.branch, spellings):
            group = groups[key]
            group.tally, group.more = group.tally.plus(tally), group.more + (entry is None)
            group.sessions += [entry] if entry else []
    found: Report = {
        "since": period.since,
        "until": period.until,
        "by": by,
        "groups": _in_order(groups, by),
        "sessions": len(activity),
        "more": more,
        **_cost(overall),
    }
    return ChartedReport(found, activity)


def _keys(by: ReportGrouping, root: SessionInfo, branch: str | None, spellings: dict[str, str]) -> list[_Key]:
    """`spellings` keeps the first spelling of each tag, since tags that differ only in case are one."""
    if by == "tag":
        tags = [spellings.setdefault(tag.casefold(), tag) for tag in root.tags]
        return [_Key(by, tag) for tag in tags] or [_Key(by, None)]
    if by == "branch":
        return [_Key(by, branch)]
    if by == "owner":
        return [_Key(by, root.owner)]
    if by == "ticket" and (ticket := ticket_in(root.task, branch)):
        return [_Key(by, ticket)]
    return [_Key("project", root.project)]


def _entry(
    root: SessionReader,
    family: dict[SessionReader, Share],
    activity: Activity,
    tally: Tally,
    period: Period,
    now: float,
) -> ReportSession | None:
    """None if nothing happened in the period, as when a session was only opened or closed."""
    info, own, shares = root.info, family[root], list(family.values())
    statuses = _statuses(root, family, period, now)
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
    git, question = git_work(family, period.until), open_question(own.state, status)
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
        "label": info.label,
        "title": info.title,
        "headline": _headline(root, own),
        "source": info.source,
        "project": info.project,
        "branch": own.branch,
        "ticket": ticket_in(info.task, own.branch),
        "tags": info.tags,
        "owner": info.owner,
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


def _statuses(
    root: SessionReader, family: dict[SessionReader, Share], period: Period, now: float
) -> dict[SessionReader, StatusInfo]:
    """At the period's end. Nothing is known of a process in the past, so a past status follows from the log."""
    if now < period.until and all(share.state is member.state for member, share in family.items()):
        return {member: member.status() for member in family}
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


def _headline(root: SessionReader, share: Share) -> str:
    info = root.info
    title = info.title or ""
    is_given = title != root.state.first_prompt_summary
    if share.asked and not (title and is_given):
        return share.asked[0]
    earlier = None if is_given and title else share.asked_earlier or gist_of_prompt(title, ASKED_CHARS) or info.task
    return shortened(earlier or title, ASKED_CHARS) or info.label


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
