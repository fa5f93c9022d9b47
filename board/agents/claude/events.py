"""Turns the lines of one Claude Code session, or of one subagent, into events."""

from collections.abc import Iterable, Iterator

import msgspec

from board.agents.claude import commands, messages, prompts, side_files, tools
from board.agents.claude.installation import SOURCE_NAME
from board.agents.claude.messages import tagged
from board.agents.claude.prompt_queue import PromptQueue
from board.agents.claude.prompts import Prompt
from board.agents.claude.usage import UsageReader
from board.agents.shared import conversation
from board.agents.shared.calls import Plan, closed_without_result
from board.agents.shared.conversation import JUST_AFTER, with_facts
from board.agents.shared.json_values import as_object, as_text
from board.agents.shared.transcripts import EventBuilder
from board.model.event import JSONObject, Outcome, RawEvent, RawFacts, only
from board.model.event_ids import transcript_id
from board.model.identity import HEADLESS
from board.model.revision import Rank, merge
from board.model.text import one_line

_TASK_TOOLS = (*commands.OUTPUT_TOOLS, *commands.STOP_TOOLS)
_TOOLS_WHOSE_INPUT_IS_KEPT = (*tools.SUBAGENT_TOOLS, *_TASK_TOOLS, "TodoWrite", "TaskCreate", "TaskUpdate")
_LOCAL_TAGS = ("<command-name>", "<local-command-", "<bash-input>", "<bash-std", "<user-memory-input>")
_OUTPUT_TAGS = ("local-command-stdout", "local-command-stderr", "bash-stdout", "bash-stderr")
_OUTCOMES_OF_TASKS: dict[str, Outcome] = {"failed": "failed", "killed": "interrupted", "stopped": "interrupted"}
_TURN_ENDS = ("end_turn", "stop_sequence", "refusal")


class PendingCall(msgspec.Struct):
    """A tool call whose result has not been read yet."""

    name: str
    ts: float
    arguments: JSONObject
    started: float | None = None
    child: str = ""


class SlashCommand(msgspec.Struct):
    """A slash command that was shown as a local one, and may yet turn out to start a turn."""

    id: str
    text: str
    ts: float
    is_announced_as_local: bool


class ClaudeEventBuilder(EventBuilder):
    """Builds the events of one session, and remembers its open calls, plan and turn between lines."""

    transcript: str = ""
    """The path of the file that is being read."""
    subagent_call: JSONObject = {}
    """For a subagent, the type and description that its caller gave."""
    prompts_before: dict[str, int] = {}
    """For each line's uuid, how many typed prompts the file held by then."""
    prompt_count: int = 0
    queue: PromptQueue = msgspec.field(default_factory=PromptQueue)
    background: commands.BackgroundCommands = msgspec.field(default_factory=commands.BackgroundCommands)
    slash_command: SlashCommand | None = None
    shell_folder: str = ""
    """Where the shell was after the last prompt or result."""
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
    """Whether the first prompt has passed."""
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
        if uuid in self.prompts_before:
            return
        if line["type"] != "attachment" or messages.queued_prompt(line):
            self._read_context(line)
            yield from self.complete(self._events(line, ts, is_copied), ts)
        if uuid:
            self.prompts_before[uuid] = self.prompt_count

    def read_queue_operation(self, line: JSONObject, ts: float) -> Iterator[RawEvent]:
        prompt = prompts.from_blocks(messages.blocks(line.get("content")), line)
        operation = as_text(line.get("operation"))
        events = list(self._tasks_ended(prompt, ts)) if operation == "enqueue" else []
        if absorbed := self.queue.apply(operation, as_text(line.get("reason")), prompt, ts):
            events.append(self.with_id(absorbed.stem, absorbed.ts, absorbed.prompt.event()))
        return self.complete(events, ts if events else self.last_ts)

    def _read_context(self, line: JSONObject) -> None:
        self.set_folder(as_text(line.get("cwd")))
        if "source" not in self.context and line.get("type") in ("user", "assistant"):
            # Only the first line counts, because a session may be resumed through another entrypoint.
            identity = messages.opener(messages.entrypoint(line))
            if self.agent_id:
                identity = {"agent": self.agent_id}
            elif member := prompts.team_member(line):
                identity = member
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
                prompt = prompts.from_blocks(messages.queued_prompt(line), line | as_object(line["attachment"]))
                return self._prompt(line, prompt, ts, is_queued=True)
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
            case "system", "stop_hook_summary" if self.is_in_turn and self.last_reply_stem:
                return self._end_turn(ts)
            case "system", "local_command":
                return self._local_command(as_text(line.get("content")), line, ts)
            case "system", "api_error":
                return [messages.held_up(line)]
        return []

    def _from_model(self, line: JSONObject, ts: float, is_copied: bool) -> Iterator[RawEvent]:
        message = as_object(line.get("message"))
        is_synthetic = message.get("model") == "<synthetic>"
        if is_synthetic and (filler := messages.filler(line)):
            # Earlier parsers took it for a reply that ended a turn.
            yield _removal(transcript_id(f"idle-{conversation.reply_stem(filler)}", ts + JUST_AFTER))
            return
        if self.slash_command and not (self.slash_command.is_announced_as_local or is_synthetic):
            yield from self._start_turn_with(self.slash_command)
        self.slash_command = None
        self.queue.note_answer()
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
            folder = self._folder_of(call["cmd"] or "", line) if "cmd" in call else None
            yield with_facts(call, {"pending": True, "started": started, "folder": folder}) | {"id": call_id}
            if name in tools.QUESTION_TOOLS:
                link: RawEvent = {
                    "id": conversation.wait_id(call_id),
                    "ts": ts + JUST_AFTER,
                    "facts": {"call": call_id},
                }
                yield merge(tools.describe_wait(call, arguments), link)

    def _folder_of(self, command: str, line: JSONObject) -> str | None:
        """A call's line may be written after the command has run, and then names the folder that it changed to."""
        folder = (self.shell_folder if "cd " in command else "") or as_text(line.get("cwd"))
        return folder if folder and folder != self.cwd else None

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
        self.shell_folder = as_text(line.get("cwd"))
        rest = [block for block in blocks if block.get("type") != "tool_result"]
        if not rest:
            return
        prompt = prompts.from_blocks(rest, line)
        text = prompts.unwrapped_text(rest)
        if line.get("isCompactSummary"):
            if self.last_compaction:
                yield {"id": self.last_compaction, "detail": text}
        elif text.startswith("[Request interrupted by user"):
            self.is_in_turn, self.slash_command = False, None
            self.queue.note_answer()
            yield from self._close_calls("interrupted")
            yield self.with_id("interrupt", ts, conversation.interrupted())
        elif line.get("isMeta") and line.get("promptSource") is None and not prompts.message_in(text):
            self.expects_local_command = text.startswith(("<local-command-caveat>", "Caveat:"))
        elif text.startswith(_LOCAL_TAGS) or (self.expects_local_command and prompts.slash_command(text)):
            yield from self._local_command(text, line, ts)
        else:
            yield from self._prompt(line, prompt, ts, is_queued=bool(results))

    def _prompt(self, line: JSONObject, prompt: Prompt, ts: float, *, is_queued: bool) -> Iterator[RawEvent]:
        self.is_in_turn, self.expects_local_command, self.slash_command = True, False, None
        is_first = not self.has_task and not self.is_continuation
        if self.agent_id and is_first:
            self.has_task = True
            rank = Rank.TRANSCRIPT_RESULT if self.subagent_call else Rank.TRANSCRIPT
            call = self.subagent_call | {"prompt": prompt.shown}
            start = messages.subagent_started(self.agent_id, self.parent, call, ts, rank)
            yield only(start, [name for name, value in start.items() if value and name != "session"])
            return
        event, stem = prompt.event(), prompt.stem
        message = None if prompt.is_typed else prompts.message_in(prompt.text)
        self.has_task |= prompt.is_typed or message is not None
        if is_first and message and (identity := self._assign(message)):
            event = identity | {"kind": "prompt", "summary": one_line(message.task), "detail": message.body}
        if absorbed := self.queue.shown_before(stem, is_mid_turn=is_queued):
            if absorbed.id != transcript_id(stem, ts):
                yield _removal(transcript_id(stem, ts))  # earlier parsers knew only this line
            yield event | {"id": absorbed.id, "ts": absorbed.ts}
        else:
            if not is_queued:
                yield from self._close_calls("unfinished")
            if prompt.is_typed and not is_queued and self._goes_back(line):
                yield self.with_id("rewind", ts - JUST_AFTER, conversation.rewound())
            yield self.with_id(stem, ts, event)
        yield from self._tasks_ended(prompt, ts)

    def _assign(self, message: prompts.Message) -> RawEvent:
        """Takes a program's message that opens the session. Returns the identity, if that makes it an agent's."""
        identity = prompts.assignee(message)
        if identity and self.context.get("name"):
            return only(self.context, ["agent", "name"])
        if identity:
            self.context.pop("origin", None)
            self.unsent_context.pop("origin", None)
            self.update_context(identity)
        return identity

    def _goes_back(self, line: JSONObject) -> bool:
        """Counts a typed prompt. After `/rewind` or an edit, its parent is a line from before the previous prompt."""
        parent = line.get("parentUuid", "")
        earlier = 0 if parent is None else self.prompts_before.get(as_text(parent), self.prompt_count)
        self.prompt_count += 1
        return earlier < self.prompt_count - 1

    def _tasks_ended(self, prompt: Prompt, ts: float) -> Iterator[RawEvent]:
        if prompt.is_typed:
            return
        yield from self.background.after_notification(prompt.text)
        if (finished := tagged(prompt.text, "task-id") or tagged(prompt.text, "agent-id")) in self.children:
            yield messages.subagent_ended(finished, ts, _OUTCOMES_OF_TASKS.get(tagged(prompt.text, "status")))

    def _local_command(self, text: str, line: JSONObject, ts: float) -> Iterator[RawEvent]:
        """A slash command, a `!` command or a `#` note, or its output. Most of them start no turn."""
        is_announced, self.expects_local_command = self.expects_local_command, False
        slash, shell, note = prompts.slash_command(text), tagged(text, "bash-input"), tagged(text, "user-memory-input")
        if summary := slash or (shell and f"! {shell}") or (note and f"# {note}"):
            event_id, is_local = f"local-{messages.line_id(line)}", is_announced or line["type"] == "system"
            self.slash_command = SlashCommand(event_id, slash, ts, is_local or self.is_in_turn) if slash else None
            yield {"id": event_id, "kind": "other" if self.is_in_turn else "session", "summary": summary}
        elif self.slash_command and tagged(text, "local-command-stdout").startswith("Goal set"):
            yield from self._start_turn_with(self.slash_command)
        elif self.last_id.startswith("local-"):
            self.slash_command = None
            output = [tagged(text, tag) for tag in _OUTPUT_TAGS]
            yield {"id": self.last_id, "detail": "\n".join(filter(None, output)) or None}

    def _start_turn_with(self, command: SlashCommand) -> Iterator[RawEvent]:
        """Shows the command as a prompt instead, under the stem that a hook's copy has."""
        yield _removal(command.id)
        yield from self._prompt({}, Prompt(command.text, is_typed=True), command.ts, is_queued=self.is_in_turn)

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
        text = tools.text_of(block.get("content"))
        if saved := side_files.saved_output(self.transcript, call_id, result, text):
            event["detail"] = saved
        facts |= commands.ending(call.name, result, text, ok=ok)
        if facts.get("detached"):
            self.background.calls[commands.background_id(result, text)] = call_id
        elif ok and call.name in _TASK_TOOLS:
            yield from self.background.after_call(call.name, call.arguments, result, text)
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
                failure: Outcome = "failed" if facts["outcome"] == "done" else "interrupted"
                yield messages.subagent_ended(child, ts, None if ok else failure)

    def _close_calls(self, outcome: Outcome) -> Iterator[RawEvent]:
        yield from closed_without_result(self.open_calls, outcome)
        self.open_calls = {}


def _removal(event_id: str) -> RawEvent:
    return {"id": event_id, "removed": True}
