"""The SQLite file under `cache/` that spares a restart from reading every log. Losing it costs only time."""

import asyncio
import contextlib
import logging
import os
import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar
from zlib import crc32

logger = logging.getLogger(__name__)

CACHE_VERSION = 7
"""Raise this number whenever the schema, the fold or the parsing of a line changes, so that old caches are dropped."""

T = TypeVar("T")

# These faults say nothing about the file's content. Any other failure means that the file cannot be trusted.
_TEMPORARY_FAULTS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_BUSY)
_BUSY_MILLISECONDS = 100
# SQLite's automatic checkpoint waits for the disk inside a commit, which would stall the event loop. The threshold is
# high, so that it runs only when `write_back` cannot keep up.
_SETTINGS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 16000"
_SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE summaries (log BLOB PRIMARY KEY, data BLOB, crc INTEGER);
CREATE TABLE timelines (log BLOB PRIMARY KEY, data BLOB, crc INTEGER);
CREATE TABLE claims (
    session TEXT, seq INTEGER, request TEXT, model TEXT, ts REAL,
    input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER, cache_write_1h INTEGER,
    searches INTEGER, copied INTEGER, agent_figures BLOB, totalled_in TEXT, estimate INTEGER,
    cost INTEGER, approximate INTEGER, counted INTEGER, PRIMARY KEY (session, seq)
) WITHOUT ROWID;
CREATE INDEX claims_by_request ON claims (request) WHERE request IS NOT NULL;
CREATE INDEX claims_by_total ON claims (totalled_in) WHERE totalled_in IS NOT NULL;
CREATE INDEX claims_with_figures ON claims (session, ts) WHERE agent_figures IS NOT NULL;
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
        self._path = folder / "rows.db"
        self._made_by = made_by
        self._in_thread = asyncio.Lock()
        self._changes_written_back = 0
        try:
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
            self.close()
            self._db = self._open_anew()
            self.is_damaged = False

    def close(self) -> None:
        with contextlib.suppress(sqlite3.Error):
            self._db.close()

    def attempt(self, work: Callable[[sqlite3.Connection], T]) -> T | None:
        """Runs `work` as one transaction. None if the cache failed, which must never fail the caller."""
        try:
            with self._db:
                return work(self._db)
        except sqlite3.Error as error:
            if not is_temporary_fault(error):
                logger.warning("the cache is damaged (%s) and will be rebuilt from the logs", error)
                self.is_damaged = True
            return None

    def select(self, query: str, *values: object) -> list[Any]:
        return self.attempt(lambda db: db.execute(query, values).fetchall()) or []

    def summaries(self) -> dict[str, bytes]:
        """The saved summaries whose checksums are right, by the log's file name."""
        saved = self.select("SELECT log, data, crc FROM summaries")
        return {os.fsdecode(log): data for log, data, crc in saved if type(log) is bytes and _is_whole(data, crc)}

    def timeline(self, log_path: str) -> bytes | None:
        saved = self.select("SELECT data, crc FROM timelines WHERE log = ?", _key(log_path))
        return saved[0][0] if saved and _is_whole(*saved[0]) else None

    def save(self, logs: Iterable[tuple[str, bytes, bytes]]) -> bool:
        """Takes each log's path, summary and timeline."""

        def write(db: sqlite3.Connection) -> bool:
            for path, summary, timeline in logs:
                db.execute("REPLACE INTO summaries VALUES (?, ?, ?)", (_key(path), summary, crc32(summary)))
                db.execute("REPLACE INTO timelines VALUES (?, ?, ?)", (_key(path), timeline, crc32(timeline)))
            return True

        return bool(self.attempt(write))

    def drop(self, log_path: str) -> None:
        self.select("DELETE FROM summaries WHERE log = ?", _key(log_path))
        self.select("DELETE FROM timelines WHERE log = ?", _key(log_path))

    async def write_back(self) -> None:
        """Moves the write-ahead log into the file."""
        if not self.is_damaged and self._db.total_changes != self._changes_written_back:
            self._changes_written_back = self._db.total_changes
            async with self._in_thread:
                await asyncio.to_thread(_write_back, self._path)

    async def wipe_free_space(self) -> None:
        """Rewrites the file, so that nothing deleted lingers in it or in its write-ahead log. Raises OSError."""
        self.select("PRAGMA busy_timeout = 0")  # writes fail at once instead of blocking, and are retried later
        try:
            async with self._in_thread:
                await asyncio.to_thread(_vacuum, self._path)
        except (OSError, sqlite3.Error):
            self.is_damaged = True  # the loader then rebuilds the cache
            self._delete_files()
        finally:
            self.select(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")

    def _delete_files(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)

    def _open_anew(self) -> sqlite3.Connection:
        try:
            self._delete_files()
            return self._open(self._path)
        except (OSError, sqlite3.Error) as error:
            logger.warning("cannot write %s (%s): the next start will read every log again", self._path, error)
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
        return db


def is_temporary_fault(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _TEMPORARY_FAULTS


def connect_to_existing(path: Path) -> contextlib.AbstractContextManager[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=10))


def _write_back(path: Path) -> None:
    # A fault is ignored here, because the daemon's next write meets it too and handles it.
    with contextlib.suppress(sqlite3.Error), connect_to_existing(path) as db:
        db.execute("PRAGMA wal_checkpoint(PASSIVE)")


def _vacuum(path: Path) -> None:
    with connect_to_existing(path) as db:
        db.execute("VACUUM")
        if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise sqlite3.OperationalError("another program is reading it")


def _key(log_path: str) -> bytes:
    return os.fsencode(os.path.basename(log_path))


def _is_whole(data: object, crc: object) -> bool:
    return type(data) is bytes and crc32(data) == crc
