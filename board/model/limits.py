"""A plan's limits: which reading of each stands, and how a limit is named."""

from collections.abc import Iterable

from board.model.event import LimitReading

NEARLY_USED_PERCENT = 90

_HOUR, _DAY = 60, 24 * 60


def limit_key(reading: LimitReading) -> tuple[str, str, int]:
    """Tells one limit from the others. The minutes are rounded, because five hours may be given as 299 or 300."""
    return reading["source"], reading.get("name", ""), round(reading["windowMinutes"] / 5)


def expiry_of(reading: LimitReading) -> float:
    """A reading that names no reset time is outdated once a whole window has passed."""
    return reading.get("resetsAt", reading["at"] + 60 * reading["windowMinutes"])


def standing(readings: Iterable[LimitReading], now: float) -> list[LimitReading]:
    """Each limit's latest reading that has not yet reset. The order of `readings` does not matter."""
    current = (reading for reading in readings if expiry_of(reading) > now)
    oldest_first = sorted(current, key=lambda reading: (reading["at"], reading["usedPercent"], expiry_of(reading)))
    latest = {limit_key(reading): reading for reading in oldest_first}
    return [latest[key] for key in sorted(latest)]


def window_name(minutes: int) -> str:
    """Such as `5h` or `7d`."""
    for unit, letter in ((_DAY, "d"), (_HOUR, "h")):
        if (whole := round(minutes / unit)) and abs(minutes - whole * unit) <= 2:
            return f"{whole}{letter}"
    return f"{minutes}m"
