"""Finds Codex's folders, and reads its files other than the rollouts."""

import os
from pathlib import Path

from board.agents.shared.json_values import as_object, as_text
from board.model.jsontext import NotJSON, decode
from board.store.jsonl import reading

SOURCE_NAME = "codex"

_FOLDERS = ("sessions", "archived_sessions")
_TITLE_INDEX = "session_index.jsonl"


def config_folder() -> Path:
    return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser().absolute()


def transcript_folders() -> list[Path]:
    return [config_folder() / name for name in _FOLDERS]


def is_transcript(path: str) -> bool:
    return path.endswith((".jsonl", ".jsonl.zst"))


def side_files() -> list[Path]:
    return [config_folder() / _TITLE_INDEX]


def title_of(session: str, rollout: str) -> str:
    """Reads the session's latest title from the index in the Codex folder that holds the rollout."""
    root = next((folder.parent for folder in Path(rollout).absolute().parents if folder.name in _FOLDERS), None)
    if root is None:
        return ""
    try:
        with reading(str(root / _TITLE_INDEX)) as (file, _):
            index = file.read()
        before, found, after = index.rpartition(f'"{session}"'.encode())
        line = as_object(decode(before[before.rfind(b"\n") + 1 :] + found + after.partition(b"\n")[0])) if found else {}
    except (OSError, NotJSON):
        return ""
    return as_text(line.get("thread_name"))
