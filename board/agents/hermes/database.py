"""The queries on Hermes's `state.db`. Columns that an older or newer Hermes lacks are left out of the results."""

import hashlib
import sqlite3
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from board.agents.hermes.messages import ROW_ID, Message, as_time, parse_json
from board.agents.shared.json_values import as_text
from board.agents.shared.snapshots import DatabaseStore, ListedSession, PartialListing
from board.model.event import JSONObject
from board.model.finding import Finding

_KNOWN_SCHEMAS = range(22, 34)

_USAGE_COLUMNS = (
    "input_tokens output_tokens cache_read_tokens cache_write_tokens api_call_count "
    "estimated_cost_usd actual_cost_usd cost_status"
)
# No other column is read. In particular, the system prompt never reaches the board.
_READ_COLUMNS = {
    "sessions": "id source model model_config title cwd git_branch parent_session_id started_at ended_at end_reason "
    + _USAGE_COLUMNS,
    "messages": "role content timestamp tool_calls tool_call_id tool_name finish_reason reasoning reasoning_content "
    "display_kind observed",
    "session_model_usage": "model task last_seen " + _USAGE_COLUMNS,
}
_REQUIRED_COLUMNS = {"sessions": ("id",), "messages": ("session_id", "role", "content", "timestamp")}
_INHERITED_COLUMNS = ("id", "cwd", "end_reason")
_JSON_CONTENT_PREFIX = "\x00json:"


class ChildSession(NamedTuple):
    id: str
    first_prompt: str


class SessionRows(NamedTuple):
    """All that a database holds of one session."""

    session: JSONObject
    messages: list[Message]
    usage: list[JSONObject]
    parent: JSONObject
    children: list[ChildSession]
    """Oldest first."""


def database_store(path: str) -> DatabaseStore:
    partial_listing = PartialListing({"sessions": "id", "messages": "session_id"}, _list_sessions)
    return DatabaseStore(path, _list_sessions, partial_listing, _schema_findings)


def read_rows(connection: sqlite3.Connection, session_id: str) -> SessionRows | None:
    tables = _Tables(connection)
    session = tables.session(session_id)
    if not session:
        return None
    rows = tables.rows("messages", f"session_id = ? AND {tables.is_active}", session_id)
    messages = [row | {"content": _decode_content(row.get("content"))} for row in rows]
    has_usage = "session_id" in tables.columns["session_model_usage"]
    usage = tables.rows("session_model_usage", "session_id = ?", session_id) if has_usage else []
    parent = tables.session(as_text(session.get("parent_session_id")))
    return SessionRows(session, messages, usage, parent, tables.children(session_id))


def _list_sessions(connection: sqlite3.Connection, only: Collection[str] | None = None) -> Iterator[ListedSession]:
    query = _Tables(connection).fingerprint_query()
    if only is None:
        rows = connection.execute(query).fetchall()
    else:
        rows = [row for session_id in only for row in connection.execute(f"{query} WHERE s.id = ?", (session_id,))]
    for row in rows:
        session_id, last_message_at, started_at = row[:3]
        if type(session_id) is str:
            fingerprint = hashlib.blake2b(repr(row).encode(), digest_size=8).hexdigest()
            yield ListedSession(session_id, fingerprint, as_time(last_message_at) or as_time(started_at) or 0)


def _schema_findings(connection: sqlite3.Connection, path: str) -> Iterator[Finding]:
    has_version = "version" in _column_names(connection, "schema_version")
    version = connection.execute("SELECT max(version) FROM schema_version").fetchone()[0] if has_version else None
    if version not in _KNOWN_SCHEMAS:
        shown = version if version and type(version) is int else "unknown"
        text = f"{path} has schema version {shown}, and this board knows {_KNOWN_SCHEMAS[0]} to {_KNOWN_SCHEMAS[-1]}."
        yield Finding("note", text, "The columns that it knows are read. Upgrade whichever is the older.")


class _Tables:
    """Builds and runs queries for the columns that this database has."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute
        self.columns = {table: _column_names(connection, table) for table in _READ_COLUMNS}
        for table, names in _REQUIRED_COLUMNS.items():
            if missing := [name for name in names if name not in self.columns[table]]:
                raise sqlite3.DatabaseError(f"its schema is not one that this board knows: no {table}.{missing[0]}")
        self.is_active = "active IS NOT 0" if "active" in self.columns["messages"] else "1"
        """The SQL condition for a message that was neither compacted away nor undone."""

    def session(self, session_id: str) -> JSONObject:
        return next(iter(self.rows("sessions", "id = ?", session_id)), {})

    def rows(self, table: str, where: str, session_id: str) -> list[JSONObject]:
        """Each row as an object without its NULL columns."""
        names = self._readable(table)
        query = f"SELECT {', '.join(['rowid', *names])} FROM {table} WHERE {where} ORDER BY rowid"
        return [
            {
                name: value.decode(errors="replace") if type(value) is bytes else value
                for name, value in zip((ROW_ID, *names), row, strict=True)
                if value is not None
            }
            for row in self._execute(query, (session_id,))
        ]

    def children(self, session_id: str) -> list[ChildSession]:
        if "parent_session_id" not in self.columns["sessions"]:
            return []
        prompt = "SELECT content FROM messages WHERE session_id = s.id AND role = 'user' ORDER BY rowid LIMIT 1"
        query = f"SELECT id, ({prompt}) FROM sessions s WHERE parent_session_id = ? ORDER BY rowid"
        return [ChildSession(as_text(child), as_text(text)) for child, text in self._execute(query, (session_id,))]

    def fingerprint_query(self) -> str:
        """Selects each session's id, last message time and start time, and then all else that its events depend on.

        Hermes never edits a message's text in place, so counts and sums from an index stand for all the messages.
        """
        columns = self._readable("sessions")
        parts = [
            "s.id",
            "(SELECT max(timestamp) FROM messages WHERE session_id = s.id)",
            "s.started_at" if "started_at" in columns else "NULL",
            "(SELECT count(*) || ' ' || total(rowid) || ' ' || total(timestamp) FROM messages"
            f" WHERE session_id = s.id AND {self.is_active})",
            *(f"s.{name}" for name in columns),
        ]
        if "parent_session_id" in columns:
            inherited = " || ".join(f"quote({name})" for name in columns if name in _INHERITED_COLUMNS)
            parts += [
                f"(SELECT {inherited} FROM sessions WHERE id = s.parent_session_id)",
                "(SELECT count(*) FROM sessions child WHERE parent_session_id = s.id"
                " AND EXISTS (SELECT 1 FROM messages WHERE session_id = child.id))",
            ]
        if {"session_id", "input_tokens", "output_tokens"} <= self.columns["session_model_usage"]:
            parts.append(
                "(SELECT total(input_tokens + output_tokens) FROM session_model_usage WHERE session_id = s.id)"
            )
        return f"SELECT {', '.join(parts)} FROM sessions s"

    def _readable(self, table: str) -> list[str]:
        return [name for name in _READ_COLUMNS[table].split() if name in self.columns[table]]


def _column_names(connection: sqlite3.Connection, table: str) -> set[str]:
    return {row[1] for row in connection.execute(f"PRAGMA table_info({table})")}


def _decode_content(stored: Any) -> Any:
    is_json = as_text(stored).startswith(_JSON_CONTENT_PREFIX)
    return parse_json(stored.removeprefix(_JSON_CONTENT_PREFIX)) if is_json else stored
