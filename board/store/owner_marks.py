"""What the owner has said about sessions: their titles and tags, and which were seen, dismissed or forgotten."""

import contextlib
from collections.abc import Collection
from pathlib import Path

from board.model.identity import HEADLESS, Identity
from board.model.tags import MAX_TAGS, split_tags
from board.store.forgotten import Forgotten, entry
from board.store.joins import Joins
from board.store.state_table import StateTable


class OwnerMarks:
    """The tables in `state/` that are about sessions."""

    def __init__(self, folder: Path) -> None:
        self.titles = StateTable(folder, "titles")
        self.tags = StateTable(folder, "tags")
        self.tags_at_home: dict[str, list[str]] = {}
        """The tags with which forwarded sessions came. They count until the tags are changed here."""
        self.runs = StateTable(folder, "runs")
        """Each recent `board run --tag`, by the id of its placeholder row. See `engine/run_tags.py`."""
        self.seen = StateTable(folder, "seen")
        """When the owner marked each finished session as seen."""
        self.dismissed = StateTable(folder, "dismissed")
        """When each session was dismissed, and how many events it and its subagents had then."""
        self.forgotten = Forgotten(folder)
        self.joins = Joins(folder)
        self._board = StateTable(folder, "board")
        self.tables = [table for table in vars(self).values() if isinstance(table, StateTable)]

    async def flush(self) -> None:
        """Returns once the marks are on the disk. Raises OSError."""
        for table in self.tables:
            await table.flush()

    def tags_of(self, session_id: str) -> list[str]:
        """A placeholder row has its run's tags. It is often withdrawn, and then leaves nothing in `tags`."""
        tags = self.tags.get(session_id, self.tags_at_home.get(session_id))
        if tags is None and self.runs:
            tags = self.runs.record(session_id).get("tags")
        return [tag for tag in tags if type(tag) is str] if type(tags) is list else []

    def tags_with(self, session_id: str, added: list[str]) -> list[str]:
        """The session's tags, and as many of the added ones as fit."""
        return split_tags(self.tags_of(session_id) + added)[:MAX_TAGS]

    def marked_ids(self) -> set[str]:
        return {*self.titles, *self.tags, *self.seen, *self.dismissed}

    def erase(self, session_ids: Collection[str]) -> None:
        for table in (self.titles, self.tags, self.seen, self.dismissed):
            table.erase(session_ids)
        gone = set(session_ids)
        self.runs.erase([run for run in self.runs if gone & {run, *self.runs.record(run).get("tagged", ())}])

    def forget_joined(self, rows: Collection[str]) -> None:
        """Also forgets the ids joined to these rows, so that a driven agent's transcript cannot restore the rows."""
        if own_ids := self.joins.joined_to(set(rows)):
            untils = {own_id: self.forgotten[self.joins.row_of(own_id)]["until"] for own_id in own_ids}
            self.forgotten.update({own_id: entry(until, Identity(HEADLESS), None) for own_id, until in untils.items()})
            self.joins.erase(own_ids)

    def first_start(self, now: float) -> float:
        """When this home was first served. Sessions that finished earlier count as seen."""
        if type(self._board.get("firstStart")) not in (int, float):
            with contextlib.suppress(OSError):
                self._board.update({"firstStart": now})
        start = self._board.get("firstStart")
        return start if isinstance(start, int | float) else now
