"""What the two file receivers share: their interface to the daemon, and a queue that reports its progress."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Protocol

from board.model.finding import Finding
from board.model.text import byte_size
from board.system.files import FileStamp

logger = logging.getLogger(__name__)

Job = Callable[[], Awaitable[None]]

PAUSES_AFTER_DEATHS = (1.0, 5.0, 15.0)
"""The seconds before each new round of tries of a read that killed every worker. After those it is tried rarely."""

_REPORT_EVERY_SECONDS = 3


@dataclass
class Progress:
    """How far a large read has come. For a database, a "file" is one session, and the bytes stay 0."""

    files_done: int = 0
    files_total: int = 0
    bytes_done: int = 0
    bytes_total: int = 0


class Backlog:
    """The files or sessions of one agent that wait to be read by a worker. Each is named by a key."""

    def __init__(self, title: str) -> None:
        self.progress: Progress | None = None
        self.reading: set[str] = set()
        """The keys that were taken and are not done yet."""
        self._title = title
        self._waiting: dict[str, None] = {}
        """The next key to read is the last."""
        self._announced: dict[str, int] = {}
        self._failed: set[str] = set()
        self._has_work = asyncio.Event()
        self._reported_at = 0.0

    def __contains__(self, key: str) -> bool:
        return key in self._waiting or key in self.reading

    def __bool__(self) -> bool:
        return bool(self._waiting or self.reading)

    def put_first(self, key: str) -> None:
        self._waiting.pop(key, None)
        self._waiting[key] = None
        self._has_work.set()

    def put_last(self, oldest_first: Iterable[str]) -> None:
        self._waiting = dict.fromkeys(key for key in oldest_first if key not in self._waiting) | self._waiting
        self._has_work.set()

    def announce(self, sizes: dict[str, int], message: str) -> None:
        """Logs the message, and counts these keys and their bytes in `progress` until they are done."""
        new = {key: size for key, size in sizes.items() if key not in self._announced}
        if new:
            self._announced |= new
            self.progress = self.progress or Progress()
            self.progress.files_total += len(new)
            self.progress.bytes_total += sum(new.values())
            self._reported_at = time.monotonic()
            logger.info("%s", message)

    async def take(self, most: int = 1) -> list[str]:
        """Waits for at least one key that no other task is reading. Call `done` for each."""
        while True:
            free = (key for key in reversed(self._waiting) if key not in self.reading)
            if keys := [key for _, key in zip(range(most), free, strict=False)]:
                for key in keys:
                    self.start(key)
                return keys
            self._has_work.clear()
            await self._has_work.wait()

    def start(self, key: str) -> None:
        """Marks the key as being read, whether or not it was waiting."""
        self._waiting.pop(key, None)
        self.reading.add(key)

    async def try_again(self, key: str, seconds: float) -> None:
        """For a key that is being read. It goes to the back, and the `done` that follows is no progress."""
        self._failed.add(key)
        await asyncio.sleep(seconds)
        self.put_last([key])

    def done(self, key: str) -> None:
        self.reading.discard(key)
        if key in self._waiting:
            self._has_work.set()
        if key in self._failed:
            self._failed.remove(key)
            return
        if (progress := self.progress) is None or key not in self._announced:
            return
        progress.files_done += 1
        progress.bytes_done += self._announced.pop(key)
        if not self._announced:
            logger.info("The copy of %s is done.", self._title)
            self.progress = None
        elif time.monotonic() - self._reported_at >= _REPORT_EVERY_SECONDS:
            self._reported_at = time.monotonic()
            sizes = f", {byte_size(progress.bytes_done)} of {byte_size(progress.bytes_total)}"
            counts = f"{progress.files_done:,} of {progress.files_total:,}"
            logger.info("  %s: %s%s", self._title, counts, sizes if progress.bytes_total else "")


def last_to_read_first(files: Mapping[str, FileStamp], workers: int) -> list[str]:
    """Orders files for `Backlog.put_last`: oldest first, except that a large file is moved up.

    A file must be started while enough others are left to keep the other workers busy, or it would run alone at the
    end. The newest files stay the first to be read.
    """
    paths = sorted(files, key=lambda path: files[path].mtime_ns)
    older, newest = paths[:-workers], paths[-workers:]
    bytes_left = dict(zip(older, accumulate(files[path].size for path in older), strict=True))
    return sorted(older, key=lambda path: max(bytes_left[path], files[path].size * workers)) + newest


class FileReceiver(Protocol):
    """Follows one agent's files."""

    backlog: Backlog

    @property
    def caught_up(self) -> bool: ...

    def jobs(self) -> Iterable[Job]:
        """The receiver's background jobs. The daemon restarts each one a second after it returns or fails."""

    def stop(self) -> None: ...

    def findings(self) -> Iterable[Finding]:
        """For `board doctor`."""
