"""Syncs what was written to the disk, and only then saves the read offsets that depend on it.

If an offset reached the disk before its events, a power cut would leave a gap that nothing reads again.
"""

import asyncio
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from board.engine.ingest import Ingest, NotStored
from board.store.state_table import StateTable
from board.system.files import sync_to_disk


class OffsetTable:
    """How far a receiver has read each file or session. A new value shows at once, and is saved by the next sync."""

    def __init__(self, saved: StateTable) -> None:
        self._saved = saved
        self.unsaved: dict[str, Any] = {}

    def __iter__(self) -> Iterator[str]:
        return (key for key in [*(self._saved.keys() | self.unsaved.keys())] if self.get(key) is not None)

    def get(self, key: str) -> Any:
        return self.unsaved[key] if key in self.unsaved else self._saved.get(key)

    def set(self, key: str, value: Any) -> None:
        """Sets an offset. Call it only after the events are stored. `value` must be JSON, and None deletes the key."""
        self.unsaved[key] = value

    def save(self, synced: dict[str, Any]) -> None:
        with contextlib.suppress(OSError):  # they stay unsaved, and the next sync tries again
            self._saved.update(synced, sync=False)
            self.unsaved = {key: value for key, value in self.unsaved.items() if synced.get(key, self) is not value}


class Syncer:
    def __init__(self, state_folder: Path, ingest: Ingest) -> None:
        self._state_folder = state_folder
        self._ingest = ingest
        self._tables: dict[str, OffsetTable] = {}
        self._watched: list[StateTable] = []
        self._lock = asyncio.Lock()

    def watch(self, *tables: StateTable) -> None:
        """Has each sync flush the tables, so that a change to one of them does not block the event loop."""
        for table in tables:
            table.is_flushed_later = True
        self._watched += tables

    def table(self, name: str) -> StateTable:
        """Opens and watches the table in `state/<name>.jsonl`."""
        self.watch(table := StateTable(self._state_folder, name))
        return table

    def offset_table(self, name: str) -> OffsetTable:
        """The table in `state/<name>.jsonl`."""
        if name not in self._tables:
            self._tables[name] = OffsetTable(self.table(name))
        return self._tables[name]

    async def sync(self) -> None:
        """Returns once every earlier write has been synced to the disk. Raises NotStored."""
        async with self._lock:
            paths, self._ingest.unsynced = self._ingest.unsynced, set()
            offsets = {table: dict(table.unsaved) for table in self._tables.values()}
            try:
                for watched in self._watched:
                    with contextlib.suppress(OSError):  # the next sync tries again
                        await watched.flush()
                if paths:
                    await asyncio.to_thread(sync_to_disk, paths)
            except BaseException as error:
                self._ingest.unsynced |= paths
                if isinstance(error, OSError):
                    self._ingest.on_write_failure(error.strerror or str(error))
                    raise NotStored(f"was written, but could not be synced to disk ({error.strerror})") from None
                raise
            for table, synced in offsets.items():
                table.save(synced)
