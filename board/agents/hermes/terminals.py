"""Finds the terminals in which Hermes may be showing a session."""

import contextlib
import os

import psutil

_NOT_A_CHAT = frozenset({"gateway", "logs", "sessions", "dashboard", "acp", "cron"})


def terminals(session_id: str, folder: str) -> set[int]:
    """Hermes records no process, so this gives every one that may be a chat."""
    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            may_be_hermes = process.name().lower().startswith(("hermes", "python"))
            arguments = process.cmdline() if may_be_hermes else []
            if "hermes" in map(os.path.basename, arguments[:2]) and _NOT_A_CHAT.isdisjoint(arguments):
                found.add(process.pid)
    return found
