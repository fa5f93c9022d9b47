"""Waits for the owner's answer to a permission request. Part of the installed hook."""

import hashlib
import hmac
import os

from board.client.hook import ANSWER_TIMEOUT_SECONDS
from board.client.transport import request

_MAX_REPLY_BYTES = 64 * 1024


def seal(key: str, nonce: str, payload: bytes, reply: bytes) -> str:
    """A signature that ties a reply to the daemon with the key, to one run of the hook, and to its request."""
    digests = b"".join(hashlib.sha256(part).digest() for part in (nonce.encode(), payload, reply))
    return hmac.new(key.encode(), digests, "sha256").hexdigest()


def ask(url: str, token: str, key: str, cli: str, query: str, payload: bytes) -> bytes:
    """Returns the hook's output. Unless the daemon signed the reply that is empty, which leaves the dialog open."""
    if not key:
        return b""
    nonce = os.urandom(16).hex()
    headers = {"Board-Hook": query, "Board-Nonce": nonce}
    path = f"/hooks/{cli}/permission"
    with request("POST", url, path, payload, token=token, headers=headers, timeout=ANSWER_TIMEOUT_SECONDS) as response:
        reply, signature = response.read(_MAX_REPLY_BYTES), response.headers.get("Board-Seal", "").encode()
    return reply if hmac.compare_digest(signature, seal(key, nonce, payload, reply).encode()) else b""
