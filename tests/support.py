"""A real `board serve` process in a scratch HOME, and small helpers for talking to it."""

import contextlib
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import quote

import httpx2

from board.system.home import Home
from board.system.lock import running_keys
from tests import fork_server

BOARD = [sys.executable, "-m", "board"]
FIXTURES = Path(__file__).parent / "fixtures"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(probe, want=True, seconds=20):
    """Waits for `probe()` to equal `want`. The time limit only keeps a failing test from hanging."""
    deadline = time.monotonic() + seconds
    while (got := probe()) != want and time.monotonic() < deadline:
        time.sleep(0.02)
    assert got == want


def json_lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


def files_holding(folder, word):
    """A file that goes while it is being read holds nothing."""
    found = []
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError, IsADirectoryError):
            found += [path] * (word.encode() in path.read_bytes())
    return found


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


class Daemon:
    def __init__(self, user_home):
        self.user_home = Path(user_home)
        self.home = self.user_home / ".agent-board"
        self.sessions = self.home / "sessions"
        self.sessions.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {"HOME": str(self.user_home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8", "BOARD_URL": self.url}
        self.http = httpx2.Client(base_url=self.url, timeout=30, trust_env=False, verify=False)
        self.process = None
        self._flags = ()
        self._output = self.user_home / "daemon.log"

    def start(self, *flags, caught_up=True):
        self._flags = flags or self._flags
        command = [*BOARD, "serve", "--port", str(self.port), "--no-open", *self._flags]
        self._launch(command, self.user_home)
        eventually(lambda: self._health().get("caughtUp" if caught_up else "ok"), seconds=60)
        return self

    def _launch(self, command, folder):
        with open(os.devnull) as nothing, self._output.open("ab") as output:
            self.process = fork_server.start(command, self.env, folder, nothing, output, output)

    def _health(self):
        assert self.process.poll() is None, self.output()
        with contextlib.suppress(httpx2.TransportError):
            return self.get("/healthz")
        return {}

    def start_for_limits(self):
        """For `limit_files`. Under a limit, Python would leave cut compiled modules in the project."""
        self.env["PYTHONDONTWRITEBYTECODE"] = "1"
        self.start()
        del self.env["PYTHONDONTWRITEBYTECODE"]
        return self

    def limit_files(self, size=resource.RLIM_INFINITY):
        """Makes the daemon's writes fail past that size of file. It needs Linux, and no special rights."""
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def stop(self, how=signal.SIGTERM):
        if self.process:
            self.process.send_signal(how)
            self.process.wait(20)
            self.process = None

    def restart(self, kill=False):
        self.stop(signal.SIGKILL if kill else signal.SIGTERM)
        return self.start()

    def close(self):
        self.http.close()
        self.stop(signal.SIGKILL)

    def output(self):
        return self._output.read_text() if self._output.exists() else ""

    def cli(self, *arguments, stdin=None, env=None):
        command = [*BOARD, *map(os.fspath, arguments)]
        with TemporaryFile("w+") as given, TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
            given.write(stdin or "")
            given.seek(0)
            process = fork_server.start(command, self.env | (env or {}), self.user_home, given, output, errors)
            try:
                process.wait(60)
            finally:
                process.kill()
            output.seek(0)
            errors.seek(0)
            return subprocess.CompletedProcess(command, process.returncode, output.read(), errors.read())

    def owner(self):
        """The headers with which the owner's commands call."""
        return bearer(running_keys(Home(self.home))[1].commands)

    def sign_in_link(self):
        return self.url + self.http.post("/ui/sign-in-links", headers=self.owner()).json()["path"]

    def sign_in(self):
        """The headers of a browser that is signed in. `http` keeps its cookie, if it got one."""
        return bearer(self.http.post("/ui/sign-in", json={"code": self.sign_in_link().partition("#")[2]}).json()["key"])

    def get(self, path, **query):
        reply = self.http.get(path, params=query or None)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def send(self, events):
        reply = self.http.post("/api/events", json=events)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def post(self, session, summary="did a thing", kind="edit", **fields):
        return self.send({"session": session, "kind": kind, "summary": summary, **fields})

    def row(self, session):
        reply = self.http.get(f"/api/sessions/{quote(session, safe='')}")
        return reply.json() if reply.status_code == 200 else {}

    def rows(self, **filters):
        return {row["id"]: row for row in self.get("/api/sessions", limit=5000, **filters)["sessions"]}

    def events(self, session):
        reply = self.http.get(f"/api/sessions/{quote(session, safe='')}/events?limit=5000")
        return reply.json()["events"] if reply.status_code == 200 else []

    @contextlib.contextmanager
    def stream(self, path, headers=None, seconds=60):
        """Yields an iterator of (event name, id, data)."""

        def frames(reply):
            pending = b""
            for chunk in reply.iter_bytes():
                *whole, pending = (pending + chunk).split(b"\n\n")
                for text in whole:
                    frame = dict(line.partition(": ")[::2] for line in text.decode().split("\n"))
                    if "data" in frame:
                        yield frame.get("event"), frame.get("id"), json.loads(frame["data"])
                    assert time.monotonic() < deadline, "the awaited frame never came"

        deadline = time.monotonic() + seconds
        with self.http.stream("GET", path, headers=headers) as reply:
            assert reply.status_code == 200
            yield frames(reply)
