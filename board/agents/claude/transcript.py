"""Reads one Claude Code transcript: sorts its lines into conversations, and keeps their titles."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from board.agents.claude import dialect
from board.agents.claude.thread import Thread
from board.agents.claude.tools import text_of
from board.agents.shared.conversation import text_key
from board.agents.shared.json_values import as_object, as_text
from board.agents.shared.transcripts import LineParser, NotUnderstood
from board.model import fields
from board.model.event import JSONObject, RawEvent
from board.model.jsontext import decode

_CONVERSATION = ("user", "assistant", "system", "attachment", "call-started")
_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle"}
_NOTHING_TO_SHOW = frozenset(
    "agent-name agent-setting agent-color last-prompt cost-state declined-call queue-operation tools-used mode "
    "permission-mode atis-latch progress pr-link tag worktree-state".split()
)
_COPIED_IF_OLDER_SECONDS = 0.5


def recognises(line: JSONObject) -> bool:
    return line.get("type") in ("user", "assistant") and "sessionId" in line and "message" in line


class Transcript(LineParser):
    threads: dict[str, Thread] = {}
    opened_at: float | None = None
    sidechains: dict[str, str] = {}
    """Releases before 2.0 mix subagents into the file. This maps each one's latest lines to its id."""
    summaries: dict[str, str] = {}
    """Titles from the same releases, by the line that they sum up, which may be in another file."""

    def feed(self, line: JSONObject) -> Iterable[RawEvent]:
        kind = as_text(line.get("type"))
        ts = fields.timestamp(line["timestamp"]) if line.get("timestamp") else None
        self.opened_at = self.opened_at or ts
        if kind in _CONVERSATION:
            return self._converse(line, ts)
        if kind in _TITLES:
            return self._thread(line).retitle(as_text(line.get(_TITLES[kind])), by_person=kind == "custom-title")
        if kind == "summary":
            self.summaries[as_text(line.get("leafUuid"))] = as_text(line.get("summary"))
        elif kind not in _NOTHING_TO_SHOW and not kind.startswith(("api-request", "file-history")):
            raise NotUnderstood(f"line type {kind[:40]!r}")
        return []

    def _converse(self, line: JSONObject, ts: float | None) -> Iterator[RawEvent]:
        thread = self._thread(line)
        ts = ts or thread.last_ts
        if not ts:
            raise NotUnderstood("line with no time")
        # A fork starts its file, and only then copies the older history into it.
        is_copied = "forkedFrom" in line or ts < (self.opened_at or 0) - _COPIED_IF_OLDER_SECONDS
        yield from thread.read(line, ts, is_copied)
        if title := self.summaries.pop(as_text(line.get("uuid")), None):
            yield from thread.retitle(title, by_person=False)

    def _thread(self, line: JSONObject) -> Thread:
        root = fields.session_id(line.get("sessionId") or Path(self.path).stem)
        agent_id = self._agent_of(line)
        session = dialect.subagent_session(agent_id) if agent_id else root
        if session not in self.threads:
            self.threads[session] = Thread(session, agent_id, root)
        thread = self.threads[session]
        if agent_id and not thread.call:
            self._introduce(thread, line)
        return thread

    def _agent_of(self, line: JSONObject) -> str:
        if agent_id := as_text(line.get("agentId")):
            return agent_id
        if "isSidechain" not in line:
            name = os.path.basename(self.path)
            return name.removeprefix("agent-").removesuffix(".jsonl") if name.startswith("agent-") else ""
        if not line["isSidechain"]:
            return ""
        uuid = as_text(line.get("uuid"))
        self.sidechains[uuid] = self.sidechains.get(as_text(line.get("parentUuid"))) or uuid
        return self.sidechains[uuid]

    def _introduce(self, thread: Thread, line: JSONObject) -> None:
        """Finds a subagent's type and caller: in the file beside its own, or in the call that holds its task."""
        try:
            meta = as_object(decode(Path(self.path).with_suffix(".meta.json").read_bytes()))
        except (OSError, ValueError):
            meta = {}
        if meta:
            caller = as_text(meta.get("parentAgentId"))
            thread.parent = dialect.subagent_session(caller) if caller else thread.parent
            thread.introduce({"subagent_type": meta.get("agentType"), "description": meta.get("description")})
        elif thread.last_ts == 0 and (main := self.threads.get(thread.parent)):
            task = text_key(text_of(as_object(line.get("message")).get("content")))
            for call in main.open_calls.values():
                if not call.child and text_key(as_text(call.given.get("prompt"))) == task:
                    call.child = thread.agent_id
                    thread.introduce(call.given)
                    break
