"""Turns the lines of one conversation into events. A session has one conversation, and each subagent another."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from board.agents.qwen import prompts, tools
from board.agents.shared import calls, conversation
from board.agents.shared.conversation import JUST_AFTER, ranked, with_facts
from board.agents.shared.json_values import as_count, as_object, as_objects, as_text, as_tokens
from board.agents.shared.parts import attachments_of, plain_text, text_of
from board.agents.shared.request_ids import looks_unique
from board.agents.shared.transcripts import EventBuilder
from board.model.event import JSONObject, Outcome, RawEvent, RawUsage
from board.model.revision import Rank, merge

IN_MAIN_TURN = "########"
"""Is in the `prompt_id` of a request of the session's own turn."""
REPEAT_MARK = "#"
"""Comes between a call's id and its line's id, where the provider has used the call's id before."""

_AFTER_WORDS = JUST_AFTER / 4
"""A hook's copy of a call or an answer may be stored first. At the same time as its line, it would then sort first."""
_MOST_ATTEMPTS = 7
_RATE_LIMITED = 429


class Line(NamedTuple):
    """One line of a transcript."""

    id: str
    ts: float
    record: JSONObject

    @property
    def parts(self) -> list[JSONObject]:
        return as_objects(as_object(self.record.get("message")).get("parts"))

    @property
    def payload(self) -> JSONObject:
        return as_object(self.record.get("systemPayload"))


class OpenCall(msgspec.Struct):
    id: str
    """The id of the call's event."""
    name: str
    ts: float
    arguments: JSONObject
    """Kept only for the tools whose result needs them."""
    wait_id: str = ""


class Result(NamedTuple):
    """The result of one call."""

    call_id: str
    call: OpenCall
    text: str
    display: object
    event: RawEvent


class Conversation(EventBuilder):
    """Builds the events of the session or of one subagent."""

    open_calls: dict[str, OpenCall] = {}
    short_call_ids: set[str] = set()
    """The ids so far that a provider may use again."""
    background: dict[str, str] = {}
    """Maps the id of each command or subagent that was left running to its call's event."""
    awaited: set[str] = set()
    """Those since the last prompt whose end will start another turn. An earlier one may have died with its run."""
    is_in_turn: bool = False
    has_usable_result: bool = False
    """Whether a call of the latest reply was not cancelled. If all were, the CLI ends the turn."""
    failed_attempts: int = 0

    def note(self, line: Line, summary: str, detail: str = "") -> RawEvent:
        """An event that neither starts nor ends a turn."""
        kind = "other" if self.is_in_turn else "session"
        return {"id": line.id, "kind": kind, "summary": summary or None, "detail": detail or None}

    def start_turn(self) -> Iterator[RawEvent]:
        yield from self.stop("unfinished")
        self.is_in_turn = True

    def stop(self, outcome: Outcome) -> Iterator[RawEvent]:
        """Ends the turn, and the calls that it left open."""
        yield from calls.closed_without_result([call.id for call in self.open_calls.values()], outcome)
        self.open_calls, self.is_in_turn, self.failed_attempts = {}, False, 0

    def prompt(self, line: Line, text: str) -> RawEvent:
        shown = "\n".join([text, *attachments_of(line.parts)]).strip()
        return self.with_id(prompts.PROMPT_STEM, line.ts, {"kind": "prompt", "detail": shown})

    def on_reply(self, line: Line) -> Iterator[RawEvent]:
        """A subagent's words and each of its calls have lines of their own, so its file does not show its end."""
        self.update_context({"model": as_text(line.record.get("model"))})
        self.is_in_turn, self.has_usable_result, self.failed_attempts = True, False, 0
        parts = line.parts
        requested = [call for part in parts if (call := as_object(part.get("functionCall")))]
        is_last = not requested and not self.agent_id
        if thought := "".join(as_text(part.get("text")) for part in parts if part.get("thought")).strip():
            yield {"id": f"{line.id}-thinking", "kind": "thinking", "detail": thought}
        if (text := plain_text(parts)).strip():
            reply: RawEvent = {"id": line.id, "kind": "message", "detail": text}
            yield self.with_id(prompts.ANSWER_STEM, line.ts + _AFTER_WORDS, reply) if is_last else reply
        for call in requested:
            yield from self._open_call(line, call)
        if is_last:
            yield from self.stop("unfinished")
            finished = with_facts(conversation.turn_finished(), {"background": len(self.awaited) or None})
            yield self.with_id("idle", line.ts + JUST_AFTER / 2, finished)

    def _open_call(self, line: Line, request: JSONObject) -> Iterator[RawEvent]:
        name, arguments = as_text(request.get("name")) or "Tool", as_object(request.get("args"))
        call_id = event_id = as_text(request.get("id")) or name
        if call_id in self.short_call_ids:
            event_id = f"{call_id}{REPEAT_MARK}{line.id}-{len(self.open_calls)}"
        elif not looks_unique(call_id):
            self.short_call_ids.add(call_id)
        if call_id in self.open_calls:
            yield from calls.closed_without_result([self.open_calls[call_id].id], "unfinished")
        is_needed = name in (*tools.SUBAGENT_TOOLS, "todo_write", "task_stop")
        self.open_calls[call_id] = OpenCall(event_id, name, line.ts, arguments if is_needed else {})
        call = tools.describe_call(name, arguments, self.cwd) | {"id": event_id}
        yield with_facts(call, {"pending": True}) | {"ts": line.ts + _AFTER_WORDS}
        if name == tools.QUESTION:
            wait = with_facts(tools.describe_wait(call, arguments), {"call": event_id})
            yield (wait := self.with_id("question", line.ts + JUST_AFTER, wait))
            self.open_calls[call_id].wait_id = wait["id"]

    def take_results(self, line: Line) -> Iterator[Result]:
        """Closes the calls that the line answers."""
        summary = as_object(line.record.get("toolCallResult"))
        for part in line.parts:
            response = as_object(part.get("functionResponse"))
            call_id = as_text(response.get("id") or summary.get("callId"))
            call_id = call_id if call_id in self.open_calls else as_text(response.get("name"))
            if not response or (call := self.open_calls.pop(call_id, None)) is None:
                continue
            own = summary if summary.get("callId") in (None, response.get("id")) else {}
            text, display, status = text_of(part), own.get("resultDisplay"), own.get("status")
            is_error = status == "error" or "error" in as_object(response.get("response"))
            event = tools.describe_result(
                call.name, text, display, is_error=is_error, is_cancelled=status == "cancelled"
            )
            if event["facts"]["outcome"] != "denied":
                event["duration"] = round(max(0, line.ts - call.ts), 3)
            if call.name == "todo_write" and event.get("ok"):
                event = with_facts(event, {"plan": tools.plan_of(call.arguments)})
            if call.name == "task_stop" and event.get("ok"):
                self.awaited.discard(as_text(call.arguments.get("task_id")))
            self.has_usable_result |= status != "cancelled"
            yield Result(call_id, call, text, display, merge(event, ranked(Rank.TRANSCRIPT_RESULT)) | {"id": call.id})

    def interrupt(self, ts: float) -> Iterator[RawEvent]:
        yield from self.stop("interrupted")
        yield self.with_id("interrupt", ts, conversation.interrupted())

    def on_failed_request(self, line: Line, report: JSONObject) -> Iterator[RawEvent]:
        """The line does not say whether the CLI will try again, so this follows the CLI's own rule."""
        status, message = as_count(report.get("status_code")), as_text(report.get("error_message")) or "Error"
        self.failed_attempts += 1
        is_retried = status in (0, 408, _RATE_LIMITED) or status >= 500
        if "Abort" in as_text(report.get("error_type")):
            yield from self.interrupt(line.ts)
        elif is_retried and self.failed_attempts < _MOST_ATTEMPTS:
            held: RawEvent = {"id": line.id, "kind": "other", "summary": "A model request failed", "detail": message}
            yield with_facts(held, {"heldUp": True})
        else:
            yield from self.stop("unfinished")
            yield self.with_id("error", line.ts, {"kind": "error", "detail": message})


def tokens_of(report: JSONObject) -> RawUsage:
    """The tokens of an `api_response`, whose input includes the cached tokens."""
    sent, cached, output, thoughts, total = (
        as_tokens(report.get(f"{name}_token_count"))
        for name in ("input", "cached_content", "output", "thoughts", "total")
    )
    # Thoughts are part of the output with most providers, and apart from it with Google's.
    output += thoughts if total == sent + output + thoughts else 0
    model = as_text(report.get("model")) or None
    return {"input": max(0, sent - cached), "output": output, "cacheRead": cached, "model": model}


def usage_event(line: Line, report: JSONObject) -> RawEvent:
    """A fork's copy has the same id and time, and so counts once. A gateway that caches replies repeats only the id."""
    response_id, usage = as_text(report.get("response_id")), tokens_of(report)
    answered_at = as_text(report.get("event.timestamp")) or f"{line.ts:.3f}"
    usage["request"] = f"{response_id if looks_unique(response_id) else line.id}-{answered_at}"
    event = conversation.model_request() | {"id": line.id, "usage": usage}
    return with_facts(event, {"copied": True}) if "forkedFrom" in line.record else event
