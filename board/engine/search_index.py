"""Keeps the search index up to date. A thread indexes a few new lines, and a worker a backlog, newest first."""

import asyncio
import contextlib
import hashlib
import heapq
import logging
import sqlite3
import time
from bisect import bisect_right
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from board.engine.registry import Place, Registry, place_of
from board.engine.session import Session
from board.store import search_shard as shards
from board.store.cache import is_temporary_fault
from board.store.search_shard import IndexBatch, IndexedOffset, Outdated
from board.system.config import Masking
from board.system.workers import WorkerDied, Workers

logger = logging.getLogger(__name__)

INDEX_VERSION = 3
"""Raise it with any change to a shard's schema or to what counts as a word."""

SHARD_BYTES = 32 << 20
"""How many bytes of logs one shard takes. It bounds what is indexed again when a session is forgotten."""

_BATCH_BYTES = 6 << 20
_BATCH_LINES = 20_000
_BATCH_LOGS = 100
_INLINE_BYTES = 96 << 10
_REPORT_EVERY_SECONDS = 3
_RETRY_SECONDS = 2
_GATHER_SECONDS = 2
_GATHER_STEP_SECONDS = 0.1


@dataclass(eq=False)
class Shard:
    """One file of the index, and the sessions in it."""

    path: Path
    offsets: dict[str, IndexedOffset] = field(default_factory=dict)
    newest: int = 0

    @property
    def size(self) -> int:
        return sum(indexed.position.offset for indexed in self.offsets.values())


class SearchIndex:
    """The shards, and the backlog of sessions with lines to index."""

    def __init__(self, folder: Path, registry: Registry, masking: Masking, workers: Workers) -> None:
        self.shards: list[Shard] = []
        self.shard_bytes = SHARD_BYTES
        self.failure: str | None = None
        self._folder = folder
        self._registry = registry
        self._masking = masking
        self._made_by = hashlib.sha256(msgspec.json.encode((INDEX_VERSION, masking))).hexdigest()
        self._shard_of: dict[str, Shard] = {}
        self._backlog: dict[str, Place] = {}
        """Sessions with lines to index."""
        self._workers = workers
        self._lock = asyncio.Lock()
        self._may_catch_up = asyncio.Event()
        self._may_catch_up.set()
        self._is_loaded = False
        self._is_kept_up = False
        self._has_bulk_work = False
        self._damaged: set[str] = set()
        """The sessions that a damaged shard held. A search waits until they are indexed again."""
        self._reported_at = 0.0

    @property
    def caught_up(self) -> bool:
        return self._is_loaded and not self.sessions_behind

    @property
    def sessions_behind(self) -> int:
        self._collect_changes()
        return len(self._backlog)

    async def keep_up(self) -> None:
        """The daemon's background job."""
        self._is_kept_up = True
        try:
            await self.catch_up()
            self.failure = None
            while self._has_bulk_work and self.sessions_behind > 1:
                await self._gather()
                await self.catch_up()
            self._has_bulk_work &= bool(self.sessions_behind)
        except OSError as error:
            if error.strerror != self.failure:
                logger.warning("the search index cannot be written (%s), so search falls behind", error.strerror)
            self.failure = error.strerror
            await asyncio.sleep(_RETRY_SECONDS)

    async def _gather(self) -> None:
        """Waits while an import keeps adding sessions, because one large batch is cheaper than many small ones."""
        before, deadline = 0, time.monotonic() + _GATHER_SECONDS
        while before < (before := self.sessions_behind) < _BATCH_LOGS and time.monotonic() < deadline:
            await asyncio.sleep(_GATHER_STEP_SECONDS)

    async def catch_up(self) -> None:
        """Raises OSError."""
        self._reported_at = time.monotonic()
        try:
            while await self._may_catch_up.wait() and await self._step(may_use_worker=True):
                self._report()
        except (sqlite3.Error, WorkerDied) as error:
            raise OSError(0, str(error)) from None

    async def refresh(self) -> None:
        """Lets a search find what was just stored. It leaves a backlog to the background job, if there is one."""
        if not self._is_kept_up:
            await self.catch_up()
        elif not self._has_bulk_work:
            with contextlib.suppress(OSError, sqlite3.Error):  # the background job meets it too, and reports it
                await self._step(may_use_worker=False)
        with contextlib.suppress(OSError, sqlite3.Error, WorkerDied):
            while self._damaged and self.sessions_behind and not self._damaged.isdisjoint(self._backlog):
                if not await self._step(may_use_worker=True):
                    break
            self._damaged = set()

    @contextlib.asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        async with self._lock:
            await self._load()
            yield

    @contextlib.contextmanager
    def backlog_postponed(self) -> Iterator[None]:
        """For a caller that discards many sessions' words in turn, since a shard would be rebuilt after each one."""
        self._may_catch_up.clear()
        try:
            yield
        finally:
            self._may_catch_up.set()

    def discard_words_of(self, session_ids: Iterable[str]) -> None:
        """Deletes every shard that holds these sessions' words. The index must be paused."""
        for session_id in session_ids:
            if shard := self._shard_of.get(session_id):
                self.discard(shard)

    def discard(self, shard: Shard) -> None:
        if shard in self.shards:
            shards.delete(shard.path)
            self.shards.remove(shard)
            for session_id in shard.offsets:
                del self._shard_of[session_id]
            self._registry.unindexed.update(shard.offsets)

    def discard_if_damaged(self, shard: Shard, error: sqlite3.Error) -> bool:
        if is_temporary_fault(error):
            return False
        if shard in self.shards:
            logger.warning("a part of the search index is missing or damaged (%s) and will be rebuilt", error)
            self._damaged.update(shard.offsets)
        self.discard(shard)
        return True

    async def _load(self) -> None:
        if self._is_loaded:
            return
        for path in sorted(self._folder.glob("*.db")):
            try:
                shard = Shard(path, *await asyncio.to_thread(shards.contents, path, self._made_by))
            except (Outdated, sqlite3.Error):
                shard = None
            if shard is None or not shard.offsets or not self._shard_of.keys().isdisjoint(shard.offsets):
                shards.delete(path)
            else:
                self.shards.append(shard)
                self._shard_of |= dict.fromkeys(shard.offsets, shard)
        self._registry.unindexed.update(self._shard_of)
        self._is_loaded = True

    def _collect_changes(self) -> None:
        if not self._is_loaded:
            return
        while self._registry.unindexed:
            session_id = self._registry.unindexed.pop()
            session, shard = self._registry.get(session_id), self._shard_of.get(session_id)
            if session and session.is_stored:
                indexed, position = self._indexed(session_id), session.log.summary.position
                if indexed.position != position or indexed.offset != position.offset:
                    self._backlog[session_id] = place_of(session)
            elif shard:
                self.discard(shard)

    def _indexed(self, session_id: str) -> IndexedOffset:
        return self._shard_of[session_id].offsets[session_id] if session_id in self._shard_of else IndexedOffset()

    async def _step(self, *, may_use_worker: bool) -> bool:
        """Indexes one batch for each shard that has any. True if the caller should go on at once."""
        async with self._lock:
            await self._load()
            self._collect_changes()
            batches, size, lines = self._plan()
            self._has_bulk_work = size > _INLINE_BYTES
            if self._has_bulk_work and not may_use_worker:
                return True
            by_shard: dict[Shard, list[IndexBatch]] = {}
            with_room = None
            for log_batch in batches:
                if (shard := self._shard_of.get(log_batch.session_id)) is None:
                    shard = with_room = with_room or await self._shard_with_room()
                by_shard.setdefault(shard, []).append(log_batch)
            for shard, batch in by_shard.items():
                if shard in self.shards:
                    await self._write(shard, batch)
            is_full = size >= _BATCH_BYTES or lines >= _BATCH_LINES or len(batches) >= _BATCH_LOGS
            return bool(self.sessions_behind) and (is_full or not self._is_kept_up)

    def _plan(self) -> tuple[list[IndexBatch], int, int]:
        batches: list[IndexBatch] = []
        size = lines = 0
        for _, session_id in heapq.nlargest(_BATCH_LOGS, self._backlog.values()):
            session = self._registry.get(session_id)
            # The loader marks the session as changed again once it has read what another program wrote.
            if session is None or not session.is_stored or not session.log.is_current():
                del self._backlog[session_id]
                continue
            batches.append(log_batch := self._batch_for(session, _BATCH_BYTES - size, _BATCH_LINES - lines))
            size += max(0, log_batch.after.offset - log_batch.before.offset)
            lines += max(0, log_batch.after.lines - log_batch.before.lines)
            if size >= _BATCH_BYTES or lines >= _BATCH_LINES:
                break
        return batches, size, lines

    def _batch_for(self, session: Session, most_bytes: int, most_lines: int) -> IndexBatch:
        self._registry.in_use.add(session)
        timeline, before = session.log.timeline(), self._indexed(session.id)
        last = min(timeline.lines, before.lines + most_lines, bisect_right(timeline.ends, before.offset + most_bytes))
        ends, seqs = timeline.ends[before.lines : last + 1], timeline.seqs[before.lines + 1 : last + 1]
        revised = {seq for line, seq in enumerate(seqs, before.lines + 1) if seq != line and seq}
        spans = {seq: [timeline.span(line) for line in timeline.versions(seq)] for seq in revised}
        summary = session.log.summary
        after = IndexedOffset(last, timeline.ends[last], msgspec.structs.replace(summary.position))
        return IndexBatch(session.id, session.log.path, before, after, summary.own_from, ends, seqs, spans)

    async def _shard_with_room(self) -> Shard:
        if not self.shards or self.shards[-1].size >= self.shard_bytes:
            path = self._folder / f"{time.time_ns():020}.db"
            try:
                await asyncio.to_thread(shards.create, path, self._made_by)
            except sqlite3.Error:
                shards.delete(path)
                raise
            self.shards.append(Shard(path))
        return self.shards[-1]

    async def _write(self, shard: Shard, batch: list[IndexBatch]) -> None:
        run = self._workers.run if self._has_bulk_work else asyncio.to_thread
        try:
            added = await run(shards.add, shard.path, batch, self._masking)
        except Outdated:
            return self.discard(shard)
        except sqlite3.Error as error:
            is_new = not shard.offsets
            if not self.discard_if_damaged(shard, error) or is_new:
                raise
            return None
        if shard in self.shards:
            shard.offsets = shard.offsets | added.offsets  # a search in a thread may be reading the old ones
            shard.newest = added.newest
            self._shard_of |= dict.fromkeys(added.offsets, shard)
            for log_batch in batch:
                self._backlog.pop(log_batch.session_id, None)
            self._registry.unindexed.update(added.offsets)
        return None

    def _report(self) -> None:
        if time.monotonic() - self._reported_at >= _REPORT_EVERY_SECONDS and self.sessions_behind > _BATCH_LOGS:
            self._reported_at = time.monotonic()
            total = self._registry.total()
            logger.info("Indexing for search: %s of %s sessions", f"{total - self.sessions_behind:,}", f"{total:,}")
