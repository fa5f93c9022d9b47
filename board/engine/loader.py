"""Keeps the registry level with `sessions/`, also while other programs write there, and the cache with it."""

import asyncio
import itertools
import logging
import os
import time
from collections.abc import Iterable

import msgspec

from board.engine.registry import Registry
from board.engine.session import Session
from board.model import fields
from board.model.jsontext import decode, without_surrogates
from board.store.lines import whole_lines
from board.store.log import LogSummary
from board.store.logfile import reading
from board.store.names import LOG_SUFFIX, hashed_stem, id_in_stem, stem_of
from board.system.files import FileStamp, stamp_of
from board.system.watch import Watch

logger = logging.getLogger(__name__)

_SLICE_SECONDS = 0.01
_KEEP_TIMELINE_SECONDS = 10
_BURST_CHANGES_A_SECOND = 1000
_SHORTEST_BURST_SECONDS = 0.25
_REST_SECONDS = 5
_SAVED_AT_ONCE = 8
_SUMMARY = msgspec.msgpack.Decoder(LogSummary)


class Loader:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._behind: dict[str, None] = {}
        """Stems of the logs with unread lines, in the order to read them."""
        self.ignored: dict[str, str] = {}
        """Why each file that is no session's log was passed over."""
        self.watch = Watch(registry.folder, recursive=False, step_ms=200)

    @property
    def caught_up(self) -> bool:
        return not self._behind

    def start(self, seconds: float | None) -> None:
        """Reads the cache, then what is new in the logs, newest first. What is left after `seconds` waits for `run`."""
        cached = self._registry.cache.summaries()
        for stem in self._stems_on_disk():
            self._look_at(stem, cached.pop(stem + LOG_SUFFIX, None))
        for name in cached:
            self._registry.cache.drop(name)
        for session_id in self._registry.ledger.sessions():
            if self._registry.get(session_id) is None:
                self._registry.ledger.forget(session_id)
        self._behind = dict.fromkeys(sorted(self._behind, key=self._modified, reverse=True))
        self._read_until(None if seconds is None else time.monotonic() + seconds)

    async def run(self) -> None:
        await self.read_all()
        changes, counted_at = self._registry.changes, time.monotonic()
        async for hints in self.watch:
            seconds = max(_SHORTEST_BURST_SECONDS, time.monotonic() - counted_at)
            if self._registry.changes - changes > _BURST_CHANGES_A_SECOND * seconds:
                self.watch.rest(_REST_SECONDS)
            if hints.sweep:
                await self._look_at_all({*self._stems_on_disk(), *self._registry.stems()})
                self._registry.drop_stale_live_lines()
            else:
                await self._look_at_all({stem for path in hints if (stem := stem_of(os.path.basename(path)))})
            await self.read_all()
            # Counted only from here, since what other programs wrote is no burst of the board's own.
            changes, counted_at = self._registry.changes, time.monotonic()

    async def checkpoint(self, deadline: float | None = None) -> None:
        """Saves what changed to the cache, and frees the timelines that are no longer in use."""
        if self._registry.cache.is_damaged:
            await self._rebuild_cache()
        unsaved = (session for session in list(self._registry.in_use) if session.log.unsaved)
        while batch := list(itertools.islice(unsaved, _SAVED_AT_ONCE)):
            if not self._save(batch) or (deadline is not None and time.monotonic() > deadline):
                break
            await asyncio.sleep(0)
        idle_since = time.monotonic() - _KEEP_TIMELINE_SECONDS
        for session in list(self._registry.in_use):
            if not session.log.unsaved and session.log.last_used < idle_since:
                session.log.unload()
                self._registry.in_use.remove(session)

    def _save(self, sessions: list[Session]) -> bool:
        snapshots = [session.log.snapshot() for session in sessions if session.is_stored]
        # The ledger goes first: a summary in the cache promises that its lines need not be read again.
        if not (self._registry.ledger.settle() and self._registry.cache.save(snapshots)):
            return False
        for session in sessions:
            session.log.unsaved = False
        return True

    async def _rebuild_cache(self) -> None:
        await self._registry.cache.start_over()
        self._registry.ledger.reload()
        for session in list(self._registry.newest_first()):
            session.log.distrust()
            self._behind[session.stem] = None
        await self.read_all()

    def _stems_on_disk(self) -> list[str]:
        try:
            names = os.listdir(self._registry.folder)
        except OSError as error:
            logger.warning("cannot list %s: %s", self._registry.folder, error.strerror)
            return []
        # Of two spellings of one id, the shorter name is the one that the board wrote or would write.
        return sorted((stem for name in names if name.endswith(LOG_SUFFIX) and (stem := stem_of(name))), key=len)

    def _modified(self, stem: str) -> int:
        return (stamp_of(self._path(stem)) or FileStamp()).mtime_ns

    def _path(self, stem: str) -> str:
        return f"{self._registry.folder}/{stem}{LOG_SUFFIX}"

    async def _look_at_all(self, stems: Iterable[str]) -> None:
        for count, stem in enumerate(stems, 1):
            self._look_at(stem)
            if count % 500 == 0:
                await asyncio.sleep(0)

    def _look_at(self, stem: str, cached: bytes | None = None) -> None:
        session = self._registry.at_stem(stem)
        if session is None:
            session = self._admit(stem, cached)
            is_changed = session is not None and session.exists
        else:
            is_changed = session.reload_identity(self._registry.masker)
        if session and is_changed:
            self._registry.changed(session)
        if session and not session.log.is_current():
            self._behind[stem] = None

    def _admit(self, stem: str, cached: bytes | None) -> Session | None:
        if not os.path.isfile(self._path(stem)):
            self.ignored.pop(stem, None)
            return None
        try:
            summary = _SUMMARY.decode(cached) if cached else LogSummary(self._session_id(stem))
        except (OSError, ValueError) as error:
            return self._ignore(stem, f"its name is no session id: it {error}")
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
        while self._behind:
            self._read_until(time.monotonic() + _SLICE_SECONDS)
            await asyncio.sleep(0)

    def _read_until(self, deadline: float | None) -> None:
        while self._behind and (deadline is None or time.monotonic() < deadline):
            stem = next(iter(self._behind))
            session = self._registry.at_stem(stem)
            if session is None or session.log.is_current() or self._registry.read_log(session, deadline):
                del self._behind[stem]
            if session is not None:
                self._registry.changed(session)
