"""Where Claude Code keeps its files, and what its running processes say of themselves there."""

import os
import re
from pathlib import Path

from board.agents.shared.json_values import as_number, as_object, as_text
from board.agents.spec import AgentProcess
from board.model.jsontext import decode
from board.model.status import Status, StatusInfo

_STATUSES: dict[str, Status] = {"idle": "idle", "busy": "working", "waiting": "waiting"}
_PID_NAMESPACE = re.compile(r"pid:\[(\d+)\]")


def config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()


def transcript_folders() -> list[Path]:
    return [config_folder() / "projects"]


def running_processes() -> list[AgentProcess]:
    """From `sessions/<pid>.json`, which a running terminal session keeps up to date."""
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
