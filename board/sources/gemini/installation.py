"""Where Gemini CLI keeps its files."""

import os
from pathlib import Path

from board.store.logfile import reading

SOURCE_NAME = "gemini"


def transcript_folders() -> list[Path]:
    return [Path(os.environ.get("GEMINI_CLI_HOME") or "~").expanduser().absolute() / ".gemini" / "tmp"]


def is_transcript(path: str) -> bool:
    """Logs, checkpoints and tool outputs lie beside `chats/`."""
    return path.endswith((".jsonl", ".json")) and "chats" in path.split(os.sep)[-3:-1]


def folder_of(chat: str) -> str:
    """The project's folder. Older releases keep only a hash of it."""
    chats = next((folder for folder in Path(chat).absolute().parents if folder.name == "chats"), Path(chat))
    try:
        with reading(str(chats.with_name(".project_root"))) as (file, _):
            return file.read(4096).decode(errors="replace").strip()
    except OSError:
        return ""


def parent_of(chat: str) -> str:
    """A subagent's chat lies in a folder named after its caller's session."""
    folder = Path(chat).absolute().parent
    return folder.name if folder.parent.name == "chats" else ""
