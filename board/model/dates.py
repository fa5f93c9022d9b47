"""Reads the start or end of a period, as a person types it: a date, `7d` or `last-week`."""

import re
from datetime import date, datetime, timedelta

from board.model import fields

_AGO = re.compile(r"([0-9]{1,6})([mhdw])")
_UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def period_bound(text: str, now: float, *, is_end: bool) -> float:
    """Epoch seconds. A named period stands for its start, or with `is_end` for the first moment after it."""
    word = text.strip().lower()
    if ago := _AGO.fullmatch(word):
        return max(0, now - int(ago[1]) * _UNIT_SECONDS[ago[2]])
    periods = _named_periods(date.fromtimestamp(now))
    if word in periods:
        day = periods[word][is_end]
        return datetime(day.year, day.month, day.day).timestamp()
    try:
        return fields.timestamp(text)
    except ValueError as error:
        raise ValueError(f"{error}; a time ago, such as 12h or 7d; or one of {', '.join(periods)}") from None


def _named_periods(today: date) -> dict[str, tuple[date, date]]:
    """Each period's first day, and the day after its last. A week starts on Monday."""
    day, week = timedelta(days=1), timedelta(weeks=1)
    monday, first = today - today.weekday() * day, today.replace(day=1)
    return {
        "today": (today, today + day),
        "yesterday": (today - day, today),
        "this-week": (monday, monday + week),
        "last-week": (monday - week, monday),
        "this-month": (first, (first + 31 * day).replace(day=1)),
        "last-month": ((first - day).replace(day=1), first),
    }
