"""Handles the hook payloads that all the agents send alike.

A handler reads earlier events back from the log and keeps no state of its own, so a restart loses nothing.
"""

import contextlib
import functools
import itertools
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import ClassVar, TypeVar

from board.agents.shared import conversation
from board.agents.shared.calls import calls_left_open, left_unfinished
from board.agents.shared.hook_payloads import LONGEST_DELAY_SECONDS, Delivery, HookHandler, SessionLookup
from board.agents.shared.json_values import as_text
from board.agents.shared.project import branch_at, project_facts
from board.agents.shared.transcripts import NotUnderstood
from board.engine.session import Session
from board.model import fields
from board.model.cleaning import BadEvent
from board.model.event import Event, Outcome, RawEvent, RawFacts, only
from board.model.event_codes import Result, code_for
from board.model.event_ids import hook_id
from board.model.identity import HEADLESS
from board.model.revision import Rank, merge

Handler = TypeVar("Handler", bound=Callable[..., Iterable[RawEvent]])
Hook = TypeVar("Hook", bound="SessionHooks")

_START_SUMMARIES = {"resume": "Session resumed", "fork": "Session forked", "clear": "Session started by /clear"}
_START_LEAD_SECONDS = 0.3
_SAME_MOMENT_SECONDS = 60
_OWNERS_KEYS = code_for("keys", Result.UNKNOWN)
_PRESSED_TO = 0.001
_AHEAD_OF_CLOCK_SECONDS = 0.1


def handler_for(delivery: Delivery, handlers: Mapping[str, Handler], ignored: Collection[str]) -> Handler | None:
    """Returns None for a payload that the board ignores on purpose."""
    name = as_text(delivery.payload.get("hook_event_name"))
    if not name:
        raise BadEvent("'hook_event_name' is missing: this route takes the CLI's hook payload as it is")
    if name not in handlers and name not in ignored:
        raise NotUnderstood(name[:60])
    return handlers.get(name)


def make_hook_handler(
    hook_class: type[Hook], handlers: Mapping[str, Callable[[Hook], Iterable[RawEvent]]], ignored: Collection[str]
) -> Callable[[SessionLookup], HookHandler]:
    """Builds `AgentSpec.hook_handler` from a table that maps each `hook_event_name` to a method of `hook_class`."""

    def handle(lookup: SessionLookup, delivery: Delivery) -> Iterable[RawEvent]:
        handler = handler_for(delivery, handlers, ignored)
        if handler is None:
            return []
        hook = hook_class(lookup, delivery)
        return hook.complete(handler(hook))

    return lambda lookup: functools.partial(handle, lookup)


def matching_id(session: Session | None, stem: str, key: str, at: float, not_before: float = 0) -> RawEvent:
    """Returns the id, the hook's key and any stored time for an event that the transcript reports too.

    The event is the stored copy that already has this key, or else a copy that no other hook has taken. If hooks were
    connected late, that copy may be an earlier event in the same words, and the transcript then supplies this event.
    """
    stored = session.log.with_stem(stem) if session else []
    match = next((event for event in stored if event.get("facts", {}).get("hook") == key), None)
    untaken = [event for event in stored if "hook" not in event.get("facts", {}) and event["ts"] >= not_before]
    if match is None and untaken:
        nearest = min(untaken, key=lambda event: abs(event["ts"] - at))
        # A payload that was posted long afterwards has no useful time, but such payloads come in order.
        is_near = abs(nearest["ts"] - at) <= _SAME_MOMENT_SECONDS
        match = nearest if is_near else min(untaken, key=lambda event: event["ts"])
    if match is None:
        return {"id": hook_id(stem, key), "facts": {"hook": key}}
    return {"id": match["id"], "ts": match["ts"], "facts": {"hook": key}}


class SessionHooks:
    """Turns one hook payload into events. An agent's subclass sets `source` and overrides where that agent differs."""

    source: ClassVar[str]
    turn_field: ClassVar[str] = "turn_id"
    """The payload's field that identifies the turn."""

    def __init__(self, lookup: SessionLookup, delivery: Delivery) -> None:
        self.lookup = lookup
        self.delivery = delivery
        self.payload = delivery.payload
        self.agent_id = self.text("agent_id")
        try:
            self.root_id = fields.session_id(self.payload.get("session_id"))
            self.session_id = fields.session_id(self.subagent_session()) if self.agent_id else self.root_id
        except ValueError as error:
            raise BadEvent(f"'session_id' and 'agent_id' {error}") from None
        self.session = lookup.session(self.session_id)
        self.open_calls = self.session.state.open_calls if self.session else {}
        self.clock_time = delivery.at
        """The time by the agent's clock. `at` is the payload's place on the timeline, which is nearly always equal."""
        self.at = self._place_after_clock_change() or self.clock_time

    def _place_after_clock_change(self) -> float | None:
        """After the clock was set back, live payloads go after the session's last event until it catches up.

        They keep their order among themselves, with their times pressed together so that the clock does catch up.
        """
        delivery, latest = self.delivery, self.session.state.activity if self.session else None
        if self.session is None or latest is None or delivery.arrival is None or delivery.at >= latest.ts:
            return None
        placed_from = self.session.log.read([latest.seq])[0].get("facts", {}).get("clockTime")
        if placed_from and delivery.at >= placed_from - LONGEST_DELAY_SECONDS:
            return latest.ts + (delivery.at - placed_from) * _PRESSED_TO
        if delivery.has_clock_gone_back or delivery.at <= delivery.arrival < latest.ts - _AHEAD_OF_CLOCK_SECONDS:
            return latest.ts + 2 * LONGEST_DELAY_SECONDS * _PRESSED_TO  # leaves room for a payload that it overtook
        return None

    def use_payloads_time(self) -> None:
        """Prefers the payload's `timestamp`: it uses the transcript's clock, and our hook starts a little later."""
        with contextlib.suppress(ValueError):
            own_time = min(fields.timestamp(self.payload.get("timestamp")), self.delivery.at)
            self.at = own_time if self.at == self.clock_time else self.at
            self.clock_time, self.delivery = own_time, self.delivery._replace(at=own_time)

    def subagent_session(self) -> str:
        return self.agent_id

    def subagent_name(self) -> str:
        return self.text("agent_type")

    def opened_by(self, entrypoint: str) -> RawEvent:
        """The identity fields for `entrypoint`, which the board's hook derives from the agent's process."""
        if entrypoint == "headless":
            return {"agent": HEADLESS}
        return {"origin": "person"} if entrypoint == "terminal" else {}

    def text(self, name: str) -> str:
        return as_text(self.payload.get(name))

    @property
    def cwd(self) -> str:
        return as_text(self.session.state.cwd if self.session else None) or self.text("cwd")

    def cleaned(self, event: RawEvent) -> Event:
        """Masks and cuts the event as storing does, so that it can be compared with a stored event."""
        return self.lookup.cleaned(event | {"session": self.session_id})

    def complete(self, events: Iterable[RawEvent]) -> list[RawEvent]:
        """Gives each event a session and a time. The session's first event also gets the context that has changed."""
        # An event with no kind only adds to a stored event, which keeps its time.
        whole: list[RawEvent] = [
            {"session": self.session_id, "ts": self.at if "kind" in event else None, **event} for event in events
        ]
        own = [index for index, event in enumerate(whole) if event["session"] == self.session_id and "kind" in event]
        if own and self.agent_id and self.session is None and whole[own[0]].get("id") != "start":
            return self.complete([*self.on_subagent_start(), *whole])
        if own:
            whole[own[0]] = merge(self._changed_context(), whole[own[0]])
        if self.at != self.clock_time:
            for index in own:
                whole[index] = self._placed(whole[index])
        return whole

    def _placed(self, event: RawEvent) -> RawEvent:
        """A stored event keeps its time, unless it is the transcript's copy of what has only just happened."""
        stored = self.lookup.event(self.session_id, event["id"]) if "id" in event else None
        if stored:
            is_placed = "clockTime" in stored.get("facts", {})
            if is_placed or abs(stored["ts"] - self.clock_time) > LONGEST_DELAY_SECONDS:
                return event | {"ts": stored["ts"]}
        return conversation.with_facts(event, {"clockTime": self.clock_time}) | {"ts": self.at}

    def _changed_context(self) -> RawEvent:
        session, labels = self.session, self.delivery.context
        context: RawEvent = {"model": self.text("model"), "source": self.source, "task": labels.get("task")}
        if self.agent_id:
            context |= {"agent": self.agent_id, "name": self.subagent_name(), "facts": {}}
        else:
            context |= {"agent": labels.get("agent"), "name": labels.get("name"), "title": self.text("session_title")}
            context["facts"] = self._changed_process_facts()
            if not context["model"] and not (session and session.model):
                context["model"] = labels.get("model")
            if not labels.keys() & {"agent", "name"}:
                context |= self._opener()
        # The payload's cwd follows the shell's `cd`, but a session's folder is the one that it started in.
        if self.text("cwd") and not (session and session.state.cwd):
            context["cwd"] = self.text("cwd")
            context["facts"] |= self._project()
        if self.cwd and not self.agent_id:
            context["branch"] = self._branch()
        stored = self._stored_context()
        return only(context, [name for name, value in context.items() if value and stored.get(name) != value])

    def _project(self) -> RawFacts:
        """Another machine's folder is never looked up here, where its path may be some other project's."""
        if not self.delivery.is_remote:
            return project_facts(self.cwd)
        repository = self._from_checkout("repository")
        name = repository.rstrip("/").rpartition("/")[2].removesuffix(".git")
        return {"project": name, "repository": repository} if name else {}

    def _branch(self) -> str:
        """On this machine the transcript gives the later branches, so only the first is looked up."""
        if self.delivery.is_remote:
            return self._from_checkout("branch")
        return "" if self.session else branch_at(self.cwd, self.clock_time)

    def _from_checkout(self, name: str) -> str:
        """What the hook read from `.git`, provided that it ran in the checkout that holds the session's folder."""
        checkout = self.delivery.context.get("checkout")
        return self.delivery.context.get(name, "") if checkout and f"{self.cwd}/".startswith(f"{checkout}/") else ""

    def _stored_context(self) -> RawEvent:
        if self.session is None:
            return {}
        state = self.session.state
        stored: RawEvent = {"model": state.model, "source": state.source, "title": state.title, "branch": state.branch}
        if identity := self.session.identity:
            stored |= {"agent": identity.agent_id, "name": identity.name, "task": identity.task}
        return stored

    def _changed_process_facts(self) -> RawFacts:
        """The facts about the agent's process and terminal that the session does not have yet."""
        context, state = self.delivery.context, self.session.state if self.session else None
        facts: RawFacts = {"tty": context.get("tty"), "pane": context.get("pane")}
        facts["host"] = context.get("host") if self.delivery.is_remote else None
        facts = only(facts, [name for name, value in facts.items() if value])
        pid, stored = context.get("pid", ""), state.process if state else None
        if pid.isascii() and pid.isdigit() and len(pid) < 10 and (stored is None or stored["pid"] != int(pid)):
            return facts | {"process": {"pid": int(pid), "seen": self.clock_time, "namespace": context.get("pidns")}}
        return only(facts, [name for name, value in facts.items() if state is None or getattr(state, name) != value])

    def _opener(self) -> RawEvent:
        """The identity fields that follow from who opened the session. A resumed session gives no evidence of that."""
        if self.text("source") == "resume" or (self.session and self.session.log.with_stem("resume")):
            return {}
        if "nested" in self.delivery.context:
            return {"agent": HEADLESS}  # another agent opened this terminal
        is_known = self.session is not None and self.session.identity is not None
        return {} if is_known else self.opened_by(self.delivery.context.get("entrypoint", ""))

    def with_id(self, stem: str, event: RawEvent, key: str = "", not_before: float = 0) -> RawEvent:
        """For an event that has no id of its own, and that the transcript reports too."""
        return merge(event, matching_id(self.session, stem, key or self.delivery.key, self.at, not_before))

    def new_event(self, kind: str, summary: str) -> RawEvent:
        """For an event that only a hook reports."""
        return {"id": f"{kind}-{self.delivery.key}", "kind": kind, "summary": summary}

    def reply(self, text: str) -> RawEvent:
        """Several hooks may report a turn's last reply, so the reply's key is the turn's id, which they share."""
        return self.with_id(
            conversation.reply_stem(text), {"kind": "message", "detail": text}, self.text(self.turn_field)
        )

    def last_reply(self) -> list[RawEvent]:
        text = self.text("last_assistant_message")
        return [self.reply(text)] if text.strip() else []

    def close_calls(self, outcome: Outcome) -> Iterator[RawEvent]:
        return calls_left_open([self.session] if self.session else [], outcome, self.at)

    def seqs_before(self, most: int) -> list[int]:
        """The seqs up to this payload's time, latest first. For a spooled payload, the log may hold later events."""
        if self.session is None:
            return []
        timeline = self.session.log.timeline()
        end = bisect_right(timeline.order, self.at, key=timeline.times.__getitem__)
        codes = timeline.event_index.codes
        agents_own = (timeline.order[at] for at in reversed(range(end)) if codes[at] != _OWNERS_KEYS)
        return list(itertools.islice(agents_own, most))

    def on_session_start(self) -> Iterator[RawEvent]:
        source = self.text("source")
        if source == "compact":
            return
        event = self.new_event("session", _START_SUMMARIES.get(source, "Session started"))
        if self.delivery.context:
            # Hooks run concurrently. The start is moved earlier, because a start after the first prompt shows as idle.
            ended = self.session.state.activity if self.session else None
            earliest = ended.ts + 0.001 if ended and ended.value == "end" and ended.ts < self.at else 0
            event["ts"] = max(self.at - _START_LEAD_SECONDS, earliest)
        yield self.with_id("resume", event) if source == "resume" else event

    def on_session_end(self) -> Iterator[RawEvent]:
        yield self.new_event("end", "Cleared" if self.text("reason") == "clear" else "Session ended")
        yield from left_unfinished(self.lookup.family(self.session_id), self.at)

    def on_subagent_start(self) -> Iterator[RawEvent]:
        yield conversation.subagent_started(self.session_id, self.root_id, self.at - 0.001, Rank.HOOK)

    def on_subagent_stop(self) -> Iterator[RawEvent]:
        # Compaction and other internal requests send this hook too, with no start before it.
        if not self.agent_id or (self.session is None and not self.text("agent_type")):
            return
        yield from self.last_reply()
        yield conversation.subagent_ended(self.session_id, self.at, Rank.HOOK_RESULT)
        yield from self.close_calls("unfinished")

    def on_compact(self) -> Iterator[RawEvent]:
        event = conversation.compacted(self.text("trigger")) | {"detail": self.text("compact_summary") or None}
        yield self.with_id("compact", event)
