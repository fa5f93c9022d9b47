"""One open driven session: its turns in order, the process that serves them, and its closing."""

import asyncio
import importlib
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from board.agents.shared import conversation
from board.agents.shared.json_values import as_object, as_text
from board.engine.approvals import Approvals
from board.model.cleaning import fit
from board.model.event import Event, JSONObject
from board.receivers.driven.errors import CLOSED, AgentFailed, Closed, Refused, Unavailable
from board.receivers.driven.folders import Folders
from board.receivers.driven.process import AgentProcess
from board.receivers.driven.records import Record, Records
from board.receivers.driven.row import Row
from board.receivers.driven.tokens import spent_between, totals_in
from board.receivers.driven.turn import Turn
from board.system.config import Agent

if TYPE_CHECKING:
    from board.receivers.driven.acp_connection import Link

START_SECONDS = 60

_CANCEL_SECONDS = 3
_CANCELLED = "cancelled"


class Setting(NamedTuple):
    """What all sessions share."""

    agents: dict[str, Agent]
    folders: Folders
    records: Records
    approvals: Approvals
    check_room: Callable[[], None]
    """Raises Unavailable where no more agents may run."""


class Result(NamedTuple):
    turn_index: int
    events: list[JSONObject]
    stop_reason: str
    duration_ms: int


class DrivenSession:
    def __init__(self, record: Record, row: Row, setting: Setting) -> None:
        self.record = record
        self.row = row
        self.turn: Turn | None = None
        self.has_agent = False
        """From before its process starts until that has ended."""
        self.used_at: float = record.last_turn_at or record.created_at
        self._setting = setting
        self._link: Link | None = None
        self._queue = asyncio.Lock()
        self._starting: asyncio.Timeout | None = None
        self._refusal: Refused | None = None

    @property
    def is_busy(self) -> bool:
        return self._queue.locked()

    async def start(self, seconds: float) -> None:
        async with self._queue:
            try:
                await self._connect_within(seconds)
            except Exception as error:
                raise await self._failure(error, drop=True) from None
            self.used_at = self.row.clock()

    async def take_turn(self, blocks: list[JSONObject], seconds: float) -> Result:
        async with self._queue:
            if self._refusal:
                raise type(self._refusal)(*self._refusal.args)
            if self._link and self._link.process.is_lost:
                await self._drop_agent()
            if not self.has_agent:
                self._setting.check_room()
            began = time.monotonic()
            self.row.write(_prompt_of(blocks))
            agent = self._setting.agents.get(self.record.agent, Agent())
            turn = self.turn = Turn(self.row, self._cwd(), agent.permissions, self._setting.approvals)
            try:
                reply = await self._see_through(turn, blocks, seconds)
            except Exception as error:
                self.row.note(*turn.finish("unfinished"))
                is_unfit = not (turn.is_prompted and self._link and not self._link.process.is_lost)
                raise await self._failure(error, drop=is_unfit) from None
            finally:
                self.turn, self.used_at = None, self.row.clock()
            return self._conclude(turn, reply, time.monotonic() - began)

    async def close(self, summary: str) -> bool:
        """False if it was closed already."""
        self._refuse_turns(Closed(CLOSED))
        async with self._queue:
            if self.record.closed_at is not None:
                return False
            await self._drop_agent()
            self.row.end(summary)
            self._save(closed_at=int(self.row.clock()))
            self._setting.folders.remove_if_empty(self.record.id)
            return True

    async def suspend(self) -> None:
        """For the daemon's exit. The session stays open."""
        self._refuse_turns(Unavailable("the board is stopping"))
        if self._link:
            await self._link.close()
        async with self._queue:
            await self._drop_agent()

    async def notice_loss(self) -> None:
        """Of an agent that ends between turns."""
        if self._link and self._link.process.is_lost and not self.is_busy and self._refusal is None:
            async with self._queue:
                await self._failure(AgentFailed(await self._link.process.cause_of_loss()), drop=True)

    def _refuse_turns(self, refusal: Refused) -> None:
        self._refusal = self._refusal or refusal
        if self.turn:
            self.turn.stop()
        if self._starting and not self._starting.expired():
            self._starting.reschedule(0)

    def _cwd(self) -> str:
        return self.record.cwd or self._setting.folders.own(self.record.id)

    async def _connect_within(self, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds) as self._starting:
                await self._connect()
        except TimeoutError:
            raise self._refusal or self._timed_out("it was not ready", seconds) from None
        finally:
            self._starting = None

    async def _connect(self) -> "Link":
        record, started = self.record, self.row.clock()
        self._setting.check_room()
        self.has_agent = True
        if record.agent not in self._setting.agents:
            raise AgentFailed("is no longer named in config.toml")
        cwd = self._setting.folders.allowed(record.cwd) if record.cwd else self._setting.folders.make(record.id)
        module = await asyncio.to_thread(importlib.import_module, "board.receivers.driven.acp_connection")
        command = self._setting.agents[record.agent].command
        process = await AgentProcess.start(command, cwd, self.row.agent_id, self.row.masker)
        link: Link = module.Link(process, self.row.name_model)
        self._link = link
        self.row.show_process(is_alive=True)
        await link.open(cwd, record.conversation)
        if record.conversation is None:
            self.row.join(link.session_id, started)
        if record.model:
            await link.choose(record.model)
        if model := (link.choice.model if link.choice else record.model):
            self.row.name_model(model)
        return link

    async def _see_through(self, turn: Turn, blocks: list[JSONObject], seconds: float) -> JSONObject:
        asking = asyncio.create_task(self._ask(turn, blocks))
        try:
            ends: list[asyncio.Future[Any]] = [asking, turn.stopped]
            await asyncio.wait(ends, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if not turn.stopped.done() and asking.done():
                return asking.result()
            late = None if turn.stopped.done() else self._timed_out("the turn was not done", seconds)
            turn.stop()
            reply = await self._cancel(turn, asking)
        finally:
            asking.cancel()
        if isinstance(self._refusal, Unavailable):
            raise Unavailable("the board stopped during this turn")
        if late:
            raise late
        return reply | {"stopReason": _CANCELLED}

    async def _ask(self, turn: Turn, blocks: list[JSONObject]) -> JSONObject:
        link = self._link or await self._connect()
        if self.record.conversation is None:
            self._save(conversation=link.session_id)
        turn.is_prompted = True
        reply = await link.prompt(blocks, turn)
        if not as_text(reply.get("stopReason")):
            raise AgentFailed("answered session/prompt with no stopReason")
        return reply

    async def _cancel(self, turn: Turn, asking: asyncio.Task[JSONObject]) -> JSONObject:
        """An agent that does not heed it is ended, since its turns must not overlap."""
        if turn.is_prompted and self._link:
            await self._link.cancel()
            await asyncio.wait([asking], timeout=_CANCEL_SECONDS)
        if not (turn.is_prompted and asking.done()):
            asking.cancel()
            await asyncio.wait([asking])
            await self._drop_agent()
        try:
            return {} if asking.cancelled() else asking.result()
        except AgentFailed:
            # Hermes can trip over a cancel, and then takes itself to be busy for good.
            if self._link and (self._link.can_load or self._link.process.is_lost):
                await self._drop_agent()
            return {}

    def _conclude(self, turn: Turn, reply: JSONObject, seconds: float) -> Result:
        reason: str = reply["stopReason"]
        summary = "Finished its turn" if reason == "end_turn" else f"Stopped: {reason.replace('_', ' ')}"
        last = conversation.interrupted() if reason == _CANCELLED else {"kind": "idle", "summary": summary}
        rest = turn.finish("interrupted" if reason == _CANCELLED else "unfinished")
        self.row.write(*rest, *self._tokens_in(reply), last | {"duration": round(seconds, 3)})
        self._save(turn_count=self.record.turn_count + 1, last_turn_at=int(self.row.clock()))
        return Result(self.record.turn_count, turn.entries(), reason, round(seconds * 1000))

    def _tokens_in(self, reply: JSONObject) -> list[Event]:
        totals = totals_in(as_object(reply.get("usage")))
        if self._link is None or not any(totals.values()):
            return []
        spent, self._link.told_totals = spent_between(self._link.told_totals, totals), totals
        return self.row.told_usage(spent) if any(spent.values()) else []

    def _timed_out(self, what: str, seconds: float) -> AgentFailed:
        clues = self._link.process.clues() if self._link else ""
        return AgentFailed(f"timed out: {what} within {seconds:g} s{clues}")

    async def _failure(self, error: Exception, *, drop: bool) -> Exception:
        """Shows it on the row, and gives what to raise."""
        if drop:
            await self._drop_agent()
        if isinstance(error, AgentFailed):
            error = AgentFailed(fit(f"the agent {self.record.agent} {error}", self.row.masker))
        self.row.fail(str(error)[:1].upper() + str(error)[1:])
        return error

    async def _drop_agent(self) -> None:
        if self._link:
            await self._link.close()
        self._link, self.has_agent = None, False
        self.row.show_process(is_alive=False)

    def _save(self, **changes: object) -> None:
        record = msgspec.structs.replace(self.record, **changes)
        self._setting.records.save(record)
        self.record = record


def _prompt_of(blocks: list[JSONObject]) -> Event:
    """What is asked comes after any instructions, and is what names the row."""
    *instructions, asked = (block["text"] for block in blocks if "text" in block)
    parts = (block.get("text") or f"[file: {block['name']}]" for block in blocks)
    return {"kind": "prompt", "summary": asked if instructions else None, "detail": "\n\n".join(parts)}
