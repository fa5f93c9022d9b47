"""The Usage page: reads its parameters, and lays out its two charts."""

import dataclasses
from datetime import date, datetime, timedelta

from starlette.requests import Request

from board.queries.interface import GROUPINGS
from board.queries.results import Measure
from board.web import params
from board.web.pages.chart import chart_of
from board.web.replies import queries_of

_PERIODS = {"7": "7 days", "30": "30 days", "90": "90 days", "365": "Year", "all": "All time"}
_MEASURES: tuple[Measure, ...] = ("cost", "tokens")
_MAX_ROWS = 100
_TOP = 6  # static/usage.css has this many colours


async def context(request: Request) -> dict[str, object]:
    queries = queries_of(request)
    by, filters = params.one_of(request, "by", GROUPINGS), params.filters(request)
    period = params.one_of(request, "days", _PERIODS, default="30")
    measure = params.one_of(request, "measure", _MEASURES) if request.query_params.get("measure") else None
    has_dates = filters.since is not None or filters.until is not None
    today = date.fromtimestamp(queries.now())
    start = None if has_dates or period == "all" else today - timedelta(int(period) - 1)
    if start:
        filters = dataclasses.replace(filters, since=datetime(start.year, start.month, start.day).timestamp())
    usage = await queries.usage_breakdown(by, filters, measure, _MAX_ROWS, _TOP)
    charts = {}
    if days := usage.waited_by_day:
        first, last = start or min(days), max(days) if filters.until else max(today, *days)
        charts["chart"] = chart_of(usage.series, first, last)
        charts["waits_chart"] = chart_of([days], first, last, units=(1, 60, 3600))
    return {
        "by": by,
        "groupings": GROUPINGS,
        "periods": _PERIODS,
        "period": None if has_dates else period,
        "since": start.isoformat() if start else request.query_params.get("since"),
        "usage": usage,
        **charts,
    }
