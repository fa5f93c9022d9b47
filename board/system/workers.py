"""Low-priority processes for bulk work, which in a thread would stall every request.

They start when first needed and exit when idle. Each also exits as soon as the daemon dies, however it dies.
"""

import asyncio
import contextlib
import gc
import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar, TypeVarTuple

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_IDLE_SECONDS = 5
_NICENESS = 10


class WorkerDied(Exception):
    pass


class Workers:
    """A process pool with one process for each core."""

    def __init__(self) -> None:
        self.count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._pool: ProcessPoolExecutor | None = None
        self._jobs = 0
        self._idle_timer: asyncio.TimerHandle | None = None

    async def run(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """`function` must be importable and safe to run twice, and its arguments and result must be picklable."""
        from concurrent.futures import BrokenExecutor

        if self._idle_timer:
            self._idle_timer.cancel()
        self._jobs += 1
        loop = asyncio.get_running_loop()
        try:
            # One dead worker fails every job in the pool, so each job gets a second try in a new pool.
            for _ in range(2):
                pool = self._pool = self._pool or _new_pool(self.count)
                try:
                    return await loop.run_in_executor(pool, function, *arguments)
                except BrokenExecutor:
                    if pool is not self._pool:
                        continue
                    self._retire()
            raise WorkerDied("the worker process ended twice before it had finished")
        finally:
            self._jobs -= 1
            if not self._jobs:
                self._idle_timer = loop.call_later(_IDLE_SECONDS, self._retire)

    def close(self) -> None:
        """Kills the workers, even in the middle of a job, and waits until they are gone."""
        if self._idle_timer:
            self._idle_timer.cancel()
        if pool := self._pool:
            import multiprocessing

            self._pool = None
            for process in multiprocessing.active_children():
                process.kill()
            pool.shutdown(cancel_futures=True)

    def _retire(self) -> None:
        if pool := self._pool:
            self._pool = None
            pool.shutdown(wait=False)


def _new_pool(count: int) -> "ProcessPoolExecutor":
    # Imported here because a restart with nothing new to read never needs a worker.
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # A fork would copy the daemon's threads' locks, its listening socket and its lock on the home.
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start_worker)


def _start_worker() -> None:
    if os.name == "posix":
        os.setsid()  # leaves the terminal's Ctrl-C to the daemon
        os.nice(_NICENESS)
    gc.set_threshold(50_000)  # what a worker builds holds no cycles
    threading.Thread(target=_exit_with_daemon, daemon=True).start()
    threading.Thread(target=_lower_group_priority, daemon=True).start()


def _exit_with_daemon() -> None:
    import multiprocessing

    if daemon := multiprocessing.parent_process():
        daemon.join()
        os._exit(0)


def _lower_group_priority() -> None:
    """Linux shares the processor out between login sessions first, so `nice` alone yields to no other program."""
    with contextlib.suppress(OSError):
        while True:
            try:
                with open("/proc/self/autogroup", "w") as group:
                    group.write(str(_NICENESS))
                return
            except BlockingIOError:
                time.sleep(0.1)  # the kernel takes ten such changes a second
