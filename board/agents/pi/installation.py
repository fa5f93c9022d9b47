"""Finds Pi's folders."""

import os
from pathlib import Path

from board.agents.shared.json_values import as_object, as_text
from board.model.jsontext import NotJSON, decode
from board.store.jsonl import reading

SOURCE_NAME = "pi"


def config_folder() -> Path:
    return Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser().absolute()


def transcript_folders() -> list[Path]:
    """A relative session folder is left out, since it is a different one in each project."""
    chosen = map(os.path.expanduser, (os.environ.get("PI_CODING_AGENT_SESSION_DIR", ""), _folder_in_settings()))
    return list(dict.fromkeys([config_folder() / "sessions", *(Path(each) for each in chosen if os.path.isabs(each))]))


def _folder_in_settings() -> str:
    try:
        with reading(str(config_folder() / "settings.json")) as (file, _):
            folder = as_text(as_object(decode(file.read())).get("sessionDir"))
    except (OSError, NotJSON):
        return ""
    return "" if "\0" in folder else folder


def session_named_by(transcript: str) -> str:
    """A file is called `<time>_<session id>.jsonl`, unless the user chose its name. Then this is empty."""
    return Path(transcript).stem.partition("Z_")[2]
