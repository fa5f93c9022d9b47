"""Parses a Codex rollout of any release, and separates the session's own lines from the lines that it inherited."""

import re
from collections.abc import Iterable

from board.agents.codex.events import OPENING_ID, CodexEventBuilder
from board.agents.codex.installation import title_of
from board.agents.codex.prompts import prompt
from board.agents.codex.tools import text_of
from board.agents.shared.conversation import JUST_AFTER, ranked
from board.agents.shared.json_values import as_number, as_object, as_text
from board.agents.shared.transcripts import LineParser, NotUnderstood
from board.model import fields
from board.model.event import JSONObject, RawEvent
from board.model.revision import Rank

_KNOWN_TYPES = ("event_msg", "response_item", "turn_context", "token_usage_record", "compacted")
_IGNORED_TYPES = ("world_state", "inter_agent_communication_metadata")
_TIME_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
_ID_IN_FILE_NAME = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=(?:_[0-9a-f-]{36})?\.jsonl)")
_COPYING_PAUSE_SECONDS = 1
_IMPORTED_TURN = "external-import-turn"


def recognises(line: JSONObject) -> bool:
    return (line.get("type") == "session_meta" and "payload" in line) or _is_bare_header(line)


def _is_bare_header(line: JSONObject) -> bool:
    """The first releases wrote this header, and then the model's items with no wrapper and no time."""
    return "type" not in line and {"id", "timestamp", "instructions"} <= line.keys()


class CodexParser(LineParser):
    """Parses one rollout, or the index of titles."""

    builder: CodexEventBuilder | None = None
    ancestor: str = ""
    """The session that this one was forked from. If its header comes next, a copy of its history follows."""
    own_from_ordinal: float = 0
    """In a subagent's rollout, the first line that is not inherited."""
    is_bare: bool = False
    last_ts: float = 0

    def feed(self, line: JSONObject) -> Iterable[RawEvent]:
        if "thread_name" in line:
            return [ranked(Rank.TRANSCRIPT) | {"session": line["id"], "id": OPENING_ID, "title": line["thread_name"]}]
        kind, payload = as_text(line.get("type")), as_object(line.get("payload"))
        ts = fields.timestamp(line["timestamp"]) if line.get("timestamp") else self.last_ts + JUST_AFTER
        pause, self.last_ts = ts - self.last_ts, ts
        if recognises(line):
            self.is_bare = kind != "session_meta"
            self._begin(payload or line, ts)
            return []
        if self.is_bare and "payload" not in line:
            kind, payload = _modernised(line)
        if kind in _IGNORED_TYPES:
            return []
        if kind not in _KNOWN_TYPES:
            raise NotUnderstood(f"line type {kind[:40]!r}")
        builder = self.builder or self._begin_without_header(ts)
        self.ancestor = ""
        if self._is_inherited(builder, line, payload, pause) and builder.agent_id:
            # A subagent's row shows only its own work, but its running total continues its parent's.
            builder.tokens.from_running_total(as_object(payload.get("info")), ts)
            if "thread_settings" in payload:
                builder.tokens.read_settings(as_object(payload["thread_settings"]))
            return []
        if kind == "event_msg" and payload.get("type") in ("task_started", "turn_started"):
            builder.turn = as_text(payload.get("turn_id"))
        elif kind == "turn_context" and builder.turn.startswith(_IMPORTED_TURN):
            builder.turn = as_text(payload.get("turn_id"))  # only a turn that Codex runs itself has a context
        if builder.turn.startswith(_IMPORTED_TURN):
            return builder.read_imported(kind, payload, ts)
        if builder.opening and not builder.agent_id and kind == "event_msg":
            builder.opening["title"] = title_of(builder.session, self.path) or None
        return builder.read(kind, payload, ts)

    def _begin(self, meta: JSONObject, ts: float) -> CodexEventBuilder:
        session, builder = fields.session_id(meta.get("id")), self.builder
        forked_from = as_text(meta.get("forked_from_id"))
        if builder and session == self.ancestor:
            builder.is_copy, builder.tokens.is_inherited = True, False
            builder.tokens.origin, self.ancestor = forked_from or session, forked_from
        if builder and (builder.is_copy or session == builder.session):
            return builder
        role = as_object(meta.get("source")).get("subagent")
        spawn = as_object(as_object(role).get("thread_spawn")) | {name: value for name, value in meta.items() if value}
        parent = as_text(spawn.get("parent_thread_id"))
        is_subagent = bool(role) or meta.get("thread_source") == "subagent"
        builder = self.builder = CodexEventBuilder(session, session if is_subagent else "", parent)
        name = spawn.get("agent_nickname") or spawn.get("agent_role") or as_object(role).get("other") or role
        builder.read_header(spawn, as_text(name), min(ts, fields.timestamp(meta.get("timestamp") or ts)))
        builder.tokens.origin = forked_from or session
        builder.tokens.is_inherited = "history_base" in meta
        if as_object(meta.get("history_base")).get("thread_id") == session:
            builder.mark_as_continuation()
        self.ancestor = forked_from or parent
        self.own_from_ordinal = as_number(meta.get("subagent_history_start_ordinal")) or 0
        return builder

    def _is_inherited(self, builder: CodexEventBuilder, line: JSONObject, payload: JSONObject, pause: float) -> bool:
        """Older releases do not mark the end of the copies, so a pause or a turn newer than the session ends them."""
        if self.own_from_ordinal:
            builder.is_copy = (as_number(line.get("ordinal")) or 0) < self.own_from_ordinal
        elif builder.is_copy:
            turn = as_text(payload.get("turn_id"))
            is_newer = bool(_TIME_ORDERED_ID.match(turn) and _TIME_ORDERED_ID.match(builder.session))
            builder.is_copy = not (is_newer and turn > builder.session) and pause < _COPYING_PAUSE_SECONDS
        return builder.is_copy

    def _begin_without_header(self, ts: float) -> CodexEventBuilder:
        """The file was cut, so only its name says which session it belongs to."""
        found = _ID_IN_FILE_NAME.search(self.path)
        if found is None:
            raise NotUnderstood("line before the session's header")
        builder = self._begin({"id": found[0]}, ts)
        builder.mark_as_continuation()
        return builder


def _modernised(item: JSONObject) -> tuple[str, JSONObject]:
    """Converts a line of the first releases to the type and payload that later releases write."""
    if "record_type" in item:
        return _IGNORED_TYPES[0], {}
    if item.get("type") == "message" and prompt(text := text_of(item.get("content")))["kind"] == "prompt":
        return "event_msg", {"type": "user_message" if item.get("role") == "user" else "agent_message", "message": text}
    return "response_item", item
