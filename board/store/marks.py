"""What the owner has said about sessions: their titles, and which were seen, dismissed or forgotten."""

import contextlib
from collections.abc import Collection
from pathlib import Path

from board.store.forgotten import Forgotten
from board.store.state import StateTable


class OwnerMarks:
    def __init__(self, folder: Path) -> None:
        self.titles = StateTable(folder, "titles")
        self.seen = StateTable(folder, "seen")
        """When the owner last saw each session at rest."""
        self.dismissed = StateTable(folder, "dismissed")
        """When, and how many events the session and its subagents had then."""
        self.forgotten = Forgotten(folder)
        self._board = StateTable(folder, "board")

    def erase(self, session_ids: Collection[str]) -> None:
        """Also from the outdated lines of the tables' files."""
        for table in (self.titles, self.seen, self.dismissed):
            table.update({session_id: None for session_id in session_ids if session_id in table})
            if table.path.exists():
                table.compact()

    def first_start(self, now: float) -> float:
        """When this home was first served. What finished earlier is history, and no news."""
        if type(self._board.get("firstStart")) not in (int, float):
            with contextlib.suppress(OSError):
                self._board.update({"firstStart": now})
        start = self._board.get("firstStart")
        return start if isinstance(start, int | float) else now
