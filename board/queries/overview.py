"""The rules of the board's front page that hold for every store: the groups, their order, and the alerts."""

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import tzinfo
from typing import Generic, NamedTuple, TypeVar

from board.model.dates import period_bound
from board.model.outcome import TurnOutcome
from board.model.text import plain, plain_request
from board.queries.results.families import Alert, Family, Group, Overview
from board.queries.results.rows import SessionName
from board.store.stats import SPARKLINE_MINUTES

T = TypeVar("T")

UNSEEN_FOR = 72 * 60 * 60
"""For how long finished work counts as unseen: long enough to outlast a weekend."""
SESSIONS_SCANNED_FOR_PROJECTS = 300

_FINISHED_SUBAGENTS_LISTED = 8
_BUSY = ("working", "waiting")


class Listed(NamedTuple, Generic[T]):
    """A family that is blocked, working or done. `family` is whatever its store needs to describe it."""

    family: T
    id: str
    group: Group
    is_dismissed: bool
    project: str | None
    matches: bool
    """Whether any member matches the filters."""


def sort_key(group: Group, waiting_since: Iterable[float], started: float | None, last_active: float) -> float:
    """A family's place in its group. Working families are ordered by their start, so activity never moves a row."""
    if group == "blocked":
        return min(waiting_since, default=math.inf)
    return started or math.inf if group == "working" else -last_active


async def overview(
    current: Sequence[Listed[T]],
    earlier: list[T],
    latest_projects: Iterable[str | None],
    described: Callable[[list[T]], Awaitable[list[Family]]],
    done_limit: int,
    earlier_limit: int,
) -> Overview:
    """`current` has the families of each group in that group's order. `earlier` has one past the limit, if any."""
    groups: dict[str, list[Listed[T]]] = {"blocked": [], "working": [], "done": [], "dismissed": []}
    for one in current:
        if one.matches:
            groups["dismissed" if one.is_dismissed else one.group].append(one)
    shown = [one for one in current if not one.is_dismissed]
    projects = _projects(shown, latest_projects)
    return Overview(
        blocked=await described([one.family for one in groups["blocked"]]),
        working=await described([one.family for one in groups["working"]]),
        done=await described([one.family for one in groups["done"][:done_limit]]),
        done_ids=[one.id for one in groups["done"]],
        dismissed=await described([one.family for one in groups["dismissed"]]),
        earlier=await described(earlier[:earlier_limit]),
        has_more_earlier=len(earlier) > earlier_limit,
        blocked_elsewhere=sum(one.group == "blocked" and not one.matches for one in shown),
        projects=projects,
    )


def _projects(shown: list[Listed[T]], latest: Iterable[str | None]) -> dict[str, int]:
    """Within a group the projects are in alphabetical order, so that activity alone moves none of them."""
    blocked, working, done = (
        sorted((one.project or "" for one in shown if one.group == group), key=str.casefold)
        for group in ("blocked", "working", "done")
    )
    waiting = Counter(blocked)
    return {name: waiting[name] for name in (*blocked, *working, *done, *latest) if name}


def split_subagents(subagents: Iterable[tuple[float | None, str, str, T]]) -> tuple[list[T], list[T], int]:
    """Takes each subagent after its start, id and status. Returns the busy ones, the last few of the finished ones,
    and the number of all that have finished."""
    in_order = sorted(subagents, key=lambda one: (one[0] or math.inf, one[1]))
    busy = [one for _, _, status, one in in_order if status in _BUSY]
    finished = [one for _, _, status, one in in_order if status not in _BUSY]
    return busy, finished[-_FINISHED_SUBAGENTS_LISTED:], len(finished)


def events_per_minute(members: Iterable[tuple[float | None, Sequence[int]]], now: float) -> list[int]:
    """Takes the time of each member's last event, and its counts for the minutes up to then."""
    counts = [0] * SPARKLINE_MINUTES
    for last, own_counts in members:
        silent_minutes = max(0, int(now // 60) - int((last or 0) // 60))
        for index, count in enumerate(own_counts[silent_minutes:]):
            counts[index] += count
    return counts


def today(now: float, zone: tzinfo | None) -> tuple[float, float]:
    return period_bound("today", now, is_end=False, zone=zone), period_bound("today", now, is_end=True, zone=zone)


def wait_alert(
    root: SessionName, branch: str | None, member_id: str, seq: int | None, since: float, text: str | None
) -> Alert:
    alert = _alert(root, branch, "blocked", f"{member_id}/waits/{seq}", since)
    alert["text"] = plain_request(text or "") or None
    return alert


def finish_alert(
    root: SessionName, branch: str | None, outcome: TurnOutcome | None, turn: int | None, at: float | None
) -> Alert:
    alert = _alert(root, branch, "done", f"{root.id}/{outcome or 'done'}/{turn}", at)
    alert["outcome"] = outcome
    return alert


def _alert(root: SessionName, branch: str | None, group: Group, key: str, at: float | None) -> Alert:
    return Alert(
        session=root.id,
        group=group,
        who=plain(root.label),
        title=plain(root.title) or None,
        project=plain(root.project) or None,
        branch=plain(branch) or None,
        key=key,
        at=at,
        text=None,
        outcome=None,
    )
