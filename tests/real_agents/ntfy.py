"""A real ntfy server on loopback, with one topic."""

import contextlib
import json
import subprocess
from pathlib import Path

import httpx2

from tests.support import eventually, free_port

PROGRAM = Path(__file__).parents[2] / ".agents/ntfy/bin/ntfy"
TOPIC = "private-topic"


class Ntfy:
    def __init__(self, folder):
        folder.mkdir()
        self._folder = folder
        self._address = f"127.0.0.1:{free_port()}"
        self._process = None

    def settings(self, after_seconds=0):
        """The table for config.toml. More of its settings can follow."""
        return f'[[notify]]\nurl = "ntfy://{self._address}/{TOPIC}"\nafter_seconds = {after_seconds}\n'

    def start(self):
        """The messages of an earlier run are still there."""
        (self._folder / "server.yml").write_text(
            f"listen-http: {self._address}\ncache-file: cache.db\nvisitor-request-limit-burst: 100000\n"
        )
        command = [PROGRAM, "serve", "--config", "server.yml", "--log-level", "error"]
        self._process = subprocess.Popen(command, cwd=self._folder, env={"HOME": str(self._folder)})
        eventually(self._is_up)
        return self

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def messages(self):
        """Oldest first, each with `title`, `message` and `click`."""
        return [json.loads(line) for line in self._get(f"/{TOPIC}/json?poll=1").text.splitlines()]

    def times_told(self, session):
        """How often the session's link has come, alone or in a joined message."""
        lines = [line for message in self.messages() for line in message["message"].splitlines()]
        return sum(line.endswith(f"/s/{session}") for line in lines)

    def _is_up(self):
        with contextlib.suppress(httpx2.TransportError):
            return self._get("/v1/health").json()["healthy"]

    def _get(self, path):
        return httpx2.get(f"http://{self._address}{path}", trust_env=False, verify=False).raise_for_status()
