"""Claude Code's hook payloads about the results of tool calls."""

from collections.abc import Iterator

from board.agents.claude import dialect, tools
from board.agents.shared.call_hooks import CallHooks
from board.agents.shared.conversation import wait_id
from board.agents.shared.json_values import as_number, as_object, as_objects, as_text
from board.model.event import JSONObject, RawEvent
from board.model.jsontext import NotJSON, decode
from board.model.revision import Rank, merge


class ResultHooks(CallHooks):
    def describe_call(self, name: str, given: JSONObject, cwd: str) -> RawEvent:
        return tools.describe_call(name, given, cwd)

    def describe_wait(self, call: RawEvent, given: JSONObject) -> RawEvent:
        return tools.describe_wait(call, given)

    def on_result(self) -> Iterator[RawEvent]:
        payload = self.payload
        name, given, response = (
            self.text("tool_name"),
            as_object(payload.get("tool_input")),
            payload.get("tool_response"),
        )
        milliseconds = as_number(payload.get("duration_ms"))
        duration = None if milliseconds is None else milliseconds / 1000
        began = max(0, self.at - (duration or 0))
        call = self.call(payload, began)
        ok = payload["hook_event_name"] == "PostToolUse"
        outcome = "denied" if payload["hook_event_name"] == "PermissionDenied" else "done"
        facts: RawEvent = {
            "outcome": "interrupted" if payload.get("is_interrupt") else outcome,
            "rank": int(Rank.HOOK_RESULT),
        }
        result = (
            tools.describe_result(name, response, None) if ok else {"detail": self.text("error") or self.text("reason")}
        )
        result = {field: value for field, value in result.items() if value}
        agent_id = as_text(as_object(response).get("agentId")) if name in tools.SUBAGENT_TOOLS else ""
        if ok:
            plan = self.session.state.plan if self.session else None
            facts["plan"] = tools.plan_after(plan or [], name, given, response)
            facts["child"] = dialect.subagent_session(agent_id) if agent_id else None
        yield from self.finished(call, result | {"ok": ok, "duration": duration, "facts": facts}, began)
        if agent_id:
            started = dialect.subagent_started(agent_id, self.session_id, given, call["ts"], Rank.HOOK_RESULT)
            yield started | {"model": as_text(as_object(response).get("resolvedModel"))}

    def on_batch(self) -> Iterator[RawEvent]:
        """A call that was refused, or failed its checks, is reported here and nowhere else."""
        for entry in as_objects(self.payload.get("tool_calls")):
            call_id = as_text(entry.get("tool_use_id"))
            if call_id and (call_id in self.open_calls or self.lookup.event(self.session_id, call_id) is None):
                was_asked = self.lookup.event(self.session_id, wait_id(call_id)) is not None
                facts = {"outcome": "denied" if was_asked else "done", "rank": int(Rank.GUESSED_RESULT)}
                detail = tools.text_of(entry.get("tool_response")) or None
                yield merge(self.call(entry), {"ok": False, "detail": detail, "facts": facts})
                yield from self.wait_answered(call_id, self.at)

    def only_open_subagent_call(self, session_id: str, agent_type: str) -> JSONObject:
        """The input of the call that must have started a subagent. Empty where several could have."""
        caller = self.lookup.session(session_id)
        inputs = []
        for call_id in caller.state.open_calls if caller else ():
            call = self.lookup.event(session_id, call_id) or {}
            if call.get("tool") in tools.SUBAGENT_TOOLS:
                try:
                    inputs.append(as_object(decode(call["facts"].get("input", "").encode())))
                except NotJSON:
                    return {}
        inputs = [given for given in inputs if given.get("subagent_type", agent_type) == agent_type]
        return inputs[0] if len(inputs) == 1 else {}
