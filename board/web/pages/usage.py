"""The Usage page: reads its parameters, and lays out its charts in percentages, so that only their bars stretch."""

import dataclasses
import math
from collections.abc import Collection, Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from starlette.requests import Request

from board.model.dates import day_of, day_start, period_bound
from board.model.prices import price_gaps
from board.queries.interface import GROUPINGS, Filters
from board.queries.results.usage import Measure
from board.web import params
from board.web.backend import queries_of

_PERIODS = {
    "today": "Today",
    "7": "7 days",
    "30": "30 days",
    "this-month": "This month",
    "last-month": "Last month",
    "90": "90 days",
    "365": "Year",
    "all": "All time",
}
_MEASURES: tuple[Measure, ...] = ("cost", "tokens")
_MAX_ROWS = 100
_TOP = 6  # static/usage.css has this many colours

_MAX_IDLE = timedelta(days=366)
_MAX_BARS = 120
_MAX_LABELS = 7
_GAP = 0.22


async def context(request: Request) -> dict[str, object]:
    queries = queries_of(request)
    by, filters = params.one_of(request, "by", GROUPINGS), params.filters(request, is_page=True)
    period = params.one_of(request, "days", _PERIODS, default="30")
    measure = params.one_of(request, "measure", _MEASURES) if request.query_params.get("measure") else None
    has_dates = filters.since is not None or filters.until is not None
    if not has_dates:
        filters = _within(period, filters, queries.now())
    usage = await queries.usage_breakdown(by, filters, measure, _MAX_ROWS, _TOP)
    charts = {}
    if days := usage.waited_by_day:
        first, last = _charted_days(days, filters, queries.now())
        charts["chart"] = chart_of(usage.series, first, last)
        charts["waits_chart"] = chart_of([days], first, last, units=(1, 60, 3600))
    return {
        "by": by,
        "groupings": GROUPINGS,
        "periods": _PERIODS,
        "period": None if has_dates else period,
        "zone": filters.zone,
        # The API reads dates in its own way, so the CSV's link gives it the exact moments.
        "csv_period": {"since": filters.since, "until": filters.until, "tz": filters.zone},
        "usage": usage,
        "budgets": await queries.budgets(),
        "price_gaps": price_gaps(usage.unpriced_models, usage.approximate_models),
        **charts,
    }


def _within(period: str, filters: Filters, now: float) -> Filters:
    zone = filters.zone
    if period == "all":
        return filters
    if period.isdigit():
        return dataclasses.replace(filters, since=day_start(day_of(now, zone) - timedelta(int(period) - 1), zone))
    since, until = (period_bound(period, now, is_end=is_end, zone=zone) for is_end in (False, True))
    return dataclasses.replace(filters, since=since, until=until)


def _charted_days(used: Collection[date], filters: Filters, now: float) -> tuple[date, date]:
    """The period's first and last day, with its idle days, unless a bound lies so far off that they would dominate."""
    first, last = min(used), max(used)
    if filters.since is not None and filters.since > day_start(first - _MAX_IDLE, filters.zone):
        first = min(first, day_of(filters.since, filters.zone))
    if filters.until is None:
        last = max(last, day_of(now, filters.zone))
    elif filters.until < day_start(last + _MAX_IDLE, filters.zone):
        last = max(last, day_of(filters.until - 1, filters.zone))
    return first, last


class Segment(NamedTuple):
    """One series' part of a bar."""

    series: int
    value: float
    y: float
    height: float


class Bar(NamedTuple):
    """The stacked values of one or more days, starting at `first`."""

    first: date
    x: float
    width: float
    segments: list[Segment]
    is_labelled: bool

    @property
    def total(self) -> float:
        return sum(segment.value for segment in self.segments)


class Chart(NamedTuple):
    """The bars of a chart, and the ticks of its y axis."""

    bars: list[Bar]
    ticks: list[tuple[float, float]]
    """Each value and its y."""
    days_per_bar: int


def chart_of(series: Sequence[Mapping[date, float]], first: date, last: date, units: Sequence[float] = (1,)) -> Chart:
    """Ticks are round multiples of the largest unit that fits at least twice into the tallest bar."""
    days = (last - first).days + 1
    days_per_bar = 1 if days <= _MAX_BARS else 7 * math.ceil(days / _MAX_BARS / 7)
    count = math.ceil(days / days_per_bar)
    sums = [[0.0] * len(series) for _ in range(count)]
    for number, values in enumerate(series):
        for day, value in values.items():
            sums[(day - first).days // days_per_bar][number] += value
    tallest = max(map(sum, sums)) or 1
    unit = max((unit for unit in units if 2 * unit <= tallest), default=units[0])
    step = unit * _round_above(tallest / unit / 4)
    steps = math.ceil(tallest / step)
    bars = []
    for index, stack in enumerate(sums):
        start = first + timedelta(index * days_per_bar)
        x, width = round(100 * (index + _GAP / 2) / count, 3), round(100 * (1 - _GAP) / count, 3)
        is_labelled = index % math.ceil(count / _MAX_LABELS) == count // _MAX_LABELS // 2
        bars.append(Bar(start, x, width, _stacked(stack, step * steps), is_labelled))
    return Chart(bars, [(step * tick, round(100 - 100 * tick / steps, 2)) for tick in range(steps + 1)], days_per_bar)


def _stacked(values: list[float], top: float) -> list[Segment]:
    segments, y = [], 100.0
    for series, value in enumerate(values):
        if value:
            y -= (height := 100 * value / top)
            segments.append(Segment(series, value, round(y, 2), round(height, 2)))
    return segments


def _round_above(value: float) -> float:
    power: float = 10.0 ** math.floor(math.log10(value))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= value * 0.999)
