"""Parses the transcript of a session, or of one of its subagents."""

from collections.abc import Iterable, Iterator

from board.agents.qwen import installation, prompts, tools
from board.agents.qwen.events import IN_MAIN_TURN, Conversation, Line, usage_event
from board.agents.qwen.subagents import Subagents, new_subagent
from board.agents.shared import conversation
from board.agents.shared.conversation import with_facts
from board.agents.shared.envelopes import inside
from board.agents.shared.json_values import as_count, as_number, as_object, as_text
from board.agents.shared.parts import attachments_of, plain_text
from board.agents.shared.project import branch_at
from board.agents.shared.transcripts import LineParser, NotUnderstood
from board.model import fields
from board.model.event import JSONObject, RawEvent
from board.model.event_ids import transcript_id
from board.model.identity import HEADLESS
from board.model.revision import Rank

_TYPES = ("user", "assistant", "tool_result", "system")
_TYPED_SUBTYPES = ("", "mid_turn_user_message")
_EXPANDED_WITHIN_SECONDS = 30


def recognises(line: JSONObject) -> bool:
    is_own = "parts" in as_object(line.get("message")) or "systemPayload" in line
    return is_own and line.get("type") in _TYPES and "sessionId" in line


class QwenParser(LineParser):
    """Hands each line to the file's conversation, and follows what concerns the whole session."""

    own: Conversation | None = None
    subagents: Subagents | None = None
    is_opener_pending: bool = False
    """Whether the file was read from its start, and has had no turn of its own yet."""
    has_terminal: bool = False
    recorded_branch: str = ""
    slash_command: tuple[str, float] = ("", 0)
    """A command whose expansion will be the next prompt, and its time."""

    def feed(self, record: JSONObject) -> Iterable[RawEvent]:
        kind, subtype = as_text(record.get("type")), as_text(record.get("subtype"))
        if kind not in _TYPES:
            raise NotUnderstood(f"line type {kind[:40]!r}")
        ts = fields.timestamp(record["timestamp"])
        line = Line(as_text(record.get("uuid")) or transcript_id(kind, ts), ts, record)
        if self.own is None or self.subagents is None:
            self.own, self.subagents = self._start(record)
        own, subagents = self.own, self.subagents
        # The CLI looks the branch up only once in a run, so a repeated value may be out of date.
        if (branch := as_text(record.get("gitBranch"))) != self.recorded_branch:
            self.recorded_branch = branch
            own.update_context({"branch": "" if branch == "HEAD" else branch})
        match kind:
            case "user":
                events = self._from_user(own, subagents, subtype, line)
            case "assistant":
                tokens, model = as_count(record.get("contextWindowSize")), as_text(record.get("model"))
                events = (conversation.with_window(event, model, tokens) for event in own.on_reply(line))
            case "tool_result":
                events = self._from_results(own, subagents, line)
            case _:
                events = self._from_system(own, subagents, subtype, line)
        if "forkedFrom" in record:
            events = (conversation.as_copy(one) for one in events if one.get("session", own.session) == own.session)
        return own.complete(events, ts)

    def _start(self, record: JSONObject) -> tuple[Conversation, Subagents]:
        root, cwd = fields.session_id(record["sessionId"]), as_text(record.get("cwd"))
        self.is_opener_pending = record.get("parentUuid") is None
        if record.get("isSidechain") and (agent := as_text(record.get("agentId"))):
            own = new_subagent(self.path, root, agent, as_text(record.get("agentName")), cwd)
        else:
            own = Conversation(root)
            own.update_context({"source": installation.SOURCE_NAME})
            own.set_folder(cwd)
        return own, Subagents(self.path, root)

    def _from_user(self, own: Conversation, subagents: Subagents, subtype: str, line: Line) -> Iterator[RawEvent]:
        text, shown = prompts.typed_text(line.parts), as_text(line.payload.get("displayText"))
        if not subtype:
            yield from own.start_turn()
        own.is_in_turn = True
        is_typed = subtype in _TYPED_SUBTYPES and line.record.get("provenance") in (None, "real_user")
        if not is_typed or not (text or attachments_of(line.parts)):
            whole = plain_text(line.parts)
            yield from self._from_notices(own, subagents, whole, line.ts)
            yield own.note(line, shown or "Automatic message", whole)
        elif own.agent_id:
            yield (
                {"id": "start", "kind": "prompt", "detail": text} if self.is_opener_pending else own.prompt(line, text)
            )
            self.is_opener_pending = False
        else:
            own.awaited = own.awaited if subtype else set()
            (command, typed_at), self.slash_command = self.slash_command, ("", 0)
            if line.ts - typed_at < _EXPANDED_WITHIN_SECONDS:
                text = command
            yield self._with_run(own, line, own.prompt(line, shown if subtype and shown else text))

    def _with_run(self, own: Conversation, line: Line, prompt: RawEvent) -> RawEvent:
        """A terminal UI that started before the first prompt opened the session. A later one has only resumed it."""
        if "forkedFrom" in line.record:
            return prompt
        own.update_context({"branch": branch_at(own.cwd, line.ts)})
        run = installation.terminal_run(self.path)
        started = as_number(run.get("started_at"))
        self.has_terminal = started is not None and started <= line.ts
        if self.has_terminal and self.is_opener_pending:
            own.update_context({"origin": "person"})
        self.is_opener_pending = False
        process = installation.living_process(run) if self.has_terminal else None
        return with_facts(prompt, {"process": process}) if process else prompt

    def _from_notices(self, own: Conversation, subagents: Subagents, text: str, ts: float) -> Iterator[RawEvent]:
        """One message may report the end of several commands and subagents."""
        for notice in text.split("<task-notification>")[1:]:
            task, status = inside(notice, "task-id"), inside(notice, "status")
            if status not in ("completed", "failed", "cancelled"):
                continue
            own.awaited.discard(task)
            call_id = own.background.pop(task, None)
            if inside(notice, "kind") == "shell":
                if call_id:
                    result = tools.background_result(notice)
                    yield with_facts(result, {"rank": int(Rank.TRANSCRIPT_RESULT)}) | {"id": call_id}
            elif call_id or task in subagents.known:
                yield subagents.ended(task, status, ts)

    def _from_results(self, own: Conversation, subagents: Subagents, line: Line) -> Iterator[RawEvent]:
        is_copy, had_calls = "forkedFrom" in line.record, bool(own.open_calls)
        for result in own.take_results(line):
            yield result.event
            if result.call.wait_id:
                yield {"id": result.call.wait_id, "duration": result.event.get("duration")}
            is_subagent = result.call.name in tools.SUBAGENT_TOOLS
            if task := tools.background_task(result.call.name, result.text):
                own.background[task] = result.call.id
                # A headless run does not wait for a command, and before 0.24 nothing reports a command's end.
                if not is_copy and (is_subagent or self.has_terminal):
                    own.awaited.add(task)
            if is_subagent and not is_copy:
                yield from subagents.on_result(own, result, line.ts)
        if had_calls and not own.open_calls and not own.has_usable_result:
            yield from own.interrupt(line.ts)

    def _from_system(self, own: Conversation, subagents: Subagents, subtype: str, line: Line) -> Iterator[RawEvent]:
        """Most subtypes only keep the CLI's own state."""
        payload = line.payload
        match subtype:
            case "ui_telemetry":
                yield from self._from_telemetry(own, subagents, line, as_object(payload.get("uiEvent")))
            case "custom_title":
                is_manual = payload.get("titleSource") != "auto"
                yield from own.set_title(as_text(payload.get("customTitle")), by_person=is_manual)
            case "chat_compression":
                reason = as_text(as_object(payload.get("info")).get("triggerReason"))
                is_manual = reason == "manual" or not own.is_in_turn
                yield conversation.compacted("manual" if is_manual else "auto") | {"id": line.id}
            case "rewind":
                yield from own.stop("unfinished")
                yield conversation.rewound() | {"id": line.id}
            case "slash_command" if payload.get("sentToModel") and payload.get("phase") == "invocation":
                self.slash_command = as_text(payload.get("rawCommand")), line.ts
            case "parent_session" if self.is_opener_pending:
                self.is_opener_pending = False
                own.update_context({"agent": HEADLESS})
            case "turn_result" if own.is_in_turn and payload.get("state") == "cancelled":
                yield from own.interrupt(line.ts)

    def _from_telemetry(
        self, own: Conversation, subagents: Subagents, line: Line, report: JSONObject
    ) -> Iterator[RawEvent]:
        kind = as_text(report.get("event.name")).removeprefix("qwen-code.")
        is_own_turn = IN_MAIN_TURN in as_text(report.get("prompt_id")) and not report.get("subagent_name")
        # A fork leaves the subagents with the original session. Their tokens count here only if that one is missing.
        if not is_own_turn and "forkedFrom" not in line.record:
            agent, start = subagents.reporter(own, line, report)
            if agent:
                yield from [*start, *subagents.on_report(agent, kind, line, report)]
                return
        if kind == "api_response":
            own.update_context({"model": as_text(report.get("model")) if is_own_turn else ""})
            request = usage_event(line, report)
            yield request if is_own_turn else conversation.on_the_side(request)
        elif kind == "api_error" and is_own_turn:
            yield from own.on_failed_request(line, report)
