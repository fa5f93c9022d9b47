"""Starts the board's commands, daemons and workers as forks of a process that has already imported them.

Imports, templates and the price list are most of what a short-lived process costs. A fork is still a real process, with
its own environment, folder, files and signals. It is no child of its caller, and it holds modules that it did not
import, so a test of a process's start, memory or children is marked `fresh_processes`.
"""

import atexit
import contextlib
import fcntl
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from unittest import mock

_ENVIRONMENT = {"LANG": "C.UTF-8"}
_READ_BY_PYTHON_AT_ITS_START = ("PYTHON", "LANG", "LC_")
_LAZY_IMPORTS = """
    board.cli.home_lock board.daemon board.web.app board.web.server board.receivers.first_import
    board.cli.offline board.forward.forwarder board.notify.notifier board.receivers.driven.acp_connection
    board.receivers.otlp.receiver board.receivers.snapshot.receiver board.receivers.tail.receiver
    board.queries.family.export board.queries.family.report board.queries.family.review board.queries.family.timelines
    board.queries.local.families board.queries.local.search board.receivers.driven.session board.receivers.forwarded
    board.web.approving board.web.driving board.web.pages.browse board.web.pages.overview board.web.pages.session
    board.agents.spec psutil sse_starlette uvloop watchfiles yaml
""".split()
_MOST_FILES = 64
_NUMBER_BYTES = 10

_address = None


def start(command, env, cwd, stdin, stdout, stderr):
    """Like `subprocess.Popen` with open files, for a command that runs `python -m`."""
    settings = {name: value for name, value in env.items() if name.startswith(_READ_BY_PYTHON_AT_ITS_START)}
    if _address and settings == _ENVIRONMENT and command[:2] == [sys.executable, "-m"]:
        return _Fork(command[1:], env, cwd, dict(enumerate(file.fileno() for file in (stdin, stdout, stderr))))
    return subprocess.Popen(command, env=env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr)


@contextlib.contextmanager
def running():
    """Yields the address of a new fork server. The server ends when its input does, so it never outlives pytest."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        command = [sys.executable, "-P", __file__, str(listener.fileno())]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "pass_fds": [listener.fileno()]}
        with subprocess.Popen(command, env=_ENVIRONMENT | {"HOME": folder}, cwd=folder, **pipes):
            listener.close()
            yield address


@contextlib.contextmanager
def forking_at(address):
    """Meanwhile `start`, and the workers' own fork server, get their processes from that server."""
    global _address
    _address = address
    try:
        with mock.patch("board.system.fork_server.launch", _launch_for_workers):
            yield
    finally:
        _address = None


class _Fork:
    """The part of `subprocess.Popen` that the tests use. The server sends the process's id, and later its exit code."""

    def __init__(self, arguments, env, cwd, files):
        self.args, self.returncode = arguments, None
        order = {"arguments": arguments, "env": env, "cwd": str(cwd), "numbers": list(files)}
        self._lock = threading.Lock()
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(_address)
            socket.send_fds(connection, [b"\n"], list(files.values()))
            connection.sendall(json.dumps(order).encode() + b"\n")
            self.pid = int(connection.recv(_NUMBER_BYTES, socket.MSG_WAITALL))
            self._connection = connection.detach()

    def poll(self, timeout=0):
        # One thread may wait while another signals the process.
        if self.returncode is None and self._lock.acquire(timeout=-1 if timeout is None else timeout):
            try:
                if self.returncode is None and _is_readable(self._connection, timeout):
                    self.returncode = int(os.read(self._connection, _NUMBER_BYTES))
                    os.close(self._connection)
            finally:
                self._lock.release()
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _launch_for_workers(program, orders):
    return _Fork(["-c", program], dict(os.environ), os.getcwd(), {0: orders.fileno(), 1: 1, 2: 2})


def _is_readable(number, timeout):
    waiting = select.poll()
    waiting.register(number, select.POLLIN)
    return bool(waiting.poll(None if timeout is None else timeout * 1000))


def _send_number(connection, number):
    with contextlib.suppress(ConnectionError):
        connection.sendall(b"%*d" % (_NUMBER_BYTES, number))


def _warm_up():
    from board.cli.main import COMMANDS
    from board.model.price_library import built_in_table
    from board.web.pages.render import _environment

    for module in (*(f"board.cli.{name}" for name in COMMANDS.values()), *_LAZY_IMPORTS):
        importlib.import_module(module)
    built_in_table()
    templates = _environment(False)
    for name in templates.list_templates():
        templates.get_template(name)


def _wait_for_caller(listener):
    while not (ready := select.select([sys.stdin, listener], [], [], 1)[0]):
        pass  # the time-out lets Python handle a signal that came just before the call
    if sys.stdin in ready:
        os._exit(0)


def _serve(listener):
    """Returns only in a fork, with its order and files."""
    callers = {}

    def report_exits(*_):
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                with callers.pop(ended[0]) as caller:
                    _send_number(caller, os.waitstatus_to_exitcode(ended[1]))

    signal.signal(signal.SIGCHLD, report_exits)
    while True:
        _wait_for_caller(listener)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])  # a fork may end before it is in `callers`
        caller, _ = listener.accept()
        _, files, _, _ = socket.recv_fds(caller, 1, _MOST_FILES)
        with caller.makefile("rb") as lines:
            order = lines.readline()
        if not (pid := os.fork()):
            for each in (listener, caller, *callers.values()):
                each.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
            return json.loads(order), files
        for file in files:
            os.close(file)
        callers[pid] = caller
        _send_number(caller, pid)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])


def _become(order, files):
    above_all = [fcntl.fcntl(file, fcntl.F_DUPFD, max(order["numbers"]) + 1) for file in files]
    for file in files:
        os.close(file)
    for file, number in zip(above_all, order["numbers"], strict=True):
        os.dup2(file, number)
        os.close(file)
    os.environ.clear()
    os.environ.update(order["env"])
    os.chdir(order["cwd"])
    time.tzset()
    tempfile.tempdir = None
    option, program, *arguments = order["arguments"]
    sys.argv = [option, *arguments]
    if option == "-m":
        sys.path.insert(0, order["cwd"])
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(program, {})


def _main():
    code = 0

    @atexit.register  # It runs last, and skips the freeing of every module, which costs more than most commands.
    def leave():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)

    listener = socket.socket(fileno=int(sys.argv[1]))
    _wait_for_caller(listener)  # many runs of a few tests start no process
    gc.disable()
    _warm_up()
    gc.freeze()
    gc.enable()
    try:
        with forking_at(listener.getsockname()):
            _become(*_serve(listener))
    except SystemExit as end:
        code = end.code if isinstance(end.code, int) else int(end.code is not None)
        raise
    except BaseException:
        code = 1
        raise


if __name__ == "__main__":
    _main()
