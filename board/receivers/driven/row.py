"""A driven session's row: its launch record, its events, and the agent's own records that join it."""

import contextlib
import logging

from board.agents.shared.calls import calls_left_open
from board.engine.ingest import Ingest, NotStored, refusal_of
from board.engine.registry import Registry
from board.model import fields
from board.model.cleaning import clean, fit
from board.model.event import Event
from board.model.identity import Identity
from board.model.status import AT_REST, Presence
from board.receivers.driven.records import Record
from board.store.joins import next_reported_usage_id

logger = logging.getLogger(__name__)

SOURCE_NAME = "driven"

_CLOCK_SLACK_SECONDS = 2  # an agent's own times are rounded, and its last hooks outlive it


class Row:
    def __init__(self, record: Record, registry: Registry, ingest: Ingest) -> None:
        self.id = record.id
        self.agent_id = f"{record.agent}-{record.id[:8]}"
        self.masker = registry.masker
        self.clock = registry.clock
        self._registry = registry
        self._ingest = ingest

    def launch(self, name: str | None, task: str | None) -> None:
        """With no model: a launch record outranks every event, and the agent knows best which one answers."""
        name, task = (fit(text, self.masker) if text else None for text in (name, task))
        self._ingest.launch(self.agent_id, Identity(name=name, task=task))

    def write(self, *events: Event) -> None:
        """Each names the agent, so that the row can never pass for a person's."""
        own = {"session": self.id, "agent": self.agent_id}
        self._ingest.post([clean(event | own, self.masker) for event in events])

    def note(self, *events: Event) -> None:
        """For what goes on whether or not the disk takes it."""
        try:
            self.write(*events)
        except NotStored as error:
            logger.warning("An event of the driven session %s %s", self.id, error)

    def name_model(self, model: str) -> None:
        session = self._registry.get(self.id)
        if session and session.model != model:
            self.note({"kind": "usage", "summary": f"Uses {model}", "model": model})

    def told_usage(self, usage: Event) -> list[Event]:
        event_id = next_reported_usage_id(self._registry.open(self.id).log)
        return [{"id": event_id, "kind": "usage", "usage": usage}] if event_id else []

    def fail(self, cause: str) -> None:
        session = self._registry.opened(self.id)
        unfinished = calls_left_open([session] if session else [], "unfinished", self.clock())
        self.note(*unfinished, {"kind": "error", "detail": cause})

    def is_mid_turn(self) -> bool:
        session = self._registry.open(self.id)
        self._registry.changed(session)
        return session.state.activity_kind not in (None, "end", *AT_REST)

    def show_process(self, is_alive: bool) -> None:
        if session := self._registry.get(self.id):
            session.presence = Presence() if is_alive else None
            self._registry.changed(session)

    def join(self, own_id: str, started: float) -> None:
        with contextlib.suppress(ValueError):  # no source could have a session by such an id
            self._ingest.join(fields.session_id(own_id), self.id, self.agent_id, started - _CLOCK_SLACK_SECONDS)

    def end(self, summary: str) -> None:
        self.write({"kind": "end", "summary": summary})
        self.part()

    def part(self) -> None:
        """What the agent records from now on was not driven."""
        try:
            self._registry.marks.joins.close(self.id, self.clock() + _CLOCK_SLACK_SECONDS)
        except OSError as error:
            raise refusal_of(error) from None
