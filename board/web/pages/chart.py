"""Lays out stacked bars over days. All sizes are percentages, so the SVG stretches and its text does not."""

import math
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

_MOST_BARS = 120
_MOST_LABELS = 7
_GAP = 0.22


class Piece(NamedTuple):
    series: int
    value: float
    y: float
    height: float


class Bar(NamedTuple):
    first: date
    following: date
    x: float
    width: float
    pieces: list[Piece]
    is_labelled: bool

    @property
    def total(self) -> float:
        return sum(piece.value for piece in self.pieces)


class Chart(NamedTuple):
    bars: list[Bar]
    ticks: list[tuple[float, float]]
    """Each value and its y."""
    days_a_bar: int


def chart_of(series: Sequence[Mapping[date, float]], first: date, last: date, units: Sequence[float] = (1,)) -> Chart:
    """The ticks are round in the largest of the `units` that the tallest bar fills a few times."""
    days = (last - first).days + 1
    days_a_bar = 1 if days <= _MOST_BARS else 7 * math.ceil(days / _MOST_BARS / 7)
    count = math.ceil(days / days_a_bar)
    sums = [[0.0] * len(series) for _ in range(count)]
    for number, values in enumerate(series):
        for day, value in values.items():
            sums[(day - first).days // days_a_bar][number] += value
    tallest = max(map(sum, sums)) or 1
    unit = max((unit for unit in units if 2 * unit <= tallest), default=units[0])
    step = unit * _round_above(tallest / unit / 4)
    steps = math.ceil(tallest / step)
    bars = []
    for place, stack in enumerate(sums):
        start = first + timedelta(place * days_a_bar)
        x, width = round(100 * (place + _GAP / 2) / count, 3), round(100 * (1 - _GAP) / count, 3)
        is_labelled = place % math.ceil(count / _MOST_LABELS) == count // _MOST_LABELS // 2
        bars.append(Bar(start, start + timedelta(days_a_bar), x, width, _stacked(stack, step * steps), is_labelled))
    return Chart(bars, [(step * tick, round(100 - 100 * tick / steps, 2)) for tick in range(steps + 1)], days_a_bar)


def _stacked(values: list[float], top: float) -> list[Piece]:
    pieces, y = [], 100.0
    for series, value in enumerate(values):
        if value:
            y -= (height := 100 * value / top)
            pieces.append(Piece(series, value, round(y, 2), round(height, 2)))
    return pieces


def _round_above(value: float) -> float:
    power: float = 10.0 ** math.floor(math.log10(value))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= value * 0.999)
