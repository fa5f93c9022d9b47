"""Keeps the search index up to date.

A thread indexes a few new lines. Workers index a backlog, newest first, and each of them writes a different shard.
"""

import asyncio
import contextlib
import heapq
import logging
import sqlite3
import time
from bisect import bisect_right
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from board.engine.change_sets import taken
from board.engine.registry import Place, Registry, place_of
from board.engine.session import Session
from board.engine.shard_set import Shard, ShardSet
from board.store import search_shard
from board.store.cache import is_temporary_fault
from board.store.search_shard import IndexBatch, IndexedOffset, Outdated
from board.system.config import Masking
from board.system.time_slice import TimeSlice
from board.system.workers import WorkerDied, Workers

logger = logging.getLogger(__name__)

_BATCH_BYTES = 4 << 20
_BATCH_LINES = 20_000
_COLLECTED_AT_ONCE = 1000
_BATCH_LOGS = 100
_INLINE_BYTES = 96 << 10
_MOST_STEPS_BEFORE_A_SEARCH = 10
_REPORT_EVERY_SECONDS = 3
_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 2, 300
_GATHER_SECONDS = 2
_IMPORT_CHECK_SECONDS = 0.02


class _Waiting(NamedTuple):
    """A session with lines to index."""

    place: Place
    size: int


class SearchIndex:
    """The shards, and the backlog of sessions with lines to index."""

    def __init__(self, folder: Path, registry: Registry, masking: Masking, workers: Workers) -> None:
        self.shards = ShardSet(folder, masking, registry.unindexed)
        self.failure: str | None = None
        self._registry = registry
        self._masking = masking
        self._backlog: dict[str, _Waiting] = {}
        self._writes: dict[Shard, asyncio.Task[OSError | None]] = {}
        self._workers = workers
        self._lock = asyncio.Lock()
        self._may_catch_up = asyncio.Event()
        self._may_catch_up.set()
        self._is_kept_up = False
        self._has_bulk_work = False
        self._damaged: dict[str, IndexedOffset] = {}
        """What damaged shards held. A search waits until that much is indexed again."""
        self._deaths = 0
        """How many writes in a row have killed their workers. Every four double the pause before the next try."""
        self._reported_at = 0.0

    @property
    def caught_up(self) -> bool:
        return self.shards.is_loaded and not self.sessions_behind

    @property
    def sessions_behind(self) -> int:
        """How many sessions a search could miss lines of.

        A search first indexes a few new lines, so those do not count. If they did, steady posts would keep the board
        from ever being caught up.
        """
        waiting = self._sessions_waiting()
        is_little = waiting <= _BATCH_LOGS and self._bytes_waiting() <= _INLINE_BYTES
        return 0 if is_little and not (self._has_bulk_work or self.failure or self._registry.unindexed) else waiting

    def _sessions_waiting(self) -> int:
        self._collect_changes()
        return len(self._backlog) + (len(self._registry.unindexed) if self.shards.is_loaded else 0)

    def _bytes_waiting(self) -> int:
        return sum(size for _, size in self._backlog.values())

    async def keep_up(self, is_importing: Callable[[], bool]) -> None:
        """The daemon's background job."""
        self._is_kept_up = True
        try:
            await self._follow_import(is_importing)
            await self.catch_up()
            self.failure, self._deaths = None, 0
        except OSError as error:
            self._note_failure(error)
            await asyncio.sleep(min(_RETRY_SECONDS << self._deaths // 4, _LONGEST_RETRY_SECONDS))
        except asyncio.CancelledError:
            for write in self._writes.values():
                write.cancel()
            raise

    def _note_failure(self, error: OSError) -> None:
        if error.strerror != self.failure:
            logger.warning("the search index cannot be written (%s), so search falls behind", error.strerror)
        self.failure = error.strerror

    async def _follow_import(self, is_importing: Callable[[], bool]) -> None:
        """A full batch is cheaper than many small ones, so it waits a little for one while sessions keep coming."""
        due = time.monotonic() + _GATHER_SECONDS
        while is_importing():
            if is_due := time.monotonic() >= due:
                due = time.monotonic() + _GATHER_SECONDS
            if self._may_catch_up.is_set():
                await self._step(only_full_batches=not is_due)
            if self._writes:
                await self._wait_for_a_write(_IMPORT_CHECK_SECONDS)
            else:
                await asyncio.sleep(_IMPORT_CHECK_SECONDS)

    async def catch_up(self) -> None:
        """Raises OSError. The last few lines of a session that keeps growing are left to the next call."""
        while await self._catch_up_a_little():
            pass

    async def _catch_up_a_little(self) -> bool:
        """True if the caller should go on."""
        await self._may_catch_up.wait()
        await self._step()
        if self._writes:
            await self._wait_for_a_write()
            return True
        return self._sessions_waiting() >= (_BATCH_LOGS if self._is_kept_up else 1)

    async def refresh(self) -> int:
        """Lets a search find what was just stored. Returns how many sessions it left to the background job."""
        while not self._is_kept_up and await self._catch_up_a_little():
            pass
        is_done = False
        try:
            for _ in range(_MOST_STEPS_BEFORE_A_SEARCH):
                if self._has_bulk_work or (is_done := await self._step(may_use_workers=False)):
                    break
            while any(map(self._is_being_repaired, self._damaged)):
                await self._step()
                await self._wait_for_a_write()
        except OSError as error:
            self._note_failure(error)
        self._damaged = {}
        return 0 if is_done else self._sessions_waiting()

    def _is_being_repaired(self, session_id: str) -> bool:
        is_waiting = session_id in self._backlog or session_id in self._registry.unindexed
        return is_waiting and self.shards.indexed(session_id).offset < self._damaged[session_id].offset

    @contextlib.asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        async with self._lock:
            await self.shards.load()
            if self._writes:
                await asyncio.wait(self._writes.values())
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
            if shard := self.shards.holding(session_id):
                self.shards.discard(shard)

    def discard_if_damaged(self, shard: Shard, error: sqlite3.Error) -> bool:
        if is_temporary_fault(error):
            return False
        if shard in self.shards:
            logger.warning("a part of the search index is missing or damaged (%s) and will be rebuilt", error)
            self._damaged.update(shard.offsets)
        self.shards.discard(shard)
        return True

    def _collect_changes(self) -> None:
        """Takes only a slice of them, since after a start they are the whole history."""
        if not self.shards.is_loaded:
            return
        for session_id in taken(self._registry.unindexed, _COLLECTED_AT_ONCE):
            session, shard = self._registry.get(session_id), self.shards.holding(session_id)
            if session and session.is_stored:
                indexed, position = self.shards.indexed(session_id), session.log.summary.position
                if indexed.position != position or indexed.offset != position.offset:
                    self._backlog[session_id] = _Waiting(place_of(session), max(0, position.offset - indexed.offset))
                else:
                    indexed.position = msgspec.structs.replace(position)  # the two then share their numbers' memory
            elif shard:
                self.shards.discard(shard)

    async def _step(self, *, may_use_workers: bool = True, only_full_batches: bool = False) -> bool:
        """Hands batches to the workers, and does not wait for them. A few lines are indexed before it returns.

        True if all that was waiting is indexed.
        """
        async with self._lock:
            await self.shards.load()
            time_slice = TimeSlice()
            self._collect_changes()
            while self._registry.unindexed:
                await time_slice.pause_if_used_up()
                self._collect_changes()
            if not self._writes and self._bytes_waiting() <= _INLINE_BYTES:
                self._has_bulk_work = False
                return not only_full_batches and await self._write_inline()
            if not self._has_bulk_work:
                self._has_bulk_work, self._reported_at = True, time.monotonic()
            # While an import's last files are read, a core would otherwise idle until a batch is full.
            full_batch = _BATCH_BYTES // 4 if self._workers.has_free_core else _BATCH_BYTES
            least_bytes = full_batch if only_full_batches else _INLINE_BYTES
            while may_use_workers and len(self._writes) < self._workers.count and self._backlog:
                if not self._start_write(least_bytes, in_worker=True):
                    break
                await time_slice.pause_if_used_up()
            self._report()
            return False

    async def _write_inline(self) -> bool:
        """False if more sessions wait than a batch takes, or if a write discarded a shard, whose sessions then wait."""
        fits_in_a_batch = len(self._backlog) <= _BATCH_LOGS
        while self._start_write(0, in_worker=False):
            pass
        written = list(self._writes)
        while self._writes:
            await self._wait_for_a_write()
        return fits_in_a_batch and all(shard in self.shards for shard in written)

    async def _wait_for_a_write(self, timeout: float | None = None) -> None:
        """Raises the OSError of a write that failed."""
        if self._writes:
            done, _ = await asyncio.wait(self._writes.values(), timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            for write in done:
                if not write.cancelled() and (error := write.result()):
                    raise error

    def _start_write(self, least_bytes: int, *, in_worker: bool) -> bool:
        """Starts on the newest session whose shard is free. False if too little can be written just now."""
        ready = [one for key, one in self._backlog.items() if self.shards.holding(key) not in self._writes]
        size = sum(one.size for one in ready)
        if size < least_bytes and len(ready) < _BATCH_LOGS:
            return False
        # What is left after an import is shared out, so that the workers finish together.
        least_share = max(least_bytes, _BATCH_BYTES // 4)
        share = min(_BATCH_BYTES, max(least_share, size // max(1, self._workers.count - len(self._writes))))
        with_room = self.shards.with_room(self._writes, size // least_share)
        newest = [(self.shards.holding(key) or with_room, key) for (_, key), _ in heapq.nlargest(_BATCH_LOGS, ready)]
        if (shard := next((shard for shard, _ in newest if shard), None)) is None:
            return False
        if batches := self._plan([key for its_shard, key in newest if its_shard is shard], share):
            self.shards.assign(shard, {batch.session_id: batch.before for batch in batches})
            self._writes[shard] = asyncio.create_task(self._write(shard, batches, in_worker))
            self._writes[shard].add_done_callback(lambda _: self._writes.pop(shard))
        return True

    def _plan(self, session_ids: list[str], most_bytes: int) -> list[IndexBatch]:
        """The last session may overshoot `most_bytes`, since a part that is left could go only to this same shard."""
        batches: list[IndexBatch] = []
        size = lines = 0
        for session_id in session_ids:
            session = self._registry.get(session_id)
            # The loader marks the session as changed again once it has read what another program wrote.
            if session is None or not session.is_stored or not session.log.is_current():
                del self._backlog[session_id]
                continue
            batches.append(batch := self._batch_for(session, most_bytes, _BATCH_LINES - lines))
            size += max(0, batch.after.offset - batch.before.offset)
            lines += max(0, batch.after.lines - batch.before.lines)
            if size >= most_bytes or lines >= _BATCH_LINES:
                break
        return batches

    def _batch_for(self, session: Session, most_bytes: int, most_lines: int) -> IndexBatch:
        self._registry.in_use.add(session)
        timeline, before = session.log.timeline(), self.shards.indexed(session.id)
        last = min(timeline.lines, before.lines + most_lines, bisect_right(timeline.ends, before.offset + most_bytes))
        ends, seqs = timeline.ends[before.lines : last + 1], timeline.seqs[before.lines + 1 : last + 1]
        revised = {seq for line, seq in enumerate(seqs, before.lines + 1) if seq != line and seq}
        spans = {seq: [timeline.span(line) for line in timeline.versions(seq)] for seq in revised}
        summary = session.log.summary
        after = IndexedOffset(last, timeline.ends[last], msgspec.structs.replace(summary.position))
        return IndexBatch(session.id, session.log.path, before, after, summary.own_from, ends, seqs, spans)

    async def _write(self, shard: Shard, batches: list[IndexBatch], in_worker: bool) -> OSError | None:
        """Returns its error, because nobody may be waiting for it. The sessions then stay in the backlog."""
        run, is_new = self._workers.run if in_worker else asyncio.to_thread, shard.newest is None
        try:
            if is_new:
                await asyncio.to_thread(search_shard.create, shard.path, self.shards.made_by)
            added = await run(search_shard.add, shard.path, batches, self._masking)
        except Outdated:
            self.shards.discard(shard)
        except (OSError, sqlite3.Error, WorkerDied) as error:
            self._deaths += isinstance(error, WorkerDied)
            if is_new:
                self.shards.discard(shard)
            elif isinstance(error, sqlite3.Error) and self.discard_if_damaged(shard, error):
                return None
            return error if isinstance(error, OSError) else OSError(0, str(error))
        else:
            if shard in self.shards:
                shard.note(added)
                for batch in batches:
                    self._backlog.pop(batch.session_id, None)
                self._registry.unindexed.update(added.offsets)
        finally:
            if shard not in self.shards:  # it may have been discarded before its file was made
                search_shard.delete(shard.path)
        return None

    def _report(self) -> None:
        if time.monotonic() - self._reported_at >= _REPORT_EVERY_SECONDS and self.sessions_behind > _BATCH_LOGS:
            self._reported_at = time.monotonic()
            total = self._registry.total()
            logger.info("Indexing for search: %s of %s sessions", f"{total - self.sessions_behind:,}", f"{total:,}")
