"""One ACP conversation with an agent's process. Importing `acp` takes a second, so this module is loaded on first use.

Messages stay plain JSON: agents speak several editions of the protocol, and the library's models accept only one.
"""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from acp import PROTOCOL_VERSION, RequestError
from acp.connection import Connection

from board import __version__
from board.agents.shared.json_values import as_object, as_text
from board.model.event import JSONObject
from board.receivers.driven.acp_values import ModeChoice, ModelChoice, mode_choice_in, model_choice_in
from board.receivers.driven.errors import AgentFailed
from board.receivers.driven.process import AcpProcess

_POLL_SECONDS = 0.25
_REPLAY_PAUSE_SECONDS = 0.25
_NO_ANSWER = {"outcome": {"outcome": "cancelled"}}
# With this extension, an agent sends a command's output as plain text, and its exit status. It still runs the command.
_CAPABILITIES = {"_meta": {"terminal_output": True}}


class Listener(Protocol):
    """Receives what the agent sends during a prompt."""

    def on_update(self, update: JSONObject) -> None: ...

    def on_permission_request(self, request: JSONObject) -> Awaitable[str | None]:
        """Returns the id of the chosen option, or None for no decision."""


class AcpConnection:
    """The client side of ACP, for one process and one conversation."""

    def __init__(self, process: AcpProcess, on_model: Callable[[str], None], on_mode: Callable[[], None]) -> None:
        """The two functions are called when the agent changes its model or its mode during a prompt."""
        self.process = process
        self.session_id = ""
        """The agent's own id for the conversation."""
        self.agent_name = ""
        """What the agent calls itself."""
        self.can_load = False
        self.modes: ModeChoice | None = None
        self.choice: ModelChoice | None = None
        self.reported_tokens: dict[str, int] = {}
        """The running totals that this process last reported."""
        self._on_model = on_model
        self._on_mode = on_mode
        self._listener: Listener | None = None
        self._updates = 0
        self._rpc = Connection(self._handle, process)

    async def open(self, cwd: str, former_id: str | None) -> None:
        """Starts a conversation, or resumes the former one. The history that the agent replays is ignored."""
        client = {"name": "agent-activity-board", "version": __version__}
        hello = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": _CAPABILITIES, "clientInfo": client}
        agent = await self._request("initialize", hello)
        if agent.get("protocolVersion") != PROTOCOL_VERSION:
            raise AgentFailed(f"does not speak version {PROTOCOL_VERSION} of ACP")
        self.agent_name = as_text(as_object(agent.get("agentInfo")).get("name"))
        self.can_load = bool(as_object(agent.get("agentCapabilities")).get("loadSession"))
        place = {"cwd": cwd, "mcpServers": []}
        if former_id is None:
            opened = await self._request("session/new", place)
        elif self.can_load:
            opened = await self._request("session/load", place | {"sessionId": former_id})
            await self._wait_for_replay()
        else:
            raise AgentFailed(
                "cannot resume this session: its process has ended, and it has no session/load. Create a new session"
            )
        self.session_id = former_id or as_text(opened.get("sessionId"))
        if not self.session_id:
            raise AgentFailed("answered session/new with no sessionId")
        self.choice, self.modes = model_choice_in(opened), mode_choice_in(opened)

    async def choose_mode(self, mode: str) -> None:
        """Raises AgentFailed if the agent refuses, or says that it is in another mode afterwards."""
        assert self.modes
        before, self.modes = self.modes, self.modes._replace(current=mode)
        try:
            if before.option:
                self._note_mode(await self._ask("session/set_config_option", configId=before.option, value=mode))
            else:
                await self._ask("session/set_mode", modeId=mode)
        except AgentFailed:
            self.modes = before
            raise
        if self.modes.current != mode:
            raise AgentFailed(f"stayed in the mode {self.modes.current}")

    async def choose_model(self, model: str) -> None:
        """Does nothing where the agent offers no choice."""
        if self.choice is None or (wanted := self.choice.id_of(model)) == self.choice.current:
            return
        if self.choice.option:
            await self._ask("session/set_config_option", configId=self.choice.option, value=wanted)
        else:
            await self._ask("session/set_model", modelId=wanted)
        self.choice = self.choice._replace(current=wanted)

    async def prompt(self, blocks: list[JSONObject], listener: Listener) -> JSONObject:
        self._listener = listener
        try:
            return await self._ask("session/prompt", prompt=blocks)
        finally:
            self._listener = None

    async def cancel(self) -> None:
        with contextlib.suppress(ConnectionError):
            await self._rpc.send_notification("session/cancel", {"sessionId": self.session_id})

    async def close(self) -> None:
        await self.process.close()
        await self._rpc.close()

    async def _ask(self, method: str, **params: Any) -> JSONObject:
        return await self._request(method, {"sessionId": self.session_id, **params})

    async def _request(self, method: str, params: JSONObject) -> JSONObject:
        reply = asyncio.create_task(self._rpc.send_request(method, params))
        try:
            # A child of a dead agent may hold its output open, so the process is checked as well.
            is_gone = False
            while not (reply.done() or is_gone):
                is_gone = self.process.is_gone
                await asyncio.wait([reply], timeout=_POLL_SECONDS)
            if reply.done():
                return as_object(reply.result())
        except RequestError as error:
            more = f" ({json.dumps(error.data, ensure_ascii=False)})" if error.data else ""
            raise AgentFailed(f"answered {method} with an error: {error}{more}") from None
        except ConnectionError:
            pass
        finally:
            reply.cancel()
        raise await self.process.exit_error()

    async def _wait_for_replay(self) -> None:
        """Some agents answer session/load before they have finished replaying the history."""
        seen = None
        while seen != self._updates:
            seen = self._updates
            await asyncio.sleep(_REPLAY_PAUSE_SECONDS)

    async def _handle(self, method: str, params: Any, is_notification: bool) -> JSONObject | None:
        if method == "session/update":
            self._on_update(as_object(as_object(params).get("update")))
        elif method == "session/request_permission":
            chosen = self._listener and await self._listener.on_permission_request(as_object(params))
            return {"outcome": {"outcome": "selected", "optionId": chosen}} if chosen else _NO_ANSWER
        elif not is_notification:
            raise RequestError.method_not_found(method)
        return None

    def _note_mode(self, message: JSONObject) -> None:
        if modes := mode_choice_in(message):
            self.modes = modes
        elif self.modes and message.get("sessionUpdate") == "current_mode_update":
            self.modes = self.modes._replace(current=as_text(message.get("currentModeId") or message.get("modeId")))

    def _on_update(self, update: JSONObject) -> None:
        self._updates += 1
        modes = self.modes
        self._note_mode(update)
        if self._listener is None:
            return
        if choice := model_choice_in(update):
            self.choice = choice
            if choice.model:
                self._on_model(choice.model)
        self._listener.on_update(update)
        if self.modes != modes:
            self._on_mode()
