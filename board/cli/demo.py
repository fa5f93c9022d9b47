"""`board demo`: the sample history, posted to a board of its own as if it were happening now."""

import asyncio
import contextlib
import http.client
import shlex
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import click

from board.cli.demo_approval import ask_the_owner
from board.cli.serve import no_open_option, run_board
from board.daemon import Daemon, Options
from board.model.event import Event
from board.model.jsontext import decode, encode
from board.store.names import LOG_SUFFIX, SIDECAR_SUFFIX
from board.store.owner_marks import OwnerMarks
from board.system.assets import asset_folder
from board.system.home import Home

LIVE_SECONDS = 150
"""The end of the sample plays at its own pace. All before it is posted at once."""

_WATCHED_FOR = 45 * 60
_SIDECAR_FIELDS = {"agentId": "agent", "name": "name", "model": "model", "task": "task"}

Script = list[tuple[float, Event]]
"""Events, each with the time at which to post it."""


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="The port to listen on.  [default: any free one]"
)
@no_open_option
def demo(port: int, no_open: bool) -> None:
    """Play a sample history on a scratch board."""
    script = script_ending_at(time.time() + LIVE_SECONDS)
    with tempfile.TemporaryDirectory(prefix="board-demo-") as folder:
        home = Home(Path(folder))
        home.create()
        OwnerMarks(home.state).first_start(time.time() - _WATCHED_FOR)
        tasks: list[asyncio.Task[None]] = []  # the event loop alone would not keep one alive

        def start(url: str, daemon: Daemon) -> None:
            click.echo("This is a sample. It reads none of your sessions, and its files go when it stops.")
            threading.Thread(target=play, args=(script, url), daemon=True).start()
            tasks.append(asyncio.create_task(ask_the_owner(daemon, [event for _, event in script])))
            click.echo(f"To answer its permission request, sign in: board open --home {shlex.quote(folder)}")

        run_board(home, "127.0.0.1", port, Options(follow=False), not no_open, then=start)


def script_ending_at(end: float) -> Script:
    logs = sorted(asset_folder("sessions").glob(f"*{LOG_SUFFIX}"))
    script = sorted((step for log in logs for step in _steps(log)), key=lambda step: step[0])
    shift = end - script[-1][0]
    for _, event in script:
        event["ts"] += shift
        if "started" in event.get("facts", ()):
            event["facts"]["started"] += shift
    return [(due + shift, event) for due, event in script]


def play(script: Script, url: str) -> None:
    """Ends quietly when the board stops."""
    with contextlib.suppress(OSError, http.client.HTTPException):
        while script:
            time.sleep(max(0, script[0][0] - time.time()))
            now = time.time()
            with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
                connection.request("POST", "/api/events", encode([event for due, event in script if due <= now]))
                reply = connection.getresponse()
                if reply.status != 200:
                    click.echo(f"The sample stops here: {reply.read().decode()}", err=True)
                    return
            script = [step for step in script if step[0] > now]


def _steps(log: Path) -> Script:
    """A line with a result is due when its call ends."""
    events: list[Event] = [decode(line) for line in log.read_bytes().splitlines()]
    sidecar = log.with_name(log.name.removesuffix(LOG_SUFFIX) + SIDECAR_SUFFIX)
    if sidecar.exists():
        events[0] |= {_SIDECAR_FIELDS[name]: value for name, value in decode(sidecar.read_bytes()).items()}
    else:
        events[0]["origin"] = "unknown"
    steps: Script = []
    for event in events:
        due = event.get("facts", {}).get("started", event["ts"]) + event.get("duration", 0)
        steps.append((max(due, steps[-1][0]) if steps else due, event))
    return steps
