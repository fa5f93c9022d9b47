"""Turns the lines of one Claude Code session, or of one subagent, into events."""

from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec

from board.agents.claude import messages, prompts
from board.agents.claude.calls import ToolCalls
from board.agents.claude.installation import SOURCE_NAME
from board.agents.claude.lines import Line
from board.agents.claude.messages import tagged
from board.agents.claude.prompt_queue import PromptQueue
from board.agents.claude.prompts import Prompt
from board.agents.claude.retries import Retries
from board.agents.claude.usage import UsageReader
from board.agents.shared import conversation
from board.agents.shared.conversation import JUST_AFTER
from board.agents.shared.json_values import as_object, as_text
from board.agents.shared.transcripts import EventBuilder
from board.model.event import JSONObject, PullRequestLink, RawEvent, only
from board.model.event_ids import transcript_id
from board.model.identity import HEADLESS
from board.model.revision import Rank
from board.model.text import one_line

_LOCAL_TAGS = ("<command-name>", "<local-command-", "<bash-input>", "<bash-std", "<user-memory-input>")
_OUTPUT_TAGS = ("local-command-stdout", "local-command-stderr", "bash-stdout", "bash-stderr")
_LEAVING_COMMANDS = ("/exit", "/quit", "/clear")
_TURN_ENDS = ("end_turn", "stop_sequence", "refusal")


class SlashCommand(msgspec.Struct):
    """A slash command that was shown as a local one, and may yet turn out to start a turn."""

    id: str
    text: str
    ts: float
    is_announced_as_local: bool


class ClaudeEventBuilder(EventBuilder, kw_only=True):
    """Builds the events of one session, and remembers its calls, queue and turn between lines."""

    calls: ToolCalls
    subagent_call: JSONObject = {}
    """For a subagent, the type and description that its caller gave."""
    prompts_before: dict[str, int] = {}
    """For each line's uuid, how many typed prompts the file held by then."""
    prompt_count: int = 0
    queue: PromptQueue = msgspec.field(default_factory=PromptQueue)
    slash_command: SlashCommand | None = None
    retries: Retries = msgspec.field(default_factory=Retries)
    usage: UsageReader = msgspec.field(default_factory=UsageReader)
    last_reply_stem: str = ""
    """The stem of the model's last block, if that block is a reply and its turn has not ended."""
    stopped_reply_stem: str = ""
    """The stem of the reply whose turn was ended by a Stop hook's line, until the turn's duration follows."""
    stopped_at: float = 0
    last_compaction: str = ""
    has_task: bool = False
    """Whether the first prompt has passed."""
    is_continuation: bool = False
    """Whether the conversation began before this file does, as happens when the file was cut."""
    is_in_turn: bool = False
    expects_local_command: bool = False
    """Whether the previous line announced a command that the terminal runs without the model."""
    links: dict[str, tuple[str, float]] = {}
    """For each linked pull request's URL, the id of the event that carries the link, and the link's time."""
    early_links: dict[str, float] = {}
    """The links that came before the first event, which shows whether they are a fork's copies."""

    def describe_subagent(self, call: JSONObject) -> None:
        name, title = as_text(call.get("subagent_type")), as_text(call.get("description"))
        self.subagent_call = {"subagent_type": name, "description": title}
        self.update_context({"name": name, "title": title, "parent": self.parent})

    def read(self, line: Line, ts: float, is_copied: bool) -> list[RawEvent]:
        # Compaction may append old lines again. Their usage, which may be zeroed, must not count either.
        kind, uuid = line.type, as_text(line.uuid)
        events: list[RawEvent] = []
        if uuid in self.prompts_before:
            return events
        if line.attachment and (attachment := as_object(line.attachment)).get("type") == "model":
            self.usage.note_model(as_text(as_object(attachment.get("identity")).get("modelId")))
        if kind != "attachment" or messages.queued_prompt(line):
            self._read_context(line)
            events += self.complete(self._events(line, ts, is_copied), ts)
            while self.early_links and self.last_id:
                events += self.read_link(*self.early_links.popitem(), is_copied)
        if uuid:
            # An attachment or a notice may come between a rewind and the person's next line.
            is_notice = kind in ("attachment", "system") and line.subtype != "compact_boundary"
            self.prompts_before[uuid] = self._prompts_up_to_parent(line) if is_notice else self.prompt_count
        return events

    def read_note(self, line: Line, ts: float) -> Iterable[RawEvent]:
        """Takes a line that is no part of the conversation. Most such lines give no event."""
        events: list[RawEvent] = []
        if line.type == "api-request":
            events = self.retries.after_request(line)
        elif line.type == "queue-operation":
            events = list(self._from_queue(line, ts))
        elif line.data.hook_event == "Stop":
            events = list(self._stopped(ts))
        return self.complete(events, ts) if events else events

    def read_link(self, url: str, ts: float, is_copied: bool) -> Iterator[RawEvent]:
        """Adds a `pr-link` line to the previous event, since an event of its own would change the status.

        Claude Code repeats these lines, and starts a fork's file with those of the original.
        """
        if not url or url in self.links:
            return
        if not (self.last_id or is_copied):
            self.early_links.setdefault(url, ts)
            return
        self.links[url] = "" if is_copied else self.last_id, ts
        if not is_copied:
            rank = int(Rank.TRANSCRIPT_RESULT) if self.last_id == self.calls.last_finished else self.last_rank
            links = [PullRequestLink(url=one, ts=at) for one, (on, at) in self.links.items() if on == self.last_id]
            yield {"session": self.session, "id": self.last_id, "facts": {"linkedPullRequests": links, "rank": rank}}

    def _from_queue(self, line: Line, ts: float) -> Iterator[RawEvent]:
        prompt = prompts.from_blocks(messages.blocks(line.content), line.sender)
        operation = line.operation
        if operation == "enqueue" and not prompt.is_typed:
            yield from self.calls.after_notification(prompt.text, ts)
        if absorbed := self.queue.apply(operation, line.reason, prompt, ts):
            yield self.with_id(absorbed.stem, absorbed.ts, absorbed.prompt.event())

    def _read_context(self, line: Line) -> None:
        if "cwd" not in self.context:
            self.set_folder(line.cwd)
        if "source" not in self.context and line.type in ("user", "assistant"):
            # Only the first line counts, because a session may be resumed through another entrypoint.
            identity = messages.opener(messages.entrypoint(line))
            if self.agent_id:
                identity = {"agent": self.agent_id}
            elif member := prompts.team_member(line):
                identity = member
            elif self.is_continuation and identity.get("agent") == HEADLESS:
                identity = {}  # a person may have opened the session, in the part that is gone
            self.update_context(identity | {"source": SOURCE_NAME})
        if line.git_branch and line.git_branch != self.context.get("branch") and line.git_branch != "HEAD":
            self.update_context({"branch": line.git_branch})

    def _events(self, line: Line, ts: float, is_copied: bool) -> Iterable[RawEvent]:
        if line.type == "assistant":
            return self._from_model(line, ts, is_copied)
        if line.type == "user":
            return self._from_user(line, ts, is_copied)
        match line.type, line.subtype:
            case "attachment", _:
                prompt = prompts.from_blocks(messages.queued_prompt(line), line.sender | as_object(line.attachment))
                return self._prompt(prompt, ts, is_queued=True)
            case "call-started", _:
                return self.calls.started(line.tool_use_id, ts)
            case "system", "compact_boundary":
                trigger = as_text(as_object(line.compact_metadata).get("trigger"))
                compaction = self.with_id("compact", ts, conversation.compacted(trigger))
                self.last_compaction = compaction["id"]
                return [compaction]
            case "system", "turn_duration" if self.is_in_turn:
                return self._end_turn(ts)
            case "system", "turn_duration" if self.stopped_reply_stem and ts != self.stopped_at:
                # Earlier parsers ended the turn only here.
                return [_removal(transcript_id(f"idle-{self.stopped_reply_stem}", ts + JUST_AFTER))]
            case "system", "stop_hook_summary":
                return self._stopped(ts)
            case "system", "local_command":
                return self._local_command(as_text(line.content), line, ts)
            case "system", "api_error":
                return self.retries.after_error(line)
        return []

    def _from_model(self, line: Line, ts: float, is_copied: bool) -> list[RawEvent]:
        model = line.message.model
        is_synthetic = model == "<synthetic>"
        if is_synthetic and (filler := messages.filler(line)):
            # Earlier parsers took it for a reply that ended a turn.
            return [_removal(transcript_id(f"idle-{conversation.reply_stem(filler)}", ts + JUST_AFTER))]
        opening: list[RawEvent] = []
        if self.slash_command and not (self.slash_command.is_announced_as_local or is_synthetic):
            opening += self.complete(self._start_turn_with(self.slash_command), ts)  # without the new model
        self.slash_command, self.stopped_reply_stem, self.retries.digest = None, "", ""
        self.queue.note_answer()
        if not is_synthetic and model != self.context.get("model"):
            self.update_context({"model": model})
        self.is_in_turn = True
        events: list[RawEvent] = []
        for index, block in enumerate(messages.blocks(line.message.content)):
            events += self._block(block, line, index, ts)
        if not is_synthetic and not line.is_aborted_mid_stream:
            events = self.usage.with_usage(self, events, line, ts, is_copied)
        if line.is_api_error_message:
            self.is_in_turn = False
        elif self.last_reply_stem and line.message.stop_reason in _TURN_ENDS:
            events += self._end_turn(ts)
        return opening + events

    def _block(self, block: JSONObject, line: Line, index: int, ts: float) -> list[RawEvent]:
        self.last_reply_stem, kind = "", block.get("type")
        if kind == "text" and (text := as_text(block.get("text"))).strip():
            self.last_reply_stem = conversation.reply_stem(text)
            reply: RawEvent = {"kind": "error" if line.is_api_error_message else "message", "detail": text}
            return [self.with_id(self.last_reply_stem, ts, reply)]
        if kind == "thinking" and as_text(block.get("thinking")).strip():
            return [{"id": f"{line.key}-{index}", "kind": "thinking", "detail": block["thinking"]}]
        if kind == "tool_use" and as_text(block.get("id")):
            return self.calls.requested(block, line, ts, self.cwd)
        return []

    def _stopped(self, ts: float) -> Iterator[RawEvent]:
        """A Stop hook ran. In releases that record no stop reason, this may be the only sign of a turn's end."""
        if self.is_in_turn and self.last_reply_stem and not self.agent_id:
            self.stopped_reply_stem, self.stopped_at = self.last_reply_stem, ts
            yield from self._end_turn(ts)

    def _end_turn(self, ts: float) -> Iterator[RawEvent]:
        self.is_in_turn = False
        if self.agent_id:
            yield conversation.subagent_ended(self.session, ts + JUST_AFTER, Rank.TRANSCRIPT_RESULT)
        elif self.last_reply_stem:
            yield self.with_id(f"idle-{self.last_reply_stem}", ts + JUST_AFTER, conversation.turn_finished())
        else:
            yield conversation.turn_finished(f"{ts:.3f}") | {"ts": ts + JUST_AFTER}
        self.last_reply_stem = ""

    def _from_user(self, line: Line, ts: float, is_copied: bool) -> Iterable[RawEvent]:
        results: list[JSONObject] = []
        rest: list[JSONObject] = []
        for block in messages.blocks(line.message.content):
            (results if block.get("type") == "tool_result" else rest).append(block)
        self.usage.note_user_line(is_prompt=not (results or line.is_meta))
        events: list[RawEvent] = []
        for block in results:
            structured = line.tool_use_result if len(results) == 1 else None
            events += self.calls.finished(block, line, structured, ts, is_copied)
        self.calls.shell_folder, self.retries.digest = line.cwd, ""
        return chain(events, self._from_words(rest, line, ts, has_results=bool(results))) if rest else events

    def _from_words(self, rest: list[JSONObject], line: Line, ts: float, *, has_results: bool) -> Iterator[RawEvent]:
        """Takes the blocks of a user's line that are no results of calls."""
        if not has_results and self._goes_back(line):
            self.is_in_turn = False
            yield self.with_id("rewind", ts - JUST_AFTER, conversation.rewound())
        prompt = prompts.from_blocks(rest, line.sender)
        text = prompts.unwrapped_text(rest)
        if line.is_compact_summary:
            if self.last_compaction:
                yield {"id": self.last_compaction, "detail": text}
        elif text.startswith("[Request interrupted by user"):
            self.is_in_turn, self.slash_command = False, None
            self.queue.note_answer()
            yield from self.calls.close("interrupted")
            yield self.with_id("interrupt", ts, conversation.interrupted())
        elif line.is_meta and line.prompt_source is None and not prompts.message_in(text):
            self.expects_local_command = text.startswith(("<local-command-caveat>", "Caveat:"))
        elif text.startswith(_LOCAL_TAGS) or (self.expects_local_command and prompts.slash_command(text)):
            yield from self._local_command(text, line, ts)
        else:
            yield from self._prompt(prompt, ts, is_queued=has_results)

    def _prompt(self, prompt: Prompt, ts: float, *, is_queued: bool) -> Iterator[RawEvent]:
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
                yield from self.calls.close("unfinished")
                self.prompt_count += prompt.is_typed
            yield self.with_id(stem, ts, event)
        if not prompt.is_typed:
            yield from self.calls.after_notification(prompt.text, ts)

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

    def _goes_back(self, line: Line) -> bool:
        """After `/rewind` or an edited prompt, the next line's parent is from before the latest typed prompt."""
        return self._prompts_up_to_parent(line) < self.prompt_count and not line.is_compact_summary

    def _prompts_up_to_parent(self, line: Line) -> int:
        parent = line.parent_uuid
        return 0 if parent is None else self.prompts_before.get(as_text(parent), self.prompt_count)

    def _local_command(self, text: str, line: Line, ts: float) -> Iterator[RawEvent]:
        """A slash command, a `!` command or a `#` note, or its output. Most of them start no turn."""
        is_announced, self.expects_local_command = self.expects_local_command, False
        slash, shell, note = prompts.slash_command(text), tagged(text, "bash-input"), tagged(text, "user-memory-input")
        if summary := slash or (shell and f"! {shell}") or (note and f"# {note}"):
            event_id, is_local = f"local-{line.key}", is_announced or line.type == "system"
            self.slash_command = SlashCommand(event_id, slash, ts, is_local or self.is_in_turn) if slash else None
            self.is_in_turn &= slash not in _LEAVING_COMMANDS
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
        yield from self._prompt(Prompt(command.text, is_typed=True), command.ts, is_queued=self.is_in_turn)


def _removal(event_id: str) -> RawEvent:
    return {"id": event_id, "removed": True}
