"""Handles the hook payloads about a tool call: its start, the wait for permission, and its end."""

import math
from collections.abc import Iterator

from board.agents.shared import calls, conversation
from board.agents.shared.conversation import wait_id, with_facts
from board.agents.shared.json_values import as_object, as_text
from board.agents.shared.session_hooks import SessionHooks, matching_id
from board.engine.session import Session
from board.model.event import Event, JSONObject, RawEvent
from board.model.revision import merge

_CLOCK_SLACK_SECONDS = 1
_MOST_LOOKED_BACK = 12
_MOST_CALLS_AT_ONCE = 50


class CallHooks(SessionHooks):
    """Adds the handling of tool calls, for an agent whose payloads give each call an id."""

    def describe_call(self, name: str, arguments: JSONObject, cwd: str) -> RawEvent:
        raise NotImplementedError

    def describe_wait(self, call: RawEvent, arguments: JSONObject) -> RawEvent:
        return calls.permission_wait(call)

    def with_call_id(self, call: RawEvent, tool_use_id: str) -> RawEvent:
        """Gives the call the same id as the transcript does."""
        return call | {"id": tool_use_id or f"call-{self.delivery.key}"}

    def call(self, entry: JSONObject, began: float | None = None) -> RawEvent:
        call = self.describe_call(
            as_text(entry.get("tool_name")) or "Tool", as_object(entry.get("tool_input")), self.cwd
        )
        call = self.with_call_id(call, as_text(entry.get("tool_use_id")))
        stored = self.lookup.event(self.session_id, call["id"])
        if stored and "input" in stored.get("facts", {}):
            call["facts"]["input"] = stored["facts"]["input"]  # a result may repeat the input with answers added
        # A payload with no context is timed by its arrival, so subtracting the duration could put it out of order.
        own_time = began if began and self.delivery.context else self.at
        return call | {"ts": stored["ts"] if stored else own_time}

    def on_call(self) -> Iterator[RawEvent]:
        # The oldest releases give no id, so a result could never be matched with this start.
        if self.text("tool_use_id"):
            yield with_facts(call := self.call(self.payload), {"pending": True})
            yield from self._link_early_wait(call)

    def finish_call(self, call: RawEvent, result: RawEvent, began: float) -> Iterator[RawEvent]:
        yield merge(call, result)
        yield from self._link_early_wait(call)
        yield from self.wait_answered(call["id"], began)

    def on_permission_request(self) -> Iterator[RawEvent]:
        """The payload has no call id, so the wait is linked to a call that has the same input and no wait yet."""
        call = self.call(self.payload)
        wait = self.describe_wait(call, as_object(self.payload.get("tool_input")))
        wait["facts"]["hook"] = self.delivery.key
        wanted = _input_of(self.cleaned(call))
        duplicate: RawEvent | None = None
        for stored in self._calls_that_may_wait():
            if _input_of(stored) != wanted:
                continue
            earlier = self.lookup.event(self.session_id, wait_id(stored["id"])) or {}
            if earlier.get("facts", {}).get("hook") in (None, self.delivery.key):
                yield with_facts(wait, {"call": stored["id"]}) | {"id": wait_id(stored["id"])}
                return
            # If hooks are installed in two scopes and only one has approvals, the agent sends the request twice.
            is_same_moment = self.delivery.context and abs(earlier["ts"] - self.at) < _CLOCK_SLACK_SECONDS
            if is_same_moment and stored["id"] in self.open_calls:
                duplicate = with_facts(wait, {"hook": earlier["facts"]["hook"], "call": stored["id"]})
                duplicate |= {"id": earlier["id"], "ts": earlier["ts"]}
        yield duplicate or wait | {"id": wait_id(self.delivery.key)}

    def on_interrupt(self) -> Iterator[RawEvent]:
        yield self.with_id("interrupt", conversation.interrupted())
        for call_id in self.open_calls:
            yield from self.wait_answered(call_id, self.at)
        yield from self.close_calls("denied" if self.text("reason") == "permission_denied" else "interrupted")
        for child in self._foreground_subagents():
            match = matching_id(child, "interrupt", self.delivery.key, self.at)
            yield merge(conversation.interrupted(), match) | {"session": child.id}
            yield from calls.calls_left_open([child], "interrupted", self.at)

    def _foreground_subagents(self) -> list[Session]:
        """The subagents that started while a call was open, unless a result says that they run in the background."""
        if self.session is None or not self.open_calls:
            return []
        began = min(call.ts for call in self.open_calls.values())
        timeline = self.session.log.timeline()
        start = max(0, timeline.position_at(began) - _MOST_CALLS_AT_ONCE)
        nearby = self.session.log.read(timeline.order[start : start + 2 * _MOST_CALLS_AT_ONCE])
        if not any(event["kind"] == "subagent" and event.get("id") in self.open_calls for event in nearby):
            return []
        reported = {event.get("facts", {}).get("child") for event in nearby}
        return [
            child
            for child in self.lookup.family(self.session_id)[1:]
            if child.id not in reported
            and child.state.activity_kind != "end"
            and began - _CLOCK_SLACK_SECONDS <= (child.state.started_at or 0) <= self.at
        ]

    def wait_answered(self, call_id: str, at: float) -> Iterator[RawEvent]:
        if wait := self.lookup.event(self.session_id, wait_id(call_id)):
            yield {"id": wait["id"], "duration": round(max(0, at - wait["ts"]), 3)}

    def _calls_that_may_wait(self) -> list[Event]:
        if self.session is None:
            return []
        seqs = sorted(call.seq for call in self.open_calls.values() if call.ts <= self.at + _CLOCK_SLACK_SECONDS)
        if self.delivery.context:
            # If the transcript was read before a spooled request, the call is already closed.
            seqs += self.seqs_before(_MOST_LOOKED_BACK)
        calls = (event for event in self.session.log.read(seqs) if "id" in event and event["kind"] != "wait")
        # A call that had ended before the request is an earlier one in the same words.
        return [call for call in calls if call["ts"] + call.get("duration", math.inf) >= self.at - _CLOCK_SLACK_SECONDS]

    def _link_early_wait(self, call: RawEvent) -> Iterator[RawEvent]:
        """Hooks run concurrently, and may deliver a permission request before its call."""
        last_wait = self.session.state.wait if self.session else None
        if self.session and last_wait and not last_wait.value["call"] and last_wait.is_after(self.session.state.turn):
            wait = self.session.log.read([last_wait.seq])[0]
            if "id" in wait and _input_of(wait)[:3] == _input_of(self.cleaned(call))[:3]:
                yield {"id": wait["id"], "facts": {"call": call["id"]}}


def _input_of(call: Event) -> tuple[str | None, ...]:
    return call.get("tool"), call.get("cmd"), call.get("file"), call.get("facts", {}).get("input")
