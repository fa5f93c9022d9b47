"""The one write path: decide what a batch adds, put it on disk, and only then let the rows show it."""

import asyncio
import contextlib
import logging
import socket
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from board.engine.building import BuildSettings, BuiltSession
from board.engine.change import MERGED, POSTED, RESTATED, RESTORED, Change, WriteMode, write_session
from board.engine.placeholder_rows import PlaceholderRows
from board.engine.registry import Registry
from board.engine.run_tags import RunTags
from board.engine.second_sender import removals_of_copies
from board.engine.session import Session
from board.engine.telemetry_copies import revisions_for_telemetry
from board.model.cleaning import BadEvent
from board.model.event import Event, without
from board.model.event_ids import is_from_telemetry
from board.model.forwarding import is_forwarded
from board.model.identity import Identity
from board.model.jsontext import encode
from board.model.revision import latest_stored_id
from board.store.log import SessionLog
from board.store.price_file import PriceFiles
from board.system.config import Config

logger = logging.getLogger(__name__)


class NotStored(Exception):
    """The disk refused. Unless the message says otherwise, nothing of the batch is kept, so it can be sent again."""

    reason = ""
    """What the system said."""
    events: Sequence[Event] = ()
    """What the batch would have added, where that is known."""


class Receipt(NamedTuple):
    """How many events of a batch were stored, and how many were there already."""

    accepted: int
    duplicates: int


_ACCEPTED, _DUPLICATE = Receipt(1, 0), Receipt(0, 1)


class Ingest:
    """Stores clean events. `post`, `merge`, `restate` and `restore` each use the `WriteMode` of that name."""

    def __init__(self, registry: Registry, config: Config, price_files: PriceFiles) -> None:
        self._registry = registry
        self._config = config
        self.price_files = price_files
        self._masker = registry.masker
        self._forgotten = registry.marks.forgotten
        self._joins = registry.marks.joins
        self._launches: dict[str, Identity] = {}
        self._host = socket.gethostname()
        self.placeholder_rows = PlaceholderRows(registry, self.post)
        self.run_tags = RunTags(registry)
        self.unsynced: set[str] = set()
        """The files and folders written since they were last synced."""
        self.on_write_failure: Callable[[str], None] = lambda reason: None

    def post(self, events: Sequence[Event]) -> Receipt:
        refuse_forwarded(events)
        return self._ingest(events, POSTED)

    def post_each(self, events: Sequence[Event]) -> list[Receipt | NotStored]:
        """Stores events of different senders and sessions. One that the disk refuses does not fail the others."""
        refuse_forwarded(events)
        try:
            # Planning changes an event, and a second try needs it as it came.
            accepted = self._store([event.copy() for event in events], POSTED)
        except NotStored as refusal:
            return [refusal] if len(events) == 1 else [self.post_each([event])[0] for event in events]
        return [_ACCEPTED if is_accepted else _DUPLICATE for is_accepted in accepted]

    def merge(self, events: Sequence[Event], mode: WriteMode = MERGED) -> Receipt:
        """`mode` is MERGED or REREAD."""
        new = self._unforgotten(self._joined(events))
        accepted = self._ingest(new, mode).accepted
        return Receipt(accepted, len(events) - accepted)

    def count_forgotten(self, events: Sequence[Event]) -> Counter[str]:
        """For each forgotten session, how many of the events `merge` and `restore` would leave out."""
        kept = self._unforgotten(events)
        return Counter(event["session"] for event in events) - Counter(event["session"] for event in kept)

    def build_settings(self) -> BuildSettings:
        registry, config = self._registry, self._config
        return BuildSettings(
            registry.folder,
            config.masking,
            encode(config.prices),
            dict(self._launches),
            registry.clock(),
            self.price_files,
        )

    async def adopt(self, built: BuiltSession) -> bool:
        """Stores what a worker built. False, with nothing stored, if the worker's plan may no longer hold."""
        registry, ids = self._registry, {built.session_id, *built.parents}
        is_special = any(one in self._forgotten or one in self._joins or is_forwarded(one) for one in ids)
        if is_special or built.launches != self._launches or built.session_id in registry.ledger.adopting:
            return False
        session = registry.open(built.session_id)
        log = session.log
        found = (log.path, log.summary.position.stamp, session.on_disk, session.live, log.is_torn, log.read_error)
        if found != (built.path, built.stamp_before, built.identity_before, None, False, None):
            registry.changed(session)  # drops a session that was opened only for this
            return False
        undo: list[Callable[[], None]] = []
        try:
            appended = write_session(session, built.identity, built.lines, undo, self.unsynced)
        except OSError as error:
            raise self._abandon([session], error, undo) from None
        assert appended is not None
        if appended.stamp.size != built.stamp_before.size + len(built.lines):
            registry.open(session.id)  # another program appended at the same moment, so the file is read back
            return True
        log.restore(built.folded.snapshot)
        log.summary.position.stamp = appended.stamp
        self.placeholder_rows.withdraw_for(session)
        self.run_tags.apply_to(session)
        registry.changed(session)
        await registry.ledger.adopt(session.id, built.folded.claims)
        self._hide_copies(session, None)
        await asyncio.sleep(0)
        return True

    def restore(self, session_id: str, identity: Identity | None, events: Sequence[Event]) -> Receipt:
        new = self._unforgotten(events)
        if events and not new:
            return Receipt(0, len(events))
        change = self._change(self._registry.open(session_id), RESTORED)
        if identity:
            change.identity = (change.identity or Identity()).updated(identity)
        return self._ingest(new, RESTORED, change)

    def restate(self, events: Sequence[Event]) -> Receipt:
        """Clean events from a source that holds the whole truth, each id at most once.

        Each is the whole event as it is now, or only `session`, `id` and `removed`. Where nothing differs, nothing
        is written.
        """
        steps = []
        try:
            for event in self._unforgotten(self._joined(events)):
                session = self._registry.opened(event["session"])
                if session and session.log.timeline().seq_of(event["id"]):
                    steps.append(event | {"id": latest_stored_id(event["id"], session.log.find)})
                elif not event.get("removed"):
                    steps.append(event)
        except OSError as error:
            raise refusal_of(error) from None
        return self._ingest(steps, RESTATED)

    def launch(self, agent_id: str, given: Identity, sessions: Iterable[Session] = ()) -> int:
        """Registers or updates a launch record, and applies it to these sessions. Returns how many it changed."""
        record = self._launches.get(agent_id, Identity(agent_id)).updated(given)
        changes = []
        for session in sessions:
            identity = session.identity if session.exists else None
            is_affected = identity and identity.agent_id == agent_id and identity.updated(record) != identity
            if identity and is_affected and self._registry.status_of(session).status != "ended":
                changes.append(self._change(session, POSTED))
                changes[-1].identity = identity.updated(record)
        self._commit(changes)
        self._launches[agent_id] = record
        return len(changes)

    def relabel(self, session: Session, identity: Identity) -> None:
        """Replaces a session's identity whole. Unlike an event, this can also take a value away."""
        if not session.forwarded:
            change = self._change(session, MERGED)
            change.identity = identity
            self._commit([change])

    def join(self, own_id: str, row: str, agent_id: str, since: float) -> None:
        """Moves the events of `own_id`, past and future, to `row`, unless that session began before `since`."""
        early = self._registry.opened(own_id)
        if is_forwarded(own_id) or (early and (early.state.started_at or since) < since):
            return
        try:
            self._joins.add(own_id, row, agent_id)
            if early:
                stored = early.log.page(early.state.count).events
                self.merge([without(event, ["seq"]) for event in stored if not is_from_telemetry(event)])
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
        """Also drops the events that name a forwarded session, which only its own sender may change."""
        events = [event for event in events if not is_forwarded(event["session"])]
        try:
            return self._forgotten.drop_forgotten(events, self._stored_log)
        except OSError as error:
            raise refusal_of(error) from None

    def _change(self, session: Session, mode: WriteMode) -> Change:
        # Only a sender gets the default origin. A parser says `person` where it knows.
        may_be_a_person = self._forgotten.may_be_a_person if mode is POSTED else None
        return Change(session, mode, self._masker, self._launches, may_be_a_person)

    def _ingest(self, events: Sequence[Event], mode: WriteMode, planned: Change | None = None) -> Receipt:
        accepted = sum(self._store(events, mode, planned))
        return Receipt(accepted, len(events) - accepted)

    def _store(self, events: Sequence[Event], mode: WriteMode, planned: Change | None = None) -> list[bool]:
        """Says of each event whether it was accepted."""
        now = round(self._registry.clock() * 1e6) / 1e6  # rounding to digits goes through text, and is slow
        changes = {planned.session.id: planned} if planned else {}
        accepted = []
        try:
            for event in events:
                if "facts" in event:
                    self.placeholder_rows.pass_on_failure(event)
                change = changes.get(event["session"])
                if change is None:
                    change = changes[event["session"]] = self._change(self._registry.open(event["session"]), mode)
                if change.session.log.read_error:
                    raise OSError(0, f"its log cannot be read: {change.session.log.read_error}")
                if "facts" in event and event["facts"].get("host") == self._host:
                    del event["facts"]["host"]  # a sender cannot know that the board is on its own machine
                if "facts" in event and self.placeholder_rows.should_drop(event, change.session):
                    change.live = None
                    accepted.append(False)
                else:
                    accepted.append(change.plan(event, now))
        except OSError as error:
            raise self._abandon([change.session for change in changes.values()], error, [], events) from None
        self._commit(changes.values())
        for change in changes.values():
            self._hide_copies(change.session, change.events)
        return accepted

    def _hide_copies(self, session: Session, new_lines: Sequence[Event] | None) -> None:
        """The batch is stored already, so a disk that refuses now must not fail it. The copies then stay in view."""
        try:
            revisions = removals_of_copies(self._registry, session, new_lines)
            if session.log.summary.telemetry_steps or session.log.summary.telemetry_requests or session.parent:
                revisions += revisions_for_telemetry(self._registry, session, new_lines)
            if revisions:
                owners = {revision["session"] for revision in revisions}
                changes = {owner: self._change(self._registry.open(owner), MERGED) for owner in owners}
                for revision in revisions:
                    changes[revision["session"]].plan(revision, self._registry.clock())
                self._commit(changes.values())
        except (OSError, NotStored) as error:
            logger.warning("a second sender's copies in session %r stay in view: %s", session.id, error)

    def _commit(self, changes: Collection[Change]) -> None:
        """Writes all of the changes, or none."""
        undo: list[Callable[[], None]] = []
        try:
            for change in changes:
                change.write(undo, self.unsynced)
        except OSError as error:
            refused = [event for change in changes for event in change.events]
            raise self._abandon([change.session for change in changes], error, undo, refused) from None
        for change in changes:
            change.show()
        for change in changes:
            self.placeholder_rows.withdraw_for(change.session)
            self.run_tags.apply_to(change.session)
            self._registry.changed(change.session)

    def _abandon(
        self, sessions: list[Session], error: OSError, undo: list[Callable[[], None]], events: Sequence[Event] = ()
    ) -> NotStored:
        for step in reversed(undo):
            with contextlib.suppress(OSError):
                step()
        for session in sessions:
            self._registry.changed(session)  # drops a session that was opened only for this batch
        refusal = refusal_of(error)
        self.on_write_failure(refusal.reason)
        refusal.events = events
        return refusal


def refuse_forwarded(events: Sequence[Event]) -> None:
    for event in events:
        if is_forwarded(event["session"]):
            reason = "is the id of a forwarded session, which only its own board can change"
            raise BadEvent(f"{event['session']} {reason}: use another id. Nothing was stored")


def refusal_of(error: OSError) -> NotStored:
    reason = error.strerror or str(error)
    refusal = NotStored(refusal_text(reason))
    refusal.reason = reason
    return refusal


def refusal_text(reason: str, but_for: str = "") -> str:
    """`but_for` names what was kept all the same."""
    exception = f" except {but_for}" if but_for else ""
    return (
        f"could not be stored ({reason}), and nothing of it was kept{exception}: "
        "free some space or make the board's home writable, then send it again"
    )
