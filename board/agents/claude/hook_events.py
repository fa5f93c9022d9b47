"""Claude Code's hook payloads as events. All that it must remember is read back from the log, so restarts are safe."""

from collections.abc import Callable, Iterable, Iterator

from board.agents.claude import dialect
from board.agents.claude.hook_calls import ResultHooks
from board.agents.shared import conversation
from board.agents.shared.conversation import wait_id
from board.agents.shared.hook_payloads import Delivery, SessionLookup
from board.agents.shared.json_values import as_objects
from board.agents.shared.session_hooks import handler_for
from board.model.event import RawEvent
from board.model.revision import Rank
from board.model.status import AT_REST

_NOTHING_TO_SHOW = frozenset(
    "Setup InstructionsLoaded UserPromptExpansion PreSkillShellCommand CwdChanged FileChanged ConfigChange "
    "DirectoryAdded WorktreeCreate WorktreeRemove TeammateIdle TaskCreated TaskCompleted PreCompact "
    "PreModelSwitch".split()
)
_MOST_DRAFTS = 100


class HookTranslator:
    def __init__(self, lookup: SessionLookup) -> None:
        self._lookup = lookup
        self._drafts: dict[str, str] = {}
        """By session, the reply that is still streaming."""

    def __call__(self, delivery: Delivery) -> Iterable[RawEvent]:
        handler = handler_for(delivery, _HANDLERS, _NOTHING_TO_SHOW)
        if handler is None:
            return []
        if len(self._drafts) > _MOST_DRAFTS:
            del self._drafts[next(iter(self._drafts))]
        hook = _Hook(self._lookup, delivery, self._drafts)
        return hook.completed(handler(hook))


class _Hook(ResultHooks):
    source = dialect.SOURCE_NAME
    turn_field = "prompt_id"

    def __init__(self, lookup: SessionLookup, delivery: Delivery, drafts: dict[str, str]) -> None:
        super().__init__(lookup, delivery)
        self.drafts = drafts

    def subagent_session(self) -> str:
        return dialect.subagent_session(self.agent_id)

    def opened_by(self, entrypoint: str) -> RawEvent:
        return dialect.opener(entrypoint)

    def on_prompt(self) -> Iterator[RawEvent]:
        yield self.once(conversation.prompt_stem(self.text("prompt")), dialect.prompt(self.text("prompt")))

    def on_message(self) -> Iterator[RawEvent]:
        earlier = self.drafts.pop(self.session_id, "")
        text = (earlier if self.payload.get("index") else "") + self.text("delta")
        if not self.payload.get("final"):
            self.drafts[self.session_id] = text
        elif text.strip():
            # The terminal may draw a reply after the calls that follow it have started.
            yield {"ts": min([self.at, *(call.ts - 0.001 for call in self.open_calls.values())])} | self.reply(text)

    def on_stop(self) -> Iterator[RawEvent]:
        finished = self.note("idle", "Finished its turn")
        for reply in self.last_reply():
            yield reply
            finished = conversation.turn_finished(reply["id"])
        tasks = as_objects(self.payload.get("background_tasks"))
        running = sum(task.get("status") in (None, "running", "pending") for task in tasks)
        yield finished | {"facts": {"background": running or None}}
        yield from self.close_calls("unfinished")

    def on_failure(self) -> Iterator[RawEvent]:
        text = self.text("last_assistant_message") or f"API error: {self.text('error')}"
        yield self.reply(text) | {"kind": "error"}
        yield from self.close_calls("unfinished")

    def on_interrupt(self) -> Iterator[RawEvent]:
        if (draft := self.drafts.pop(self.session_id, "")).strip():
            yield self.reply(draft)
        yield from super().on_interrupt()

    def on_notification(self) -> Iterator[RawEvent]:
        """Each repeats an earlier hook, so it counts only where that one was missed and nothing has followed."""
        if self.session and self.session.last_active > self.at:
            return
        kind = self.text("notification_type")
        activity = self.session.state.activity_kind if self.session else None
        was_asked = any(self.lookup.event(self.session_id, wait_id(call_id)) for call_id in self.open_calls)
        family = self.lookup.family(self.session_id)
        is_known = was_asked or any(member.state.activity_kind == "wait" for member in family)
        if kind in ("permission_prompt", "elicitation_dialog") and not is_known:
            yield self.note("wait", self.text("message") or "needs an answer")
        elif kind == "idle_prompt" and activity not in ("idle", "error", "session", "end"):
            yield self.note("idle", "Waits for the next prompt")

    def on_elicitation(self) -> Iterator[RawEvent]:
        yield self.note("wait", f'{self.text("mcp_server_name")} asks "{self.text("message")}"')

    def on_elicitation_result(self) -> Iterator[RawEvent]:
        yield self.note("other", f"Answered {self.text('mcp_server_name')}: {self.text('action')}")

    def on_subagent_start(self) -> Iterator[RawEvent]:
        call = {"subagent_type": self.text("agent_type")}
        call |= self.only_open_subagent_call(self.root_id, self.text("agent_type"))
        yield dialect.subagent_started(self.agent_id, self.root_id, call, self.at - 0.001, Rank.HOOK)

    def on_model_switch(self) -> Iterator[RawEvent]:
        is_working = self.session is not None and self.session.state.activity_kind not in AT_REST
        note = self.note("session", f"Switched to {self.text('to_model')}")
        if self.lookup.event(self.session_id, note["id"]) is None:
            yield note | {"kind": "other" if is_working else "session", "model": self.text("to_model")}


_HANDLERS: dict[str, Callable[[_Hook], Iterable[RawEvent]]] = {
    "SessionStart": _Hook.on_session_start,
    "SessionEnd": _Hook.on_session_end,
    "UserPromptSubmit": _Hook.on_prompt,
    "MessageDisplay": _Hook.on_message,
    "PreToolUse": _Hook.on_call,
    "PostToolUse": _Hook.on_result,
    "PostToolUseFailure": _Hook.on_result,
    "PermissionDenied": _Hook.on_result,
    "PostToolBatch": _Hook.on_batch,
    "PermissionRequest": _Hook.on_permission_request,
    "Notification": _Hook.on_notification,
    "Elicitation": _Hook.on_elicitation,
    "ElicitationResult": _Hook.on_elicitation_result,
    "Stop": _Hook.on_stop,
    "StopFailure": _Hook.on_failure,
    "Interrupt": _Hook.on_interrupt,
    "SubagentStart": _Hook.on_subagent_start,
    "SubagentStop": _Hook.on_subagent_stop,
    "PostCompact": _Hook.on_compact,
    "PostModelSwitch": _Hook.on_model_switch,
}
