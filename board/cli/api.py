"""How commands reach the board: over HTTP, or for some, straight through the home's files while it is down."""

import contextlib
import http.client
import json
import os
import socket
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import click

from board.system.home import DEFAULT_PORT, Home
from board.system.lock import running_keys, running_url

Query = Mapping[str, Any]


class Unreachable(click.ClickException):
    pass


class Api:
    def __init__(self, url: str, home: Home | None = None) -> None:
        """Given the home, it acts as the owner wherever `url` is that home's running daemon."""
        self.url = url
        self.timeout: float | None = 60
        self._home = home

    def get(self, path: str, **query: Any) -> Any:
        return self.call("GET", path, query)

    def call(self, method: str, path: str, query: Query | None = None, body: bytes | None = None) -> Any:
        status, reply = self._exchange(method, _target(path, query), body)
        return self._answer(status, reply)

    def download(self, path: str, **query: Any) -> bytes:
        status, reply = self._exchange("GET", _target(path, query), None)
        if status != 200:
            self._answer(status, reply)
        return reply

    def frames(self, path: str, query: Query) -> Iterator[tuple[str, str | None, Any]]:
        """A stream's frames as name, id and data, until it ends."""
        with self._request("GET", _target(path, query), None) as reply:
            if reply.status != 200:
                self._answer(reply.status, reply.read())
            frame: dict[str, str] = {}
            for line in reply:
                name, _, value = line.decode().rstrip("\r\n").partition(": ")
                frame[name] = value
                if not line.strip():
                    if "data" in frame:
                        yield frame["event"], frame.get("id"), json.loads(frame["data"])
                    frame = {}

    def _answer(self, status: int, reply: bytes) -> Any:
        try:
            answer = json.loads(reply)
            if status >= 300:
                raise click.ClickException(answer["detail"])
        except (ValueError, LookupError, TypeError):
            raise click.ClickException(f"{self.url} answered {status}, but not as a board does") from None
        return answer

    def _exchange(self, method: str, target: str, body: bytes | None) -> tuple[int, bytes]:
        with self._request(method, target, body) as reply:
            return reply.status, reply.read()

    def _destination(self) -> tuple[str, str]:
        """The address and the token. Looked up for each request, since a restart changes the owner's key."""
        token = os.environ.get("BOARD_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable()):
            raise click.ClickException("BOARD_TOKEN must be a token as `board token create` printed it")
        if not token and self._home and (running := running_keys(self._home)):
            own_url, keys = running
            # `localhost` may also mean ::1, where anyone can listen, so the key goes to the daemon's very address.
            if own_url in (self.url, self.url.replace("//localhost:", "//127.0.0.1:")):
                return own_url, keys.commands
        return self.url, token

    @contextlib.contextmanager
    def _request(self, method: str, target: str, body: bytes | None) -> Iterator[http.client.HTTPResponse]:
        url, token = self._destination()
        address = urlsplit(url)
        kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        headers["Board-Host"] = quote(socket.gethostname(), errors="replace")
        try:
            with contextlib.closing(kind(address.netloc, timeout=self.timeout)) as connection:
                # The board refuses a body that is too large without reading it, and its reply says so.
                with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                    connection.request(method, address.path.rstrip("/") + target, body, headers)
                yield connection.getresponse()
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "strerror", None) or error
            raise Unreachable(f"no board answers at {self.url} ({cause}): start one with `board serve`") from None


def board_api(home: Home) -> Api:
    return Api(board_url(home), home)


def board_url(home: Home) -> str:
    """$BOARD_URL, else $BOARD_PORT, else where this home's daemon runs, else the default."""
    port = os.environ.get("BOARD_PORT")
    url = (
        os.environ.get("BOARD_URL")
        or (None if port else running_url(home))
        or f"http://127.0.0.1:{port or DEFAULT_PORT}"
    )
    try:
        address = urlsplit(url)
        if address.scheme in ("http", "https") and address.hostname and address.port != -1 and url.isascii():
            return url.rstrip("/")
    except ValueError:
        pass
    raise click.ClickException("BOARD_URL must be like http://host:port, and BOARD_PORT a number")


@contextlib.contextmanager
def board_or_files(home: Home, timeout: float | None = 60) -> Iterator[Api]:
    """The daemon if it answers. Else, where it would have been this machine's, the same routes on the home's files."""
    api = board_api(home)
    is_chosen = "BOARD_URL" in os.environ or "BOARD_PORT" in os.environ
    # Whatever holds the default port is not this home's daemon, if that does not run.
    if is_chosen or running_url(home):
        try:
            api.get("/healthz")
        except Unreachable:
            if running_url(home) or urlsplit(api.url).hostname not in ("127.0.0.1", "localhost", "::1"):
                raise
        else:
            api.timeout = timeout
            yield api
            return
    from board.cli.offline import offline_board  # imports the whole daemon

    with offline_board(home) as api:
        yield api


def session_path(session_id: str) -> str:
    return f"/api/sessions/{quote(session_id, safe='', errors='replace')}"


def _target(path: str, query: Query | None) -> str:
    given = {name: value for name, value in (query or {}).items() if value not in (None, ())}
    return f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path
