"""Orders and ranks the usage that a store has summed: tokens, cost, and time spent waiting on the owner."""

from collections.abc import Collection, Mapping
from datetime import date
from operator import neg
from typing import NamedTuple, Protocol

from board.queries.interface import Grouping
from board.queries.results.rows import SessionName
from board.queries.results.usage import (
    Measure,
    SessionNames,
    UsageBreakdown,
    UsageReport,
    UsageRow,
    UsageShare,
    UsageTotals,
)
from board.queries.totals import request_totals
from board.store.ledger import Tally


class Used(NamedTuple):
    """A sum of requests, and of the seconds for which agents waited."""

    tally: Tally
    waited: float

    def totals(self) -> UsageTotals:
        return {**request_totals(self.tally), "waited": round(self.waited, 3)}


Groups = Mapping[str | None, Used]
"""By the group's key. That of a day is its date in ISO form."""
_Ordered = list[tuple[str | None, Used]]


class ChosenUsage(Protocol):
    """The requests and waits that some filters choose.

    `since`, `until` and `model` choose requests, not whole sessions. A wait counts under its session's model, and in
    every period that reaches into the quarter of an hour in which it began.
    """

    def total(self) -> Used: ...

    def groups(self, by: Grouping) -> Groups:
        """A session counts under each of its tags. Tags that differ only in case are one."""

    def days_of(self, by: Grouping, keys: list[str | None]) -> list[Groups]:
        """For each of some groups, its days. A session with several of these tags counts only under the first."""

    def largest_sessions(self, measure: Measure, limit: int) -> tuple[Groups, int]:
        """At least the `limit` largest, if there are that many, and the number of all."""

    def names(self, session_ids: Collection[str]) -> dict[str, SessionName]: ...


def report(usage: ChosenUsage, by: Grouping) -> UsageReport:
    groups = _in_order(usage.groups(by), by)
    sessions = usage.names([key for key, _ in groups if key]) if by == "session" else {}
    rows: list[UsageRow] = []
    for key, used in groups:
        session = sessions.get(key or "")
        names: SessionNames = {"label": session.label, "title": session.title} if session else {}
        rows.append({"key": key, **names, **used.totals()})
    return {"rows": rows, "total": usage.total().totals()}


def breakdown(usage: ChosenUsage, by: Grouping, measure: Measure | None, group_limit: int, top: int) -> UsageBreakdown:
    overall = usage.total()
    ranked_by: Measure = measure or ("cost" if overall.tally.cost else "tokens")

    def ranked(groups: Groups, grouping: Grouping) -> _Ordered:
        return sorted(_in_order(groups, grouping), key=lambda pair: _size(pair[1].tally, ranked_by), reverse=True)

    def shares(groups: _Ordered) -> list[UsageShare]:
        whole = _size(overall.tally, ranked_by) or 1
        return [UsageShare(key, used.totals(), _size(used.tally, ranked_by) / whole) for key, used in groups]

    days = usage.groups("day")
    most_named = max(top, group_limit) if by == "session" else top
    largest, session_count = usage.largest_sessions(ranked_by, most_named)
    sessions = ranked(largest, "session")[:most_named]
    groups = _in_order(days, by)[::-1] if by == "day" else sessions if by == "session" else ranked(usage.groups(by), by)
    top_keys = [] if by == "day" else [key for key, _ in groups[:top]]
    models = []
    if overall.tally.unpriced or overall.tally.approximate:
        models = groups if by == "model" else _in_order(usage.groups("model"), "model")
    return UsageBreakdown(
        measure=ranked_by,
        total=overall.totals(),
        session_count=session_count,
        waited_by_day={date.fromisoformat(day or ""): used.waited for day, used in _in_order(days, "day")},
        groups=shares(groups[:group_limit]),
        more_groups=max(0, (session_count if by == "session" else len(groups)) - group_limit),
        unpriced_models=[model for model, used in models if model and used.tally.unpriced],
        approximate_models=[model for model, used in models if model and used.tally.approximate],
        top_keys=top_keys,
        series=_series(usage.days_of(by, top_keys) if top_keys else [], days, ranked_by),
        top_sessions=shares(sessions[:top]),
        names=usage.names([key for key, _ in sessions if key]),
    )


def _in_order(groups: Groups, by: Grouping) -> _Ordered:
    """Days come in their order, and other groups costliest first. A model with waits but no request is left out."""
    ordered = sorted(groups.items(), key=lambda pair: pair[0] or "")
    if by != "day":
        ordered.sort(key=lambda pair: (pair[1].tally.nano_cost, pair[1].tally.unpriced), reverse=True)
    return [(key, used) for key, used in ordered if used.tally.requests] if by == "model" else ordered


def _series(top: list[Groups], all_days: Groups, measure: Measure) -> list[dict[date, float]]:
    """The measure by day for each of the top groups, and then for all others together."""
    series = [{day: used.tally for day, used in _in_order(days, "day")} for days in (*top, all_days)]
    rest = series[-1]
    for days in series[:-1]:
        for day, tally in days.items():
            rest[day] = rest[day].plus(map(neg, tally))
    return [
        {date.fromisoformat(day or ""): _size(tally, measure) for day, tally in days.items() if tally.requests}
        for days in series
    ]


def _size(tally: Tally, measure: Measure) -> float:
    return tally.cost or 0 if measure == "cost" else sum(tally.tokens.values())
