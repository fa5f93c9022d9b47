"""Turns Codex's hook payloads into events."""

from collections.abc import Callable, Iterable, Iterator

from board.agents.codex import tools
from board.agents.codex.calls import NESTED_ID_PREFIX
from board.agents.codex.events import OPENING_ID
from board.agents.codex.installation import SOURCE_NAME
from board.agents.codex.prompts import prompt
from board.agents.shared import calls, conversation
from board.agents.shared.call_hooks import CallHooks
from board.agents.shared.conversation import ranked, wait_id
from board.agents.shared.json_values import as_object, as_text
from board.agents.shared.session_hooks import make_hook_handler
from board.model.event import JSONObject, RawEvent
from board.model.revision import Rank


class _Hook(CallHooks):
    """Turns one payload into events."""

    source = SOURCE_NAME

    def subagent_name(self) -> str:
        """Never replaces the subagent's nickname, which only the rollout has."""
        is_named = self.session and self.session.identity and self.session.identity.name
        return "" if is_named or self.text("agent_type") == "default" else self.text("agent_type")

    def describe_call(self, name: str, arguments: JSONObject, cwd: str) -> RawEvent:
        return tools.describe_call(name, arguments, cwd)

    def describe_wait(self, call: RawEvent, arguments: JSONObject) -> RawEvent:
        return calls.permission_wait(call) | {"detail": as_text(arguments.get("description")) or None}

    def with_call_id(self, call: RawEvent, tool_use_id: str) -> RawEvent:
        if tool_use_id.startswith(NESTED_ID_PREFIX):
            return self.with_id(tools.script_stem(call, self.text("turn_id")), call, tool_use_id)
        return super().with_call_id(call, tool_use_id)

    def on_start(self) -> Iterator[RawEvent]:
        for event in self.on_session_start():
            yield event if self.text("source") == "resume" else event | {"id": OPENING_ID}

    def on_end(self) -> Iterator[RawEvent]:
        # A terminal that was opened and closed unused sends only this hook, and should leave no row.
        if self.session:
            yield from self.on_session_end()

    def on_prompt(self) -> Iterator[RawEvent]:
        # A subagent's first prompt is already shown as its `start` event.
        if not self.agent_id:
            yield self.with_id(conversation.prompt_stem(self.text("prompt")), prompt(self.text("prompt")))

    def on_call_or_question(self) -> Iterator[RawEvent]:
        yield from self.on_call()
        if self.text("tool_name") == tools.QUESTION and self.text("tool_use_id"):
            call = self.call(self.payload)
            wait = calls.question_wait(call, as_object(self.payload.get("tool_input")))
            yield wait | {"id": wait_id(call["id"]), "facts": {"call": call["id"]}}

    def on_result(self) -> Iterator[RawEvent]:
        """A command's exit code is not in the payload, so whether it passed is left to the rollout."""
        call, response = self.call(self.payload), self.payload.get("tool_response")
        is_command = call["tool"] == tools.SHELL
        output = tools.Output(tools.text_of(response)) if is_command else tools.read_output(response)
        ok = None if is_command else output.ok is not False and not as_object(response).get("isError")
        plan = tools.plan_set_by(call["tool"] or "", self.payload.get("tool_input"))
        detail = None if ok and (plan or call["tool"] == tools.PATCH) else output.text or None
        result = ranked(Rank.HOOK_RESULT, {"outcome": "done", "plan": plan}) | {"ok": ok, "detail": detail}
        yield from self.finish_call(call, result, self.at)

    def on_stop(self) -> Iterator[RawEvent]:
        yield from self.last_reply()
        yield conversation.turn_finished(self.text("turn_id") or self.delivery.key)
        yield from self.close_calls("unfinished")


_HANDLERS: dict[str, Callable[[_Hook], Iterable[RawEvent]]] = {
    "SessionStart": _Hook.on_start,
    "SessionEnd": _Hook.on_end,
    "UserPromptSubmit": _Hook.on_prompt,
    "PreToolUse": _Hook.on_call_or_question,
    "PostToolUse": _Hook.on_result,
    "PermissionRequest": _Hook.on_permission_request,
    "Stop": _Hook.on_stop,
    "Interrupt": _Hook.on_interrupt,
    "SubagentStart": _Hook.on_subagent_start,
    "SubagentStop": _Hook.on_subagent_stop,
    "PostCompact": _Hook.on_compact,
}

hook_handler = make_hook_handler(_Hook, _HANDLERS, ("PreCompact",))
