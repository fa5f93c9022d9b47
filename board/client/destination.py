"""The board that a delivery is meant for, and what a home remembers about that board. Part of the installed hook.

A spool file is named `<microseconds>-<random>-<tag of its address>.<hook or events>`. The suffix `.away` is added when
the address is known to be another board's, and this home's daemon leaves such files alone. A loopback address may be
another board's too, for example through an SSH forward.
"""

import _socket
import contextlib
import os
import re
import sys
import time

from board.client.hook import marker_paths, own_daemon_keys

AWAY = ".away"
SUFFIXES = (".hook", ".events", AWAY)

_LOOPBACK = re.compile(r"(?i)(?:http://)?(?P<host>127\.[\d.]+|localhost|\[::1\])(?::(?P<port>\w*))?/*")
_ADDRESS = re.compile(r"(?i)https?://[^/]|[^:/]+(?::\d+)?(?:/|$)")
_NOTED_PORT = re.compile(r'"url": "[^"]*:(\d+)"')
_PROBE_INTERVAL_SECONDS = 10
_COURIER_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "courier_main.py")
_COURIER_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "LD_LIBRARY_PATH", "LANG", "LC_ALL")


class Destination:
    """One board's address and token, and the spool of the home that sends to it."""

    def __init__(self, home: str, url: str, token: str) -> None:
        self.home, self.url, self.token = os.path.abspath(home), url.strip().rstrip("/"), token.strip()
        self.spool = os.path.join(self.home, "spool")
        self.tag = _tag(self.url)
        self.record = os.path.join(self.spool, "boards", self.tag)
        """A file that holds the address, and exists once that is known to be another board's. The courier locks it."""
        self._answered_marker, self._backlog_marker = marker_paths(self.home, self.url)

    def is_own_daemon(self) -> bool:
        """Whether this home's daemon listens at the address, or did until it was killed."""
        address = _LOOPBACK.fullmatch(self.url)
        return address is not None and (address["port"] or "80") == own_port(self.home)

    def address_and_token(self) -> tuple[str, str]:
        """For this home's running daemon, the token is the one that the daemon left in the home."""
        keys = own_daemon_keys(self.home, self.url)
        return keys[:2] if keys else (self.url, self.token)

    def is_other_board(self) -> bool:
        if not _LOOPBACK.fullmatch(self.url):
            return bool(_ADDRESS.match(self.url))
        if self.is_own_daemon():
            return False
        made_tokens = any(name.startswith("tokens") for name in _names(os.path.join(self.home, "state")))
        return os.path.exists(self.record) or (bool(self.token) and not made_tokens)

    def waiting(self) -> list[str]:
        """The paths of the files that were spooled for this address, oldest first."""
        names = (name for name in _names(self.spool) if f"-{self.tag}." in name and name.endswith(SUFFIXES))
        return [os.path.join(self.spool, name) for name in sorted(names) if not name.startswith(".")]

    def note_answer(self) -> None:
        """Records that a board answered. If the board is another home's, the files spooled for it become a backlog."""
        self._create_marker(self._answered_marker)
        if not self.is_own_daemon():
            self._record_as_other_board()
            if self.waiting():
                self.note_backlog()

    def note_spooled(self, is_away: bool) -> None:
        if is_away:
            self._record_as_other_board()
            self.note_backlog()
        else:
            _remove(self._answered_marker)  # the next board to answer there may be a different one

    def note_backlog(self) -> None:
        """From now on hooks spool without trying the board, which keeps their order and spares them the wait."""
        self._create_marker(self._backlog_marker)

    def clear_backlog(self) -> None:
        _remove(self._backlog_marker)

    def has_backlog(self) -> bool:
        return os.path.exists(self._backlog_marker)

    def lock(self) -> int | None:
        """Takes the courier's lock, and returns the descriptor that holds it. None if another courier has the lock."""
        import fcntl

        descriptor = os.open(self.record, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(descriptor)
            return None
        return descriptor

    def start_courier(self) -> None:
        """Starts a courier if needed. The token is passed in its environment, and is never stored."""
        try:
            if self.has_backlog():
                self._record_as_other_board()
                if (descriptor := self.lock()) is None:
                    return
                os.close(descriptor)
            elif not self._has_unknown_listener():
                return
            import subprocess

            kept = {name: os.environ[name] for name in _COURIER_VARIABLES if name in os.environ}
            courier = [sys.executable, "-I", "-S", _COURIER_SCRIPT, self.home, self.url]
            # The shell exits at once, so the agent is left with no child and no open pipe to wait for.
            subprocess.run(
                ["/bin/sh", "-c", '"$@" >/dev/null 2>&1 &', "sh", *courier],
                env=kept | {"BOARD_TOKEN": self.token},
                stdin=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
                check=True,
            )
        except Exception:
            self.clear_backlog()  # with no courier, hooks must try the board themselves

    def _has_unknown_listener(self) -> bool:
        """A board behind a slow SSH forward never answers a hook in time, but a courier can wait for its answer."""
        address, probe_marker = _LOOPBACK.fullmatch(self.url), self._answered_marker + ".asked"
        if address is None or self.is_own_daemon() or os.path.exists(self._answered_marker):
            return False
        if os.path.exists(probe_marker) and time.time() - os.path.getmtime(probe_marker) < _PROBE_INTERVAL_SECONDS:
            return False
        probe = _socket.socket(_socket.AF_INET6 if address["host"] == "[::1]" else _socket.AF_INET)
        with contextlib.closing(probe):
            probe.settimeout(0.01)
            if probe.connect_ex((address["host"].strip("[]"), int(address["port"] or 80))) != 0:
                return False
        _remove(probe_marker)
        self._create_marker(probe_marker)
        return True

    def _record_as_other_board(self) -> None:
        if not os.path.exists(self.record):
            make_folder(self.home, "spool", "boards")
            with open(self.record, "wb", opener=open_private) as record:
                record.write(os.fsencode(self.url))

    def _create_marker(self, path: str) -> None:
        with contextlib.suppress(OSError):  # a marker is only a hint
            make_folder(self.home, "cache", "boards")
            os.close(open_private(path, os.O_WRONLY | os.O_CREAT))


def other_boards(home: str) -> list[Destination]:
    """The addresses that this home knows to be other boards'."""
    folder = os.path.join(home, "spool", "boards")
    found = []
    for name in _names(folder):
        with contextlib.suppress(OSError), open(os.path.join(folder, name), "rb") as record:
            found.append(Destination(home, os.fsdecode(record.read()), ""))
    return found


def reclaim_own_address(home: str) -> None:
    """Called when the daemon starts, in case another board once had its address. That board's files stay spooled."""
    for board in other_boards(home):
        if board.is_own_daemon():
            _remove(board.record)
            board.clear_backlog()
            board.note_spooled(is_away=False)


def own_port(home: str) -> str | None:
    try:
        with open(os.path.join(home, "daemon.json"), encoding="utf-8", errors="replace") as note:
            noted = _NOTED_PORT.search(note.read())
    except OSError:
        return None
    return noted[1] if noted else None


def make_folder(home: str, *names: str) -> None:
    """Makes every level owner-only without changing the umask, which belongs to the agent's process."""
    for depth in range(len(names) + 1):
        os.makedirs(os.path.join(home, *names[:depth]), mode=0o700, exist_ok=True)


def open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _tag(url: str) -> str:
    import hashlib

    return hashlib.blake2b(os.fsencode(url), digest_size=8).hexdigest()


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
