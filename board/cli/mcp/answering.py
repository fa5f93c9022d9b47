"""Answers each call from the daemon, or from the home's files if the daemon is down at that moment.

Reading the files needs the home's lock. So it happens in a worker process, which holds the lock for one call only, and
is killed if a daemon wants to start. The call then goes to that daemon.
"""

import asyncio
import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import anyio.to_thread
import click
import msgspec

from board.agents.catalog import AGENTS
from board.cli.api import Api, Unreachable
from board.cli.home_lock import HomeBusy
from board.cli.locating import LOCAL_HOSTS, answering_board, board_url
from board.cli.mcp.arguments import Arguments, parse
from board.cli.mcp.replies import MAX_REPLY_BYTES, NOTICE, Reply
from board.cli.mcp.tools import TOOLS
from board.model.masking import Masker
from board.system.config import ConfigError, load_config
from board.system.home import Home
from board.system.lock import is_daemon_starting, running_url
from board.system.workers import WorkerDied, Workers

_PATIENCE_SECONDS = 50
"""Agents give a tool a minute."""
_POLL_SECONDS = 0.1
_DAEMON_IS_DOWN = (
    "The board is not running, so this comes from its files. Live status is not known, and what agents did since it "
    "stopped is missing. The user can start it with `board`."
)


class _Call(NamedTuple):
    """A checked call, with all that a worker process needs to answer it."""

    home: Home
    tool: str
    arguments: Arguments
    agent_pid: int
    asker: str | None


class Answerer:
    """Answers the calls of one agent."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._workers = Workers(is_low_priority=False)
        self._turn = asyncio.Lock()

    async def answer(self, tool: str, given: Mapping[str, object], meta: Mapping[str, object]) -> str:
        """Raises ClickException with a message for the agent."""
        if tool not in TOOLS:
            raise click.ClickException(f"There is no such tool. The tools are {', '.join(TOOLS)}.")
        pid = os.getppid()
        call = _Call(self._home, tool, parse(TOOLS[tool].arguments, given), pid, _named_by_agent(pid, meta))
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while (text := await self._try(call)) is None:
                    await asyncio.sleep(_POLL_SECONDS)
                return text
        except TimeoutError:
            raise click.ClickException(
                "The board did not answer in time. If it is not running, its files are in use or still being indexed: "
                "ask the user to start it with `board`. Then try again."
            ) from None

    async def aclose(self) -> None:
        self._workers.close()

    async def _try(self, call: _Call) -> str | None:
        """None if the daemon is starting or stopping, or another process is reading the files."""
        try:
            if api := await anyio.to_thread.run_sync(answering_board, self._home, abandon_on_cancel=True):
                return await anyio.to_thread.run_sync(_reply, api, call, abandon_on_cancel=True)
        except Unreachable:
            if urlsplit(board_url(self._home)).hostname not in LOCAL_HOSTS:
                raise
            if running_url(self._home) not in (None, board_url(self._home).replace("//localhost:", "//127.0.0.1:")):
                raise
            return None
        async with self._turn:
            return await self._from_files(call)

    async def _from_files(self, call: _Call) -> str | None:
        reading = asyncio.create_task(self._workers.run(_reply_from_files, call))
        try:
            while not (is_daemon_starting(self._home) or running_url(self._home)):
                if (await asyncio.wait([reading], timeout=_POLL_SECONDS))[0]:
                    return reading.result()
        except WorkerDied as error:
            raise click.ClickException(f"The board's files could not be read: {error}.") from None
        finally:
            reading.cancel()  # this kills the worker, which the files survive as they do any crash
        return None


def _named_by_agent(pid: int, meta: Mapping[str, object]) -> str | None:
    """The asking session, where the agent names it in the call or in the status file of its process."""
    for spec in AGENTS:
        if spec.mcp and spec.mcp.session_key and isinstance(named := meta.get(spec.mcp.session_key), str):
            return named
    own = (one for spec in AGENTS for one in spec.running_processes() if one.pid == pid and one.find())
    return next((process.session_id for process in own), None)


def _reply_from_files(call: _Call) -> str | None:
    from board.cli.offline import offline_board  # imports the whole daemon

    with contextlib.suppress(HomeBusy), offline_board(call.home) as api:
        return _reply(api, call)
    return None


def _reply(api: Api, call: _Call) -> str:
    """A page that comes out too long is asked for again with fewer items, so that its cursor skips nothing."""
    masker, arguments = _masker(call.home.config), call.arguments
    asker = call.asker or api.get("/ui/process", pid=call.agent_pid)["session"]
    while True:
        reply = Reply(api, masker, asker)
        TOOLS[call.tool].write(reply, arguments)
        text = "\n".join([NOTICE, *[_DAEMON_IS_DOWN] * api.is_offline, *reply.lines])
        if len(text.encode()) <= MAX_REPLY_BYTES or arguments.limit == 1:
            return text
        arguments = msgspec.structs.replace(arguments, limit=max(1, arguments.limit * 2 // 3))


def _masker(config: Path) -> Masker:
    """Replies go to a model's provider, so they are masked even where the board's masking is off.

    The patterns are read for each call, since a running daemon does not know of one that was added after its start.
    """
    try:
        return Masker(load_config(config).masking.patterns)
    except ConfigError as error:
        raise click.ClickException(f"The user must first mend the board's settings: {error}") from None
