"""Opens the files of the search index, each time for one transaction, and checks that no other program changed them."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from board.store import seals
from board.store.cache import connect_to_existing, is_temporary_fault
from board.system.files import stamp_of

_MOST_KEPT_OPEN = 16
_READER_CACHE_KIB = 128

# Opening a shard costs more than most searches in it. A thread takes a connection out of here while it uses it.
_kept_open: dict[Path, tuple[sqlite3.Connection, int]] = {}
"""For each path, a connection and the inode of the file that it reads."""


@contextlib.contextmanager
def opened_to_read(path: Path) -> Iterator[sqlite3.Connection]:
    db, inode = kept = _kept_open.pop(path, None) or _open_reader(path)
    if inode != _inode_of(path):  # another program has replaced or deleted the file
        db.close()
        db, inode = kept = _open_reader(path)
    try:
        with db:
            db.execute("BEGIN")
            db.execute("PRAGMA schema_version")  # takes the lock, so that no writer is between its commit and its seal
            seals.check(path)
            yield db
    except BaseException:
        db.close()
        raise
    if len(_kept_open) >= _MOST_KEPT_OPEN or _kept_open.setdefault(path, kept) is not kept:
        db.close()
    elif inode != _inode_of(path):
        close(path)


@contextlib.contextmanager
def opened_to_write(path: Path) -> Iterator[sqlite3.Connection]:
    with connect_to_existing(path) as db:
        db.execute("PRAGMA cache_spill = OFF")  # or a writer would lock readers out long before it commits
        db.execute("BEGIN IMMEDIATE")
        seals.check(path)
        db.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the commit's lock until the file is sealed
        try:
            with db:
                yield db
                seals.check(path)
        except sqlite3.Error as error:
            if is_temporary_fault(error):  # SQLite has rolled the file back
                seals.seal(path)
            raise
        seals.seal(path)


def close(path: Path) -> None:
    """Call it after deleting a shard, which is really gone only once no connection holds it."""
    if kept := _kept_open.pop(path, None):
        kept[0].close()


def _open_reader(path: Path) -> tuple[sqlite3.Connection, int]:
    inode = _inode_of(path)
    db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=10, check_same_thread=False)
    try:
        db.execute(f"PRAGMA cache_size = -{_READER_CACHE_KIB}")
    except sqlite3.Error:
        db.close()
        raise
    return db, inode


def _inode_of(path: Path) -> int:
    return stamp.inode if (stamp := stamp_of(path)) else 0
