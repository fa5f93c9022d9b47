"""Tells whether anything but the board has written to an SQLite file under `cache/`.

SQLite keeps no checksums, so it reads a changed number or word as the truth. After each write, the board therefore
seals the file by rounding its modification time down to a whole second. Any later write, by another program or by a
process that was killed halfway, leaves a fraction. Unlike a checksum, this costs the same for a file of any size.
"""

import contextlib
import os
import sqlite3
from pathlib import Path

_SECOND = 10**9


def seal(path: Path | str) -> None:
    with contextlib.suppress(OSError):
        whole = os.stat(path).st_mtime_ns // _SECOND * _SECOND
        os.utime(path, ns=(whole, whole))


def check(path: Path | str) -> None:
    """Raises sqlite3.DatabaseError, as other damage does, if the file is gone or was written after it was sealed."""
    try:
        modified = os.stat(path).st_mtime_ns
    except OSError as error:
        raise sqlite3.DatabaseError(f"{os.path.basename(path)}: {error.strerror}") from None
    if modified % _SECOND:
        try:
            os.utime(path, ns=(modified, modified))
        except OSError:
            return  # no file can be sealed on a file system that refuses this
        raise sqlite3.DatabaseError(f"{os.path.basename(path)} was changed by another program, or left half written")
