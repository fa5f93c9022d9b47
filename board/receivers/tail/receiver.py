"""Follows the agents' transcripts: a backlog newest first in a worker, and fresh lines at once."""

import asyncio
import contextlib
import functools
import logging
import os
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from board.agents.spec import AgentSpec
from board.engine.ingest import Ingest, NotStored
from board.model.jsontext import without_surrogates
from board.model.prices import load_price_list
from board.model.text import byte_size, counted
from board.receivers.tail.packing import is_packed
from board.receivers.tail.parser_states import ParserStates
from board.receivers.tail.reader import ReadOffset, read_part
from board.store.state_table import StateTable
from board.system.config import Config
from board.system.files import FileStamp, stamp_of
from board.system.home import Home
from board.system.watch import Watch
from board.system.workers import WorkerDied, Workers

logger = logging.getLogger(__name__)

CURSORS_TABLE = "transcripts"

_INLINE_BYTES = 256 * 1024
_EVENTS_AT_ONCE = 36
_RECENT_SECONDS = 600
_MOST_RECENT = 100
_ANNOUNCED_FROM_FILES = 3
_REPORT_EVERY_SECONDS = 3


@dataclass
class Progress:
    files_done: int = 0
    files_total: int = 0
    bytes_done: int = 0
    bytes_total: int = 0


class Follower:
    def __init__(
        self,
        sources: Sequence[AgentSpec],
        home: Home,
        config: Config,
        ingest: Ingest,
        workers: Workers,
        max_age_days: float | None,
    ) -> None:
        self.watches = {
            Watch(folder, recursive=True, step_ms=50, busy_step_ms=8): source
            for source in sources
            for folder in source.files.folders()
        }
        self._side_files = {str(path): source for source in sources for path in source.files.side_files()}
        self.progress: Progress | None = None
        self.failures: dict[str, str] = {}
        """Why a file could not be read. It is tried again when it changes, and at each sweep."""
        self._home = home
        self._masking = config.masking
        self._ingest = ingest
        self._max_age_days = max_age_days
        self._cursors = StateTable(home.state, CURSORS_TABLE)
        self._unsaved: dict[str, ReadOffset] = {}
        self._bookmarks = ParserStates(home, config.masking.masker())
        self._workers = [workers] * workers.count
        self._seen: dict[str, FileStamp] = {}
        self._recent: dict[str, AgentSpec] = {}
        self._backlog: dict[str, AgentSpec] = {}
        """Read from its end."""
        self._reading: set[str] = set()
        self._unswept = set(self.watches)
        self._has_backlog = asyncio.Event()
        self._storing = asyncio.Lock()
        self._reported_at = 0.0

    @property
    def caught_up(self) -> bool:
        return not (self._unswept or self._backlog or self._reading)

    def jobs(self) -> Iterator[Callable[[], Awaitable[None]]]:
        for watch, source in self.watches.items():
            yield functools.partial(self._follow, watch, source)
        if self.watches:
            yield self._poll_side_files
            # Two to a worker, so that it parses one file while the daemon stores another.
            yield from (functools.partial(self._work_off_backlog, worker) for worker in self._workers * 2)

    def stop(self) -> None:
        for watch in self.watches:
            watch.stop()

    def moved_cursors(self) -> dict[str, ReadOffset]:
        """Save them once their events are synced, or a power cut would leave a gap."""
        return dict(self._unsaved)

    def save_cursors(self, cursors: dict[str, ReadOffset]) -> None:
        with contextlib.suppress(OSError):
            self._cursors.update(
                {_key(path): msgspec.to_builtins(cursor) for path, cursor in cursors.items()}, sync=False
            )
            self._unsaved = {path: cursor for path, cursor in self._unsaved.items() if cursors.get(path) is not cursor}

    def cursor(self, path: str) -> ReadOffset:
        with contextlib.suppress(KeyError, ValueError):
            return self._unsaved.get(path) or msgspec.convert(self._cursors[_key(path)], ReadOffset)
        return ReadOffset()

    def files_of(self, watch: Watch) -> list[str]:
        return [path for path in self._seen if path.startswith(f"{watch.folder}{os.sep}")]

    async def _follow(self, watch: Watch, source: AgentSpec) -> None:
        if watch in self._unswept:
            state = "" if watch.folder.is_dir() else " (not there yet)"
            logger.info("Following %s in %s%s", source.title, watch.folder, state)
            await self._sweep(watch, source)
            self._unswept.discard(watch)
            if self.progress:
                await asyncio.to_thread(load_price_list)
        async for hints in watch:
            for path in sorted(hints):
                # A new folder may have been filled before the watch reached it.
                for transcript in [path] if source.files.is_transcript(path) else _transcripts_in(path, source):
                    await self._notice(transcript, source)
            if hints.sweep:
                await self._sweep(watch, source)
            elif not hints:
                for path in [path for path, owner in self._recent.items() if owner is source]:
                    await self._notice(path, source)

    async def _poll_side_files(self) -> None:
        for path, source in self._side_files.items():
            await self._notice(path, source)

    async def _sweep(self, watch: Watch, source: AgentSpec) -> None:
        oldest = (time.time() - self._max_age_days * 86400) * 1e9 if self._max_age_days else 0
        behind = []
        present = set()
        for count, path in enumerate(_transcripts_in(str(watch.folder), source), 1):
            present.add(path)
            stamp = stamp_of(path)
            if stamp and stamp.mtime_ns >= oldest and (self._has_changed(path, stamp) or path in self.failures):
                behind.append((stamp.mtime_ns, path, stamp.size))
            if count % 200 == 0:
                await asyncio.sleep(0)
        behind = sorted(entry for entry in behind if entry[1] not in self._backlog and entry[1] not in self._reading)
        if len(behind) >= _ANNOUNCED_FROM_FILES or (behind and watch in self._unswept):
            self._announce(source, [(path, size) for _, path, size in behind])
        self._backlog = {path: source for _, path, _ in behind} | self._backlog
        self._has_backlog.set()
        self._forget_deleted(
            [path for path in self.files_of(watch) if path not in present and not os.path.exists(path)]
        )

    def _has_changed(self, path: str, stamp: FileStamp) -> bool:
        if path not in self._seen:
            self._seen[path] = self.cursor(path).position.stamp
        return self._seen[path] != stamp

    def _forget_deleted(self, paths: list[str]) -> None:
        for path in paths:
            del self._seen[path]
            self.failures.pop(path, None)
            self._unsaved.pop(path, None)
        with contextlib.suppress(OSError):
            self._cursors.update({_key(path): None for path in paths}, sync=False)

    async def _notice(self, path: str, source: AgentSpec) -> None:
        stamp = stamp_of(path)
        self._recent.pop(path, None)
        if stamp is None:
            return
        if stamp.mtime_ns > (time.time() - _RECENT_SECONDS) * 1e9:
            self._recent[path] = source
            if len(self._recent) > _MOST_RECENT:
                del self._recent[next(iter(self._recent))]
        if path in self._reading or not self._has_changed(path, stamp):
            return
        is_small = not is_packed(path) and 0 <= stamp.size - self._bookmarks.offset(path) <= _INLINE_BYTES
        if is_small and path not in self._backlog:
            await self._read(path, source, None)
        else:
            self._put_first(path, source)

    def _put_first(self, path: str, source: AgentSpec) -> None:
        self._backlog.pop(path, None)
        self._backlog[path] = source
        self._has_backlog.set()

    async def _work_off_backlog(self, worker: Workers) -> None:
        while True:
            await self._has_backlog.wait()
            while self._backlog:
                path, source = self._backlog.popitem()
                await self._read(path, source, worker)
                self._report()
            self._has_backlog.clear()

    async def _read(self, path: str, source: AgentSpec, worker: Workers | None) -> None:
        """With no worker, only one part is read, and the rest is left to the backlog."""
        self._reading.add(path)
        self._seen[path] = stamp_of(path) or FileStamp()
        try:
            while not (is_last := await self._read_part(path, source, worker)) and worker:
                pass
            self.failures.pop(path, None)
            if not is_last or (stamp_of(path) or FileStamp()) != self._seen[path]:
                self._put_first(path, source)
        except FileNotFoundError:
            pass
        except (OSError, WorkerDied) as error:
            self._fail(path, getattr(error, "strerror", None) or str(error))
        except NotStored as error:
            self._fail(path, f"its events {error}")
            self._backlog = {path: source} | self._backlog
            self._has_backlog.set()
            await asyncio.sleep(1)
        finally:
            self._reading.discard(path)

    async def _read_part(self, path: str, source: AgentSpec, worker: Workers | None) -> bool:
        cursor = self.cursor(path)
        arguments = (path, source.files.parser, cursor, self._bookmarks.take(path, source.files.parser), self._masking)
        part = await worker.run(read_part, *arguments) if worker else read_part(*arguments)
        for start in range(0, len(part.events), _EVENTS_AT_ONCE):
            # One slice to a turn of the loop, however many files are under way, since a request takes several turns.
            async with self._storing:
                self._ingest.merge(part.events[start : start + _EVENTS_AT_ONCE])
                await asyncio.sleep(0)
        self._unsaved[path] = part.cursor
        self._seen[path] = part.bookmark.position.stamp
        # The translator of a session that was forgotten and resumed still knows some of its past.
        may_save = part.is_last and bool(part.events) and not self._ingest.concerns_forgotten(part.events)
        self._bookmarks.put(path, part.bookmark, may_save=may_save)
        if self.progress and worker:
            read = max(0, part.cursor.position.offset - cursor.position.offset)
            self.progress.bytes_done = min(self.progress.bytes_total, self.progress.bytes_done + read)
        return part.is_last

    def _fail(self, path: str, reason: str) -> None:
        if self.failures.get(path) != reason:
            logger.warning("%r could not be read: %s", path, reason)
        self.failures[path] = reason

    def _announce(self, source: AgentSpec, files: list[tuple[str, int]]) -> None:
        size = sum(max(0, size - self.cursor(path).position.offset) for path, size in files)
        self.progress = self.progress or Progress()
        self.progress.files_total += len(files)
        self.progress.bytes_total += size
        self._reported_at = time.monotonic()
        limit = "" if self._max_age_days else " --max-age DAYS takes only the recent ones."
        what = f"{counted(len(files), 'transcript')} of {source.title} ({byte_size(size)})"
        logger.info("Copying %s into %s, newest first.%s", what, self._home.sessions, limit)

    def _report(self) -> None:
        if (progress := self.progress) is None:
            return
        progress.files_done = max(0, progress.files_total - len(self._backlog) - len(self._reading))
        if not self._backlog and not self._reading:
            logger.info("The copy is done.")
            self.progress = None
        elif time.monotonic() - self._reported_at >= _REPORT_EVERY_SECONDS:
            self._reported_at = time.monotonic()
            sizes = byte_size(progress.bytes_done), byte_size(progress.bytes_total)
            logger.info(
                "  %s of %s transcripts, %s of %s", f"{progress.files_done:,}", f"{progress.files_total:,}", *sizes
            )


def _transcripts_in(folder: str, source: AgentSpec) -> Iterator[str]:
    visited = set()
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        if (stamp := stamp_of(parent)) in visited:
            subfolders.clear()  # a link has led back to it
            continue
        visited.add(stamp)
        yield from filter(source.files.is_transcript, (os.path.join(parent, name) for name in names))


def _key(path: str) -> str:
    return without_surrogates(path)
