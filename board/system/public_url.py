"""Checks `server.public_url`, the address at which other devices reach the board."""

import re
from urllib.parse import urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[a-z0-9_.-]+|\[[0-9a-f:.]+\]")


def public_origin(typed: str) -> str:
    """The address as a browser writes it in `Origin`. Raises ValueError with the cause if the address cannot serve."""
    try:
        parts = urlsplit(typed.strip())
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise _unusable("has an invalid host or port") from None
    host = f"[{host}]" if ":" in host else host
    if parts.scheme not in _DEFAULT_PORTS:
        raise _unusable("must start with https:// or http://")
    if "@" in parts.netloc:
        raise _unusable("must hold no user name or password, since it is sent in every link")
    if not _HOST.fullmatch(host) or port == 0:
        raise _unusable("has an invalid host or port")
    if parts.path.strip("/") or parts.query or parts.fragment:
        raise _unusable("must have no path, since the board's pages work only at the root of a host")
    return f"{parts.scheme}://{host}" + ("" if port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{port}")


def _unusable(cause: str) -> ValueError:
    return ValueError(f'server.public_url {cause}: write it like "https://board.example.com"')
