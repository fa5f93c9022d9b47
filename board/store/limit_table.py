"""The readings of plans' limits that came from status lines, and so are in no session's log."""

import contextlib
from collections.abc import Iterable, Iterator

from board.model import fields
from board.model.event import LimitReading, without
from board.model.limits import limit_key
from board.store.state_table import StateTable


class LimitTable:
    """Keeps the latest reading of each limit in `state/`."""

    def __init__(self, table: StateTable) -> None:
        self._table = table

    def readings(self) -> Iterator[LimitReading]:
        for value in self._table.values():
            with contextlib.suppress(ValueError):  # a line that was edited by hand is passed over
                yield fields.limit_reading(value)

    def record(self, readings: Iterable[LimitReading]) -> None:
        """Writes only a reading that is no older than the stored one, and says something else. Raises OSError."""
        stored = {limit_key(reading): reading for reading in self.readings()}
        changes = {}
        for reading in readings:
            old = stored.get(key := limit_key(reading))
            if old is None or (reading["at"] >= old["at"] and without(reading, ["at"]) != without(old, ["at"])):
                changes[":".join(map(str, key))] = reading
        self._table.update(changes, sync=False)
