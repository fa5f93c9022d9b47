"""Each log's summary and timeline in the cache, saved so that the bytes written follow what is new in the log.

A short log's snapshot is saved whole every time. A long log's is saved whole once, and after that only its difference
from that copy. Zstandard computes the difference, by compressing the new snapshot with the copy as its dictionary.
"""

import asyncio
import contextlib
import os
import sqlite3
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar
from zlib import crc32

from board.store.cache import Cache

T = TypeVar("T")

_LONG_BYTES = 16 << 10


class LogSnapshot(NamedTuple):
    """A folded log, encoded as the cache keeps it and as workers exchange it."""

    summary: bytes
    timeline: bytes

    @property
    def size(self) -> int:
        return len(self.summary) + len(self.timeline)


class Difference(NamedTuple):
    """The patches that turn a whole copy into a later snapshot."""

    summary: bytes
    timeline: bytes
    written: int
    """The bytes of all differences from this copy so far, this one included."""


class SavedLogs:
    """The cache's tables `summaries`, `timelines` and `differences`. A part that is damaged counts as missing."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def summaries(self, decode: Callable[[bytes], T]) -> dict[str, T]:
        """By the log's file name."""

        def read(rows: sqlite3.Cursor) -> dict[str, T]:
            found = {}
            for log, copy, crc, patch in rows:
                if type(log) is bytes and (data := _latest(copy, crc, patch)):
                    with contextlib.suppress(ValueError):
                        found[os.fsdecode(log)] = decode(data)
            return found

        query = "SELECT log, data, crc, summary FROM summaries LEFT JOIN differences USING (log)"
        return self._cache.scan(query, read) or {}

    def timeline(self, log_path: str) -> bytes | None:
        query = "SELECT data, crc, timeline FROM timelines LEFT JOIN differences USING (log) WHERE log = ?"
        return next((_latest(*row) for row in self._cache.select(query, _key(log_path))), None)

    async def differences(self, snapshots: Mapping[str, LogSnapshot]) -> dict[str, Difference]:
        """For those of the logs, by their paths, that need not be saved whole.

        Differences grow as a log moves on from its copy. Once they have cost as much as a new copy would, one is due.
        """
        query = """
            SELECT summaries.data, summaries.crc, timelines.data, timelines.crc, coalesce(written, 0)
            FROM summaries JOIN timelines USING (log) LEFT JOIN differences USING (log) WHERE log = ?
        """
        found = {}
        for path, snapshot in snapshots.items():
            saved = self._cache.select(query, _key(path)) if snapshot.size >= _LONG_BYTES else []
            for summary, summary_crc, timeline, timeline_crc, written in saved:
                copy = _latest(summary, summary_crc), _latest(timeline, timeline_crc)
                if copy[0] and copy[1]:
                    difference = await asyncio.to_thread(_difference, LogSnapshot(copy[0], copy[1]), snapshot, written)
                    if difference.written < snapshot.size:
                        found[path] = difference
        return found

    def save(self, snapshots: Mapping[str, LogSnapshot], differences: Mapping[str, Difference]) -> bool:
        def write(db: sqlite3.Connection) -> bool:
            for path, (summary, timeline) in snapshots.items():
                if path in differences:
                    db.execute("REPLACE INTO differences VALUES (?, ?, ?, ?)", (_key(path), *differences[path]))
                else:
                    db.execute("REPLACE INTO summaries VALUES (?, ?, ?)", (_key(path), summary, crc32(summary)))
                    db.execute("REPLACE INTO timelines VALUES (?, ?, ?)", (_key(path), timeline, crc32(timeline)))
                    db.execute("DELETE FROM differences WHERE log = ?", (_key(path),))
            return True

        return bool(self._cache.attempt(write))

    def drop(self, log_path: str) -> None:
        def delete(db: sqlite3.Connection) -> None:
            for table in ("summaries", "timelines", "differences"):
                db.execute(f"DELETE FROM {table} WHERE log = ?", (_key(log_path),))

        self._cache.attempt(delete)


def _difference(copy: LogSnapshot, later: LogSnapshot, written: int) -> Difference:
    from board.system.compression import patch_between

    summary, timeline = map(patch_between, copy, later)
    return Difference(summary, timeline, written + len(summary) + len(timeline))


def _latest(copy: object, crc: object, patch: object = None) -> bytes | None:
    if type(copy) is not bytes or crc32(copy) != crc:
        return None
    if patch is None:
        return copy
    from board.system.compression import patched

    return patched(copy, patch) if type(patch) is bytes else None


def _key(log_path: str) -> bytes:
    return os.fsencode(os.path.basename(log_path))
