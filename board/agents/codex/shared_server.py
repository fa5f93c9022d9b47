"""Finds the background server that runs a Codex session, and the terminals that may be attached to it."""

import contextlib
import os
from collections.abc import Iterator

import psutil

from board.agents.codex.launch import HEADLESS_SUBCOMMANDS, is_shared_server

_NOT_ATTACHED = frozenset({*HEADLESS_SUBCOMMANDS, "app-server", "mcp-server", "--no-daemon"})
_FOLDER_FLAGS = ("-C", "--cd", "--all", "--remote")


def holding(session_id: str) -> psutil.Process | None:
    """A server keeps the rollout of each of its sessions open."""
    for process, arguments in _codex_processes():
        with contextlib.suppress(psutil.Error):
            if is_shared_server(arguments) and any(session_id in file.path for file in process.open_files()):
                return process
    return None


def terminals(session_id: str, folder: str) -> set[int]:
    """Nothing says which session a terminal shows, so this gives all that are in its folder, or may have gone there."""
    found = set()
    for process, arguments in _codex_processes():
        if "--no-daemon" in arguments or not _NOT_ATTACHED.isdisjoint(arguments[1:2]):
            continue
        with contextlib.suppress(psutil.Error):
            may_be_elsewhere = any(word == session_id or word.startswith(_FOLDER_FLAGS) for word in arguments)
            if may_be_elsewhere or process.cwd() == os.path.realpath(folder):
                found.add(process.pid)
    return found


def _codex_processes() -> Iterator[tuple[psutil.Process, list[str]]]:
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.name() in ("codex", "codex.exe") and (arguments := process.cmdline()):
                yield process, arguments
