"""The interface for an agent that keeps its sessions in a database, or in files that it rewrites.

The agent says where its stores are, and how to read one whole session. `receivers/snapshot` notices changes, compares
the session with the board's log, and stores the difference.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from board.agents.shared.read_only import StoreReader, Unreadable
from board.model.event import RawEvent
from board.model.finding import Finding


class ListedSession(NamedTuple):
    """One session in a database's listing."""

    id: str
    fingerprint: str
    """Any short text that changes whenever the session changes."""
    active_at: float
    """In epoch seconds. Sessions are read newest first, and `--max-age` leaves out the old ones."""


class PartialListing(NamedTuple):
    """Lets the receiver find a change in a database without listing every session."""

    session_columns: Mapping[str, str]
    """For each table that gains rows as a session grows, the column that holds the session's id."""
    list_sessions: Callable[[Connection, Collection[str]], Iterable[ListedSession]]
    """Lists only the given sessions."""


class DatabaseStore(NamedTuple):
    """An SQLite database of sessions. The file need not exist yet."""

    path: str
    list_sessions: Callable[[Connection], Iterable[ListedSession]]
    partial_listing: PartialListing | None = None
    findings: Callable[[Connection, str], Iterable[Finding]] | None = None
    """Notes for `board doctor`, such as an unknown schema version. The second argument is `path`."""
    title: str | None = None
    """The store's name in `board doctor`, if that is not the agent's title."""


class FolderStore(NamedTuple):
    """A folder with one or more files for each session. The receiver lists it, and watches the files' size and time."""

    path: str
    session_of_file: Callable[[str], str | None]
    """Gives the id of the session that a path belongs to, or None for a file that should be ignored."""
    recursive: bool = False
    title: str | None = None
    """The store's name in `board doctor`, if that is not the agent's title."""


class StoredEvent(NamedTuple):
    """The times of an event that is already on the board."""

    ts: float
    duration: float | None


class SessionRequest(NamedTuple):
    """Names the session to read, and says where it is. Most agents need only the first three fields."""

    id: str
    databases: Mapping[str, float]
    """The path of each database that lists the session, with the session's `active_at` there."""
    files: list[str]
    """The session's files in the folder stores, newest first."""
    stored: Mapping[str, StoredEvent]
    """By event id. An agent that overwrites its own timestamps can restore the earlier times from these."""
    unreadable: Mapping[str, Unreadable]
    """The databases that cannot be read now, by path."""
    has_database_changed: bool
    """Whether the session has changed in a database since the last complete read."""


class Snapshot(NamedTuple):
    """All of a session's events as they are now. A stored event that is missing here leaves the timeline."""

    events: list[RawEvent]
    """Each has a stable id that starts with the agent's name and a hyphen, and holds no `~`. The receiver adds
    `session`. An event with `running` needs no id, and becomes the live line."""
    failure: Unreadable | None = None
    """Set if a part of the session could not be read. Only events later than all stored events are then added."""
    kept: Collection[str] = ()
    """The ids of stored events that stay as they are, although they are missing from `events`."""
    skipped: Unreadable | None = None
    """Set if a damaged record was left out. That is reported and retried, and the events are stored as usual."""


class Snapshots(NamedTuple):
    """Where an agent's stores are, and how to read a session from them."""

    folders: Callable[[], list[Path]]
    stores: Callable[[Path], Iterable[DatabaseStore | FolderStore]]
    """The stores for one of the folders. It is called several times a second, so that new stores are found."""
    read_session: Callable[[SessionRequest, StoreReader], Snapshot | None]
    """Returns None if the agent has deleted the session, which then stays on the board. It may run in a worker
    process, so it must be a module-level function."""
