"""Where Hermes keeps its files: a database for each profile, and the web UI's JSON file for each session."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from board.agents.hermes.database import database_store
from board.agents.shared.json_values import as_object, as_text
from board.agents.shared.snapshots import DatabaseStore, FolderStore
from board.store.jsonl import reading

SOURCE_NAME = "hermes"


class Profile(NamedTuple):
    """A complete Hermes home, with its own settings and database."""

    name: str
    home: str

    @property
    def database(self) -> str:
        return os.path.join(self.home, "state.db")


def root_folder() -> Path:
    """The default profile's home, even if HERMES_HOME is the home of a named profile."""
    usual = "~/.hermes"
    if sys.platform == "win32":
        usual = os.path.join(os.environ.get("LOCALAPPDATA") or "~/AppData/Local", "hermes")
    return root_of(Path(os.environ.get("HERMES_HOME") or usual).expanduser().absolute())


def active_home() -> Path:
    """The home of the profile that a bare `hermes` runs."""
    root, chosen = root_folder(), Path(os.environ.get("HERMES_HOME", "")).expanduser().absolute()
    if os.environ.get("HERMES_HOME") and chosen != root:
        return chosen
    try:
        name = (root / "active_profile").read_text().strip()
    except (OSError, UnicodeError):
        return root
    return next((Path(folder) for profile, folder in profiles_in(root) if profile == name), root)


def root_of(home: Path) -> Path:
    return home.parent.parent if home.parent.name == "profiles" else home


def profiles_in(root: Path) -> list[Profile]:
    """The default profile comes first, whether or not it exists."""
    try:
        with os.scandir(os.path.join(root, "profiles")) as entries:
            named = sorted(Profile(entry.name, entry.path) for entry in entries if entry.is_dir())
    except OSError:
        named = []
    return [Profile("default", str(root)), *named]


def stores_in(root: Path) -> list[DatabaseStore | FolderStore]:
    profiles = profiles_in(root)
    web_folders = [os.path.join(profile.home, "webui", "sessions") for profile in profiles]
    if (chosen := os.environ.get("HERMES_WEBUI_STATE_DIR")) and root == root_folder():
        web_folders = [os.path.join(os.path.abspath(os.path.expanduser(chosen)), "sessions")]
    return [
        *(database_store(profile.database) for profile in profiles),
        *(FolderStore(folder, _session_of_file, title="Hermes's web UI") for folder in web_folders),
    ]


def _session_of_file(path: str) -> str | None:
    """None for the index, backups and temporary files."""
    name = os.path.basename(path)
    is_session = name.endswith(".json") and not name.startswith(("_", ".")) and ".tmp" not in name
    return name.removesuffix(".json") if is_session else None


def default_model(profile: Profile) -> str:
    import yaml  # imported late, because few sessions lack a model of their own

    try:
        with reading(os.path.join(profile.home, "config.yaml")) as (file, _):
            model = as_object(yaml.safe_load(file)).get("model")
    except (OSError, ValueError, RecursionError, yaml.YAMLError):
        return ""
    return as_text(model) or as_text(as_object(model).get("default"))
