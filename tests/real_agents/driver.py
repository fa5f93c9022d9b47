"""Drives a real agent CLI in a scratch HOME: headless, or as a person would in a terminal (tmux)."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support import BOARD, eventually

INSTALLED = Path(__file__).parents[2] / ".agents"
MADE_UP_KEY = "made-up-key-for-a-scripted-model"


class Driver:
    def __init__(self, name, package, user_home, project, **variables):
        self.name = name
        self.project = project
        self.programs = INSTALLED / package / "node_modules/.bin"
        self.terminals = []
        # Not under pytest's folder: the path of a Unix socket has to be short.
        self._scratch = tempfile.TemporaryDirectory(prefix="board-", ignore_cleanup_errors=True)
        self.scratch = Path(self._scratch.name)
        self.environment = variables | {
            "HOME": str(user_home),
            "PATH": f"{self.programs}{os.pathsep}{os.environ['PATH']}",
            "TMPDIR": self._scratch.name,
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
        }

    def connect(self, url, home, *options):
        return self.run(*BOARD, "connect", self.name, "--home", str(home), *options, BOARD_URL=url)

    def open_terminal(self, command, **variables):
        self.terminals.append(Terminal(self, self.scratch / f"tmux-{len(self.terminals)}", command, variables))
        return self.terminals[-1]

    def run(self, *command, **variables):
        result = subprocess.run(
            command,
            cwd=self.project,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def close(self):
        for terminal in self.terminals:
            terminal.close()
        self._scratch.cleanup()


class Terminal:
    """The TUI, in a tmux server of its own."""

    def __init__(self, driver, socket, command, variables):
        self._driver, self.socket, self._variables = driver, socket, variables
        self._tmux("new-session", "-d", "-x", "160", "-y", "50", f"exec {command}", ";", "set", "remain-on-exit", "on")
        pid, self.tty, self.pane = self._tmux("display", "-p", "#{pane_pid} #{pane_tty} #{pane_id}").split()
        self.pid = int(pid)

    def screen(self):
        return self._tmux("capture-pane", "-p")

    def wait_for(self, text):
        # Giving the screen in place of True puts it in the report of a failure.
        eventually(lambda: text in (screen := self.screen()) or screen, seconds=60)

    def submit(self, text):
        self._tmux("send-keys", "-l", text)
        self.wait_for(text)
        self.press("Enter")

    def press(self, key):
        time.sleep(0.5)  # the TUI takes a key that comes at once for part of a paste, or for a slip
        self._tmux("send-keys", key)

    def close(self):
        self._tmux("kill-server")

    def _tmux(self, *arguments):
        return self._driver.run("tmux", "-f", os.devnull, "-S", str(self.socket), *arguments, **self._variables).stdout
