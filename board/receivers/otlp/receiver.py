"""Stores what OpenTelemetry exporters send.

`wire` decodes a request, and `reading` makes events of it: through an agent's own reader, or else through `spans`.
`placement` then finds the session of each such span. `engine/telemetry_copies.py` keeps a session that the board also
follows from counting anything twice.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from board.engine.change import REREAD
from board.engine.engine import Engine
from board.engine.ingest import NotStored, refusal_of
from board.engine.session import Session
from board.engine.telemetry_copies import SESSION_FIELDS
from board.model.event import Event, without
from board.model.finding import Finding
from board.model.identity import HEADLESS, Identity
from board.model.revision import merge
from board.receivers.otlp import Signal
from board.receivers.otlp.placement import Place, Trace
from board.receivers.otlp.reading import SOURCE_NAME, Batch, read_large_request, read_request
from board.receivers.otlp.span_table import Node, Part, SpanTable
from board.system.config import Config

_WORKER_FROM_BYTES = 2 << 20
"""A thread starts at once, and a worker in half a second. But a thread holds the interpreter while it splits a body."""
_AT_ONCE = 100
"""How many spans or events are handled before other requests get a turn."""


class _Naming(NamedTuple):
    """What some spans say that their session is called. The greatest counts."""

    is_certain: bool = False
    """Whether the name is that of the session's own agent, and not perhaps a subagent's."""
    has_name: bool = False
    ts: float = 0
    name: str = ""
    service: str = ""


class OtlpReceiver:
    def __init__(self, engine: Engine, config: Config, span_file: Path) -> None:
        self._engine = engine
        self._registry = engine.registry
        self._masking = config.masking
        self._span_file = span_file
        self._table = SpanTable(span_file)
        self._storing = asyncio.Lock()
        self._last_heard = 0.0
        self._rejected = 0
        self._reason = ""

    async def receive(self, body: bytes, signal: Signal, is_json: bool, host: str | None) -> Batch:
        """Returns once all that could be read is stored. May raise `Malformed`, `TooLarge` and `NotStored`."""
        if len(body) < _WORKER_FROM_BYTES:
            batch = await asyncio.to_thread(read_request, body, signal, is_json, self._masking, host)
        else:
            batch = await self._engine.workers.run(read_large_request, body, signal, is_json, self._masking, host)
        self._last_heard = self._registry.clock()
        self._rejected, self._reason = self._rejected + batch.rejected, batch.reason or self._reason
        if batch.reports or batch.traces:
            async with self._storing:
                await self._store(batch)
        return batch

    def findings(self) -> Iterator[Finding]:
        if self._last_heard:
            seconds = self._registry.clock() - self._last_heard
            yield Finding("ok", f"The last OpenTelemetry request arrived {seconds:,.0f} s ago.")
        if self._rejected:
            text = f"Spans and log records skipped: {self._rejected:,}, such as one because {self._reason}."
            yield Finding("note", text, "Check the sender's exporter.")

    async def wipe(self, session_ids: Collection[str], mask: Callable[[str], str] | None) -> None:
        """Takes forgotten sessions, and what `mask` hides, out of the table of spans. Raises OSError."""
        async with self._storing:
            self._table.close()
            # A connection belongs to one thread, so the thread gets a table of its own.
            await asyncio.to_thread(SpanTable(self._span_file).wipe, set(session_ids), mask)

    def close(self) -> None:
        self._table.close()

    async def _store(self, batch: Batch) -> None:
        try:
            for start in range(0, len(batch.reports), _AT_ONCE):
                await self._store_reports(batch.reports[start : start + _AT_ONCE], batch.services)
            if batch.traces:
                try:
                    for trace_id, spans in batch.traces.items():
                        await self._store_trace(trace_id, spans)
                finally:
                    # The table must know of every event that was stored, also if a later one was not.
                    self._table.commit(self._registry.clock())
        except sqlite3.Error as error:
            self._table.start_anew_if_damaged(error)
            raise refusal_of(OSError(0, str(error))) from None
        except OSError as error:
            raise refusal_of(error) from None

    async def _store_reports(self, reports: list[tuple[Event, Event]], services: dict[str, str]) -> None:
        session_ids = {event["session"] for event, _ in reports}
        await self._engine.loader.load(session_ids)
        events: dict[tuple[str, str], Event] = {}
        for event, defaults in reports:
            key = event["session"], event["id"]
            events[key] = merge(merge(defaults, events.get(key) or self._stored(*key)), event)
        await self._write(events.values(), {name: _Naming(service=services[name]) for name in session_ids})

    async def _store_trace(self, trace_id: str, spans: list[tuple[Node, dict[Part, Event]]]) -> None:
        trace = Trace(trace_id, self._table)
        fresh = {node.span: events for node, events in spans}
        nodes = trace.add(list({node.span: node for node, _ in spans}.values()))
        events: list[Event] = []
        moved: dict[str, list[str]] = {}
        namings: dict[str, _Naming] = {}
        for count, node in enumerate(nodes if trace.facts.has_work else (), 1):
            place, learned = trace.place(node), node.learned
            await self._engine.loader.load({place.session, learned.session or place.session})
            given = fresh.get(node.span) or self._stored_parts(trace, node, place)
            if learned.session not in ("", place.session):
                moved.setdefault(learned.session, []).extend(trace.event_id(node, part) for part in learned.parts)
            placed = trace.events(node, given)
            learned.session, learned.parts = place.session if placed else "", list(placed)
            events += [event | {"source": SOURCE_NAME} for event in placed.values()]
            if node.role != "other" and (placed or node.role == "agent"):
                naming = self._naming(node, place)
                namings[place.session] = max(naming, namings.get(place.session, naming))
            if count % _AT_ONCE == 0:
                await asyncio.sleep(0)
        # The new copies are stored first, so that a crash in between loses nothing.
        await self._write(sorted(events, key=lambda event: event["ts"]), namings)
        for session_id, event_ids in moved.items():
            await self._remove(session_id, event_ids)
        self._table.save(trace_id, trace.facts, nodes, self._registry.clock())

    def _stored_parts(self, trace: Trace, node: Node, place: Place) -> dict[Part, Event]:
        """After a crash in the middle of a move, an event may already be in its new session."""
        ids = {part: trace.event_id(node, part) for part in node.learned.parts}
        found = {
            part: self._stored(node.learned.session, id) or self._stored(place.session, id) for part, id in ids.items()
        }
        return {part: event for part, event in found.items() if event}

    def _stored(self, session_id: str, event_id: str) -> Event:
        """Empty if there is no such event. A summary that says nothing is left out, so that a default can."""
        session = self._registry.opened(session_id)
        if not (event := session.log.find(event_id) if session else None):
            return {}
        return without(event, ["summary"]) if event["summary"] == event["kind"] else event

    def _naming(self, node: Node, place: Place) -> _Naming:
        if place.agent is not node:
            return _Naming(False, bool(node.name), -node.start, node.name, node.service)
        if place.parent:
            return _Naming(True, True, node.end, node.name or node.title)
        session = self._registry.get(place.session)
        is_latest = session is None or node.end >= session.last_active - 1
        is_certain = bool(node.name) and not place.is_incomplete and (is_latest or place.entry is not None)
        name = node.name or ("" if node.service else node.title)
        return _Naming(is_certain, bool(name), node.end, name, node.service)

    async def _write(self, events: Iterable[Event], namings: dict[str, _Naming]) -> None:
        pending = list(events)
        shown = {event["session"] for event in pending if not event.get("removed")}
        for start in range(0, len(pending), _AT_ONCE):
            kept = list(self._admitted(pending[start : start + _AT_ONCE], shown))
            try:
                self._engine.ingest.merge(kept, REREAD)
            except NotStored as error:  # an exporter sends a request again only a few times
                self._engine.outages.note_refused([*error.events, *pending[start + _AT_ONCE :]])
                raise
            for session_id in {event["session"] for event in kept}:
                self._label(session_id, namings.get(session_id, _Naming()))
            await asyncio.sleep(0)
        for session_id, naming in namings.items():
            self._label(session_id, naming)
        await asyncio.sleep(0)

    def _admitted(self, events: Sequence[Event], shown: set[str]) -> Iterator[Event]:
        for event in events:
            session = self._registry.opened(event["session"])
            if event["session"] in self._registry.marks.joins or (session is None and event["session"] not in shown):
                continue  # the board records a driven session itself, and a row must not begin with nothing to show
            stored = self._stored(event["session"], event["id"])
            if event.get("removed") is False and not stored.get("removed"):
                event = without(event, ["removed"])
            if "model" in stored and "model" not in event:
                event["facts"] = {**event.get("facts", {}), "unset": ["model"]}
            if session is None or not session.log.summary.has_event_from_agent:
                yield event
            elif event["kind"] == "usage" and not stored.get("removed"):
                yield without(event, SESSION_FIELDS)

    async def _remove(self, session_id: str, event_ids: list[str]) -> None:
        """Takes events out of the session that they were first put in. A session that holds no others is deleted."""
        if (session := self._registry.opened(session_id)) is None or session.forwarded:
            return
        timeline = session.log.timeline()
        seqs = {timeline.seq_of(event_id) for event_id in event_ids}
        if seqs.issuperset(timeline.order):
            self._registry.delete(session_id)
            return
        removals: list[Event] = [{"session": session_id, "id": event_id, "removed": True} for event_id in event_ids]
        for start in range(0, len(removals), _AT_ONCE):
            self._engine.ingest.restate(removals[start : start + _AT_ONCE])
            await asyncio.sleep(0)
        self._label(session_id, _Naming())

    def _label(self, session_id: str, naming: _Naming) -> None:
        """Telemetry labels only a session that has no other source, and always as an agent's."""
        session = self._registry.opened(session_id)
        if session and session.log.summary.is_only_telemetry:
            identity = _identity(session, naming)
            if identity != session.identity:
                self._engine.ingest.relabel(session, identity)


def _identity(session: Session, naming: _Naming) -> Identity:
    known = session.identity or Identity()
    may_rename = naming.is_certain or known.name in (None, naming.service)
    name = (naming.name if may_rename else "") or known.name or ("" if session.parent else naming.service)
    is_renamed = name and name != known.name
    agent_id = name if is_renamed else known.agent_id or (session.id if session.parent else HEADLESS)
    return Identity(agent_id, name or None, session.state.model, known.task)
