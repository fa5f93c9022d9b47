"""Finds Claude Code's folders, and reads its files other than the transcripts."""

import os
import re
from pathlib import Path

from board.agents.shared.json_values import as_number, as_object, as_text
from board.agents.spec import AgentProcess
from board.model.event import JSONObject
from board.model.jsontext import decode
from board.model.status import Status, StatusInfo

SOURCE_NAME = "claude"

_STATUSES: dict[str, Status] = {"idle": "idle", "busy": "working", "waiting": "waiting"}
_PID_NAMESPACE = re.compile(r"pid:\[(\d+)\]")


def config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()


def transcript_folders() -> list[Path]:
    return [config_folder() / "projects"]


def subagent_metadata(transcript: str) -> JSONObject:
    """Reads the `.meta.json` beside a subagent's transcript. Empty if there is none."""
    try:
        return as_object(decode(Path(transcript).with_suffix(".meta.json").read_bytes()))
    except (OSError, ValueError):
        return {}


def running_processes() -> list[AgentProcess]:
    """Reads `sessions/<pid>.json`, which each running terminal session keeps up to date."""
    found = []
    for path in (config_folder() / "sessions").glob("*.json"):
        try:
            record = as_object(decode(path.read_bytes())) if path.is_file() else {}
        except (OSError, ValueError):
            continue
        pid, started = as_number(record.get("pid")), as_number(record.get("startedAt"))
        if pid and started and (session_id := as_text(record.get("sessionId"))):
            status = _STATUSES.get(as_text(record.get("status")))
            since = (as_number(record.get("statusUpdatedAt")) or started) / 1000
            state = status and StatusInfo(
                status, since, "needs an answer in its terminal" if status == "waiting" else None
            )
            namespace = _PID_NAMESPACE.search(as_text(record.get("pidDomain")))
            found.append(AgentProcess(session_id, int(pid), started / 1000, namespace and namespace[1], state))
    return found
