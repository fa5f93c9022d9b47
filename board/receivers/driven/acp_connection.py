"""One ACP conversation with an agent's process. Importing `acp` takes a second, so this is loaded on first use.

Messages stay plain JSON: agents speak several editions of the protocol, and the library's models know only its own.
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
from board.receivers.driven.errors import AgentFailed
from board.receivers.driven.models import Choice, choice_in
from board.receivers.driven.process import AgentProcess

_LOOK_SECONDS = 0.25
_REPLAY_PAUSE_SECONDS = 0.25
_NO_ANSWER = {"outcome": {"outcome": "cancelled"}}


class Listener(Protocol):
    def hear(self, update: JSONObject) -> None: ...

    def permit(self, request: JSONObject) -> Awaitable[str | None]:
        """Gives the id of the chosen option."""


class Link:
    def __init__(self, process: AgentProcess, on_model: Callable[[str], None]) -> None:
        self.process = process
        self.session_id = ""
        """The agent's own."""
        self.can_load = False
        self.choice: Choice | None = None
        self.told_totals: dict[str, int] = {}
        """The tokens that this process has told of so far."""
        self._on_model = on_model
        self._listener: Listener | None = None
        self._updates = 0
        self._connection = Connection(self._handle, process)

    async def open(self, cwd: str, former_id: str | None) -> None:
        """Begins a conversation, or goes on with the former one. Its replay reaches no listener."""
        client = {"name": "agent-activity-board", "version": __version__}
        hello = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}, "clientInfo": client}
        agent = await self._request("initialize", hello)
        if agent.get("protocolVersion") != PROTOCOL_VERSION:
            raise AgentFailed(f"does not speak version {PROTOCOL_VERSION} of ACP")
        self.can_load = bool(as_object(agent.get("agentCapabilities")).get("loadSession"))
        place = {"cwd": cwd, "mcpServers": []}
        if former_id is None:
            opened = await self._request("session/new", place)
        elif self.can_load:
            opened = await self._request("session/load", place | {"sessionId": former_id})
            await self._let_replay_end()
        else:
            raise AgentFailed(
                "cannot resume this session: its process has ended, and it has no session/load. Create a new session"
            )
        self.session_id = former_id or as_text(opened.get("sessionId"))
        if not self.session_id:
            raise AgentFailed("answered session/new with no sessionId")
        self.choice = choice_in(opened)

    async def choose(self, model: str) -> None:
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
            await self._connection.send_notification("session/cancel", {"sessionId": self.session_id})

    async def close(self) -> None:
        await self.process.close()
        await self._connection.close()

    async def _ask(self, method: str, **params: Any) -> JSONObject:
        return await self._request(method, {"sessionId": self.session_id, **params})

    async def _request(self, method: str, params: JSONObject) -> JSONObject:
        reply = asyncio.create_task(self._connection.send_request(method, params))
        try:
            # A child of a dead agent may hold its output open, so the end of that is not the only sign.
            is_lost = False
            while not (reply.done() or is_lost):
                is_lost = self.process.is_lost
                await asyncio.wait([reply], timeout=_LOOK_SECONDS)
            if reply.done():
                return as_object(reply.result())
        except RequestError as error:
            more = f" ({json.dumps(error.data, ensure_ascii=False)})" if error.data else ""
            raise AgentFailed(f"answered {method} with an error: {error}{more}") from None
        except ConnectionError:
            pass
        finally:
            reply.cancel()
        raise AgentFailed(await self.process.cause_of_loss())

    async def _let_replay_end(self) -> None:
        """Some agents answer session/load before they have replayed it all."""
        heard = None
        while heard != self._updates:
            heard = self._updates
            await asyncio.sleep(_REPLAY_PAUSE_SECONDS)

    async def _handle(self, method: str, params: Any, is_notification: bool) -> JSONObject | None:
        if method == "session/update":
            self._hear(as_object(as_object(params).get("update")))
        elif method == "session/request_permission":
            chosen = self._listener and await self._listener.permit(as_object(params))
            return {"outcome": {"outcome": "selected", "optionId": chosen}} if chosen else _NO_ANSWER
        elif not is_notification:
            raise RequestError.method_not_found(method)
        return None

    def _hear(self, update: JSONObject) -> None:
        self._updates += 1
        if self._listener is None:
            return
        if choice := choice_in(update):
            self.choice = choice
            if choice.model:
                self._on_model(choice.model)
        self._listener.hear(update)
