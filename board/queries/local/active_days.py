"""Finds the sessions that were active in a period, at a cost that does not grow with the rest of the history."""

from collections import defaultdict

from board.engine.registry import Registry
from board.engine.session import Session
from board.store.active_periods import was_active
from board.system.time_slice import TimeSlice

_DAY = 86400


class ActiveDays:
    """An index of the sessions by day. It is built at the first question, and each later one brings it up to date."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._changed: set[Session] | None = None
        self._days_of: dict[Session, tuple[int, ...]] = {}
        self._by_day: defaultdict[int, set[Session]] = defaultdict(set)

    async def between(self, since: float, until: float) -> list[Session]:
        """The sessions with a stretch of activity that reaches into the period, in no order."""
        if self._changed is None:
            self._changed = self._registry.track_changes()
        time_slice = TimeSlice()
        for session in list(self._changed):  # a copy, since a busy board would never let the set run empty
            await time_slice.pause_if_used_up()
            if session in self._changed:
                self._changed.remove(session)
                self._index(session)
        days = [sessions for day, sessions in self._by_day.items() if since // _DAY <= day <= until // _DAY]
        found = []
        for session in set[Session]().union(*days):
            await time_slice.pause_if_used_up()
            if was_active(session.log.stats.active_periods, since, until):
                found.append(session)
        return found

    def _index(self, session: Session) -> None:
        for day in self._days_of.pop(session, ()):
            self._by_day[day].discard(session)
        if self._registry.get(session.id) is session:
            bounds = [int(ts // _DAY) for ts in memoryview(session.log.stats.active_periods).cast("d")]
            days = {
                day for first, last in zip(bounds[::2], bounds[1::2], strict=True) for day in range(first, last + 1)
            }
            self._days_of[session] = tuple(days)
            for day in days:
                self._by_day[day].add(session)
