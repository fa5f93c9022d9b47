"""Finds out whether the home takes writes, also while nothing is being written to it."""

import os
import tempfile
from pathlib import Path

from board.system.home import Home

_PROBE_BYTES = 32 << 10


def looks_unwritable(home: Home) -> bool:
    """A quick guess that writes nothing. `write_fault` gives the answer."""
    return any(map(_looks_unwritable, _folders(home)))


def write_fault(home: Home) -> str | None:
    """Why a small file cannot be written in the home, or None if it can."""
    try:
        for folder in _folders(home):
            with tempfile.TemporaryFile(dir=folder, prefix=".probe-") as file:
                file.write(os.urandom(_PROBE_BYTES))  # a file system that compresses would store zeros in no space
    except OSError as error:
        return error.strerror or str(error)
    return None


def _folders(home: Home) -> tuple[Path, ...]:
    return home.root, home.sessions, home.state


def _looks_unwritable(folder: Path) -> bool:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return True
    is_full = disk.f_blocks and disk.f_bavail * disk.f_frsize < _PROBE_BYTES
    return bool(is_full or (disk.f_files and not disk.f_favail) or not os.access(folder, os.W_OK))
