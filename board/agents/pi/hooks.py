"""Turns the payloads of the board's extension, `extension.js`, into events."""

from collections.abc import Callable, Iterable, Iterator

from board.agents.pi import events
from board.agents.pi.installation import SOURCE_NAME
from board.agents.shared import calls, conversation
from board.agents.shared.conversation import ranked
from board.agents.shared.json_values import as_count, as_object, as_text
from board.agents.shared.session_hooks import SessionHooks, make_hook_handler
from board.model import fields
from board.model.event import Event, RawEvent
from board.model.event_ids import millisecond_of
from board.model.revision import Rank, merge
from board.model.status import AT_REST


class _Hook(SessionHooks):
    """Turns one payload into events."""

    source = SOURCE_NAME

    def on_prompt(self) -> Iterator[RawEvent]:
        prompt = events.prompt(self.text("prompt"), events.time_of(self.payload, self.at))
        if self.agent_id:
            yield prompt | {"id": "start", "parent": self.root_id} if self.payload.get("is_task") else prompt
        elif self.payload.get("from_extension"):
            # The file shows an extension's text as the user's, so this copy has to outrank the file's.
            yield prompt | ranked(Rank.HOOK_RESULT) | {"kind": "other"}
        else:
            yield prompt

    def on_reply(self) -> Iterator[RawEvent]:
        message = as_object(self.payload.get("message"))
        at = events.time_of(message, self.at)
        yield from events.reply(message, at, self.cwd)
        if (end := events.turn_end(message, at)) and not self.agent_id:
            # An error ends the turn only once Pi has settled.
            yield events.retrying(end) if end["kind"] == "error" else end

    def on_result(self) -> Iterator[RawEvent]:
        message = as_object(self.payload.get("message"))
        if call := self._call(as_text(message.get("toolCallId"))):
            yield from events.result(message, call["id"], self.cwd, Rank.HOOK_RESULT)

    def on_settled(self) -> Iterator[RawEvent]:
        """Ends a turn that no reply has ended: it failed, a tool ended it, or it was stopped between two requests."""
        if self.agent_id:
            return
        last = as_object(self.payload.get("message"))
        end, is_aborted = events.turn_end(last, events.time_of(last, self.at)), self.payload.get("aborted")
        if end and end["kind"] == "error" and not is_aborted:
            yield merge(end, ranked(Rank.GUESSED_RESULT, {"unset": ["facts.heldUp"]})) | {"ts": self._time_of(end)}
        elif not end or end["kind"] == "error":
            ending = conversation.interrupted() if is_aborted else conversation.turn_finished()
            yield ending | {"id": f"settled-{self.delivery.key}"}
            yield from self.close_calls("interrupted" if is_aborted else "unfinished")

    def on_dialog(self) -> Iterator[RawEvent]:
        title = self.text("title")
        summary = f'asks "{" ".join(title.split())}"' if title else "needs an answer in its terminal"
        wait = self.new_event("wait", summary) | {"detail": title or None}
        if call := self._call(self.text("call")):
            about: RawEvent = {"tool": call.get("tool"), "cmd": call.get("cmd"), "file": call.get("file")}
            wait |= calls.wait_for(about | {"diff": call.get("diff")}, summary) | {"facts": {"call": call["id"]}}
        yield wait

    def on_dialog_closed(self) -> Iterator[RawEvent]:
        wait = self.session.state.wait if self.session else None
        if not self.session or not wait or wait.value["duration"] is not None or wait.ts > self.at:
            return
        yield {"id": self.session.log.read([wait.seq])[0]["id"], "duration": round(self.at - wait.ts, 3)}
        if not wait.value["call"]:
            yield self.new_event("other" if self._is_in_turn() else "session", "Answered")

    def on_compaction(self) -> Iterator[RawEvent]:
        line = as_object(self.payload.get("entry"))
        at = millisecond_of(fields.timestamp(line["timestamp"])) if "timestamp" in line else millisecond_of(self.at)
        yield events.compaction(line, at, self.text("model"), is_in_turn=self._is_in_turn())

    def on_end(self) -> Iterator[RawEvent]:
        if not self.agent_id:
            yield from self.on_session_end()
            return
        last = as_object(self.payload.get("message"))
        end = events.turn_end(last, 0) or conversation.interrupted()
        outcome = "failed" if end["kind"] == "error" else end.get("facts", {}).get("outcome") or "done"
        yield conversation.with_outcome(
            conversation.subagent_ended(self.session_id, self.at, Rank.HOOK_RESULT), outcome
        )
        yield from self.close_calls("unfinished")

    def _call(self, provider_id: str) -> Event | None:
        return self.lookup.event(self.session_id, events.call_id(provider_id, as_count(self.payload.get("called_at"))))

    def _time_of(self, event: RawEvent) -> float:
        stored = self.lookup.event(self.session_id, event["id"])
        return stored["ts"] if stored else self.at

    def _is_in_turn(self) -> bool:
        before = self.session.log.read(self.seqs_before(4)) if self.session else []
        return next((event["kind"] not in AT_REST for event in before if event["kind"] not in ("wait", "usage")), False)


_HANDLERS: dict[str, Callable[[_Hook], Iterable[RawEvent]]] = {
    "start": _Hook.on_session_start,
    "end": _Hook.on_end,
    "prompt": _Hook.on_prompt,
    "reply": _Hook.on_reply,
    "result": _Hook.on_result,
    "settled": _Hook.on_settled,
    "dialog": _Hook.on_dialog,
    "dialog_closed": _Hook.on_dialog_closed,
    "compaction": _Hook.on_compaction,
}

hook_handler = make_hook_handler(_Hook, _HANDLERS, ())
