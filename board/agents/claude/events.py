"""Turns the lines of one Claude Code session, or of one subagent, into events."""

from collections.abc import Iterable, Iterator

import msgspec

from board.agents.claude import messages, tools
from board.agents.claude.installation import SOURCE_NAME
from board.agents.claude.messages import tagged
from board.agents.claude.usage import UsageReader
from board.agents.shared import conversation
from board.agents.shared.calls import Plan, closed_without_result
from board.agents.shared.conversation import JUST_AFTER, with_facts
from board.agents.shared.json_values import as_object, as_text
from board.agents.shared.transcripts import EventBuilder
from board.model.event import JSONObject, Outcome, RawEvent, RawFacts, only
from board.model.identity import HEADLESS
from board.model.revision import Rank, merge

_TOOLS_WHOSE_INPUT_IS_KEPT = (*tools.SUBAGENT_TOOLS, "TodoWrite", "TaskCreate", "TaskUpdate")
_TURN_ENDS = ("end_turn", "stop_sequence", "refusal")


class PendingCall(msgspec.Struct):
    """A tool call whose result has not been read yet."""

    name: str
    ts: float
    arguments: JSONObject
    started: float | None = None
    child: str = ""


class ClaudeEventBuilder(EventBuilder):
    """Builds the events of one session, and remembers its open calls, plan and turn between lines."""

    subagent_call: JSONObject = {}
    """For a subagent, the type and description that its caller gave."""
    seen_uuids: set[str] = set()
    open_calls: dict[str, PendingCall] = {}
    early_starts: dict[str, float] = {}
    """The start times of calls that began before their own line was written."""
    children: set[str] = set()
    plan: Plan = []
    usage: UsageReader = msgspec.field(default_factory=UsageReader)
    last_reply_stem: str = ""
    """The stem of the model's last block, if that block is a reply and its turn has not ended."""
    last_compaction: str = ""
    has_task: bool = False
    """For a subagent, whether its first prompt has passed."""
    is_continuation: bool = False
    """Whether the conversation began before this file does, as happens when the file was cut."""
    is_in_turn: bool = False
    expects_local_command: bool = False
    """Whether the previous line announced a command that the terminal runs without the model."""

    def describe_subagent(self, call: JSONObject) -> None:
        name, title = as_text(call.get("subagent_type")), as_text(call.get("description"))
        self.subagent_call = {"subagent_type": name, "description": title}
        self.update_context({"name": name, "title": title, "parent": self.parent})

    def read(self, line: JSONObject, ts: float, is_copied: bool) -> Iterator[RawEvent]:
        # Compaction may append old lines again. Their usage, which may be zeroed, must not count either.
        uuid = as_text(line.get("uuid"))
        if uuid in self.seen_uuids or (line["type"] == "attachment" and not messages.queued_prompt(line)):
            return
        if uuid:
            self.seen_uuids.add(uuid)
        self._read_context(line)
        yield from self.complete(self._events(line, ts, is_copied), ts)

    def _read_context(self, line: JSONObject) -> None:
        self.set_folder(as_text(line.get("cwd")))
        if "source" not in self.context and line.get("type") in ("user", "assistant"):
            # Only the first line counts, because a session may be resumed through another entrypoint.
            identity = messages.opener(messages.entrypoint(line))
            if self.agent_id:
                identity = {"agent": self.agent_id}
            elif self.is_continuation and identity.get("agent") == HEADLESS:
                identity = {}  # a person may have opened the session, in the part that is gone
            self.update_context(identity | {"source": SOURCE_NAME})
        if (branch := as_text(line.get("gitBranch"))) != self.context.get("branch") and branch != "HEAD":
            self.update_context({"branch": branch})

    def _events(self, line: JSONObject, ts: float, is_copied: bool) -> Iterable[RawEvent]:
        match line["type"], line.get("subtype"):
            case "assistant", _:
                return self._from_model(line, ts, is_copied)
            case "user", _:
                return self._from_user(line, ts, is_copied)
            case "attachment", _:
                return self._prompt(line, messages.queued_prompt(line), ts, is_queued=True)
            case "call-started", _ if call := self.open_calls.get(as_text(line.get("toolUseId"))):
                call.started = ts
                return [{"id": line["toolUseId"], "facts": {"started": ts}}]
            case "call-started", _:
                # A call may start while its message streams, before the line that holds it is written.
                self.early_starts[as_text(line.get("toolUseId"))] = ts
            case "system", "compact_boundary":
                trigger = as_text(as_object(line.get("compactMetadata")).get("trigger"))
                compaction = self.with_id("compact", ts, conversation.compacted(trigger))
                self.last_compaction = compaction["id"]
                return [compaction]
            case "system", "turn_duration" if self.is_in_turn:
                return self._end_turn(ts)
            case "system", "local_command":
                return self._local_command(as_text(line.get("content")), line)
        return []

    def _from_model(self, line: JSONObject, ts: float, is_copied: bool) -> Iterator[RawEvent]:
        message = as_object(line.get("message"))
        is_synthetic = message.get("model") == "<synthetic>"
        if not is_synthetic:
            self.update_context({"model": as_text(message.get("model"))})
        self.is_in_turn = True
        events = [
            event
            for index, block in enumerate(messages.message_blocks(line))
            for event in self._block(block, line, index, ts)
        ]
        if not is_synthetic and not line.get("isAbortedMidStream"):
            events = self.usage.with_usage(self, events, line, ts, is_copied)
        yield from events
        if line.get("isApiErrorMessage"):
            self.is_in_turn = False
        elif self.last_reply_stem and message.get("stop_reason") in _TURN_ENDS:
            yield from self._end_turn(ts)

    def _block(self, block: JSONObject, line: JSONObject, index: int, ts: float) -> Iterator[RawEvent]:
        self.last_reply_stem = ""
        if block.get("type") == "text" and as_text(block.get("text")).strip():
            kind = "error" if line.get("isApiErrorMessage") else "message"
            self.last_reply_stem = conversation.reply_stem(block["text"])
            yield self.with_id(self.last_reply_stem, ts, {"kind": kind, "detail": block["text"]})
        elif block.get("type") == "thinking" and as_text(block.get("thinking")).strip():
            yield {"id": f"{messages.line_id(line)}-{index}", "kind": "thinking", "detail": block["thinking"]}
        elif block.get("type") == "tool_use" and (call_id := as_text(block.get("id"))):
            name, arguments = as_text(block.get("name")) or "Tool", as_object(block.get("input"))
            started = self.early_starts.pop(call_id, None)
            self.open_calls[call_id] = PendingCall(
                name, ts, arguments if name in _TOOLS_WHOSE_INPUT_IS_KEPT else {}, started
            )
            call = tools.describe_call(name, arguments, self.cwd)
            yield with_facts(call, {"pending": True, "started": started}) | {"id": call_id}
            if name in tools.QUESTION_TOOLS:
                link: RawEvent = {
                    "id": conversation.wait_id(call_id),
                    "ts": ts + JUST_AFTER,
                    "facts": {"call": call_id},
                }
                yield merge(tools.describe_wait(call, arguments), link)

    def _end_turn(self, ts: float) -> Iterator[RawEvent]:
        self.is_in_turn = False
        if self.agent_id:
            yield conversation.subagent_ended(self.session, ts + JUST_AFTER, Rank.TRANSCRIPT_RESULT)
        elif self.last_reply_stem:
            yield self.with_id(f"idle-{self.last_reply_stem}", ts + JUST_AFTER, conversation.turn_finished())
        else:
            yield conversation.turn_finished(f"{ts:.3f}") | {"ts": ts + JUST_AFTER}
        self.last_reply_stem = ""

    def _from_user(self, line: JSONObject, ts: float, is_copied: bool) -> Iterator[RawEvent]:
        blocks = messages.message_blocks(line)
        results = [block for block in blocks if block.get("type") == "tool_result"]
        self.usage.note_user_line(is_prompt=not (results or line.get("isMeta")))
        for block in results:
            yield from self._result(
                block, line, line.get("toolUseResult") if len(results) == 1 else None, ts, is_copied
            )
        rest = [block for block in blocks if block.get("type") != "tool_result"]
        text = messages.typed_text(rest)
        if line.get("isCompactSummary"):
            if self.last_compaction:
                yield {"id": self.last_compaction, "detail": text}
        elif text.startswith("[Request interrupted by user"):
            self.is_in_turn = False
            yield from self._close_calls("interrupted")
            yield self.with_id("interrupt", ts, conversation.interrupted())
        elif line.get("isMeta") and line.get("promptSource") is None:
            self.expects_local_command = text.startswith(("<local-command-caveat>", "Caveat:"))
        elif text.startswith(("<command-name>", "<local-command-", "<bash-")) or (
            self.expects_local_command and messages.slash_command(text)
        ):
            yield from self._local_command(text, line)
        elif rest:
            yield from self._prompt(line, rest, ts, is_queued=bool(results))

    def _prompt(self, line: JSONObject, blocks: list[JSONObject], ts: float, *, is_queued: bool) -> Iterator[RawEvent]:
        text = messages.typed_text(blocks)
        text = messages.slash_command(text) or text
        shown = "\n".join([text, *(tools.text_of([block]) for block in blocks if block.get("type") != "text")]).strip()
        self.is_in_turn, self.expects_local_command = True, False
        if self.agent_id and not self.has_task and not self.is_continuation:
            self.has_task = True
            rank = Rank.TRANSCRIPT_RESULT if self.subagent_call else Rank.TRANSCRIPT
            start = messages.subagent_started(
                self.agent_id, self.parent, self.subagent_call | {"prompt": shown}, ts, rank
            )
            yield only(start, [name for name, value in start.items() if value and name != "session"])
            return
        if not is_queued:
            yield from self._close_calls("unfinished")
        origin = as_object(line.get("origin")).get("kind")
        injected = origin not in (None, "human") or line.get("promptSource") == "system"
        yield self.with_id(conversation.prompt_stem(text), ts, messages.prompt(shown, injected=injected))
        if (finished := tagged(text, "task-id")) in self.children and messages.is_injected(text):
            yield conversation.subagent_ended(messages.subagent_session(finished), ts, Rank.TRANSCRIPT)

    def _local_command(self, text: str, line: JSONObject) -> Iterator[RawEvent]:
        """A slash command or a `!` command, or its output. Such a command starts no turn."""
        self.expects_local_command = False
        shell = tagged(text, "bash-input")
        if summary := messages.slash_command(text) or (shell and f"! {shell}"):
            yield {
                "id": f"local-{messages.line_id(line)}",
                "kind": "other" if self.is_in_turn else "session",
                "summary": summary,
            }
        elif self.last_id.startswith("local-"):
            output = [tagged(text, tag) for tag in ("local-command-stdout", "bash-stdout", "bash-stderr")]
            yield {"id": self.last_id, "detail": "\n".join(filter(None, output)) or None}

    def _result(
        self, block: JSONObject, line: JSONObject, result: object, ts: float, is_copied: bool
    ) -> Iterator[RawEvent]:
        call_id = as_text(block.get("tool_use_id"))
        call = self.open_calls.pop(call_id, None)
        if call is None:
            return
        ok = not block.get("is_error")
        event = tools.describe_result(call.name, result if ok else None, block.get("content"))
        facts: RawFacts = {"outcome": "done" if ok else messages.outcome_of_failure(line, event["detail"] or "")}
        if ok and (plan := tools.plan_after(self.plan, call.name, call.arguments, result)) is not None:
            self.plan = facts["plan"] = plan
        child = call.child or (as_text(as_object(result).get("agentId")) if call.name in tools.SUBAGENT_TOOLS else "")
        facts |= {"child": messages.subagent_session(child) if child else None, "rank": int(Rank.TRANSCRIPT_RESULT)}
        duration = None if facts["outcome"] == "denied" else round(max(0, ts - (call.started or call.ts)), 3)
        yield event | {"id": call_id, "ts": call.ts, "ok": ok, "duration": duration, "facts": facts}
        if call.name in tools.QUESTION_TOOLS:
            yield {"id": conversation.wait_id(call_id), "duration": round(max(0, ts - call.ts), 3)}
        if child and not is_copied:
            self.children.add(child)
            yield messages.subagent_started(child, self.session, call.arguments, call.ts, Rank.HOOK_RESULT)
            if as_object(result).get("status") != "async_launched":
                yield conversation.subagent_ended(messages.subagent_session(child), ts, Rank.TRANSCRIPT)

    def _close_calls(self, outcome: Outcome) -> Iterator[RawEvent]:
        yield from closed_without_result(self.open_calls, outcome)
        self.open_calls = {}
