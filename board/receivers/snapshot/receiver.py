"""Follows one agent's stores. A small change is read at once, and a long session or a backlog in worker processes."""

import asyncio
import functools
import logging
import os
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from board.agents.shared import machine
from board.agents.shared.read_only import StoreReader, TooBig, Unreadable
from board.agents.shared.snapshots import FolderStore, SessionRequest, Snapshot, Snapshots
from board.agents.spec import AgentSpec
from board.engine.engine import Engine
from board.engine.ingest import NotStored
from board.model import fields
from board.model.finding import Finding, first_few
from board.model.jsontext import without_surrogates
from board.model.text import counted
from board.receivers.backlog import PAUSES_AFTER_DEATHS, Backlog, Job
from board.receivers.snapshot.change_detector import FolderChangeDetector
from board.receivers.snapshot.differences import Differences, ReadTask, as_unreadable, read_differences, read_in_worker
from board.receivers.snapshot.session_logs import SessionLogs
from board.receivers.snapshot.stores import Location, ReadOffset, Stores
from board.system.watch import Watch, sleep_until_tick
from board.system.workers import WorkerDied

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_POLL_MISSING_FOLDER_SECONDS = 1
_INLINE_BYTES = 512 * 1024
_INLINE_SESSIONS = 8
_SESSIONS_PER_BATCH = 10
_RETRY_TEMPORARY_SECONDS, _RETRY_SECONDS = 1.0, 120.0


class _Retry(NamedTuple):
    failure: Unreadable
    due_at: float


class SnapshotReceiver:
    """The `FileReceiver` for an agent whose `files` are `Snapshots`."""

    def __init__(self, spec: AgentSpec, engine: Engine, max_age_days: float | None) -> None:
        assert isinstance(spec.files, Snapshots)
        self.backlog = Backlog(spec.title)
        self._spec, self._snapshots = spec, spec.files
        self._engine = engine
        self._max_age_days = max_age_days
        self._id_prefix = f"{spec.name}-"
        self._logs = SessionLogs(engine, self._id_prefix)
        self._offsets = engine.syncer.offset_table(spec.name)
        self._stores = Stores(spec)
        self._polled_roots = 0
        self._watches: dict[str, Watch] = {}
        self._retries: dict[str, _Retry] = {}
        self._pauses: dict[str, Iterator[float]] = {}
        """For each session that has killed its workers, the pauses that are left."""
        self._logged_reasons: dict[str, str] = {}
        self._has_polled = False

    @property
    def caught_up(self) -> bool:
        is_polled = self._has_polled and self._polled_roots == len(self._stores.roots)
        retries = (self._retries[key] for key in self._pauses if key in self._retries)
        return is_polled and not self.backlog and not any(retry.failure.is_temporary for retry in retries)

    @property
    def failures(self) -> list[Unreadable]:
        """At most one for each path."""
        of_sessions = {retry.failure.path: retry.failure for retry in self._retries.values()}
        return list((of_sessions | self._stores.failures()).values())

    def jobs(self) -> list[Job]:
        return [self._follow, *[self._read_backlog] * self._engine.workers.count]

    def stop(self) -> None:
        for watch in self._watches.values():
            watch.stop()

    def add_folder(self, folder: Path, *, is_local: bool) -> None:
        self._stores.add_root(folder, is_local=is_local)

    def findings(self) -> Iterator[Finding]:
        title, followed = self._spec.title, list(self._stores.findings())
        yield from followed
        for watch in self._watches.values():
            yield from watch.findings()
        mend = "What the board shows of it stays. It is tried again when it changes, and every two minutes."
        problems = [
            Finding("problem", f"{why.path!r} could not be read in full: {why.reason}.", mend) for why in self.failures
        ]
        yield from first_few(problems, f"unreadable files of {title}")
        if not (followed or problems):
            yield from (Finding("note", f"{title} has no sessions in {root} yet.") for root in self._stores.roots)
        if progress := self.backlog.progress:
            counts = f"{progress.files_done:,} of {progress.files_total:,}"
            yield Finding("note", f"Importing: {counts} {title} sessions are done.")

    async def catch_up(self) -> None:
        """Reads all that has changed, without the watches and background jobs of a running daemon."""
        await self._poll(compare_all=True)
        while self.backlog:
            await self._read_batch()

    async def _follow(self) -> None:
        if not self._has_polled:
            for root in self._stores.roots:
                logger.info("Following %s in %s%s", self._spec.title, root, "" if root.is_dir() else " (not there yet)")
        # If this job has failed before, that stopped the watches and may have dropped changes that were already found.
        self._watches = {}
        await self._poll(compare_all=True)
        async with asyncio.TaskGroup() as tasks:
            while True:
                for path in self._stores.folders.keys() - self._watches.keys():
                    folder = self._stores.folders[path]
                    tasks.create_task(self._watch(folder, self._new_watch(folder.store)))
                is_installed = any(map(os.path.isdir, self._stores.roots))
                await sleep_until_tick(_POLL_SECONDS if is_installed else _POLL_MISSING_FOLDER_SECONDS)
                await self._poll()

    def _new_watch(self, store: FolderStore) -> Watch:
        folder, is_added = Path(store.path), self._stores.is_added(store.path)
        self._watches[store.path] = Watch(
            folder, recursive=store.recursive, step_ms=200, busy_step_ms=25, may_be_mount=is_added
        )
        return self._watches[store.path]

    async def _watch(self, folder: FolderChangeDetector, watch: Watch) -> None:
        async for hints in watch:
            await self._schedule(await folder.changed_sessions(None if hints.sweep or watch.polling_because else hints))

    async def _poll(self, compare_all: bool = False) -> None:
        """Checks the databases, any new folder, and the sessions that are due for a retry.

        With `compare_all`, every folder is listed again, and every session is compared with its stored offset.
        """
        changed: set[str] = set()
        new_folders, roots = self._stores.find(), len(self._stores.roots)
        for folder in list(self._stores.folders.values()) if compare_all else new_folders:
            changed |= await folder.changed_sessions()
        for path, database in self._stores.databases.items():
            if database.is_due():
                changed |= await asyncio.to_thread(database.changed_sessions)
                if not database.failure:
                    changed |= {key for key, retry in self._retries.items() if retry.failure.path == path}
        if compare_all:
            changed |= self._stores.session_ids() - self._retries.keys()
        now, failing = time.monotonic(), self._stores.failures()
        due = [key for key, (why, due_at) in self._retries.items() if due_at <= now and why.path not in failing]
        await self._schedule(changed.union(key for key in due if key not in self.backlog))
        self._log_new_failures()
        self._has_polled, self._polled_roots = True, roots

    def _log_new_failures(self) -> None:
        reasons = {failure.path: failure.reason for failure in self.failures}
        for path, reason in reasons.items() - self._logged_reasons.items():
            logger.warning("%r could not be read in full: %s", path, reason)
        self._logged_reasons = reasons

    def _stored_offset(self, session_id: str) -> ReadOffset:
        try:
            return msgspec.convert(self._offsets.get(session_id) or (), ReadOffset)
        except msgspec.ValidationError:
            return ReadOffset()

    async def _schedule(self, session_ids: Collection[str]) -> None:
        """Reads or queues each of these sessions that differs from its stored offset."""
        oldest = time.time() - self._max_age_days * 86400 if self._max_age_days else 0
        changed, outdated = [], []
        for count, session_id in enumerate(session_ids, 1):
            location, stored = self._stores.locate(session_id), self._stored_offset(session_id)
            has_changed = location.active_at >= oldest and location.offset.fingerprints != stored.fingerprints
            if has_changed or session_id in self._retries or session_id in self.backlog.reading:
                changed.append((location.active_at, session_id))
            elif any(stored.fingerprints) and stored.parser_version != self._spec.parser_version:
                outdated.append((location.active_at, session_id))
            if count % 200 == 0:
                await asyncio.sleep(0)
        if outdated:
            self.backlog.put_last(session_id for _, session_id in sorted(outdated))
            self._announce((key for _, key in outdated), "Reading {} again, because this release reads them better.")
        if is_bulk := len(changed) > _INLINE_SESSIONS:
            hint = "" if self._max_age_days else " --max-age DAYS takes only the recent ones."
            new = (key for _, key in changed if key not in self._retries)
            self._announce(new, "Copying {} into {folder}, newest first." + hint)
        for _, session_id in sorted(changed):
            if is_bulk or session_id in self.backlog.reading:
                self.backlog.put_first(session_id)
            else:
                self.backlog.start(session_id)
                await self._read([session_id], self._read_in_thread)

    def _announce(self, session_ids: Iterable[str], template: str) -> None:
        sizes = dict.fromkeys(session_ids, 0)
        sessions = f"{counted(len(sizes), 'session')} of {self._spec.title}"
        self.backlog.announce(sizes, template.format(sessions, folder=self._engine.home.sessions))

    async def _read_backlog(self) -> None:
        while True:
            await self._read_batch()

    async def _read_batch(self) -> None:
        await self._read(await self.backlog.take(_SESSIONS_PER_BATCH), self._read_in_worker)

    async def _read_in_worker(self, tasks: list[ReadTask]) -> list[Differences]:
        return await self._engine.workers.run(read_in_worker, tasks, self._engine.ingest.build_settings())

    async def _read_in_thread(self, tasks: list[ReadTask]) -> list[Differences]:
        masker = self._engine.registry.masker
        return [await asyncio.to_thread(read_differences, task, masker, _INLINE_BYTES) for task in tasks]

    async def _read(self, ids: list[str], read: Callable[[list[ReadTask]], Awaitable[list[Differences]]]) -> None:
        """Reads and stores sessions that were taken from the backlog."""
        tasks: list[ReadTask] = []
        try:
            locations = {session_id: self._stores.locate(session_id) for session_id in ids}
            tasks = [task for item in locations.items() if (task := await self._prepare(*item))]
            for task, differences in zip(tasks, await read(tasks) if tasks else [], strict=True):
                await self._store(task, differences, locations[task.request.id].offset)
        except TooBig:
            self.backlog.put_first(ids[0])
        except Exception as error:
            for task in tasks:
                self._fail(task.request.id, task.path, error)
        finally:
            for session_id in ids:
                self.backlog.done(session_id)

    async def _prepare(self, session_id: str, location: Location) -> ReadTask | None:
        stored = self._stored_offset(session_id)
        unreadable = {path: database.failure for path, database in self._stores.databases.items() if database.failure}
        if not location.path:  # the agent has deleted the session, and its log stays as it is
            self._retries.pop(session_id, None)
            if any(stored.fingerprints):
                self._offsets.set(session_id, None)
            return None
        try:
            _check_session_id(session_id, location.path)
            contents = await self._logs.contents(session_id)
        except Exception as error:
            self._fail(session_id, location.path, error)
            return None
        if stored.database_fingerprint:
            # If a missing database counted as empty, its part of the session would leave the timeline.
            missing = [path for path, database in self._stores.databases.items() if not database.exists]
            unreadable = {path: Unreadable(path, "it is not there") for path in missing} | unreadable
        has_database_changed = stored.database_fingerprint != location.offset.database_fingerprint
        request = SessionRequest(
            session_id, location.databases, location.files, contents.events, unreadable, has_database_changed
        )
        read = self._snapshots.read_session
        if self._stores.is_remote(location.path):
            read = functools.partial(_read_remote, read)
        return ReadTask(read, request, contents.checksums, self._id_prefix, location.path)

    async def _store(self, task: ReadTask, differences: Differences, offset: ReadOffset) -> None:
        session_id = task.request.id
        try:
            await self._logs.store(session_id, differences)
        except Exception as error:
            self._fail(session_id, task.path, error)
            return
        if differences.failure:
            self._fail(session_id, task.path, differences.failure)
        else:
            self._retries.pop(session_id, None)
            self._pauses.pop(session_id, None)
            self._offsets.set(session_id, list(offset))

    def _fail(self, session_id: str, path: str, error: Exception) -> None:
        """Schedules a retry. The session's offset stays as it was, so a restart also reads the session again."""
        pause = None
        if isinstance(error, NotStored):
            failure = Unreadable(path, f"its events cannot be stored just now ({error.reason})", is_temporary=True)
        elif isinstance(error, WorkerDied):
            pause = next(self._pauses.setdefault(session_id, iter(PAUSES_AFTER_DEATHS)), None)
            failure = Unreadable(path, f"copying session {session_id!r} failed ({error})", is_temporary=bool(pause))
        elif isinstance(error, OSError):
            reason = error.strerror or error
            failure = Unreadable(path, f"copying session {session_id!r} failed ({reason})", is_temporary=True)
        else:
            failure = as_unreadable(error, path, f"copying session {session_id!r}")
        pause = pause or (_RETRY_TEMPORARY_SECONDS if failure.is_temporary else _RETRY_SECONDS)
        self._retries[session_id] = _Retry(failure, time.monotonic() + pause)


def _read_remote(
    read: Callable[[SessionRequest, StoreReader], Snapshot | None], request: SessionRequest, reader: StoreReader
) -> Snapshot | None:
    snapshot = machine.as_remote(read, request, reader)
    return snapshot and snapshot._replace(events=list(map(machine.without_process, snapshot.events)))


def _check_session_id(session_id: str, path: str) -> None:
    try:
        if fields.session_id(session_id) == without_surrogates(session_id):
            return
    except ValueError:
        pass
    raise Unreadable(path, f"{session_id[:130]!r} cannot be a session's id on the board")
