"""Keeps the registry up to date with `sessions/`, where other programs may write too, and saves it to the cache.

A few new lines are read on the event loop. A long log, or many logs, are folded by workers.
"""

import asyncio
import copy
import logging
import os
import time
from collections.abc import Callable, Iterable

from board.engine.building import BuildSettings, FoldedLog, fold_logs
from board.engine.registry import Registry
from board.engine.session import Session
from board.model import fields
from board.model.forwarding import is_forwarded
from board.model.jsontext import decode, without_surrogates
from board.store.fold import LogSummary
from board.store.jsonl import reading, whole_lines
from board.store.log import decode_summary
from board.store.saved_logs import LogSnapshot
from board.store.session_files import LOG_SUFFIX, hashed_stem, id_in_stem, stem_of
from board.system.files import FileStamp, stamp_of
from board.system.time_slice import TimeSlice, in_slices, in_thread
from board.system.watch import Watch
from board.system.workers import WorkerDied, Workers

logger = logging.getLogger(__name__)

_SLICE_SECONDS = 0.01
_KEEP_TIMELINE_SECONDS = 10
_BURST_CHANGES_A_SECOND = 1000
_SHORTEST_BURST_SECONDS = 0.25
_PAUSE_SECONDS = 5
_SAVED_LINES_AT_ONCE = 5000
_LINES_A_SAVE_COSTS = 500
"""Each log counts as this many more lines, so that many short logs also fill a batch."""
_INLINE_BYTES = 128 << 10
_INLINE_TOTAL_BYTES = 4 << 20
"""Up to this much in all is read sooner on the event loop than workers could start."""
_BATCH_BYTES = 2 << 20
_BYTES_A_LOG_COSTS = 10_000
"""The same allowance, for a worker's batch."""


class Loader:
    """Finds the logs, reads what is new in them, and saves their summaries."""

    def __init__(self, registry: Registry, workers: Workers, build_settings: Callable[[], BuildSettings]) -> None:
        self._registry = registry
        self._workers = workers
        self._build_settings = build_settings
        self._behind: dict[Session, int] = {}
        """About how many bytes of each log are unread, in the order in which to read them."""
        self._in_workers: dict[Session, asyncio.Task[None]] = {}
        self.rebuilds = 0
        """How often the cache has been started over."""
        self._rebuilding: asyncio.Task[None] | None = None
        self._rebuilding_since = 0.0
        self.ignored: dict[str, str] = {}
        """Why each file that is no session's log was passed over."""
        self.watch = Watch(registry.folder, recursive=False, step_ms=200)

    @property
    def caught_up(self) -> bool:
        return self._registry.ledger.is_whole and not self._has_unread

    @property
    def _has_unread(self) -> bool:
        return bool(self._behind or self._in_workers or self._registry.forwarded.unread_requests)

    def start(self, seconds: float | None) -> None:
        """Reads the cache, and for up to `seconds` the logs' new lines, newest first. Bulk is left to `run`.

        With None it reads everything, for a command that has no event loop to keep free.
        """
        cached, forwarded = self._registry.saved_logs.summaries(decode_summary), self._registry.forwarded
        forwarded.load(self._registry.masker)
        for stem in self._stems_on_disk():
            self._check(stem, cached.pop(stem + LOG_SUFFIX, None))
        for session_id, one in forwarded.shown.items():
            if self._registry.known(session_id) is None:  # none of its lines has come yet
                self._registry.show_forwarded(session_id, one)
        while seconds is None and forwarded.unread_requests:
            self._read_some_requests()
        for name in cached:
            self._registry.saved_logs.drop(name)
        for session_id in self._registry.ledger.sessions():
            if self._registry.known(session_id) is None:
                self._registry.ledger.forget_whole(session_id)
        self._behind = dict(sorted(self._behind.items(), key=lambda item: _modified(item[0]), reverse=True))
        deadline = None if seconds is None else time.monotonic() + seconds
        is_bulk = deadline is not None and sum(self._behind.values()) > _INLINE_TOTAL_BYTES
        for session, unread in list(self._behind.items()):
            is_short_tail = unread <= _INLINE_BYTES and session.is_stored
            if (is_short_tail or not is_bulk) and not self._read_inline(session, deadline):
                break

    def is_ready(self, session_id: str) -> bool:
        """False if opening the session now would read a long stretch of its log on the event loop."""
        session = self._registry.known(session_id)
        if session is None:
            self._check(self._registry.stem_for(session_id))  # its log may have been copied in a moment ago
            session = self._registry.known(session_id)
        if session is None or (session.log.is_loaded and session not in self._behind):
            return True
        self._registry.in_use.add(session)
        return session.log.unread_bytes() <= _INLINE_BYTES

    async def load(self, session_ids: Iterable[str]) -> None:
        """Await it before opening these sessions. Their logs go ahead of all others that wait for a worker."""
        for session_id in session_ids:
            while not self.is_ready(session_id) and (session := self._registry.known(session_id)):
                await asyncio.shield(self._in_workers.get(session) or self._send_to_worker([session]))
                if session.log.read_error:
                    break

    def notice(self, session: Session) -> None:
        """For a log that the board itself has replaced, and so need not wait for the folder's watch."""
        self._check(session.stem)

    async def run(self) -> None:
        await self.read_all()
        changes, counted_at = self._registry.changes, time.monotonic()
        async for hints in self.watch:
            seconds = max(_SHORTEST_BURST_SECONDS, time.monotonic() - counted_at)
            # During a burst of posts, nearly every notice is of the board's own write, so the watch is paused.
            if self._registry.changes - changes > _BURST_CHANGES_A_SECOND * seconds:
                self.watch.pause(_PAUSE_SECONDS)
            if hints.sweep:
                await self._check_all({*await in_thread(self._stems_on_disk), *self._registry.stems()})
                self._registry.drop_stale_live_lines()
            else:
                stems = {stem_of(os.path.basename(path)) async for path in in_slices(hints)}
                await self._check_all(filter(None, stems))
            await self.read_all()
            # Counting restarts here, so that what other programs wrote is not taken for a burst of posts.
            changes, counted_at = self._registry.changes, time.monotonic()

    async def checkpoint(self, deadline: float | None = None) -> None:
        """Saves what changed to the cache, and frees the timelines that are no longer in use."""
        if deadline is None:  # at exit, a damaged cache is left for the next start to rebuild
            await self.repair()
        batch, lines, time_slice = [], 0, TimeSlice()
        for session in [session for session in self._registry.in_use if session.log.unsaved]:
            batch.append(session)
            lines += _LINES_A_SAVE_COSTS + session.state.count
            if lines >= _SAVED_LINES_AT_ONCE:
                is_saved, batch, lines = await self._save(batch), [], 0
                if not is_saved or (deadline is not None and time.monotonic() > deadline):
                    break
                await time_slice.pause_if_used_up()
        await self._save(batch)
        idle_since = time.monotonic() - _KEEP_TIMELINE_SECONDS
        async for session in in_slices(list(self._registry.in_use)):
            if not session.log.unsaved and session.log.last_used < idle_since:
                session.log.unload()
                self._registry.in_use.discard(session)

    async def repair(self, most_seconds: float | None = None) -> None:
        """Rebuilds a damaged cache. It returns early if the rebuild has been running for `most_seconds`."""
        if self._registry.ledger.is_whole:
            return
        if self._rebuilding is None or self._rebuilding.done():
            self._rebuilding, self._rebuilding_since = asyncio.create_task(self._rebuild_cache()), time.monotonic()
        left = None if most_seconds is None else max(0, self._rebuilding_since + most_seconds - time.monotonic())
        for task in (await asyncio.wait([self._rebuilding], timeout=left))[0]:
            task.result()

    async def _save(self, sessions: list[Session]) -> bool:
        ledger, saved_logs, rebuilds = self._registry.ledger, self._registry.saved_logs, self.rebuilds
        sessions = [session for session in sessions if session.id not in ledger.adopting]
        snapshots = {session.log.path: session.log.snapshot() for session in sessions if session.is_stored}
        taken = [(log, log.summary, copy.copy(log.summary.position)) for log in (session.log for session in sessions)]
        grown = {session.log.path for session in sessions if session.log.has_only_grown}
        differences = await saved_logs.differences({path: snapshots[path] for path in snapshots.keys() & grown})
        # Meanwhile a log may have grown, which leaves its snapshot valid, or been deleted or replaced, which does not.
        valid = {log.path: (log, position) for log, summary, position in taken if log.summary is summary}
        snapshots = {path: snapshot for path, snapshot in snapshots.items() if path in valid}
        # The ledger goes first: a summary in the cache promises that its lines need not be read again.
        if not (rebuilds == self.rebuilds and ledger.settle() and saved_logs.save(snapshots, differences)):
            return False
        for log, position in valid.values():
            log.unsaved, log.has_only_grown = log.summary.position != position, True
        return True

    async def _rebuild_cache(self) -> None:
        await self._registry.cache.start_over()
        self.rebuilds += 1
        self._registry.ledger.begin_rebuild()
        self._registry.forwarded.unread_requests.update(self._registry.forwarded.shown)
        for session in list(self._registry.newest_first()):
            session.log.mark_outdated()
            self._behind[session] = session.log.summary.position.offset
        await self.read_all()
        if self._registry.ledger.settle() or not self._registry.cache.is_damaged:
            self._registry.ledger.end_rebuild()

    def _stems_on_disk(self) -> list[str]:
        try:
            names = os.listdir(self._registry.folder)
        except OSError as error:
            logger.warning("cannot list %s: %s", self._registry.folder, error.strerror)
            return []
        # Of two spellings of one id, the shorter name is the one that the board wrote or would write.
        return sorted((stem for name in names if name.endswith(LOG_SUFFIX) and (stem := stem_of(name))), key=len)

    def _path(self, stem: str) -> str:
        return f"{self._registry.folder}/{stem}{LOG_SUFFIX}"

    async def _check_all(self, stems: Iterable[str]) -> None:
        async for stem in in_slices(stems):
            self._check(stem)

    def _check(self, stem: str, cached: LogSummary | None = None) -> None:
        session = self._registry.at_stem(stem)
        if session is None:
            session = self._admit(stem, cached)
            is_changed = True
        else:
            is_changed = session.reload_identity(self._registry.masker)
        if session and session.exists and is_changed:
            self._registry.changed(session)
        if session and not session.log.is_current():
            self._registry.in_use.add(session)
            self._behind[session] = session.log.unread_bytes()

    def _admit(self, stem: str, cached: LogSummary | None) -> Session | None:
        if cached is None and not os.path.isfile(self._path(stem)):
            self.ignored.pop(stem, None)
            return None
        try:
            summary = cached or LogSummary(self._session_id(stem))
        except (OSError, ValueError) as error:
            return self._ignore(stem, f"its name is no session id: it {error}")
        if is_forwarded(summary.session_id) and summary.session_id not in self._registry.forwarded.shown:
            return self._ignore(stem, "it was forwarded, and its record in forwarded/ is missing or damaged")
        session = self._registry.add(stem, summary)
        if session is None:
            return self._ignore(stem, "another file holds the same session")
        self.ignored.pop(stem, None)
        return session

    def _ignore(self, stem: str, reason: str) -> Session | None:
        if self.ignored.get(stem) != reason:
            logger.warning("%r is passed over: %s", self._path(stem), reason)
        self.ignored[stem] = reason
        return None

    def _session_id(self, stem: str) -> str:
        session_id = id_in_stem(stem) or self._id_in_lines(stem) or stem
        return fields.session_id(without_surrogates(session_id))

    def _id_in_lines(self, stem: str) -> str | None:
        with reading(self._path(stem)) as (file, _):
            for line in whole_lines(file):
                try:
                    session_id = fields.session_id(decode(line.data or b"")["session"])
                except (ValueError, LookupError, TypeError):
                    continue
                if hashed_stem(session_id) == stem:
                    return session_id
        return None

    async def read_all(self) -> None:
        is_bulk = sum(self._behind.values()) > _INLINE_TOTAL_BYTES
        while self._has_unread:
            waiting = (session for session in self._behind if session not in self._in_workers)
            session, busy = next(waiting, None), set(self._in_workers.values())
            if self._registry.forwarded.unread_requests:
                self._read_some_requests()
                await asyncio.sleep(0)
            elif session and not is_bulk and self._behind[session] <= _INLINE_BYTES:
                self._read_inline(session, time.monotonic() + _SLICE_SECONDS)
                await asyncio.sleep(0)
            elif session and len(busy) <= self._workers.count:
                batch, size = [session], self._behind[session]
                while size < _BATCH_BYTES and (session := next(waiting, None)):
                    batch.append(session)
                    size += self._behind[session] + _BYTES_A_LOG_COSTS
                self._send_to_worker(batch)
            else:
                for task in (await asyncio.wait(busy, return_when=asyncio.FIRST_COMPLETED))[0]:
                    task.result()

    def _read_some_requests(self) -> None:
        forwarded = self._registry.forwarded
        forwarded.read_some_requests(next(iter(forwarded.unread_requests)))
        self._registry.ledger.settle_if_many()

    def stop(self) -> None:
        self.watch.stop()
        for task in filter(None, (*self._in_workers.values(), self._rebuilding)):
            task.cancel()

    def _read_inline(self, session: Session, deadline: float | None) -> bool:
        """False if the deadline came first."""
        is_done = True
        if self._registry.known(session.id) is session:
            is_done = session.log.is_current() or self._registry.read_log(session, deadline)
            self._registry.changed(session)
        if is_done:
            self._behind.pop(session, None)
        return is_done

    def _send_to_worker(self, sessions: list[Session]) -> asyncio.Task[None]:
        task = asyncio.create_task(self._fold_in_worker(sessions))
        self._in_workers |= dict.fromkeys(sessions, task)
        self._behind |= {session: self._behind.get(session, 0) for session in sessions}
        return task

    async def _fold_in_worker(self, sessions: list[Session]) -> None:
        try:
            logs = [(one.id, one.log.path, self._starting_point(one)) for one in sessions]
            offsets = [session.log.summary.position.offset for session in sessions]
            try:
                results = await self._workers.run(fold_logs, logs, self._build_settings())
            except (WorkerDied, OSError) as error:
                logger.warning("no worker could read the logs (%s), so the daemon reads them itself", error)
                results = [None] * len(sessions)
            async for session, offset, folded in in_slices(zip(sessions, offsets, results, strict=True)):
                # A caller that did not wait for `load` has read the log itself, and may have written to it.
                if folded and session.log.summary.position.offset == offset:
                    await self._adopt(session, folded)
                while not self._read_inline(session, time.monotonic() + _SLICE_SECONDS):
                    await asyncio.sleep(0)
        finally:
            for session in sessions:
                del self._in_workers[session]

    def _starting_point(self, session: Session) -> LogSnapshot | None:
        is_usable = session.log.is_loaded and session.id not in self._registry.ledger.adopting
        return session.log.snapshot() if is_usable else None

    async def _adopt(self, session: Session, folded: FoldedLog) -> None:
        if self._registry.known(session.id) is session:
            session.log.restore(folded.snapshot)
            session.reload_identity(self._registry.masker)
            session.live = None
            self._registry.in_use.add(session)
            self._registry.changed(session)
            if not is_forwarded(session.id):
                await self._registry.ledger.adopt(session.id, folded.claims)


def _modified(session: Session) -> int:
    return (stamp_of(session.log.path) or FileStamp()).mtime_ns
