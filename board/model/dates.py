"""Reads the start or end of a period, as a person types it: a date, `7d` or `last-week`."""

from datetime import date, datetime, time, timedelta, tzinfo

from board.model import fields
from board.model.regexes import regex

_AGO = regex(r"([0-9]{1,6})([mhdw])")
_WITHOUT_ZONE = regex(r"(?:[0-9]{4}-[0-9]{2}-[0-9]{2}|20[0-9]{6})(?:[t ][0-9:.]+)?")
_UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def period_bound(text: str, now: float, *, is_end: bool, zone: tzinfo | None = None) -> float:
    """Epoch seconds. A named period stands for its start, or with `is_end` for the first moment after it.

    Days and times that name no zone are in `zone`, or without it in this machine's.
    """
    word = text.strip().lower()
    if ago := _AGO.fullmatch(word):
        return max(0, now - int(ago[1]) * _UNIT_SECONDS[ago[2]])
    periods = _named_periods(day_of(now, zone))
    if word in periods:
        return day_start(periods[word][is_end], zone)
    try:
        seconds = fields.timestamp(text)
        if zone and _WITHOUT_ZONE.fullmatch(word):
            return datetime.fromisoformat(word.upper()).replace(tzinfo=zone).timestamp()
        return seconds
    except ValueError as error:
        raise ValueError(f"{error}; a time ago, such as 12h or 7d; or one of {', '.join(periods)}") from None


def day_of(ts: float, zone: tzinfo | None) -> date:
    return datetime.fromtimestamp(ts, zone).date()


def day_start(day: date, zone: tzinfo | None) -> float:
    return datetime.combine(day, time(), zone).timestamp()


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
