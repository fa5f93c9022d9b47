"""Turns the payloads of the board's plugin (`plugin.js`) into events.

The plugin passes on OpenCode's own records, so its events have the same ids as those from the database.
"""

from collections.abc import Iterable, Iterator

from board.agents.opencode import events
from board.agents.opencode.records import SOURCE_NAME, Message
from board.agents.shared import calls, conversation
from board.agents.shared.hook_payloads import Delivery, SessionLookup
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.agents.shared.session_hooks import SessionHooks, make_hook_handler
from board.model.event import RawEvent
from board.model.revision import Rank, merge, rank_of

_TITLED_AMONG_FIRST = 8


class PluginPayload(SessionHooks):
    source = SOURCE_NAME

    def __init__(self, lookup: SessionLookup, delivery: Delivery) -> None:
        super().__init__(lookup, delivery)
        info = as_object(self.payload.get("session")) | {"id": self.session_id}
        if self.session and self.session.parent:
            info["parentID"] = self.session.parent  # the plugin learns this late if a subagent is resumed
        self.conversation = events.Conversation(info, lambda _: self.text("program") == "run")
        self.message = Message(as_object(self.payload.get("message")), as_objects(self.payload.get("parts")))

    def complete(self, events: Iterable[RawEvent]) -> list[RawEvent]:
        """Only the start carries the process and labels. The database restates its own events, and would drop them."""
        whole = [event | {"session": self.session_id} for event in events]
        if whole and self.session is None and "kind" in whole[0]:
            whole[0] = self.conversation.session_fields() | whole[0]
        return whole

    def opened_by(self, entrypoint: str) -> RawEvent:
        """The plugin says who made the session. The process does not, since it may have resumed the session."""
        return super().opened_by(self.text("opened_by"))

    def on_prompt(self) -> Iterator[RawEvent]:
        if not self.message.created or (prompt := self.conversation.prompt(self.message)) is None:
            return
        if not self.conversation.is_subagent and self._is_new_process():
            summary = "Session started" if self.payload.get("is_new") else "Session resumed"
            yield from super().complete([self.new_event("session", summary) | {"ts": self.message.created - 0.001}])
        title: RawEvent = {} if self.session else {"title": self.conversation.title}
        yield from self._unless_known([self.conversation.session_fields() | title | prompt])

    def _is_new_process(self) -> bool:
        process = self.session.state.process if self.session else None
        pid = self.delivery.context.get("pid")
        return bool(self.payload.get("is_new") or (pid and (process is None or str(process["pid"]) != pid)))

    def on_title(self) -> Iterator[RawEvent]:
        """The title goes where the database puts it, so that the database can change it later."""
        first = self.session.log.read(self.session.log.timeline().order[:_TITLED_AMONG_FIRST]) if self.session else []
        if own := next((event for event in first if event.get("id", "").startswith(f"{SOURCE_NAME}-")), None):
            yield {"id": own["id"], "title": self.conversation.title}

    def on_step(self) -> Iterator[RawEvent]:
        """A part has changed, or the message has got its tokens."""
        if self.message.created:
            yield from self._unless_known(self.conversation.step(self.message, is_over=False))

    def on_permission(self) -> Iterator[RawEvent]:
        request = as_object(self.payload.get("request"))
        step = list(self.conversation.step(self.message, is_over=False)) if self.message.created else []
        yield from self._unless_known(step)
        if call := next((event for event in step if "tool" in event), None):
            wait = conversation.with_facts(calls.permission_wait(call), {"call": call["id"]})
        else:
            wait = {"kind": "wait", "summary": f"wants permission for {as_text(request.get('permission'))}"}
        # The call's own time is taken a moment after the request.
        ts = max(self.at, ((call and call["ts"]) or 0) + conversation.JUST_AFTER)
        yield wait | {"id": conversation.wait_id(as_text(request.get("id"))), "ts": ts}

    def on_answer(self) -> Iterator[RawEvent]:
        if wait := self.lookup.event(self.session_id, conversation.wait_id(self.text("request_id"))):
            yield {"id": wait["id"], "duration": round(max(0, self.at - wait["ts"]), 3)}

    def on_retry(self) -> Iterator[RawEvent]:
        event = self.new_event("other", f"Retrying: {self.text('reason') or 'the request failed'}")
        yield event | {"ts": self.at, "facts": {"heldUp": True}}

    def on_idle(self) -> Iterator[RawEvent]:
        if self.message.is_summary and not self.message.info.get("error"):
            compacted = conversation.compacted("manual") | events.end_of(self.message)
            yield from self._unless_known([compacted] if self.message.completed else [])
        elif end := self.conversation.ending(self.message, None):
            yield from self._unless_known([end])
        elif not self.message.info and (error := as_object(self.payload.get("error"))):
            # The turn failed before its first request, as with an unknown model. The database has no trace of that.
            yield events.failure(error) | {"id": f"failure-{self.delivery.key}", "ts": self.at}

    def _unless_known(self, found: Iterable[RawEvent]) -> Iterator[RawEvent]:
        """Leaves out what the database has already given, since the plugin's copy has its long texts cut."""
        for event in found:
            is_result = "tool" in event and "outcome" in event["facts"]
            rank = Rank.HOOK_RESULT if is_result else Rank.HOOK
            stored = self.lookup.event(self.session_id, event["id"])
            if stored is None or rank_of(stored) <= rank:
                yield merge(event, conversation.ranked(rank))


hook_handler = make_hook_handler(
    PluginPayload,
    {
        "prompt": PluginPayload.on_prompt,
        "title": PluginPayload.on_title,
        "step": PluginPayload.on_step,
        "permission": PluginPayload.on_permission,
        "answer": PluginPayload.on_answer,
        "retry": PluginPayload.on_retry,
        "idle": PluginPayload.on_idle,
    },
    ignored=(),
)
