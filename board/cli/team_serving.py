"""The work of `board team serve` and `board team demo`. Importing this needs the extra `team`."""

import asyncio
import contextlib
import logging
import os
import signal
import tempfile
import threading
import time
import webbrowser
from collections.abc import AsyncIterator
from pathlib import Path

import click

from board.cli.demo import LIVE_SECONDS, Script, sample_home, script_ending_at
from board.cli.serve import calm_garbage_collector, listening, until_interrupted
from board.cli.terminal import has_screen
from board.daemon import Daemon, Options
from board.forward.settings import Settings, Sharing, write_settings
from board.model.cleaning import clean_batch
from board.system.config import Config
from board.team import tokens
from board.team.cluster import Cluster
from board.team.server import TeamServer
from board.web import server
from board.web.guards import is_loopback
from board.web.team.app import create_app

_SAMPLE_MEMBERS = {
    "shop-team": (Sharing("all"), ("shop",)),
    "build-box": (Sharing("all"), ("api",)),
    "data-team": (Sharing("numbers"), ("warehouse", "infra")),
    "web-team": (Sharing("numbers"), ("blog", "docs")),
}
"""What each member shares, and the projects of the sample that run on its board."""


def serve(database_url: str, host: str, port: int) -> None:
    team = TeamServer(database_url)
    with until_interrupted(), listening(host, port) as listener:

        def announce() -> None:
            calm_garbage_collector()
            click.echo(f"The team's board is at {server.url_of(listener)}. Ctrl-C stops this server.")
            if not is_loopback(listener.getsockname()[0]):
                click.echo(f"It listens on {host} without encryption, so put a TLS proxy in front of it.")

        server.run(create_app(team), listener, announce, team.running())
    # Python would now wait for every thread, even one that is stuck on a hung database. Nothing is left to save.
    os._exit(0)


def play_sample(port: int, opens_page: bool) -> None:
    # PostgreSQL would outlive a terminal that is closed. And it gets Ctrl-C too, which is no outage worth a warning.
    signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    logging.getLogger("board.team.database").setLevel(logging.ERROR)
    with until_interrupted(), contextlib.ExitStack() as held:
        listener = held.enter_context(listening("127.0.0.1", port))
        database_url = held.enter_context(Cluster({"fsync": "off"})).create_database("board")
        folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="board-team-")))
        team, url = TeamServer(database_url), server.url_of(listener)
        admin_token = ""

        @contextlib.asynccontextmanager
        async def running() -> AsyncIterator[None]:
            nonlocal admin_token
            async with team.running(), contextlib.AsyncExitStack() as members:
                admin_token = await team.database.run(tokens.create, "visitor", ["admin"])
                script = script_ending_at(time.time() + LIVE_SECONDS)
                for name, (sharing, projects) in _SAMPLE_MEMBERS.items():
                    settings = Settings(url, await team.database.run(tokens.create, name, ["post"]), sharing)
                    await members.enter_async_context(_member(folder / name, settings, _part_of(script, projects)))
                yield

        def announce() -> None:
            click.echo(f"A sample team's board is at {url}. Sign in there with this token:\n\n    {admin_token}\n")
            for name, (sharing, _) in _SAMPLE_MEMBERS.items():
                click.echo(f"{name} forwards {sharing}.")
            click.echo(f"\nFor the other `board team` commands: export BOARD_DATABASE_URL='{database_url}'")
            click.echo("It reads none of your sessions. Ctrl-C stops it, and deletes its database and its files.")
            if opens_page and has_screen():
                threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

        server.run(create_app(team), listener, announce, running())


def _part_of(script: Script, projects: tuple[str, ...]) -> Script:
    sessions = {event["session"] for _, event in script if Path(event.get("cwd", "")).name in projects}
    return [(due, event) for due, event in script if event["session"] in sessions]


@contextlib.asynccontextmanager
async def _member(folder: Path, settings: Settings, script: Script) -> AsyncIterator[None]:
    """An ordinary board with no port of its own. It stores the events when they are due, and forwards them."""
    home = sample_home(folder)
    write_settings(home, settings)
    daemon = Daemon(home, Config(), Options(follow=False))

    async def play() -> None:
        for due, event in script:
            if due > time.time():
                await asyncio.sleep(due - time.time())
            daemon.ingest.post(clean_batch([event], daemon.registry.masker))

    async with daemon.running():
        playing = asyncio.create_task(play())
        try:
            yield
        finally:
            playing.cancel()
