"""Turns the payloads of Cline's hooks into events.

The hooks add the process, the terminal and the labels, and give each result before the messages file has it. They name
no message and carry no prompt. So a reply and a turn's end are taken from them only where the files are not followed.
"""

from collections.abc import Iterable, Iterator

from board.agents.cline import installation, tools
from board.agents.cline.events import EARLY, SOURCE_NAME, TICK, TURN_STARTED
from board.agents.shared import conversation
from board.agents.shared.hook_payloads import Delivery, HookHandler, SessionLookup
from board.agents.shared.json_values import as_number, as_object, as_text
from board.agents.shared.session_hooks import SessionHooks, make_hook_handler
from board.model.cleaning import BadEvent
from board.model.event import Outcome, RawEvent, RawFacts, only
from board.model.revision import Rank, merge, rank_of
from board.model.status import AT_REST

_START_LEAD_SECONDS = 0.5  # the hook comes after the prompt, and a session's start belongs before that
_LONGEST_START_SECONDS = 30


class ClinePayload(SessionHooks):
    source = SOURCE_NAME

    def __init__(self, lookup: SessionLookup, delivery: Delivery) -> None:
        super().__init__(lookup, delivery)
        self.use_payloads_time()
        self._state = self.session.state if self.session else None
        root = lookup.session(self.root_id)
        is_on_disk = not delivery.is_remote and (installation.sessions_folder() / self.root_id).is_dir()
        self._has_files = is_on_disk or bool(root and root.state.title)  # only the files give a title
        self._is_turn_start = self.text("hook_event_name") in ("agent_start", "agent_resume")
        context = self.delivery.context
        if "hub" in context and "pid" not in context and self._state and self._state.process:
            # The hub replaces the process that had the session before, whose end would now look like a crash.
            self.delivery = self.delivery._replace(context={**context, "pid": context["hub"]})
        self._start_id = f"session-{self.delivery.context.get('pid', '')}"
        self._start = lookup.event(self.root_id, self._start_id)

    def subagent_session(self) -> str:
        return installation.subagent_id(self.root_id, self.agent_id)

    def complete(self, events: Iterable[RawEvent]) -> list[RawEvent]:
        """Only the start carries the process and labels. The files restate their own events, and would drop them."""
        whole: list[RawEvent] = [{"session": self.session_id, "ts": self.at} | event for event in events]
        if self.agent_id:
            if whole and self.session is None:
                whole[0] |= {"source": SOURCE_NAME, "agent": self.agent_id, "parent": self.root_id}
            return whole
        own_agent: RawFacts = {"hook": self.text("own_agent_id")}
        if self._start is None:
            is_first = self._is_turn_start or self.session is None
            return [*super().complete([self._start_event() | {"facts": own_agent}]), *whole] if is_first else whole
        if self._start.get("facts", {}).get("hook") == own_agent["hook"]:
            return whole
        # A teammate's payloads name no parent, and differ only in their agent. The lead's agent also changes, when
        # the model or the mode does, but only between turns.
        if self._is_turn_start and self._is_between_turns():
            return [{"session": self.session_id, "id": self._start_id, "facts": own_agent}, *whole]
        return []

    def _is_between_turns(self) -> bool:
        last = self._state.last if self._state else None
        if self._state and last and last.value["kind"] == "keys":
            return self._state.activity_kind in (*AT_REST, "end")
        return last is None or last.value["kind"] in (*AT_REST, "end") or last.value["summary"] == TURN_STARTED

    def _start_event(self) -> RawEvent:
        end = self._state.end if self._state else None
        ended = end.ts if end and end.ts < self.at else 0
        start: RawEvent = {"kind": "session", "summary": "Session resumed" if ended else "Session started"}
        return start | {"id": self._start_id, "ts": max(self.at - _START_LEAD_SECONDS, ended + TICK)}

    def _early(self, name: str, event: RawEvent, ticks: int = 0) -> RawEvent:
        return event | {"id": f"{EARLY}{name}-{self.delivery.key}", "ts": self.at + ticks * TICK}

    def on_turn_start(self) -> Iterator[RawEvent]:
        """The files show a turn's start too, but the event for the session's start would then make it look idle."""
        is_needed = not self._has_files or (self._start is None and not self.agent_id)
        if is_needed and not (self._state and (self._state.active_at or 0) >= self.at):
            yield self._early("turn", {"kind": "other", "summary": TURN_STARTED})

    def _call_events(self, name: str) -> list[RawEvent]:
        call = as_object(self.payload.get(name))
        if call.get("name") == tools.FINAL_ANSWER:
            return []
        events = tools.describe_call(as_text(call.get("id")), as_text(call.get("name")), call.get("input"), self.cwd)
        return [event | {"ts": self.at + index * TICK} for index, event in enumerate(events)]

    def on_call(self) -> Iterator[RawEvent]:
        """A subagent's file is written only when it has finished."""
        for event in self._call_events("tool_call"):
            if self.lookup.event(self.session_id, event["id"]) is None:
                yield merge(event, conversation.ranked(Rank.HOOK))

    def on_result(self) -> Iterator[RawEvent]:
        given, events = as_object(self.payload.get("tool_result")), self._call_events("tool_result")
        results = events and tools.describe_results(events, given.get("output"), is_error=bool(given.get("error")))
        duration = min((as_number(given.get("durationMs")) or 0) / 1000, 1e9)
        for event, result in zip(events, results, strict=True):
            stored = self.lookup.event(self.session_id, event["id"])
            if stored is None or rank_of(stored) < Rank.HOOK_RESULT:
                ts = stored["ts"] if stored else (event["ts"] or 0) - duration
                yield merge(merge(event, result), conversation.ranked(Rank.HOOK_RESULT)) | {
                    "ts": ts,
                    "duration": duration,
                }

    def on_complete(self) -> Iterator[RawEvent]:
        text = as_text(as_object(self.payload.get("turn")).get("outputText"))
        text = text.partition(": ")[2] if text.startswith("Submission recorded") else text
        if text.strip() and not self._has_files:
            yield self._early("reply", {"kind": "message", "detail": text})
        yield from self._end_turn(conversation.turn_finished(), "done")

    def on_error(self) -> Iterator[RawEvent]:
        reason = as_text(as_object(self.payload.get("error")).get("message"))
        yield from self._end_turn({"kind": "error", "detail": reason or "The turn failed"}, "failed")

    def on_abort(self) -> Iterator[RawEvent]:
        """The terminal UI reports an interrupted turn as a shutdown, although the session goes on."""
        if self.session and self.session.state.activity_kind not in (*AT_REST, "end"):
            yield from self._end_turn(conversation.interrupted(), "interrupted")

    def _end_turn(self, event: RawEvent, outcome: Outcome) -> Iterator[RawEvent]:
        if not self._has_files:
            yield self._early(
                "stop", conversation.with_outcome({"kind": "end"}, outcome) if self.agent_id else event, 1
            )


_handler = make_hook_handler(
    ClinePayload,
    {
        "agent_start": ClinePayload.on_turn_start,
        "agent_resume": ClinePayload.on_turn_start,
        "tool_call": ClinePayload.on_call,
        "tool_result": ClinePayload.on_result,
        "agent_end": ClinePayload.on_complete,
        "agent_error": ClinePayload.on_error,
        "agent_abort": ClinePayload.on_abort,
        "session_shutdown": ClinePayload.on_abort,
    },
    ignored=("prompt_submit", "pre_compact"),
)


def hook_handler(lookup: SessionLookup) -> HookHandler:
    handle = _handler(lookup)
    return lambda delivery: handle(_in_usual_names(delivery))


def _in_usual_names(delivery: Delivery) -> Delivery:
    payload = delivery.payload
    session_id, roots = as_object(payload.get("sessionContext")).get("rootSessionId"), payload.get("workspaceRoots")
    if not (payload.get("hookName") and as_text(session_id)):
        raise BadEvent("'hookName' or 'sessionContext.rootSessionId' is missing: send Cline's hook payload as it is")
    names = {
        "hook_event_name": payload["hookName"],
        "session_id": session_id,
        "agent_id": payload.get("agent_id") if payload.get("parent_agent_id") else None,
        "own_agent_id": payload.get("agent_id"),
        "cwd": roots[0] if isinstance(roots, list) and roots else None,
    }
    delivery = delivery._replace(payload=payload | names)
    if "clientStarted" in delivery.context and not _is_clients_own(as_text(session_id), delivery):
        return delivery._replace(context=only(delivery.context, ("host", "pidns", "hub")))
    return delivery


def _is_clients_own(session_id: str, delivery: Delivery) -> bool:
    """Whether the hub's only client in the folder made or resumed this session. An id starts with its time."""
    if resumed := delivery.context.get("clientResumed"):
        return resumed == session_id
    try:
        delay = int(session_id.partition("_")[0]) / 1000 - float(delivery.context["clientStarted"])
    except ValueError:
        return False
    return 0 <= delay <= _LONGEST_START_SECONDS
