"""`board serve`."""

import contextlib
import logging
import os
import signal
import sys
import threading
import webbrowser
from collections.abc import Callable

import click

from board.cli.options import home_option
from board.config import ConfigError, load_config
from board.daemon import Daemon, Options
from board.home import DEFAULT_PORT, Home
from board.lock import HomeInUse, note_url, own_home
from board.web import server
from board.web.app import create_app
from board.web.guards import is_loopback

no_open_option = click.option("--no-open", is_flag=True, help="Do not open the page in a browser.")


@click.command()
@home_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The loopback address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    envvar="BOARD_PORT",
    help=f"0 takes any free port.  [default: $BOARD_PORT, else {DEFAULT_PORT}]",
)
@click.option("--no-follow", is_flag=True, help="Do not read the agents' transcripts.")
@click.option(
    "--max-age",
    type=click.FloatRange(0, min_open=True),
    metavar="DAYS",
    help="Import only the transcripts that changed in the last DAYS days.",
)
@no_open_option
@click.option(
    "--fsync",
    type=click.Choice(["second", "always"]),
    default="second",
    show_default=True,
    help="Sync the logs to disk each second, or before each reply.",
)
def serve(home: Home, host: str, port: int, no_follow: bool, max_age: float | None, no_open: bool, fsync: str) -> None:
    """Run the board."""
    if not is_loopback(host):
        raise click.ClickException(f"--host {host} is beyond loopback, where anyone could read and post: use 127.0.0.1")
    options = Options(follow=not no_follow, fsync_always=fsync == "always", max_age_days=max_age)
    run_board(home, host, port, options, not no_open)


def run_board(
    home: Home, host: str, port: int, options: Options, opens_page: bool, then: Callable[[str], None] | None = None
) -> None:
    """Serves until Ctrl-C. `then` is called with the URL once the board answers."""
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("board").setLevel(logging.INFO)
    logging.getLogger("uvicorn.error").addFilter(_is_no_shutdown_noise)
    # uvicorn raises the signal again once it has stopped. As an exception, it lets the clean-up below run.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as held:
        try:
            config = load_config(home.config)
            home.create()
            held.enter_context(own_home(home))
            listener = held.enter_context(server.listen(host, port))
        except (ConfigError, HomeInUse, server.CannotListen) as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            raise click.ClickException(f"cannot use {home.root} as the board's home: {error.strerror}") from None
        url = server.url_of(listener)
        note_url(home, url)

        def announce() -> None:
            click.echo(f"The board is at {url} and keeps its files in {home.root}. Ctrl-C stops it.")
            if opens_page and _has_screen():
                threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
            if then:
                then(url)

        server.run(create_app(Daemon(home, config, options)), listener, announce)


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in the daemon's own terminal."""
    has_display = sys.platform in ("darwin", "win32") or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    return has_display and sys.stdout.isatty()


def _is_no_shutdown_noise(record: logging.LogRecord) -> bool:
    """Cutting a stream short is how the board stops, and how it drops a reader that has stalled."""
    cause = record.exc_info[0].__name__ if record.exc_info and record.exc_info[0] else None
    is_cut = "without completing response" in record.getMessage() or "graceful shutdown" in record.getMessage()
    return not is_cut and cause not in ("CancelledError", "SendTimeoutError")
