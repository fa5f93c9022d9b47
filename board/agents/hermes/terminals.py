"""Finds the terminals in which Hermes may be showing a session."""

import contextlib
import os

import psutil


def terminals(session_id: str, folder: str) -> set[int]:
    """Hermes records no process, so this gives every one that runs its command."""
    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            may_be_hermes = process.name().lower().startswith(("hermes", "python"))
            if may_be_hermes and "hermes" in map(os.path.basename, process.cmdline()[:2]):
                found.add(process.pid)
    return found
