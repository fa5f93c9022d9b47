"""Keeps driven sessions across restarts, in `state/driven.jsonl`. That file holds no text of any conversation."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from board.engine.ingest import Ingest, refusal_of
from board.store.state_table import StateTable

SOURCE_NAME = "driven"


class Record(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """The durable facts of one driven session."""

    id: str
    agent: str
    app_name: str
    owner: str
    """The hash of the token that created the session. A later token with the same name does not own it."""
    created_at: int
    cwd: str | None = None
    """None if the session works in a folder that the board made for it."""
    model: str | None = None
    is_throwaway: bool = False
    conversation: str | None = None
    """The agent's own id for the session. It is set at the first prompt."""
    turn_count: int = 0
    last_turn_at: int | None = None
    closed_at: int | None = None


class Driver(NamedTuple):
    """What a session's page says of the program that drives it."""

    app: str
    is_in_turn: bool


class Records:
    """The table of all driven sessions, open and closed."""

    def __init__(self, folder: Path, ingest: Ingest) -> None:
        self._table = StateTable(folder, "driven")
        self._ingest = ingest

    def __iter__(self) -> Iterator[Record]:
        """Oldest first."""
        return filter(None, map(self.get, list(self._table)))

    def get(self, session_id: str) -> Record | None:
        with contextlib.suppress(msgspec.ValidationError):
            return msgspec.convert(self._table.get(session_id), Record)
        return None

    def save(self, record: Record) -> None:
        """The record is synced to disk together with the logs."""
        try:
            self._table.update({record.id: msgspec.to_builtins(record)}, sync=False)
        except OSError as error:
            raise refusal_of(error) from None
        self._ingest.unsynced.update((str(self._table.path), str(self._table.path.parent)))

    def erase(self, session_ids: Iterable[str]) -> None:
        if known := [session_id for session_id in session_ids if session_id in self._table]:
            self._table.erase(known)
