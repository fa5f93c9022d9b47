"""One daemon to a home, and the note by which commands find it."""

import contextlib
import json
import os
from collections.abc import Iterator

import filelock

from board.home import Home
from board.store.files import write_whole


class HomeInUse(Exception):
    pass


@contextlib.contextmanager
def own_home(home: Home) -> Iterator[None]:
    """The system frees the lock when the process dies, however it dies."""
    lock = filelock.FileLock(home.root / "daemon.lock", mode=0o600)
    try:
        # With no address noted, the holder is a command at work while the daemon is down, and will soon be done.
        lock.acquire(timeout=0.3 if _noted_url(home) else 5)
    except filelock.Timeout:
        where = f", at {url}" if (url := _noted_url(home)) else ""
        raise HomeInUse(f"a board is already running on {home.root}{where}") from None
    try:
        _forget_url(home)
        yield
    finally:
        _forget_url(home)
        lock.release()


def _forget_url(home: Home) -> None:
    with contextlib.suppress(OSError):
        (home.root / "daemon.json").unlink()


def note_url(home: Home, url: str) -> None:
    with contextlib.suppress(OSError):
        write_whole(home.root / "daemon.json", json.dumps({"v": 1, "url": url, "pid": os.getpid()}).encode())


def running_url(home: Home) -> str | None:
    """Where this home's daemon answers, if one runs."""
    url = _noted_url(home)
    if url is None:
        return None
    try:
        with filelock.FileLock(home.root / "daemon.lock", mode=0o600, blocking=False):
            return None
    except (filelock.Timeout, OSError):
        return url


def _noted_url(home: Home) -> str | None:
    try:
        return str(json.loads((home.root / "daemon.json").read_bytes())["url"])
    except (OSError, ValueError, LookupError, TypeError):
        return None
