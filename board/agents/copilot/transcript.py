"""Parses a session's `events.jsonl`, which its subagents write to as well."""

from collections.abc import Callable, Iterable, Iterator

import msgspec

from board.agents.copilot import installation
from board.agents.copilot.events import Conversation, Line
from board.agents.copilot.usage import UsageReader
from board.agents.shared import conversation
from board.agents.shared.conversation import with_facts
from board.agents.shared.json_values import as_object, as_text
from board.agents.shared.project import branch_at
from board.agents.shared.request_ids import looks_unique
from board.agents.shared.transcripts import LineParser, NotUnderstood
from board.model import fields
from board.model.event import JSONObject, Outcome, RawEvent
from board.model.event_ids import transcript_id
from board.model.identity import HEADLESS
from board.model.revision import Rank

_TERMINAL_CLIENT = "github/cli"
_HEADLESS_WORDS = "non-interactive mode"
_OPENING_CHARS = 400

_CONVERSATION_LINES: dict[str, Callable[[Conversation, Line], Iterable[RawEvent]]] = {
    "user.message": Conversation.on_user_message,
    "assistant.turn_start": Conversation.on_request_start,
    "assistant.message": Conversation.on_reply,
    "assistant.reasoning": Conversation.on_reasoning,
    "assistant.turn_end": Conversation.on_request_end,
    "tool.execution_start": Conversation.on_call,
    "tool.execution_complete": Conversation.on_result,
    "tool.user_requested": Conversation.on_users_command,
    "permission.requested": Conversation.on_permission_request,
    "permission.completed": Conversation.on_permission_answer,
    "system.notification": Conversation.on_notification,
    "session.task_complete": Conversation.on_task_complete,
    "session.compaction_complete": Conversation.on_compaction,
    "session.model_change": Conversation.on_model_change,
    "session.auto_mode_resolved": Conversation.on_model_change,
    "session.error": Conversation.on_error,
    "abort": Conversation.on_abort,
}
_KNOWN_FAMILIES = frozenset(
    "assistant custom_agent external_tool hook human_response mcp model permission session skill subagent system tool"
    " tool_search".split()
)
"""The first words of the CLI's types of line. It has dozens that only keep its own state, and adds more each month."""
_SUBAGENT_STARTS = ("subagent.started", "custom_agent.started")
_SUBAGENT_ENDS = ("subagent.completed", "subagent.failed", "custom_agent.completed", "custom_agent.failed")


def recognises(line: JSONObject) -> bool:
    return line.get("type") == "session.start" and "copilotVersion" in as_object(line.get("data"))


class CopilotParser(LineParser):
    """Hands each line to its conversation, and follows what concerns the whole session."""

    main: Conversation | None = None
    subagents: dict[str, Conversation] = {}
    """By `agentId`, or in older releases by the id of the call that started the subagent."""
    usage: UsageReader = msgspec.field(default_factory=UsageReader)
    opened_at: float = 0
    """When the current run of the CLI started or resumed the session."""
    is_copying: bool = False
    """Whether the lines may be ones that a fork copied. Those follow the first line, and are older than it."""
    is_opener_pending: bool = False
    has_chosen_at_startup: bool = False
    """Whether there is a sign that the terminal UI or an ACP client opened the session, and not `-p`."""

    def feed(self, record: JSONObject) -> Iterable[RawEvent]:
        kind = as_text(record.get("type"))
        if kind not in _CONVERSATION_LINES and kind.partition(".")[0] not in _KNOWN_FAMILIES:
            raise NotUnderstood(f"line type {kind[:40]!r}")
        if kind.startswith(("hook.", "model.")):
            return []
        ts = fields.timestamp(record["timestamp"])
        line = Line(as_text(record.get("id")) or transcript_id(kind, ts), ts, as_object(record.get("data")))
        if kind == "session.start":
            return self._start(line)
        main = self.main = self.main or _new_conversation(installation.session_of(self.path))
        self.is_copying &= ts < self.opened_at
        agent = as_text(record.get("agentId")) or line.text("parentToolCallId")
        if kind in _SUBAGENT_STARTS or kind in _SUBAGENT_ENDS:
            agent = agent or line.text("toolCallId")
        if agent and self.is_copying:
            # The subagent stays with the original session. Its tokens count here only if that session is missing.
            return main.complete(self._tokens(kind, line, ""), ts)
        if agent:
            return self._from_subagent(main, agent, kind, line)
        events = self._from_main(main, kind, line)
        return main.complete(map(conversation.as_copy, events) if self.is_copying else events, ts)

    def _start(self, line: Line) -> Iterator[RawEvent]:
        main = self.main = _new_conversation(line.text("sessionId") or installation.session_of(self.path))
        self.opened_at = min(line.ts, fields.timestamp(line.data.get("startTime") or line.ts))
        self.is_opener_pending = True
        # The line states its time twice. With only one of them, a wrong time could make every later line a copy.
        self.is_copying = bool(line.data.get("startTime"))
        if line.data.get("detachedFromSpawningParentSessionId"):
            self.is_opener_pending = False
            main.update_context({"agent": HEADLESS})
        return main.complete([self._opened(main, line, "opened", "Session started")], line.ts)

    def _opened(self, main: Conversation, line: Line, stem: str, summary: str) -> RawEvent:
        context = as_object(line.data.get("context"))
        main.set_folder(as_text(context.get("cwd") or installation.workspace_of(self.path).get("cwd")))
        model = line.text("selectedModel")
        main.update_context({"model": "" if model == "auto" else model, "branch": _branch_in(main.cwd, context)})
        return self._with_process(main, main.with_id(stem, line.ts, {"kind": "session", "summary": summary}))

    def _with_process(self, main: Conversation, event: RawEvent) -> RawEvent:
        process = installation.process_of(self.path, main.cwd, self.opened_at)
        return with_facts(event, {"process": process}) if process else event

    def _from_main(self, main: Conversation, kind: str, line: Line) -> Iterator[RawEvent]:
        match kind:
            case "session.resume":
                # The last run may have been killed in the middle of a turn.
                yield from self._close(main, main.previous_ts)
                self.usage.start_run()
                self.opened_at = self.opened_at if self.is_copying else line.ts
                yield self._opened(main, line, "resume", "Session resumed")
            case "session.shutdown":
                yield from self._shut_down(main, line)
            case "session.context_changed":
                main.update_context({"branch": _branch_in(main.cwd, line.data)})
            case "session.model_change":
                self.has_chosen_at_startup |= line.text("source") == "startup"
            case "session.info":
                yield from self._from_notice(main, line)
            case "system.message":
                yield from self._from_system_prompt(main, line)
            case "user.message":
                self._read_title(main)
                main.update_context({"branch": branch_at(main.cwd, line.ts)})
            case "assistant.turn_end" if main.is_finishing:
                self._read_title(main)
            case "abort":
                callers = {call.event["id"] for call in main.open_calls.values()}
                yield from self._end_subagents("interrupted", line.ts, lambda child: child.started_by in callers)
        for event in _CONVERSATION_LINES[kind](main, line) if kind in _CONVERSATION_LINES else ():
            yield self._with_process(main, event) if kind == "user.message" else event
        yield from self._tokens(kind, line, main.model)
        main.previous_ts = line.ts

    def _read_title(self, main: Conversation) -> None:
        workspace = installation.workspace_of(self.path)
        main.update_context({"title": as_text(workspace.get("name") or workspace.get("summary"))})

    def _from_notice(self, main: Conversation, line: Line) -> Iterator[RawEvent]:
        if line.text("infoType") == "rewind":
            yield conversation.rewound() | {"id": line.id}
        elif line.text("infoType") == "fork" and line.text("message").startswith("Forked from"):
            self.has_chosen_at_startup = True
            yield main.note(line, "Session forked", line.text("message"))

    def _from_system_prompt(self, main: Conversation, line: Line) -> Iterator[RawEvent]:
        """No field says who opened the session. The system prompt, which follows the first prompt, comes closest."""
        if line.text("role") != "system":
            return
        main.can_ask = _HEADLESS_WORDS not in line.text("content")[:_OPENING_CHARS]
        if self.is_copying or not self.is_opener_pending:
            return
        self.is_opener_pending = False
        variables = as_object(as_object(line.data.get("metadata")).get("variables"))
        client = as_object(variables.get("gitCommitTrailer")).get("clientName")
        client = client or installation.workspace_of(self.path).get("client_name")
        opener: RawEvent = {}
        if not main.can_ask:
            opener = {"agent": HEADLESS}
        elif client == _TERMINAL_CLIENT and self.has_chosen_at_startup:
            opener = {"origin": "person"}
        main.update_context(opener)
        if opener and main.last_id:
            yield opener | {"id": main.last_id}

    def _shut_down(self, main: Conversation, line: Line) -> Iterator[RawEvent]:
        self._read_title(main)
        self.is_opener_pending &= self.is_copying
        if line.text("shutdownType") == "error" and main.is_in_turn:
            yield {"id": line.id, "kind": "error", "detail": line.text("errorReason") or "The CLI stopped on an error"}
        yield from self._close(main, line.ts)
        yield main.with_id("end", line.ts + conversation.JUST_AFTER, {"kind": "end", "summary": "Session ended"})

    def _close(self, main: Conversation, ts: float) -> Iterator[RawEvent]:
        yield from main.stop("unfinished", ts)
        yield from self._end_subagents(None, ts, lambda _: True)
        main.background, main.awaited = {}, set()

    def _end_subagents(
        self, outcome: Outcome | None, ts: float, is_chosen: Callable[[Conversation], bool]
    ) -> Iterator[RawEvent]:
        for child in self.subagents.values():
            if child.is_in_turn and is_chosen(child):
                yield from child.complete(child.stop(outcome or "unfinished", ts), ts)
                end = conversation.subagent_ended(child.session, max(ts, child.previous_ts), Rank.TRANSCRIPT)
                yield conversation.with_outcome(end, outcome) if outcome else end | {"summary": "Ended with its parent"}
                if self.main:
                    self.main.awaited.discard(child.session)

    def _from_subagent(self, main: Conversation, agent: str, kind: str, line: Line) -> Iterator[RawEvent]:
        if kind in _SUBAGENT_STARTS:
            yield from self._start_subagent(main, agent, line)
        child = self.subagents.get(agent) or self._new_subagent(main, agent, main)
        child.can_ask, child.previous_ts = main.can_ask, line.ts
        if kind in _SUBAGENT_ENDS:
            main.awaited.discard(child.session)
            yield from child.complete(child.stop("unfinished", line.ts), line.ts)
            end = conversation.subagent_ended(child.session, line.ts, Rank.TRANSCRIPT)
            if kind.endswith("failed"):
                end = conversation.with_outcome(end, "failed") | {"detail": line.text("error") or None}
            yield conversation.with_outcome(end, "interrupted") if line.data.get("cancelled") else end
        elif kind in _CONVERSATION_LINES:
            yield from child.complete(_CONVERSATION_LINES[kind](child, line), line.ts)
        yield from child.complete(self._tokens(kind, line, child.model), line.ts)

    def _new_subagent(self, main: Conversation, agent: str, caller: Conversation) -> Conversation:
        # Older releases use the call's id, which some providers count up from 0 in every session.
        child = self.subagents[agent] = _new_conversation(agent if _is_unique(agent) else f"{main.session}-{agent}")
        child.agent_id, child.parent, child.is_in_turn = child.session, caller.session, True
        child.set_folder(main.cwd)
        child.update_context({"agent": child.session, "parent": caller.session})
        return child

    def _start_subagent(self, main: Conversation, agent: str, line: Line) -> Iterator[RawEvent]:
        call_id = line.text("toolCallId")
        caller = next((each for each in self.subagents.values() if call_id in each.open_calls), main)
        child = self._new_subagent(main, agent, caller)
        child.is_task_pending = True
        child.update_context({"name": line.text("agentName"), "model": line.text("model")})
        call = caller.open_calls.get(call_id)
        start: RawEvent = {"id": "start", "kind": "prompt", "detail": call.subject or None if call else None}
        yield from child.complete([start], line.ts)
        if caller is main:
            main.awaited.add(child.session)
        if call:
            child.started_by = call.event["id"]
            yield from caller.complete([{"id": child.started_by, "facts": {"child": child.session}}], line.ts)

    def _tokens(self, kind: str, line: Line, model: str) -> Iterator[RawEvent]:
        events: Iterable[RawEvent] = ()
        # A line's id makes a fork's copy of a request count once. An id that is not random could be another session's.
        key = line.id if _is_unique(line.id) else f"{line.id}-{line.ts:.3f}"
        match kind:
            case "session.usage_record":
                events = self.usage.from_record(key, as_object(line.data.get("usage")), model)
            case "assistant.message":
                events = self.usage.from_reply(key, line.data, line.text("model") or model)
            case "session.compaction_complete":
                events = self.usage.from_compaction(key, line.data, model)
            case "session.shutdown":
                events = self.usage.from_totals(key, line.data)
        return (with_facts(event, {"copied": True}) if self.is_copying else event for event in events)


def _branch_in(cwd: str, context: JSONObject) -> str:
    """A session may be resumed in, or move to, another checkout. Its row keeps the folder that it started in."""
    return as_text(context.get("branch")) if context.get("cwd") == cwd else ""


def _is_unique(given_id: str) -> bool:
    return bool(installation.UUID.fullmatch(given_id)) or looks_unique(given_id)


def _new_conversation(session: str) -> Conversation:
    created = Conversation(fields.session_id(session))
    created.update_context({"source": installation.SOURCE_NAME})
    return created
