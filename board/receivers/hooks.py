"""Takes a hook payload, live or spooled, through its CLI's translator into ingest."""

from collections import Counter
from collections.abc import Sequence
from urllib.parse import parse_qsl

from board.agents.shared.hook_payloads import Delivery
from board.agents.shared.transcripts import NotUnderstood
from board.agents.spec import AgentSpec
from board.engine.ingest import Ingest
from board.engine.registry import Registry
from board.engine.session import Session
from board.model import fields
from board.model.cleaning import BadEvent, clean
from board.model.event import Event
from board.model.jsontext import decode

_MOST_KINDS_COUNTED = 50


class Hooks:
    def __init__(self, sources: Sequence[AgentSpec], registry: Registry, ingest: Ingest) -> None:
        self._registry = registry
        self._ingest = ingest
        self.clis = {source.name: source.hook_handler(self) for source in sources if source.hook_handler}
        self.not_understood: Counter[str] = Counter()
        self.last_heard: dict[str, float] = {}

    def receive(self, cli: str, body: bytes, context_query: str) -> tuple[Delivery, list[Event]]:
        """Gives the delivery as it was read, and the events that were made of it."""
        payload = decode(body)
        if type(payload) is not dict:
            raise BadEvent("a hook payload must be a JSON object")
        context = dict(parse_qsl(context_query))
        now = self._registry.clock()
        try:
            at = min(fields.timestamp(context["at"]), now + 60) if "at" in context else now
        except ValueError as error:
            raise BadEvent(f"'at' in the Board-Hook header {error}") from None
        self.last_heard[cli] = now
        delivery = Delivery(payload, at, context)
        try:
            events = [self.cleaned(event) for event in self.clis[cli](delivery)]
        except NotUnderstood as unknown:
            if len(self.not_understood) < _MOST_KINDS_COUNTED or f"{cli} {unknown}" in self.not_understood:
                self.not_understood[f"{cli} {unknown}"] += 1
            return delivery, []
        self._ingest.merge(events)
        return delivery, events

    def session(self, session_id: str) -> Session | None:
        return self._registry.opened(self._registry.marks.joins.row_of(session_id))

    def event(self, session_id: str, event_id: str) -> Event | None:
        session = self.session(session_id)
        return session.log.find(event_id) if session else None

    def family(self, session_id: str) -> list[Session]:
        session = self.session(session_id)
        return [session, *self._registry.descendants(session)] if session else []

    def cleaned(self, event: Event) -> Event:
        return clean(event, self._registry.masker)
