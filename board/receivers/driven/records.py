"""What must outlast the daemon of each driven session, in `state/driven.jsonl`. No word of a conversation is here."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from board.engine.ingest import Ingest, refusal_of
from board.store.state_table import StateTable


class Record(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    id: str
    agent: str
    app_name: str
    owner: str
    """The hash of the token that made it. A later token of the same name is another's."""
    created_at: int
    cwd: str | None = None
    """None for a folder of its own."""
    model: str | None = None
    is_throwaway: bool = False
    conversation: str | None = None
    """The agent's own id for it, from the first prompt on."""
    turn_count: int = 0
    last_turn_at: int | None = None
    closed_at: int | None = None


class Records:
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
        """It reaches the disk itself when the logs do."""
        try:
            self._table.update({record.id: msgspec.to_builtins(record)}, sync=False)
        except OSError as error:
            raise refusal_of(error) from None
        self._ingest.unsynced.update((str(self._table.path), str(self._table.path.parent)))

    def erase(self, session_ids: Iterable[str]) -> None:
        if known := [session_id for session_id in session_ids if session_id in self._table]:
            self._table.erase(known)
