"""`board serve`."""

import contextlib
import gc
import logging
import signal
import socket
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from board.cli.options import home_option, no_open_option
from board.system.fork_server import ForkServer
from board.system.home import DEFAULT_PORT, Home

# The functions import the daemon and the web server, so that a first start can launch the fork server before that.
if TYPE_CHECKING:
    from board.daemon import Daemon, Options

_THREAD_TURN_SECONDS = 0.0005
"""While a thread computes, the event loop waits this long after each system call. The default is 5 ms."""


@click.command()
@home_option
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Any beyond loopback implies --require-token.",
)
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
@click.option("--require-token", is_flag=True, help="Refuse posting and reading without a token or a sign-in.")
@click.option(
    "--fsync",
    type=click.Choice(["second", "always"]),
    default="second",
    show_default=True,
    help="Sync the logs to disk each second, or before each reply.",
)
def serve(
    home: Home,
    host: str,
    port: int,
    no_follow: bool,
    max_age: float | None,
    no_open: bool,
    require_token: bool,
    fsync: str,
) -> None:
    """Run the board."""
    gc.disable()  # until it is ready, since nearly all that a start builds is kept
    fork_server = None if no_follow else _fork_server_for_first_import(home)
    from board.daemon import Options

    def hand_over(_url: str, daemon: "Daemon") -> None:
        if fork_server:
            daemon.engine.workers.use(fork_server)

    options = Options(
        follow=not no_follow, fsync_always=fsync == "always", max_age_days=max_age, require_token=require_token
    )
    run_board(home, host, port, options, not no_open, hand_over)


def _fork_server_for_first_import(home: Home) -> ForkServer | None:
    with contextlib.suppress(OSError):  # the daemon meets the same fault, and reports it
        if not home.cache.exists():
            return ForkServer("board.receivers.first_import", "warm_up", str(home.root))
    return None


def run_board(
    home: Home,
    host: str,
    port: int,
    options: "Options",
    opens_page: bool,
    on_ready: Callable[[str, "Daemon"], None] | None = None,
) -> None:
    """Serves until Ctrl-C. `on_ready` is called on the event loop, with the URL, once the board answers."""
    from board.cli.home_lock import locked_home
    from board.cli.terminal import has_screen
    from board.daemon import Daemon
    from board.web import server
    from board.web.app import create_app
    from board.web.guards import is_loopback

    with until_interrupted(), contextlib.ExitStack() as held:
        config = held.enter_context(locked_home(home, is_daemon=True))
        listener = held.enter_context(listening(host, port))
        url = server.url_of(listener)
        daemon = Daemon(home, config, options)
        daemon.note_url(url)
        is_exposed = not is_loopback(listener.getsockname()[0])

        def announce() -> None:
            calm_garbage_collector()
            sys.setswitchinterval(_THREAD_TURN_SECONDS)
            click.echo(f"The board is at {url} and keeps its files in {home.root}. Ctrl-C stops it.")
            if is_exposed:
                click.echo(f"It listens on {host} without encryption. Every request needs a token: see `board token`.")
            elif config.server.public_url and not options.require_token:
                click.echo("server.public_url is set. Pass --require-token, or a proxy or forward may let anyone read.")
            if opens_page and has_screen():
                import webbrowser

                from board.web.sign_in import link_path

                link = url + link_path(daemon.access.new_link_code())
                threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
            if on_ready:
                on_ready(url, daemon)

        server.run(create_app(daemon, exposed_as=host if is_exposed else None), listener, announce)


def until_interrupted() -> contextlib.AbstractContextManager[None]:
    """Sets up a server's logging, and makes Ctrl-C or SIGTERM end the block quietly."""
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("board").setLevel(logging.INFO)
    logging.getLogger("uvicorn.error").addFilter(_is_worth_logging)
    # uvicorn raises the signal again once it has stopped. Turning that into an exception lets the clean-up run.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return contextlib.suppress(KeyboardInterrupt)


def listening(host: str, port: int) -> socket.socket:
    from board.web import server

    try:
        return server.listen(host, port)
    except server.CannotListen as error:
        raise click.ClickException(str(error)) from None


def calm_garbage_collector() -> None:
    """A full collection walks every module and session, and would stall the loop at each burst of events."""
    gc.freeze()
    gc.set_threshold(10_000)
    gc.enable()


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Hides uvicorn's complaints about cut streams. The board cuts them on purpose, to stop or to drop a reader."""
    cause = record.exc_info[0].__name__ if record.exc_info and record.exc_info[0] else None
    is_cut = "without completing response" in record.getMessage() or "graceful shutdown" in record.getMessage()
    return not is_cut and cause not in ("CancelledError", "SendTimeoutError")
