"""Watches folders and paces polling. Change notices can be lost, so callers must also keep their own read offsets."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from board.model.finding import Finding
from board.system.files import stamp_of

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 300.0
POLL_SECONDS = 1.0
POLLED_SWEEP_SECONDS = 10.0

_TIMEOUT_MS = 3000
_BUSY_SECONDS = 20
_STEP_BUDGET_MS = 20
"""All idle watches together wake about once in this time."""
_LONGEST_STEP_MS = 300
_SLOWEST_MOUNT_SWEEP_SECONDS = 60
_PAUSE_FOR_EACH_SECOND_SWEPT = 200

# uvloop's timers count whole milliseconds. A job that woke just before its tick would run again and again.
_PAST_THE_TICK_SECONDS = 0.002


_watching: set["Watch"] = set()


class Hints(set[str]):
    """Paths that changed. `sweep` asks for a look at every file, since notices can be missed."""

    sweep = False


class Watch:
    """Watches one folder. Iterating yields every few seconds even when nothing changed, and ends only at `stop`."""

    def __init__(
        self,
        folder: Path,
        *,
        recursive: bool,
        step_ms: int,
        busy_step_ms: int | None = None,
        may_be_mount: bool = False,
    ) -> None:
        """A network or container mount may give no notices, so it is swept as often as costs next to nothing."""
        self.folder = folder
        self.polling_because: str | None = None
        self._recursive = recursive
        self._may_be_mount = may_be_mount
        self._step_ms = step_ms
        self._busy_step_ms = busy_step_ms or step_ms
        self._stop = threading.Event()
        self._next_sweep = 0.0
        self._last_sweep_seconds = 0.0
        self._paused_until = 0.0

    def pause(self, seconds: float) -> None:
        """Stops watching for a while, and then asks for a sweep.

        This saves time during a burst of writes, since handling a notice costs a third as much as the write that caused
        it.
        """
        self._paused_until = time.monotonic() + seconds

    def findings(self) -> list[Finding]:
        if self.polling_because is None:
            return []
        mend = "On Linux, raise fs.inotify.max_user_watches and max_user_instances, then restart the board."
        return [Finding("problem", f"{self.folder} is polled, so updates lag: {self.polling_because}", mend)]

    def stop(self) -> None:
        self._stop.set()

    async def __aiter__(self) -> AsyncIterator[Hints]:
        while not self._stop.is_set():
            if self.polling_because is None and time.monotonic() >= self._paused_until and os.path.isdir(self.folder):
                _watching.add(self)
                try:
                    async for hints in self._notices():
                        began = time.monotonic()
                        yield hints
                        if hints.sweep and self._may_be_mount:
                            self._sweep_soon(time.monotonic() - began)
                except FileNotFoundError:
                    pass
                except (OSError, RuntimeError) as error:
                    self.polling_because = str(error)
                    logger.warning("cannot watch %s (%s), so it is polled", self.folder, error)
                finally:
                    _watching.discard(self)
            if not self._stop.is_set():
                yield self._hints(set(), POLLED_SWEEP_SECONDS)
                await sleep_until_tick(POLL_SECONDS)

    def _sweep_soon(self, seconds_taken: float) -> None:
        """The quicker of the last two sweeps sets the pause, since one may have been held up by other work."""
        pause = min(seconds_taken, self._last_sweep_seconds) * _PAUSE_FOR_EACH_SECOND_SWEPT
        self._next_sweep = time.monotonic() + min(max(pause, POLL_SECONDS), _SLOWEST_MOUNT_SWEEP_SECONDS)
        self._last_sweep_seconds = seconds_taken

    async def _notices(self) -> AsyncIterator[Hints]:
        """Yields the changed paths.

        Ends if the folder is replaced, because the system would keep watching the old one.
        """
        # Imported late, because they are slow and the first requests after a start do not need them.
        from watchfiles import Change
        from watchfiles._rust_notify import RustNotify

        inode = self._inode()
        self._next_sweep = 0.0  # for what changed before the watch was in place
        busy_until = 0.0
        # `awatch` fixes its step for good, and each step wakes the process. A step that is short only while files
        # are changing needs this private class, for which pyproject.toml gives watchfiles an upper bound.
        with (
            RustNotify([str(self.folder)], False, False, 0, self._recursive, True) as notify,
            ThreadPoolExecutor(1, "watch") as thread,
        ):
            yield self._hints(set(), SWEEP_SECONDS)
            while not self._stop.is_set():
                step = self._busy_step_ms if time.monotonic() < busy_until else self._idle_step_ms()
                # The wait is shielded because the watch must not be closed while its thread is using it. After `stop`,
                # the thread returns within one step.
                waiting = asyncio.wrap_future(thread.submit(notify.watch, step, step, _TIMEOUT_MS, self._stop))
                try:
                    found = await asyncio.shield(waiting)
                except asyncio.CancelledError:
                    self.stop()
                    await waiting
                    raise
                changes = found if isinstance(found, set) else set()
                if changes:
                    busy_until = time.monotonic() + _BUSY_SECONDS
                yield self._hints({path for _, path in changes}, SWEEP_SECONDS)
                if time.monotonic() < self._paused_until:
                    self._next_sweep = time.monotonic() + POLLED_SWEEP_SECONDS
                    return
                if self._inode() != inode or (Change.deleted, str(self.folder)) in changes:
                    self._next_sweep = 0.0
                    return

    def _idle_step_ms(self) -> int:
        """Each step wakes a thread, so the steps grow with the number of folders, and idling costs the same."""
        stretch = max(1, sum(_STEP_BUDGET_MS / watch._step_ms for watch in _watching))
        return max(self._step_ms, min(round(self._step_ms * stretch), _LONGEST_STEP_MS))

    def _inode(self) -> int | None:
        stamp = stamp_of(self.folder)
        return stamp and stamp.inode

    def _hints(self, paths: set[str], sweep_seconds: float) -> Hints:
        hints = Hints(paths)
        if time.monotonic() >= self._next_sweep:
            hints.sweep = True
            self._next_sweep = time.monotonic() + sweep_seconds
        return hints


async def sleep_until_tick(seconds: float) -> None:
    """Sleeps to the next multiple of `seconds`. Jobs that wake together cost an idle machine less."""
    await asyncio.sleep(seconds - time.monotonic() % min(seconds, 1) + _PAST_THE_TICK_SECONDS)
