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
from board.model.event import Outcome, RawEvent
from board.model.revision import Rank, merge, rank_of
from board.model.status import AT_REST

_START_LEAD_SECONDS = 0.5  # the hook comes after the prompt, and a session's start belongs before that
_LONGEST_START_SECONDS = 30


class ClinePayload(SessionHooks):
    source = SOURCE_NAME

    def __init__(self, lookup: SessionLookup, delivery: Delivery) -> None:
        super().__init__(lookup, delivery)
        self.use_payloads_time()
        root = lookup.session(self.root_id)
        is_on_disk = not delivery.is_remote and (installation.sessions_folder() / self.root_id).is_dir()
        self._has_files = is_on_disk or bool(root and root.state.title)  # only the files give a title

    def subagent_session(self) -> str:
        return installation.subagent_id(self.root_id, self.agent_id)

    def complete(self, events: Iterable[RawEvent]) -> list[RawEvent]:
        """Only the start carries the process and labels. The files restate their own events, and would drop them."""
        if self.agent_id and self.session is None and self._has_files:
            return []  # this may be a teammate, whose row has an id that no hook gives
        whole: list[RawEvent] = [{"session": self.session_id, "ts": self.at} | event for event in events]
        if whole and self.agent_id and self.session is None:
            whole[0] |= {"source": SOURCE_NAME, "agent": self.agent_id, "parent": self.root_id}
        return whole if self.agent_id else [*self._start(), *whole]

    def _start(self) -> list[RawEvent]:
        """An event for the first payload of each process."""
        state = self.session.state if self.session else None
        stem = f"session-{self.delivery.context.get('pid', '')}"
        if self.text("hook_event_name") not in ("agent_start", "agent_resume") and state:
            return []
        if self.lookup.event(self.session_id, stem) or (state and stem == "session-"):
            return []
        ended = state.end.ts if state and state.end and state.end.ts < self.at else 0
        start: RawEvent = {"id": stem, "kind": "session", "summary": "Session resumed" if ended else "Session started"}
        return super().complete([start | {"ts": max(self.at - _START_LEAD_SECONDS, ended + TICK)}])

    def _early(self, name: str, event: RawEvent, ticks: int = 0) -> RawEvent:
        return event | {"id": f"{EARLY}{name}-{self.delivery.key}", "ts": self.at + ticks * TICK}

    def on_turn_start(self) -> Iterator[RawEvent]:
        state = self.session.state if self.session else None
        is_shown = state and state.last and state.last.value["summary"] == TURN_STARTED and not self._start()
        if not (is_shown or (state and (state.active_at or 0) >= self.at)):
            yield self._early("turn", {"kind": "other", "summary": TURN_STARTED})

    def _call_events(self, name: str) -> list[RawEvent]:
        call = as_object(self.payload.get(name))
        if call.get("name") == tools.FINAL_ANSWER:
            return []
        events = tools.describe_call(as_text(call.get("id")), as_text(call.get("name")), call.get("input"), self.cwd)
        return [event | {"ts": self.at + index * TICK} for index, event in enumerate(events)]

    def on_call(self) -> Iterator[RawEvent]:
        for event in () if self._has_files else self._call_events("tool_call"):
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
        "cwd": roots[0] if isinstance(roots, list) and roots else None,
    }
    delivery = delivery._replace(payload=payload | names)
    if "clientStarted" in delivery.context and not _is_clients_own(as_text(session_id), delivery):
        return delivery._replace(context={key: value for key, value in delivery.context.items() if key == "host"})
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
