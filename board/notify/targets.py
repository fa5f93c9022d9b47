"""The targets in the settings, and the daemon's end of the process that sends to one."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import NamedTuple

from board.model.jsontext import decode, encode
from board.notify.happenings import checksum
from board.notify.messages import Message
from board.system.config import Config
from board.system.home import DEFAULT_PORT, Home
from board.system.lock import running_url
from board.system.notify_settings import Notify

TIMEOUT_SECONDS = 10.0
_START_SECONDS = 60


class NotSent(Exception):
    """Why a target did not take a message, in words that hold no secret."""


class Target(NamedTuple):
    settings: Notify
    key: str
    """Names the target in `state/`. It stays the same when targets are reordered, or their other settings change."""
    name: str
    """Names the target to the owner, without its address."""

    @property
    def joins_bursts(self) -> bool:
        """A person gets one message for a burst. A program gets each happening, with its own id and row."""
        return bool(self.settings.url or self.settings.desktop)


def targets_of(all_settings: Sequence[Notify]) -> list[Target]:
    addresses = [(one.url, one.webhook, one.command) for one in all_settings]
    return [
        Target(one, checksum(address, addresses[:index].count(address)), f"Target {index + 1} ({_kind(one)})")
        for index, (one, address) in enumerate(zip(all_settings, addresses, strict=True))
    ]


def _kind(settings: Notify) -> str:
    if settings.url:
        return settings.url.partition(":")[0]
    return "webhook" if settings.webhook else "command" if settings.command else "desktop"


def board_address(home: Home, config: Config) -> str:
    """The start of every link."""
    return config.server.public_url or running_url(home) or f"http://127.0.0.1:{DEFAULT_PORT}"


@contextlib.asynccontextmanager
async def sending_to(target: Target) -> AsyncIterator[Callable[[Message], Awaitable[None]]]:
    """Gives a function that sends one message. Raises NotSent, as does that function.

    A thread could not be stopped when a target hangs, and Apprise would add to the daemon's memory. So the sender is a
    process, and its whole process group is killed at the end.
    """
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    try:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "board.notify.sender"),
            stdin=pipe,
            stdout=pipe,
            stderr=nowhere,
            start_new_session=True,
        )
    except OSError as error:
        raise NotSent(f"no process could be started for it: {error.strerror}") from None

    async def ask(request: object, seconds: float) -> None:
        assert process.stdin and process.stdout
        if not process.stdin.is_closing():
            process.stdin.write(encode(request) + b"\n")
        try:
            async with asyncio.timeout(seconds):
                answer = await process.stdout.readline()
        except TimeoutError:
            raise NotSent(f"it did not answer within {seconds:g} seconds") from None
        if failure := decode(answer) if answer else "the process that sends to it ended":
            raise NotSent(failure)

    async def send(message: Message) -> None:
        await ask({"heading": message.heading, "body": message.body, "payload": message.payload()}, TIMEOUT_SECONDS)

    try:
        await ask(target.settings, _START_SECONDS)
        yield send
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
