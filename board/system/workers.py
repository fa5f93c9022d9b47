"""Low-priority processes for bulk work, which in a thread would stall every request.

They start when first needed and exit when idle. Each also exits as soon as the daemon dies, however it dies.
"""

import asyncio
import contextlib
import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_IDLE_SECONDS = 5
_NICENESS = 10


class WorkerDied(Exception):
    """A job's process ended before the job did, or could not be started."""


class Workers:
    """Runs jobs in processes, on every core."""

    def __init__(self, *, is_low_priority: bool = True) -> None:
        self._is_low_priority = is_low_priority
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        # A worker idles while it waits for the disk or hands over a result. One more keeps every core busy meanwhile.
        self.count = cores + 1
        self._places = asyncio.Semaphore(self.count)
        self._all: set[_Worker] = set()
        self._idle: dict[_Worker, asyncio.TimerHandle] = {}

    async def run(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """`function` must be importable and safe to run twice, and its arguments and result must be picklable."""
        async with self._places:
            for _ in range(2):  # the first worker may have been killed while it was idle
                worker = self._take()
                try:
                    return await asyncio.wrap_future(worker.executor.submit(function, *arguments))
                except BrokenExecutor:
                    self._stop(worker)
                except asyncio.CancelledError:
                    self._stop(worker)
                    raise
                finally:
                    if worker in self._all:
                        self._idle[worker] = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._stop, worker)
            raise WorkerDied("the worker process ended twice before it had finished")

    def close(self) -> None:
        """Kills the workers, even in the middle of a job, and waits until they are gone."""
        for worker in list(self._all):
            self._stop(worker)
        self._places = asyncio.Semaphore(self.count)

    def _take(self) -> "_Worker":
        if self._idle:
            worker, timer = self._idle.popitem()  # the last used, so that the others can time out
            timer.cancel()
            return worker
        try:
            self._all.add(worker := _Worker(self._is_low_priority))
        except (OSError, NotImplementedError) as error:
            raise WorkerDied(f"no worker process could be started: {error}") from None
        return worker

    def _stop(self, worker: "_Worker") -> None:
        if timer := self._idle.pop(worker, None):
            timer.cancel()
        if worker in self._all:
            self._all.remove(worker)
            worker.process.kill()
            worker.executor.shutdown()


class _Worker:
    """A standard process pool with a single process.

    A pool waits for ever if a process dies while it sends a result, because the other processes and the pool itself
    keep the pipe open. With one pool for all workers, Ctrl-C during an import hung once in 20 tries. So each worker has
    a pool of its own, and the daemon closes its copies of the worker's pipe ends, which the pool keeps private.
    """

    def __init__(self, is_low_priority: bool) -> None:
        # Imported here because a restart with nothing new to read never needs a worker.
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        with _safe_to_spawn():
            # A fork would copy the locks of the daemon's threads, its listening socket and its lock on the home.
            context = multiprocessing.get_context("spawn")
            self.executor = ProcessPoolExecutor(1, context, _set_up_worker, (is_low_priority,))
            with _ctrl_c_blocked():
                self.executor.submit(int)  # the first job starts the process
        [self.process] = self.executor._processes.values()
        self.executor._result_queue._writer.close()  # type: ignore[attr-defined]
        self.executor._call_queue._reader.close()  # type: ignore[attr-defined]


@contextlib.contextmanager
def _safe_to_spawn() -> Iterator[None]:
    """`multiprocessing` needs a current folder that exists, and would let a Python file there replace a module."""
    try:
        os.getcwd()
    except FileNotFoundError:
        os.chdir(os.sep)
    was_set = "PYTHONSAFEPATH" in os.environ
    former, os.environ["PYTHONSAFEPATH"] = os.environ.get("PYTHONSAFEPATH", ""), "1"
    try:
        yield
    finally:
        os.environ["PYTHONSAFEPATH"] = former
        if not was_set:
            del os.environ["PYTHONSAFEPATH"]


@contextlib.contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """A process that starts meanwhile inherits the block, and so leaves the terminal's Ctrl-C to the daemon."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    former = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, former)


def _set_up_worker(is_low_priority: bool) -> None:
    threading.Thread(target=_exit_with_daemon, daemon=True).start()
    gc.set_threshold(50_000)  # what a worker builds holds no cycles
    if is_low_priority and os.name == "posix":
        os.nice(_NICENESS)
        os.setsid()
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
