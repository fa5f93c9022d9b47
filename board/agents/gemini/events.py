"""Turns the messages of one Gemini CLI session into events. The CLI writes a message again whenever it changes."""

from collections.abc import Iterator

from board.agents.gemini import tools
from board.agents.gemini.installation import SOURCE_NAME
from board.agents.shared import calls, conversation
from board.agents.shared.conversation import JUST_AFTER, ranked, with_facts
from board.agents.shared.json_values import as_object, as_objects, as_text, as_tokens
from board.agents.shared.parts import attachments_of, plain_text
from board.agents.shared.project import branch_at
from board.agents.shared.transcripts import EventBuilder, NotUnderstood
from board.model import fields
from board.model.event import JSONObject, Outcome, RawEvent, RawUsage, only
from board.model.revision import Rank, merge

_FINAL = ("success", "error", "cancelled")
_SHELL_ESCAPE = "I ran the following shell command:\n```sh\n"
_HALTS = (
    "Response stopped ",
    "Response truncated ",
    "The session has reached the maximum number of turns",
    "A potential loop was detected",
    "Agent execution stopped",
    "Sending this message (",
)
"""The starts of the notices, which are not typed as errors, with which the CLI gives up a turn."""
_MOST_MESSAGES_TRACKED = 20
_NUDGE_WITHIN_SECONDS = 10
_RECORDED_WITHIN_SECONDS = 3
_TASK_WITHIN_SECONDS = 10


def turn_end_stem(prompt: str) -> str:
    return f"idle-{conversation.prompt_stem(prompt)}"


class GeminiEventBuilder(EventBuilder):
    """Builds the events of one session, and remembers which parts of each message already have events."""

    chat: str = ""
    """The path of the file that is being read."""
    usage_targets: dict[str, str] = {}
    """Maps every message seen to the id of the event that carries its usage, if it has usage."""
    emitted: dict[str, list[str]] = {}
    """For each of the latest messages, the ids of its text events and finished calls."""
    open_calls: dict[str, str] = {}
    """Maps each call with no result to the id of its wait if the call asks a question."""
    detached: dict[str, str] = {}
    """Maps the pid of each command that was left running in the background to the id of its call."""
    has_callers_id: bool = False
    """Whether this is a subagent whose chat has its caller's id, so that its caller's chat cannot report its end."""
    started_at: float = 0
    turn_end_stem: str = "idle"
    is_in_turn: bool = False
    cancelled_at: float = 0
    ending: tuple[str, str] | None = None
    """The id of the message that seemed to end the turn, and the id of the `idle` event that followed."""

    def read(self, message: JSONObject, ts: float) -> Iterator[RawEvent]:
        message_id, kind = as_text(message.get("id")) or f"{ts:.3f}", as_text(message.get("type"))
        if kind not in ("gemini", "user", "info", "warning", "error"):
            raise NotUnderstood(f"message type {kind[:40]!r}")
        is_new = message_id not in self.usage_targets
        self.usage_targets.setdefault(message_id, "")
        if kind == "gemini":
            # Older releases record a call that was cancelled only after the notice of the cancellation.
            states = {call.get("status") == "cancelled" for call in as_objects(message.get("toolCalls"))}
            ts = self.cancelled_at - JUST_AFTER if self.cancelled_at and states == {True} else ts
            return self.complete(self._from_model(message_id, message, ts, is_new), ts)
        if not is_new:
            return iter(())
        events = (
            self._from_user(message, ts, ts - self.last_ts) if kind == "user" else self._notice(message_id, message, ts)
        )
        return self.complete(events, ts)

    def single_event(self, stem: str, event: RawEvent, ts: float) -> Iterator[RawEvent]:
        return self.complete([self.with_id(stem, ts, event)], ts)

    def _from_user(self, message: JSONObject, ts: float, pause: float) -> Iterator[RawEvent]:
        content = message.get("content")
        text = tools.typed_text(whole := plain_text(content))
        has_results = any("functionResponse" in part for part in as_objects(content))
        if has_results and tools.is_steering(whole):
            yield self.with_id(conversation.prompt_stem(text), ts, {"kind": "prompt", "detail": text})
        # The CLI says this itself when the model stops short. A person can say it only once the turn is over.
        is_nudge = text == "Please continue." and self.is_in_turn and pause < _NUDGE_WITHIN_SECONDS
        if has_results or is_nudge or tools.is_injected(text):
            return
        if text.startswith(_SHELL_ESCAPE):
            command, _, output = text.removeprefix(_SHELL_ESCAPE).partition("\n```")
            local: RawEvent = {"kind": "other" if self.is_in_turn else "session", "summary": f"! {command}"}
            yield self.with_id(
                "local", ts, local | {"detail": output.partition("```\n")[2].removesuffix("```") or None}
            )
            return
        shown = "\n".join([plain_text(message.get("displayContent")) or text, *attachments_of(content)])
        if not shown.strip():
            return
        yield from self._close_calls("unfinished")
        self.turn_end_stem, self.is_in_turn, self.ending, self.cancelled_at = turn_end_stem(text), True, None, 0
        self.update_context({"branch": branch_at(self.cwd, ts)})
        event: RawEvent = {"kind": "prompt", "detail": shown.strip()}
        # A subagent gets its task at once. A later prompt is the file's first only because the file was cut.
        is_task = self.agent_id and not self.last_id and not 0 < self.started_at < ts - _TASK_WITHIN_SECONDS
        yield event | {"id": "start"} if is_task else self.with_id(conversation.prompt_stem(text), ts, event)

    def _notice(self, message_id: str, message: JSONObject, ts: float) -> Iterator[RawEvent]:
        text = plain_text(message.get("content")).strip()
        if text in ("Request cancelled.", "User cancelled the request."):
            self.is_in_turn, self.cancelled_at = False, ts
            yield from self._close_calls("interrupted")
            yield self.with_id("interrupt", ts, conversation.interrupted())
        elif text and (message["type"] == "error" or text.lstrip("⚠️ ").startswith(_HALTS)):
            self.is_in_turn = False
            yield from self._close_calls("unfinished")
            yield {"id": message_id, "kind": "error", "detail": text}
        elif text and self.last_id:
            yield {"id": message_id, "kind": "other" if self.is_in_turn else "session", "detail": text}

    def _from_model(self, message_id: str, message: JSONObject, ts: float, is_new: bool) -> Iterator[RawEvent]:
        tool_calls = as_objects(message.get("toolCalls"))
        if not (tool_calls or "model" in message or "tokens" in message) and type(message.get("content")) is list:
            return  # the CLI wrote this message, not the model
        self.update_context({"model": as_text(message.get("model"))})
        if is_new:
            self.is_in_turn = not self.cancelled_at
            self.emitted = dict([*self.emitted.items(), (message_id, [])][-_MOST_MESSAGES_TRACKED:])
        events = []
        if (emitted := self.emitted.get(message_id)) is not None:
            events = [event for event in self._text_events(message_id, message) if event["id"] not in emitted]
            emitted += [event["id"] for event in events]
        has_reply = any(event["kind"] == "message" for event in events)
        for index, call in enumerate(tool_calls if message_id in self.emitted else ()):
            events += self._call(message_id, as_text(call.get("id")) or f"{message_id}-{index}", call, ts)
        yield from self._with_usage(message_id, message, events)
        if has_reply and (not self.agent_id or self.has_callers_id):
            # No line marks the end of a turn, so a reply is taken as the end. The `idle` event is removed again if a
            # later version of the message has calls.
            self.ending = message_id, self.with_id(self.turn_end_stem, ts + JUST_AFTER, {})["id"]
        if self.ending and self.ending[0] == message_id and (has_reply or tool_calls):
            # What the model had said when it was cancelled may be recorded after the notice.
            was_cut_off = 0 <= ts - self.cancelled_at < _RECORDED_WITHIN_SECONDS
            finished = conversation.interrupted() if was_cut_off else conversation.turn_finished()
            finished |= {"session": self.session, "id": self.ending[1]}
            yield merge(finished, ranked(Rank.TRANSCRIPT)) | {
                "ts": ts + JUST_AFTER,
                "removed": bool(tool_calls) or None,
            }
            self.is_in_turn, self.ending = bool(tool_calls), None if tool_calls else self.ending

    def _text_events(self, message_id: str, message: JSONObject) -> Iterator[RawEvent]:
        thoughts = [
            ": ".join(filter(None, (as_text(thought.get("subject")), as_text(thought.get("description")))))
            for thought in as_objects(message.get("thoughts"))
        ]
        if any(thoughts):
            yield {"id": f"{message_id}-thinking", "kind": "thinking", "detail": "\n\n".join(thoughts)}
        if (text := plain_text(message.get("content"))).strip():
            yield {"id": message_id, "kind": "message", "detail": text}

    def _with_usage(self, message_id: str, message: JSONObject, events: list[RawEvent]) -> list[RawEvent]:
        """Gemini's input count includes cached tokens, and its output count leaves out the thoughts."""
        tokens = {name: as_tokens(count) for name, count in as_object(message.get("tokens")).items()}
        if not any(tokens.values()):
            return events
        usage: RawUsage = {
            "input": max(0, tokens.get("input", 0) - tokens.get("cached", 0)) + tokens.get("tool", 0),
            "output": tokens.get("output", 0) + tokens.get("thoughts", 0),
            "cacheRead": tokens.get("cached", 0),
            "cacheWrite": 0,
            "model": as_text(message.get("model")) or None,
            "request": f"{self.session}-{message_id}",
        }
        if self.usage_targets[message_id]:
            return [{"id": self.usage_targets[message_id], "usage": usage}, *events]
        # Usage never goes on a call, because the same message may be read both with and without its calls.
        if not events or "tool" in events[0] or "kind" not in events[0]:
            events.insert(0, conversation.model_request() | {"id": f"request-{message_id}"})
        self.usage_targets[message_id] = events[0]["id"]
        return [events[0] | {"usage": usage}, *events[1:]]

    def _call(self, message_id: str, call_id: str, call: JSONObject, ts: float) -> Iterator[RawEvent]:
        if call_id in self.emitted[message_id]:
            return
        name, arguments = as_text(call.get("name")) or "Tool", as_object(call.get("args"))
        event = tools.describe_call(name, arguments, self.cwd)
        if call_id not in self.open_calls:
            self.open_calls[call_id] = ""
            yield with_facts(event, {"pending": True}) | {"id": call_id}
            if name == tools.QUESTION:
                wait = self.with_id("question", ts + JUST_AFTER, calls.question_wait(event, arguments))
                self.open_calls[call_id] = wait["id"]
                yield wait | {"facts": {"call": call_id}}
        if call.get("status") not in _FINAL:
            return
        self.emitted[message_id].append(call_id)
        ended = max(ts, fields.timestamp(call.get("timestamp") or ts))
        result = tools.describe_result(call, self.chat)
        duration = None if result["facts"]["outcome"] == "denied" else round(ended - ts, 3)
        # The call is described again, because the person may have edited its input before allowing it.
        finished = merge(event, only(result, [field for field, value in result.items() if value is not None]))
        yield finished | {"id": call_id, "ts": ts, "duration": duration}
        if wait_id := self.open_calls.pop(call_id):
            yield {"id": wait_id, "duration": round(ended - ts, 3)}
        yield from self._background_news(call_id, call)
        if child := result["facts"].get("child"):
            start = conversation.subagent_started(child, self.session, ts, Rank.HOOK)
            named: RawEvent = {
                "agent": child,
                "name": as_text(arguments.get("agent_name")) or name,
                "source": SOURCE_NAME,
            }
            yield start | named | {"detail": as_text(arguments.get("prompt")) or None}
            end = conversation.subagent_ended(child, ended, Rank.TRANSCRIPT)
            yield (
                end
                if result["ok"]
                else conversation.with_outcome(end, "failed" if call["status"] == "error" else "interrupted")
            )
        elif name == "complete_task" and result["ok"] and self.agent_id:
            yield conversation.subagent_ended(self.session, ended + JUST_AFTER, Rank.TRANSCRIPT_RESULT)

    def _background_news(self, call_id: str, call: JSONObject) -> Iterator[RawEvent]:
        if pid := tools.process_left_running(call):
            self.detached[pid] = call_id
        for pid, news in tools.news_of_processes(call).items():
            if pid in self.detached:
                yield merge(news, ranked(Rank.TRANSCRIPT_RESULT)) | {"id": self.detached[pid]}

    def _close_calls(self, outcome: Outcome) -> list[RawEvent]:
        closed, self.open_calls = calls.closed_without_result(self.open_calls, outcome), {}
        return closed
