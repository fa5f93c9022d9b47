"""One Gemini CLI session, message by message into events. A message is written again each time that it changes."""

from collections.abc import Iterator

from board.agents.gemini import tools
from board.agents.shared import calls, conversation
from board.agents.shared.conversation import JUST_AFTER, ranked
from board.agents.shared.event_builder import EventBuilder, given_up
from board.agents.shared.json_values import as_number, as_object, as_objects, as_text
from board.agents.shared.transcripts import NotUnderstood
from board.model import fields
from board.model.event import JSONObject, RawEvent
from board.model.revision import Rank, merge

_FINAL = ("success", "error", "cancelled")
_SHELL_ESCAPE = "I ran the following shell command:\n```sh\n"
_MOST_CHANGING = 20


def turn_stem(prompt: str) -> str:
    return f"idle-{conversation.prompt_stem(prompt)}"


class Chat(EventBuilder):
    ids: dict[str, str] = {}
    """Every message seen, with the event that carries its usage."""
    settled: dict[str, list[str]] = {}
    """For the latest messages, the ids of the words and of the results that are told."""
    open_calls: dict[str, str] = {}
    """Each with the id of its wait, if it asks a question."""
    turn: str = "idle"
    is_in_turn: bool = False
    cancelled_at: float = 0
    ending: tuple[str, str] | None = None
    """The reply that seemed to end the turn, and the event that says so."""

    def read(self, message: JSONObject, ts: float) -> Iterator[RawEvent]:
        message_id, kind = as_text(message.get("id")) or f"{ts:.3f}", as_text(message.get("type"))
        if kind not in ("gemini", "user", "info", "warning", "error"):
            raise NotUnderstood(f"message type {kind[:40]!r}")
        is_new = message_id not in self.ids
        self.ids.setdefault(message_id, "")
        if kind == "gemini":
            # Older releases record a call that was cancelled only after the cancelling.
            states = {call.get("status") == "cancelled" for call in as_objects(message.get("toolCalls"))}
            ts = self.cancelled_at - JUST_AFTER if self.cancelled_at and states == {True} else ts
            return self.complete(self._from_model(message_id, message, ts, is_new), ts)
        if not is_new:
            return iter(())
        return self.complete(
            self._from_user(message, ts) if kind == "user" else self._notice(message_id, message, ts), ts
        )

    def note(self, stem: str, event: RawEvent, ts: float) -> Iterator[RawEvent]:
        return self.complete([self.numbered(stem, event)], ts)

    def _from_user(self, message: JSONObject, ts: float) -> Iterator[RawEvent]:
        content = message.get("content")
        text = tools.typed(tools.words_of(content))
        if tools.is_injected(text) or any("functionResponse" in part for part in as_objects(content)):
            return
        if text.startswith(_SHELL_ESCAPE):
            command, _, output = text.removeprefix(_SHELL_ESCAPE).partition("\n```")
            note = {"kind": "other" if self.is_in_turn else "session", "summary": f"! {command}"}
            yield self.numbered("local", note | {"detail": output.partition("```\n")[2].removesuffix("```") or None})
            return
        shown = "\n".join([tools.words_of(message.get("displayContent")) or text, *tools.attachments_of(content)])
        if not shown.strip():
            return
        yield from self._close_calls("unfinished")
        self.turn, self.is_in_turn, self.ending, self.cancelled_at = turn_stem(text), True, None, 0
        event = {"kind": "prompt", "detail": shown.strip()}
        is_task = self.agent_id and not self.last_event
        yield event | {"id": "start"} if is_task else self.numbered(conversation.prompt_stem(text), event)

    def _notice(self, message_id: str, message: JSONObject, ts: float) -> Iterator[RawEvent]:
        text = tools.words_of(message.get("content")).strip()
        if text in ("Request cancelled.", "User cancelled the request."):
            self.is_in_turn, self.cancelled_at = False, ts
            yield from self._close_calls("interrupted")
            yield self.numbered("interrupt", conversation.interrupted())
        elif text and message["type"] == "error":
            self.is_in_turn = False
            yield from self._close_calls("unfinished")
            yield {"id": message_id, "kind": "error", "detail": text}
        elif text and self.last_event:
            yield {"id": message_id, "kind": "other" if self.is_in_turn else "session", "detail": text}

    def _from_model(self, message_id: str, message: JSONObject, ts: float, is_new: bool) -> Iterator[RawEvent]:
        made = as_objects(message.get("toolCalls"))
        if not (made or "model" in message or "tokens" in message) and type(message.get("content")) is list:
            return  # the CLI's own words, put in the model's mouth
        self.learn(model=as_text(message.get("model")))
        if is_new:
            self.is_in_turn = not self.cancelled_at
            self.settled = dict([*self.settled.items(), (message_id, [])][-_MOST_CHANGING:])
        events = []
        if (told := self.settled.get(message_id)) is not None:
            events = [event for event in self._words(message_id, message) if event["id"] not in told]
            told += [event["id"] for event in events]
        has_reply = any(event["kind"] == "message" for event in events)
        for index, call in enumerate(made if message_id in self.settled else ()):
            events += self._call(message_id, as_text(call.get("id")) or f"{message_id}-{index}", call, ts)
        yield from self._with_usage(message_id, message, events)
        if has_reply and not self.agent_id:
            # Nothing marks a turn's end, and a message's calls are added to it only after its words.
            self.ending = message_id, self.numbered(self.turn, {})["id"]
        if self.ending and self.ending[0] == message_id and (has_reply or made):
            finished = conversation.turn_finished("") | {"session": self.session, "id": self.ending[1]}
            yield finished | {"ts": ts + JUST_AFTER, "removed": bool(made) or None} | ranked(Rank.TRANSCRIPT)
            self.is_in_turn, self.ending = bool(made), None if made else self.ending

    def _words(self, message_id: str, message: JSONObject) -> Iterator[RawEvent]:
        thoughts = [
            ": ".join(filter(None, (as_text(thought.get("subject")), as_text(thought.get("description")))))
            for thought in as_objects(message.get("thoughts"))
        ]
        if any(thoughts):
            yield {"id": f"{message_id}-thinking", "kind": "thinking", "detail": "\n\n".join(thoughts)}
        if (text := tools.words_of(message.get("content"))).strip():
            yield {"id": message_id, "kind": "message", "detail": text}

    def _with_usage(self, message_id: str, message: JSONObject, events: list[RawEvent]) -> list[RawEvent]:
        """Its input includes what was cached, and its output leaves out the thoughts."""
        tokens = {name: int(as_number(count) or 0) for name, count in as_object(message.get("tokens")).items()}
        if not any(tokens.values()):
            return events
        usage = {
            "input": max(0, tokens.get("input", 0) - tokens.get("cached", 0)) + tokens.get("tool", 0),
            "output": tokens.get("output", 0) + tokens.get("thoughts", 0),
            "cacheRead": tokens.get("cached", 0),
            "cacheWrite": 0,
            "model": as_text(message.get("model")) or None,
            "request": f"{self.session}-{message_id}",
        }
        if self.ids[message_id]:
            return [{"id": self.ids[message_id], "usage": usage}, *events]
        # Never on a call: the same message may be read with its calls and without.
        if not events or "tool" in events[0] or "kind" not in events[0]:
            events.insert(0, {"id": f"request-{message_id}", **conversation.model_request()})
        self.ids[message_id] = events[0]["id"]
        return [events[0] | {"usage": usage}, *events[1:]]

    def _call(self, message_id: str, call_id: str, call: JSONObject, ts: float) -> Iterator[RawEvent]:
        if call_id in self.settled[message_id]:
            return
        name, given = as_text(call.get("name")) or "Tool", as_object(call.get("args"))
        event = tools.describe_call(name, given, as_text(self.context.get("cwd")))
        if call_id not in self.open_calls:
            self.open_calls[call_id] = ""
            yield merge(event, {"id": call_id, "facts": {"pending": True}})
            if name == tools.QUESTION:
                wait = self.numbered("question", calls.question_wait(event, given))
                self.open_calls[call_id] = wait["id"]
                yield wait | {"ts": ts + JUST_AFTER, "facts": {"call": call_id}}
        if call.get("status") not in _FINAL:
            return
        self.settled[message_id].append(call_id)
        ended = max(ts, fields.timestamp(call.get("timestamp") or ts))
        result = tools.describe_result(call)
        duration = None if result["facts"]["outcome"] == "denied" else round(ended - ts, 3)
        # The version that holds the result says what really ran.
        told = merge(event, {field: value for field, value in result.items() if value is not None})
        yield told | {"id": call_id, "ts": ts, "duration": duration}
        if wait_id := self.open_calls.pop(call_id):
            yield {"id": wait_id, "duration": round(ended - ts, 3)}
        if child := result["facts"]["child"]:
            start = conversation.subagent_started(child, self.session, ts, Rank.HOOK)
            named = {"agent": child, "name": as_text(given.get("agent_name")) or name, "source": self.context["source"]}
            yield start | named | {"detail": as_text(given.get("prompt")) or None}
            yield conversation.subagent_ended(child, ended, Rank.TRANSCRIPT)
        elif name == "complete_task" and result["ok"] and self.agent_id:
            yield conversation.subagent_ended(self.session, ended + JUST_AFTER, Rank.TRANSCRIPT_RESULT)

    def _close_calls(self, outcome: str) -> list[RawEvent]:
        closed, self.open_calls = given_up(self.open_calls, outcome), {}
        return closed
