"""Posts events and spool files to a board. Part of the installed hook.

The courier is a detached process that waits for another home's board to come back, and then empties the spool into it.
"""

import contextlib
import os
import signal
import time

from board.client import transport
from board.client.destination import AWAY, Destination, open_private

TIMEOUT_SECONDS = 10.0
_PERMANENT_REFUSALS = (400, 413, 422)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 5.0
_GIVE_UP_SECONDS = 24 * 60 * 60


class Undelivered(Exception):
    """The board did not accept a delivery, but may do so later."""


class NotAllowed(Undelivered):
    """The board will not accept a delivery with this token or at this address."""


def post_events(to: Destination, lines: list[bytes]) -> list[tuple[bytes, str]]:
    """Returns the lines that the board refuses, and why. It refuses a batch whole, so a refused batch is halved."""
    status, reply = _request(to, "POST", "/api/events", b"\n".join(lines))
    if status == 200 and reply.get("ok") is True:
        return []
    if status not in _PERMANENT_REFUSALS or (
        status != 413 and reply.get("ok") is not False
    ):  # a proxy may send the 413
        raise _failure(status, reply)
    if len(lines) == 1:
        return [(lines[0], str(reply.get("detail", "it is too large")))]
    half = len(lines) // 2
    return post_events(to, lines[:half]) + post_events(to, lines[half:])


def forward(to: Destination) -> None:
    """Sends the spool files, oldest first, and deletes each once the board has it. Sending one twice is harmless."""
    waiting = to.waiting()
    if waiting:
        # If this home's own daemon is starting there, it has recorded its address by the time it answers.
        _request(to, "GET", "/healthz")
    for path in waiting:
        if path.endswith(AWAY) and to.is_own_daemon():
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
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # the hook's shell ignores TERM, and that is inherited
    to = Destination(home, url, os.environ.get("BOARD_TOKEN", ""))
    if not os.path.exists(to.record) and "ok" in _request(to, "GET", "/healthz")[1]:
        to.note_answer()
    if not os.path.exists(to.record):
        return
    # A hook that spooled just before the lock was released has started no courier, so check again afterwards.
    while (lock := to.lock()) is not None:
        is_done = _keep_forwarding(to)
        to.clear_backlog()
        os.close(lock)
        if not is_done or not to.waiting():
            return


def _keep_forwarding(to: Destination) -> bool:
    """Returns False on giving up. The next sender then starts another courier, perhaps with a better token."""
    pause, deadline = _FIRST_PAUSE, time.monotonic() + _GIVE_UP_SECONDS
    while to.waiting():
        if to.is_own_daemon() or time.monotonic() > deadline:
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
            # A new spool file ends the pause early, so that a working agent shows up soon.
            while time.monotonic() < until and os.stat(to.spool).st_mtime_ns == seen:
                time.sleep(_FIRST_PAUSE)
    return True


def _deliver(to: Destination, header: bytes, body: bytes) -> bytes:
    """Sends one spool file. Returns the part of its body that the board will never accept."""
    version, _, rest = header.decode("ascii", "replace").partition(" ")
    kind, _, query = rest.partition(" ")
    if version != "1" or not kind.isalnum() or not (rest.isascii() and rest.isprintable()):
        return body
    if kind == "events":
        return b"\n".join(line for line, _ in post_events(to, body.split(b"\n")))
    status, reply = _request(to, "POST", f"/hooks/{kind}", body, {"Board-Hook": f"{query}&late=1"})
    if status in (200, 204) and (status == 204 or reply):
        return b""
    # A payload that a healthy board has no route for, or fails on, must not block the spool for ever.
    if status in _PERMANENT_REFUSALS or (status in (404, 500) and _request(to, "GET", "/healthz")[1].get("ok") is True):
        return body
    raise _failure(status, reply)


def _failure(status: int, reply: dict[str, object]) -> Undelivered:
    kind = NotAllowed if status in (401, 403) else Undelivered
    return kind(f"it answered {status}: {reply.get('detail', 'not as a board does')}")


def _request(
    to: Destination, method: str, path: str, body: bytes | None = None, headers: dict[str, str] | None = None
) -> tuple[int, dict[str, object]]:
    url, token = to.address_and_token()
    headers = {"Content-Type": "application/json", **(headers or {})}
    try:
        with transport.request(method, url, path, body, token=token, headers=headers, timeout=TIMEOUT_SECONDS) as reply:
            return reply.status, transport.json_object(reply.read(65536)) or {}
    except transport.NoAnswer as error:
        raise (NotAllowed if isinstance(error, transport.Misconfigured) else Undelivered)(str(error)) from None
