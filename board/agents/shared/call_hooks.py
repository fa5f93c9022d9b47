"""The hook payloads about tool calls that have ids: their start, the wait for permission, and their end."""

from collections.abc import Iterator

from board.agents.shared import calls, conversation
from board.agents.shared.conversation import wait_id
from board.agents.shared.hook_facts import calls_left_open, claim
from board.agents.shared.json_values import as_object, as_text
from board.agents.shared.session_hooks import SessionHooks
from board.engine.session import Session
from board.model.event import JSONObject, RawEvent
from board.model.revision import merge

_CLOCK_SLACK_SECONDS = 1
_MOST_LOOKED_BACK = 12
_MOST_CALLS_AT_ONCE = 50


class CallHooks(SessionHooks):
    def describe_call(self, name: str, given: JSONObject, cwd: str) -> RawEvent:
        raise NotImplementedError

    def describe_wait(self, call: RawEvent, given: JSONObject) -> RawEvent:
        return calls.permission_wait(call)

    def identified(self, call: RawEvent, tool_use_id: str) -> RawEvent:
        """The call, with the id that the transcript gives it."""
        return call | {"id": tool_use_id or f"call-{self.delivery.key}"}

    def call(self, entry: JSONObject, began: float | None = None) -> RawEvent:
        call = self.describe_call(
            as_text(entry.get("tool_name")) or "Tool", as_object(entry.get("tool_input")), self.cwd
        )
        call = self.identified(call, as_text(entry.get("tool_use_id")))
        stored = self.lookup.event(self.session_id, call["id"])
        if stored and "input" in stored.get("facts", ()):
            call["facts"]["input"] = stored["facts"]["input"]  # a result may report it with the answers added
        # Without a start of its own, a bare payload goes after all that came before it.
        own_time = began if began and self.delivery.context else self.at
        return call | {"ts": stored["ts"] if stored else own_time}

    def on_call(self) -> Iterator[RawEvent]:
        # The oldest releases give no id by which a result could find its start.
        if self.text("tool_use_id"):
            yield merge(call := self.call(self.payload), {"facts": {"pending": True}})
            yield from self._link_early_wait(call)

    def finished(self, call: RawEvent, result: RawEvent, began: float) -> Iterator[RawEvent]:
        yield merge(call, result)
        yield from self._link_early_wait(call)
        yield from self.wait_answered(call["id"], began)

    def on_permission_request(self) -> Iterator[RawEvent]:
        """It names no call, so it goes to one with the same input that nobody was asked about."""
        call = self.call(self.payload)
        wait = self.describe_wait(call, as_object(self.payload.get("tool_input")))
        wait["facts"]["hook"] = self.delivery.key
        wanted = self._input_of(call)
        twin = None
        for stored in self._calls_that_may_wait():
            if self._input_of(stored) != wanted:
                continue
            earlier = self.lookup.event(self.session_id, wait_id(stored["id"])) or {}
            if earlier.get("facts", {}).get("hook") in (None, self.delivery.key):
                yield merge(wait, {"id": wait_id(stored["id"]), "facts": {"call": stored["id"]}})
                return
            # Where only one of two scopes has approvals, their commands differ, and the CLI runs both.
            is_same_moment = self.delivery.context and abs(earlier["ts"] - self.at) < _CLOCK_SLACK_SECONDS
            if is_same_moment and stored["id"] in self.open_calls:
                twin = merge(wait, {name: earlier[name] for name in ("id", "ts", "facts")})
        yield twin or wait | {"id": wait_id(self.delivery.key)}

    def on_interrupt(self) -> Iterator[RawEvent]:
        yield self.once("interrupt", conversation.interrupted())
        for call_id in self.open_calls:
            yield from self.wait_answered(call_id, self.at)
        yield from self.close_calls("denied" if self.text("reason") == "permission_denied" else "interrupted")
        for child in self._foreground_subagents():
            interrupt = merge(conversation.interrupted(), claim(self.lookup, child.id, "interrupt", self.delivery.key))
            yield {"session": child.id} | interrupt
            yield from calls_left_open([child], "interrupted", self.at)

    def _foreground_subagents(self) -> list[Session]:
        """Those that began while a call was open, and that no result has reported as sent to the background."""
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

    def _input_of(self, event: RawEvent) -> list[str | None]:
        event = self.lookup.cleaned({"session": self.session_id} | event)
        return [*(event.get(name) for name in ("tool", "cmd", "file")), event.get("facts", {}).get("input")]

    def _calls_that_may_wait(self) -> list[RawEvent]:
        if self.session is None:
            return []
        seqs = sorted(call.seq for call in self.open_calls.values() if call.ts <= self.at + _CLOCK_SLACK_SECONDS)
        if self.delivery.context:
            # A spooled request finds its call closed if the transcript was read first.
            seqs += self.seqs_before(_MOST_LOOKED_BACK)
        return [event for event in self.session.log.read(seqs) if "id" in event and event["kind"] != "wait"]

    def _link_early_wait(self, call: RawEvent) -> Iterator[RawEvent]:
        """Hooks that run side by side may deliver a permission request before its call."""
        mark = self.session.state.wait if self.session else None
        if self.session and mark and not mark.value["call"] and mark.is_after(self.session.state.turn):
            wait = self.session.log.read([mark.seq])[0]
            if "id" in wait and self._input_of(wait)[:3] == self._input_of(call)[:3]:
                yield {"id": wait["id"], "facts": {"call": call["id"]}}
