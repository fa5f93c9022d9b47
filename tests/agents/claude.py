"""Drives the real Claude Code in a scratch HOME: headless, or as a person would in a terminal (tmux)."""

import json
import os
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from tests.support import BOARD, eventually

PROGRAMS = Path(__file__).parents[2] / ".agents/claude/node_modules/.bin"
MODEL = "claude-opus-4-8"
MADE_UP_KEY = "made-up-key-for-a-scripted-model"


class Claude:
    def __init__(self, user_home, project, model_url):
        self.project = project
        self.settings = user_home / ".claude/settings.json"
        self.terminals = []
        # Not under pytest's folder: the path of a Unix socket has to be short.
        self._scratch = tempfile.TemporaryDirectory(prefix="board-", ignore_cleanup_errors=True)
        self.environment = {
            "HOME": str(user_home),
            "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
            "TMPDIR": self._scratch.name,
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": MADE_UP_KEY,
            "ANTHROPIC_MODEL": MODEL,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
        }
        first_run_answers = {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "theme": "dark",
            "customApiKeyResponses": {"approved": [MADE_UP_KEY[-20:]], "rejected": []},
            "projects": {str(project): {"hasTrustDialogAccepted": True}},
        }
        (user_home / ".claude.json").write_text(json.dumps(first_run_answers))
        self.settings.parent.mkdir(exist_ok=True)
        allowed = ["Bash(echo:*)", "Bash(claude:*)", "Edit"]
        self.settings.write_text(json.dumps({"permissions": {"defaultMode": "default", "allow": allowed}}, indent=2))

    def connect(self, url, home, *options):
        self.run(*BOARD, "connect", "--home", str(home), *options, BOARD_URL=url)

    def headless(self, prompt, **variables):
        """Run `claude -p` to its end. The result also has the session's id, as `session`."""
        session = str(uuid.uuid4())
        result = self.run("claude", "-p", prompt, "--session-id", session, **variables)
        result.session = session
        return result

    def terminal(self):
        terminal = Terminal(self, Path(self._scratch.name) / f"tmux-{len(self.terminals)}")
        self.terminals.append(terminal)
        terminal.wait_for("for shortcuts")
        return terminal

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

    def __init__(self, claude, socket):
        self._claude, self._socket = claude, socket
        self.session = str(uuid.uuid4())
        start = f"exec {PROGRAMS / 'claude'} --session-id {self.session}"
        self._tmux("new-session", "-d", "-x", "160", "-y", "50", start, ";", "set", "remain-on-exit", "on")
        pid, self.tty, self.pane = self._tmux("display", "-p", "#{pane_pid} #{pane_tty} #{pane_id}").split()
        self.pid = int(pid)

    def screen(self):
        return self._tmux("capture-pane", "-p")

    def wait_for(self, text):
        # Giving the screen in place of True puts it in the report of a failure.
        eventually(lambda: text in (screen := self.screen()) or screen, seconds=40)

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
        return self._claude.run("tmux", "-f", os.devnull, "-S", str(self._socket), *arguments).stdout
