"""Finds the sessions that have changed in one store, without reading any session."""

import asyncio
import math
import os
import time
from collections.abc import Iterable, Iterator
from sqlite3 import Connection

from board.agents.shared.read_only import StoreReader, Unreadable
from board.agents.shared.snapshots import DatabaseStore, FolderStore, ListedSession, PartialListing
from board.model.finding import Finding
from board.receivers.snapshot.differences import as_unreadable
from board.system.files import FileStamp, stamp_of

_RECENT_SESSIONS = 16
_COMMIT_DELAY_SECONDS = 0.5  # a commit becomes visible only some time after its bytes are written
_BUSY_SECONDS = 1.0
_RETRY_TEMPORARY_SECONDS, _RETRY_SECONDS = 0.5, 30.0
# The pause between full listings, as a multiple of the time that one listing takes. The short pause applies after a
# write in which the partial listing found no change, because only a full listing can find that change.
_SHORT_PAUSE, _LONG_PAUSE = 20, 2000
_LONGEST_PAUSE_SECONDS = 60


class DatabaseChangeDetector:
    """Keeps the listing of one database up to date.

    While nothing is written, a check costs two `stat` calls. After a write, a partial listing covers the sessions that
    have new rows, and those that changed last. A full listing finds every other change, such as a new title on an old
    session. The longer a full listing takes, the less often it runs.
    """

    def __init__(self, store: DatabaseStore) -> None:
        self.store = store
        self.sessions: dict[str, ListedSession] = {}
        """The last listing. It is kept while the database cannot be read."""
        self.failure: Unreadable | None = None
        self.findings: list[Finding] = []
        self._real_path = os.path.realpath(store.path)
        self._stamps: tuple[FileStamp | None, FileStamp | None] = (None, None)
        self._last_rowids: dict[str, int] = {}
        self._recent: list[str] = []
        self._commit_visible_at = self._listed_at = self._listing_seconds = 0.0
        self._changed_at = -math.inf
        self._next_full_listing = math.inf

    @property
    def exists(self) -> bool:
        return self._stamps[0] is not None

    def is_due(self) -> bool:
        now = time.monotonic()
        return now >= self._next_full_listing or now < self._commit_visible_at or self._stamps != self._read_stamps()

    def changed_sessions(self) -> set[str]:
        """The sessions that are new, changed or gone. This blocks, so call it from a thread."""
        self._real_path = os.path.realpath(self.store.path)
        former, self._stamps = self._stamps, self._read_stamps()
        now, file = time.monotonic(), self._stamps[0]
        is_same_file = former[0] and file and former[0].inode == file.inode
        if was_written := self._stamps != former:
            self._commit_visible_at = now + _COMMIT_DELAY_SECONDS
        if file is None and not self.sessions:
            self.failure, self._next_full_listing = None, math.inf
            return set()
        if self.store.partial_listing is None and not self.failure:
            self._schedule_full_listing(_SHORT_PAUSE)
        try:
            if not is_same_file or self.failure or now >= self._next_full_listing:
                return self._list_all()
            return self._list_some(self.store.partial_listing, was_written) if self.store.partial_listing else set()
        except Exception as error:
            self.failure = as_unreadable(error, self.store.path, "listing its sessions")
            self._next_full_listing = now + (_RETRY_TEMPORARY_SECONDS if self.failure.is_temporary else _RETRY_SECONDS)
            return set()

    def _read_stamps(self) -> tuple[FileStamp | None, FileStamp | None]:
        return stamp_of(self.store.path), stamp_of(self._real_path + "-wal")

    def _schedule_full_listing(self, pause: int) -> None:
        seconds = min(self._listing_seconds * pause, _LONGEST_PAUSE_SECONDS)
        self._next_full_listing = min(self._next_full_listing, self._listed_at + seconds)

    def _list_all(self) -> set[str]:
        store, started = self.store, time.thread_time()

        def read(connection: Connection) -> tuple[dict[str, ListedSession], dict[str, int], list[Finding]]:
            listed = {session.id: session for session in _checked(store.list_sessions(connection))}
            findings = list(store.findings(connection, store.path)) if store.findings else []
            return listed, _last_rowids(connection, store.partial_listing), findings

        listed, self._last_rowids, self.findings = StoreReader().database(store.path, read)
        changed = self._compare(listed.values()) | (self.sessions.keys() - listed.keys())
        self.sessions, self.failure = listed, None
        self._listed_at, self._listing_seconds = time.monotonic(), time.thread_time() - started
        self._next_full_listing = math.inf
        return changed

    def _list_some(self, listing: PartialListing, was_written: bool) -> set[str]:
        def read(connection: Connection) -> tuple[list[ListedSession], dict[str, int]]:
            wanted = set(self._recent)
            for table, column in listing.session_columns.items():
                rows = connection.execute(f"SELECT {column} FROM {table} WHERE rowid > ?", (self._last_rowids[table],))
                wanted.update(session_id for (session_id,) in rows)
            return _checked(listing.list_sessions(connection, wanted)), _last_rowids(connection, listing)

        try:
            listed, self._last_rowids = StoreReader().database(self.store.path, read)
        except Unreadable:
            return self._list_all()  # the schema may have changed, and the agent's own query explains that better
        changed = self._compare(listed)
        self.sessions.update({session.id: session for session in listed})
        if changed:
            self._changed_at = time.monotonic()
        if changed or was_written:
            # A busy agent also writes what no listing shows, and that must not cause one full listing after another.
            is_explained = time.monotonic() - self._changed_at < _BUSY_SECONDS
            self._schedule_full_listing(_LONG_PAUSE if is_explained else _SHORT_PAUSE)
        return changed

    def _compare(self, listed: Iterable[ListedSession]) -> set[str]:
        """Returns the ids that differ from the last listing, and remembers the newest for the next partial listing."""
        changed = [session for session in listed if self.sessions.get(session.id) != session]
        changed.sort(key=lambda session: session.active_at, reverse=True)
        ids = [session.id for session in changed]
        self._recent = list(dict.fromkeys([*ids[:_RECENT_SESSIONS], *self._recent]))[:_RECENT_SESSIONS]
        return set(ids)


def _checked(listed: Iterable[ListedSession]) -> list[ListedSession]:
    """An SQLite column can hold any type. A bad value must fail here, where it is reported for its database."""
    return [ListedSession(str(each.id), str(each.fingerprint), float(each.active_at)) for each in listed]


def _last_rowids(connection: Connection, listing: PartialListing | None) -> dict[str, int]:
    tables = listing.session_columns if listing else ()
    return {table: connection.execute(f"SELECT max(rowid) FROM {table}").fetchone()[0] or 0 for table in tables}


class FolderChangeDetector:
    """Keeps the size and time of every session file in one folder up to date."""

    def __init__(self, store: FolderStore) -> None:
        self.store = store
        self.sessions: dict[str, dict[str, FileStamp]] = {}
        """By session id, and then by path."""
        self.failure: Unreadable | None = None

    async def changed_sessions(self, paths: Iterable[str] | None = None) -> set[str]:
        """The sessions with a file that is new, changed or gone: among `paths`, or else in the whole folder."""
        try:
            if paths is None or self.failure:
                known = [path for files in self.sessions.values() for path in files]
                found = await asyncio.to_thread(lambda: self._stamps({*known, *self._files_in(self.store.path)}))
            else:
                # A new subfolder may have been filled before the watch reached it.
                inside = [file for path in paths for file in self._files_in(path)] if self.store.recursive else []
                found = self._stamps([*paths, *inside])
        except Exception as error:
            self.failure = as_unreadable(error, self.store.path, "listing its sessions")
            return set()
        self.failure = None
        changed = set()
        for session_id, path, stamp in found:
            files = self.sessions.pop(session_id, {})
            if files.pop(path, None) != stamp:
                changed.add(session_id)
            if stamp:
                files[path] = stamp
            if files:
                self.sessions[session_id] = files
        return changed

    def _files_in(self, folder: str) -> Iterator[str]:
        for parent, _, names in os.walk(folder):
            yield from (os.path.join(parent, name) for name in names)
            if not self.store.recursive:
                return

    def _stamps(self, paths: Iterable[str]) -> list[tuple[str, str, FileStamp | None]]:
        return [(session, path, stamp_of(path)) for path in paths if (session := self.store.session_of_file(path))]
