"""Finds Qwen Code's folders, and reads the files that lie beside a transcript."""

import hashlib
import json
import os
import re
import socket
from pathlib import Path

from board.agents.shared.json_values import as_count, as_number, as_object
from board.agents.shared.machine import is_local
from board.agents.spec import AgentProcess
from board.model.event import JSONObject, ProcessFact
from board.store.jsonl import reading

SOURCE_NAME = "qwen"

_NOT_IN_FILE_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_LARGEST_SIDE_FILE_BYTES = 256 * 1024
_LONGEST_AGENT_ID = 80


def config_folder() -> Path:
    return Path(os.environ.get("QWEN_HOME") or "~/.qwen").expanduser().absolute()


def transcript_folders() -> list[Path]:
    return [Path(os.environ.get("QWEN_RUNTIME_DIR") or config_folder()).expanduser().absolute() / "projects"]


def is_transcript(path: str) -> bool:
    """A project's folder holds other JSON Lines too, such as `<session>.ledger.jsonl` and the journals of workflows."""
    *folders, name = path.split(os.sep)
    is_in_place = "chats" in folders[-2:] or (folders[-2:-1] == ["subagents"] and name.startswith("agent-"))
    return is_in_place and name.partition(".")[2] == "jsonl"


def subagent_session(session: str, agent: str) -> str:
    """A subagent's own id ends in its call's id, which some providers count up from 0 in every session."""
    name = _NOT_IN_FILE_NAME.sub("_", agent)
    if len(name) > _LONGEST_AGENT_ID:
        name = hashlib.blake2b(name.encode(), digest_size=12).hexdigest()
    return f"{session}-{name}"


def subagent_meta(transcript: str, session: str, agent: str) -> JSONObject:
    """The fields of the subagent's `.meta.json`. `transcript` is the session's or that of any of its subagents."""
    folder = Path(transcript).absolute().parent
    if folder.parent.name != "subagents":
        folder = folder.parent / "subagents" / _NOT_IN_FILE_NAME.sub("_", session)
    return _read(folder / f"agent-{_NOT_IN_FILE_NAME.sub('_', agent)}.meta.json")


def terminal_run(transcript: str) -> JSONObject:
    """The session's `.runtime.json`, which only the terminal UI writes. It stays after exit. A resume renews it."""
    return _read(Path(transcript).with_suffix(".runtime.json"))


def living_process(run: JSONObject) -> ProcessFact | None:
    """A process that is gone proves nothing, since a headless run may have resumed the session."""
    pid, started = as_count(run.get("pid")), as_number(run.get("started_at"))
    if not (pid and started and is_local() and run.get("hostname") == socket.gethostname()):
        return None
    return {"pid": pid, "seen": started} if AgentProcess("", pid, started, None, None).find() else None


def _read(path: Path) -> JSONObject:
    try:
        with reading(str(path)) as (file, _):
            return as_object(json.loads(file.read(_LARGEST_SIDE_FILE_BYTES)))
    except (OSError, ValueError, RecursionError):
        return {}
