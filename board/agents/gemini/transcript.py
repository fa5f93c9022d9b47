"""Reads one Gemini CLI chat. It records what the model is to remember, and the board keeps what happened."""

from collections.abc import Iterable

from board.agents.gemini import installation
from board.agents.gemini.chat import Chat
from board.agents.gemini.tools import words_of
from board.agents.shared import conversation
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.agents.shared.transcripts import LineParser, NotUnderstood
from board.model import fields
from board.model.event import JSONObject, RawEvent

_SNAPSHOT = "<state_snapshot>"
_REWRITING_SECONDS = 1


def recognises(line: JSONObject) -> bool:
    return "sessionId" in line and "projectHash" in line


class ChatFile(LineParser):
    chat: Chat | None = None
    was_reopened: bool = False
    """A resume and a compression both begin by naming the session again."""
    copying_until: float = 0
    """A compression writes the messages that it keeps again, under new ids."""

    def feed(self, line: JSONObject) -> Iterable[RawEvent]:
        if "sessionId" in line:
            return self._begin(line)
        if (chat := self.chat) is None:
            raise NotUnderstood("line before the session's header")
        if "$set" in line:
            return self._set(chat, as_object(line["$set"]))
        if "$patch" in line:
            self.copying_until = 0
            return []
        if "$rewindTo" in line:
            # The CLI also takes back a cancelled prompt this way.
            is_asked_for = chat.last_event and not chat.last_event["id"].startswith("interrupt-")
            at = chat.last_ts + 2 * conversation.JUST_AFTER
            return chat.note("rewind", conversation.rewound(), at) if is_asked_for and not chat.is_in_turn else []
        if "type" not in line:
            raise NotUnderstood(f"operation {next(iter(line), '')[:40]!r}")
        ts = fields.timestamp(line["timestamp"]) if line.get("timestamp") else chat.last_ts
        if chat.parent and not chat.last_event:
            chat.learn(name=self._subagent_name(words_of(line.get("content"))))
        was_reopened, self.was_reopened = self.was_reopened, False
        if was_reopened and _is_snapshot(chat, line):
            self.copying_until = ts + _REWRITING_SECONDS
            return _compacted(chat, line)
        return [] if ts <= self.copying_until and not line.get("model") else chat.read(line, ts)

    def _begin(self, header: JSONObject) -> Iterable[RawEvent]:
        session = fields.session_id(header["sessionId"])
        if self.chat is None or self.chat.session != session:
            is_subagent = header.get("kind") == "subagent"
            parent = installation.parent_of(self.path) if is_subagent else ""
            self.chat = Chat(session, session if is_subagent else "", parent)
            self.chat.last_ts = fields.timestamp(header.get("startTime") or 0)
            self.chat.learn(source=installation.SOURCE_NAME, agent=self.chat.agent_id, parent=parent)
            self.chat.learn_folder(installation.folder_of(self.path))
        return self._set(self.chat, {"summary": header.get("summary")})

    def _subagent_name(self, task: str) -> str:
        """Empty where the calls with this task leave a doubt. The call's result then names it."""
        asked = (as_object(call.get("args")) for call in installation.latest_calls_of_parent(self.path))
        names = {as_text(given.get("agent_name")) for given in asked if given.get("prompt") == task}
        return names.pop() if len(names) == 1 else ""

    def _set(self, chat: Chat, changes: JSONObject) -> Iterable[RawEvent]:
        self.was_reopened |= "sessionId" in changes
        # Older releases write the whole history here, which holds nothing new but a compression's summary.
        for message in as_objects(changes.get("messages")):
            if _is_snapshot(chat, message):
                return _compacted(chat, message)
        # A subagent's summary is its answer.
        title = "" if chat.agent_id else as_text(changes.get("summary"))
        return chat.retitle(title, by_person=False) if title else []


def _is_snapshot(chat: Chat, message: JSONObject) -> bool:
    is_new = as_text(message.get("id")) not in chat.ids
    return is_new and message.get("type") == "user" and _SNAPSHOT in words_of(message.get("content"))


def _compacted(chat: Chat, message: JSONObject) -> Iterable[RawEvent]:
    chat.ids[as_text(message.get("id"))] = ""
    event = conversation.compacted("auto" if chat.is_in_turn else "manual") | {"detail": words_of(message["content"])}
    return chat.note("compact", event, fields.timestamp(message.get("timestamp") or chat.last_ts))
