"""Parses a Pi session file. Its lines form a tree, and the board shows all of them, in the order that they happened."""

from collections.abc import Iterable, Iterator

from board.agents.pi import events, installation, tools
from board.agents.shared import calls, conversation
from board.agents.shared.conversation import with_facts
from board.agents.shared.json_values import as_count, as_object, as_objects, as_text
from board.agents.shared.project import branch_at
from board.agents.shared.transcripts import EventBuilder, LineParser, NotUnderstood
from board.model import fields
from board.model.event import JSONObject, Outcome, RawEvent
from board.model.event_ids import millisecond_of
from board.model.revision import Rank

_SILENT_LINES = ("thinking_level_change", "custom", "label")
_SILENT_ROLES = ("system", "branchSummary", "compactionSummary")


def recognises(line: JSONObject) -> bool:
    return line.get("type") == "session" and {"id", "timestamp", "cwd"} <= line.keys()


class _Conversation(EventBuilder):
    """Builds the events of a session or of one subagent."""

    open_calls: dict[str, str] = {}
    """Maps the provider's id of each call that has no result to the id of its event."""
    is_in_turn: bool = False
    error: RawEvent | None = None
    """The event of the last reply, if that failed."""

    @property
    def model(self) -> str:
        return self.context.get("model") or ""

    def read(self, message: JSONObject, ts: float, *, is_copy: bool = False) -> Iterator[RawEvent]:
        at = events.time_of(message, ts)
        match role := as_text(message.get("role")):
            case "user":
                yield from self._from_user(message, at, ts)
            case "assistant":
                yield from self._from_model(message, at)
            case "toolResult":
                yield from self._from_tool(message, at, ts, is_copy)
            case "bashExecution":
                yield self.note(f"shell:{at}", f"! {as_text(message.get('command'))}", as_text(message.get("output")))
            case "custom" | "hookMessage":
                yield from self.from_extension(message, at)
            case _ if role not in _SILENT_ROLES:
                raise NotUnderstood(f"message role {role[:40]!r}")

    def note(self, event_id: str, summary: str | None, detail: str) -> RawEvent:
        """An event that neither starts nor ends a turn."""
        kind = "other" if self.is_in_turn else "session"
        return {"id": event_id, "kind": kind, "summary": summary, "detail": detail or None}

    def from_extension(self, message: JSONObject, at: int) -> Iterator[RawEvent]:
        if message.get("display") and (text := tools.text_of(message.get("content"))).strip():
            yield self.note(f"note-{conversation.text_key(text)}:{at}", None, text)

    def close_calls(self) -> list[RawEvent]:
        closed, self.open_calls = calls.closed_without_result(self.open_calls.values(), "unfinished"), {}
        return closed

    def _from_user(self, message: JSONObject, at: int, ts: float) -> Iterator[RawEvent]:
        yield from self.close_calls()
        self.is_in_turn, self.error = True, None
        if not self.agent_id:
            self.update_context({"branch": branch_at(self.cwd, ts)})
        prompt = events.prompt(tools.text_of(message.get("content")), at)
        yield prompt | {"id": "start"} if self.agent_id and not self.last_id else prompt

    def _from_model(self, message: JSONObject, at: int) -> Iterator[RawEvent]:
        yield from self.close_calls()
        self.update_context({"model": events.model_of(message)})
        call_ids = [as_text(call.get("id")) for call in events.tool_calls(message)]
        self.open_calls = {each: events.call_id(each, at) for each in call_ids}
        yield from events.reply(message, at, self.cwd)
        end = events.turn_end(message, at)
        self.is_in_turn, self.error = (
            end is None,
            end | {"ts": self.last_ts} if end and end["kind"] == "error" else None,
        )
        if end and not self.agent_id:
            yield end

    def _from_tool(self, message: JSONObject, at: int, ts: float, is_copy: bool) -> Iterator[RawEvent]:
        runs = [run for run in as_objects(as_object(message.get("details")).get("results")) if _is_subagent(run)]
        children = [subagent_id(self.session, run) for run in runs]
        if event_id := self.open_calls.pop(as_text(message.get("toolCallId")), None):
            result, *nested = events.result(message, event_id, self.cwd, Rank.TRANSCRIPT_RESULT)
            yield with_facts(result, {"child": children[0]}) if len(runs) == 1 and not is_copy else result
            yield from nested
        if not runs:
            yield from events.side_request(message, at, events.model_of(message) or self.model)
        for child, run in () if is_copy else zip(children, runs, strict=True):
            yield from self._subagent(child, run, ts)

    def _subagent(self, child_id: str, run: JSONObject, ended: float) -> Iterator[RawEvent]:
        """Pi's subagent extension runs a process with no session file, and puts its messages in the call's result."""
        child = _Conversation(child_id, child_id, self.session)
        child.update_context({"source": installation.SOURCE_NAME, "parent": self.session, "cwd": self.cwd})
        child.update_context({"agent": child_id, "name": as_text(run.get("agent"))})
        for message in as_objects(run["messages"]):
            ts = (events.time_of(message, ended) + as_count(message.get("durationMs")) * ("model" in message)) / 1000
            ts = min(max(ts, child.last_ts), ended)
            yield from child.complete(child.read(message, ts), ts)
        yield from child.complete(child.close_calls(), ended)
        outcome: Outcome = "failed" if run.get("exitCode") or child.error else "done"
        if "aborted" in (run.get("status"), run.get("stopReason")):
            outcome = "interrupted"
        yield conversation.with_outcome(conversation.subagent_ended(child_id, ended, Rank.TRANSCRIPT_RESULT), outcome)


def _is_subagent(run: JSONObject) -> bool:
    return "agent" in run and any("role" in message for message in as_objects(run.get("messages")))


def subagent_id(parent: str, run: JSONObject) -> str:
    """From the time and length of the subagent's task. `extension.js` makes the same id inside the subagent."""
    messages = as_objects(run["messages"])
    first = next((message for message in messages if message.get("role") == "user"), messages[0])
    length = len(tools.text_of(first.get("content")).encode("utf-16-le", "surrogatepass")) // 2
    return f"{as_count(first.get('timestamp'))}-{length}-{parent[-12:]}"


class PiParser(LineParser):
    """Parses one file, which holds one session."""

    builder: _Conversation | None = None
    forked_at: float = 0
    """A fork starts with copies of its original's lines, which keep their times."""
    last_line: str = ""

    def feed(self, line: JSONObject) -> Iterable[RawEvent]:
        if recognises(line):
            self.builder = _begin(line["id"], as_text(line["cwd"]))
            is_fork = "parentSession" in line or "branchedFrom" in line
            self.forked_at = fields.timestamp(line["timestamp"]) if is_fork else 0
            return []
        if self.builder is None:
            if not (session := installation.session_named_by(self.path)):
                raise NotUnderstood("line before the session's header")
            self.builder = _begin(session, "")
        ts = fields.timestamp(line["timestamp"]) if "timestamp" in line else self.builder.last_ts
        found = self.builder.complete(self._events(self.builder, line, ts), ts)
        if ts < self.forked_at:
            return map(conversation.as_copy, found)
        return found

    def _events(self, builder: _Conversation, line: JSONObject, ts: float) -> Iterator[RawEvent]:
        kind, at, previous = as_text(line.get("type")), millisecond_of(ts), self.last_line
        self.last_line = as_text(line.get("id"))
        # In the middle of a turn, a line with another parent shows only that the line before it was damaged.
        may_branch = not builder.is_in_turn or as_object(line.get("message")).get("role") in ("user", "system")
        has_gone_back = may_branch and previous and line.get("parentId", previous) != previous
        if kind == "branch_summary" or (has_gone_back and builder.last_id):
            event = conversation.rewound() | {"id": f"rewind:{at}", "detail": as_text(line.get("summary")) or None}
            yield events.with_usage(event, line, at, builder.model) if kind == "branch_summary" else event
        match kind:
            case "message":
                yield from builder.read(as_object(line.get("message")), ts, is_copy=ts < self.forked_at)
            case "custom_message":
                yield from builder.from_extension(line, at)
            case "model_change":
                builder.update_context({"model": as_text(line.get("modelId"))})
            case "session_info":
                yield from builder.set_title(as_text(line.get("name")), by_person=True)
            case "usage":
                yield from events.side_request(line, at, events.model_of(line) or builder.model)
            case "compaction":
                yield events.compaction(line, at, builder.model, is_in_turn=builder.is_in_turn)
            case "context_edit":
                # Before Pi tries a request again, it hides the failed reply from the model.
                if builder.error and line.get("targetId") == previous and line.get("replacement") is None:
                    yield events.retrying(builder.error)
                    builder.is_in_turn, builder.error = True, None
            case _ if kind not in (*_SILENT_LINES, "branch_summary"):
                raise NotUnderstood(f"line type {kind[:40]!r}")


def _begin(session: object, cwd: str) -> _Conversation:
    builder = _Conversation(fields.session_id(session))
    builder.update_context({"source": installation.SOURCE_NAME})
    builder.set_folder(cwd)
    return builder
