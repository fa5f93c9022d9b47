"""The hook's wait for the owner's answer to a permission request. The installed hook carries this source."""

import hashlib
import hmac
import http.client
import os

# Seconds. The CLI is told to wait a little longer, so that it is never the one to give up.
PATIENCE = 60 * 60
LONGEST_REPLY = 64 * 1024


def seal(key: str, nonce: str, payload: bytes, reply: bytes) -> str:
    """Ties a reply to the daemon that has the key, to one run of the hook, and to the request that was shown."""
    digests = b"".join(hashlib.sha256(part).digest() for part in (nonce.encode(), payload, reply))
    return hmac.new(key.encode(), digests, "sha256").hexdigest()


def ask(url: str, token: str, key: str, cli: str, query: str, payload: bytes) -> bytes:
    """What to print for the CLI. Nothing, which decides nothing, unless the reply is sealed."""
    if not key:
        return b""
    nonce = os.urandom(16).hex()
    headers = {"Authorization": f"Bearer {token}", "Board-Hook": query, "Board-Nonce": nonce}
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=PATIENCE)
    try:
        connection.request("POST", f"/hooks/{cli}/permission", payload, headers)
        response = connection.getresponse()
        reply = response.read(LONGEST_REPLY)
    finally:
        connection.close()
    sealed = response.headers.get("Board-Seal", "").encode()
    return reply if hmac.compare_digest(sealed, seal(key, nonce, payload, reply).encode()) else b""
