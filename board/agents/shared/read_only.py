"""Reads an agent's SQLite database or JSON file without writing anything, and without making the agent wait."""

import contextlib
import math
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from board.agents.shared.json_values import as_object
from board.model.event import JSONObject
from board.model.jsontext import NotJSON, decode
from board.store.jsonl import reading
from board.system.files import stamp_of

T = TypeVar("T")

_LOCK_TIMEOUT_SECONDS = 0.05
_ATTEMPTS = 3
_BYTES_PER_ROW = 400  # parsing a row takes about as long as parsing this much text


class Unreadable(Exception):
    """A database or file cannot be read. `board doctor` shows the reason."""

    def __init__(self, path: str, reason: str, is_temporary: bool = False) -> None:
        super().__init__(path, reason, is_temporary)
        self.path, self.reason = path, reason
        self.is_temporary = is_temporary
        """True for a failure, such as a lock, that can end without any file changing. It is retried sooner."""


class TooBig(Exception):
    """A `StoreReader` has passed its size limit. The receiver then reads the session in a worker process."""


class StoreReader:
    """Opens databases and JSON files for reading, and raises TooBig once it has read `most_bytes` in all."""

    def __init__(self, most_bytes: float = math.inf) -> None:
        self._bytes_left = most_bytes

    def json(self, path: str) -> JSONObject:
        """The file's top-level object. Raises FileNotFoundError, or Unreadable for any other failure."""
        try:
            with reading(path) as (file, stamp):
                self._count(stamp.size)
                return as_object(decode(file.read()))
        except FileNotFoundError:
            raise
        except OSError as error:
            raise Unreadable(path, error.strerror or str(error)) from None
        except NotJSON as error:
            raise Unreadable(path, f"it is half written or damaged ({error})") from None

    def database(self, path: str, read: Callable[[sqlite3.Connection], T]) -> T:
        """Calls `read`, perhaps more than once, inside one read transaction. Raises Unreadable.

        The connection is closed afterwards, because an open connection stops the agent from removing its WAL file.
        """
        real_path = os.path.realpath(path)
        if not os.path.isfile(real_path):
            raise Unreadable(path, "it is not there")
        for _ in range(_ATTEMPTS):
            before = stamp_of(real_path)
            # Even a read-only connection leaves -wal and -shm files beside a database that nobody has open. An
            # immutable connection makes no file and takes no lock, but is only valid if nothing wrote meanwhile.
            is_closed = not (os.path.exists(real_path + "-wal") or os.path.exists(real_path + "-journal"))
            try:
                with self._connect(real_path, is_immutable=is_closed) as connection:
                    result = read(connection)
                if not is_closed or stamp_of(real_path) == before:
                    return result
            except sqlite3.Error as error:
                if not is_closed or stamp_of(real_path) == before:
                    code = getattr(error, "sqlite_errorname", "")
                    raise Unreadable(path, str(error), code.startswith(("SQLITE_BUSY", "SQLITE_PROTOCOL"))) from None
        raise Unreadable(path, "it kept changing while it was read", is_temporary=True)

    @contextlib.contextmanager
    def _connect(self, path: str, is_immutable: bool) -> Iterator[sqlite3.Connection]:
        uri = f"{Path(path).as_uri()}?mode=ro&immutable={is_immutable:d}"
        with contextlib.closing(sqlite3.connect(uri, _LOCK_TIMEOUT_SECONDS, uri=True)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            if self._bytes_left < math.inf:
                connection.row_factory = self._count_row
            connection.execute("BEGIN")
            yield connection

    def _count_row(self, _: sqlite3.Cursor, row: tuple[object, ...]) -> tuple[object, ...]:
        self._count(_BYTES_PER_ROW + sum(len(value) for value in row if isinstance(value, str | bytes)))
        return row

    def _count(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise TooBig
