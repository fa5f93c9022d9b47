"""Watches the agents' processes: a living one keeps its session from going quiet, and a dead one ends it."""

import os
from collections.abc import Callable, Sequence

import psutil

from board.core.event import clean
from board.core.status import Presence
from board.ingest import Ingest
from board.registry import Registry
from board.session import Session
from board.sources.hooks import left_unfinished
from board.sources.source import Sighting, Source

_CLOCK_SLACK_SECONDS = 2
_LOOKS_BEFORE_GONE = 2


class Processes:
    def __init__(
        self, sources: Sequence[Source], registry: Registry, ingest: Ingest, is_caught_up: Callable[[], bool]
    ) -> None:
        self._sources = sources
        self._registry = registry
        self._ingest = ingest
        self._is_caught_up = is_caught_up
        self._namespace = _own_pid_namespace()
        self._watched: dict[str, Sighting] = {}
        self._handles: dict[str, psutil.Process] = {}
        self._missed: dict[str, int] = {}
        self._has_seen_history = False

    async def look(self) -> None:
        is_caught_up = self._is_caught_up()
        for_history = is_caught_up and not self._has_seen_history
        self._has_seen_history |= is_caught_up
        sessions = self._registry.newest_first() if for_history else self._registry.live()
        self._watched |= {session.id: sighting for session in sessions if (sighting := self._from_log(session))}
        told = [sighting for source in self._sources for sighting in source.sightings()]
        # A file that a killed process left behind says less than one whose process lives.
        for sighting in sorted(filter(self._is_local, told), key=lambda sighting: sighting.seen):
            held = self._watched.get(sighting.session_id)
            if held is None or process_of(sighting) or not process_of(held):
                self._watched[sighting.session_id] = sighting
        running = {sighting.pid: sighting.session_id for sighting in told if self._is_local(sighting)}
        for sighting in list(self._watched.values()):
            # After /clear or /resume, the process lives on in another session.
            has_moved_on = running.get(sighting.pid, sighting.session_id) != sighting.session_id
            self._check(sighting, not has_moved_on and self._is_alive(sighting), is_caught_up)

    def _from_log(self, session: Session) -> Sighting | None:
        process = session.digest.value("process")
        if process is None or session.digest.value("host") or session.digest.value("activity") == "end":
            return None
        sighting = Sighting(session.id, process["pid"], process["seen"], process.get("namespace"), None)
        return sighting if self._is_local(sighting) else None

    def _is_local(self, sighting: Sighting) -> bool:
        """A pid from a container means nothing here."""
        return sighting.namespace in (None, self._namespace)

    def _is_alive(self, sighting: Sighting) -> bool:
        handle: psutil.Process | None = self._handles.get(sighting.session_id)
        if handle is None or handle.pid != sighting.pid:
            handle = process_of(sighting)
        if handle is None:
            return False
        try:
            if not handle.is_running() or handle.status() == psutil.STATUS_ZOMBIE:
                return False
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            pass
        self._handles[sighting.session_id] = handle
        return True

    def _check(self, sighting: Sighting, is_alive: bool, is_caught_up: bool) -> None:
        session_id = sighting.session_id
        session = self._registry.get(session_id)
        presence = Presence(sighting.state) if is_alive else None
        if session and session.presence != presence and (is_alive or self._missed.get(session_id)):
            if session.presence is None and sighting.state:
                self._resume(session, sighting.state.since - _CLOCK_SLACK_SECONDS)
            session.presence = presence
            self._registry.changed(session)
        # Its last hooks and transcript lines get a moment to arrive, so that the end comes after them.
        self._missed[session_id] = 0 if is_alive else self._missed.get(session_id, 0) + 1
        if self._missed[session_id] >= _LOOKS_BEFORE_GONE and is_caught_up:
            if session:
                self._end(session, sighting)
            del self._watched[session_id], self._missed[session_id]
            self._handles.pop(session_id, None)

    def _resume(self, session: Session, since: float) -> None:
        """A living process says that it runs a session which had ended."""
        now, activity = self._registry.clock(), session.digest.marks.get("activity")
        if activity and activity.value == "end" and now - activity.ts > _CLOCK_SLACK_SECONDS:
            back = {
                "session": session.id,
                "ts": max(activity.ts + 0.001, since),
                "kind": "session",
                "summary": "Session resumed",
            }
            self._ingest.merge([clean(back, self._registry.masker)])

    def _end(self, session: Session, sighting: Sighting) -> None:
        """Stored once for each process, so that it holds after a restart and a later event still revives it."""
        if session.digest.value("activity") == "end":
            return
        family = [session, *self._registry.descendants(session)]
        last_heard = max(member.last_active for member in family) + 0.001
        at = max(last_heard, self._registry.clock()) if session.id in self._handles else last_heard
        event_id = f"gone-{sighting.pid}"
        if self._registry.open(session.id).log.find(event_id):
            if session.id not in self._handles:
                return
            event_id += f"-{at:.3f}"  # the same process came back to it, and has left again
        gone = {"session": session.id, "id": event_id, "ts": at, "kind": "end", "summary": "Its process is gone"}
        self._ingest.merge([clean(event, self._registry.masker) for event in (gone, *left_unfinished(family, at))])


def process_of(sighting: Sighting) -> psutil.Process | None:
    """None also where the pid now belongs to a process that started after the sighting."""
    try:
        process = psutil.Process(sighting.pid)
        return process if process.create_time() <= sighting.seen + _CLOCK_SLACK_SECONDS else None
    except (psutil.Error, ValueError, OverflowError):
        return None


def _own_pid_namespace() -> str | None:
    try:
        return str(os.stat("/proc/self/ns/pid").st_ino)
    except OSError:
        return None
