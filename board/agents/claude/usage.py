"""Reads Claude Code's tokens and cost: from replies, from subagents' `progress` lines and from `cost-state` lines."""

import re

import msgspec

from board.agents.claude import messages
from board.agents.claude.installation import SOURCE_NAME
from board.agents.claude.lines import Line, MessageLine, Tokens
from board.agents.shared import conversation
from board.agents.shared.json_values import as_count, as_number, as_object, as_objects, as_struct, as_text, as_tokens
from board.agents.shared.request_ids import looks_unique
from board.agents.shared.transcripts import EventBuilder
from board.model import fields
from board.model.context import LONG_WINDOW, LONG_WINDOW_MARK
from board.model.event import AgentTotal, RawEvent, RawFacts, RawUsage, WindowFact
from board.model.event_ids import millisecond_of
from board.model.revision import Rank, merge, token_count

LINE_TYPES = ("progress", "cost-state")
"""The lines that `UsageReader.read_line` takes."""

_CLOUD_IDS = ("msg_bdrk_", "msg_vrtx_")
_CONTEXT_SIZE_MARK = re.compile(r"\[\w{1,4}\]$")


class _Request(msgspec.Struct):
    """A model request. Each block of its reply has a line of its own, which repeats the usage so far."""

    ids: tuple[str, str]
    """The message's id and the HTTP request's."""
    ts: float
    previous_input: int | None
    """The input of the request before it, if that had the same id."""
    input: int = 0
    """All that it was sent, cached or not."""
    size: int = 0
    stop_reason: str = ""
    event_id: str = ""
    """The event that carries its usage."""
    is_followed_by_result: bool = False
    is_followed_by_prompt: bool = False

    @property
    def has_provider_id(self) -> bool:
        return looks_unique(self.ids[0]) and bool(self.ids[1] or self.ids[0].startswith(_CLOUD_IDS))

    def is_continued_by(self, ids: tuple[str, str], all_input: int, stop_reason: str) -> bool:
        """Equal ids do not settle this, because a gateway may give every reply the same id.

        Nor does a tool's result in between, because a call may finish while its message still streams.
        """
        if ids != self.ids:
            return False
        is_answered = self.is_followed_by_result or self.is_followed_by_prompt
        has_other_input = bool(all_input and self.input and all_input != self.input)
        if self.has_provider_id:
            return not (has_other_input and is_answered and self.stop_reason)
        if has_other_input:
            return not (is_answered or self.stop_reason)
        if self.is_followed_by_prompt or (self.stop_reason and stop_reason and stop_reason != self.stop_reason):
            return False
        return not (is_answered and self.stop_reason and not self.input)

    def key(self, agent_id: str) -> str:
        """The id by which the request's copies meet, and no other request. A fork's copy keeps its time and input."""
        message_id = self.ids[0]
        if self.previous_input is None and looks_unique(message_id):
            return message_id if self.has_provider_id else f"{message_id}#{self.input}"
        if agent_id and self.input not in (0, self.previous_input):
            # A `progress` line may repeat any of the reply's lines, so it need not have the time of the first.
            return f"{message_id[:64]}@{agent_id}#{self.input}"
        return f"{message_id[:64]}@{millisecond_of(self.ts)}#{self.input}"


class UsageReader(msgspec.Struct):
    """Follows the model requests of one session or subagent."""

    request: _Request | None = None
    last_event_id: str = ""
    """The latest event that carries usage."""
    subagent_requests: dict[str, _Request] = {}
    """The latest request that `progress` lines have told of, for each subagent."""

    has_long_window: bool = False
    unsent_window: WindowFact | None = None

    def note_model(self, model_id: str) -> None:
        """Takes the model's name as the owner chose it. A reply's name for it never has the mark of the long window."""
        is_long = model_id.endswith(LONG_WINDOW_MARK)
        if is_long or self.has_long_window:
            self.unsent_window = {"tokens": LONG_WINDOW} if is_long else {}
        self.has_long_window = is_long

    def note_user_line(self, *, is_prompt: bool) -> None:
        if self.request:
            self.request.is_followed_by_prompt |= is_prompt
            self.request.is_followed_by_result |= not is_prompt

    def with_usage(
        self, builder: EventBuilder, events: list[RawEvent], line: Line, ts: float, is_copied: bool
    ) -> list[RawEvent]:
        """Takes an assistant line's events. The first event of a reply gets the largest usage of any of its lines."""
        request, paid = _read_reply(self.request, line, ts, "" if is_copied else builder.agent_id)
        self.request = request
        if not paid:
            return events
        if is_copied or builder.agent_id:
            marks: RawFacts = {"copied": is_copied or None, "totalledIn": _totalled_in(builder, line)}
            paid = [conversation.with_facts(event, marks) for event in paid]
        own, *advice = paid
        if self.unsent_window is not None:
            window = self.unsent_window | {"model": own["usage"].get("model") or ""}
            own, self.unsent_window = conversation.with_facts(own, {"window": window}), None
        if request.event_id:
            events.append(own | {"id": request.event_id})
        else:
            if not events:
                # A line of hidden reasoning has no text, but its usage still needs an event.
                events.append({"id": f"request-{own['usage']['request']}", "kind": "thinking", "summary": "Thinking"})
            events[0] = merge(events[0], own)
            self.last_event_id = request.event_id = events[0]["id"]
        for number, event in enumerate(advice, 1):
            address: RawEvent = {"id": f"advisor-{number}-{request.event_id}", "ts": request.ts}
            events.append(event | address | {"kind": "usage", "summary": "Advisor request"})
        return events

    def read_line(self, builder: EventBuilder, line: Line, ts: float, is_copied: bool) -> list[RawEvent]:
        """Takes a line of one of `LINE_TYPES`, and gives complete events."""
        if line.type == "progress":
            return self._from_progress(builder, line, ts, is_copied)
        if self.last_event_id and (totals := _agent_totals(line)):
            facts: RawFacts = {"agentTotals": totals, "rank": int(Rank.TRANSCRIPT)}
            return [{"session": builder.session, "id": self.last_event_id, "facts": facts}]
        return []

    def _from_progress(self, builder: EventBuilder, line: Line, ts: float, is_copied: bool) -> list[RawEvent]:
        """Some releases repeat a subagent's lines in its caller's file, which may be the only one that was kept."""
        inner, agent_id = line.data.message, line.data.agent_id
        if inner is None:
            return []
        previous = self.subagent_requests.get(agent_id)
        if previous and inner.type == "user":
            previous.is_followed_by_result = True
        if inner.type != "assistant" or inner.message.model == "<synthetic>":
            return []
        ts = fields.timestamp(inner.timestamp) if inner.timestamp else ts
        request, paid = _read_reply(previous, inner, ts, agent_id)
        self.subagent_requests[agent_id] = request
        if not paid:
            return []
        # These are marked as copies, so that the subagent's own file counts instead wherever it says as much.
        facts: RawFacts = {"copied": True, "rank": int(Rank.TRANSCRIPT)}
        owner: RawEvent = {"session": builder.session, "facts": facts}
        if agent_id and not is_copied:
            owner = {"session": messages.subagent_session(agent_id), "agent": agent_id, "source": SOURCE_NAME}
            owner |= {"parent": builder.session, "facts": facts | {"totalledIn": as_text(line.session_id)}}
        request.event_id = request.event_id or paid[0]["usage"]["request"] or ""
        shared = conversation.model_request()
        return [
            merge(event, owner) | {"id": f"progress-{number}-{request.event_id}", "ts": request.ts} | shared
            for number, event in enumerate(paid)
        ]


def without_size_mark(model: str) -> str:
    return _CONTEXT_SIZE_MARK.sub("", model)


def _totalled_in(builder: EventBuilder, line: Line) -> str | None:
    return (as_text(line.session_id) or builder.parent) if builder.agent_id else None


def _read_reply(
    previous: _Request | None, line: MessageLine, ts: float, agent_id: str
) -> tuple[_Request, list[RawEvent]]:
    """The line's request; and if the line adds to it, its usage followed by that of each advisor that it asked."""
    message, reported = line.message, line.message.usage
    usage, stop_reason = _tokens(reported), message.stop_reason or ""
    all_input = usage["input"] + usage["cacheRead"] + usage["cacheWrite"]
    ids = (message.id or line.request_id or line.key, line.request_id)
    if previous and previous.is_continued_by(ids, all_input, stop_reason):
        request = previous
        request.is_followed_by_result = request.is_followed_by_prompt = False
    else:
        request = _Request(ids, ts, previous.input if previous and previous.ids[0] == ids[0] else None)
    request.stop_reason = stop_reason or request.stop_reason

    searches = (reported.server_tool_use and reported.server_tool_use.web_search_requests) or 0
    iterations = as_objects(reported.iterations)
    # The other iterations are the model's own, which the line's counts already sum up.
    advice = [part for part in iterations if part.get("type") == "advisor_message"]
    size = all_input + usage["output"] + searches
    for part in advice:
        size += token_count(_tokens(as_struct(part, Tokens)))
    if size <= request.size:
        return request, []
    request.size, request.input = size, all_input
    key = request.key(agent_id)
    facts: RawFacts = {}
    for tier in (reported.service_tier, reported.speed):
        if tier and tier != "standard":
            facts["tier"] = tier
    if searches:
        facts["searches"] = searches
    if len(iterations) - len(advice) > 1:
        facts["usageOf"] = "sum"
    usage["model"], usage["request"] = message.model, key
    paid: list[RawEvent] = [{"usage": usage, "facts": facts}]
    for number, part in enumerate(advice, 1):
        names: RawUsage = {"model": as_text(part.get("model")) or "advisor", "request": f"{key}-advisor-{number}"}
        paid.append(conversation.on_the_side({"usage": _tokens(as_struct(part, Tokens)) | names}))
    return request, paid


def _tokens(reported: Tokens) -> RawUsage:
    usage: RawUsage = {
        "input": reported.input_tokens or 0,
        "output": reported.output_tokens or 0,
        "cacheRead": reported.cache_read_input_tokens or 0,
        "cacheWrite": reported.cache_creation_input_tokens or 0,
    }
    if reported.cache_creation and (for_an_hour := reported.cache_creation.ephemeral_1h_input_tokens):
        usage["cacheWrite1h"] = for_an_hour
    return usage


def _agent_totals(line: Line) -> list[AgentTotal]:
    """What Claude Code says that each model has cost so far, in the session and its subagents."""
    by_model = {model: as_object(used) for model, used in as_object(line.model_usage).items()}
    if line.has_unknown_model_cost and all(as_number(used.get("costUSD")) for used in by_model.values()):
        return []  # it has guessed the price of a model, and does not say of which
    return [
        {
            "model": without_size_mark(model),
            "cost": cost,
            "input": as_tokens(used.get("inputTokens")),
            "output": as_tokens(used.get("outputTokens")),
            "cacheRead": as_tokens(used.get("cacheReadInputTokens")),
            "cacheWrite": as_tokens(used.get("cacheCreationInputTokens")),
            "cacheWrite1h": as_tokens(used.get("cacheCreationEphemeral1hInputTokens")),
            "searches": as_count(used.get("webSearchRequests")),
        }
        for model, used in by_model.items()
        if model and (cost := as_number(used.get("costUSD")))
    ]
