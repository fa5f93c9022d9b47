"""Which board a delivery is meant for, and what a home remembers of that board. The installed hook carries this source.

A spool file is named `<microseconds>-<sender>-<tag of its address>.<hook or events>`, with `.away` added where that
address is known to be another board's. This home's daemon takes all but those. A loopback address alone does not
say whose it is, since an SSH forward has one too.
"""

import _socket
import contextlib
import os
import re
import sys
import time

AWAY = ".away"
SUFFIXES = (".hook", ".events", AWAY)

_LOOPBACK = re.compile(r"(?i)(?:http://)?(?P<host>127\.[\d.]+|localhost|\[::1\])(?::(?P<port>\w*))?/*")
_ADDRESS = re.compile(r"(?i)https?://[^/]|[^:/]+(?::\d+)?(?:/|$)")
_NOTED_PORT = re.compile(r'"url": "[^"]*:(\d+)"')
_ASK_AGAIN_SECONDS = 10
_COURIER = (
    "import runpy, sys; name = 'board.client.courier'; "
    "runpy.run_path(sys.argv[1])['load'](name); sys.modules[name].main(*sys.argv[2:])"
)
_COURIERS_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "LD_LIBRARY_PATH", "LANG", "LC_ALL")


class Destination:
    def __init__(self, home: str, url: str, token: str) -> None:
        self.home, self.url, self.token = os.path.abspath(home), url.strip().rstrip("/"), token.strip()
        self.spool = os.path.join(self.home, "spool")
        self.tag = _tag(self.url)
        self.record = os.path.join(self.spool, "boards", self.tag)
        """Holds the address, and exists once that is known to be another board's. Its courier locks it."""
        # The hook looks for these two by itself, to stay on its fast path.
        self._known = os.path.join(self.home, "cache", "boards", os.fsencode(self.url).hex())
        self._owed = self._known + ".owed"

    def is_own_daemons(self) -> bool:
        """Whether this home's daemon listens there, or did until it was killed."""
        address = _LOOPBACK.fullmatch(self.url)
        return address is not None and (address["port"] or "80") == own_port(self.home)

    def address_and_token(self) -> tuple[str, str]:
        """This home's living daemon leaves a key for its senders. That never goes to `localhost`, which may be ::1."""
        with contextlib.suppress(OSError, ValueError), open(os.path.join(self.home, "daemon.keys"), "rb") as keys:
            url, pid, token = keys.read().decode().split()[:3]
            if url in (self.url, self.url.replace("//localhost:", "//127.0.0.1:")):
                os.kill(int(pid), 0)
                return url, token
        return self.url, self.token

    def is_elsewhere(self) -> bool:
        if not _LOOPBACK.fullmatch(self.url):
            return bool(_ADDRESS.match(self.url))
        if self.is_own_daemons():
            return False
        made_tokens = any(name.startswith("tokens") for name in _names(os.path.join(self.home, "state")))
        return os.path.exists(self.record) or (bool(self.token) and not made_tokens)

    def waiting(self) -> list[str]:
        """The paths of what was spooled for this address, oldest first."""
        names = (name for name in _names(self.spool) if f"-{self.tag}." in name and name.endswith(SUFFIXES))
        return [os.path.join(self.spool, name) for name in sorted(names) if not name.startswith(".")]

    def note_answer(self) -> None:
        """A board has answered. If it is not this home's, what was kept for its address goes to it."""
        self._mark(self._known)
        if not self.is_own_daemons():
            self._remember()
            if self.waiting():
                self.note_owed()

    def note_spooled(self, is_away: bool) -> None:
        if is_away:
            self._remember()
            self.note_owed()
        else:
            _remove(self._known)  # so that whoever answers next is looked at again

    def note_owed(self) -> None:
        """Hooks queue behind the spool from now on, which keeps their order and spares them the wait."""
        self._mark(self._owed)

    def note_settled(self) -> None:
        _remove(self._owed)

    def is_owed(self) -> bool:
        return os.path.exists(self._owed)

    def lock(self) -> int | None:
        """A descriptor that makes its holder the one courier until it is closed, or None if there is one."""
        import fcntl

        descriptor = os.open(self.record, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(descriptor)
            return None
        return descriptor

    def start_courier(self, hook_script: str) -> None:
        """Starts one if it is needed and none runs. The token goes along in its environment, and is never stored."""
        try:
            if self.is_owed():
                self._remember()
                if (descriptor := self.lock()) is None:
                    return
                os.close(descriptor)
            elif not self._has_unknown_listener():
                return
            import subprocess

            kept = {name: os.environ[name] for name in _COURIERS_VARIABLES if name in os.environ}
            courier = [sys.executable, "-I", "-S", "-c", _COURIER, os.path.abspath(hook_script), self.home, self.url]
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
            self.note_settled()  # with nobody to carry the queue, hooks must not wait behind it

    def _has_unknown_listener(self) -> bool:
        """A board at the far end of a slow forward never answers in time. A courier can wait, and find out."""
        address, asked = _LOOPBACK.fullmatch(self.url), self._known + ".asked"
        if address is None or self.is_own_daemons() or os.path.exists(self._known):
            return False
        if os.path.exists(asked) and time.time() - os.path.getmtime(asked) < _ASK_AGAIN_SECONDS:
            return False
        probe = _socket.socket(_socket.AF_INET6 if address["host"] == "[::1]" else _socket.AF_INET)
        with contextlib.closing(probe):
            probe.settimeout(0.01)
            if probe.connect_ex((address["host"].strip("[]"), int(address["port"] or 80))) != 0:
                return False
        _remove(asked)
        self._mark(asked)
        return True

    def _remember(self) -> None:
        if not os.path.exists(self.record):
            make_folder(self.home, "spool", "boards")
            with open(self.record, "wb", opener=open_private) as record:
                record.write(os.fsencode(self.url))

    def _mark(self, path: str) -> None:
        with contextlib.suppress(OSError):  # it is only a hint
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
    """For a daemon that starts where another board once answered. What waits for that board goes on waiting."""
    for board in other_boards(home):
        if board.is_own_daemons():
            _remove(board.record)
            board.note_settled()
            board.note_spooled(is_away=False)


def own_port(home: str) -> str | None:
    try:
        with open(os.path.join(home, "daemon.json"), encoding="utf-8", errors="replace") as note:
            noted = _NOTED_PORT.search(note.read())
    except OSError:
        return None
    return noted[1] if noted else None


def make_folder(home: str, *names: str) -> None:
    """Owner-only at every level, and without touching the umask, which belongs to the agent."""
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
