"""Takes a hook payload, live or spooled, through its agent's handler into ingest."""

from collections import Counter
from collections.abc import Iterator, Sequence
from urllib.parse import parse_qsl

from board.agents.shared.hook_payloads import Delivery
from board.agents.shared.transcripts import NotUnderstood
from board.agents.spec import AgentSpec
from board.engine.engine import Engine
from board.engine.session import Session
from board.model import fields
from board.model.cleaning import BadEvent, clean
from board.model.event import Event, RawEvent
from board.model.finding import Finding
from board.model.jsontext import decode

_MOST_KINDS_COUNTED = 50


class _LogNotLoaded(Exception):
    """A handler asked for a session whose long log a worker must read first. The argument is its id."""


class Hooks:
    """Receives every agent's hook payloads, and is the `SessionLookup` that their handlers use."""

    def __init__(self, agents: Sequence[AgentSpec], engine: Engine) -> None:
        self._engine = engine
        self._registry = engine.registry
        self.handlers = {spec.name: spec.hook_handler(self) for spec in agents if spec.hook_handler}
        self._not_understood: Counter[str] = Counter()
        self._last_heard: dict[str, float] = {}

    async def deliver(self, agent: str, body: bytes, context_query: str) -> tuple[Delivery, list[Event]]:
        """Like `receive`, but waits for any long log that the payload needs.

        Only the handler knows which logs those are, so the payload is tried again after each load.
        """
        arrival = self._registry.clock()
        while True:
            try:
                return self.receive(agent, body, context_query, arrival)
            except _LogNotLoaded as session:
                await self._engine.loader.load(session.args)

    def receive(
        self, agent: str, body: bytes, context_query: str, arrival: float | None = None
    ) -> tuple[Delivery, list[Event]]:
        """Stores a payload. Returns the delivery as it was read, and the events that were made of it."""
        payload = decode(body)
        if type(payload) is not dict:
            raise BadEvent("a hook payload must be a JSON object")
        context = dict(parse_qsl(context_query))
        now = arrival or self._registry.clock()
        try:
            at = min(fields.timestamp(context["at"]), now + 60) if "at" in context else now
        except ValueError as error:
            raise BadEvent(f"'at' in the Board-Hook header {error}") from None
        self._last_heard[agent] = now
        delivery = Delivery(payload, at, context)
        try:
            events = [self.cleaned(event) for event in self.handlers[agent](delivery)]
        except NotUnderstood as unknown:
            if len(self._not_understood) < _MOST_KINDS_COUNTED or f"{agent} {unknown}" in self._not_understood:
                self._not_understood[f"{agent} {unknown}"] += 1
            return delivery, []
        for session_id in {event["session"] for event in events}:
            self._loaded_row(session_id)
        self._engine.ingest.merge(events)
        return delivery, events

    def findings(self) -> Iterator[Finding]:
        for agent, heard in self._last_heard.items():
            yield Finding("ok", f"The last {agent} hook arrived {self._registry.clock() - heard:,.0f} s ago.")
        for name, count in self._not_understood.items():
            text = f"Hook payloads skipped: {count:,}, unknown event {name!r}."
            yield Finding("note", text, "A newer board may read them.")

    def session(self, session_id: str) -> Session | None:
        return self._registry.opened(self._loaded_row(session_id))

    def event(self, session_id: str, event_id: str) -> Event | None:
        session = self.session(session_id)
        return session.log.find(event_id) if session else None

    def family(self, session_id: str) -> list[Session]:
        session = self.session(session_id)
        return [session, *self._registry.descendants(session)] if session else []

    def cleaned(self, event: RawEvent) -> Event:
        return clean(event, self._registry.masker)

    def _loaded_row(self, session_id: str) -> str:
        row = self._registry.marks.joins.row_of(session_id)
        if not self._engine.loader.is_ready(row):
            raise _LogNotLoaded(row)
        return row
