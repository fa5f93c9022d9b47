"""The one HTTP client, for the commands, the Python client and the courier.

It is built on `http.client`, because the last two may use only the standard library. The commands could use a library,
but scripts run `board post` once for each event, and it was measured to start 60% slower with httpx2 and 27% slower
with urllib3.
"""

import contextlib
import http.client
import json
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit


class NoAnswer(Exception):
    """The server could not be reached, or broke off its reply."""


class Misconfigured(NoAnswer):
    """The address, the token or the server's certificate is unusable, so trying again will not help."""


@contextlib.contextmanager
def request(
    method: str,
    url: str,
    path: str,
    body: bytes | None = None,
    *,
    token: str = "",
    headers: Mapping[str, str] | None = None,
    timeout: float | None,
    connect_timeout: float | None = None,
) -> Iterator[http.client.HTTPResponse]:
    """Sends one request to the board at `url`. A network error while the reply is being read is a NoAnswer too."""
    if not (token.isascii() and token.isprintable()):  # the error from http.client would quote the token
        raise Misconfigured("the token holds a character that no token has")
    headers = {**(headers or {}), **({"Authorization": f"Bearer {token}"} if token else {})}
    try:
        address = urlsplit(url if "://" in url else f"http://{url}")
        if address.scheme not in ("http", "https"):
            raise ValueError("the address must be like http://host:port")
        kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
        with contextlib.closing(kind(address.netloc, timeout=connect_timeout or timeout)) as connection:
            connection.connect()
            connection.sock.settimeout(timeout)
            # The board refuses some requests without reading them, and its reply says why.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, address.path.rstrip("/") + path, body, headers)
            with connection.getresponse() as response:
                yield response
    except (ValueError, OverflowError, http.client.InvalidURL) as error:  # an untrusted certificate is a ValueError
        raise Misconfigured(str(error)) from None
    except (OSError, http.client.HTTPException) as error:
        raise NoAnswer(getattr(error, "strerror", None) or str(error) or type(error).__name__) from None


def json_object(reply: bytes) -> dict[str, object] | None:
    try:
        value = json.loads(reply)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
