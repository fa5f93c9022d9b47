"""Low-priority processes for bulk work, which in a thread would stall every request.

They start when first needed and exit when idle, and their fork server exits with the last of them. The pools of
`multiprocessing` would leave a helper process behind, and hang when a worker dies in the middle of its answer.
"""

import asyncio
import contextlib
import os
import pickle
import signal
import socket
import threading
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from board.system.fork_server import NUMBER, ForkServer

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_IDLE_SECONDS = 5
_DYING_SECONDS = 5
_PAUSES = (0.0, 0.0, 0.25, 0.5, 1.0, 2.0)
"""The seconds before each try of a job. What kills one worker, such as a lack of memory, may kill the next few too."""


class WorkerDied(Exception):
    """A job's process ended before the job did, or could not be started."""


class Workers:
    """Runs jobs in processes, on every core."""

    def __init__(self, *, is_low_priority: bool = True) -> None:
        self._is_low_priority = is_low_priority
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        # Bulk work is quickest with one worker for each core, since each must first fill its own caches. The jobs of
        # the other pools also wait for the disk or a database, so one more keeps every core busy meanwhile.
        self.count = max(2, cores if is_low_priority else cores + 1)
        self._places = asyncio.Semaphore(self.count)
        self._server: ForkServer | None = None
        self._all: set[_Worker] = set()
        self._idle: dict[_Worker, asyncio.TimerHandle] = {}
        self._closing: list[threading.Thread] = []

    @property
    def has_free_core(self) -> bool:
        return not self._places.locked()

    def use(self, server: ForkServer) -> None:
        """Takes over a server that was started early. It is closed if no job comes."""
        if self._server:
            self._close_server(server)
        else:
            self._server = server
            asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._close_unused_server)

    async def run(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """`function` must be importable and safe to run twice, and its arguments and result must be picklable."""
        async with self._places:
            answer = await self._answer(pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL))
        result: T
        result, error = pickle.loads(answer)
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        """Kills the workers, even in the middle of a job, and waits until they are gone."""
        for worker in list(self._all):
            self._stop(worker)
        self._close_unused_server()
        for thread in self._closing:
            thread.join()
        self._places = asyncio.Semaphore(self.count)

    async def _answer(self, job: bytes) -> bytearray:
        pauses = _PAUSES if self._is_low_priority else _PAUSES[:3]  # a request waits for the other pools' jobs
        for tries, pause in enumerate(pauses):
            if pause:
                await asyncio.sleep(pause)
            worker = self._start() if tries else self._take()  # the idle workers may have been killed too
            try:
                answer = await worker.answer(job)
            except BaseException as error:
                self._stop(worker)
                worker.connection.close()
                if not isinstance(error, OSError | EOFError):
                    raise
            else:
                self._idle[worker] = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._dismiss, worker)
                return answer
        raise WorkerDied(f"its worker process was killed or crashed {len(pauses)} times in a row")

    def _take(self) -> "_Worker":
        if not self._idle:
            return self._start()
        worker, timer = self._idle.popitem()  # the last used, so that the others can time out
        timer.cancel()
        return worker

    def _start(self) -> "_Worker":
        try:
            if self._server and not self._server.is_running:
                self._server.close()
                self._server = None
            self._server = self._server or ForkServer()
            self._all.add(worker := _Worker(self._server.fork(self._is_low_priority)))
        except OSError as error:
            self._close_unused_server()
            raise WorkerDied(f"no worker process could be started: {error}") from None
        return worker

    def _stop(self, worker: "_Worker") -> None:
        if worker in self._all:
            self._all.remove(worker)
            worker.kill()
            self._close_unused_server()
        if timer := self._idle.pop(worker, None):
            timer.cancel()
            worker.connection.close()  # a busy worker's is closed by `_answer`, which may still be waiting on it

    def _dismiss(self, worker: "_Worker") -> None:
        """An idle worker exits once its connection closes. At its low priority that can take long, so nothing waits."""
        del self._idle[worker]
        self._all.remove(worker)
        worker.connection.close()
        self._close_unused_server()

    def _close_unused_server(self) -> None:
        if self._server and not self._all:
            self._close_server(self._server)
            self._server = None

    def _close_server(self, server: ForkServer) -> None:
        self._closing = [thread for thread in self._closing if thread.is_alive()]
        self._closing.append(threading.Thread(target=server.close))
        self._closing[-1].start()


class _Worker:
    """The connection to one worker process. No other process holds its far end, so it closes when the worker ends."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.pid: int | None = None
        connection.setblocking(False)

    async def answer(self, job: bytes) -> bytearray:
        """Raises OSError or EOFError if the worker has ended."""
        loop = asyncio.get_running_loop()
        await loop.sock_sendall(self.connection, NUMBER.pack(len(job)))
        await loop.sock_sendall(self.connection, job)
        if self.pid is None:
            self.pid = await self._receive_number()
            await loop.sock_sendall(self.connection, NUMBER.pack(self.pid))
        return await self._receive(await self._receive_number())

    def _is_connected(self) -> bool:
        try:
            return bool(self.connection.recv(1, socket.MSG_PEEK))
        except OSError as error:
            return isinstance(error, BlockingIOError)

    def kill(self) -> None:
        """Returns once the worker can write no more."""
        with contextlib.suppress(OSError):
            if self.pid and self._is_connected():  # the id of a worker that has ended may be another process's
                os.kill(self.pid, signal.SIGKILL)
                self.connection.settimeout(_DYING_SECONDS)
                while self.connection.recv(1 << 16):
                    pass

    async def _receive_number(self) -> int:
        number: int = NUMBER.unpack(await self._receive(NUMBER.size))[0]
        return number

    async def _receive(self, size: int) -> bytearray:
        data = bytearray(size)
        missing = memoryview(data)
        while missing:
            if not (count := await asyncio.get_running_loop().sock_recv_into(self.connection, missing)):
                raise EOFError
            missing = missing[count:]
        return data
