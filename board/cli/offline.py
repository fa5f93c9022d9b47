"""Answers the board's routes inside a command's process while the daemon is down."""

import asyncio
import contextlib
from collections.abc import Iterator
from urllib.parse import unquote

from starlette.types import Message

from board.cli.api import Api
from board.cli.home_lock import locked_home
from board.daemon import Daemon, Options
from board.engine.access import THE_OWNER
from board.engine.ingest import NotStored
from board.system.home import Home
from board.web.app import create_unguarded_app
from board.web.scopes import CALLER


class _InProcessApi(Api):
    """An Api that calls the ASGI application directly, as the owner."""

    is_offline = True

    def __init__(self, daemon: Daemon, runner: asyncio.Runner) -> None:
        super().__init__(str(daemon.home.root))
        self._app = create_unguarded_app(daemon)
        self._runner = runner

    def _exchange(self, method: str, target: str, body: bytes | None) -> tuple[int, bytes]:
        path, _, query = target.partition("?")
        scope = {"type": "http", "method": method, "path": unquote(path), "query_string": query.encode(), "headers": []}
        sent: list[Message] = []

        async def receive() -> Message:
            return {"type": "http.request", "body": body or b""}

        async def send(message: Message) -> None:
            sent.append(message)

        async def exchange() -> None:
            await self._app(scope | {"asgi": {"spec_version": "2.4"}, CALLER: THE_OWNER}, receive, send)

        self._runner.run(exchange())
        return sent[0]["status"], b"".join(message.get("body", b"") for message in sent[1:])


@contextlib.contextmanager
def offline_board(home: Home) -> Iterator[Api]:
    """Locks the home as a daemon would, but follows no transcripts."""
    with contextlib.ExitStack() as held:
        config = held.enter_context(locked_home(home))
        runner = held.enter_context(asyncio.Runner())
        daemon = Daemon(home, config, Options(follow=False))
        held.callback(daemon.engine.close)
        daemon.loader.start(None)
        daemon.forgetter.delete_unfinished()
        runner.run(daemon.engine.outages.check())
        try:
            yield _InProcessApi(daemon, runner)
        finally:
            runner.run(daemon.loader.checkpoint())
            with contextlib.suppress(NotStored):
                runner.run(daemon.sync())
