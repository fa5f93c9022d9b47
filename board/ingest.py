"""The one write path: decide what a batch adds, put it on disk, and only then let the rows show it."""

import contextlib
import socket
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from board.core.event import Event, default_summary
from board.core.identity import HEADLESS, Identity, named_by, reveals_identity
from board.core.jsontext import encode
from board.core.restatement import restated_revision, steps_to
from board.core.revision import Versions, first_version, posted_revision, translated_revision
from board.core.status import State
from board.registry import Registry
from board.session import Session
from board.stand_ins import StandIns
from board.store.log import SessionLog
from board.store.logfile import Appended, append, take_back

_FURTHEST_AHEAD = 24 * 60 * 60


class NotStored(Exception):
    """The disk refused. Nothing of the batch is kept, so it can be sent again."""


class Receipt(NamedTuple):
    accepted: int
    duplicates: int


class _Change:
    """What one batch does to one session."""

    __slots__ = (
        "appended",
        "events",
        "identity",
        "is_new",
        "is_restored",
        "is_stored",
        "latest",
        "lines",
        "live",
        "session",
        "versions",
    )

    def __init__(self, session: Session) -> None:
        self.session = session
        self.is_stored = session.is_stored
        self.is_new = not self.is_stored and session.live is None
        self.is_restored = False
        self.identity = session.identity
        self.live = session.live
        self.latest = session.digest.time_of("last") or 0.0
        self.events: list[Event] = []
        self.versions: dict[str, Versions] = {}
        self.lines: list[bytes] = []
        self.appended: Appended | None = None


class Ingest:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._masker = registry.masker
        self._forgotten = registry.marks.forgotten
        self._joins = registry.marks.joins
        self._launches: dict[str, Identity] = {}
        self._host = socket.gethostname()
        self.stand_ins = StandIns(registry)
        self.unsynced: set[str] = set()
        """The files and folders written since they were last synced."""

    def post(self, events: Sequence[Event]) -> Receipt:
        """Clean events from a sender, whose every change stands."""
        return self._ingest(events, translated=False)

    def merge(self, events: Sequence[Event]) -> Receipt:
        """Clean events from a source, which may repeat itself, come late, or know less than the log does."""
        new = self._unforgotten(self._joined(events))
        accepted = self._ingest(new, translated=True).accepted
        return Receipt(accepted, len(events) - accepted)

    def restore(self, session_id: str, identity: Identity | None, events: Sequence[Event]) -> Receipt:
        """Clean events from another board's export. They are stored as they are, and say nothing of identity."""
        new = self._unforgotten(events)
        if events and not new:
            return Receipt(0, len(events))
        change = _Change(self._registry.open(session_id))
        change.is_restored = True
        if identity:
            change.identity = (change.identity or Identity()).updated(identity)
        return self._ingest(new, translated=False, planned=change)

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
        return self._ingest(steps, translated=True, restated=True)

    def launch(self, agent_id: str, given: Identity) -> int:
        """Registers or updates a launch record. Returns how many sessions it changed."""
        record = self._launches.get(agent_id, Identity(agent_id)).updated(given)
        changes = []
        for session in self._registry.newest_first():
            identity = session.identity
            is_affected = identity and identity.agent_id == agent_id and identity.updated(record) != identity
            if identity and is_affected and self._registry.state(session).status != "ended":
                changes.append(_Change(session))
                changes[-1].identity = identity.updated(record)
        try:
            self._write(changes)
        except OSError as error:
            raise refusal_of(error) from None
        self._launches[agent_id] = record
        self._show(changes)
        return len(changes)

    def join(self, own_id: str, row: str, since: float) -> None:
        """Gives `row` what sources say of `own_id`, and have said. A session from before `since` is someone else's."""
        early = self._registry.opened(own_id)
        if early and (early.digest.time_of("first") or since) < since:
            return
        try:
            self._joins.update({own_id: {"row": row}})
            if early:
                stored = early.log.page(early.digest.count).events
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
            self._ingest(removals, translated=True)
        return joined

    def _stored_log(self, session_id: str) -> SessionLog | None:
        session = self._registry.opened(session_id)
        return session.log if session and session.is_stored else None

    def _unforgotten(self, events: Sequence[Event]) -> Sequence[Event]:
        try:
            return self._forgotten.what_is_new(events, self._stored_log)
        except OSError as error:
            raise refusal_of(error) from None

    def _ingest(
        self, events: Sequence[Event], *, translated: bool, restated: bool = False, planned: _Change | None = None
    ) -> Receipt:
        now = self._registry.clock()
        changes = {planned.session.id: planned} if planned else {}
        duplicates = 0
        try:
            for event in events:
                change = changes.get(event["session"])
                if change is None:
                    change = changes[event["session"]] = _Change(self._registry.open(event["session"]))
                if change.session.log.read_error:
                    raise OSError(0, f"its log cannot be read: {change.session.log.read_error}")
                if "facts" in event and event["facts"].get("host") == self._host:
                    del event["facts"]["host"]  # a sender cannot know that the board is on its own machine
                if "facts" in event and self.stand_ins.is_needless(event, change.session):
                    change.live = None
                    duplicates += 1
                elif event.get("running"):
                    self._plan_live_line(change, event, now)
                elif not self._plan_line(change, event, now, translated, restated):
                    duplicates += 1
            self._write(changes.values())
        except OSError as error:
            for change in changes.values():
                self._registry.changed(change.session)
            raise refusal_of(error) from None
        self._show(changes.values())
        return Receipt(len(events) - duplicates, duplicates)

    def _plan_live_line(self, change: _Change, event: Event, now: float) -> None:
        since = min(event.get("ts", now), now)
        # A sender's own clock may round down, so a live line is late only when it is clearly older.
        if "ts" in event and since < min(change.latest, now) - 1:
            return
        summary = event.get("summary") or default_summary({"kind": "other"} | event, self._masker)
        change.live = State("working", since, summary)
        if not change.is_stored:
            self._identify(change, event)

    def _plan_line(self, change: _Change, event: Event, now: float, translated: bool, restated: bool) -> bool:
        """False for a duplicate."""
        event.pop("running", None)
        if event.get("ts", 0) > now + _FURTHEST_AHEAD and not change.is_restored:
            del event["ts"]
        versions = None
        if "id" in event:
            if event["id"] not in change.versions:
                change.versions[event["id"]] = change.session.log.versions_of(event["id"])
            versions = change.versions[event["id"]]
        if versions:
            revise = restated_revision if restated else translated_revision if translated else posted_revision
            line = revise(event, versions, self._masker)
        elif translated and not event.keys() & {"kind", "ts"}:
            return False  # it only adds to an event, and that is not there
        else:
            line = first_version(event, max(change.latest, round(now, 6)), self._masker)
        if line is None:
            return False
        if translated:
            change.is_new = False  # a source never gets the default origin: it says `person` where it knows
        self._identify(change, self._news_of_identity(change, event, restated) if translated else event)
        if (
            "usage" in line
            and not change.is_restored
            and not any("model" in part for part in (line["usage"], line, versions.current if versions else ()))
        ):
            # The session may change its model later, and the request must keep its own price.
            model = (change.identity or _logged_identity(change)).model
            line["usage"] = line["usage"] | ({"model": model} if model else {})
        if versions is not None:
            versions.add(line)
        change.events.append(line)
        change.latest = max(change.latest, line["ts"])
        change.is_stored = True
        # A transcript lags its hooks, so what it tells may be from before their live line.
        is_older = translated and not restated and change.live is not None and line["ts"] < change.live.since
        if line["kind"] == "wait" or not (line["kind"] == "usage" or is_older):
            change.live = None
        return True

    def _news_of_identity(self, change: _Change, event: Event, restated: bool) -> Event:
        """The event, less what a source knows only by default or from before the session's present model."""
        outdated = []
        if change.identity and change.identity.agent_id and event.get("agent") == HEADLESS:
            outdated.append("agent")
        named_at = change.session.digest.time_of("model") or 0
        if "model" in event and not restated and event.get("ts", change.latest) < named_at:
            outdated.append("model")
        return {name: value for name, value in event.items() if name not in outdated} if outdated else event

    def _identify(self, change: _Change, event: Event) -> None:
        if change.is_restored:
            return
        identity = change.identity
        opens_session = change.is_new and self._forgotten.may_be_a_person(change.session.id)
        if identity is None and reveals_identity(
            event, opens_session=opens_session, is_subagent="parent" in event or change.session.parent is not None
        ):
            identity = _logged_identity(change)
        change.is_new = False
        if identity is not None and "parent" in event and not identity.updated(named_by(event)).agent_id:
            change.identity = None  # it has turned out to be a subagent, and that is never the person
        elif identity is not None:
            if (named := named_by(event)) != identity:
                identity = identity.updated(named)
            record = self._launches.get(identity.agent_id or "")
            change.identity = identity.updated(record) if record else identity

    def _write(self, changes: Iterable[_Change]) -> None:
        """Each session's sidecar and then its lines, so that no event is ever on disk under an outdated label."""
        undo: list[Callable[[], None]] = []
        try:
            for change in changes:
                session = change.session
                if not session.is_stored and change.is_stored:
                    self._registry.folder.mkdir(mode=0o700, exist_ok=True)
                    self.unsynced.add(str(self._registry.folder))
                if change.is_stored and change.identity != session.on_disk:
                    former = session.on_disk
                    session.store_identity(change.identity)
                    undo.append(partial(session.store_identity, former))
                    self.unsynced.update((str(session.sidecar_path), str(self._registry.folder)))
                if change.events:
                    change.lines = [encode(event) + b"\n" for event in change.events]
                    change.appended = append(session.log.path, b"\n" * session.log.is_torn + b"".join(change.lines))
                    undo.append(
                        partial(take_back, session.log.path, change.appended.stamp.size, change.appended.length)
                    )
                    self.unsynced.add(session.log.path)
        except OSError:
            for step in reversed(undo):
                with contextlib.suppress(OSError):
                    step()
            raise

    def _show(self, changes: Iterable[_Change]) -> None:
        for change in changes:
            session = change.session
            if change.appended:
                session.log.fold_written(change.events, change.lines, change.appended)
            session.announced = None if change.is_stored else change.identity
            session.live = change.live
            self.stand_ins.make_way_for(session)
            self._registry.changed(session)


def _logged_identity(change: _Change) -> Identity:
    """The model and task that an unknown session's events have named."""
    identity = Identity(model=change.session.digest.value("model"), task=change.session.digest.value("task"))
    for event in change.events:
        identity = identity.updated(Identity(model=event.get("model"), task=event.get("task")))
    return identity


def refusal_of(error: OSError) -> NotStored:
    return NotStored(
        f"could not be stored ({error.strerror}), and nothing of it was kept: "
        "free some space or make the board's home writable, then send it again"
    )
