"""Finds Gemini CLI's folders, and reads the files beside a chat."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from board.agents.shared.json_values import as_object, as_objects
from board.model.event import JSONObject
from board.model.jsontext import NotJSON, decode
from board.store.jsonl import reading, whole_lines

SOURCE_NAME = "gemini"

_LATEST_BYTES = 64 * 1024
_LARGEST_OUTPUT_BYTES = 256 * 1024


def config_folder() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or "~").expanduser().absolute() / ".gemini"


def transcript_folders() -> list[Path]:
    """In the macOS sandbox, the CLI may write only under `.cache`."""
    return [config_folder() / "tmp", config_folder().parent / ".cache/.gemini/tmp"]


def is_transcript(path: str) -> bool:
    """Only the files in `chats/` count. The folders around it hold logs, checkpoints and tool outputs."""
    return path.endswith((".jsonl", ".json")) and "chats" in path.split(os.sep)[-3:-1]


def folder_of(chat: str) -> str:
    """Reads the project's folder. Empty for older releases, which keep only a hash of the folder."""
    try:
        with reading(str(_beside_chats(chat, ".project_root"))) as (file, _):
            return file.read(4096).decode(errors="replace").strip()
    except OSError:
        return ""


def saved_output(chat: str, named_path: str) -> str:
    """Reads a long tool output that the CLI saved. Empty if it is gone, or so long that the board would cut it too.

    Only the end of the path is used, so that a chat cannot make the board read any other file.
    """
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        outputs = _beside_chats(chat, "tool-outputs")
        path = (outputs / named_path.replace("\\", "/").rpartition("/tool-outputs/")[2]).resolve()
        if path.is_relative_to(outputs.parent.resolve() / outputs.name):
            with reading(str(path)) as (file, stamp):
                return file.read(stamp.size).decode(errors="replace") if stamp.size <= _LARGEST_OUTPUT_BYTES else ""
    return ""


def _beside_chats(chat: str, name: str) -> Path:
    chats = next((folder for folder in Path(chat).absolute().parents if folder.name == "chats"), Path(chat))
    return chats.with_name(name)


def parent_of(chat: str) -> str:
    """A subagent's chat lies in a folder named after its caller's session."""
    folder = Path(chat).absolute().parent
    return folder.name if folder.parent.name == "chats" else ""


def has_callers_id(subagent_chat: str) -> bool:
    """The releases that kept a subagent's chat among the main chats, under the same kind of name, reused the id."""
    return Path(subagent_chat).name.startswith("session-") and not parent_of(subagent_chat)


def latest_calls_of_parent(chat: str) -> Iterator[JSONObject]:
    """Reads the end of the caller's chat. The call is near the end, because the caller waits for the subagent."""
    chats = Path(chat).absolute().parents[1]
    suffix = f"-{parent_of(chat)[:8]}.jsonl"
    with contextlib.suppress(OSError):
        for name in (name for name in os.listdir(chats) if name.endswith(suffix)):
            with reading(str(chats / name)) as (file, stamp):
                file.seek(max(0, stamp.size - _LATEST_BYTES))
                for line in whole_lines(file):
                    with contextlib.suppress(NotJSON):
                        yield from as_objects(as_object(decode(line.data or b"")).get("toolCalls"))
