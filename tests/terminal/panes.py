"""Real tmux servers on sockets of their own, with stand-in agents in their panes."""

import contextlib
import itertools
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support import eventually

needs_tmux = pytest.mark.skipif(shutil.which("tmux") is None, reason="tmux is not installed")
_numbers = itertools.count(1)


class Tmux:
    def __init__(self):
        # Not under pytest's folder: the path of a Unix socket has to be short.
        self.folder = Path(tempfile.mkdtemp(prefix="board "))
        self.socket = str(self.folder / "tmux")
        self.start()

    def start(self):
        self("new-session", "-d", "-s", "work", "-n", "first", "-x", "80", "-y", "24", "cat")
        self.pid = int(self("display", "-p", "#{pid}"))

    def __call__(self, *arguments):
        command = ["tmux", "-u", "-f", os.devnull, "-S", self.socket, *arguments]
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "SHELL": "/bin/sh", "LANG": "C.UTF-8"}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.strip()

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGCONT)
            os.kill(self.pid, signal.SIGTERM)
        shutil.rmtree(self.folder)


class Owner:
    """Replies to a session whose program writes what it reads to `typed` in the folder."""

    def __init__(self, board, session, folder):
        self.board, self.id, self.folder = board, session, folder

    @property
    def typed(self):
        return (self.folder / "typed").read_bytes().decode() if (self.folder / "typed").exists() else ""

    def call(self, method, route, body=None, session=None):
        path = f"/api/sessions/{session or self.id}/{route}"
        return self.board.http.request(method, path, json=body, headers=self.board.owner())

    def screen(self):
        reply = self.call("GET", "screen")
        assert reply.status_code == 200, reply.text
        return reply.json()

    def keys(self, mark=None, **body):
        return self.call("POST", "keys", {"mark": mark or self.screen()["mark"], **body})


class Agent(Owner):
    """A waiting session whose process runs in a new window, under an interactive shell if `in_shell`."""

    def __init__(self, board, tmux, screen="What next?", kind="wait", in_shell=False, **fields):
        session = f"agent-{next(_numbers)}"
        super().__init__(board, session, tmux.folder / session)
        self.tmux = tmux
        self.folder.mkdir()
        self._write("screen", screen)
        command = shlex.join([sys.executable, "-S", str(Path(__file__).with_name("agent.py")), str(self.folder)])
        first = "exec sh -i" if in_shell else f"exec {command}"
        self.pane = tmux("new-window", "-d", "-n", "api", "-P", "-F", "#{pane_id}", first)
        if in_shell:
            tmux("send-keys", "-t", self.pane, command, "Enter")
        self.wait_for(screen[:4])
        self.pid = int((self.folder / "pid").read_text())
        facts = {"process": {"pid": self.pid, "seen": psutil.Process(self.pid).create_time()}}
        board.post(self.id, "did a thing", "edit", facts=facts, **fields)
        board.post(self.id, "asks something", kind)

    def _write(self, name, text):
        (self.folder / "new").write_text(text)
        (self.folder / "new").replace(self.folder / name)

    def wait_for(self, text):
        eventually(lambda: text in self.tmux("capture-pane", "-p", "-t", self.pane))

    def show(self, screen, sign):
        self._write("screen", screen)
        self.wait_for(sign)

    def order(self, command):
        self._write("order", command)

    def wait_until_in_front(self, program):
        eventually(lambda: self.tmux("display", "-p", "-t", self.pane, "#{pane_current_command}"), program)


def refusal(reply, status=409):
    assert reply.status_code == status, reply.text
    return reply.json()["detail"]
