"""The plans' limits, from the readings in sessions' logs and those that came from status lines."""

from collections.abc import Iterator

from board.agents.catalog import source_title
from board.engine.change_sets import taken
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.event import LimitReading
from board.model.limits import NEARLY_USED_PERCENT, expiry_of, limit_key, standing, window_name
from board.queries.results.headroom import Crossing, Limit
from board.store.limit_table import LimitTable


class Limits:
    """Looks only at the sessions that have changed, until a standing reading resets or is withdrawn.

    Forwarded sessions are left out, since they may run on another person's plan.
    """

    def __init__(self, registry: Registry, table: LimitTable) -> None:
        self._clock = registry.clock
        self._table = table
        self._changed = registry.track_changes(self._latest)
        self._readings: dict[Session, list[LimitReading]] = {}
        self._standing: list[LimitReading] = []

    def current(self) -> list[Limit]:
        return [
            {
                "source": reading["source"],
                "name": reading.get("name"),
                "windowMinutes": reading["windowMinutes"],
                "usedPercent": reading["usedPercent"],
                "resetsAt": reading.get("resetsAt"),
                "at": reading["at"],
            }
            for reading in self._latest()
        ]

    def crossings(self) -> Iterator[Crossing]:
        for reading in self._latest():
            if (used := reading["usedPercent"]) >= NEARLY_USED_PERCENT:
                resets_at = reading.get("resetsAt")
                window = "" if resets_at else round(reading["at"] / (60 * reading["windowMinutes"]))
                level = 100 if used >= 100 else NEARLY_USED_PERCENT
                plan = " ".join(filter(None, (source_title(reading["source"]), reading.get("name"))))
                text = f"{plan} has used {int(used)}% of its {window_name(reading['windowMinutes'])} limit."
                if resets_at:
                    text += f" It resets in {_rough_span(resets_at - self._clock())}."
                crossing_id = ":".join(map(str, ("limit", *limit_key(reading), window, level)))
                yield Crossing(crossing_id, "limit", text, reading["at"], None, resets_at)

    def _latest(self, most: int | None = None) -> list[LimitReading]:
        now = self._clock()
        new: list[LimitReading] = []
        replaced: list[LimitReading] = []
        for session in taken(self._changed, most):
            replaced += self._readings.pop(session, ())
            readings = [one for one in session.state.limits or () if expiry_of(one) > now]
            if readings and session.exists and not session.forwarded:
                self._readings[session] = readings
                new += readings
        before = self._standing
        self._standing = standing([*(one for one in before if one not in replaced), *new], now)
        times = {limit_key(one): one["at"] for one in self._standing}
        if any(times.get(limit_key(one), -1) < one["at"] for one in before):
            self._standing = standing((one for readings in self._readings.values() for one in readings), now)
        return standing([*self._standing, *self._table.readings()], now)


def _rough_span(seconds: float) -> str:
    hours, minutes = divmod(max(1, round(seconds / 60)), 60)
    return f"{hours // 24}d {hours % 24}h" if hours >= 24 else f"{hours}h {minutes:02}m" if hours else f"{minutes}m"
