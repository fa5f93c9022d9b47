"""The one write path: decide what a batch adds, put it on disk, and only then let the rows show it."""

import contextlib
import socket
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from board.engine.change import MERGED, POSTED, RESTATED, RESTORED, Change, WriteMode
from board.engine.placeholder_rows import PlaceholderRows
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.event import Event
from board.model.identity import Identity
from board.model.restatement import steps_to
from board.store.log import SessionLog


class NotStored(Exception):
    """The disk refused. Nothing of the batch is kept, so it can be sent again."""


class Receipt(NamedTuple):
    accepted: int
    duplicates: int


class Ingest:
    """`post`, `merge`, `restate` and `restore` take clean events, each in the `WriteMode` of its name."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._masker = registry.masker
        self._forgotten = registry.marks.forgotten
        self._joins = registry.marks.joins
        self._launches: dict[str, Identity] = {}
        self._host = socket.gethostname()
        self.placeholder_rows = PlaceholderRows(registry)
        self.unsynced: set[str] = set()
        """The files and folders written since they were last synced."""

    def post(self, events: Sequence[Event]) -> Receipt:
        return self._ingest(events, POSTED)

    def merge(self, events: Sequence[Event]) -> Receipt:
        new = self._unforgotten(self._joined(events))
        accepted = self._ingest(new, MERGED).accepted
        return Receipt(accepted, len(events) - accepted)

    def restore(self, session_id: str, identity: Identity | None, events: Sequence[Event]) -> Receipt:
        new = self._unforgotten(events)
        if events and not new:
            return Receipt(0, len(events))
        change = self._change(self._registry.open(session_id), RESTORED)
        if identity:
            change.identity = (change.identity or Identity()).updated(identity)
        return self._ingest(new, RESTORED, change)

    def concerns_forgotten(self, events: Sequence[Event]) -> bool:
        return bool(self._forgotten) and any(event["session"] in self._forgotten for event in events)

    def restate(self, events: Sequence[Event]) -> Receipt:
        """Clean events from a source that holds the whole truth, each id at most once.

        Each is the whole event as it is now, or only `session`, `id` and `removed`. Where nothing differs, nothing
        is written.
        """
        steps = []
        try:
            for event in self._unforgotten(self._joined(events)):
                session = self._registry.opened(event["session"])
                steps += steps_to(event, session.log.find if session else lambda _: None)
        except OSError as error:
            raise refusal_of(error) from None
        return self._ingest(steps, RESTATED)

    def launch(self, agent_id: str, given: Identity) -> int:
        """Registers or updates a launch record. Returns how many sessions it changed."""
        record = self._launches.get(agent_id, Identity(agent_id)).updated(given)
        changes = []
        for session in self._registry.newest_first():
            identity = session.identity
            is_affected = identity and identity.agent_id == agent_id and identity.updated(record) != identity
            if identity and is_affected and self._registry.status_of(session).status != "ended":
                changes.append(self._change(session, POSTED))
                changes[-1].identity = identity.updated(record)
        self._commit(changes)
        self._launches[agent_id] = record
        return len(changes)

    def join(self, own_id: str, row: str, agent_id: str, since: float) -> None:
        """Gives `row` what sources say of `own_id`, and have said. A session from before `since` is someone else's."""
        early = self._registry.opened(own_id)
        if early and (early.state.started_at or since) < since:
            return
        try:
            self._joins.add(own_id, row, agent_id)
            if early:
                stored = early.log.page(early.state.count).events
                self.merge([{name: event[name] for name in event if name != "seq"} for event in stored])
                self._registry.delete(own_id)
        except OSError as error:
            raise refusal_of(error) from None

    def _joined(self, events: Sequence[Event]) -> Sequence[Event]:
        try:
            joined, removals = self._joins.joined(events, self._stored_log)
        except OSError as error:
            raise refusal_of(error) from None
        if removals:
            self._ingest(removals, MERGED)
        return joined

    def _stored_log(self, session_id: str) -> SessionLog | None:
        session = self._registry.opened(session_id)
        return session.log if session and session.is_stored else None

    def _unforgotten(self, events: Sequence[Event]) -> Sequence[Event]:
        try:
            return self._forgotten.what_is_new(events, self._stored_log)
        except OSError as error:
            raise refusal_of(error) from None

    def _change(self, session: Session, mode: WriteMode) -> Change:
        return Change(self._registry, session, mode, self._launches)

    def _ingest(self, events: Sequence[Event], mode: WriteMode, planned: Change | None = None) -> Receipt:
        now = round(self._registry.clock() * 1e6) / 1e6  # rounding to digits goes through text, and is slow
        changes = {planned.session.id: planned} if planned else {}
        accepted = 0
        try:
            for event in events:
                change = changes.get(event["session"])
                if change is None:
                    change = changes[event["session"]] = self._change(self._registry.open(event["session"]), mode)
                if change.session.log.read_error:
                    raise OSError(0, f"its log cannot be read: {change.session.log.read_error}")
                if "facts" in event and event["facts"].get("host") == self._host:
                    del event["facts"]["host"]  # a sender cannot know that the board is on its own machine
                if "facts" in event and self.placeholder_rows.is_needless(event, change.session):
                    change.live = None
                else:
                    accepted += change.plan(event, now)
        except OSError as error:
            raise self._given_up(changes.values(), error) from None
        self._commit(changes.values())
        return Receipt(accepted, len(events) - accepted)

    def _commit(self, changes: Collection[Change]) -> None:
        """All of them, or none."""
        undo: list[Callable[[], None]] = []
        try:
            for change in changes:
                change.write(undo, self.unsynced)
        except OSError as error:
            for step in reversed(undo):
                with contextlib.suppress(OSError):
                    step()
            raise self._given_up(changes, error) from None
        for change in changes:
            change.show()
            self.placeholder_rows.make_way_for(change.session)
            self._registry.changed(change.session)

    def _given_up(self, changes: Collection[Change], error: OSError) -> NotStored:
        for change in changes:
            self._registry.changed(change.session)  # drops one that was opened only for this batch
        return refusal_of(error)


def refusal_of(error: OSError) -> NotStored:
    return NotStored(
        f"could not be stored ({error.strerror}), and nothing of it was kept: "
        "free some space or make the board's home writable, then send it again"
    )
