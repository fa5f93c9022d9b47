"""Turns the lines of one conversation into events. The session has one conversation, and each subagent another."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from board.agents.copilot import prompts, tools
from board.agents.shared import calls, conversation
from board.agents.shared.conversation import JUST_AFTER, with_facts
from board.agents.shared.json_values import as_count, as_object, as_text
from board.agents.shared.transcripts import EventBuilder
from board.model.event import JSONObject, Outcome, RawEvent, only
from board.model.revision import Rank

_MODEL_ERRORS = ("query", "model_call", "quota", "rate_limit", "context_limit")
_ERRORS_BESIDE_A_TURN = ("mcp", "configuration", "folder_trust", "session", "user.model_selection")


class Line(NamedTuple):
    """One line of `events.jsonl`."""

    id: str
    ts: float
    data: JSONObject

    def text(self, name: str) -> str:
        return as_text(self.data.get(name))


class OpenCall(msgspec.Struct):
    """A call with no result yet. Its event has the id of its line, since a provider may use a call id twice."""

    event: RawEvent
    ts: float
    subject: str
    """The shell that the call reads, or the task that it gives to a subagent."""


class OpenWait(msgspec.Struct):
    id: str
    ts: float
    call_id: str


class Conversation(EventBuilder):
    """Builds the events of the session or of one subagent. Each `on_` method takes one type of line."""

    open_calls: dict[str, OpenCall] = {}
    open_waits: dict[str, OpenWait] = {}
    """By the id of the permission request, or of the call that asks a question."""
    background: dict[str, str] = {}
    """Maps the shell id of each command that was left running to its call's event, until its result is read."""
    awaited: set[str] = set()
    """The shells and subagents whose end will start another turn."""
    is_in_turn: bool = False
    is_finishing: bool = False
    """Whether the turn ends with the current model request. The CLI marks the end of every request alike."""
    is_task_pending: bool = False
    """Whether a subagent has just started, so that its next message is the task that its start already shows."""
    started_by: str = ""
    """For a subagent, the id of the event of the call that started it."""
    previous_ts: float = 0
    """The time of the conversation's previous line."""
    can_ask: bool = True
    """False in a headless run, which refuses a permission request at once."""

    @property
    def model(self) -> str:
        return self.context.get("model") or ""

    def note(self, line: Line, summary: str, detail: str = "") -> RawEvent:
        """An event that neither starts nor ends a turn."""
        kind = "other" if self.is_in_turn else "session"
        return {"id": line.id, "kind": kind, "summary": summary or None, "detail": detail or None}

    def on_user_message(self, line: Line) -> Iterator[RawEvent]:
        content, sender = line.text("content"), prompts.sender_of(line.data)
        text = prompts.typed_text(content)
        self.is_in_turn, self.is_finishing = True, False
        is_from_caller = not sender or (sender == "agent" and self.agent_id)
        if is_from_caller and self.is_task_pending:
            self.is_task_pending = False
            yield {"id": "start", "detail": content}
        elif is_from_caller and (text or not content.strip()):
            shown = "\n".join([text, *tools.attachments_of(line.data)]).strip()
            yield self.with_id(conversation.prompt_stem(text), line.ts, {"kind": "prompt", "detail": shown})
        else:
            yield self.note(line, f"Automatic message ({sender})" if sender else "Automatic message", content)

    def on_request_start(self, line: Line) -> Iterator[RawEvent]:
        self.is_in_turn, self.is_finishing = True, False
        yield from ()

    def on_reply(self, line: Line) -> Iterator[RawEvent]:
        self.update_context({"model": line.text("model")})
        self.is_task_pending = False
        # A long response is split into chunks, and any of them may have the calls.
        had_calls = as_count(line.data.get("chunkIndex")) > 0 and not self.is_finishing
        self.is_finishing = not (had_calls or line.data.get("toolRequests"))
        if (thought := line.text("reasoningText")).strip():
            yield {"id": f"{line.id}-thinking", "kind": "thinking", "detail": thought}
        if (text := line.text("content")).strip():
            yield {"id": line.id, "kind": "message", "detail": text}

    def on_reasoning(self, line: Line) -> Iterator[RawEvent]:
        if (thought := line.text("content")).strip():
            yield {"id": line.id, "kind": "thinking", "detail": thought}

    def on_task_complete(self, line: Line) -> Iterator[RawEvent]:
        """In autopilot, a turn ends with a call of `task_complete` that the CLI accepts."""
        self.is_finishing = line.data.get("success") is not False
        yield from ()

    def on_request_end(self, line: Line) -> Iterator[RawEvent]:
        if not self.is_finishing:
            return
        yield from self.stop("unfinished", line.ts)
        if self.agent_id:
            yield conversation.subagent_ended(self.session, line.ts, Rank.TRANSCRIPT)
        else:
            finished = with_facts(conversation.turn_finished(), {"background": len(self.awaited) or None})
            # A hook's copy may be stored before the reply, and would then sort first if the two had the same time.
            yield self.with_id("idle", max(line.ts, self.previous_ts + JUST_AFTER / 4), finished)

    def on_abort(self, line: Line) -> Iterator[RawEvent]:
        yield from self.stop("interrupted", line.ts)
        yield conversation.interrupted() | {"id": line.id}

    def on_error(self, line: Line) -> Iterator[RawEvent]:
        """The same type of line reports a fault that leaves the turn alone, such as an MCP server's."""
        cause, message = line.text("errorType"), line.text("message") or "Error"
        is_models = cause in _MODEL_ERRORS or "originatingMessageId" in line.data
        if is_models or (self.is_in_turn and cause not in _ERRORS_BESIDE_A_TURN):
            yield from self.stop("unfinished", line.ts)
            yield {"id": line.id, "kind": "error", "detail": message}
        else:
            yield self.note(line, "", message)

    def on_call(self, line: Line) -> Iterator[RawEvent]:
        given, call_id = line.data.get("arguments"), line.text("toolCallId")
        if call_id in self.open_calls:
            yield from calls.closed_without_result([self.open_calls[call_id].event["id"]], "unfinished")
        call = tools.describe_call(line.text("toolName") or "Tool", given, self.cwd) | {"id": line.id}
        arguments = as_object(given)
        subject = arguments.get("prompt" if call["tool"] == tools.SUBAGENT else "shellId") or arguments.get("sessionId")
        remembered = only(call, ("id", "kind", "tool", "summary", "cmd", "file"))
        self.open_calls[call_id] = OpenCall(remembered, line.ts, as_text(subject))
        yield with_facts(call, {"pending": True})
        # A subagent's permission request may be written before its call.
        for early in self.open_waits.values():
            if early.call_id == call_id:
                yield {"id": early.id, "facts": {"call": line.id}}
        if self.can_ask and (wait := tools.question_wait(call, given)):
            yield self._open_wait("question", call_id, call_id, wait, line.ts + JUST_AFTER)

    def on_users_command(self, line: Line) -> Iterator[RawEvent]:
        """What the user runs with `!` is not the agent's work."""
        yield self.note(line, f"! {as_text(as_object(line.data.get('arguments')).get('command'))}")

    def on_result(self, line: Line) -> Iterator[RawEvent]:
        call_id = line.text("toolCallId")
        if (call := self.open_calls.pop(call_id, None)) is None:
            return
        self.update_context({"model": line.text("model")})
        name, event_id = call.event.get("tool") or "", call.event["id"]
        result = tools.describe_result(name, call.event["kind"], line.data)
        duration = None if result["facts"]["outcome"] == "denied" else round(max(0, line.ts - call.ts), 3)
        yield result | {"id": event_id, "duration": duration}
        for key in [key for key, wait in self.open_waits.items() if wait.call_id == call_id]:
            yield _answered(self.open_waits.pop(key), line.ts)
        if line.data.get("success") is not True:
            return
        if name in tools.SHELLS and (shell := tools.shell_result(line.data)).shell_id:
            self.background[shell.shell_id] = event_id
            if "in detached background" not in as_text(as_object(line.data.get("result")).get("content"))[:80]:
                self.awaited.add(shell.shell_id)
        elif name in tools.SHELL_FOLLOW_UPS and call.subject in self.background:
            shell = tools.shell_result(line.data)
            if name.startswith("stop"):
                self.awaited.discard(call.subject)
            elif shell.exit_code is not None:
                yield self._background_ended(call.subject, shell)
                del self.background[call.subject]

    def on_notification(self, line: Line) -> Iterator[RawEvent]:
        """The end of background work wakes the model, even after its turn has ended."""
        about = as_object(line.data.get("kind"))
        shell_id, code = as_text(about.get("shellId")), about.get("exitCode")
        self.awaited.discard(shell_id)
        if shell_id in self.background and type(code) is int:
            yield self._background_ended(shell_id, tools.ShellResult("", code, False, ""))
        self.is_in_turn |= as_text(about.get("type")).startswith(("shell", "agent"))
        text = line.text("content").replace("<system_notification>", "").replace("</system_notification>", "")
        yield self.note(line, "", text.strip())

    def on_permission_request(self, line: Line) -> Iterator[RawEvent]:
        if line.data.get("resolvedByHook") or not self.can_ask:
            return
        request = as_object(line.data.get("permissionRequest"))
        call = self.open_calls.get(call_id := as_text(request.get("toolCallId")))
        wait = tools.permission_wait(request, call.event if call else None, self.cwd)
        yield self._open_wait("permission", line.text("requestId"), call_id, wait, line.ts)

    def on_permission_answer(self, line: Line) -> Iterator[RawEvent]:
        if (wait := self.open_waits.pop(line.text("requestId"), None)) is None:
            return
        yield _answered(wait, line.ts)
        answer, call = as_text(as_object(line.data.get("result")).get("kind")), self.open_calls.get(wait.call_id)
        if call is None:
            yield self.note(line, "Answered")  # only a later event ends a wait that names no call
        elif answer.startswith("approved"):
            call.ts = line.ts
            yield {"id": call.event["id"], "facts": {"started": line.ts}}
        else:
            # Refusing with Esc aborts the turn, and then the call never gets a result.
            yield calls.closed_without_result([call.event["id"]], "denied")[0] | {"ok": False}
            if answer == "cancelled":
                del self.open_calls[wait.call_id]

    def on_compaction(self, line: Line) -> Iterator[RawEvent]:
        if line.data.get("success") is not False:
            compacted = conversation.compacted("auto" if self.is_in_turn else "manual")
            yield compacted | {"id": line.id, "detail": line.text("summaryContent") or None}

    def on_model_change(self, line: Line) -> Iterator[RawEvent]:
        if (model := line.text("newModel")) != "auto":
            self.update_context({"model": model or line.text("chosenModel")})
        yield from ()

    def stop(self, outcome: Outcome, ts: float) -> Iterator[RawEvent]:
        """Ends the turn, and whatever it left open."""
        yield from [_answered(wait, ts) for wait in self.open_waits.values()]
        yield from calls.closed_without_result([call.event["id"] for call in self.open_calls.values()], outcome)
        self.open_calls, self.open_waits, self.is_in_turn, self.is_finishing = {}, {}, False, False

    def _open_wait(self, stem: str, key: str, call_id: str, wait: RawEvent, ts: float) -> RawEvent:
        call = self.open_calls.get(call_id)
        event = self.with_id(stem, ts, with_facts(wait, {"call": call.event["id"] if call else None}))
        self.open_waits[key] = OpenWait(event["id"], ts, call_id)
        return event

    def _background_ended(self, shell_id: str, shell: tools.ShellResult) -> RawEvent:
        self.awaited.discard(shell_id)
        return with_facts(tools.command_result(shell), {"detached": False}) | {"id": self.background[shell_id]}


def _answered(wait: OpenWait, ts: float) -> RawEvent:
    return {"id": wait.id, "duration": round(max(0, ts - wait.ts), 3)}
