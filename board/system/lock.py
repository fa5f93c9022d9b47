"""The lock that allows one daemon for each home, and the files that give commands and the hook its address and keys."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from typing import NamedTuple

from board.system.files import locked, write_whole
from board.system.home import Home
from board.system.writable import write_fault


class HomeInUse(Exception):
    """Another process holds the home's lock."""


class Keys(NamedTuple):
    """Each run of the daemon makes new keys, so a key that is sent to a later holder of the port is useless."""

    hook: str
    """Lets the local hook post."""
    seal: str
    """Signs the daemon's answers to the hook. This key is never sent, so another program cannot forge an answer."""
    commands: str
    """Lets the owner's commands do everything."""


@contextlib.contextmanager
def own_home(home: Home) -> Iterator[None]:
    """Holds the home's lock. The operating system frees the lock if the process dies, so it is never stale."""
    with contextlib.ExitStack() as held:
        try:
            # If no address is recorded, the lock's holder is an offline command, which is worth waiting for.
            held.enter_context(locked(home.root / "daemon.lock", 0.3 if _noted_url(home) else 5))
        except BlockingIOError:
            where = f", at {url}" if (url := _noted_url(home)) else ""
            if not url and (fault := write_fault(home)):
                where = f", but it cannot store events or note its address ({fault}): free some space, or set BOARD_URL"
            raise HomeInUse(f"a board is already running on {home.root}{where}") from None
        _forget_url(home)
        held.callback(_forget_url, home)
        yield


@contextlib.contextmanager
def daemon_starting(home: Home) -> Iterator[None]:
    """Shows that a daemon is waiting for the home's lock, so that `board mcp` gives the lock up at once."""
    with open(os.open(home.root / "starting.lock", os.O_RDWR | os.O_CREAT, 0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_daemon_starting(home: Home) -> bool:
    """The lock that this tries is a shared one, so two processes that ask at once do not see each other."""
    with contextlib.suppress(OSError), open(home.root / "starting.lock") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _forget_url(home: Home) -> None:
    for name in ("daemon.keys", "daemon.json"):
        with contextlib.suppress(OSError):
            (home.root / name).unlink()


def note_url(home: Home, url: str, keys: Keys) -> bool:
    """False if the disk refused."""
    try:
        # The keys are separated by spaces, because importing a JSON parser would slow the hook.
        write_whole(home.root / "daemon.keys", " ".join((url, str(os.getpid()), *keys)).encode())
        write_whole(home.root / "daemon.json", json.dumps({"v": 1, "url": url, "pid": os.getpid()}).encode())
    except OSError:
        return False
    return True


def running_url(home: Home) -> str | None:
    """Where this home's daemon answers, if one runs."""
    url = _noted_url(home)
    if url is None:
        return None
    try:
        with locked(home.root / "daemon.lock", 0):
            return None
    except OSError:
        return url


def running_keys(home: Home) -> tuple[str, Keys] | None:
    """The keys of this home's daemon, if one runs, and the only address to which they may be sent."""
    try:
        url, _pid, hook, seal, commands = (home.root / "daemon.keys").read_text().split()[:5]
    except (OSError, ValueError):
        return None
    return (url, Keys(hook, seal, commands)) if running_url(home) == url else None


def noted_pid(home: Home) -> int | None:
    """The process id that this home's daemon last wrote down."""
    try:
        return int(json.loads((home.root / "daemon.json").read_bytes())["pid"])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _noted_url(home: Home) -> str | None:
    try:
        return str(json.loads((home.root / "daemon.json").read_bytes())["url"])
    except (OSError, ValueError, LookupError, TypeError):
        return None
