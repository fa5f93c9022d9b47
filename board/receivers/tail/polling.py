"""Chooses the transcripts to poll.

macOS reports no write to a file until the file is closed, and an agent may hold its transcript open for days. Polling
every transcript would keep an idle machine busy, so only those that changed last are polled, a few at a time.
"""

import heapq
from collections.abc import Mapping

_MOST_KEPT = 250
_POLLED_ALWAYS = 10
_POLLED_IN_TURN = 40


class RecentFiles:
    """The files that were modified last, however long ago that was."""

    def __init__(self) -> None:
        self._modified: dict[str, int] = {}
        self._newest_first: list[str] | None = None
        """None after a change, so that a burst of changes is sorted once."""
        self._next = _POLLED_ALWAYS

    def note(self, modified: Mapping[str, int]) -> None:
        """Takes each file's time of modification."""
        self._modified.update(modified)
        self._newest_first = None

    def forget(self, path: str) -> None:
        if self._modified.pop(path, None) is not None:
            self._newest_first = None

    def due(self) -> list[str]:
        """The newest files, and the next few of the others."""
        if self._newest_first is None:
            self._newest_first = heapq.nlargest(_MOST_KEPT, self._modified, key=self._modified.__getitem__)
            self._modified = {path: self._modified[path] for path in self._newest_first}
        start = self._next if self._next < len(self._newest_first) else _POLLED_ALWAYS
        self._next = start + _POLLED_IN_TURN
        return self._newest_first[:_POLLED_ALWAYS] + self._newest_first[start : self._next]
