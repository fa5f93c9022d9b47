"""The SQLite file under `cache/` that spares a restart from reading every log. Losing it costs only time."""

import asyncio
import contextlib
import logging
import os
import sqlite3
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from board.store import seals
from board.system.files import stamp_of, sync_to_disk

logger = logging.getLogger(__name__)

CACHE_VERSION = 10
"""Raise this number whenever the schema, the fold or the parsing of a line changes, so that old caches are dropped."""

T = TypeVar("T")

# These faults say nothing about the file's content. Any other failure means that the file cannot be trusted.
_DISK_FAULTS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)
_TEMPORARY_FAULTS = (*_DISK_FAULTS, sqlite3.SQLITE_BUSY)
_BUSY_MILLISECONDS = 100
_PAGES_IN_A_SCAN = 32
_ROWS_A_STATEMENT = 32
# The event loop must not wait for the disk, so its connection never syncs. `write_back` and `close` do that. SQLite's
# automatic checkpoint copies the whole write-ahead log inside a commit, so it runs only if `write_back` cannot keep up.
_SETTINGS = "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 16000"
_SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE summaries (log BLOB PRIMARY KEY, data BLOB, crc INTEGER);
CREATE TABLE timelines (log BLOB PRIMARY KEY, data BLOB, crc INTEGER);
CREATE TABLE differences (log BLOB, place INTEGER, summary BLOB, timeline BLOB, PRIMARY KEY (log, place));
CREATE TABLE claims (
    session TEXT, seq INTEGER, request TEXT, model TEXT, ts REAL,
    input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER, cache_write_1h INTEGER,
    searches INTEGER, request_hash INTEGER, cost INTEGER, copied INTEGER DEFAULT 0, agent_figures BLOB,
    totalled_in TEXT, estimate INTEGER, approximate INTEGER DEFAULT 0, counted INTEGER DEFAULT 1, UNIQUE (session, seq)
);
CREATE INDEX claims_by_request ON claims (request_hash) WHERE request_hash IS NOT NULL;
CREATE INDEX claims_by_total ON claims (totalled_in) WHERE totalled_in IS NOT NULL;
CREATE INDEX claims_with_figures ON claims (session, ts, seq) WHERE agent_figures IS NOT NULL;
CREATE TABLE requests_read (session TEXT PRIMARY KEY, data BLOB);
CREATE TABLE windows (model TEXT PRIMARY KEY, tokens INTEGER);
CREATE TABLE tallies (
    session TEXT, model TEXT, slot INTEGER, requests INTEGER,
    input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER, cost INTEGER, priced INTEGER,
    unpriced INTEGER, approximate INTEGER, PRIMARY KEY (session, model, slot)
) WITHOUT ROWID;
"""


class Cache:
    """The connection to `cache/rows.db`. A failure of the cache never reaches its callers."""

    def __init__(self, folder: Path, made_by: str) -> None:
        """`made_by` identifies the version and settings that the content depends on. Any other cache is dropped."""
        self.is_damaged = False
        self.is_in_memory = False
        """Whether the disk refused the file, so that the cache is kept in memory until it is closed."""
        self._path = folder / "rows.db"
        self._wal, self._shm = f"{self._path}-wal", f"{self._path}-shm"
        self._shm_size = 0
        self._is_closed = False
        self._is_thread_writing = False
        self._made_by = made_by
        self._in_thread = asyncio.Lock()
        self._changes_written_back = 0
        try:
            for path in filter(os.path.exists, (str(self._path), self._wal)):
                seals.check(path)
            if _is_from_before_boot(self._wal):
                raise sqlite3.DatabaseError("it was open when the machine stopped, so only a part may be on the disk")
            self._db = self._open(self._path)
        except (OSError, sqlite3.Error):
            self._db = self._open_anew()

    @property
    def is_busy(self) -> bool:
        """Whether a thread is working on the file.

        Callers should postpone writes meanwhile, because a write during `write_back` keeps the write-ahead log growing.
        """
        return self._in_thread.locked()

    def outdate(self, made_by: str) -> None:
        """For settings that changed while the daemon runs. The loader then rebuilds the cache, as after damage."""
        self._made_by, self.is_damaged = made_by, True

    async def start_over(self) -> None:
        # The lock keeps out a thread that still has the old file open, and would copy the new write-ahead log into it.
        async with self._in_thread:
            self._disconnect()
            self._db = self._open_anew()
            self.is_damaged = False

    def close(self) -> None:
        is_sound = self.attempt(lambda _: True)
        with contextlib.suppress(OSError, sqlite3.Error):
            if is_sound and not self.is_in_memory:
                self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")
                sync_to_disk({str(self._path)})  # before closing deletes the write-ahead log
            if is_sound and self.is_in_memory:
                is_sound = False
                self._delete_files()
                self._path.touch(mode=0o600)
                with connect_to_existing(self._path) as on_disk:
                    self._db.backup(on_disk)
                is_sound = True
        self._disconnect()
        if is_sound:
            self._seal()
        elif self.is_damaged or self.is_in_memory:
            with contextlib.suppress(OSError):
                self._delete_files()

    def attempt(self, work: Callable[[sqlite3.Connection], T]) -> T | None:
        """Runs `work` as one transaction. None if the cache failed, which must never fail the caller."""
        if self.is_damaged or self._is_closed:
            return None
        try:
            try:
                return self._transaction(work)
            except sqlite3.Error as error:
                if self.is_in_memory or _code_of(error) not in _DISK_FAULTS:
                    raise
                self._move_to_memory(error)
                return self._transaction(work)
        except sqlite3.Error as error:
            if _code_of(error) != sqlite3.SQLITE_BUSY:
                logger.warning("the cache is damaged (%s) and will be rebuilt from the logs", error)
                self.is_damaged = True
            return None

    def select(self, query: str, *values: object) -> list[Any]:
        return self.attempt(lambda db: db.execute(query, values).fetchall()) or []

    def scan(self, query: str, read: Callable[[sqlite3.Cursor], T]) -> T | None:
        """For rows that are read only once. They neither fill SQLite's page cache nor lie in memory all together."""

        def work(db: sqlite3.Connection) -> T:
            (usual,) = db.execute("PRAGMA cache_size").fetchone()
            db.execute(f"PRAGMA cache_size = {_PAGES_IN_A_SCAN}")
            try:
                return read(db.execute(query))
            finally:
                db.execute(f"PRAGMA cache_size = {usual}")

        return self.attempt(work)

    async def write_back(self) -> None:
        """Moves the write-ahead log into the file."""
        if not self.is_damaged and self._db.total_changes != self._changes_written_back:
            self._changes_written_back = self._db.total_changes
            await self._write_in_thread(_write_back)

    async def wipe_free_space(self) -> None:
        """Rewrites the file, so that nothing deleted lingers in it or in its write-ahead log. Raises OSError."""
        self.select("PRAGMA busy_timeout = 0")  # writes fail at once instead of blocking, and are retried later
        try:
            await self._write_in_thread(_vacuum)
            if self.is_damaged or self.is_in_memory:
                self._delete_files()
        except (OSError, sqlite3.Error):
            self.is_damaged = True  # the loader then rebuilds the cache
            self._delete_files()
        finally:
            self.select(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")

    def _transaction(self, work: Callable[[sqlite3.Connection], T]) -> T:
        if not (self.is_in_memory or self._is_thread_writing):
            seals.check(self._path)
            seals.check(self._wal)
            if self._is_shared_memory_cut():
                raise sqlite3.DatabaseError("its shared memory is cut short")
        changes = self._db.total_changes
        try:
            with self._db:
                return work(self._db)
        finally:
            if self._db.total_changes != changes and not self.is_in_memory:
                self._seal()

    async def _write_in_thread(self, write: Callable[[Path], None]) -> None:
        def write_and_seal() -> None:
            try:
                write(self._path)
            finally:
                self._seal()
                self._is_thread_writing = False

        async with self._in_thread:
            if self.attempt(lambda _: True) and not self.is_in_memory:
                self._is_thread_writing = True
                await asyncio.to_thread(write_and_seal)

    def _seal(self) -> None:
        seals.seal(self._path)
        seals.seal(self._wal)

    def _is_shared_memory_cut(self) -> bool:
        size = stamp.size if (stamp := stamp_of(self._shm)) else 0
        self._shm_size = max(size, self._shm_size)
        return size < self._shm_size

    def _disconnect(self) -> None:
        with contextlib.suppress(OSError):
            if not self.is_in_memory and self._is_shared_memory_cut():
                os.truncate(self._shm, self._shm_size)  # SQLite would crash on a mapped page past the file's end
        with contextlib.suppress(sqlite3.Error):
            self._db.close()
        self._is_closed = True

    def _move_to_memory(self, fault: sqlite3.Error) -> None:
        """Keeps the sums right on a full disk. The files are deleted, which leaves their space to events."""
        logger.warning("cannot write %s (%s), so the cache is kept in memory", self._path, fault)
        in_memory = sqlite3.connect(":memory:")
        self._db.backup(in_memory)
        self._disconnect()
        self._db, self.is_in_memory, self._is_closed = in_memory, True, False
        with contextlib.suppress(OSError):
            self._delete_files()

    def _delete_files(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)

    def _open_anew(self) -> sqlite3.Connection:
        try:
            self._delete_files()
            return self._open(self._path)
        except (OSError, sqlite3.Error) as error:
            logger.warning("cannot write %s (%s), so the cache is kept in memory", self._path, error)
            return self._open(None)

    def _open(self, path: Path | None) -> sqlite3.Connection:
        if path:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            path.touch(mode=0o600)
        db = sqlite3.connect(path or ":memory:", timeout=_BUSY_MILLISECONDS / 1000)
        try:
            db.executescript(_SETTINGS)
            (parts,) = db.execute("SELECT count(*) FROM sqlite_master WHERE sql IS NOT NULL").fetchone()
            if parts == 0:
                with db:
                    db.executescript("BEGIN;" + _SCHEMA)
                    db.execute("INSERT INTO settings VALUES ('made by', ?)", (self._made_by,))
            elif parts != _SCHEMA.count("CREATE"):
                raise sqlite3.DatabaseError("a table is missing")
            if db.execute("SELECT value FROM settings WHERE name = 'made by'").fetchone() != (self._made_by,):
                raise sqlite3.DatabaseError("made by another version or with other settings")
        except sqlite3.Error:
            db.close()
            raise
        self.is_in_memory, self._is_closed, self._shm_size = path is None, False, 0
        if path:
            self._seal()
            self._is_shared_memory_cut()
        return db


def is_temporary_fault(error: sqlite3.Error) -> bool:
    return _code_of(error) in _TEMPORARY_FAULTS


def _code_of(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _is_from_before_boot(path: str) -> bool:
    if (stamp := stamp_of(path)) is None:
        return False
    import psutil  # only a start after a kill needs it

    return stamp.mtime_ns / 1e9 < psutil.boot_time()


def connect_to_existing(path: Path) -> contextlib.AbstractContextManager[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=10))


def insert_rows(db: sqlite3.Connection, into: str, rows: Sequence[Sequence[object]]) -> None:
    """Puts many rows into each statement, which nearly halves the time. A failure must undo the whole transaction.

    Without OR FAIL, SQLite would copy each page that such a statement changes, so as to undo the statement alone.
    """
    left = len(rows) % _ROWS_A_STATEMENT
    for count, part in ((1, rows[:left]), (_ROWS_A_STATEMENT, rows[left:])):
        if part:
            places = ",".join([f"({','.join('?' * len(part[0]))})"] * count)
            values = (list(chain.from_iterable(part[at : at + count])) for at in range(0, len(part), count))
            db.executemany(f"INSERT OR FAIL INTO {into} VALUES {places}", values)


def _write_back(path: Path) -> None:
    # A fault is ignored here, because the daemon's next write meets it too and handles it.
    with contextlib.suppress(sqlite3.Error), connect_to_existing(path) as db:
        db.execute("PRAGMA wal_checkpoint(PASSIVE)")


def _vacuum(path: Path) -> None:
    with connect_to_existing(path) as db:
        db.execute("VACUUM")
        if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise sqlite3.OperationalError("another program is reading it")
