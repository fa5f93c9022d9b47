"""What `board run -- codex` needs in order to put its labels on the right session."""

import re
import subprocess

import psutil

from board.agents.codex.launch import HEADLESS_SUBCOMMANDS

_ROLLOUT = re.compile(r"/rollout-[\dT-]{19}-([0-9a-f-]{36})\.jsonl\Z")


def without_shared_server(command: tuple[str, ...]) -> tuple[str, ...]:
    """Adds `--no-daemon` where the release has it, because the shared server's hooks would not see the run's labels."""
    if any(re.match("--no-daemon$|--remote", word) for word in command):
        return command
    if len(command) > 1 and command[1] in HEADLESS_SUBCOMMANDS:
        return command  # a headless run always has a process of its own
    try:
        usage = subprocess.run([command[0], "--help"], stdin=subprocess.DEVNULL, capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return command
    return (command[0], "--no-daemon", *command[1:]) if b"--no-daemon" in usage else command


def sessions_of_command(command: psutil.Process) -> dict[str, int]:
    """Codex keeps its transcript open. With subagents it keeps several open, and the oldest is its own."""
    if not any(word.rpartition("/")[2] in ("codex", "codex.js") for word in command.cmdline()[:2]):
        return {}
    for process in (command, *command.children()):  # npm installs a launcher, which starts the real program
        # The shared server has other terminals' transcripts open.
        if "app-server" not in process.cmdline():
            # Codex also reads other sessions' transcripts. Only Linux says which files are open for writing.
            paths = sorted(file.path for file in process.open_files() if getattr(file, "mode", "r") != "r")
            if rollout := next(filter(None, map(_ROLLOUT.search, paths)), None):
                return {rollout[1]: process.pid}
    return {}
