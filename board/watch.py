"""Hints that files in a folder have changed. They are only hints: whoever follows files also keeps offsets."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from pathlib import Path

import watchfiles

from board.store.files import stamp_of

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 120.0
POLL_SECONDS = 1.0
POLLED_SWEEP_SECONDS = 10.0


class Hints(set[str]):
    """Paths that changed. `sweep` asks for a look at every file, since notices can be missed."""

    sweep = False


class Watch:
    """Yields about once a second even when nothing changed, and never ends by itself."""

    def __init__(self, folder: Path, *, recursive: bool, step_ms: int) -> None:
        self.folder = folder
        self.polling_because: str | None = None
        self._recursive = recursive
        self._step_ms = step_ms
        self._stop = asyncio.Event()
        self._next_sweep = 0.0

    def stop(self) -> None:
        self._stop.set()

    async def __aiter__(self) -> AsyncIterator[Hints]:
        while not self._stop.is_set():
            if self.polling_because is None and self.folder.is_dir():
                try:
                    async for hints in self._notices():
                        yield hints
                except FileNotFoundError:
                    pass
                except (OSError, RuntimeError) as error:
                    self.polling_because = str(error)
                    logger.warning("cannot watch %s (%s), so it is polled", self.folder, error)
            if not self._stop.is_set():
                yield self._hints(set(), POLLED_SWEEP_SECONDS)
                await asyncio.sleep(POLL_SECONDS)

    async def _notices(self) -> AsyncIterator[Hints]:
        """Ends if the folder is replaced, which leaves the system's watch on the old one."""
        inode = self._inode()
        self._next_sweep = 0.0  # for what changed before the watch was in place
        async for changes in watchfiles.awatch(
            self.folder,
            watch_filter=None,
            debounce=2 * self._step_ms,
            step=self._step_ms,
            stop_event=self._stop,
            rust_timeout=int(POLL_SECONDS * 1000),
            yield_on_timeout=True,
            recursive=self._recursive,
            ignore_permission_denied=True,
        ):
            paths = {path for _, path in changes}
            yield self._hints(paths, SWEEP_SECONDS)
            if self._inode() != inode or (watchfiles.Change.deleted, str(self.folder)) in changes:
                self._next_sweep = 0.0
                return

    def _inode(self) -> int | None:
        stamp = stamp_of(self.folder)
        return stamp and stamp.inode

    def _hints(self, paths: set[str], sweep_seconds: float) -> Hints:
        hints = Hints(paths)
        if time.monotonic() >= self._next_sweep:
            hints.sweep = True
            self._next_sweep = time.monotonic() + sweep_seconds
        return hints
