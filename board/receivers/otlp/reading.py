"""Turns the body of a request into clean events. It touches no session, so a thread or a worker can run it."""

import hashlib
import socket
import time
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from board.agents.catalog import AGENTS
from board.agents.shared.json_values import UNREAD_TOKENS, as_text, unread_token_counts
from board.agents.shared.telemetry import Record, Telemetry
from board.model.cleaning import clean, fit
from board.model.event import Event, RawEvent
from board.model.masking import Masker
from board.model.revision import merge
from board.receivers.otlp import Signal, messages, wire
from board.receivers.otlp.span_table import Node, Part
from board.receivers.otlp.spans import read_span
from board.system.config import Masking
from board.system.memory import memory_limited

SOURCE_NAME = "otel"

_READERS = {spec.name: spec.telemetry for spec in AGENTS if spec.telemetry}
_FOLLOWING = 32
_BETWEEN_PAUSES = 25
_MOST_MEMORY_BYTES = 400 << 20


class Batch(msgspec.Struct):
    """All that one request holds."""

    reports: list[tuple[Event, Event]] = []
    """From the agents that have a reader of their own: an event, and the fields that only fill its gaps."""
    services: dict[str, str] = {}
    """The `service.name` of each of those events' sessions."""
    traces: dict[str, list[tuple[Node, dict[Part, Event]]]] = {}
    rejected: int = 0
    reason: str = ""
    """Why the first of the rejected spans or records could not be read."""


def read_request(body: bytes, signal: Signal, is_json: bool, masking: Masking, host: str | None) -> Batch:
    """`host` is the sender's, unless that is this machine. May raise `Malformed` and `TooLarge`."""
    reader = _Reader(masking.masker(), host)
    with unread_token_counts() as unread:
        for count, item in enumerate(wire.items_in(body, signal, is_json), 1):
            if count % _BETWEEN_PAUSES == 0:
                time.sleep(0)  # else the event loop would wait for this thread after each of its system calls
            if signal != "metrics":
                reader.decode(item, signal, is_json)
        batch = reader.finish()
    if unread and not batch.rejected:
        batch.rejected, batch.reason = 1, UNREAD_TOKENS
    return batch


def read_large_request(body: bytes, signal: Signal, is_json: bool, masking: Masking, host: str | None) -> Batch:
    """For a worker. Millions of empty values fit in a body, and would take gigabytes once decoded."""
    try:
        with memory_limited(_MOST_MEMORY_BYTES):
            return read_request(body, signal, is_json, masking, host)
    except MemoryError:
        raise wire.too_many() from None


class _Reader:
    def __init__(self, masker: Masker, host: str | None) -> None:
        self._masker = masker
        self._host = host
        self._own_host = socket.gethostname()
        self._batch = Batch()
        self._own_records: defaultdict[str, list[Record]] = defaultdict(list)
        self._logged_messages: defaultdict[tuple[str, str], list[Record]] = defaultdict(list)

    def decode(self, item: wire.Item, signal: Signal, is_json: bool) -> None:
        senders = (item.resource.get("service.name"), item.scope)

        def agent_of(name: str) -> str | None:
            for agent, reader in _READERS.items():
                if senders[0] in reader.senders or senders[1] in reader.senders or name.startswith(reader.prefix):
                    return agent
            return None

        def is_wanted(name: str) -> bool:
            return (agent := agent_of(name)) is None or name in _READERS[agent].spans

        try:
            if (record := wire.record_of(item, signal, is_json, is_wanted)) is None:
                return
            if agent := agent_of(record.name):
                self._own_records[agent].append(record)
            elif record.is_span:
                self._add_span(record)
            elif record.name == messages.DETAILS_EVENT:
                self._add_span(_as_child_span(record, []))
            elif record.name in messages.MESSAGE_EVENTS and record.span:
                self._logged_messages[record.trace, record.span].append(record)
        except wire.UNREADABLE as error:
            self._reject(error)

    def finish(self) -> Batch:
        for records in self._logged_messages.values():
            try:
                self._add_span(_as_child_span(records[-1], records))
            except wire.UNREADABLE as error:
                self._reject(error)
        for agent, records in self._own_records.items():
            for at, record in enumerate(records, 1):
                try:
                    self._batch.reports += list(self._reports(agent, record, records[at : at + _FOLLOWING]))
                except wire.UNREADABLE as error:
                    self._reject(error)
        return self._batch

    def _reports(self, agent: str, record: Record, following: list[Record]) -> Iterator[tuple[Event, Event]]:
        reader: Telemetry = _READERS[agent]
        for event, defaults in reader.read(record, following):
            session = event["session"]
            if session not in self._batch.services:
                self._batch.services[session] = self._service(record)
            gaps = merge(self._origin(record, agent), defaults or {}) | {"session": session}
            yield clean(event, self._masker), clean(gaps, self._masker)

    def _add_span(self, record: Record) -> None:
        node, raw = read_span(record)
        if node.role != "other":
            node.name, node.title = self._name(node.name), self._name(node.title)
            node.service = self._service(record)
        origin = self._origin(record, SOURCE_NAME) | {"session": record.trace} if raw else {}
        events = {part: clean(merge(origin, event), self._masker) for part, event in raw.items()}
        self._batch.traces.setdefault(record.trace, []).append((node, events))

    def _origin(self, record: Record, source: str) -> RawEvent:
        host = as_text(record.resource.get("host.name")) or self._host
        return {"source": source, "facts": {"host": host}} if host not in (None, self._own_host) else {"source": source}

    def _service(self, record: Record) -> str:
        """Empty where the name is only the SDK's default."""
        name = as_text(record.resource.get("service.name")).strip()
        return "" if name.startswith("unknown_service") else self._name(name)[:200]

    def _name(self, given: str) -> str:
        """A name becomes a row's label, where it must not pass for the label of a person's session."""
        name = fit(given, self._masker)
        return f"Agent {name}" if name.partition("·")[0].strip().lower() == "you" else name

    def _reject(self, error: Exception) -> None:
        self._batch.rejected += 1
        self._batch.reason = self._batch.reason or self._masker.text(str(error))[:200]


def _as_child_span(last: Record, parts: list[Record]) -> Record:
    """Log records about one request, as a child of the span that they were written in."""
    key = last.key
    trace = last.trace or hashlib.blake2b(key.encode(), digest_size=16).hexdigest()
    attributes = {"gen_ai.operation.name": "chat"} | last.attributes
    start = parts[0].start if parts else last.start
    changes = {"trace": trace, "span": key, "parent": last.span, "start": start, "events": parts}
    return msgspec.structs.replace(last, attributes=attributes, **changes)
