"""Takes deliveries to a board over HTTP, and as a process of its own empties the spool once that board is back.

The installed hook carries this source.
"""

import contextlib
import http.client
import json
import os
import signal
import time
from urllib.parse import urlsplit

from board.client.destination import AWAY, Destination, open_private

TIMEOUT_SECONDS = 10.0
NEVER_TAKEN = (400, 413, 422)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 5.0
_GIVE_UP_SECONDS = 24 * 60 * 60


class Undelivered(Exception):
    """The board may take it later."""


class NotAllowed(Undelivered):
    """It will not take it with this token."""


def post_events(to: Destination, lines: list[bytes]) -> list[tuple[bytes, str]]:
    """Gives the lines that the board will never take, and why. It refuses a batch whole, so halving finds them."""
    status, reply = _request(to, "POST", "/api/events", b"\n".join(lines))
    if status == 200 and reply.get("ok") is True:
        return []
    if status not in NEVER_TAKEN or (status != 413 and reply.get("ok") is not False):  # a proxy may send the 413
        raise _failure(status, reply)
    if len(lines) == 1:
        return [(lines[0], str(reply.get("detail", "it is too large")))]
    half = len(lines) // 2
    return post_events(to, lines[:half]) + post_events(to, lines[half:])


def forward(to: Destination) -> None:
    """Oldest first. A file goes only once the board has it, and the board stores a second copy of it once."""
    waiting = to.waiting()
    if waiting:
        _request(to, "GET", "/healthz")  # a daemon of this home that is starting has noted its address by its answer
    for path in waiting:
        if path.endswith(AWAY) and to.is_own_daemons():
            continue  # meant for the board that had this address before
        with contextlib.suppress(FileNotFoundError):
            with open(path, "rb") as file:
                header, _, body = file.read().partition(b"\n")
            if refused := _deliver(to, header, body):
                with open(path.removesuffix(AWAY) + ".refused", "wb", opener=open_private) as aside:
                    aside.write(header + b"\n" + refused)
            os.unlink(path)


def main(home: str, url: str) -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # the hook's shell ignores it
    to = Destination(home, url, os.environ.get("BOARD_TOKEN", ""))
    if not os.path.exists(to.record) and "ok" in _request(to, "GET", "/healthz")[1]:
        to.note_answer()
    if not os.path.exists(to.record):
        return
    # A hook that spooled just as the lock was let go has started no courier, so look once more after that.
    while (lock := to.lock()) is not None:
        is_done = _keep_forwarding(to)
        to.note_settled()
        os.close(lock)
        if not is_done or not to.waiting():
            return


def _keep_forwarding(to: Destination) -> bool:
    """False if it gave up. The next sender starts another courier, perhaps with a better token."""
    pause, deadline = _FIRST_PAUSE, time.monotonic() + _GIVE_UP_SECONDS
    while to.waiting():
        if to.is_own_daemons() or time.monotonic() > deadline:
            return False
        seen = os.stat(to.spool).st_mtime_ns
        try:
            forward(to)
            pause = _FIRST_PAUSE
        except (NotAllowed, OSError):
            return False
        except Undelivered:
            until, pause = time.monotonic() + pause, min(2 * pause, _LONGEST_PAUSE)
            time.sleep(_FIRST_PAUSE)
            # An agent that is at work should not have to sit out a long pause.
            while time.monotonic() < until and os.stat(to.spool).st_mtime_ns == seen:
                time.sleep(_FIRST_PAUSE)
    return True


def _deliver(to: Destination, header: bytes, body: bytes) -> bytes:
    """Gives what was refused for good."""
    version, _, rest = header.decode("ascii", "replace").partition(" ")
    kind, _, query = rest.partition(" ")
    if version != "1" or not kind.isalnum() or not (rest.isascii() and rest.isprintable()):
        return body
    if kind == "events":
        return b"\n".join(line for line, _ in post_events(to, body.split(b"\n")))
    status, reply = _request(to, "POST", f"/hooks/{kind}", body, {"Board-Hook": query})
    if status in (200, 204) and (status == 204 or reply):
        return b""
    # One payload that a sound board has no route for, or fails on, must not hold up the rest for ever.
    if status in NEVER_TAKEN or (status in (404, 500) and _request(to, "GET", "/healthz")[1].get("ok") is True):
        return body
    raise _failure(status, reply)


def _failure(status: int, reply: dict[str, object]) -> Undelivered:
    kind = NotAllowed if status in (401, 403) else Undelivered
    return kind(f"it answered {status}: {reply.get('detail', 'not as a board does')}")


def _request(
    to: Destination, method: str, path: str, body: bytes | None = None, headers: dict[str, str] | None = None
) -> tuple[int, dict[str, object]]:
    url, token = to.address_and_token()
    if not (token.isascii() and token.isprintable()):
        raise NotAllowed("the token holds characters that no token has")
    headers = {"Content-Type": "application/json", **(headers or {})}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    try:
        address = urlsplit(url if "://" in url else f"http://{url}")
        kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
        if address.scheme not in ("http", "https"):
            raise ValueError("the address must be like http://host:port")
        with contextlib.closing(kind(address.netloc, timeout=TIMEOUT_SECONDS)) as connection:
            connection.connect()
            # The board refuses some requests without reading them, and its reply says why.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, address.path.rstrip("/") + path, body, headers)
            with connection.getresponse() as response:
                status, text = response.status, response.read(65536)
    except (ValueError, OverflowError, http.client.InvalidURL) as error:  # also a certificate that is not trusted
        raise NotAllowed(str(error)) from None
    except (OSError, http.client.HTTPException) as error:
        raise Undelivered(str(error) or type(error).__name__) from None
    try:
        reply = json.loads(text)
    except ValueError:
        reply = None
    return status, reply if isinstance(reply, dict) else {}
