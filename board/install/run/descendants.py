"""Finds the agent CLIs' sessions that a process runs, itself or through its descendants, where that is certain."""

import contextlib
import re

import psutil

from board.agents.catalog import AGENTS

_ROLLOUT = re.compile(r"/rollout-[\dT-]{19}-([0-9a-f-]{36})\.jsonl\Z")


def sessions_under(pid: int) -> dict[str, int]:
    """Each session's id, and the pid that runs it."""
    found = {}
    for agent_process in (agent_process for source in AGENTS for agent_process in source.running_processes()):
        with contextlib.suppress(psutil.Error):
            process = agent_process.find()
            if process and pid in (member.pid for member in (process, *process.parents())):
                found[agent_process.session_id] = agent_process.pid
    with contextlib.suppress(psutil.Error):
        found |= _codex_session(psutil.Process(pid))
    return found


def _codex_session(command: psutil.Process) -> dict[str, int]:
    """Codex holds its transcript open. With subagents it holds several, and its own is the oldest."""
    if not any(word.rpartition("/")[2] in ("codex", "codex.js") for word in command.cmdline()[:2]):
        return {}
    for process in (command, *command.children()):  # npm installs a launcher
        # The shared daemon holds other terminals' sessions.
        if "app-server" not in process.cmdline():
            # It reads other sessions' transcripts too, and only Linux says which are open for writing.
            paths = sorted(file.path for file in process.open_files() if getattr(file, "mode", "r") != "r")
            if rollout := next(filter(None, map(_ROLLOUT.search, paths)), None):
                return {rollout[1]: process.pid}
    return {}
