"""Listens to one turn: shows it on the row as it goes, puts its requests to the owner, and gathers the reply."""

import asyncio
import itertools
import secrets

from board.agents.shared import calls
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.engine.approvals import Approvals
from board.model.event import Event, JSONObject
from board.model.revision import merge
from board.receivers.driven.calls import Call
from board.receivers.driven.row import Row
from board.receivers.driven.streamed_text import StreamedText

_PASSAGES = {"agent_message_chunk": "text", "agent_thought_chunk": "thinking"}
_BY_SETTING = "config.toml"


class Turn:
    def __init__(self, row: Row, cwd: str, permissions: str, approvals: Approvals) -> None:
        self.stopped: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Done once it is to go no further."""
        self.is_prompted = False
        self._row = row
        self._cwd = cwd
        self._permissions = permissions
        self._approvals = approvals
        key = secrets.token_hex(4)
        self._ids = (f"turn-{key}-{number}" for number in itertools.count(1))
        self._parts: list[StreamedText | Call] = []
        self._passage: StreamedText | None = None
        self._calls: dict[str, Call] = {}
        self._started: dict[Call, float] = {}

    def stop(self) -> None:
        if not self.stopped.done():
            self.stopped.set_result(None)

    def hear(self, update: JSONObject) -> None:
        kind = as_text(update.get("sessionUpdate"))
        if kind in _PASSAGES:
            self._hear_words(_PASSAGES[kind], as_text(as_object(update.get("content")).get("text")))
        elif kind in ("tool_call", "tool_call_update"):
            self._hear_call(update, is_start=kind == "tool_call")
        elif kind == "plan":
            plan = calls.plan_of(update.get("entries"), "content")
            self._row.note({"kind": "plan", "summary": calls.plan_summary(plan), "facts": {"plan": plan}})

    async def permit(self, request: JSONObject) -> str | None:
        """An option that would also decide later requests is never chosen."""
        said = as_object(request.get("toolCall"))
        options = {as_text(one.get("kind")): as_text(one.get("optionId")) for one in as_objects(request.get("options"))}
        shown = self._calls.get(as_text(said.get("toolCallId")))
        call = shown or Call(next(self._ids), self._cwd)
        call.update(said)
        self._row.note(*self._end_passage())
        is_allowed = await self._decide(call)
        if is_allowed is None:
            return None
        if shown and is_allowed:
            self._started[call] = self._row.clock()
            self._row.note(merge(call.event(), {"facts": {"started": self._started[call]}}))
        elif shown:
            call.is_settled = True
            self._row.note(merge(call.event(), {"ok": False, "facts": {"outcome": "denied"}}))
        return options.get("allow_once" if is_allowed else "reject_once")

    def finish(self, outcome: str) -> list[Event]:
        """What is left to store. Some agents never report the end of a call."""
        self.stop()
        unsettled = [part for part in self._parts if isinstance(part, Call) and not part.is_settled]
        return [*self._end_passage(), *({"id": call.event_id, "facts": {"outcome": outcome}} for call in unsettled)]

    def entries(self) -> list[JSONObject]:
        """A request divides a passage on the row, but is no entry of the reply."""
        entries: list[JSONObject] = []
        for entry in (part.entry() for part in self._parts):
            if "content" in entry and entries and entries[-1]["type"] == entry["type"]:
                entries[-1]["content"] += entry["content"]
            else:
                entries.append(entry)
        return entries

    def _hear_words(self, type_: str, chunk: str) -> None:
        if not chunk:
            return
        if self._passage is None or self._passage.type != type_:
            self._row.note(*self._end_passage())
            self._passage = StreamedText(type_, next(self._ids), self._row)
            self._parts.append(self._passage)
        self._passage.add(chunk)

    def _end_passage(self) -> list[Event]:
        passage, self._passage = self._passage, None
        return passage.finish() if passage else []

    def _hear_call(self, update: JSONObject, is_start: bool) -> None:
        call_id, now = as_text(update.get("toolCallId")), self._row.clock()
        call, before = self._calls.get(call_id), []
        if call is None or (is_start and call.ok is not None):
            before = self._end_passage()
            call = self._calls[call_id] = Call(next(self._ids), self._cwd)
            self._parts.append(call)
            self._started[call] = now
        call.update(update)
        event = merge(call.event(), {"facts": {"pending": True}})
        if call.ok is not None and call.is_settled:
            event["detail"] = call.result_text()
        elif call.ok is not None:
            call.is_settled = True
            took = round(max(0, now - self._started[call]), 3)
            result = {"ok": call.ok, "detail": call.result_text(), "duration": took, "facts": {"outcome": "done"}}
            event = merge(event, result)
        self._row.note(*before, event)

    async def _decide(self, call: Call) -> bool | None:
        if self.stopped.done():
            return None
        wait = calls.permission_wait(call.event()) | {"id": next(self._ids)}
        if self._permissions == "ask":
            self._row.note(wait)
            answer = await self._approvals.ask(self._row.id, wait["id"], call.proposal(), self.stopped.done)
            return answer.is_allowed if answer and not self.stopped.done() else None
        verb = "Allowed" if self._permissions == "allow" else "Denied"
        summary = f"{verb} by {_BY_SETTING}: {wait['summary'].removeprefix('wants to ')}"
        self._row.note({"summary": summary, "facts": {"answer": {"decision": self._permissions, "by": _BY_SETTING}}})
        return self._permissions == "allow"
