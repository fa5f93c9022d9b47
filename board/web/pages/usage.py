"""The Usage page: reads its parameters, and lays out its charts in percentages, so that only their bars stretch."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple

from starlette.requests import Request

from board.model.prices import price_gaps
from board.queries.interface import GROUPINGS
from board.queries.results.usage import Measure
from board.web import params
from board.web.replies import queries_of

_PERIODS = {"7": "7 days", "30": "30 days", "90": "90 days", "365": "Year", "all": "All time"}
_MEASURES: tuple[Measure, ...] = ("cost", "tokens")
_MAX_ROWS = 100
_TOP = 6  # static/usage.css has this many colours

_MAX_BARS = 120
_MAX_LABELS = 7
_GAP = 0.22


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
        "price_gaps": price_gaps(usage.unpriced_models, usage.approximate_models),
        **charts,
    }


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
