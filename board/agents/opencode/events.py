"""Turns OpenCode's messages and parts into events. The stores and the plugin both use this, so their copies match."""

import contextlib
import re
from collections.abc import Callable, Iterator

from board.agents.opencode import prompts, tools
from board.agents.opencode.records import SOURCE_NAME, Message, event_id, time_of
from board.agents.opencode.usage import usage_of
from board.agents.shared import conversation
from board.agents.shared.json_values import as_object, as_text
from board.model import fields
from board.model.event import JSONObject, RawEvent
from board.model.revision import merge

_TICK = 1e-5  # keeps the events of one millisecond in their order
_HALF_MILLISECOND = 0.0005
_PLACEHOLDER_TITLE = re.compile(r"(New|Child) session - \d{4}-")
_SUBAGENT_TITLE = re.compile(r" \(@([^()]{1,100}) subagent\)\Z")


class Conversation:
    """Builds the events of one session, which `info` describes."""

    def __init__(self, info: JSONObject, has_added_quotes: Callable[[str], bool]) -> None:
        """`has_added_quotes` says whether a prompt came from `opencode run`."""
        self.info = info
        self.cwd = as_text(info.get("directory"))
        self.is_subagent = bool(info.get("parentID"))
        self._has_added_quotes = has_added_quotes

    @property
    def title(self) -> str | None:
        title = _SUBAGENT_TITLE.sub("", as_text(self.info.get("title")))
        return title if title and not _PLACEHOLDER_TITLE.match(title) else None

    def session_fields(self) -> RawEvent:
        values: RawEvent = {"source": SOURCE_NAME, "cwd": self.cwd or None}
        if self.is_subagent:
            kind = _SUBAGENT_TITLE.search(as_text(self.info.get("title")))
            values |= {"agent": as_text(self.info.get("id")), "name": kind[1] if kind else None}
            with contextlib.suppress(ValueError):
                values["parent"] = fields.session_id(self.info["parentID"])
        return values

    def is_copy(self, message: Message) -> bool:
        """A fork starts with copies of its original's messages, which keep their times."""
        return message.created < (time_of(self.info, "created") or 0)

    def prompt(self, message: Message) -> RawEvent | None:
        if not (text := prompts.asked_text(message)):
            return None
        if not self.is_subagent and self._has_added_quotes(text):
            text = prompts.without_added_quotes(text)
        event: RawEvent = {"id": event_id("prompt", message.id), "ts": message.created, "kind": "prompt"}
        return event | {"detail": text, "model": message.model or None}

    def step(self, message: Message, *, is_over: bool) -> Iterator[RawEvent]:
        """The events of an assistant message, apart from a turn's end. `is_over` says that it will never go on."""
        if usage := usage_of(message, as_text(self.info.get("version"))):
            usage["facts"]["copied"] = self.is_copy(message) or None
            usage["facts"]["usageOf"] = "side" if message.is_summary else None
            model = None if message.is_summary else message.model or None
            place: RawEvent = {"id": event_id("usage", message.id), "ts": message.created, "model": model}
            yield conversation.model_request() | usage | place
        for part, ts in () if message.is_summary else _timed_parts(message):
            if part.get("type") == "tool":
                events = self._call(part, ts, is_over)
                yield from map(conversation.as_copy, events) if self.is_copy(message) else events
            elif part.get("type") in ("text", "reasoning") and (event := _words(part, is_over)):
                yield event | {"ts": ts}

    def _call(self, part: JSONObject, ts: float, is_over: bool) -> Iterator[RawEvent]:
        name, state = as_text(part.get("tool")) or "tool", as_object(part.get("state"))
        if state.get("status") == "pending":
            return  # the model is still writing its arguments
        arguments, part_id = as_object(state.get("input")), as_text(part.get("id"))
        call = tools.describe_call(name, arguments, self.cwd) | {"id": event_id("call", part_id), "ts": ts}
        call["facts"]["pending"] = True
        if name == "task":
            call["facts"]["child"] = as_text(as_object(state.get("metadata")).get("sessionId")) or None
        wait = tools.describe_question(call, arguments)
        if state.get("status") in ("completed", "error"):
            call = merge(call, tools.describe_result(name, state))
            if ended := time_of(state, "end"):
                call["duration"] = round(min(max(0, ended - ts), 1e9), 3)
        elif is_over:
            call["facts"]["outcome"] = "unfinished"
        yield call
        if wait:
            wait |= {"id": event_id("wait", part_id), "ts": round(ts + _TICK / 2, 6), "duration": call.get("duration")}
            yield conversation.with_facts(wait, {"call": call["id"]})

    def ending(self, message: Message, following: Message | None) -> RawEvent | None:
        """The event that ends the turn, if the turn ends with this assistant message."""
        if message.completed is None or (event := _how_it_ends(message, following)) is None:
            return None
        if self.is_subagent and event["kind"] != "session":
            outcome = "failed" if event["kind"] == "error" else event.get("facts", {}).get("outcome") or "done"
            event = conversation.with_outcome({"kind": "end", "detail": event.get("detail")}, outcome)
        return event | end_of(message)


def end_of(message: Message) -> RawEvent:
    """The id and time of the event that follows the last part of an assistant message."""
    return {
        "id": event_id("end", message.id),
        "ts": round((message.completed or message.created) + _HALF_MILLISECOND, 6),
    }


def failure(error: JSONObject) -> RawEvent:
    if error.get("name") == "MessageAbortedError":
        return conversation.interrupted()
    reason = as_text(as_object(error.get("data")).get("message")) or as_text(error.get("name"))
    return {"kind": "error", "detail": reason or "The turn failed"}


def _timed_parts(message: Message) -> Iterator[tuple[JSONObject, float]]:
    """A part whose time is missing or too close goes just after the part before it."""
    starts = [time_of(part, "start") or time_of(as_object(part.get("state")), "start") for part in message.parts]
    ts = message.created
    for part, start, following in zip(message.parts, starts, [*starts[1:], None], strict=False):
        # Older releases set a text's start again at its end, which can be after the calls that it announced.
        is_late = part.get("type") != "tool" and start and following and following < start
        ts = start if start and not is_late and abs(start - ts) > _HALF_MILLISECOND else round(ts + _TICK, 6)
        yield part, ts


def _words(part: JSONObject, is_over: bool) -> RawEvent | None:
    text = as_text(part.get("text"))
    is_streaming = time_of(part, "start") and not time_of(part, "end") and not is_over
    if not text.strip() or is_streaming or part.get("synthetic") or part.get("ignored"):
        return None
    kind = "message" if part["type"] == "text" else "thinking"
    return {"id": event_id(kind, as_text(part.get("id"))), "kind": kind, "detail": text}


def _how_it_ends(message: Message, following: Message | None) -> RawEvent | None:
    if following and not following.is_user and following.info.get("parentID") == message.info.get("parentID"):
        return None
    if error := as_object(message.info.get("error")):
        return failure(error)
    called = message.parts_of("tool")
    if any(map(tools.stops_the_turn, called)):
        return conversation.interrupted()
    finish = message.info.get("finish")
    if called and not finish and not message.parts_of("step-start"):
        return {"kind": "session", "summary": "Ran a command in shell mode"}
    # Some providers say `stop` after a tool call, and OpenCode goes on. Early releases store no `finish`.
    is_answer = finish or message.parts_of("step-finish")
    if message.is_summary or not is_answer or finish in ("tool-calls", "unknown") or _has_own_calls(called):
        return None
    if following and _continues(following, message):
        return None
    if finish in ("length", "error", "content-filter"):
        return {"kind": "error", "detail": f"The model stopped before the end of its reply ({finish})"}
    return conversation.turn_finished()


def _has_own_calls(parts: list[JSONObject]) -> bool:
    return any(not as_object(part.get("metadata")).get("providerExecuted") for part in parts)


def _continues(following: Message, reply: Message) -> bool:
    """A prompt that was sent during the reply, or an automatic compaction, is taken up with no pause."""
    is_queued = following.is_user and following.created < (reply.completed or 0)
    return is_queued or any(part.get("auto") for part in following.parts_of("compaction"))
