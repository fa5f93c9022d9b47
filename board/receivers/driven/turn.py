"""Follows one turn: stores its events as they come, puts permission requests to the owner, and gathers the reply."""

import asyncio
import itertools
import re
import secrets
from typing import Literal

from board.agents.shared import calls
from board.agents.shared.conversation import with_facts
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.agents.spec import AgentSpec
from board.engine.approvals import Approvals
from board.model.event import JSONObject, Outcome, RawEvent
from board.model.revision import merge
from board.receivers.driven.calls import Call
from board.receivers.driven.errors import AgentFailed
from board.receivers.driven.writer import SessionWriter

_TEXT_TYPES = {"agent_message_chunk": "text", "agent_thought_chunk": "thinking"}
_BY_CONFIG = "config.toml"
_SHORTEST_PAUSE_SECONDS = 0.1
_CHARS_PER_SECOND = 1000  # each revision repeats the text, so a long text is revised less often
_KINDS = {"text": "message", "thinking": "thinking"}
_HARMLESS_END = re.compile(r"[^/]{0,12}|[A-Za-z][a-z]*[.,!?:]*")
_UNSPACED_ASCII = re.compile(r"[!-~]*")


class StreamedText:
    """A stretch of the agent's text or thinking. It is one event, which is revised as the chunks arrive."""

    def __init__(self, type_: str, event_id: str, writer: SessionWriter) -> None:
        self.type = type_
        self._event: RawEvent = {"id": event_id, "kind": _KINDS[type_], "ts": writer.clock()}
        self._writer = writer
        self._chunks: list[str] = []
        self._length = 0
        self._timer: asyncio.TimerHandle | None = None

    def add(self, chunk: str) -> None:
        self._chunks.append(chunk)
        self._length += len(chunk)
        if self._timer is None:
            pause = _SHORTEST_PAUSE_SECONDS + (self._length - len(chunk)) / _CHARS_PER_SECOND
            self._timer = asyncio.get_running_loop().call_later(pause, self._show_so_far)

    def finish(self) -> list[RawEvent]:
        if self._timer:
            self._timer.cancel()
        return self._events("".join(self._chunks))

    def entry(self) -> JSONObject:
        return {"type": self.type, "content": "".join(self._chunks)}

    def _show_so_far(self) -> None:
        self._timer = None
        self._writer.write_or_log(*self._events(_without_partial_secret("".join(self._chunks))))

    def _events(self, text: str) -> list[RawEvent]:
        return [self._event | {"detail": text}] if text.strip() else []


def _without_partial_secret(text: str) -> str:
    """Holds back a long last word, which may be the start of a secret that the masker cannot recognise yet."""
    last = _UNSPACED_ASCII.match(text[::-1])
    start = len(text) - (last.end() if last else 0)
    return text if _HARMLESS_END.fullmatch(text, start) else text[:start]


def _events_with(call: Call, more: RawEvent) -> list[RawEvent]:
    return [merge(event, more) for event in call.events()]


class Turn:
    """The listener for one prompt."""

    def __init__(
        self, writer: SessionWriter, cwd: str, permissions: Literal["ask", "allow", "deny"], approvals: Approvals
    ) -> None:
        self.stopped: asyncio.Future[AgentFailed | None] = asyncio.get_running_loop().create_future()
        """Resolved when the turn must stop: with the error that it fails with, or None if it is cancelled."""
        self.is_prompted = False
        self._writer = writer
        self.spec: AgentSpec | None = None
        """Set once the agent has started, if the board knows it."""
        self._cwd = cwd
        self._permissions = permissions
        self._approvals = approvals
        key = secrets.token_hex(4)
        self._ids = (f"turn-{key}-{number}" for number in itertools.count(1))
        self._parts: list[StreamedText | Call] = []
        self._text: StreamedText | None = None
        self._calls: dict[str, Call] = {}
        self._started: dict[Call, float] = {}

    def stop(self, error: AgentFailed | None = None) -> None:
        if not self.stopped.done():
            self.stopped.set_result(error)

    def on_update(self, update: JSONObject) -> None:
        kind = as_text(update.get("sessionUpdate"))
        if kind in _TEXT_TYPES:
            self._on_text(_TEXT_TYPES[kind], as_text(as_object(update.get("content")).get("text")))
        elif kind in ("tool_call", "tool_call_update"):
            self._on_call(update, is_start=kind == "tool_call")
        elif kind == "plan":
            plan = calls.plan_of(update.get("entries"), "content")
            self._writer.write_or_log({"kind": "plan", "summary": calls.plan_summary(plan), "facts": {"plan": plan}})

    async def on_permission_request(self, request: JSONObject) -> str | None:
        """Chooses only among the options that apply once, never an option that would also decide later requests.

        Of several such options it takes the first. Agents list the plain one first, and one that ends the turn last.
        """
        reported = as_object(request.get("toolCall"))
        offered = as_objects(request.get("options"))
        options = {as_text(one.get("kind")): as_text(one.get("optionId")) for one in offered[::-1]}
        shown = self._calls.get(as_text(reported.get("toolCallId")))
        call = shown or Call(next(self._ids), self._cwd, self.spec)
        call.update(reported)
        self._writer.write_or_log(*self._end_text())
        is_allowed = await self._decide(call)
        if is_allowed is None:
            return None
        if shown and is_allowed:
            self._started[call] = self._writer.clock()
            self._writer.write_or_log(*_events_with(call, {"facts": {"started": self._started[call]}}))
        elif shown:
            call.is_finished = True
            self._writer.write_or_log(*_events_with(call, {"ok": False, "facts": {"outcome": "denied"}}))
        return options.get("allow_once" if is_allowed else "reject_once")

    def finish(self, outcome: Outcome) -> list[RawEvent]:
        """Returns the events that are left to store. Some agents never report the end of a call."""
        self.stop()
        unfinished = [part for part in self._parts if isinstance(part, Call) and not part.is_finished]
        ids = [event["id"] for call in unfinished for event in call.events()]
        closings: list[RawEvent] = [{"id": event_id, "facts": {"outcome": outcome}} for event_id in ids]
        return self._end_text() + closings

    def entries(self) -> list[JSONObject]:
        """The turn's reply. Texts that only a permission request divided are joined again."""
        entries: list[JSONObject] = []
        for entry in (part.entry() for part in self._parts):
            if "content" in entry and entries and entries[-1]["type"] == entry["type"]:
                entries[-1]["content"] += entry["content"]
            else:
                entries.append(entry)
        return entries

    def _on_text(self, type_: str, chunk: str) -> None:
        if not chunk:
            return
        if self._text is None or self._text.type != type_:
            self._writer.write_or_log(*self._end_text())
            self._text = StreamedText(type_, next(self._ids), self._writer)
            self._parts.append(self._text)
        self._text.add(chunk)

    def _end_text(self) -> list[RawEvent]:
        text, self._text = self._text, None
        return text.finish() if text else []

    def _on_call(self, update: JSONObject, is_start: bool) -> None:
        call_id, now = as_text(update.get("toolCallId")), self._writer.clock()
        call, before = self._calls.get(call_id), []
        if call is None or (is_start and call.has_result):
            before = self._end_text()
            call = self._calls[call_id] = Call(next(self._ids), self._cwd, self.spec)
            self._parts.append(call)
            self._started[call] = now
        call.update(update)
        events = _events_with(call, {"facts": {"pending": True}})
        if call.has_result and call.is_finished:  # the outcome stands, such as that the call was denied
            events = [with_facts(event, {"outcome": None}) | {"ok": None} for event in events]
        elif call.has_result:
            call.is_finished = True
            events = [event | {"duration": round(max(0, now - self._started[call]), 3)} for event in events]
        self._writer.write_or_log(*before, *events)

    async def _decide(self, call: Call) -> bool | None:
        if self.stopped.done():
            return None
        wait = call.wait() | {"id": next(self._ids)}
        if self._permissions == "ask":
            self._writer.write_or_log(wait)
            answer = await self._approvals.ask(self._writer.id, wait["id"], call.proposal(), self.stopped.done)
            return answer.is_allowed if answer and not self.stopped.done() else None
        verb = "Allowed" if self._permissions == "allow" else "Denied"
        summary = f"{verb} by {_BY_CONFIG}: {(wait['summary'] or '').removeprefix('wants to ')}"
        self._writer.write_or_log(
            {"summary": summary, "facts": {"answer": {"decision": self._permissions, "by": _BY_CONFIG}}}
        )
        return self._permissions == "allow"
