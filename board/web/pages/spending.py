"""What the Usage page shows."""

import dataclasses
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any

from starlette.requests import Request

from board.engine.registry import Registry
from board.queries.usage import GROUPINGS, Entry, Sum, grouped, split, sum_of, usage_entries
from board.web import params
from board.web.pages.chart import chart_of

PERIODS = {"7": "7 days", "30": "30 days", "90": "90 days", "365": "Year", "all": "All time"}

_MEASURES: dict[str, Callable[[Sum], float]] = {
    "cost": lambda used: used.tally.cost or 0,
    "tokens": lambda used: sum(used.tally.tokens.values()),
}
_COLOURED = 6
_MOST_ROWS = 100
_DEAREST_SESSIONS = 6


def spending_context(registry: Registry, request: Request) -> dict[str, Any]:
    by, filters = params.one_of(request, "by", GROUPINGS), params.filters(request)
    period = params.one_of(request, "days", PERIODS, default="30")
    has_dates = filters.since is not None or filters.until is not None
    today = date.fromtimestamp(registry.clock())
    start = None if has_dates or period == "all" else today - timedelta(int(period) - 1)
    if start:
        filters = dataclasses.replace(filters, since=datetime(start.year, start.month, start.day).timestamp())
    entries = usage_entries(registry, filters, with_slots=True)
    total = sum_of(entries)
    measure = params.one_of(request, "measure", _MEASURES, default="cost" if total.tally.cost else "tokens")
    size_of = _MEASURES[measure]
    context = {
        "by": by,
        "groupings": GROUPINGS,
        "periods": PERIODS,
        "period": None if has_dates else period,
        "since": start.isoformat() if start else request.query_params.get("since"),
        "measure": measure,
        "total": total,
        "sessions": len({entry[0] for entry in entries}),
    }
    if not entries:
        return context
    days = _by_day(entries)
    first, last = start or min(days), max(days) if filters.until else max(today, *days)
    parts = split(entries, by)
    sums = list(grouped(entries, by).items())
    rows = sums[::-1] if by == "day" else sorted(sums, key=lambda row: size_of(row[1]), reverse=True)
    named = [] if by == "day" else [key for key, _ in rows[:_COLOURED]]
    series = [parts[key] for key in named] + [[entry for key in parts.keys() - named for entry in parts[key]]]
    heights = [{day: size_of(used) for day, used in _by_day(part).items()} for part in series]
    dearest = sorted(grouped(entries, "session").items(), key=lambda row: size_of(row[1]), reverse=True)
    return context | {
        "chart": chart_of(heights, first, last),
        "named": named,
        "waits": chart_of([{day: used.waited for day, used in days.items()}], first, last, units=(1, 60, 3600)),
        "active_days": len(days),
        "rows": rows[:_MOST_ROWS],
        "more_rows": len(rows[_MOST_ROWS:]),
        "share_of": lambda used: size_of(used) / (size_of(total) or 1),
        "dearest": dearest[:_DEAREST_SESSIONS],
        "session_of": registry.get,
        "title_of": registry.title,
    }


def _by_day(entries: list[Entry]) -> dict[date, Sum]:
    return {date.fromisoformat(day or ""): used for day, used in grouped(entries, "day").items()}
