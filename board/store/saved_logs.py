"""Each log's summary and timeline in the cache, saved so that the bytes written follow what is new in the log.

A short log's snapshot is saved whole every time. A long log's is saved whole once, and after that as a chain of
differences. Zstandard computes a difference, by compressing the new snapshot with an earlier one as its dictionary.
Each difference is much smaller than the one before it, or else replaces it. So a chain stays short, and a large part of
it is written again only after the log has grown by a good share of that part.
"""

import asyncio
import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar
from zlib import crc32

from board.store.cache import Cache

T = TypeVar("T")

_LONG_BYTES = 16 << 10
"""A snapshot or a difference under this size is cheap to write again, so no difference is built on it."""
_LEAST_SHRINKING = 8
"""A difference must be this many times smaller than what it is built on."""


class LogSnapshot(NamedTuple):
    """A folded log, encoded as the cache keeps it and as workers exchange it."""

    summary: bytes
    timeline: bytes

    @property
    def size(self) -> int:
        return len(self.summary) + len(self.timeline)


class Difference(NamedTuple):
    """The patches that turn one snapshot into a later one."""

    place: int
    """How many differences come before it in the chain."""
    summary: bytes
    timeline: bytes

    @property
    def size(self) -> int:
        return len(self.summary) + len(self.timeline)


class SavedLogs:
    """The cache's tables `summaries`, `timelines` and `differences`. A part that is damaged counts as missing."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def summaries(self, decode: Callable[[bytes], T]) -> dict[str, T]:
        """By the log's file name."""

        def read(rows: sqlite3.Cursor) -> dict[str, T]:
            found = {}
            for log, copy, crc in rows:
                if type(log) is bytes and (data := _latest(copy, crc, patches.get(log, ()))):
                    with contextlib.suppress(ValueError):
                        found[os.fsdecode(log)] = decode(data)
            return found

        patches: dict[bytes, list[object]] = {}
        for log, patch in self._cache.select("SELECT log, summary FROM differences ORDER BY log, place"):
            patches.setdefault(log, []).append(patch)
        return self._cache.scan("SELECT log, data, crc FROM summaries", read) or {}

    def timeline(self, log_path: str) -> bytes | None:
        for copy, crc in self._cache.select("SELECT data, crc FROM timelines WHERE log = ?", _key(log_path)):
            return _latest(copy, crc, [difference.timeline for difference in self._chain(log_path)])
        return None

    async def differences(self, snapshots: Mapping[str, LogSnapshot]) -> dict[str, Difference]:
        """For those of the logs, by their paths, that need not be saved whole."""
        query = """
            SELECT summaries.data, summaries.crc, timelines.data, timelines.crc
            FROM summaries JOIN timelines USING (log) WHERE log = ?
        """
        found = {}
        for path, snapshot in snapshots.items():
            saved = self._cache.select(query, _key(path)) if snapshot.size >= _LONG_BYTES else []
            for summary, summary_crc, timeline, timeline_crc in saved:
                copy = _latest(summary, summary_crc), _latest(timeline, timeline_crc)
                if copy[0] and copy[1]:
                    whole, chain = LogSnapshot(copy[0], copy[1]), self._chain(path)
                    if difference := await asyncio.to_thread(_next_difference, whole, chain, snapshot):
                        found[path] = difference
        return found

    def save(self, snapshots: Mapping[str, LogSnapshot], differences: Mapping[str, Difference]) -> bool:
        def write(db: sqlite3.Connection) -> bool:
            for path, (summary, timeline) in snapshots.items():
                difference = differences.get(path)
                kept = difference.place if difference else 0
                db.execute("DELETE FROM differences WHERE log = ? AND place >= ?", (_key(path), kept))
                if difference:
                    db.execute("INSERT INTO differences VALUES (?, ?, ?, ?)", (_key(path), *difference))
                else:
                    db.execute("REPLACE INTO summaries VALUES (?, ?, ?)", (_key(path), summary, crc32(summary)))
                    db.execute("REPLACE INTO timelines VALUES (?, ?, ?)", (_key(path), timeline, crc32(timeline)))
            return True

        return bool(self._cache.attempt(write))

    def drop(self, log_path: str) -> None:
        def delete(db: sqlite3.Connection) -> None:
            for table in ("summaries", "timelines", "differences"):
                db.execute(f"DELETE FROM {table} WHERE log = ?", (_key(log_path),))

        self._cache.attempt(delete)

    def _chain(self, log_path: str) -> list[Difference]:
        query = "SELECT place, summary, timeline FROM differences WHERE log = ? ORDER BY place"
        return [Difference(*row) for row in self._cache.select(query, _key(log_path))]


def _next_difference(copy: LogSnapshot, chain: list[Difference], later: LogSnapshot) -> Difference | None:
    """Builds on as much of the chain as it may. None if a new whole copy is due."""
    from board.system.compression import patch_between

    bases = [(copy, copy.size)]
    for difference in chain:
        base = bases[-1][0]
        summary, timeline = _patched(base.summary, difference.summary), _patched(base.timeline, difference.timeline)
        if not (summary and timeline) or difference.size < _LONG_BYTES:
            break
        bases.append((LogSnapshot(summary, timeline), difference.size))
    for place, (base, saved_size) in reversed(list(enumerate(bases))):
        difference = Difference(place, *map(patch_between, base, later))
        if difference.size * _LEAST_SHRINKING <= saved_size:
            return difference
    return None


def _latest(copy: object, crc: object, patches: Iterable[object] = ()) -> bytes | None:
    if type(copy) is not bytes or crc32(copy) != crc:
        return None
    latest: bytes | None = copy
    for patch in patches:
        latest = latest and _patched(latest, patch)
    return latest


def _patched(old: bytes, patch: object) -> bytes | None:
    from board.system.compression import patched

    return patched(old, patch) if type(patch) is bytes else None


def _key(log_path: str) -> bytes:
    return os.fsencode(os.path.basename(log_path))
