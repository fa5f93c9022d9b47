"""An agent's process: started with no shell in a group of its own, heard line by line, and ended with all it began."""

import asyncio
import contextlib
import os
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from board.model.jsontext import NotJSON, decode, encode
from board.model.masking import Masker
from board.receivers.driven.errors import AgentFailed
from board.store.tokens import SECRET_SHAPE

_WARDEN = str(Path(__file__).with_name("watchdog.py"))
_LONGEST_LINE = 32 * 1024 * 1024
_MOST_OUTPUT = 128 * 1024 * 1024
_MOST_BANNER_LINES = 20
_LAST_WORDS_BYTES = 16 * 1024
_QUOTED_CHARS = 400
_GRACE_SECONDS = 1.0
_LOOK_SECONDS = 0.02
# The board's credential, and what describes the daemon's own surroundings and would mislabel the agent.
_NOT_INHERITED = frozenset(
    "BOARD_TOKEN BOARD_AGENT_NAME BOARD_MODEL BOARD_TASK CLAUDECODE CLAUDE_CODE_ENTRYPOINT TMUX_PANE".split()
)


def environment_for(agent_id: str, inherited: Mapping[str, str]) -> dict[str, str]:
    """The daemon's own, for the agent's API keys, less every token of the board."""
    names = [name for name, value in inherited.items() if name not in _NOT_INHERITED and not SECRET_SHAPE.search(value)]
    return {name: inherited[name] for name in names} | {"BOARD_AGENT_ID": agent_id}


class AgentProcess:
    """Also the transport of its ACP connection, since the library's own passes over garbage in silence."""

    def __init__(self, process: asyncio.subprocess.Process, lifeline: int, masker: Masker) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process, self._input, self._output = process, process.stdin, process.stdout
        self._lifeline = lifeline
        self._masker = masker
        self._fault: str | None = None
        self._banner: list[bytes] = []
        self._has_spoken = False
        self._heard_bytes = 0
        self._last_words = b""
        self._listening = asyncio.create_task(self._keep_last_words(process.stderr))
        self._ending: asyncio.Task[None] | None = None
        self._has_hung_up = False

    @classmethod
    async def start(cls, command: Sequence[str], cwd: str, agent_id: str, masker: Masker) -> "AgentProcess":
        if os.name != "posix":
            raise AgentFailed("cannot be run: driving needs Linux or macOS")
        # Found from the daemon's folder, so that a working folder can never supply the program.
        program = shutil.which(os.path.expanduser(command[0]))
        if program is None:
            raise AgentFailed(f"is not installed: {command[0]} is not a program on the board's PATH")
        wardens_end, lifeline = os.pipe()
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", _WARDEN, str(wardens_end), os.path.abspath(program), *command[1:]),
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                cwd=cwd,
                env=environment_for(agent_id, os.environ) | {"PWD": cwd},
                pass_fds=[wardens_end],
                start_new_session=True,
                limit=_LONGEST_LINE,
            )
        except BaseException as error:
            os.close(lifeline)
            if isinstance(error, OSError):
                raise AgentFailed(f"could not be started in {cwd}: {error.strerror}") from None
            raise
        finally:
            os.close(wardens_end)
        return cls(process, lifeline, masker)

    @property
    def is_lost(self) -> bool:
        return self._has_hung_up or self._ending is not None or self._process.returncode is not None

    async def send(self, message: dict[str, Any]) -> None:
        """Never waits, so an agent that has stopped reading cannot hold up its own cancelling."""
        if not self._input.is_closing():
            self._input.write(encode(message) + b"\n")
        if "method" in message and "id" in message:
            self._heard_bytes = 0

    async def receive(self) -> dict[str, Any] | None:
        """None once the agent has ended, or is not to be listened to any more."""
        while self._fault is None and (line := await self._next_line()):
            try:
                message = decode(line)
            except NotJSON:
                message = None
            if type(message) is dict and message.get("jsonrpc") == "2.0":
                self._has_spoken = True
                return message
            if not line.strip():
                continue
            self._banner.append(line)  # some agents greet before their first message
            if self._has_spoken or len(self._banner) > _MOST_BANNER_LINES:
                self._fault = f"printed what is not ACP: {self._quoted(line)}"
        self._has_hung_up = True
        return None

    async def close(self) -> None:
        if self._ending is None:
            self._ending = asyncio.create_task(self._end())
        await asyncio.shield(self._ending)

    async def cause_of_loss(self) -> str:
        """Ends what is left of it, and says what happened."""
        if self._fault is None:
            await self._exit_within(_GRACE_SECONDS)
        code = self._process.returncode
        await self.close()
        if self._fault:
            return self._fault
        if code is None:
            return f"closed its output{self.clues()}"
        return (f"was killed by signal {-code}" if code < 0 else f"exited with status {code}") + self.clues()

    def clues(self) -> str:
        """For the end of a sentence about a failure."""
        garbage = self._banner and not self._has_spoken
        printed = f", and printed what is not ACP: {self._quoted(self._banner[-1])}" if garbage else ""
        return printed + (f"; its last words: {self._quoted(self._last_words)}" if self._last_words.strip() else "")

    async def _next_line(self) -> bytes:
        try:
            line = await self._output.readline()
        except ValueError:
            self._fault = "printed a line of more than 32 MiB"
            return b""
        self._heard_bytes += len(line)
        if self._heard_bytes > _MOST_OUTPUT:
            self._fault = "printed more than 128 MiB in one turn"
        return b"" if self._fault else line

    async def _keep_last_words(self, errors: asyncio.StreamReader) -> None:
        while chunk := await errors.read(1 << 16):
            self._last_words = (self._last_words + chunk)[-_LAST_WORDS_BYTES:]

    def _quoted(self, data: bytes) -> str:
        """Masked before it is cut, since half a secret no longer looks like one."""
        text = " ".join(self._masker.text(data[-_LAST_WORDS_BYTES:].decode(errors="replace")).split())
        return repr(text if len(text) <= _QUOTED_CHARS else "…" + text[-_QUOTED_CHARS:])

    async def _exit_within(self, seconds: float) -> None:
        """`wait` would also wait for every child that holds one of the agent's pipes."""
        deadline = asyncio.get_running_loop().time() + seconds
        while self._process.returncode is None and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(_LOOK_SECONDS)

    async def _end(self) -> None:
        # Agents start their commands in groups of their own, which only the line of descent leads to.
        descendants = await asyncio.to_thread(self._descendants)
        self._input.close()
        self._signal_group(signal.SIGTERM)
        await self._exit_within(_GRACE_SECONDS)
        self._signal_group(signal.SIGKILL)
        for descendant in descendants:
            with contextlib.suppress(psutil.Error):
                descendant.kill()
        os.close(self._lifeline)
        await self._exit_within(_GRACE_SECONDS)
        await asyncio.wait([self._listening], timeout=_GRACE_SECONDS / 4)
        self._listening.cancel()

    def _descendants(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            if self._process.returncode is None:
                return psutil.Process(self._process.pid).children(recursive=True)
        return []

    def _signal_group(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)
