"""Where OpenCode keeps its files. It follows the XDG layout on every system."""

import os
from pathlib import Path

from board.agents.opencode.database import database_store
from board.agents.opencode.json_storage import folder_stores
from board.agents.shared.json_values import as_object
from board.agents.shared.snapshots import DatabaseStore, FolderStore
from board.model.event import JSONObject
from board.model.jsontext import NotJSON, decode
from board.store.jsonl import reading

_MOST_HISTORY_BYTES = 16 * 1024 * 1024


def _xdg_folder(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / usual).absolute() / "opencode"


def data_folder() -> Path:
    return _xdg_folder("XDG_DATA_HOME", ".local/share")


def config_folder() -> Path:
    return _xdg_folder("XDG_CONFIG_HOME", ".config")


def _chosen_database() -> Path | None:
    name = os.environ.get("OPENCODE_DB")
    return data_folder() / name if name and name != ":memory:" else None


def stores_in(folder: Path) -> list[DatabaseStore | FolderStore]:
    """A build that is not a release has a database of its own, `opencode-<channel>.db`."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        names = []
    paths = {os.path.join(folder, name) for name in names if name.startswith("opencode") and name.endswith(".db")}
    old = folder_stores(folder, is_in_use=not paths) if "storage" in names else []
    if (chosen := _chosen_database()) and folder == data_folder():
        paths.add(str(chosen))
    return [*map(database_store, sorted(paths)), *old]


def prompt_history(store: Path) -> list[JSONObject] | None:
    """The last 50 prompts that were typed into the terminal UI. `store` is a database, or the folder `storage`.

    None if this user's data folder has no state folder, and so was restored or copied here: OpenCode makes one at every
    start. A store from elsewhere, such as a container's volume, may well be a program's, and so gets an empty history.
    """
    is_own = store.parent == data_folder() or store == _chosen_database()
    folder = _xdg_folder("XDG_STATE_HOME", ".local/state") if is_own else store.parent.parent.parent / "state/opencode"
    try:
        with reading(str(folder / "prompt-history.jsonl")) as (file, _):
            return list(map(_entry, file.read(_MOST_HISTORY_BYTES).splitlines()))
    except OSError:
        return None if is_own and not os.path.lexists(folder) else []


def _entry(line: bytes) -> JSONObject:
    try:
        return as_object(decode(line))
    except NotJSON:
        return {}
