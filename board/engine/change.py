"""What one batch of events does to one session. It is planned first, then written, and only then shown."""

import enum
from collections.abc import Callable, Mapping
from functools import partial

from board.engine.copies import CopyFinder
from board.engine.session import Session
from board.model.cleaning import default_summary
from board.model.event import Event, without
from board.model.event_ids import is_from_agent, is_from_telemetry
from board.model.identity import HEADLESS, Identity, named_by, reveals_identity
from board.model.jsontext import encode_lines
from board.model.masking import Masker
from board.model.revision import (
    Versions,
    first_version,
    merged_revision,
    posted_revision,
    reread_revision,
    restated_revision,
)
from board.model.state import PASSIVE
from board.model.status import StatusInfo
from board.store.jsonl import Appended, append, take_back

_FURTHEST_AHEAD = 24 * 60 * 60
_IDENTIFYING = frozenset({"agent", "name", "model", "task", "parent", "origin"})
"""The fields by which an event can change who its session is."""


class WriteMode(enum.Enum):
    """Where a batch comes from, which decides what a second copy of an event means."""

    POSTED = enum.auto()
    """From a sender. Every change that it makes is kept."""
    MERGED = enum.auto()
    """From a hook or transcript, which may repeat itself, come late, or know less than the log does."""
    REREAD = enum.auto()
    """From a whole transcript that a newer parser has read again."""
    RESTATED = enum.auto()
    """From a database or a rewritten file, which holds the whole truth."""
    RESTORED = enum.auto()
    """From another board's export. The events are stored as they are, and say nothing of identity."""


# Reading an enum's member through its class costs as much as a call, and these are compared for every event.
POSTED, MERGED, REREAD, RESTATED, RESTORED = WriteMode

_REVISERS = {
    POSTED: posted_revision,
    MERGED: merged_revision,
    REREAD: reread_revision,
    RESTATED: restated_revision,
    RESTORED: posted_revision,
}


class Change:
    """The lines, identity and live line that a batch gives a session. The daemon and the workers both use it."""

    def __init__(
        self,
        session: Session,
        mode: WriteMode,
        masker: Masker,
        launches: Mapping[str, Identity],
        may_be_a_person: Callable[[str], bool] | None = None,
    ) -> None:
        """`may_be_a_person` decides whether a new session that names no agent is labelled as the person's."""
        self.session = session
        self.identity = session.identity
        self.live = session.live
        self.events: list[Event] = []
        """The lines to append."""
        self._mode = mode
        self._masker = masker
        self._launches = launches
        self._was_stored = self._is_stored = session.is_stored
        self._may_be_a_person = None if self._is_stored or session.live else may_be_a_person
        self._is_from_agent = mode is MERGED or mode is REREAD
        may_have_other_ids = mode is not POSTED and mode is not RESTATED and self._was_stored
        self._copies = CopyFinder(session.log) if may_have_other_ids else None
        self._has_label_from_telemetry = self._is_from_agent and session.log.summary.is_only_telemetry
        self._latest = session.state.last_at or 0.0
        self._versions: dict[str, Versions] = {}
        self._first_lines: dict[str, Event] = {}
        """The new events that have no `Versions` yet. Most never get a second line, and so never need one."""
        self._lines: list[bytes] = []
        self._appended: Appended | None = None

    def plan(self, event: Event, now: float) -> bool:
        """False for a duplicate."""
        if not event.pop("running", False):
            is_new = self._plan_line(event, now)
            self.session.duplicates += not is_new
            return is_new
        since = min(event.get("ts", now), now)
        # A sender's own clock may round down, so a live line is late only when it is clearly older.
        if since >= min(self._latest, now) - 1:
            summary = event.get("summary") or default_summary({"kind": "other", **event}, self._masker)
            self.live = StatusInfo("working", since, summary)
            if not self._is_stored:
                self._identify(event)
        return True

    def write(self, undo: list[Callable[[], None]], unsynced: set[str]) -> None:
        if self._is_stored:
            self._lines = [encode_lines((event,)) for event in self.events]
            self._appended = write_session(self.session, self.identity, b"".join(self._lines), undo, unsynced)

    def show(self) -> None:
        if self._appended:
            self.session.log.fold_written(self.events, self._lines, self._appended)
        self.session.announced = None if self._is_stored else self.identity
        self.session.live = self.live

    def _plan_line(self, event: Event, now: float) -> bool:
        mode = self._mode
        if event.get("ts", 0) > now + _FURTHEST_AHEAD and mode is not RESTORED:
            del event["ts"]
        versions = None
        if "id" in event:
            if self._copies:
                event = self._copies.addressed_from_export(event) if mode is RESTORED else self._copies.addressed(event)
            if self._was_stored or event["id"] in self._first_lines or event["id"] in self._versions:
                versions = self._versions_of(event["id"])
        if versions:
            event = event | {"id": versions.current["id"]}  # it may have been found by its `facts.sourceId`
            line = _REVISERS[mode](event, versions, self._masker)
        elif "kind" in event or "ts" in event or mode is POSTED or mode is RESTORED:
            line = first_version(event, now if now > self._latest else self._latest, self._masker)
        else:
            line = None  # it only adds to an event, and that event is not there
        if line is None:
            return False
        if mode is REREAD and (self._is_label_withdrawn(line) or self._was_taken_for_subagent(line, versions)):
            self.identity = None
        if self._has_label_from_telemetry and is_from_agent(line) and not is_from_telemetry(line):
            # Telemetry cannot tell a person from a program. The agent's own record now decides who this is.
            self.identity, self._has_label_from_telemetry = None, False
        if mode is not RESTORED:
            if self._launches or self._may_be_a_person or not _IDENTIFYING.isdisjoint(event):
                self._identify(event if mode is POSTED else self._without_outdated_identity(event))
            if "usage" in line:
                self._name_model(line, versions)
        if versions is not None:
            versions.add(line)
        elif "id" in line:
            self._first_lines[line["id"]] = line
        self.events.append(line)
        if line["ts"] > self._latest:
            self._latest = line["ts"]
        self._is_stored = True
        if self.live and line["kind"] not in PASSIVE:
            # A transcript lags its hooks, so its event may be from before the hooks' live line.
            is_older = self._is_from_agent and line["kind"] != "wait" and line["ts"] < self.live.since
            self.live = self.live if is_older else None
        return True

    def _versions_of(self, event_id: str) -> Versions | None:
        """None for an id that is neither in the log nor earlier in this batch."""
        if event_id in self._first_lines:
            self._versions[event_id] = Versions()
            self._versions[event_id].add(self._first_lines.pop(event_id))
        elif event_id not in self._versions and self._was_stored and self.session.log.timeline().seq_of(event_id):
            self._versions[event_id] = self.session.log.versions_of(event_id)
        return self._versions.get(event_id)

    def _is_label_withdrawn(self, line: Event) -> bool:
        """Whether a newer parser takes back the field that made the session a person's, or an unnamed agent's."""
        if self.identity is None or self.identity.name or self.identity.agent_id not in (None, HEADLESS):
            return False
        return ("agent" if self.identity.agent_id else "origin") in line.get("facts", {}).get("unset", ())

    def _was_taken_for_subagent(self, line: Event, versions: Versions | None) -> bool:
        """Whether a newer parser removes the event that gave a session with no parent its own id as an agent id."""
        if not (line.get("removed") and versions and self.identity) or self.identity.name or self.session.parent:
            return False
        return versions.current.get("agent") == self.identity.agent_id == self.session.id

    def _name_model(self, line: Event, versions: Versions | None) -> None:
        """The session may change its model later, and the request must keep its own price."""
        is_named = "model" in line["usage"] or "model" in line or (versions and "model" in versions.current)
        if not is_named and (model := (self.identity or self._logged_identity()).model):
            line["usage"] = line["usage"] | {"model": model}

    def _without_outdated_identity(self, event: Event) -> Event:
        """Drops a default agent id once a real one is known, and a model that the session has since left."""
        outdated = []
        if event.get("agent") == HEADLESS and self.identity and self.identity.agent_id:
            outdated.append("agent")
        may_be_late = "model" in event and self._is_from_agent
        if may_be_late and event.get("ts", self._latest) < (self.session.state.model_at or 0):
            outdated.append("model")
        return without(event, outdated) if outdated else event

    def _identify(self, event: Event) -> None:
        identity = self.identity
        if identity and identity.agent_id not in self._launches and "parent" not in event:
            agent_id, name, model, task = identity
            given = (
                event.get("agent", agent_id),
                event.get("name", name),
                event.get("model", model),
                event.get("task", task),
            )
            if given == identity:  # as for nearly every event
                self._may_be_a_person = None
                return
        named = named_by(event)
        if identity is None:
            opens_session = self._may_be_a_person is not None and self._may_be_a_person(self.session.id)
            is_subagent = "parent" in event or self.session.parent is not None
            if reveals_identity(event, opens_session=opens_session, is_subagent=is_subagent):
                identity = self._logged_identity()
        self._may_be_a_person = None
        if identity is None:
            return
        if named != identity and any(named):
            identity = identity.updated(named)
        if identity.agent_id is None:
            self.identity = None if "parent" in event else identity  # a subagent is never the person
        else:
            record = self._launches.get(identity.agent_id)
            self.identity = identity.updated(record) if record else identity

    def _logged_identity(self) -> Identity:
        """The model and task that an unknown session's events have named."""
        identity = Identity(model=self.session.state.model, task=self.session.state.task)
        for event in self.events:
            identity = identity.updated(Identity(model=event.get("model"), task=event.get("task")))
        return identity


def write_session(
    session: Session, identity: Identity | None, lines: bytes, undo: list[Callable[[], None]], unsynced: set[str]
) -> Appended | None:
    """Writes the sidecar and then the lines, so that no event is ever on disk under an outdated label."""
    folder, log = session.folder, session.log
    if not log.summary.position.offset:
        folder.mkdir(mode=0o700, exist_ok=True)
        unsynced.add(str(folder))
    if identity != session.on_disk:
        former = session.on_disk
        session.store_identity(identity)
        undo.append(partial(session.store_identity, former))
        unsynced.update((str(session.sidecar_path), str(folder)))
    if not lines:
        return None
    appended = append(log.path, b"\n" + lines if log.is_torn else lines)
    undo.append(partial(take_back, log.path, appended.stamp.size, appended.length))
    unsynced.add(log.path)
    return appended
