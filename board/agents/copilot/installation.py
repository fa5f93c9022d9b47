"""Finds Copilot CLI's folders, and reads the files that lie beside a session's events."""

import functools
import os
import re
from pathlib import Path

import psutil

from board.agents.shared.json_values import as_object
from board.agents.shared.machine import is_local
from board.agents.spec import AgentProcess
from board.model.event import JSONObject, ProcessFact
from board.store.jsonl import reading
from board.system.files import FileStamp, stamp_of

SOURCE_NAME = "copilot"
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_SESSIONS = "session-state"
_EVENTS = "events.jsonl"
_LOCK = re.compile(r"inuse\.([0-9]{1,9})\.lock")
_LOCKED_WITHIN_SECONDS = 10
_LARGEST_WORKSPACE_BYTES = 64 * 1024


def config_folder() -> Path:
    return Path(os.environ.get("COPILOT_HOME") or "~/.copilot").expanduser().absolute()


def transcript_folders() -> list[Path]:
    return [config_folder() / _SESSIONS]


def is_transcript(path: str) -> bool:
    """Either `<id>/events.jsonl`, or the flat `<id>.jsonl` of older releases.

    A session's folder also holds files that the model made, which may have any name.
    """
    _, is_inside, rest = path.rpartition(f"{os.sep}{_SESSIONS}{os.sep}")
    if not is_inside:
        return path.endswith(".jsonl")
    folder, name = os.path.split(rest)
    return name == _EVENTS and os.sep not in folder if folder else name.endswith(".jsonl")


def session_of(transcript: str) -> str:
    """The session's id, for a file that has lost its first line."""
    path = Path(transcript).absolute()
    return path.parent.name if path.name == _EVENTS else path.stem


def workspace_of(transcript: str) -> JSONObject:
    """The fields of `workspace.yaml`, the only place that has the session's title. Empty if it cannot be read."""
    folder, name = os.path.split(transcript)
    path = os.path.join(folder, "workspace.yaml")
    return _read_workspace(path, stamp) if name == _EVENTS and (stamp := stamp_of(path)) else {}


@functools.lru_cache(maxsize=16)
def _read_workspace(path: str, _stamp: FileStamp) -> JSONObject:
    """The stamp only renews the cache. The base loader leaves every value as text, so a title like `no` survives."""
    import yaml

    try:
        with reading(path) as (file, _):
            return as_object(yaml.load(file.read(_LARGEST_WORKSPACE_BYTES), yaml.BaseLoader))
    except (OSError, yaml.YAMLError, RecursionError):
        return {}


def process_of(transcript: str, cwd: str, opened_at: float) -> ProcessFact | None:
    """The process that has the session open, or that was killed while it had. Its lock file names it.

    A container may share the folder, and its pids mean nothing here. So a dead one counts only for a project that is
    on this machine.
    """
    locks = _locks_beside(transcript) if is_local() else []
    if living := [lock for lock in locks if _is_running(lock)]:
        return living[-1]
    if not locks or locks[-1]["seen"] < opened_at - _LOCKED_WITHIN_SECONDS:
        return None
    return locks[-1] if Path(transcript).is_relative_to(config_folder()) and os.path.isdir(cwd) else None


def _locks_beside(transcript: str) -> list[ProcessFact]:
    """Oldest first."""
    folder, name = os.path.split(transcript)
    try:
        found = [(_LOCK.fullmatch(entry.name), entry) for entry in os.scandir(folder)] if name == _EVENTS else []
        locks = [ProcessFact(pid=int(match[1]), seen=entry.stat().st_mtime) for match, entry in found if match]
    except OSError:
        return []
    return sorted(locks, key=lambda lock: lock["seen"])


def _is_running(lock: ProcessFact) -> bool:
    """A container's low pid is often that of a kernel thread here, which has no command line."""
    process = AgentProcess("", lock["pid"], lock["seen"], None, None).find()
    try:
        return bool(process and process.cmdline())
    except psutil.Error:
        return False
