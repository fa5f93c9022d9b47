"""A merged conversation as events, with ids that outlast a rewrite and times that sort in the merge's order."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from board.agents.hermes import tools
from board.agents.hermes.messages import ROW_ID, Call, Message, body_of, calls_of, moment, time_of
from board.agents.hermes.spending import Share, usage_event
from board.agents.shared import conversation
from board.agents.shared.conversation import text_key
from board.agents.shared.json_values import as_number, as_text
from board.model.event import Event, JSONObject
from board.model.revision import merge

ID_PREFIX = "hermes-"

_TICK = 1e-5
_LONGEST_SECONDS = 1e9
_FURTHEST_AHEAD = 23 * 60 * 60  # a later time is a mistake, which the board would replace by the time of arrival
_COMPACTION_MARKS = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]")
# Hermes also speaks in the user's role.
_INJECTED = (
    "[System: ",
    "[IMPORTANT: Background process ",
    "[IMPORTANT: MCP ",
    "[ASYNC DELEGATION ",
    "[Your active task ",
    "[Continuing toward ",
    "You've reached the maximum number of tool-calling iterations allowed. ",
)
_TURN_ENDS = ("stop", "end_turn")


class Shown(NamedTuple):
    """An event that is on the board now."""

    ts: float
    duration: float | None
    digest: int | None = None
    """Of the event as it was last stated, where that is known."""


@dataclass
class _Step:
    event: Event
    time: float | None
    may_be_restamped: bool


class Conversation:
    def __init__(self, context: Event, errands: Sequence[tuple[str, str]]) -> None:
        self._context = context
        self._errands = list(errands)
        self._steps: list[_Step] = []
        self._occurrences: Counter[str] = Counter()
        self._unanswered: list[tuple[Call, list[_Step]]] = []
        self._is_cut_short = False
        self._has_finish_reasons = False

    def begin(self, note: str) -> None:
        self._add("origin", {"kind": "session", "summary": note}, {})

    def add(self, message: Message) -> None:
        """Any other role, such as `system`, is left out."""
        role, text = message.get("role"), body_of(message)
        if role == "tool":
            self._result(message, text)
        elif role in ("user", "assistant") and text.lstrip().startswith(_COMPACTION_MARKS):
            self._add("compact", conversation.compacted("auto") | {"detail": text}, message)
            self._calls(message)
        elif role == "user" and text.lstrip().startswith(_INJECTED):
            self._add(f"notice-{text_key(text)}", {"kind": "other", "detail": text}, message)
        elif role == "user":
            self._give_up_on_calls()
            self._is_cut_short = False
            self._add(conversation.prompt_stem(text), {"kind": "prompt", "detail": text or None}, message)
        elif role == "assistant":
            self._reply(message, text)

    def end(self, session: JSONObject) -> None:
        """Hermes leaves the end of a session in place when some clients resume it."""
        ended = moment(session.get("ended_at"))
        if ended is not None and self._steps and all((step.time or 0) <= ended + 1 for step in self._steps):
            self._give_up_on_calls()
            reason = as_text(session.get("end_reason")).replace("_", " ")
            summary = f"Ended ({reason})" if reason else "Ended"
            self._add("end", {"kind": "end", "summary": summary}, {"timestamp": ended})

    def events(self, spending: list[Share], shown: Mapping[str, Shown], started: float, now: float) -> list[Event]:
        """Oldest first, but for the usage. `started` serves for what has no time and follows nothing."""
        if not self._steps:
            return []
        events = self._timed(shown, started, now)
        times = [event["ts"] for event in events]
        # Each prompt says it all again, so that the later part of a session stands alone.
        events = [
            merge(self._context, event) if index == 0 or event["kind"] == "prompt" else event
            for index, event in enumerate(events)
        ]
        for index, share in enumerate(spending):
            # Just before an event of the conversation, so that it never decides the session's `last`.
            following = bisect_left(times, times[-1] if share.last_used is None else share.last_used)
            ts = max(0, round(times[min(following, len(times) - 1)] - (index % 9 + 1) * _TICK / 10, 6))
            events.append(usage_event(share) | {"id": f"{ID_PREFIX}usage-{text_key(share.model)}", "ts": ts})
        return events

    def _add(self, stem: str, event: Event, message: Message) -> _Step:
        self._occurrences[stem] += 1
        event["id"] = f"{ID_PREFIX}{stem}-{self._occurrences[stem]}"
        self._steps.append(_Step(event, time_of(message), ROW_ID in message))
        return self._steps[-1]

    def _reply(self, message: Message, text: str) -> None:
        if thought := as_text(message.get("reasoning") or message.get("reasoning_content")).strip():
            self._add(f"thinking-{text_key(thought)}", {"kind": "thinking", "detail": thought}, message)
        key = text_key(text)
        if text.strip():
            self._add(f"reply-{key}", {"kind": "message", "detail": text}, message)
        has_calls = self._calls(message)
        self._is_cut_short |= bool(message.get("_partial"))
        self._has_finish_reasons |= bool(message.get("finish_reason"))
        if message.get("_error"):
            failed = {"kind": "error", "summary": text.strip() or "The turn failed"}
            self._give_up_on_calls()
            self._add(f"halt-{key}", conversation.interrupted() if self._is_cut_short else failed, message)
        elif not has_calls and self._ends_turn(message):
            took = min(as_number(message.get("_turnDuration")) or 0, _LONGEST_SECONDS) or None
            self._give_up_on_calls()
            self._add(f"idle-{key}", conversation.turn_finished(key) | {"duration": took}, message)

    def _ends_turn(self, reply: Message) -> bool:
        """Hermes closes an interrupted or exhausted turn with a reply of its own, which has no finish reason."""
        reason = reply.get("finish_reason")
        is_closing = self._has_finish_reasons and not reason and not reply.get("_partial")
        return is_closing or reason in _TURN_ENDS or "_turnDuration" in reply

    def _calls(self, message: Message) -> bool:
        calls = calls_of(message)
        for call in calls:
            key = text_key(f"{call.name} {call.id or call.arguments}")
            event = tools.describe_call(call, self._context.get("cwd", ""))
            event["facts"] |= {"pending": True, "child": self._child_for(call)}
            steps = [self._add(f"call-{key}", event, message)]
            if wait := tools.describe_wait(call, event):
                steps.append(self._add(f"wait-{key}", wait | {"facts": {"call": event["id"]}}, message))
            self._unanswered.append((call, steps))
        return bool(calls)

    def _child_for(self, call: Call) -> str | None:
        goals = tools.goals_of(call)
        errand = next((errand for errand in self._errands if errand[1].strip() in goals), None) if goals else None
        if errand:
            self._errands.remove(errand)
        return errand and errand[0]

    def _result(self, message: Message, text: str) -> None:
        call_id = as_text(message.get("tool_call_id"))
        name = as_text(message.get("tool_name") or message.get("name"))
        fitting = [pair for pair in self._unanswered if pair[0].id == call_id] or [
            pair for pair in self._unanswered if not (pair[0].id and call_id) and name in ("", pair[0].name)
        ]
        if not fitting:
            event = {"kind": "tool", "tool": name or None, "summary": name or None}
            self._add(f"result-{text_key(call_id or text)}", event | tools.describe_result(name, text), message)
            return
        # Some models give the same id to a call in every turn.
        call, steps = next((pair for pair in fitting if "outcome" not in pair[1][0].event["facts"]), fitting[-1])
        self._unanswered = [pair for pair in self._unanswered if pair[1] is not steps]
        steps[0].event = merge(steps[0].event, tools.describe_result(call.name, text))
        if (answered := time_of(message)) is not None and (asked := steps[0].time) is not None:
            for step in steps:
                step.event["duration"] = round(min(max(0, answered - asked), _LONGEST_SECONDS), 3)

    def _give_up_on_calls(self) -> None:
        for _, steps in self._unanswered:
            steps[0].event["facts"]["outcome"] = "unfinished"

    def _timed(self, shown: Mapping[str, Shown], started: float, now: float) -> list[Event]:
        times = [
            step.time if step.time is not None and step.time < now + _FURTHEST_AHEAD else None for step in self._steps
        ]
        start = min(started, next((time for time in times if time is not None), started))
        taken = {(_stem(event_id), old.ts) for event_id, old in shown.items()}
        events: list[Event] = []
        for step, time in zip(self._steps, times, strict=True):
            event, old = step.event, shown.get(step.event["id"])
            if time is None:
                time = 0 if events else min(start, old.ts) if old else start
            elif old and step.may_be_restamped and time > old.ts and (_stem(event["id"]), time) not in taken:
                # Hermes wrote the row again with the time of writing. The first time is the true one.
                time = old.ts
                if "duration" in event and old.duration is not None:
                    event = event | {"duration": old.duration}
            events.append(event | {"ts": max(time, round(events[-1]["ts"] + _TICK, 6)) if events else time})
        return events


def _stem(event_id: str) -> str:
    return event_id.rpartition("-")[0]
