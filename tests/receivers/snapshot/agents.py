"""Two made-up agents that show all that the snapshot interface needs: one with a database, and one with JSON files."""

from pathlib import Path

from board.agents.shared.snapshots import DatabaseStore, FolderStore, ListedSession, Snapshot, Snapshots
from board.agents.spec import AgentSpec


def list_sessions(connection):
    query = "SELECT session, count(*), max(updated) FROM message GROUP BY session"
    return [
        ListedSession(session, f"{count} {updated}", updated) for session, count, updated in connection.execute(query)
    ]


def read_rows(request, reader):
    query = "SELECT id, created, kind, text FROM message WHERE session = ?"
    rows = reader.database(next(iter(request.databases)), lambda db: db.execute(query, (request.id,)).fetchall())
    events = [{"id": f"rows-{row}", "ts": ts, "kind": kind, "detail": text.strip()} for row, ts, kind, text in rows]
    return Snapshot(events) if events else None


ROWS = AgentSpec(
    name="rows",
    title="Rows",
    files=Snapshots(
        folders=lambda: [Path.home() / ".rows"],
        stores=lambda folder: [DatabaseStore(str(folder / "rows.db"), list_sessions)],
        read_session=read_rows,
    ),
)


def session_of_file(path):
    return Path(path).parent.name if path.endswith("messages.json") else None


def read_document(request, reader):
    messages = reader.json(request.files[0])["messages"]
    return Snapshot(
        [{"id": f"docs-{m['id']}", "ts": m["ts"], "kind": "message", "detail": m["text"]} for m in messages]
    )


DOCS = AgentSpec(
    name="docs",
    title="Docs",
    files=Snapshots(
        folders=lambda: [Path.home() / ".docs"],
        stores=lambda folder: [FolderStore(str(folder), session_of_file, recursive=True)],
        read_session=read_document,
    ),
)
