"""Turns Gemini CLI's hook payloads into events. Payloads have no call id, so only the chat gives the tool calls."""

from collections.abc import Callable, Iterable, Iterator

from board.agents.gemini import tools
from board.agents.gemini.events import turn_end_stem
from board.agents.gemini.installation import SOURCE_NAME
from board.agents.shared import calls, conversation
from board.agents.shared.hook_payloads import Delivery, SessionLookup
from board.agents.shared.json_values import as_object, as_text
from board.agents.shared.session_hooks import SessionHooks, make_hook_handler
from board.model.event import Event, RawEvent
from board.model.event_codes import hunks_of


class _Hook(SessionHooks):
    """Turns one payload into events."""

    source = SOURCE_NAME

    def __init__(self, lookup: SessionLookup, delivery: Delivery) -> None:
        super().__init__(lookup, delivery)
        self.use_payloads_time()

    def on_end(self) -> Iterator[RawEvent]:
        # Quitting sends this hook up to three times.
        if (before := self._event_before()) is None or before["kind"] != "end":
            yield from self.on_session_end()

    def on_prompt(self) -> Iterator[RawEvent]:
        text = tools.typed_text(self.text("prompt"))
        if text and not tools.is_injected(text):
            yield self.with_id(conversation.prompt_stem(text), {"kind": "prompt", "detail": text})

    def on_stop(self) -> Iterator[RawEvent]:
        before = self._event_before() or {}
        if before.get("kind") != "error" and before.get("facts", {}).get("outcome") != "interrupted":
            yield self.with_id(turn_end_stem(tools.typed_text(self.text("prompt"))), conversation.turn_finished())

    def on_call(self) -> Iterable[RawEvent]:
        """Sets the live line, because older releases record a call only after it has ended."""
        activity = self.session and self.session.state.activity
        if activity and (
            activity.ts > self.at + conversation.JUST_AFTER or activity.value == "wait" or self.open_calls
        ):
            return []
        return [{"kind": "tool", "running": True, "summary": self._call()["summary"]}]

    def on_result(self) -> Iterator[RawEvent]:
        """No hook reports that permission was given, so the end of the call ends the wait."""
        activity = self.session and self.session.state.activity
        if self.session and activity and activity.value == "wait" and activity.ts <= self.at:
            wait = self.session.log.read([activity.seq])[0]
            call = self.cleaned(self._call())
            if all(wait.get(name) == call.get(name) for name in ("cmd", "file") if name in wait):
                yield self.new_event("other", "Answered")
        elif self.session and self.session.live and self.session.live.since <= self.at:
            yield {"kind": "other", "running": True, "summary": "Thinking"}

    def on_notification(self) -> Iterator[RawEvent]:
        if self.text("notification_type") != "ToolPermission":
            return
        details = as_object(self.payload.get("details"))
        wait = self.new_event("wait", self.text("message") or "needs an answer")
        match details.get("type"):
            case "exec":
                yield wait | calls.permission_wait(calls.command_call(tools.SHELL, as_text(details.get("command"))))
            case "edit":
                call = calls.file_call("replace", "edit", "Edit", [as_text(details.get("filePath"))], self.cwd)
                yield wait | calls.permission_wait(call | {"diff": hunks_of(as_text(details.get("fileDiff"))) or None})
            case "mcp":
                yield wait | {"summary": f"wants to use {details.get('serverName')} {details.get('toolName')}"}
            case "ask_user":
                yield self.with_id("question", wait | {"summary": "asks a question"})
            case "exit_plan_mode":
                yield wait | {"summary": "wants its plan approved"}
            case _:
                yield wait | {"detail": as_text(details.get("prompt")) or None}

    def _call(self) -> RawEvent:
        return tools.describe_call(
            self.text("tool_name") or "Tool", as_object(self.payload.get("tool_input")), self.cwd
        )

    def _event_before(self) -> Event | None:
        seqs = self.seqs_before(1)
        return self.session.log.read(seqs)[0] if self.session and seqs else None


_HANDLERS: dict[str, Callable[[_Hook], Iterable[RawEvent]]] = {
    "SessionStart": _Hook.on_session_start,
    "SessionEnd": _Hook.on_end,
    "BeforeAgent": _Hook.on_prompt,
    "AfterAgent": _Hook.on_stop,
    "BeforeTool": _Hook.on_call,
    "AfterTool": _Hook.on_result,
    "Notification": _Hook.on_notification,
}

hook_handler = make_hook_handler(_Hook, _HANDLERS, ("BeforeModel", "AfterModel", "BeforeToolSelection", "PreCompress"))
