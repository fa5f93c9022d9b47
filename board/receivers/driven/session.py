"""One open driven session: its turns in order, the process that serves them, and its closing."""

import asyncio
import importlib
import time
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from board.agents.shared import conversation
from board.agents.shared.json_values import as_object, as_text
from board.model.cleaning import fit
from board.model.event import JSONObject, Outcome, RawEvent
from board.receivers.driven import asking
from board.receivers.driven.acp_values import token_totals, tokens_between
from board.receivers.driven.config import SessionContext
from board.receivers.driven.errors import CLOSED, AgentDied, AgentFailed, Closed, Refused, Unavailable
from board.receivers.driven.process import AcpProcess
from board.receivers.driven.records import Record
from board.receivers.driven.turn import Turn
from board.receivers.driven.writer import SessionWriter
from board.system.config import Agent

if TYPE_CHECKING:
    from board.receivers.driven.acp_connection import AcpConnection

_CANCEL_SECONDS = 3
_CANCELLED = "cancelled"
_OUTCOMES: dict[type[Exception], Outcome] = {AgentDied: "died", Unavailable: "interrupted", Closed: "interrupted"}


class TurnResult(NamedTuple):
    """A finished turn, with the fields of the API's reply."""

    turn_index: int
    events: list[JSONObject]
    stop_reason: str
    duration_ms: int


class DrivenSession:
    """Runs one session's turns one at a time, and starts its agent again whenever that has exited."""

    def __init__(self, record: Record, writer: SessionWriter, context: SessionContext) -> None:
        self.record = record
        self.writer = writer
        self.turn: Turn | None = None
        self.has_agent = False
        """True from just before the agent's process starts until it has ended."""
        self.used_at: float = record.last_turn_at or record.created_at
        self._context = context
        self._connection: AcpConnection | None = None
        self._known: asking.KnownAgent | None = None
        self._lock = asyncio.Lock()
        self._starting: asyncio.Timeout | None = None
        self._refusal: Refused | None = None
        self.may_have_unfinished_turn = False
        """True for a session that an earlier daemon left open, until its log has been checked."""

    @property
    def is_busy(self) -> bool:
        return self._lock.locked()

    @property
    def _agent(self) -> Agent:
        return self._context.agents().get(self.record.agent, Agent())

    async def load(self) -> None:
        """Waits until the session's log is loaded, so that no write has to read it on the event loop."""
        await self.writer.load()
        self.fail_unfinished_turn()

    def fail_unfinished_turn(self) -> None:
        """Records an error if the last daemon stopped during a turn. Does nothing while the log is not loaded."""
        if self.may_have_unfinished_turn and self.writer.is_loaded:
            self.may_have_unfinished_turn = False
            if self.writer.is_mid_turn():
                self.writer.fail("The board stopped during this turn", "died")

    async def start(self, seconds: float) -> None:
        async with self._lock:
            try:
                await self._connect_within(seconds)
            except Exception as error:
                raise await self._failure(error, end_agent=True) from None
            self.used_at = self.writer.clock()

    async def take_turn(self, blocks: list[JSONObject], seconds: float) -> TurnResult:
        async with self._lock:
            await self.load()
            if self._refusal:
                raise type(self._refusal)(*self._refusal.args)
            if self._connection and self._connection.process.is_gone:
                await self._end_agent()
            if not self.has_agent:
                self._context.check_capacity()
            began = time.monotonic()
            self.writer.write(_prompt_of(blocks))
            turn = self.turn = Turn(self.writer, self._cwd(), self._agent.permissions, self._context.approvals)
            try:
                reply = await self._run_turn(turn, blocks, seconds)
            except Exception as error:
                self.writer.write_or_log(*turn.finish("unfinished"))
                must_restart = not (turn.is_prompted and self._connection and not self._connection.process.is_gone)
                raise await self._failure(error, end_agent=must_restart) from None
            finally:
                self.turn, self.used_at = None, self.writer.clock()
            return self._finish_turn(turn, reply, time.monotonic() - began)

    async def close(self, summary: str) -> bool:
        """Returns False if the session was closed already."""
        self._refuse_turns(Closed(CLOSED))
        async with self._lock:
            if self.record.closed_at is not None:
                return False
            await self._end_agent()
            await self.load()
            self.writer.end(summary)
            self._save(closed_at=int(self.writer.clock()))
            self._context.folders.remove_if_empty(self.record.id)
            return True

    async def suspend(self) -> None:
        """Ends the agent when the daemon stops. The session stays open."""
        self._refuse_turns(Unavailable("the board is stopping"))
        if self._connection:
            await self._connection.close()
        async with self._lock:
            await self._end_agent()

    async def report_exit(self) -> None:
        """Records an error if the agent has exited between turns."""
        if self._connection and self._connection.process.is_gone and not self.is_busy and self._refusal is None:
            async with self._lock:
                # No turn was under way, so none died.
                await self._failure(AgentFailed(*(await self._connection.process.exit_error()).args), end_agent=True)

    def _refuse_turns(self, refusal: Refused) -> None:
        self._refusal = self._refusal or refusal
        if self.turn:
            self.turn.stop()
        if self._starting and not self._starting.expired():
            self._starting.reschedule(0)

    def _cwd(self) -> str:
        return self.record.cwd or self._context.folders.own(self.record.id)

    async def _connect_within(self, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds) as self._starting:
                await self._connect()
        except TimeoutError:
            raise self._refusal or self._timed_out("it was not ready", seconds) from None
        finally:
            self._starting = None

    async def _connect(self) -> "AcpConnection":
        record, started = self.record, self.writer.clock()
        self._context.check_capacity()
        self.has_agent = True
        if record.agent not in self._context.agents():
            raise AgentFailed("is no longer named in config.toml")
        cwd = self._context.folders.allowed(record.cwd) if record.cwd else self._context.folders.make(record.id)
        module = await asyncio.to_thread(importlib.import_module, "board.receivers.driven.acp_connection")
        variables = asking.variables_for(record.agent, self._agent)
        process = await AcpProcess.start(self._agent.command, cwd, self.writer.agent_id, self.writer.masker, variables)
        connection: AcpConnection = module.AcpConnection(process, self.writer.set_model, self._on_mode_change)
        self._connection = connection
        self.writer.set_alive(is_alive=True)
        await connection.open(cwd, record.conversation)
        if record.conversation is None:
            await self.writer.join(connection.session_id, started)
        if record.model:
            await connection.choose_model(record.model)
        if model := (connection.choice.model if connection.choice else record.model):
            self.writer.set_model(model)
        self._known = asking.recognise(record.agent, self._agent, connection.agent_name)
        await self._check_self_approval()
        await self._make_it_ask(connection)
        return connection

    async def _check_self_approval(self) -> None:
        """`deny` promises that nothing is approved. Under `ask` the agent may run, and its row says what may happen."""
        if self._agent.permissions == "allow":
            return
        if setting := await asyncio.to_thread(asking.self_approval, self._known):
            if self._agent.permissions == "deny":
                raise AgentFailed(f"would approve requests itself, because {setting}. {asking.WAY_OUT}")
            self.writer.note(f"May approve requests without asking you, because {setting}")

    async def _make_it_ask(self, connection: "AcpConnection") -> None:
        """Under `allow` a failure is ignored, since an agent that does not ask then gains nothing."""
        try:
            if mode := self._known and asking.mode_to_set(self._known, connection.modes):
                try:
                    await connection.choose_mode(mode)
                except AgentFailed as error:
                    raise type(error)(f"could not be put in {mode}, the mode that asks: it {error}") from None
        except AgentFailed:
            if self._agent.permissions != "allow" or connection.process.is_gone:
                raise

    def _on_mode_change(self) -> None:
        """Stops a turn in which the agent has gone into a mode that does not ask. The next turn sets the mode again."""
        modes = self._connection.modes if self._connection else None
        allowed = self._known.spec.acp_asking_modes if self._known and self._agent.permissions != "allow" else ()
        if self.turn and modes and allowed and modes.current not in allowed:
            self.turn.stop(AgentFailed(f"went into the mode {modes.current}, in which it does not ask for permission"))

    async def _run_turn(self, turn: Turn, blocks: list[JSONObject], seconds: float) -> JSONObject:
        prompting = asyncio.create_task(self._prompt(turn, blocks))
        try:
            ends: list[asyncio.Future[Any]] = [prompting, turn.stopped]
            await asyncio.wait(ends, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if not turn.stopped.done():
                if prompting.done():
                    return prompting.result()
                turn.stop(self._timed_out("the turn was not done", seconds))
            reply = await self._cancel(turn, prompting)
        finally:
            prompting.cancel()
        if isinstance(self._refusal, Unavailable):
            raise Unavailable("the board stopped during this turn")
        if error := turn.stopped.result():
            raise error
        return reply | {"stopReason": _CANCELLED}

    async def _prompt(self, turn: Turn, blocks: list[JSONObject]) -> JSONObject:
        if connection := self._connection:
            await self._make_it_ask(connection)
        else:
            connection = await self._connect()
        if self.record.conversation is None:
            self._save(conversation=connection.session_id)
        turn.spec = self._known.spec if self._known and self._known.is_certain else None
        turn.is_prompted = True
        reply = await connection.prompt(blocks, turn)
        if not as_text(reply.get("stopReason")):
            raise AgentFailed("answered session/prompt with no stopReason")
        return reply

    async def _cancel(self, turn: Turn, prompting: asyncio.Task[JSONObject]) -> JSONObject:
        """Cancels the turn. An agent that ignores this is ended, because turns must not overlap."""
        if turn.is_prompted and self._connection:
            await self._connection.cancel()
            await asyncio.wait([prompting], timeout=_CANCEL_SECONDS)
        if not (turn.is_prompted and prompting.done()):
            prompting.cancel()
            await asyncio.wait([prompting])
            await self._end_agent()
        try:
            return {} if prompting.cancelled() else prompting.result()
        except AgentFailed:
            # Some agents answer a cancel with an error, and then consider themselves busy until they are restarted.
            if self._connection and (self._connection.can_load or self._connection.process.is_gone):
                await self._end_agent()
            return {}

    def _finish_turn(self, turn: Turn, reply: JSONObject, seconds: float) -> TurnResult:
        reason: str = reply["stopReason"]
        rest = turn.finish("interrupted" if reason == _CANCELLED else "unfinished")
        self.writer.write(*rest, *self._tokens_in(reply), _end_of_turn(reason) | {"duration": round(seconds, 3)})
        self._save(turn_count=self.record.turn_count + 1, last_turn_at=int(self.writer.clock()))
        return TurnResult(self.record.turn_count, turn.entries(), reason, round(seconds * 1000))

    def _tokens_in(self, reply: JSONObject) -> list[RawEvent]:
        totals = token_totals(as_object(reply.get("usage")))
        if self._connection is None or not any(totals.values()):
            return []
        is_one_turn = self._known and self._known.is_certain and self._known.spec.acp_counts_each_turn
        before = {} if is_one_turn else self._connection.reported_tokens
        spent, self._connection.reported_tokens = tokens_between(before, totals), totals
        return self.writer.usage_events(spent) if any(spent.values()) else []

    def _timed_out(self, what: str, seconds: float) -> AgentFailed:
        failure_details = self._connection.process.failure_details() if self._connection else ""
        return AgentFailed(f"timed out: {what} within {seconds:g} s{failure_details}")

    async def _failure(self, error: Exception, *, end_agent: bool) -> Exception:
        """Records the error in the session's log, and returns the exception to raise."""
        if end_agent:
            await self._end_agent()
        await self.load()
        outcome = _OUTCOMES.get(type(error), "failed")
        if isinstance(error, AgentFailed):
            error = AgentFailed(fit(f"the agent {self.record.agent} {error}", self.writer.masker))
        self.writer.fail(str(error)[:1].upper() + str(error)[1:], outcome)
        return error

    async def _end_agent(self) -> None:
        if self._connection:
            await self._connection.close()
        self._connection, self.has_agent = None, False
        self.writer.set_alive(is_alive=False)

    def _save(self, **changes: object) -> None:
        record = msgspec.structs.replace(self.record, **changes)
        self._context.records.save(record)
        self.record = record


def _end_of_turn(reason: str) -> RawEvent:
    """A turn that ran into a limit, or that the model refused, has not done what was asked."""
    if reason == _CANCELLED:
        return conversation.interrupted()
    if reason == "end_turn":
        return {"kind": "idle", "summary": "Finished its turn"}
    return {"kind": "idle", "summary": f"Stopped: {reason.replace('_', ' ')}", "facts": {"outcome": "failed"}}


def _prompt_of(blocks: list[JSONObject]) -> RawEvent:
    """The last text is the prompt itself, and gives the session its title. Earlier texts are instructions."""
    *instructions, asked = (block["text"] for block in blocks if "text" in block)
    parts = (block.get("text") or f"[file: {block['name']}]" for block in blocks)
    return {"kind": "prompt", "summary": asked if instructions else None, "detail": "\n\n".join(parts)}
