"""Reads OpenCode's SQLite database. It also holds credentials, so only `session`, `message` and `part` are read."""

from collections.abc import Collection, Iterator
from sqlite3 import Connection
from zlib import crc32

from board.agents.opencode.records import Message, StoredSession, in_order
from board.agents.shared.json_values import as_count, as_object, as_text
from board.agents.shared.read_only import Unreadable
from board.agents.shared.snapshots import DatabaseStore, ListedSession, PartialListing
from board.model.event import JSONObject
from board.model.jsontext import NotJSON, decode

# Rows change in place, but only those of the step that is running, so the newest rows stand for the rest. The counts
# come from indexes. A running command's part is rewritten with every piece of output, which the board does not show.
_LISTING = """
SELECT id, time_updated, title, revert,
    (SELECT count(*) FROM part WHERE session_id = session.id),
    (SELECT count(*) FROM message WHERE session_id = session.id),
    (SELECT total(time_updated) FROM (
        SELECT time_updated FROM message WHERE session_id = session.id ORDER BY time_created DESC LIMIT 8)),
    (SELECT total(changed) FROM (
        SELECT CASE
            WHEN time_updated > session.time_updated
                AND instr(data, '"tool":"bash"') AND instr(data, '"status":"running"')
            THEN 0 ELSE time_updated END AS changed
        FROM part WHERE session_id = session.id ORDER BY rowid DESC LIMIT 24))
FROM session
"""
_TEXT_COLUMNS = {"id": "id", "parent_id": "parentID", "directory": "directory", "title": "title", "version": "version"}
_JSON_COLUMNS = ("permission", "model", "revert")


def database_store(path: str) -> DatabaseStore:
    columns = {"session": "id", "message": "session_id", "part": "session_id"}
    return DatabaseStore(path, _list_sessions, PartialListing(columns, _list_sessions))


def _list_sessions(connection: Connection, only: Collection[str] | None = None) -> Iterator[ListedSession]:
    queries = [(_LISTING, [])] if only is None else [(f"{_LISTING} WHERE id = ?", [each]) for each in only]
    for query in queries:
        for session_id, updated, *state in connection.execute(*query):
            yield ListedSession(session_id, f"{updated}-{crc32(repr(state).encode()):x}", as_count(updated) / 1000)


def read_rows(connection: Connection, path: str, session_id: str) -> StoredSession | None:
    cursor = connection.execute("SELECT * FROM session WHERE id = ?", [session_id])  # releases differ in their columns
    if (values := cursor.fetchone()) is None:
        return None
    row = dict(zip((column[0] for column in cursor.description), values, strict=True))
    info: JSONObject = {name: row.get(column) for column, name in _TEXT_COLUMNS.items()}
    info |= {column: _decoded(row[column]) for column in _JSON_COLUMNS if column in row}
    info["time"] = {"created": row["time_created"], "updated": row["time_updated"]}

    messages: dict[str, Message] = {}
    damaged = []
    for row_id, data in connection.execute("SELECT id, data FROM message WHERE session_id = ?", [session_id]):
        if record := as_object(_decoded(data)):
            messages[row_id] = Message(record | {"id": row_id}, [])
        else:
            damaged.append(row_id)
    parts = connection.execute("SELECT id, message_id, data FROM part WHERE session_id = ?", [session_id])
    for row_id, message_id, data in parts:
        if not (record := as_object(_decoded(data))):
            damaged.append(row_id)
        elif message_id in messages:
            messages[message_id].parts.append(record | {"id": row_id})
    for message in messages.values():
        message.parts.sort(key=lambda part: as_text(part["id"]))  # SQLite would sort large rows in a temporary file
    damage = Unreadable(path, f"the row {damaged[0]!r} is damaged, and was left out") if damaged else None
    return StoredSession(info, in_order(list(messages.values())), damage)


def _decoded(value: object) -> object:
    try:
        return decode(value.encode() if isinstance(value, str) else value) if isinstance(value, str | bytes) else None
    except NotJSON:
        return None
