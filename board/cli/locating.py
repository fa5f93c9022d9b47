"""Chooses the board that a command talks to: a running daemon, or for some commands, the home's files."""

import contextlib
import os
from collections.abc import Iterator
from urllib.parse import urlsplit

import click

from board.cli.api import Api, Unreachable
from board.system.home import DEFAULT_PORT, Home
from board.system.lock import running_url


def board_api(home: Home) -> Api:
    return Api(_board_url(home), home)


def _board_url(home: Home) -> str:
    """The first of: $BOARD_URL, $BOARD_PORT, the address of this home's running daemon, the default."""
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
    """Uses the daemon if it answers. If a local daemon is down, answers the same routes from the home's files."""
    api = board_api(home)
    is_chosen = "BOARD_URL" in os.environ or "BOARD_PORT" in os.environ
    # If this home's daemon is down, the default port is not tried: another home's daemon may be listening there.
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
