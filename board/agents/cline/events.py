"""Turns the messages of one Cline session into events."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from board.agents.cline import prompts, tools
from board.agents.shared import conversation
from board.agents.shared.json_values import as_number, as_object, as_text, as_tokens
from board.agents.shared.snapshots import StoredEvent
from board.model.event import JSONObject, RawEvent, RawUsage
from board.model.jsontext import encode
from board.model.revision import merge

SOURCE_NAME = "cline"
EARLY = "cline-early-"
"""Starts the id of an event that stands in for what the messages file does not have yet. The file replaces it."""
TURN_STARTED = "Working on a new prompt"
TICK = 1e-5  # keeps the events of one millisecond in their order


@dataclass
class _Call:
    events: list[RawEvent]
    answer: str = ""
    """The final reply, if the call is `submit_and_exit`."""


class Conversation:
    """Reads a session's messages in order. `events` then lacks only the end of the last turn."""

    def __init__(self, cwd: str, stored: Mapping[str, StoredEvent], *, started_at: float, can_ask: bool) -> None:
        self.events: dict[str, RawEvent] = {}
        self.ts = 0.0
        """The time of the last event."""
        self.key = ""
        """Identifies the last message."""
        self.keys: set[str] = set()
        self.tasks: dict[str, list[str]] = {}
        """For each task that was given to a subagent, the ids of the calls that gave it."""
        self.ending: RawEvent | None = None
        """How the last turn ends if nothing follows. None in the middle of a turn."""
        self._cwd, self._stored, self._started_at, self._can_ask = cwd, stored, started_at, can_ask
        self._open: dict[str, _Call] = {}
        self._uses_of_id: dict[str, int] = {}
        self._is_in_turn = False

    @property
    def open_calls(self) -> list[list[RawEvent]]:
        return [call.events for call in self._open.values() if not call.answer]

    @property
    def stop_id(self) -> str:
        return f"cline-stop-{self.key}" if self.key else f"{EARLY}stop"

    def add(self, event: RawEvent, ts: float = 0) -> RawEvent:
        self.ts = round(max(ts, self.ts + TICK), 6)
        self.events[event["id"]] = event | {"ts": self.ts}
        return self.events[event["id"]]

    def read(self, message: JSONObject, ts: float) -> None:
        key = as_text(message.get("id"))[:80].replace("~", "-")
        key = self._unique(key or hashlib.blake2b(encode(message.get("content")), digest_size=6).hexdigest())
        if message.get("role") == "assistant":
            self._read_reply(message, key, ts)
        elif results := [block for block in prompts.blocks_of(message) if block.get("type") == "tool_result"]:
            for result in results:
                self._read_result(result, key, ts)
        elif prompts.is_reminder(message):
            self._read_reminder(message, key, ts)
        else:
            self._read_prompt(message, key, ts)
        self.key = key
        self.keys.add(key)

    def end_turn(self, otherwise: RawEvent, ts: float = 0) -> None:
        """Ends the turn as its messages show, or else with `otherwise`."""
        self.close_calls()
        self.add((self.ending or otherwise) | {"id": self.stop_id}, 0 if self.ending else ts)
        self._is_in_turn = False

    def close_calls(self) -> None:
        for call in self.open_calls:
            for event in call:
                event["facts"]["outcome"] = "unfinished"
        self._open = {}

    def _unique(self, key: str) -> str:
        """Some providers number their calls from zero in every reply."""
        count = self._uses_of_id[key] = self._uses_of_id.get(key, 0) + 1
        return key if count == 1 else f"{key}.{count}"

    def _read_prompt(self, message: JSONObject, key: str, ts: float) -> None:
        # A prompt that starts a turn has a UUID. One that steers a running turn has an id like the replies'.
        if self._is_in_turn and (self.ending or not key.startswith("msg_")):
            self.end_turn(conversation.interrupted())
        text = prompts.as_typed(prompts.text_of(message)) or "(an attachment)"
        kind = "other" if prompts.is_clines_own(text) else "prompt"
        self.add({"id": f"cline-prompt-{key}", "kind": kind, "detail": text}, ts)
        self.ending, self._is_in_turn = None, True

    def _read_reminder(self, message: JSONObject, key: str, ts: float) -> None:
        metadata = as_object(message.get("metadata"))
        if metadata.get("kind") == "mistake_stop_notice":
            self.ending = {"kind": "error", "detail": prompts.text_of(message) or "Stopped after repeated mistakes"}
        elif "compaction" in as_text(metadata.get("kind")):
            # Early releases compact the messages file itself.
            self.add(conversation.compacted("auto") | {"id": f"cline-compacted-{key}"}, ts)
        elif prompts.text_of(message).startswith("[SYSTEM]"):
            self.ending = None  # Cline did not accept the reply as the last, and told the model to go on

    def _read_reply(self, message: JSONObject, key: str, ts: float) -> None:
        self.close_calls()
        self._is_in_turn = True
        metadata, model = as_object(message.get("metadata")), as_text(as_object(message.get("modelInfo")).get("id"))
        if metadata.get("displayRole") == "error":
            self.ts = max(self.ts, ts)
            self.ending = {"kind": "error", "detail": prompts.text_of(message) or "The turn failed"}
            return
        if usage := _usage(as_object(message.get("metrics")), model, f"{key}-{round(ts * 1000)}"):
            usage["facts"]["copied"] = ts < self._started_at or None  # by /fork or /undo
            self.add(conversation.model_request() | usage | {"id": f"cline-usage-{key}", "model": model or None}, ts)
        for index, block in enumerate(prompts.blocks_of(message)):
            kind = {"text": "message", "thinking": "thinking"}.get(as_text(block.get("type")))
            if block.get("type") == "tool_use":
                self._read_call(block, ts)
            elif kind and (text := as_text(block.get(block["type"]))).strip():
                self.add({"id": f"cline-{kind}-{key}-{index}", "kind": kind, "detail": text}, ts)
        self.ending = None if self._open else conversation.turn_finished()

    def _read_call(self, block: JSONObject, ts: float) -> None:
        call_id, name, given = as_text(block.get("id")), as_text(block.get("name")) or "tool", block.get("input")
        events = tools.describe_call(self._unique(call_id), name, given, self._cwd)
        if ts < self._started_at:
            events = list(map(conversation.as_copy, events))
        answer = as_text(as_object(given).get("summary")).strip() if name == tools.FINAL_ANSWER else ""
        call = self._open[call_id] = _Call(events if answer else [self.add(event, ts) for event in events], answer)
        if events[0]["kind"] == "subagent":
            self.tasks.setdefault(as_text(as_object(given).get("task")).strip(), []).append(events[0]["id"])
        if name == tools.QUESTION and self._can_ask:
            self.add(tools.question_wait(call.events[0], as_object(given)))

    def _read_result(self, block: JSONObject, key: str, ts: float) -> None:
        if (call := self._open.pop(as_text(block.get("tool_use_id")), None)) is None:
            return
        is_error = block.get("is_error") is True
        if call.answer and not is_error:
            self.add({"id": f"cline-message-{key}", "kind": "message", "detail": call.answer}, ts)
            self.ending = conversation.turn_finished()
            return
        events = [self.add(event, ts) for event in call.events] if call.answer else call.events
        results = tools.describe_results(events, block.get("content"), is_error=is_error)
        for event, result in zip(events, results, strict=True):
            # A hook measures the call alone. The file's two times also span the permission dialog.
            stored = self._stored.get(event["id"])
            spanned = round(min(max(0, ts - (event["ts"] or ts)), 1e9), 3)
            duration = stored.duration if stored and stored.duration is not None else spanned
            self.events[event["id"]] = merge(event, result) | {"duration": duration}
        self.ts = max(self.ts, ts)


def _usage(metrics: JSONObject, model: str, request: str) -> RawEvent:
    """Gives `usage` and `facts`, or nothing. A fork's copy of a message keeps its id and time, and so its `request`."""
    names = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
    whole, output, read, written = counts = [as_tokens(metrics.get(name)) for name in names]
    if not any(counts):
        return {}
    # The input includes the cache. If it is too small for that, the provider has counted the cache apart.
    fresh = whole - read - written if whole >= read + written else whole
    usage: RawUsage = {"input": fresh, "output": output, "cacheRead": read, "cacheWrite": written}
    return {
        "usage": usage | {"model": model or None, "request": f"{SOURCE_NAME}-{request}"},
        "facts": {"agentCost": as_number(metrics.get("cost")) or None},
    }
