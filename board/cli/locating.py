"""Chooses the board that a command talks to: a running daemon, or for some commands, the home's files."""

import contextlib
import os
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

import click

from board.cli.api import Api, Unreachable
from board.system.home import DEFAULT_PORT, Home
from board.system.lock import noted_pid, running_url

LOCAL_HOSTS = ("127.0.0.1", "localhost", "::1")

_PROMPT_SECONDS = 2


def board_api(home: Home) -> Api:
    """Raises ClickException if the board is this home's daemon, and that is suspended."""
    api = Api(board_url(home), home)
    if (own_url := running_url(home)) and own_url == api.url.replace("//localhost:", "//127.0.0.1:"):
        with contextlib.suppress(Unreachable):
            _probe(api, home)
    return api


def _probe(api: Api, home: Home) -> None:
    """Says why a board does not answer promptly. A suspended daemon accepts connections, and would never answer."""
    probe = Api(api.url, home)
    probe.timeout = _PROMPT_SECONDS
    started = time.monotonic()
    try:
        probe.get("/healthz")
    except Unreachable:
        if time.monotonic() - started < _PROMPT_SECONDS:
            raise
        if pid := _suspended_daemon(home):
            raise click.ClickException(
                f"the board's daemon is suspended, as by Ctrl-Z: resume it with `fg` or `kill -CONT {pid}`"
            ) from None
        click.echo(f"The board at {api.url} is slow to answer. Waiting for it.", err=True)


def _suspended_daemon(home: Home) -> int | None:
    import psutil

    with contextlib.suppress(psutil.Error):
        if (pid := noted_pid(home)) and psutil.Process(pid).status() == psutil.STATUS_STOPPED:
            return pid
    return None


def board_url(home: Home) -> str:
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


def is_address_chosen() -> bool:
    return "BOARD_URL" in os.environ or "BOARD_PORT" in os.environ


def answering_board(home: Home) -> Api | None:
    """None if the board is a local one that is down. Raises Unreachable if any other board does not answer."""
    api = Api(board_url(home), home)
    # If this home's daemon is down, the default port is not tried: another home's daemon may be listening there.
    if is_address_chosen() or running_url(home):
        try:
            _probe(api, home)
        except Unreachable:
            if running_url(home) or urlsplit(api.url).hostname not in LOCAL_HOSTS:
                raise
        else:
            return api
    return None


@contextlib.contextmanager
def board_or_files(home: Home, timeout: float | None = 60) -> Iterator[Api]:
    """Uses the daemon if it answers. If a local daemon is down, answers the same routes from the home's files."""
    if api := answering_board(home):
        api.timeout = timeout
        yield api
        return
    from board.cli.offline import offline_board  # imports the whole daemon

    with offline_board(home) as api:
        yield api
