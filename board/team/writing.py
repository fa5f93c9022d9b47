"""Changes sessions in every table at once. The caller has a transaction, and has locked their rows of `holdings`."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import astuple
from psycopg.rows import dict_row

from board.model.event import Event
from board.model.forwarding import PricedRequest, Requests, Summary
from board.model.masking import Masker
from board.model.receiving import Accepted, Origin
from board.team.announcing import announce_sessions
from board.team.connecting import Connection, copy_rows
from board.team.lines import NewLines
from board.team.roll_up import SESSION_DIMENSIONS, UsageChanges, groups_of, read_usage, with_requests, with_waits
from board.team.session_columns import FacetChanges, SessionColumns, columns_of, decode_summary

_OLD_ROWS = f"""
SELECT key, id, parent, root, last_active, finished_at, summary, facets, tags, {", ".join(SESSION_DIMENSIONS)}
FROM sessions WHERE key = ANY(%s)
"""
_PUT_SESSION = f"""
INSERT INTO sessions ({", ".join(SessionColumns._fields)}) VALUES ({", ".join(["%s"] * len(SessionColumns._fields))})
ON CONFLICT (key) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in SessionColumns._fields[4:])}
"""
_TAKE_REQUESTS = f"""
DELETE FROM requests WHERE session = %s AND seq > %s RETURNING {", ".join(PricedRequest.__struct_fields__)}
"""
_REQUEST_TYPES = ["int8", "int4", "text", "float8", "int8", "int8", "int8", "int8", "int8", "bool"]


class Writer:
    """Each session may be given once. Nothing is complete until `finish`."""

    def __init__(self, connection: Connection, keys: list[int], masker: Masker, now: float) -> None:
        self.growth = 0
        """By how much the number of sessions has changed."""
        self._connection = connection
        self._now = now
        self._old = {row["key"]: row for row in connection.cursor(row_factory=dict_row).execute(_OLD_ROWS, [keys])}
        self._old_usage = read_usage(connection, list(self._old))
        self._lines = NewLines(connection, masker, now)
        self._usage = UsageChanges()
        self._facets = FacetChanges()
        self._sessions: list[SessionColumns] = []
        self._requests: list[tuple[Any, ...]] = []
        self._emptied: list[int] = []
        self._deleted: list[int] = []
        self._changed: set[str | None] = set()

    def delete(self, key: int) -> None:
        if old := self._old.get(key):
            self._emptied.append(key)
            self._deleted.append(key)
            self._usage.add(key, groups_of(old), self._old_usage[key], [], {})
            self._changed.update((old["id"], old["parent"], old["root"]))
            self._facets.add(old["facets"], [], 0.0)
            self.growth -= 1

    def store(self, key: int, origin: Origin, accepted: Accepted, lines: Sequence[Event | None]) -> None:
        """`lines` are the accepted ones, checked."""
        session_id, summary = origin.id_of(accepted.held.session), accepted.summary
        old = row = self._old.get(key, {})
        usage = {} if accepted.starts_over else self._old_usage[key]
        if not old:
            self.growth += 1
        elif accepted.starts_over:
            self._emptied.append(key)
        if summary:
            columns = columns_of(key, session_id, origin.owner, origin.home, summary, self._now)
            self._sessions.append(columns := _with_times_kept(columns, summary, old))
            row, usage = columns._asdict(), with_waits(usage, summary)
            self._facets.add(old.get("facets", []), columns.facets, columns.last_active)
        if requests := accepted.requests:
            replaced = [] if accepted.starts_over else self._take_requests(key, requests)
            self._requests += [(key, *astuple(request)) for request in requests.items]
            usage = with_requests(usage, replaced, requests.items)
        self._lines.add(key, accepted.first_line, lines)
        self._usage.add(key, groups_of(old or row), self._old_usage[key], groups_of(row), usage)
        self._changed.update((session_id, old.get("parent"), old.get("root"), row["root"]))

    def finish(self) -> None:
        connection = self._connection
        if self._emptied:
            for table in ("lines", "events", "requests"):
                connection.execute(f"DELETE FROM {table} WHERE session = ANY(%s)", [self._emptied])
        if self._deleted:
            connection.execute("DELETE FROM sessions WHERE key = ANY(%s)", [self._deleted])
        self._lines.write()
        copy_rows(connection, "requests", _REQUEST_TYPES, self._requests)
        if self._sessions:
            connection.cursor().executemany(_PUT_SESSION, self._sessions)
        announce_sessions(connection, list(filter(None, self._changed)))
        # All members share the rows of the two counts, so a server that hangs from here on must lose its locks soon.
        connection.execute("SET LOCAL idle_in_transaction_session_timeout = '10s'")
        self._usage.write(connection)
        self._facets.write(connection)

    def _take_requests(self, key: int, requests: Requests) -> list[PricedRequest]:
        return [PricedRequest(*row) for row in self._connection.execute(_TAKE_REQUESTS, [key, requests.after])]


def _with_times_kept(columns: SessionColumns, summary: Summary, old: dict[str, Any]) -> SessionColumns:
    """A time that was ahead became the time of its arrival. It must not move on when the same time is sent again."""
    if old and (columns.last_active, columns.finished_at) != (summary.last_active, summary.finished_at):
        before = decode_summary(old["summary"])
        if before.last_active == summary.last_active:
            columns = columns._replace(last_active=old["last_active"])
        if before.finished_at == summary.finished_at:
            columns = columns._replace(finished_at=old["finished_at"])
    return columns
