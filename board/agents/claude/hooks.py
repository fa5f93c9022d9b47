"""Turns Claude Code's hook payloads into events."""

import re
from collections.abc import Callable, Iterable, Iterator

from board.agents.claude import commands, messages, prompts, tools
from board.agents.claude.installation import SOURCE_NAME
from board.agents.shared import conversation
from board.agents.shared.call_hooks import CallHooks
from board.agents.shared.conversation import ranked, wait_id, with_facts
from board.agents.shared.hook_payloads import Delivery, SessionLookup
from board.agents.shared.json_values import as_number, as_object, as_objects, as_text
from board.agents.shared.session_hooks import handler_for
from board.model.event import JSONObject, Outcome, RawEvent, RawFacts, only
from board.model.jsontext import NotJSON, decode
from board.model.revision import Rank, merge
from board.model.status import AT_REST

_IGNORED = frozenset(
    "Setup InstructionsLoaded UserPromptExpansion PreSkillShellCommand CwdChanged FileChanged ConfigChange "
    "DirectoryAdded WorktreeCreate WorktreeRemove TeammateIdle TaskCreated TaskCompleted PreCompact "
    "PreModelSwitch".split()
)
_MOST_DRAFTS = 100
_TRANSCRIPT = re.compile(r"[/\\]projects[/\\][^/\\]+[/\\][^/\\]+\.jsonl\Z")


class ClaudeHookHandler:
    """Handles each payload, and collects the pieces of the replies that are still streaming."""

    def __init__(self, lookup: SessionLookup) -> None:
        self._lookup = lookup
        self._drafts: dict[str, str] = {}
        """The text so far of each session's streaming reply."""

    def __call__(self, delivery: Delivery) -> Iterable[RawEvent]:
        handler = None if _is_another_agents(delivery.payload) else handler_for(delivery, _HANDLERS, _IGNORED)
        if handler is None:
            return []
        if len(self._drafts) > _MOST_DRAFTS:
            del self._drafts[next(iter(self._drafts))]
        hook = _Hook(self._lookup, delivery, self._drafts)
        return hook.complete(handler(hook))


def _is_another_agents(payload: JSONObject) -> bool:
    """Other agents run the hooks in a project's `.claude` settings too, with payloads that imitate Claude Code's.

    Theirs have a `timestamp`. In case Claude Code's gain one, a payload that names one of its transcripts is kept.
    """
    return "timestamp" in payload and not _TRANSCRIPT.search(as_text(payload.get("transcript_path"))[-1000:])


class _Hook(CallHooks):
    """Turns one payload into events."""

    source = SOURCE_NAME
    turn_field = "prompt_id"

    def __init__(self, lookup: SessionLookup, delivery: Delivery, drafts: dict[str, str]) -> None:
        super().__init__(lookup, delivery)
        self.drafts = drafts

    def subagent_session(self) -> str:
        return messages.subagent_session(self.agent_id)

    def opened_by(self, entrypoint: str) -> RawEvent:
        return messages.opener(entrypoint)

    def describe_call(self, name: str, arguments: JSONObject, cwd: str) -> RawEvent:
        return tools.describe_call(name, arguments, cwd)

    def describe_wait(self, call: RawEvent, arguments: JSONObject) -> RawEvent:
        return tools.describe_wait(call, arguments)

    def on_result(self) -> Iterator[RawEvent]:
        payload, name = self.payload, self.text("tool_name")
        arguments, response = as_object(payload.get("tool_input")), payload.get("tool_response")
        milliseconds = as_number(payload.get("duration_ms"))
        duration = None if milliseconds is None else milliseconds / 1000
        began = max(0, self.at - (duration or 0))
        call = self.call(payload, began)
        ok = payload["hook_event_name"] == "PostToolUse"
        outcome: Outcome = "denied" if payload["hook_event_name"] == "PermissionDenied" else "done"
        facts: RawFacts = {"outcome": "interrupted" if payload.get("is_interrupt") else outcome}
        facts |= commands.ending(name, response if ok else None, self.text("error"), ok=ok)
        result: RawEvent = {"detail": self.text("error") or self.text("reason")}
        if ok:
            result = tools.describe_result(name, response, None)
        result = only(result, [field for field, value in result.items() if value])
        agent_id = as_text(as_object(response).get("agentId")) if name in tools.SUBAGENT_TOOLS else ""
        if ok:
            plan = self.session.state.plan if self.session else None
            facts["plan"] = tools.plan_after(plan or [], name, arguments, response)
            facts["child"] = messages.subagent_session(agent_id) if agent_id else None
        result |= {"ok": ok, "duration": duration}
        yield from self.finish_call(call, result | ranked(Rank.HOOK_RESULT, facts), began)
        if agent_id:
            started = messages.subagent_started(
                agent_id, self.session_id, arguments, call["ts"] or began, Rank.HOOK_RESULT
            )
            yield started | {"model": as_text(as_object(response).get("resolvedModel"))}

    def on_batch(self) -> Iterator[RawEvent]:
        """Only this hook reports a call that was refused, or whose input failed validation."""
        for entry in as_objects(self.payload.get("tool_calls")):
            call_id = as_text(entry.get("tool_use_id"))
            if call_id and (call_id in self.open_calls or self.lookup.event(self.session_id, call_id) is None):
                was_asked = self.lookup.event(self.session_id, wait_id(call_id)) is not None
                result = ranked(Rank.GUESSED_RESULT, {"outcome": "denied" if was_asked else "done"})
                detail = tools.text_of(entry.get("tool_response")) or None
                yield merge(self.call(entry), result | {"ok": False, "detail": detail})
                yield from self.wait_answered(call_id, self.at)

    def on_prompt(self) -> Iterator[RawEvent]:
        prompt = prompts.from_text(self.text("prompt"))
        event = self.with_id(prompt.stem, prompt.event())
        message = None if prompt.is_typed else prompts.message_in(prompt.text)
        is_first = self.session is None or self.session.state.doing is None
        is_named = self.delivery.context.keys() & {"agent", "name"} or self.agent_id
        # A team member or a scheduled run starts in a terminal as a person's session does. Only its task tells.
        yield event | prompts.assignee(message) if message and is_first and not is_named else event

    def on_call_in_folder(self) -> Iterator[RawEvent]:
        """Only this payload has the folder that a command starts in. The result's is after the command's own `cd`."""
        folder = self.text("cwd") if self.text("cwd") != self.cwd else ""
        for event in self.on_call():
            yield with_facts(event, {"folder": folder}) if folder and "cmd" in event else event

    def on_message(self) -> Iterator[RawEvent]:
        earlier = self.drafts.pop(self.session_id, "")
        text = (earlier if self.payload.get("index") else "") + self.text("delta")
        if not self.payload.get("final"):
            self.drafts[self.session_id] = text
        elif text.strip():
            # The terminal may draw a reply after the calls that follow it have started.
            ts = min([self.at, *(call.ts - 0.001 for call in self.open_calls.values())])
            yield {"ts": ts, **self.reply(text)}

    def on_stop(self) -> Iterator[RawEvent]:
        finished = self.new_event("idle", "Finished its turn")
        for reply in self.last_reply():
            yield reply
            stem = f"idle-{conversation.reply_stem(self.text('last_assistant_message'))}"
            replied_at = reply.get("ts") or self.at
            finished = self.with_id(stem, conversation.turn_finished(), self.text(self.turn_field), replied_at)
        tasks = as_objects(self.payload.get("background_tasks"))
        running = sum(task.get("status") in (None, "running", "pending") for task in tasks)
        yield with_facts(finished, {"background": running or None})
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
        """A notification repeats an earlier hook, so it counts only if that hook was missed and nothing followed."""
        if self.session and self.session.last_active > self.at:
            return
        kind = self.text("notification_type")
        activity = self.session.state.activity_kind if self.session else None
        was_asked = any(self.lookup.event(self.session_id, wait_id(call_id)) for call_id in self.open_calls)
        family = self.lookup.family(self.session_id)
        is_known = was_asked or any(member.state.activity_kind == "wait" for member in family)
        if kind in ("permission_prompt", "elicitation_dialog") and not is_known:
            yield self.new_event("wait", self.text("message") or "needs an answer")
        elif kind == "idle_prompt" and activity not in ("idle", "error", "session", "end"):
            yield self.new_event("idle", "Waits for the next prompt") | {"facts": {"outcome": "unfinished"}}

    def on_elicitation(self) -> Iterator[RawEvent]:
        yield self.new_event("wait", f'{self.text("mcp_server_name")} asks "{self.text("message")}"')

    def on_elicitation_result(self) -> Iterator[RawEvent]:
        yield self.new_event("other", f"Answered {self.text('mcp_server_name')}: {self.text('action')}")

    def on_subagent_start(self) -> Iterator[RawEvent]:
        call = {"subagent_type": self.text("agent_type")}
        call |= self._only_open_subagent_call(self.root_id, self.text("agent_type"))
        yield messages.subagent_started(self.agent_id, self.root_id, call, self.at - 0.001, Rank.HOOK)

    def on_model_switch(self) -> Iterator[RawEvent]:
        is_working = self.session is not None and self.session.state.activity_kind not in AT_REST
        event = self.new_event("session", f"Switched to {self.text('to_model')}")
        if self.lookup.event(self.session_id, event["id"]) is None:
            yield event | {"kind": "other" if is_working else "session", "model": self.text("to_model")}

    def _only_open_subagent_call(self, session_id: str, agent_type: str) -> JSONObject:
        """The input of the open call that started a subagent of this type. Empty if several calls could have."""
        caller = self.lookup.session(session_id)
        inputs = []
        for call_id in caller.state.open_calls if caller else ():
            call = self.lookup.event(session_id, call_id) or {}
            if call.get("tool") in tools.SUBAGENT_TOOLS:
                try:
                    inputs.append(as_object(decode(call["facts"].get("input", "").encode())))
                except NotJSON:
                    return {}
        inputs = [arguments for arguments in inputs if arguments.get("subagent_type", agent_type) == agent_type]
        return inputs[0] if len(inputs) == 1 else {}


_HANDLERS: dict[str, Callable[[_Hook], Iterable[RawEvent]]] = {
    "SessionStart": _Hook.on_session_start,
    "SessionEnd": _Hook.on_session_end,
    "UserPromptSubmit": _Hook.on_prompt,
    "MessageDisplay": _Hook.on_message,
    "PreToolUse": _Hook.on_call_in_folder,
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
