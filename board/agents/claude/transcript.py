"""Parses a Claude Code transcript: finds the session that each line belongs to, and handles titles."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import UNSET

from board.agents.claude import messages, side_files, usage
from board.agents.claude.calls import ToolCalls
from board.agents.claude.events import ClaudeEventBuilder
from board.agents.claude.lines import Line
from board.agents.claude.tools import text_of
from board.agents.shared.conversation import text_key
from board.agents.shared.json_values import as_object, as_struct, as_text
from board.agents.shared.transcripts import LineParser, NotUnderstood
from board.model import fields
from board.model.event import JSONObject, RawEvent

_CONVERSATION_TYPES = ("user", "assistant", "system", "attachment", "call-started")
_IGNORED_TYPES = frozenset(
    "agent-name agent-setting agent-color last-prompt declined-call tools-used mode permission-mode tag "
    "worktree-state attribution-snapshot content-replacement bridge-session fork-context-ref task-summary "
    "speculation-accept relocated frame-link atis-latch isolation-latch".split()
)
_IGNORED_PREFIXES = ("api-request", "file-history", "marble-origami")
_COPIED_IF_OLDER_SECONDS = 0.5


def recognises(line: JSONObject) -> bool:
    """Qwen Code's lines have the same outer fields, but their message has `parts`."""
    is_message = line.get("type") in ("user", "assistant") and "sessionId" in line and "message" in line
    return is_message and "parts" not in as_object(line["message"])


class ClaudeParser(LineParser):
    """Parses one transcript, which may hold a session and its subagents."""

    builders: dict[str, ClaudeEventBuilder] = {}
    opened_at: float | None = None
    """The time of the file's first line."""
    has_seen_uuid: bool = False
    sidechains: dict[str, str] = {}
    """Maps a line's uuid to its subagent's id, for releases before 2.0, which mix subagents into the main file."""
    summaries: dict[str, str] = {}
    """The titles that those releases write, by the uuid of the last line summarised. That may be in another file."""

    decoder = msgspec.json.Decoder(Line)

    def feed(self, given: JSONObject | Line) -> Iterable[RawEvent]:
        line = given if type(given) is Line else as_struct(given, Line)
        kind = line.type
        ts = fields.timestamp(line.timestamp) if line.timestamp else None
        self.opened_at = self.opened_at or ts
        if not self.has_seen_uuid and line.uuid:
            # Lines of every type form one chain. If the first link has a parent, the chain's start is missing.
            self.has_seen_uuid = True
            if line.parent_uuid:
                self._builder_for(line).is_continuation = True
        if kind in _CONVERSATION_TYPES:
            return self._read_conversation_line(line, ts)
        if kind in usage.LINE_TYPES:
            builder = self._builder_for(line)
            ts = ts or builder.last_ts
            if kind == "progress" and not (line.data.agent_id or line.data.message):
                return builder.read_note(line, ts)  # of a hook or a command, as a third of some files' lines are
            is_copied = self._is_copied(line, ts)
            events = [] if is_copied else builder.calls.progressed(line)
            return [*events, *builder.usage.read_line(builder, line, ts, is_copied), *builder.read_note(line, ts)]
        if kind in ("queue-operation", "api-request"):
            return self._builder_for(line).read_note(line, ts) if ts else []
        if kind == "pr-link":
            builder = self._builder_for(line)
            ts = ts or builder.last_ts
            return builder.read_link(line.pr_url, ts, self._is_copied(line, ts))
        if kind in ("custom-title", "ai-title"):
            title = line.custom_title if kind == "custom-title" else line.ai_title
            return self._builder_for(line).set_title(title, by_person=kind == "custom-title")
        if kind == "summary":
            self.summaries[line.leaf_uuid] = line.summary
        elif kind not in _IGNORED_TYPES and not kind.startswith(_IGNORED_PREFIXES):
            raise NotUnderstood(f"line type {kind[:40]!r}")
        return []

    def _read_conversation_line(self, line: Line, ts: float | None) -> list[RawEvent]:
        builder = self._builder_for(line)
        ts = ts or builder.last_ts
        if not ts:
            raise NotUnderstood("line with no time")
        events = builder.read(line, ts, self._is_copied(line, ts))
        if self.summaries and (title := self.summaries.pop(as_text(line.uuid), None)):
            events += builder.set_title(title, by_person=False)
        return events

    def _is_copied(self, line: Line, ts: float) -> bool:
        """A fork writes its first line, and then copies the older history. So older lines are copies."""
        return line.forked_from is not UNSET or ts < (self.opened_at or 0) - _COPIED_IF_OLDER_SECONDS

    def _builder_for(self, line: Line) -> ClaudeEventBuilder:
        root = fields.session_id(line.session_id or Path(self.path).stem)
        agent_id = line.agent_id or ("" if line.is_sidechain is False else self._subagent_id(line))
        session = messages.subagent_session(agent_id) if agent_id else root
        if session not in self.builders:
            self.builders[session] = ClaudeEventBuilder(session, agent_id, root, calls=ToolCalls(session, self.path))
        builder = self.builders[session]
        if agent_id:
            # A caller's line may be written after its subagent's first, so the first reply reads the files again.
            is_first_reply = line.type == "assistant" and "model" not in builder.context
            if not builder.subagent_call or (is_first_reply and builder.parent == root):
                self._identify_subagent(builder, line)
        return builder

    def _subagent_id(self, line: Line) -> str:
        """For a line that does not name its subagent."""
        if line.is_sidechain is UNSET:
            name = os.path.basename(self.path)
            return name.removeprefix("agent-").removesuffix(".jsonl") if name.startswith("agent-") else ""
        if not line.is_sidechain:
            return ""
        uuid = as_text(line.uuid)
        self.sidechains[uuid] = self.sidechains.get(as_text(line.parent_uuid)) or uuid
        return self.sidechains[uuid]

    def _identify_subagent(self, builder: ClaudeEventBuilder, line: Line) -> None:
        """Finds a subagent's type and caller in its metadata file, or else in the open call that has its task."""
        if meta := side_files.subagent_metadata(self.path):
            caller = side_files.calling_subagent(self.path, meta)
            builder.parent = messages.subagent_session(caller) if caller else builder.parent
            builder.describe_subagent({"subagent_type": meta.get("agentType"), "description": meta.get("description")})
        elif builder.last_ts == 0 and (main := self.builders.get(builder.parent)):
            task = text_key(text_of(line.message.content))
            for call in main.calls.open.values():
                if not call.child and text_key(as_text(call.arguments.get("prompt"))) == task:
                    call.child = builder.agent_id
                    builder.describe_subagent(call.arguments)
                    break
