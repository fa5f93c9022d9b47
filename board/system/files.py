"""Owner-only files that are never seen half written, the syncing that carries them through a power cut, and locks."""

import contextlib
import fcntl
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# Without O_NONBLOCK, a pipe that someone left among the files would hang the daemon.
OPEN_FLAGS = getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)

_LOCK_POLL_SECONDS = 0.01


class FileStamp(NamedTuple):
    """A file's inode, size and modification time, which are compared to notice a change without reading the file."""

    inode: int = 0
    size: int = 0
    mtime_ns: int = 0

    @classmethod
    def of(cls, stat: os.stat_result) -> "FileStamp":
        return cls(stat.st_ino, stat.st_size, stat.st_mtime_ns)


def stamp_of(path: str | Path) -> FileStamp | None:
    try:
        return FileStamp.of(os.stat(path))
    except OSError:
        return None


def open_private(path: str | Path, flags: int) -> int:
    """An opener for `open`."""
    return os.open(path, flags | OPEN_FLAGS, 0o600)


@contextlib.contextmanager
def locked(path: Path, seconds: float = math.inf) -> Iterator[None]:
    """Holds a lock file, which the system frees if the process dies. Raises BlockingIOError after `seconds`."""
    deadline = time.monotonic() + seconds
    with open(path, "ab", opener=open_private) as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_LOCK_POLL_SECONDS)
        yield


def write_whole(path: Path, data: bytes, *, sync: bool = False) -> None:
    draft = path.with_name(f".draft-{os.getpid()}")
    try:
        with open(draft, "wb", opener=open_private) as file:
            file.write(data)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise


def sync_to_disk(paths: set[str]) -> None:
    """Syncs these files and folders, and raises only after it has tried them all. It blocks, so call it in a thread."""
    failure = None
    for path in paths:
        try:
            if os.name == "nt" and os.path.isdir(path):
                continue
            descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            continue
        except OSError as error:
            failure = error
    if failure:
        raise failure
