"""`board ls --watch`: keeps the board's groups current, and holds the terminal. `watch_screen.py` lays them out."""

import contextlib
import os
import select
import signal
import sys
import termios
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import click
from rich.console import Console, Group
from rich.text import Text

from board.cli import watch_screen
from board.cli.api import Api, Query, Unreachable
from board.cli.locating import board_url, is_address_chosen
from board.system.home import Home
from board.system.lock import running_url

if TYPE_CHECKING:
    from board.cli.replies import Groups

_DRAW_SECONDS = 0.2
_RETRY_SECONDS = 0.5
_SILENT_SECONDS = 13  # the stream sends a frame at least every 10 seconds
_UNBOUNDED = 1000


class _Reading(NamedTuple):
    """The latest groups that the board gave, and why they may be out of date."""

    groups: "Groups | None" = None
    taken_at: float = 0
    problem: str | None = "connecting"


class _Follower:
    """Fetches the groups whenever the board's stream tells of a change. `reading` is replaced whole, for any thread."""

    def __init__(self, home: Home, query: Query) -> None:
        self.reading = _Reading()
        self.refusal: click.ClickException | None = None
        """Set if the board refuses the very first request, as for a bad filter or token."""
        self._home, self._query = home, query

    def run(self) -> None:
        while True:
            started = time.monotonic()
            try:
                self._follow()
                problem = "the board is down"
            except Unreachable:
                is_silent = time.monotonic() - started >= _SILENT_SECONDS - 1 and running_url(self._home)
                problem = "the board does not answer" if is_silent else "the board is down"
            except click.ClickException as error:
                problem = error.message
                self.refusal = error if self.reading.groups is None else None
            self.reading = self.reading._replace(problem=problem)
            time.sleep(_RETRY_SECONDS)

    def _follow(self) -> None:
        """Returns when the board goes. Its address is looked up each time, since it may come back on another port."""
        if not (is_address_chosen() or running_url(self._home)):
            return
        api = Api(board_url(self._home), self._home)
        api.timeout = _SILENT_SECONDS
        fetched_at = 0.0
        for _, _, update in api.frames("/ui/stream", {}):
            if update["now"] >= fetched_at:  # else the frame queued up before the last fetch
                groups: Groups = api.call("GET", "/ui/groups", self._query)
                self.reading, fetched_at = _Reading(groups, time.time(), None), groups["now"]


def watch_board(home: Home, limit: int, filters: Query) -> None:
    follower, console = _Follower(home, {**filters, "limit": limit}), Console()
    threading.Thread(target=follower.run, daemon=True).start()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    is_screen = sys.stdout.isatty() and not console.is_dumb_terminal
    shown: object = None
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as held:
        has_keys = is_screen and sys.stdin.isatty()
        if has_keys:
            held.enter_context(_keys_unechoed())
        screen = held.enter_context(console.screen()) if is_screen else None
        while not _wait_for_quit(has_keys):
            if follower.refusal:
                raise follower.refusal
            groups, taken_at, problem = follower.reading
            # Clocks run on between two fetches, on a screen only: a log would get a new copy every second.
            elapsed = time.time() - taken_at if screen and not problem else 0
            size = console.size if screen else (_UNBOUNDED, _UNBOUNDED)
            heading = watch_screen.heading(groups, filters, problem, taken_at)
            lines = watch_screen.lines(heading, groups, elapsed, *size, is_stale=bool(problem))
            if (lines, size) != shown:
                shown = lines, size
                if screen:
                    screen.update(Group(*lines))
                else:
                    click.echo(Text("\n").join(lines).plain + "\n")


def _wait_for_quit(has_keys: bool) -> bool:
    is_typed = select.select([sys.stdin] * has_keys, [], [], _DRAW_SECONDS)[0]
    return bool(is_typed) and os.read(sys.stdin.fileno(), 64) in (b"q", b"")


@contextlib.contextmanager
def _keys_unechoed() -> Iterator[None]:
    """Also turns Ctrl-Z off, which would leave the shell on this screen with no cursor."""
    before, now = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    now[3] &= ~(termios.ECHO | termios.ICANON)
    now[6][termios.VMIN], now[6][termios.VTIME] = 1, 0
    now[6][termios.VSUSP] = os.fpathconf(sys.stdin.fileno(), "PC_VDISABLE")
    termios.tcsetattr(sys.stdin, termios.TCSANOW, now)
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):  # the terminal has hung up
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)
