"""Reads a session and works out how the board's log must change. Nothing is written here, so a worker can run it."""

import contextlib
import math
import os
import traceback
from collections.abc import Callable, Mapping
from typing import NamedTuple
from zlib import crc32

from board.agents.shared.json_values import UNREAD_TOKENS, unread_token_counts
from board.agents.shared.read_only import StoreReader, TooBig, Unreadable
from board.agents.shared.snapshots import SessionRequest, Snapshot, StoredEvent
from board.engine.building import BuildSettings, BuiltSession, SessionBuilder, log_path
from board.engine.change import RESTATED
from board.model.cleaning import BadEvent, clean
from board.model.event import Event, RawEvent
from board.model.jsontext import encode
from board.model.masking import Masker


class LogContents(NamedTuple):
    """The events that a session's log holds from the agent's stores, by id."""

    events: Mapping[str, StoredEvent]
    checksums: Mapping[str, int]
    """A checksum of each event as the parser last gave it. An event with none is cleaned and compared with the log."""


class ReadTask(NamedTuple):
    """All that a worker needs to read one session."""

    read_session: Callable[[SessionRequest, StoreReader], Snapshot | None]
    request: SessionRequest
    checksums: Mapping[str, int]
    id_prefix: str
    path: str
    """The file that an unexpected failure is reported under."""


class Differences(NamedTuple):
    """The result of reading one session."""

    events: list[Event]
    """The new, changed and removed events, for `Ingest.restate`."""
    live_lines: list[Event]
    contents: LogContents
    """What the log holds once `events` are stored."""
    failure: Unreadable | None
    built: BuiltSession | None = None
    """The session as a worker built it. If the daemon cannot adopt the build, the daemon stores `events` instead."""


def read_in_worker(tasks: list[ReadTask], settings: BuildSettings) -> list[Differences]:
    """Reads each session's differences, and builds the sessions that have no log yet to spare the event loop."""
    results = []
    for task in tasks:
        differences = read_differences(task, settings.masking.masker())
        if differences.events and not os.path.lexists(log_path(task.request.id, settings)):
            with contextlib.suppress(OSError):  # the daemon meets the same fault, and reports it
                built = SessionBuilder(task.request.id, settings).build(differences.events, RESTATED)
                differences = differences._replace(built=built)
        results.append(differences)
    return results


def read_differences(task: ReadTask, masker: Masker, most_bytes: float = math.inf) -> Differences:
    """Raises only TooBig. Any other failure is returned, so that the other sessions in a batch are still read."""
    old, failure = LogContents(task.request.stored, task.checksums), None
    try:
        with unread_token_counts() as unread:
            snapshot = task.read_session(task.request, StoreReader(most_bytes))
        if snapshot and unread and not snapshot.skipped:
            snapshot = snapshot._replace(skipped=Unreadable(task.path, f"in {task.request.id!r}, {UNREAD_TOKENS}"))
        if snapshot:
            return _compare(task, snapshot, old, masker)
    except TooBig:
        raise
    except FileNotFoundError:
        pass  # the agent has just deleted the session
    except Exception as error:
        failure = as_unreadable(error, task.path, f"reading session {task.request.id!r}")
        failure = Unreadable(failure.path, masker.text(failure.reason), failure.is_temporary)
    return Differences([], [], old, failure)


def as_unreadable(error: Exception, path: str, activity: str) -> Unreadable:
    """Describes an unexpected exception by its type and place, because its message may quote a session."""
    if isinstance(error, Unreadable):
        return error
    if isinstance(error, BadEvent):
        return Unreadable(path, f"{activity} gave a bad event ({error})")
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
    return Unreadable(path, f"{activity} failed unexpectedly ({type(error).__name__} at {place})")


def _compare(task: ReadTask, snapshot: Snapshot, old: LogContents, masker: Masker) -> Differences:
    events = {event.get("id", ""): event for event in snapshot.events if not event.get("running")}
    if bad := [event_id for event_id in events if not event_id.startswith(task.id_prefix) or "~" in event_id]:
        raise BadEvent(f"the id {bad[0][:130]!r} must start with {task.id_prefix!r} and hold no '~'")
    if snapshot.failure:
        events = _later_events(events, old)
    times = {key: StoredEvent(event.get("ts") or 0, event.get("duration")) for key, event in events.items()}
    checksums = {key: crc32(encode(event)) for key, event in events.items()}
    changed = [event for key, event in events.items() if old.checksums.get(key) != checksums[key]]
    if snapshot.failure:
        new = LogContents({**old.events, **times}, {**old.checksums, **checksums})
    else:
        new = LogContents({key: old.events[key] for key in snapshot.kept} | times, checksums)
        changed += [RawEvent(id=key, removed=True) for key in old.events if key not in new.events]
    session = RawEvent(session=task.request.id)
    return Differences(
        [clean(event | session, masker) for event in changed],
        [clean(event | session, masker) for event in snapshot.events if event.get("running")],
        new,
        snapshot.failure or snapshot.skipped,
    )


def _later_events(events: dict[str, RawEvent], old: LogContents) -> dict[str, RawEvent]:
    """The events of an incomplete snapshot that are safe to add: those later than everything stored.

    Its usage totals are left out once the log has events, because they could count stored tokens again.
    """
    last = max((stored.ts for stored in old.events.values()), default=-1.0)
    return {
        key: event
        for key, event in events.items()
        if key not in old.events and (event.get("ts") or 0) > last and not (event.get("kind") == "usage" and old.events)
    }
