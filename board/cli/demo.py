"""`board demo`: posts the sample history to a scratch board, as if it were happening now."""

import asyncio
import shlex
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import click

from board.cli.api import Api, Unreachable
from board.cli.options import no_open_option
from board.cli.serve import run_board
from board.daemon import Daemon, Options
from board.model.cleaning import clean
from board.model.event import Event
from board.model.jsontext import decode, encode
from board.model.permission import Proposal
from board.store.owner_marks import OwnerMarks
from board.store.session_files import LOG_SUFFIX, SIDECAR_SUFFIX
from board.system.assets import asset_folder
from board.system.home import Home

LIVE_SECONDS = 150
"""The last seconds of the sample play in real time. Everything earlier is posted at once."""

_PRETENDED_UPTIME_SECONDS = 45 * 60
_CONFIG = "[budget]\nday = 25\nmonth = 400\nsession = 1.5\n"
_TAGS = {"41-search-1": ["release"], "review-49-1": ["release", "payments"], "nightly-deps-0412": ["upkeep"]}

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
        home = sample_home(Path(folder))
        home.config.write_text(_CONFIG)
        tasks: list[asyncio.Task[None]] = []  # the event loop keeps only a weak reference to a task

        def start(url: str, daemon: Daemon) -> None:
            click.echo("This is a sample. It reads none of your sessions, and its files go when it stops.")
            threading.Thread(target=_play, args=(script, url), daemon=True).start()
            tasks.append(asyncio.create_task(_ask_the_owner(daemon, [event for _, event in script])))
            option = f"--home {shlex.quote(folder)}"
            click.echo(f"To answer its permission request, sign in: board open {option}")
            click.echo(f"For its day as Markdown: board report {option}")
            click.echo(f"To let an agent ask about it, add this stdio MCP server: board mcp {option}")

        run_board(home, "127.0.0.1", port, Options(follow=False), not no_open, on_ready=start)


def sample_home(folder: Path) -> Home:
    home = Home(folder)
    home.create()
    marks = OwnerMarks(home.state)
    marks.first_start(time.time() - _PRETENDED_UPTIME_SECONDS)
    marks.tags.update(_TAGS)
    return home


def script_ending_at(end: float) -> Script:
    logs = sorted(asset_folder("sessions").glob(f"*{LOG_SUFFIX}"))
    script = sorted((step for log in logs for step in _steps(log)), key=lambda step: step[0])
    shift = end - script[-1][0]
    for _, event in script:
        event["ts"] += shift
        if "started" in event.get("facts", ()):
            event["facts"]["started"] += shift
        for reading in event.get("facts", {}).get("limits", ()):
            reading["at"] += shift
            reading["resetsAt"] += shift
    return [(due + shift, event) for due, event in script]


def _play(script: Script, url: str) -> None:
    while script:
        time.sleep(max(0, script[0][0] - time.time()))
        now = time.time()
        try:
            Api(url).call("POST", "/api/events", body=encode([event for due, event in script if due <= now]))
        except Unreachable:
            return  # the board has stopped
        except click.ClickException as error:
            click.echo(f"The sample stops here: {error.message}", err=True)
            return
        script = [step for step in script if step[0] > now]


def _steps(log: Path) -> Script:
    """Schedules one log's events. An event that has a result is due when its call ends."""
    events: list[Event] = [decode(line) for line in log.read_bytes().splitlines()]
    sidecar = log.with_name(log.name.removesuffix(LOG_SUFFIX) + SIDECAR_SUFFIX)
    if sidecar.exists():
        identity = decode(sidecar.read_bytes())
        events[0] |= {"agent": identity["agentId"], "name": identity["name"]}
        events[0] |= {"model": identity["model"], "task": identity["task"]}
    else:
        events[0]["origin"] = "unknown"
    steps: Script = []
    for event in events:
        due = event.get("facts", {}).get("started", event["ts"]) + event.get("duration", 0)
        steps.append((max(due, steps[-1][0]) if steps else due, event))
    return steps


async def _ask_the_owner(daemon: Daemon, sample: Sequence[Event]) -> None:
    """Turns the sample's open permission request into one that the owner can answer. No agent is behind it."""
    answered = {(event["session"], event.get("id")) for event in sample if "duration" in event}
    waits = (event for event in sample if event["kind"] == "wait" and event.get("tool") == "Bash")
    wait = next(event for event in waits if (event["session"], event["id"]) not in answered)
    while not ((session := daemon.registry.opened(wait["session"])) and session.log.find(wait["id"])):
        await asyncio.sleep(0.1)
    proposal = Proposal("Bash", {}, command=wait["cmd"], folder=session.state.cwd or "")
    answer = await daemon.approvals.ask(session.id, wait["id"], proposal)
    if answer is None:
        return
    sequel = "run the command" if answer.is_allowed else "read your reason, and go on without it"
    ending: list[Event] = [
        {"id": wait["facts"]["call"], "facts": {"outcome": "unfinished" if answer.is_allowed else "denied"}},
        {"kind": "message", "detail": f"This is a sample, so nothing ran. A real agent would now {sequel}."},
        {"kind": "idle", "summary": "Finished its turn"},
    ]
    daemon.ingest.post([clean(event | {"session": session.id}, daemon.registry.masker) for event in ending])
