"""Follows one agent's transcripts. A few new lines are read at once, and a backlog newest first by workers."""

import asyncio
import contextlib
import functools
import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ParamSpec, TypeVar

import msgspec

from board.agents.catalog import AGENTS
from board.agents.shared import machine
from board.agents.shared.transcripts import Transcripts
from board.agents.spec import AgentSpec
from board.engine.change import MERGED, REREAD, WriteMode
from board.engine.engine import Engine
from board.engine.ingest import NotStored
from board.model.event import Event
from board.model.finding import MOST_LISTED, Finding, first_few
from board.model.jsontext import without_surrogates
from board.model.text import byte_size, counted
from board.receivers.backlog import PAUSES_AFTER_DEATHS, Backlog, Job, last_to_read_first
from board.receivers.tail.packing import is_packed
from board.receivers.tail.parser_states import ParserStates
from board.receivers.tail.polling import RecentFiles
from board.receivers.tail.reader import Part, ReadOffset, read_from_start, read_part
from board.receivers.tail.recognising import format_of
from board.system.files import FileStamp, stamp_of
from board.system.time_slice import TimeSlice, in_slices
from board.system.watch import Watch
from board.system.workers import WorkerDied

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_INLINE_BYTES = 256 * 1024
_EVENTS_AT_ONCE = 36
_ANNOUNCED_FROM_FILES = 3


class TailReceiver:
    """The `FileReceiver` for an agent that appends to JSON Lines files."""

    def __init__(self, spec: AgentSpec, engine: Engine, max_age_days: float | None) -> None:
        assert isinstance(spec.files, Transcripts)
        self.backlog = Backlog(spec.title)
        self.failures: dict[str, str] = {}
        """Why a file could not be read. It is tried again when it changes, and at each sweep."""
        self._spec = spec
        self._files = spec.files
        self._engine = engine
        self._max_age_days = max_age_days
        self._watches = [Watch(folder, recursive=True, step_ms=50, busy_step_ms=8) for folder in spec.files.folders()]
        self._unswept = set(self._watches)
        self._added: dict[Watch, asyncio.Task[None] | None] = {}
        """The watches that `add_folder` made, each with the task that follows it."""
        self._remote_prefixes: tuple[str, ...] = ()
        self._side_files = [str(path) for path in spec.files.side_files()]
        self._offsets = engine.syncer.offset_table("transcripts")
        self._parser_states = ParserStates(engine, spec.files.parser, spec.parser_version)
        self._tried: dict[str, FileStamp] = {}
        """Each file as it was at the last attempt to read it."""
        self._pauses: dict[str, Iterator[float]] = {}
        """For each file that has killed its workers, the pauses that are left."""
        self._recent = RecentFiles()
        self._storing = asyncio.Lock()
        self._adopting = asyncio.Lock()

    @property
    def caught_up(self) -> bool:
        return not (self._unswept or self.backlog)

    def jobs(self) -> Iterator[Job]:
        yield from (functools.partial(self._follow, watch) for watch in self._watches)
        if self._engine.config.follow.folders:
            yield self._follow_added
        yield self._poll
        yield self._parser_states.save
        # One more than there are workers, so that none is idle while the daemon stores a file.
        yield from [self._read_backlog] * (self._engine.workers.count + 1)

    def stop(self) -> None:
        for watch in self._watches:
            watch.stop()
        for task in filter(None, self._added.values()):
            task.cancel()

    def add_folder(self, folder: Path, *, is_local: bool) -> None:
        own, watch = (
            self._watches[0].folder,
            Watch(folder, recursive=True, step_ms=200, busy_step_ms=8, may_be_mount=True),
        )
        self._watches.append(watch)
        self._unswept.add(watch)
        self._added[watch] = None
        if not is_local:
            self._remote_prefixes += (os.path.join(folder, ""),)
        if folder.name == own.name:
            beside = [path for path in self._files.side_files() if path.parent == own.parent]
            self._side_files += [str(folder.with_name(path.name)) for path in beside]

    def findings(self) -> Iterator[Finding]:
        title = self._spec.title
        for watch in self._watches:
            if not os.path.isdir(watch.folder):
                if watch is self._watches[0]:  # few people have an agent's other folders
                    yield Finding("note", f"{title} has no transcripts in {watch.folder} yet.")
                continue
            paths = self._files_under(watch)
            yield Finding("ok", f"Following {title} in {watch.folder}: {len(paths):,} transcripts.")
            yield from watch.findings()
            counts: Counter[str] = Counter()
            examples: dict[str, str] = {}
            for path in paths:
                counts.update(skipped := self._offset(path).skipped)
                examples |= dict.fromkeys(skipped, path)
            for reason, count in counts.most_common(MOST_LISTED):
                advice = "A newer board may read them." if reason.startswith("unknown") else None
                yield Finding(
                    "note", f"{title} lines skipped: {count:,}, {reason}, as in {examples[reason]!r}.", advice
                )
        mend = "It is tried again when it changes, and every five minutes."
        failures = [
            Finding("problem", f"{path!r} could not be read: {why}.", mend) for path, why in self.failures.items()
        ]
        yield from first_few(failures, "unreadable transcripts")
        if progress := self.backlog.progress:
            yield Finding(
                "note", f"Importing: {progress.files_done:,} of {progress.files_total:,} transcripts are done."
            )

    async def catch_up(self) -> None:
        """Reads all that has changed, without the watches and background jobs of a running daemon."""
        for watch in self._watches:
            await self._sweep(watch)
        self._unswept.clear()
        await self._poll()
        while self.backlog:
            [path] = await self.backlog.take()
            await self._read(path, in_worker=True)

    def _offset(self, path: str) -> ReadOffset:
        with contextlib.suppress(ValueError):
            return msgspec.convert(self._offsets.get(without_surrogates(path)), ReadOffset)
        return ReadOffset()

    def _is_outdated(self, offset: ReadOffset) -> bool:
        return offset.position.offset > 0 and offset.parser_version < self._spec.parser_version

    def _files_under(self, watch: Watch) -> list[str]:
        prefix = f"{watch.folder}{os.sep}"
        return [path for path in self._tried if path.startswith(prefix)]

    def _transcripts_in(self, folder: str) -> Iterator[str]:
        visited = set()
        for parent, subfolders, names in os.walk(folder, followlinks=True):
            if (stamp := stamp_of(parent)) in visited:
                subfolders.clear()  # a link has led back to this folder
                continue
            visited.add(stamp)
            yield from filter(self._files.is_transcript, (os.path.join(parent, name) for name in names))

    async def _follow(self, watch: Watch) -> None:
        if watch in self._unswept:
            note = "" if watch.folder.is_dir() else " (not there yet)"
            if not note or watch is self._watches[0]:
                logger.info("Following %s in %s%s", self._spec.title, watch.folder, note)
            await self._sweep(watch)
            self._unswept.discard(watch)
        async for hints in watch:
            time_slice = TimeSlice()
            for path in sorted(hints):
                # A new folder may have been filled before the watch reached it.
                for transcript in [path] if self._files.is_transcript(path) else self._transcripts_in(path):
                    await self._check(transcript)
                    await time_slice.pause_if_used_up()
            if hints.sweep:
                await self._sweep(watch)

    async def _follow_added(self) -> None:
        """Starts following each added folder, and again after a failure, which it passes on to the daemon."""
        for watch, task in self._added.items():
            if task is None or task.done():
                self._added[watch] = asyncio.create_task(self._follow(watch))
                if task:
                    task.result()

    async def _poll(self) -> None:
        """Looks at the files whose changes no watch may report."""
        for path in self._side_files + self._recent.due():
            if path not in self.backlog and (stamp := stamp_of(path)) and self._has_changed(path, stamp):
                await self._check(path)

    async def _sweep(self, watch: Watch) -> None:
        """Looks at every file, because the watch can miss a change."""
        oldest = (time.time() - self._max_age_days * 86400) * 1e9 if self._max_age_days else 0
        stamps: dict[str, FileStamp] = {}
        offsets: dict[str, ReadOffset] = {}
        present = set()
        modified: dict[str, int] = {}
        async for path in in_slices(self._transcripts_in(str(watch.folder))):
            present.add(path)
            stamp = stamp_of(path)
            is_wanted = stamp and (stamp.mtime_ns >= oldest or self._is_outdated(self._offset(path)))
            if stamp and is_wanted:
                modified[path] = stamp.mtime_ns
                if self._has_changed(path, stamp) or path in self.failures:
                    stamps[path], offsets[path] = stamp, self._offset(path)
        self._recent.note(modified)
        behind = {path: stamp for path, stamp in stamps.items() if path not in self.backlog}
        if len(behind) >= _ANNOUNCED_FROM_FILES or watch in self._unswept:
            self._announce({path: stamp.size for path, stamp in behind.items()}, offsets)
        self.backlog.put_last(last_to_read_first(behind, self._engine.workers.count))
        for path in self._files_under(watch):
            if path not in present and not os.path.exists(path):
                del self._tried[path]
                self._recent.forget(path)
                self.failures.pop(path, None)
                self._offsets.set(without_surrogates(path), None)

    def _announce(self, sizes: dict[str, int], offsets: dict[str, ReadOffset]) -> None:
        again = {path: size for path, size in sizes.items() if self._is_outdated(offsets[path])}
        new = {path: max(0, sizes[path] - offsets[path].position.offset) for path in sizes.keys() - again.keys()}

        def amount(files: dict[str, int]) -> str:
            return f"{counted(len(files), 'transcript')} of {self._spec.title} ({byte_size(sum(files.values()))})"

        limit = "" if self._max_age_days else " --max-age DAYS takes only the recent ones."
        self.backlog.announce(new, f"Copying {amount(new)} into {self._engine.home.sessions}, newest first.{limit}")
        self.backlog.announce(again, f"Reading {amount(again)} again, because this release reads them better.")

    def _has_changed(self, path: str, stamp: FileStamp) -> bool:
        if path not in self._tried:
            offset = self._offset(path)
            self._tried[path] = FileStamp() if self._is_outdated(offset) else offset.position.stamp
        return self._tried[path] != stamp

    async def _check(self, path: str) -> None:
        """Reads a small change to one file at once, and puts a large one at the front of the backlog."""
        stamp = stamp_of(path)
        if stamp is None:
            self._recent.forget(path)
            return
        self._recent.note({path: stamp.mtime_ns})
        if path in self.backlog.reading or not self._has_changed(path, stamp):
            return
        is_small = not is_packed(path) and 0 <= stamp.size - self._parser_states.offset(path) <= _INLINE_BYTES
        if is_small and path not in self.backlog and not self._is_outdated(self._offset(path)):
            self.backlog.start(path)
            await self._read(path, in_worker=False)
        else:
            self.backlog.put_first(path)

    async def _read_backlog(self) -> None:
        while True:
            [path] = await self.backlog.take()
            await self._read(path, in_worker=True)

    async def _read(self, path: str, *, in_worker: bool) -> None:
        """Whatever goes wrong stays with this file. Its offset has not moved, so the next try misses nothing."""
        self._tried[path] = stamp_of(path) or FileStamp()
        try:
            is_last = await self._is_anothers(path)
            while not is_last and not (is_last := await self._read_next(path, in_worker)) and in_worker:
                pass
            self.failures.pop(path, None)
            self._pauses.pop(path, None)
            if not is_last or (stamp_of(path) or FileStamp()) != self._tried[path]:
                self.backlog.put_first(path)
        except OSError as error:
            if not isinstance(error, FileNotFoundError) or os.path.exists(path):
                self._fail(path, error.strerror or str(error))
        except WorkerDied as error:
            self._fail(path, str(error))
            if pause := next(self._pauses.setdefault(path, iter(PAUSES_AFTER_DEATHS)), None):
                await self.backlog.try_again(path, pause)
        except NotStored as error:
            self._fail(path, f"its events cannot be stored just now ({error.reason})")
            await self.backlog.try_again(path, 1)
        except Exception as error:
            self._fail(path, f"the board has a fault ({type(error).__name__}); its terminal shows where", error)
        finally:
            self.backlog.done(path)

    async def _is_anothers(self, path: str) -> bool:
        """A folder that the user named may hold any files, so one is read only once it shows whose it is."""
        is_added = any(path.startswith(f"{watch.folder}{os.sep}") for watch in self._added)
        if not is_added or self._offset(path).position.offset:
            return False
        return await asyncio.to_thread(format_of, path, AGENTS) is not self._files

    def _for_machine_of(self, path: str, read: Callable[P, T]) -> Callable[P, T]:
        return functools.partial(machine.as_remote, read) if path.startswith(self._remote_prefixes) else read

    async def _read_next(self, path: str, in_worker: bool) -> bool:
        """Reads and stores one part. True if that was the last."""
        offset, workers = self._offset(path), self._engine.workers
        if in_worker and (offset.position.offset == 0 or self._is_outdated(offset)):
            part, session_ids = await self._read_from_start(path, REREAD if self._is_outdated(offset) else MERGED)
        else:
            arguments = (path, self._files.parser, offset, self._parser_states.take(path), self._engine.config.masking)
            read = self._for_machine_of(path, read_part)
            part = await workers.run(read, *arguments) if in_worker else read(*arguments)
            session_ids = await self._store(part.events, MERGED)
        part.offset.parser_version = self._spec.parser_version
        self._offsets.set(without_surrogates(path), msgspec.to_builtins(part.offset))
        self._tried[path] = (part.state or part.offset).position.stamp
        if part.state:
            self._parser_states.put(path, part.state, session_ids if part.is_last else ())
        return part.is_last

    async def _read_from_start(self, path: str, mode: WriteMode) -> tuple[Part, set[str]]:
        """If a hook, a forgetting or a parent's transcript came between, the worker builds the sessions once more.

        If that happens again, the daemon stores the events itself.
        """
        engine, adopted = self._engine, set[str]()
        for may_build in (True, True, False):
            settings = engine.ingest.build_settings()
            part, built = await engine.workers.run(
                self._for_machine_of(path, read_from_start),
                path,
                self._files.parser,
                settings,
                mode is REREAD,
                may_build,
                self._parser_states.is_worth_keeping(path),
            )
            taken = set()
            for session in built:
                await engine.loader.load([session.session_id])
                async with self._adopting:  # or one pass of the event loop could hold a session from every worker
                    if await engine.ingest.adopt(session):
                        taken.add(session.session_id)
            adopted |= taken
            if len(taken) == len(built):
                break
        return part, adopted | await self._store(part.events, mode)

    async def _store(self, events: list[Event], mode: WriteMode) -> set[str]:
        """Returns the ids of the events' sessions."""
        engine, session_ids = self._engine, {event["session"] for event in events}
        await engine.loader.load(map(engine.registry.marks.joins.row_of, session_ids))
        for start in range(0, len(events), _EVENTS_AT_ONCE):
            # All files together store one slice in each pass of the event loop, since a request needs several passes.
            async with self._storing:
                engine.ingest.merge(events[start : start + _EVENTS_AT_ONCE], mode)
                await asyncio.sleep(0)
        return session_ids

    def _fail(self, path: str, reason: str, fault: Exception | None = None) -> None:
        if self.failures.get(path) != reason:
            logger.warning("%r could not be read: %s", path, reason, exc_info=fault)
        self.failures[path] = reason
