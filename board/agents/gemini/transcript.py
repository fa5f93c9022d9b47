"""Parses a Gemini CLI chat.

A chat records the model's memory, so the CLI also removes messages from it. The board keeps those messages.
"""

from collections.abc import Iterable

from board.agents.gemini import installation
from board.agents.gemini.events import GeminiEventBuilder
from board.agents.shared import conversation
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.agents.shared.parts import plain_text
from board.agents.shared.transcripts import LineParser, NotUnderstood
from board.model import fields
from board.model.event import JSONObject, RawEvent
from board.model.event_ids import millisecond_of

_SUMMARY_TAG = "<state_snapshot>"
_REWRITING_SECONDS = 1


def recognises(line: JSONObject) -> bool:
    return "sessionId" in line and "projectHash" in line


class GeminiParser(LineParser):
    """Parses one chat: a header, then messages and operations on them."""

    builder: GeminiEventBuilder | None = None
    was_reopened: bool = False
    """Whether the session's id was just written again, as happens at a resume and at a compression."""
    copying_until: float = 0
    """Messages up to this time are copies: a compression writes the messages that it keeps again, under new ids."""

    def feed(self, line: JSONObject) -> Iterable[RawEvent]:
        events = list(self._events(line))
        if self.builder and self.builder.has_callers_id:
            # Earlier releases of the board stored these events in the caller's session.
            caller = self.builder.parent
            events += [RawEvent(session=caller, id=event["id"], removed=True) for event in events]
        return events

    def _events(self, line: JSONObject) -> Iterable[RawEvent]:
        if "sessionId" in line:
            return self._begin(line)
        if (builder := self.builder) is None:
            raise NotUnderstood("line before the session's header")
        if "$set" in line:
            return self._set(builder, as_object(line["$set"]))
        if "$patch" in line:
            self.copying_until = 0
            return []
        if "$rewindTo" in line:
            return _rewound(builder)
        if "type" not in line:
            raise NotUnderstood(f"operation {next(iter(line), '')[:40]!r}")
        ts = fields.timestamp(line["timestamp"]) if line.get("timestamp") else builder.last_ts
        if builder.parent and not builder.last_id and not builder.has_callers_id:
            builder.update_context({"name": self._subagent_name(plain_text(line.get("content")))})
        was_reopened, self.was_reopened = self.was_reopened, False
        if was_reopened and _is_compression_summary(builder, line):
            self.copying_until = ts + _REWRITING_SECONDS
            return _compacted(builder, line)
        return [] if ts <= self.copying_until and not line.get("model") else builder.read(line, ts)

    def _begin(self, header: JSONObject) -> Iterable[RawEvent]:
        session = fields.session_id(header["sessionId"])
        started_at = fields.timestamp(header.get("startTime") or 0)
        is_subagent = header.get("kind") == "subagent"
        parent = installation.parent_of(self.path) if is_subagent else ""
        if has_callers_id := is_subagent and installation.has_callers_id(self.path):
            session, parent = fields.session_id(f"{session}-{millisecond_of(started_at)}"), session
        if self.builder is None or self.builder.session != session:
            builder = self.builder = GeminiEventBuilder(session, session if is_subagent else "", parent)
            builder.started_at = builder.last_ts = started_at
            builder.chat, builder.has_callers_id = self.path, has_callers_id
            builder.update_context({"source": installation.SOURCE_NAME, "agent": builder.agent_id, "parent": parent})
            builder.set_folder(installation.folder_of(self.path))
        return self._set(self.builder, {"summary": header.get("summary")})

    def _subagent_name(self, task: str) -> str:
        """Empty unless all of the parent's calls with this task name the same agent. The result names it later."""
        inputs = (as_object(call.get("args")) for call in installation.latest_calls_of_parent(self.path))
        names = {as_text(arguments.get("agent_name")) for arguments in inputs if arguments.get("prompt") == task}
        return names.pop() if len(names) == 1 else ""

    def _set(self, builder: GeminiEventBuilder, changes: JSONObject) -> Iterable[RawEvent]:
        self.was_reopened |= "sessionId" in changes
        # Older releases write the whole history here. Only a compression's summary in it can be new.
        for message in as_objects(changes.get("messages")):
            if _is_compression_summary(builder, message):
                return _compacted(builder, message)
        # A subagent's `summary` is its answer, not a title.
        title = "" if builder.agent_id else as_text(changes.get("summary"))
        return builder.set_title(title, by_person=False) if title else []


def _rewound(builder: GeminiEventBuilder) -> Iterable[RawEvent]:
    """The CLI also rewinds by itself, to remove a cancelled prompt. That rewind is not shown."""
    if not builder.last_id or builder.last_id.startswith("interrupt@") or builder.is_in_turn:
        return []
    return builder.single_event("rewind", conversation.rewound(), builder.last_ts + 2 * conversation.JUST_AFTER)


def _is_compression_summary(builder: GeminiEventBuilder, message: JSONObject) -> bool:
    is_new = as_text(message.get("id")) not in builder.usage_targets
    return is_new and message.get("type") == "user" and _SUMMARY_TAG in plain_text(message.get("content"))


def _compacted(builder: GeminiEventBuilder, message: JSONObject) -> Iterable[RawEvent]:
    builder.usage_targets[as_text(message.get("id"))] = ""
    event = conversation.compacted("auto" if builder.is_in_turn else "manual")
    event["detail"] = plain_text(message["content"])
    return builder.single_event("compact", event, fields.timestamp(message.get("timestamp") or builder.last_ts))
