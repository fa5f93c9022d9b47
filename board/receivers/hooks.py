"""Takes a hook payload, live or spooled, through its agent's handler into ingest."""

import asyncio
import socket
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

from board.agents.shared.hook_payloads import LONGEST_DELAY_SECONDS, Delivery, HookHandler
from board.agents.shared.json_values import as_text
from board.agents.shared.transcripts import NotUnderstood
from board.engine.engine import Engine
from board.engine.ingest import NotStored
from board.engine.session import Session
from board.model import fields
from board.model.cleaning import BadEvent, clean
from board.model.event import Event, RawEvent
from board.model.finding import Finding
from board.model.jsontext import decode
from board.receivers.held_hooks import HeldHooks, Payload
from board.system.time_slice import MOST_BYTES_ON_THE_LOOP, TimeSlice, in_thread

if TYPE_CHECKING:
    from board.agents.spec import AgentSpec

_MOST_KINDS_COUNTED = 50
_MOST_TIMES_KEPT = 4096


class _LogNotLoaded(Exception):
    """A handler asked for a session whose long log a worker must read first. The argument is its id."""


class _SenderClocks:
    """Notices when a sender's clock is set back."""

    def __init__(self) -> None:
        self._newest: dict[str, float] = {}
        self._seen: dict[float, None] = {}

    def has_gone_back(self, session_id: str, at: float) -> bool:
        newest, is_repeat = self._newest.pop(session_id, at), at in self._seen
        self._newest[session_id], self._seen[at] = max(newest, at), None
        if len(self._seen) > _MOST_TIMES_KEPT:
            del self._seen[next(iter(self._seen))]
        if len(self._newest) > _MOST_TIMES_KEPT:
            del self._newest[next(iter(self._newest))]
        return not is_repeat and at < newest - LONGEST_DELAY_SECONDS


class Hooks:
    """Receives every agent's hook payloads, and is the `SessionLookup` that their handlers use."""

    def __init__(self, agents: "Sequence[AgentSpec]", engine: Engine) -> None:
        self._engine = engine
        self._registry = engine.registry
        self._agents = agents
        self._handlers: dict[str, HookHandler] = {}
        self._not_understood: Counter[str] = Counter()
        self._last_heard: dict[str, float] = {}
        self._clocks = _SenderClocks()
        self._held = HeldHooks(engine.outages)

    def agent_names(self) -> list[str]:
        """The agents that have hooks. This imports every agent."""
        return [spec.name for spec in self._agents if spec.hook_handler]

    def handler_of(self, agent: str) -> HookHandler | None:
        """It imports no agent that the catalog lists after this one, since the hook waits."""
        if agent not in self._handlers:
            spec = next((spec for spec in self._agents if spec.name == agent), None)
            if spec and spec.hook_handler:
                self._handlers[agent] = spec.hook_handler(self)
        return self._handlers.get(agent)

    async def deliver(
        self, agent: str, body: bytes, context_query: str, *, was_spooled: bool = False, is_remote: bool = False
    ) -> tuple[Delivery, list[Event]]:
        """Like `receive`, but waits for any long log that the payload needs.

        Only the handler knows which logs those are, so the payload is tried again after each load. `is_remote` counts
        only for a payload that does not name its machine.
        """
        time_slice = TimeSlice()
        delivery, now = self._read(body, context_query, is_remote), self._registry.clock()
        if not was_spooled and "late" not in delivery.context:
            session_id = as_text(delivery.payload.get("session_id") or delivery.payload.get("sessionId"))
            has_gone_back = self._clocks.has_gone_back(session_id[:128], delivery.at)
            delivery = delivery._replace(arrival=now, has_clock_gone_back=has_gone_back)
        elif 0 <= now - delivery.at <= LONGEST_DELAY_SECONDS:
            delivery = delivery._replace(arrival=now)
        while True:
            try:
                if len(body) > MOST_BYTES_ON_THE_LOOP:
                    await time_slice.pause_if_used_up()
                    return await self._store_large(agent, delivery)
                return self._store(agent, delivery)
            except _LogNotLoaded as session:
                await self._engine.loader.load(session.args)
            except NotStored as error:
                if not was_spooled:
                    query = context_query if "at" in delivery.context else f"{context_query}&at={delivery.at}"
                    self._held.add(Payload(agent, body, query, is_remote), error.events)
                raise

    async def deliver_held(self) -> None:
        """Tries again to store the payloads that the disk refused."""

        async def deliver(held: Payload) -> None:
            await asyncio.sleep(0)
            await self.deliver(held.agent, held.body, held.context_query, was_spooled=True, is_remote=held.is_remote)

        await self._held.deliver_all(deliver)

    def receive(self, agent: str, body: bytes, context_query: str) -> tuple[Delivery, list[Event]]:
        """Stores a payload at its own time. Returns the delivery as it was read, and the events made of it."""
        return self._store(agent, self._read(body, context_query, is_remote=False))

    def _read(self, body: bytes, context_query: str, is_remote: bool) -> Delivery:
        payload = decode(body)
        if type(payload) is not dict:
            raise BadEvent("a hook payload must be a JSON object")
        context = dict(parse_qsl(context_query))
        now = self._registry.clock()
        try:
            at = min(fields.timestamp(context["at"]), now + 60) if "at" in context else now
        except ValueError as error:
            raise BadEvent(f"'at' in the Board-Hook header {error}") from None
        is_remote = context["host"] != socket.gethostname() if "host" in context else is_remote
        return Delivery(payload, at, context, is_remote=is_remote)

    def _store(self, agent: str, delivery: Delivery) -> tuple[Delivery, list[Event]]:
        events = list(map(self.cleaned, self._events_of(agent, delivery)))
        for session_id in {event["session"] for event in events}:
            self._loaded_row(session_id)
        self._engine.ingest.merge(events)
        return delivery, events

    async def _store_large(self, agent: str, delivery: Delivery) -> tuple[Delivery, list[Event]]:
        """A later payload may overtake this one, just as it may overtake one that was spooled."""
        raw_events = self._events_of(agent, delivery)
        events = await in_thread(lambda: list(map(self.cleaned, raw_events)))
        await self._engine.loader.load({self._registry.marks.joins.row_of(event["session"]) for event in events})
        self._engine.ingest.merge(events)
        return delivery, events

    def _events_of(self, agent: str, delivery: Delivery) -> list[RawEvent]:
        self._last_heard[agent] = self._registry.clock()
        handler = self.handler_of(agent)
        assert handler, "the caller checks the agent's name"
        try:
            return list(handler(delivery))
        except NotUnderstood as unknown:
            if len(self._not_understood) < _MOST_KINDS_COUNTED or f"{agent} {unknown}" in self._not_understood:
                self._not_understood[f"{agent} {unknown}"] += 1
            return []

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
