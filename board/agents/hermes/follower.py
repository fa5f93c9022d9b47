"""Follows Hermes: a small change at once, and a backlog or a long session newest first in a worker."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import NamedTuple

from board.agents.hermes.database import Unreadable
from board.agents.hermes.installation import SOURCE_NAME, TITLE, root_folder
from board.agents.hermes.mirror import Mirror
from board.agents.hermes.opening import linkable
from board.agents.hermes.reader import Reading, Request, TooBig, read_session, read_sessions
from board.agents.hermes.stores import Stores, Whereabouts
from board.engine.engine import Engine
from board.engine.ingest import NotStored
from board.model.jsontext import without_surrogates
from board.model.text import counted
from board.receivers.backlog import Progress
from board.store.state_table import StateTable
from board.system.beat import next_beat
from board.system.watch import Watch
from board.system.workers import WorkerDied

logger = logging.getLogger(__name__)

Cursors = dict[str, list[str] | None]

_POLL_SECONDS = 0.25
_POLL_FOR_ROOT_SECONDS = 1
_INLINE_BYTES = 512 * 1024
_INLINE_SESSIONS = 8
_SESSIONS_A_CALL = 10
_RETRY_SECONDS = {True: 1.0, False: 120.0}
_REPORT_EVERY_SECONDS = 3


class _Setback(NamedTuple):
    failure: Unreadable
    retry_at: float


class HermesFollower:
    def __init__(self, engine: Engine, max_age_days: float | None, is_on: bool) -> None:
        home, config, registry, ingest = engine.home, engine.config, engine.registry, engine.ingest
        self.stores = Stores(root_folder())
        self.watches: list[Watch] = []
        self.progress: Progress | None = None
        self._is_on = is_on
        self._home = home
        self._masking = config.masking
        self._masker = registry.masker
        self._max_age_days = max_age_days
        self._mirror = Mirror(registry, ingest)
        self._worker = engine.workers
        self._cursors = StateTable(home.state, SOURCE_NAME)
        self._unsaved: Cursors = {}
        self._setbacks: dict[str, _Setback] = {}
        self._backlog: dict[str, None] = {}
        """Read from its end."""
        self._reading: set[str] = set()
        self._has_backlog = asyncio.Event()
        self._has_looked = False
        self._reported_at = 0.0

    @property
    def caught_up(self) -> bool:
        return (self._has_looked or not self._is_on) and not (self._backlog or self._reading)

    @property
    def failures(self) -> list[Unreadable]:
        by_path = {setback.failure.path: setback.failure for setback in self._setbacks.values()}
        return list((by_path | self.stores.failures).values())

    def jobs(self) -> list[Callable[[], Awaitable[None]]]:
        return [self._follow, self._work_off_backlog] if self._is_on else []

    def stop(self) -> None:
        for watch in self.watches:
            watch.stop()

    def moved_cursors(self) -> Cursors:
        """Save them once their events are synced, or a power cut would leave a gap."""
        return dict(self._unsaved)

    def save_cursors(self, cursors: Cursors) -> None:
        with contextlib.suppress(OSError):
            self._cursors.update(cursors, sync=False)
            self._unsaved = {key: new for key, new in self._unsaved.items() if cursors.get(key, ()) != new}

    async def look(self) -> None:
        """Takes in what has changed in the databases, and in sidecar folders that are new."""
        changed: set[str] = set()
        for folder in self.stores.discover():
            self.watches.append(_watch(Path(folder)))
            changed |= await self.stores.changed_sidecars(folder)
        for detector in [detector for detector in self.stores.detectors.values() if detector.is_due()]:
            former = detector.failure
            changed |= await asyncio.to_thread(detector.look)
            if detector.failure:
                _warn(detector.failure, former)
            else:
                changed |= {key for key, setback in self._setbacks.items() if setback.failure.path == detector.path}
        now, failing = time.monotonic(), self.stores.failures
        changed |= {key for key, (why, at) in self._setbacks.items() if at <= now and why.path not in failing}
        await self._notice(changed)
        self._has_looked = True

    async def look_at_sidecars(self, folder: str, paths: Collection[str] | None = None) -> None:
        await self._notice(await self.stores.changed_sidecars(folder, paths))

    async def _follow(self) -> None:
        if not self._has_looked:
            state = "" if self.stores.root.is_dir() else " (not there yet)"
            logger.info("Following %s in %s%s", TITLE, self.stores.root, state)
        self.watches = [_watch(watch.folder) for watch in self.watches]  # a failure of this job stops them
        async with asyncio.TaskGroup() as watchers:
            watched = 0
            while True:
                await self.look()
                for watch in self.watches[watched:]:
                    watchers.create_task(self._follow_sidecars(watch))
                watched = len(self.watches)
                await next_beat(_POLL_SECONDS if self.stores.root.is_dir() else _POLL_FOR_ROOT_SECONDS)

    async def _follow_sidecars(self, watch: Watch) -> None:
        async for hints in watch:
            await self.look_at_sidecars(str(watch.folder), None if hints.sweep or watch.polling_because else hints)

    async def _notice(self, sessions: Collection[str]) -> None:
        oldest = time.time() - self._max_age_days * 86400 if self._max_age_days else 0
        behind = []
        for count, session in enumerate(sessions, 1):
            where = self.stores.whereabouts(session)
            is_behind = where.active_at >= oldest and where.cursor != (self._cursor(session) or ["", ""])
            if is_behind or session in self._setbacks or session in self._reading:
                behind.append((where.active_at, session))
            if count % 200 == 0:
                await asyncio.sleep(0)
        is_bulk = len(behind) > _INLINE_SESSIONS
        for _, session in sorted(behind):
            if is_bulk or session in self._reading:
                self._put_first(session)
            else:
                await self._read([session], self._read_small)
        if is_bulk and (new := sum(session not in self._setbacks for _, session in behind)):
            self._announce(new)

    def _cursor(self, session: str) -> list[str] | None:
        cursor = self._unsaved.get(session, self._cursors.get(session))
        return cursor if type(cursor) is list and len(cursor) == 2 else None

    def _put_first(self, session: str) -> None:
        self._backlog.pop(session, None)
        self._backlog[session] = None
        self._has_backlog.set()

    async def _work_off_backlog(self) -> None:
        while True:
            await self._has_backlog.wait()
            self._has_backlog.clear()
            while batch := self._next_batch():
                await self._read(batch, lambda requests: self._worker.run(read_sessions, requests, self._masking))
                self._report()
            self._report()

    def _next_batch(self) -> list[str]:
        waiting = (session for session in reversed(self._backlog) if session not in self._reading)
        return [session for session, _ in zip(waiting, range(_SESSIONS_A_CALL), strict=False)]

    async def _read_small(self, requests: list[Request]) -> list[Reading]:
        return [await asyncio.to_thread(read_session, request, self._masker, _INLINE_BYTES) for request in requests]

    async def _read(self, sessions: list[str], read: Callable[[list[Request]], Awaitable[list[Reading]]]) -> None:
        for session in sessions:
            self._backlog.pop(session, None)
        self._reading.update(sessions)
        places = {session: self.stores.whereabouts(session) for session in sessions}
        try:
            requests = [request for item in places.items() if (request := await self._request(*item))]
            for request, reading in zip(requests, await read(requests), strict=True):
                await self._store(request.session, places[request.session], reading)
        except TooBig:
            for session in sessions:
                self._put_first(session)
        except (WorkerDied, OSError) as error:
            for session, where in places.items():
                self._set_back(session, _failure_of(where, str(error), is_passing=True))
        finally:
            self._reading.difference_update(sessions)
            if self._backlog:
                self._has_backlog.set()

    async def _request(self, session: str, where: Whereabouts) -> Request | None:
        if not any(where.cursor):
            self._setbacks.pop(session, None)
            if self._cursor(session):
                self._unsaved[session] = None
            return None
        if not linkable(session) or session != without_surrogates(session):
            self._set_back(session, _failure_of(where, f"{session[:130]!r} cannot be a session's id on the board"))
            return None
        try:
            shown = await self._mirror.shown(session)
        except OSError as error:
            self._set_back(session, _failure_of(where, f"its log cannot be read ({error.strerror})", is_passing=True))
            return None
        stored_mark = (self._cursor(session) or [""])[0]
        failures = self.stores.failures
        if stored_mark:  # a database that has gone missing must not take its part of the session along
            missing = [detector.path for detector in self.stores.detectors.values() if not detector.exists]
            failures = {path: Unreadable(path, "it is not there") for path in missing} | failures
        return Request(session, where.sidecar, where.profiles, failures, stored_mark != where.database_mark, shown)

    async def _store(self, session: str, where: Whereabouts, reading: Reading) -> None:
        try:
            await self._mirror.show(session, reading)
        except NotStored as error:
            self._set_back(session, _failure_of(where, f"its events {error}", is_passing=True))
            return
        if reading.failure:
            self._set_back(session, reading.failure)
        else:
            self._setbacks.pop(session, None)
            self._unsaved[session] = where.cursor

    def _set_back(self, session: str, failure: Unreadable) -> None:
        _warn(failure, next((known for known in self.failures if known.path == failure.path), None))
        self._setbacks[session] = _Setback(failure, time.monotonic() + _RETRY_SECONDS[failure.is_passing])

    def _announce(self, count: int) -> None:
        self.progress = self.progress or Progress()
        self.progress.files_total += count
        self._reported_at = time.monotonic()
        limit = "" if self._max_age_days else " --max-age DAYS takes only the recent ones."
        sessions = counted(count, "session")
        logger.info("Copying %s of %s into %s, newest first.%s", sessions, TITLE, self._home.sessions, limit)

    def _report(self) -> None:
        if (progress := self.progress) is None:
            return
        progress.files_done = max(0, progress.files_total - len(self._backlog))
        if not self._backlog:
            logger.info("The copy of %s is done.", TITLE)
            self.progress = None
        elif time.monotonic() - self._reported_at >= _REPORT_EVERY_SECONDS:
            self._reported_at = time.monotonic()
            logger.info("  %s of %s sessions of %s", f"{progress.files_done:,}", f"{progress.files_total:,}", TITLE)


def _watch(folder: Path) -> Watch:
    return Watch(folder, recursive=False, step_ms=200, busy_step_ms=25)


def _failure_of(where: Whereabouts, reason: str, is_passing: bool = False) -> Unreadable:
    return Unreadable(where.sidecar or where.profiles[0].database, reason, is_passing)


def _warn(failure: Unreadable, former: Unreadable | None) -> None:
    if former is None or former.reason != failure.reason:
        logger.warning("%r could not be read: %s", failure.path, failure.reason)
