"""The first check of every request: refuses other sites' pages, and works out who is calling."""

import ipaddress
import socket
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import cookie_parser
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from board.daemon import Daemon
from board.engine.access import LOCAL_USER, NOBODY, Caller
from board.web.replies import failure, refusal
from board.web.scopes import CALLER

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
_PROXY_HEADERS = frozenset({b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip"})
OTHER_ORIGIN = "requests from a page of another origin are refused"
_UNKNOWN_HOST = (
    "this Host is not the board's: use localhost, or name it in config.toml as server.public_url "
    "or under server.allowed_hosts"
)
_UNKNOWN_TOKEN = HTTPException(
    401,
    "this token is unknown or revoked: `board token create` makes one, and `board open` signs a browser in",
    {"www-authenticate": 'Bearer error="invalid_token"'},
)


def cookie_name(host_header: str) -> str:
    """All ports of a host share its cookies, so two boards need two names."""
    port = host_header.rpartition(":")[2]
    return f"board-{port}" if port.isascii() and port.isdigit() else "board"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


class Guards:
    """Middleware that checks Host and Origin. It is plain ASGI: BaseHTTPMiddleware costs five times a bare route."""

    def __init__(self, app: ASGIApp, daemon: Daemon, exposed_as: str | None) -> None:
        self._app = app
        self._access = daemon.access
        self._is_exposed = exposed_as is not None
        self._anonymous = NOBODY if daemon.options.require_token or self._is_exposed else LOCAL_USER
        own_names = () if exposed_as is None else (exposed_as, socket.gethostname())
        self._allowed_hosts = {_host_name(host) for host in (*daemon.config.server.allowed_hosts, *own_names)} - {""}
        public_url = daemon.config.server.public_url or ""
        public_host = urlsplit(public_url).hostname or ""
        # A loopback address here is the end of an SSH forward, and gets no rules of its own.
        self._public_host = None if not public_host or is_loopback(public_host) else public_host
        self._public_origin = public_url.encode()
        self._is_own_host = lru_cache(maxsize=64)(self._check_host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])

        if reason := self._reason_to_refuse(scope["method"], headers):
            return await failure(403, reason)(scope, receive, with_safety_headers(send))
        scope[CALLER] = self._caller(headers)
        if scope[CALLER] is None:
            return await refusal(_UNKNOWN_TOKEN)(scope, receive, with_safety_headers(send))
        # Only browsers act on the safety headers, so an agent's post is spared their cost.
        is_from_program = scope["method"] == "POST" and b"origin" not in headers
        return await self._app(scope, receive, send if is_from_program else with_safety_headers(send))

    def _caller(self, headers: dict[bytes, bytes]) -> Caller | None:
        # A proxy connects from loopback, but its clients are not local users.
        anonymous = NOBODY if self._is_proxied(headers) else self._anonymous
        kind, _, secret = headers.get(b"authorization", b"").partition(b" ")
        if secret and kind.lower() == b"bearer":
            return self._access.bearer(secret.strip().decode("latin-1"), anonymous)
        if anonymous is NOBODY and b"cookie" in headers:
            cookies = cookie_parser(headers[b"cookie"].decode("latin-1"))
            return self._access.cookie(cookies.get(cookie_name(headers[b"host"].decode("latin-1")), "")) or NOBODY
        return anonymous

    def _is_proxied(self, headers: dict[bytes, bytes]) -> bool:
        """A proxy need not add a header of its own, so the public address counts as a sign of one too."""
        if not _PROXY_HEADERS.isdisjoint(headers):
            return True
        return self._public_host is not None and (
            self._has_public_origin(headers) or _host_name(headers[b"host"].decode("latin-1")) == self._public_host
        )

    def _has_public_origin(self, headers: dict[bytes, bytes]) -> bool:
        return self._public_host is not None and headers.get(b"origin") == self._public_origin

    def _reason_to_refuse(self, method: str, headers: dict[bytes, bytes]) -> str | None:
        if not self._is_own_host(headers.get(b"host", b"")):
            return _UNKNOWN_HOST
        return OTHER_ORIGIN if is_from_other_origin(method, headers, self._has_public_origin) else None

    def _check_host(self, header: bytes) -> bool:
        name = _host_name(header.decode("latin-1"))
        # This guards against DNS rebinding, which needs a name. A bare IP address is therefore safe.
        is_named = name in self._allowed_hosts or name == self._public_host
        return is_loopback(name) or is_named or (self._is_exposed and _is_address(name))


def is_from_other_origin(
    method: str, headers: dict[bytes, bytes], has_own_origin: Callable[[dict[bytes, bytes]], bool]
) -> bool:
    """`has_own_origin` is asked about an Origin that differs from Host, since a proxy may change Host."""
    origin = headers.get(b"origin")
    differs = origin is not None and origin.lower().partition(b"://")[2] != headers.get(b"host", b"").lower()
    if differs and not has_own_origin(headers):
        return True
    # A page on another site may link to the board, but may not load or frame it.
    if headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
        return method != "GET" or headers.get(b"sec-fetch-dest") != b"document"
    return False


def with_safety_headers(send: Send) -> Send:
    async def send_safely(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], *_SAFETY_HEADERS]
        await send(message)

    return send_safely


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


@lru_cache(maxsize=64)
def _host_name(authority: str) -> str:
    try:
        parts = urlsplit(f"//{authority}")
        parts.port  # noqa: B018 - raises for a port that is no number
    except ValueError:
        return ""
    return (parts.hostname or "") if parts.netloc == authority and "@" not in authority else ""
