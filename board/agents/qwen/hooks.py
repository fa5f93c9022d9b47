"""Turns Qwen Code's hook payloads into events."""

from collections.abc import Callable, Iterable, Iterator

from board.agents.qwen import installation, prompts, tools
from board.agents.qwen.events import REPEAT_MARK
from board.agents.shared import conversation
from board.agents.shared.call_hooks import CallHooks
from board.agents.shared.conversation import JUST_AFTER, ranked, with_facts
from board.agents.shared.hook_payloads import LONGEST_DELAY_SECONDS, Delivery, SessionLookup
from board.agents.shared.json_values import as_count, as_object, as_objects
from board.agents.shared.parts import text_of
from board.agents.shared.session_hooks import make_hook_handler
from board.model.event import JSONObject, RawEvent
from board.model.revision import Rank, merge
from board.model.status import AT_REST

_NO_REPLY = "[no response text]"
_IDLE_REPORTED_WITHIN_SECONDS = 3
_DATED_BACK_SECONDS = 1


class _Hook(CallHooks):
    """Turns one payload into events."""

    source = installation.SOURCE_NAME

    def __init__(self, lookup: SessionLookup, delivery: Delivery) -> None:
        super().__init__(lookup, delivery)
        self.use_payloads_time()
        # The transcript has a turn's end just before the hook reports it.
        self.recently = self.at - LONGEST_DELAY_SECONDS

    def subagent_session(self) -> str:
        return installation.subagent_session(self.root_id, self.agent_id)

    def complete(self, events: Iterable[RawEvent]) -> list[RawEvent]:
        """A subagent's own id is unique only within its session."""
        self.agent_id = self.agent_id and self.session_id
        return super().complete(events)

    def describe_call(self, name: str, arguments: JSONObject, cwd: str) -> RawEvent:
        return tools.describe_call(name, arguments, cwd)

    def describe_wait(self, call: RawEvent, arguments: JSONObject) -> RawEvent:
        return tools.describe_wait(call, arguments)

    def with_call_id(self, call: RawEvent, tool_use_id: str) -> RawEvent:
        """Only `tool_call_id` is the transcript's id. Release 0.15 lacks it, so there the call's input must tell."""
        summary = self.cleaned(call).get("summary")
        if call_id := self.text("tool_call_id"):
            call_id = next((each for each in self.open_calls if each.startswith(call_id + REPEAT_MARK)), call_id)
            # If the provider repeats its ids, the stored call may be an earlier one.
            stored = self.lookup.event(self.session_id, call_id)
            return call | {"id": call_id if stored is None or stored["summary"] == summary else ""}
        same = (call_id for call_id, each in self.open_calls.items() if each.summary == summary)
        return call | {"id": next(same, "")}

    def on_prompt(self) -> Iterator[RawEvent]:
        """The CLI sends this for each round of tool results too, and for its own messages.

        Releases that have `prompt_id` mark a person's words as `submitted_prompt`.
        """
        text = self.text("submitted_prompt")
        if not text and "prompt_id" not in self.payload:
            text = prompts.typed_text([{"text": self.text("prompt")}])
        if text.strip() and not self.agent_id:
            yield self.with_id(prompts.PROMPT_STEM, {"kind": "prompt", "detail": text}, not_before=self.at)

    def on_permission_request(self) -> Iterator[RawEvent]:
        """A subagent in the background sends this too, but is then refused without a dialog."""
        if self._is_in_background():
            return
        if self.text("tool_name") == tools.QUESTION:  # the transcript shows this wait too
            wait = self.describe_wait(self.call(self.payload), as_object(self.payload.get("tool_input")))
            yield self.with_id("question", wait, not_before=self.recently)
        elif not self.lookup.event(self.session_id, conversation.wait_id(self.delivery.key)):
            # That id means that this payload came once already, before its call was read.
            yield from super().on_permission_request()

    def _is_in_background(self) -> bool:
        """The call that starts a subagent in the foreground stays open. Its id ends the subagent's id."""
        if not (agent := self.text("agent_id")):
            return False
        open_calls = (call_id for each in self.lookup.family(self.root_id) for call_id in each.state.open_calls)
        return not any(agent.endswith(call_id.partition(REPEAT_MARK)[0]) for call_id in open_calls)

    def on_call(self) -> Iterator[RawEvent]:
        """The CLI sends this when the call starts to run, which is after any permission was given."""
        call = self.call(self.payload)
        if call["id"]:
            yield with_facts(call, {"pending": True, "started": self.at})
            yield from self._link_early_wait(call)
            yield from self.wait_answered(call["id"], self.at)
        if self.session and (wait := self.session.state.wait) and not wait.value["call"]:
            activity = self.session.state.activity
            is_linked = call["id"] and wait.value["summary"].startswith(("wants", "asks"))
            if activity and activity.seq == wait.seq and wait.ts <= self.at and not is_linked:
                yield self.new_event("other", "Answered")

    def on_result(self) -> Iterator[RawEvent]:
        """The transcript has no result before all the calls of a reply have ended."""
        if not (call := self.call(self.payload))["id"]:
            return
        response, is_error = as_object(self.payload.get("tool_response")), "error" in self.payload
        result = tools.describe_result(
            self.text("tool_name"),
            self.text("error") or text_of(response.get("llmContent")),
            response.get("returnDisplay"),
            is_error=is_error,
            is_cancelled=self.payload.get("is_interrupt") is True,
        )
        yield merge(merge(call, result), ranked(Rank.HOOK_RESULT))
        yield from self._link_early_wait(call)

    def on_stop(self) -> Iterator[RawEvent]:
        if self.agent_id:
            return
        if (text := self.text("last_assistant_message")).strip() and text != _NO_REPLY:
            yield self.with_id(prompts.ANSWER_STEM, {"kind": "message", "detail": text}, not_before=self.recently)
        running = sum(task.get("status") == "running" for task in as_objects(self.payload.get("background_tasks")))
        finished = with_facts(conversation.turn_finished(), {"background": running or None})
        model = self.session.model if self.session else None
        finished = conversation.with_window(finished, model, as_count(self.payload.get("context_limit")))
        yield self.with_id("idle", finished, not_before=self.recently)

    def on_failure(self) -> Iterator[RawEvent]:
        error: RawEvent = {"kind": "error", "detail": self.text("error_details") or self.text("error") or "Error"}
        yield self.with_id("error", error, not_before=self.recently)

    def on_notification(self) -> Iterator[RawEvent]:
        about = self.text("notification_type")
        if about == "idle_prompt" and not self.agent_id:
            yield from self._on_idle_terminal()
        elif about == "permission_prompt" and self.session and self._is_in_background():
            # A subagent's definition may let it ask from the background after all.
            yield self.new_event("wait", self.text("message").removeprefix("Qwen Code ") or "needs permission")

    def _on_idle_terminal(self) -> Iterator[RawEvent]:
        """When the terminal falls idle in the middle of a turn, the person has pressed Esc. Nothing else reports that.

        The event is dated back, so that a reply or an error which the board learns of later still ends the turn.
        """
        if self.session is None or (activity := self.session.state.activity) is None:
            return
        if (idle := self.session.state.idle) and self.at - idle.ts < _IDLE_REPORTED_WITHIN_SECONDS:
            return  # the payload may be about that turn, although the next has begun
        if activity.value not in (*AT_REST, "end") and activity.ts < self.at:
            earlier: RawEvent = {"ts": max(activity.ts + JUST_AFTER, self.at - _DATED_BACK_SECONDS)}
            yield self.with_id("interrupt", conversation.interrupted() | earlier, not_before=activity.ts)
            yield from self.close_calls("interrupted")

    def on_subagent_stop(self) -> Iterator[RawEvent]:
        """The CLI's unasked helpers send this too, and have no row."""
        if self.agent_id and self.session:
            yield conversation.subagent_ended(self.session_id, self.at, Rank.HOOK_RESULT)
            yield from self.close_calls("unfinished")


_HANDLERS: dict[str, Callable[[_Hook], Iterable[RawEvent]]] = {
    "SessionStart": _Hook.on_session_start,
    "SessionEnd": _Hook.on_session_end,
    "UserPromptSubmit": _Hook.on_prompt,
    "PermissionRequest": _Hook.on_permission_request,
    "PreToolUse": _Hook.on_call,
    "PostToolUse": _Hook.on_result,
    "PostToolUseFailure": _Hook.on_result,
    "Notification": _Hook.on_notification,
    "Stop": _Hook.on_stop,
    "StopFailure": _Hook.on_failure,
    "SubagentStop": _Hook.on_subagent_stop,
}
_IGNORED = """SubagentStart PreCompact PostCompact PostToolBatch PermissionDenied UserPromptExpansion MessageDisplay
    SessionDelete TodoCreated TodoCompleted InstructionsLoaded""".split()

hook_handler = make_hook_handler(_Hook, _HANDLERS, _IGNORED)
