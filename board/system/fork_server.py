"""The process from which workers are forked, so that the board's modules are imported once for all of them.

The daemon itself cannot be forked: a fork would copy the locks of its threads, its listening socket and its lock on
the home. This module imports little, because a first start launches the server before it imports the daemon.
"""

import contextlib
import gc
import importlib
import io
import os
import pickle
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from typing import NoReturn

NUMBER = struct.Struct("!Q")
"""Each job and each answer is a pickle with its length before it. A worker sends its process id after receiving its
first job, and starts only once the daemon has sent the id back, so the daemon can kill every worker that works."""

_NICENESS = 10
_EXIT_SECONDS = 0.02
_LOW_PRIORITY, _USUAL_PRIORITY = b"L", b"U"
_X86_FEATURES = {"ssse3", "sse4_1", "sse4_2", "popcnt"}
_PROGRAM = "import sys; sys.path[:] = {path!r}; from board.system.fork_server import serve; serve(*{arguments!r})"


class ForkServer:
    """The daemon's end of the server. The server and its workers exit as soon as the daemon dies, however it dies."""

    def __init__(self, *warm_up: str) -> None:
        """`warm_up` is a module, a function in it, and arguments. The server calls that first. Raises OSError."""
        self._orders, theirs = socket.socketpair()
        with theirs:
            program = _PROGRAM.format(path=[*map(str, sys.path)], arguments=warm_up)
            self._process = launch(program, theirs)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def fork(self, is_low_priority: bool) -> socket.socket:
        """Orders a worker, and returns the connection to it without waiting. Raises OSError."""
        ours, theirs = socket.socketpair()
        with theirs, contextlib.suppress(ConnectionError):  # the caller then finds the connection closed
            socket.send_fds(self._orders, [_LOW_PRIORITY if is_low_priority else _USUAL_PRIORITY], [theirs.fileno()])
        return ours

    def close(self) -> None:
        """Any worker that is left exits too."""
        self._orders.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._process.kill()
        self._process.wait()


def launch(program: str, orders: socket.socket) -> "subprocess.Popen[bytes]":
    # With -P, no Python file in the current folder can replace a module. A new session leaves Ctrl-C to the daemon.
    return subprocess.Popen([sys.executable, "-P", "-c", program], stdin=orders.fileno(), start_new_session=True)


def serve(*warm_up: str) -> NoReturn:
    """Forks a worker for each order that comes on standard input."""
    gc.disable()
    orders = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    server_ended, server_lives = os.pipe()
    signal.signal(signal.SIGCHLD, lambda *_: _reap(os.WNOHANG))
    if warm_up:
        with contextlib.suppress(Exception):  # a job meets the same fault, and reports it
            getattr(importlib.import_module(warm_up[0]), warm_up[1])(*warm_up[2:])
    if processor_suits_hyperscan():
        from board.model import masking_filter

        masking_filter.use_in_this_process()
    while True:
        priority, files, _, _ = socket.recv_fds(orders, 1, 1)
        if not files:
            os.close(server_lives)
            _reap(0)
            os._exit(0)
        with contextlib.suppress(OSError, EOFError), open(files[0], "rb") as jobs:
            job = _receive(jobs)
            with contextlib.suppress(Exception):
                pickle.loads(job)  # imports the job's modules here, so that the next worker has them too
            gc.freeze()  # a collection would write to every object, and so copy the pages that the workers share
            if os.fork() == 0:
                try:
                    orders.close()
                    os.close(server_lives)
                    _set_up_worker(server_ended, priority == _LOW_PRIORITY)
                    _work(jobs, job)
                finally:
                    os._exit(1)


def processor_suits_hyperscan(cpu_info: str = "/proc/cpuinfo") -> bool:
    """Hyperscan kills its process where an instruction is missing, as on QEMU's default processor. No Mac lacks one."""
    if sys.platform != "linux" or os.uname().machine != "x86_64":
        return True
    with contextlib.suppress(OSError), open(cpu_info) as lines:
        return _X86_FEATURES.issubset(next((line for line in lines if line.startswith("flags")), "").split())
    return False


def _reap(options: int) -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, options)[0]:
            pass


def _receive(jobs: io.BufferedReader) -> bytes:
    header = jobs.read(NUMBER.size)
    if len(header) < NUMBER.size or len(job := jobs.read(size := NUMBER.unpack(header)[0])) < size:
        raise EOFError
    return job


def _work(jobs: io.BufferedReader, job: bytes) -> None:
    os.set_inheritable(jobs.fileno(), False)
    with open(jobs.fileno(), "wb", closefd=False) as answers:
        answers.write(NUMBER.pack(os.getpid()))
        answers.flush()
        if not jobs.read(NUMBER.size):
            return
        while True:
            answer = _answer(job)
            answers.write(NUMBER.pack(len(answer)))
            answers.write(answer)
            answers.flush()
            job = _receive(jobs)


def _answer(job: bytes) -> bytes:
    """The job's result and its exception, one of which is None."""
    try:
        function, arguments = pickle.loads(job)
        return pickle.dumps((function(*arguments), None), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        import traceback

        where = "".join(traceback.format_exception(error))
        error.add_note(f"In the worker:\n{where}")
        try:
            return pickle.dumps((None, error))
        except Exception:
            return pickle.dumps((None, RuntimeError(where)))


def _set_up_worker(server_ended: int, is_low_priority: bool) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    threading.Thread(target=_exit_with_server, args=(server_ended,), daemon=True).start()
    gc.set_threshold(200_000)  # what a worker builds holds no cycles
    gc.enable()
    if is_low_priority:
        os.nice(_NICENESS)
        os.setsid()
        threading.Thread(target=_lower_group_priority, daemon=True).start()


def _exit_with_server(server_ended: int) -> None:
    os.read(server_ended, 1)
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
