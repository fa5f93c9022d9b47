"""Starts an agent in its own process group with no shell, reads its output, and ends it with its descendants."""

import asyncio
import contextlib
import os
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from board.agents.catalog import AGENTS
from board.model.event import JSONObject
from board.model.jsontext import NotJSON, decode, encode
from board.model.masking import Masker
from board.receivers.driven.errors import AgentDied, AgentFailed
from board.store.tokens import SECRET_SHAPE

if TYPE_CHECKING:
    import psutil

_WATCHDOG = str(Path(__file__).with_name("watchdog.py"))
_MAX_LINE = 32 * 1024 * 1024
_MAX_OUTPUT = 128 * 1024 * 1024
_MAX_BANNER_LINES = 20
_STDERR_TAIL_BYTES = 16 * 1024
_QUOTED_CHARS = 400
_GRACE_SECONDS = 1.0
_POLL_SECONDS = 0.02
# The board's token, and the variables that describe the daemon's own terminal and would mislabel the agent.
_NOT_INHERITED = {"BOARD_TOKEN", "BOARD_AGENT_NAME", "BOARD_MODEL", "BOARD_TASK", "TMUX_PANE"}


def environment_for(agent_id: str, inherited: Mapping[str, str]) -> dict[str, str]:
    """The daemon's environment, which holds the agent's API keys, without any of the board's tokens."""
    withheld = _NOT_INHERITED.union(*(spec.session_variables for spec in AGENTS))
    names = [name for name, value in inherited.items() if name not in withheld and not SECRET_SHAPE.search(value)]
    return {name: inherited[name] for name in names} | {"BOARD_AGENT_ID": agent_id}


class AcpProcess:
    """A running agent. It is also the ACP transport, because the library's own silently ignores invalid output."""

    def __init__(self, process: asyncio.subprocess.Process, daemon_pipe: int, masker: Masker) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process, self._input, self._output = process, process.stdin, process.stdout
        self._daemon_pipe = daemon_pipe
        self._masker = masker
        self._fault: str | None = None
        self._banner: list[bytes] = []
        self._has_sent_message = False
        self._output_bytes = 0
        self._stderr_tail = b""
        self._reading_stderr = asyncio.create_task(self._keep_stderr_tail(process.stderr))
        self._ending: asyncio.Task[None] | None = None
        self._has_closed_output = False

    @classmethod
    async def start(
        cls, command: Sequence[str], cwd: str, agent_id: str, masker: Masker, variables: Mapping[str, str]
    ) -> "AcpProcess":
        if os.name != "posix":
            raise AgentFailed("cannot be run: driving needs Linux or macOS")
        # Found from the daemon's folder, so that a working folder can never supply the program.
        program = shutil.which(os.path.expanduser(command[0]))
        if program is None:
            raise AgentFailed(f"is not installed: {command[0]} is not a program on the board's PATH")
        watchdog_end, daemon_pipe = os.pipe()
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", _WATCHDOG, str(watchdog_end), os.path.abspath(program), *command[1:]),
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                cwd=cwd,
                env=environment_for(agent_id, os.environ) | {**variables, "PWD": cwd},
                pass_fds=[watchdog_end],
                start_new_session=True,
                limit=_MAX_LINE,
            )
        except BaseException as error:
            os.close(daemon_pipe)
            if isinstance(error, OSError):
                raise AgentFailed(f"could not be started in {cwd}: {error.strerror}") from None
            raise
        finally:
            os.close(watchdog_end)
        return cls(process, daemon_pipe, masker)

    @property
    def is_gone(self) -> bool:
        return self._has_closed_output or self._ending is not None or self._process.returncode is not None

    async def send(self, message: JSONObject) -> None:
        """Never waits, so an agent that has stopped reading cannot block a request to cancel."""
        if not self._input.is_closing():
            self._input.write(encode(message) + b"\n")
        if "method" in message and "id" in message:
            self._output_bytes = 0

    async def receive(self) -> JSONObject | None:
        """Returns None once the agent has ended or broken the protocol."""
        while self._fault is None and (line := await self._next_line()):
            try:
                message = decode(line)
            except NotJSON:
                message = None
            if type(message) is dict and message.get("jsonrpc") == "2.0":
                self._has_sent_message = True
                return message
            if not line.strip():
                continue
            self._banner.append(line)  # some agents print a banner before their first message
            if self._has_sent_message or len(self._banner) > _MAX_BANNER_LINES:
                self._fault = f"printed what is not ACP: {self._quoted(line)}"
        self._has_closed_output = True
        return None

    async def close(self) -> None:
        if self._ending is None:
            self._ending = asyncio.create_task(self._end())
        await asyncio.shield(self._ending)

    async def exit_error(self) -> AgentFailed:
        """Ends any processes that are left, and returns an error that says why the agent stopped."""
        if self._fault is None:
            await self._exit_within(_GRACE_SECONDS)
        code = self._process.returncode
        await self.close()
        if self._fault:
            return AgentFailed(self._fault)
        if code is None:
            return AgentFailed(f"closed its output{self.failure_details()}")
        how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        return AgentDied(how + self.failure_details())

    def failure_details(self) -> str:
        """The agent's invalid output and the end of its stderr, worded to be appended to an error message."""
        garbage = self._banner and not self._has_sent_message
        printed = f", and printed what is not ACP: {self._quoted(self._banner[-1])}" if garbage else ""
        return printed + (f"; its last words: {self._quoted(self._stderr_tail)}" if self._stderr_tail.strip() else "")

    async def _next_line(self) -> bytes:
        try:
            line = await self._output.readline()
        except ValueError:
            self._fault = "printed a line of more than 32 MiB"
            return b""
        self._output_bytes += len(line)
        if self._output_bytes > _MAX_OUTPUT:
            self._fault = "printed more than 128 MiB in one turn"
        return b"" if self._fault else line

    async def _keep_stderr_tail(self, errors: asyncio.StreamReader) -> None:
        while chunk := await errors.read(1 << 16):
            self._stderr_tail = (self._stderr_tail + chunk)[-_STDERR_TAIL_BYTES:]

    def _quoted(self, data: bytes) -> str:
        """Masks before cutting, because the masker would not recognise half a secret."""
        text = " ".join(self._masker.text(data[-_STDERR_TAIL_BYTES:].decode(errors="replace")).split())
        return repr(text if len(text) <= _QUOTED_CHARS else "…" + text[-_QUOTED_CHARS:])

    async def _exit_within(self, seconds: float) -> None:
        """Polls, because `Process.wait` would also wait for every child that holds one of the agent's pipes."""
        deadline = asyncio.get_running_loop().time() + seconds
        while self._process.returncode is None and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(_POLL_SECONDS)

    async def _end(self) -> None:
        # Agents start commands in other process groups, so those can be found only as descendants.
        descendants = await asyncio.to_thread(self._descendants)
        self._input.close()
        self._signal_group(signal.SIGTERM)
        await self._exit_within(_GRACE_SECONDS)
        self._signal_group(signal.SIGKILL)
        _kill(descendants)
        os.close(self._daemon_pipe)
        await self._exit_within(_GRACE_SECONDS)
        await asyncio.wait([self._reading_stderr], timeout=_GRACE_SECONDS / 4)
        self._reading_stderr.cancel()

    def _descendants(self) -> "list[psutil.Process]":
        import psutil  # not needed for a start

        with contextlib.suppress(psutil.Error):
            if self._process.returncode is None:
                return psutil.Process(self._process.pid).children(recursive=True)
        return []

    def _signal_group(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)


def _kill(processes: "list[psutil.Process]") -> None:
    import psutil

    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
