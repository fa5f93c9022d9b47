"""Writes a driven session to the board: its launch record, its events, and the join with the agent's own records."""

import contextlib
import logging

from board.agents.shared.calls import calls_left_open
from board.engine.engine import Engine
from board.engine.ingest import NotStored, refusal_of
from board.model import fields
from board.model.cleaning import clean, fit
from board.model.event import JSONObject, Outcome, RawEvent, RawUsage
from board.model.identity import Identity
from board.model.status import AT_REST, Presence
from board.receivers.driven.records import Record
from board.store.joins import next_reported_usage_id

logger = logging.getLogger(__name__)


_CLOCK_SLACK_SECONDS = 2  # an agent's own times are rounded, and its last hooks outlive it


class SessionWriter:
    """Stores the events of one driven session. Await `load` before the first write of a turn."""

    def __init__(self, record: Record, engine: Engine) -> None:
        self.id = record.id
        self.agent_id = f"{record.agent}-{record.id[:8]}"
        self.masker = engine.registry.masker
        self.clock = engine.registry.clock
        self._registry = engine.registry
        self._ingest = engine.ingest
        self._loader = engine.loader
        self._outages = engine.outages

    @property
    def is_loaded(self) -> bool:
        return self._loader.is_ready(self.id)

    async def load(self) -> None:
        await self._loader.load([self.id])

    def launch(self, name: str | None, task: str | None) -> None:
        """The launch record names no model, because it would override the model that the agent reports."""
        name, task = (fit(text, self.masker) if text else None for text in (name, task))
        self._ingest.launch(self.agent_id, Identity(name=name, task=task))

    def write(self, *events: RawEvent | JSONObject) -> None:
        """Every event names the agent, so that the session is never labelled as a person's."""
        cleaned = [clean({**event, "session": self.id, "agent": self.agent_id}, self.masker) for event in events]
        try:
            self._ingest.post(cleaned)
        except NotStored as error:
            self._outages.note_refused(error.events)
            raise

    def write_or_log(self, *events: RawEvent) -> None:
        """For events whose loss must not stop the turn."""
        try:
            self.write(*events)
        except NotStored as error:
            logger.warning("An event of the driven session %s %s", self.id, error)

    def set_model(self, model: str) -> None:
        session = self._registry.get(self.id)
        if session and session.model != model:
            self.write_or_log({"kind": "usage", "summary": f"Uses {model}", "model": model})

    def usage_events(self, usage: RawUsage) -> list[RawEvent]:
        event_id = next_reported_usage_id(self._registry.open(self.id).log)
        return [{"id": event_id, "kind": "usage", "usage": usage, "facts": {"usageOf": "sum"}}] if event_id else []

    def note(self, summary: str) -> None:
        """Adds a line to the timeline that leaves the session's status as it is."""
        self.write_or_log({"kind": "other" if self.is_mid_turn() else "session", "summary": summary})

    def fail(self, cause: str, outcome: Outcome) -> None:
        session = self._registry.opened(self.id)
        unfinished = calls_left_open([session] if session else [], "unfinished", self.clock())
        self.write_or_log(*unfinished, {"kind": "error", "detail": cause, "facts": {"outcome": outcome}})

    def is_mid_turn(self) -> bool:
        session = self._registry.open(self.id)
        self._registry.changed(session)
        return session.state.activity_kind not in (None, "end", *AT_REST)

    def set_alive(self, is_alive: bool) -> None:
        if session := self._registry.get(self.id):
            session.presence = Presence() if is_alive else None
            self._registry.changed(session)

    async def join(self, own_id: str, started: float) -> None:
        """Sends what the agent's hooks and transcripts say about `own_id` to this session."""
        await self._loader.load([own_id])
        with contextlib.suppress(ValueError):  # an invalid id cannot arrive from a hook or transcript either
            self._ingest.join(fields.session_id(own_id), self.id, self.agent_id, started - _CLOCK_SLACK_SECONDS)

    def end(self, summary: str) -> None:
        self.write({"kind": "end", "summary": summary})
        self.end_join()

    def end_join(self) -> None:
        """Whatever the agent records after this is no longer part of the driven session."""
        try:
            self._registry.marks.joins.close(self.id, self.clock() + _CLOCK_SLACK_SECONDS)
        except OSError as error:
            raise refusal_of(error) from None
