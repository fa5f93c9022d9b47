"""Where Hermes keeps its files: one home for each profile, and the web UI's folders."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from board.agents.shared.json_values import as_object, as_text
from board.store.logfile import reading

SOURCE_NAME = "hermes"
TITLE = "Hermes"
DEFAULT_PROFILE = "default"


class Profile(NamedTuple):
    name: str
    home: str

    @property
    def database(self) -> str:
        return os.path.join(self.home, "state.db")


def root_folder() -> Path:
    """The default profile's home, also when HERMES_HOME names another profile's."""
    usual = "~/.hermes"
    if sys.platform == "win32":
        usual = os.path.join(os.environ.get("LOCALAPPDATA") or "~/AppData/Local", "hermes")
    home = Path(os.environ.get("HERMES_HOME") or usual).expanduser().absolute()
    return home.parent.parent if home.parent.name == "profiles" else home


def profiles_in(root: Path) -> list[Profile]:
    """The default profile comes first, whether or not it exists."""
    try:
        with os.scandir(os.path.join(root, "profiles")) as entries:
            named = sorted(Profile(entry.name, entry.path) for entry in entries if entry.is_dir())
    except OSError:
        named = []
    return [Profile(DEFAULT_PROFILE, str(root)), *named]


def sidecar_folders(profiles: list[Profile]) -> list[str]:
    states = [os.path.join(profile.home, "webui") for profile in profiles]
    if chosen := os.environ.get("HERMES_WEBUI_STATE_DIR"):
        states = [os.path.abspath(os.path.expanduser(chosen))]
    return [os.path.join(state, "sessions") for state in states]


def session_of_sidecar(path: str) -> str | None:
    """None for the index, backups and temporary files."""
    name = os.path.basename(path)
    is_sidecar = name.endswith(".json") and not name.startswith(("_", ".")) and ".tmp" not in name
    return name.removesuffix(".json") if is_sidecar else None


def default_model(profile: Profile) -> str:
    import yaml  # few sessions lack a model of their own

    try:
        with reading(os.path.join(profile.home, "config.yaml")) as (file, _):
            model = as_object(yaml.safe_load(file)).get("model")
    except (OSError, ValueError, RecursionError, yaml.YAMLError):
        return ""
    return as_text(model) or as_text(as_object(model).get("default"))
