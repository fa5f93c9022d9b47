"""Keeps web pages from other sites away from a server that listens on the developer's own machine."""

import ipaddress
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from board.web.replies import failure

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_SAFETY_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


class Guards:
    """Plain ASGI, since Starlette's BaseHTTPMiddleware costs five times a bare route."""

    def __init__(self, app: ASGIApp, allowed_hosts: Iterable[str]) -> None:
        self._app = app
        self._allowed_hosts = {_host_name(host) for host in allowed_hosts} - {""}
        self._is_own_host = lru_cache(maxsize=64)(self._check_host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SAFETY_HEADERS]
            await send(message)

        if objection := self._objection(scope["method"], headers):
            return await failure(403, objection)(scope, receive, send_safely)
        # Only a browser heeds the headers, and an agent's post should not pay for them.
        is_from_program = scope["method"] == "POST" and b"origin" not in headers
        return await self._app(scope, receive, send if is_from_program else send_safely)

    def _objection(self, method: str, headers: dict[bytes, bytes]) -> str | None:
        host = headers.get(b"host", b"")
        if not self._is_own_host(host):
            return "this Host is not the board's: use localhost, or list it in config.toml under server.allowed_hosts"
        origin = headers.get(b"origin")
        is_foreign = origin is not None and origin.lower().partition(b"://")[2] != host.lower()
        # A page on another site may link to the board, but may not load or frame it.
        if headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
            is_foreign = is_foreign or method != "GET" or headers.get(b"sec-fetch-dest") != b"document"
        return "requests from a page of another origin are refused" if is_foreign else None

    def _check_host(self, header: bytes) -> bool:
        name = _host_name(header.decode("latin-1"))
        return is_loopback(name) or name in self._allowed_hosts


def _host_name(authority: str) -> str:
    try:
        parts = urlsplit(f"//{authority}")
        parts.port  # noqa: B018 - raises for a port that is no number
    except ValueError:
        return ""
    return (parts.hostname or "") if parts.netloc == authority and "@" not in authority else ""
