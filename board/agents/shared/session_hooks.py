"""The hook payloads that all the CLIs send alike. All that must be remembered is read back from the log."""

import functools
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import ClassVar, TypeVar

from board.agents.shared import conversation
from board.agents.shared.hook_facts import calls_left_open, claim, labels, left_unfinished, whereabouts
from board.agents.shared.hook_payloads import Delivery, SessionLookup
from board.agents.shared.json_values import as_text
from board.agents.shared.project import project_of
from board.agents.shared.transcripts import NotUnderstood
from board.model import fields
from board.model.cleaning import BadEvent
from board.model.event import RawEvent
from board.model.identity import HEADLESS
from board.model.revision import Rank, merge

Handler = TypeVar("Handler", bound=Callable[..., Iterable[RawEvent]])
Hook = TypeVar("Hook", bound="SessionHooks")

_STARTS = {"resume": "Session resumed", "fork": "Session forked", "clear": "Session started by /clear"}
_START_LEAD_SECONDS = 0.3


def handler_for(delivery: Delivery, handlers: Mapping[str, Handler], ignored: Collection[str]) -> Handler | None:
    """None for an event that has nothing to show."""
    name = as_text(delivery.payload.get("hook_event_name"))
    if not name:
        raise BadEvent("'hook_event_name' is missing: this route takes the CLI's hook payload as it is")
    if name not in handlers and name not in ignored:
        raise NotUnderstood(name[:60])
    return handlers.get(name)


def translator_of(
    kind: type[Hook], handlers: Mapping[str, Callable[[Hook], Iterable[RawEvent]]], ignored: Collection[str]
) -> Callable[[SessionLookup], Callable[[Delivery], Iterable[RawEvent]]]:
    """For a CLI whose payloads need nothing remembered between them."""

    def translate(lookup: SessionLookup, delivery: Delivery) -> Iterable[RawEvent]:
        handler = handler_for(delivery, handlers, ignored)
        if handler is None:
            return []
        hook = kind(lookup, delivery)
        return hook.completed(handler(hook))

    return lambda lookup: functools.partial(translate, lookup)


class SessionHooks:
    """One payload. A CLI's own class names its source, and overrides what that CLI does differently."""

    source: ClassVar[str]
    turn_field: ClassVar[str] = "turn_id"

    def __init__(self, lookup: SessionLookup, delivery: Delivery) -> None:
        self.lookup = lookup
        self.delivery = delivery
        self.payload = delivery.payload
        self.at = delivery.at
        self.agent_id = self.text("agent_id")
        try:
            self.root_id = fields.session_id(self.payload.get("session_id"))
            self.session_id = fields.session_id(self.subagent_session()) if self.agent_id else self.root_id
        except ValueError as error:
            raise BadEvent(f"'session_id' and 'agent_id' {error}") from None
        self.session = lookup.session(self.session_id)
        self.open_calls = self.session.state.open_calls if self.session else {}

    def subagent_session(self) -> str:
        return self.agent_id

    def subagent_name(self) -> str:
        return self.text("agent_type")

    def opened_by(self, entrypoint: str) -> RawEvent:
        """From what the board's hook saw of the agent's process."""
        if entrypoint == "headless":
            return {"agent": HEADLESS}
        return {"origin": "person"} if entrypoint == "terminal" else {}

    def text(self, name: str) -> str:
        return as_text(self.payload.get(name))

    @property
    def cwd(self) -> str:
        return as_text(self.session.state.cwd if self.session else None) or self.text("cwd")

    def completed(self, events: Iterable[RawEvent]) -> list[RawEvent]:
        """Adds what every payload says of its session to the first of that session's events."""
        # One with no kind only adds to a stored event, which keeps its time.
        whole = [{"session": self.session_id, "ts": self.at if "kind" in event else None} | event for event in events]
        own = [index for index, event in enumerate(whole) if event["session"] == self.session_id and "kind" in event]
        if own and self.agent_id and self.session is None and whole[own[0]].get("id") != "start":
            return self.completed([*self.on_subagent_start(), *whole])
        if own:
            whole[own[0]] = merge(self._news(), whole[own[0]])
        return whole

    def _news(self) -> RawEvent:
        session, given = self.session, labels(self.delivery)
        news: RawEvent = {"model": self.text("model"), "source": self.source, "facts": {}}
        if self.agent_id:
            news |= {"agent": self.agent_id, "name": self.subagent_name(), "task": given.get("task")}
        else:
            news |= {"title": self.text("session_title"), "facts": whereabouts(self.delivery, session)}
            news |= given | {"model": news["model"] or (None if session and session.model else given.get("model"))}
            if not given.keys() & {"agent", "name"}:
                news |= self._opener()
        # The payload's cwd follows the shell's `cd`. The session's is where it started.
        if self.text("cwd") and not (session and session.state.cwd):
            news["cwd"] = self.text("cwd")
            news["facts"]["project"] = project_of(self.text("cwd"))
        held = self._held()
        return {name: value for name, value in news.items() if value and held.get(name) != value}

    def _held(self) -> RawEvent:
        if self.session is None:
            return {}
        state = self.session.state
        held = {"model": state.model, "source": state.source, "title": state.title}
        identity = self.session.identity
        return held | ({"agent": identity.agent_id, "name": identity.name, "task": identity.task} if identity else {})

    def _opener(self) -> RawEvent:
        """How a session is resumed says nothing of who first opened it."""
        if self.text("source") == "resume" or self.lookup.event(self.session_id, "resume-1"):
            return {}
        if "nested" in self.delivery.context:
            return {"agent": HEADLESS}  # another agent opened this terminal
        is_known = self.session is not None and self.session.identity is not None
        return {} if is_known else self.opened_by(self.delivery.context.get("entrypoint", ""))

    def once(self, stem: str, event: RawEvent, key: str | None = None) -> RawEvent:
        return merge(event, claim(self.lookup, self.session_id, stem, key or self.delivery.key))

    def note(self, kind: str, summary: str) -> RawEvent:
        return {"id": f"{kind}-{self.delivery.key}", "kind": kind, "summary": summary}

    def reply(self, text: str) -> RawEvent:
        """Several hooks may report a turn's last reply, and they share the turn's id."""
        return self.once(conversation.reply_stem(text), {"kind": "message", "detail": text}, self.text(self.turn_field))

    def last_reply(self) -> list[RawEvent]:
        text = self.text("last_assistant_message")
        return [self.reply(text)] if text.strip() else []

    def close_calls(self, outcome: str) -> Iterator[RawEvent]:
        return calls_left_open([self.session] if self.session else [], outcome, self.at)

    def seqs_before(self, most: int) -> list[int]:
        """The events up to this payload's own time, latest first. A spooled payload may find later ones stored."""
        if self.session is None:
            return []
        timeline = self.session.log.timeline()
        end = bisect_right(timeline.order, self.at, key=timeline.times.__getitem__)
        return list(reversed(timeline.order[max(0, end - most) : end]))

    def on_session_start(self) -> Iterator[RawEvent]:
        source = self.text("source")
        if source == "compact":
            return
        event = self.note("session", _STARTS.get(source, "Session started"))
        if self.delivery.context:
            # Hooks run side by side, and a start that seemed to follow the first prompt would show as idle.
            ended = self.session.state.activity if self.session else None
            earliest = ended.ts + 0.001 if ended and ended.value == "end" and ended.ts < self.at else 0
            event["ts"] = max(self.at - _START_LEAD_SECONDS, earliest)
        yield self.once("resume", event) if source == "resume" else event

    def on_session_end(self) -> Iterator[RawEvent]:
        yield self.note("end", "Cleared" if self.text("reason") == "clear" else "Session ended")
        yield from left_unfinished(self.lookup.family(self.session_id), self.at)

    def on_subagent_start(self) -> Iterator[RawEvent]:
        yield conversation.subagent_started(self.session_id, self.root_id, self.at - 0.001, Rank.HOOK)

    def on_subagent_stop(self) -> Iterator[RawEvent]:
        # Compaction and other side requests stop without ever having started.
        if not self.agent_id or (self.session is None and not self.text("agent_type")):
            return
        yield from self.last_reply()
        yield conversation.subagent_ended(self.session_id, self.at, Rank.HOOK_RESULT)
        yield from self.close_calls("unfinished")

    def on_compact(self) -> Iterator[RawEvent]:
        event = conversation.compacted(self.text("trigger")) | {"detail": self.text("compact_summary") or None}
        yield self.once("compact", event)
