"""A period's work by ticket, branch, project, tag or owner. A family is one entry, under its root's name."""

import dataclasses
from collections import defaultdict
from collections.abc import AsyncIterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from board.model.tickets import ticket_in
from board.queries.family.period import Period, Shares, activity_of
from board.queries.family.reader import SessionInfo, SessionReader
from board.queries.family.report_entry import cost_of, entry_of
from board.queries.interface import Filters
from board.queries.results.report import (
    Activity,
    ChartedReport,
    Report,
    ReportGroup,
    ReportGrouping,
    ReportSession,
)
from board.store.ledger import Tally

MAX_SESSIONS = 1000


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
    """In the period, by the members and models that the `lasting_filters` choose, as in usage."""
    matches_now: bool
    """Whether a member also matches the other filters, as it stands today."""
    may_load: bool = True
    """False once the store has folded as much as it will for one report."""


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
    async for members, tally, matches_now, may_load in families:
        root, entry = members[0], None
        if may_load and len(activity) < MAX_SESSIONS:
            begun = [one for one in members if one is root or (one.info.started or 0) < period.until]
            family = {one: await shares.of(one, with_words=one is root) for one in begun}
            times = await activity_of(family.values())
            entry = entry_of(members, family, times, tally, period, now)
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
        **cost_of(overall),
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


def _matches_at_end(entry: ReportSession, filters: Filters) -> bool:
    """For the filters whose values can differ between the period's end and now."""
    chosen = ((filters.outcome, entry["outcome"]), (filters.branch, entry["branch"]), (filters.ticket, entry["ticket"]))
    return all(not values or value in values for values, value in chosen)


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
            **cost_of(groups[key].tally),
        }
        for key in sorted(groups, key=place)
    ]
