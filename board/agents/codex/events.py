"""Turns the lines of one Codex session, or of one subagent, into events."""

import re
from collections.abc import Iterable, Iterator

from board.agents.codex import tools
from board.agents.codex.installation import SOURCE_NAME
from board.agents.codex.limits import readings_in
from board.agents.codex.prompts import is_heartbeat
from board.agents.codex.prompts import prompt as prompt
from board.agents.codex.turns import TurnBuilder
from board.agents.shared import conversation
from board.agents.shared.conversation import ranked
from board.agents.shared.json_values import as_count, as_number, as_object, as_objects, as_text
from board.agents.shared.transcripts import NotUnderstood
from board.model.event import JSONObject, RawEvent, RawUsage
from board.model.identity import HEADLESS
from board.model.limits import limit_key
from board.model.revision import Rank

OPENING_ID = "opened"

_MOST_LIMITS = 16
_OPENED_BY_PERSON = re.compile(r"codex-tui|codex_vscode|Codex Desktop|codex_(?:\w+_)?desktop|codex_chatgpt_\w+_remote")
_OPENED_BY_PROGRAM = ("codex_exec", "codex_sdk", "codex_python_sdk", "codex_github_action")
_UNATTENDED = ("automation", "memory_consolidation", "guardian_review")
_IGNORED_EVENTS = frozenset(
    "agent_reasoning agent_reasoning_raw_content context_compacted entered_review_mode exited_review_mode "
    "patch_apply_end mcp_tool_call_end web_search_end view_image_tool_call image_generation_end "
    "thread_name_updated undo_completed collab_agent_spawn_end collab_agent_interaction_end "
    "collab_waiting_end collab_close_end collab_resume_end sub_agent_activity".split()
)
_IGNORED_ITEMS = frozenset(
    "Reasoning CollabAgentToolCall ContextCompaction WebSearch ImageView ImageGeneration DynamicToolCall HookPrompt "
    "EnteredReviewMode ExitedReviewMode Sleep".split()
)
_IGNORED_RESPONSES = frozenset(
    "message additional_tools ghost_snapshot compaction tool_search_call tool_search_output".split()
)


def opener(meta: JSONObject) -> RawEvent:
    """The identity fields for a rollout's header. Empty for an unknown client, which may be a person or a program."""
    originator, source = as_text(meta.get("originator")), meta.get("source")
    if originator.startswith(_OPENED_BY_PROGRAM) or source in ("exec", "mcp"):
        return {"agent": HEADLESS}
    # A person's client also opens sessions by itself.
    purpose = as_text(meta.get("thread_source")) or "user"
    if purpose.endswith(_UNATTENDED) or "internal" in as_object(source):
        return {"agent": HEADLESS}
    # The first releases gave every client the same name.
    is_person = _OPENED_BY_PERSON.fullmatch(originator) or (originator == "codex_cli_rs" and source == "cli")
    return {"origin": "person"} if is_person and purpose == "user" else {}


class CodexEventBuilder(TurnBuilder):
    """Builds the events of one session from each type of line."""

    opening: RawEvent = {}
    """The first event. It is held back until another follows, so that an unused terminal leaves no row."""

    def read_header(self, meta: JSONObject, subagent_name: str, ts: float) -> None:
        self.set_folder(as_text(meta.get("cwd")))
        self.update_context({"source": SOURCE_NAME, "branch": as_text(as_object(meta.get("git")).get("branch"))})
        if self.agent_id:
            task_name = as_text(meta.get("agent_path")).rpartition("/")[2]
            self.update_context(
                {"agent": self.agent_id, "name": subagent_name, "parent": self.parent, "title": task_name}
            )
            self.opening = {"id": "start", "ts": ts, "kind": "prompt"}
        else:
            self.update_context(opener(meta))
            summary = "Session forked" if meta.get("forked_from_id") else "Session started"
            self.opening = {"id": OPENING_ID, "ts": ts, "kind": "session", "summary": summary}

    def mark_as_continuation(self) -> None:
        """For a file that lacks the session's start. Nothing in it may replace what the start has stored."""
        self.tokens.is_continuation = self.has_task = True
        self.opening |= ranked(Rank.HOOK)
        if self.context.get("agent") == HEADLESS:
            del self.context["agent"], self.unsent_context["agent"]

    def read(self, kind: str, payload: JSONObject, ts: float) -> Iterator[RawEvent]:
        events = list(self._events(kind, payload, ts))
        self.turn_has_calls |= any("tool" in event for event in events)
        if events and self.opening:
            events, self.opening = [self.opening, *events], {}
        if kind == "response_item" and events:
            self.usage_target = next(
                (event["id"] for event in events if event.get("kind") not in (None, "session")), self.usage_target
            )
        return self.complete(events, ts)

    def read_imported(self, kind: str, payload: JSONObject, ts: float) -> Iterable[RawEvent]:
        """A line of another agent's session, which Codex has copied under the time of the import.

        The board shows the original instead. The removals take back what earlier releases of the board stored.
        """
        self.tokens.from_running_total(as_object(payload.get("info")), ts)
        if kind != "event_msg" or payload.get("type") not in ("task_complete", "turn_complete"):
            return []
        stale = [conversation.turn_finished(self.turn)["id"]]
        if self.opening:
            self.opening |= {"summary": "Session imported from another agent", "removed": False}
            self.has_task = True
            stale.append(OPENING_ID)
        return self.complete([{"id": event_id, "removed": True} for event_id in stale], ts)

    def _events(self, kind: str, payload: JSONObject, ts: float) -> Iterable[RawEvent]:
        match kind:
            case "event_msg":
                return self._event_message(payload, ts)
            case "response_item":
                return self._response_item(payload, ts)
            case "turn_context":
                self.update_context({"model": as_text(payload.get("model"))})
                if "service_tier" in payload:
                    self.tokens.read_settings(payload)
            case "token_usage_record":
                return self._usage(self.tokens.from_record(payload), ts)
            case "compacted":
                event = conversation.compacted("auto" if self.is_in_turn else "manual")
                return [self.with_id("compact", ts, event)]
        return []

    def _event_message(self, payload: JSONObject, ts: float) -> Iterable[RawEvent]:
        match kind := as_text(payload.get("type")):
            case "item_completed":
                return self._completed_item(payload, ts)
            case "token_count":
                return self._token_count(payload, ts)
            case "user_message":
                images = [*(payload.get("images") or ()), *(f"[image: {p}]" for p in payload.get("local_images") or ())]
                return self.read_prompt(as_text(payload.get("message")), ts, map(as_text, images))
            case "exec_command_end":
                return self.read_command_end(payload, ts)
            case "agent_message":
                return self.read_reply(as_text(payload.get("message")), ts)
            case "task_started" | "turn_started":
                self.mode = as_text(payload.get("collaboration_mode_kind"))
                self.turn_has_calls = self.has_failed = False
                self.window = as_count(payload.get("model_context_window")) or self.window
            case "thread_goal_updated":
                return self.read_goal(payload, ts)
            case "task_complete" | "turn_complete" | "turn_aborted":
                return self.end_turn(payload, ts)
            case "error":
                self.is_in_turn, self.has_failed = False, True
                return [self.with_id("error", ts, {"kind": "error", "detail": as_text(payload.get("message"))})]
            case "thread_settings_applied":
                settings = as_object(payload.get("thread_settings"))
                self.update_context({"model": as_text(settings.get("model"))})
                self.tokens.read_settings(settings)
            case "thread_rolled_back":
                return [self.with_id("rewind", ts, conversation.rewound())]
            case _ if kind not in _IGNORED_EVENTS:
                raise NotUnderstood(f"event type {kind[:40]!r}")
        return []

    def _completed_item(self, payload: JSONObject, ts: float) -> Iterable[RawEvent]:
        item = as_object(payload.get("item"))
        parts = as_objects(item.get("content"))
        match kind := as_text(item.get("type")):
            case "UserMessage":
                typed = "\n".join(as_text(part["text"]) for part in parts if "text" in part)
                return self.read_prompt(typed, ts, [tools.text_of([part]) for part in parts if "text" not in part])
            case "AgentMessage":
                return self.read_reply("".join(as_text(part.get("text")) for part in parts), ts)
            case "Plan":
                self.proposal = as_text(item.get("text"))
                return [self.with_id("proposal", ts, {"kind": "plan", "detail": self.proposal})]
            case "CommandExecution" | "FileChange" | "McpToolCall":
                began = (as_number(payload.get("started_at_ms")) or ts * 1000) / 1000
                return self.read_item(item, as_text(payload.get("turn_id")), min(began, ts), ts)
            case "SubAgentActivity":
                if as_text(item.get("id")) in self.awaited:
                    return [{"id": item["id"], "facts": {"child": item.get("agent_thread_id")}}]
            case _ if kind not in _IGNORED_ITEMS:
                raise NotUnderstood(f"item type {kind[:40]!r}")
        return []

    def _response_item(self, item: JSONObject, ts: float) -> Iterable[RawEvent]:
        """An item sent to or from the model. Messages are read from `event_msg` lines, which have no injected text."""
        call_id, name = as_text(item.get("call_id") or item.get("id")), as_text(item.get("name"))
        namespace = as_text(item.get("namespace")).rstrip("_")
        name = f"{namespace}__{name}" if namespace.startswith("mcp__") else name
        kind = as_text(item.get("type"))
        if kind.endswith("_call") or kind == "reasoning":
            self.has_failed = False
            self.tokens.note_model_output()
        match kind:
            case "reasoning":
                if text := "\n\n".join(as_text(part.get("text")) for part in as_objects(item.get("summary"))).strip():
                    return [self.with_id("thinking", ts, {"kind": "thinking", "detail": text})]
            case "function_call":
                return self.read_call(call_id, name, tools.object_in(item.get("arguments")), ts)
            case "custom_tool_call":
                return self.read_call(call_id, name, as_text(item.get("input")), ts)
            case "local_shell_call":
                return self.read_call(call_id, tools.SHELL, item.get("action"), ts)
            case "function_call_output" | "custom_tool_call_output":
                return self._output(call_id, item.get("output"), ts)
            case "web_search_call" | "image_generation_call":
                self.tokens.note_call(item)
                call = tools.describe_call(kind.removesuffix("_call"), as_object(item.get("action")), self.cwd)
                return [self.with_id(kind, ts, call | {"ok": item.get("status") != "failed"})]
            case "agent_message":
                return self._message_from_agent(item, ts)
            case "message" if item.get("role") == "assistant" and self.mode != "default":
                self.note_proposal(tools.text_of(item.get("content")))
            case _ if kind not in _IGNORED_RESPONSES:
                raise NotUnderstood(f"response type {kind[:40]!r}")
        return []

    def _output(self, call_id: str, output: object, ts: float) -> Iterator[RawEvent]:
        call = self.awaited.get(call_id)
        if call is None and call_id not in self.scripts and is_heartbeat(text := tools.text_of(output)):
            yield from self.read_prompt(text, ts)  # newer desktop apps deliver it as the output of no call
        if call and call.tool == "spawn_agent" and (child := as_text(tools.object_in(output).get("agent_id"))):
            yield {"id": call_id, "facts": {"child": child}}
        yield from self.read_output(call_id, output, ts)

    def _message_from_agent(self, item: JSONObject, ts: float) -> Iterable[RawEvent]:
        parts = (part.get("text") or part.get("encrypted_content") for part in as_objects(item.get("content")))
        header, _, text = "".join(map(as_text, parts)).partition("Payload:\n")
        if "NEW_TASK" in header:
            return self.read_prompt(tools.unless_encrypted(text) or ("A new task" if self.has_task else ""), ts)
        summary = f"Message from {as_text(item.get('author')).rpartition('/')[2] or 'another agent'}"
        event: RawEvent = {"kind": "other" if self.is_in_turn else "session", "summary": summary}
        return [self.with_id("mail", ts, event | {"detail": tools.unless_encrypted(text) or None})]

    def _token_count(self, payload: JSONObject, ts: float) -> Iterator[RawEvent]:
        info, window_before = as_object(payload.get("info")), self.window
        self.window = as_count(info.get("model_context_window")) or self.window
        events = list(self._usage(self.tokens.from_running_total(info, ts), ts))
        if not events and self.last_usage_id and self.window != window_before:
            events = [conversation.with_window({"id": self.last_usage_id}, self.context.get("model"), self.window)]
        # A fork's copy of a line has the time of the copying, and would pass an old reading off as new.
        if not self.is_copy and (readings := list(readings_in(as_object(payload.get("rate_limits")), ts))):
            self.limits = list({limit_key(one): one for one in (*self.limits, *readings)}.values())[-_MOST_LIMITS:]
            carrier: RawEvent = {"id": self.last_usage_id or self.last_id}
            if not carrier["id"]:
                carrier = {"id": "limits", "kind": "usage", "summary": "The plan's limits"}
            events = [conversation.with_facts(events[0] if events else carrier, {"limits": self.limits})]
        yield from events

    def _usage(self, usage: RawUsage, ts: float) -> Iterator[RawEvent]:
        if usage:
            usage["model"] = usage.get("model") or self.context.get("model")
            event: RawEvent = {"id": self.usage_target}
            if not self.usage_target and self.tokens.has_records:
                event = conversation.model_request() | {"id": f"request-{usage['request'] or ts}"}
            elif not self.usage_target:
                # The last number is dropped, so that the stem matches the ids in logs from release 0.1.0.
                stem = f"request-{self.tokens.total_key.rpartition('-')[0]}"
                event = self.with_id(stem, ts, conversation.model_request())
            event |= {"usage": usage, "facts": self.tokens.take_facts() | {"copied": self.is_copy or None}}
            yield conversation.with_window(event, usage["model"], self.window)
            self.usage_target, self.last_usage_id = "", event["id"]
