"""Reads one Codex rollout, of any generation, and tells a session's own lines from those that it inherited."""

import re
from collections.abc import Iterable

from board.agents.codex.installation import title_of
from board.agents.codex.thread import OPENING_ID, Thread, prompt
from board.agents.codex.tools import text_of
from board.agents.shared.conversation import JUST_AFTER, ranked
from board.agents.shared.json_values import as_number, as_object, as_text
from board.agents.shared.transcripts import LineParser, NotUnderstood
from board.model import fields
from board.model.event import JSONObject, RawEvent
from board.model.revision import Rank

_READ = ("event_msg", "response_item", "turn_context", "token_usage_record", "compacted")
_NOTHING_TO_SHOW = ("world_state", "inter_agent_communication_metadata")
_TIME_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
_ID_IN_FILE_NAME = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=\.jsonl)")
_COPYING_PAUSE_SECONDS = 1


def recognises(line: JSONObject) -> bool:
    return (line.get("type") == "session_meta" and "payload" in line) or _is_bare_header(line)


def _is_bare_header(line: JSONObject) -> bool:
    """The first releases wrote this, then the model's items with no wrapping and no time."""
    return "type" not in line and {"id", "timestamp", "instructions"} <= line.keys()


class Rollout(LineParser):
    thread: Thread | None = None
    ancestor: str = ""
    """The session whose header may come next, before a copy of its history."""
    own_from_ordinal: float = 0
    is_bare: bool = False
    last_ts: float = 0

    def feed(self, line: JSONObject) -> Iterable[RawEvent]:
        if "thread_name" in line:
            title = {"session": line.get("id"), "id": OPENING_ID, "title": line["thread_name"]}
            return [title | ranked(Rank.TRANSCRIPT)]
        kind, payload = as_text(line.get("type")), as_object(line.get("payload"))
        ts = fields.timestamp(line["timestamp"]) if line.get("timestamp") else self.last_ts + JUST_AFTER
        pause, self.last_ts = ts - self.last_ts, ts
        if recognises(line):
            self.is_bare = kind != "session_meta"
            self._begin(payload or line, ts)
            return []
        if self.is_bare and "payload" not in line:
            kind, payload = _wrapped(line)
        if kind in _NOTHING_TO_SHOW:
            return []
        if kind not in _READ:
            raise NotUnderstood(f"line type {kind[:40]!r}")
        thread = self.thread or self._begin({"id": self._id_in_name()}, ts)
        self.ancestor = ""
        if self._is_inherited(thread, line, payload, pause) and thread.agent_id:
            # A subagent's row shows its own work. Only the running total goes on from its parent's.
            thread.meter.counted(as_object(payload.get("info")))
            return []
        if thread.opening and not thread.agent_id and kind == "event_msg":
            thread.opening["title"] = title_of(thread.session, self.path) or None
        return thread.read(kind, payload, ts)

    def _begin(self, meta: JSONObject, ts: float) -> Thread:
        session, thread = fields.session_id(meta.get("id")), self.thread
        forked_from = as_text(meta.get("forked_from_id"))
        if thread and session == self.ancestor:
            thread.is_copy, thread.meter.is_inherited = True, False
            thread.meter.lineage, self.ancestor = forked_from or session, forked_from
        if thread and (thread.is_copy or session == thread.session):
            return thread
        role = as_object(meta.get("source")).get("subagent")
        spawn = as_object(as_object(role).get("thread_spawn")) | {name: value for name, value in meta.items() if value}
        parent = as_text(spawn.get("parent_thread_id"))
        is_subagent = bool(role) or meta.get("thread_source") == "subagent"
        thread = self.thread = Thread(session, session if is_subagent else "", parent)
        name = spawn.get("agent_nickname") or spawn.get("agent_role") or as_object(role).get("other") or role
        thread.introduce(spawn, as_text(name), min(ts, fields.timestamp(meta.get("timestamp") or ts)))
        thread.meter.lineage = forked_from or session
        thread.meter.is_inherited = "history_base" in meta
        self.ancestor = forked_from or parent
        self.own_from_ordinal = as_number(meta.get("subagent_history_start_ordinal")) or 0
        return thread

    def _is_inherited(self, thread: Thread, line: JSONObject, payload: JSONObject, pause: float) -> bool:
        """Copies are stamped with the time of copying. Older releases do not say where they end."""
        if self.own_from_ordinal:
            thread.is_copy = (as_number(line.get("ordinal")) or 0) < self.own_from_ordinal
        elif thread.is_copy:
            turn = as_text(payload.get("turn_id"))
            is_newer = bool(_TIME_ORDERED_ID.match(turn) and _TIME_ORDERED_ID.match(thread.session))
            thread.is_copy = not (is_newer and turn > thread.session) and pause < _COPYING_PAUSE_SECONDS
        return thread.is_copy

    def _id_in_name(self) -> str:
        if found := _ID_IN_FILE_NAME.search(self.path):
            return found[0]
        raise NotUnderstood("line before the session's header")


def _wrapped(item: JSONObject) -> tuple[str, JSONObject]:
    """A line of the first releases, as the later ones would write it."""
    if "record_type" in item:
        return _NOTHING_TO_SHOW[0], {}
    if item.get("type") == "message" and prompt(text := text_of(item.get("content")))["kind"] == "prompt":
        return "event_msg", {"type": "user_message" if item.get("role") == "user" else "agent_message", "message": text}
    return "response_item", item
