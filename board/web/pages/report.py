"""The Report page: its presets, and the chart with a lane for each session."""

import asyncio
import math
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from starlette.requests import Request

from board.model.dates import day_of, day_start
from board.queries.interface import REPORT_GROUPINGS
from board.queries.results.report import Activity, Report, ReportSession, Stretch
from board.web import params
from board.web.backend import backend_of, queries_of
from board.web.pages import report_words
from board.web.pages.report_markdown import report_markdown

_PERIODS = {
    "today": "Today",
    "yesterday": "Yesterday",
    "this-week": "This week",
    "last-week": "Last week",
}
_MAX_LANES = 60
_MAX_TICKS = 8
_MINUTE_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360)


class Bar(NamedTuple):
    """`x` and `width` are percentages of the chart's width."""

    x: float
    width: float
    title: str


class Lane(NamedTuple):
    entry: ReportSession
    work: list[Bar]
    waits: list[Bar]


class Chart(NamedTuple):
    ticks: list[tuple[float, str]]
    lanes: list[Lane]
    more: int


async def context(request: Request) -> dict[str, object]:
    by, filters = params.one_of(request, "by", REPORT_GROUPINGS), params.report_filters(request, is_page=True)
    is_complete = backend_of(request).has_all_history
    report, activity = await queries_of(request).report(by, filters)
    since, until = (request.query_params.get(name) for name in ("since", "until"))
    period = next((name for name in _PERIODS if since == until and name == (since or "today")), None)
    given = params.filter_parameters(request)
    return {
        # A preset shows in its own switch, which would move if it were also listed above among the active filters.
        "active_filters": {name: one for name, one in given.items() if not (period and name in ("since", "until"))},
        "report": report,
        "words": report_words,
        "zone": filters.zone,
        "groupings": REPORT_GROUPINGS,
        "periods": _PERIODS,
        "period": period,
        "chart": chart_of(report_words.listed_sessions(report), activity, filters.zone),
        "markdown": await markdown_of(report, filters.zone, is_complete=is_complete),
    }


async def markdown_of(report: Report, zone: tzinfo | None, *, is_complete: bool) -> str:
    """A thread writes it, since a report of a thousand sessions would hold up the event loop."""
    return await asyncio.to_thread(report_markdown, report, zone, is_complete=is_complete)


def chart_of(entries: list[ReportSession], activity: dict[str, Activity], zone: tzinfo | None) -> Chart | None:
    """The axis spans the work and not the period, so that a morning's work is not squeezed into a corner of the day."""
    active = [entry for entry in entries if activity[entry["id"]].work]
    drawn = sorted(active, key=lambda entry: -entry["worked"] - entry["waited"])[:_MAX_LANES]
    if not drawn:
        return None
    drawn.sort(key=lambda entry: activity[entry["id"]].work[0])
    first = activity[drawn[0]["id"]].work[0][0]
    last = max(activity[entry["id"]].work[-1][1] for entry in drawn)
    ticks = list(_ticks(first, max(last, first + 60), zone))
    start, length = ticks[0][0], ticks[-1][0] - ticks[0][0]

    def bars(stretches: list[Stretch], what: str) -> list[Bar]:
        return [
            Bar(
                round(100 * (begin - start) / length, 2),
                max(0.01, round(100 * (end - begin) / length, 2)),
                f"{what} from {datetime.fromtimestamp(begin, zone):%a %H:%M}, for {report_words.minutes(end - begin)}",
            )
            for begin, end in stretches
        ]

    lanes = [
        Lane(one, bars(activity[one["id"]].work, "Work"), bars(activity[one["id"]].waits, "Wait")) for one in drawn
    ]
    return Chart(
        [(round(100 * (ts - start) / length, 2), text) for ts, text in ticks[:-1]], lanes, len(active) - len(drawn)
    )


def _ticks(first: float, last: float, zone: tzinfo | None) -> Iterator[tuple[float, str]]:
    """Round times with their labels, from the last before `first` to the first after `last`."""
    day = day_of(first, zone)
    if step := next((one for one in _MINUTE_STEPS if last - first <= 60 * one * (_MAX_TICKS - 1)), None):
        midnight = day_start(day, zone)
        counts = range(int((first - midnight) / 60 // step), math.ceil((last - midnight) / 60 / step) + 1)
        for count in counts:
            at = datetime.fromtimestamp(midnight + 60 * step * count, zone)
            yield at.timestamp(), f"{at:%a} {at.day}" if (at.hour, at.minute) == (0, 0) else f"{at:%H:%M}"
        return
    days = (day_of(last, zone) - day).days + 1
    step = math.ceil(days / _MAX_TICKS)
    for offset in range(0, days + step, step):
        one = day + timedelta(offset)
        yield day_start(one, zone), f"{one:%a} {one.day}" if step == 1 else f"{one.day} {one:%b}"
