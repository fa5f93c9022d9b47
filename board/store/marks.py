"""What the owner has said about sessions: their titles, and which were seen or dismissed."""

import contextlib
from pathlib import Path

from board.store.state import StateTable


class OwnerMarks:
    def __init__(self, folder: Path) -> None:
        self.titles = StateTable(folder, "titles")
        self.seen = StateTable(folder, "seen")
        """When the owner last saw each session at rest."""
        self.dismissed = StateTable(folder, "dismissed")
        """When, and how many events the session and its subagents had then."""
        self._board = StateTable(folder, "board")

    def first_start(self, now: float) -> float:
        """When this home was first served. What finished earlier is history, and no news."""
        if type(self._board.get("firstStart")) not in (int, float):
            with contextlib.suppress(OSError):
                self._board.update({"firstStart": now})
        start = self._board.get("firstStart")
        return start if isinstance(start, int | float) else now
