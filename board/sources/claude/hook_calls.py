"""The hook payloads about tool calls: their start, the wait for permission, and their result."""

from bisect import bisect_right
from collections.abc import Iterator

from board.core.event import Event
from board.core.jsontext import NotJSON, decode
from board.core.revision import merge
from board.sources.claude import conversation, tools
from board.sources.claude.conversation import wait_id
from board.sources.source import Delivery, JSONObject, Known, Rank, as_number, as_object, as_objects, as_text

_CLOCK_SLACK_SECONDS = 1
_MOST_LOOKED_BACK = 12


class CallHooks:
    def __init__(self, known: Known, delivery: Delivery, session_id: str) -> None:
        self.known = known
        self.delivery = delivery
        self.payload = delivery.payload
        self.at = delivery.at
        self.session_id = session_id
        self.session = known.session(session_id)
        self.open_calls = self.session.digest.open_calls if self.session else {}

    def text(self, name: str) -> str:
        return as_text(self.payload.get(name))

    def on_call(self) -> Iterator[Event]:
        # The oldest releases give no id by which a result could find its start.
        if self.text("tool_use_id"):
            yield merge(self._call(self.payload), {"facts": {"pending": True}})
            yield from self._link_early_wait(self.payload)

    def on_result(self) -> Iterator[Event]:
        payload = self.payload
        name, given, response = (
            self.text("tool_name"),
            as_object(payload.get("tool_input")),
            payload.get("tool_response"),
        )
        milliseconds = as_number(payload.get("duration_ms"))
        duration = None if milliseconds is None else milliseconds / 1000
        began = max(0, self.at - (duration or 0))
        call = self._call(payload, began)
        ok = payload["hook_event_name"] == "PostToolUse"
        outcome = "denied" if payload["hook_event_name"] == "PermissionDenied" else "done"
        facts: Event = {
            "outcome": "interrupted" if payload.get("is_interrupt") else outcome,
            "rank": int(Rank.HOOK_RESULT),
        }
        result = (
            tools.describe_result(name, response, None) if ok else {"detail": self.text("error") or self.text("reason")}
        )
        result = {field: value for field, value in result.items() if value}
        agent_id = as_text(as_object(response).get("agentId")) if name in tools.SUBAGENT_TOOLS else ""
        if ok:
            plan = self.session.digest.value("plan") if self.session else None
            facts["plan"] = tools.plan_after(plan or [], name, given, response)
            facts["child"] = conversation.subagent_session(agent_id) if agent_id else None
        yield merge(call, result | {"ok": ok, "duration": duration, "facts": facts})
        yield from self._link_early_wait(payload)
        yield from self.wait_answered(call["id"], began)
        if agent_id:
            started = conversation.subagent_started(agent_id, self.session_id, given, call["ts"], Rank.HOOK_RESULT)
            yield started | {"model": as_text(as_object(response).get("resolvedModel"))}

    def on_batch(self) -> Iterator[Event]:
        """A call that was refused, or failed its checks, is reported here and nowhere else."""
        for entry in as_objects(self.payload.get("tool_calls")):
            call_id = as_text(entry.get("tool_use_id"))
            if call_id and (call_id in self.open_calls or self.known.event(self.session_id, call_id) is None):
                was_asked = self.known.event(self.session_id, wait_id(call_id)) is not None
                facts = {"outcome": "denied" if was_asked else "done", "rank": int(Rank.GUESSED_RESULT)}
                detail = tools.text_of(entry.get("tool_response")) or None
                yield merge(self._call(entry), {"ok": False, "detail": detail, "facts": facts})
                yield from self.wait_answered(call_id, self.at)

    def on_permission_request(self) -> Iterator[Event]:
        """It names no call, so it goes to one with the same input that nobody was asked about."""
        call = self._call(self.payload)
        wait = tools.describe_wait(call, as_object(self.payload.get("tool_input")))
        wait["facts"]["hook"] = self.delivery.key
        wanted = self._input_of(call)
        for stored in self._calls_that_may_wait():
            earlier = self.known.event(self.session_id, wait_id(stored["id"])) or {}
            if earlier.get("facts", {}).get("hook") in (None, self.delivery.key) and self._input_of(stored) == wanted:
                yield merge(wait, {"id": wait_id(stored["id"]), "facts": {"call": stored["id"]}})
                return
        yield wait | {"id": wait_id(self.delivery.key)}

    def wait_answered(self, call_id: str, at: float) -> Iterator[Event]:
        if wait := self.known.event(self.session_id, wait_id(call_id)):
            yield {"id": wait["id"], "duration": round(max(0, at - wait["ts"]), 3)}

    def only_open_subagent_call(self, session_id: str, agent_type: str) -> JSONObject:
        """The input of the call that must have started a subagent. Empty where several could have."""
        caller = self.known.session(session_id)
        inputs = []
        for call_id in caller.digest.open_calls if caller else ():
            call = self.known.event(session_id, call_id) or {}
            if call.get("tool") in tools.SUBAGENT_TOOLS:
                try:
                    inputs.append(as_object(decode(call["facts"].get("input", "").encode())))
                except NotJSON:
                    return {}
        inputs = [given for given in inputs if given.get("subagent_type", agent_type) == agent_type]
        return inputs[0] if len(inputs) == 1 else {}

    def _call(self, entry: JSONObject, began: float | None = None) -> Event:
        cwd = (self.session.digest.value("cwd") if self.session else None) or self.text("cwd")
        call = tools.describe_call(as_text(entry.get("tool_name")) or "Tool", as_object(entry.get("tool_input")), cwd)
        call_id = as_text(entry.get("tool_use_id")) or f"call-{self.delivery.key}"
        stored = self.known.event(self.session_id, call_id)
        # Without a start of its own, a bare payload goes after all that came before it.
        own_time = began if began and self.delivery.context else self.at
        return call | {"id": call_id, "ts": stored["ts"] if stored else own_time}

    def _input_of(self, event: Event) -> list[str | None]:
        event = self.known.cleaned({"session": self.session_id} | event)
        return [*(event.get(name) for name in ("tool", "cmd", "file")), event.get("facts", {}).get("input")]

    def _calls_that_may_wait(self) -> list[Event]:
        if self.session is None:
            return []
        seqs = sorted(call.seq for call in self.open_calls.values() if call.ts <= self.at + _CLOCK_SLACK_SECONDS)
        if self.delivery.context:
            # A spooled request finds its call closed if the transcript was read first.
            timeline = self.session.log.timeline()
            end = bisect_right(timeline.order, self.at, key=timeline.times.__getitem__)
            seqs += reversed(timeline.order[max(0, end - _MOST_LOOKED_BACK) : end])
        return [event for event in self.session.log.read(seqs) if "id" in event and event["kind"] != "wait"]

    def _link_early_wait(self, entry: JSONObject) -> Iterator[Event]:
        """Hooks that run side by side may deliver a permission request before its call."""
        mark = self.session.digest.marks.get("wait") if self.session else None
        if self.session and mark and not mark.value["call"] and mark.is_after(self.session.digest.marks.get("turn")):
            wait, call = self.session.log.read([mark.seq])[0], self._call(entry)
            if "id" in wait and self._input_of(wait)[:3] == self._input_of(call)[:3]:
                yield {"id": wait["id"], "facts": {"call": call["id"]}}
