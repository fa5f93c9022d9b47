"""What one batch does to one session: planned first, then written, and only then shown."""

import enum
from collections.abc import Callable, Mapping
from functools import partial

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.cleaning import default_summary
from board.model.event import Event
from board.model.identity import HEADLESS, Identity, named_by, reveals_identity
from board.model.jsontext import encode
from board.model.restatement import restated_revision
from board.model.revision import Versions, first_version, posted_revision, translated_revision
from board.model.status import StatusInfo
from board.store.logfile import Appended, append, take_back

_FURTHEST_AHEAD = 24 * 60 * 60


class WriteMode(enum.Enum):
    """Whose events they are, which decides what a second copy of one means."""

    POSTED = enum.auto()
    """A sender's, whose every change stands."""
    MERGED = enum.auto()
    """A source's, which may repeat itself, come late, or know less than the log does."""
    RESTATED = enum.auto()
    """Those of a source that holds the whole truth."""
    RESTORED = enum.auto()
    """Another board's, stored as they are. They say nothing of identity."""


# Reading an enum's member through its class costs as much as a call, and these are compared for every event.
POSTED, MERGED, RESTATED, RESTORED = WriteMode


class Change:
    def __init__(self, registry: Registry, session: Session, mode: WriteMode, launches: Mapping[str, Identity]) -> None:
        self.session = session
        self.identity = session.identity
        self.live = session.live
        self._registry = registry
        self._mode = mode
        self._launches = launches
        self._was_stored = self._is_stored = session.is_stored
        # A source never gets the default origin: it says `person` where it knows.
        self._may_open = mode is POSTED and not self._is_stored and session.live is None
        self._latest = session.state.last_at or 0.0
        self._events: list[Event] = []
        self._versions: dict[str, Versions] = {}
        self._lines: list[bytes] = []
        self._appended: Appended | None = None

    def plan(self, event: Event, now: float) -> bool:
        """False for a duplicate."""
        if not event.pop("running", False):
            return self._plan_line(event, now)
        since = min(event.get("ts", now), now)
        # A sender's own clock may round down, so a live line is late only when it is clearly older.
        if since >= min(self._latest, now) - 1:
            summary = event.get("summary") or default_summary({"kind": "other"} | event, self._registry.masker)
            self.live = StatusInfo("working", since, summary)
            if not self._is_stored:
                self._identify(event)
        return True

    def write(self, undo: list[Callable[[], None]], unsynced: set[str]) -> None:
        """The sidecar and then the lines, so that no event is ever on disk under an outdated label."""
        session, folder = self.session, self._registry.folder
        if self._is_stored and not self._was_stored:
            folder.mkdir(mode=0o700, exist_ok=True)
            unsynced.add(str(folder))
        if self._is_stored and self.identity != session.on_disk:
            former = session.on_disk
            session.store_identity(self.identity)
            undo.append(partial(session.store_identity, former))
            unsynced.update((str(session.sidecar_path), str(folder)))
        if self._events:
            log = session.log
            self._lines = [encode(event) + b"\n" for event in self._events]
            self._appended = append(log.path, b"\n" * log.is_torn + b"".join(self._lines))
            undo.append(partial(take_back, log.path, self._appended.stamp.size, self._appended.length))
            unsynced.add(log.path)

    def show(self) -> None:
        if self._appended:
            self.session.log.fold_written(self._events, self._lines, self._appended)
        self.session.announced = None if self._is_stored else self.identity
        self.session.live = self.live

    def _plan_line(self, event: Event, now: float) -> bool:
        mode = self._mode
        if event.get("ts", 0) > now + _FURTHEST_AHEAD and mode is not RESTORED:
            del event["ts"]
        versions = self._versions_of(event["id"]) if "id" in event else None
        line = self._line_for(event, versions, now)
        if line is None:
            return False
        if mode is not RESTORED:
            self._identify(event if mode is POSTED else self._news_of_identity(event))
            if "usage" in line:
                self._name_model(line, versions)
        if versions is not None:
            versions.add(line)
        self._events.append(line)
        self._latest = max(self._latest, line["ts"])
        self._is_stored = True
        if self.live and line["kind"] != "usage":
            # A transcript lags its hooks, so what it tells may be from before their live line.
            is_older = mode is MERGED and line["kind"] != "wait" and line["ts"] < self.live.since
            self.live = self.live if is_older else None
        return True

    def _versions_of(self, event_id: str) -> Versions:
        if event_id not in self._versions:
            self._versions[event_id] = self.session.log.versions_of(event_id)
        return self._versions[event_id]

    def _line_for(self, event: Event, versions: Versions | None, now: float) -> Event | None:
        mode, masker = self._mode, self._registry.masker
        if versions:
            revise = {MERGED: translated_revision, RESTATED: restated_revision}.get(mode, posted_revision)
            return revise(event, versions, masker)
        if mode in (MERGED, RESTATED) and "kind" not in event and "ts" not in event:
            return None  # it only adds to an event, and that is not there
        return first_version(event, max(self._latest, now), masker)

    def _name_model(self, line: Event, versions: Versions | None) -> None:
        """The session may change its model later, and the request must keep its own price."""
        is_named = any("model" in part for part in (line["usage"], line, versions.current if versions else ()))
        if not is_named and (model := (self.identity or self._logged_identity()).model):
            line["usage"] = line["usage"] | {"model": model}

    def _news_of_identity(self, event: Event) -> Event:
        """The event, less what a source knows only by default or from before the session's present model."""
        outdated = []
        if event.get("agent") == HEADLESS and self.identity and self.identity.agent_id:
            outdated.append("agent")
        may_be_late = "model" in event and self._mode is MERGED
        if may_be_late and event.get("ts", self._latest) < (self.session.state.model_at or 0):
            outdated.append("model")
        return {name: value for name, value in event.items() if name not in outdated} if outdated else event

    def _identify(self, event: Event) -> None:
        identity, named = self.identity, named_by(event)
        if identity is None:
            opens_session = self._may_open and self._registry.marks.forgotten.may_be_a_person(self.session.id)
            is_subagent = "parent" in event or self.session.parent is not None
            if reveals_identity(event, opens_session=opens_session, is_subagent=is_subagent):
                identity = self._logged_identity()
        self._may_open = False
        if identity is None:
            return
        if named != identity:
            identity = identity.updated(named)
        if identity.agent_id is None:
            self.identity = None if "parent" in event else identity  # a subagent is never the person
        else:
            record = self._launches.get(identity.agent_id)
            self.identity = identity.updated(record) if record else identity

    def _logged_identity(self) -> Identity:
        """The model and task that an unknown session's events have named."""
        identity = Identity(model=self.session.state.model, task=self.session.state.task)
        for event in self._events:
            identity = identity.updated(Identity(model=event.get("model"), task=event.get("task")))
        return identity
