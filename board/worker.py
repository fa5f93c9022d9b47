"""A low-priority process for bulk parsing, which in a thread would stall every request.

It starts when first needed, and exits when it is idle or its input closes, so it never outlives the daemon.
"""

import asyncio
import contextlib
import gc
import os
import pickle
import struct
import sys
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_LENGTH = struct.Struct("!Q")
_IDLE_SECONDS = 5
_NICENESS = 10


class WorkerDied(Exception):
    pass


class Worker:
    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()
        self._retirement: asyncio.TimerHandle | None = None

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """`function` must be importable, and its arguments and result picklable. Calls take turns."""
        async with self._turn:
            if self._retirement:
                self._retirement.cancel()
            try:
                reply = await self._exchange(pickle.dumps((function, arguments)))
            except (OSError, EOFError) as error:
                self.stop()
                raise WorkerDied(f"the worker process ended: {error}") from None
            except asyncio.CancelledError:
                self.stop()
                raise
            self._retirement = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.stop)
        failure, result = pickle.loads(reply)
        if failure:
            raise failure
        returned: T = result
        return returned

    def stop(self) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
            self._process = None

    async def close(self) -> None:
        """Also waits for the process to be gone, as a loop that is about to close must."""
        process = self._process
        self.stop()
        if process:
            await process.wait()

    async def _exchange(self, request: bytes) -> bytes:
        if self._process is None or self._process.returncode is not None:
            pipe = asyncio.subprocess.PIPE
            # A session of its own keeps the terminal's Ctrl-C for the daemon.
            self._process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe, start_new_session=True, limit=1 << 22
            )
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        stdin.write(_LENGTH.pack(len(request)) + request)
        await stdin.drain()
        (length,) = _LENGTH.unpack(await stdout.readexactly(_LENGTH.size))
        return await stdout.readexactly(length)


def _lower_group_priority() -> bool:
    """Linux shares the processor out between sessions first, so `nice` alone yields to nobody. False to try again."""
    try:
        with open("/proc/self/autogroup", "w") as group:
            group.write(str(_NICENESS))
    except OSError as error:
        return not isinstance(error, BlockingIOError)  # it takes ten such changes a second
    return True


def _serve() -> None:
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    gc.set_threshold(50_000)  # what it builds holds no cycles
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    is_lowered = False
    while header := requests.read(_LENGTH.size):
        is_lowered = is_lowered or _lower_group_priority()
        function, arguments = pickle.loads(requests.read(*_LENGTH.unpack(header)))
        try:
            reply = pickle.dumps((None, function(*arguments)))
        except Exception as error:
            reply = pickle.dumps((error, None))
        replies.write(_LENGTH.pack(len(reply)) + reply)
        replies.flush()


if __name__ == "__main__":
    with contextlib.suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
        _serve()
    os._exit(0)  # flushing at exit would complain of a daemon that is gone
