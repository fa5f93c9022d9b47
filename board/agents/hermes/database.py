"""Reads `state.db` in short visits that write nothing and never make Hermes wait."""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from board.agents.hermes.messages import ROW_ID, Message, parsed
from board.agents.shared.json_values import as_text
from board.model.event import JSONObject
from board.system.files import stamp_of

T = TypeVar("T")

KNOWN_SCHEMA = 22

_USAGE = (
    "input_tokens output_tokens cache_read_tokens cache_write_tokens api_call_count "
    "estimated_cost_usd actual_cost_usd cost_status"
)
# No other column is ever read, the system prompt least of all.
_WANTED = {
    "sessions": "id source model model_config title cwd git_branch parent_session_id started_at ended_at end_reason "
    + _USAGE,
    "messages": "role content timestamp tool_calls tool_call_id tool_name finish_reason reasoning reasoning_content",
    "session_model_usage": "model task last_seen " + _USAGE,
}
_REQUIRED = {"sessions": ("id",), "messages": ("session_id", "role", "content", "timestamp")}
_STRUCTURED = "\x00json:"
_PATIENCE_SECONDS = 0.05
_ATTEMPTS = 3


class Unreadable(Exception):
    def __init__(self, path: str, reason: str, is_passing: bool = False) -> None:
        super().__init__(path, reason, is_passing)
        self.path, self.reason = path, reason
        self.is_passing = is_passing
        """A lock can end with no change to any file."""


class Stored(NamedTuple):
    """What a database holds of one session."""

    session: JSONObject
    messages: list[Message]
    usage: list[JSONObject]
    parent: JSONObject
    errands: list[tuple[str, str]]
    """Each child session's id and first prompt, oldest first."""


class Database:
    """One consistent view. Columns that an older or newer Hermes lacks are simply absent from the rows."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.execute = connection.execute

    @cached_property
    def columns(self) -> dict[str, set[str]]:
        tables = (*_WANTED, "schema_version")
        found = {table: {row[1] for row in self.execute(f"PRAGMA table_info({table})")} for table in tables}
        for table, names in _REQUIRED.items():
            if missing := [name for name in names if name not in found[table]]:
                raise sqlite3.DatabaseError(f"its schema is not one that this board knows: no {table}.{missing[0]}")
        return found

    @property
    def is_active(self) -> str:
        """The SQL condition for a message that was neither compacted away nor undone."""
        return "active IS NOT 0" if "active" in self.columns["messages"] else "1"

    def wanted(self, table: str) -> list[str]:
        return [name for name in _WANTED[table].split() if name in self.columns[table]]

    def schema_version(self) -> int | None:
        if "version" not in self.columns["schema_version"]:
            return None
        version = self.execute("SELECT max(version) FROM schema_version").fetchone()[0]
        return version if type(version) is int else None

    def stored(self, session_id: str, weigh: Callable[[int], None]) -> Stored | None:
        """`weigh` is told the size of each message, and may raise to stop the reading."""
        session = self._session(session_id)
        if not session:
            return None
        messages = []
        for row in self._rows("messages", f"session_id = ? AND {self.is_active}", session_id):
            weigh(sum(len(value) for value in row.values() if type(value) is str))
            messages.append(row | {"content": _content(row.get("content"))})
        has_usage = "session_id" in self.columns["session_model_usage"]
        usage = list(self._rows("session_model_usage", "session_id = ?", session_id)) if has_usage else []
        parent = self._session(as_text(session.get("parent_session_id")))
        return Stored(session, messages, usage, parent, self._errands(session_id))

    def _session(self, session_id: str) -> JSONObject:
        return next(iter(list(self._rows("sessions", "id = ?", session_id))), {})

    def _rows(self, table: str, where: str, *values: Any) -> Iterator[JSONObject]:
        names = self.wanted(table)
        query = f"SELECT {', '.join(['rowid', *names])} FROM {table} WHERE {where} ORDER BY rowid"
        return (_present(zip((ROW_ID, *names), row, strict=True)) for row in self.execute(query, values))

    def _errands(self, session_id: str) -> list[tuple[str, str]]:
        if "parent_session_id" not in self.columns["sessions"]:
            return []
        prompt = "SELECT content FROM messages WHERE session_id = s.id AND role = 'user' ORDER BY rowid LIMIT 1"
        query = f"SELECT id, ({prompt}) FROM sessions s WHERE parent_session_id = ? ORDER BY rowid"
        return [(as_text(child), as_text(asked)) for child, asked in self.execute(query, (session_id,))]


def visit(path: str, read: Callable[[Database], T]) -> T:
    """Raises Unreadable. No connection is kept, since one would stop Hermes from tidying up its write-ahead log."""
    real = os.path.realpath(path)
    if not os.path.isfile(real):
        raise Unreadable(path, "it is not there")
    for _ in range(_ATTEMPTS):
        before = stamp_of(real)
        # Even a read-only connection leaves -wal and -shm files beside a database that nobody has open.
        # An immutable one makes no file and takes no lock, but is void if Hermes wrote meanwhile.
        is_closed = not (os.path.exists(real + "-wal") or os.path.exists(real + "-journal"))
        try:
            with _connection(real, is_closed) as connection:
                result = read(Database(connection))
            if not is_closed or stamp_of(real) == before:
                return result
        except sqlite3.Error as error:
            if not is_closed or stamp_of(real) == before:
                code = getattr(error, "sqlite_errorname", "")
                raise Unreadable(path, str(error), code.startswith(("SQLITE_BUSY", "SQLITE_PROTOCOL"))) from None
    raise Unreadable(path, "it kept changing while it was read", is_passing=True)


@contextlib.contextmanager
def _connection(path: str, is_immutable: bool) -> Iterator[sqlite3.Connection]:
    uri = f"{Path(path).as_uri()}?mode=ro&immutable={is_immutable:d}"
    with contextlib.closing(sqlite3.connect(uri, _PATIENCE_SECONDS, uri=True)) as connection:
        connection.text_factory = _text
        connection.execute("BEGIN")
        yield connection


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _present(fields: Iterable[tuple[str, Any]]) -> JSONObject:
    return {name: _text(value) if type(value) is bytes else value for name, value in fields if value is not None}


def _content(stored: Any) -> Any:
    return parsed(stored.removeprefix(_STRUCTURED)) if as_text(stored).startswith(_STRUCTURED) else stored
