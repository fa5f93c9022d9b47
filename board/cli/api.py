"""Calls the board's HTTP API for a command, and turns each failure into a one-line error."""

import contextlib
import json
import os
import socket
from collections.abc import Iterator, Mapping
from http.client import HTTPResponse
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

import click

from board.cli.terminal import plain_line
from board.client import transport
from board.system.home import Home
from board.system.lock import running_keys
from board.system.writable import write_fault

if TYPE_CHECKING:
    from board.cli.replies import SessionList
    from board.queries.results.rows import Row

Query = Mapping[str, object]

MAX_PAGE = 5000
"""The most sessions or events that one request can return."""


class Unreachable(click.ClickException):
    """No board answered."""


class Api:
    """The API of the board at one address."""

    is_offline = False
    """Whether the answers come from the home's files, because the daemon is down."""

    def __init__(self, url: str, home: Home | None = None) -> None:
        """If `url` is the running daemon of `home`, requests are made with the owner's key."""
        self.url = url
        self.timeout: float | None = 60
        self._home = home

    def get(self, path: str, **query: object) -> Any:
        return self.call("GET", path, query)

    def call(self, method: str, path: str, query: Query | None = None, body: bytes | None = None) -> Any:
        status, reply = self._exchange(method, _target(path, query), body)
        return self._decode_or_raise(status, reply)

    def download(self, path: str, **query: object) -> bytes:
        status, reply = self._exchange("GET", _target(path, query), None)
        if status != 200:
            self._decode_or_raise(status, reply)
        return reply

    def frames(self, path: str, query: Query) -> Iterator[tuple[str, str | None, Any]]:
        """Yields the name, id and data of each frame of an SSE stream, until the stream ends."""
        with self._request("GET", _target(path, query), None) as reply:
            if reply.status != 200:
                self._decode_or_raise(reply.status, reply.read())
            frame: dict[str, str] = {}
            for line in reply:
                name, _, value = line.decode().rstrip("\r\n").partition(": ")
                frame[name] = value
                if not line.strip():
                    if "data" in frame:
                        yield frame["event"], frame.get("id"), json.loads(frame["data"])
                    frame = {}

    def _decode_or_raise(self, status: int, reply: bytes) -> Any:
        try:
            answer = json.loads(reply)
            if status >= 300:
                raise click.ClickException((status in (401, 403) and self._why_no_key()) or answer["detail"])
        except (ValueError, LookupError, TypeError):
            raise click.ClickException(f"{self.url} answered {status}, but not as a board does") from None
        return answer

    def _why_no_key(self) -> str | None:
        """A daemon that started on a full disk could not write the key with which commands sign in."""
        home = self._home
        if home and home.sessions.is_dir() and not running_keys(home) and (fault := write_fault(home)):
            return f"this command cannot sign in, because {home.root} cannot be written ({fault}): free some space"
        return None

    def _exchange(self, method: str, target: str, body: bytes | None) -> tuple[int, bytes]:
        with self._request(method, target, body) as reply:
            return reply.status, reply.read()

    def _address_and_token(self) -> tuple[str, str]:
        """These are looked up for each request, because a restart changes the owner's key."""
        token = os.environ.get("BOARD_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable()):
            raise click.ClickException("BOARD_TOKEN must be a token as `board token create` printed it")
        if not token and self._home and (running := running_keys(self._home)):
            own_url, keys = running
            # `localhost` may also mean ::1, where anyone can listen, so the key goes to the daemon's exact address.
            if own_url in (self.url, self.url.replace("//localhost:", "//127.0.0.1:")):
                return own_url, keys.commands
        return self.url, token

    @contextlib.contextmanager
    def _request(self, method: str, target: str, body: bytes | None) -> Iterator[HTTPResponse]:
        url, token = self._address_and_token()
        headers = {"Board-Host": quote(socket.gethostname(), errors="replace")}
        try:
            with transport.request(
                method, url, target, body, token=token, headers=headers, timeout=self.timeout
            ) as reply:
                yield reply
        except transport.NoAnswer as cause:
            raise Unreachable(f"no board answers at {self.url} ({cause}): start one with `board serve`") from None


def session_path(session_id: str) -> str:
    return f"/api/sessions/{quote(session_id, safe='', errors='replace')}"


def find_session(api: Api, start_of_id: str) -> "Row":
    with contextlib.suppress(click.ClickException):
        row: Row = api.get(session_path(start_of_id))
        if "label" in row:
            return row
    matches: list[Row] = []
    cursor: str | None = ""
    while cursor is not None:
        listing: SessionList = api.get("/api/sessions", limit=MAX_PAGE, cursor=cursor)
        matches += [row for row in listing["sessions"] if row["id"].startswith(start_of_id)]
        cursor = listing["next"]
    if len(matches) == 1:
        return matches[0]
    if matches:
        some = ", ".join(plain_line(row["id"]) for row in matches[:5])
        raise click.ClickException(f"{len(matches)} sessions start with {start_of_id!r}, such as {some}")
    raise click.ClickException(f"no session's id starts with {start_of_id!r}; `board ls` lists them")


def _target(path: str, query: Query | None) -> str:
    given = {name: value for name, value in (query or {}).items() if value not in (None, ())}
    return f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path
