"""Where Cline keeps its files.

A session's folder holds `<id>.json` (its state), `<id>.messages.json`, perhaps `<id>.compaction.json`, and one messages
file for each subagent. Only the database has a subagent's state.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from sqlite3 import Connection

from board.agents.shared.snapshots import DatabaseStore, FolderStore, ListedSession
from board.model.event import JSONObject

MESSAGES_SUFFIX = ".messages.json"


def _folder(variable: str, usual: Path) -> Path:
    return Path(os.environ.get(variable, "").strip() or usual).absolute()


def config_folder() -> Path:
    return _folder("CLINE_DIR", Path.home() / ".cline")


def _data_folder() -> Path:
    return _folder("CLINE_DATA_DIR", config_folder() / "data")


def mcp_settings_file() -> Path:
    return _folder("CLINE_MCP_SETTINGS_PATH", _data_folder() / "settings/cline_mcp_settings.json")


def sessions_folder() -> Path:
    return _folder("CLINE_SESSION_DATA_DIR", _data_folder() / "sessions")


def database_beside(folder: Path) -> str:
    """The database that belongs to a folder of sessions."""
    is_own = folder == sessions_folder()
    return str(
        (_folder("CLINE_DB_DATA_DIR", _data_folder() / "db") if is_own else folder.parent / "db") / "sessions.db"
    )


def stores_in(folder: Path) -> list[DatabaseStore | FolderStore]:
    if folder.name == "db" and folder != sessions_folder():
        folder = folder.with_name("sessions")  # the user named the database's folder, which holds no conversation
    return [
        FolderStore(str(folder), _session_of_file, recursive=True),
        DatabaseStore(database_beside(folder), _list_subagents, title="Cline's subagents"),
    ]


def _session_of_file(path: str) -> str | None:
    folder, name = os.path.split(path)
    root = os.path.basename(folder)
    if name in (f"{root}.json", f"{root}{MESSAGES_SUFFIX}", f"{root}.compaction.json"):
        return root
    if not name.endswith(MESSAGES_SUFFIX):
        return None
    stem = name.removesuffix(MESSAGES_SUFFIX)
    return f"{root}__teamtask__{stem}" if "__" in stem else subagent_id(root, stem)


def subagent_id(root: str, agent: str) -> str:
    return f"{root}__{agent}"


def _list_subagents(connection: Connection) -> Iterator[ListedSession]:
    if connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'sessions'").fetchone():
        query = "SELECT session_id, status, strftime('%s', updated_at) FROM sessions WHERE is_subagent"
        for session_id, status, updated in connection.execute(query):
            yield ListedSession(session_id, status, float(updated or 0))


def subagents_of(connection: Connection, session_id: str) -> list[JSONObject]:
    query = "SELECT session_id, prompt, started_at FROM sessions WHERE parent_session_id = ? ORDER BY started_at"
    return [
        dict(zip(("id", "prompt", "started_at"), row, strict=True)) for row in connection.execute(query, (session_id,))
    ]


def subagent_state(connection: Connection, session_id: str) -> JSONObject:
    """A subagent's row, under the names that a state file uses."""
    names = ("status", "started_at", "ended_at", "prompt", "cwd", "model")
    row = connection.execute(f"SELECT {', '.join(names)} FROM sessions WHERE session_id = ?", (session_id,)).fetchone()
    return dict(zip(names, row, strict=True)) if row else {}
