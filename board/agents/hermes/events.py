"""Turns a merged Hermes conversation into events.

Hermes gives a row a new id and a new time when it rewrites a session. An event's id is therefore made from its content,
and from the number of earlier events with the same content.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from board.agents.hermes import prompts, tools
from board.agents.hermes.database import ChildSession
from board.agents.hermes.installation import SOURCE_NAME
from board.agents.hermes.messages import ROW_ID, Call, Message, as_time, body_of, calls_of, time_of
from board.agents.hermes.usage import ModelUsage, usage_event
from board.agents.shared import conversation
from board.agents.shared.conversation import text_key
from board.agents.shared.json_values import as_number, as_text
from board.agents.shared.snapshots import StoredEvent
from board.model.event import JSONObject, RawEvent
from board.model.revision import Rank, merge

_TICK = 1e-5  # the gap given to events that share a time, or are out of order
_LONGEST_SECONDS = 1e9
_FURTHEST_AHEAD_SECONDS = 23 * 60 * 60  # the board would replace a later time with the time of arrival
_COMPACTION_PREFIXES = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]")
# Hermes closes a turn that it gave up with a reply of its own, which starts like this.
_INTERRUPTIONS = ("Operation interrupted", "**Task cancelled", "*Task cancelled")
_FAILURES = (
    "I apologize, but I encountered ",
    "I reached the iteration limit and couldn't ",
    "I reached the maximum iterations (",
    "API call failed after ",
    "Invalid API response after ",
    "Billing or credits exhausted: ",
    "Context length exceeded",
    "Request payload too large",
)
_FILLERS = ("Operation interrupted", *_FAILURES)
_SETTING_CHANGES = ("model_switch", "personality_switch")
_TURN_ENDS = ("stop", "end_turn")


@dataclass
class _Draft:
    """An event whose final time is not yet decided."""

    event: RawEvent
    time: float | None
    is_from_database: bool


class Conversation:
    """Builds the events of one session from its messages, in order."""

    def __init__(self, session_fields: RawEvent, children: Sequence[ChildSession]) -> None:
        self._session_fields = session_fields
        self._unclaimed_children = list(children)
        self._drafts: list[_Draft] = []
        self._occurrences: Counter[str] = Counter()
        self._unanswered: list[tuple[Call, list[_Draft]]] = []
        self._detached: dict[str, _Draft] = {}
        """The commands that were left running in the background, by Hermes's id for their process."""
        self._has_partial_reply = False
        self._has_finish_reasons = False

    def add_origin(self, note: str) -> None:
        self._add("origin", {"kind": "session", "summary": note}, {})

    def add_message(self, message: Message) -> None:
        """Only user, assistant and tool messages give events."""
        role, text = message.get("role"), body_of(message)
        if role == "tool":
            result, steering = prompts.split_steering(text)
            self._add_result(message, result)
            if steering:
                self._add_prompt(message, steering)
        elif role in ("user", "assistant") and text.lstrip().startswith(_COMPACTION_PREFIXES):
            self._add("compact", conversation.compacted("auto") | {"detail": text}, message)
            self._add_calls(message)
        elif role in ("user", "assistant") and message.get("display_kind") == "hidden":
            self._add_calls(message)
        elif role == "user" and prompts.is_notice(message, text):
            is_at_rest = message.get("display_kind") in _SETTING_CHANGES
            self._add(
                f"notice-{text_key(text)}", {"kind": "session" if is_at_rest else "other", "detail": text}, message
            )
            self._revise_command(*tools.process_end_in(text.strip()))
        elif role == "user":
            self._mark_calls_unfinished()
            self._has_partial_reply = False
            self._add_prompt(message, text)
        elif role == "assistant":
            self._add_reply(message, text)

    def add_end(self, session: JSONObject) -> None:
        """Ignores an end that has messages after it, because some clients resume a session without clearing its end."""
        ended = as_time(session.get("ended_at"))
        if ended is not None and self._drafts and all((draft.time or 0) <= ended + 1 for draft in self._drafts):
            self._mark_calls_unfinished()
            reason = as_text(session.get("end_reason")).replace("_", " ")
            summary = f"Ended ({reason})" if reason else "Ended"
            self._add("end", {"kind": "end", "summary": summary}, {"timestamp": ended})

    def events(
        self, usage: list[ModelUsage], stored: Mapping[str, StoredEvent], started: float, now: float
    ) -> list[RawEvent]:
        """The conversation oldest first, and then the usage events. An undated first event gets the time `started`."""
        if not self._drafts:
            return []
        events = self._with_times(stored, started, now)
        times = [event["ts"] or 0 for event in events]
        # Every prompt repeats the session's fields, so that they survive when earlier events are removed or forgotten.
        events = [
            merge(self._session_fields, event) if index == 0 or event["kind"] == "prompt" else event
            for index, event in enumerate(events)
        ]
        # The rank marks a call as the agent's own, so that a script's copy of it is hidden.
        events = [merge(conversation.ranked(Rank.TRANSCRIPT), event) if "tool" in event else event for event in events]
        for index, part in enumerate(usage):
            # A usage event goes just before another event, so that it never becomes the session's latest activity.
            following = bisect_left(times, times[-1] if part.last_used is None else part.last_used)
            ts = max(0, round(times[min(following, len(times) - 1)] - (index % 9 + 1) * _TICK / 10, 6))
            events.append(usage_event(part) | {"id": f"{SOURCE_NAME}-usage-{text_key(part.model)}", "ts": ts})
        return events

    def _add(self, stem: str, event: RawEvent, message: Message) -> _Draft:
        self._occurrences[stem] += 1
        event["id"] = f"{SOURCE_NAME}-{stem}-{self._occurrences[stem]}"
        self._drafts.append(_Draft(event, time_of(message), ROW_ID in message))
        return self._drafts[-1]

    def _add_prompt(self, message: Message, text: str) -> None:
        self._add(
            conversation.prompt_stem(text), {"kind": "prompt", "detail": prompts.typed_text(text) or None}, message
        )

    def _add_reply(self, message: Message, text: str) -> None:
        if thought := as_text(message.get("reasoning") or message.get("reasoning_content")).strip():
            self._add(f"thinking-{text_key(thought)}", {"kind": "thinking", "detail": thought}, message)
        key = text_key(text)
        is_filler = not message.get("finish_reason") and not message.get("_error") and text.startswith(_FILLERS)
        if text.strip() and not is_filler:
            self._add(f"reply-{key}", {"kind": "message", "detail": text}, message)
        has_calls = self._add_calls(message)
        self._has_partial_reply |= bool(message.get("_partial"))
        self._has_finish_reasons |= bool(message.get("finish_reason"))
        if halt := None if has_calls and not message.get("_error") else self._halt(message, text.strip()):
            self._mark_calls_unfinished()
            self._add(f"halt-{key}", halt, message)
        elif not has_calls and self._ends_turn(message):
            took = min(as_number(message.get("_turnDuration")) or 0, _LONGEST_SECONDS) or None
            self._mark_calls_unfinished()
            self._add(f"idle-{key}", conversation.turn_finished(key) | {"duration": took}, message)

    def _halt(self, reply: Message, text: str) -> RawEvent | None:
        """The turn's last event, if the reply shows that the turn was interrupted or has failed."""
        reason = reply.get("finish_reason")
        own_words = "" if reason else text  # the model's replies have a finish reason
        if (
            reason == "interrupted"
            or own_words.startswith(_INTERRUPTIONS)
            or (reply.get("_error") and self._has_partial_reply)
        ):
            return conversation.interrupted()
        is_marked = (
            reply.get("_error") or reply.get("display_kind") == "failed_turn" or reason in ("error", "content_filter")
        )
        if is_marked or own_words.startswith(_FAILURES):
            return {"kind": "error", "summary": text or "The turn failed", "detail": text or None}
        return None

    def _ends_turn(self, reply: Message) -> bool:
        """Hermes closes a turn that ran out of steps with a reply of its own, which has no finish reason."""
        reason = reply.get("finish_reason")
        is_closing = self._has_finish_reasons and not reason and not reply.get("_partial")
        return is_closing or reason in _TURN_ENDS or "_turnDuration" in reply

    def _add_calls(self, message: Message) -> bool:
        calls = calls_of(message)
        for call in calls:
            key = text_key(f"{call.name} {call.id or call.arguments}")
            event = tools.describe_call(call, self._session_fields.get("cwd") or "")
            event["facts"] |= {"pending": True, "child": self._child_for(call)}
            drafts = [self._add(f"call-{key}", event, message)]
            if wait := tools.describe_wait(call, event):
                drafts.append(self._add(f"wait-{key}", wait | {"facts": {"call": event["id"]}}, message))
            self._unanswered.append((call, drafts))
        return bool(calls)

    def _child_for(self, call: Call) -> str | None:
        """The id of the subagent session that the call started, which is known only by its first prompt."""
        if goals := tools.goals_of(call):
            for child in self._unclaimed_children:
                if child.first_prompt.strip() in goals:
                    self._unclaimed_children.remove(child)
                    return child.id
        return None

    def _add_result(self, message: Message, text: str) -> None:
        call_id = as_text(message.get("tool_call_id"))
        name = as_text(message.get("tool_name") or message.get("name"))
        matching = [pair for pair in self._unanswered if pair[0].id == call_id] or [
            pair for pair in self._unanswered if not (pair[0].id and call_id) and name in ("", pair[0].name)
        ]
        if not matching:
            event: RawEvent = {"kind": "tool", "tool": name or None, "summary": name or None}
            self._add(f"result-{text_key(call_id or text)}", event | tools.describe_result(name, text), message)
            return
        # Some models give the same id to a call in every turn.
        call, drafts = next((pair for pair in matching if "outcome" not in pair[1][0].event["facts"]), matching[-1])
        self._unanswered = [pair for pair in self._unanswered if pair[1] is not drafts]
        drafts[0].event = merge(drafts[0].event, tools.describe_result(call.name, text))
        process = tools.process_of(call, text)
        if drafts[0].event["facts"].get("detached"):
            self._detached[process] = drafts[0]
        elif process:
            self._revise_command(process, tools.describe_poll(text))
        if (answered := time_of(message)) is not None and (asked := drafts[0].time) is not None:
            for draft in drafts:
                draft.event["duration"] = round(min(max(0, answered - asked), _LONGEST_SECONDS), 3)

    def _revise_command(self, process: str, news: RawEvent) -> None:
        if command := self._detached.get(process):
            command.event = merge(command.event, news)

    def _mark_calls_unfinished(self) -> None:
        for _, drafts in self._unanswered:
            drafts[0].event["facts"]["outcome"] = "unfinished"

    def _with_times(self, stored: Mapping[str, StoredEvent], started: float, now: float) -> list[RawEvent]:
        """The events with times that strictly increase, so that the timeline keeps the merge's order."""
        times = [
            draft.time if draft.time is not None and draft.time < now + _FURTHEST_AHEAD_SECONDS else None
            for draft in self._drafts
        ]
        start = min(started, next((time for time in times if time is not None), started))
        stored_times = {(_stem(event_id), old.ts) for event_id, old in stored.items()}
        events: list[RawEvent] = []
        for draft, time in zip(self._drafts, times, strict=True):
            event, old = draft.event, stored.get(draft.event["id"])
            if time is None:
                time = 0 if events else min(start, old.ts) if old else start
            elif old and draft.is_from_database and time > old.ts and (_stem(event["id"]), time) not in stored_times:
                # Hermes rewrote the row and gave it the time of rewriting, so the stored time is the true time.
                # (If another stored event with this content has the new time, the row is that event, renumbered.)
                time = old.ts
                if "duration" in event and old.duration is not None:
                    event = event | {"duration": old.duration}
            events.append(event | {"ts": max(time, round((events[-1]["ts"] or 0) + _TICK, 6)) if events else time})
        return events


def _stem(event_id: str) -> str:
    return event_id.rpartition("-")[0]
