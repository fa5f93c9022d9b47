"""Turns Copilot CLI's hook payloads into events.

The session's file has the conversation and its waits, with the ids that payloads lack. So where the board reads that
file, hooks add only the process, the labels, failed requests and other programs' dialogs.
"""

from collections.abc import Callable, Iterable, Iterator

from board.agents.copilot import prompts, tools
from board.agents.copilot.installation import SOURCE_NAME, UUID
from board.agents.shared import calls, conversation
from board.agents.shared.hook_payloads import Delivery, HookHandler, SessionLookup
from board.agents.shared.json_values import as_object, as_text
from board.agents.shared.session_hooks import SessionHooks, make_hook_handler
from board.model.cleaning import BadEvent
from board.model.event import RawEvent
from board.model.event_ids import is_from_hook_only

_SAME_MOMENT_SECONDS = 5
_EVENT_BY_FIELD = {
    "notification_type": "notification",
    "toolResult": "postToolUse",
    "toolName": "preToolUse",
    "prompt": "userPromptSubmitted",
    "stopReason": "agentStop",
    "error": "errorOccurred",
    "source": "sessionStart",
    "reason": "sessionEnd",
    "trigger": "preCompact",
    "agentName": "subagentStart",
}
"""Most payloads do not name their event. The first of these fields that a payload has tells which it is."""


class _Hook(SessionHooks):
    """Turns one payload into events."""

    source = SOURCE_NAME

    def __init__(self, lookup: SessionLookup, delivery: Delivery) -> None:
        super().__init__(lookup, delivery)
        self.use_payloads_time()
        openings = self.session.log.with_stem("opened") if self.session else []
        self.is_file_read = not all(map(is_from_hook_only, openings))
        self.is_headless = delivery.context.get("entrypoint") == "headless"

    def opened_by(self, entrypoint: str) -> RawEvent:
        """Only this payload tells a new session from a resumed one."""
        return super().opened_by(entrypoint) if self.text("source") in ("new", "startup") else {}

    def on_start(self) -> Iterator[RawEvent]:
        """The CLI sends this with the first prompt, and older releases after it. A later start would show as idle."""
        is_resumed = self.text("source") == "resume"
        prompt = self.session.state.last_prompt if self.session else None
        began = min(self.at, prompt.ts) if prompt and self.at - prompt.ts < _SAME_MOMENT_SECONDS else self.at
        start: RawEvent = {"kind": "session", "summary": "Session resumed" if is_resumed else "Session started"}
        yield self.with_id("resume" if is_resumed else "opened", start | {"ts": began - conversation.JUST_AFTER})

    def on_end(self) -> Iterator[RawEvent]:
        """Without a terminal, the CLI sends this after every turn, and may then go on."""
        reason = self.text("reason")
        if self.is_file_read or not self.session or (reason != "user_exit" and not self.delivery.is_remote):
            return
        if reason == "error":
            yield self.new_event("error", "The turn ended in an error")
        if reason == "user_exit" or self.is_headless:
            yield self.with_id("end", {"kind": "end", "summary": "Session ended"})

    def on_prompt(self) -> Iterator[RawEvent]:
        """Older releases send a subagent's task as a prompt, with the id of the call for a session's id."""
        is_session = self.session or UUID.fullmatch(self.session_id)
        if is_session and not self.is_file_read and (text := prompts.typed_text(self.text("prompt"))):
            yield self.with_id(conversation.prompt_stem(text), {"kind": "prompt", "detail": text})

    def on_stop(self) -> Iterator[RawEvent]:
        if self.session and not self.is_file_read:
            yield self.with_id("idle", conversation.turn_finished())

    def on_notification(self) -> Iterator[RawEvent]:
        if self.session is None or self.is_headless:
            return
        message, earliest = self.text("message"), self.at - _SAME_MOMENT_SECONDS
        if self.text("notification_type") == "elicitation_dialog":
            wait: RawEvent = {"kind": "wait", "summary": "asks a question", "detail": message or None}
            yield self.with_id("question", wait, not_before=earliest)
        elif self.text("notification_type") == "permission_prompt" and not self.is_file_read:
            wait = {"kind": "wait", "summary": f"needs permission: {message}"}
            if message.startswith("Run command: "):
                wait = calls.permission_wait(calls.command_call(tools.SHELLS[0], message.partition(": ")[2]))
            yield self.with_id("permission", wait, not_before=earliest)

    def on_result(self) -> Iterator[RawEvent]:
        """No hook reports an answer, so the end of a call ends a wait that only a hook knows of."""
        wait, activity = (self.session.state.wait, self.session.state.activity) if self.session else (None, None)
        if wait and activity and wait.seq == activity.seq and not wait.value["call"] and wait.ts <= self.at:
            yield self.new_event("other", "Answered")

    def on_error(self) -> Iterator[RawEvent]:
        """The file has nothing about a request that the CLI sends again."""
        if self.session and self.text("errorContext") == "model_call" and self.payload.get("recoverable"):
            detail = as_text(as_object(self.payload.get("error")).get("message")) or None
            yield self.new_event("other", "A model request failed") | {"detail": detail, "facts": {"heldUp": True}}


_HANDLERS: dict[str, Callable[[_Hook], Iterable[RawEvent]]] = {
    "sessionStart": _Hook.on_start,
    "sessionEnd": _Hook.on_end,
    "userPromptSubmitted": _Hook.on_prompt,
    "agentStop": _Hook.on_stop,
    "notification": _Hook.on_notification,
    "postToolUse": _Hook.on_result,
    "errorOccurred": _Hook.on_error,
}


def hook_handler(lookup: SessionLookup) -> HookHandler:
    """Puts each payload into the shape that other agents send."""
    handle = make_hook_handler(_Hook, _HANDLERS, _EVENT_BY_FIELD.values())(lookup)

    def handle_renamed(delivery: Delivery) -> Iterable[RawEvent]:
        payload = delivery.payload
        if not (session_id := as_text(payload.get("sessionId"))):
            raise BadEvent("'sessionId' is missing: this route takes the CLI's hook payload as it is")
        # A subagent's payloads come under several ids, which would each make a row. The file has its work.
        if "agentId" in payload or ((session := lookup.session(session_id)) and session.parent):
            return []
        name = next((name for field, name in _EVENT_BY_FIELD.items() if field in payload), "unnamed")
        return handle(delivery._replace(payload=payload | {"session_id": session_id, "hook_event_name": name}))

    return handle_renamed
