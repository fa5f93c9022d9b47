"""Waits for the owner's answer to a permission request. Part of the installed hook."""

import hashlib
import hmac
import os
import time
from collections.abc import Callable

from board.client.hook import ANSWER_TIMEOUT_SECONDS, own_daemon_keys
from board.client.transport import NoAnswer, request

AGAIN = "again"
"""Is in the context of a request that an earlier run of the daemon left unanswered, and whose dialog is still open."""

_MAX_REPLY_BYTES = 64 * 1024
_POLL_SECONDS = 0.25


def seal(key: str, nonce: str, payload: bytes, reply: bytes) -> str:
    """A signature that ties a reply to the daemon with the key, to one run of the hook, and to its request."""
    digests = b"".join(hashlib.sha256(part).digest() for part in (nonce.encode(), payload, reply))
    return hmac.new(key.encode(), digests, "sha256").hexdigest()


def ask(url: str, home: str, cli: str, query: str, payload: bytes, is_dialog_open: Callable[[float], bool]) -> bytes:
    """Returns the hook's output. Unless the daemon signed the reply that is empty, which leaves the dialog open.

    If the daemon stops, the hook asks the next one. It waits for that only while the agent itself says that the dialog
    is open, so it never holds a dialog back, and it ends as soon as the terminal has answered.
    """
    deadline = time.monotonic() + ANSWER_TIMEOUT_SECONDS
    daemon, context = own_daemon_keys(home, url), query
    while daemon and (seconds_left := deadline - time.monotonic()) > 0:
        try:
            return _ask_daemon(*daemon, cli, context, payload, seconds_left)
        except NoAnswer:
            stopped, opened_by = daemon, time.time() + _POLL_SECONDS
        while daemon in (None, stopped):
            time.sleep(_POLL_SECONDS)
            if time.monotonic() > deadline or not is_dialog_open(opened_by):
                return b""
            daemon = own_daemon_keys(home, url)
        context = f"{query}&{AGAIN}=1"
    return b""


def _ask_daemon(url: str, token: str, key: str, cli: str, query: str, payload: bytes, timeout: float) -> bytes:
    nonce = os.urandom(16).hex()
    headers = {"Board-Hook": query, "Board-Nonce": nonce}
    path = f"/hooks/{cli}/permission"
    with request("POST", url, path, payload, token=token, headers=headers, timeout=timeout) as response:
        if response.status >= 500:
            raise NoAnswer("a daemon that is stopping answers its open requests with an error")
        reply, signature = response.read(_MAX_REPLY_BYTES), response.headers.get("Board-Seal", "").encode()
    return reply if hmac.compare_digest(signature, seal(key, nonce, payload, reply).encode()) else b""
